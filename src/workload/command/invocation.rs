//! How a command is started: by a shell, or as a program of its own where it needs none.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::unistd::{AccessFlags, access};

use super::keys::{CMD, LAUNCHER, SHELL};
use crate::plan::{Conflict, Keys, Value};
use crate::setting::{ENV, FS, HOST, KERNEL};
use crate::workload::DIR;

const BASH: &str = "bash";
const NONE: &str = "none";
/// The shell does these itself, though there are programs of the same names.
const BUILTINS: &[&str] = &["[", "echo", "false", "kill", "printf", "pwd", "test", "true"];

/// How much of a shell a command needs.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Syntax {
    /// Only words, which may be quoted.
    Plain,
    /// One program, with variables, patterns or redirections.
    Simple,
    Compound,
}

fn syntax(text: &str) -> Syntax {
    let text = text.trim();
    let mut found =
        if text.split_whitespace().next().is_some_and(is_assignment) { Syntax::Simple } else { Syntax::Plain };
    let mut quote = None;
    let mut previous = ' ';
    for c in text.chars() {
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (Some('\''), _) => {}
            (_, '`' | '\\') => return Syntax::Compound,
            (_, '(') if previous == '$' => return Syntax::Compound,
            (_, '$') => found = Syntax::Simple,
            (Some(_), _) => {}
            (None, '\'' | '"') => quote = Some(c),
            (None, '&') if previous == '>' => {}
            (None, '|' | '&' | ';' | '(' | ')' | '\n' | '#') => return Syntax::Compound,
            (None, '<' | '>' | '*' | '?' | '[' | '{' | '~') => found = Syntax::Simple,
            _ => {}
        }
        previous = c;
    }
    if quote.is_some() { Syntax::Compound } else { found }
}

pub(super) fn is_assignment(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, _)| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
}

/// The file that a shell in `dir` would run for `name`.
fn find(name: &str, keys: &Keys, dir: &Path) -> Option<PathBuf> {
    let path = keys.member(ENV, "PATH").map(Into::into).or(std::env::var_os("PATH")).unwrap_or_default();
    let places = if name.contains('/') { vec![PathBuf::new()] } else { std::env::split_paths(&path).collect() };
    let is_program = |file: &PathBuf| dir.join(file).is_file() && access(&dir.join(file), AccessFlags::X_OK).is_ok();
    places.into_iter().map(|place| place.join(name)).find(is_program)
}

/// Whether the kernel can run what `name` stands for. A script without `#!` needs a shell.
fn is_executable(name: &str, keys: &Keys, dir: &Path) -> bool {
    let mut start = [0; 2];
    let read = find(name, keys, dir).map(|file| File::open(dir.join(file))?.read_exact(&mut start));
    matches!(read, Some(Ok(()))) && matches!(&start, b"#!" | b"\x7FE")
}

pub fn check(keys: &Keys) -> Result<(), Conflict> {
    let problem = "with shell=none, cmd must be a program and its arguments; quote what is not meant for a shell";
    Conflict::unless(keys.text(SHELL) != NONE || syntax(keys.text(CMD)) == Syntax::Plain, SHELL, problem)
}

/// Does without a shell if every variant can, so that none pays for one alone.
pub fn agree(variants: &mut [Keys]) {
    let needs_none = |keys: &Keys| {
        let text = keys.text(CMD);
        let program = shlex::split(text).and_then(|words| words.into_iter().next());
        // Another machine or filesystem may have other programs.
        [SHELL, LAUNCHER, HOST, KERNEL, FS].into_iter().all(|key| !keys.has(key))
            && syntax(text) == Syntax::Plain
            && program.is_some_and(|name| is_executable(&name, keys, keys.text(DIR).as_ref()))
    };
    if variants.iter().all(needs_none) {
        variants.iter_mut().for_each(|keys| keys.set(SHELL, Value::Text(NONE.into())));
    }
}

/// Whether bash, and not `/bin/sh`, runs the key called `name`.
pub fn is_for_bash(keys: &Keys, name: &str) -> bool {
    keys.text(SHELL) == BASH && [CMD, super::keys::PREPARE].iter().any(|key| key.name() == name)
}

pub struct Invocation {
    pub program: PathBuf,
    /// The first argument is the program's name.
    pub arguments: Vec<String>,
    pub has_shell: bool,
}

impl Invocation {
    pub fn of(text: &str, keys: &Keys, dir: &Path) -> Result<Self> {
        let words = shlex::split(text).filter(|_| keys.text(SHELL) == NONE && syntax(text) == Syntax::Plain);
        // A text that abperf made from the user's, as for a harness, may start with a word of the shell's own.
        let is_direct = |name: &String| text == keys.text(CMD) || is_executable(name, keys, dir);
        let Some(arguments) = words.filter(|words| words.first().is_some_and(is_direct)) else {
            return Self::in_shell(text, keys, dir);
        };
        let name = &arguments[0];
        let program = find(name, keys, dir).with_context(|| format!("there is no program called {name}"))?;
        Ok(Self { program, arguments, has_shell: false })
    }

    pub fn in_shell(text: &str, keys: &Keys, dir: &Path) -> Result<Self> {
        let (program, text) = match keys.text(SHELL) {
            BASH => (find(BASH, &Keys::default(), dir).context("shell=bash needs bash")?, text.to_owned()),
            _ => ("/bin/sh".into(), in_place(text, keys, dir).unwrap_or(text.into())),
        };
        Ok(Self { arguments: vec![program.display().to_string(), "-c".into(), text], program, has_shell: true })
    }
}

/// The text by which a lone program takes the place of its shell, as it does under bash. Its waits for a CPU can then
/// be read when it ends.
fn in_place(text: &str, keys: &Keys, dir: &Path) -> Option<String> {
    let is_unquoted_assignment = |word: &&str| is_assignment(word) && !word.contains(['\'', '"', '$']);
    let words: Vec<&str> = text.trim().split_inclusive(' ').collect();
    let (before, rest) = words.split_at(words.iter().copied().take_while(is_unquoted_assignment).count());
    let name = rest.first()?.trim();
    let is_lone = syntax(text) <= Syntax::Simple && !BUILTINS.contains(&name) && is_executable(name, keys, dir);
    is_lone.then(|| format!("{}exec {}", before.concat(), rest.concat()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_a_lone_program_takes_its_shells_place() {
        let rewritten = |text| in_place(text, &Keys::default(), "/".as_ref());
        assert_eq!(rewritten("A=1 cat <in 2>&1").unwrap(), "A=1 exec cat <in 2>&1");
        for kept in ["cat | cat", "cat; cat", "cat &", "cat $(cat)", "echo >x", "cd /", "A='1 cat ' b", "if", "cat # x"]
        {
            assert_eq!(rewritten(kept), None, "{kept}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_plain_command_has_the_words_that_a_shell_gives_it(text in "[abc =%,:!}'\" ]{1,10}[$*~#]?") {
            let text = format!("printf '<%s>' x {text}");
            if syntax(&text) == Syntax::Plain {
                let printed = std::process::Command::new("/bin/sh").args(["-c", &text]).output().unwrap().stdout;
                let words: String = shlex::split(&text).unwrap()[2..].iter().map(|word| format!("<{word}>")).collect();
                prop_assert_eq!(String::from_utf8(printed).unwrap(), words);
            }
        }
    }
}

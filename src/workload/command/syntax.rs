//! Refuses bash's syntax where `/bin/sh` would read it as something else.
//!
//! dash reports most of what it lacks as a syntax error, which fails the trial. This module catches the rest, where a
//! command would exit with 0 without having done its work.

use std::process::{Command, Stdio};

use anyhow::{Result, bail};

use super::invocation::is_for_bash;
use super::keys::{CMD, PREPARE};
use crate::plan::Keys;
use crate::setting::ENV;

/// The words after which a command may start.
const KEYWORDS: [&str; 9] = ["if", "then", "elif", "else", "while", "until", "do", "!", "{"];
const BUILTINS: [&str; 9] = ["[[", "source", "pushd", "popd", "shopt", "declare", "let", "mapfile", "readarray"];
const VARIABLES: [&str; 7] = ["RANDOM", "SRANDOM", "SECONDS", "EPOCHSECONDS", "EPOCHREALTIME", "BASHPID", "PIPESTATUS"];
/// Replaces a quoted part of a word, which the shell does not interpret further.
const QUOTED: char = '\0';

#[derive(Clone, Copy, Debug, PartialEq)]
enum Bashism {
    BothStreams,
    Braces,
    Arithmetic,
    Escapes,
    DoubleEquals,
    EchoOptions,
    Builtin(&'static str),
    Variable(&'static str),
}

impl Bashism {
    /// A script that succeeds only in a shell that has this feature.
    fn probe(self) -> String {
        match self {
            Self::BothStreams => "! false &>/dev/null && true &>/dev/null && test -z \"$!\"".into(),
            Self::Braces => "test \"$(echo {1..2})\" = '1 2'".into(),
            Self::Arithmetic => "((x=1)); test \"$x\" = 1".into(),
            Self::Escapes => "test $'\\x41' = A".into(),
            Self::DoubleEquals => "test a == a".into(),
            Self::EchoOptions => "test \"$(echo -e a)\" = a".into(),
            Self::Builtin(name) => format!("command -v '{name}'"),
            Self::Variable(name) => format!("true; test -n \"${name}\""),
        }
    }

    fn describe(self) -> String {
        match self {
            Self::BothStreams => "takes `&>` to put the command in the background; write `>FILE 2>&1`".into(),
            Self::Braces => "does not expand `{1..9}` or `{a,b}`; use `seq` or a list, or quote the braces".into(),
            Self::Arithmetic => "takes `((...))` for a command; write `$((...))`".into(),
            Self::Escapes => "does not know `$'...'`; use `printf`".into(),
            Self::DoubleEquals => "has no `==` in a test; write `=`".into(),
            Self::EchoOptions => "prints the `-e` of `echo -e`, and any option but `-n`; use `printf`".into(),
            Self::Builtin(name) => format!("has no `{name}`; do without it"),
            Self::Variable(name) => format!("does not set `${name}`; do without it"),
        }
    }

    fn is_understood(self) -> bool {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &self.probe()]).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        shell.status().is_ok_and(|status| status.success())
    }
}

/// Refuses a key that `/bin/sh` runs and would not understand.
pub fn check(keys: &Keys, is_shell_text: impl Fn(&str) -> bool) -> Result<()> {
    for (key, text) in keys.texts().filter(|(key, _)| is_shell_text(key) && !is_for_bash(keys, key)) {
        for bashism in find(text) {
            let is_given = matches!(bashism, Bashism::Variable(name) if keys.member(ENV, name).is_some());
            if !is_given && !bashism.is_understood() {
                let takes_shell = [CMD, PREPARE].iter().any(|own| own.name() == key);
                let how = if takes_shell { "--set shell=bash" } else { "`bash -c '...'`" };
                bail!("{key} is run by /bin/sh, which {}, or run it with {how}", bashism.describe());
            }
        }
    }
    Ok(())
}

fn find(text: &str) -> Vec<Bashism> {
    let mut scanner = Scanner { text, ..Scanner::default() };
    let mut rest = text;
    while !rest.is_empty() {
        rest = scanner.step(rest);
    }
    scanner.end_command();
    scanner.found
}

#[derive(Default)]
struct Scanner<'a> {
    text: &'a str,
    word: String,
    /// The first word of the command being scanned.
    command: Option<String>,
    /// Whether that command has had a word that is not one of `echo`'s options.
    has_operand: bool,
    /// The words that end the here-documents which start on the next line.
    delimiters: Vec<&'a str>,
    found: Vec<Bashism>,
}

/// What comes before and after the first `end` that no backslash escapes.
fn split_quoted(text: &str, end: char) -> (&str, &str) {
    let mut is_escaped = false;
    let is_end = |c: char| {
        let was_escaped = is_escaped;
        is_escaped = c == '\\' && !was_escaped;
        c == end && !was_escaped
    };
    text.split_once(is_end).unwrap_or((text, ""))
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn is_echo_option(word: &str) -> bool {
    word.strip_prefix('-').is_some_and(|letters| !letters.is_empty() && letters.chars().all(|c| "neE".contains(c)))
}

fn has_braces(word: &str) -> bool {
    let mut insides = word.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    insides.any(|inside| inside.contains(',') || inside.contains(".."))
}

impl<'a> Scanner<'a> {
    /// Scans one piece of syntax at the start of `rest`, and returns what is left.
    fn step(&mut self, rest: &'a str) -> &'a str {
        let mut characters = rest.chars();
        let Some(first) = characters.next() else { return "" };
        let after = characters.as_str();
        match first {
            '\\' => {
                characters.next();
                self.quoted(characters.as_str())
            }
            '\'' => self.quoted(after.split_once('\'').map_or("", |(_, left)| left)),
            '"' => {
                let (inside, left) = split_quoted(after, '"');
                // What a command substitution or an escape holds is often meant for another shell.
                let plain = inside.split("$(").next().unwrap_or_default().replace("\\$", "");
                plain.split('$').skip(1).for_each(|expansion| self.expansion(expansion));
                self.quoted(left)
            }
            '$' => self.dollar(after),
            '#' if self.word.is_empty() => after.find('\n').map_or("", |end| &after[end..]),
            '<' if after.starts_with('<') => {
                self.end_word();
                let named = after[1..].trim_start_matches(['-', ' ', '\t', '\'', '"', '\\']);
                self.delimiters.extend(named.split(|c: char| c.is_whitespace() || "'\";|&<>)".contains(c)).next());
                &after[1..]
            }
            '<' | '>' => {
                self.end_word();
                after.strip_prefix('&').unwrap_or(after)
            }
            '\n' => {
                self.end_command();
                self.skip_documents(after)
            }
            '&' if after.starts_with('&') => {
                self.end_command();
                &after[1..]
            }
            '&' | '|' | ';' | '(' | ')' | '`' => {
                self.end_command();
                let inside = after.strip_prefix('(').and_then(|inside| Some(&inside[inside.find(['(', ')'])?..]));
                if first == '&' && after.starts_with('>') {
                    self.found.push(Bashism::BothStreams);
                } else if first == '(' && inside.is_some_and(|end| end.starts_with("))")) {
                    self.found.push(Bashism::Arithmetic);
                }
                after
            }
            ' ' | '\t' => {
                self.end_word();
                after
            }
            _ => {
                self.word.push(first);
                after
            }
        }
    }

    fn quoted(&mut self, left: &'a str) -> &'a str {
        self.word.push(QUOTED);
        left
    }

    fn dollar(&mut self, after: &'a str) -> &'a str {
        self.expansion(after);
        if let Some(inside) = after.strip_prefix('\'') {
            self.found.push(Bashism::Escapes);
            self.quoted(split_quoted(inside, '\'').1)
        } else if after.starts_with('{') {
            self.quoted(split_quoted(after, '}').1)
        } else if let Some(inside) = after.strip_prefix("((") {
            let (sum, left) = inside.split_once("))").unwrap_or((inside, ""));
            sum.split(|c| !is_in_name(c)).for_each(|name| self.expansion(name));
            self.quoted(left)
        } else {
            self.quoted(after.strip_prefix(['$', '#']).unwrap_or(after))
        }
    }

    /// Looks at the variable whose name starts `text`.
    fn expansion(&mut self, text: &str) {
        let name = text.trim_start_matches('{').split(|c| !is_in_name(c)).next().unwrap_or_default();
        let has_default = text.starts_with('{') && text[1..].trim_start_matches(is_in_name).starts_with([':', '-']);
        if let Some(name) = VARIABLES.into_iter().find(|own| *own == name)
            && !has_default
            && !self.text.contains(&format!("{name}="))
        {
            self.found.push(Bashism::Variable(name));
        }
    }

    fn skip_documents(&mut self, mut rest: &'a str) -> &'a str {
        for delimiter in std::mem::take(&mut self.delimiters) {
            while !rest.is_empty() {
                let (line, left) = rest.split_once('\n').unwrap_or((rest, ""));
                rest = left;
                if line.trim_start_matches('\t') == delimiter {
                    break;
                }
            }
        }
        rest
    }

    fn end_word(&mut self) {
        let word = std::mem::take(&mut self.word);
        // No shell expands the braces in an assignment.
        let is_assignment =
            self.command.is_none() && word.split_once('=').is_some_and(|(name, _)| name.chars().all(is_in_name));
        if word.is_empty() || is_assignment {
            return;
        }
        if has_braces(&word) {
            self.found.push(Bashism::Braces);
        }
        match self.command.as_deref() {
            Some("[" | "test") if word == "==" => self.found.push(Bashism::DoubleEquals),
            Some("echo") if !is_echo_option(&word) => self.has_operand = true,
            Some("echo") if !self.has_operand && word != "-n" => self.found.push(Bashism::EchoOptions),
            None if !KEYWORDS.contains(&word.as_str()) => {
                self.found.extend(BUILTINS.into_iter().find(|name| *name == word).map(Bashism::Builtin));
                self.command = Some(word);
            }
            _ => {}
        }
    }

    fn end_command(&mut self) {
        self.end_word();
        self.command = None;
        self.has_operand = false;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Bashism::*;
    use super::*;

    const EXAMPLES: [(&str, Bashism); 16] = [
        ("sleep 1 &> /dev/null", BothStreams),
        ("make&>>log; true", BothStreams),
        ("cat <<END\n' &\nEND\nmake &>log", BothStreams),
        ("for i in {1..100}; do work; done", Braces),
        ("rm -rf \"$dir\"/{a,b}", Braces),
        ("while true; do ((i++)); done", Arithmetic),
        ("sort -t $'\\t' data", Escapes),
        ("if [ \"$a\" == b ]; then work; fi", DoubleEquals),
        ("echo -e 'a\\tb' | work", EchoOptions),
        ("echo a; echo -ne b", EchoOptions),
        ("x=$(echo -n -E b)", EchoOptions),
        ("if [[ -e x ]]; then work; fi", Builtin("[[")),
        ("A=1 source env.sh; work", Builtin("source")),
        ("seek $RANDOM", Variable("RANDOM")),
        ("seek \"at ${RANDOM}\"", Variable("RANDOM")),
        ("seek $((RANDOM % 7))", Variable("RANDOM")),
    ];

    #[test]
    fn what_dash_would_misread_is_found() {
        for (text, bashism) in EXAMPLES {
            assert_eq!(find(text), [bashism], "{text}");
        }
    }

    #[test]
    fn each_probe_tells_bash_from_dash() {
        let passes =
            |shell, script: &str| Command::new(shell).args(["-c", script]).output().map(|ran| ran.status.success());
        if crate::skip::can(passes("bash", "").and(passes("dash", "")).is_ok(), "bash and dash") {
            for (_, bashism) in EXAMPLES {
                assert_eq!(
                    ["bash", "dash"].map(|shell| passes(shell, &bashism.probe()).unwrap()),
                    [true, false],
                    "{bashism:?}"
                );
            }
        }
    }

    #[test]
    fn portable_and_quoted_text_is_left_alone() {
        for text in [
            "work >/dev/null 2>&1 && >log other >&2 & wait",
            "bash -c 'for i in {1..3}; do [[ $RANDOM ]] &>x; done'",
            "bash -c \"echo \\$RANDOM \\\" &>x\" \\{a,b} # ((i++)) &>x",
            "find . -exec grep -l source {} + | awk '{print $1,$2}'; { a,b; }",
            "((cd a; make) && (cd b; make)); i=$((i + (1 << 2))); echo ${a:-{1,2}} ${#a} $# $$",
            "cat <<-'END' | sh\n\tsource x &> {a,b}\n\tEND\necho a == b",
            "echo -n a -e; /bin/echo -e a; echo - -e; echo --; echo -end; echo | grep -e a",
            "SECONDS=3 LIST={a,b}; sleep $SECONDS $RANDOM_SEED ${RANDOM:-4}; grep 'a$' \"b$\"",
        ] {
            assert_eq!(find(text), [], "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_text_is_scanned_and_none_is_found_in_quotes(text in "([ -~\né]|[$({<&'\"\\\\]|RANDOM){0,40}") {
            find(&text);
            prop_assert_eq!(find(&format!("echo '{}'", text.replace('\'', "'\\''"))), []);
        }
    }
}

//! The command lines of IOR, mdtest and md-workbench, which share one parser. Each option becomes a parameter, under
//! one name however it was spelled.

use anyhow::Result;

use crate::import::Run;
use crate::import::scan::Span;
use crate::text::starts_with_digit;
use crate::units::{parse_size, spell_size};

/// A command line is copied into each of its runs, so its length is limited.
const LONGEST: usize = 16 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum OptionKind {
    Switch,
    /// The option takes a value that says how the work is done.
    Setting,
    /// The option takes a value that says how much work is done.
    Amount,
    /// An ignored option, without or with a value, does not become a parameter. It chooses the place, the repeats, the
    /// seed or the output, or else the tool prints its effect elsewhere.
    IgnoredSwitch,
    IgnoredValue,
    /// The option takes a list of other options, as in `-O fsync=1,segmentCount=2`.
    Directives,
}

/// An option's letter, or a space if it has none, and its name.
pub type KnownOption = (char, &'static str, OptionKind);

/// Adds the options of `command`, which starts with its program.
pub fn declare(run: &mut Run, command: Span, known: &[KnownOption]) -> Result<()> {
    if command.len() > LONGEST {
        return Err(command.error("the command is longer than the limit of 16 KiB"));
    }
    let words = shlex::split(&command).unwrap_or_else(|| command.split_whitespace().map(Into::into).collect());
    let mut words = words.iter().map(String::as_str).skip(1).peekable();
    let mut known = known;
    let mut prefix = "";
    while let Some(word) = words.next() {
        let is_value = |next: &&str| next.strip_prefix('-').is_none_or(starts_with_digit);
        if word == "--" {
            // md-real-io's plugins use its letters for options of their own.
            known = &[];
            prefix = "plugin ";
        } else if let Some(long) = word.strip_prefix("--") {
            let (name, value) = long.split_once('=').map_or((long, None), |(name, value)| (name, Some(value)));
            let (name, kind) = named(known, name);
            let value = value.or_else(|| words.next_if(|next| takes_value(kind) && is_value(next)));
            set(run, known, &format!("{prefix}{name}"), kind, value);
        } else if let Some(mut letters) = word.strip_prefix('-') {
            while let Some(letter) = letters.chars().next() {
                letters = &letters[letter.len_utf8()..];
                let found = known.iter().find(|(own, ..)| *own == letter);
                let (name, kind) =
                    found.map_or((format!("{prefix}-{letter}"), OptionKind::Setting), |own| (own.1.into(), own.2));
                let has_digits = starts_with_digit(letters) && !known.iter().any(|(own, ..)| letters.starts_with(*own));
                let value = if letters.is_empty() {
                    words.next_if(|next| takes_value(kind) && is_value(next))
                } else if takes_value(kind) || has_digits || letters.starts_with('=') {
                    Some(std::mem::take(&mut letters).trim_start_matches('='))
                } else {
                    None
                };
                set(run, known, &name, kind, value);
            }
        }
    }
    Ok(())
}

fn takes_value(kind: OptionKind) -> bool {
    !matches!(kind, OptionKind::Switch | OptionKind::IgnoredSwitch)
}

/// An option that is not known, such as one of a backend, is a setting.
fn named<'a>(known: &[KnownOption], name: &'a str) -> (&'a str, OptionKind) {
    let found = known.iter().find(|(_, own, _)| own.eq_ignore_ascii_case(name));
    found.map_or((name, OptionKind::Setting), |(_, name, kind)| (name, *kind))
}

/// Sets a switch from a line in which the tool prints it, if `name` is one.
pub fn printed_switch(run: &mut Run, known: &[KnownOption], name: &str, value: &str) {
    if let (name, OptionKind::Switch) = named(known, name)
        && value.parse::<u8>().is_ok()
    {
        set(run, known, name, OptionKind::Switch, Some(value));
    }
}

fn set(run: &mut Run, known: &[KnownOption], name: &str, kind: OptionKind, value: Option<&str>) {
    match (kind, value) {
        (OptionKind::IgnoredSwitch | OptionKind::IgnoredValue, _) => {}
        (OptionKind::Switch, Some("0")) => drop(run.params.remove(name)),
        (OptionKind::Directives, list) => {
            for (name, value) in list.unwrap_or_default().split(',').filter_map(|one| one.split_once('=')) {
                let (name, kind) = named(known, name.trim());
                set(run, known, name, kind, Some(value.trim()));
            }
        }
        (OptionKind::Switch | OptionKind::Setting, value) => run.param(name, value.or(Some("1"))),
        // `4k` and `4096` are one value.
        (OptionKind::Amount, value) => run.amount(name, value.map(spelled)),
    }
}

fn spelled(amount: &str) -> String {
    match parse_size(amount) {
        Ok(bytes) if bytes < 1 << 20 => bytes.to_string(),
        Ok(bytes) => spell_size(bytes),
        Err(_) => amount.into(),
    }
}

//! Finding things in output that was meant for people, with other lines all around it.
#![allow(dead_code)]

mod json;
mod section;
mod span;

pub use json::{damage, documents, located_documents};
pub use section::{Section, sections};
pub use span::Span;

use super::Run;

pub const MIB: f64 = 1_048_576.0;

/// Progress lines end in a carriage return alone.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty())
}

/// The number that `text` starts with, and the rest.
pub fn split_number(text: &str) -> Option<(f64, &str)> {
    let text = text.trim_start();
    let digits =
        |from: usize| from + text[from..].find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len() - from);
    let mut end = digits(0);
    if let [b'e', b'+' | b'-', b'0'..=b'9', ..] = text.as_bytes()[end..] {
        end = digits(end + 2);
    }
    Some((text[..end].parse().ok().filter(|number: &f64| number.is_finite())?, &text[end..]))
}

pub fn number(text: &str) -> Option<f64> {
    split_number(text).map(|(number, _)| number)
}

pub fn after<'a>(text: &'a str, marker: &str) -> Option<&'a str> {
    text.split_once(marker).map(|(_, rest)| rest.trim())
}

pub fn number_after(text: &str, marker: &str) -> Option<f64> {
    number(after(text, marker)?)
}

/// The number that stands just before `unit`.
pub fn number_before(text: &str, unit: &str) -> Option<f64> {
    let before = text.split_once(unit)?.0.trim_end();
    number(&before[before.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').len()..])
}

/// The lines of one run.
#[derive(Default)]
pub struct Block<'a> {
    pub lines: Vec<&'a str>,
    /// What a person or a script wrote above it, or above an earlier run.
    heading: Option<String>,
}

impl<'a> Block<'a> {
    /// The rest of the first line that starts with `prefix`, without a `:` or `=` between them.
    pub fn field(&self, prefix: &str) -> Option<&'a str> {
        let rest = self.lines.iter().find_map(|line| line.strip_prefix(prefix))?;
        Some(rest.trim_start().trim_start_matches([':', '=']).trim())
    }

    pub fn number(&self, prefix: &str) -> Option<f64> {
        number(self.field(prefix)?)
    }

    pub fn line_with(&self, text: &str) -> Option<&'a str> {
        self.lines.iter().copied().find(|line| line.contains(text))
    }

    /// For tools that do not print all that they were asked: a heading may be the only sign that two
    /// runs are not repeats.
    pub fn label(&self, run: &mut Run) {
        run.param("heading", self.heading.as_ref());
    }
}

pub fn blocks<'a>(text: &'a str, openers: &[&str]) -> Vec<Block<'a>> {
    let block = |section: Section<'a>| Block {
        lines: section.lines.iter().map(|line| line.text).collect(),
        heading: section.heading,
    };
    sections(text, openers).into_iter().map(block).collect()
}

/// A command line without its program, and without the `ignored` flags and their values.
pub fn flags(command: &str, ignored: &[&str]) -> String {
    let words = shlex::split(command).unwrap_or_else(|| command.split_whitespace().map(Into::into).collect());
    let (mut kept, mut words) = (Vec::new(), words.into_iter().skip(1).peekable());
    while let Some(word) = words.next() {
        let is_value = |next: &String| !next.starts_with('-') || next[1..].starts_with(|c: char| c.is_ascii_digit());
        let flag = [word].into_iter().chain(words.next_if(is_value)).collect::<Vec<_>>().join(" ");
        if !ignored.iter().any(|ignored| flag.starts_with(ignored)) {
            kept.push(flag);
        }
    }
    kept.sort();
    kept.join(" ")
}

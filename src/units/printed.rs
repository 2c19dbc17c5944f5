//! A number that a command printed, and that nobody asked for.

use super::Direction;

const LONGEST_QUOTE: usize = 200;

/// What a printed number seems to be. The kinds that say most about speed come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NumberKind {
    Rate,
    /// A time in seconds.
    Time,
    /// A time in a unit that is not known.
    Delay,
    /// An amount of work, which tells of speed only if it was done in a fixed time.
    Count,
    /// A number that nothing explains. It may be a count in words that are not known.
    Other,
}

impl NumberKind {
    const ALL: [Self; 5] = [Self::Rate, Self::Time, Self::Delay, Self::Count, Self::Other];

    pub fn word(self) -> &'static str {
        match self {
            Self::Rate => "rate",
            Self::Time => "time",
            Self::Delay => "latency",
            Self::Count => "count",
            Self::Other => "number",
        }
    }

    pub fn better(self) -> Direction {
        match self {
            Self::Rate | Self::Count | Self::Other => Direction::Higher,
            Self::Time | Self::Delay => Direction::Lower,
        }
    }
}

/// Such a number is evidence about a trial and never one of its metrics, so it is kept among the trial's counters. This
/// is what the counter's name holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PrintedNumber<'a> {
    pub kind: NumberKind,
    /// The `KEY=VALUE` that would make the number a metric. It is the same in every trial that prints the number.
    pub key: &'a str,
    pub line: &'a str,
}

impl<'a> PrintedNumber<'a> {
    pub const PREFIX: &'static str = "printed\t";

    pub fn counter(&self) -> String {
        format!("{}{}\t{}\t{}", Self::PREFIX, self.kind.word(), self.key, self.line)
    }

    pub fn from_counter(name: &'a str) -> Option<Self> {
        let (word, rest) = name.strip_prefix(Self::PREFIX)?.split_once('\t')?;
        let (key, line) = rest.split_once('\t')?;
        Some(Self { kind: NumberKind::ALL.into_iter().find(|kind| kind.word() == word)?, key, line })
    }

    /// The counter's name without secrets. There is none if the key, which is made of the output's words, has any.
    pub fn scrubbed(&self, scrub: impl Fn(&str) -> String) -> Option<String> {
        let line = scrub(self.line);
        let is_hidden = |word: &str| word.len() > 1 && self.line.contains(word) && !line.contains(word);
        if scrub(self.key) != self.key || self.key.split(|c: char| !c.is_alphanumeric()).any(is_hidden) {
            return None;
        }
        // The line is shortened only now, since part of a secret would not have been recognised.
        let line = match line.char_indices().nth(LONGEST_QUOTE) {
            Some((end, _)) => format!("{} ...", &line[..end]),
            None => line,
        };
        Some(PrintedNumber { line: &line, ..*self }.counter())
    }
}

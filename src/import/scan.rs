//! Finding things in output that was meant for people, with other lines all around it.

use serde_json::Value;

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

/// Each JSON object whose first key is `key`, with the text since the one before. One that is cut
/// short or damaged comes as an error.
pub fn documents<'a>(text: &'a str, key: &'a str) -> impl Iterator<Item = (&'a str, serde_json::Result<Value>)> {
    let mut rest = text;
    std::iter::from_fn(move || {
        let mut keys = rest.match_indices(key);
        let (at, start) = keys.find_map(|(at, _)| Some((at, rest[..at].trim_end().strip_suffix('{')?.len())))?;
        let mut stream = serde_json::Deserializer::from_str(&rest[start..]).into_iter();
        let (before, document) = (&rest[..start], stream.next()?);
        rest = &rest[if document.is_ok() { start + stream.byte_offset() } else { at + key.len() }..];
        Some((before, document))
    })
}

/// Why a document could not be read.
pub fn damage(tool: &str, error: &serde_json::Error) -> String {
    if error.is_eof() {
        format!("{tool}'s JSON is cut short")
    } else {
        format!("{tool}'s JSON is cut short or damaged: {error}")
    }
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

/// Splits `text` into runs. `openers` are the starts of a run's first lines, in order, of which any
/// may have been trimmed away: a run ends where they start over.
pub fn blocks<'a>(text: &'a str, openers: &[&str]) -> Vec<Block<'a>> {
    let (mut blocks, mut last, mut heading) = (vec![Block::default()], None, None);
    let mut previous = "";
    for line in lines(text) {
        heading = banner(line).or(heading);
        if let Some(opener) = openers.iter().position(|opener| line.starts_with(opener)) {
            if last.is_none_or(|last| opener <= last) {
                heading = caption(previous).or(heading);
                if last.is_some() {
                    blocks.push(Block::default());
                }
                blocks.last_mut().into_iter().for_each(|block| block.heading.clone_from(&heading));
            }
            last = Some(opener);
        }
        blocks.last_mut().into_iter().for_each(|block| block.lines.push(line));
        previous = line;
    }
    if blocks.iter().all(|block| block.heading == blocks[0].heading) {
        blocks.iter_mut().for_each(|block| block.heading = None);
    }
    blocks
}

/// A line such as `=== compaction off ===`.
fn banner(line: &str) -> Option<String> {
    let rule = ["===", "---", "###"].into_iter().find(|rule| line.starts_with(rule) && line.ends_with(rule))?;
    meaning(line.trim_matches(|c| rule.starts_with(c)))
}

/// A line such as `Instance: large`.
fn caption(line: &str) -> Option<String> {
    let (name, value) = line.split_once(": ")?;
    let is_word = |text: &str| !text.trim().contains(' ');
    if is_word(name) && is_word(value) { meaning(line) } else { None }
}

/// A heading without what only counts the runs. One that tells the time says nothing about them.
fn meaning(text: &str) -> Option<String> {
    const COUNTERS: &[&str] =
        &["run", "iteration", "iter", "rep", "repeat", "round", "trial", "test", "pass", "attempt", "of", ""];
    let is_time = text.as_bytes().windows(3).any(|three| matches!(three, [b'0'..=b'9', b':', b'0'..=b'9']));
    let mut words: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        let stem = word.trim_matches(|c: char| !c.is_alphabetic()).to_lowercase();
        let follows_counter = words.last().is_none_or(|last| COUNTERS.contains(&last.as_str()));
        match stem.is_empty() {
            true if follows_counter => {}
            false if COUNTERS.contains(&stem.as_str()) => words.push(stem),
            _ => words.push(word.into()),
        }
    }
    (!is_time && text.len() <= 80 && !words.is_empty()).then(|| words.join(" "))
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

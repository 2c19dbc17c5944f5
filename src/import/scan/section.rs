//! Splits output into the runs that it holds.

use anyhow::Result;

use super::Span;
use crate::import::Run;

/// The lines of one run.
#[derive(Default)]
pub struct Section<'a> {
    pub lines: Vec<Span<'a>>,
    /// The heading that a person or a script wrote above this run, or above an earlier one.
    heading: Option<String>,
}

impl<'a> Section<'a> {
    pub fn of(lines: &[Span<'a>]) -> Self {
        Self { lines: lines.to_vec(), heading: None }
    }

    /// The rest of the first line that starts with `prefix`, without a `:` or `=` between them.
    pub fn field(&self, prefix: &str) -> Option<Span<'a>> {
        let rest = self.lines.iter().find_map(|line| line.without_prefix(prefix))?;
        Some(rest.part(rest.text.trim_start_matches([':', '='])))
    }

    /// A field that is a number and nothing else, if there is such a field.
    pub fn number(&self, prefix: &str) -> Result<Option<f64>> {
        self.field(prefix).map(Span::number).transpose()
    }

    /// A field that is a number and one of `units`, if there is such a field.
    pub fn quantity(&self, prefix: &str, units: &[(&str, f64)]) -> Result<Option<f64>> {
        self.field(prefix).map(|field| field.quantity(units)).transpose()
    }

    pub fn line_with(&self, text: &str) -> Option<Span<'a>> {
        self.lines.iter().copied().find(|line| line.contains(text))
    }

    /// Gives `run` the section's heading as a parameter. If a tool does not print all its options, a heading may be the
    /// only sign that two runs are not repeats.
    pub fn label(&self, run: &mut Run) {
        run.param("heading", self.heading.as_ref());
    }
}

/// Splits `text` into runs. `openers` are the starts of a run's first lines, in order. Any of those lines may have been
/// trimmed away, so a new run begins wherever their order starts over.
pub fn sections<'a>(text: &'a str, openers: &[&str]) -> Vec<Section<'a>> {
    sections_by(text, |line| openers.iter().position(|opener| line.starts_with(opener)))
}

/// Like [`sections`], where `place` gives a line's place in the order of the openers, if it is one.
pub fn sections_by<'a>(text: &'a str, place: impl Fn(Span<'a>) -> Option<usize>) -> Vec<Section<'a>> {
    let mut sections = Vec::new();
    let mut current = Section::default();
    let mut last_opener = None;
    let mut heading = None;
    let mut previous = "";
    for line in Span::lines(text) {
        heading = banner(&line).or(heading);
        let opener = place(line);
        if let Some(opener) = opener {
            if last_opener.is_none_or(|last| opener <= last) {
                heading = caption(previous).or(heading);
                if last_opener.is_some() {
                    sections.push(std::mem::take(&mut current));
                }
                current.heading.clone_from(&heading);
            }
            last_opener = Some(opener);
        }
        current.lines.push(line);
        // A tool's own line, such as `Time: 0.5`, is not a caption for the next run.
        previous = if opener.is_some() { "" } else { line.text };
    }
    sections.push(current);
    if sections.iter().all(|section| section.heading == sections[0].heading) {
        sections.iter_mut().for_each(|section| section.heading = None);
    }
    sections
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

/// Strips from a heading the numbers that only count runs, as in `run 3`. A heading with a time of day is dropped,
/// since it would make every run differ.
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

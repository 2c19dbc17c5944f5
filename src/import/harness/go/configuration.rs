//! Configuration lines such as `pkg: example.com/codec`, which describe the results below them. Any program may print a
//! line of that form, so most of them become facts and only a few become parameters.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::import::scan::Span;
use crate::import::{Reading, Run};
use crate::text::starts_with_digit;

/// Every run gets a copy of the configuration, so its size is limited.
const MOST_KEYS: usize = 16;
const LONGEST_LINE: usize = 256;
const PACKAGE: &str = "pkg";

#[derive(Default)]
pub struct Configuration<'a> {
    current: BTreeMap<&'a str, Span<'a>>,
    /// For each run, the values that were in force.
    history: Vec<Vec<(&'a str, Span<'a>)>>,
}

impl<'a> Configuration<'a> {
    /// Takes in a line, if it is a configuration line. An empty value removes its key.
    pub fn read(&mut self, line: Span<'a>) {
        let Some((key, value)) = line.text.split_once(':') else { return };
        let is_key =
            key.starts_with(char::is_lowercase) && !key.contains(|c: char| c.is_uppercase() || c.is_whitespace());
        let has_room = self.current.len() < MOST_KEYS || key == PACKAGE || self.current.contains_key(key);
        if is_key && value.is_empty() {
            self.current.remove(key);
        } else if is_key && has_room && value.starts_with([' ', '\t']) && line.len() <= LONGEST_LINE {
            self.current.insert(key, line.part(value));
        }
    }

    /// Describes the next run. It must be called once for each run, in their order.
    pub fn describe(&mut self, run: &mut Run) {
        for (key, value) in &self.current {
            if *key == PACKAGE { run.param(key, Some(value)) } else { run.fact(key, Some(value)) }
        }
        self.history.push(self.current.iter().map(|(key, value)| (*key, *value)).collect());
    }

    /// Keeps apart the runs of a benchmark that appears under several values of a key, unless those may be results.
    pub fn separate(&self, reading: &mut Reading) {
        let mut last = HashMap::new();
        let mut varying = BTreeSet::new();
        let mut spanning_repeats = BTreeSet::new();
        for (run, values) in reading.runs.iter().zip(&self.history) {
            let Some(earlier) = last.insert((&run.phase, &run.params), values) else { continue };
            for (key, value) in values {
                match earlier.iter().find(|(other, _)| other == key) {
                    Some((_, old)) if old.line_number() == value.line_number() => spanning_repeats.insert(*key),
                    Some((_, old)) if old.text != value.text => varying.insert(*key),
                    _ => false,
                };
            }
        }
        for key in varying {
            let mut values = reading.runs.iter().filter_map(|run| run.facts.get(key));
            if values.all(|value| is_setting(value, spanning_repeats.contains(key))) {
                for run in &mut reading.runs {
                    run.params.extend(run.facts.remove_entry(key));
                }
            } else {
                reading.note(format!(
                    "runs that differ in `{key}:` are pooled; if it is a setting, give each value a file"
                ));
            }
        }
    }
}

/// A word is a setting. A whole number or a revision is one only if a single line covers several repeats, since a
/// result would be printed again for each. Dates, durations and fractions never are.
fn is_setting(value: &str, spans_repeats: bool) -> bool {
    let is_measure = starts_with_digit(value) && value.ends_with('s');
    let is_token = value.chars().all(char::is_alphanumeric) && !is_measure;
    let is_name = !starts_with_digit(value) && !value.contains(':');
    !value.contains(|c: char| c.is_ascii_digit()) || (spans_repeats && (is_token || is_name))
}

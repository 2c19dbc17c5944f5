//! Decides which result lines are repeats of one another. A benchmark that comes again after another, as in
//! `readrandom,compact,readrandom`, finds a different database, and is a phase of its own.

use std::collections::HashMap;

use super::benchmark::ResultLine;
use crate::import::Run;
use crate::text::numbered;

/// In lines without a header, the search for a repeating list of benchmarks stops at this length.
const LONGEST_LIST: usize = 64;

pub struct ListedRun {
    /// The run's phase is the name of its benchmark.
    pub run: Run,
    pub result: ResultLine,
    /// Whether a benchmark that prints no result changed the database just before it.
    pub follows_change: bool,
}

/// Names the runs of one section, and numbers them from `before` + 1. Lines without a header may have been picked from
/// many starts of db_bench.
pub fn arrange(listed: Vec<ListedRun>, has_header: bool, before: u32) -> Vec<(Run, ResultLine)> {
    let names: Vec<Option<String>> = listed.iter().map(|one| one.run.phase.clone()).collect();
    let length = if has_header { names.len() } else { period(&names) };
    let mut places: HashMap<&Option<String>, usize> = HashMap::new();
    let mut samples: HashMap<Option<String>, u32> = HashMap::new();
    let mut runs = Vec::new();
    for (index, ListedRun { mut run, result, follows_change }) in listed.into_iter().enumerate() {
        let is_first = index % length == 0;
        if is_first {
            places.clear();
        }
        let place = places.entry(&names[index]).or_default();
        if is_first || follows_change || names[index - 1] != names[index] {
            *place += 1;
        }
        run.phase = run.phase.map(|name| numbered(&name, *place));
        let taken = samples.entry(run.phase.clone()).or_default();
        run.number = before + *taken + 1;
        *taken += u32::from(!run.values.is_empty());
        runs.push((run, result));
    }
    // The next section goes on from the last run's number.
    runs.sort_by_key(|(run, _)| run.number);
    runs
}

/// The length of the shortest list that `names` repeats at least twice, or else the number of names.
fn period(names: &[Option<String>]) -> usize {
    let repeats = |length: &usize| names.iter().zip(&names[*length..]).all(|(earlier, later)| earlier == later);
    (1..=LONGEST_LIST.min(names.len() / 2)).find(repeats).unwrap_or(names.len())
}

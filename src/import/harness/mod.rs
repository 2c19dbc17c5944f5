//! Reads the output of programming languages' benchmark harnesses. Each benchmark is a phase.

mod criterion;
mod go;
mod google;
mod jmh;
mod pytest;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};

use super::scan::Span;
use super::{Reader, Reading, Run};
use crate::units::{Direction, Metric, Unit};

pub static READERS: &[(&str, Reader)] = &[
    ("Go's benchmark format", go::read),
    ("Google Benchmark", google::read),
    ("criterion", criterion::read),
    ("pytest-benchmark", pytest::read),
    ("JMH", jmh::read),
];

/// Each spelling of a unit of time, and its seconds. The micro sign and the Greek letter look alike.
const TIMES: &[(&str, f64)] =
    &[("ps", 1e-12), ("ns", 1e-9), ("us", 1e-6), ("\u{B5}s", 1e-6), ("\u{3BC}s", 1e-6), ("ms", 1e-3), ("s", 1.0)];

fn factor(units: &[(&str, f64)], unit: &str) -> Option<f64> {
    units.iter().find(|(name, _)| *name == unit).map(|(_, factor)| *factor)
}

fn iterations() -> Metric {
    Metric::cost("iterations")
}

fn allocations() -> Metric {
    let unit = Unit::from_symbol("allocs/op");
    Metric { is_exact: true, ..Metric::new("allocs/op", unit, Direction::Lower) }
}

fn bytes_allocated() -> Metric {
    Metric { is_exact: true, ..Metric::bytes("B/op") }
}

/// Parses a number whose thousands may be set apart by commas, such as `1,234.5`.
fn grouped_number(word: Span) -> anyhow::Result<f64> {
    let mut groups = word.text.split('.').next().unwrap_or_default().split(',');
    let first = groups.next().unwrap_or_default();
    let is_grouped = (1..=3).contains(&first.len()) && !first.starts_with('0') && groups.all(|group| group.len() == 3);
    let has_late_comma = word.split_once('.').is_some_and(|(_, fraction)| fraction.contains(','));
    let plain = word.replace(',', "");
    match Span::lines(&plain).next().map(Span::number) {
        Some(Ok(number)) if is_grouped && !has_late_comma => Ok(number),
        _ => word.number(),
    }
}

/// Adds the runs of a harness's console to those of its JSON. A log may hold the same results in both forms, so a
/// benchmark that the JSON has is taken from there alone.
fn add_console_runs(reading: &mut Reading, runs: Vec<Run>) {
    let known: HashSet<Option<String>> = reading.runs.iter().map(|run| run.phase.clone()).collect();
    reading.runs.extend(runs.into_iter().filter(|run| !known.contains(&run.phase)));
}

fn calibrated(mut reading: Reading) -> Reading {
    reading.runs.iter_mut().for_each(|run| run.is_calibrated = true);
    reading
}

/// Numbers the repeats of each benchmark from 1, and says each failure once.
fn finished(mut reading: Reading) -> Reading {
    let mut counts = HashMap::new();
    for Run { phase, params, number, .. } in &mut reading.runs {
        let count = counts.entry((&*phase, &*params)).or_insert(0);
        *count += 1;
        *number = *count;
    }
    let mut said = HashSet::new();
    reading.failures.retain(|why| said.insert(why.clone()));
    reading
}

//! The table that Google Benchmark prints by default.

use anyhow::Result;

use super::BYTES;
use crate::import::harness::{TIMES, factor};
use crate::import::scan::Span;
use crate::import::{Reading, Run};
use crate::text::starts_with_digit;
use crate::units::Metric;

const HEADER: [&str; 4] = ["Benchmark", "Time", "CPU", "Iterations"];

struct Row<'a> {
    name: &'a str,
    iterations: u64,
    run: Run,
}

pub fn read(text: &str, reading: &mut Reading) -> Result<Vec<Run>> {
    if !text.contains(" Iterations") {
        return Ok(Vec::new());
    }
    let mut rows = Vec::new();
    // The counters that have columns of their own, once a header has been seen.
    let mut columns: Option<Vec<&str>> = None;
    for line in Span::lines(text) {
        let words: Vec<&str> = line.text.split_whitespace().collect();
        if let Some(counters) = words.strip_prefix(&HEADER) {
            columns = Some(counters.iter().copied().filter(|name| *name != "UserCounters...").collect());
        } else if let Some(columns) = &columns {
            if let Some((name, message)) = line.around(" ERROR OCCURRED: '") {
                super::fail(&name, message.trim_end_matches('\''), reading);
            } else if let Some((name, _)) = line.around(" SKIPPED: '") {
                super::skip(&name, reading);
            } else {
                rows.extend(row(line, &words, columns)?);
            }
        }
    }
    let (runs, aggregated) = without_aggregates(rows);
    super::require_repetitions(&aggregated, &runs, reading);
    Ok(runs)
}

/// Reads a name, which may have spaces, two times with their units, the iterations, and then counters and a label.
fn row<'a>(line: Span<'a>, words: &[&'a str], columns: &[&str]) -> Result<Option<Row<'a>>> {
    let is_times = |four: &[&str]| {
        starts_with_digit(four[0])
            && factor(TIMES, four[1]).is_some()
            && starts_with_digit(four[2])
            && four[1] == four[3]
    };
    let Some(at) = words.windows(4).position(is_times).filter(|at| *at > 0) else { return Ok(None) };
    let unit = factor(TIMES, words[at + 1]).unwrap_or(1.0);
    let (real, cpu) = (line.part(words[at]).number()?, line.part(words[at + 2]).number()?);
    let iterations = line.part(words.get(at + 4).unwrap_or(&"")).count()?;
    let name = line.text[..words[at].as_ptr().addr() - line.text.as_ptr().addr()].trim_end();

    let mut run = super::repetition(name, real * unit, cpu * unit, iterations);
    let cells = &words[at + 5..];
    let mut counters: Vec<(&str, &str)> = cells.iter().filter_map(|cell| cell.rsplit_once('=')).collect();
    // A counter with a space in its name would shift the columns.
    if cells.len() >= columns.len() && columns.iter().zip(cells).all(|(name, cell)| counter(name, cell).is_some()) {
        counters.extend(columns.iter().copied().zip(cells.iter().copied()));
    }
    for (metric, value) in counters.into_iter().filter_map(|(name, text)| counter(name, text)) {
        run.add(metric, Some(value));
    }
    Ok(Some(Row { name, iterations, run }))
}

/// Reads a value such as `1.5k`, `21.4Gi/s` or `335ps`. Anything else is part of the label.
fn counter(name: &str, text: &str) -> Option<(Metric, f64)> {
    let (metric, amount) = match (text.strip_suffix("/s"), text.strip_suffix('s')) {
        (Some(amount), _) => (super::rate(name), amount),
        (None, Some(amount)) => (Metric::time(name), amount),
        (None, None) => (super::plain(name), text),
    };
    let digits = amount.trim_end_matches(char::is_alphabetic);
    let prefix = &amount[digits.len()..];
    // Older versions count bytes in powers of 1,024 without writing the `i`.
    let base: f64 = if prefix.ends_with('i') || name == BYTES { 1024.0 } else { 1000.0 };
    let prefixes = ["y", "z", "a", "f", "p", "n", "u", "m", "", "k", "M", "G", "T", "P", "E", "Z", "Y"];
    let prefix = if prefix == "Ki" { "k" } else { prefix.strip_suffix('i').unwrap_or(prefix) };
    let power = prefixes.iter().position(|known| *known == prefix)? as i32 - 8;
    Some((metric, Span::lines(digits).next()?.number().ok()? * base.powi(power)))
}

/// Returns the repetitions, and the names of the benchmarks that had aggregates. A benchmark may itself be called
/// `BM_mean`, so the name alone does not tell: aggregates start with a mean and a median that follow one another, or
/// with a mean that follows its repetitions, and they all have the same count of iterations.
fn without_aggregates(rows: Vec<Row<'_>>) -> (Vec<Run>, Vec<&str>) {
    let mut runs: Vec<Run> = Vec::new();
    let mut aggregated = Vec::new();
    let mut rows = rows.into_iter().peekable();
    while let Some(row) = rows.next() {
        let Some(base) = row.name.strip_suffix("_mean") else {
            runs.push(row.run);
            continue;
        };
        let statistic = |other: &Row<'_>| {
            let name = other.name.strip_prefix(base)?.strip_prefix('_')?;
            (other.iterations == row.iterations).then(|| name.to_owned())
        };
        let repetitions = runs.iter().rev().take_while(|run| run.phase.as_deref() == Some(base)).count();
        let has_median = rows.peek().and_then(statistic).is_some_and(|name| name == "median");
        if has_median || (repetitions > 1 && repetitions as u64 == row.iterations) {
            aggregated.push(base);
            while rows.next_if(|other| statistic(other).is_some()).is_some() {}
        } else {
            runs.push(row.run);
        }
    }
    (runs, aggregated)
}

//! Reads criterion's console output, and the `bench:` lines of its bencher format and of Rust's own `#[bench]`. A
//! benchmark's estimate is one run, since all of its samples come from one process.

use std::collections::{HashMap, VecDeque};

use anyhow::Result;

use super::{TIMES, factor, grouped_number};
use crate::import::scan::{MIB, Span};
use crate::import::{Reading, Run, ToolOutput};
use crate::text::starts_with_digit;
use crate::units::{Direction, Metric, Unit};

const BYTE_RATES: &[(&str, f64)] = &[
    ("B/s", 1.0),
    ("KiB/s", 1024.0),
    ("MiB/s", MIB),
    ("GiB/s", 1024.0 * MIB),
    ("KB/s", 1e3),
    ("MB/s", 1e6),
    ("GB/s", 1e9),
    ("b/s", 1.0 / 8.0),
    ("Kb/s", 1e3 / 8.0),
    ("Mb/s", 1e6 / 8.0),
    ("Gb/s", 1e9 / 8.0),
];
const ELEMENT_RATES: &[(&str, f64)] = &[("elem/s", 1.0), ("Kelem/s", 1e3), ("Melem/s", 1e6), ("Gelem/s", 1e9)];
const COUNTS: &[(&str, f64)] = &[("", 1.0), ("k", 1e3), ("M", 1e6), ("B", 1e9)];

pub fn read(source: &ToolOutput) -> Result<Reading> {
    let mut reading = Reading::of("criterion");
    if !["time: ", "ns/iter", "Benchmarking "].iter().any(|sign| source.text.contains(sign)) {
        return Ok(reading);
    }
    // Progress goes to standard error, which may have been saved apart from the results.
    let mut counts = HashMap::<&str, VecDeque<f64>>::new();
    let mut has_started = false;
    let mut faults = Vec::new();
    let mut previous: Option<Span> = None;
    let mut test = None;
    // Whether the last line was a result, to which a `thrpt:` line would belong.
    let mut is_open = false;
    for line in Span::lines(source.text) {
        let was_open = std::mem::take(&mut is_open);
        if let Some((name, estimate)) = interval(line, "time:") {
            // A long name has a line to itself.
            let name = Some(name).filter(|name| !name.is_empty()).or(previous);
            let name = name.filter(|name| !name.ends_with(']') || interval(*name, "time:").is_none());
            let name = name.ok_or_else(|| line.error("expected a benchmark's name before its time"))?;
            let count = counts.get_mut(name.text).and_then(VecDeque::pop_front);
            reading.runs.push(estimated(&name, estimate, count)?);
            is_open = true;
        } else if let Some((_, estimate)) = interval(line, "thrpt:").filter(|_| was_open) {
            reading.runs.last_mut().into_iter().try_for_each(|run| add_throughput(run, estimate))?;
            is_open = true;
        } else if let Some(progress) = line.without_prefix("Benchmarking ") {
            has_started |= progress.contains(": Warming up for ");
            if let Some((name, count)) = planned_iterations(progress) {
                counts.entry(name).or_default().push_back(count);
            }
        } else if line.starts_with("thread '") && line.contains(" panicked at ") {
            faults.push(line.excerpt());
        } else {
            let named = line.without_prefix("test ").and_then(|rest| rest.around(" ..."));
            test = named.map(|(name, _)| name).or(test);
            let rest = named.map_or(line, |(_, rest)| rest);
            if let Some(result) = rest.without_prefix("bench:").filter(|result| result.contains("/iter")) {
                reading.runs.extend(test.take().map(|name| benched(&name, result)).transpose()?);
            } else if named.is_some() && rest.text == "FAILED" {
                faults.push(line.excerpt());
            }
        }
        previous = Some(line);
    }
    if has_started || !reading.runs.is_empty() {
        reading.failures = faults;
    }
    Ok(super::finished(super::calibrated(reading)))
}

/// Finds `LABEL [low unit estimate unit high unit]`, and returns what stands before it and the estimate with its unit.
/// The lines below `change:` have percentages and no units, so they never match.
fn interval<'a>(line: Span<'a>, label: &str) -> Option<(Span<'a>, [Span<'a>; 2])> {
    let (before, inside) = line.text.strip_suffix(']')?.rsplit_once('[')?;
    let name = before.trim_end().strip_suffix(label).filter(|name| name.is_empty() || name.ends_with([' ', '\t']))?;
    let words: Vec<Span> = line.part(inside).words().collect();
    let [low, low_unit, estimate, unit, high, _] = words[..] else { return None };
    let has_shape = [low, estimate, high].iter().all(|word| starts_with_digit(word)) && !starts_with_digit(&low_unit);
    (has_shape && !inside.contains('%')).then(|| (line.part(name), [estimate, unit]))
}

/// Reads `NAME: Collecting 100 samples in estimated 5.0 s (1.2M iterations)`.
fn planned_iterations(progress: Span<'_>) -> Option<(&str, f64)> {
    let (name, plan) = progress.around(": Collecting ")?;
    Some((name.text, plan.after("(")?.until(" iterations").quantity(COUNTS).ok()?))
}

fn estimated(name: &str, [number, unit]: [Span; 2], iterations: Option<f64>) -> Result<Run> {
    let mut run = Run::new("criterion", Some(name), 0);
    let value = number.number()?;
    if let Some(scale) = factor(TIMES, &unit) {
        run.add(Metric::time_per_operation(), Some(value * scale));
        run.seconds = iterations.map(|count| count * value * scale);
    } else if unit.text == "cycles" {
        run.add(Metric::new("cycles per operation", Unit::from_symbol("cycles"), Direction::Lower), Some(value));
    } else {
        return Err(unit.error(format_args!("expected a unit of time, and found `{}`", unit.excerpt())));
    }
    run.add_extra(super::iterations(), iterations);
    Ok(run)
}

fn add_throughput(run: &mut Run, [number, unit]: [Span; 2]) -> Result<()> {
    let value = number.number()?;
    if let Some(scale) = factor(BYTE_RATES, &unit) {
        run.add(Metric::bandwidth(), Some(value * scale));
    } else if let Some(scale) = factor(ELEMENT_RATES, &unit) {
        run.add(Metric::rate_of("elements/s", "element"), Some(value * scale));
    } else if run.value(&Metric::time_per_operation()).is_some() {
        return Err(unit.error(format_args!("expected a unit of throughput, and found `{}`", unit.excerpt())));
    }
    Ok(())
}

/// Reads `1,234 ns/iter (+/- 56)`, which may go on with `= 789 MB/s`.
fn benched(name: &str, result: Span) -> Result<Run> {
    let mut run = Run::new("criterion", Some(name), 0);
    let (time, rest) = result.around("ns/iter").ok_or_else(|| result.error("expected a time in ns/iter"))?;
    run.add(Metric::time_per_operation(), Some(grouped_number(time)? * 1e-9));
    run.add(Metric::bandwidth(), rest.number_after("=", "MB/s")?.map(|rate| rate * 1e6));
    Ok(run)
}

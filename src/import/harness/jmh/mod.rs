//! Reads JMH. Each fork is a run, since its iterations share one JVM and what its compiler decided.

mod json;
mod summary;
mod text;

use anyhow::Result;

use super::{TIMES, factor};
use crate::import::scan::Span;
use crate::import::{Reading, Run, ToolOutput};
use crate::units::Metric;

/// The names of these parameters have a hyphen, so no `@Param` field can have them.
const MODE: &str = "benchmark-mode";
const THREADS: &str = "worker-threads";
/// The result of `-prof gc` that does not depend on the speed.
const ALLOCATION: &str = "gc.alloc.rate.norm";

pub fn read(source: &ToolOutput) -> Result<Reading> {
    let mut reading = Reading::of("JMH");
    json::read(source.text, &mut reading)?;
    let runs = text::read(source.text, &mut reading)?;
    super::add_console_runs(&mut reading, runs);
    // The summary repeats the forks, under shortened names.
    if reading.runs.is_empty() && reading.failures.is_empty() {
        summary::read(source.text, &mut reading)?;
    }
    Ok(super::finished(super::calibrated(reading)))
}

/// The metric of a score in a unit such as `us/op` or `ops/ms`, and the factor that converts the score.
fn score_metric(unit: &str) -> Option<(Metric, f64)> {
    if let Some(time) = unit.strip_suffix("/op") {
        return Some((Metric::time_per_operation(), seconds_in(time)?));
    }
    Some((Metric::operations(), 1.0 / seconds_in(unit.strip_prefix("ops/")?)?))
}

fn seconds_in(unit: &str) -> Option<f64> {
    factor(TIMES, unit).or(factor(&[("min", 60.0), ("hr", 3600.0), ("day", 86_400.0)], unit))
}

/// Reads the length of an iteration, such as `500 ms`. A single shot has none.
fn iteration_seconds(text: &str) -> Option<f64> {
    let (count, unit) = text.split_once(' ')?;
    Some(count.parse::<u32>().ok()? as f64 * seconds_in(unit)?)
}

/// JMH works this out from counters of the whole JVM, so it is not exact.
fn bytes_allocated() -> Metric {
    Metric { is_exact: false, ..super::bytes_allocated() }
}

fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

/// Parses a printed score. JMH uses the locale's decimal mark, and never groups digits. For a score that would round to
/// zero it prints only `≈ 10⁻⁴`, and then there is nothing.
fn printed_number(text: Span) -> Result<Option<f64>> {
    if text.starts_with(['≈', '?']) {
        return Ok(None);
    }
    let plain = text.replacen(',', ".", 1);
    match Span::lines(&plain).next().map(Span::number) {
        Some(Ok(number)) => Ok(Some(number)),
        _ => text.number().map(Some),
    }
}

/// Gives a run the mean of its printed scores. Those have three decimals, which may be too few for their unit.
fn add_printed(run: &mut Run, (metric, scale): (Metric, f64), scores: &[Option<f64>], reading: &mut Reading) {
    let advice = "choose another unit with -tu, or use -rf json";
    let score = scores.iter().copied().collect::<Option<Vec<f64>>>().and_then(|scores| mean(&scores));
    match score {
        Some(score) if score >= 0.1 => {}
        Some(score) if score >= 0.01 => reading.note(format!("some of JMH's scores have only two digits; {advice}")),
        _ => {
            let name = run.phase.as_deref().unwrap_or_default();
            reading.failures.push(format!("the score of {name:.160} has too few digits to compare; {advice}"));
            return;
        }
    }
    run.add(metric, score.map(|score| score * scale));
}

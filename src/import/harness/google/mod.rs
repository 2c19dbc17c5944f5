//! Reads Google Benchmark. Each repetition is a run, and the aggregates of repetitions are never samples.

mod console;
mod json;

use std::collections::HashSet;

use anyhow::Result;

use crate::import::{Reading, Run, ToolOutput};
use crate::units::Metric;

const TOOL: &str = "Google Benchmark";
const BYTES: &str = "bytes_per_second";

pub fn read(source: &ToolOutput) -> Result<Reading> {
    let mut reading = Reading::of(TOOL);
    json::read(source.text, &mut reading)?;
    let runs = console::read(source.text, &mut reading)?;
    super::add_console_runs(&mut reading, runs);
    Ok(super::finished(super::calibrated(reading)))
}

/// One repetition, with its times in seconds for each iteration.
fn repetition(name: &str, real: f64, cpu: f64, iterations: u64) -> Run {
    let mut run = Run::new("google-benchmark", Some(name), 0);
    run.add(Metric::time_per_operation(), Some(real));
    run.add(Metric::time("CPU time per operation"), Some(cpu));
    run.add_extra(super::iterations(), Some(iterations as f64));
    // Versions differ in whether the times of threads are added up, and a manual time may be any number.
    let is_clock = |part: &str| part != "manual_time" && (part == "threads:1" || !part.starts_with("threads:"));
    if name.split('/').all(is_clock) {
        run.seconds = Some(real * iterations as f64);
    }
    run
}

/// The metric of a counter that is known to be a rate.
fn rate(counter: &str) -> Metric {
    match counter {
        BYTES => Metric::bandwidth(),
        "items_per_second" => Metric::rate_of("items/s", "item"),
        _ => Metric::rate(counter),
    }
}

/// The metric of any other counter. Nothing says which way is better, so it stays out of the tables unless it is named.
fn plain(counter: &str) -> Metric {
    Metric { is_minor: true, ..Metric::cost(counter) }
}

/// A benchmark whose repetitions were not printed has no samples, and must not just go missing.
fn require_repetitions(aggregated: &[&str], runs: &[Run], reading: &mut Reading) {
    let known: HashSet<&str> = runs.iter().filter_map(|run| run.phase.as_deref()).collect();
    let known: HashSet<&str> = reading.runs.iter().filter_map(|run| run.phase.as_deref()).chain(known).collect();
    if let Some(name) = aggregated.iter().find(|name| !known.contains(*name)) {
        let advice = "leave out --benchmark_report_aggregates_only and --benchmark_display_aggregates_only";
        reading.failures.push(format!("{name:.160} has only aggregates, which are not samples; {advice}"));
    }
}

fn fail(name: &str, message: &str, reading: &mut Reading) {
    reading.failures.push(format!("{name:.160} failed: {}", crate::text::abridge(message, 160)));
}

fn skip(name: &str, reading: &mut Reading) {
    if reading.notes.len() < crate::import::MOST_NOTES {
        reading.note(format!("{name:.160} was skipped"));
    }
}

//! The latency files of md-workbench and md-real-io. A file is one run: its operations are not samples.

use anyhow::{Context, Result, ensure};

use super::{Reading, Run, Source, scan};
use crate::stats;
use crate::units::Metric;

pub fn read(source: &Source) -> Result<Reading> {
    let (mut reading, mut lines) = (Reading::of("md-workbench"), scan::lines(source.text));
    if lines.next().is_none_or(|header| !header.replace([' ', '"'], "").eq_ignore_ascii_case("time,runtime")) {
        return Ok(reading);
    }
    let latency = |(index, line): (usize, &str)| {
        let value = line.split_once(',').and_then(|(_, value)| value.trim().trim_matches('"').parse::<f64>().ok());
        value
            .filter(|value| value.is_finite() && *value >= 0.0)
            .with_context(|| format!("row {} is not a time and a latency", index + 2))
    };
    let mut latencies = lines.enumerate().map(latency).collect::<Result<Vec<f64>>>()?;
    ensure!(!latencies.is_empty(), "it has no latencies under its header");
    latencies.sort_by(f64::total_cmp);

    // Only the file's name says which operation it timed.
    let kinds = ["precreate", "cleanup", "create", "delete", "read", "stat"];
    let kind = source.name.split(|c: char| !c.is_ascii_alphabetic()).rfind(|word| kinds.contains(word));
    let mut run = Run::new("md-workbench latency", kind, 1);
    run.seconds = Some(latencies.iter().sum());
    run.add(Metric::time("latency mean"), stats::summarize(&latencies).mean);
    for (name, share) in [("p50", 0.5), ("p99", 0.99), ("max", 1.0)] {
        let rank = (latencies.len() as f64 * share).ceil() as usize;
        run.add(Metric::time(&format!("latency {name}")), Some(latencies[rank - 1]));
    }
    reading.runs.push(run);
    Ok(reading)
}

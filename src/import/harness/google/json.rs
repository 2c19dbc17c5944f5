//! `--benchmark_format=json`, and the file of `--benchmark_out`.

use anyhow::{Context, Result, anyhow};
use serde_json::Value;

use super::TOOL;
use crate::import::harness::{TIMES, allocations, factor};
use crate::import::{MOST_NOTES, Reading, Run, scan};
use crate::units::Metric;

/// The numbers of an entry that are not counters.
const FIELDS: &[&str] = &[
    "family_index",
    "per_family_instance_index",
    "repetitions",
    "repetition_index",
    "threads",
    "iterations",
    "real_time",
    "cpu_time",
];
/// A counter whose name ends in one of these is a rate.
const RATES: &[&str] = &["/s", "/sec", "_per_second", "_per_sec", "PerSecond"];

pub fn read(text: &str, reading: &mut Reading) -> Result<()> {
    if !text.contains("\"benchmarks\"") || !["\"cpu_time\"", "\"mhz_per_cpu\""].iter().any(|key| text.contains(key)) {
        return Ok(());
    }
    // The library writes these for a counter that was divided by zero, though JSON has no such numbers.
    let odd = ["\": NaN", "\": -NaN", "\": Infinity", "\": -Infinity"];
    let text = odd.iter().fold(text.to_owned(), |text, number| text.replace(number, "\": null"));
    for (_, document) in scan::documents(&text, "\"benchmarks\"") {
        let document = document.map_err(|error| anyhow!(scan::damage(TOOL, &error)))?;
        let entries = document["benchmarks"].as_array().into_iter().flatten();
        let mut runs = Vec::new();
        let mut aggregated = Vec::new();
        for entry in entries.filter(|entry| entry.get("time_unit").is_some() || entry.get("run_type").is_some()) {
            let name = entry["run_name"].as_str().or(entry["name"].as_str());
            let name = name.with_context(|| format!("an entry of {TOOL}'s JSON has no name"))?;
            if entry["error_occurred"] == true {
                super::fail(name, entry["error_message"].as_str().unwrap_or_default(), reading);
            } else if entry["skipped"] == true {
                super::skip(name, reading);
            } else if let Some(aggregate) = aggregate_of(entry, name) {
                aggregated.extend(aggregate);
            } else {
                let mut run = repetition(name, entry, reading).with_context(|| format!("{TOOL}'s {name:.160}"))?;
                run.fact("Google Benchmark version", document["context"]["library_version"].as_str());
                run.fact("Google Benchmark build", document["context"]["library_build_type"].as_str());
                runs.push(run);
            }
        }
        super::require_repetitions(&aggregated, &runs, reading);
        reading.runs.append(&mut runs);
    }
    Ok(())
}

/// Whether an entry is an aggregate, and if it is a mean, the benchmark that it is the mean of.
fn aggregate_of<'a>(entry: &Value, name: &'a str) -> Option<Option<&'a str>> {
    if let Some(kind) = entry.get("run_type") {
        return (kind == "aggregate").then(|| Some(name).filter(|_| entry["aggregate_name"] == "mean"));
    }
    // Before version 1.5, only the name tells.
    let is_aggregate = ["_mean", "_median", "_stddev", "_BigO", "_RMS"].iter().any(|end| name.ends_with(end));
    is_aggregate.then(|| name.strip_suffix("_mean"))
}

fn repetition(name: &str, entry: &Value, reading: &mut Reading) -> Result<Run> {
    let unit = entry["time_unit"].as_str().and_then(|unit| factor(TIMES, unit));
    let unit = unit.context("its time_unit must be ns, us, ms or s")?;
    let number = |key: &str| {
        let number = entry[key].as_f64().filter(|number| *number >= 0.0);
        number.with_context(|| format!("its {key} must be a number of 0 or more"))
    };
    let iterations = number("iterations")? as u64;
    let mut run = super::repetition(name, number("real_time")? * unit, number("cpu_time")? * unit, iterations);
    for (key, value) in entry.as_object().into_iter().flatten() {
        if FIELDS.contains(&key.as_str()) || !value.is_number() {
            continue;
        }
        let metric = match key.as_str() {
            // The library divides by a number of iterations that varies, so this count is not exact.
            "allocs_per_iter" => Metric { is_exact: false, ..allocations() },
            "max_bytes_used" => Metric::bytes(key),
            _ if RATES.iter().any(|end| key.ends_with(end)) => super::rate(key),
            _ => {
                if reading.notes.len() < MOST_NOTES {
                    let why = "the JSON does not say which counters are rates";
                    reading.note(format!("less `{key:.40}` counts as better, since {why}; end a rate's name in /s"));
                }
                super::plain(key)
            }
        };
        run.add(metric, value.as_f64());
    }
    Ok(run)
}

//! hyperfine's `--export-json`. Each command is a variant, and each of its times a run.

use std::collections::HashSet;

use anyhow::{Result, anyhow};
use serde_json::Value;

use super::{Reading, Run, Source, scan};
use crate::units::Metric;

pub fn read(source: &Source) -> Result<Reading> {
    let mut reading = Reading::of("hyperfine");
    if !source.text.contains("\"command\"") || !source.text.contains("\"mean\"") {
        return Ok(reading);
    }
    for (_, document) in scan::documents(source.text, "\"results\"") {
        let (document, mut seen) =
            (document.map_err(|error| anyhow!(scan::damage("hyperfine", &error)))?, HashSet::new());
        for result in document["results"].as_array().into_iter().flatten() {
            let Some(mut shape) = describe(result) else { continue };
            // One command may be measured against itself.
            let name = shape.variant.clone().unwrap_or_default();
            for copy in 2..=100 {
                if seen.insert((shape.variant.clone(), shape.params.clone())) {
                    break;
                }
                shape.variant = Some(format!("{name} #{copy}"));
            }
            add_runs(result, &shape, &mut reading);
        }
    }
    Ok(reading)
}

/// In a parameter scan, the commands that differ only in a parameter's value are one variant.
fn describe(result: &Value) -> Option<Run> {
    let (mut run, mut command) = (Run::new("hyperfine", None, 0), result["command"].as_str()?.to_owned());
    for (name, value) in result["parameters"].as_object().into_iter().flatten() {
        let value = value.as_str().map_or(value.to_string(), Into::into);
        let stands_alone = |at: &usize| {
            let is_part = |c: char| c.is_alphanumeric();
            !command[..*at].ends_with(is_part) && !command[at + value.len()..].starts_with(is_part)
        };
        let places: Vec<usize> = command.match_indices(&value).map(|(at, _)| at).collect();
        if let Some(at) = places.iter().copied().rfind(stands_alone).or(places.last().copied()) {
            command.replace_range(at..at + value.len(), &format!("{{{name}}}"));
        }
        run.param(name, Some(value));
    }
    run.variant = Some(command);
    Some(run)
}

fn add_runs(result: &Value, shape: &Run, reading: &mut Reading) {
    let times: Vec<f64> = result["times"].as_array().into_iter().flatten().filter_map(Value::as_f64).collect();
    // hyperfine subtracts the shell's start-up, and stops at zero.
    let zeros = times.iter().filter(|time| **time == 0.0).count();
    let clipped =
        format!("{zeros} of its {} times are exactly 0, lost in the shell's start-up; use --shell=none", times.len());
    for (index, time) in times.iter().enumerate() {
        let mut run = Run { number: index as u32 + 1, seconds: Some(*time), ..shape.clone() };
        run.add(Metric::wall_time(), Some(*time));
        run.invalid = match result["exit_codes"].get(index) {
            Some(code) if *code != 0 => Some(format!("the command exited with status {code}")),
            _ => (zeros * 20 > times.len()).then(|| clipped.clone()),
        };
        if index == 0 {
            for (name, key) in [("mean", "mean"), ("median", "median"), ("standard deviation", "stddev")] {
                run.add_extra(Metric::time(&format!("{name} of all runs")), result[key].as_f64());
            }
        }
        reading.runs.push(run);
    }
    if zeros > 0 {
        reading.note(clipped);
    }
}

//! Reads hyperfine's exports. Each command is a variant, and each of its times is a run.

mod csv;
mod json;
mod variants;

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::{Reading, Run, ToolOutput};
use crate::units::{Metric, Unit};

/// A command's name and parameters are copied into each of its runs, so their length is limited.
const LONGEST_DESCRIPTION: usize = 16 << 10;
const MOST_PARAMETERS: usize = 32;

/// One command, with one value for each parameter.
struct Benchmark {
    name: String,
    parameters: BTreeMap<String, String>,
    /// The runs have their values, but no variant or parameters yet.
    runs: Vec<Run>,
}

pub fn read(source: &ToolOutput) -> Result<Reading> {
    let mut reading = Reading::of("hyperfine");
    json::read(source.text, &mut reading)?;
    csv::read(source.text, &mut reading)?;
    Ok(reading)
}

/// The metric that hyperfine 2 calls `key`, named as abperf's own `command` names it.
fn metric(key: &str, unit: Unit) -> Metric {
    let known = match key {
        "time_wall_clock" => Metric::wall_time(),
        "time_cpu" => Metric::cpu_time(),
        "time_user" => Metric::time("user time"),
        "time_system" => Metric::time("system time"),
        "memory_peak_resident" => Metric::bytes("peak memory"),
        counter => Metric::cost(&counter.replace("cpu_", "CPU_").replace('_', " ")),
    };
    Metric { unit, ..known }
}

/// Adds the benchmarks of one export.
fn add(benchmarks: Vec<Benchmark>, reading: &mut Reading) -> Result<()> {
    for Benchmark { name, parameters, .. } in &benchmarks {
        let length = name.len() + parameters.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>();
        ensure!(length <= LONGEST_DESCRIPTION, "a command is longer than the limit of 16 KiB; use --command-name");
        ensure!(parameters.len() <= MOST_PARAMETERS, "it has more than the limit of {MOST_PARAMETERS} parameters");
    }
    for (template, benchmark) in variants::describe(&benchmarks).into_iter().zip(benchmarks) {
        for (run, number) in benchmark.runs.into_iter().zip(1..) {
            let Run { workload, variant, params, amounts, facts, .. } = template.clone();
            let facts = facts.into_iter().chain(run.facts).collect();
            reading.runs.push(Run { workload, variant, params, amounts, facts, number, ..run });
        }
    }
    Ok(())
}

//! Reads stress-ng: the table of `--metrics` or `--metrics-brief` in its log, or else its YAML.

mod log;
mod yaml;

use std::collections::HashMap;

use anyhow::Result;

use crate::import::{Reading, Run, ToolOutput};
use crate::text::numbered;
use crate::units::Metric;

const TOOL: &str = "stress-ng";
/// The stressors whose work is to change files.
const WRITERS: &str = "aio aiol chmod chown copy-file dentry dir dirdeep dirmany fallocate fiemap filename fpunch \
    fsize hdd io io-uring iomix link metamix mknod msync rename revio seek swap symlink sync-file touch utime xattr";

/// The result of all the instances of one stressor.
struct Stressor {
    name: String,
    seconds: f64,
    rate: f64,
    /// The operations for each second of CPU time.
    cpu_rate: Option<f64>,
    resident_kib: Option<f64>,
    instances: Option<u64>,
}

pub fn read(source: &ToolOutput) -> Result<Reading> {
    let mut reading = Reading::of(TOOL);
    let has = |text: &str| source.text.contains(text);
    if has("stress-ng: ") || has(log::HOGS) || has("bogo ops/s") {
        log::read(source.text, &mut reading)?;
    }
    // Beside a log, the YAML only repeats the table.
    if reading.runs.is_empty() && has(yaml::VERSION) {
        yaml::read(source.text, &mut reading)?;
    }
    Ok(reading)
}

/// Adds a run for each of the stressors of one invocation.
fn add_runs(template: &Run, stressors: &[Stressor], reading: &mut Reading) {
    let number = reading.runs.last().map_or(0, |run| run.number) + 1;
    let mut copies = HashMap::new();
    for stressor in stressors {
        // A stressor may be given twice, with different options.
        let copy = copies.entry(&stressor.name).and_modify(|copy| *copy += 1).or_insert(1);
        let mut run = Run { phase: Some(numbered(&stressor.name, *copy)), number, ..template.clone() };
        run.seconds = Some(stressor.seconds);
        run.wrote = WRITERS.split_whitespace().any(|writer| writer == stressor.name);
        run.param("instances", stressor.instances);
        run.add(Metric::operations(), Some(stressor.rate));
        let per_cpu = Metric { work: None, ..Metric::rate("operations per CPU second") };
        run.add(per_cpu, stressor.cpu_rate.filter(|rate| *rate > 0.0));
        run.add(Metric::bytes("RSS max"), stressor.resident_kib.filter(|kib| *kib > 0.0).map(|kib| kib * 1024.0));
        reading.runs.push(run);
    }
}

//! IOR's text and JSON. Each iteration is a run.

use std::collections::HashMap;

use anyhow::{Result, anyhow};
use serde_json::Value;

use super::scan::{self, Block, MIB};
use super::{Reading, Run, Source};
use crate::units::Metric;

const PARAMS: &[&str] = &[
    "api",
    "access",
    "type",
    "segments",
    "ordering in a file",
    "ordering inter file",
    "nodes",
    "tasks",
    "clients",
    "xfersize",
    "blocksize",
    "stonewallingTime",
];
/// Flags for the place, the repeats, the seed and the output. The rest, such as `-e`, are printed nowhere else.
const IGNORED: &[&str] =
    &["-o", "-i", "-G", "-v", "-k", "-N", "-O summary", "-O stoneWallingStatusFile", "-O saveRank", "--saveRank"];

pub fn read(source: &Source) -> Result<Reading> {
    let mut reading = Reading::of("IOR");
    if source.text.contains("\"Began\"") {
        for (_, document) in scan::documents(source.text, "\"Version\"") {
            read_json(&document.map_err(|error| anyhow!(scan::damage("IOR", &error)))?, &mut reading);
        }
    }
    if source.text.contains("MPI Coordinated Test of Parallel I/O") || source.text.contains("bw(MiB/s)") {
        scan::blocks(source.text, &["IOR-"]).iter().for_each(|block| read_text(block, &mut reading));
    }
    Ok(reading)
}

fn shape(version: Option<&str>, command: Option<&str>) -> Run {
    let mut run = Run::new("ior", None, 0);
    run.fact("IOR version", version);
    run.param("flags", command.map(|command| scan::flags(command, IGNORED)));
    run
}

fn option(shape: &mut Run, name: &str, value: &str) {
    match name {
        "test filename" => shape.fact("file", Some(value)),
        name if PARAMS.contains(&name) => shape.param(name, Some(value)),
        _ => {}
    }
}

/// An iteration starts where a kind of access comes again.
fn add_row(reading: &mut Reading, first: usize, shape: &Run, access: &str, [mib, rate, seconds]: [Option<f64>; 3]) {
    let last = reading.runs.last().map_or(0, |run| run.number);
    let mut current = reading.runs[first..].iter().rev().take_while(|run| run.number == last).peekable();
    let is_new = current.peek().is_none() || current.any(|run| run.phase.as_deref() == Some(access));
    let mut run = Run { phase: Some(access.into()), number: last + u32::from(is_new), seconds, ..shape.clone() };
    run.add(Metric::bandwidth(), mib.map(|mib| mib * MIB));
    run.add(Metric::operations(), rate);
    run.add_extra(Metric::time("total time"), seconds);
    reading.runs.extend(mib.map(|_| run));
}

fn add_summary(reading: &mut Reading, first: usize, shape: &Run, access: &str, means: [Option<f64>; 3]) {
    if reading.runs[first..].iter().all(|run| run.phase.as_deref() != Some(access)) {
        add_row(reading, first, shape, access, means);
    }
    let [mib, rate, seconds] = means;
    let mut own = reading.runs[first..].iter_mut().filter(|run| run.phase.as_deref() == Some(access));
    let (Some(run), is_alone) = (own.next(), own.next().is_none()) else { return };
    run.add_extra(Metric::byte_rate("mean of all iterations: bytes/s"), mib.map(|mib| mib * MIB));
    run.add_extra(Metric::rate("mean of all iterations: operations/s"), rate);
    run.add_extra(Metric::time("mean of all iterations: total time"), seconds);
    // A row rounds large numbers, and the summary does not.
    if let (true, Some(mib), Some((_, value))) = (is_alone, mib, run.values.first_mut()) {
        *value = mib * MIB;
    }
}

fn read_json(document: &Value, reading: &mut Reading) {
    let list = |value: &Value| value.as_array().cloned().unwrap_or_else(|| vec![value.clone()]);
    for test in list(&document["tests"]) {
        let (mut shape, first) =
            (shape(document["Version"].as_str(), document["Command line"].as_str()), reading.runs.len());
        for (name, value) in test["Options"].as_object().into_iter().flatten() {
            option(&mut shape, name, &value.as_str().map_or(value.to_string(), Into::into));
        }
        // Before 4.0 there is a list for each iteration.
        for row in list(&test["Results"]).iter().flat_map(list) {
            if let Some(access @ ("write" | "read")) = row["access"].as_str() {
                add_row(reading, first, &shape, access, ["bwMiB", "iops", "totalTime"].map(|key| row[key].as_f64()));
            }
        }
        for row in list(&document["summary"]).iter().filter(|row| row["TestID"] == test["TestID"]) {
            if let Some(access) = row["operation"].as_str() {
                add_summary(
                    reading,
                    first,
                    &shape,
                    access,
                    ["bwMeanMIB", "OPsMean", "MeanTime"].map(|key| row[key].as_f64()),
                );
            }
        }
    }
}

fn read_text(block: &Block, reading: &mut Reading) {
    let version = block.field("IOR-").and_then(|rest| rest.split(':').next());
    let mut shape = shape(version, block.field("Command line used").or(block.field("Command line")));
    let (first, mut header, mut tests) = (reading.runs.len(), Vec::new(), 0);
    for line in &block.lines {
        let words: Vec<&str> = line.split_whitespace().collect();
        // Versions differ in their columns, so they are found by name.
        let row: HashMap<&str, &str> = header.iter().copied().zip(words.iter().copied()).collect();
        let numbers = |names: [&str; 3]| names.map(|name| scan::number(row.get(name)?));
        match words[..] {
            ["access", "bw(MiB/s)", ..] | ["Operation", "Max(MiB)", ..] => {
                tests += usize::from(words[0] == "access");
                header = words;
            }
            [access @ ("write" | "read"), ..] if words.len() == header.len() && header[0] == "access" => {
                add_row(reading, first, &shape, access, numbers(["bw(MiB/s)", "IOPS", "total(s)"]));
            }
            [access @ ("write" | "read"), ..] if words.len() >= header.len() && header.len() > 1 && tests <= 1 => {
                add_summary(reading, first, &shape, access, numbers(["Mean(MiB)", "Mean(OPs)", "Mean(s)"]));
            }
            _ => line
                .split_once([':', '='])
                .into_iter()
                .for_each(|(name, value)| option(&mut shape, name.trim(), value.trim())),
        }
    }
    let is_fault = |line: &&&str| {
        ["ior ERROR", "ERROR:"].iter().any(|start| line.starts_with(start))
            || line.to_lowercase().contains("incorrect data")
    };
    let fault = block.lines.iter().find(is_fault).map(|line| line.chars().take(160).collect::<String>());
    reading.runs[first..].iter_mut().for_each(|run| run.invalid.clone_from(&fault));
    if reading.runs.len() == first && version.is_some() && block.line_with("MPI Coordinated").is_some() {
        reading.failures.push(fault.unwrap_or("IOR's output ends before any result".into()));
    }
}

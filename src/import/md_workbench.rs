//! md-workbench, and md-real-io, as it was once called. Each iteration of its benchmark is a run.

use anyhow::Result;

use super::scan::{self, MIB, after, number_after, number_before};
use super::{Reading, Run, Source};
use crate::units::Metric;

/// Flags for the place, the repeats, the seed and the output.
const IGNORED: &[&str] = &["-o", "-R", "-G", "-L", "-v", "--latency", "--run-info", "--process-reports"];

pub fn read(source: &Source) -> Result<Reading> {
    let (mut reading, mut number) = (Reading::of("md-workbench"), 0);
    if !source.text.contains(" obj/s") && !source.text.contains("MD-REAL-IO") && !source.text.contains("MD-Workbench") {
        return Ok(reading);
    }
    for block in scan::blocks(source.text, &["Args:", "MD-"]) {
        let mut shape = Run::new("md-workbench", None, 0);
        let title = block.field("MD-");
        shape.fact("md-workbench version", title.and_then(|title| after(title, "version:")?.split(')').next()));
        shape.param("flags", block.field("Args:").map(|command| scan::flags(command, IGNORED)));
        shape.param("processes", block.field("Nodemap").map(str::len));
        shape.param(
            "working set",
            title.and_then(|title| number_after(title, "workingset size:")).map(|mib| format!("{mib} MiB")),
        );
        let (first, mut iterations) = (reading.runs.len(), 0);
        number += 1;
        for mut run in block.lines.iter().filter_map(|line| phase(line, &shape)) {
            if run.phase.as_deref() == Some("benchmark") {
                iterations += 1;
                number += u32::from(iterations > 1);
            }
            run.number = number;
            reading.runs.push(run);
        }
        if reading.runs.len() == first && title.is_some_and(|title| title.contains(" total ")) {
            reading.failures.push("md-workbench's output ends before any result".into());
        }
    }
    Ok(reading)
}

fn phase(line: &str, shape: &Run) -> Option<Run> {
    let name = match line.split([' ', ':']).next()? {
        "precreate" | "Precreate" => "precreate",
        "benchmark" | "Benchmark" => "benchmark",
        "cleanup" | "Delete" => "cleanup",
        _ => return None,
    };
    let objects = ["obj/s", "iters/s", "elements/s"].into_iter().find_map(|unit| number_before(line, unit))?;
    let mut run = Run { phase: Some(name.into()), seconds: number_after(line, "process max:"), ..shape.clone() };
    // A step of the benchmark is four operations, which the oldest versions do not add up.
    run.add(
        Metric::operations(),
        number_before(line, "iops/s").or(Some(if name == "benchmark" { objects * 4.0 } else { objects })),
    );
    run.add(Metric::rate("objects/s"), Some(objects));
    run.add(Metric::bandwidth(), number_before(line, "MiB/s").or(number_before(line, "Mib/s")).map(|mib| mib * MIB));
    for operation in ["stat", "read", "delete", "create"] {
        let list =
            after(line, &format!(" {operation}(")).and_then(|rest| rest.split_once(')')).map_or("", |(list, _)| list);
        let times: Vec<f64> = list.split(',').filter_map(scan::number).collect();
        let named = match times[..] {
            [_, _, median, _, _, p99, max] => vec![("p50", median), ("p99", p99), ("max", max)],
            [_, _, median, _, max] => vec![("p50", median), ("max", max)],
            _ => Vec::new(),
        };
        named
            .into_iter()
            .for_each(|(statistic, seconds)| run.add(Metric::latency(operation, statistic), Some(seconds)));
    }
    run.invalid =
        number_before(line, "errs").filter(|errors| *errors > 0.0).map(|errors| format!("it had {errors} errors"));
    Some(run)
}

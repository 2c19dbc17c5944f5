//! Reads md-workbench, which was once called md-real-io. Each iteration of its benchmark is a run.

use std::collections::HashSet;

use anyhow::Result;

use super::ior::options::OptionKind::{Amount, IgnoredSwitch, IgnoredValue, Setting, Switch};
use super::ior::options::{self, KnownOption};
use super::scan::{self, MIB, Section, Span};
use super::{Reading, Run, ToolOutput};
use crate::units::{Metric, Statistic};

pub const OPTIONS: &[KnownOption] = &[
    ('1', "run-precreate", Switch),
    ('2', "run-benchmark", Switch),
    ('3', "run-cleanup", Switch),
    ('a', "api", Setting),
    ('D', "data-sets", Amount),
    ('G', "seed", IgnoredValue),
    ('i', "interface", Setting),
    ('I', "obj-per-proc", Amount),
    ('L', "latency", IgnoredValue),
    ('o', "directory", IgnoredValue),
    ('O', "offset", Setting),
    ('P', "precreate-per-set", Amount),
    ('q', "quiet", IgnoredSwitch),
    ('R', "iterations", IgnoredValue),
    ('S', "object-size", Amount),
    // These two options are ignored, because each line of results gives the waiting time that they led to.
    ('t', "waiting-time", IgnoredValue),
    ('T', "adaptive-waiting", IgnoredSwitch),
    ('v', "verbose", IgnoredSwitch),
    ('w', "stonewall-timer", Amount),
    ('W', "stonewall-wear-out", Switch),
    ('X', "verify-read", Switch),
    (' ', "latency-all", IgnoredSwitch),
    (' ', "process-reports", IgnoredSwitch),
    (' ', "read-only", Switch),
    (' ', "run-info-file", IgnoredValue),
    (' ', "start-item", IgnoredValue),
];

pub fn read(source: &ToolOutput) -> Result<Reading> {
    let mut reading = Reading::of("md-workbench");
    if [" obj/s", "MD-REAL-IO", "MD-Workbench"].iter().any(|mark| source.text.contains(mark)) {
        for section in scan::sections(source.text, &["Args:", "MD-"]) {
            read_section(&section, &mut reading)?;
        }
    }
    Ok(reading)
}

fn read_section(section: &Section, reading: &mut Reading) -> Result<()> {
    let mut template = Run::new("md-workbench", None, 0);
    let title = section.field("MD-");
    let version = title.and_then(|title| title.after("version:"));
    template.fact("md-workbench version", version.map(|rest| rest.until(")").excerpt()));
    template.param("processes", section.field("Nodemap").map(|map| map.len()));
    if let Some(command) = section.field("Args:") {
        options::declare(&mut template, command, OPTIONS)?;
    } else if let Some(title) = title {
        template.amount("working set", title.number_after("workingset size:", "MiB")?.map(|mib| format!("{mib} MiB")));
    }

    let first = reading.runs.len();
    let mut number = reading.runs.last().map_or(0, |run| run.number) + 1;
    let mut seen = HashSet::new();
    for line in &section.lines {
        let Some(mut run) = phase(*line, &template)? else { continue };
        let cell = (run.phase.clone(), run.params.get("waiting-time").cloned());
        if seen.contains(&cell) {
            seen = HashSet::new();
            number += 1;
        }
        seen.insert(cell);
        run.number = number;
        reading.runs.push(run);
    }
    if reading.runs.len() == first && title.is_some_and(|title| title.contains(" total ")) {
        let why = match section.line_with("t_no_bar") {
            Some(_) => "md-workbench prints no rate of operations with --print-detailed-stats; leave that out",
            None => "md-workbench's output ends before any result",
        };
        reading.failures.push(why.into());
    }
    Ok(())
}

fn phase(line: Span, template: &Run) -> Result<Option<Run>> {
    let name = match line.split([' ', '\t', ':']).next() {
        Some("precreate" | "Precreate") => "precreate",
        Some("benchmark" | "Benchmark") => "benchmark",
        Some("cleanup" | "Delete") => "cleanup",
        _ => return Ok(None),
    };
    let unit = ["obj/s", "iters/s", "elements/s"].into_iter().find(|unit| line.contains(unit));
    let Some(objects) = unit.map(|unit| line.number_before(unit)).transpose()?.flatten() else {
        return if line.contains("process max:") { Err(line.error("it has no rate in obj/s")) } else { Ok(None) };
    };
    let is_read_only = name == "benchmark" && template.params.contains_key("read-only");
    let mut run = Run { phase: Some(name.into()), wrote: !is_read_only, ..template.clone() };
    run.amount("read-only", is_read_only.then_some(1));
    run.seconds = line.number_after("process max:", "s")?;
    run.amount("waiting-time", line.number_after("waiting_factor:", "")?);
    // Every rate is parsed with its unit, so that an unknown unit is an error and is not silently skipped.
    for rate in line.parts("rate:").skip(1) {
        if !["iops/s", "obj/s", "dset/s", "iters/s", "elements/s"].iter().any(|unit| has_unit(rate, unit)) {
            return Err(line.error("expected a number such as 1234.5 and iops/s, obj/s or dset/s after each `rate:`"));
        }
    }
    // A step of the benchmark is four operations, which the oldest versions do not add up.
    let steps = if name == "benchmark" { 4.0 } else { 1.0 };
    run.add(Metric::operations(), line.number_before("iops/s")?.or(Some(objects * steps)));
    run.add(Metric::rate("objects/s"), Some(objects));
    let unit = if line.contains("Mib/s") { "Mib/s" } else { "MiB/s" };
    let mib = line.number_after("tp:", unit)?.or(line.number_before(unit)?);
    run.add(Metric::bandwidth(), mib.map(|mib| mib * MIB));
    for operation in ["stat", "read", "delete", "create"] {
        add_latencies(&mut run, line, operation)?;
    }
    let errors = line.number_before("errs")?.filter(|errors| *errors > 0.0);
    run.invalid = errors.map(|errors| format!("it had {errors} errors"));
    Ok(Some(run))
}

fn has_unit(text: Span, unit: &str) -> bool {
    text.numbers::<1>(&format!("{{}} {unit}*")).is_ok()
}

/// Reads `read(min, q1, median, q3, q90, q99, max)`, of which older versions leave out two.
fn add_latencies(run: &mut Run, line: Span, operation: &str) -> Result<()> {
    let Some(rest) = line.after(&format!(" {operation}(")) else { return Ok(()) };
    let (list, _) = rest.around(")").ok_or_else(|| line.error("it is cut short"))?;
    let times = list.parts(",").map(|time| time.quantity(&[("s", 1.0)])).collect::<Result<Vec<_>>>()?;
    let named = match times[..] {
        [_, _, median, _, _, p99, max] => {
            vec![(Statistic::Percentile(50.0), median), (Statistic::Percentile(99.0), p99), (Statistic::Max, max)]
        }
        [_, _, median, _, max] => vec![(Statistic::Percentile(50.0), median), (Statistic::Max, max)],
        _ => return Err(line.error(format_args!("expected 5 or 7 times for {operation}, and found {}", times.len()))),
    };
    for (statistic, seconds) in named {
        run.add(Metric::latency(operation, statistic), Some(seconds));
    }
    Ok(())
}

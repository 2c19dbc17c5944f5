//! db_bench, of RocksDB and LevelDB.

use std::collections::HashSet;

use anyhow::Result;

use super::scan::{self, MIB, number_after, number_before};
use super::{Reading, Run, Source};
use crate::units::Metric;

const PARAMS: &[(&str, &str)] = &[
    ("keys", "Keys:"),
    ("values", "Values:"),
    ("entries", "Entries:"),
    ("prefix", "Prefix:"),
    ("compression", "Compression:"),
    ("memtable", "Memtablerep:"),
    ("write rate", "Write rate:"),
    ("read rate", "Read rate:"),
];

pub fn read(source: &Source) -> Result<Reading> {
    let (mut reading, mut number) = (Reading::of("db_bench"), 0);
    if !source.text.contains(" micros/op") {
        return Ok(reading);
    }
    for block in scan::blocks(source.text, &["RocksDB:", "LevelDB:", "Keys:"]) {
        let (mut seen, first) = (HashSet::new(), reading.runs.len());
        let mut header = Run::default();
        PARAMS.iter().for_each(|(name, start)| header.param(name, block.field(start)));
        header.fact(
            "db_bench version",
            block.field("RocksDB:").or(block.field("LevelDB:")).map(|text| text.trim_start_matches("version ")),
        );
        header.fact("build", block.line_with("benchmarks unnecessarily slow").map(|_| "debug"));
        block.label(&mut header);
        for line in &block.lines {
            if let Some(mut run) = result(line, &header) {
                if !seen.insert(run.phase.clone()) || seen.len() == 1 {
                    number += 1;
                    seen = [run.phase.clone()].into();
                }
                run.number = number;
                reading.runs.push(run);
            } else if let (Some(list), Some(run)) =
                (line.strip_prefix("Percentiles:"), reading.runs[first..].last_mut())
            {
                // A benchmark that reads and writes prints a histogram for each, of which the first is its own.
                for percent in ["50", "99", "99.9", "99.99"] {
                    let metric = Metric::time(&format!("latency p{percent}"));
                    let value = number_after(list, &format!("P{percent}:")).filter(|_| run.value(&metric).is_none());
                    run.add(metric, value.map(|micros| micros / 1e6));
                }
            }
        }
    }
    Ok(reading)
}

/// Reads `fillrandom : 5.047 micros/op 198149 ops/sec; 21.9 MB/s`, whatever is glued on before it.
fn result(line: &str, header: &Run) -> Option<Run> {
    let (before, rest) = line.split_once(" micros/op")?;
    let (name, micros) = before.rsplit_once(':')?;
    let name = name.trim_end().rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '_').next()?;
    let name = Some(name.trim_start_matches(|c: char| !c.is_ascii_lowercase())).filter(|name| !name.is_empty())?;
    let latency = scan::number(micros)? / 1e6;
    let rate = number_before(rest, "ops/sec");
    // LevelDB prints no rate, and ends the time with a semicolon. Anything else is a line cut short.
    if rate.is_none() && !rest.starts_with(';') {
        return None;
    }

    let mut run = Run { workload: "db_bench".into(), phase: Some(name.into()), ..header.clone() };
    run.add(Metric::operations(), rate);
    run.add(Metric::time("latency mean"), Some(latency));
    run.add(Metric::bandwidth(), number_before(rest, "MB/s").map(|mib| mib * MIB));
    run.seconds = number_before(rest, "seconds");
    run.add_extra(Metric::time("elapsed time"), run.seconds);
    // The time is one thread's and the rate is all threads', which is the only sign of their number.
    let threads = rate.map(|rate| rate * latency).filter(|threads| threads.is_finite());
    run.param(
        "threads",
        threads.map(|threads| {
            if threads > 12.0 {
                2f64.powf((threads.log2() * 2.0).round() / 2.0).round()
            } else {
                threads.round().max(1.0)
            }
        }),
    );
    if rest.contains("(0 of ") && !name.contains("missing") {
        run.invalid = Some("it found none of the keys that it looked for".into());
    }
    Some(run)
}

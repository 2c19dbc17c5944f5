//! sysbench 0.4 to 1.1: oltp, fileio, cpu, memory, and the event rate of any other test.

use anyhow::Result;

use super::scan::{self, Block, MIB, after, number_after, number_before, split_number};
use super::{Reading, Run, Source};
use crate::units::Metric;

const OPENERS: &[&str] = &["sysbench 0.", "sysbench 1.", "Running the test with following options", "Threads started"];
/// The lines that state a parameter, by how they start.
const PARAMS: &[(&str, &str)] = &[
    ("threads", "Number of threads"),
    ("rate", "Target transaction rate"),
    ("primes", "Prime numbers limit"),
    ("primes", "Maximum prime number checked in CPU test"),
    ("flags", "Extra file open flags"),
    ("block", "Block size"),
    ("block", "block size"),
    ("block", "Memory block size"),
    ("operation", "operation:"),
    ("operation", "Memory operations type"),
    ("scope", "scope:"),
    ("mix", "Read/Write ratio for combined random IO test"),
    ("fsync", "Periodic FSYNC enabled, calling fsync()"),
    ("test", "Doing "),
    ("using", "Using "),
];
/// The top of sysbench's histogram, where its percentiles stick.
const CAP_SECONDS: f64 = 100.0;

pub fn read(source: &Source) -> Result<Reading> {
    let mut reading = Reading::of("sysbench");
    if !source.text.contains("Running the test with following options")
        && !source.text.contains("total number of events")
    {
        return Ok(reading);
    }
    for block in scan::blocks(source.text, OPENERS) {
        let fatal = block.line_with("FATAL").map(|line| line.chars().take(160).collect::<String>());
        // The latencies come last, so without them the summary is not whole.
        if block.field("total number of events").is_some() && block.field("max:").is_some() {
            let mut run = summary(&block, reading.runs.len() + 1);
            run.invalid = fatal.or(run.invalid);
            reading.runs.push(run);
        } else if block.line_with("Running the test with").is_some() {
            reading.failures.push(fatal.unwrap_or("sysbench's output ends before its summary does".into()));
        }
    }
    Ok(reading)
}

fn summary(block: &Block, number: usize) -> Run {
    let has = |text| block.line_with(text).is_some();
    let workload = match () {
        () if has("queries performed") => "oltp",
        () if has("File operations") || has("Requests/sec executed") || has("fsync: IOPS=") => "fileio",
        () if has("Prime numbers limit") || has("Maximum prime number") => "cpu",
        () if has("memory speed test") || has("memory operations speed test") || has("B transferred (") => "memory",
        () => "events",
    };
    let mut run = Run::new("sysbench", Some(workload), number);
    PARAMS.iter().for_each(|(name, start)| run.param(name, block.field(start)));
    run.param("files", block.line_with(" files, ").filter(|line| line.ends_with(" each")));
    run.fact("sysbench version", block.field("sysbench ").and_then(|rest| rest.split([' ', ':']).next()));
    block.label(&mut run);
    run.seconds = block.number("total time:").or(block.number("time elapsed"));
    let events = block.number("total number of events").zip(run.seconds).map(|(events, seconds)| events / seconds);
    match workload {
        "oltp" => oltp(block, &mut run),
        "fileio" => fileio(block, &mut run),
        "memory" => {
            let line = block.field("Total operations").or(block.field("Operations performed"));
            run.add(Metric::operations(), line.and_then(|line| number_after(line, "(")).or(events));
            run.add(Metric::bandwidth(), block.line_with("B transferred (").and_then(byte_rate));
        }
        _ => run.add(
            Metric::rate("events/s"),
            block.number("events per second").or(block.number("events/s (eps)")).or(events),
        ),
    }
    latencies(block, &mut run);
    run.add_extra(Metric::time("total time"), run.seconds);
    intervals(block, &mut run);

    if let Some((asked, reached)) = block.number("Target transaction rate").zip(events) {
        if reached < asked * 0.9 {
            run.invalid = Some(format!("it was asked for {asked} events a second, and delivered {reached:.0}"));
        }
        run.is_paced = true;
    }
    run
}

fn oltp(block: &Block, run: &mut Run) {
    let per_second = |start| block.field(start).and_then(|rest| number_after(rest, "("));
    run.add(Metric::rate("transactions/s"), per_second("transactions:"));
    let all = block.number("total:").zip(run.seconds).map(|(queries, seconds)| queries / seconds);
    run.add(Metric::rate("queries/s"), per_second("queries:").or(all));
    let each = |start| Some(block.number(start)? / block.number("transactions:").filter(|count| *count > 0.0)?);
    if let (Some(reads), Some(writes), Some(others)) = (each("read:"), each("write:"), each("other:")) {
        // The test's name is printed nowhere, so its statements are what tells it from another.
        run.param("statements", Some(format!("{reads:.0} reads, {writes:.0} writes")));
        // A statement that changes no row is counted as `other`.
        if reads + writes + others < 1.05 && others > 0.05 {
            run.invalid = Some(format!("{:.0}% of its statements changed no row; check --table-size", others * 100.0));
        }
    }
}

/// Reads `... (2.7161Mb/sec)`. Whatever it is called, it is a binary multiple of bytes.
fn byte_rate(line: &str) -> Option<f64> {
    let (number, unit) = split_number(after(line, "(")?)?;
    Some(number * 1024f64.powi("KMGT".find(unit.trim_start().chars().next()?).map_or(0, |index| index as i32 + 1)))
}

fn fileio(block: &Block, run: &mut Run) {
    let modern = |start| block.field(start).and_then(|rest| rest.strip_prefix("IOPS="));
    let rate = |old, new| block.number(old).or(modern(new).and_then(scan::number));
    let bytes =
        |old, new| block.number(old).or(modern(new).and_then(|rest| number_before(rest, "MiB/s"))).map(|mib| mib * MIB);
    let (reads, writes) = (rate("reads/s", "read:"), rate("writes/s", "write:"));
    let (read, written) = (bytes("read, MiB/s", "read:"), bytes("written, MiB/s", "write:"));
    let requests = block.line_with("Requests/sec").and_then(scan::number);
    run.add(Metric::operations(), reads.zip(writes).map(|(reads, writes)| reads + writes).or(requests));
    let transferred = block.line_with("Total transferred").and_then(byte_rate);
    run.add(Metric::bandwidth(), read.zip(written).map(|(read, written)| read + written).or(transferred));
    run.add(Metric::rate("read operations/s"), reads);
    run.add(Metric::rate("write operations/s"), writes);
    run.add(Metric::byte_rate("read bytes/s"), read);
    run.add(Metric::byte_rate("write bytes/s"), written);
    run.add_extra(Metric::rate("fsyncs/s"), rate("fsyncs/s", "fsync:"));
}

/// A latency of 0.00 was rounded away, and one at the cap is only a lower bound.
fn latencies(block: &Block, run: &mut Run) {
    let seconds = |text: Option<&str>| {
        let (number, unit) = split_number(text?)?;
        Some(if unit.trim() == "s" { number } else { number / 1e3 }).filter(|seconds| *seconds > 0.0)
    };
    run.add(Metric::time("latency mean"), seconds(block.field("avg:")));
    if let Some(line) = block.line_with("percentile:") {
        let percent = scan::number(line.trim_start_matches("approx.")).unwrap_or(95.0);
        run.add(
            Metric::time(&format!("latency p{percent}")),
            seconds(after(line, "percentile:")).filter(|time| *time < CAP_SECONDS),
        );
    }
    run.add(Metric::time("latency max"), seconds(block.field("max:")));
}

fn intervals(block: &Block, run: &mut Run) {
    for line in block.lines.iter().filter_map(|line| line.strip_prefix('[')) {
        let Some(at) = scan::number(line) else { continue };
        run.add_extra(Metric::rate(&format!("at {at} s: transactions/s")), number_after(line, " tps:"));
        run.add_extra(Metric::rate(&format!("at {at} s: events/s")), number_after(line, " eps:"));
    }
}

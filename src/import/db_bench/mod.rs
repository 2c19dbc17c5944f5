//! Reads db_bench, of RocksDB and LevelDB. Each result line is one run of a benchmark.

mod benchmark;
mod phases;
mod report_file;
mod threads;

use anyhow::Result;

pub use self::report_file::is_report_file;

use self::benchmark::{Limits, ResultLine};
use self::phases::ListedRun;
use super::scan::{self, Section, Span};
use super::{Reading, Run, ToolOutput, intervals};

/// Parts of the lines in which db_bench says that an operation failed.
const ERRORS: &[&str] = &["put error:", "get error:", "del error:", "merge error:", "open error:", "returned an error"];
/// The starts of the lines of benchmarks that change the database and print no result.
const SILENT_STEPS: &[&str] = &["flush memtable", "waitforcompaction(", "compact0", "compact1"];

pub fn read(source: &ToolOutput) -> Result<Reading> {
    let mut reading = Reading::of("db_bench");
    if source.text.contains(" micros/op") || source.text.contains("Memtablerep:") {
        let mut results = Vec::new();
        for section in scan::sections(source.text, &["RocksDB:", "LevelDB:", "Keys:"]) {
            read_section(&section, &mut reading, &mut results)?;
        }
        let mut results = Vec::from_iter(results.into_iter().enumerate());
        results.sort_by_key(|(_, result)| result.line);
        add_timelines(source, &results, &mut reading);
    }
    Ok(reading)
}

/// `results` has each run's index and its line, in the order of the lines.
fn add_timelines(source: &ToolOutput, results: &[(usize, ResultLine)], reading: &mut Reading) {
    let all = threads::find(source.text, &Vec::from_iter(results.iter().map(|(_, result)| result.line)));
    let earliest = all.iter().map(|own| own.earliest()).fold(f64::INFINITY, f64::min);
    let is_long = |(_, result): &&(usize, ResultLine)| result.totals.is_none_or(|totals| totals.seconds >= earliest);
    let long = Vec::from_iter(results.iter().filter(is_long));
    let starts = Vec::from_iter(all.iter().map(|own| own.first_line));
    let owners = intervals::pair(&starts, &Vec::from_iter(long.iter().map(|(_, result)| result.line)));
    for (own, owner) in all.into_iter().zip(owners) {
        match owner.map(|owner| long[owner]) {
            Ok((index, result)) => reading.add_timeline(*index, own.timeline(result)),
            Err(why) => reading.note_unusable_intervals(&why),
        }
    }
    if let Some((index, result)) = results.last().filter(|(index, _)| reading.runs[*index].timeline.is_none())
        && let Some((file, text)) = source.path.and_then(report_file::beside)
        && let Some(timeline) = report_file::timeline(&text, result).transpose()
    {
        reading.logs.push(file);
        reading.add_timeline(*index, timeline);
    }
}

/// Adds a section's runs to `reading`, and their lines to `results` in the same order.
fn read_section(section: &Section, reading: &mut Reading, results: &mut Vec<ResultLine>) -> Result<()> {
    let starts: Vec<usize> = (0..section.lines.len()).filter(|at| benchmark::is_result(section.lines[*at])).collect();
    let fault = |lines: &[Span]| {
        lines.iter().find(|line| ERRORS.iter().any(|error| line.contains(error))).map(|line| line.excerpt())
    };
    let (header, limits) = header(section)?;
    let mut listed = Vec::new();
    let mut warm_ups = 0;
    let mut previous = 0;
    for (index, start) in starts.iter().copied().enumerate() {
        let end = starts.get(index + 1).copied().unwrap_or(section.lines.len());
        let before = &section.lines[previous..start];
        previous = start;
        let (mut run, result) =
            benchmark::read(section.lines[start], &section.lines[start + 1..end], &header, limits, reading)?;
        run.invalid = fault(before).or(run.invalid);
        if let Some(count) = before.iter().find_map(|line| line.after("Warming up benchmark by running")) {
            warm_ups = count.until(" times").count()?;
        }
        if warm_ups > 0 {
            warm_ups -= 1;
            run.extras.clear();
            for (metric, value) in std::mem::take(&mut run.values) {
                run.add_extra(metric.for_part("warm-up:"), Some(value));
            }
            run.invalid = None;
        }
        let follows_change = before.iter().any(|line| SILENT_STEPS.iter().any(|one| line.starts_with(one)));
        listed.push(ListedRun { run, result, follows_change });
    }

    let has_header = section.field("Entries:").is_some();
    let before = reading.runs.last().map_or(0, |run| run.number);
    for (run, result) in phases::arrange(listed, has_header, before) {
        reading.runs.push(run);
        results.push(result);
    }
    // RocksDB names its database as each benchmark starts.
    let rest = &section.lines[previous..];
    if let Some(why) = fault(rest).filter(|_| has_header) {
        reading.failures.push(why);
    } else if rest.iter().any(|line| line.starts_with("DB path:")) {
        reading.failures.push("db_bench's output ends before the result of its last benchmark".into());
    }
    Ok(())
}

/// Reads the options that db_bench prints. An option that older versions do not print becomes a parameter only if it is
/// set, so that versions can be compared.
fn header(section: &Section) -> Result<(Run, Limits)> {
    let mut run = Run::new("db_bench", None, 0);
    let text = |start: &str| section.field(start).map(Span::excerpt);
    let number = |start: &str, pattern: &str| {
        section.field(start).map(|field| field.numbers(pattern).map(|[number]| number)).transpose()
    };
    let set = |number: Option<f64>| number.filter(|number| *number > 0.0);
    let key = number("Keys:", "{} bytes each*")?;
    let values = section.field("Values:");
    let value = values.map(|text| text.until("bytes each").until("avg").number()).transpose()?;
    let compressed = values.map(|text| text.number_before("bytes after compression")).transpose()?.flatten();
    run.amount("keys", key.map(|bytes| format!("{bytes} bytes")));
    run.amount("values", value.map(|bytes| format!("{bytes} bytes")));
    // By default a value compresses to half its size. That default is left out, or a change in the size of values would
    // look like a second change, in their compression.
    let is_default = |(value, compressed): &(f64, f64)| (value / 2.0 - compressed).abs() <= 0.5;
    let unusual = value.zip(compressed).filter(|sizes| !is_default(sizes));
    run.amount("compressed values", unusual.map(|(_, bytes)| format!("{bytes} bytes")));
    run.amount("value distribution", text("Values Distribution:"));
    let timestamp = section.field("Keys:").map(|text| text.number_before("bytes user-defined timestamp"));
    run.amount("timestamp", set(timestamp.transpose()?.flatten()).map(|bytes| format!("{bytes} bytes")));
    run.amount("entries", section.field("Entries:").map(Span::count).transpose()?);
    run.amount("keys per prefix", set(number("Keys per prefix:", "{}")?));
    run.param("prefix", set(number("Prefix:", "{} bytes")?).map(|bytes| format!("{bytes} bytes")));
    run.param("compression", text("Compression:"));
    run.param("compression manager", text("Compression manager:"));
    run.param("compression sampling", set(number("Compression sampling rate:", "{}")?));
    run.param("memtable", text("Memtablerep:"));
    run.param("perf level", number("Perf Level:", "{}")?.filter(|level| *level > 1.0));

    let limits = Limits {
        bytes_written: set(number("Write rate:", "{} bytes/second")?),
        reads: set(number("Read rate:", "{} ops/second")?),
        entry_bytes: key.unwrap_or_default() + value.unwrap_or_default(),
    };
    run.amount("write rate", limits.bytes_written.map(|rate| format!("{rate} bytes/s")));
    run.amount("read rate", limits.reads.map(|rate| format!("{rate}/s")));
    let version = section.field("RocksDB:").or(section.field("LevelDB:"));
    run.fact("db_bench version", version.map(|text| text.without_prefix("version").unwrap_or(text).excerpt()));
    run.fact("build", section.line_with("benchmarks unnecessarily slow").map(|_| "debug"));
    section.label(&mut run);
    Ok((run, limits))
}

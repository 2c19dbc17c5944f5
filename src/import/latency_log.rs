//! Reads the latency files of md-workbench and md-real-io. A file is one run, and its operations are not samples.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::table::Sheet;
use super::{Reading, Run, ToolOutput};
use crate::stats;
use crate::units::{Metric, Statistic};

/// The header is within this many characters of the start.
const HEAD: usize = 1024;
/// Each operation's name, and whether it writes.
const OPERATIONS: &[(&str, bool)] =
    &[("precreate", true), ("cleanup", true), ("create", true), ("delete", true), ("read", false), ("stat", false)];

pub fn read(source: &ToolOutput) -> Result<Reading> {
    let mut reading = Reading::of("md-workbench");
    // Only the start is searched. fio's output has the same word further on, and parsing each of its files as a table
    // would double the time to read them.
    let head = source.text.chars().take(HEAD).collect::<String>().to_lowercase();
    if !head.split(['\n', '\r']).any(|line| line.contains("runtime") && line.matches("time").count() == 2) {
        return Ok(reading);
    }
    let is_header = |names: &[String]| {
        let names: Vec<&str> = names.iter().map(String::as_str).filter(|name| !name.is_empty()).collect();
        matches!(names[..], ["time", "runtime"] | ["runtime", "time"])
    };
    let Some(sheet) = Sheet::parse(source.text, None, is_header)? else { return Ok(reading) };
    let mut latencies = latencies(&sheet, source.text)?;
    latencies.sort_by(f64::total_cmp);

    // Only the file's name, PREFIX-WAITING-ITERATION-OPERATION.csv, says what it timed.
    let known = |word: &str| OPERATIONS.iter().find(|(name, _)| *name == word);
    let name = source.path.and_then(Path::file_name).unwrap_or_default().to_string_lossy();
    let operation = name.rsplit(|c: char| !c.is_ascii_alphabetic()).find_map(known);
    let mut run = Run::new("md-workbench latency", operation.map(|(name, _)| *name), 1);
    run.wrote = operation.is_some_and(|(_, wrote)| *wrote);
    run.amount("waiting-time", waiting_time(&name));
    run.seconds = Some(latencies.iter().sum());
    run.add(Metric::mean_latency(), stats::summarize(&latencies).mean);
    for (statistic, share) in
        [(Statistic::Percentile(50.0), 0.5), (Statistic::Percentile(99.0), 0.99), (Statistic::Max, 1.0)]
    {
        let rank = (latencies.len() as f64 * share).ceil() as usize;
        run.add(Metric::overall_latency(statistic), Some(latencies[rank - 1]));
    }
    reading.runs.push(run);
    Ok(reading)
}

fn latencies(sheet: &Sheet, text: &str) -> Result<Vec<f64>> {
    let (start, column) = sheet.find("time").zip(sheet.find("runtime")).context("it lacks a column")?;
    // `4.7684e-06` that is cut short is still a number, and up to a million times too large.
    if let [.., before, last] = &sheet.rows[..] {
        let has_exponent = |cell: &str| cell.split_once('e').is_some_and(|(_, exponent)| exponent.len() == 3);
        let is_cut = !text.ends_with('\n') && has_exponent(before.cell(column)) && !has_exponent(last.cell(column));
        ensure!(!is_cut, "line {}: the file is cut short within this row; remove it", last.line);
    }
    let mut latencies = Vec::new();
    for row in &sheet.rows {
        // The time is read only to see that the row is not a total or a note.
        let time = sheet.number(row, start)?;
        let latency = sheet.number(row, column)?;
        latencies
            .push(time.and(latency).with_context(|| format!("line {}: it is not a time and a latency", row.line))?);
    }
    Ok(latencies)
}

fn waiting_time(name: &str) -> Option<f64> {
    let factor = name.rsplit('-').nth(2).filter(|part| matches!(part.as_bytes(), [.., b'.', _, _]))?;
    factor.parse().ok().filter(|factor| *factor > 0.0)
}

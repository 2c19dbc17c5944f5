//! Reads hyperfine's `--export-csv`, which holds only summaries. A command's mean is one run.

use anyhow::{Context, Result, ensure};

use super::{Benchmark, metric};
use crate::import::table::{Measure, Sheet, SheetRow, is_total};
use crate::import::{Reading, Run};
use crate::units::{Metric, Unit};

/// The header is within this many characters of the start.
const HEAD: usize = 4096;
const VERSION_1: [&str; 8] = ["command", "mean", "stddev", "median", "user", "system", "min", "max"];

pub fn read(text: &str, reading: &mut Reading) -> Result<()> {
    let head = text.chars().take(HEAD).collect::<String>().to_lowercase();
    if !head.contains("command") || !head.contains("stddev") {
        return Ok(());
    }
    let Some(sheet) = Sheet::parse(text, None, is_header)? else { return Ok(()) };
    let names: Vec<String> = sheet.header.iter().map(|name| name.to_lowercase().replace([' ', '-'], "_")).collect();
    let column = |name: &str| sheet.find(name).with_context(|| format!("hyperfine's table has no column {name}"));
    let command = column("command")?;
    let mut metrics = Vec::new();
    for key in names.iter().filter(|name| !name.starts_with("parameter_")).filter_map(|name| name.strip_suffix("_unit"))
    {
        metrics.push((key, Some(column(&format!("{key}_unit"))?), column(&format!("{key}_mean"))?));
    }
    if metrics.is_empty() {
        for (key, name) in [("time_wall_clock", "mean"), ("time_user", "user"), ("time_system", "system")] {
            metrics.push((key, None, column(name)?));
        }
    }

    let mut benchmarks = Vec::new();
    // A spreadsheet may have put a total below the commands.
    let is_totalled = sheet.rows.len() > 2 && sheet.rows.last().is_some_and(|row| is_total(row.cell(command)));
    for row in &sheet.rows[..sheet.rows.len() - usize::from(is_totalled)] {
        let mut run = Run::default();
        for (key, unit, mean) in &metrics {
            let (metric, scale) = describe(&sheet, row, key, *unit)?;
            run.add(metric, sheet.number(row, *mean)?.map(|mean| mean * scale));
            ensure!(!run.values.is_empty(), "{}: it has no number", sheet.place(row, *mean));
        }
        let parameters = names.iter().enumerate().filter_map(|(column, name)| {
            Some((name.strip_prefix("parameter_")?.to_owned(), row.cell(column).to_owned()))
        });
        benchmarks.push(Benchmark {
            name: row.cell(command).into(),
            parameters: parameters.collect(),
            runs: vec![run],
        });
    }
    reading.note("hyperfine's CSV has only means, and no exit statuses; for an interval, use --export-json");
    super::add(benchmarks, reading)
}

/// A table that has been given a `variant` column is read as any other table.
fn is_header(names: &[String]) -> bool {
    let has = |name: &str| names.iter().any(|own| own == name);
    let is_version_2 = |name: &String| {
        let key = name.strip_suffix(" unit");
        key.is_some_and(|key| ["mean", "stddev", "median"].iter().all(|field| has(&format!("{key} {field}"))))
    };
    has("command") && !has("variant") && (VERSION_1.into_iter().all(has) || names.iter().take(3).any(is_version_2))
}

/// Version 1 is in seconds. Version 2 has a column of units, in which a count's `B` is a billion.
fn describe(sheet: &Sheet, row: &SheetRow, key: &str, column: Option<usize>) -> Result<(Metric, f64)> {
    let Some(column) = column else { return Ok((metric(key, Unit::Seconds), 1.0)) };
    let text = row.cell(column);
    let unit = if key.starts_with("time_") || key.starts_with("memory_") {
        Measure::parse(text).map(|measure| (measure.unit, measure.scale))
    } else {
        let counts = [("count", 1.0), ("k", 1e3), ("M", 1e6), ("B", 1e9)];
        counts.into_iter().find(|(name, _)| *name == text).map(|(_, scale)| (Unit::Plain, scale))
    };
    let (unit, scale) =
        unit.with_context(|| format!("{}: `{text}` is not one of its units", sheet.place(row, column)))?;
    Ok((metric(key, unit), scale))
}

//! Reads pytest-benchmark's tables and JSON. All the rounds of a test share one process, so together they are one run.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow};
use serde_json::Value;

use super::{TIMES, factor, grouped_number};
use crate::import::scan::{self, Span};
use crate::import::{Reading, Run, ToolOutput};
use crate::units::Metric;

const TOOL: &str = "pytest-benchmark";
const HEADER: &str = "Name (time in ";

pub fn read(source: &ToolOutput) -> Result<Reading> {
    let mut reading = Reading::of(TOOL);
    if source.text.contains("\"machine_info\"") {
        read_json(source.text, &mut reading)?;
    }
    if source.text.contains(HEADER) {
        let runs = read_tables(source.text, &mut reading)?;
        super::add_console_runs(&mut reading, runs);
    }
    Ok(super::finished(super::calibrated(reading)))
}

/// Makes a run from a test's statistics, which are asked for by their names in the JSON. The times are in `unit`.
fn run_of(name: &str, unit: f64, statistic: impl Fn(&str) -> Option<f64>) -> Run {
    let mut run = Run::new("pytest", Some(name), 0);
    let time = |name| statistic(name).map(|time| time * unit);
    run.add(Metric::time_per_operation(), time("mean"));
    run.add(Metric::time("median time per operation"), time("median"));
    run.add(Metric::time("least time per operation"), time("min"));
    let iterations = statistic("rounds").zip(statistic("iterations")).map(|(rounds, each)| rounds * each);
    run.seconds = iterations.zip(time("mean")).map(|(iterations, mean)| iterations * mean);
    run.add_extra(super::iterations(), iterations);
    run
}

fn read_json(text: &str, reading: &mut Reading) -> Result<()> {
    for (_, document) in scan::documents(text, "\"machine_info\"") {
        let document = match document {
            Ok(document) => document,
            Err(error) if text.contains("\"commit_info\"") => return Err(anyhow!(scan::damage(TOOL, &error))),
            Err(_) => continue,
        };
        let entries = document["benchmarks"].as_array().into_iter().flatten();
        for entry in entries.filter(|entry| entry.get("fullname").is_some()) {
            let name = entry["name"].as_str().with_context(|| format!("an entry of {TOOL}'s JSON has no name"))?;
            let statistic = |name: &str| entry["stats"].get(name).and_then(Value::as_f64).filter(|own| *own >= 0.0);
            statistic("mean").with_context(|| format!("the mean of {name:.160} must be a number of 0 or more"))?;
            let mut run = run_of(name, 1.0, statistic);
            let place = entry["fullname"].as_str().and_then(|full| full.strip_suffix(name)?.strip_suffix("::"));
            run.param("module", place);
            run.fact("Python version", document["machine_info"]["python_version"].as_str());
            run.fact("pytest-benchmark version", document["version"].as_str());
            reading.runs.push(run);
        }
    }
    Ok(())
}

struct Table<'a> {
    unit: f64,
    columns: Vec<Span<'a>>,
    /// How many lines of hyphens have followed the header. The rows stand between the first and the second.
    rules: usize,
}

fn read_tables(text: &str, reading: &mut Reading) -> Result<Vec<Run>> {
    let mut runs: Vec<Run> = Vec::new();
    let mut table: Option<Table> = None;
    // Where each name of the table is in `runs`, and each name of the last session, which ends with its legend.
    let mut in_table = HashMap::new();
    let mut in_session = HashMap::<&str, usize>::new();
    let mut has_ended = false;
    let mut group = None;
    for line in Span::lines(text) {
        if let Some(header) = line.without_prefix(HEADER) {
            table = Some(read_header(header)?);
            in_table.clear();
            if std::mem::take(&mut has_ended) {
                in_session.clear();
            }
        } else if let Some(own) = table.as_mut().filter(|_| line.starts_with("-----")) {
            own.rules += 1;
            table = table.filter(|own| own.rules < 2);
        } else if let Some(table) = &table {
            let Some((name, mut run)) = read_row(line, table)? else { continue };
            run.param("group", group);
            runs.push(run);
            in_session.insert(name, runs.len() - 1);
            // Rows are sorted by time, so the order does not tell namesakes apart either.
            if let Some(earlier) = in_table.insert(name, runs.len() - 1) {
                for place in [earlier, runs.len() - 1] {
                    runs[place].invalid = Some("several tests have this name; add --benchmark-name=long".into());
                }
            }
        } else if line.starts_with('-') && line.contains(" benchmark") {
            group = line.after(" benchmark '").map(|rest| rest.until("': ").text);
        } else if line.text == "Legend:" {
            has_ended = true;
        } else if let Some(test) = line.without_prefix("FAILED ").or(line.without_prefix("ERROR "))
            && test.contains("::")
        {
            let test = test.until(" - ");
            let why = format!("{} failed", test.excerpt());
            let mut names = test.text.match_indices("::").map(|(at, _)| &test.text[at + 2..]).chain([test.text]);
            // The JSON, which is read in place of the table, does not say which tests failed.
            match names.find_map(|name| in_session.get(name)).filter(|_| reading.runs.is_empty()) {
                Some(place) => runs[*place].invalid = Some(why),
                None => reading.failures.push(why),
            }
        }
    }
    Ok(runs)
}

/// Reads `us)  Min  Max  Mean ... OPS (Kops/s)  Rounds`.
fn read_header(header: Span) -> Result<Table> {
    let (unit, names) = header.around(")").unwrap_or((header, header));
    let unit = factor(TIMES, &unit).ok_or_else(|| header.error("expected a unit of time"))?;
    let columns: Vec<Span> = names.words().filter(|word| !word.starts_with('(')).collect();
    if !columns.iter().any(|name| ["Mean", "Median", "Min"].contains(&name.text)) {
        return Err(header.error("expected a column called Mean, Median or Min"));
    }
    Ok(Table { unit, columns, rules: 0 })
}

/// Reads a row from its end, since a name may have spaces. A cell may be followed by its ratio to the best, in
/// parentheses. With `--benchmark-compare`, the rows of saved runs give nothing.
fn read_row<'a>(line: Span<'a>, table: &Table) -> Result<Option<(&'a str, Run)>> {
    let mut rest = line.text;
    let mut last_word = || {
        let (before, word) = rest.rsplit_once(char::is_whitespace)?;
        rest = before.trim_end();
        Some(word)
    };
    let mut statistics = HashMap::new();
    for column in table.columns.iter().rev() {
        let cell = last_word().and_then(|word| if word.starts_with('(') { last_word() } else { Some(word) });
        let cell = cell.ok_or_else(|| line.error(format_args!("expected a name and {} cells", table.columns.len())))?;
        match column.text {
            "Outliers" if !cell.contains(';') => return Err(line.error("expected outliers such as 3;1")),
            "Outliers" => {}
            _ => drop(statistics.insert(column.to_lowercase(), grouped_number(line.part(cell))?)),
        }
    }
    let name = rest.strip_suffix(" (NOW)").unwrap_or(rest);
    if name.ends_with(')') {
        return Ok(None);
    }
    Ok(Some((name, run_of(name, table.unit, |name| statistics.get(name).copied()))))
}

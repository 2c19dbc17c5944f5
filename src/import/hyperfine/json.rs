//! `--export-json`: version 1's list of times, and version 2's measurements with their units.

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;

use super::{Benchmark, metric};
use crate::import::{Reading, Run, scan};
use crate::units::{Metric, Unit};

const WALL: &str = "time_wall_clock";
const CLIPPED: &str = "times are exactly 0, lost in the shell's start-up; use --shell=none";
/// A shell uses higher statuses to say that a command was not found, could not run, or was killed.
const LAST_OWN_STATUS: i64 = 125;

pub fn read(text: &str, reading: &mut Reading) -> Result<()> {
    if !text.contains("\"command\"") || !["\"mean\"", "\"time_wall_clock\""].iter().any(|key| text.contains(key)) {
        return Ok(());
    }
    for (_, document) in scan::documents(text, "\"results\"") {
        let document = document.map_err(|error| anyhow!(scan::damage("hyperfine", &error)))?;
        let results = list(&document["results"]);
        if !results.iter().any(is_hyperfines) {
            continue;
        }
        let mut benchmarks = Vec::new();
        for (result, place) in results.iter().zip(1..) {
            let context = || format!("hyperfine's result {place}");
            benchmarks.push(benchmark(&document, result, reading).with_context(context)?);
        }
        super::add(benchmarks, reading)?;
    }
    Ok(())
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

fn is_hyperfines(result: &Value) -> bool {
    result["command"].is_string() && ["times", "measurements", "mean"].iter().any(|key| result.get(key).is_some())
}

fn number(value: &Value, what: &str) -> Result<f64> {
    let number = value.as_f64().filter(|number| *number >= 0.0);
    number.with_context(|| format!("its {what} is {:.40}, and must be a number of 0 or more", value.to_string()))
}

fn benchmark(document: &Value, result: &Value, reading: &mut Reading) -> Result<Benchmark> {
    let (mut runs, statuses): (_, Vec<Option<&Value>>) = match document.get("schema_version") {
        None => (version_1(result, reading)?, list(&result["exit_codes"]).iter().map(Some).collect()),
        Some(version) if version.as_f64() == Some(2.0) => {
            let statuses = list(&result["measurements"]).iter().map(|own| own.get("exit_code"));
            (version_2(document, result)?, statuses.collect())
        }
        Some(version) => bail!("its schema_version is {version}, and abperf knows only 2; use --export-csv"),
    };
    ensure!(!runs.is_empty(), "it has no runs");
    judge(&mut runs, &statuses, reading);

    let mut parameters = std::collections::BTreeMap::new();
    for (name, value) in result["parameters"].as_object().into_iter().flatten() {
        parameters.insert(name.clone(), text(value.get("value").unwrap_or(value)));
    }
    // Up to 1.10, the one parameter of a scan has no name.
    if let Some(value) = result.get("parameter").filter(|value| !value.is_null()) {
        parameters.insert("parameter".into(), text(value));
    }
    let name = result["name"].as_str().or(result["command"].as_str()).context("it has no command")?;
    Ok(Benchmark { name: name.into(), parameters, runs })
}

fn version_1(result: &Value, reading: &mut Reading) -> Result<Vec<Run>> {
    let mut times = list(&result["times"]);
    if result.get("times").is_none() {
        reading.note("hyperfine's `times` are missing, so each mean is one run");
        times = std::slice::from_ref(&result["mean"]);
    }
    let mut runs = Vec::new();
    for time in times {
        let time = number(time, "time")?;
        runs.push(Run { seconds: Some(time), values: vec![(Metric::wall_time(), time)], ..Run::default() });
    }
    if let Some(first) = runs.first_mut() {
        add_summary(first, result);
        first.add_extra(Metric::time("mean of all runs: user time"), result["user"].as_f64());
        first.add_extra(Metric::time("mean of all runs: system time"), result["system"].as_f64());
    }
    Ok(runs)
}

fn version_2(document: &Value, result: &Value) -> Result<Vec<Run>> {
    let primary = document["primary_metric"].as_str().unwrap_or(WALL);
    let mut runs = Vec::new();
    for measurement in list(&result["measurements"]) {
        let mut run = Run::default();
        ensure!(measurement.get(primary).is_some(), "a measurement has no {primary:.40}, which is its primary metric");
        for (key, quantity) in measurement.as_object().into_iter().flatten().filter(|(_, own)| own.is_object()) {
            let unit = match quantity.get("unit") {
                None => Unit::Plain,
                Some(unit) if unit == "second" => Unit::Seconds,
                Some(unit) if unit == "byte" => Unit::Bytes,
                Some(unit) => bail!("the unit of its {key} is {unit}, and must be \"second\" or \"byte\""),
            };
            let value = (metric(key, unit), number(&quantity["value"], key)?);
            run.values.insert(if key == primary { 0 } else { run.values.len() }, value);
        }
        run.seconds = run.value(&Metric::wall_time());
        runs.push(run);
    }
    if let Some(first) = runs.first_mut() {
        add_summary(first, &result["summary"][WALL]);
        let version = document["metadata"]["hyperfine_version"].as_str();
        first.fact("hyperfine version", version.map(|version| format!("{version:.40}")));
    }
    Ok(runs)
}

fn add_summary(run: &mut Run, summary: &Value) {
    for (name, key) in [("mean", "mean"), ("median", "median"), ("standard deviation", "stddev")] {
        run.add_extra(Metric::time(&format!("{name} of all runs")), summary[key].as_f64());
    }
}

/// Marks the runs that failed, and those whose time hyperfine cut to zero.
fn judge(runs: &mut [Run], statuses: &[Option<&Value>], reading: &mut Reading) {
    // hyperfine subtracts the shell's start-up, and stops at zero.
    let count = runs.len();
    let zeros = runs.iter().filter(|run| run.seconds == Some(0.0)).count();
    if zeros > 0 {
        reading.note(format!("some {CLIPPED}"));
    }
    let is_steady = statuses.iter().all(|status| *status == statuses[0]);
    for (index, run) in runs.iter_mut().enumerate() {
        let is_clipped = zeros * 20 > count;
        if let Some(status) =
            statuses.get(index).copied().flatten().map(Value::as_f64).filter(|status| *status != Some(0.0))
        {
            run.invalid = Some(match status {
                Some(status) => format!("the command exited with status {status}"),
                None => "the command was killed".into(),
            });
            let is_own = |status: &i64| is_steady && (1..=LAST_OWN_STATUS).contains(status);
            run.exit_status = status.map(|status| status as i64).filter(|status| !is_clipped && is_own(status));
        } else if is_clipped {
            run.invalid = Some(format!("{zeros} of its {count} {CLIPPED}"));
        }
    }
}

//! The file of `-rf json`.

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use super::{ALLOCATION, MODE, THREADS, mean};
use crate::import::harness::iterations;
use crate::import::{Reading, Run, scan};

pub fn read(text: &str, reading: &mut Reading) -> Result<()> {
    if !text.contains("\"primaryMetric\"") || !text.contains("\"benchmark\"") {
        return Ok(());
    }
    for (_, entry) in scan::documents(text, "\"primaryMetric\"") {
        let entry = entry.map_err(|error| anyhow!(scan::damage("JMH", &error)))?;
        let name = entry["benchmark"].as_str().context("an entry of JMH's JSON has no benchmark")?;
        reading.runs.extend(forks(name, &entry).with_context(|| format!("JMH's {name:.160}"))?);
    }
    Ok(())
}

fn forks(name: &str, entry: &Value) -> Result<Vec<Run>> {
    let mut template = Run::new("jmh", Some(name), 0);
    template.amount(MODE, entry["mode"].as_str());
    template.param(THREADS, entry["threads"].as_f64());
    for (name, value) in entry["params"].as_object().into_iter().flatten() {
        template.param(name, value.as_str());
    }
    template.fact("JMH version", entry["jmhVersion"].as_str());
    template.fact("JDK version", entry["jdkVersion"].as_str());

    let primary = &entry["primaryMetric"];
    let metric = primary["scoreUnit"].as_str().and_then(super::score_metric);
    let (metric, scale) = metric.context("its scoreUnit must be one such as us/op or ops/s")?;
    let mut forks = scores(primary).context("its raw data must be numbers of 0 or more")?;
    if forks.is_empty() {
        forks.extend(number(&primary["score"]).map(|score| vec![score]));
    }
    ensure!(!forks.is_empty() && forks.iter().all(|fork| !fork.is_empty()), "it has no scores");
    // Older versions put a dot in front of a profiler's results.
    let mut secondaries = entry["secondaryMetrics"].as_object().into_iter().flatten();
    let allocation = secondaries.find(|(name, _)| name.trim_start_matches('·') == ALLOCATION);
    let allocation = allocation.and_then(|(_, own)| scores(own)).unwrap_or_default();
    let length = entry["measurementTime"].as_str().and_then(super::iteration_seconds).filter(|_| entry["mode"] != "ss");

    let mut runs = Vec::new();
    for (place, fork) in forks.iter().enumerate() {
        let mut run = template.clone();
        run.add(metric.clone(), mean(fork).map(|score| score * scale));
        ensure!(!run.values.is_empty(), "its score is too large");
        run.add(super::bytes_allocated(), allocation.get(place).and_then(|own| mean(own)));
        run.add_extra(iterations(), Some(fork.len() as f64));
        run.seconds = length.map(|length| length * fork.len() as f64);
        runs.push(run);
    }
    Ok(runs)
}

fn number(value: &Value) -> Option<f64> {
    value.as_f64().filter(|number| *number >= 0.0)
}

/// The score of each iteration of each fork. In the sampling mode an iteration is a histogram of times and counts.
fn scores(metric: &Value) -> Option<Vec<Vec<f64>>> {
    let score = |iteration: &Value| {
        let Some(bins) = iteration.as_array() else { return number(iteration) };
        let total = bins.iter().map(|bin| Some(number(&bin[0])? * number(&bin[1])?)).sum::<Option<f64>>()?;
        let count = bins.iter().map(|bin| number(&bin[1])).sum::<Option<f64>>()?;
        (count > 0.0).then(|| total / count)
    };
    let forks = metric["rawData"].as_array().or(metric["rawDataHistogram"].as_array()).into_iter().flatten();
    forks.map(|fork| fork.as_array()?.iter().map(score).collect()).collect()
}

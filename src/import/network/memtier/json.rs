//! Reads a document that memtier_benchmark wrote with `--json-out-file`.

use serde_json::Value;

use super::{CONNECTIONS, Load, Row, TITLES, percentile, run};
use crate::import::Run;
use crate::import::network::SHORTFALL;
use crate::units::{Metric, Statistic};

/// The options that are parameters. The others include a password.
const OPTIONS: &[&str] =
    &["server", "port", "unix socket", "protocol", "ratio", "pipeline", "key_pattern", "multi_key_get", "expiry_range"];
const SIZES: &[&str] = &["data_size", "data_size_range", "data_size_list", "key_minimum", "key_maximum"];

pub fn read(document: &Value, number: usize) -> Option<Run> {
    let is_results = |(title, _): &(&String, &Value)| TITLES.iter().any(|own| title.starts_with(own));
    let (title, results) = document.as_object()?.iter().find(is_results)?;
    let rows = Vec::from_iter(results.as_object()?.iter().filter_map(|(name, row)| row_of(name, row)));
    let asked = |name: &str| document["run information"][name].as_f64();
    let load = Load {
        threads: asked("Threads"),
        connections: asked(CONNECTIONS),
        requests: asked("Requests per client").or(asked("Requests per thread")),
        seconds: asked("Seconds"),
    };
    let mut run = run(&rows, &load, title, number)?;

    let options = &document["configuration"];
    let given = |name: &str| {
        let text = options[name].as_str().map_or(options[name].to_string(), str::to_owned);
        Some(text).filter(|text| !["", "null", "0", "0:0"].contains(&text.as_str()))
    };
    OPTIONS.iter().for_each(|name| run.param(name, given(name)));
    SIZES.iter().for_each(|name| run.amount(name, given(name)));
    if results["Runtime"]["Interrupted"] == "true" {
        run.spoil("it was interrupted");
    }
    if let Some(errors) = results["Totals"]["Connection Errors"].as_u64().filter(|errors| *errors > 0) {
        run.spoil(format!("it had {errors} connection errors"));
    }
    if let Some(limit) = options["rate_limit"].as_f64().filter(|limit| *limit > 0.0) {
        // The limit is for each connection.
        let target = limit * load.threads? * load.connections?;
        let rate = run.value(&Metric::operations())?;
        run.is_paced = true;
        run.amount("rate", Some(target));
        if rate < target * (1.0 - SHORTFALL) {
            run.spoil(format!("it reached {rate:.0} operations a second of its fixed rate of {target}"));
        }
    }
    Some(run)
}

fn row_of(name: &str, row: &Value) -> Option<Row> {
    let positive = |name: &str| row[name].as_f64().filter(|value| *value > 0.0);
    // Some versions cut the mean of the totals down to whole milliseconds.
    let accumulated = positive("Accumulated Latency").zip(positive("Count")).map(|(sum, count)| sum / count);
    let mean = positive("Latency").filter(|mean| mean.fract() > 0.0).or(accumulated).or(positive("Latency"));
    let mut latencies = Vec::from_iter(mean.map(|mean| (Statistic::Mean, mean)));
    // The totals of several runs may have an empty histogram, whose percentiles are its lowest bucket.
    let percentiles = row["Percentile Latencies"].as_object().filter(|_| row["Max Latency"].as_f64() != Some(0.0));
    for (name, value) in percentiles.into_iter().flatten() {
        latencies.extend(percentile(name).zip(value.as_f64()));
    }
    latencies.extend(positive("Max Latency").map(|max| (Statistic::Max, max)));
    latencies.iter_mut().for_each(|(_, ms)| *ms /= 1e3);
    let bytes = positive("KB/sec").unwrap_or(0.0) * 1024.0;
    Some(Row { name: name.into(), rate: row["Ops/sec"].as_f64()?, bytes, latencies })
}

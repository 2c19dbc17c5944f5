//! What a column's name says about its metric. A name that is not listed says nothing.

use anyhow::{Context, Result};

use crate::units::{Direction, Metric, Unit};

const RATES: &[&str] = &["qps", "tps", "iops", "ops", "rps", "eps"];
const HIGHER: &[&str] = &["throughput", "bandwidth", "bw", "score"];
const LATENCIES: &[&str] = &["latency", "lat", "clat", "p50", "p90", "p95", "p99"];
/// These give a direction, but could as well be how long a run was asked to last.
const TIMES: &[&str] = &["time", "seconds", "elapsed", "duration", "runtime"];
/// With one of these, a name is about a metric and is not the metric.
const ABOUT: &[&str] = &["stddev", "std", "sd", "dev", "error", "errors", "failed", "target", "limit", "per"];
const TIME_UNITS: &[(&str, f64)] = &[
    ("s", 1.0),
    ("sec", 1.0),
    ("seconds", 1.0),
    ("ms", 1e-3),
    ("msec", 1e-3),
    ("us", 1e-6),
    ("µs", 1e-6),
    ("usec", 1e-6),
    ("ns", 1e-9),
    ("nsec", 1e-9),
];

fn has(name: &str, list: &[&str]) -> bool {
    name.to_lowercase().split(|c: char| !c.is_alphanumeric()).any(|word| list.contains(&word))
}

fn direction(name: &str) -> Option<Direction> {
    match (has(name, RATES) || has(name, HIGHER), has(name, LATENCIES) || has(name, TIMES)) {
        _ if has(name, ABOUT) => None,
        (true, false) => Some(Direction::Higher),
        (false, true) => Some(Direction::Lower),
        _ => None,
    }
}

pub fn is_listed(name: &str) -> bool {
    direction(name).is_some() && (has(name, LATENCIES) || !has(name, TIMES))
}

/// The metric, and what turns its values into its base unit.
pub fn describe(name: &str, given: Option<Direction>) -> Result<(Metric, f64)> {
    let better = given
        .or(direction(name))
        .with_context(|| format!("is more `{name}` better? Say --higher-is-better or --lower-is-better"))?;
    let time_unit = TIME_UNITS.iter().find(|(unit, _)| has(name, &[unit]));
    let (unit, scale) = match (direction(name), time_unit) {
        (Some(Direction::Higher), _) if has(name, RATES) => (Unit::PerSecond, 1.0),
        (Some(Direction::Lower), Some((_, scale))) => (Unit::Seconds, *scale),
        _ => (Unit::Plain, 1.0),
    };
    Ok((Metric { name: name.to_lowercase(), unit, better }, scale))
}

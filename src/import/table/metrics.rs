//! Works out a column's metric from its name and its unit. Only the names that are listed here have a meaning.

use anyhow::{Context, Result};

use super::units::Measure;
use crate::units::{Direction, Metric, Unit};

const HIGHER: &[&str] = &["throughput", "bandwidth", "bw", "ops"];
const LATENCIES: &[&str] = &["latency", "lat", "clat", "p50", "p90", "p95", "p99"];
/// These words mean that less is better, but could also name how long a run was asked to last.
const TIMES: &[&str] = &["time", "seconds", "elapsed", "duration", "runtime"];
/// A name with one of these words describes a metric, as `latency stddev` does, and is not that metric.
const ABOUT: &[&str] = &["stddev", "stdev", "std", "sd", "dev", "error", "errors", "failed", "target", "limit", "per"];
/// More is better for a score in one of these units.
const POINTS: &[&str] = &["score", "points", "pts"];
/// A name with one of these endings is one of a latency's many statistics, which are left to the JSON.
const MINOR: &[&str] =
    &[" p50", " p90", " p99.9", " p99.99", " max", "completion latency mean", "completion latency p95"];

/// The metric that one column holds.
pub struct MetricColumn {
    name: String,
    /// Whether a word in the column's name shows that it is a result, and not a setting.
    pub is_listed: bool,
    /// The direction that the words of the name give, apart from the unit.
    better: Option<Direction>,
    is_score: bool,
    /// Whether the column is a spread, a target or a count of errors. Its unit then says nothing about what is better.
    is_about: bool,
    /// The unit in the column's name.
    pub measure: Option<Measure>,
}

impl MetricColumn {
    pub fn new(name: &str) -> Self {
        let spaced = name.replace('/', " per ");
        let mut words: Vec<&str> = spaced.split(|c: char| !c.is_alphanumeric()).filter(|w| !w.is_empty()).collect();
        let measure = take_unit(&mut words);
        let has = |list: &[&str]| words.iter().any(|word| list.contains(&word.to_lowercase().as_str()));
        let unit = measure.map(|measure| measure.unit);
        let is_rate = matches!(unit, Some(Unit::PerSecond | Unit::BytesPerSecond));
        let is_per_operation = name.to_lowercase().ends_with("op") && measure.is_some();
        let better = match (has(HIGHER) || is_rate, has(LATENCIES) || has(TIMES)) {
            (true, false) => Some(Direction::Higher),
            (false, true) => Some(Direction::Lower),
            _ => None,
        };
        let is_clear = better.is_some() && (has(LATENCIES) || !has(TIMES));
        let is_score = has(&["score"]) && better.is_none();
        Self {
            name: name.to_lowercase(),
            is_listed: !has(ABOUT) && (is_clear || is_score || is_per_operation),
            better,
            is_score,
            is_about: has(ABOUT) || (has(LATENCIES) && better.is_none()),
            measure: measure.or(has(&["ops"]).then(|| Measure::parse("ops/s")).flatten().filter(|_| is_clear)),
        }
    }

    /// Whether `unit`, from a column of units that several metrics share, could be this metric's.
    pub fn fits(&self, unit: &str) -> bool {
        let theirs = Measure::parse(unit).and_then(|measure| measure.better);
        self.measure.is_none() && (self.better.is_none() || self.better == theirs)
    }

    /// The metric, and what turns a value into its base unit. `unit` is one that the value's own row gives.
    pub fn describe(&self, unit: Option<&str>, given: Option<Direction>) -> Result<(Metric, f64)> {
        let unit = unit.filter(|unit| !POINTS.contains(&unit.to_lowercase().as_str()));
        let measure = unit.map_or(self.measure, |unit| Some(Measure::parse(unit).unwrap_or(Measure::UNKNOWN)));
        let implied = match (self.better, measure.map(|measure| measure.better)) {
            _ if self.is_about => None,
            (Some(named), Some(Some(measured))) => (named == measured).then_some(named),
            (None, None) => self.is_score.then_some(Direction::Higher),
            (named, measured) => named.or(measured.flatten()),
        };
        let measure = measure.unwrap_or(Measure::UNKNOWN);
        // Numbers in two units that cannot be converted are two metrics.
        let name = match unit {
            Some(unit) if measure.unit == Unit::Plain => format!("{} ({unit})", self.name),
            _ => self.name.clone(),
        };
        let better = given
            .or(implied)
            .with_context(|| format!("is more `{name}` better? Say --higher-is-better or --lower-is-better"))?;
        Ok((declare(&name, measure.unit, better), measure.scale))
    }
}

/// A table says nothing of a metric but its name, so the rest of its meaning is read from that.
fn declare(name: &str, unit: Unit, better: Direction) -> Metric {
    let metric = Metric {
        is_exact: name.contains("allocs/op"),
        is_minor: MINOR.iter().any(|end| name.ends_with(end)),
        ..Metric::new(name, unit, better)
    };
    [Metric::operations(), Metric::bandwidth()].into_iter().find(|shared| *shared == metric).unwrap_or(metric)
}

/// Removes the words that spell a unit, as in `latency_ms` or `score (ops/s)`.
fn take_unit(words: &mut Vec<&str>) -> Option<Measure> {
    if let Some(per) = words.iter().position(|word| word.eq_ignore_ascii_case("per")) {
        let first = per.checked_sub(1)?;
        let last = per + 1;
        let measure = Measure::parse(&format!("{}/{}", words[first], words.get(last)?))?;
        // In `time per op`, the first word is also the metric's name.
        let is_name = measure.unit == Unit::Plain;
        words.drain(first + usize::from(is_name)..=last);
        return Some(measure);
    }
    // In a name, `min` means the minimum, and a single letter is more often a label than a unit.
    let unit = |word: &&str| Measure::parse(word).filter(|_| !["min", "h", "b"].contains(&&*word.to_lowercase()));
    let (place, measure) = words.iter().enumerate().rev().find_map(|(place, word)| Some((place, unit(word)?)))?;
    // An underscore may stand for a slash, as in `mb_s` and `ops_sec`.
    let rate = place.checked_sub(1).and_then(|before| Measure::parse(&format!("{}/{}", words[before], words[place])));
    if rate.is_some() {
        words.drain(place - 1..=place);
    }
    rate.or(Some(measure))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gives_its_unit_and_direction() {
        for (name, unit, scale, better) in [
            ("read_iops", Unit::PerSecond, 1.0, Direction::Higher),
            ("ops", Unit::PerSecond, 1.0, Direction::Higher),
            ("score", Unit::Plain, 1.0, Direction::Higher),
            ("Score (ms/op)", Unit::Seconds, 1e-3, Direction::Lower),
            ("score_ms", Unit::Seconds, 1e-3, Direction::Lower),
            ("ns_per_op", Unit::Seconds, 1e-9, Direction::Lower),
            ("min latency (µs)", Unit::Seconds, 1e-6, Direction::Lower),
            ("throughput (ops/ms)", Unit::PerSecond, 1e3, Direction::Higher),
            ("bw_mib_s", Unit::BytesPerSecond, 1_048_576.0, Direction::Higher),
        ] {
            let column = MetricColumn::new(name);
            let (metric, found) = column.describe(None, None).unwrap();
            assert_eq!((column.is_listed, metric.unit, found, metric.better), (true, unit, scale, better), "{name}");
        }
    }

    #[test]
    fn a_name_that_could_mean_either_is_asked_about() {
        for name in ["qps stddev", "errors/s", "target_qps", "throughput_ms", "latency_ops", "size_mb", "widgets"] {
            assert!(MetricColumn::new(name).describe(None, None).is_err(), "{name}");
        }
        assert!(MetricColumn::new("score").describe(Some("joules"), None).is_err());
        assert!(MetricColumn::new("latency").describe(Some("ops/s"), None).is_err());
    }
}

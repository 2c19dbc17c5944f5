//! Every round in Go's benchmark format, for benchstat and the tools that keep a history.

use std::collections::{BTreeMap, BTreeSet};

use super::printable;
use crate::analysis::Cell;
use crate::record::Record;
use crate::units::{Basis, Direction, Metric, Unit};

/// The facts that become configuration, each with its key.
const FACTS: [(&str, &str); 2] = [("cpu", "cpu model"), ("kernel", "kernel")];

fn word(text: &str, gap: &str) -> String {
    Vec::from_iter(printable(text).split_whitespace()).join(gap)
}

fn name(cell: &Cell) -> String {
    let mut parts = vec![cell.point().workload.clone()];
    // Each key of a sweep becomes a part of its own, by which benchstat can arrange its tables.
    for words in cell.words() {
        let is_keys = words.split(' ').all(|own| own.contains('='));
        parts.push(word(words, if is_keys { "/" } else { "_" }));
    }
    let name = word(&parts.join("/"), "_");
    let mut letters = name.chars();
    format!("Benchmark{}{}", letters.next().unwrap_or('X').to_uppercase(), letters.as_str())
}

/// A metric's unit, and the factor for its values. The time of the work is in `ns/op`, which every tool knows.
fn unit(cell: &Cell, metric: &Metric) -> (String, f64) {
    let is_time_of_work =
        metric.work.as_ref().is_some_and(|work| matches!(work.basis, Basis::Duration | Basis::SelfTimed));
    let name = word(&metric.name, "-");
    match metric.unit {
        Unit::Seconds if is_time_of_work && *metric == cell.planned().primary => ("ns/op".into(), 1e9),
        Unit::Seconds => (format!("{name}-sec"), 1.0),
        Unit::BytesPerSecond if *metric == Metric::bandwidth() => ("B/s".into(), 1.0),
        Unit::Bytes if !name.contains('/') => (format!("{name}-B"), 1.0),
        // A unit must not read as a number.
        _ if name.parse::<f64>().is_ok() => (format!("{name}-units"), 1.0),
        _ => (name, 1.0),
    }
}

/// A value without the last digits, which floating point alone makes.
fn rounded(value: f64) -> f64 {
    format!("{value:.11e}").parse().unwrap_or(value)
}

pub fn render(record: &Record) -> String {
    let mut declared = BTreeMap::new();
    // benchstat makes a table for each configuration, so a fact in which variants differ would keep them apart.
    let own_facts = record.points.iter().flat_map(|point| &point.variants).flat_map(|variant| &variant.facts);
    let configuration = |(key, fact): &(&str, &str)| {
        let value = record.facts.get(*fact).filter(|_| !own_facts.clone().any(|own| own.contains_key(*fact)))?;
        Some(format!("{key}: {}\n", printable(value)))
    };
    let mut text: String = FACTS.iter().filter_map(configuration).collect();
    for (index, variant) in record.plan.variants.iter().enumerate() {
        text += &format!("\nvariant: {}\n", printable(&variant.name));
        for cell in Cell::all(record).filter(|cell| cell.recorded().variants[index].faults.is_empty()) {
            let series = &cell.counted(index).series;
            let rounds = BTreeSet::from_iter(series.iter().flat_map(|series| series.values.keys()));
            for round in rounds {
                text += &format!("{} 1", name(&cell));
                for (metric, value) in series.iter().filter_map(|own| Some((&own.metric, own.values.get(round)?))) {
                    let (unit, factor) = unit(&cell, metric);
                    text += &format!(" {} {unit}", rounded(value * factor));
                    declared.entry(unit).or_insert(metric);
                }
                text += "\n";
            }
        }
    }
    let declaration = |(unit, metric): (String, &Metric)| {
        let better = if metric.better == Direction::Higher { "higher" } else { "lower" };
        format!("Unit {unit} better={better}\n")
    };
    declared.into_iter().map(declaration).collect::<String>() + &text
}

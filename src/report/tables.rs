//! A report's tables: the verdicts, the other metrics and each operation's latency.

use super::answer;
use super::document::Align::{Left, Right};
use super::document::Table;
use super::number::{self, grouped, quantity};
use crate::analysis::Cell;
use crate::record::Record;
use crate::units::{Metric, Unit};

/// What tells a cell from the others of its workload.
fn label(cell: &Cell) -> String {
    format!("{} {}", cell.phase().unwrap_or_default(), cell.point().label).trim().to_owned()
}

/// The cells, in runs that share a workload and so a table.
fn by_workload(record: &Record) -> Vec<Vec<Cell<'_>>> {
    let cells: Vec<Cell> = Cell::all(record).collect();
    let alike = |a: &Cell, b: &Cell| a.point().workload == b.point().workload && a.point().primary == b.point().primary;
    cells.chunk_by(alike).map(<[_]>::to_vec).collect()
}

/// A table with the columns of [`row`]. Variant 0 stands for a variant on its own.
fn comparison_table(record: &Record, title: &str, variant: usize, last: &str) -> Table {
    let name = |variant: usize| record.plan.variants[variant].name.as_str();
    let other = if variant == 0 { "" } else { name(variant) };
    Table::new([(title, Left), (name(0), Right), (other, Right), ("ratio", Right), ("interval", Left), (last, Left)])
}

fn row(cell: &Cell, label: String, variant: usize, metric: &Metric) -> Vec<String> {
    let mean = |variant| quantity(cell.summary(variant, metric).mean, metric.unit);
    if variant == 0 {
        let limit = |log: f64| quantity(Some(log.exp()), metric.unit);
        let interval =
            cell.mean_interval(0, metric).map(|mean| format!("[{}, {}]", limit(mean.low()), limit(mean.high())));
        let invalid = if cell.recorded().variants[0].faults.is_empty() { "" } else { "invalid" };
        return vec![label, mean(0), String::new(), String::new(), interval.unwrap_or_default(), invalid.into()];
    }
    let comparison = cell.compare(variant, metric);
    let (ratio, interval) = number::ratio(comparison.ratio, comparison.interval);
    let verdict = if comparison.primary { answer::verdict(&comparison) } else { String::new() };
    vec![label, mean(0), mean(variant), ratio, interval, verdict]
}

fn compared(record: &Record) -> std::ops::Range<usize> {
    let variants = record.plan.variants.len();
    usize::from(variants > 1)..variants
}

pub fn verdicts(record: &Record) -> Vec<Table> {
    let mut tables = Vec::new();
    for cells in by_workload(record) {
        let (workload, primary) = (&cells[0].point().workload, &cells[0].point().primary);
        for variant in compared(record) {
            // A lone cell has no label, so the metric takes its place.
            let is_lone = cells.iter().all(|cell| label(cell).is_empty());
            let title = if is_lone { workload.clone() } else { format!("{workload}, {}", primary.name) };
            let mut table = comparison_table(record, &title, variant, "verdict");
            let name = |cell| if is_lone { primary.name.clone() } else { label(cell) };
            table.rows = cells.iter().map(|cell| row(cell, name(cell), variant, primary)).collect();
            tables.push(table.compact());
        }
    }
    tables
}

pub fn details(record: &Record) -> Vec<Table> {
    let mut tables = Vec::new();
    for cells in by_workload(record) {
        tables.push(latencies(record, &cells));
        tables.extend(compared(record).map(|variant| other_metrics(record, &cells, variant)));
    }
    tables.into_iter().filter(|table| !table.rows.is_empty()).map(Table::compact).collect()
}

fn other_metrics(record: &Record, cells: &[Cell], variant: usize) -> Table {
    let mut table = comparison_table(record, &format!("{}, other metrics", cells[0].point().workload), variant, "");
    for cell in cells {
        for metric in cell.metrics().into_iter().skip(1) {
            // The latency table has the percentiles. A lone operation's mean says what the rate does.
            let kinds = &cell.shown(variant).latencies;
            let is = |statistic| kinds.iter().any(|(kind, _)| *metric == Metric::latency(kind, statistic));
            if !(is("p50") || is("p99") || is("mean") && kinds.len() == 1) {
                table.rows.push(row(cell, format!("{} {}", label(cell), metric.name).trim().into(), variant, metric));
            }
        }
    }
    table
}

fn latencies(record: &Record, cells: &[Cell]) -> Table {
    let title = format!("{}, latency", cells[0].point().workload);
    let statistics = ["count", "mean", "p50", "p99", "p99.9", "max"].map(|name| (name, Right));
    let mut table = Table::new([(title.as_str(), Left), ("variant", Left)].into_iter().chain(statistics));
    for cell in cells {
        for kind in cell.operations() {
            let mut name = format!("{} {kind}", label(cell)).trim().to_owned();
            if cell.phase().is_some() && cell.operations().len() == 1 {
                name = label(cell);
            }
            for (index, variant) in record.plan.variants.iter().enumerate() {
                let Some((_, latency)) = cell.shown(index).latencies.iter().find(|(own, _)| own == kind) else {
                    continue;
                };
                // A percentile beyond the number of samples would only repeat the maximum.
                let point =
                    |q: f64| (q == 1.0 || latency.count() as f64 * (1.0 - q) >= 0.99).then(|| latency.quantile(q));
                let times = [Some(latency.mean()), point(0.5), point(0.99), point(0.999), point(1.0)];
                let start = [std::mem::take(&mut name), variant.name.clone(), grouped(latency.count())];
                table.rows.push(start.into_iter().chain(times.map(|time| quantity(time, Unit::Seconds))).collect());
            }
        }
    }
    table
}

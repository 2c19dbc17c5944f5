//! One table for many variants, with a row for each.

use super::document::Align::{Left, Right};
use super::document::Table;
use super::group::CellGroup;
use super::number::{self, quantity};
use super::{answer, metrics};
use crate::analysis::Cell;
use crate::record::Record;
use crate::units::{Direction, Metric};

/// This many variants or more get a row each, and not a table each.
pub const LEAST_VARIANTS: usize = 3;

/// Whether the variants are a series, such as commits or the results of successive days.
pub fn is_series(record: &Record) -> bool {
    record.plan.chain || record.plan.is_imported()
}

/// The cell's variants in the order of a series, or else with the best first.
pub fn order(record: &Record, cell: &Cell) -> Vec<usize> {
    let mut variants: Vec<usize> = (0..record.plan.variants.len()).collect();
    variants.retain(|variant| !record.plan.is_imported() || cell.shown(*variant).trials > 0 || cell.has(*variant));
    let cost = |variant: &usize| {
        let mean = cell
            .summary(*variant, cell.primary())
            .mean
            .filter(|_| cell.recorded().variants[*variant].faults.is_empty());
        mean.map_or(f64::INFINITY, |mean| if cell.primary().better == Direction::Higher { -mean } else { mean })
    };
    if !is_series(record) {
        variants.sort_by(|a, b| cost(a).total_cmp(&cost(b)));
    }
    variants
}

pub fn table(group: &CellGroup) -> Option<Table> {
    let record = group.record;
    if record.plan.variants.len() < LEAST_VARIANTS {
        return None;
    }
    let ratio = if record.plan.chain { "ratio to last" } else { "ratio" };
    let metric = group.primary.map_or("mean".into(), |metric| group.cells[0].label(metric));
    let title = group.title(None);
    let columns = [(metric.as_str(), Right), (ratio, Right), ("interval", Left), ("verdict", Left), ("gate", Left)];
    let mut table = Table::new([(title.as_str(), Left)].into_iter().chain(columns));
    for cell in &group.cells {
        let own_metric = group.primary.is_none().then(|| cell.label(cell.primary()));
        let heading = Vec::from_iter([group.label(cell)].into_iter().chain(own_metric)).join(" ").trim().to_owned();
        let others = cell.burst().into_iter().chain(cell.beside_primary());
        let others =
            others.map(|metric| (format!("{} {}", group.label(cell), cell.label(metric)).trim().to_owned(), metric));
        for (heading, metric) in [(heading, cell.primary())].into_iter().chain(others) {
            let indent = if heading.is_empty() { "" } else { "  " };
            if !heading.is_empty() {
                table.rows.push([vec![heading], vec![String::new(); columns.len()]].concat());
            }
            for variant in order(record, cell) {
                let name = format!("{indent}{}", record.plan.variants[variant].name);
                table.rows.push([vec![name], row(record, cell, variant, metric).into()].concat());
            }
        }
    }
    Some(table)
}

fn row(record: &Record, cell: &Cell, variant: usize, metric: &Metric) -> [String; 5] {
    let mean = quantity(cell.summary(variant, metric).mean, metric.unit);
    if variant == 0 || !cell.has(variant) {
        let is_valid = cell.recorded().variants[variant].faults.is_empty();
        let word = if !is_valid {
            "invalid"
        } else if variant == 0 {
            "baseline"
        } else {
            ""
        };
        return [mean, String::new(), String::new(), word.into(), String::new()];
    }
    let comparison = cell.compare(variant, metric);
    let (ratio, interval) = number::ratio(comparison.ratio, comparison.interval);
    let is_judged = comparison.primary || comparison.gated_loss.is_some();
    let mut verdict = if is_judged { answer::verdict(&comparison) } else { String::new() };
    if record.plan.chain && comparison.baseline + 1 != variant {
        verdict += &format!(" (against {})", record.plan.variants[comparison.baseline].name);
    }
    [mean, ratio, interval, verdict, comparison.gate_result().map_or("", metrics::gate_word).into()]
}

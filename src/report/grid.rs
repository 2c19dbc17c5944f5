//! A suite that was swept over one key, with its tests down and the key's values across.

use super::document::Align::{Left, Right};
use super::document::Table;
use super::group::CellGroup;
use super::number::{self, quantity};
use super::{answer, metrics};
use crate::analysis::Cell;
use crate::units::Metric;

/// More columns than this would not fit the width, so the rest go to another table.
const MOST_ACROSS: usize = 3;

/// The cells of each point, if the group has several points that all have the same several phases.
pub fn columns<'a>(group: &'a CellGroup) -> Option<Vec<&'a [Cell<'a>]>> {
    let columns: Vec<&[Cell]> = group.cells.chunk_by(|a, b| a.index == b.index).collect();
    let is_alike = |column: &&[Cell]| {
        column[0].point().phases == columns[0][0].point().phases
            && column.iter().zip(columns[0]).all(|(cell, first)| cell.judged_metrics() == first.judged_metrics())
    };
    (columns.len() > 1 && columns[0].len() > 1 && columns.iter().all(is_alike)).then_some(columns)
}

pub fn tables(group: &CellGroup) -> Option<Vec<Table>> {
    Some(columns(group)?.chunks(MOST_ACROSS).map(|columns| table(group, columns)).collect())
}

fn table(group: &CellGroup, columns: &[&[Cell]]) -> Table {
    let title = group.title(group.primary.map(|metric| metric.name.as_str()));
    let variants = &group.record.plan.variants;
    let across = columns.iter().map(|column| (column[0].point().label.as_str(), Right));
    let mut table = Table::new([(title.as_str(), Left)].into_iter().chain(across));
    for (phase, first) in columns[0].iter().enumerate() {
        let mut row = |label: String, of: &dyn Fn(&Cell) -> String| {
            table.rows.push([label].into_iter().chain(columns.iter().map(|column| of(&column[phase]))).collect());
        };
        let metric = group.primary.map_or(format!(", {}", first.primary().name), |_| String::new());
        row(format!("{}{metric}", first.phase().unwrap_or_default()), &|_| String::new());
        for (index, variant) in variants.iter().enumerate() {
            row(format!("  {}", variant.name), &|cell| {
                quantity(cell.summary(index, cell.primary()).mean, cell.primary().unit)
            });
        }
        for (index, variant) in variants.iter().enumerate().skip(1) {
            let of = if variants.len() > 2 { format!(" of {}", variant.name) } else { String::new() };
            let ratio = |cell: &Cell, metric: &Metric| {
                let comparison = cell.compare(index, metric);
                let (ratio, interval) = number::ratio(comparison.ratio, comparison.interval);
                format!("{ratio} {interval}").trim_end().to_owned()
            };
            row(format!("  ratio{of}"), &|cell| ratio(cell, cell.primary()));
            let verdict = |cell: &Cell, metric: &Metric| {
                let comparison = cell.compare(index, metric);
                let gate = comparison.gate_result().map(|gate| format!(", gate {}", metrics::gate_word(gate)));
                answer::brief_verdict(&comparison) + &gate.unwrap_or_default()
            };
            row("  verdict".into(), &|cell| verdict(cell, cell.primary()));
            if let Some(burst) = first.burst() {
                row("  ratio in the burst".into(), &|cell| ratio(cell, burst));
            }
            for gated in first.gated_metrics() {
                row(format!("  ratio{of} in {}", first.label(gated)), &|cell| ratio(cell, gated));
                row("  verdict".into(), &|cell| verdict(cell, gated));
            }
        }
    }
    table
}

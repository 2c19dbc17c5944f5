//! The rate over time as a line of text, for the cells in which it is not flat.

use super::document::Align::{Left, Right};
use super::document::Table;
use super::number::quantity;
use super::why::title;
use crate::analysis::Cell;
use crate::record::{Record, Timeline};
use crate::units::Unit;

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const MOST_BARS: f64 = 36.0;
/// A report draws this many cells, unless it is asked for all.
const MOST_DRAWN: usize = 4;

/// The rates in the stretches of about `step` seconds that fill the time from `start` to `end`.
fn rates(timeline: &Timeline, start: f64, end: f64, step: f64) -> Vec<f64> {
    let count = ((end - start) / step).round() as usize;
    let at = |index: usize| start + (end - start) * index as f64 / count as f64;
    (0..count).map(|index| timeline.rate(at(index)..at(index + 1)).unwrap_or(0.0)).collect()
}

/// A typical trial of each variant, all on the same scales.
fn table(record: &Record, cell: &Cell) -> Table {
    let typical = |variant| cell.typical_timeline(variant).map(|own| (variant, own, cell.telling_part(variant, own)));
    let trials: Vec<_> = (0..record.plan.variants.len()).filter_map(typical).collect();
    let steps = trials.iter().map(|(_, timeline, span)| timeline.interval.max((span.end - span.start) / MOST_BARS));
    let step = steps.fold(0.0, f64::max);
    let parts = trials.iter().map(|(_, timeline, span)| {
        [
            rates(timeline, span.start, timeline.measured_from, step),
            rates(timeline, timeline.measured_from, span.end, step),
        ]
    });
    let parts: Vec<[Vec<f64>; 2]> = parts.collect();
    let highest = parts.iter().flatten().flatten().copied().fold(0.0, f64::max);
    let bar = |rate: &f64| BARS[((rate / highest * BARS.len() as f64) as usize).min(BARS.len() - 1)];

    let name = if record.plan.cells() > 1 { format!("{}, ", title(cell)) } else { String::new() };
    let heading = format!("{name}rate in each {}", quantity(Some(step), Unit::Seconds));
    let columns = [(heading.as_str(), Left), ("warm-up", Right), ("measured", Left), ("least", Right), ("most", Right)];
    let mut table = Table::new(columns);
    for ((variant, timeline, _), parts) in trials.iter().zip(&parts) {
        let [warm_up, measured] = parts.each_ref().map(|rates| rates.iter().map(bar).collect());
        let [least, most] =
            [f64::min, f64::max].map(|pick| quantity(parts.iter().flatten().copied().reduce(pick), timeline.unit));
        table.rows.push(vec![record.plan.variants[*variant].name.clone(), warm_up, measured, least, most]);
    }
    table.compact()
}

/// A table for each cell in which some variant's rate is not flat.
pub fn tables(record: &Record, all: bool) -> Vec<Table> {
    let is_uneven = |cell: &Cell| (0..record.plan.variants.len()).any(|variant| cell.is_uneven(variant));
    let cells = Cell::all(record).filter(is_uneven);
    let drawn = cells.take(if all { usize::MAX } else { MOST_DRAWN }).map(|cell| table(record, &cell));
    drawn.filter(|table| !table.rows.is_empty()).collect()
}

//! Finds the stalls in which a tool could not report. Its next report then averages over the whole gap.

use std::ops::Range;

use super::Stretch;

/// A report is late if it covers this many intervals.
pub const LATE: f64 = 1.5;
/// The work before a stall may be this many times that of a neighbouring interval.
const ROOM: f64 = 1.25;

/// Moves the work of each late report to its start, and leaves the rest of its time empty. A report with more work than
/// one interval holds at its neighbours' rate is not of a stall, and stays as it is. The first such one is returned.
pub fn place_stalls(series: &mut [Stretch], interval: f64) -> Option<Range<f64>> {
    let rates = Vec::from_iter(series.iter().map(Stretch::rate));
    let mut unexplained = None;
    for (index, stretch) in series.iter_mut().enumerate().filter(|(_, own)| own.seconds() > LATE * interval) {
        let neighbours = [index.wrapping_sub(1), index + 1].into_iter().filter_map(|place| rates.get(place));
        let pace = neighbours.copied().fold(0.0, f64::max);
        if stretch.done.work > ROOM * pace * interval {
            unexplained.get_or_insert(stretch.span.clone());
        } else if stretch.done.work > 0.0 {
            stretch.span.end = stretch.span.start + (stretch.done.work / pace).clamp(interval / 100.0, interval);
        }
    }
    unexplained
}

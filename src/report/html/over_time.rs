//! Plots of a typical trial's rate and latency over time, with its warm-up and its marks.

use maud::{Markup, html};

use super::plot::{self, Axis, MarkRow, Plot};
use crate::analysis::Cell;
use crate::record::{Record, Slot, Timeline};
use crate::units::Unit;

/// A timeline with fewer intervals has no shape, and one with more would be a blur.
const LEAST_INTERVALS: usize = 4;
const MOST_DRAWN_INTERVALS: usize = 128;
/// There are only this many colours to tell variants apart.
const MOST_LINES: usize = 6;
const MOST_ROWS_OF_MARKS: usize = 8;

type Trials = Vec<(usize, Timeline)>;

/// Whether the cell's timelines say anything that its other plots do not. Those of reads are usually flat.
pub fn is_worth_plotting(record: &Record, cell: &Cell) -> bool {
    (0..record.plan.variants.len()).any(|variant| {
        let is_telling = |timeline: &Timeline| {
            let is_of_writes = !cell.counted(variant).steadiness.is_empty();
            is_of_writes || record.plan.is_imported() || !timeline.marks.is_empty() || cell.is_uneven(variant)
        };
        cell.typical_timeline(variant).is_some_and(|own| own.slots.len() >= LEAST_INTERVALS && is_telling(own))
    })
}

/// A value for the middle of each interval. Warm-ups differ in length, so time counts from the end of the warm-up.
fn points(timeline: &Timeline, value: impl Fn(&Slot, f64) -> Option<f64>) -> Vec<(f64, f64)> {
    let point = |(index, slot)| {
        let span = timeline.span_of(index);
        // The rate in a sliver at the end would be mostly chance.
        let seconds = Some(span.end - span.start).filter(|seconds| *seconds >= timeline.interval / 2.0)?;
        Some((span.start.midpoint(span.end) - timeline.measured_from, value(slot, seconds)?))
    };
    timeline.slots.iter().enumerate().filter_map(point).collect()
}

/// A row for each kind of mark that each trial has.
fn mark_rows(record: &Record, trials: &Trials) -> Vec<MarkRow> {
    let mut rows = Vec::new();
    for (variant, timeline) in trials {
        let mut names: Vec<&str> = timeline.marks.iter().map(|mark| mark.name.as_str()).collect();
        names.sort_unstable();
        names.dedup();
        for name in names.into_iter().take(MOST_ROWS_OF_MARKS) {
            let marks = timeline.marks.iter().filter(|mark| mark.name == name);
            rows.push(MarkRow {
                variant: *variant,
                label: format!("{name}: {}", record.plan.variants[*variant].name),
                spans: marks.map(|mark| [mark.start, mark.end].map(|time| time - timeline.measured_from)).collect(),
            });
        }
    }
    rows.truncate(MOST_ROWS_OF_MARKS);
    rows
}

/// An empty plot that has the trials' times across, their warm-up shaded, and their marks under it.
fn frame(record: &Record, trials: &Trials, up: Axis) -> Plot {
    let ends = || trials.iter().flat_map(|(_, own)| [-own.measured_from, own.seconds - own.measured_from]);
    let mut plot = Plot::new(Axis::across(ends(), false), up);
    let start = ends().fold(0.0, f64::min);
    if start < 0.0 {
        plot.shade([start, 0.0], "warm-up");
    }
    plot.rows = mark_rows(record, trials);
    plot
}

fn finish(record: &Record, plot: Plot, title: &str, unit: Unit) -> Markup {
    let label = |seconds: f64| (seconds, format!("{} s", (seconds * 1e6).round() / 1e6 + 0.0));
    let ticks = [plot.x.round_values(Unit::Seconds).into_iter().map(label).collect(), plot.y.ticks(unit)];
    plot.finish(title, ticks, Some(record))
}

fn rate(record: &Record, trials: &Trials) -> Option<Markup> {
    let unit = trials.first()?.1.unit;
    let line = |timeline| points(timeline, |slot, seconds| Some(slot.work / seconds));
    let rates = trials.iter().flat_map(|(_, timeline)| line(timeline)).map(|(_, rate)| rate);
    let mut plot = frame(record, trials, Axis::up(rates.chain([0.0]), false));
    trials.iter().for_each(|(variant, timeline)| plot.line(*variant, line(timeline)));
    Some(finish(record, plot, "Rate over time, in a typical trial", unit))
}

fn latency(record: &Record, trials: &Trials) -> Option<Markup> {
    let mean = |timeline| points(timeline, |slot, _| slot.mean_latency().filter(|mean| *mean > 0.0));
    let longest = |timeline| points(timeline, |slot, _| Some(slot.longest).filter(|longest| *longest > 0.0));
    let has_mean = trials.iter().any(|(_, timeline)| !mean(timeline).is_empty());
    let has_longest = trials.iter().any(|(_, timeline)| !longest(timeline).is_empty());
    let title = match (has_mean, has_longest) {
        (true, true) => "Latency over time: the mean, and faintly the longest",
        (true, false) => "Latency over time: the mean",
        (false, true) => "Latency over time: the longest",
        (false, false) => return None,
    };
    let all = trials.iter().flat_map(|(_, timeline)| [mean(timeline), longest(timeline)].concat());
    let mut plot = frame(record, trials, Axis::up(all.map(|(_, seconds)| seconds), true));
    for (variant, timeline) in trials {
        let class = format!("{} {}", if has_mean { "faint" } else { "line" }, plot::class(*variant));
        plot.path(&class, [longest(timeline)].into_iter().filter(|points| !points.is_empty()));
    }
    trials.iter().for_each(|(variant, timeline)| plot.line(*variant, mean(timeline)));
    Some(finish(record, plot, title, Unit::Seconds))
}

pub fn render(record: &Record, cell: &Cell) -> Markup {
    let typical = |variant| Some((variant, cell.typical_timeline(variant)?.clone()));
    let mut trials: Trials = (0..record.plan.variants.len()).filter_map(typical).take(MOST_LINES).collect();
    // A longer interval hides short dips, so all the lines get about the same one.
    let longest = trials.iter().map(|(_, timeline)| timeline.seconds).fold(0.0, f64::max);
    for (_, timeline) in &mut trials {
        while timeline.interval * (MOST_DRAWN_INTERVALS as f64) < longest && timeline.slots.len() > LEAST_INTERVALS {
            timeline.coarsen();
        }
    }
    html! { @for plot in [rate(record, &trials), latency(record, &trials)].into_iter().flatten() { (plot) } }
}

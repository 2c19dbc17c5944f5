//! One cell's part of the page: its samples, its latencies, and why it differs.

use maud::{Markup, html};
use statrs::statistics::{Data, OrderStatistics};

use super::plot::{self, Axis, Plot};
use super::{flame, table};
use crate::analysis::{Cell, Comparison, change};
use crate::record::{Latency, Record};
use crate::report::document::Align::{Left, Right};
use crate::report::document::Table;
use crate::report::{answer, number, printable, why};
use crate::units::Unit;

/// More points than this would only hide each other. A longer series is thinned to the extremes of each stretch.
const MOST_POINTS: usize = 600;
const BINS: usize = 40;
/// The latency's tail is drawn in steps of this many nines, where p99 has two nines and p99.9 has three.
const TAIL_STEP: f64 = 0.2;

type Points = Vec<(f64, f64)>;

fn thinned(points: Points) -> Points {
    let extremes = |stretch: &[(f64, f64)]| {
        let by_value = |a: &&(f64, f64), b: &&(f64, f64)| a.1.total_cmp(&b.1);
        let mut both: Points =
            stretch.iter().min_by(by_value).into_iter().chain(stretch.iter().max_by(by_value)).copied().collect();
        both.sort_by(|a, b| a.0.total_cmp(&b.0));
        both
    };
    if points.len() <= MOST_POINTS {
        points
    } else {
        points.chunks(points.len().div_ceil(MOST_POINTS / 2)).flat_map(extremes).collect()
    }
}

/// Each variant's values of the primary metric, by the round's place among the cell's rounds.
fn samples(cell: &Cell) -> Vec<Points> {
    let rounds = &cell.recorded().noise;
    let variant = |variant: usize| {
        let values = cell.by_round(cell.shown(variant), cell.primary());
        let place = |index: usize, round: &u32| {
            rounds.binary_search_by_key(round, |(own, _)| *own).unwrap_or(index) as f64 + 1.0
        };
        values.iter().enumerate().map(|(index, (round, value))| (place(index, round), *value)).collect()
    };
    (0..cell.recorded().variants.len()).map(variant).collect()
}

fn boxes(record: &Record, cell: &Cell, samples: &[Points]) -> Markup {
    let values = samples.iter().flatten().map(|(_, value)| *value);
    let mut plot = Plot::new(Axis::across([-0.5, samples.len() as f64 - 0.5], false), Axis::up(values, false));
    for (variant, points) in samples.iter().enumerate().filter(|(_, points)| !points.is_empty()) {
        let x = variant as f64;
        let mut data = Data::new(Vec::from_iter(points.iter().map(|(_, value)| *value)));
        let [least, lower, median, upper, most] = [0.0, 0.25, 0.5, 0.75, 1.0].map(|share| data.quantile(share));
        let left = x - 0.25;
        let right = x + 0.25;
        let outline = vec![(left, lower), (right, lower), (right, upper), (left, upper), (left, lower)];
        let strokes =
            [outline, vec![(left, median), (right, median)], vec![(x, least), (x, lower)], vec![(x, upper), (x, most)]];
        plot.path(&format!("box {}", plot::class(variant)), strokes);
        // Each dot is moved sideways by a multiple of the golden ratio, which spreads neighbouring dots evenly.
        plot.dots(
            variant,
            thinned(points.clone())
                .into_iter()
                .map(|(place, value)| (x + ((place * 0.618).fract() - 0.5) * 0.4, value)),
        );
    }
    let names = record.plan.variants.iter().zip(0..).map(|(variant, x)| (f64::from(x), variant.name.clone()));
    let ticks = [names.step_by(samples.len().div_ceil(7)).collect(), plot.y.ticks(cell.primary().unit)];
    plot.finish(&format!("{}: quartiles and each sample", cell.primary().name), ticks, None)
}

fn rounds(record: &Record, cell: &Cell, samples: &[Points]) -> Markup {
    let all = || samples.iter().flatten();
    let mut plot = Plot::new(Axis::across(all().map(|(x, _)| *x), false), Axis::up(all().map(|(_, y)| *y), false));
    let disturbed = cell.recorded().noise.iter().zip(1..).filter(|((_, noise), _)| noise.disturbed);
    let bands: Vec<Points> = disturbed.map(|(_, x)| vec![(f64::from(x), f64::MIN), (f64::from(x), f64::MAX)]).collect();
    let marked = if bands.is_empty() { "" } else { "; shaded ones were disturbed" };
    plot.path("disturbed", bands);
    samples.iter().enumerate().for_each(|(variant, points)| plot.line(variant, thinned(points.clone())));
    let whole = plot.x.round_values(Unit::Plain).into_iter().filter(|value| value.fract() == 0.0);
    let ticks =
        [whole.map(|value| (value, number::grouped(value as u64))).collect(), plot.y.ticks(cell.primary().unit)];
    let noun = if record.plan.is_imported() { "Runs" } else { "Rounds" };
    plot.finish(&format!("{noun} in order{marked}"), ticks, Some(record))
}

fn density(record: &Record, kind: &str, latencies: &[(usize, &Latency)]) -> Markup {
    let ends = || {
        latencies
            .iter()
            .flat_map(|(_, latency)| [latency.quantile(0.001).max(1e-9) / 1.1, latency.quantile(0.999).max(1e-9) * 1.1])
    };
    let low = ends().fold(f64::MAX, f64::min);
    let high = ends().fold(0.0, f64::max);
    let shares = |latency: &Latency| {
        let mut bins = [0.0; BINS];
        for (seconds, count) in latency.buckets().filter(|(seconds, _)| (low..high).contains(seconds)) {
            bins[(((seconds / low).log(high / low) * BINS as f64) as usize).min(BINS - 1)] +=
                count as f64 * 100.0 / latency.count() as f64;
        }
        Vec::from_iter(
            bins.into_iter()
                .zip(0..)
                .map(|(share, bin)| (low * (high / low).powf((f64::from(bin) + 0.5) / BINS as f64), share)),
        )
    };
    let lines: Vec<(usize, Points)> = latencies.iter().map(|(variant, latency)| (*variant, shares(latency))).collect();
    let mut plot = Plot::new(
        Axis::across(ends(), true),
        Axis::up(lines.iter().flat_map(|(_, line)| line).map(|(_, y)| *y), false),
    );
    lines.into_iter().for_each(|(variant, line)| plot.line(variant, line));
    let up = plot.y.round_values(Unit::Plain).into_iter().map(|share| (share, format!("{share:.0}%"))).collect();
    let ticks = [plot.x.ticks(Unit::Seconds), up];
    plot.finish(&format!("{kind} latency: density"), ticks, Some(record))
}

fn tail(record: &Record, kind: &str, latencies: &[(usize, &Latency)]) -> Markup {
    let line = |latency: &Latency| {
        let first = 2f64.log10();
        let last = (latency.count() as f64).log10();
        let nines = (0..).map(|step| first + f64::from(step) * TAIL_STEP).take_while(|nines| *nines < last);
        Vec::from_iter(
            nines
                .map(|nines| (nines, latency.quantile(1.0 - 0.1f64.powf(nines))))
                .chain([(last.max(first), latency.quantile(1.0))]),
        )
    };
    let lines: Vec<(usize, Points)> = latencies.iter().map(|(variant, latency)| (*variant, line(latency))).collect();
    let all = || lines.iter().flat_map(|(_, line)| line);
    let most = all().map(|(x, _)| *x).fold(0.0, f64::max);
    let mut plot = Plot::new(Axis::across(all().map(|(x, _)| *x), false), Axis::up(all().map(|(_, y)| *y), true));
    lines.iter().for_each(|(variant, line)| plot.line(*variant, line.clone()));
    let named = (1..=most as usize).map(|nines| {
        (nines as f64, format!("p{:.*}", nines.saturating_sub(2), 100.0 - 100.0 * 0.1f64.powi(nines as i32)))
    });
    let ticks = [
        [(2f64.log10(), "p50".into())].into_iter().chain(named.step_by((most as usize).div_ceil(5).max(1))).collect(),
        plot.y.ticks(Unit::Seconds),
    ];
    plot.finish(&format!("{kind} latency: tail"), ticks, Some(record))
}

fn explanation(record: &Record, cell: &Cell, comparison: &Comparison) -> Markup {
    let names = [comparison.baseline, comparison.candidate].map(|variant| record.plan.variants[variant].name.as_str());
    let sided = |title: &str, last: &str, rows: Vec<(String, [f64; 2], Unit, String)>| {
        let mut own = Table::new([(title, Left), (names[0], Right), (names[1], Right), (last, Right)]);
        let row = |(name, [one, other], unit, last): (String, [f64; 2], Unit, String)| {
            vec![name, why::amount(one, unit), why::amount(other, unit), last]
        };
        own.rows.extend(rows.into_iter().map(row));
        html! { @if !own.rows.is_empty() { (table(&own.compact())) } }
    };
    let timed = |name: String, times: [f64; 2]| (name, times, Unit::Seconds, why::signed(change(times)));
    let clues = cell
        .clues(comparison)
        .into_iter()
        .map(|own| (why::counter(cell, &own), own.means, own.unit, format!("{:.0}%", own.share * 100.0)));
    let counters = cell
        .movements(comparison)
        .into_iter()
        .map(|own| (why::counter(cell, &own), own.means, own.unit, String::new()));
    let observed = cell.observed(comparison).into_iter().map(|(metric, both)| {
        (metric.name.clone(), both.map(|own| own.unwrap_or(f64::NAN)), metric.unit, String::new())
    });
    let per = cell.unit_of_work().unwrap_or_default();
    let others: Vec<_> = counters.collect();
    html! {
        (sided("clue", "can account for", clues.collect()))
        @if let Some(breakdown) = cell.breakdown(comparison) {
            @let states = breakdown.parts.iter().map(|part| (why::spent(part.spent).to_owned(), part.times.map(f64::abs), Unit::Seconds, why::uncertain(part)));
            @let rest = ("unexplained".to_owned(), [f64::NAN; 2], Unit::Seconds, why::signed(breakdown.unexplained()));
            (sided(&format!("time per {per}"), "change", states.chain([rest, timed("in all".into(), breakdown.times)]).collect()))
            (sided(&format!("function, per {per}"), "change", breakdown.functions().iter().map(|own| timed(why::function(own).trim_end_matches(',').into(), own.times)).collect()))
            (flame::render(&breakdown, names).unwrap_or_default())
        }
        @if !others.is_empty() { details { summary { "Every counter" } (sided("counter", "", others)) (sided("observed in one round", "", observed.collect())) } }
    }
}

/// `over_time` holds the plots of the cell's timelines, if it is to have any.
pub fn render(record: &Record, cell: &Cell, over_time: Markup, is_open: bool) -> Markup {
    let samples = samples(cell);
    let verdicts: Vec<Comparison> = cell.verdicts().collect();
    let latencies = |kind: &str| {
        let own = |variant: usize| {
            cell.shown(variant).latencies.iter().find(|(own, latency)| own == kind && latency.count() > 0)
        };
        Vec::from_iter((0..samples.len()).filter_map(|variant| Some((variant, &own(variant)?.1))))
    };
    html! {
        details open[is_open] {
            summary {
                (printable(&why::title(cell)))
                @if let [only] = &verdicts[..] { span.quiet { " " (number::ratio(only.ratio, only.interval).0) " " (answer::word(only.verdict)) } }
            }
            div.plots {
                @if samples.iter().any(|points| !points.is_empty()) { (boxes(record, cell, &samples)) }
                @if samples.iter().any(|points| points.len() > 1) { (rounds(record, cell, &samples)) }
                (over_time)
                @for kind in cell.operations() { (density(record, kind, &latencies(kind))) (tail(record, kind, &latencies(kind))) }
            }
            @for (planned, own) in verdicts.iter().filter_map(|own| cell.explained(own)) { (explanation(record, &planned, &own)) }
        }
    }
}

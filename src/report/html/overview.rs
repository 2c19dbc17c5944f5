//! The plots of a whole experiment: every ratio on one chart, and sweeps and many variants as lines.

use maud::{Markup, html};

use super::plot::{self, Axis, Plot, clip};
use crate::analysis::{Cell, Comparison, Verdict};
use crate::record::Record;
use crate::report::{answer, number, printable, ranking, why};
use crate::units::Unit;

const WIDTH: f64 = 560.0;
const ROW: f64 = 34.0;
const HEAD: f64 = 44.0;
/// One wide interval must not squeeze all the others, so the axis reaches at most this factor past the ratios.
const REACH: f64 = 1.5;
const MOST_TICKS: usize = 8;
const MOST_NAMES: usize = 6;
const MOST_TRENDS: usize = 48;

/// Shapes and words tell the verdicts apart, as well as colours.
fn shape(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Better => "m0-6 6 10h-12z",
        Verdict::Worse => "m0 6 6-10h-12z",
        Verdict::Same => "m-4-4h8v8h-8z",
        _ => "m0-5 5 5-5 5-5-5z",
    }
}

pub fn ratios(record: &Record, cells: &[Cell]) -> Markup {
    let rows: Vec<(&Cell, Comparison)> =
        cells.iter().flat_map(|cell| cell.judged().map(move |own| (cell, own))).collect();
    let ends = |own: &Comparison| own.interval.map(|interval| [interval.low().exp(), interval.high().exp()]);
    let margins = [1.0 - record.plan.margin, 1.0 + record.plan.margin];
    let reach = rows.iter().flat_map(|(_, own)| {
        own.ratio
            .filter(|ratio| *ratio > 0.0)
            .into_iter()
            .flat_map(|ratio| ends(own).unwrap_or([ratio; 2]).map(|end| end.clamp(ratio / REACH, ratio * REACH)))
    });
    let axis = Axis::over(reach.chain(margins), true, [8.0, WIDTH - 180.0]);
    let bottom = HEAD + rows.len() as f64 * ROW;
    let row = |index: usize, (cell, own): &(&Cell, Comparison)| {
        let y = HEAD + index as f64 * ROW + 25.0;
        let verdict = answer::word(own.verdict);
        let (ratio, interval) = number::ratio(own.ratio, own.interval);
        let whose = if record.plan.variants.len() > 2 {
            format!("{}: ", record.plan.variants[own.candidate].name)
        } else {
            String::new()
        };
        let label = format!("{whose}{}, {}", why::title(cell), cell.label(&own.metric));
        html! {
            g class=(verdict) {
                title { (printable(&label)) }
                text.label x="8" y=(y - 11.0) { (clip(&label, WIDTH - 16.0)) }
                @if let Some([low, high]) = ends(own) { path.bar d={ "M" (axis.at(low)) " " (y) "H" (axis.at(high)) } {} }
                @if let Some(ratio) = own.ratio.filter(|ratio| *ratio > 0.0) { path.mark d={ "M" (axis.at(ratio)) " " (y) (shape(own.verdict)) } {} }
                text x=(WIDTH - 170.0) y=(y + 4.0) { (ratio) " " (interval) " " tspan.word { (verdict) } }
            }
        }
    };
    let ticks = axis.round_values(Unit::Plain);
    let body = html! {
        rect.band x=(axis.at(margins[0])) y=(HEAD) width=((axis.at(margins[1]) - axis.at(margins[0])).max(1.0).round()) height=(bottom - HEAD) {}
        @for tick in &ticks {
            path.grid d={ "M" (axis.at(*tick)) " " (HEAD) "V" (bottom) } {}
            text.middle x=(axis.at(*tick).max(14.0)) y=(HEAD - 5.0) { ((tick * 1e6).round() / 1e6) }
        }
        path.axis d={ "M" (axis.at(1.0)) " " (HEAD) "V" (bottom) } {}
        @for (index, own) in rows.iter().enumerate() { (row(index, own)) }
    };
    let first = &record.plan.variants[0].name;
    let title =
        format!("Ratio to {}; the band is the margin", if record.plan.chain { "the one before" } else { first });
    html! { @if !rows.is_empty() { div.ratios { (plot::figure(&title, [WIDTH, bottom + 6.0], body)) } } }
}

/// What the cells of one sweep share: the workload, the phase, the label without its last key, and that key's name.
type Sweep<'a> = (&'a str, Option<&'a str>, &'a str, &'a str);

/// The sweep that a cell is in, and its value there.
fn place<'a>(cell: &Cell<'a>) -> Option<(Sweep<'a>, &'a str)> {
    let (before, value) = cell.point().label.rsplit_once('=')?;
    let (rest, key) = before.rsplit_once(' ').unwrap_or(("", before));
    Some(((&cell.point().workload, cell.phase(), rest, key), value))
}

pub fn sweeps(record: &Record, cells: &[Cell]) -> Vec<Markup> {
    let mut groups: Vec<(_, Vec<(&Cell, &str)>)> = Vec::new();
    for (cell, (sweep, value)) in cells.iter().filter_map(|cell| Some((cell, place(cell)?))) {
        match groups.iter_mut().find(|(own, members)| *own == sweep && members[0].0.primary() == cell.primary()) {
            Some((_, members)) => members.push((cell, value)),
            None => groups.push((sweep, vec![(cell, value)])),
        }
    }
    let draw = |((workload, phase, rest, key), members): &(Sweep, Vec<(&Cell, &str)>)| {
        let metric = members[0].0.primary();
        let variants = 0..record.plan.variants.len();
        let means = |variant| {
            Vec::from_iter(
                members
                    .iter()
                    .zip(0..)
                    .filter_map(|((cell, _), x)| Some((f64::from(x), cell.summary(variant, metric).mean?))),
            )
        };
        let tops = variants.clone().flat_map(means).map(|(_, mean)| mean * 1.05);
        let mut plot =
            Plot::new(Axis::across([0.0, members.len() as f64 - 1.0], false), Axis::up(tops.chain([0.0]), false));
        for variant in variants {
            let intervals = members
                .iter()
                .zip(0..)
                .filter_map(|((cell, _), x)| Some((f64::from(x), cell.mean_interval(variant, metric)?)));
            plot.path(
                &format!("box {}", plot::class(variant)),
                intervals.map(|(x, own)| vec![(x, own.low().exp()), (x, own.high().exp())]),
            );
            plot.line(variant, means(variant));
            plot.dots(variant, means(variant));
        }
        let across = members
            .iter()
            .zip(0..)
            .map(|((_, value), x)| (f64::from(x), (*value).to_owned()))
            .step_by(members.len().div_ceil(MOST_TICKS));
        let name = [*workload, phase.unwrap_or_default(), rest].join(" ");
        let ticks = [across.collect(), plot.y.ticks(metric.unit)];
        plot.finish(
            &format!("{}: {} by {key}", name.split_whitespace().collect::<Vec<_>>().join(" "), metric.name),
            ticks,
            Some(record),
        )
    };
    groups.iter().filter(|(_, members)| members.len() > 1).map(draw).collect()
}

/// For each cell, every variant's mean with its interval, in the order of the table.
pub fn trends(record: &Record, cells: &[Cell]) -> Vec<Markup> {
    let draw = |cell: &Cell| {
        let metric = cell.primary();
        let order = ranking::order(record, cell);
        let places = || order.iter().copied().zip((0..).map(f64::from));
        let means = Vec::from_iter(places().filter_map(|(variant, x)| Some((x, cell.summary(variant, metric).mean?))));
        let tops = means.iter().map(|(_, mean)| mean * 1.05);
        let mut plot =
            Plot::new(Axis::across([0.0, order.len() as f64 - 1.0], false), Axis::up(tops.chain([0.0]), false));
        let intervals = places().filter_map(|(variant, x)| Some((x, cell.mean_interval(variant, metric)?)));
        plot.path("box v0", intervals.map(|(x, own)| vec![(x, own.low().exp()), (x, own.high().exp())]));
        if ranking::is_series(record) {
            plot.line(0, means.clone());
        }
        plot.dots(0, means);
        let step = order.len().div_ceil(MOST_NAMES).max(1);
        let name = |(variant, x): (usize, f64)| {
            (x, clip(&record.plan.variants[variant].name, plot::WIDTH / MOST_NAMES as f64))
        };
        let ticks = [places().step_by(step).map(name).collect(), plot.y.ticks(metric.unit)];
        plot.finish(&format!("{}: {} by variant", why::title(cell), cell.label(metric)), ticks, None)
    };
    let has_many = record.plan.variants.len() >= ranking::LEAST_VARIANTS;
    cells.iter().filter(|_| has_many).take(MOST_TRENDS).map(draw).collect()
}

//! Whether the two ends differ, and which cell and metrics the search is to follow.

use super::finding::Conclusion;
use super::followed::FollowedCell;
use super::judge::{LEAST_ROUNDS, Rounds};
use crate::analysis::{self, Cell, Comparison, Gate, Standing, Verdict, log_of_loss};
use crate::record::Record;
use crate::runner::Certainty;
use crate::units::{Metric, Role};

/// The level is strict because the ends are tested many times, and a search that follows noise wastes many builds.
const ALPHA: f64 = 0.001;

/// The comparisons that the search is asked about: those that are named or gated, or else the primary one.
fn asked(record: &Record, cell: Cell) -> Vec<Comparison> {
    let has_names = record.plan.metric_names().next().is_some();
    cell.judged().filter(|own| !has_names || own.gated_loss.is_some() || cell.is_named(&own.metric)).collect()
}

fn verdicts(record: &Record) -> Vec<Comparison> {
    Cell::all(record).flat_map(|cell| asked(record, cell)).collect()
}

/// How clearly a metric is worse by more than its gate, or else the margin, if deferred work could not clear it.
fn clarity(record: &Record, cell: &Cell, comparison: &Comparison, is_gain: bool) -> Option<f64> {
    if comparison.verdict == Verdict::Invalid || comparison.awaits_steady_state {
        return None;
    }
    if comparison.primary && comparison.objection.is_some() {
        return None;
    }
    let alpha = ALPHA / (record.plan.family() + record.plan.gated_family()) as f64;
    let loss = Rounds::of(cell, &comparison.metric, is_gain).logarithms().loss(alpha)?;
    let gate = comparison.gated_loss.map(|loss| log_of_loss(loss, comparison.metric.better).abs());
    let least = gate.unwrap_or(record.plan.margin.ln_1p());
    (loss.low() > 0.0 && loss.centre > least).then_some(loss.centre / loss.half_width)
}

/// The cell to follow: one that has lost, or else one that has gained, if none can have lost and no gate asks for a loss.
pub fn target(record: &Record) -> Option<FollowedCell> {
    let may_be_gain = || record.plan.gates.is_empty() && answer(record) == Conclusion::EndsAreBetter;
    clearest(record, false).or_else(|| may_be_gain().then(|| clearest(record, true))?)
}

/// The cell that is most clearly worse, with each metric that it has lost; or the same for a gain.
fn clearest(record: &Record, is_gain: bool) -> Option<FollowedCell> {
    let target = |cell: Cell| {
        let lost = |own: Comparison| {
            // Each experiment decides anew whether own time stands in for wall time.
            let is_stand_in = own.primary && !cell.is_named(&own.metric);
            let name = if is_stand_in { &cell.planned().primary.name } else { &own.metric.name };
            Some((clarity(record, &cell, &own, is_gain)?, name.clone()))
        };
        let mut lost = Vec::from_iter(asked(record, cell).into_iter().filter_map(lost));
        lost.sort_by(|a, b| b.0.total_cmp(&a.0));
        let clearest = lost.first()?.0;
        let metrics = lost.into_iter().map(|(_, name)| name).collect();
        Some((clearest, FollowedCell { point: cell.index, phase: cell.phase().map(Into::into), metrics, is_gain }))
    };
    Cell::all(record).filter_map(target).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, target)| target)
}

fn has_passed(comparison: &Comparison) -> bool {
    comparison.gate_result() == Some(Gate::Clear)
}

/// A metric is finished when `run` would stop measuring it, or sooner if it is plainly better.
fn is_finished(record: &Record, cell: &Cell, comparison: &Comparison) -> bool {
    let is_done = || analysis::standing(record, cell.index) == Standing::Done;
    match comparison.verdict {
        Verdict::Invalid => true,
        Verdict::Better if comparison.interval.is_some_and(|interval| interval.p < ALPHA / 10.0) => true,
        Verdict::Better | Verdict::Same => is_done(),
        Verdict::Worse | Verdict::Unknown => (has_passed(comparison) || comparison.objection.is_some()) && is_done(),
    }
}

pub fn certainty(record: &Record) -> Certainty {
    let all_are_finished = |cell: Cell| asked(record, cell).iter().all(|own| is_finished(record, &cell, own));
    // Every metric that the followed cell has lost must be found, since an earlier commit may have lost the less clear.
    let is_sorted_out = |target: FollowedCell| {
        let cells = Cell::of_point(record, target.point).filter(|cell| cell.phase() == target.phase.as_deref());
        let is_decided = |own: Comparison| {
            target.metrics.contains(&own.metric.name)
                || own.metric.has_role(&Role::OwnTime) && target.metrics.contains(&Metric::wall_time().name)
                || has_passed(&own)
                || matches!(own.verdict, Verdict::Same | Verdict::Better)
        };
        cells.flat_map(|cell| asked(record, cell)).all(is_decided)
    };
    if record.has_wrong_name || target(record).is_some_and(is_sorted_out) || Cell::all(record).all(all_are_finished) {
        Certainty::Settled
    } else if verdicts(record).iter().any(|own| own.lacks_time || own.verdict == Verdict::Worse) {
        Certainty::Open
    } else {
        Certainty::NoSign
    }
}

/// Says why no cell can be followed. The verdicts are those of any other report, so `same` means here what it means
/// there.
pub fn answer(record: &Record) -> Conclusion {
    let verdicts = verdicts(record);
    let is_no_worse = |own: &Comparison| matches!(own.verdict, Verdict::Same | Verdict::Better);
    let has_rounds = record.points.iter().all(|point| point.rounds >= LEAST_ROUNDS);
    if let Some(invalid) = verdicts.iter().find(|own| own.verdict == Verdict::Invalid) {
        Conclusion::EndsAreInvalid(invalid.reasons.join("; "))
    } else if let Some(objection) = verdicts.iter().find_map(|own| own.objection.clone()) {
        Conclusion::WrongMetric(objection)
    } else if verdicts.is_empty() {
        Conclusion::UnsureOfEnds
    } else if verdicts.iter().all(|own| own.verdict == Verdict::Same) {
        Conclusion::EndsAreSame
    } else if has_rounds && verdicts.iter().all(is_no_worse) {
        Conclusion::EndsAreBetter
    } else if has_rounds && verdicts.iter().all(|own| is_no_worse(own) || has_passed(own)) {
        Conclusion::EndsPassGates
    } else {
        Conclusion::UnsureOfEnds
    }
}

//! Whether the two ends differ, and which cell the search is to follow.

use super::finding::Conclusion;
use super::followed::FollowedCell;
use super::judge::{LEAST_ROUNDS, Rounds};
use crate::analysis::{self, Cell, Comparison, Standing, Verdict};
use crate::record::Record;
use crate::runner::Certainty;

/// The level is strict because the ends are tested many times, and a search that follows noise wastes many builds.
const ALPHA: f64 = 0.001;

fn verdicts(record: &Record) -> Vec<Comparison> {
    Cell::all(record).flat_map(Cell::verdicts).collect()
}

/// The valid cell that is most clearly worse by more than the margin, and that deferred work could not clear.
pub fn target(record: &Record) -> Option<FollowedCell> {
    let alpha = ALPHA / record.plan.cells() as f64;
    let clarity = |cell: Cell| {
        let loss = Rounds::of(&cell).logarithms().loss(alpha)?;
        let target = FollowedCell { point: cell.index, phase: cell.phase().map(Into::into) };
        (loss.low() > 0.0 && loss.centre > record.plan.margin.ln_1p())
            .then_some((loss.centre / loss.half_width, target))
    };
    let is_valid = |cell: &Cell| cell.recorded().variants.iter().all(|variant| variant.faults.is_empty());
    let is_settled = |cell: &Cell| cell.verdicts().all(|own| !own.awaits_steady_state);
    Cell::all(record)
        .filter(is_valid)
        .filter(is_settled)
        .filter_map(clarity)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, target)| target)
}

/// A cell is finished when `run` would stop measuring it, or sooner if it is plainly better.
pub fn certainty(record: &Record) -> Certainty {
    let is_finished = |cell: Cell| {
        cell.verdicts().all(|own| match own.verdict {
            Verdict::Invalid => true,
            Verdict::Better if own.interval.is_some_and(|interval| interval.p < ALPHA / 10.0) => true,
            Verdict::Better | Verdict::Same => analysis::standing(record, cell.index) == Standing::Done,
            Verdict::Worse | Verdict::Unknown => false,
        })
    };
    if target(record).is_some() || Cell::all(record).all(is_finished) {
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
    let all_are = |these: &[Verdict]| verdicts.iter().all(|own| these.contains(&own.verdict));
    if let Some(invalid) = verdicts.iter().find(|own| own.verdict == Verdict::Invalid) {
        Conclusion::EndsAreInvalid(invalid.reasons.join("; "))
    } else if all_are(&[Verdict::Same]) {
        Conclusion::EndsAreSame
    } else if all_are(&[Verdict::Same, Verdict::Better])
        && record.points.iter().all(|point| point.rounds >= LEAST_ROUNDS)
    {
        Conclusion::EndsAreBetter
    } else {
        Conclusion::UnsureOfEnds
    }
}

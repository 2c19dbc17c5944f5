//! Whether a point has been measured enough.
//!
//! The rule looks at an interval's width, never at whether it excludes 1: stopping at the first
//! significant result would find a difference in anything, given time.

use super::verdict::{is_inside, log_of_loss};
use super::{Cell, unsteady};
use crate::record::Record;
use crate::stats::{self, Interval};

/// Fewer rounds say too little about the noise to trust a narrow interval.
pub const LEAST_ROUNDS: u32 = 10;
/// Trials that measure for seconds each may stop after this many rounds, if the effect is large beside the interval.
pub const LEAST_LONG_ROUNDS: u32 = 5;
const LONG_TRIAL_SECONDS: f64 = 2.0;

/// How near a comparison is to being finished, ordered from most to least finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Done,
    /// The interval is still too wide, or there are too few rounds to trust it.
    Wide,
    /// The interval is inside the margin, but too little time has been measured to call the variants `same`.
    Short,
}

/// The standing of the least finished comparison of a point.
pub fn standing(record: &Record, point: usize) -> Standing {
    let live = record.live_variants(point);
    // The first live variant is only a baseline, unless the plan has no other variant.
    let compared = live.into_iter().skip(usize::from(record.plan.variants.len() > 1));
    let each = compared.flat_map(|variant| Cell::of_point(record, point).map(move |cell| cell.standing(variant)));
    each.max().unwrap_or(Standing::Done)
}

impl Cell<'_> {
    /// A variant on its own is judged by the interval of its mean, as if against its true value.
    fn standing(&self, variant: usize) -> Standing {
        let primary = self.primary();
        if variant > 0 && self.recorded().rounds >= LEAST_ROUNDS && self.compare(variant, primary).objection.is_some() {
            return Standing::Done;
        }
        let interval = match variant {
            0 => self.mean_interval(0, primary).map(|interval| Interval { centre: 0.0, ..interval }),
            _ => {
                let (baseline, candidate) = self.pairs(variant, primary);
                stats::log_ratio_interval(&baseline, &candidate, self.alpha)
            }
        };
        let (measured, needed) = self.seconds_measured_and_needed(variant);
        let Some(interval) = interval else { return Standing::Wide };
        let rounds = self.recorded().rounds;
        let sides = [self.baseline_of(variant), variant].map(|side| self.unsteady(side));
        // More rounds would not narrow what deferred work leaves open.
        let left_open = match unsteady::left_open(&sides) {
            [f64::INFINITY, f64::INFINITY] => f64::INFINITY,
            ends => ends.iter().filter(|end| end.is_finite()).sum(),
        };
        let may_be_same = sides.iter().all(Option::is_none) && is_inside(&interval, self.record.plan.margin);
        let is_clear = interval.half_width < self.effect(&interval).max(left_open) / 4.0;
        let is_long =
            !self.counted(variant).steadiness.is_empty() && measured >= LONG_TRIAL_SECONDS * f64::from(rounds);
        if rounds < LEAST_ROUNDS {
            let stops_early = is_long && rounds >= LEAST_LONG_ROUNDS && is_clear && !may_be_same;
            if stops_early { Standing::Done } else { Standing::Wide }
        } else if may_be_same && measured < needed {
            Standing::Short
        } else if is_clear || interval.half_width < self.narrow_enough(&interval) {
            Standing::Done
        } else {
            Standing::Wide
        }
    }

    /// The distance of the ratio from 1, or from the loss that `--fail-if-worse` asks about if that is nearer.
    fn effect(&self, interval: &Interval) -> f64 {
        let gate = self.record.plan.gate;
        let from_gate = gate.map(|loss| (interval.centre - log_of_loss(loss, self.primary().better)).abs());
        interval.centre.abs().min(from_gate.unwrap_or(f64::INFINITY))
    }

    /// The half-width that is narrow enough: half the margin, or a quarter of the effect.
    fn narrow_enough(&self, interval: &Interval) -> f64 {
        (self.record.plan.margin.ln_1p() / 2.0).max(self.effect(interval) / 4.0)
    }

    /// About how much longer the cell would run, if its noise and its effect stayed as they are.
    pub(super) fn seconds_more(&self, candidate: usize, interval: Option<Interval>) -> Option<f64> {
        let recorded = self.recorded();
        let interval = interval?;
        let done = f64::from(recorded.rounds);
        let spread = interval.half_width / stats::critical_t(recorded.rounds as usize, self.alpha)? * done.sqrt();
        let rounds_at = |rounds: f64| {
            let t = stats::critical_t(rounds.min(1e6) as usize, self.alpha)?;
            Some((t * spread / self.narrow_enough(&interval)).powi(2).max(LEAST_ROUNDS.into()))
        };
        // t shrinks as rounds are added, so the first answer is refined once.
        let for_width = rounds_at(rounds_at(done)?)?;
        let (measured, needed) = self.seconds_measured_and_needed(candidate);
        let may_be_same = interval.centre.abs() < self.record.plan.margin;
        let for_time = if may_be_same { done * needed / measured } else { 0.0 };
        Some((for_width.max(for_time) - done).max(1.0) * recorded.seconds / done).filter(|seconds| seconds.is_finite())
    }
}

//! Whether a point has been measured enough.
//!
//! The rule looks at an interval's width, never at whether it excludes 1: stopping at the first
//! significant result would find a difference in anything, given time.

use super::verdict::{is_inside, log_of_loss};
use super::{Cell, Comparison, Gate, unsteady};
use crate::record::Record;
use crate::stats::{self, Interval};
use crate::units::Role;

/// Fewer rounds say too little about the noise to trust a narrow interval.
pub const LEAST_ROUNDS: u32 = 10;
/// Trials that measure for seconds each may stop after this many rounds, if the effect is large beside the interval.
pub const LEAST_LONG_ROUNDS: u32 = 5;
/// A lone command has no verdict to wait for, so by default it is timed for this long.
const LONE_SECONDS: f64 = 2.5;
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

/// The distance of the ratio from the nearest value that it must be told from: 1 for a primary metric, and the loss
/// that `--fail-if-worse` asks about for a gated one.
fn effect(comparison: &Comparison, interval: &Interval) -> f64 {
    let gate = comparison.gated_loss.map(|loss| log_of_loss(loss, comparison.metric.better));
    let marks = gate.into_iter().chain(comparison.primary.then_some(0.0));
    marks.map(|mark| (interval.centre - mark).abs()).fold(f64::INFINITY, f64::min)
}

impl Cell<'_> {
    /// The standing of the least finished of the primary metric and those with a gate.
    fn standing(&self, variant: usize) -> Standing {
        let mut primary = self.estimate(variant, self.primary(), true);
        if variant == 0 {
            // A variant on its own is judged by the interval of its mean, as if against its true value.
            let mean = self.mean_interval(0, self.primary()).map(|interval| Interval { centre: 0.0, ..interval });
            primary.interval = mean.or(primary.interval);
            let is_timed_command = self.planned().primary.has_role(&Role::WallTime) && self.record.plan.time.is_none();
            if is_timed_command && self.recorded().rounds >= LEAST_ROUNDS && self.recorded().seconds >= LONE_SECONDS {
                return Standing::Done;
            }
        } else if self.recorded().rounds >= LEAST_ROUNDS && self.objection_to(&primary).is_some() {
            return Standing::Done;
        }
        let gated = self.gated_metrics().into_iter().map(|metric| self.estimate(variant, metric, true));
        gated.map(|estimate| self.standing_of(&estimate)).fold(self.standing_of(&primary), Standing::max)
    }

    fn standing_of(&self, estimate: &Comparison) -> Standing {
        let Comparison { baseline, candidate, metric, .. } = estimate;
        let (measured, needed) = self.seconds_measured_and_needed(*candidate);
        let rounds = self.recorded().rounds;
        let is_long =
            !self.counted(*candidate).steadiness.is_empty() && measured >= LONG_TRIAL_SECONDS * f64::from(rounds);
        if rounds < if is_long { LEAST_LONG_ROUNDS } else { LEAST_ROUNDS } || Some(rounds as usize) < self.layouts() {
            return Standing::Wide;
        }
        let Some(interval) = estimate.interval else {
            let is_absent = estimate.pairs == 0 && self.is_named(metric);
            let is_beside_zero = estimate.bounds.is_some_and(|[low, high]| low == high);
            // A gate asks only how much worse, so a side that is zero and at least as good has answered it.
            let has_passed = !estimate.primary && estimate.gate_result() == Some(Gate::Clear);
            return if is_absent || is_beside_zero || has_passed { Standing::Done } else { Standing::Wide };
        };
        let sides = [baseline, candidate].map(|side| self.unsteady_in(*side, metric));
        // More rounds would not narrow what deferred work leaves open.
        let left_open = match unsteady::left_open(&sides) {
            [f64::INFINITY, f64::INFINITY] => f64::INFINITY,
            ends => ends.iter().filter(|end| end.is_finite()).sum(),
        };
        let awaits_same = estimate.primary && !estimate.is_exact();
        let may_be_same = awaits_same && sides.iter().all(Option::is_none) && is_inside(&interval, self.margin(metric));
        let is_clear = interval.is_point() || interval.half_width < effect(estimate, &interval).max(left_open) / 4.0;
        if rounds < LEAST_ROUNDS {
            if is_clear && !may_be_same { Standing::Done } else { Standing::Wide }
        } else if may_be_same && measured < needed {
            Standing::Short
        } else if is_clear || interval.half_width < self.narrow_enough(estimate, &interval) {
            Standing::Done
        } else {
            Standing::Wide
        }
    }

    /// The half-width that is narrow enough: half the margin, or a quarter of the effect.
    fn narrow_enough(&self, comparison: &Comparison, interval: &Interval) -> f64 {
        (self.margin(&comparison.metric).ln_1p() / 2.0).max(effect(comparison, interval) / 4.0)
    }

    /// About how much longer the cell would run, if its noise and its effect stayed as they are.
    pub(super) fn seconds_more(&self, comparison: &Comparison) -> Option<f64> {
        let recorded = self.recorded();
        // More rounds of the same layouts cannot narrow what the layouts leave open.
        let interval = comparison.interval.filter(|_| self.layouts().is_none())?;
        let done = f64::from(recorded.rounds);
        let spread = interval.half_width / stats::critical_t(recorded.rounds as usize, self.alpha)? * done.sqrt();
        let rounds_at = |rounds: f64| {
            let t = stats::critical_t(rounds.min(1e6) as usize, self.alpha)?;
            Some((t * spread / self.narrow_enough(comparison, &interval)).powi(2).max(LEAST_ROUNDS.into()))
        };
        // t shrinks as rounds are added, so the first answer is refined once.
        let for_width = rounds_at(rounds_at(done)?)?;
        let (measured, needed) = self.seconds_measured_and_needed(comparison.candidate);
        let may_be_same = comparison.primary && interval.centre.abs() < self.margin(&comparison.metric);
        let for_time = if may_be_same { done * needed / measured } else { 0.0 };
        Some((for_width.max(for_time) - done).max(1.0) * recorded.seconds / done).filter(|seconds| seconds.is_finite())
    }
}

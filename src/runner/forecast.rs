//! How much time an experiment is expected to take.

use std::time::Duration;

use super::budget::allowance;
use super::schedule::{Schedule, wants_slices};
use crate::analysis::{LEAST_LONG_ROUNDS, LEAST_ROUNDS, seconds_for_same};
use crate::plan::Plan;
use crate::protocol::Traits;

/// What `--dry-run` can tell without running anything.
pub struct Forecast {
    /// For each point, whether slices will be tried.
    pub sliced: Vec<bool>,
    /// For each point that is not sliced, the reason.
    pub reasons: Vec<Option<String>>,
    /// Whether the writes at some point will be aged, and measured over whole cycles.
    pub ages_writes: bool,
    /// The measuring time of the fewest rounds. Loading data and running commands come on top.
    pub least: Duration,
    /// The limit, with all that it gives way to. Absent when only the number of rounds is fixed.
    pub allowance: Option<Duration>,
}

pub fn forecast(plan: &Plan, point_traits: &[Traits]) -> Forecast {
    let sliced: Vec<bool> =
        plan.points.iter().zip(point_traits).map(|(point, traits)| wants_slices(point, traits)).collect();
    let mut least = Duration::ZERO;
    let mut owed = Duration::ZERO;
    let mut ages_writes = false;
    for (point, traits) in point_traits.iter().enumerate() {
        let schedule = Schedule::planned(plan, point, traits, sliced[point]);
        let trials = plan.points[point].phases.len() * plan.variants.len();
        let sustain = schedule.sustain.filter(|_| traits.has_gauges);
        ages_writes |= sustain.is_some();
        let (warmup, length) = sustain.map_or((schedule.warmup, schedule.length), |own| (own.burst, own.least));
        let first_rounds = plan.rounds.unwrap_or(if sustain.is_some() { LEAST_LONG_ROUNDS } else { LEAST_ROUNDS });
        let round = (warmup + length.mul_f64(1.0 + schedule.dropped_share())).saturating_mul(trials as u32);
        let rounds_for_same = (seconds_for_same(traits.writes) / length.as_secs_f64()).ceil() as u32;
        if traits.parts.whole().is_some() {
            least = least.saturating_add(round.saturating_mul(plan.rounds.unwrap_or(1)));
            continue;
        }
        least = least.saturating_add(round.saturating_mul(first_rounds));
        owed = owed.saturating_add(round.saturating_mul(rounds_for_same.max(first_rounds)));
    }
    let reason = |(traits, sliced): (&Traits, &bool)| {
        traits.cannot_slice.clone().or(traits.unsafe_to_slice.clone()).filter(|_| !sliced)
    };
    Forecast {
        reasons: point_traits.iter().zip(&sliced).map(reason).collect(),
        sliced,
        ages_writes,
        least: least.min(plan.time.unwrap_or(least)),
        allowance: plan.time.or(allowance(plan, point_traits).map(|usual| usual.max(owed))),
    }
}

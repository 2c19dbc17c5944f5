//! How much time an experiment may take, and how much it is expected to.

use std::time::Duration;

use super::schedule::{Schedule, wants_slices};
use crate::analysis::{LEAST_ROUNDS, seconds_for_same};
use crate::plan::Plan;
use crate::protocol::Traits;

const CELL: Duration = Duration::from_secs(60);
const WRITING_CELL: Duration = Duration::from_secs(180);
const SHORTEST_TRIAL: Duration = Duration::from_millis(10);

/// The time after which no round starts: `--time`, or a minute a cell and three for one that writes.
pub fn allowance(plan: &Plan, point_traits: &[Traits]) -> Option<Duration> {
    let cells = plan.points.iter().zip(point_traits);
    let usual =
        cells.map(|(point, traits)| if traits.writes { WRITING_CELL } else { CELL } * point.phases.len() as u32);
    plan.time.or(plan.rounds.is_none().then(|| usual.sum()))
}

/// The share of `--time` that one variant has for one phase of a point.
pub fn share(plan: &Plan, point: usize) -> Option<Duration> {
    Some(plan.time? / (plan.points.len() * plan.points[point].phases.len() * plan.variants.len()) as u32)
}

/// The longest trial that leaves room in `--time` for the first rounds, their warm-up and a pilot.
pub fn longest_trial(plan: &Plan, point: usize) -> Duration {
    share(plan, point).map_or(Duration::MAX, |share| (share / (LEAST_ROUNDS * 2)).max(SHORTEST_TRIAL))
}

/// What `--dry-run` can tell without running anything.
pub struct Forecast {
    /// For each point, whether slices will be tried.
    pub sliced: Vec<bool>,
    /// For each point, why not.
    pub reasons: Vec<Option<String>>,
    /// The measuring time of the fewest rounds. Loading data and running commands come on top.
    pub least: Duration,
    /// The limit, with all that it gives way to. Absent when only the number of rounds is fixed.
    pub allowance: Option<Duration>,
}

pub fn forecast(plan: &Plan, point_traits: &[Traits]) -> Forecast {
    let sliced: Vec<bool> =
        plan.points.iter().zip(point_traits).map(|(point, traits)| wants_slices(point, traits)).collect();
    let first_rounds = plan.rounds.unwrap_or(LEAST_ROUNDS);
    let mut least = Duration::ZERO;
    let mut owed = Duration::ZERO;
    for (point, traits) in point_traits.iter().enumerate() {
        let schedule = Schedule::planned(plan, point, traits, sliced[point]);
        let trials = plan.points[point].phases.len() * plan.variants.len();
        let round =
            (schedule.warmup + schedule.length.mul_f64(1.0 + schedule.dropped_share())).saturating_mul(trials as u32);
        let rounds_for_same = (seconds_for_same(traits.writes) / schedule.length.as_secs_f64()).ceil() as u32;
        least = least.saturating_add(round.saturating_mul(first_rounds));
        owed = owed.saturating_add(round.saturating_mul(rounds_for_same.max(first_rounds)));
    }
    let reason = |(traits, sliced): (&Traits, &bool)| {
        traits.cannot_slice.clone().or(traits.unsafe_to_slice.clone()).filter(|_| !sliced)
    };
    Forecast {
        reasons: point_traits.iter().zip(&sliced).map(reason).collect(),
        sliced,
        least: least.min(plan.time.unwrap_or(least)),
        allowance: plan.time.or(allowance(plan, point_traits).map(|usual| usual.max(owed))),
    }
}

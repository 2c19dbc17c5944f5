//! How much time an experiment may take.

use std::time::Duration;

use crate::analysis::LEAST_ROUNDS;
use crate::plan::Plan;
use crate::protocol::Traits;

const CELL: Duration = Duration::from_secs(60);
const WRITING_CELL: Duration = Duration::from_secs(180);
pub const SHORTEST_TRIAL: Duration = Duration::from_millis(10);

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

//! How much time an experiment may take.

use std::collections::HashMap;
use std::time::Duration;

use crate::analysis::LEAST_ROUNDS;
use crate::plan::Plan;
use crate::protocol::Traits;

const CELL: Duration = Duration::from_secs(60);
const WRITING_CELL: Duration = Duration::from_secs(180);
pub const SHORTEST_TRIAL: Duration = Duration::from_millis(10);

/// The parts of a whole share a limit of this much for each, but of no less than a cell's or more than a writing one's.
const PART: Duration = Duration::from_secs(10);
/// Where parts are many, their trials are shortened until this many of each fit in their limit.
const TRIALS_OF_PART: u32 = 8;

fn limit_of_parts(count: usize) -> Duration {
    (PART * count as u32).clamp(CELL, WRITING_CELL)
}

/// The time after which no round starts: `--time`, or a minute a cell and three for one that writes.
pub fn allowance(plan: &Plan, point_traits: &[Traits]) -> Option<Duration> {
    let mut usual = Duration::ZERO;
    let mut wholes: HashMap<&str, usize> = HashMap::new();
    for (point, traits) in plan.points.iter().zip(point_traits) {
        match traits.parts.whole() {
            Some(whole) => *wholes.entry(whole).or_default() += 1,
            None => usual += if traits.writes { WRITING_CELL } else { CELL } * point.phases.len() as u32,
        }
    }
    usual += wholes.into_values().map(limit_of_parts).sum();
    plan.time.or(plan.rounds.is_none().then_some(usual))
}

/// How long a trial of one of `count` parts is, in whole milliseconds.
pub fn length_of_part(plan: &Plan, count: usize, usual: Duration) -> Duration {
    let trials = (count * plan.variants.len()) as u32 * TRIALS_OF_PART;
    let fitting = plan.time.unwrap_or(limit_of_parts(count)) / trials;
    Duration::from_millis(fitting.as_millis() as u64).clamp(SHORTEST_TRIAL, usual)
}

/// The share of `--time` that one variant has for one phase of a point.
pub fn share(plan: &Plan, point: usize) -> Option<Duration> {
    Some(plan.time? / (plan.points.len() * plan.points[point].phases.len() * plan.variants.len()) as u32)
}

/// The longest trial that leaves room in `--time` for the first rounds, their warm-up and a pilot.
pub fn longest_trial(plan: &Plan, point: usize) -> Duration {
    share(plan, point).map_or(Duration::MAX, |share| (share / (LEAST_ROUNDS * 2)).max(SHORTEST_TRIAL))
}

//! How long the trials of writes may be aged and measured, so that they are judged in their steady state.

use std::time::Duration;

use super::budget;
use crate::analysis::{LONGEST_WAIT, TRIALS_FOR_CYCLES};
use crate::plan::scheduling::{STEADY, TRIAL, WARMUP};
use crate::plan::{Plan, Point};
use crate::protocol::{Sustain, Traits};

const BURST: Duration = Duration::from_secs(1);
const LEAST: Duration = Duration::from_secs(3);
/// The rounds that a point with the longest trials gets, even past the default time.
pub const FIRST_ROUNDS: u32 = 3;

pub const BURST_NOTE: &str = "with steady=false, writes are judged in a burst from a fresh start, before the work \
    that they put off comes due";

pub fn applies(traits: &Traits) -> bool {
    traits.writes && traits.kind.is_timed()
}

pub fn is_declined(point: &Point) -> bool {
    point.keys[0].switch(STEADY) == Some(false)
}

/// The lengths for a point, unless its writes are not to be sustained.
pub fn planned(plan: &Plan, point: usize, traits: &Traits) -> Option<Sustain> {
    if !applies(traits) || is_declined(&plan.points[point]) {
        return None;
    }
    let keys = &plan.points[point].keys[0];
    let most = match keys.time(TRIAL) {
        Some(trial) => trial.saturating_mul(2),
        None => budget::share(plan, point)
            .map_or(LONGEST_WAIT, |share| share / TRIALS_FOR_CYCLES)
            .max(budget::SHORTEST_TRIAL),
    };
    // Short limits shorten everything alike, so that there is time for rounds enough.
    let least = keys.time(TRIAL).unwrap_or(LEAST.min(most.mul_f64(LEAST.div_duration_f64(LONGEST_WAIT))));
    let settle = BURST.min(least / 3);
    Some(Sustain { burst: keys.time(WARMUP).unwrap_or(settle), settle, least, most })
}

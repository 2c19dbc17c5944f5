//! How long the trials of writes may be aged and measured, so that they are judged in their steady state.

use std::time::Duration;

use super::budget;
use crate::analysis::{Cell, TRIALS_FOR_CYCLES, UnsteadyCause};
use crate::plan::scheduling::{STEADY, TRIAL, WARMUP};
use crate::plan::{Plan, Point};
use crate::protocol::{Outcome, Sustain, Traits};
use crate::record::Record;

const BURST: Duration = Duration::from_secs(1);
const LEAST: Duration = Duration::from_secs(3);
/// If every trial aged and measured for this long, three rounds of two variants would fill a cell's default time.
const MOST: Duration = Duration::from_secs(15);
/// The rounds that a point with such long trials gets, even past the default time.
pub const FIRST_ROUNDS: u32 = 3;

pub const BURST_NOTE: &str = "with steady=false, writes are judged in a burst from a fresh start, before the work \
    that they put off comes due";

/// Load is to take at least this many times as long as all that surrounds it.
const LOAD_PER_PREPARATION: f64 = 3.0;

/// Whether a verdict of the point waits for cycles that these lengths would be long enough for.
pub fn would_settle(record: &Record, point: usize, sustain: Sustain) -> bool {
    let waiting = Cell::of_point(record, point).flat_map(Cell::verdicts).filter(|own| own.awaits_steady_state);
    waiting.flat_map(|own| own.unsteady).flatten().any(|side| match side.cause {
        UnsteadyCause::Deferred { cycle, .. } => cycle.is_some_and(|cycle| cycle < sustain.most.as_secs_f64()),
        UnsteadyCause::Falling(_) => false,
    })
}

/// Lengthens the measured part if starting and ending the round's trials took much of its time, and shortens it again
/// if that has passed. A sustained rate does not depend on how long it is measured, so rounds may differ in that.
pub fn after_round(now: Sustain, planned: Sustain, took: Duration, outcome: &Outcome) -> Sustain {
    let phases = outcome.trials.iter().flat_map(|trial| &trial.phases);
    let loads: Vec<f64> = phases.filter_map(|phase| Some(phase.timeline.as_ref()?.seconds)).collect();
    let load: f64 = loads.iter().sum();
    let lacking = ((took.as_secs_f64() - load) * LOAD_PER_PREPARATION - load) / loads.len().max(1) as f64;
    // The length moves only halfway, so that one slow start does not lengthen every later round by much.
    let least = (now.least.as_secs_f64() + lacking / 2.0).min(now.least.as_secs_f64() * 2.0).max(0.0);
    Sustain { least: Duration::from_secs_f64(least).min(now.most / 2).max(planned.least), ..now }
}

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
        None => budget::share(plan, point).map_or(MOST, |share| share / TRIALS_FOR_CYCLES).max(budget::SHORTEST_TRIAL),
    };
    // Short limits shorten everything alike, so that there is time for rounds enough.
    let least = keys.time(TRIAL).unwrap_or(LEAST.min(most.mul_f64(LEAST.div_duration_f64(MOST))));
    let settle = BURST.min(least / 3);
    Some(Sustain { burst: keys.time(WARMUP).unwrap_or(settle), settle, least, most })
}

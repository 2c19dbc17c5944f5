//! Measures how long a variant takes to get its caches back after another's turn, and chooses the
//! slice and its dropped head from that.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::budget;
use crate::plan::Plan;
use crate::protocol::{CachedData, Limit, Tally, Traits, TrialKind, Turn};
use crate::stats;

/// A pilot's turn is timed in these steps, in microseconds. The last step gives the recovered rate.
const STEPS: [u64; 10] = [125, 125, 250, 500, 1000, 2000, 4000, 8000, 16_000, 32_000];
const MOST_REPEATS: u32 = 5;
/// Round trips to a server vary far more than system calls do.
const MOST_REPEATS_WITH_SERVER: u32 = 15;
const LEAST_REPEATS: u32 = 3;
/// A step that is this much slower than the recovered rate has not recovered.
const TOLERANCE: f64 = 0.03;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slicing {
    /// The work dropped at the start of each turn.
    pub head: Duration,
    pub slice: Duration,
}

/// The shortest turns, for work whose pilot shows no recovery.
pub fn shortest(traits: &Traits) -> Slicing {
    with_head(Duration::from_micros(match traits {
        // Variants with data of their own push each other out of the last-level cache. That can cost a percent or two
        // for many milliseconds: too little for a pilot to see, and too slow for the carry-over check.
        Traits { data: CachedData::Own, .. } => 16_000,
        // The other CPUs go idle between any two turns, so the check cannot see what waking them costs.
        Traits { parallel: true, .. } => 4000,
        // A turn must hold enough round trips.
        Traits { kind: TrialKind::Served, .. } => 500,
        _ => STEPS[0],
    }))
}

fn with_head(head: Duration) -> Slicing {
    Slicing { head, slice: (head * 2).max(Duration::from_micros(500)) }
}

/// How many turns each variant gets in the pilot; none if a third of its time does not allow enough.
pub fn repeats(plan: &Plan, point: usize, traits: &Traits) -> Option<u32> {
    let most = if traits.kind == TrialKind::Served { MOST_REPEATS_WITH_SERVER } else { MOST_REPEATS };
    let turn = Duration::from_micros(STEPS.iter().sum());
    let affordable = budget::share(plan, point).map_or(most, |share| (share / 3).div_duration_f64(turn) as u32);
    (affordable >= LEAST_REPEATS).then_some(affordable.min(most))
}

/// After a warm-up, the variants take long turns in rotation, so that each follows another.
pub fn turns(order: &[usize], warmup: Duration, repeats: u32) -> Vec<Turn> {
    let turn = |variant, head, micros| Turn { variant, head, limit: Limit::Time(Duration::from_micros(micros)) };
    let steps = |&variant: &usize| STEPS.map(|micros| turn(variant, Duration::ZERO, micros));
    let rotation = (0..repeats).flat_map(|_| order.iter().flat_map(steps));
    order.iter().map(|&variant| turn(variant, warmup, 0)).chain(rotation).collect()
}

/// Chooses a head that covers the recovery of the slowest variant in the slowest phase.
pub fn choose(traits: &Traits, variants: usize, phases: &[Vec<Tally>]) -> Slicing {
    let mut head = shortest(traits).head;
    for tallies in phases {
        for first in 0..variants {
            let own: Vec<&[Tally]> = tallies[variants..].chunks(STEPS.len()).skip(first).step_by(variants).collect();
            head = head.max(recovery(&own));
        }
    }
    with_head(head)
}

/// The end of the first step that has recovered and is followed by another that has. Including that
/// step covers the tail of the recovery, which is under the tolerance but not nothing.
fn recovery(turns: &[&[Tally]]) -> Duration {
    let last = STEPS.len() - 1;
    let has_recovered = |step: usize| {
        let offset = |turn: &&[Tally]| Some((turn[step].rate()? / turn[last].rate()?).ln());
        let offsets: Vec<f64> = turns.iter().filter_map(offset).collect();
        // Recovery slows the step in nearly every turn, and noise in about half.
        let is_steady = offsets.iter().filter(|offset| **offset >= 0.0).count() * 5 <= offsets.len();
        stats::median(&offsets).is_none_or(|offset| offset > -TOLERANCE || !is_steady)
    };
    let step = (0..last).find(|step| has_recovered(*step) && has_recovered(step + 1)).unwrap_or(last - 1);
    Duration::from_micros(STEPS[..=step].iter().sum())
}

//! Measures live servers in turns, while the waiting ones are frozen.
//!
//! The machine's drift then hits the variants alike, and no server can do its deferred work in another's time.

use std::time::Duration;

use super::attempt::Attempt;
use crate::protocol::Sustain;
use crate::worker::orders::CycleProgress;

/// Ages each trial in its turn and measures them all, and leaves them frozen.
pub fn measure(attempts: &mut [Attempt], sustain: Sustain, turn: Duration) {
    let mut progress = vec![CycleProgress::InCycle; attempts.len()];
    for attempt in attempts.iter_mut() {
        attempt.step(|running| running.freeze());
    }
    for attempt in attempts.iter_mut() {
        attempt.step(|running| running.age_and_freeze(sustain));
    }
    while progress.iter().any(|own| *own != CycleProgress::Over) {
        // A trial with no cycle to finish keeps the others company for as long as they need.
        let is_needed = progress.contains(&CycleProgress::InCycle);
        for (attempt, progress) in attempts.iter_mut().zip(&mut progress) {
            if *progress == CycleProgress::Over {
                continue;
            }
            let wanted = if is_needed { sustain.most } else { sustain.least };
            let next = attempt.step(|running| match running.tally().seconds < wanted.as_secs_f64() {
                true => running.thawed_turn(turn.min(sustain.least)),
                false => Ok(CycleProgress::Over),
            });
            *progress = next.unwrap_or(CycleProgress::Over);
        }
    }
}

//! Splits the change in the time for a unit of work by state and by function.
//!
//! The verdict's own rounds measure the time, the CPU time and often the waits for a CPU. A profile only divides those
//! further, so its parts cannot contradict them, and neither drift nor the cost of sampling shows as a change.

mod files;
mod functions;
mod observed;
mod parts;

use std::collections::BTreeMap;

pub use self::functions::Function;
pub use self::parts::{Part, Spent};
use super::{Cell, Comparison};
use crate::record::{Profile, Stack, State};

/// A function or an observed value is named if its change is this much of the whole.
const LEAST_SHARE: f64 = 0.15;

/// Where the time for a unit of work went. Each pair of times is the baseline's and then the candidate's.
pub struct Breakdown {
    pub times: [f64; 2],
    /// The parts whose change is clear of its uncertainty.
    pub parts: Vec<Part>,
    /// How many threads or clients share the time, if both sides have the same number.
    pub lanes: Option<f64>,
    pub stacks: BTreeMap<Stack, [f64; 2]>,
    /// The stacks of each side's profile rounds, each round on the scale of `stacks`.
    rounds: [Vec<Vec<(Stack, f64)>>; 2],
    /// Every part, whether or not it is clear.
    all_parts: Vec<Part>,
    /// The time that one sample stands for on each side.
    sample_seconds: [f64; 2],
    pub lost: u64,
    /// The difference that functions are asked to account for. For a whole run it is not the change in `times`.
    to_explain: f64,
    is_whole_run: bool,
    /// Whether the profile also covers results that did not change.
    has_unchanged: bool,
}

pub fn change([before, after]: [f64; 2]) -> f64 {
    after - before
}

fn seconds_in(stacks: &[(Stack, f64)], is_wanted: impl Fn(State) -> bool) -> f64 {
    stacks.iter().filter(|(stack, _)| is_wanted(stack.state)).map(|(_, seconds)| seconds).sum()
}

impl<'a> Cell<'a> {
    fn profiles(&self, comparison: &Comparison) -> Option<[&'a Vec<Profile>; 2]> {
        let [one, other] = [comparison.baseline, comparison.candidate]
            .map(|variant| self.recorded().variants[variant].profiles.get(&self.observed_phase()));
        one.zip(other).filter(|_| comparison.differs() && self.unit_of_work().is_some()).map(Into::into)
    }

    pub fn breakdown(&self, comparison: &Comparison) -> Option<Breakdown> {
        let profiles =
            self.profiles(comparison)?.map(|all| Vec::from_iter(all.iter().filter(|own| own.seconds() > 0.0)));
        if profiles.iter().any(Vec::is_empty) {
            return None;
        }
        let is_whole_run = self.shares_run();
        let has_unchanged = is_whole_run && self.whole_run(comparison)?.has_unchanged;
        let times = if is_whole_run { self.wall_times(comparison) } else { self.times(comparison) };
        let all_parts = self.parts(comparison, &profiles);

        let mut rounds = files::matched(&profiles);
        let mut stacks = BTreeMap::<Stack, [f64; 2]>::new();
        for (side, rounds) in rounds.iter_mut().enumerate() {
            let count = rounds.len() as f64;
            for round in rounds {
                let scale = |part: &Part| {
                    let Spent::In(state) = part.spent else { return None };
                    Some((state, part.times[side] / seconds_in(round, |own| own == state)))
                };
                let scales = BTreeMap::from_iter(all_parts.iter().filter_map(scale));
                round.retain(|(stack, _)| scales.contains_key(&stack.state));
                for (stack, seconds) in round {
                    *seconds *= scales[&stack.state];
                    stacks.entry(stack.clone()).or_default()[side] += *seconds / count;
                }
            }
        }
        let running =
            all_parts.iter().find(|part| part.spent == Spent::In(State::Running)).map_or([0.0; 2], |part| part.times);
        let samples = |side: usize| profiles[side].iter().map(|own| own.samples as f64).sum::<f64>().max(1.0);
        Some(Breakdown {
            times,
            parts: all_parts.iter().filter(|part| part.is_clear(change(times))).copied().collect(),
            lanes: self.lanes(comparison),
            stacks,
            rounds,
            all_parts,
            sample_seconds: [0, 1].map(|side| running[side] / samples(side)),
            lost: profiles.iter().flatten().fold(0, |sum, own| own.lost.saturating_add(sum)),
            to_explain: change(self.times_to_explain(comparison)),
            is_whole_run,
            has_unchanged,
        })
    }
}

impl Breakdown {
    /// The change in one part, which is nothing unless it is clear.
    pub fn change_in(&self, spent: Spent) -> f64 {
        self.parts.iter().find(|part| part.spent == spent).map_or(0.0, |part| change(part.times))
    }

    /// What the clear parts leave of the change.
    pub fn unexplained(&self) -> f64 {
        change(self.times) - self.parts.iter().map(|part| change(part.times)).sum::<f64>()
    }
}

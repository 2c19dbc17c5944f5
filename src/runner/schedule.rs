//! How a point's rounds are run: the length of their trials, and their slices.

use std::time::Duration;

use rand::Rng;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use super::recovery::{self, Slicing};
use super::{budget, sustain};
use crate::plan::scheduling::{SLICE, TIMEOUT, TRIAL, WARMUP};
use crate::plan::{Plan, Point};
use crate::protocol::{Limit, Method, Outcome, Sustain, Traits, Turn};
use crate::record::Measured;
use crate::units::Role;

const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// A short command is repeated to fill this, so that starting a trial does not take most of the time.
const COMMAND_TRIAL: Duration = ms(20);
/// A command is sliced only if its CPU time is this close to its wall time.
pub const COMMAND_BUSY_WITHIN: f64 = 0.05;
pub const LONGEST_TRIAL: Duration = ms(5000);
/// One pass in this many gives each variant two turns in a row, for the carry-over check.
const DOUBLED_PASS: u32 = 4;
/// Bounds the size of a round's plan, however long its trials are.
const MOST_PASSES: u32 = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    pub warmup: Duration,
    /// The time measured in each phase of a trial.
    pub length: Duration,
    /// The most that `length` may grow to.
    pub longest: Duration,
    /// For counted work, how many runs make a trial.
    pub runs: Option<u32>,
    pub slicing: Option<Slicing>,
    /// The events a second that pilots found.
    pub rate: Option<f64>,
    /// Present if writes are to be judged in their steady state.
    #[serde(default)]
    pub sustain: Option<Sustain>,
}

/// Whether slices are to be tried, by default or on request.
pub fn wants_slices(point: &Point, traits: &Traits) -> bool {
    let asked = point.keys[0].switch(SLICE).unwrap_or(traits.unsafe_to_slice.is_none());
    let is_sustained = sustain::applies(traits) && !sustain::is_declined(point);
    asked && !is_sustained && traits.cannot_slice.is_none() && point.keys.len() > 1
}

pub fn timeout(point: &Point, traits: &Traits) -> Duration {
    let seconds = if !traits.kind.is_timed() {
        3600
    } else if traits.writes {
        300
    } else {
        30
    };
    point.keys[0].time(TIMEOUT).unwrap_or(Duration::from_secs(seconds) + traits.patience)
}

impl Schedule {
    /// The schedule before any pilot has run.
    pub fn planned(plan: &Plan, point: usize, traits: &Traits, sliced: bool) -> Self {
        let (warmup, usual) = match (!traits.kind.is_timed(), sliced, traits.writes) {
            (true, _, _) => (Duration::ZERO, COMMAND_TRIAL),
            (_, true, _) => (ms(5), ms(50)),
            (_, false, false) => (ms(50), ms(200)),
            (_, false, true) => (ms(100), ms(400)),
        };
        let (warmup, usual) =
            traits.trial.map_or((warmup, usual), |trial| (if sliced { trial / 20 } else { trial / 4 }, trial));
        let keys = &plan.points[point].keys[0];
        let longest = keys.time(TRIAL).unwrap_or(budget::longest_trial(plan, point).min(LONGEST_TRIAL));
        let length = keys.time(TRIAL).unwrap_or(usual.min(longest));
        let schedule = Self {
            warmup: keys.time(WARMUP).filter(|_| traits.kind.repeats()).unwrap_or(warmup.min(length / 4)),
            // What a write measures depends on how long it runs, so that must not change between rounds.
            longest: if traits.writes { length } else { longest },
            length,
            runs: (!traits.kind.is_timed()).then_some(1),
            slicing: None,
            rate: None,
            sustain: sustain::planned(plan, point, traits).filter(|_| !sliced),
        };
        if sliced { schedule.with_slicing(recovery::shortest(traits)) } else { schedule }
    }

    pub fn as_whole(self) -> Self {
        Self { slicing: None, ..self }
    }

    /// Long slices need longer trials, to hold enough turns for the carry-over check.
    pub fn with_slicing(self, slicing: Slicing) -> Self {
        Self {
            slicing: Some(slicing),
            length: self.length.max(slicing.slice * (DOUBLED_PASS + 1)).min(self.longest),
            ..self
        }
    }

    /// The time dropped in heads, for each second measured.
    pub fn dropped_share(&self) -> f64 {
        self.slicing.map_or(0.0, |slicing| slicing.head.div_duration_f64(slicing.slice))
    }

    /// Lengthens trials whose preparation takes longer than they do.
    pub fn after_round(self, took: Duration, outcome: &Outcome) -> Self {
        let count = phases(outcome).count() as f64;
        let working = phases(outcome).map(|(_, phase)| phase.seconds).sum::<f64>() * (1.0 + self.dropped_share());
        let preparing = took.as_secs_f64() - working.max(outcome.turns_seconds);
        // Neighbours stretch the turns, and the preparation with them. Longer trials would win none of that back.
        let planned = self.length.as_secs_f64() * (1.0 + self.dropped_share()) * count;
        let stretch = (outcome.turns_seconds / planned).max(1.0);
        let each = Duration::try_from_secs_f64(preparing / stretch / count).unwrap_or_default();
        // The length moves only halfway, so that one slow start does not lengthen every later round by much.
        let length = if each > self.length { (self.length + each) / 2 } else { self.length };
        Self { length: length.min(self.length * 2).min(self.longest), ..self }
    }

    pub fn method(&self, order: &[usize], rng: &mut impl Rng) -> Method {
        let Some(Slicing { head, slice }) = self.slicing else {
            return Method::Whole {
                warmup: self.warmup,
                limit: self.runs.map_or(Limit::Time(self.length), Limit::Runs),
                sustain: self.sustain,
            };
        };
        let slice = slice.max(self.length / MOST_PASSES).min(self.length);
        let (limit, wanted, warmup) = match self.runs {
            Some(runs) => (Limit::Paused { time: slice, runs }, 32, Duration::ZERO),
            None => (Limit::Time(slice), self.length.div_duration_f64(slice).round() as u32, self.warmup),
        };
        let warm = |&variant| Turn { variant, head: warmup, limit: Limit::Time(Duration::ZERO) };
        let mut turns: Vec<Turn> = order.iter().filter(|_| !warmup.is_zero()).map(warm).collect();
        let mut pass = order.to_vec();
        let mut taken = 0;
        while taken < wanted {
            pass.shuffle(rng);
            let repeats = if taken % (DOUBLED_PASS + 1) == 1 && self.runs.is_none() { 2 } else { 1 };
            turns.extend(pass.iter().flat_map(|&variant| std::iter::repeat_n(Turn { variant, head, limit }, repeats)));
            taken += repeats as u32;
        }
        Method::Sliced { turns }
    }
}

/// Every measured phase of a round, with its variant.
pub fn phases(outcome: &Outcome) -> impl Iterator<Item = (usize, &Measured)> {
    outcome.trials.iter().flat_map(|trial| trial.phases.iter().map(|phase| (trial.variant, phase)))
}

/// How many CPUs a command kept busy.
pub fn busy_share(measured: &Measured) -> Option<f64> {
    Some(measured.value_as(&Role::CpuTime)? / measured.value_as(&Role::WallTime)?)
}

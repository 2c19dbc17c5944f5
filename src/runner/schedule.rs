//! How a point's rounds are run, and the pilots that decide it.

use std::time::Duration;

use rand::Rng;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use super::{Runner, budget, recovery};
use crate::host::Halt;
use crate::plan::scheduling::{SLICE, TIMEOUT, TRIAL, WARMUP};
use crate::plan::{Plan, Point};
use crate::protocol::{CachedData, Limit, Method, Outcome, Traits, TrialKind, Turn};
use crate::record::{Measured, Purpose};
use crate::units::Role;

const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// A short command is repeated to fill this, so that starting a trial does not take most of the time.
const COMMAND_TRIAL: Duration = ms(20);
const COMMAND_SLICE: Duration = ms(5);
const COMMAND_PILOTS: usize = 4;
/// A command is sliced only if its CPU time is this close to its wall time.
pub const COMMAND_BUSY_WITHIN: f64 = 0.05;
/// A trial of buffered writes runs this many times as long as its final sync, so that its rate is
/// close to that of a long one.
const TRIAL_PER_SYNC: f64 = 25.0;
const LONGEST_TRIAL: Duration = ms(5000);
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
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slicing {
    /// The work dropped at the start of each turn.
    pub head: Duration,
    pub slice: Duration,
}

/// Whether slices are to be tried, by default or on request.
pub fn wants_slices(point: &Point, traits: &Traits) -> bool {
    let asked = point.keys[0].switch(SLICE).unwrap_or(traits.unsafe_to_slice.is_none());
    asked && traits.cannot_slice.is_none() && point.keys.len() > 1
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
        };
        if sliced { schedule.with_slicing(recovery::shortest(traits)) } else { schedule }
    }

    pub fn as_whole(self) -> Self {
        Self { slicing: None, ..self }
    }

    /// Long slices need longer trials, to hold enough turns for the carry-over check.
    fn with_slicing(self, slicing: Slicing) -> Self {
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
            };
        };
        let slice = slice.max(self.length / MOST_PASSES).min(self.length);
        let (limit, wanted, warmup) = match self.runs {
            Some(runs) => (Limit::Paused { time: slice, runs }, 32, Duration::ZERO),
            None => (Limit::Time(slice), self.length.div_duration_f64(slice).round() as u32, self.warmup),
        };
        let warm = |&variant| Turn { variant, head: warmup, limit: Limit::Time(Duration::ZERO) };
        let mut turns: Vec<Turn> = order.iter().filter(|_| !warmup.is_zero()).map(warm).collect();
        let (mut pass, mut taken) = (order.to_vec(), 0);
        while taken < wanted {
            pass.shuffle(rng);
            let repeats = if taken % (DOUBLED_PASS + 1) == 1 && self.runs.is_none() { 2 } else { 1 };
            turns.extend(pass.iter().flat_map(|&variant| std::iter::repeat_n(Turn { variant, head, limit }, repeats)));
            taken += repeats as u32;
        }
        Method::Sliced { turns }
    }
}

impl Runner<'_, '_> {
    /// Runs whatever pilots the point needs.
    pub(super) fn choose_schedule(&mut self, point: usize) -> Result<Schedule, Halt> {
        let (planned, traits) = (&self.record.plan.points[point], self.points[point].traits.clone());
        let (sliced, forced) = (wants_slices(planned, &traits), planned.keys[0].switch(SLICE) == Some(true));
        let warning = match (&traits.cannot_slice, &traits.unsafe_to_slice) {
            (Some(why), _) if forced => Some(format!("not sliced, because {why}")),
            (_, Some(why)) if sliced && !traits.kind.runs_command() => {
                Some(format!("sliced on request, which can mislead because {why}"))
            }
            _ => None,
        };
        traits.notes.iter().chain(&warning).try_for_each(|note| self.note(point, note))?;

        if !traits.kind.is_timed() {
            return self.command_schedule(point, sliced);
        }
        if let Some(share) = traits.server_share {
            let schedule = self.whole_schedule(point, None)?;
            return self.find_rate(point, schedule, share);
        }
        let schedule = Schedule::planned(&self.record.plan, point, &traits, true);
        match recovery::repeats(&self.record.plan, point, &traits) {
            Some(repeats) if sliced => {
                let order = self.shuffled(point);
                let (variants, turns) = (order.len(), recovery::turns(&order, schedule.warmup, repeats));
                let outcome = self.round(point, Purpose::Pilot, order, Method::Sliced { turns })?;
                Ok(schedule.with_slicing(recovery::choose(&traits, variants, &outcome.turns)))
            }
            None if sliced && (forced || traits.data == CachedData::None) => Ok(schedule),
            _ => self.whole_schedule(point, None),
        }
    }

    pub(super) fn whole_schedule(&mut self, point: usize, runs: Option<u32>) -> Result<Schedule, Halt> {
        let (plan, traits) = (&self.record.plan, &self.points[point].traits);
        let schedule = Schedule { runs, ..Schedule::planned(plan, point, traits, false) };
        let longest = budget::longest_trial(plan, point).min(LONGEST_TRIAL);
        if !traits.syncs_at_end || plan.points[point].keys[0].has(TRIAL) || longest <= schedule.length {
            return Ok(schedule);
        }
        let pilot = self.pilot(point, schedule)?;
        let sync = phases(&pilot).filter_map(|(_, phase)| phase.value_as(&Role::FinalSync)).fold(0.0, f64::max);
        let length = Duration::from_secs_f64(sync * TRIAL_PER_SYNC).clamp(schedule.length, longest);
        Ok(Schedule { length, longest: length, ..schedule })
    }

    /// The pilots are also the command's warm-up, unless `warmup` is zero.
    fn command_schedule(&mut self, point: usize, sliced: bool) -> Result<Schedule, Halt> {
        let schedule = Schedule::planned(&self.record.plan, point, &self.points[point].traits, false);
        let keys = &self.record.plan.points[point].keys[0];
        let Traits { kind, needs_inspection, .. } = self.points[point].traits;
        let repeats = self.points[point].traits.kind.repeats();
        let needs_pilot = keys.has(TRIAL) && repeats || sliced || needs_inspection;
        if keys.time(WARMUP) == Some(Duration::ZERO) && !needs_pilot {
            return Ok(schedule);
        }
        let (mut slowest, mut busiest) = (f64::INFINITY, vec![0.0; self.record.plan.variants.len()]);
        for _ in 0..COMMAND_PILOTS {
            let pilot = self.pilot(point, schedule)?;
            if matches!(kind, TrialKind::FixedWork | TrialKind::Tool) || self.has_tool(point) {
                if sliced {
                    self.note(point, "not sliced, because the tool times itself")?;
                }
                return Ok(Schedule { longest: schedule.length, ..schedule });
            }
            // A pilot whose results were not its own has measured nothing.
            let Some(longest) = phases(&pilot).map(|(_, phase)| phase.seconds).reduce(f64::max) else { continue };
            slowest = slowest.min(longest);
            for (variant, phase) in phases(&pilot) {
                busiest[variant] = busy_share(phase).unwrap_or(0.0).max(busiest[variant]);
            }
            if !sliced && (!repeats || slowest > schedule.length.as_secs_f64()) {
                break;
            }
        }
        let filling = (schedule.length.as_secs_f64() / slowest.max(1e-4)).round().clamp(1.0, 1e6) as u32;
        let schedule = Schedule { runs: Some(if repeats { filling } else { 1 }), longest: schedule.length, ..schedule };
        let mut shares = self.record.live_variants(point).into_iter().map(|variant| busiest[variant]);
        match shares.find(|share| (share - 1.0).abs() > COMMAND_BUSY_WITHIN) {
            Some(share) if sliced => {
                let habit = if share < 1.0 { "waits" } else { "uses several CPUs" };
                self.note(point, &format!("not sliced, because the command {habit}: it used {share:.2} CPUs"))?;
                Ok(schedule)
            }
            _ => Ok(Schedule {
                slicing: sliced.then_some(Slicing { head: Duration::ZERO, slice: COMMAND_SLICE }),
                ..schedule
            }),
        }
    }

    pub(super) fn pilot(&mut self, point: usize, schedule: Schedule) -> Result<Outcome, Halt> {
        let order = self.shuffled(point);
        let method = schedule.method(&order, &mut self.rng);
        self.round(point, Purpose::Pilot, order, method)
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

//! Splits the change in the time for an operation by state and by function.
//!
//! A profile gives only shares of a trial's time. They are scaled to the time that the verdict's rounds measured,
//! so that neither the machine's drift nor the cost of sampling shows as a change.

use std::collections::BTreeMap;

use super::clues::BEYOND_UNCHANGED;
use super::{Cell, Comparison};
use crate::record::{Profile, Stack, State};
use crate::units::{Basis, Metric, Role, Unit};

/// A function is named if its change is this much of the whole, and this many times its sampling error.
const LEAST_SHARE: f64 = 0.15;
const LEAST_ERRORS: f64 = 3.0;
const MOST_FUNCTIONS: usize = 6;
/// The observers have one round, so only a value that moved by this factor is mentioned.
const NOTABLE: f64 = 2.0;
/// About the most that a call on a file takes, in seconds.
const CALL_SECONDS: f64 = 50e-6;
const ROUNDING: f64 = 1e-3;
/// Every call into the kernel passes through functions with these prefixes, so naming one would explain nothing.
const KERNEL_ENTRIES: &[&str] = &["entry_", "do_syscall", "x64_sys_call", "asm_", "el0", "invoke_syscall"];

/// Where the time for a unit of work went. Each pair of times is the baseline's and then the candidate's.
pub struct Breakdown<'a> {
    pub times: [f64; 2],
    pub stacks: BTreeMap<&'a Stack, [f64; 2]>,
    /// The time that one sample stands for on each side.
    sample_seconds: [f64; 2],
    pub lost: u64,
    /// The difference that functions are asked to account for. For a whole run it is not the change in `times`.
    to_explain: f64,
    is_whole_run: bool,
    /// Whether the profile also covers results that did not change.
    has_unchanged: bool,
}

pub struct Function<'a> {
    pub frame: &'a str,
    pub state: State,
    pub times: [f64; 2],
}

pub fn change([before, after]: [f64; 2]) -> f64 {
    after - before
}

impl<'a> Cell<'a> {
    fn profiles(&self, comparison: &Comparison) -> Option<[&'a Profile; 2]> {
        let [one, other] = [comparison.baseline, comparison.candidate]
            .map(|variant| self.recorded().variants[variant].profiles.get(&self.observed_phase()));
        one.zip(other).filter(|_| comparison.differs() && self.unit_of_work().is_some()).map(Into::into)
    }

    pub fn breakdown(&self, comparison: &Comparison) -> Option<Breakdown<'a>> {
        let profiles = self.profiles(comparison).filter(|both| both.iter().all(|profile| profile.seconds() > 0.0))?;
        let is_whole_run = self.shares_run();
        let has_unchanged = is_whole_run && self.whole_run(comparison)?.has_unchanged;
        let times = if is_whole_run { self.wall_times(comparison) } else { self.times(comparison) };
        // A time that a command prints once is only a part of its run, all of which is in the profile.
        let is_part_of_run = self.primary().has_role(&Role::Matched)
            && self.primary().work.as_ref().is_some_and(|work| work.basis == Basis::Duration);
        let wholes = if self.is_paced() || is_part_of_run { self.wall_times(comparison) } else { times };
        let mut stacks = BTreeMap::<&Stack, [f64; 2]>::new();
        let mut sample_seconds = [0.0; 2];
        // A runtime such as Go's moves a benchmark among its threads, and parks the others as if on a lock.
        let parks_threads = *self.primary() == Metric::time_per_operation() && self.is_equally_busy(comparison);
        let is_left_out = |state| match state {
            State::Lock => parks_threads,
            State::Queued => self.primary().has_role(&Role::OwnTime),
            _ => false,
        };
        for (side, profile) in profiles.into_iter().enumerate() {
            let own = || profile.stacks.iter().filter(|(stack, _)| !is_left_out(stack.state));
            let scale = wholes[side] / own().map(|(_, seconds)| seconds).sum::<f64>();
            own().for_each(|(stack, seconds)| stacks.entry(stack).or_default()[side] += seconds * scale);
            let running = own().filter(|(stack, _)| stack.state == State::Running).map(|(_, seconds)| seconds);
            sample_seconds[side] = running.sum::<f64>() * scale / profile.samples.max(1) as f64;
        }
        let lost = profiles[0].lost.saturating_add(profiles[1].lost);
        let to_explain = change(self.times_to_explain(comparison));
        Some(Breakdown { times, stacks, sample_seconds, lost, to_explain, is_whole_run, has_unchanged })
    }

    /// What the observers saw on each side, in one round.
    pub fn observed(&self, comparison: &Comparison) -> Vec<(&'a Metric, [Option<f64>; 2])> {
        let mut all: Vec<(&Metric, [Option<f64>; 2])> = Vec::new();
        for (side, profile) in self.profiles(comparison).into_iter().flatten().enumerate() {
            for (metric, value) in &profile.observed {
                let place = all.iter().position(|(own, _)| *own == metric).unwrap_or(all.len());
                all.resize(all.len().max(place + 1), (metric, [None; 2]));
                all[place].1[side] = Some(*value);
            }
        }
        all.sort_by(|a, b| a.0.name.cmp(&b.0.name));
        all
    }

    /// The observed values that moved by a large factor, and by enough to account for part of the difference.
    pub fn notably_observed(&self, comparison: &Comparison) -> Vec<(&'a Metric, [f64; 2])> {
        let least = change(self.times_to_explain(comparison)).abs() * LEAST_SHARE;
        let notable = |(metric, values): (&'a Metric, [Option<f64>; 2])| {
            let is_amount = metric.has_role(&Role::PerOperation);
            let [before, after] = values.map(|value| value.or(is_amount.then_some(0.0)));
            let values = [before?, after?];
            let matters = !is_amount && !least.is_nan()
                || change(values).abs() * if metric.unit == Unit::Seconds { 1.0 } else { CALL_SECONDS } >= least;
            (matters && (values[1] / values[0]).ln().abs() >= NOTABLE.ln()).then_some((metric, values))
        };
        self.observed(comparison).into_iter().filter_map(notable).collect()
    }
}

impl<'a> Breakdown<'a> {
    pub const STATES: [State; 4] = [State::Running, State::Queued, State::Io, State::Lock];

    pub fn of(&self, state: State) -> [f64; 2] {
        let own = self.stacks.iter().filter(|(stack, _)| stack.state == state);
        own.fold([0.0; 2], |sum, (_, times)| [sum[0] + times[0], sum[1] + times[1]])
    }

    /// The part of the change that is in none of [`Self::STATES`].
    pub fn unexplained(&self) -> f64 {
        let rest = change(self.times) - Self::STATES.into_iter().map(|state| change(self.of(state))).sum::<f64>();
        if (rest / change(self.times)).abs() < ROUNDING { 0.0 } else { rest }
    }

    /// Whether a function of a whole run can be behind its results' change. It must take longer on the slower side. If
    /// some results did not change, it must also grow by more than the rest does, since theirs grow with the machine's
    /// noise and with the length that a harness gives them.
    fn may_be_cause(&self, state: State, times: [f64; 2]) -> bool {
        let slower = usize::from(self.to_explain > 0.0);
        let growth = |times: [f64; 2]| times[slower] / times[1 - slower];
        let all = self.of(state);
        let rest = growth([all[0] - times[0], all[1] - times[1]]);
        let stands_out = state != State::Queued && growth(times) > rest.max(1.0) * BEYOND_UNCHANGED;
        !self.is_whole_run || growth(times) > 1.0 && (!self.has_unchanged || stands_out)
    }

    /// The functions whose time changed most, the largest first. No time is counted twice.
    ///
    /// The kernel spreads one cause over many small functions, so there a caller is named if none of its
    /// callees is large enough. Other code often lacks frame pointers, and only its innermost frame is trusted.
    pub fn functions(&self) -> Vec<Function<'a>> {
        let candidates = |stack: &'a Stack| {
            let inward = stack.frames.iter().skip(1).rev().map(String::as_str).enumerate();
            let is_named = |(depth, frame): &(usize, &str)| {
                let (file, function) = Stack::split(frame);
                *depth == 0 || file == Stack::KERNEL && !KERNEL_ENTRIES.iter().any(|entry| function.starts_with(entry))
            };
            let mut seen = std::collections::BTreeSet::new();
            inward.filter(is_named).filter(move |(_, frame)| seen.insert(*frame))
        };
        let mut left = self.stacks.clone();
        let mut found = Vec::new();
        loop {
            let mut sums: BTreeMap<(&str, State), ([f64; 2], f64)> = BTreeMap::new();
            for (stack, times) in &left {
                for (depth, frame) in candidates(stack) {
                    let (sum, depths) = sums.entry((frame, stack.state)).or_default();
                    *sum = [sum[0] + times[0], sum[1] + times[1]];
                    *depths += depth as f64 * (times[0] + times[1]);
                }
            }
            let has_changed = |times: [f64; 2]| {
                let error = (times[0] * self.sample_seconds[0] + times[1] * self.sample_seconds[1]).sqrt();
                change(times).abs() >= (self.to_explain.abs() * LEAST_SHARE).max(error * LEAST_ERRORS)
            };
            let depth = |(times, depths): &([f64; 2], f64)| depths / (times[0] + times[1]);
            let innermost = sums
                .into_iter()
                .filter(|((_, state), (times, _))| has_changed(*times) && self.may_be_cause(*state, *times))
                .min_by(|a, b| depth(&a.1).total_cmp(&depth(&b.1)));
            let Some(((frame, state), (times, _))) = innermost else { break };
            left.retain(|stack, _| stack.state != state || candidates(stack).all(|(_, own)| own != frame));
            found.push(Function { frame, state, times });
        }
        found.sort_by(|a, b| change(b.times).abs().total_cmp(&change(a.times).abs()));
        found.truncate(MOST_FUNCTIONS);
        found
    }
}

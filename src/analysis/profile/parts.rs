//! The parts of the time for a unit of work, each with the uncertainty of its change.

use super::{change, seconds_in};
use crate::analysis::clues::{Pairs, means};
use crate::analysis::{Cell, Comparison};
use crate::record::{Profile, State};
use crate::stats;
use crate::units::{Basis, Metric, Role};
use crate::worker::{LANES, SECONDS};

const ALPHA: f64 = 0.05;
/// A smaller part of the whole change is not worth a mention.
const LEAST_PART: f64 = 0.05;
/// Until its rounds show otherwise, a profile's share is taken to be as uncertain as one of so many tosses of a coin.
const TOSSES: f64 = 10.0;
/// The uncertainty that comes from a profile is this many standard errors.
pub(super) const ERRORS: f64 = 2.5;
const STATES: [State; 9] = {
    use State::*;
    [Running, Queued, Io, Lock, Timer, Pipe, Network, Poll, Other]
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spent {
    In(State),
    /// Threads that run side by side use more CPU time than passes. This part is negative.
    Overlap,
}

#[derive(Clone, Copy, Debug)]
pub struct Part {
    pub spent: Spent,
    pub times: [f64; 2],
    /// Half the width of an interval for the change, at about 95%.
    pub uncertainty: f64,
}

impl Part {
    fn measured(spent: Spent, pairs: &Pairs) -> Self {
        let times = means(pairs);
        let size = times[0].abs().max(times[1].abs());
        let steps = Vec::from_iter(pairs[0].iter().zip(&pairs[1]).map(|(before, after)| (after - before) / size));
        Self { spent, times, uncertainty: stats::mean_interval(&steps, ALPHA).map_or(0.0, |own| own.half_width * size) }
    }

    /// The share of this part that the profiles give to `state`, of all that they give to `among`.
    fn share(&self, state: State, among: &[State], profiles: &[Vec<&Profile>; 2]) -> Self {
        let estimate = |rounds: &Vec<&Profile>| {
            let share = |own: &&Profile| {
                seconds_in(&own.stacks, |own| own == state) / seconds_in(&own.stacks, |own| among.contains(&own))
            };
            let shares = Vec::from_iter(rounds.iter().map(share).filter(|share| share.is_finite()));
            // Time that no profile saw is of no known state.
            let Some(mean) = stats::summarize(&shares).mean else { return (0.0, 0.0) };
            let spread: f64 = shares.iter().map(|share| (share - mean).powi(2)).sum();
            (mean, (spread + mean * (1.0 - mean) / TOSSES).max(0.0).sqrt() / shares.len() as f64)
        };
        let [(before, one), (after, other)] = profiles.each_ref().map(estimate);
        let of_profiles = (one * self.times[0]).hypot(other * self.times[1]) * ERRORS;
        Self {
            spent: Spent::In(state),
            times: [self.times[0] * before, self.times[1] * after],
            uncertainty: of_profiles.hypot(self.uncertainty * before.max(after)),
        }
    }

    pub(super) fn is_clear(&self, whole_change: f64) -> bool {
        change(self.times).abs() > self.uncertainty.max(whole_change.abs() * LEAST_PART)
    }
}

impl Cell<'_> {
    pub(super) fn lanes(&self, comparison: &Comparison) -> Option<f64> {
        let lanes = |variant, round| self.declared(variant, &LANES, round);
        let [one, other] = means(&self.paired([comparison.baseline, comparison.candidate], lanes));
        (one == other && !self.is_paced()).then_some(one)
    }

    pub(super) fn parts(&self, comparison: &Comparison, profiles: &[Vec<&Profile>; 2]) -> Vec<Part> {
        let sides = [comparison.baseline, comparison.candidate];
        let is_own_time = self.primary().has_role(&Role::OwnTime);
        // A time that a command prints once is only a part of its run, all of which is in the profile.
        let is_part_of_run = self.primary().has_role(&Role::Matched)
            && self.primary().work.as_ref().is_some_and(|work| work.basis == Basis::Duration);
        let covers_more = self.shares_run() || self.is_paced() || is_part_of_run;
        let whole = |variant, round| match covers_more {
            true => Some(self.declared(variant, &SECONDS, round)? / self.work(variant, round)?),
            false => Some(self.time_for(*self.counted(variant).series(self.primary())?.values.get(&round)?)),
        };
        let for_unit = |variant, round, seconds: f64| {
            let lanes = if self.is_paced() { 1.0 } else { self.declared(variant, &LANES, round)? };
            Some(seconds / lanes / self.work(variant, round)?)
        };
        let running = |variant, round| for_unit(variant, round, self.cpu(variant, round)?);
        // A thread that waits while another does the work holds nothing up.
        let queued = |variant, round| {
            let waited = for_unit(variant, round, self.queued(variant, round)?)?;
            Some(waited.min((whole(variant, round)? - running(variant, round)?).max(0.0)))
        };
        let rest = |variant, round| {
            let queued = queued(variant, round).filter(|_| !is_own_time).unwrap_or(0.0);
            Some(whole(variant, round)? - running(variant, round)? - queued)
        };

        let mut parts = Vec::new();
        let mut among = STATES.to_vec();
        // A runtime such as Go's moves a benchmark among its threads, and parks the others as if on a lock.
        let parks_threads = *self.primary() == Metric::time_per_operation() && self.is_equally_busy(comparison);
        among.retain(|state| !(parks_threads && *state == State::Lock || is_own_time && *state == State::Queued));
        let cpu = self.paired(sides, running);
        let undivided = if cpu[0].len() < 2 {
            let times = if covers_more { self.wall_times(comparison) } else { self.times(comparison) };
            let uncertainty = comparison.interval.map_or(0.0, |interval| interval.half_width * times[1]);
            Part { spent: Spent::In(State::Other), times, uncertainty }
        } else {
            let waits = self.paired(sides, queued);
            let is_measured = |state: &State| *state == State::Running || *state == State::Queued && waits[0].len() > 1;
            for state in among.extract_if(.., |state| is_measured(state)) {
                parts.push(Part::measured(Spent::In(state), if state == State::Running { &cpu } else { &waits }));
            }
            parts.push(Part::measured(
                Spent::Overlap,
                &self.paired(sides, |variant, round| Some(rest(variant, round)?.min(0.0))),
            ));
            Part::measured(
                Spent::In(State::Other),
                &self.paired(sides, |variant, round| Some(rest(variant, round)?.max(0.0))),
            )
        };
        parts.extend(among.iter().map(|state| undivided.share(*state, &among, profiles)));
        // At a fixed rate, the other waits are those for the next event.
        let is_work =
            |part: &Part| matches!(part.spent, Spent::In(State::Running | State::Queued | State::Io | State::Lock));
        parts.retain(|part| !self.is_paced() || is_work(part));
        parts
    }
}

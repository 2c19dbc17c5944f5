//! Changes how long the trials of writes are aged and measured, as their rounds show what they need.

use std::time::Duration;

use super::schedule::Schedule;
use super::{Runner, sustain};
use crate::analysis::{Cell, LEAST_LONG_ROUNDS, UnsteadyCause};
use crate::host::Halt;
use crate::plan::scheduling::TRIAL;
use crate::protocol::{Outcome, Sustain};
use crate::record::{Event, Record};

/// Load is to take at least this many times as long as all that surrounds it.
const LOAD_PER_PREPARATION: f64 = 3.0;

/// Whether a side of the point has not been through a cycle that takes less than `most`.
fn would_settle(record: &Record, point: usize, most: Duration) -> bool {
    let verdicts = Cell::of_point(record, point).flat_map(Cell::verdicts);
    verdicts.flat_map(|own| own.unsteady).flatten().any(|side| match side.cause {
        UnsteadyCause::Deferred { cycle, .. } => cycle.is_some_and(|cycle| cycle < most.as_secs_f64()),
        UnsteadyCause::Changing(_) => false,
    })
}

/// Lengthens the measured part if starting and ending the round's trials took much of its time, and shortens it again
/// if that has passed. A sustained rate does not depend on how long it is measured, so rounds may differ in that.
fn outlasting_preparation(now: Sustain, planned: Sustain, took: Duration, outcome: &Outcome) -> Sustain {
    let phases = outcome.trials.iter().flat_map(|trial| &trial.phases);
    let loads: Vec<f64> = phases.filter_map(|phase| Some(phase.timeline.as_ref()?.seconds)).collect();
    let load: f64 = loads.iter().sum();
    let lacking = ((took.as_secs_f64() - load) * LOAD_PER_PREPARATION - load) / loads.len().max(1) as f64;
    // The length moves only halfway, so that one slow start does not lengthen every later round by much.
    let least = (now.least.as_secs_f64() + lacking / 2.0).min(now.least.as_secs_f64() * 2.0).max(0.0);
    Sustain { least: Duration::from_secs_f64(least).min(now.most / 2).max(planned.least), ..now }
}

impl Runner<'_, '_> {
    /// The lengths that a point's trials have now, if they are aged and measured in cycles.
    pub(super) fn cycle_lengths(&self, point: usize) -> Option<Sustain> {
        let progress = &self.points[point];
        progress.schedule?.sustain.filter(|_| progress.traits.has_gauges)
    }

    fn planned_lengths(&self, point: usize) -> Option<Sustain> {
        sustain::planned(&self.record.plan, point, &self.points[point].traits)
    }

    /// Starts a resumed point again if its new time allows the longer trials that would make a side steady.
    pub(super) fn lengthen_resumed(&mut self, point: usize) -> Result<(), Halt> {
        let Some(schedule) = self.points[point].schedule else { return Ok(()) };
        let Some((now, planned)) = schedule.sustain.zip(self.planned_lengths(point)) else { return Ok(()) };
        // The lengths are planned from all of `--time`, of which only a part is left.
        let spent = self.record.plan.time.map_or(0.0, |time| self.earlier.div_duration_f64(time).min(1.0));
        if planned.most > now.most && would_settle(&self.record, point, planned.most.mul_f64(1.0 - spent)) {
            self.emit(Event::Restart { point })?;
            self.note(point, "started again with trials long enough for whole cycles")?;
            self.adopt(point, Schedule { sustain: Some(planned), ..schedule })?;
            self.points[point].last_round = Duration::ZERO;
            self.reassess(point);
        }
        Ok(())
    }

    /// The lengths for the round after `outcome`. If the rates were still changing, the point starts again.
    pub(super) fn adapt_lengths(&mut self, point: usize, now: Sustain, outcome: &Outcome) -> Result<Sustain, Halt> {
        let longer = Sustain { settle: (now.settle * 2 + now.least).min(now.most), ..now };
        if let Some((variant, share)) = self.trend(point)
            && longer.settle > now.settle
            && self.has_time_to_start_again(point, longer.settle - now.settle)
        {
            let name = &self.record.plan.variants[variant].name;
            let way = if share < 1.0 { "fell" } else { "rose" };
            let percent = (share - 1.0).abs() * 100.0;
            let note = format!(
                "started again with more ageing: the rate of {name} still {way} by {percent:.0}% in each trial"
            );
            self.emit(Event::Restart { point })?;
            self.note(point, &note)?;
            return Ok(longer);
        }
        // The first round also loads the data, and so says little about what the others take.
        let is_free = self.record.points[point].rounds > 1 && !self.record.plan.points[point].keys[0].has(TRIAL);
        let planned = self.planned_lengths(point).filter(|_| is_free);
        Ok(planned.map_or(now, |planned| outlasting_preparation(now, planned, self.points[point].last_round, outcome)))
    }

    /// A variant whose rate goes on changing after its ageing, and its later rate over its earlier one.
    fn trend(&self, point: usize) -> Option<(usize, f64)> {
        let live = self.record.live_variants(point);
        let mut sides = Cell::of_point(&self.record, point).flat_map(|cell| live.iter().map(move |own| (cell, *own)));
        sides.find_map(|(cell, variant)| Some((variant, cell.trend(variant)?)))
    }

    /// Whether the time that is left would hold enough rounds with `more` ageing, even if every point had to start again.
    fn has_time_to_start_again(&self, point: usize, more: Duration) -> bool {
        let plan = &self.record.plan;
        let trials = (plan.points[point].phases.len() * plan.variants.len()) as u32;
        let points = self.points.iter().filter(|progress| progress.traits.has_gauges).count() as u32;
        let rounds = plan.rounds.unwrap_or(LEAST_LONG_ROUNDS);
        let needed = (self.points[point].last_round + more * trials).saturating_mul(rounds).saturating_mul(points);
        self.allowance.is_none_or(|allowance| self.now().saturating_add(needed) < allowance)
    }
}

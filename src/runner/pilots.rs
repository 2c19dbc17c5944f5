//! The pilots that decide a point's schedule. They never count towards a verdict.

use std::time::Duration;

use super::recovery::{self, Slicing};
use super::schedule::{COMMAND_BUSY_WITHIN, LONGEST_TRIAL, Schedule, busy_share, phases, wants_slices};
use super::{Runner, budget, sustain};
use crate::host::Halt;
use crate::plan::scheduling::{SLICE, TRIAL, WARMUP};
use crate::protocol::{CachedData, Method, Outcome, Traits, TrialKind};
use crate::record::{Purpose, Timeline};
use crate::units::Role;

const COMMAND_SLICE: Duration = Duration::from_millis(5);
const COMMAND_PILOTS: usize = 4;
/// A trial of buffered writes runs this many times as long as its final sync, so that its rate is
/// close to that of a long one.
const TRIAL_PER_SYNC: f64 = 25.0;
/// A pilot's rate has fallen if it ends below this share of what a short trial would have seen.
const FALLEN: f64 = 0.7;

impl Runner<'_, '_> {
    /// Runs whatever pilots the point needs.
    pub(super) fn choose_schedule(&mut self, point: usize) -> Result<Schedule, Halt> {
        let planned = &self.record.plan.points[point];
        let traits = self.points[point].traits.clone();
        let sliced = wants_slices(planned, &traits);
        let forced = planned.keys[0].switch(SLICE) == Some(true);
        let is_sustained = sustain::planned(&self.record.plan, point, &traits).is_some();
        let warning = match (&traits.cannot_slice, &traits.unsafe_to_slice) {
            (Some(why), _) if forced => Some(format!("not sliced, because {why}")),
            _ if forced && is_sustained => {
                Some("not sliced, because writes leave work behind; slices need steady=false too".into())
            }
            (_, Some(why)) if sliced && !traits.kind.runs_command() => {
                Some(format!("sliced on request, which can mislead because {why}"))
            }
            _ => None,
        };
        traits.notes.iter().chain(&warning).try_for_each(|note| self.note(point, note))?;

        if sustain::applies(&traits) && !is_sustained {
            self.note(point, sustain::BURST_NOTE)?;
        }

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
                let variants = order.len();
                let turns = recovery::turns(&order, schedule.warmup, repeats);
                let outcome = self.round(point, Purpose::Pilot, order, Method::Sliced { turns })?;
                Ok(schedule.with_slicing(recovery::choose(&traits, variants, &outcome.turns)))
            }
            None if sliced && (forced || traits.data == CachedData::None) => Ok(schedule),
            _ => self.whole_schedule(point, None),
        }
    }

    pub(super) fn whole_schedule(&mut self, point: usize, runs: Option<u32>) -> Result<Schedule, Halt> {
        let plan = &self.record.plan;
        let traits = &self.points[point].traits;
        let schedule = Schedule { runs, ..Schedule::planned(plan, point, traits, false) };
        let longest = budget::longest_trial(plan, point).min(LONGEST_TRIAL);
        if plan.points[point].keys[0].has(TRIAL) || longest <= schedule.length {
            return Ok(schedule);
        }
        if !traits.syncs_at_end {
            let is_judged_by_shape = schedule.sustain.is_some() && !traits.has_gauges;
            return if is_judged_by_shape { self.schedule_past_fall(point, schedule, longest) } else { Ok(schedule) };
        }
        let pilot = self.pilot(point, Schedule { sustain: None, ..schedule })?;
        let sync = phases(&pilot).filter_map(|(_, phase)| phase.value_as(&Role::FinalSync)).fold(0.0, f64::max);
        let length = Duration::from_secs_f64(sync * TRIAL_PER_SYNC).clamp(schedule.length, longest);
        Ok(Schedule { length, longest: length, ..schedule })
    }

    /// A device may be fast until a cache of its own is full, which short trials would never see. If the rate falls
    /// in a long pilot, every trial warms up for as long as that pilot ran.
    fn schedule_past_fall(&mut self, point: usize, schedule: Schedule, longest: Duration) -> Result<Schedule, Halt> {
        if self.record.plan.points[point].keys[0].has(WARMUP) {
            return Ok(schedule);
        }
        let pilot = self.pilot(point, Schedule { warmup: Duration::ZERO, length: longest, ..schedule })?;
        let falls = |timeline: &Timeline| {
            let part = timeline.seconds / 5.0;
            let rates = timeline.rate(0.0..schedule.length.as_secs_f64()).zip(timeline.rate(3.0 * part..5.0 * part));
            rates.is_some_and(|(early, late)| late < early * FALLEN)
        };
        if !phases(&pilot).filter_map(|(_, phase)| phase.timeline.as_ref()).any(falls) {
            return Ok(schedule);
        }
        let length = schedule.length.max(longest / 2);
        Ok(Schedule { warmup: longest, length, longest: length, ..schedule })
    }

    /// The pilots are also the command's warm-up, unless `warmup` is zero.
    fn command_schedule(&mut self, point: usize, sliced: bool) -> Result<Schedule, Halt> {
        let schedule = Schedule::planned(&self.record.plan, point, &self.points[point].traits, false);
        let keys = &self.record.plan.points[point].keys[0];
        let Traits { kind, needs_inspection, .. } = self.points[point].traits;
        if self.is_part(point) {
            // One pilot is enough to warm a program and to look at it, however many parts it runs.
            let is_first = point == 0 || self.points[point - 1].traits.parts != self.points[point].traits.parts;
            if is_first || needs_inspection {
                self.pilot(point, schedule)?;
            }
            return Ok(Schedule { longest: schedule.length, ..schedule });
        }
        let repeats = self.points[point].traits.kind.repeats();
        let needs_pilot = keys.has(TRIAL) && repeats || sliced || needs_inspection;
        if keys.time(WARMUP) == Some(Duration::ZERO) && !needs_pilot {
            return Ok(schedule);
        }
        let mut slowest = f64::INFINITY;
        let mut busiest = vec![0.0; self.record.plan.variants.len()];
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

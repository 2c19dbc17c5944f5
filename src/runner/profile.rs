//! The extra rounds that look into the cells that differ. They never count towards a verdict.

use std::time::Duration;

use super::Runner;
use super::schedule::Schedule;
use crate::analysis::{self, Cell, Verdict};
use crate::host::Halt;
use crate::plan::scheduling::PROFILE;
use crate::protocol::{ProfileKind, RoundPlan};
use crate::record::Purpose;

/// The profile rounds of a point, in order. The observers slow what they watch, so they have a round of their own.
const PROFILE_KINDS: [ProfileKind; 4] =
    [ProfileKind::Stacks, ProfileKind::Observers, ProfileKind::Stacks, ProfileKind::Stacks];
/// The other rounds take at least this many times as long as the profile rounds, which so get a fifth of the time.
const REST_PER_PROFILE: u32 = 4;
/// Profile rounds may always take this long, since a fifth of a very short experiment would hold none.
const LEAST_ALLOWED: Duration = Duration::from_millis(700);
/// The least, usual and greatest length of a profiled trial. The usual one gives some hundreds of samples.
const LENGTHS: [Duration; 3] = [Duration::from_millis(30), Duration::from_millis(300), Duration::from_secs(2)];

/// Estimates the time that a profile round takes besides its trials.
fn set_up(profile_kind: ProfileKind, is_first: bool) -> Duration {
    Duration::from_millis(match profile_kind {
        ProfileKind::Stacks if is_first => 300,
        ProfileKind::Stacks => 100,
        ProfileKind::Observers => 1500,
    })
}

impl Runner<'_, '_> {
    /// The variants that are better or worse in one of the point's cells, with their baselines.
    fn differing(&self, point: usize) -> Vec<usize> {
        let is_wanted = self.record.plan.points[point].keys[0].switch(PROFILE) != Some(false);
        let verdicts = Cell::of_point(&self.record, point).filter(|_| is_wanted).flat_map(Cell::verdicts);
        let differing = verdicts.filter(|own| matches!(own.verdict, Verdict::Better | Verdict::Worse));
        let variants: std::collections::BTreeSet<usize> =
            differing.flat_map(|own| [own.baseline, own.candidate]).collect();
        variants.into_iter().collect()
    }

    /// The time that a point's verdict rounds must leave of `--time`, as things stand.
    pub(super) fn reserve(&self, point: usize) -> Duration {
        let progress = &self.points[point];
        let plan = &self.record.plan;
        let is_likely =
            self.record.points[point].rounds >= analysis::LEAST_ROUNDS && !progress.traits.profile_kinds.is_empty();
        match plan.time.filter(|_| is_likely && plan.rounds.is_none() && !self.differing(point).is_empty()) {
            Some(time) => {
                (progress.last_round * 2 + LEAST_ALLOWED).min(time / (REST_PER_PROFILE + 1) / self.points.len() as u32)
            }
            None => Duration::ZERO,
        }
    }

    /// The schedule of a round that fits in `room`, if any does.
    fn fit(&self, point: usize, variants: usize, room: Duration) -> Option<Schedule> {
        let progress = &self.points[point];
        let recorded = &self.record.points[point];
        let [least, usual, most] = LENGTHS;
        let schedule = progress.schedule?.as_whole();
        let live = self.record.live_variants(point);
        let steps = self.record.plan.points[point].phases.len() as u32;
        let measured: f64 =
            recorded.variants.iter().flat_map(|variant| &variant.counted).map(|samples| samples.seconds).sum();
        let per_trial =
            |seconds: f64| Duration::from_secs_f64(seconds.max(0.0) / f64::from(recorded.rounds) / live.len() as f64);
        let around = per_trial(recorded.seconds - measured * (1.0 + progress.schedule?.dropped_share()));
        let room = (room / variants as u32).checked_sub(around)?;
        if schedule.sustain.is_some() {
            // Whole cycles cannot be shortened.
            return (room >= per_trial(measured)).then_some(schedule);
        }
        let Some(runs) = schedule.runs else {
            // What a write measures depends on how long it runs.
            let (least, wanted) = if progress.traits.writes {
                (schedule.length, schedule.length)
            } else {
                (least, schedule.length.clamp(usual, most))
            };
            return Some(Schedule { length: wanted.min(room / steps), ..schedule })
                .filter(|schedule| schedule.length >= least);
        };
        let run = per_trial(measured).div_f64(runs.into());
        let wanted = if !progress.traits.kind.repeats() || self.has_tool(point) && !self.is_part(point) {
            1
        } else {
            (usual.div_duration_f64(run) as u32).max(1)
        };
        Some(Schedule { runs: Some(wanted.min(room.div_duration_f64(run) as u32)), ..schedule })
            .filter(|schedule| schedule.runs > Some(0))
    }

    pub(super) fn profile(&mut self) -> Result<(), Halt> {
        let is_due =
            |point: &usize| self.record.points[*point].variants.iter().all(|variant| variant.profiles.is_empty());
        let wanted = (0..self.points.len()).filter(is_due).map(|point| (point, self.differing(point)));
        let wanted: Vec<_> = wanted.filter(|(_, variants)| !variants.is_empty()).collect();
        let end = self.now() + (self.now() / REST_PER_PROFILE).max(LEAST_ALLOWED);
        let end = end.min(self.record.plan.time.unwrap_or(end));
        let mut done = 0;
        for (pass, profile_kind) in PROFILE_KINDS.into_iter().enumerate() {
            for (place, (point, variants)) in wanted.iter().enumerate() {
                let is_asked = self.record.plan.points[*point].keys[0].switch(PROFILE) == Some(true);
                let left = if is_asked {
                    Duration::MAX / 2
                } else {
                    end.saturating_sub(self.now() + set_up(profile_kind, done == 0))
                };
                // Each point is tried with its share of what is left, and then with all of it.
                let rooms = [left / (wanted.len() - place) as u32, left];
                let schedule = rooms.into_iter().find_map(|room| self.fit(*point, variants.len(), room));
                match schedule.filter(|_| self.points[*point].traits.profile_kinds.contains(&profile_kind)) {
                    Some(schedule) => {
                        let order: Vec<usize> =
                            self.shuffled(*point).into_iter().filter(|own| variants.contains(own)).collect();
                        let method = schedule.method(&order, &mut self.rng);
                        let plan = RoundPlan {
                            profile_kind: Some(profile_kind),
                            ..self.plan_round(*point, Purpose::Profile, order, method)
                        };
                        self.run_round(plan)?;
                        done += 1;
                    }
                    None if pass > 0 || self.points[*point].traits.profile_kinds.is_empty() && !is_asked => {}
                    None if schedule.is_some() => {
                        self.note(*point, "no profile: perf events need root, or a lower kernel.perf_event_paranoid")?
                    }
                    None => {
                        self.note(*point, "no profile fitted in a fifth of the time; profile=true takes one anyway")?
                    }
                }
            }
        }
        Ok(())
    }
}

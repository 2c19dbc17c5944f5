//! Plans one round, has the host run it, and records what came of it.

use std::time::Duration;

use rand::Rng;

use super::{Runner, schedule, visits};
use crate::host::Halt;
use crate::protocol::{Load, Method, Outcome, RoundPlan};
use crate::record::{Event, Purpose, Round};
use crate::setting::layout;

impl Runner<'_, '_> {
    pub(super) fn round(
        &mut self,
        point: usize,
        purpose: Purpose,
        order: Vec<usize>,
        method: Method,
    ) -> Result<Outcome, Halt> {
        if order.is_empty() {
            return Ok(Outcome::default());
        }
        let plan = self.plan_round(point, purpose, order, method);
        self.run_round(plan)
    }

    pub(super) fn plan_round(
        &mut self,
        point: usize,
        purpose: Purpose,
        order: Vec<usize>,
        method: Method,
    ) -> RoundPlan {
        let progress = &self.points[point];
        let timeout = schedule::timeout(&self.record.plan.points[point], &progress.traits);
        // A command is held and looked at in its first run, which is never a sample.
        let inspect = purpose == Purpose::Pilot && self.record.points[point].variants[order[0]].facts.is_none();
        let load = progress.schedule.and_then(|schedule| schedule.rate).map_or(progress.load, Load::Found);
        let listen = self.listens(point);
        let done = if purpose == Purpose::Verdict { self.record.points[point].rounds } else { 0 };
        let layout = layout::of_round(&self.record.plan.points[point].keys[0], done as usize);
        let seed = self.rng.next_u64();
        RoundPlan {
            point,
            purpose,
            order,
            method,
            inspect,
            listen,
            lists: false,
            layout,
            profile_kind: None,
            load,
            timeout,
            seed,
        }
    }

    /// When `--time` is up, by the host's clock.
    fn deadline(&self) -> Option<Duration> {
        self.record.plan.time.map(|time| time.saturating_sub(self.earlier) + self.began)
    }

    /// Runs rounds of several points with one visit to each machine, and records nothing.
    pub(super) fn run_together(&mut self, plans: &[RoundPlan]) -> Result<Vec<Outcome>, Halt> {
        let deadline = self.deadline();
        let warms_up = |point: usize| visits::needs_warm_up(&self.record.plan, point, &self.points[point].traits);
        visits::run(self.host, plans, warms_up, deadline)
    }

    pub(super) fn run_round(&mut self, plan: RoundPlan) -> Result<Outcome, Halt> {
        let started = self.host.elapsed();
        let outcome = self.run_together(std::slice::from_ref(&plan))?.remove(0);
        self.record_round(&plan, outcome, self.host.elapsed() - started)
    }

    pub(super) fn record_round(
        &mut self,
        plan: &RoundPlan,
        mut outcome: Outcome,
        took: Duration,
    ) -> Result<Outcome, Halt> {
        let RoundPlan { point, mut purpose, .. } = *plan;
        outcome.trials.iter_mut().for_each(|trial| trial.scrub(self.secrets));
        if !plan.listen {
            self.keep_tool_facts(point, &mut outcome.trials);
        } else if !self.take_results(point, purpose, &mut outcome)? {
            purpose = Purpose::Pilot;
        }

        let progress = &mut self.points[point];
        let sliced = matches!(plan.method, Method::Sliced { .. });
        progress.spent += took;
        if purpose == Purpose::Verdict {
            progress.last_round = took;
        }

        let number = self.record.last_round + 1;
        let seconds = took.as_secs_f64();
        let trials = outcome.trials.clone();
        self.emit(Event::Round(Round { number, point, purpose, sliced, seconds, noise: outcome.noise, trials }))?;
        for (variant, text) in &outcome.proofs {
            let text = self.secrets.scrub_setting(text);
            if !self.record.points[point].variants[*variant].proofs.contains(&text) {
                self.emit(Event::Proof { point, variant: *variant, text })?;
            }
        }
        let failures =
            outcome.trials.iter().filter(|_| purpose == Purpose::Profile).filter_map(|trial| trial.invalid.as_ref());
        let failures = failures.map(|reason| format!("a profile round failed: {reason}"));
        outcome.notes.iter().cloned().chain(failures).try_for_each(|note| self.note(point, &note))?;
        Ok(outcome)
    }
}

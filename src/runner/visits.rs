//! Runs rounds whose variants may be on several machines, and warms a command up on each machine that is new to it.

use std::time::Duration;

use crate::host::{Halt, Host, Visit};
use crate::plan::Plan;
use crate::plan::scheduling::WARMUP;
use crate::protocol::{Limit, Method, Outcome, RoundPlan, Traits};
use crate::record::Trial;

/// Whether the command of `point` needs a first run on each new machine or boot. Its pilots warmed another one, and
/// what they showed of its programs stayed there.
pub fn needs_warm_up(plan: &Plan, point: usize, traits: &Traits) -> bool {
    let is_declined = plan.points[point].keys[0].time(WARMUP) == Some(Duration::ZERO);
    traits.kind.runs_command() && (traits.needs_inspection || !is_declined)
}

/// Runs `rounds`, going to each machine once, and returns an outcome for each round. `warms_up` says whether a point
/// needs a warm-up.
pub fn run(
    host: &mut dyn Host,
    rounds: &[RoundPlan],
    warms_up: impl Fn(usize) -> bool,
    deadline: Option<Duration>,
) -> Result<Vec<Outcome>, Halt> {
    let mut outcomes = vec![Outcome::default(); rounds.len()];
    for visit in host.route(rounds) {
        let outcome = match run_visit(host, &visit, warms_up(visit.part.point), deadline) {
            Ok(outcome) => outcome,
            Err(halt) => all_invalid(&visit.part.order, &host.survive(visit.machine, halt)?),
        };
        outcomes[visit.round].add(outcome);
    }
    Ok(outcomes)
}

fn run_visit(host: &mut dyn Host, visit: &Visit, warms_up: bool, deadline: Option<Duration>) -> Result<Outcome, Halt> {
    let mut part = visit.part.clone();
    let cold = host.arrive(visit, deadline)?;
    // A round that inspects the command is itself a first run.
    if !warms_up || part.inspect || cold.is_empty() {
        return host.round(visit.machine, part, deadline);
    }
    let method = Method::Whole { warmup: Duration::ZERO, limit: Limit::Runs(1), sustain: None };
    let first_run = RoundPlan { order: cold, method, inspect: true, profile_kind: None, ..part.clone() };
    let warm_up = host.round(visit.machine, first_run, deadline)?;

    // A warm-up is traced and cold, so the round takes only its failures, proofs and facts.
    let (failed, warmed): (Vec<_>, Vec<_>) = warm_up.trials.into_iter().partition(|trial| trial.invalid.is_some());
    part.order.retain(|variant| failed.iter().all(|trial| trial.variant != *variant));
    let mut outcome =
        if part.order.is_empty() { Outcome::default() } else { host.round(visit.machine, part, deadline)? };
    outcome.proofs.extend(warm_up.proofs);
    for trial in outcome.trials.iter_mut().filter(|trial| trial.facts.is_none()) {
        trial.facts = warmed.iter().find(|own| own.variant == trial.variant).and_then(|own| own.facts.clone());
    }
    outcome.trials.extend(failed);
    Ok(outcome)
}

fn all_invalid(variants: &[usize], reason: &str) -> Outcome {
    let trial = |&variant: &usize| Trial { variant, invalid: Some(reason.into()), ..Trial::default() };
    Outcome { trials: variants.iter().map(trial).collect(), ..Outcome::default() }
}

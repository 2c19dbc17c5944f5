//! What it takes to go on with an experiment: how much more to run, and that nothing has changed.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::{RunContext, budget, schedule, visits};
use crate::analysis::{self, Standing};
use crate::facts;
use crate::host::{Halt, LEFT_IN_BOOT};
use crate::plan::Plan;
use crate::protocol::{Limit, Load, Method, RoundPlan, Traits};
use crate::record::{self, Ending, Facts, Purpose, Record};

/// What the user asked `resume` for.
#[derive(Clone, Copy, Default)]
pub struct More {
    pub time: Option<Duration>,
    /// The total number of rounds, including those that have already run.
    pub rounds: Option<u32>,
    pub margin: Option<f64>,
}

/// Returns the plan to go on with, or nothing if the experiment is done and no more was asked. `first` is the plan that
/// the experiment started with.
pub fn extend(record: &Record, first: &Plan, point_traits: &[Traits], more: More) -> Result<Option<Plan>> {
    let spent = Duration::try_from_secs_f64(record.seconds)?;
    let mut extended = record.clone();
    let plan = &mut extended.plan;
    plan.margin = more.margin.unwrap_or(plan.margin);
    plan.check_gates()?;
    if more.time.is_some() || more.rounds.is_some() {
        (plan.time, plan.rounds) = (more.time.map(|time| spent + time), more.rounds);
    } else if matches!(record.ending, Some(Ending::OutOfTime | Ending::Finished)) {
        plan.time = budget::allowance(first, point_traits).map(|again| spent + again);
    }

    let live = || (0..record.points.len()).filter(|point| !record.live_variants(*point).is_empty());
    let is_open = |point: usize| match extended.plan.rounds {
        Some(wanted) => record.points[point].rounds < wanted,
        None => more.time.is_some() || analysis::standing(&extended, point) != Standing::Done,
    };
    let goes_on = live().any(is_open);
    let has_enough = more.rounds.is_some() && live().next().is_some() && !goes_on;
    ensure!(!has_enough, "it already has that many rounds; --rounds counts them all, and not only the new ones");
    Ok(goes_on.then_some(extended.plan))
}

/// Lists the facts that are no longer as they were recorded. A brief trial of each variant, which is not saved, gives
/// that variant's facts.
pub fn changed_facts(record: &Record, machine: &Facts, context: &mut RunContext) -> Result<Vec<String>, Halt> {
    let describe = |name: &str, then: Option<&str>, now: Option<&str>| {
        format!("{name} was {} and is {}", then.unwrap_or("absent"), now.unwrap_or("absent"))
    };
    // A run that was killed at once has no facts yet.
    let names = record
        .facts
        .keys()
        .filter(|name| !name.starts_with(LEFT_IN_BOOT))
        .chain(machine.keys().filter(|name| !record.facts.is_empty() && !record.facts.contains_key(*name)));
    let values =
        names.map(|name| (name, record.facts.get(name).map(String::as_str), machine.get(name).map(String::as_str)));
    let mut changed: Vec<String> =
        values.filter(|(_, then, now)| then != now).map(|(name, then, now)| describe(name, then, now)).collect();

    for (point, recorded) in record.points.iter().enumerate() {
        let order = record.live_variants(point);
        let traits = &context.point_traits[point];
        let Some(known) = order.first().and_then(|variant| recorded.variants[*variant].facts.as_ref()) else {
            continue;
        };
        if !changed.is_empty() {
            break;
        }
        let limit = if traits.kind.is_timed() { Limit::Time(Duration::from_millis(10)) } else { Limit::Runs(1) };
        let method = Method::Whole { warmup: Duration::ZERO, limit, sustain: None };
        let timeout = schedule::timeout(&record.plan.points[point], traits);
        let inspect = known.keys().any(|name| facts::is_program(name));
        let plan = RoundPlan {
            layout: 0,
            point,
            purpose: Purpose::Pilot,
            profile_kind: None,
            order,
            method,
            inspect,
            listen: traits.kind.may_report(),
            lists: false,
            load: Load::Seeking(None),
            timeout,
            seed: 0,
        };
        let warms_up = |point| visits::needs_warm_up(&record.plan, point, traits);
        for mut trial in visits::run(context.host, &[plan], warms_up, None)?.remove(0).trials {
            trial.scrub(context.secrets);
            let name = &record.plan.variants[trial.variant].name;
            let variant = &recorded.variants[trial.variant];
            changed.extend(trial.invalid.map(|reason| format!("{name} is now invalid: {reason}")));
            let Some((then, now)) = variant.facts.as_ref().zip(trial.facts.as_ref()) else { continue };
            // A fact that changed from round to round before is expected to go on changing.
            for (fact, now) in
                record::changes(machine, then, now).iter().filter(|(fact, _)| !variant.changed.contains_key(*fact))
            {
                changed
                    .push(format!("in {name}, {}", describe(fact, record::fact(machine, then, fact), now.as_deref())));
            }
        }
    }
    Ok(changed)
}

//! Runs one round as the runner planned it: whole trials one after another, or slices side by side.

mod attempt;
mod counters;
mod fact_collector;
mod leftovers;
mod profiler;
mod running;
mod settle;
mod state;
mod templates;
mod trial_processes;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

pub use self::counters::{COUNTER_CATALOGUE, LANES, OPERATIONS, SECONDS};
pub use self::state::WorkerState;

use self::attempt::Attempt;
use self::profiler::Profiler;
use self::settle::settle;
use self::state::RoundContext;
use super::survey::Surveyed;
use super::trial_process::Pinned;
use crate::facts::Activity;
use crate::journal::processes;
use crate::protocol::{Limit, Method, Outcome, RoundPlan, Tally, Turn};

pub fn run(surveyed: &Surveyed, plan: &RoundPlan, worker: &mut WorkerState) -> Result<Outcome> {
    let with_io =
        surveyed.traits.writes || surveyed.sites.iter().any(|site| site.needs.scratch && !site.storage.in_memory());
    let keeps_server = surveyed.sites.iter().any(|site| site.needs.keeps_server);
    let profiler = plan.profile_kind.map(|profile_kind| {
        RefCell::new(Profiler::open(profile_kind, with_io, keeps_server, Rc::clone(&worker.symbols)))
    });
    let context =
        RoundContext { surveyed, plan, destroy: worker.resources.destroy.clone(), clock: worker.clock, profiler };
    let before = Activity::now(with_io);
    let mut outcome = Outcome::default();
    // The scheduler has just found this process a CPU, which makes it a good guess at an idle one.
    let here = nix::sched::sched_getcpu()?;
    let cpus = |variant: usize| {
        let mut cpus = surveyed.sites[variant].cpus.clone();
        let start = cpus.iter().position(|cpu| *cpu == here).unwrap_or(0);
        cpus.rotate_left(start);
        cpus
    };
    match &plan.method {
        Method::Whole { warmup, limit, .. } => {
            for &variant in &plan.order {
                let mut attempt = Attempt::start(&context, variant, worker);
                attempt.settle_before(&mut outcome.notes);
                for phase in &surveyed.steps {
                    attempt.step(|running| running.begin(phase, &cpus(variant), false));
                    attempt.step(|running| running.whole(*warmup, *limit));
                    attempt.end_phase(&mut outcome, worker);
                }
                finish(surveyed, vec![attempt], &mut outcome, worker)?;
            }
        }
        Method::Sliced { turns } => {
            let mut attempts: Vec<_> =
                plan.order.iter().map(|&variant| Attempt::start(&context, variant, worker)).collect();
            attempts.iter_mut().for_each(|attempt| attempt.settle_before(&mut outcome.notes));
            // Handing over on the lanes' own CPU leaves it no time to go idle and slow down.
            let pinned = Pinned::to(cpus(0)[0]).ok();
            let cpus = cpus(0);
            for phase in &surveyed.steps {
                for attempt in &mut attempts {
                    attempt.step(|running| running.begin(phase, &cpus, true).and_then(|()| running.mark(false)));
                }
                let began = Instant::now();
                outcome.turns.push(take_turns(&mut attempts, turns, plan.timeout));
                outcome.turns_seconds += began.elapsed().as_secs_f64();
                attempts.iter_mut().for_each(|attempt| attempt.end_phase(&mut outcome, worker));
            }
            drop(pinned);
            finish(surveyed, attempts, &mut outcome, worker)?;
        }
    }
    let renewed = surveyed.shared_data.as_ref().filter(|_| !surveyed.keeps_data());
    let storage = &surveyed.sites[0].storage;
    if renewed.is_some_and(|data| worker.shared.remove(data).is_some()) && !storage.in_memory() {
        settle(storage, &mut outcome.notes)?;
    }
    outcome.notes.extend(context.profiler.iter().flat_map(|profiler| profiler.borrow().notes.clone()));
    outcome.noise = Activity::now(with_io).since(&before);
    Ok(outcome)
}

/// Gives the trials their turns, and returns what each turn did in the first pass. Paused commands get more passes,
/// until they have finished their runs.
fn take_turns(attempts: &mut [Attempt], turns: &[Turn], timeout: Duration) -> Vec<Tally> {
    let mut take = |turn: &Turn| {
        let attempt = attempts.iter_mut().find(|attempt| attempt.trial.variant == turn.variant)?;
        attempt.step(|running| {
            if let Limit::Paused { runs, .. } = turn.limit {
                let done = running.tally();
                ensure!(done.seconds < timeout.as_secs_f64(), "the command hung; if it is only slow, raise timeout");
                if done.operations >= runs.into() {
                    return Ok(None);
                }
            }
            running.slice(turn.head, turn.limit).map(Some)
        })?
    };
    let tallies = turns.iter().map(|turn| take(turn).unwrap_or_default()).collect();
    let repeated = || turns.iter().filter(|turn| matches!(turn.limit, Limit::Paused { .. }));
    while repeated().filter_map(&mut take).count() > 0 {}
    tallies
}

/// Ends the trials and whatever they started, and leaves the machine quiet and as it was.
fn finish(
    surveyed: &Surveyed,
    mut attempts: Vec<Attempt>,
    outcome: &mut Outcome,
    worker: &mut WorkerState,
) -> Result<()> {
    attempts.iter_mut().for_each(|attempt| attempt.close(outcome, worker));
    let torn_down: Vec<Result<()>> = attempts.iter_mut().map(|attempt| attempt.tear_down(&mut outcome.notes)).collect();
    if surveyed.traits.kind.runs_command() || attempts.iter().any(Attempt::has_hooks) {
        processes::stop_descendants();
    } else {
        processes::end_descendants();
    }
    // The trials are undone in reverse, since each saved the values that the one before it had set.
    let trials: Vec<_> = attempts.into_iter().rev().map(|attempt| attempt.undo(worker)).collect();
    torn_down.into_iter().collect::<Result<()>>()?;
    outcome.trials.extend(trials.into_iter().rev().collect::<Result<Vec<_>>>()?);
    Ok(())
}

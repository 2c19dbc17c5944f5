//! Runs one round as the runner planned it: whole trials one after another, or slices side by side.

use std::rc::Rc;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};

use super::crew::Pinned;
use super::scratch::{Directory, Scratch};
use super::settle::settle;
use super::survey::Surveyed;
use super::trial::Running;
use crate::facts::{self, Storage};
use crate::journal::{self, processes};
use crate::protocol::{Limit, Method, Outcome, RoundPlan, Tally, Turn};
use crate::record::Trial;
use crate::workload::Clock;

pub struct Context<'a> {
    pub surveyed: &'a Surveyed,
    pub plan: &'a RoundPlan,
    pub clock: Clock,
    /// The CPUs that pinned lanes take, the same for every variant.
    cpus: Vec<usize>,
}

pub fn run(surveyed: &Surveyed, plan: &RoundPlan, clock: Clock, scratch: &mut Scratch) -> Result<Outcome> {
    // The scheduler has just found this process a CPU, which makes it a good guess at an idle one.
    let (mut cpus, here) = (facts::allowed_cpus()?, nix::sched::sched_getcpu()?);
    let start = cpus.iter().position(|cpu| *cpu == here).unwrap_or(0);
    cpus.rotate_left(start);
    let context = Context { surveyed, plan, clock, cpus };
    let mut outcome = Outcome::default();
    match &plan.method {
        Method::Whole { warmup, limit } => {
            for &variant in &plan.order {
                let mut attempt = Attempt::start(&context, variant, scratch);
                attempt.settle_ahead();
                for phase in &surveyed.point.phases {
                    attempt.step(|running| running.begin(phase, &context.cpus, false));
                    attempt.step(|running| running.whole(*warmup, *limit));
                    attempt.end_phase(&mut outcome.notes);
                }
                outcome.trials.extend(finish(vec![attempt]));
            }
        }
        Method::Sliced { turns } => {
            let mut attempts: Vec<_> =
                plan.order.iter().map(|&variant| Attempt::start(&context, variant, scratch)).collect();
            attempts.iter_mut().for_each(Attempt::settle_ahead);
            // Handing over on the lanes' own CPU leaves it no time to go idle and slow down.
            let _pinned = Pinned::to(context.cpus[0])?;
            for phase in &surveyed.point.phases {
                for attempt in &mut attempts {
                    attempt.step(|running| running.begin(phase, &context.cpus, true));
                }
                outcome.turns.push(take_turns(&mut attempts, turns, plan.timeout));
                attempts.iter_mut().for_each(|attempt| attempt.end_phase(&mut outcome.notes));
            }
            outcome.trials = finish(attempts);
        }
    }
    let (renewed, storage) =
        (surveyed.shared_data.as_ref().filter(|_| !surveyed.keeps_data()), &surveyed.sites[0].storage);
    if renewed.is_some_and(|data| scratch.discard(data)) && !storage.in_memory() {
        settle(storage)?;
    }
    Ok(outcome)
}

/// Returns what each turn did, the first time through the list.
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

/// A trial that may have failed. After its first fault its steps do nothing, and the round goes on.
struct Attempt<'a> {
    running: Option<Running<'a>>,
    directory: Option<Rc<Directory>>,
    storage: &'a Storage,
    has_scratch: bool,
    trial: Trial,
}

impl<'a> Attempt<'a> {
    fn start(context: &Context<'a>, variant: usize, scratch: &mut Scratch) -> Self {
        let mut trial = Trial {
            variant,
            host: nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned(),
            boot: journal::boot_id(),
            started: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64(),
            ..Trial::default()
        };
        let mut directory = None;
        let running = Running::start(context, variant, scratch, &mut directory);
        let running = running.map_err(|error| trial.invalid = Some(format!("{error:#}"))).ok();
        let site = &context.surveyed.sites[variant];
        Self { running, directory, storage: &site.storage, has_scratch: site.needs.scratch, trial }
    }

    fn step<T>(&mut self, step: impl FnOnce(&mut Running) -> Result<T>) -> Option<T> {
        step(self.running.as_mut()?).map_err(|error| self.fail(&error)).ok()
    }

    fn fail(&mut self, error: &anyhow::Error) {
        self.running = None;
        self.trial.invalid.get_or_insert_with(|| format!("{error:#}"));
    }

    fn end_phase(&mut self, notes: &mut Vec<String>) {
        let measured = self.step(|running| running.end(notes));
        self.trial.phases.extend(measured);
    }

    fn settle_ahead(&mut self) {
        let storage = self.storage;
        self.step(
            |running| if running.wrote_ahead && !storage.in_memory() { settle(storage).map(drop) } else { Ok(()) },
        );
    }

    /// Waits for what the trial wrote, and adds what that took to its last phase.
    fn settle_behind(&mut self) -> Result<()> {
        if let Some(last) = self.trial.phases.last_mut().filter(|last| last.wrote) {
            let (started, mut values) = (std::time::Instant::now(), settle(self.storage)?);
            if !self.has_scratch {
                // A command may have written anywhere.
                nix::unistd::sync();
                values[0].1 = started.elapsed().as_secs_f64();
            }
            last.values.extend(values);
        }
        // Deleting files is work for the device too.
        let deletes = self.directory.take().is_some_and(|directory| Rc::strong_count(&directory) == 1);
        if deletes && !self.storage.in_memory() {
            settle(self.storage)?;
        }
        Ok(())
    }
}

/// Ends the trials' processes and whatever those started, and leaves the machine quiet.
fn finish(mut attempts: Vec<Attempt>) -> Vec<Trial> {
    attempts.iter_mut().for_each(|attempt| attempt.running = None);
    processes::end_descendants();
    let finish = |mut attempt: Attempt| {
        if let Err(error) = attempt.settle_behind() {
            attempt.fail(&error);
        }
        attempt.trial
    };
    attempts.into_iter().map(finish).collect()
}

//! Reads a trial's counters at the edges of its measured work.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::trial_processes::TrialProcesses;
use crate::observe::counter::{Cause, Cost, Counter, CounterCatalogue, CounterFamily, Owner, declare_counters};
use crate::observe::trial_counters;
use crate::record::{Counters, Measured};
use crate::setting::AppliedSettings;
use crate::units::{Basis, PrintedNumber};
use crate::worker::orders::{TrialAnswer, TrialOrder};

// These three say how much work was done while the other counters ran.
declare_counters! {
    pub OPERATIONS = Counter::count("operations", Owner::Work, Cause::Calls, Cost::Any);
    pub SECONDS = Counter::time("seconds", Owner::Work, Cause::None, Cost::Nothing);
    pub LANES = Counter::count("lanes", Owner::Work, Cause::None, Cost::Nothing).level();
}

static PRINTED: CounterFamily = CounterFamily {
    prefix: PrintedNumber::PREFIX,
    known: &[],
    other: |_| Counter::count("printed number", Owner::Work, Cause::None, Cost::Nothing).level(),
};

pub static COUNTER_CATALOGUE: LazyLock<CounterCatalogue> = LazyLock::new(|| CounterCatalogue {
    counters: DECLARED.iter().copied().chain(trial_counters::declared()).collect(),
    families: [crate::workload::counter_families(), vec![&PRINTED]].concat(),
});

pub struct CounterReader {
    pub disks: Vec<PathBuf>,
    cgroups: Vec<PathBuf>,
    /// The readings at the start, and when that was if the trial has the machine to itself.
    start: Option<(Counters, Option<Instant>)>,
    pub server: Option<i32>,
}

/// What was done between the two edges.
pub struct WorkDone {
    /// The operations that were measured.
    pub measured: u64,
    /// All operations, with those in the heads of slices, which the counters cannot leave out.
    pub all: u64,
    pub seconds: f64,
    pub lanes: usize,
}

impl CounterReader {
    pub fn new(settings: &AppliedSettings) -> Self {
        let disks = settings.storage.stack.queues();
        let cgroups = settings.launch.cgroups.clone();
        Self { disks, cgroups, start: None, server: None }
    }

    fn of_processes(&mut self, trial_processes: &mut TrialProcesses) -> Result<Counters> {
        let mut each = Vec::new();
        for answer in trial_processes.all(&TrialOrder::Count, Duration::ZERO)? {
            if let TrialAnswer::Counted { counters, server } = answer {
                each.push(counters);
                self.server = self.server.or(server);
            }
        }
        Ok(trial_counters::sum(each))
    }

    fn of_machine(&self, is_alone: bool) -> Counters {
        if is_alone { trial_counters::of_machine(&self.disks, &self.cgroups) } else { Counters::new() }
    }

    pub fn start(&mut self, trial_processes: &mut TrialProcesses, is_alone: bool) -> Result<()> {
        self.start = Some((
            trial_counters::sum([self.of_processes(trial_processes)?, self.of_machine(is_alone)]),
            is_alone.then(Instant::now),
        ));
        Ok(())
    }

    /// How far each counter went. [`of_results`] finishes the job, once the workload has added its own.
    pub fn stop(&mut self, trial_processes: &mut TrialProcesses, work: &WorkDone) -> Result<Counters> {
        let Some((before, began)) = self.start.take() else { return Ok(Counters::new()) };
        let elapsed = began.map(|began| began.elapsed());
        let machine = self.of_machine(began.is_some());
        let mut counters =
            trial_counters::since(&before, trial_counters::sum([machine, self.of_processes(trial_processes)?]));
        if let Some(elapsed) = elapsed {
            // The time around the measured work is abperf's own.
            let measured = Duration::from_secs_f64(work.seconds);
            trial_counters::split_busy_time(&mut counters, elapsed.min(measured), work.lanes);
        }
        Ok(counters)
    }
}

/// Makes the counters of a phase ready to be saved beside its `results`.
pub fn of_results(counters: Counters, mut work: WorkDone, results: &[Measured]) -> Counters {
    // A tool's rate covers the time that the tool measured, so its amount of work comes from that time. A harness that
    // gives the time of one operation did more of them than it counted, while it chose how many to do.
    if let [only] = results {
        let basis = only.values.first().and_then(|(primary, _)| Some(primary.work.as_ref()?.basis));
        if only.seconds > 0.0 && basis != Some(Basis::SelfTimed) {
            work.seconds = only.seconds;
        }
    }
    let (printed, counters): (Counters, _) =
        counters.into_iter().partition(|(name, _)| PrintedNumber::from_counter(name).is_some());
    let mut counters = scaled(counters, &work);
    if results.len() > 1 && !counters.is_empty() {
        counters.insert(Measured::RESULTS.into(), results.len() as f64);
    }
    counters.extend(printed);
    counters
}

/// The counters of the measured work alone, with what they are to be divided by.
fn scaled(mut counters: Counters, work: &WorkDone) -> Counters {
    let measured_share = work.measured as f64 / work.all.max(work.measured) as f64;
    for (name, value) in &mut counters {
        let is_level = COUNTER_CATALOGUE.find(name).is_some_and(|(counter, _)| counter.is_level);
        if !is_level {
            *value *= measured_share;
        }
    }
    if !counters.is_empty() {
        OPERATIONS.set(&mut counters, work.measured as f64);
        SECONDS.set(&mut counters, work.seconds);
        LANES.set(&mut counters, work.lanes as f64);
    }
    counters
}

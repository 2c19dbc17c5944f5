//! Reads a trial's counters at the edges of its measured work.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::trial_processes::TrialProcesses;
use crate::observe::trial_counters;
use crate::record::{Counters, LANES, OPERATIONS, SECONDS};
use crate::setting::AppliedSettings;
use crate::worker::orders::{TrialAnswer, TrialOrder};

pub struct CounterReader {
    pub disk: Option<PathBuf>,
    cgroups: Vec<PathBuf>,
    /// The readings at the start, and when that was if the trial has the machine to itself.
    start: Option<(Counters, Option<Instant>)>,
    pub server: Option<i32>,
}

/// What was done between the two edges.
pub struct Work {
    pub measured: u64,
    /// With the heads of slices, which the counters cannot leave out.
    pub all: u64,
    pub seconds: f64,
    pub lanes: usize,
}

impl CounterReader {
    pub fn new(settings: &AppliedSettings) -> Self {
        let (disk, cgroups) = (settings.storage.disk().map(Path::to_owned), settings.launch.cgroups.clone());
        Self { disk, cgroups, start: None, server: None }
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
        if is_alone { trial_counters::of_machine(self.disk.as_deref(), &self.cgroups) } else { Counters::new() }
    }

    pub fn start(&mut self, trial_processes: &mut TrialProcesses, is_alone: bool) -> Result<()> {
        self.start = Some((
            trial_counters::sum([self.of_processes(trial_processes)?, self.of_machine(is_alone)]),
            is_alone.then(Instant::now),
        ));
        Ok(())
    }

    /// How far each counter went. [`scaled`] finishes the job, once the workload has added its own.
    pub fn stop(&mut self, trial_processes: &mut TrialProcesses, work: &Work) -> Result<Counters> {
        let Some((before, began)) = self.start.take() else { return Ok(Counters::new()) };
        let (elapsed, machine) = (began.map(|began| began.elapsed()), self.of_machine(began.is_some()));
        let mut counters =
            trial_counters::since(&before, trial_counters::sum([machine, self.of_processes(trial_processes)?]));
        let own: f64 = ["CPU", "server CPU"].iter().filter_map(|name| counters.get(*name)).sum();
        if let Some((busy, elapsed)) = counters.remove("busy CPU").zip(elapsed) {
            counters.insert("other tasks' CPU".into(), (busy - own).max(0.0));
            counters.insert("time off the CPU".into(), (elapsed.as_secs_f64() * work.lanes as f64 - own).max(0.0));
        }
        Ok(counters)
    }
}

/// The counters of the measured work alone, with what they are to be divided by.
pub fn scaled(mut counters: Counters, work: &Work) -> Counters {
    let amounts = counters.iter_mut().filter(|(name, _)| !name.ends_with("memory"));
    amounts.for_each(|(_, value)| *value *= work.measured as f64 / work.all.max(work.measured) as f64);
    if !counters.is_empty() {
        let sizes = [(OPERATIONS, work.measured as f64), (SECONDS, work.seconds), (LANES, work.lanes as f64)];
        counters.extend(sizes.map(|(name, value)| (name.to_owned(), value)));
    }
    counters
}

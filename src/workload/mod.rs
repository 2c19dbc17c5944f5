//! What is measured: a file or folder for each kind of workload, behind one trait.
//!
//! A workload has three steps. Its *load* writes data that trials may share. Its *preparation* makes
//! what one process of one trial needs. Each *phase* then runs as lanes, one to a thread.

mod clock;
mod command;
mod commits;
mod content;
pub mod deferred;
mod fileio;
pub mod fio;
mod io500;
mod metadata;
mod meter;
mod oltp;
mod recorder;
mod server_use;
mod shared_counters;
mod syscall;
mod unreported;
mod writeback;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub use clock::Clock;
pub use command::check_syntax;
pub use meter::{LaneTally, Meter, Stage, TurnOrder};
pub use oltp::{DRIVER_ROLE, DROP_ROLE, drop_schema, serve_as_driver};
pub use server_use::ServerUse;
pub use shared_counters::SharedCounters;

use self::deferred::DeferredWork;
use crate::facts::{Inspection, Storage};
use crate::journal::Change;
use crate::observe::counter::CounterFamily;
use crate::plan::{AcrossFiles, Content, Entry, Key, Keys, Phase, Text};
use crate::protocol::{Load, ToolReport, Traits};
use crate::record::{Counters, Facts, Mark, Measured, Steadiness};
use crate::units::Metric;

static ALL: &[&dyn Workload] = &[
    &fileio::FileIo,
    &metadata::Metadata,
    &syscall::Syscall,
    &command::CommandWorkload,
    &fio::Fio,
    &io500::Io500,
    &oltp::Oltp,
];

pub fn entries() -> Vec<&'static dyn Entry> {
    ALL.iter().map(|workload| *workload as &dyn Entry).collect()
}

pub fn counter_families() -> Vec<&'static CounterFamily> {
    ALL.iter().filter_map(|workload| workload.counter_family()).collect()
}

pub fn named(name: &str) -> Result<&'static dyn Workload> {
    ALL.iter().copied().find(|workload| workload.name() == name).with_context(|| format!("unknown workload `{name}`"))
}

pub const DIR: Key<Text> = Key::path("dir", Content::Path, "Where abperf makes its scratch directory")
    .or(".")
    .across_files(AcrossFiles::Reported)
    .moves(&["filesystem", "device", "device node", "program "]);
const THREADS: Key<u64> = Key::count("threads", 1..=1024, "Threads").or("1");

pub trait Workload: Entry {
    /// Refuses work that would change what was not given up with `--destroy`. It is asked before every trial.
    fn permit(&self, _keys: &Keys, _destroy: &[String]) -> Result<()> {
        Ok(())
    }

    /// Settles the keys whose defaults depend on all the variants of a point, and on the machine.
    fn agree(&self, _variants: &mut [Keys]) {}

    /// What one trial takes, given the storage under its `dir`.
    fn needs(&self, keys: &Keys, storage: &Storage) -> Result<Needs>;

    /// The installed programs and data that a guest needs for this workload. Their libraries are found from them.
    fn carried(&self, _keys: &Keys) -> Result<Vec<PathBuf>> {
        Ok(Vec::new())
    }

    /// What loading `template` will make outside that directory.
    fn remains(&self, _keys: &Keys, _template: &Path) -> Option<Change> {
        None
    }

    /// Writes the data named by [`Needs::data`] or [`Needs::template`] into `dir`, calling `progress` as it goes.
    fn load(&self, _keys: &Keys, _dir: &Path, _progress: &mut dyn FnMut()) -> Result<()> {
        Ok(())
    }

    fn prepare(&self, context: &TrialContext, progress: &mut dyn FnMut()) -> Result<Box<dyn Prepared>>;

    /// The phases that are run, which need not be all that are reported.
    fn steps(&self, phases: &[Phase]) -> Vec<String> {
        phases.iter().map(|phase| phase.name.clone()).collect()
    }

    /// The metric for the operations that the meter counts each second in `phase`.
    fn throughput(&self, _phase: &str) -> Metric {
        Metric::operations()
    }

    /// The counters that the workload adds to those of every trial.
    fn counter_family(&self) -> Option<&'static CounterFamily> {
        None
    }

    /// Adds what is worked out from a whole trial.
    fn conclude(&self, _measured: &mut Vec<Measured>) {}
}

/// What one trial takes from its machine.
#[derive(Clone, Debug, Default)]
pub struct Needs {
    pub traits: Traits,
    pub processes: usize,
    /// The most lanes that run at once, in all its processes.
    pub lanes: usize,
    /// Whether the trial starts a `KeptServer`. The variant's settings are then for that server alone.
    pub keeps_server: bool,
    /// Whether preparing a trial may write anywhere, which must settle before it is measured.
    pub writes_in_preparing: bool,
    /// Whether the trial works in a scratch directory.
    pub scratch: bool,
    /// The directories other than `dir` in which the trial needs a scratch directory too.
    pub elsewhere: Vec<PathBuf>,
    /// Describes the files that the workload's load writes. Trials with equal descriptions can share the files.
    pub data: Option<String>,
    pub template: Option<Template>,
    pub bytes: u64,
    pub files: u64,
    pub memory: u64,
}

/// Data that is loaded once for the experiment, and that each trial copies.
#[derive(Clone, Debug)]
pub struct Template {
    /// A description that is equal for trials that can start from the same data.
    pub name: String,
    /// A description that is equal for data of like size and layout, whose copies press on the CPU's caches alike.
    pub footprint: String,
    pub bytes: u64,
}

/// One process's place in a trial.
#[derive(Clone, Copy)]
pub struct TrialContext<'a> {
    pub keys: &'a Keys,
    /// The devices and files that were given up with `--destroy`.
    pub destroy: &'a [String],
    /// The scratch directory, or `dir` itself for a workload that has none.
    pub dir: &'a Path,
    /// Each of [`Needs::elsewhere`], with the scratch directory in it.
    pub elsewhere: &'a [(PathBuf, PathBuf)],
    pub template: Option<&'a Path>,
    pub load: Load,
    /// Which of the trial's processes this is.
    pub process: usize,
    /// An empty file in memory that all of the trial's processes can map.
    pub shared_file: &'a Path,
    pub seed: u64,
    /// The variables for the programs that the trial starts.
    pub environment: &'a [(String, String)],
    /// Whether to hold the trial's programs at their exit, and inspect them.
    pub inspect: bool,
    /// Whether to look for a known tool's results in the programs' output.
    pub listen: bool,
    /// Whether only to list the parts of the work, in [`Findings::parts`].
    pub lists: bool,
    /// Whether the trial is in a profile round, where whatever abperf does meanwhile would show.
    pub is_profiled: bool,
    /// Whether an earlier trial of the variant found [`Findings::left_server`].
    pub leaves_server: bool,
    pub counts_hardware: bool,
}

/// One process of a trial, ready to run its phases.
pub trait Prepared: Sync {
    /// How many lanes this process runs in `phase`.
    fn lanes(&self, _phase: &str) -> usize {
        1
    }

    /// Whether `phase` means something else unless each lane stays on one CPU.
    fn is_pinned(&self, _phase: &str) -> bool {
        false
    }

    /// Is called before a phase's lanes are made. `pinned` has the CPUs that the lanes will be kept on.
    fn begin(&self, _phase: &str, _pinned: Option<&[usize]>) -> Result<()> {
        Ok(())
    }

    /// The processes of the trial's server, starting with the one that abperf started.
    fn server(&self) -> Vec<i32> {
        Vec::new()
    }

    /// The hardware's counters for a server under a keeper. This process's own counters are then the client's.
    fn server_hardware(&self) -> Result<Option<Counters>> {
        Ok(None)
    }

    /// What `phase` puts off, if it writes for a length of time. The first process is asked, after [`Self::begin`].
    fn deferred(&self, _phase: &str) -> Result<Option<DeferredWork>> {
        Ok(None)
    }

    /// Is called before the last [`Self::flush`] of a phase that moved a gauge, with whether the measured work went
    /// through whole cycles. Such work ends owing as much as it did when it began. Other work must report its
    /// [`Findings::debt`].
    fn end_cycles(&self, _are_whole: bool) {}

    /// Is called between the warm-up and the measured work.
    fn mark(&self) {}

    /// Makes a lane, on the thread that will run it.
    fn lane(&self, phase: &str, index: usize) -> Result<Box<dyn Lane + '_>>;

    /// Makes what the lanes wrote durable, and says whether there was anything to do. Its time counts.
    fn flush(&self, _phase: &str) -> Result<bool> {
        Ok(false)
    }

    /// What a finished phase came to, beyond what its lanes saw.
    fn findings(&self, _phase: &str) -> Result<Findings> {
        Ok(Findings::default())
    }

    /// Checks that the work of a finished phase was really done, and says what it proved.
    fn verify(&self, _phase: &str) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}

/// One thread's loop of operations.
pub trait Lane {
    /// The kinds of operation, whose indices are given to the meter.
    fn kinds(&self) -> &[&str];

    /// Does at least one operation, and goes on while the meter runs.
    fn run(&mut self, meter: &mut Meter) -> Result<()>;

    /// What the lane found beyond what the meter saw.
    fn findings(&self) -> Findings {
        Findings::default()
    }
}

#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Findings {
    pub values: Vec<(Metric, f64)>,
    /// A tool's own results, which take the place of the meter's, and all that it printed.
    pub reported: Vec<Measured>,
    pub output: Option<String>,
    /// Evidence of when `reported` was measured. It is present for a command, whose output may not be of this run.
    pub report: Option<ToolReport>,
    /// Whether the tool chose its own number of iterations.
    pub is_calibrated: bool,
    pub parts: Option<Vec<String>>,
    pub facts: Facts,
    /// The counters that only the workload can read, over all its work since the mark.
    pub counters: Counters,
    pub proofs: Vec<String>,
    pub notes: Vec<String>,
    /// The seconds that it took to do all the work that the phase had put off.
    pub debt: Option<f64>,
    /// These two come from the gauges of [`Prepared::deferred`], and not from the workload itself.
    pub steadiness: Option<Steadiness>,
    pub marks: Vec<Mark>,
    /// Whether the trial turned out to write to a device.
    pub wrote: bool,
    /// Whether the trial's command left a process running that was not part of the work.
    pub left_server: bool,
    /// What was seen of the trial's programs, or why nothing could be.
    pub inspection: Option<Result<Inspection, String>>,
    /// What the server did, if the trial's command was the load on one.
    pub server: Option<ServerUse>,
}

impl Findings {
    pub fn merge(&mut self, other: Self) {
        self.values.extend(other.values);
        self.reported.extend(other.reported);
        self.output = self.output.take().or(other.output);
        self.report = self.report.take().or(other.report);
        self.parts = self.parts.take().or(other.parts);
        self.facts.extend(other.facts);
        self.counters.extend(other.counters);
        self.proofs.extend(other.proofs);
        self.notes.extend(other.notes);
        self.debt = self.debt.or(other.debt);
        self.steadiness = self.steadiness.take().or(other.steadiness);
        self.marks.extend(other.marks);
        self.is_calibrated |= other.is_calibrated;
        self.wrote |= other.wrote;
        self.left_server |= other.left_server;
        self.inspection = self.inspection.take().or(other.inspection);
        self.server = self.server.take().or(other.server);
    }
}

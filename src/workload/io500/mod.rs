//! `io500`: IO-500's twelve phases and its score, on one machine and without MPI.

mod bandwidth;
mod keys;
mod metadata;
mod phases;
mod quota;

use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::{Context, Result};

use self::keys::{KEYS, STONEWALL};
use self::phases::{Dataset, PHASES, PhaseAction, named};
use self::quota::{Amounts, WriteProgress};
use super::{Findings, Lane, Meter, Needs, Prepared, TrialContext, Workload};
use crate::facts::{self, Storage};
use crate::plan::{Declaration, Entry, Keys, Phase};
use crate::protocol::{Traits, TrialKind};
use crate::record::Measured;
use crate::units::Metric;
use crate::workload::THREADS;

const OFFICIAL_SECONDS: u64 = 300;

pub struct Io500;

impl Entry for Io500 {
    fn name(&self) -> &'static str {
        "io500"
    }

    fn about(&self) -> &'static str {
        "IO-500's twelve phases and its score, on one machine"
    }

    fn keys(&self) -> &'static [Declaration] {
        KEYS
    }

    fn phases(&self, _variants: &[Keys]) -> Result<Vec<Phase>> {
        let phases = PHASES.iter().map(|(name, data, _)| Phase::new(name, data.primary()));
        Ok(phases.chain([Phase::new("score", Metric::score())]).collect())
    }
}

impl Workload for Io500 {
    fn needs(&self, keys: &Keys, storage: &Storage) -> Result<Needs> {
        let (processes, stonewall) = (keys.number(THREADS), keys.time(STONEWALL));
        let (bytes, files) = if stonewall.is_some() { (0, 0) } else { Amounts::asked(keys).footprint(processes) };
        let is_short = stonewall.is_none_or(|time| time.as_secs() < OFFICIAL_SECONDS);
        let notes = is_short.then(|| "the score is unofficial: the writes did not run to a stonewall of 300 s".into());
        let traits = Traits {
            cannot_slice: Some("each phase is a fixed amount of work".into()),
            writes: !storage.in_memory(),
            kind: TrialKind::FixedWork,
            notes: notes.into_iter().collect(),
            ..Traits::default()
        };
        let (memory, processes) = (processes * Dataset::EasyBytes.unit(), processes as usize);
        Ok(Needs { traits, processes, lanes: processes, scratch: true, bytes, files, memory, ..Needs::default() })
    }

    fn prepare(&self, context: &TrialContext, _progress: &mut dyn FnMut()) -> Result<Box<dyn Prepared>> {
        let (processes, storage) = (context.keys.number(THREADS) as usize, Storage::of(context.dir)?);
        let progress = WriteProgress::open(context, &storage)?;
        let process = Io500Process { root: context.dir.into(), rank: context.process, processes, progress, storage };
        for data in [Dataset::EasyFiles, Dataset::HardFiles] {
            fs::create_dir_all(metadata::directory(&process, data, context.process))
                .context("cannot make a directory")?;
        }
        Ok(Box::new(process))
    }

    fn steps(&self, phases: &[Phase]) -> Vec<String> {
        phases.iter().take(PHASES.len()).map(|phase| phase.name.clone()).collect()
    }

    fn conclude(&self, measured: &mut Vec<Measured>) {
        let mean = |of_bytes: bool| {
            let own = PHASES.iter().zip(measured.iter()).filter(|((_, data, _), _)| data.is_bytes() == of_bytes);
            crate::stats::geometric_mean(
                &own.filter_map(|((_, data, _), own)| own.value(&data.primary())).collect::<Vec<_>>(),
            )
        };
        if let (Some(bandwidth), Some(rate), 12) = (mean(true), mean(false), measured.len()) {
            let score = (bandwidth / f64::from(1 << 30) * rate / 1e3).sqrt();
            measured.push(Measured {
                seconds: measured.iter().map(|own| own.seconds).sum(),
                wrote: measured[0].wrote,
                values: vec![(Metric::score(), score), (Metric::bandwidth(), bandwidth), (Metric::operations(), rate)],
                ..Measured::default()
            });
        }
    }
}

struct Io500Process {
    root: PathBuf,
    rank: usize,
    processes: usize,
    progress: WriteProgress,
    storage: Storage,
}

impl Prepared for Io500Process {
    fn lane(&self, phase: &str, _index: usize) -> Result<Box<dyn Lane + '_>> {
        let (name, data, action) = named(phase)?;
        if name == "ior-hard-write" && self.rank == 0 {
            metadata::make_timestamp(self)?;
        }
        let buffer = super::content::buffer(data.unit() as usize)?;
        Ok(Box::new(PhaseLane { process: self, name, data, action, buffer, found: Findings::default() }))
    }

    /// IO-500 syncs after mdtest has changed anything. IOR syncs its own files.
    fn flush(&self, phase: &str) -> Result<bool> {
        let (_, data, action) = named(phase)?;
        let is_due =
            !data.is_bytes() && matches!(action, PhaseAction::Write | PhaseAction::Delete) && !self.storage.in_memory();
        if is_due {
            nix::unistd::syncfs(File::open(&self.root)?).context("a sync failed")?;
        }
        Ok(is_due)
    }

    fn verify(&self, phase: &str) -> Result<Vec<String>> {
        Ok(match named(phase)?.2 {
            PhaseAction::Read => vec!["the bytes read were the bytes written".into()],
            PhaseAction::Find => vec!["find matched the files that it should".into()],
            _ => Vec::new(),
        })
    }
}

/// One process's part in one phase.
struct PhaseLane<'a> {
    process: &'a Io500Process,
    name: &'static str,
    data: Dataset,
    action: PhaseAction,
    buffer: memmap2::MmapMut,
    found: Findings,
}

impl PhaseLane<'_> {
    /// The process whose data this one takes. Each kind of use shifts further, as mdtest's do.
    fn owner(&self) -> usize {
        let shift = match self.action {
            PhaseAction::Write | PhaseAction::Find => 0,
            PhaseAction::Stat => 1,
            PhaseAction::Read => 1 + usize::from(!self.data.is_bytes()),
            PhaseAction::Delete => 3,
        };
        let Io500Process { rank, processes, .. } = *self.process;
        // A shift never comes round to the process's own data.
        (rank + if shift == 0 { 0 } else { 1 + (shift - 1) % (processes - 1).max(1) }) % processes
    }
}

impl Lane for PhaseLane<'_> {
    fn kinds(&self) -> &'static [&'static str] {
        match self.action {
            PhaseAction::Write if self.data.is_bytes() => &["write", "fsync"],
            PhaseAction::Write => &["create"],
            PhaseAction::Find => &["scan"],
            PhaseAction::Read => &["read"],
            PhaseAction::Stat => &["stat"],
            PhaseAction::Delete => &["delete"],
        }
    }

    fn run(&mut self, meter: &mut Meter) -> Result<()> {
        let (process, owner, before) = (self.process, self.owner(), facts::device_bytes());
        let mut quota = process.progress.quota(self.data, owner, self.action == PhaseAction::Write);
        let work = Assignment { process, data: self.data, action: self.action, owner };
        meter.skip();
        match self.action {
            PhaseAction::Find => metadata::find(process, meter),
            _ if self.data.is_bytes() => bandwidth::run(&work, &mut quota, &mut self.buffer, meter),
            _ => metadata::run(&work, &mut quota, &mut self.buffer, meter),
        }
        .context(self.name)?;

        if quota.was_cut_short() {
            let why = "at half the free space or memory, or at size or files";
            self.found.notes.push(format!("writes stopped before the stonewall, {why}, so the score is unofficial"));
        }
        let read = before.zip(facts::device_bytes()).map(|(before, after)| (after[0] - before[0]) as f64);
        if self.action == PhaseAction::Read && process.storage.in_memory() {
            self.found
                .notes
                .push(format!("all reads came from the cache: {} has no device", process.storage.filesystem));
        } else if self.action == PhaseAction::Read && read < Some((quota.done() * self.data.unit()) as f64 * 0.95) {
            self.found.notes.push(format!("{} came from the page cache, wholly or in part", self.name));
        }
        Ok(())
    }

    fn findings(&self) -> Findings {
        self.found.clone()
    }
}

/// What one process does, and to whose data.
#[derive(Clone, Copy)]
struct Assignment<'a> {
    process: &'a Io500Process,
    data: Dataset,
    action: PhaseAction,
    owner: usize,
}

//! The system as one trial has it, from the first setting applied to the last one undone.

use anyhow::Result;

use super::{ALL, Launch, LoopImages};
use crate::facts::{ProcessView, Storage};
use crate::journal::{Change, Scratch, ScratchDirectory, Undo};
use crate::plan::{Keys, Scope};
use crate::record::Facts;

/// What settings draw on, which lasts from trial to trial.
pub struct SettingResources {
    pub images: LoopImages,
    /// The controllers of cgroups that were turned on, the newest first.
    pub controllers: Vec<Undo>,
    pub scratch: Scratch,
    /// The devices given up with `--destroy`.
    pub destroy: Vec<String>,
}

pub struct AppliedSettings<'a> {
    pub keys: &'a Keys,
    pub(super) variants: &'a [Keys],
    /// What the workload runs on: the scratch filesystem once there is one.
    pub storage: Storage,
    /// The storage under `dir` itself, whatever is mounted for the trial.
    pub(super) outer: Storage,
    pub launch: Launch,
    /// The size of a scratch filesystem, the same for every variant.
    pub(super) capacity: u64,
    /// Facts that are known only while a setting is applied.
    pub(super) known: Facts,
    pub(super) undo: Vec<Undo>,
    pub(super) teardown: Option<Undo>,
    pub(super) mount_point: Option<ScratchDirectory>,
}

impl<'a> AppliedSettings<'a> {
    pub fn new(variants: &'a [Keys], variant: usize, storage: Storage, capacity: u64) -> Self {
        let (launch, known, undo) = Default::default();
        Self {
            keys: &variants[variant],
            variants,
            outer: storage.clone(),
            storage,
            launch,
            capacity,
            known,
            undo,
            teardown: None,
            mount_point: None,
        }
    }

    pub fn apply(&mut self, resources: &mut SettingResources) -> Result<()> {
        ALL.iter().try_for_each(|setting| setting.apply(self, resources))
    }

    /// Journals a change that the caller is about to make.
    pub(super) fn record(&mut self, resources: &SettingResources, change: Change) -> Result<()> {
        self.undo.push(resources.scratch.journal().record(change)?);
        Ok(())
    }

    /// The devices under the trial's directory, as directories in sysfs.
    pub fn devices(&self) -> Vec<std::path::PathBuf> {
        [self.storage.stack.layers(), self.outer.stack.layers()].concat()
    }

    /// Whether the filesystem was made for this trial, and goes with it.
    pub fn owns_filesystem(&self) -> bool {
        self.mount_point.is_some()
    }

    /// Whether the user's commands may change what is at `dir` between trials.
    pub fn has_hooks(&self) -> bool {
        self.variants.iter().flat_map(super::among).any(|(_, key)| key.scope == Scope::Hook && key.prepares)
    }

    /// Proves the settings that are not properties of a process. Every setting has been applied by now, so one that a
    /// later one undid is caught.
    pub fn prove(&self) -> Result<Vec<String>> {
        Ok(ALL.iter().map(|setting| setting.prove(self)).collect::<Result<Vec<_>>>()?.concat())
    }

    pub fn prove_process(&self, process: &ProcessView) -> Result<Vec<String>> {
        Ok(ALL.iter().map(|setting| setting.prove_process(self, process)).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Proves what a command inherits from the process that starts it, which is all but its environment.
    pub fn prove_starter(&self, process: &ProcessView) -> Result<Vec<String>> {
        let inherited = ALL.iter().filter(|setting| !setting.demands(self.variants).inspection);
        Ok(inherited.map(|setting| setting.prove_process(self, process)).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Whether what a proof says holds in another process too. There is no answer if it is not about a process.
    pub fn holds_in(&self, proof: &str, process: &ProcessView) -> Option<bool> {
        let (name, _) = proof.split_once('=')?;
        let is_of_process = |scope| matches!(scope, Scope::Environment | Scope::Placement | Scope::Cgroup);
        let setting = ALL
            .iter()
            .find(|setting| setting.keys().iter().any(|key| key.matches(name) && is_of_process(key.meaning.scope)))?;
        Some(setting.prove_process(self, process).is_ok())
    }

    /// The facts of the storage and of the settings.
    pub fn facts(&self, process: &ProcessView) -> Result<Facts> {
        let mut facts = Storage::of(&self.storage.dir)?.facts();
        facts.extend(self.known.clone());
        facts.extend(ALL.iter().flat_map(|setting| setting.facts(self, process)));
        Ok(facts)
    }

    /// Runs the user's `teardown`, while whatever `setup` started is still there for it to stop.
    pub fn tear_down(&mut self) -> Result<()> {
        self.teardown.as_mut().map_or(Ok(()), Undo::undo)
    }

    /// Undoes everything, newest first, and returns the first failure.
    pub fn undo(&mut self) -> Result<()> {
        let torn_down = self.tear_down();
        let undone: Vec<Result<()>> = self.undo.drain(..).rev().map(|mut undo| undo.undo()).collect();
        torn_down.and(undone.into_iter().collect())
    }
}

impl Drop for AppliedSettings<'_> {
    fn drop(&mut self) {
        // A change that cannot be undone here stays in the journal, for the guardian or `abperf restore`.
        let _ = self.undo();
    }
}

//! The workloads and keys that a plan may name.

use super::key::{Declaration, Key};
use super::meaning::KeyMeaning;
use super::scheduling::SCHEDULING;
use super::{Keys, Phase};
use crate::units::Metric;

/// A key whose value does not go with the others.
#[derive(Debug)]
pub struct Conflict {
    pub key: String,
    pub problem: String,
}

impl Conflict {
    /// Refuses `key` with `problem` unless `holds`.
    pub fn unless<T>(holds: bool, key: Key<T>, problem: impl Into<String>) -> Result<(), Self> {
        Self::named_unless(holds, key.name(), problem)
    }

    /// Does the same for a key that is known by its name, such as a member of a family.
    pub fn named_unless(holds: bool, key: &str, problem: impl Into<String>) -> Result<(), Self> {
        if holds { Ok(()) } else { Err(Self { key: key.into(), problem: problem.into() }) }
    }
}

/// What a plan needs to know of a workload.
pub trait Entry: Sync {
    fn name(&self) -> &'static str;

    fn about(&self) -> &'static str;

    fn keys(&self) -> &'static [Declaration];

    fn check(&self, _keys: &Keys) -> Result<(), Conflict> {
        Ok(())
    }

    /// Fills in the defaults that depend on other keys.
    fn complete(&self, _keys: &mut Keys) {}

    /// Adds the keys that are in a file which another key names. It is called once, where the plan is made.
    fn read_sources(&self, _keys: &mut Keys) -> Result<(), Conflict> {
        Ok(())
    }

    /// The cells that these variants are compared in.
    fn phases(&self, _variants: &[Keys]) -> anyhow::Result<Vec<Phase>> {
        Ok(vec![Phase::new("", Metric::operations())])
    }
}

pub struct Catalogue {
    pub workloads: Vec<&'static dyn Entry>,
    /// The keys that change the system, which every workload takes.
    pub settings: Vec<&'static Declaration>,
    /// The keys that abperf gives to variants itself, and that a user cannot.
    pub implied: &'static [Declaration],
    pub check_settings: fn(&Keys) -> Result<(), Conflict>,
}

impl Catalogue {
    pub fn workload(&self, name: &str) -> Option<&'static dyn Entry> {
        self.workloads.iter().copied().find(|entry| entry.name() == name)
    }

    pub fn names(&self) -> Vec<&'static str> {
        self.workloads.iter().map(|entry| entry.name()).collect()
    }

    /// Every key that `workload` takes.
    pub fn keys(&self, workload: &dyn Entry) -> impl Iterator<Item = &'static Declaration> + use<'_> {
        workload.keys().iter().chain(SCHEDULING).chain(self.settings.iter().copied())
    }

    pub fn key(&self, workload: &dyn Entry, name: &str) -> Option<&'static Declaration> {
        self.keys(workload).find(|key| key.matches(name))
    }

    /// Refuses keys that do not go together on any machine.
    pub fn check(&self, workload: &dyn Entry, keys: &Keys) -> Result<(), Conflict> {
        workload.check(keys).and_then(|()| (self.check_settings)(keys))
    }

    /// Every key that a point may have. A workload that was imported from another tool has none of its own.
    pub fn declarations(&self, workload: &str) -> impl Iterator<Item = &'static Declaration> + use<'_> {
        let own = self.workload(workload).map(|entry| entry.keys()).unwrap_or_default();
        own.iter().chain(SCHEDULING).chain(self.settings.iter().copied()).chain(self.implied)
    }

    /// What a point's key means. A parameter that was imported from another tool is plain.
    pub fn meaning(&self, workload: &str, name: &str) -> &'static KeyMeaning {
        self.declarations(workload).find(|key| key.matches(name)).map_or(&KeyMeaning::PLAIN, |key| &key.meaning)
    }
}

//! The workloads and keys that a plan may name.

use super::{Keys, Kind, Phase};
use crate::units::Metric;

/// One key. A name such as `env.NAME` stands for the family of keys that start with `env.`.
#[derive(Clone, Copy, Debug)]
pub struct Key {
    pub name: &'static str,
    pub kind: Kind,
    pub default: Option<&'static str>,
    pub help: &'static str,
    /// Whether variants may differ in it.
    pub varies: bool,
}

impl Key {
    pub const fn new(name: &'static str, kind: Kind, help: &'static str) -> Self {
        Self { name, kind, default: None, help, varies: true }
    }

    pub const fn default(self, default: &'static str) -> Self {
        Self { default: Some(default), ..self }
    }

    pub fn matches(&self, name: &str) -> bool {
        match self.name.split_once('.') {
            Some((family, _)) => name.split_once('.').is_some_and(|(own, rest)| own == family && !rest.is_empty()),
            None => self.name == name,
        }
    }

    pub const fn same_for_all(self) -> Self {
        Self { varies: false, ..self }
    }
}

/// Keys that every workload takes, which say how it is measured.
pub const SCHEDULING: &[Key] = &[
    Key::new("slice", Kind::Switch, "Take turns of milliseconds, or run whole trials").same_for_all(),
    Key::new("trial", Kind::Time, "How long each trial measures a phase").same_for_all(),
    Key::new("warmup", Kind::Time, "Unmeasured work before each phase").same_for_all(),
    Key::new("timeout", Kind::Time, "How long a step may overrun before it counts as hung").same_for_all(),
    Key::new("counters", Kind::Switch, "Record counters for clues; true adds a virtual machine's hardware counters"),
    Key::new("profile", Kind::Switch, "Profile the cells that differ; true does so however long it takes")
        .same_for_all(),
];

/// A key whose value does not go with the others.
#[derive(Debug)]
pub struct Conflict {
    pub key: String,
    pub problem: String,
}

impl Conflict {
    /// Refuses `key` with `problem` unless `holds`.
    pub fn unless(holds: bool, key: &str, problem: impl Into<String>) -> Result<(), Self> {
        if holds { Ok(()) } else { Err(Self { key: key.into(), problem: problem.into() }) }
    }
}

/// What a plan needs to know of a workload.
pub trait Entry: Sync {
    fn name(&self) -> &'static str;

    fn about(&self) -> &'static str;

    fn keys(&self) -> &'static [Key];

    fn check(&self, _keys: &Keys) -> Result<(), Conflict> {
        Ok(())
    }

    /// Fills in the defaults that depend on other keys.
    fn complete(&self, _keys: &mut Keys) {}

    /// The cells that these variants are compared in.
    fn phases(&self, _variants: &[Keys]) -> anyhow::Result<Vec<Phase>> {
        Ok(vec![Phase::new("", Metric::operations())])
    }
}

pub struct Catalogue {
    pub workloads: Vec<&'static dyn Entry>,
    /// The keys that change the system, which every workload takes.
    pub settings: Vec<&'static Key>,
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
    pub fn keys(&self, workload: &dyn Entry) -> impl Iterator<Item = &'static Key> + use<'_> {
        workload.keys().iter().chain(SCHEDULING).chain(self.settings.iter().copied())
    }

    pub fn key(&self, workload: &dyn Entry, name: &str) -> Option<&'static Key> {
        self.keys(workload).find(|key| key.matches(name))
    }
}

/// The end of a message about a wrong name: the nearest valid one, and the list if it is short.
pub fn suggest(wrong: &str, valid: &[&str]) -> String {
    let wrong: String = wrong.to_lowercase().chars().take(64).collect();
    let likeness = |name: &str| {
        // `sysclt.vm.x` is to be matched with `sysctl.NAME`.
        let (wrong, name) = match (wrong.split_once('.'), name.split_once('.')) {
            (Some((wrong, _)), Some((family, "NAME" | "PATH"))) => (wrong, family),
            _ => (wrong.as_str(), name),
        };
        let is_slip = strsim::damerau_levenshtein(wrong, name) <= name.len().div_ceil(4);
        let is_part = name.len() > 2 && wrong.contains(name);
        strsim::jaro_winkler(wrong, name) + f64::from(2 * u8::from(is_slip) + u8::from(is_part))
    };
    match valid.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(nearest) if valid.len() > 20 => format!("; the nearest is `{nearest}`"),
        Some(nearest) => format!("; the nearest is `{nearest}` (of {})", valid.join(", ")),
        None => String::new(),
    }
}

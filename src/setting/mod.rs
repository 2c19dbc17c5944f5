//! Keys that change the system: a file or folder for each kind, behind one trait. Each is applied,
//! proved from what the kernel says is in force, and undone.

mod applied;
mod boot;
mod cgroup;
mod environment;
mod filesystem;
mod hooks;
mod knob;
mod launch;
pub mod layout;
mod placement;
mod values;

use anyhow::{Result, bail};

pub use applied::{AppliedSettings, SettingResources};
pub use boot::{
    ACCEL, CARRY, CMDLINE, DISK, HOST, KERNEL, MEMORY, MODULES, REBOOT, REVISION, VCPUS, flags, unproved_flags,
};
pub use environment::{ENV, PRELOAD};
pub use filesystem::{CAPACITY, DEVICE, FS, LoopImages, capacity, foresee, programs};
pub use hooks::{SETUP, TEARDOWN};
pub use knob::{is_displaced, key_for_fact};
pub use launch::Launch;
pub use placement::cpus_for;

use crate::facts::{ProcessView, Storage};
use crate::journal::guardian::Holds;
use crate::plan::{Conflict, Declaration, KeyMeaning, Keys, Point, declarations};
use crate::record::Facts;

/// Every setting, in the order that they are applied. The user's `setup` comes last, so that it sees the rest.
static ALL: &[&dyn Setting] = &[
    &boot::BootSetting,
    &filesystem::Filesystem,
    &knob::Knobs,
    &cgroup::Cgroup,
    &placement::Placement,
    &environment::Environment,
    &hooks::HookSetting,
];

/// Whether a variant's settings may change how much of the page cache its trials can dirty.
pub fn may_limit_page_cache(keys: &Keys) -> bool {
    keys.family(cgroup::CGROUP).any(|(file, _)| file.starts_with("memory."))
        || keys.family(knob::SYSCTL).any(|(name, _)| name.starts_with("vm.dirty"))
}

/// One variant at one point, before anything runs.
pub struct VariantSurvey<'a> {
    pub keys: &'a Keys,
    /// The storage that is under `dir` now.
    pub storage: &'a Storage,
    pub destroy: &'a [String],
    /// The locks and namespaces that the guardian holds. A dry run does not hold the machine.
    pub holds: Holds,
}

/// What a setting asks of the runner, given all the variants of a point.
#[derive(Clone, Copy, Debug, Default)]
pub struct Demands {
    /// Why the variants cannot be in force side by side.
    pub exclusive: Option<&'static str>,
    /// Why slices could mislead, although the variants can be in force side by side.
    pub hazard: Option<&'static str>,
    /// Whether each trial must write its own files, under its own settings.
    pub own_data: bool,
    /// Whether the proof needs a look at the program itself.
    pub inspection: bool,
    pub holds: Holds,
}

trait Setting: Sync {
    fn keys(&self) -> &'static [Declaration];

    /// Refuses keys that cannot work on any machine.
    fn check(&self, _keys: &Keys) -> Result<(), Conflict> {
        Ok(())
    }

    fn demands(&self, variants: &[Keys]) -> Demands;

    /// What this machine, or this user, cannot do. Each problem names its key.
    fn survey(&self, _asked: &VariantSurvey) -> Vec<anyhow::Error> {
        Vec::new()
    }

    fn apply(&self, settings: &mut AppliedSettings, resources: &mut SettingResources) -> Result<()>;

    /// Checks the system, and says what it proved.
    fn prove(&self, _settings: &AppliedSettings) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Checks a process that does the work, and says what it proved.
    fn prove_process(&self, _settings: &AppliedSettings, _process: &ProcessView) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// What is in force for each key that any variant names, where other facts do not say.
    fn facts(&self, _settings: &AppliedSettings, _process: &ProcessView) -> Facts {
        Facts::new()
    }
}

pub fn keys() -> Vec<&'static Declaration> {
    ALL.iter().flat_map(|setting| setting.keys()).collect()
}

/// The keys that abperf gives to variants itself.
pub const IMPLIED: &[Declaration] = declarations![REVISION, layout::LAYOUTS, layout::LAYOUT_STORE];

/// The settings among `keys`, by name, each with its meaning.
pub fn among(keys: &Keys) -> impl Iterator<Item = (&str, &'static KeyMeaning)> {
    let declared = || ALL.iter().flat_map(|setting| setting.keys()).chain(IMPLIED);
    keys.iter().filter_map(move |(name, _)| Some((name, &declared().find(|key| key.matches(name))?.meaning)))
}

pub fn check(keys: &Keys) -> Result<(), Conflict> {
    ALL.iter().try_for_each(|setting| setting.check(keys))
}

pub fn demands(variants: &[Keys]) -> Demands {
    ALL.iter().map(|setting| setting.demands(variants)).fold(Demands::default(), |all, one| Demands {
        exclusive: all.exclusive.or(one.exclusive),
        hazard: all.hazard.or(one.hazard),
        own_data: all.own_data || one.own_data,
        inspection: all.inspection || one.inspection,
        holds: all.holds.with(one.holds),
    })
}

pub fn holds(points: &[Point]) -> Holds {
    points.iter().map(|point| demands(&point.keys).holds).fold(Holds::default(), Holds::with)
}

/// Every problem that can be seen before anything runs.
pub fn survey(asked: &VariantSurvey) -> Vec<String> {
    ALL.iter().flat_map(|setting| setting.survey(asked)).map(|error| format!("{error:#}")).collect()
}

/// The part of `keys` that belongs to `setting`.
fn own(setting: &dyn Setting, keys: &Keys) -> Keys {
    keys.only(|name| setting.keys().iter().any(|key| key.matches(name)))
}

fn is_used(setting: &dyn Setting, variants: &[Keys]) -> bool {
    variants.iter().any(|keys| own(setting, keys) != Keys::default())
}

fn differs(setting: &dyn Setting, variants: &[Keys]) -> bool {
    variants.iter().any(|keys| own(setting, keys) != own(setting, &variants[0]))
}

/// Returns the proof `key=asked` if `holds`, and otherwise the error that every failed proof has.
fn in_force(holds: bool, key: &str, asked: &str, found: impl std::fmt::Display) -> Result<String> {
    if !holds {
        bail!("{key} is not in force: asked for `{asked}`, found {found}");
    }
    Ok(format!("{key}={asked}"))
}

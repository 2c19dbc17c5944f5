//! `sysctl.NAME`, `knob.PATH` and `queue.NAME`: files that hold one value.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use nix::unistd::{AccessFlags, access};

use super::FS;
use super::{
    AppliedSettings, DEVICE, Demands, Setting, SettingResources, VariantSurvey, differs, in_force, own, values,
};
use crate::facts::stack::name_of;
use crate::facts::{self, Device, ProcessView, READ_AHEAD, Storage};
use crate::journal::Change;
use crate::journal::guardian::Holds;
use crate::journal::knob::{self, SavedKnob};
use crate::plan::{Conflict, Declaration, Family, Key, Keys, Scope, declarations, suggest};
use crate::record::Facts;
use crate::text::listed;

pub(super) const SYSCTL: Key<Family> =
    Key::family("sysctl.NAME", "A kernel tunable, as in sysctl.vm.dirty_ratio=10").acts_on(Scope::System);
const KNOB: Key<Family> =
    Key::family("knob.PATH", "Any file that holds one value, as in knob./sys/kernel/debug/x86/pti_enabled=0")
        .acts_on(Scope::System)
        .has_aliases();
const QUEUE: Key<Family> =
    Key::family("queue.NAME", "A setting of the block queue under dir, as in queue.scheduler=none")
        .acts_on(Scope::Disk)
        .members_move(&[("scheduler", &["queue.iosched/"])]);
const KEYS: &[Declaration] = declarations![SYSCTL, KNOB, QUEUE];

/// Knobs that stay as they are until the next boot, at any value or from the one given.
const ONE_WAY: &[(&str, Option<&str>)] = &[
    ("kernel/modules_disabled", None),
    ("kernel/kexec_load_disabled", None),
    ("kernel/kexec_load_limit_panic", None),
    ("kernel/kexec_load_limit_reboot", None),
    ("kernel/tainted", None),
    ("kernel/unprivileged_bpf_disabled", Some("1")),
    ("kernel/yama/ptrace_scope", Some("3")),
    ("netfilter/nf_hooks_lwtunnel", None),
    ("security/lockdown", None),
    ("smt/control", Some("forceoff")),
    ("power/state", None),
];

/// Setting one of a pair sets the other to zero.
const PAIRS: &[[&str; 2]] = &[
    ["dirty_bytes", "dirty_ratio"],
    ["dirty_background_bytes", "dirty_background_ratio"],
    ["overcommit_kbytes", "overcommit_ratio"],
];

pub struct Knobs;

/// The files of a key. A queue's setting has one in each device at which it takes effect.
fn paths_of(key: &str, storage: &Storage) -> Result<Vec<PathBuf>> {
    let Some(name) = key.strip_prefix(QUEUE.prefix()) else { return Ok(vec![path_of(key)?]) };
    let files = storage.queue_files(name);
    ensure!(!files.is_empty(), "dir is on {}, under which no block device can be seen", storage.filesystem);
    files.into_iter().map(resolved).collect()
}

fn path_of(key: &str) -> Result<PathBuf> {
    resolved(match key.strip_prefix(SYSCTL.prefix()) {
        // As with sysctl(8), slashes may stand for dots, so that a name can hold one.
        Some(name) => {
            Path::new("/proc/sys").join(if name.contains('/') { name.into() } else { name.replace('.', "/") })
        }
        None => key.strip_prefix(KNOB.prefix()).unwrap_or(key).into(),
    })
}

/// Says where a queue's setting is in force, unless that is plain.
fn layer(key: &str, storage: &Storage) -> String {
    let Some(name) = key.strip_prefix(QUEUE.prefix()) else { return String::new() };
    let files = storage.queue_files(name);
    let disk = |file: &PathBuf| file.ancestors().find(|dir| dir.ends_with("queue"))?.parent().map(name_of);
    match Vec::from_iter(files.iter().filter_map(disk)) {
        disks if disks.is_empty() => format!(" in {} itself", storage.filesystem),
        _ if storage.stack.layers().len() == 1 => String::new(),
        disks => format!(" on {}", listed(&disks)),
    }
}

fn resolved(path: PathBuf) -> Result<PathBuf> {
    path.canonicalize().map_err(|error| {
        let siblings = facts::entries(path.parent().unwrap_or(&path));
        let names: Vec<&str> = siblings.iter().map(|(name, _)| name.as_str()).collect();
        let hint = suggest(&path.file_name().unwrap_or_default().to_string_lossy(), &names);
        anyhow!("cannot use {}: {error}{hint}", path.display())
    })
}

/// The key that gives a fact each of two values, or why there should be none. The facts may be of other machines.
pub fn key_for_fact(fact: &str, values: [&str; 2]) -> Result<String, &'static str> {
    const OF_DEVICE: [&str; 2] = ["queue.write_cache", "queue.zoned"];
    const RUNS_PROGRAMS: [&str; 4] = ["core_pattern", "modprobe", "poweroff_cmd", "hotplug"];
    let key = match facts::knob_of(fact) {
        Some(path) => KNOB.member(&path),
        None if fact.starts_with(SYSCTL.prefix()) || fact.starts_with(QUEUE.prefix()) => fact.into(),
        None => return Err("no key sets it while the machine runs"),
    };
    let slashed = key.replace('.', "/");
    let is_plain = |text: &str, signs: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c));
    let is_sysctl = key.starts_with(SYSCTL.prefix());
    // Every disk has the same files in its queue, so any of this machine's shows which ones can be written.
    let files = match key.strip_prefix(QUEUE.prefix()) {
        Some(name) => {
            Vec::from_iter(facts::entries("/sys/block").into_iter().map(|(_, disk)| disk.join("queue").join(name)))
        }
        None => path_of(&key).into_iter().collect(),
    };
    let is_writable = |file: &PathBuf| file.metadata().is_ok_and(|own| own.permissions().mode() & 0o200 != 0);
    if !is_plain(fact, " ._-/")
        || fact.contains("..")
        || values.iter().any(|value| value.is_empty() || !is_plain(value, " _-+,"))
        || RUNS_PROGRAMS.iter().any(|end| key.ends_with(end))
    {
        Err("its value is empty or hidden, or may be a path, a command or an address")
    } else if ONE_WAY
        .iter()
        .any(|(name, from)| slashed.ends_with(name) && from.is_none_or(|from| values.contains(&from)))
    {
        Err("it cannot be set back until the next boot")
    } else if is_sysctl && facts::is_sized_at_boot(&key[SYSCTL.prefix().len()..]) {
        Err("it follows from the size of memory")
    } else if OF_DEVICE.contains(&fact) || !files.iter().any(is_writable) {
        Err("it cannot be set here")
    } else {
        Ok(key)
    }
}

/// Whether a knob shows zero only because its partner is in force.
pub fn is_displaced(fact: &str, facts: &Facts) -> bool {
    let is_zero = |name: &str| facts.get(&SYSCTL.member(&format!("vm.{name}"))).is_some_and(|value| value == "0");
    let name = fact.strip_prefix("sysctl.vm.").unwrap_or_default();
    PAIRS.iter().any(|pair| pair.contains(&name) && is_zero(name) && !pair.iter().all(|own| is_zero(own)))
}

/// The read-ahead of the queue that `path` is another file of. The kernel raises it whenever a queue's limits are written.
fn read_ahead_beside(path: &Path) -> Option<PathBuf> {
    let queue = path.parent().filter(|dir| dir.starts_with("/sys") && dir.ends_with("queue"))?;
    Some(queue.join(READ_AHEAD)).filter(|own| own != path)
}

/// The knobs that the kernel changes when `path` is written.
fn moved_by(path: &Path) -> Vec<PathBuf> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let beside = |other: &str| path.with_file_name(other);
    let everywhere =
        |conf: &Path, name: &str| facts::entries(conf).into_iter().map(|(_, dir)| dir.join(name)).collect::<Vec<_>>();
    let forwarding = || {
        let conf = Path::new("/proc/sys/net/ipv4/conf");
        [everywhere(conf, "forwarding"), vec![conf.join("all/accept_redirects")]].concat()
    };
    let mut moved = match (&*name, path.ancestors().nth(2)) {
        _ if path.ends_with("ipv4/ip_forward") || path.ends_with("ipv4/conf/all/forwarding") => forwarding(),
        _ if path.ends_with("transparent_hugepage/enabled") => vec!["/proc/sys/vm/min_free_kbytes".into()],
        ("scheduler", _) => {
            let own = facts::entries(beside("iosched")).into_iter().map(|(_, path)| path);
            ["nr_requests", "async_depth", "wbt_lat_usec"].map(beside).into_iter().chain(own).collect()
        }
        ("nr_requests", _) => vec![beside("async_depth")],
        // `all` and `default` are copied to the interfaces.
        (name, Some(conf)) if conf.starts_with("/proc/sys/net") && conf.ends_with("conf") => everywhere(conf, name),
        (name, _) => PAIRS.iter().filter(|pair| pair.contains(&name)).flatten().map(|other| beside(other)).collect(),
    };
    moved.extend(read_ahead_beside(path));
    moved.retain(|other| other != path);
    moved
}

/// A variant's knobs, in the order to write them. The scheduler comes first, since changing it resets the rest of the
/// queue.
fn ordered(keys: &Keys) -> Vec<(String, String)> {
    let mut knobs: Vec<_> = own(&Knobs, keys).iter().map(|(key, value)| (key.to_owned(), value.to_string())).collect();
    knobs.sort_by_key(|(key, _)| !key.ends_with("scheduler"));
    knobs
}

fn is_on_own_loop(key: &str, keys: &Keys) -> bool {
    key.starts_with(QUEUE.prefix()) && super::capacity(keys, 0, 0).is_some()
}

/// Reads a knob's value, unless the knob is a sysctl that only root may see.
fn public_value(path: &Path) -> Option<String> {
    let is_private =
        path.starts_with("/proc/sys") && path.metadata().is_ok_and(|file| file.permissions().mode() & 0o004 == 0);
    facts::value(path).filter(|_| !is_private)
}

fn survey(key: &str, value: &str, asked: &VariantSurvey) -> Result<()> {
    if is_on_own_loop(key, asked.keys) {
        return Ok(());
    }
    let mut storage = asked.storage.clone();
    if let Some(device) = asked.keys.given_text(DEVICE) {
        (storage.stack, storage.own_read_ahead) = (Device::at(device)?.stack(), None);
    }
    paths_of(key, &storage)?.into_iter().try_for_each(|path| survey_file(path, value, asked))
}

fn survey_file(path: PathBuf, value: &str, asked: &VariantSurvey) -> Result<()> {
    ensure!(path.is_file(), "{} is not a file", path.display());
    if path.starts_with("/sys") && (path.ends_with("write_cache") || path.ends_with("cache_type")) {
        ensure!(
            asked.destroy.iter().filter_map(|device| Device::at(device).ok()).any(|device| device.owns(&path)),
            "it can lose other people's data, so it is set only with fs=... on abperf's own loop device, \
             or on a whole disk given up with --destroy, which {} is not",
            path.display()
        );
    }
    let is_final =
        |(name, from): &(&str, Option<&str>)| path.ends_with(name) && from.is_none_or(|from| values::same(value, from));
    ensure!(!ONE_WAY.iter().any(is_final), "it cannot be set back until the next boot");
    let mode = path.metadata()?.permissions().mode();
    ensure!(mode & 0o444 != 0, "it cannot be read, so it could be neither proved nor set back; use setup");
    ensure!(mode & 0o222 != 0, "{} is read-only", path.display());
    access(&path, AccessFlags::R_OK | AccessFlags::W_OK)
        .map_err(|errno| anyhow!("it needs root to write {}: {}", path.display(), errno.desc()))?;

    let moved = moved_by(&path);
    let saved = SavedKnob::of(&path, &moved).with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(saved.is_one_line(), "{} holds more than one value", path.display());
    // Writing even the present value of a knob that moves others would change them. A read-ahead is set back at once.
    let is_harmless = moved == Vec::from_iter(read_ahead_beside(&path));
    if let Some(Err(error)) = (asked.holds.machine && is_harmless).then(|| saved.rehearse()) {
        bail!("it cannot be set back, since {} refuses its present value: {error}", path.display());
    }
    Ok(())
}

impl Setting for Knobs {
    fn keys(&self) -> &'static [Declaration] {
        KEYS
    }

    fn check(&self, keys: &Keys) -> Result<(), Conflict> {
        ordered(keys).iter().try_for_each(|(key, _)| {
            let escapes = !key.starts_with(KNOB.prefix()) && (key.contains("..") || key.contains("./"));
            Conflict::named_unless(!escapes, key, "that is a path; use knob.PATH")?;
            Conflict::named_unless(
                !key.starts_with(QUEUE.prefix()) || keys.text(FS) != "tmpfs",
                key,
                "tmpfs has no block queue",
            )
        })
    }

    fn demands(&self, variants: &[Keys]) -> Demands {
        let differs = differs(self, variants);
        let machine = variants.iter().any(|keys| ordered(keys).iter().any(|(key, _)| !is_on_own_loop(key, keys)));
        let exclusive = differs.then_some("the variants' kernel settings cannot be in force side by side");
        Demands { exclusive, own_data: differs, holds: Holds { machine, ..Holds::default() }, ..Demands::default() }
    }

    fn survey(&self, asked: &VariantSurvey) -> Vec<anyhow::Error> {
        ordered(asked.keys)
            .into_iter()
            .filter_map(|(key, value)| survey(&key, &value, asked).context(key).err())
            .collect()
    }

    fn apply(&self, settings: &mut AppliedSettings, resources: &mut SettingResources) -> Result<()> {
        for (key, asked) in ordered(settings.keys) {
            for path in paths_of(&key, &settings.storage).context(key.clone())? {
                let is_number = facts::value(&path).is_some_and(|now| now.starts_with(|c: char| c.is_ascii_digit()));
                settings.record(resources, Change::Knob(SavedKnob::of(&path, &moved_by(&path))?))?;
                let read_ahead = read_ahead_beside(&path).map(|own| SavedKnob::of(&own, &[])).transpose()?;
                let written =
                    knob::write(&path, &(if is_number { values::for_kernel(&asked) } else { asked.clone() } + "\n"));
                written.with_context(|| format!("the kernel refuses {key}={asked}"))?;
                read_ahead.iter().try_for_each(SavedKnob::restore)?;
            }
        }
        Ok(())
    }

    fn prove(&self, settings: &AppliedSettings) -> Result<Vec<String>> {
        let prove = |(key, asked): (String, String)| {
            let mut proof = String::new();
            for path in paths_of(&key, &settings.storage)? {
                let shown = public_value(&path).map_or("another value".into(), |found| format!("`{found}`"));
                proof = in_force(values::same(&asked, &knob::read(&path)?), &key, &asked, shown)?;
            }
            Ok(proof + &layer(&key, &settings.storage))
        };
        ordered(settings.keys).into_iter().map(prove).collect()
    }

    fn facts(&self, settings: &AppliedSettings, _process: &ProcessView) -> Facts {
        let fact = |(key, _): (String, String)| {
            let paths = paths_of(&key, &settings.storage).ok()?;
            let found: BTreeSet<String> = paths.iter().map(|path| public_value(path)).collect::<Option<_>>()?;
            Some((key, Vec::from_iter(found).join("; ")))
        };
        settings.variants.iter().flat_map(ordered).filter_map(fact).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_knob_is_saved_with_those_that_it_moves() {
        let moved = |name: &str| moved_by(&Path::new("/proc/sys/vm").join(name));
        assert_eq!(moved("dirty_bytes"), [Path::new("/proc/sys/vm/dirty_ratio")]);
        assert_eq!(moved("dirty_background_ratio"), [Path::new("/proc/sys/vm/dirty_background_bytes")]);
        assert!(moved("swappiness").is_empty());
    }
}

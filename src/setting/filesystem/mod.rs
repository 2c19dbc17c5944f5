//! `fs`, `mkfs`, `mount`, `device` and `capacity`: a filesystem made for each trial, and mounted
//! where only the trial can see it.

mod format;
mod image;
mod options;

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};

pub use self::image::LoopImages;

use self::options::MountOptions;
use super::{AppliedSettings, Demands, Setting, SettingResources, VariantSurvey, in_force, is_used};
use crate::facts::{Device, Storage};
use crate::journal::Change;
use crate::journal::guardian::Holds;
use crate::plan::{Conflict, Content, Declaration, Evidence, Key, Keys, Scope, Text, declarations};

pub const FS: Key<Text> =
    Key::choice("fs", &["ext4", "xfs", "btrfs", "tmpfs"], "A new filesystem for each trial, on a loop device in dir")
        .acts_on(Scope::Filesystem)
        .moves(&["filesystem", "device"])
        .prepares();
const MKFS: Key<Text> =
    Key::text_or_empty("mkfs", "More arguments for mkfs").acts_on(Scope::FilesystemOption).moves(&["format"]);
const MOUNT: Key<Text> = Key::text_or_empty("mount", "Its mount options")
    .acts_on(Scope::FilesystemOption)
    .moves(&["mount options"])
    .evidence(Evidence::Fact("mount options"))
    .items_between(',');
pub const DEVICE: Key<Text> = Key::path(
    "device",
    Content::Path,
    "A block device to format in place of a loop device; --destroy must name it too",
)
.acts_on(Scope::FilesystemOption)
.moves(&["device", "device node"])
.evidence(Evidence::Nothing);
pub const CAPACITY: Key<Option<u64>> = Key::size(
    "capacity",
    1 << 20..=1 << 50,
    "The size of the loop device or tmpfs; enough for the workload if not given",
)
.acts_on(Scope::FilesystemOption)
.moves(&["format", "mount options"]);
const KEYS: &[Declaration] = declarations![FS, MKFS, MOUNT, DEVICE, CAPACITY];

pub struct Filesystem;

/// The storage that a trial with these keys will have, given what is under its `dir`.
pub fn foresee(keys: &Keys, outer: &Storage) -> Storage {
    match keys.text(FS) {
        "" => outer.clone(),
        fs => {
            let under_loops = Vec::from_iter(capacity(keys, 0, 0).map(|_| outer.clone()));
            Storage { filesystem: fs.into(), under_loops, free_bytes: None, free_inodes: None, ..outer.clone() }
        }
    }
}

/// The size of loop device that holds a workload's `bytes` and `files`; nothing if there is no loop device.
pub fn capacity(keys: &Keys, bytes: u64, files: u64) -> Option<u64> {
    const MIB: u64 = 1 << 20;
    // XFS needs 300 MiB, ext4 makes an inode for each 16 KiB, and btrfs overwrites into new space.
    let data =
        bytes.max(files.saturating_mul(16 << 10)).saturating_mul(if keys.text(FS) == "btrfs" { 12 } else { 5 }) / 4;
    let enough = if bytes == 0 && files == 0 { 1024 * MIB } else { data.saturating_add(512 * MIB) };
    let is_loop = !matches!(keys.text(FS), "" | "tmpfs") && !keys.has(DEVICE);
    is_loop.then(|| keys.given_number(CAPACITY).unwrap_or(enough) / MIB * MIB)
}

/// Refuses a mount option or an argument of mkfs that names a second device, which would be overwritten too.
fn check_no_other_device(key: &str, text: &str) -> Result<()> {
    let words =
        text.split([' ', ',', '=', '"', '\'']).filter(|word| word.contains('/') || (key == "mkfs" && !word.is_empty()));
    match words.map(PathBuf::from).find(|path| path.exists() && !path.is_dir()) {
        Some(path) => Err(anyhow!(
            "{key} names {}, which could be overwritten; only device=... may name a device",
            path.display()
        )),
        None => Ok(()),
    }
}

impl Setting for Filesystem {
    fn keys(&self) -> &'static [Declaration] {
        KEYS
    }

    fn check(&self, keys: &Keys) -> Result<(), Conflict> {
        let fs = keys.text(FS);
        for key in KEYS.iter().filter(|key| key.meaning.scope == Scope::FilesystemOption).map(|key| key.name) {
            let problem =
                format!("{key} applies to a filesystem that abperf makes; give fs too. It never remounts one of yours");
            Conflict::named_unless(keys.named(key).is_none() || !fs.is_empty(), key, problem)?;
        }
        for key in [MKFS, DEVICE] {
            Conflict::unless(keys.text(key).is_empty() || fs != "tmpfs", key, "tmpfs has no device to format")?;
        }
        Conflict::unless(!keys.has(DEVICE) || !keys.has(CAPACITY), CAPACITY, "the whole device is used")?;
        Conflict::unless(shlex::split(keys.text(MKFS)).is_some(), MKFS, "a quote is not closed")?;
        let acts =
            keys.text(MOUNT).split(',').any(|option| ["remount", "bind", "rbind", "move", "loop"].contains(&option));
        Conflict::unless(!acts, MOUNT, "each trial gets a new mount, so give only the options that it should have")
    }

    fn demands(&self, variants: &[Keys]) -> Demands {
        let used = is_used(self, variants);
        let on_device = variants.iter().any(|keys| !matches!(keys.text(FS), "" | "tmpfs"));
        Demands {
            exclusive: on_device.then_some("the variants' filesystems take turns on one device"),
            own_data: used,
            holds: Holds { mounts: used, machine: variants.iter().any(|keys| keys.has(DEVICE)), lease: false },
            ..Demands::default()
        }
    }

    fn survey(&self, asked: &VariantSurvey) -> Vec<anyhow::Error> {
        let (keys, fs) = (asked.keys, asked.keys.text(FS));
        let check = || {
            ensure!(asked.holds.mounts, "fs={fs}: it needs root, to mount a filesystem");
            [MKFS, MOUNT].into_iter().try_for_each(|key| check_no_other_device(key.name(), keys.text(key)))?;
            if fs != "tmpfs" {
                format::tool(fs)?;
                match keys.text(DEVICE) {
                    "" => image::check_loops().with_context(|| format!("fs={fs}"))?,
                    device => Device::at(device)?.check_given_up(asked.destroy)?,
                }
            }
            Ok(())
        };
        (!fs.is_empty()).then(check).and_then(Result::err).into_iter().collect()
    }

    fn apply(&self, settings: &mut AppliedSettings, resources: &mut SettingResources) -> Result<()> {
        let (keys, fs) = (settings.keys, settings.keys.text(FS));
        if fs.is_empty() {
            return Ok(());
        }
        let mut options = MountOptions::parse(keys.text(MOUNT));
        // The loop device detaches itself when nothing holds it. `_attached` holds it until the mount does.
        let (source, _attached) = match (fs, keys.text(DEVICE)) {
            ("tmpfs", _) => {
                options.data.extend(keys.given_number(CAPACITY).map(|bytes| format!("size={bytes}")));
                (PathBuf::from("abperf"), None)
            }
            (_, "") => {
                let image = resources.images.in_dir(&settings.outer, settings.capacity, &mut resources.scratch)?;
                let attached = image.attach(settings.capacity)?;
                format::make(fs, keys.text(MKFS), &attached.path)?;
                image.fill(settings.capacity)?;
                (attached.path.clone(), Some(attached))
            }
            (_, device) => {
                // Another program may have started to use the device since the last trial.
                Device::at(device)?.check_given_up(&resources.destroy)?;
                format::make(fs, keys.text(MKFS), device.as_ref())?;
                (device.into(), None)
            }
        };
        let point = settings.mount_point.insert(resources.scratch.directory(&settings.outer.dir)?).path().to_owned();
        settings.record(resources, Change::Mount(point.clone().into()))?;
        let mounted =
            nix::mount::mount(Some(&source), &point, Some(fs), options.flags, Some(options.data.join(",").as_str()));
        mounted.map_err(|errno| {
            anyhow!("the kernel refuses to mount {fs} with `{}`: {}", keys.text(MOUNT), errno.desc())
        })?;
        settings.storage = Storage::of(&point)?;
        settings.known.extend(format::describe(fs, &source, &point)?.map(|described| ("format".into(), described)));
        Ok(())
    }

    fn prove(&self, settings: &AppliedSettings) -> Result<Vec<String>> {
        let (keys, fs) = (settings.keys, settings.keys.text(FS));
        if fs.is_empty() {
            return Ok(Vec::new());
        }
        let now = Storage::of(&settings.storage.dir)?;
        let mut proved =
            vec![in_force(now.filesystem == fs && now.id != settings.outer.id, "fs", fs, &now.filesystem)?];
        for option in options::provable(keys.text(MOUNT)) {
            let found = options::contradiction(option, &now.options);
            proved.push(in_force(found.is_none(), "mount", option, found.unwrap_or_default())?);
        }
        proved.extend(format::prove(fs, keys.text(MKFS), settings.known.get("format").map_or("", String::as_str))?);
        Ok(proved)
    }
}

/// The installed programs that `fs` runs.
pub fn programs(keys: &Keys) -> Vec<std::path::PathBuf> {
    let names: &[&str] = match keys.text(FS) {
        "ext4" => &["mkfs.ext4", "dumpe2fs", "/etc/mke2fs.conf"],
        "xfs" => &["mkfs.xfs", "xfs_spaceman"],
        "btrfs" => &["mkfs.btrfs", "btrfs"],
        "" => return Vec::new(),
        _ => &[],
    };
    names.iter().chain(&["mount", "losetup", "wipefs"]).filter_map(|name| crate::facts::find_program(name)).collect()
}

//! Confines fio, so that the kernel stops it from changing anything but a list of paths.
//!
//! Two means are used together. Landlock needs no privilege, and tells reading a device from writing it. Read-only
//! mounts also stop chmod, and truncation before Linux 6.2, and they work on kernels without Landlock.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use landlock::{ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus};
use nix::errno::Errno;
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::unistd::{getegid, geteuid};
use serde::{Deserialize, Serialize};

use super::role::{PROBE, ROLE};
use crate::facts::Mount;
use crate::journal::processes;

const LANDLOCK: &str = "landlock";
const NOTHING: Option<&str> = None;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Means {
    pub landlock: bool,
    pub mounts: bool,
}

impl Means {
    /// The means that work on this machine for this user. The only test is to try them, which cannot be undone, so a
    /// helper process does that.
    pub fn available() -> Result<Self> {
        static KNOWN: OnceLock<Means> = OnceLock::new();
        if let Some(known) = KNOWN.get() {
            return Ok(*known);
        }
        // Each means is tried in a helper of its own, since a sandbox may kill a process for a system call that it does
        // not allow.
        let works = |means: &str| {
            let mut helper = processes::helper(ROLE);
            let tried = helper.args([PROBE, means]).stdin(Stdio::null()).output();
            tried.map(|tried| tried.status.success()).context("cannot start a helper")
        };
        let found = Self { landlock: works(LANDLOCK)?, mounts: works("mounts")? };
        Ok(*KNOWN.get_or_init(|| found))
    }

    pub fn are_none(self) -> bool {
        !self.landlock && !self.mounts
    }
}

#[derive(Serialize, Deserialize)]
pub struct Confinement {
    pub means: Means,
    /// The files, devices and whole directories that fio may change. Each exists, and has no link in its path.
    pub writable: Vec<OsString>,
    /// The devices that fio reads.
    pub devices: Vec<OsString>,
}

/// Runs as the helper that tries one means on itself.
pub fn probe(means: &OsStr) -> Result<()> {
    let trial = Confinement { means: Means::default(), writable: vec!["/dev/null".into()], devices: Vec::new() };
    if means == LANDLOCK { trial.restrict() } else { trial.protect_mounts() }
}

impl Confinement {
    /// Confines this process, and replaces it with `program`.
    pub fn start(&self, program: &[OsString]) -> Result<()> {
        let (program, arguments) = program.split_first().context("there is no program to confine")?;
        // Once Landlock is in force, nothing can be mounted.
        if self.means.mounts {
            let protected = self.protect_mounts();
            // A preloaded library may start a thread, and then there can be no user namespace.
            if !self.means.landlock {
                protected.context("cannot make the mounts read-only for fio")?;
            }
        }
        if self.means.landlock {
            self.restrict().context("cannot confine fio with Landlock")?;
        }
        nix::sys::prctl::set_pdeathsig(nix::sys::signal::Signal::SIGKILL)?;
        Err(Command::new(program).args(arguments).exec()).with_context(|| format!("cannot start {}", program.display()))
    }

    fn restrict(&self) -> Result<()> {
        // Later versions of Landlock also restrict ioctls on devices, which fio needs even to read one.
        let changes = AccessFs::from_write(ABI::V3);
        // A new device node would be another way to a device.
        let allowed = changes & !(AccessFs::MakeBlock | AccessFs::MakeChar);
        let rules = landlock::path_beneath_rules(&self.writable, allowed);
        let status = Ruleset::default().handle_access(changes)?.create()?.add_rules(rules)?.restrict_self()?;
        ensure!(status.ruleset != RulesetStatus::NotEnforced, "the kernel does not offer it");
        Ok(())
    }

    fn protect_mounts(&self) -> Result<()> {
        let here = std::env::current_dir()?;
        enter_namespace()?;
        mount(NOTHING, "/", NOTHING, MsFlags::MS_REC | MsFlags::MS_SLAVE, NOTHING)?;
        // A device can be written on a read-only mount. Without Landlock, those that fio has no use for are shut.
        let shuts_devices = !self.means.landlock;
        let devices = self.devices.iter().filter(|_| shuts_devices);
        let open: Vec<&Path> = self.writable.iter().chain(devices).map(Path::new).collect();
        for path in &open {
            mount(Some(*path), *path, NOTHING, MsFlags::MS_BIND | MsFlags::MS_REC, NOTHING)
                .with_context(|| format!("cannot bind {}", path.display()))?;
        }
        // Of mounts at one point, the last hides the others.
        let mounts: BTreeMap<PathBuf, Mount> = Mount::all().into_iter().map(|own| (own.point.clone(), own)).collect();
        ensure!(mounts.contains_key(Path::new("/")), "the root directory is not a mount");
        for (point, own) in mounts.iter().filter(|(point, _)| !open.iter().any(|path| point.starts_with(path))) {
            let mut flags = MsFlags::MS_REMOUNT | MsFlags::MS_BIND | MsFlags::MS_RDONLY;
            flags.set(MsFlags::MS_NOSUID, own.options.contains("nosuid"));
            flags.set(MsFlags::MS_NOEXEC, own.options.contains("noexec"));
            flags.set(MsFlags::MS_NODEV, own.options.contains("nodev") || shuts_devices);
            match mount(NOTHING, point, NOTHING, flags, NOTHING) {
                // A mount that is hidden or out of reach here is out of fio's reach too.
                Err(Errno::ENOENT | Errno::EINVAL | Errno::EACCES) if point.parent().is_some() => {}
                done => done.with_context(|| format!("cannot make {} read-only", point.display()))?,
            }
        }
        // The current directory still refers to the mount underneath the new one, so it is entered again.
        Ok(std::env::set_current_dir(here)?)
    }
}

fn enter_namespace() -> Result<()> {
    let Err(refusal) = unshare(CloneFlags::CLONE_NEWNS) else { return Ok(()) };
    // In a user namespace, fio would lose whatever privileges it has.
    ensure!(procfs::process::Process::myself()?.status()?.capeff == 0, refusal);
    let user = geteuid();
    let group = getegid();
    unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
    std::fs::write("/proc/self/setgroups", "deny")?;
    std::fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    Ok(std::fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?)
}

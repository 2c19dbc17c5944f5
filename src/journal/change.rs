//! The kinds of change to a machine, and how each is undone.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};
use std::{fmt, fs};

use anyhow::Result;
use nix::errno::Errno;
use nix::mount::{MntFlags, umount2};
use serde::{Deserialize, Serialize};

use super::controllers::Controllers;
use super::knob::SavedKnob;
use super::shell::ShellScript;

/// How long the kernel may take to let go of a mount or a cgroup whose processes have ended.
const PATIENCE: Duration = Duration::from_secs(5);
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(600);

/// Undoing a change must be harmless if it was never made, or is already undone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Change {
    /// A directory that abperf makes under a random name.
    Scratch(OsString),
    /// A mount in the guardian's namespace. Its loop device clears itself when it goes.
    Mount(OsString),
    Cgroup(OsString),
    Controllers(Controllers),
    Knob(SavedKnob),
    /// The user's `setup`, which the user's `teardown` undoes.
    Setup(ShellScript),
    /// Something on another server, which one of abperf's hidden commands removes.
    Elsewhere {
        what: String,
        dir: OsString,
        arguments: Vec<String>,
        environment: Vec<(String, String)>,
    },
}

impl Change {
    pub(super) fn outlives_boot(&self) -> bool {
        match self {
            Self::Scratch(_) | Self::Setup(_) | Self::Elsewhere { .. } => true,
            Self::Knob(saved) => saved.outlives_boot(),
            Self::Mount(_) | Self::Cgroup(_) | Self::Controllers(_) => false,
        }
    }

    /// Whether a failed undo should be tried again. A teardown that failed may have done half its work, and only its
    /// author knows what is safe. Another server may be gone for good.
    pub(super) fn is_worth_retrying(&self) -> bool {
        !matches!(self, Self::Setup(_) | Self::Elsewhere { .. })
    }

    pub(super) fn undo(&self) -> Result<()> {
        match self {
            Self::Scratch(path) => remove(|| super::remove_tree(path.as_ref())),
            Self::Cgroup(path) => remove(|| fs::remove_dir(path)),
            Self::Controllers(own) => remove(|| own.turn_off()),
            Self::Mount(path) => remove(|| match umount2(path.as_os_str(), MntFlags::UMOUNT_NOFOLLOW) {
                // The path is not a mount point: it was never mounted, or the mount went with its namespace.
                Err(Errno::EINVAL) => Ok(()),
                unmounted => Ok(unmounted?),
            }),
            Self::Knob(saved) => saved.restore(),
            Self::Setup(teardown) => teardown.run().map(drop),
            Self::Elsewhere { dir, arguments, environment, .. } => {
                let mut command = super::processes::helper(&arguments[0]);
                command.args(&arguments[1..]).current_dir(dir).envs(environment.iter().cloned());
                super::shell::run("its removal", &mut command, REMOVAL_TIMEOUT).map(drop)
            }
        }
    }
}

fn remove(attempt: impl Fn() -> io::Result<()>) -> Result<()> {
    let started = Instant::now();
    loop {
        match attempt() {
            Err(error) if error.kind() == ErrorKind::ResourceBusy && started.elapsed() < PATIENCE => {
                std::thread::sleep(Duration::from_millis(10));
            }
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error.into()),
            _ => return Ok(()),
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Scratch(path) => write!(f, "scratch directory {}", path.display()),
            Self::Mount(path) => write!(f, "mount {}", path.display()),
            Self::Cgroup(path) => write!(f, "cgroup {}", path.display()),
            Self::Controllers(own) => write!(f, "the controllers of {}", own.cgroup.display()),
            Self::Knob(saved) => write!(f, "change to {}", saved.path().display()),
            Self::Setup(_) => f.write_str("the changes that teardown is for"),
            Self::Elsewhere { what, .. } => f.write_str(what),
        }
    }
}

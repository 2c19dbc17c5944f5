//! Turns controllers of cgroup v2 on for a cgroup's children, and off again.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::knob;

/// A cgroup's processes may fork while they are being moved.
const MOST_PASSES: usize = 100;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Controllers {
    pub cgroup: PathBuf,
    /// The controllers that were off.
    pub names: Vec<String>,
    /// Only the root may have both processes and controllers. Any other's processes wait in this child meanwhile.
    pub shelter: Option<PathBuf>,
}

fn move_all(from: &Path, to: &Path) -> io::Result<()> {
    for _ in 0..MOST_PASSES {
        let pids = fs::read_to_string(from.join("cgroup.procs"))?;
        if pids.is_empty() {
            break;
        }
        for pid in pids.lines() {
            if pid == "0" {
                return Err(io::Error::other("it holds a process of another PID namespace, which cannot be moved"));
            }
            match knob::write(&to.join("cgroup.procs"), pid) {
                Err(error) if error.raw_os_error() != Some(nix::libc::ESRCH) => return Err(error),
                _ => {}
            }
        }
    }
    Ok(())
}

impl Controllers {
    fn switch(&self, sign: char) -> io::Result<()> {
        let words = Vec::from_iter(self.names.iter().map(|name| format!("{sign}{name}")));
        knob::write(&self.cgroup.join("cgroup.subtree_control"), &words.join(" "))
    }

    pub fn turn_on(&self) -> Result<()> {
        let turn_on = || {
            if let Some(shelter) = &self.shelter {
                fs::create_dir(shelter)?;
                move_all(&self.cgroup, shelter)?;
            }
            self.switch('+')
        };
        turn_on().with_context(|| format!("cannot turn on {} in {}", self.names.join(" and "), self.cgroup.display()))
    }

    pub(super) fn turn_off(&self) -> io::Result<()> {
        match self.switch('-') {
            // Somebody else's cgroup has come to use a controller.
            Err(error) if error.kind() == ErrorKind::ResourceBusy && self.shelter.is_none() => {}
            switched => switched?,
        }
        self.shelter
            .iter()
            .try_for_each(|shelter| move_all(shelter, &self.cgroup).and_then(|()| fs::remove_dir(shelter)))
    }
}

//! A scratch directory of abperf's first process, for builds that outlast any one worker.

use std::io::Read;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};

use super::{Journal, Restored, Scratch, ScratchDirectory, processes};

pub const SWEEPER_ROLE: &str = "__sweeper";

pub struct BuildDirectory {
    directory: ScratchDirectory,
    journal: Journal,
    sweeper: Child,
}

impl BuildDirectory {
    /// Makes the directory in `TMPDIR`, or else in /var/tmp, since /tmp is often small.
    pub fn open() -> Result<Self> {
        let sweeper = processes::helper(SWEEPER_ROLE)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .spawn()
            .context("cannot start a helper")?;
        let parent =
            std::path::absolute(std::env::var_os("TMPDIR").filter(|dir| !dir.is_empty()).unwrap_or("/var/tmp".into()))?;
        let journal = Journal::create()?;
        Ok(Self { directory: Scratch::new(journal.clone()).standalone(&parent)?, journal, sweeper })
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    /// A command whose processes are ended with the build directory.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        self.journal.mark().put_on(&mut command);
        command
    }

    /// Ends the processes that a build left running, which would disturb the trials.
    pub fn end_leftovers(&self) {
        self.journal.mark().end_processes();
    }
}

impl Drop for BuildDirectory {
    fn drop(&mut self) {
        self.end_leftovers();
        if self.journal.replay(&mut Restored::default()).is_ok() {
            let _ = self.sweeper.kill().and_then(|()| self.sweeper.wait());
        }
    }
}

/// Waits for abperf to be killed, and then cleans up after it.
pub fn sweep() -> Result<()> {
    processes::name_self(c"abperf-sweeper");
    nix::unistd::setsid()?;
    std::io::stdin().read_to_end(&mut Vec::new())?;
    // When abperf dies, its pipe may close a moment before its lock on the journal is released.
    std::thread::sleep(Duration::from_millis(200));
    super::restore().map(drop)
}

//! A user's server, as the trial sees it through its keeper.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, anyhow, bail};
use serde::de::DeserializeOwned;

use super::exits::{Exit, Exits, is_crash};
use super::keeper::{KeeperOrder, ServerScript};
use super::tracer::SeenProcesses;
use super::{ProcessTree, TIME_TO_DIE, log};
use crate::journal::processes::describe_exit;
use crate::protocol;
use crate::record::Counters;

/// A log may have a line for every request, so only this much of its end is read.
const READ_BYTES: u64 = 256 << 10;
/// Servers and shells use these words for a process that crashed.
const CRASH_MARKS: &[&str] = &["on signal", "by signal", "egmentation fault", "SIGSEGV", "SIGABRT", "core dumped"];
const GRAVE_MARKS: &[&str] = &["on signal", "by signal", "[emerg]", "FATAL", "fatal", "panic", "ERROR", "rror:"];

pub struct KeptServer {
    connection: Mutex<UnixStream>,
    keeper: i32,
    log: PathBuf,
    exits: Mutex<Exits>,
}

impl KeptServer {
    /// Takes the connection to the trial's keeper, which the worker gives as standard output.
    pub fn connect() -> Result<Self> {
        let connection = UnixStream::from(io::stdout().as_fd().try_clone_to_owned()?);
        // The keeper waits for the connection to close, so no other program may inherit it.
        nix::unistd::dup2_stdout(File::options().write(true).open("/dev/null")?)?;
        Ok(Self { connection: connection.into(), keeper: 0, log: PathBuf::new(), exits: Mutex::default() })
    }

    fn ask<T: DeserializeOwned>(&self, order: &KeeperOrder) -> Result<T> {
        let mut connection = self.connection.lock().unwrap_or_else(PoisonError::into_inner);
        let answer = protocol::send(&mut *connection, order).and_then(|()| protocol::receive(&mut *connection));
        answer.ok().context("abperf's process beside the server was killed, as it may be by a limit on memory")
    }

    /// Starts the server, in place of any earlier one.
    pub fn start(&mut self, script: &ServerScript) -> Result<()> {
        self.log = script.log.clone();
        self.exits = Mutex::default();
        let started: Result<i32, String> = self.ask(&KeeperOrder::Start(script.clone()))?;
        self.keeper = started.map_err(|reason| anyhow!(reason))?;
        Ok(())
    }

    /// The process that has the server's placement, and is its parent.
    pub fn keeper(&self) -> i32 {
        self.keeper
    }

    pub fn processes(&self) -> ProcessTree {
        ProcessTree::below(self.keeper)
    }

    /// How the server ended, if it has, as the end of a sentence about it.
    pub fn ending(&self) -> Result<Option<String>> {
        self.ask(&KeeperOrder::Ending)
    }

    /// Says that the load begins.
    pub fn mark(&self) -> Result<()> {
        self.ask::<bool>(&KeeperOrder::Mark).map(drop)
    }

    pub fn hardware_counters(&self) -> Result<Counters> {
        self.ask(&KeeperOrder::Count)
    }

    pub fn inspect(&self) -> Result<SeenProcesses> {
        self.ask(&KeeperOrder::Inspect)
    }

    /// Fails if the server has ended, or if a process that it had at the last check has crashed. `pids` are the
    /// processes that it has now. The keeper is left asleep unless one has gone.
    pub fn check(&self, pids: &[i32]) -> Result<()> {
        let exits = self.exits.lock().unwrap_or_else(PoisonError::into_inner).update(pids);
        if exits.is_empty() && !pids.is_empty() {
            return Ok(());
        }
        let has_logged_crash = || {
            let log = self.end_of_log();
            CRASH_MARKS.iter().any(|mark| log.contains(mark))
        };
        let crash = exits.iter().find_map(|Exit { name, status }| match status {
            Some(status) => is_crash(*status).then(|| format!("{name} {}", describe_exit(*status))),
            None => has_logged_crash().then(|| format!("{name} crashed")),
        });
        if crash.is_some() {
            // A wrapper ends a moment after the server that it waits for.
            std::thread::sleep(TIME_TO_DIE);
        }
        match (self.ending()?, crash) {
            (Some(_), Some(crash)) => bail!("the server died: {crash}"),
            (Some(ending), None) => bail!("the server died: it {ending}"),
            (None, Some(crash)) => bail!("the server lost a process: {crash}"),
            (None, None) => Ok(()),
        }
    }

    /// Like [`Self::check`], after a client has failed, as it may have because the server is dying.
    pub fn check_after_failure(&self) -> Result<()> {
        std::thread::sleep(TIME_TO_DIE);
        self.check(&self.processes().pids())
    }

    /// The last whole lines of the log. Part of a line could hold part of a secret, which would not be recognised.
    fn end_of_log(&self) -> String {
        let read = |file: File| {
            let length = file.metadata()?.len();
            let mut end = vec![0; length.min(READ_BYTES) as usize];
            file.read_exact_at(&mut end, length.saturating_sub(READ_BYTES))?;
            let text = String::from_utf8_lossy(&end);
            Ok(text.split_inclusive('\n').skip((length > READ_BYTES).into()).collect())
        };
        File::open(&self.log).and_then(read).unwrap_or_default()
    }

    /// Adds the end of the server's log to an error.
    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        match log::excerpt(&self.end_of_log(), GRAVE_MARKS) {
            excerpt if excerpt.is_empty() => anyhow!("{error:#}; the server printed nothing"),
            excerpt => anyhow!("{error:#}; the server's log ends: {excerpt}"),
        }
    }
}

//! Starts a trial's processes, gives them orders, and notices when one dies or hangs.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use nix::poll::{PollFd, PollFlags, ppoll};

use crate::journal::guardian::signal_pipe;
use crate::journal::processes;
use crate::memory_file;
use crate::protocol;
use crate::server::KEEPER_ROLE;
use crate::setting::Launch;
use crate::worker::orders::{TRIAL_ROLE, TrialAnswer, TrialOrder, TrialSpec};

/// A keeper has asked, and then forced, its server to end well within this time.
const KEEPER_PATIENCE: Duration = Duration::from_secs(20);

struct TrialProcess {
    process: Child,
    socket: UnixStream,
    read_timeout: Duration,
    /// Becomes readable when a child of the worker ends. It is present if the trial runs commands, since they may stop
    /// a daemon that the worker has adopted and must reap.
    child_ended: Option<&'static UnixStream>,
}

/// The stream that SIGCHLD makes readable. The worker has only one, since a signal's handler is never removed.
fn child_ended() -> Result<&'static UnixStream> {
    static PIPE: OnceLock<UnixStream> = OnceLock::new();
    if let Some(pipe) = PIPE.get() {
        return Ok(pipe);
    }
    let pipe = signal_pipe(&[signal_hook::consts::SIGCHLD])?;
    Ok(PIPE.get_or_init(|| pipe))
}

pub struct TrialProcesses {
    children: Vec<TrialProcess>,
    /// The parent of the user's server, if the trial has one.
    keeper: Option<Child>,
    timeout: Duration,
    _shared_file: File,
}

impl TrialProcesses {
    /// Starts `count` processes. Each gets `spec`, with its own number and the shared file filled in.
    pub fn start(count: usize, spec: &TrialSpec, launch: &Launch, timeout: Duration) -> Result<Self> {
        let shared_file = memory_file::create("abperf-shared", &[])?;
        let shared_path = memory_file::path_of(&shared_file);
        let mut trial_processes = Self { children: Vec::new(), keeper: None, timeout, _shared_file: shared_file };
        let child_ended = spec.runs_commands.then(child_ended).transpose()?;
        for index in 0..count {
            let (socket, theirs) = UnixStream::pair()?;
            let mut command = processes::helper(TRIAL_ROLE);
            if launch.is_for_keeper {
                command.stdout(trial_processes.start_keeper(launch)?);
            } else {
                launch.place(command.envs(launch.environment.iter().cloned()).stdout(Stdio::null()))?;
            }
            let process = command.stdin(OwnedFd::from(theirs)).spawn();
            let process = process.context("cannot start a process of the trial")?;
            socket.set_write_timeout(Some(timeout))?;
            let mut trial_process = TrialProcess { process, socket, read_timeout: Duration::ZERO, child_ended };
            // A process that has gone is noticed when its answer is due.
            let _ = protocol::send(
                &mut trial_process.socket,
                &TrialSpec { process: index, shared_file: shared_path.clone().into(), ..spec.clone() },
            );
            trial_processes.children.push(trial_process);
        }
        Ok(trial_processes)
    }

    /// Starts a keeper in the variant's placement, and returns the connection to it.
    fn start_keeper(&mut self, launch: &Launch) -> Result<OwnedFd> {
        let (connection, theirs) = UnixStream::pair()?;
        let mut command = processes::helper(KEEPER_ROLE);
        launch.place(&mut command)?;
        let keeper = command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).spawn();
        self.keeper = Some(keeper.context("cannot start the server's keeper")?);
        Ok(connection.into())
    }

    /// The processes that have the variant's placement, and that do the work or start what does.
    pub fn ids(&self) -> Vec<i32> {
        if let Some(keeper) = &self.keeper {
            return vec![keeper.id() as i32];
        }
        self.children.iter().map(|trial_process| trial_process.process.id() as i32).collect()
    }

    /// Gives every process an order that should take `expected`, and returns their answers.
    pub fn all(&mut self, order: &TrialOrder, expected: Duration) -> Result<Vec<TrialAnswer>> {
        self.some(self.children.len(), order, expected)
    }

    /// Gives an order to the first process only.
    pub fn first(&mut self, order: &TrialOrder) -> Result<Vec<TrialAnswer>> {
        self.some(1, order, Duration::ZERO)
    }

    fn some(&mut self, count: usize, order: &TrialOrder, expected: Duration) -> Result<Vec<TrialAnswer>> {
        let children = &mut self.children[..count];
        // The first process gets its order last. In a sliced round it shares the worker's CPU, and may take that over
        // at once.
        for trial_process in children.iter_mut().rev() {
            let _ = protocol::send(&mut trial_process.socket, order);
        }
        children.iter_mut().map(|trial_process| trial_process.answer(expected, self.timeout)).collect()
    }
}

impl TrialProcess {
    fn answer(&mut self, expected: Duration, timeout: Duration) -> Result<TrialAnswer> {
        if self.read_timeout != expected + timeout {
            self.read_timeout = expected + timeout;
            self.socket.set_read_timeout(Some(self.read_timeout))?;
        }
        loop {
            match self.reap_until_answer().and_then(|()| protocol::receive(&mut self.socket)) {
                Ok(TrialAnswer::Busy) => {}
                Ok(TrialAnswer::Failed(reason)) => bail!(reason),
                Ok(answer) => return Ok(answer),
                Err(error) => return Err(self.explain(&error, timeout)),
            }
        }
    }

    fn reap_until_answer(&self) -> io::Result<()> {
        let Some(mut child_ended) = self.child_ended else { return Ok(()) };
        let started = Instant::now();
        while let Some(left) = self.read_timeout.checked_sub(started.elapsed()) {
            let mut watched = [self.socket.as_fd(), child_ended.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            let _ = ppoll(&mut watched, Some(left.into()), None);
            match watched.map(|fd| fd.any() == Some(true)) {
                [true, _] => return Ok(()),
                [false, true] => {
                    let _ = child_ended.read(&mut [0; 64]);
                    processes::reap_orphans(self.process.id());
                }
                [false, false] => {}
            }
        }
        Err(ErrorKind::WouldBlock.into())
    }

    fn explain(&mut self, error: &io::Error, timeout: Duration) -> anyhow::Error {
        if error.kind() == ErrorKind::WouldBlock {
            let timeout = humantime::format_duration(timeout);
            return anyhow!("the trial hung, with no answer for {timeout}; if it is only slow, raise timeout");
        }
        let closed = matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset);
        match closed.then(|| self.process.wait()) {
            Some(Ok(status)) => anyhow!("a process of the trial {}", processes::describe_exit(status)),
            _ => anyhow!("cannot hear from a process of the trial: {error}"),
        }
    }
}

impl Drop for TrialProcesses {
    fn drop(&mut self) {
        // The processes have nothing to save, so they are killed. The round reaps them, with whatever they started.
        for trial_process in &mut self.children {
            // If a process was already reaped as an orphan, its id may be another process's by now.
            if let Ok(None) = trial_process.process.try_wait() {
                let _ = trial_process.process.kill();
            }
        }
        // The keeper now stops its server, which must be gone before its files are removed or `teardown` runs.
        let started = Instant::now();
        while started.elapsed() < KEEPER_PATIENCE
            && self.keeper.as_mut().is_some_and(|keeper| matches!(keeper.try_wait(), Ok(None)))
        {
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

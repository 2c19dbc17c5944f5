//! The keeper: a process that is the parent of a user's server, and of nothing else.
//!
//! The keeper has the variant's placement, which the server inherits and its client does not. It adopts whatever the
//! server detaches, so the server is exactly its descendants. It ends them all when its connection closes.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::ExitStatus;

use anyhow::{Context, Result};
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use super::exits::is_crash;
use super::tracer::{self, Tracer};
use super::{ProcessTree, ServerLauncher};
use crate::journal::guardian::signal_pipe;
use crate::journal::processes::{self, describe_exit};
use crate::observe::hardware::HardwareCounters;
use crate::protocol;

/// The hidden command that starts a keeper.
pub const KEEPER_ROLE: &str = "__keeper";

/// A server as the user gives it.
#[derive(Clone, Serialize, Deserialize)]
pub struct ServerScript {
    /// The text that `/bin/sh` runs in `dir`.
    pub text: String,
    pub dir: PathBuf,
    pub environment: Vec<(String, String)>,
    /// The file that takes all that the server prints.
    pub log: PathBuf,
    /// Whether to see each program as it is executed, which slows the server down.
    pub is_traced: bool,
    pub counts_hardware: bool,
}

/// Each order is answered with a value of the type that it names.
#[derive(Serialize, Deserialize)]
pub(super) enum KeeperOrder {
    /// Ends the server if there is one, and starts this one: `Result<i32, String>`, with the keeper's id.
    Start(ServerScript),
    /// Asks how the server ended, if it has: `Option<String>`.
    Ending,
    /// Says that the load begins, so that the programs which only prepared the server are left out: `bool`, with
    /// whether it is traced.
    Mark,
    /// Asks for the hardware's counters: `Counters`.
    Count,
    /// Asks for the server's processes: [`tracer::SeenProcesses`].
    Inspect,
}

#[derive(Default)]
struct Keeper {
    shell: Option<Pid>,
    /// How the shell ended, unless it went well, or how an adopted process crashed.
    failure: Option<ExitStatus>,
    tracer: Option<Tracer>,
    hardware: HardwareCounters,
}

/// Takes orders on standard input, a socket, until it closes.
pub fn keep() -> Result<()> {
    processes::name_self(c"abperf-keeper");
    nix::sys::prctl::set_child_subreaper(true)?;
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let child_changed = signal_pipe(&[signal_hook::consts::SIGCHLD])?;
    let mut keeper = Keeper::default();
    // The only error is that the trial has gone, which is the order to end.
    while keeper.serve(&socket, &child_changed).is_ok() {}
    processes::stop_descendants_with(&mut || keeper.reap());
    Ok(())
}

impl Keeper {
    /// Waits for an order or for a change in a child, and deals with it.
    fn serve(&mut self, mut socket: &UnixStream, mut child_changed: &UnixStream) -> io::Result<()> {
        let mut watched = [socket.as_fd(), child_changed.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        let _ = poll(&mut watched, PollTimeout::NONE);
        let [has_order, has_changed] = watched.map(|fd| fd.any() == Some(true));
        if has_changed {
            let _ = child_changed.read(&mut [0; 64]);
        }
        let is_running = self.reap();
        if !has_order {
            return Ok(());
        }
        match protocol::receive(&mut socket)? {
            KeeperOrder::Start(script) => {
                let started = self.start(&script).map(|()| Pid::this().as_raw());
                protocol::send(&mut socket, &started.map_err(|error| format!("{error:#}")))
            }
            KeeperOrder::Ending => {
                let ending = match self.failure {
                    Some(status) => Some(describe_exit(status)),
                    None if is_running => None,
                    None => Some("exited with status 0, and left no process running".to_owned()),
                };
                protocol::send(&mut socket, &ending)
            }
            KeeperOrder::Mark => {
                self.tracer.iter_mut().for_each(Tracer::forget_ended);
                protocol::send(&mut socket, &self.tracer.is_some())
            }
            KeeperOrder::Count => protocol::send(&mut socket, &self.hardware.read()),
            KeeperOrder::Inspect => {
                let pids = ProcessTree::below(Pid::this().as_raw()).pids();
                protocol::send(&mut socket, &tracer::see(&pids, self.tracer.as_ref()))
            }
        }
    }

    fn start(&mut self, script: &ServerScript) -> Result<()> {
        processes::stop_descendants_with(&mut || self.reap());
        *self = Self::default();
        if script.counts_hardware {
            self.hardware = HardwareCounters::open();
        }
        let log = File::create(&script.log).context("cannot make the server's log")?;
        let mut command = ServerLauncher::new(&script.dir, &script.environment, &[]).server_command("/bin/sh".as_ref());
        // In a process group of its own, a wrapper's `kill 0` reaches only the server.
        command.args(["-c", &script.text]).stdout(log.try_clone()?).stderr(log).process_group(0);
        if script.is_traced {
            // SAFETY: the hook only makes a system call, which is safe between fork and exec.
            unsafe { command.pre_exec(|| Ok(nix::sys::ptrace::traceme()?)) };
            self.tracer = Some(Tracer::default());
        }
        self.shell = Some(Pid::from_raw(command.spawn().context("cannot start /bin/sh")?.id() as i32));
        Ok(())
    }

    /// Reaps the children that have ended, lets traced ones go on, and says whether any remain.
    fn reap(&mut self) -> bool {
        loop {
            let mut status = 0;
            // SAFETY: the pointer is to a local. The call is direct because real-time signals have no name in nix.
            let pid = unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG | libc::__WALL) };
            if pid <= 0 {
                return pid == 0;
            }
            let pid = Pid::from_raw(pid);
            if libc::WIFSTOPPED(status) {
                self.tracer.iter_mut().for_each(|tracer| tracer.stopped(pid, status));
                continue;
            }
            let status = ExitStatus::from_raw(status);
            // A shell that ends well may have left a daemon. A tracer hears of other processes' children too.
            let is_shell = self.shell.take_if(|shell| *shell == pid).is_some();
            if is_shell && !status.success() || self.tracer.is_none() && is_crash(status) {
                self.failure.get_or_insert(status);
            }
        }
    }
}

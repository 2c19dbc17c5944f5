//! The life of a server that abperf starts: its launch, readiness, processes, log and end.
//!
//! A server is any program that runs in the foreground until it is signalled. What is particular to one is in its
//! [`ServerProgram`], and in the test of readiness that it is started with. A server that the user gives as
//! shell text may do anything, so it is a [`KeptServer`], whose parent is a process apart.

mod exits;
mod keeper;
mod kept;
mod launcher;
mod log;
mod processes;
#[cfg(test)]
mod tests;
mod tracer;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, ExitStatus};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

pub use keeper::{KEEPER_ROLE, ServerScript, keep};
pub use kept::KeptServer;
pub use launcher::ServerLauncher;
pub use processes::{CpuTime, ProcessTree};

use crate::facts::{Inspection, ProcessView};
use crate::journal::processes::describe_exit;

const READINESS_INTERVAL: Duration = Duration::from_millis(5);
/// A server that dies closes its connections a moment before it can be reaped.
const TIME_TO_DIE: Duration = Duration::from_millis(200);

/// What to run as a server, and how to treat it.
pub struct ServerProgram {
    pub path: PathBuf,
    pub arguments: Vec<String>,
    /// The signal that makes the server shut down cleanly.
    pub stop_signal: Signal,
    /// A line of the log that holds one of these may be the cause of a failure.
    pub grave_marks: &'static [&'static str],
}

/// A running server. Unless it is stopped, the kernel kills it when the thread that started it ends.
pub struct Server {
    program: ServerProgram,
    child: Mutex<Child>,
    pid: i32,
    log: PathBuf,
}

impl Server {
    /// Starts `program` with its output in the file `log`, and waits until it `is_ready`.
    ///
    /// The wait has no limit of its own, since a recovery may be long. `progress` is called only while the server uses
    /// CPU, so the caller's watchdog ends one that has hung.
    pub fn start(
        program: ServerProgram,
        launcher: &ServerLauncher,
        log: &Path,
        is_ready: &mut dyn FnMut() -> bool,
        progress: &mut dyn FnMut(),
    ) -> Result<Self> {
        let output = File::create(log)?;
        let mut command = launcher.server_command(&program.path);
        command.args(&program.arguments).stdout(output.try_clone()?).stderr(output);
        let child = command.spawn().with_context(|| format!("cannot start {}", program.path.display()))?;
        let server = Self { program, pid: child.id() as i32, child: Mutex::new(child), log: log.into() };
        let mut cpu_before = 0.0;
        while !is_ready() {
            ensure!(server.exit().is_none(), server.explain(anyhow!("the server failed to start")));
            std::thread::sleep(READINESS_INTERVAL);
            let cpu = CpuTime::of(server.pid).total;
            if cpu > cpu_before {
                progress();
            }
            cpu_before = cpu;
        }
        Ok(server)
    }

    fn child(&self) -> MutexGuard<'_, Child> {
        self.child.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn exit(&self) -> Option<ExitStatus> {
        self.child().try_wait().ok().flatten()
    }

    pub fn processes(&self) -> ProcessTree {
        ProcessTree::of(self.pid)
    }

    /// What the server's first process runs, and with what environment and placement. Settings are proved from this.
    pub fn inspect(&self) -> Result<Inspection> {
        Ok(Inspection::of_one(&ProcessView::of(self.pid)?))
    }

    /// Adds to an error how the server ended, if it has, and the end of its log.
    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        std::thread::sleep(TIME_TO_DIE);
        let end = self.exit().map(|status| format!("; the server {}", describe_exit(status))).unwrap_or_default();
        let log = std::fs::read(&self.log).unwrap_or_default();
        let excerpt = log::excerpt(&String::from_utf8_lossy(&log), self.program.grave_marks);
        anyhow!("{error:#}{end}; its log ends: {excerpt}")
    }

    /// Shuts the server down, and fails unless it ends cleanly.
    pub fn stop(self) -> Result<()> {
        // Once a server has been reaped, its id may be another process's.
        if self.exit().is_none() {
            kill(Pid::from_raw(self.pid), self.program.stop_signal)?;
        }
        let status = self.child().wait()?;
        ensure!(status.success(), self.explain(anyhow!("the server failed to shut down")));
        Ok(())
    }
}

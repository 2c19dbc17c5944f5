//! A private server: its own data directory, its own socket, and no network.

mod install;
mod launch;
mod network;
mod usage;

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

pub use install::Install;
pub use launch::Launch;
pub use network::Network;
pub use usage::Usage;

use super::{Address, Dialect};
use crate::facts;
use crate::journal::processes::describe_exit;

const LOG_LINES: usize = 8;
const LINE_LENGTH: usize = 240;

pub struct Server {
    child: Mutex<Child>,
    pub pid: i32,
    pub address: Address,
    log: PathBuf,
    /// A socket's path may have only 107 bytes, so it is reached through this directory's descriptor.
    _data: File,
}

impl Server {
    /// Starts it on the data in `launch.data()`, and waits until it takes connections.
    pub fn start(
        install: &Install,
        launch: &Launch,
        options: &[(String, String)],
        progress: &mut dyn FnMut(),
    ) -> Result<Self> {
        let (data, log) = (File::open(launch.data())?, launch.dir.join("server.log"));
        let socket = Path::new("/proc/self/fd").join(data.as_raw_fd().to_string()).join(install.socket(options));
        let mut command = launch.command(&install.server)?;
        command.args(install.arguments(&launch.data(), options)).envs(launch.environment.iter().cloned());
        let output = File::create(&log)?;
        let child = command.stdout(output.try_clone()?).stderr(output).spawn();
        let child = child.with_context(|| format!("cannot start {}", install.server.display()))?;
        let (pid, address) = (child.id() as i32, Address::local(install.dialect(), socket));
        let server = Self { child: Mutex::new(child), pid, address, log, _data: data };
        let mut work = 0.0;
        while server.address.connect().is_err() {
            ensure!(server.exit().is_none(), server.explain(anyhow!("the server failed to start")));
            std::thread::sleep(Duration::from_millis(5));
            // Recovery may be long, but a server that is doing nothing has hung.
            if std::mem::replace(&mut work, Usage::cpu_of(pid).total) < work {
                progress();
            }
        }
        if install.dialect() == Dialect::Postgres {
            release_segment(&launch.data());
        }
        Ok(server)
    }

    fn exit(&self) -> Option<std::process::ExitStatus> {
        self.child.lock().unwrap_or_else(PoisonError::into_inner).try_wait().ok().flatten()
    }

    /// Adds the end of the log to an error, unless the server was well enough to answer.
    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        if error.is::<super::Refusal>() {
            return error;
        }
        // Its connections close a moment before it can be reaped.
        std::thread::sleep(Duration::from_millis(200));
        let end = self.exit().map(|status| format!("; the server {}", describe_exit(status))).unwrap_or_default();
        let log = String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned();
        let lines: Vec<&str> = log.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        // The cause is often followed by many lines about shutting down.
        let is_grave = |line: &&str| ["[ERROR]", "FATAL", "PANIC"].iter().any(|mark| line.contains(mark));
        let (before, tail) = lines.split_at(lines.len().saturating_sub(LOG_LINES));
        let shown = before.iter().copied().find(is_grave).into_iter().chain(tail.iter().copied());
        // A line may quote a statement with thousands of rows.
        let shown: Vec<String> = shown.map(|line| super::abridge(line, LINE_LENGTH)).collect();
        anyhow!("{error:#}{end}; its log ends: {}", shown.join(" / "))
    }

    /// Shuts it down cleanly, so that its data can be copied.
    pub fn stop(self) -> Result<()> {
        let is_postgres = self.address.dialect == Dialect::Postgres;
        kill(Pid::from_raw(self.pid), if is_postgres { Signal::SIGINT } else { Signal::SIGTERM })?;
        let status = self.child.lock().unwrap_or_else(PoisonError::into_inner).wait()?;
        ensure!(status.success(), self.explain(anyhow!("the server failed to shut down")));
        Ok(())
    }

    pub fn processes(&self) -> Vec<i32> {
        usage::family(self.pid)
    }

    /// Confines every thread of the server to `cpus`.
    pub fn pin(&self, cpus: &[usize]) -> Result<()> {
        let mut set = CpuSet::new();
        cpus.iter().try_for_each(|cpu| set.set(*cpu))?;
        let threads = self.processes().into_iter().flat_map(|pid| facts::entries(format!("/proc/{pid}/task")));
        for thread in threads.filter_map(|(name, _)| name.parse().ok()) {
            // A thread may have ended since it was listed.
            let _ = sched_setaffinity(Pid::from_raw(thread), &set);
        }
        Ok(())
    }
}

/// PostgreSQL's System V segment would outlive a kill. Marked now, it goes with its last user.
#[allow(unsafe_code)]
fn release_segment(data: &Path) {
    let text = fs::read_to_string(data.join("postmaster.pid")).unwrap_or_default();
    let id = text.lines().nth(6).and_then(|line| line.split_whitespace().nth(1)?.parse().ok());
    let creator = text.lines().next().and_then(|line| line.parse().ok());
    let segments = <procfs::SharedMemorySegments as procfs::Current>::current().map(|all| all.0).unwrap_or_default();
    if let Some(segment) = segments.iter().find(|segment| Some(segment.shmid) == id && Some(segment.cpid) == creator) {
        // SAFETY: this command reads and writes no memory.
        unsafe { nix::libc::shmctl(segment.shmid as i32, nix::libc::IPC_RMID, std::ptr::null_mut()) };
    }
}

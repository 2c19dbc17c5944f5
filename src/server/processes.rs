//! A server's processes: what CPU time, I/O and memory they use, and where they run.

use std::time::Duration;

use anyhow::Result;
use nix::sched::{CpuSet, sched_setaffinity};
use nix::time::{clock_getcpuclockid, clock_gettime};
use nix::unistd::Pid;
use procfs::process::{Process, Stat};

use crate::facts;
use crate::journal::processes;

/// Seconds of CPU. The total is exact; its parts are counted in the kernel's ticks.
#[derive(Clone, Copy, Debug, Default)]
pub struct CpuTime {
    pub total: f64,
    user: f64,
    system: f64,
}

fn stat(pid: i32) -> Option<Stat> {
    Process::new(pid).and_then(|process| process.stat()).ok()
}

fn seconds(ticks: f64) -> f64 {
    ticks / procfs::ticks_per_second() as f64
}

impl CpuTime {
    fn new(pid: i32, stat: Option<&Stat>) -> Self {
        let exact = clock_getcpuclockid(Pid::from_raw(pid)).and_then(clock_gettime);
        let total = exact.map_or(0.0, |time| Duration::from(time).as_secs_f64());
        let [user, system] = stat.map_or([0; 2], |stat| [stat.utime, stat.stime]);
        Self { total, user: seconds(user as f64), system: seconds(system as f64) }
    }

    /// The time of one process, without its children.
    pub fn of(pid: i32) -> Self {
        Self::new(pid, stat(pid).as_ref())
    }

    /// The time of the children that a process has reaped, which is known only in ticks.
    fn of_ended_children(stat: Option<&Stat>) -> Self {
        let ticks = stat.map_or([0; 2], |stat| [stat.cutime, stat.cstime]);
        let [user, system] = ticks.map(|ticks| seconds(ticks as f64));
        Self { total: user + system, user, system }
    }

    fn with_ended_children(pid: i32) -> Self {
        let stat = stat(pid);
        Self::new(pid, stat.as_ref()).plus(Self::of_ended_children(stat.as_ref()))
    }

    fn plus(self, other: Self) -> Self {
        Self { total: self.total + other.total, user: self.user + other.user, system: self.system + other.system }
    }

    /// The time since `before`, and its user and system parts if a tick has fallen.
    pub fn since(self, before: Self) -> (f64, Option<[f64; 2]>) {
        let [total, user, system] =
            [self.total - before.total, self.user - before.user, self.system - before.system].map(|time| time.max(0.0));
        (total, (user + system > 0.0).then(|| [user, system].map(|part| total * part / (user + system))))
    }
}

/// A process and its descendants. They are listed anew for each question, since a server's processes come and go.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ProcessTree {
    root: i32,
    /// Whether the root is one of the processes, and not only their parent.
    has_root: bool,
}

impl ProcessTree {
    pub fn of(root: i32) -> Self {
        Self { root, has_root: true }
    }

    /// The descendants of `root`, without it. The time and the bytes of those that it has reaped still count.
    pub fn below(root: i32) -> Self {
        Self { root, has_root: false }
    }

    /// The ids of the processes, with each parent before its children.
    pub fn pids(self) -> Vec<i32> {
        processes::family(self.root).split_off(usize::from(!self.has_root))
    }

    fn processes(self) -> impl Iterator<Item = Process> {
        self.pids().into_iter().filter_map(|pid| Process::new(pid).ok())
    }

    /// Confines every thread to `cpus`.
    pub fn pin(self, cpus: &[usize]) -> Result<()> {
        let mut set = CpuSet::new();
        cpus.iter().try_for_each(|cpu| set.set(*cpu))?;
        let threads = self.pids().into_iter().flat_map(|pid| facts::entries(format!("/proc/{pid}/task")));
        for thread in threads.filter_map(|(name, _)| name.parse().ok()) {
            // A thread may have ended since it was listed.
            let _ = sched_setaffinity(Pid::from_raw(thread), &set);
        }
        Ok(())
    }

    /// The CPU time of all the processes, including those that have ended.
    pub fn cpu_time(self) -> CpuTime {
        let each = self.pids().into_iter().map(CpuTime::with_ended_children);
        let parent = if self.has_root { None } else { stat(self.root) };
        each.fold(CpuTime::of_ended_children(parent.as_ref()), CpuTime::plus)
    }

    /// The bytes that the processes have dirtied, less those that they deleted before they were written.
    pub fn dirtied_bytes(self) -> f64 {
        let parent = Process::new(self.root).ok().filter(|_| !self.has_root);
        let each = parent.into_iter().chain(self.processes()).filter_map(|process| process.io().ok());
        each.map(|io| io.write_bytes as f64 - io.cancelled_write_bytes as f64).sum()
    }

    /// The bytes that the processes have had read from a device, and those that they have sent to one or dirtied.
    pub fn device_bytes(self) -> Option<[u64; 2]> {
        let each = self.processes().filter_map(|process| process.io().ok());
        each.map(|io| [io.read_bytes, io.write_bytes]).reduce(|sum, own| [sum[0] + own[0], sum[1] + own[1]])
    }

    /// RSS, peak RSS and VSZ in bytes. A server's processes share much of their memory, so the RSS counts each page
    /// once, and the other two are at least those of the largest process.
    pub fn memory(self) -> Option<[f64; 3]> {
        let processes: Vec<Process> = self.processes().collect();
        let statuses: Vec<_> = processes.iter().filter_map(|process| process.status().ok()).collect();
        let share = |process: &Process| {
            process.smaps_rollup().ok()?.memory_map_rollup.0.first()?.extension.map.get("Pss").copied()
        };
        let resident = match &statuses[..] {
            [only] => only.vmrss? * 1024,
            _ => processes.iter().filter_map(share).reduce(|sum, own| sum + own)?,
        };
        let peak = statuses.iter().filter_map(|status| status.vmhwm).max()? * 1024;
        let size = statuses.iter().filter_map(|status| status.vmsize).max()? * 1024;
        Some([resident, peak.max(resident), size].map(|bytes| bytes as f64))
    }
}

//! The CPU time, the I/O and the memory of a server, which may be one process or a family.

use nix::time::{clock_getcpuclockid, clock_gettime};
use nix::unistd::Pid;
use procfs::process::Process;

/// A process and its children.
pub(super) fn family(pid: i32) -> Vec<i32> {
    let all = procfs::process::all_processes().into_iter().flatten().flatten();
    let children = all.filter(|process| process.stat().is_ok_and(|stat| stat.ppid == pid));
    [pid].into_iter().chain(children.map(|process| process.pid)).collect()
}

/// Seconds of CPU. The total is exact; its parts are counted in the kernel's ticks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub total: f64,
    user: f64,
    system: f64,
}

impl Usage {
    /// Of one process, without its children.
    pub fn cpu_of(pid: i32) -> Self {
        let exact = clock_getcpuclockid(Pid::from_raw(pid)).and_then(clock_gettime);
        let ticks =
            Process::new(pid).and_then(|process| process.stat()).map_or([0; 2], |stat| [stat.utime, stat.stime]);
        let [user, system] = ticks.map(|ticks| ticks as f64 / procfs::ticks_per_second() as f64);
        Self { total: exact.map_or(0.0, |time| std::time::Duration::from(time).as_secs_f64()), user, system }
    }

    /// Children that have ended are counted too.
    pub fn cpu_of_family(pid: i32) -> Self {
        let ticks =
            Process::new(pid).and_then(|process| process.stat()).map_or([0; 2], |stat| [stat.cutime, stat.cstime]);
        let [user, system] = ticks.map(|ticks| ticks as f64 / procfs::ticks_per_second() as f64);
        let add = |sum: Self, own: Self| Self {
            total: sum.total + own.total,
            user: sum.user + own.user,
            system: sum.system + own.system,
        };
        family(pid).into_iter().map(Self::cpu_of).fold(Self { total: user + system, user, system }, add)
    }

    /// The time since `before`, and its user and system parts if a tick has fallen.
    pub fn since(self, before: Self) -> (f64, Option<[f64; 2]>) {
        let [total, user, system] =
            [self.total - before.total, self.user - before.user, self.system - before.system].map(|time| time.max(0.0));
        (total, (user + system > 0.0).then(|| [user, system].map(|part| total * part / (user + system))))
    }

    /// The bytes that a family has had read from a device, and those that it has sent or dirtied.
    pub fn device_bytes(pid: i32) -> Option<[u64; 2]> {
        let each = family(pid).into_iter().filter_map(|pid| Process::new(pid).and_then(|process| process.io()).ok());
        each.map(|io| [io.read_bytes, io.write_bytes]).reduce(|sum, own| [sum[0] + own[0], sum[1] + own[1]])
    }

    /// RSS, peak RSS and VSZ in bytes. A family shares much of its memory, so its RSS counts each page
    /// once, and its other two are at least those of its largest process.
    pub fn memory(pid: i32) -> Option<[f64; 3]> {
        let processes: Vec<Process> = family(pid).into_iter().filter_map(|pid| Process::new(pid).ok()).collect();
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

//! How long other programs kept a command from the CPU.
//!
//! The kernel counts each thread's waits for a CPU, and keeps the count only until the thread is reaped. So the waits are
//! known for a command whose first thread does its work, and that thread cannot have waited for itself.

use std::fs;
use std::time::Duration;

use nix::unistd::Pid;
use procfs::process::Process;

/// The command's other threads and processes may use this share of its CPU time, or this many seconds.
const HELPERS_SHARE: f64 = 0.05;
const HELPERS_SECONDS: f64 = 0.0005;

/// A thread's seconds on a CPU, and waiting for one.
#[derive(Clone, Copy, Debug)]
pub struct ThreadTimes {
    running: f64,
    waiting: f64,
}

impl ThreadTimes {
    fn parse(schedstat: &str) -> Option<Self> {
        let mut seconds =
            schedstat.split(' ').map(|word| word.parse::<f64>().ok().map(|nanoseconds| nanoseconds / 1e9));
        Some(Self { running: seconds.next()??, waiting: seconds.next()?? })
    }

    /// The times of a process that has exited and is not yet reaped, without the waits in `schedstat_at_start`. There
    /// are none if it changed its priority, since it then waited by its own choice.
    pub fn of_exited(pid: Pid, schedstat_at_start: &str) -> Option<Self> {
        let end = Self::parse(&fs::read_to_string(format!("/proc/{pid}/schedstat")).ok()?)?;
        let priority = |process: Process| process.stat().ok().map(|stat| (stat.nice, stat.policy));
        let is_kept = priority(Process::new(pid.as_raw()).ok()?) == priority(Process::myself().ok()?);
        // A kernel that does not keep the counts gives zeros.
        (is_kept && end.running > 0.0)
            .then_some(Self { waiting: end.waiting - Self::parse(schedstat_at_start)?.waiting, ..end })
    }

    /// The run's `wall` time without the waits that others caused. `cpu` is that of all its processes.
    pub fn own_time(self, wall: Duration, cpu: f64) -> Option<f64> {
        let helpers = (cpu - self.running).max(0.0);
        let own = wall.as_secs_f64() - (self.waiting - helpers).max(0.0);
        (helpers <= (cpu * HELPERS_SHARE).max(HELPERS_SECONDS) && own > 0.0).then_some(own)
    }
}

/// Whether a running process has moved to a cgroup of its own, whose limits could be what it waits for.
pub fn has_left_cgroup(pid: Pid) -> bool {
    let read =
        |process: &dyn std::fmt::Display| fs::read_to_string(format!("/proc/{process}/cgroup")).unwrap_or_default();
    let own = read(&"self");
    // Under cgroup v1, a process that is ending is shown in the root.
    read(&pid).lines().zip(own.lines()).any(|(theirs, ours)| theirs != ours && !theirs.ends_with(":/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_waits_that_the_command_cannot_have_caused_are_taken_out() {
        let own = |cpu| ThreadTimes::parse("1000000000 500000000 9").unwrap().own_time(Duration::from_secs(2), cpu);
        assert_eq!(own(1.0), Some(1.5), "half a second of sleep stays in");
        assert_eq!(own(1.03125), Some(1.53125), "a helper may have caused a part of the wait");
        assert_eq!(own(1.5), None);
    }
}

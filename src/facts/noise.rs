//! What the rest of the machine does while a round runs.

use std::collections::HashMap;
use std::fs;
use std::time::{Duration, Instant};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use nix::time::ClockId;
use nix::unistd::Pid;

use crate::record::Noise;

/// A round is disturbed if other processes take this share of the CPUs, or the hypervisor this much.
const DISTURBING_NEIGHBOURS: f64 = 0.1;
const DISTURBING_STEAL: f64 = 0.05;

/// The machine's counters at one moment, in seconds.
pub struct Activity {
    at: Instant,
    times: Option<Times>,
    /// The CPU time of this process and of the children that it has reaped.
    own: f64,
    kernel_threads: HashMap<String, f64>,
    pressure: [Option<f64>; 3],
}

struct Times {
    cpus: f64,
    idle: f64,
    interrupts: f64,
    steal: f64,
}

impl Activity {
    /// Kernel threads do much of a trial's I/O, and must not pass for neighbours. Reading them all
    /// takes milliseconds, so it is done only `with_io`.
    pub fn now(with_io: bool) -> Self {
        let kernel_threads = if with_io { kernel_threads() } else { HashMap::new() };
        let used = |who| getrusage(who).map_or(0, |usage| (usage.user_time() + usage.system_time()).num_microseconds());
        Self {
            pressure: ["cpu", "io", "memory"].map(pressure),
            times: times(),
            own: (used(UsageWho::RUSAGE_SELF) + used(UsageWho::RUSAGE_CHILDREN)) as f64 / 1e6,
            at: Instant::now(),
            kernel_threads,
        }
    }

    /// Like [`Self::now`], where the work is that of a `child` that is still running.
    pub fn beside(child: u32) -> Self {
        let mut activity = Self::now(true);
        let used = ClockId::pid_cpu_clock_id(Pid::from_raw(child as i32)).and_then(ClockId::now);
        activity.own += used.map_or(0.0, |used| Duration::from(used).as_secs_f64());
        activity
    }

    pub fn since(&self, before: &Self) -> Noise {
        let seconds = (self.at - before.at).as_secs_f64();
        let pressure =
            std::array::from_fn(|kind| Some(((self.pressure[kind]? - before.pressure[kind]?) / seconds).min(1.0)));
        let (Some(now), Some(then)) = (&self.times, &before.times) else {
            return Noise { pressure, ..Noise::default() };
        };
        let threads =
            self.kernel_threads.iter().map(|(pid, time)| time - before.kernel_threads.get(pid).unwrap_or(&0.0));
        let (capacity, steal) = (seconds * now.cpus, now.steal - then.steal);
        // Busy time is only sampled at ticks, but idle time is measured.
        let busy = capacity - (now.idle - then.idle) - steal - (now.interrupts - then.interrupts);
        let others = (busy - (self.own - before.own) - threads.sum::<f64>()).max(0.0);
        // The counters move in whole ticks, and one tick is a large part of a short round.
        let rounding = 2.0 / procfs::ticks_per_second() as f64;
        Noise {
            neighbours: Some(others / seconds),
            steal: Some(steal / capacity),
            pressure,
            disturbed: others - rounding > DISTURBING_NEIGHBOURS * capacity
                || steal - rounding > DISTURBING_STEAL * capacity,
        }
    }
}

fn times() -> Option<Times> {
    let text = fs::read_to_string("/proc/stat").ok()?;
    let seconds = |ticks: &str| Some(ticks.parse::<f64>().ok()? / procfs::ticks_per_second() as f64);
    let fields: Vec<f64> = text.lines().next()?.split_whitespace().skip(1).map(seconds).collect::<Option<_>>()?;
    let [_, _, _, idle, iowait, hard, soft, steal, ..] = fields[..] else { return None };
    let cpus = text.lines().skip(1).take_while(|line| line.starts_with("cpu")).count() as f64;
    Some(Times { cpus, idle: idle + iowait, interrupts: hard + soft, steal })
}

/// The seconds for which some task has waited for `resource` since boot.
pub fn pressure(resource: &str) -> Option<f64> {
    let text = fs::read_to_string(format!("/proc/pressure/{resource}")).ok()?;
    Some(text.lines().next()?.rsplit_once("total=")?.1.parse::<f64>().ok()? / 1e6)
}

fn kernel_threads() -> HashMap<String, f64> {
    // In a container, process 2 is not the kernel's.
    let is_kernels = fs::read_to_string("/proc/2/comm").is_ok_and(|name| name.trim() == "kthreadd");
    let children = fs::read_to_string("/proc/2/task/2/children").ok().filter(|_| is_kernels).unwrap_or_default();
    children
        .split_whitespace()
        .filter_map(|pid| Some((pid.to_owned(), super::process::cpu_seconds(format!("/proc/{pid}"))?)))
        .collect()
}

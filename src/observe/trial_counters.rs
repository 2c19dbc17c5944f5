//! The counters that are cheap enough to read at the edges of every trial. Times are in seconds.
//!
//! The procfs crate parses the files that it knows. It does not know a thread's `sched`, a cgroup's `cpu.stat` or a
//! device's `stat` in sysfs.

use std::collections::BTreeMap;
use std::fs::read_to_string;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use nix::time::{ClockId, clock_gettime};
use procfs::FromRead;
use procfs::net::DeviceStatus;
use procfs::process::{Io, Process, Schedstat};

use super::counter::Cost::{Each, Nothing, OwnTime, Time, TimedBy};
use super::counter::Owner::{Machine, Work};
use super::counter::{Cause, Counter, declare_counters};
use super::kernel_counters::{Readings, SECTOR, field, numbers, parse_stat};
use crate::facts;
use crate::record::Counters;

/// All the CPU time that the work can be made of.
pub const ALL_CPU: &[Counter] = &[CPU, CPU.of_server(), CPU.of_client()];
pub const ALL_RUN_QUEUE_WAITS: &[Counter] = &[RUN_QUEUE_WAIT, RUN_QUEUE_WAIT.of_server()];
/// Other tasks cost the work only the time that it waited for a CPU.
const QUEUED: &[Counter] = &[RUN_QUEUE_WAIT, RUN_QUEUE_WAIT.of_server(), CPU_PRESSURE];
const CAUSES_OF_WAITS: &[Cause] = {
    use Cause::*;
    &[Flushes, StorageReads, StorageWrites, IoWait, RunQueue, MemoryPressure, Steal, Locks, Syncs]
};
const CAUSES_OF_INTERRUPTS: &[Cause] = {
    use Cause::*;
    &[Flushes, StorageReads, StorageWrites, IoWait, Network, Sleeps, RunQueue]
};

// Of the counters of one cause, the first is preferred as a clue.
declare_counters! {
    FLUSHES = Counter::count("flushes", Machine, Cause::Flushes, TimedBy(&FLUSH_TIME));
    FLUSH_TIME = Counter::time("flush time", Machine, Cause::Flushes, OwnTime);

    READ_CALLS = Counter::count("read calls", Work, Cause::Calls, Each(2e-6)).part_of(ALL_CPU);
    WRITE_CALLS = Counter::count("write calls", Work, Cause::Calls, Each(2e-6)).part_of(ALL_CPU);

    DEVICE_READS = Counter::count("device reads", Machine, Cause::StorageReads, TimedBy(&DEVICE_READ_TIME));
    DEVICE_READ_BYTES = Counter::bytes("device bytes read", Machine, Cause::StorageReads, TimedBy(&DEVICE_READ_TIME));
    MAJOR_FAULTS = Counter::count("major page faults", Work, Cause::StorageReads, Each(200e-6));
    READ_BYTES = Counter::bytes("bytes read from storage", Work, Cause::StorageReads, Each(10e-9));
    DEVICE_READ_TIME = Counter::time("device read time", Machine, Cause::StorageReads, OwnTime);

    DEVICE_WRITES = Counter::count("device writes", Machine, Cause::StorageWrites, TimedBy(&DEVICE_WRITE_TIME));
    DEVICE_WRITE_BYTES =
        Counter::bytes("device bytes written", Machine, Cause::StorageWrites, TimedBy(&DEVICE_WRITE_TIME));
    pub WRITE_BYTES = Counter::bytes("bytes written to storage", Work, Cause::StorageWrites, Each(1e-9));
    DEVICE_WRITE_TIME = Counter::time("device write time", Machine, Cause::StorageWrites, OwnTime);

    pub(super) MINOR_FAULTS = Counter::count("minor page faults", Work, Cause::PageFaults, Each(4e-6)).part_of(ALL_CPU);

    pub THROTTLING = Counter::time("cgroup throttling", Work, Cause::RunQueue, Time);
    RUN_QUEUE_WAIT = Counter::time("run-queue wait", Work, Cause::RunQueue, Time);
    pub OTHER_TASKS_CPU = Counter::time("other tasks' CPU", Machine, Cause::RunQueue, Time).part_of(QUEUED);
    pub CPU_PRESSURE = Counter::time("CPU pressure", Machine, Cause::RunQueue, Time);
    INVOLUNTARY_SWITCHES = Counter::count("involuntary context switches", Work, Cause::RunQueue, Each(10e-6));

    MEMORY_PRESSURE = Counter::time("memory pressure", Machine, Cause::MemoryPressure, Time);
    STEAL = Counter::time("steal", Machine, Cause::Steal, Time);
    VOLUNTARY_SWITCHES =
        Counter::count("voluntary context switches", Work, Cause::Sleeps, Each(10e-6)).sums_up(CAUSES_OF_WAITS);
    MIGRATIONS = Counter::count("migrations", Work, Cause::Migrations, Each(20e-6)).part_of(ALL_CPU);
    NETWORK_PACKETS = Counter::count("network packets", Machine, Cause::Network, Each(5e-6));
    NETWORK_BYTES = Counter::bytes("network bytes", Machine, Cause::Network, Each(1e-9));
    INTERRUPTS = Counter::count("interrupts", Machine, Cause::Interrupts, Each(2e-6)).sums_up(CAUSES_OF_INTERRUPTS);

    pub(super) CACHE_MISSES = Counter::count("cache misses", Work, Cause::Hardware, Each(80e-9)).part_of(ALL_CPU);
    pub(super) BRANCH_MISSES = Counter::count("branch misses", Work, Cause::Hardware, Each(6e-9)).part_of(ALL_CPU);
    pub(super) INSTRUCTIONS = Counter::count("instructions", Work, Cause::Hardware, Each(1e-9)).part_of(ALL_CPU);

    IO_WAIT = Counter::time("I/O wait", Machine, Cause::IoWait, Time);
    IO_PRESSURE = Counter::time("I/O pressure", Machine, Cause::IoWait, Time);

    USER_CPU = Counter::time("user CPU", Work, Cause::UserTime, OwnTime);
    SYSTEM_CPU = Counter::time("system CPU", Work, Cause::SystemTime, OwnTime);
    CPU = Counter::time("CPU", Work, Cause::CpuTime, OwnTime).sums_up(&[Cause::UserTime, Cause::SystemTime]);
    pub TIME_OFF_CPU = Counter::time("time off the CPU", Work, Cause::TimeOffCpu, OwnTime).sums_up(CAUSES_OF_WAITS);

    PEAK_MEMORY = Counter::bytes("peak memory", Work, Cause::None, Nothing).level();
    pub(super) CYCLES = Counter::count("cycles", Work, Cause::None, Nothing);
    /// The machine's busy time is not saved, since [`split_busy_time`] replaces it.
    BUSY_CPU = Counter::time("busy CPU", Machine, Cause::None, Nothing);
}

/// This module's counters. A server and its client can have each counter that the work can.
pub fn declared() -> impl Iterator<Item = Counter> {
    let of_work = DECLARED.iter().filter(|counter| counter.owner == Work);
    DECLARED.iter().copied().chain(of_work.flat_map(|counter| [counter.of_server(), counter.of_client()]))
}

/// Gives counters of the work to another owner, as [`Counter::of_server`] does.
pub fn relabel(counters: &Counters, owned: fn(Counter) -> Counter) -> Counters {
    add_up(DECLARED.iter().map(|counter| (owned(*counter), counter.get(counters))))
}

/// Counters with their values, which are absent where they could not be read.
type CounterValues = Vec<(Counter, Option<f64>)>;

/// Leaves out the values that are absent, and adds up those of the same counter.
fn add_up(values: impl IntoIterator<Item = (Counter, Option<f64>)>) -> Counters {
    let mut sums = Counters::new();
    for (counter, value) in values {
        if let Some(value) = value {
            *sums.entry(counter.name().into()).or_default() += value;
        }
    }
    sums
}

pub fn sum(all: impl IntoIterator<Item = Counters>) -> Counters {
    let mut sums = BTreeMap::new();
    all.into_iter().flatten().for_each(|(name, value)| *sums.entry(name).or_default() += value);
    sums
}

/// How far each counter has gone. A sum over threads goes back when a thread ends, and is then left out.
pub fn since(before: &Counters, now: Counters) -> Counters {
    let levels: Vec<Counter> = declared().filter(|counter| counter.is_level).collect();
    let step = |(name, value): (String, f64)| {
        let is_level = levels.iter().any(|level| level.is_named(&name));
        let step = if is_level { value } else { value - before.get(&name)? };
        (step >= 0.0).then_some((name, step))
    };
    now.into_iter().filter_map(step).collect()
}

/// Replaces the machine's busy time with the part that other tasks used, and adds the time that the work's `lanes`
/// spent off the CPU in the `elapsed` time.
pub fn split_busy_time(counters: &mut Counters, elapsed: Duration, lanes: usize) {
    let Some(busy) = BUSY_CPU.take(counters) else { return };
    let own: f64 = ALL_CPU.iter().filter_map(|counter| counter.get(counters)).sum();
    OTHER_TASKS_CPU.set(counters, (busy - own).max(0.0));
    TIME_OFF_CPU.set(counters, (elapsed.as_secs_f64() * lanes as f64 - own).max(0.0));
}

fn seconds(ticks: u64) -> f64 {
    ticks as f64 / procfs::ticks_per_second() as f64
}

/// What only each living thread knows. `getrusage` has the context switches of the threads that have ended too, but
/// only for the process that calls it.
fn of_threads(pid: i32, with_switches: bool) -> CounterValues {
    let mut values = CounterValues::new();
    for (_, dir) in facts::entries(format!("/proc/{pid}/task")) {
        let scheduler = read_to_string(dir.join("sched")).unwrap_or_default();
        let count = |name: &str| field(&scheduler, name).map(|count| count as f64);
        let waited = Schedstat::from_file(dir.join("schedstat")).ok().map(|stat| stat.run_delay as f64 / 1e9);
        values.extend([(RUN_QUEUE_WAIT, waited), (MIGRATIONS, count("se.nr_migrations"))]);
        if with_switches {
            values.push((VOLUNTARY_SWITCHES, count("nr_voluntary_switches")));
            values.push((INVOLUNTARY_SWITCHES, count("nr_involuntary_switches")));
        }
    }
    values
}

/// The calls and bytes in the directory of a thread, or in that of a process with the children that it has reaped.
fn of_io(dir: impl AsRef<Path>) -> CounterValues {
    let Ok(io) = Io::from_file(dir.as_ref().join("io")) else { return CounterValues::new() };
    let counts =
        [(READ_CALLS, io.syscr), (WRITE_CALLS, io.syscw), (READ_BYTES, io.read_bytes), (WRITE_BYTES, io.write_bytes)];
    counts.map(|(counter, count)| (counter, Some(count as f64))).into()
}

fn of_usage(whose: UsageWho) -> CounterValues {
    let Ok(usage) = getrusage(whose) else { return CounterValues::new() };
    let [user, system] = [usage.user_time(), usage.system_time()].map(|time| time.num_microseconds() as f64 / 1e6);
    let values = [
        (CPU, user + system),
        (USER_CPU, user),
        (SYSTEM_CPU, system),
        (VOLUNTARY_SWITCHES, usage.voluntary_context_switches() as f64),
        (INVOLUNTARY_SWITCHES, usage.involuntary_context_switches() as f64),
        (MINOR_FAULTS, usage.minor_page_faults() as f64),
        (MAJOR_FAULTS, usage.major_page_faults() as f64),
        (PEAK_MEMORY, usage.max_rss() as f64 * 1024.0),
    ];
    values.map(|(counter, value)| (counter, Some(value))).into()
}

/// The counters of this process and of the children that it has reaped. If the children did the work, this process's
/// own time and threads are left out.
pub fn of_self(runs_commands: bool) -> Counters {
    let pid = std::process::id() as i32;
    let mut values = of_usage(UsageWho::RUSAGE_CHILDREN);
    if !runs_commands {
        values.extend(of_usage(UsageWho::RUSAGE_SELF));
    }
    values.extend(of_io("/proc/self"));
    if runs_commands {
        // This process's threads read whatever the commands print.
        let own = facts::entries("/proc/self/task").into_iter().flat_map(|(_, dir)| of_io(dir));
        values.extend(
            own.filter(|(counter, _)| READ_CALLS.is_named(&counter.name()))
                .map(|(counter, calls)| (counter, calls.map(|calls| -calls))),
        );
    } else {
        values.extend(of_threads(pid, false));
    }
    add_up(values)
}

pub fn of_server(processes: &[i32]) -> Counters {
    let of_process = |pid: &i32| {
        let process = Process::new(*pid).ok()?;
        let stat = process.stat().ok()?;
        // The children that a process has reaped did the server's work too.
        let [user, system] = [stat.cutime, stat.cstime].map(|ticks| seconds(ticks as u64));
        let mut values = vec![
            (CPU, super::cpu::clock(*pid).map(|time| time.as_secs_f64() + user + system)),
            (USER_CPU, Some(seconds(stat.utime) + user)),
            (SYSTEM_CPU, Some(seconds(stat.stime) + system)),
            (MINOR_FAULTS, Some((stat.minflt + stat.cminflt) as f64)),
            (MAJOR_FAULTS, Some((stat.majflt + stat.cmajflt) as f64)),
        ];
        // Several processes would each count the memory that they share.
        if processes.len() == 1 {
            let peak = process.status().ok().and_then(|status| status.vmhwm);
            values.push((PEAK_MEMORY, peak.map(|kib| kib as f64 * 1024.0)));
        }
        values.extend(of_io(format!("/proc/{pid}")));
        values.extend(of_threads(*pid, true));
        Some(values)
    };
    let values = processes.iter().filter_map(of_process).flatten();
    add_up(values.map(|(counter, value)| (counter.of_server(), value)))
}

fn of_cpus() -> CounterValues {
    let parsed = read_to_string("/proc/stat").ok().and_then(|text| parse_stat(&text).ok());
    let Some((stat, interrupts)) = parsed else { return CounterValues::new() };
    let [iowait, steal] = [stat.total.iowait, stat.total.steal].map(|ticks| ticks.map(seconds));
    // Busy time is only sampled at ticks, but idle time is measured.
    let busy = || {
        let now = Duration::from(clock_gettime(ClockId::CLOCK_MONOTONIC).ok()?).as_secs_f64();
        Some(now * stat.cpu_time.len() as f64 - seconds(stat.total.idle) - iowait? - steal?)
    };
    vec![(BUSY_CPU, busy()), (IO_WAIT, iowait), (STEAL, steal), (INTERRUPTS, interrupts.map(|count| count as f64))]
}

fn of_network() -> CounterValues {
    let interfaces = procfs::net::dev_status().unwrap_or_default();
    let total = |amount: fn(&DeviceStatus) -> u64| Some(interfaces.values().map(amount).sum::<u64>() as f64);
    vec![
        (NETWORK_BYTES, total(|own| own.recv_bytes + own.sent_bytes)),
        (NETWORK_PACKETS, total(|own| own.recv_packets + own.sent_packets)),
    ]
}

/// Version 2 of cgroups counts microseconds, and version 1 nanoseconds.
fn throttled_seconds(cgroup: &Path) -> Option<f64> {
    let stat = read_to_string(cgroup.join("cpu.stat")).ok()?;
    let microseconds = field(&stat, "throttled_usec").or(field(&stat, "throttled_time").map(|time| time / 1000))?;
    Some(microseconds as f64 / 1e6)
}

fn of_device(disk: &Path) -> CounterValues {
    let counts: Readings<17> = numbers(read_to_string(disk.join("stat")).unwrap_or_default().split_ascii_whitespace());
    let [reads, _, read_sectors, read_time, writes, _, write_sectors, write_time, .., flushes, flush_time] = counts;
    let scaled = |count: Option<u64>, unit: f64| Some(count? as f64 * unit);
    vec![
        (DEVICE_READS, scaled(reads, 1.0)),
        (DEVICE_READ_BYTES, scaled(read_sectors, SECTOR as f64)),
        (DEVICE_READ_TIME, scaled(read_time, 1e-3)),
        (DEVICE_WRITES, scaled(writes, 1.0)),
        (DEVICE_WRITE_BYTES, scaled(write_sectors, SECTOR as f64)),
        (DEVICE_WRITE_TIME, scaled(write_time, 1e-3)),
        (FLUSHES, scaled(flushes, 1.0)),
        (FLUSH_TIME, scaled(flush_time, 1e-3)),
    ]
}

/// The counters that cannot be told apart for trials that take turns. `disks` are directories in sysfs.
pub fn of_machine(disks: &[PathBuf], cgroups: &[PathBuf]) -> Counters {
    let mut values = of_cpus();
    values.extend(of_network());
    values.push((THROTTLING, Some(cgroups.iter().find_map(|cgroup| throttled_seconds(cgroup)).unwrap_or(0.0))));
    values.extend(disks.iter().flat_map(|disk| of_device(disk)));
    values.extend([
        (CPU_PRESSURE, facts::pressure("cpu")),
        (IO_PRESSURE, facts::pressure("io")),
        (MEMORY_PRESSURE, facts::pressure("memory")),
    ]);
    add_up(values)
}

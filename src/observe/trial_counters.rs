//! The counters that are cheap enough to read at the edges of every trial. Times are in seconds.

use std::collections::BTreeMap;
use std::fs::read_to_string;
use std::path::{Path, PathBuf};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use perf_event::events::Hardware as Event;
use procfs::process::Process;

use super::kernel_counters::{Readings, field, numbers};
use crate::facts;
use crate::record::Counters;

/// It is a level, and so is not subtracted.
const MEMORY: &str = "peak memory";

fn known<'a>(values: impl IntoIterator<Item = (&'a str, Option<f64>)>) -> Counters {
    values.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
}

pub fn sum(all: impl IntoIterator<Item = Counters>) -> Counters {
    let mut sums = BTreeMap::new();
    all.into_iter().flatten().for_each(|(name, value)| *sums.entry(name).or_default() += value);
    sums
}

/// A sum over threads goes back when one ends, and then it is not known.
pub fn since(before: &Counters, now: Counters) -> Counters {
    let step = |(name, value): (String, f64)| {
        let step = if name.ends_with(MEMORY) { value } else { value - before.get(&name)? };
        (step >= 0.0).then_some((name, step))
    };
    now.into_iter().filter_map(step).collect()
}

fn seconds(ticks: u64) -> f64 {
    ticks as f64 / procfs::ticks_per_second() as f64
}

/// What only each living thread knows, with the calls and bytes of the process and its reaped children.
fn of_tasks(pid: i32, with_switches: bool) -> Counters {
    let thread = |(_, dir): (String, PathBuf)| {
        let read = |file: &str| read_to_string(dir.join(file)).unwrap_or_default();
        let scheduler = read("sched");
        let count = |name: &str| field(&scheduler, name).map(|count| count as f64);
        let waited: Readings<2> = numbers(read("schedstat").split(' '));
        known([
            ("run-queue wait", waited[1].map(|nanoseconds| nanoseconds as f64 / 1e9)),
            ("migrations", count("se.nr_migrations")),
            ("voluntary context switches", count("nr_voluntary_switches").filter(|_| with_switches)),
            ("involuntary context switches", count("nr_involuntary_switches").filter(|_| with_switches)),
        ])
    };
    let io = read_to_string(format!("/proc/{pid}/io")).unwrap_or_default();
    let names = [
        ("read calls", "syscr"),
        ("write calls", "syscw"),
        ("bytes read from storage", "read_bytes"),
        ("bytes written to storage", "write_bytes"),
    ];
    let io = known(names.map(|(name, own)| (name, field(&io, own).map(|count| count as f64))));
    sum(facts::entries(format!("/proc/{pid}/task")).into_iter().map(thread).chain([io]))
}

/// Of this process and the children that it has reaped. If those did the work, their threads are gone.
pub fn of_self(runs_commands: bool) -> Counters {
    let whose = [UsageWho::RUSAGE_CHILDREN, UsageWho::RUSAGE_SELF].into_iter().take(if runs_commands { 1 } else { 2 });
    let usages = whose.filter_map(|who| getrusage(who).ok()).map(|usage| {
        let [user, system] = [usage.user_time(), usage.system_time()].map(|time| time.num_microseconds() as f64 / 1e6);
        let values = [
            ("CPU", user + system),
            ("user CPU", user),
            ("system CPU", system),
            ("voluntary context switches", usage.voluntary_context_switches() as f64),
            ("involuntary context switches", usage.involuntary_context_switches() as f64),
            ("minor page faults", usage.minor_page_faults() as f64),
            ("major page faults", usage.major_page_faults() as f64),
            (MEMORY, usage.max_rss() as f64 * 1024.0),
        ];
        known(values.map(|(name, value)| (name, Some(value))))
    });
    let mut tasks = of_tasks(std::process::id() as i32, false);
    tasks.retain(|name, _| !(runs_commands && ["run-queue wait", "migrations"].contains(&name.as_str())));
    sum(usages.chain([tasks]))
}

pub fn of_server(processes: &[i32]) -> Counters {
    let process = |pid: &i32| {
        let stat = Process::new(*pid).and_then(|process| process.stat()).ok()?;
        let status = read_to_string(format!("/proc/{pid}/status")).ok()?;
        let own = known([
            ("CPU", super::cpu::clock(*pid).map(|time| time.as_secs_f64())),
            ("user CPU", Some(seconds(stat.utime))),
            ("system CPU", Some(seconds(stat.stime))),
            ("minor page faults", Some(stat.minflt as f64)),
            ("major page faults", Some(stat.majflt as f64)),
            // A family's processes each count the memory that they share.
            (MEMORY, field(&status, "VmHWM").filter(|_| processes.len() == 1).map(|kib| kib as f64 * 1024.0)),
        ]);
        Some(sum([own, of_tasks(*pid, true)]))
    };
    sum(processes.iter().filter_map(process))
        .into_iter()
        .map(|(name, value)| (format!("server {name}"), value))
        .collect()
}

/// What cannot be told apart for trials that take turns. `disk` is a directory in sysfs.
pub fn of_machine(disk: Option<&Path>, cgroups: &[PathBuf]) -> Counters {
    let read = |path: &Path| read_to_string(path).unwrap_or_default();
    let stat = read("/proc/stat".as_ref());
    let [_, _, _, idle, iowait, _, _, steal] =
        numbers(stat.split_ascii_whitespace().skip(1)).map(|own| own.map(seconds));
    let cpus = stat.lines().skip(1).take_while(|line| line.starts_with("cpu")).count() as f64;
    let now = nix::time::clock_gettime(nix::time::ClockId::CLOCK_MONOTONIC).ok().map(std::time::Duration::from);
    // Busy time is only sampled at ticks, but idle time is measured.
    let busy = || Some(now?.as_secs_f64() * cpus - idle? - iowait? - steal?);
    let interfaces = read("/proc/net/dev".as_ref());
    let traffic =
        |place: usize| super::net::parse_interfaces(&interfaces).map(|(_, counts)| counts[place]).sum::<Option<u64>>();
    let both = |place: usize| Some((traffic(place)? + traffic(place + 8)?) as f64);
    let throttled = cgroups.iter().find_map(|cgroup| {
        let stat = read(&cgroup.join("cpu.stat"));
        let microseconds = field(&stat, "throttled_usec").or(field(&stat, "throttled_time").map(|time| time / 1000));
        microseconds.map(|time| time as f64 / 1e6)
    });
    let device: Readings<17> =
        numbers(disk.map(|disk| read(&disk.join("stat"))).unwrap_or_default().split_ascii_whitespace());
    let of_device = |place: usize, unit: f64| device[place].map(|count| count as f64 * unit);
    known([
        ("busy CPU", busy()),
        ("I/O wait", iowait),
        ("steal", steal),
        ("CPU pressure", facts::pressure("cpu")),
        ("I/O pressure", facts::pressure("io")),
        ("memory pressure", facts::pressure("memory")),
        ("interrupts", field(&stat, "intr").map(|count| count as f64)),
        ("network bytes", both(0)),
        ("network packets", both(1)),
        ("cgroup throttling", Some(throttled.unwrap_or(0.0))),
        ("device reads", of_device(0, 1.0)),
        ("device bytes read", of_device(2, 512.0)),
        ("device read time", of_device(3, 1e-3)),
        ("device writes", of_device(4, 1.0)),
        ("device bytes written", of_device(6, 512.0)),
        ("device write time", of_device(7, 1e-3)),
        ("flushes", of_device(15, 1.0)),
        ("flush time", of_device(16, 1e-3)),
    ])
}

/// The CPU's own counters, for this process and all that it goes on to start.
#[derive(Default)]
pub struct Hardware(Vec<(&'static str, perf_event::Counter)>);

impl Hardware {
    pub fn open() -> Self {
        Self::of(&[
            ("cycles", Event::CPU_CYCLES),
            ("instructions", Event::INSTRUCTIONS),
            ("cache misses", Event::CACHE_MISSES),
            ("branch misses", Event::BRANCH_MISSES),
        ])
    }

    fn of(events: &[(&'static str, impl perf_event::events::Event + Copy)]) -> Self {
        let open = |event, is_user_only| {
            let times = perf_event::ReadFormat::TOTAL_TIME_ENABLED | perf_event::ReadFormat::TOTAL_TIME_RUNNING;
            let mut builder = perf_event::Builder::new(event);
            builder.inherit(true).enabled(true).exclude_kernel(is_user_only).read_format(times).build().ok()
        };
        Self(
            events
                .iter()
                .filter_map(|(name, event)| Some((*name, open(*event, false).or_else(|| open(*event, true))?)))
                .collect(),
        )
    }

    /// Counters that had to take turns are scaled up to the whole time.
    pub fn read(&mut self) -> Counters {
        let scaled =
            |own: perf_event::CountAndTime| own.count as f64 * own.time_enabled as f64 / own.time_running.max(1) as f64;
        known(self.0.iter_mut().map(|(name, counter)| (*name, counter.read_count_and_time().ok().map(scaled))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Few virtual machines have hardware counters, so one of the kernel's own stands in for them.
    #[test]
    fn perf_counters_follow_the_threads_that_are_started() {
        let mut counters = Hardware::of(&[("faults", perf_event::events::Software::PAGE_FAULTS)]);
        if crate::skip::can(!counters.0.is_empty(), "perf events") {
            let before = counters.read();
            let touch =
                || (0..1000).for_each(|_| memmap2::MmapMut::map_anon(4096).unwrap()[0] = std::hint::black_box(1));
            std::thread::spawn(touch).join().unwrap();
            assert!((1000.0..1200.0).contains(&since(&before, counters.read())["faults"]));
        }
    }
}

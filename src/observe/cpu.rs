//! Each process's CPU time, its wait for a CPU, and its memory.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use anyhow::Result;
use nix::sys::resource::{UsageWho, getrusage};
use nix::time::{ClockId, clock_gettime};
use serde_json::json;

use super::{Observer, Row, Scope};
use crate::facts;

/// Past this many, the processes that have ended are added up as one.
const MOST_ENDED: usize = 1000;

/// Seconds. The total is exact; its parts are counted in the kernel's ticks.
#[derive(Clone, Copy, Debug, Default)]
pub struct CpuUse {
    pub cpu: f64,
    ticks: [u64; 2],
    pub waited: Option<f64>,
}

impl std::ops::AddAssign for CpuUse {
    fn add_assign(&mut self, other: Self) {
        self.cpu += other.cpu;
        self.ticks = [self.ticks[0] + other.ticks[0], self.ticks[1] + other.ticks[1]];
        self.waited = [self.waited, other.waited].into_iter().flatten().reduce(|sum, own| sum + own);
    }
}

#[derive(Clone, Debug, Default)]
struct SampledProcess {
    pid: Option<i32>,
    started: u64,
    command: String,
    user: Option<u32>,
    /// Resident and virtual bytes.
    memory: Option<[u64; 2]>,
    clock: Duration,
    ticks: [u64; 2],
    /// For each thread, in nanoseconds. The process's own sum would fall when one ends.
    waits: HashMap<String, u64>,
    recent: CpuUse,
    total: CpuUse,
}

pub struct Cpu {
    scope: Scope,
    pub(super) cpus: f64,
    living: BTreeMap<i32, SampledProcess>,
    ended: Vec<SampledProcess>,
    /// In ticks since boot.
    sampled_at: u64,
}

/// The clock of a whole process's CPU time, which anyone may read.
pub(super) fn clock(pid: i32) -> Option<Duration> {
    clock_gettime(ClockId::from_raw(!pid << 3 | 2)).ok().map(Into::into)
}

fn wait_of(path: impl AsRef<std::path::Path>) -> Option<u64> {
    std::fs::read_to_string(path).ok()?.split(' ').nth(1)?.parse().ok()
}

impl SampledProcess {
    /// Reads it again. A process whose id was given to another comes back as that other.
    fn read(pid: i32, clock: Duration) -> Option<Self> {
        let process = procfs::process::Process::new(pid).ok()?;
        let stat = process.stat().ok()?;
        let threads = match stat.num_threads {
            1 => vec![(pid.to_string(), format!("/proc/{pid}").into())],
            _ => facts::entries(format!("/proc/{pid}/task")),
        };
        Some(Self {
            pid: Some(pid),
            started: stat.starttime,
            user: process.uid().ok(),
            memory: (stat.vsize > 0).then(|| [stat.rss * procfs::page_size(), stat.vsize]),
            clock,
            ticks: [stat.utime, stat.stime],
            waits: threads.into_iter().filter_map(|(id, dir)| Some((id, wait_of(dir.join("schedstat"))?))).collect(),
            command: stat.comm,
            ..Self::default()
        })
    }

    fn since(&self, before: &Self) -> CpuUse {
        let waits =
            self.waits.iter().map(|(thread, wait)| wait.saturating_sub(before.waits.get(thread).copied().unwrap_or(0)));
        CpuUse {
            cpu: self.clock.saturating_sub(before.clock).as_secs_f64(),
            ticks: [0, 1].map(|part| self.ticks[part].saturating_sub(before.ticks[part])),
            waited: waits.reduce(|sum, own| sum + own).map(|nanoseconds| nanoseconds as f64 / 1e9),
        }
    }
}

impl Cpu {
    pub fn start(scope: &Scope) -> Result<Self> {
        let cpus = facts::online_cpus()?.len() as f64;
        let mut cpu =
            Self { scope: scope.clone(), cpus, living: BTreeMap::new(), ended: Vec::new(), sampled_at: u64::MAX };
        cpu.update().map(|()| cpu)
    }

    pub(super) fn update(&mut self) -> Result<()> {
        let uptime = Duration::from(clock_gettime(ClockId::CLOCK_BOOTTIME)?).as_secs_f64();
        let since = std::mem::replace(&mut self.sampled_at, (uptime * procfs::ticks_per_second() as f64) as u64);
        let mut earlier = std::mem::take(&mut self.living);
        for (pid, clock) in self.scope.members().into_iter().filter_map(|pid| Some((pid, clock(pid)?))) {
            // Most processes are asleep, and nothing more need be read of them.
            if let Some(mut idle) =
                earlier.get(&pid).is_some_and(|known| known.clock == clock).then(|| earlier.remove(&pid)).flatten()
            {
                idle.recent = CpuUse { waited: idle.total.waited.map(|_| 0.0), ..CpuUse::default() };
                self.living.insert(pid, idle);
            } else if let Some(mut now) = SampledProcess::read(pid, clock) {
                let before = earlier
                    .get(&pid)
                    .is_some_and(|known| known.started == now.started)
                    .then(|| earlier.remove(&pid))
                    .flatten();
                // Of a process that was running before it came into view, nothing is known yet.
                let before = before
                    .unwrap_or_else(|| if now.started >= since { SampledProcess::default() } else { now.clone() });
                (now.recent, now.total) = (now.since(&before), before.total);
                now.total += now.recent;
                self.living.insert(pid, now);
            }
        }
        self.ended.extend(earlier.into_values().filter(|process| process.total.cpu > 0.0));
        if self.ended.len() > MOST_ENDED {
            self.ended.sort_by(|a, b| b.total.cpu.total_cmp(&a.total.cpu));
            let mut others = SampledProcess { command: "others".into(), ..SampledProcess::default() };
            self.ended
                .extract_if(.., |process| process.pid.is_none())
                .for_each(|process| others.total += process.total);
            self.ended.drain(MOST_ENDED / 2..).for_each(|process| others.total += process.total);
            self.ended.push(others);
        }
        Ok(())
    }

    /// What a process used in the last interval, or in all.
    pub(super) fn used(&self, pid: u32, in_all: bool) -> Option<CpuUse> {
        let ended = self.ended.iter().rfind(|process| in_all && process.pid == Some(pid as i32));
        self.living.get(&(pid as i32)).or(ended).map(|process| if in_all { process.total } else { process.recent })
    }

    fn rows<'a>(&self, processes: impl Iterator<Item = (&'a SampledProcess, CpuUse)>, seconds: f64) -> Vec<Row> {
        let is_listed = matches!(self.scope, Scope::Processes(_));
        let mut shown: Vec<_> = processes.filter(|(_, used)| is_listed || used.cpu > 0.0).collect();
        shown.sort_by(|a, b| b.1.cpu.total_cmp(&a.1.cpu));
        let row = |(process, used): (&SampledProcess, CpuUse)| {
            // Without a tick in the span, there is no telling which part the time belongs to.
            let ticks = used.ticks[0] + used.ticks[1];
            let [user, system] = used
                .ticks
                .map(|own| (ticks > 0 || used.cpu == 0.0).then(|| used.cpu * own as f64 / ticks.max(1) as f64));
            json!({
                "kind": "process", "pid": process.pid, "uid": process.user, "command": process.command,
                "cpu": used.cpu, "user": user, "system": system, "share": used.cpu / seconds / self.cpus, "cpus": self.cpus,
                "run_queue_wait": used.waited, "rss": process.memory.map(|memory| memory[0]), "vsz": process.memory.map(|memory| memory[1]),
            })
        };
        shown.into_iter().map(row).collect()
    }
}

impl Observer for Cpu {
    fn sample(&mut self, seconds: f64) -> Result<Vec<Row>> {
        self.update()?;
        Ok(self.rows(self.living.values().map(|process| (process, process.recent)), seconds))
    }

    fn totals(&self, seconds: f64) -> Vec<Row> {
        let mut rows =
            self.rows(self.living.values().chain(&self.ended).map(|process| (process, process.total)), seconds);
        // The kernel's account of a command has even the processes that lived between two samples.
        if let (Scope::Family(_), Ok(usage)) = (&self.scope, getrusage(UsageWho::RUSAGE_CHILDREN)) {
            let [user, system] =
                [usage.user_time(), usage.system_time()].map(|time| time.tv_sec() as f64 + time.tv_usec() as f64 / 1e6);
            rows.push(json!({
                "kind": "command", "command": "all of the command", "cpu": user + system, "user": user, "system": system,
                "share": (user + system) / seconds / self.cpus, "cpus": self.cpus,
            }));
        }
        rows
    }
}

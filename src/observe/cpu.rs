//! Each process's CPU time, its wait for a CPU, and its memory.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use anyhow::Result;
use nix::sys::resource::{UsageWho, getrusage};
use nix::time::{ClockId, clock_gettime};
use serde::Serialize;

use super::observer::{Observer, Watchable};
use super::sample::Scale::{Kib, One, Percent};
use super::sample::{Column, Field, Row, Sample, SamplePart, each_row};
use super::scope::{ProcessScope, ScopeFlags};
use crate::facts;

/// When more processes than this have ended, the smallest are added up as one.
const MOST_ENDED: usize = 1000;

#[derive(clap::Args)]
pub struct CpuFlags {
    /// Show seconds, and not shares of the machine
    #[arg(short, long)]
    seconds: bool,
    #[command(flatten)]
    scope: ScopeFlags,
}

/// Seconds of CPU time, and the share of the machine's `cpus` that they are.
#[derive(Clone, Copy, Default, Serialize)]
struct CpuSeconds {
    cpu: f64,
    user: Option<f64>,
    system: Option<f64>,
    share: f64,
    cpus: f64,
}

#[derive(Default, Serialize)]
#[serde(tag = "kind", rename = "process")]
struct ProcessRow {
    pid: Option<u32>,
    uid: Option<u32>,
    command: String,
    #[serde(flatten)]
    time: CpuSeconds,
    run_queue_wait: Option<f64>,
    rss: Option<u64>,
    vsz: Option<u64>,
}

impl ProcessRow {
    const IN_SHARES: &[Column<Self>] = &Self::columns([
        Column::rate("%USR", Percent, |row: &Self| row.for_each_cpu(row.time.user)),
        Column::rate("%SYS", Percent, |row: &Self| row.for_each_cpu(row.time.system)),
        Column::rate("%CPU", Percent, |row: &Self| row.for_each_cpu(Some(row.time.cpu))),
        Column::rate("%WAIT", Percent, |row: &Self| row.for_each_cpu(row.run_queue_wait)),
    ]);
    const IN_SECONDS: &[Column<Self>] = &Self::columns([
        Column::number("USR", One, |row: &Self| row.time.user.into()),
        Column::number("SYS", One, |row: &Self| row.time.system.into()),
        Column::number("CPU", One, |row: &Self| row.time.cpu.into()),
        Column::number("WAIT", One, |row: &Self| row.run_queue_wait.into()),
    ]);

    const fn columns([user, system, cpu, wait]: [Column<Self>; 4]) -> [Column<Self>; 9] {
        [
            Column::number("UID", One, |row: &Self| row.uid.into()).width(5),
            Column::number("PID", One, |row: &Self| row.pid.into()).width(7),
            user.four_digits().width(8),
            system.four_digits().width(8),
            cpu.four_digits().width(8),
            wait.four_digits().width(8),
            Column::number("RSS KB", Kib, |row: &Self| row.rss.into()).width(9),
            Column::number("VSZ KB", Kib, |row: &Self| row.vsz.into()).width(10),
            Column::text("COMMAND", |row: &Self| row.command.as_str().into()),
        ]
    }

    fn for_each_cpu(&self, seconds: Option<f64>) -> Field {
        seconds.map(|seconds| seconds / self.time.cpus).into()
    }
}

/// The kernel's account of a whole command, which includes the processes that lived between two samples.
#[derive(Serialize)]
#[serde(tag = "kind", rename = "command")]
struct CommandRow {
    command: &'static str,
    #[serde(flatten)]
    time: CpuSeconds,
}

pub struct CpuSample {
    processes: Vec<ProcessRow>,
    command: Option<CommandRow>,
    in_seconds: bool,
}

impl Sample for CpuSample {
    fn rows(&self) -> Vec<&dyn Row> {
        each_row(&self.processes).chain(each_row(&self.command)).collect()
    }

    fn parts(&self, _is_total: bool) -> Vec<SamplePart<'_>> {
        let columns = if self.in_seconds { ProcessRow::IN_SECONDS } else { ProcessRow::IN_SHARES };
        let as_process =
            |row: &CommandRow| ProcessRow { command: row.command.into(), time: row.time, ..ProcessRow::default() };
        let closing = self.command.as_ref().map(as_process);
        vec![SamplePart::table(columns, self.processes.iter().chain(&closing))]
    }
}

/// What a process used, in seconds. The total is exact, but the user and system parts are counted in ticks.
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
    /// Each thread's run-queue wait, in nanoseconds. A sum for the process would fall when a thread ends.
    waits: HashMap<String, u64>,
    recent: CpuUse,
    total: CpuUse,
}

pub struct Cpu {
    scope: ProcessScope,
    pub(super) cpus: f64,
    living: BTreeMap<i32, SampledProcess>,
    ended: Vec<SampledProcess>,
    /// The time of the last update, in ticks since boot.
    sampled_at: u64,
    in_seconds: bool,
}

/// The clock of a whole process's CPU time, which anyone may read.
pub(super) fn clock(pid: i32) -> Option<Duration> {
    clock_gettime(ClockId::from_raw(!pid << 3 | 2)).ok().map(Into::into)
}

fn wait_of(path: impl AsRef<std::path::Path>) -> Option<u64> {
    std::fs::read_to_string(path).ok()?.split(' ').nth(1)?.parse().ok()
}

impl SampledProcess {
    /// Reads the process that has this id now, which may not be the one that had it before.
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
    pub fn start(scope: &ProcessScope) -> Result<Self> {
        let cpus = facts::online_cpus()?.len() as f64;
        let mut cpu = Self {
            scope: scope.clone(),
            cpus,
            living: BTreeMap::new(),
            ended: Vec::new(),
            sampled_at: u64::MAX,
            in_seconds: false,
        };
        cpu.update().map(|()| cpu)
    }

    pub(super) fn update(&mut self) -> Result<()> {
        let uptime = Duration::from(clock_gettime(ClockId::CLOCK_BOOTTIME)?).as_secs_f64();
        let since = std::mem::replace(&mut self.sampled_at, (uptime * procfs::ticks_per_second() as f64) as u64);
        let mut earlier = std::mem::take(&mut self.living);
        for (pid, clock) in self.scope.members().into_iter().filter_map(|pid| Some((pid, clock(pid)?))) {
            // Most processes are asleep, and nothing more need be read of them.
            if earlier.get(&pid).is_some_and(|known| known.clock == clock)
                && let Some(mut idle) = earlier.remove(&pid)
            {
                idle.recent = CpuUse { waited: idle.total.waited.map(|_| 0.0), ..CpuUse::default() };
                self.living.insert(pid, idle);
            } else if let Some(mut now) = SampledProcess::read(pid, clock) {
                let is_known = earlier.get(&pid).is_some_and(|known| known.started == now.started);
                let before = if is_known { earlier.remove(&pid) } else { None };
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

    fn rows<'a>(&self, processes: impl Iterator<Item = (&'a SampledProcess, CpuUse)>, seconds: f64) -> Vec<ProcessRow> {
        let is_listed = matches!(self.scope, ProcessScope::Processes(_));
        let mut shown: Vec<_> = processes.filter(|(_, used)| is_listed || used.cpu > 0.0).collect();
        shown.sort_by(|a, b| b.1.cpu.total_cmp(&a.1.cpu));
        let row = |(process, used): (&SampledProcess, CpuUse)| {
            // Without a tick in the span, there is no telling which part the time belongs to.
            let ticks = used.ticks[0] + used.ticks[1];
            let [user, system] = used
                .ticks
                .map(|own| (ticks > 0 || used.cpu == 0.0).then(|| used.cpu * own as f64 / ticks.max(1) as f64));
            ProcessRow {
                pid: process.pid.map(|pid| pid as u32),
                uid: process.user,
                command: process.command.clone(),
                time: self.cpu_seconds(used.cpu, [user, system], seconds),
                run_queue_wait: used.waited,
                rss: process.memory.map(|[resident, _]| resident),
                vsz: process.memory.map(|[_, whole]| whole),
            }
        };
        shown.into_iter().map(row).collect()
    }

    fn cpu_seconds(&self, cpu: f64, [user, system]: [Option<f64>; 2], span: f64) -> CpuSeconds {
        CpuSeconds { cpu, user, system, share: cpu / span / self.cpus, cpus: self.cpus }
    }

    fn command_row(&self, seconds: f64) -> Option<CommandRow> {
        let ProcessScope::Family(_) = self.scope else { return None };
        let usage = getrusage(UsageWho::RUSAGE_CHILDREN).ok()?;
        let [user, system] =
            [usage.user_time(), usage.system_time()].map(|time| time.tv_sec() as f64 + time.tv_usec() as f64 / 1e6);
        let time = self.cpu_seconds(user + system, [Some(user), Some(system)], seconds);
        Some(CommandRow { command: "all of the command", time })
    }
}

impl Watchable for Cpu {
    const NAME: &str = "cpu";
    const ABOUT: &str = "Each process's CPU time, run-queue wait and memory";
    type Flags = CpuFlags;

    fn scope(flags: &CpuFlags, has_command: bool) -> Result<ProcessScope> {
        flags.scope.scope(has_command)
    }

    fn from_flags(flags: &CpuFlags, scope: &ProcessScope) -> Result<Self> {
        Ok(Self { in_seconds: flags.seconds, ..Self::start(scope)? })
    }
}

impl Observer for Cpu {
    type Sample = CpuSample;

    fn sample(&mut self, seconds: f64) -> Result<CpuSample> {
        self.update()?;
        let processes = self.rows(self.living.values().map(|process| (process, process.recent)), seconds);
        Ok(CpuSample { processes, command: None, in_seconds: self.in_seconds })
    }

    fn totals(&self, seconds: f64) -> CpuSample {
        let all = self.living.values().chain(&self.ended).map(|process| (process, process.total));
        CpuSample {
            processes: self.rows(all, seconds),
            command: self.command_row(seconds),
            in_seconds: self.in_seconds,
        }
    }
}

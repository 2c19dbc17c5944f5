//! The whole machine: tasks, memory, paging, CPU and pressure.

use anyhow::Result;
use procfs::{CpuTime, FromBufRead, Meminfo, VmStat};
use serde::Serialize;

use super::kernel_counters::{ProcFile, advance, parse_stat, per};
use super::observer::{Observer, Watchable};
use super::sample::Scale::{Kib, One, Percent};
use super::sample::{Column, Tabular};
use super::scope::ProcessScope;

/// The first six fields are levels at the end of the span. The CPU's times and the pressures are shares of the span.
#[derive(Serialize)]
#[serde(tag = "kind", rename = "vm")]
pub struct VmRow {
    running: Option<u32>,
    blocked: Option<u32>,
    swapped: u64,
    free: u64,
    buffers: u64,
    cache: Option<u64>,
    swap_in_bytes: Option<u64>,
    swap_out_bytes: Option<u64>,
    read_bytes: Option<u64>,
    write_bytes: Option<u64>,
    interrupts: Option<u64>,
    context_switches: Option<u64>,
    user: Option<f64>,
    system: Option<f64>,
    idle: Option<f64>,
    iowait: Option<f64>,
    steal: Option<f64>,
    cpu_pressure: Option<f64>,
    io_pressure: Option<f64>,
    memory_pressure: Option<f64>,
}

impl Tabular for VmRow {
    const COLUMNS: &[Column<Self>] = &[
        Column::number("r", One, |row: &Self| row.running.into()).width(2),
        Column::number("b", One, |row: &Self| row.blocked.into()).width(2),
        Column::number("swpd", Kib, |row: &Self| row.swapped.into()).width(5),
        Column::number("free", Kib, |row: &Self| row.free.into()).width(9),
        Column::number("buff", Kib, |row: &Self| row.buffers.into()).width(7),
        Column::number("cache", Kib, |row: &Self| row.cache.into()).width(9),
        Column::rate("si", Kib, |row: &Self| row.swap_in_bytes.into()).width(4),
        Column::rate("so", Kib, |row: &Self| row.swap_out_bytes.into()).width(4),
        Column::rate("bi", Kib, |row: &Self| row.read_bytes.into()).width(7),
        Column::rate("bo", Kib, |row: &Self| row.write_bytes.into()).width(7),
        Column::rate("in", One, |row: &Self| row.interrupts.into()).width(7),
        Column::rate("cs", One, |row: &Self| row.context_switches.into()).width(7),
        Column::number("us", Percent, |row: &Self| row.user.into()).width(3),
        Column::number("sy", Percent, |row: &Self| row.system.into()).width(3),
        Column::number("id", Percent, |row: &Self| row.idle.into()).width(3),
        Column::number("wa", Percent, |row: &Self| row.iowait.into()).width(3),
        Column::number("st", Percent, |row: &Self| row.steal.into()).width(3),
        Column::number("pcpu", Percent, |row: &Self| row.cpu_pressure.into()),
        Column::number("pio", Percent, |row: &Self| row.io_pressure.into()),
        Column::number("pmem", Percent, |row: &Self| row.memory_pressure.into()),
    ];
}

struct VmFiles {
    stat: ProcFile,
    vmstat: ProcFile,
    meminfo: ProcFile,
    /// For CPU, I/O and memory. They are absent where the kernel does not track pressure.
    pressures: [Option<ProcFile>; 3],
}

/// What the files said at one moment.
#[derive(Clone)]
struct VmReading {
    running: Option<u32>,
    blocked: Option<u32>,
    memory: Meminfo,
    /// Pages swapped in and out, then KiB read and written.
    paging: [Option<u64>; 4],
    interrupts: Option<u64>,
    context_switches: u64,
    ticks: [Option<u64>; 8],
    stalled_microseconds: [Option<u64>; 3],
}

impl VmFiles {
    fn read(&mut self) -> Result<VmReading> {
        let (stat, interrupts) = parse_stat(&self.stat.read()?)?;
        let CpuTime { user, nice, system, idle, iowait, irq, softirq, steal, .. } = stat.total;
        let VmStat(events) = VmStat::from_buf_read(self.vmstat.read()?.as_bytes())?;
        // procfs reads a whole pressure file only if it has a `full` line, which the CPU's lacks before Linux 5.13.
        let stalled = |file: &mut Option<ProcFile>| {
            let text = file.as_mut()?.read().ok()?;
            Some(procfs::parse_pressure_record(text.lines().next()?).ok()?.total)
        };
        Ok(VmReading {
            running: stat.procs_running,
            blocked: stat.procs_blocked,
            memory: Meminfo::from_buf_read(self.meminfo.read()?.as_bytes())?,
            paging: ["pswpin", "pswpout", "pgpgin", "pgpgout"].map(|name| events.get(name).map(|count| *count as u64)),
            interrupts,
            context_switches: stat.ctxt,
            ticks: [Some(user), Some(nice), Some(system), Some(idle), iowait, irq, softirq, steal],
            stalled_microseconds: self.pressures.each_mut().map(stalled),
        })
    }
}

/// The idle and iowait times can step back a little, which counts as standing still.
fn step(before: Option<u64>, now: Option<u64>) -> Option<u64> {
    Some(advance(before?, now?).unwrap_or(0))
}

fn steps<const N: usize>(before: [Option<u64>; N], now: [Option<u64>; N]) -> [Option<u64>; N] {
    std::array::from_fn(|index| step(before[index], now[index]))
}

impl VmReading {
    fn since(&self, before: &Self, seconds: f64) -> VmRow {
        let [swapped_in, swapped_out, read, written] = steps(before.paging, self.paging);
        let ticks = steps(before.ticks, self.ticks);
        let [user, nice, system, idle, iowait, irq, softirq, steal] = ticks;
        let share = |parts: &[Option<u64>]| per(parts.iter().copied().sum(), Some(ticks.iter().flatten().sum()));
        let [cpu_pressure, io_pressure, memory_pressure] =
            steps(before.stalled_microseconds, self.stalled_microseconds)
                .map(|stalled| Some((stalled? as f64 / 1e6 / seconds).min(1.0)));
        let memory = &self.memory;
        VmRow {
            // abperf itself is running as it looks.
            running: self.running.map(|tasks| tasks.saturating_sub(1)),
            blocked: self.blocked,
            swapped: memory.swap_total.saturating_sub(memory.swap_free),
            free: memory.mem_free,
            buffers: memory.buffers,
            cache: memory.s_reclaimable.map(|reclaimable| memory.cached + reclaimable),
            swap_in_bytes: swapped_in.map(|pages| pages * procfs::page_size()),
            swap_out_bytes: swapped_out.map(|pages| pages * procfs::page_size()),
            read_bytes: read.map(|kib| kib << 10),
            write_bytes: written.map(|kib| kib << 10),
            interrupts: step(before.interrupts, self.interrupts),
            context_switches: step(Some(before.context_switches), Some(self.context_switches)),
            user: share(&[user, nice]),
            system: share(&[system, irq, softirq]),
            idle: share(&[idle]),
            iowait: share(&[iowait]),
            steal: share(&[steal]),
            cpu_pressure,
            io_pressure,
            memory_pressure,
        }
    }
}

pub struct Vm {
    files: VmFiles,
    first: VmReading,
    last: VmReading,
}

impl Watchable for Vm {
    const NAME: &str = "vm";
    const ABOUT: &str = "Tasks, memory, paging, CPU and pressure, as in vmstat";
    type Flags = ();

    fn from_flags((): &(), _scope: &ProcessScope) -> Result<Self> {
        let mut files = VmFiles {
            stat: ProcFile::open("/proc/stat")?,
            vmstat: ProcFile::open("/proc/vmstat")?,
            meminfo: ProcFile::open("/proc/meminfo")?,
            pressures: ["cpu", "io", "memory"].map(|name| ProcFile::open(&format!("/proc/pressure/{name}")).ok()),
        };
        let first = files.read()?;
        Ok(Self { files, last: first.clone(), first })
    }
}

impl Observer for Vm {
    type Sample = Vec<VmRow>;

    fn sample(&mut self, seconds: f64) -> Result<Vec<VmRow>> {
        let before = std::mem::replace(&mut self.last, self.files.read()?);
        Ok(vec![self.last.since(&before, seconds)])
    }

    fn totals(&self, seconds: f64) -> Vec<VmRow> {
        vec![self.last.since(&self.first, seconds)]
    }
}

//! The whole machine: tasks, memory, paging, CPU and pressure.

use anyhow::Result;
use serde_json::json;

use super::kernel_counters::{ProcFile, Readings, advance, field, numbers, per};
use super::{Observer, Row};

const EVENTS: [&str; 6] = ["pswpin", "pswpout", "pgpgin", "pgpgout", "intr", "ctxt"];
const RESOURCES: [&str; 3] = ["cpu", "io", "memory"];

pub struct Vm {
    sources: [ProcFile; 3],
    /// Absent where the kernel does not track it.
    pressures: [Option<ProcFile>; 3],
    /// The events, the CPUs' times and the pressures, at the start and at the last sample.
    first: Vec<Option<u64>>,
    last: Vec<Option<u64>>,
    latest: Row,
}

impl Vm {
    pub fn start() -> Result<Self> {
        let mut vm = Self {
            sources: [ProcFile::open("/proc/stat")?, ProcFile::open("/proc/vmstat")?, ProcFile::open("/proc/meminfo")?],
            pressures: RESOURCES.map(|resource| ProcFile::open(&format!("/proc/pressure/{resource}")).ok()),
            first: Vec::new(),
            last: Vec::new(),
            latest: Row::Null,
        };
        vm.sample(1.0)?;
        Ok(Self { first: vm.last.clone(), ..vm })
    }

    fn since(&self, before: &[Option<u64>], seconds: f64) -> Row {
        // The idle and iowait times can step back a little.
        let step = |(before, now): (&Option<u64>, &Option<u64>)| Some(advance((*before)?, (*now)?).unwrap_or(0));
        let counts: &[_] = &before.iter().zip(&self.last).map(step).collect::<Vec<_>>();
        let (page, mut row) = (procfs::page_size(), self.latest.clone());
        let [swapped_in, swapped_out, read, written, interrupts, switches, ref times @ .., _, _, _] = *counts else {
            return row;
        };
        for (name, count) in [
            ("swap_in_bytes", swapped_in.map(|pages| pages * page)),
            ("swap_out_bytes", swapped_out.map(|pages| pages * page)),
            ("read_bytes", read.map(|kib| kib << 10)),
            ("write_bytes", written.map(|kib| kib << 10)),
            ("interrupts", interrupts),
            ("context_switches", switches),
        ] {
            row[name] = json!(count);
        }
        let parts: [(&str, &[usize]); 5] =
            [("user", &[0, 1]), ("system", &[2, 5, 6]), ("idle", &[3]), ("iowait", &[4]), ("steal", &[7])];
        for (name, own) in parts {
            row[name] = json!(per(own.iter().map(|index| times[*index]).sum(), Some(times.iter().flatten().sum())));
        }
        for (resource, stalled) in RESOURCES.iter().zip(&counts[counts.len() - 3..]) {
            row[format!("{resource}_pressure")] =
                json!(stalled.map(|microseconds| (microseconds as f64 / 1e6 / seconds).min(1.0)));
        }
        row
    }
}

impl Observer for Vm {
    fn sample(&mut self, seconds: f64) -> Result<Vec<Row>> {
        let mut text = String::new();
        for source in &mut self.sources {
            text += &source.read()?;
        }
        let bytes =
            |names: &[&str]| names.iter().map(|name| field(&text, name)).sum::<Option<u64>>().map(|kib| kib << 10);
        self.latest = json!({
            "kind": "vm",
            // abperf is running as it looks.
            "running": field(&text, "procs_running").map(|tasks| tasks.saturating_sub(1)),
            "blocked": field(&text, "procs_blocked"),
            "swapped": bytes(&["SwapTotal"]).zip(bytes(&["SwapFree"])).map(|(total, free)| total.saturating_sub(free)),
            "free": bytes(&["MemFree"]), "buffers": bytes(&["Buffers"]), "cache": bytes(&["Cached", "SReclaimable"]),
        });
        let times: Readings<8> = numbers(text.split_ascii_whitespace().skip(1));
        let stalled = |source: &mut Option<ProcFile>| {
            source.as_mut()?.read().ok()?.split("total=").nth(1)?.lines().next()?.parse().ok()
        };
        let now = EVENTS
            .map(|name| field(&text, name))
            .into_iter()
            .chain(times)
            .chain(self.pressures.each_mut().map(stalled));
        let before = std::mem::replace(&mut self.last, now.collect());
        Ok(vec![self.since(&before, seconds)])
    }

    fn totals(&self, seconds: f64) -> Vec<Row> {
        vec![self.since(&self.first, seconds)]
    }
}

//! The page cache puts off writing files until too much of it is dirty.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use procfs::process::Process;

use super::deferred::{Gauge, GaugeReading, cycles};
use super::unreported::Unreported;
use crate::facts::{DirtyData, DirtyLimits};
use crate::units::rough_size;

/// The backlog is compared with an earlier one this many times in a cycle.
const CHECKS_IN_A_CYCLE: f64 = 4.0;
/// The backlog is still growing if it kept more than this share of what was dirtied since the last check.
const KEPT: f64 = 0.1;
/// Files that would not grow to the limit in this many seconds are taken never to reach it.
const HORIZON: f64 = 3600.0;
/// Fewer bytes than this are written back all the time, and mark nothing.
const LEAST_MARKED: f64 = (1 << 20) as f64;

/// The files that a load writes, which bound how much it can have dirty.
pub enum WrittenFiles {
    Fixed { bytes: u64 },
    Growing(Vec<PathBuf>),
}

impl WrittenFiles {
    fn bytes(&self) -> f64 {
        match self {
            Self::Fixed { bytes } => *bytes as f64,
            Self::Growing(paths) => {
                paths.iter().filter_map(|path| path.metadata().ok()).map(|file| file.len() as f64).sum()
            }
        }
    }
}

/// The bytes that a process has dirtied, less those that it deleted before they were written, as a journal's may be.
fn dirtied_by(writer: &Process) -> Result<f64> {
    let io = writer.io()?;
    Ok(io.write_bytes as f64 - io.cancelled_write_bytes as f64)
}

/// A cycle ends when the writer has dirtied as much as the page cache may hold, and the backlog has stopped growing.
pub struct Writeback {
    limits: DirtyLimits,
    writer: Process,
    files: WrittenFiles,
    opened: Instant,
    first_size: f64,
    /// The writer's count of dirtied bytes: at the start, when the current cycle began, and now.
    first: f64,
    cycle_began: f64,
    dirtied: f64,
    /// The writer's count and the backlog at the last check.
    checked: (f64, f64),
    last: DirtyData,
    ended: u64,
}

impl Writeback {
    /// Follows the process `writer`, which has the limits that are given.
    pub fn gauge(limits: DirtyLimits, writer: i32, files: WrittenFiles) -> Result<Box<dyn Gauge>> {
        let writer = Process::new(writer)?;
        let Ok(first) = dirtied_by(&writer) else {
            return Ok(Box::new(Unreported { event: "writeback at the limit on dirty data", system: "kernel" }));
        };
        let last = limits.read()?;
        Ok(Box::new(Self {
            limits,
            writer,
            opened: Instant::now(),
            first_size: files.bytes(),
            files,
            first,
            cycle_began: first,
            dirtied: first,
            checked: (first, last.waiting),
            last,
            ended: 0,
        }))
    }

    /// The size of the files after `seconds` of the load.
    fn size_after(&self, seconds: f64) -> f64 {
        let grown = (self.files.bytes() - self.first_size).max(0.0);
        self.first_size + grown * (seconds / self.opened.elapsed().as_secs_f64()).max(1.0)
    }
}

impl Gauge for Writeback {
    fn event(&self) -> String {
        let whose = if self.limits.are_of_cgroup() { "cgroup" } else { "machine" };
        format!("writeback at the {whose}'s limit of {} of dirty data", rough_size(self.limits.hard))
    }

    fn read(&mut self) -> Result<GaugeReading> {
        let now = self.limits.read()?;
        self.dirtied = dirtied_by(&self.writer)?;
        let size = self.size_after(HORIZON);
        let cycle = size.min(self.limits.hard);
        let laps = (self.dirtied - self.cycle_began) / cycle;
        let since_check = self.dirtied - self.checked.0;
        if since_check >= cycle / CHECKS_IN_A_CYCLE {
            // Behind a device that nearly keeps up, writers run free long after writeback has begun.
            let is_growing = now.waiting - self.checked.1 > since_check * KEPT && now.waiting < self.limits.throttle();
            if laps >= 1.0 && !is_growing {
                self.ended += laps as u64;
                self.cycle_began = self.dirtied;
            }
            self.checked = (self.dirtied, now.waiting);
        }
        let mut reading = GaugeReading::default();
        if size >= self.limits.background {
            reading.cycles = Some(cycles(self.ended, (self.dirtied - self.cycle_began) / cycle));
        }
        if now.written - self.last.written > LEAST_MARKED {
            reading.doing.push("writeback");
        }
        self.last = now;
        Ok(reading)
    }

    /// No more can be dirty than the limit allows, or than the files hold.
    fn growth(&mut self, stretch: f64) -> Result<f64> {
        let most = self.size_after(self.opened.elapsed().as_secs_f64() * stretch).min(self.limits.hard);
        let owed = (self.dirtied - self.first).min(self.last.waiting).min(self.files.bytes());
        Ok(stretch.min(most / owed.max(1.0)))
    }
}

//! How much each process writes: a fixed amount, or as much as the fastest had written at the stonewall.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::keys::{FILES, SIZE, STONEWALL};
use super::phases::Dataset;
use crate::facts::{self, Storage};
use crate::plan::Keys;
use crate::workload::shared_counters::SharedCounters;
use crate::workload::{Meter, THREADS, TrialContext};

const ALL: [Dataset; 4] = [Dataset::EasyBytes, Dataset::HardBytes, Dataset::EasyFiles, Dataset::HardFiles];
/// What an inode and its directory entry take, in the kernel's memory or on a disk.
const FILE_OVERHEAD: u64 = 1536;
/// The percentage of a stonewalled trial's space that each dataset may use.
const SHARES: [u64; 4] = [35, 35, 10, 20];

fn cost(data: Dataset) -> u64 {
    if data.is_bytes() { data.unit() } else { data.unit().next_multiple_of(4096) + FILE_OVERHEAD }
}

/// Transfers or files for each process, for each kind of data.
pub struct Amounts([u64; 4]);

impl Amounts {
    pub fn asked(keys: &Keys) -> Self {
        let given =
            |key, usual: u64| keys.given_number(key).unwrap_or(if keys.has(STONEWALL) { u64::MAX } else { usual });
        let (size, files) = (given(SIZE, 128 << 20), given(FILES, 10_000));
        Self(ALL.map(|data| if data.is_bytes() { size.div_ceil(data.unit()) } else { files }))
    }

    /// The bytes and the inodes that these amounts take on the filesystem.
    pub fn footprint(&self, processes: u64) -> (u64, u64) {
        let bytes = ALL.map(|data| self.0[data as usize].saturating_mul(cost(data)).saturating_mul(processes));
        (bytes.into_iter().fold(0, u64::saturating_add), (self.0[2] + self.0[3] + 2) * processes + 4)
    }

    fn within_half_of(self, storage: &Storage, processes: u64) -> Result<Self> {
        let memory = storage.in_memory().then(facts::available_memory).transpose()?;
        let room = [storage.free_bytes, memory].into_iter().flatten().min().unwrap_or(u64::MAX) / 2;
        let most = |data: Dataset| {
            let inodes = storage.free_inodes.filter(|_| !data.is_bytes()).map_or(u64::MAX, |free| free / 4);
            (room / 100 * SHARES[data as usize] / cost(data)).min(inodes) / processes
        };
        ensure!(ALL.into_iter().all(|data| most(data) > 0), "there is too little free space for so many processes");
        Ok(Self(ALL.map(|data| self.0[data as usize].min(most(data)))))
    }
}

/// For each kind of data: the limit, the stonewall's time on the clock, and how far each process has got.
pub struct WriteProgress {
    counters: SharedCounters,
    processes: usize,
    stonewall: Option<Duration>,
}

impl WriteProgress {
    pub fn open(context: &TrialContext, storage: &Storage) -> Result<Self> {
        let (processes, stonewall) = (context.keys.number(THREADS) as usize, context.keys.time(STONEWALL));
        let progress = Self {
            counters: SharedCounters::open(context.shared_file, ALL.len() * (processes + 2))?,
            processes,
            stonewall,
        };
        if context.process == 0 {
            let asked = Amounts::asked(context.keys);
            let amounts = if stonewall.is_some() { asked.within_half_of(storage, processes as u64)? } else { asked };
            ALL.into_iter().for_each(|data| progress.limit(data).store(amounts.0[data as usize], Relaxed));
        }
        Ok(progress)
    }

    pub fn written(&self, data: Dataset, rank: usize) -> &AtomicU64 {
        self.counters.counter(data as usize * (self.processes + 2) + rank)
    }

    fn limit(&self, data: Dataset) -> &AtomicU64 {
        self.written(data, self.processes)
    }

    fn wall(&self, data: Dataset) -> &AtomicU64 {
        self.written(data, self.processes + 1)
    }

    pub fn quota(&self, data: Dataset, owner: usize, is_writing: bool) -> Quota<'_> {
        let end = if is_writing { self.limit(data) } else { self.written(data, owner) }.load(Relaxed);
        let stonewall = self.stonewall.filter(|_| is_writing);
        Quota {
            progress: self,
            data,
            own: is_writing.then(|| self.written(data, owner)),
            next: 0,
            end,
            stonewall,
            wall: 0,
        }
    }
}

/// Hands out the numbers of the transfers or files that one process is to do.
pub struct Quota<'a> {
    progress: &'a WriteProgress,
    data: Dataset,
    own: Option<&'a AtomicU64>,
    next: u64,
    end: u64,
    /// How long the writes may go on. It is cleared once that time has passed.
    stonewall: Option<Duration>,
    wall: u64,
}

impl Quota<'_> {
    /// Returns the number of the next transfer or file. Each process publishes a write before it starts it, so at the
    /// stonewall the fastest one's total is known without a barrier. At a barrier, a process that died would hold up
    /// the rest.
    #[inline]
    pub fn take(&mut self, meter: &Meter) -> Option<u64> {
        if let Some(stonewall) = self.stonewall {
            if self.wall == 0 {
                let (wall, own) = (self.progress.wall(self.data), meter.after(stonewall));
                self.wall = wall.compare_exchange(0, own, Relaxed, Relaxed).err().unwrap_or(own);
            }
            if meter.has_passed(self.wall) {
                let each =
                    (0..self.progress.processes).map(|rank| self.progress.written(self.data, rank).load(Relaxed));
                (self.end, self.stonewall) = (each.fold(1, u64::max), None);
            }
        }
        let number = Some(self.next).filter(|number| *number < self.end)?;
        self.next += 1;
        self.own.inspect(|own| own.store(self.next, Relaxed));
        Some(number)
    }

    pub fn done(&self) -> u64 {
        self.next
    }

    /// Whether the process met its limit of space before the stonewall.
    pub fn was_cut_short(&self) -> bool {
        self.stonewall.is_some()
    }
}

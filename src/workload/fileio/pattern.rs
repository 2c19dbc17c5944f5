//! Which block a thread asks for next, and when it syncs.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::files::{DataFiles, Layout};
use super::keys::{COLD, REGIONS, SYNC_EVERY, is_random, read_share};
use super::proof::RequestCounts;
use super::request::{BlockRequest, FSYNC};
use crate::plan::Keys;
use crate::workload::{Meter, THREADS};

/// Something due after every so many requests.
#[derive(Clone, Copy)]
struct Every {
    period: u64,
    next: u64,
}

impl Every {
    fn new(period: u64) -> Self {
        Self { period, next: if period == 0 { u64::MAX } else { period } }
    }

    fn take(&mut self, requests: u64) -> bool {
        let due = requests >= self.next;
        if due {
            self.next += self.period;
        }
        due
    }
}

pub struct Pattern {
    rng: SmallRng,
    block: u64,
    blocks_per_file: u64,
    /// This thread's share of the blocks of all the files.
    region: Range<u64>,
    /// Where random requests fall; absent for sequential ones.
    spread: Option<Range<u64>>,
    /// The next sequential read and write, which advance apart as in fio.
    cursors: [u64; 2],
    pub read_share: f64,
    requests: u64,
    writes: u64,
    /// The most requests that were in flight at once.
    pub deepest: u64,
    /// The trial's totals, to which this thread's counts are added when it ends.
    requested: Arc<RequestCounts>,
    sync: Every,
    drop_cache: Every,
}

impl Pattern {
    pub fn new(keys: &Keys, thread: u64, seed: u64, requested: Arc<RequestCounts>) -> Self {
        let layout = Layout::of(keys);
        let edge = |thread: u64| layout.blocks() * thread / keys.number(THREADS);
        let region = edge(thread)..edge(thread + 1);
        let spread = if keys.is_on(REGIONS) { region.clone() } else { 0..layout.blocks() };
        let mut rng = SmallRng::seed_from_u64(seed.wrapping_add(thread));
        // Short trials that all began at the first block would never see the rest.
        let start = pick(&mut rng, &region);
        Self {
            rng,
            block: layout.block,
            blocks_per_file: layout.blocks_per_file(),
            spread: is_random(keys).then_some(spread),
            cursors: [start; 2],
            read_share: read_share(keys),
            requests: 0,
            writes: 0,
            deepest: 1,
            requested,
            sync: Every::new(keys.number(SYNC_EVERY)),
            drop_cache: Every::new(if keys.is_on(COLD) { region.end - region.start } else { 0 }),
            region,
        }
    }

    #[inline]
    pub fn next(&mut self) -> BlockRequest {
        self.requests += 1;
        let write = self.read_share < 1.0 && f64::from(self.rng.next_u32()) >= self.read_share * 2f64.powi(32);
        self.writes += u64::from(write);
        let block = match &self.spread {
            Some(spread) => pick(&mut self.rng, spread),
            None => {
                let cursor = &mut self.cursors[usize::from(write)];
                let next = if *cursor + 1 == self.region.end { self.region.start } else { *cursor + 1 };
                std::mem::replace(cursor, next)
            }
        };
        let file = if block < self.blocks_per_file { 0 } else { block / self.blocks_per_file };
        BlockRequest { file: file as usize, offset: (block - file * self.blocks_per_file) * self.block, write }
    }

    /// Whether [`Self::do_chores`] must run, with nothing in flight, before the next request.
    #[inline]
    pub fn has_chores(&self) -> bool {
        self.requests >= self.sync.next.min(self.drop_cache.next)
    }

    pub fn do_chores(&mut self, files: &DataFiles, meter: &mut Meter) -> Result<()> {
        if self.sync.take(self.requests) {
            for file in &files.handles {
                files.sync_one(file)?;
                meter.lap_overhead(FSYNC);
            }
        }
        if self.drop_cache.take(self.requests) {
            files.drop_cache(self.region.clone())?;
            meter.skip();
        }
        Ok(())
    }
}

impl Drop for Pattern {
    fn drop(&mut self) {
        self.requested.add(self.requests - self.writes, self.writes, self.deepest);
    }
}

/// Picks a number from `range` without a division. The choice is uniform to within one part in 2^14 even for the
/// largest range.
#[inline]
fn pick(rng: &mut SmallRng, range: &Range<u64>) -> u64 {
    range.start + ((u128::from(rng.next_u64()) * u128::from(range.end - range.start)) >> 64) as u64
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::plan::tests::keys;

    fn requests(keys: &Keys, thread: u64, count: usize) -> Vec<BlockRequest> {
        let mut pattern = Pattern::new(keys, thread, 7, Arc::default());
        (0..count).map(|_| pattern.next()).collect()
    }

    fn blocks(requests: &[BlockRequest]) -> BTreeSet<(usize, u64)> {
        requests.iter().map(|request| (request.file, request.offset)).collect()
    }

    #[test]
    fn sequential_threads_cover_the_files_once_between_them() {
        let keys = keys("fileio", &["mode=read", "size=96k", "files=3", "threads=4"]);
        let all: Vec<BlockRequest> = (0..4).flat_map(|thread| requests(&keys, thread, 6)).collect();
        let expected = (0..3).flat_map(|file| (0..8).map(move |block| (file, block * 4096))).collect();
        assert_eq!(blocks(&all), expected);
    }

    #[test]
    fn random_requests_reach_everything_unless_kept_to_regions() {
        let shared = keys("fileio", &["size=64k", "files=2", "threads=2"]);
        assert_eq!(blocks(&requests(&shared, 1, 500)).len(), 16);
        let own = keys("fileio", &["size=64k", "files=2", "threads=2", "regions=true"]);
        assert_eq!(blocks(&requests(&own, 1, 500)), (0..8).map(|block| (1, block * 4096)).collect());
    }

    #[test]
    fn the_mix_is_as_asked() {
        for (given, expected) in [(&["mode=randrw", "reads=60%"][..], 0.4), (&["mode=randwrite"], 1.0), (&[], 0.0)] {
            let writes = requests(&keys("fileio", given), 0, 20_000).iter().filter(|request| request.write).count();
            assert!((writes as f64 / 20_000.0 - expected).abs() < 0.01, "{given:?}: {writes}");
        }
    }
}

//! Proves that requests were as deep, as direct and as cold as the keys asked. Linux falls back from each without an error.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Result, ensure};

use super::files::DataFiles;
use super::keys::{COLD, DEPTH, DIRECT, ENGINE, read_share};
use crate::facts::{Storage, cached_bytes, device_bytes};
use crate::plan::Keys;
use crate::workload::THREADS;

/// Metadata and rounding blur the kernel's accounts by less than this.
const SLACK: f64 = 0.05;
/// A random pass meets a third of its blocks twice, and threads may read each other's.
const LEAST_COLD: f64 = 0.5;

/// What all the lanes asked for, warm-up included.
#[derive(Default)]
pub struct RequestCounts {
    reads: AtomicU64,
    writes: AtomicU64,
    deepest: AtomicU64,
}

impl RequestCounts {
    pub fn add(&self, reads: u64, writes: u64, deepest: u64) {
        self.reads.fetch_add(reads, Relaxed);
        self.writes.fetch_add(writes, Relaxed);
        self.deepest.fetch_max(deepest, Relaxed);
    }
}

pub struct IoEvidence {
    pub requested: Arc<RequestCounts>,
    storage: Storage,
    before: Option<[u64; 2]>,
}

/// Whether a queue was asked for that the kernel works through one request at a time.
pub fn is_serial(keys: &Keys) -> bool {
    keys.text(ENGINE) == "libaio" && keys.number(DEPTH) > 1 && !keys.is_on(DIRECT)
}

impl IoEvidence {
    pub fn start(dir: &Path) -> Result<Self> {
        Ok(Self { requested: Arc::default(), storage: Storage::of(dir)?, before: device_bytes() })
    }

    pub fn prove(&self, keys: &Keys, files: &DataFiles) -> Result<Vec<String>> {
        let mut proved = Vec::new();
        let (engine, depth, deepest) = (keys.text(ENGINE), keys.number(DEPTH), self.requested.deepest.load(Relaxed));
        ensure!(
            !is_serial(keys) || self.storage.in_memory(),
            "depth={depth} was not used: without direct=true, libaio finishes each request before it takes the next"
        );
        ensure!(deepest == depth, "depth={depth} was not used: only {deepest} requests were in flight between syncs");
        if engine != "psync" && !is_serial(keys) {
            proved.push(format!("{engine} reached depth {depth}"));
        }
        if keys.is_on(DIRECT) {
            proved.push(self.prove_direct(files)?);
        }
        // What a trial has written stays in the cache until it is on the device, so only reads can be held to be cold.
        if keys.is_on(COLD) && read_share(keys) >= 1.0 {
            proved.extend(self.prove_cold(keys, files)?);
        }
        // Every read has checked its own block.
        if self.requested.reads.load(Relaxed) > 0 {
            proved.push("the blocks read were the blocks written".into());
        }
        Ok(proved)
    }

    fn prove_cold(&self, keys: &Keys, files: &DataFiles) -> Result<Option<String>> {
        let Some((before, after)) = self.before.zip(device_bytes()) else { return Ok(None) };
        let share = (after[0] - before[0]) as f64 / (self.requested.reads.load(Relaxed) * files.layout.block) as f64;
        let is_cold = share * keys.number(THREADS) as f64 >= LEAST_COLD;
        // Not every filesystem without a device says what it reads.
        if !is_cold && !self.storage.is_on_device() && share == 0.0 {
            return Ok(None);
        }
        ensure!(is_cold, "cold is not in force: only {:.0}% of the bytes read came from storage", share * 100.0);
        Ok(Some(format!("cold reads came from storage{}", self.storage.unseen_cache(false))))
    }

    fn prove_direct(&self, files: &DataFiles) -> Result<String> {
        let (storage, layout) = (&self.storage, files.layout);
        let failed = "direct I/O did not reach a device";
        if let Some(why) = storage.why_not_direct().or(storage.why_buffered(&[layout.block])) {
            anyhow::bail!("{failed}: {why}");
        }

        let requested =
            [&self.requested.reads, &self.requested.writes].map(|count| (count.load(Relaxed) * layout.block) as f64);
        let cached: u64 = files.handles.iter().map(cached_bytes).sum::<Result<_>>()?;
        let touched = (requested[0] + requested[1]).min((layout.files * layout.file_size) as f64);
        ensure!(
            cached as f64 <= touched * SLACK,
            "{failed}: it went through the page cache, as it does under ext4's data=journal"
        );

        let unseen = storage.unseen_cache(requested[1] > 0.0);
        let Some((before, after)) = self.before.zip(device_bytes()).filter(|_| storage.is_on_device()) else {
            return Ok(format!("direct I/O bypassed the page cache{unseen}"));
        };
        let mut least = 1f64;
        for (kind, verb) in ["reads", "writes"].into_iter().enumerate().filter(|(kind, _)| requested[*kind] > 0.0) {
            let share = (after[kind] - before[kind]) as f64 / requested[kind];
            ensure!(share >= 1.0 - SLACK, "{failed}: only {:.0}% of the direct {verb} did", share * 100.0);
            least = least.min(share);
        }
        Ok(format!("{} of direct I/O reached the device{unseen}", if least == 1.0 { "100%" } else { "over 95%" }))
    }
}

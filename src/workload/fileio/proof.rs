//! Proves that requests were as deep and as direct as the keys asked. Linux falls back from either without an error.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Result, ensure};
use memmap2::MmapOptions;
use nix::errno::Errno;

use super::files::DataFiles;
use super::keys::{DEPTH, DIRECT, ENGINE};
use crate::facts::{Storage, device_bytes};
use crate::plan::Keys;

/// Metadata and rounding blur the kernel's accounts by less than this.
const SLACK: f64 = 0.05;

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
        // Every read has checked its own block.
        if self.requested.reads.load(Relaxed) > 0 {
            proved.push("the blocks read were the blocks written".into());
        }
        Ok(proved)
    }

    fn prove_direct(&self, files: &DataFiles) -> Result<String> {
        let (storage, layout) = (&self.storage, files.layout);
        let failed = "direct I/O did not reach a device";
        if let Some(why) = storage.why_not_direct() {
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

        let Some((before, after)) = self.before.zip(device_bytes()).filter(|_| storage.is_on_device()) else {
            return Ok("direct I/O bypassed the page cache".into());
        };
        let mut least = 1f64;
        for (kind, verb) in ["reads", "writes"].into_iter().enumerate().filter(|(kind, _)| requested[*kind] > 0.0) {
            let share = (after[kind] - before[kind]) as f64 / requested[kind];
            ensure!(share >= 1.0 - SLACK, "{failed}: only {:.0}% of the direct {verb} did", share * 100.0);
            least = least.min(share);
        }
        Ok(format!("{} of direct I/O reached the device", if least == 1.0 { "100%" } else { "over 95%" }))
    }
}

#[allow(unsafe_code)]
fn cached_bytes(file: &File) -> Result<u64> {
    const WINDOW: u64 = 1 << 30;
    let (length, page) = (file.metadata()?.len(), procfs::page_size());
    let mut pages = 0;
    for offset in (0..length).step_by(WINDOW as usize) {
        // A filesystem that cannot map a file opened for direct I/O has no cache for it.
        let Ok(map) =
            MmapOptions::new().offset(offset).len(WINDOW.min(length - offset) as usize).map_raw_read_only(file)
        else {
            break;
        };
        let mut resident = vec![0u8; map.len().div_ceil(page as usize)];
        // SAFETY: the kernel writes a byte for each page of the mapping, which is the length of `resident`.
        Errno::result(unsafe { nix::libc::mincore(map.as_mut_ptr().cast(), map.len(), resident.as_mut_ptr()) })?;
        pages += resident.iter().filter(|state| *state & 1 != 0).count() as u64;
    }
    Ok(pages * page)
}

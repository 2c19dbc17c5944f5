//! What `fileio`'s writes leave in the page cache, and whether that can reach the kernel's limits.

use anyhow::Result;

use super::keys::{BLOCK, DIRECT, SIZE, SYNC_EVERY, read_share};
use crate::facts::{DirtyLimits, Storage};
use crate::plan::Keys;
use crate::units::rough_size;
use crate::workload::THREADS;
use crate::workload::deferred::DeferredWork;
use crate::workload::writeback::{Writeback, WrittenFiles};

/// Nothing is returned for work that writes to no device.
pub fn work(keys: &Keys, storage: &Storage) -> Result<Option<DeferredWork>> {
    if storage.in_memory() || read_share(keys) >= 1.0 {
        return Ok(None);
    }
    let mut work = DeferredWork::default();
    if keys.is_on(DIRECT) {
        return Ok(Some(work));
    }
    let limits = DirtyLimits::of_self()?;
    let requests = keys.number(SYNC_EVERY) as f64 * keys.number(THREADS) as f64;
    let between_syncs = requests * (1.0 - read_share(keys)) * keys.number(BLOCK) as f64;
    if requests > 0.0 && between_syncs < limits.background {
        return Ok(Some(work));
    }
    let bytes = keys.number(SIZE);
    if (bytes as f64) < limits.background {
        work.out_of_reach = Some(format!(
            "files of {} cannot reach the limit on dirty data, and their final sync counts",
            rough_size(bytes as f64)
        ));
    } else {
        work.gauges.push(Writeback::gauge(limits, std::process::id() as i32, WrittenFiles::Fixed { bytes })?);
    }
    Ok(Some(work))
}

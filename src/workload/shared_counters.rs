//! Counters that all the processes of a trial can see.
#![allow(unsafe_code)]

use std::fs::File;
use std::path::Path;
use std::sync::atomic::AtomicU64;

use anyhow::{Context, Result};
use memmap2::{MmapOptions, MmapRaw};

/// The counters are more than a cache line apart, so that they do not slow each other.
const STRIDE: usize = 128;

pub struct SharedCounters(MmapRaw);

impl SharedCounters {
    pub fn open(path: &Path, counters: usize) -> Result<Self> {
        let file = File::options().read(true).write(true).open(path).context("cannot open the shared counters")?;
        file.set_len((counters * STRIDE) as u64)?;
        Ok(Self(MmapOptions::new().map_raw(&file)?))
    }

    pub fn counter(&self, index: usize) -> &AtomicU64 {
        assert!(index * STRIDE < self.0.len());
        // SAFETY: the place is aligned and inside the mapping, and every process uses it only atomically.
        unsafe { AtomicU64::from_ptr(self.0.as_mut_ptr().add(index * STRIDE).cast()) }
    }
}

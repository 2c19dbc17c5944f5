//! SQLite puts off copying pages from its WAL to the database until the WAL has `wal_autocheckpoint` of them.
//!
//! Only the WAL is read, because closing the database or its -shm file would drop this process's locks.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::workload::deferred::{Gauge, GaugeReading, cycles};

const WAL_HEADER: u64 = 32;
const FRAME_HEADER: u64 = 24;
/// Where the WAL's header has the page size and the salt, and where a frame's header repeats the salt.
const PAGE_SIZE_AT: u64 = 8;
const SALT_AT: u64 = 16;
const FRAME_SALT_AT: u64 = 8;
/// A salt that has moved further than this was drawn afresh.
const MOST_RESTARTS: u32 = 10_000;

/// A cycle ends when the WAL starts again from its beginning, which follows a complete checkpoint.
pub struct WalRestarts {
    path: PathBuf,
    /// The pages at which a checkpoint is made, or 0 if none ever is.
    limit: u64,
    first: Option<WalState>,
    last: Option<WalState>,
    ended: u64,
}

#[derive(Clone, Copy, PartialEq)]
struct WalState {
    /// Each restart adds one to this. The header's sequence number will not do, since each connection keeps its own.
    salt: u32,
    frames: u64,
}

impl WalState {
    /// Nothing is returned while the WAL is empty.
    fn read(path: &Path) -> Option<Self> {
        let file = File::open(path).ok()?;
        let word = |offset: u64| {
            let mut bytes = [0; 4];
            file.read_exact_at(&mut bytes, offset).ok().map(|()| u32::from_be_bytes(bytes))
        };
        let salt = word(SALT_AT)?;
        let frame = FRAME_HEADER + u64::from(word(PAGE_SIZE_AT)?);
        // The file does not shrink at a restart, so the last frame with the current salt is searched for.
        let mut frames = 0;
        let mut most = file.metadata().ok()?.len().saturating_sub(WAL_HEADER) / frame;
        while frames < most {
            let middle = frames.midpoint(most);
            if word(WAL_HEADER + middle * frame + FRAME_SALT_AT) == Some(salt) {
                frames = middle + 1;
            } else {
                most = middle;
            }
        }
        Some(Self { salt, frames })
    }
}

impl WalRestarts {
    pub fn open(database: &Path, limit: u64) -> Self {
        let mut path = database.as_os_str().to_owned();
        path.push("-wal");
        let first = WalState::read(path.as_ref());
        Self { path: path.into(), limit, first, last: first, ended: 0 }
    }
}

impl Gauge for WalRestarts {
    fn event(&self) -> String {
        match self.limit {
            0 => "a checkpoint of the WAL (which wal_autocheckpoint=0 leaves to the application)".into(),
            pages => format!("a checkpoint and restart of the WAL at {pages} pages"),
        }
    }

    fn read(&mut self) -> Result<GaugeReading> {
        let now = WalState::read(&self.path).or(self.last);
        let moved = now.zip(self.last).map_or(0, |(now, last)| now.salt.wrapping_sub(last.salt));
        let restarts = if moved > MOST_RESTARTS { 1 } else { moved };
        self.ended += u64::from(restarts);
        self.last = now;
        let frames = now.map_or(0, |now| now.frames);
        let progress = if self.limit == 0 { 0.0 } else { frames as f64 / self.limit as f64 };
        let mut reading = GaugeReading::default();
        if now != self.first {
            reading.cycles = Some(cycles(self.ended, progress));
        }
        if restarts > 0 || progress >= 1.0 {
            reading.doing.push("checkpoint");
        }
        Ok(reading)
    }
}

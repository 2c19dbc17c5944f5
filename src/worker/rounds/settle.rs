//! Waits out the work that a trial left behind, so that the next one does not pay for it.

use std::fs::File;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::facts::Storage;
use crate::units::Metric;

const QUIET: Duration = Duration::from_millis(10);
/// The longest wait for quiet. A device that other processes keep busy never goes quiet.
const PATIENCE: Duration = Duration::from_secs(1);

/// Flushes the filesystem, waits for its device to go quiet, and returns what that took. If the
/// device never does, that is added to `notes`.
pub fn settle(storage: &Storage, notes: &mut Vec<String>) -> Result<Vec<(Metric, f64)>> {
    let started = Instant::now();
    let before = storage.counters().ok();
    File::open(&storage.dir).and_then(|dir| Ok(nix::unistd::syncfs(dir)?)).context("cannot flush the filesystem")?;
    let flushed = Instant::now();
    let mut last = storage.counters().ok();
    let mut busy_until = flushed;
    while last.is_some() {
        std::thread::sleep(QUIET);
        let now = storage.counters().ok();
        if now == last && now.is_some_and(|now| now.in_flight == 0) {
            break;
        }
        last = now;
        busy_until = Instant::now();
        if flushed.elapsed() >= PATIENCE {
            notes.push(format!(
                "settling gave up when the device had not gone quiet in {} s, so trials may have paid for others' I/O",
                PATIENCE.as_secs()
            ));
            break;
        }
    }
    let written = before.zip(last).map(|(before, last)| last.bytes_written.saturating_sub(before.bytes_written));
    let time = (Metric::time("settle time"), (busy_until - started).as_secs_f64());
    Ok([time].into_iter().chain(written.map(|bytes| (Metric::bytes("settle bytes"), bytes as f64))).collect())
}

//! Waits out the work that a trial left behind, so that the next one does not pay for it.

use std::fs::File;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::facts::Storage;
use crate::observe::trial_counters::WRITE_BYTES;
use crate::record::{Measured, Pending, Steadiness, WorstCase};
use crate::units::Metric;

const QUIET: Duration = Duration::from_millis(10);
/// The longest wait for quiet. A device that other processes keep busy never goes quiet.
const PATIENCE: Duration = Duration::from_secs(1);
/// Settling writes out other processes' data too, which could outweigh fewer bytes than this.
const LEAST_BURST_BYTES: f64 = (64 << 20) as f64;
/// What a phase leaves behind matters if it takes more than this share of the phase's time to write.
const LEAST_BURST_DEBT: f64 = 0.05;

/// Flushes the filesystem, waits for its device to go quiet, and returns what that took. If the
/// device never does, that is added to `notes`.
pub fn settle(storage: &Storage, notes: &mut Vec<String>) -> Result<Vec<(Metric, f64)>> {
    let started = Instant::now();
    let before = storage.stack.bytes_written();
    File::open(&storage.dir).and_then(|dir| Ok(nix::unistd::syncfs(dir)?)).context("cannot flush the filesystem")?;
    let flushed = Instant::now();
    let mut last = storage.stack.activity();
    let mut busy_until = flushed;
    while storage.is_on_device() {
        std::thread::sleep(QUIET);
        let now @ (_, in_flight) = storage.stack.activity();
        if now == last && in_flight == 0 {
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
    let written = before.zip(storage.stack.bytes_written()).map(|(before, now)| now.saturating_sub(before));
    let time = (Metric::time("settle time"), (busy_until - started).as_secs_f64());
    Ok([time].into_iter().chain(written.map(|bytes| (Metric::bytes("settle bytes"), bytes as f64))).collect())
}

/// Marks a tool's phase as a burst if settling shows that it had left most of its writes in the page cache. Its rate may
/// be flat, but only because it had not yet met the limit on dirty data.
pub fn find_burst(phase: &mut Measured, settled: &[(Metric, f64)]) {
    let [(_, stall), (_, left)] = settled[..] else { return };
    let written = WRITE_BYTES.get(&phase.counters).unwrap_or(0.0);
    let is_burst = written >= LEAST_BURST_BYTES && left > written / 2.0 && stall > phase.seconds * LEAST_BURST_DEBT;
    if is_burst && matches!(phase.steadiness, Some(Steadiness::ByShape { .. })) {
        phase.steadiness = Some(Steadiness::Pending(Pending {
            event: "the writeback of what it wrote, most of which it left in the page cache".into(),
            worst_case: Some(WorstCase { stall, every: phase.seconds }),
            ..Pending::default()
        }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tool_that_leaves_most_of_its_writes_behind_was_in_a_burst() {
        let is_burst = |written: f64, left: f64, seconds_to_settle: f64| {
            let steadiness = Some(Steadiness::ByShape { bytes_written: None });
            let mut phase = Measured { seconds: 3.0, steadiness, ..Measured::default() };
            WRITE_BYTES.set(&mut phase.counters, written);
            find_burst(&mut phase, &[(Metric::time("time"), seconds_to_settle), (Metric::bytes("bytes"), left)]);
            matches!(phase.steadiness, Some(Steadiness::Pending(_)))
        };
        assert!(is_burst(1e9, 0.9e9, 2.0));
        assert!(!is_burst(1e9, 0.1e9, 2.0), "most of it was written during the trial");
        assert!(!is_burst(1e8, 1e8, 0.05), "what it left costs next to nothing");
        assert!(!is_burst(1e6, 1e9, 2.0), "what was left is another process's");
    }
}

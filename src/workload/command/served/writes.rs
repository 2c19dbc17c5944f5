//! What a server wrote under its load, and how much of that it left for the kernel to do.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;

use super::monitor::{Activity, INTERVAL};
use crate::facts::{self, DirtyLimits};
use crate::record::{Slot, Timeline, WorstCase};
use crate::server::KeptServer;
use crate::units::{Unit, rough_size};
use crate::workload::server_use::ServerWrites;

/// A server that dirties less than this, in all or in a second, is only keeping a log.
const LEAST_BYTES: f64 = (256 << 10) as f64;
/// What is left behind matters if it takes more than this share of the load's time to write.
const LEAST_DEBT: f64 = 0.01;

/// The page cache as the server meets it.
pub struct PageCache {
    limits: DirtyLimits,
    waiting_before: f64,
}

/// The bytes dirtied in each interval, from the totals at uneven times.
fn timeline(totals: &[(f64, f64)]) -> Timeline {
    let mut timeline = Timeline { unit: Unit::BytesPerSecond, ..Timeline::new(INTERVAL.as_secs_f64()) };
    timeline.seconds = totals.last().map_or(0.0, |(at, _)| *at);
    let total_at = |time: f64| {
        let next = totals.partition_point(|(at, _)| *at < time).min(totals.len() - 1);
        let [(then, before), (at, after)] = [totals[next.saturating_sub(1)], totals[next]];
        if at > then { before + (after - before) * (time - then) / (at - then) } else { after }
    };
    for index in 0..(timeline.seconds / timeline.interval).ceil() as usize {
        let span = timeline.span_of(index);
        timeline.slots.push(Slot { work: (total_at(span.end) - total_at(span.start)).max(0.0), ..Slot::default() });
    }
    timeline.bounded()
}

/// Flushes the filesystems of `scratch` and of the files that the server has open, and returns the seconds taken.
fn flush(server: &KeptServer, scratch: &Path) -> f64 {
    let descriptors = server.processes().pids().into_iter().flat_map(|pid| facts::entries(format!("/proc/{pid}/fd")));
    let files =
        descriptors.filter_map(|(_, path)| Some((path.metadata().ok().filter(|own| own.is_file())?.dev(), path)));
    let mut filesystems: BTreeMap<u64, PathBuf> = files.collect();
    filesystems.extend(scratch.metadata().ok().map(|own| (own.dev(), scratch.into())));
    let began = Instant::now();
    for file in filesystems.values().filter_map(|path| File::open(path).ok()) {
        // A file that cannot be flushed has nothing waiting.
        let _ = nix::unistd::syncfs(file);
    }
    began.elapsed().as_secs_f64()
}

/// Whether a load that `dirtied` so much and `left` so much of it waiting had only been filling the page cache.
fn is_burst(dirtied: f64, left: f64, limit: f64, debt: WorstCase) -> bool {
    dirtied < limit * 2.0 && left > dirtied / 2.0 && debt.stall > debt.every * LEAST_DEBT
}

impl PageCache {
    pub fn before_load(server: &KeptServer) -> Result<Self> {
        let limits = DirtyLimits::of(server.keeper())?;
        Ok(Self { waiting_before: limits.read()?.waiting, limits })
    }

    /// The server's writes, unless they were too few to matter. If it `wants_steady`, what they left is written out.
    pub fn after_load(
        &self,
        server: &KeptServer,
        load: &Activity,
        scratch: &Path,
        wants_steady: bool,
    ) -> Result<Option<ServerWrites>> {
        let timeline = timeline(&load.dirtied);
        let dirtied = timeline.total(timeline.measured()).work;
        if dirtied < LEAST_BYTES * load.seconds.max(1.0) {
            return Ok(None);
        }
        let left = self.limits.read()?.waiting - self.waiting_before;
        let debt = wants_steady.then(|| WorstCase { stall: flush(server, scratch), every: load.seconds });
        let awaited = debt.filter(|debt| is_burst(dirtied, left, self.limits.hard, *debt)).map(|_| {
            format!(
                "the writeback of what the server wrote, most of which it left in the page cache; that needs a longer \
                 load, or a cgroup.memory.max that lowers its limit of {} of dirty data",
                rough_size(self.limits.hard)
            )
        });
        Ok(Some(ServerWrites { timeline, debt, awaited }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_seen_at_uneven_times_are_shared_among_the_intervals() {
        let timeline = timeline(&[(0.0, 1000.0), (0.25, 1250.0), (0.35, 1250.0)]);
        assert_eq!(Vec::from_iter(timeline.slots.iter().map(|slot| slot.work.round())), [100.0, 100.0, 50.0, 0.0]);
    }

    #[test]
    fn a_server_that_only_filled_the_page_cache_was_in_a_burst() {
        let debt = |stall| WorstCase { stall, every: 2.0 };
        assert!(is_burst(1e8, 0.9e8, 1e9, debt(0.5)));
        assert!(!is_burst(1e8, 0.2e8, 1e9, debt(0.5)), "it synced most of it itself");
        assert!(!is_burst(1e8, 0.9e8, 1e9, debt(0.001)), "what it left costs next to nothing");
        assert!(!is_burst(1e8, 0.9e8, 1e7, debt(0.5)), "it was held at its limit, so the rest is a neighbour's");
    }
}

//! PostgreSQL puts off writing its dirty pages until a checkpoint, which enough WAL or enough time forces.

use anyhow::Result;

use crate::database::Connection;
use crate::units::{rough_size, rough_time};
use crate::workload::deferred::{Gauge, GaugeReading, cycles};

const SETTINGS: &str = "SELECT pg_size_bytes(current_setting('max_wal_size')), \
    pg_size_bytes(current_setting('wal_segment_size')), current_setting('checkpoint_completion_target'), \
    extract(epoch FROM current_setting('checkpoint_timeout')::interval)";
/// The timer of checkpoints starts again with the server.
const POSITIONS: &str = "SELECT pg_current_wal_insert_lsn() - '0/0', redo_lsn - '0/0', extract(epoch FROM clock_timestamp()), \
    extract(epoch FROM greatest(checkpoint_time, pg_postmaster_start_time())) FROM pg_control_checkpoint()";
/// A page is logged whole when it is first changed after a checkpoint. Version 13 does not count those pages.
const PAGES: &str = "SELECT wal_fpi * current_setting('block_size')::int, \
    (SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relkind = 'r' AND oid >= 16384) FROM pg_stat_wal";
const WHOLE_PAGES: &str = "SELECT wal_fpi FROM pg_stat_wal";
/// Logging a page whole is taken to cost no more than this many seconds, even with `wal_compression`.
const WHOLE_PAGE_COST: f64 = 1e-3;
/// The control file has a checkpoint's time in whole seconds.
const CLOCK_SLACK: f64 = 2.0;

/// A cycle ends when a checkpoint that came due during the load has completed.
pub struct Checkpoints {
    connection: Box<dyn Connection>,
    settings: CheckpointSettings,
    first: WalPositions,
    /// The positions when the last checkpoint was seen to have completed, or else the first ones.
    cycle_began: WalPositions,
    /// The bytes of pages that had been logged whole at the start, and the size of the tables.
    first_pages: Option<[f64; 2]>,
    ended: u64,
    /// Whether time forced the last checkpoint, or is expected to force the first.
    is_by_time: bool,
    has_checkpoint_begun: bool,
}

#[derive(Clone, Copy)]
struct CheckpointSettings {
    max_wal_size: f64,
    segment: f64,
    /// The share of the distance to the next checkpoint over which a checkpoint spreads its writes.
    target: f64,
    timeout: f64,
}

#[derive(Clone, Copy)]
struct WalPositions {
    /// The end of the WAL, and where the last completed checkpoint began, in bytes.
    end: f64,
    redo: f64,
    /// The server's clock, and the time at which that checkpoint began.
    time: f64,
    redo_time: f64,
}

fn numbers<const N: usize>(connection: &mut dyn Connection, sql: &str) -> Result<Option<[f64; N]>> {
    let cells = connection.query(sql)?.concat();
    Ok(Vec::from_iter(cells.iter().filter_map(|cell| cell.parse().ok())).try_into().ok())
}

impl WalPositions {
    fn read(connection: &mut dyn Connection) -> Result<Option<Self>> {
        Ok(numbers(connection, POSITIONS)?.map(|[end, redo, time, redo_time]| Self { end, redo, time, redo_time }))
    }
}

impl CheckpointSettings {
    /// The WAL between the starts of two checkpoints, which is whole segments.
    fn distance(&self) -> f64 {
        ((self.max_wal_size / self.segment).floor() / (1.0 + self.target)).floor().max(1.0) * self.segment
    }

    /// The position and the time at which the next checkpoint begins, whichever comes first.
    fn due(&self, after: WalPositions) -> (f64, f64) {
        // The timer goes on while an idle server skips its checkpoints.
        let timeouts = ((after.time - after.redo_time) / self.timeout).floor() + 1.0;
        (
            (after.redo / self.segment).floor() * self.segment + self.distance(),
            after.redo_time + timeouts * self.timeout,
        )
    }
}

impl Checkpoints {
    /// The tables of a server that `is_private` are few enough to be sized.
    pub fn open(mut connection: Box<dyn Connection>, is_private: bool) -> Result<Option<Self>> {
        let Some([max_wal_size, segment, target, timeout]) = numbers(connection.as_mut(), SETTINGS)? else {
            return Ok(None);
        };
        let first_pages = if is_private { numbers(connection.as_mut(), PAGES).unwrap_or(None) } else { None };
        Ok(WalPositions::read(connection.as_mut())?.map(|first| Self {
            connection,
            settings: CheckpointSettings { max_wal_size, segment, target, timeout },
            first,
            cycle_began: first,
            first_pages,
            ended: 0,
            is_by_time: false,
            has_checkpoint_begun: false,
        }))
    }
}

impl Gauge for Checkpoints {
    fn event(&self) -> String {
        if self.is_by_time {
            format!("a checkpoint forced by the checkpoint_timeout of {}", rough_time(self.settings.timeout))
        } else {
            format!("a checkpoint forced by the max_wal_size of {}", rough_size(self.settings.max_wal_size))
        }
    }

    fn read(&mut self) -> Result<GaugeReading> {
        let now = WalPositions::read(self.connection.as_mut())?.unwrap_or(self.cycle_began);
        let settings = self.settings;
        let (position, time) = settings.due(self.cycle_began);
        let has_completed = now.redo > self.cycle_began.redo;
        let is_checkpointing = has_completed || now.end >= position || now.time >= time;
        if has_completed {
            // Somebody else's CHECKPOINT ends no cycle, and nor does one that began before the load.
            let was_due = now.redo >= position || now.redo_time >= time - CLOCK_SLACK;
            if was_due && now.redo > self.first.end {
                self.ended += 1;
                self.is_by_time = now.redo < position;
            }
            self.cycle_began = now;
        }
        let began = self.cycle_began;
        let (position, time) = settings.due(began);
        let by_size =
            (now.end - began.end) / (position.max(began.end) + settings.target * settings.distance() - began.end);
        let by_time = (now.time - began.time) / (time + settings.target * settings.timeout - began.time);
        if self.ended == 0 {
            self.is_by_time = by_time > by_size;
        }
        self.has_checkpoint_begun |= is_checkpointing;
        // Unlogged tables add nothing to the WAL, and checkpoints do not write them.
        let cycles = (now.end > self.first.end).then(|| cycles(self.ended, by_size.max(by_time)));
        Ok(GaugeReading { cycles, doing: if is_checkpointing { vec!["checkpoint"] } else { Vec::new() } })
    }

    fn early_work(&mut self) -> Result<f64> {
        let counted = numbers(self.connection.as_mut(), WHOLE_PAGES).unwrap_or(None);
        Ok(counted.map_or(0.0, |[pages]| pages * WHOLE_PAGE_COST))
    }

    /// No more pages can be dirty than there are.
    fn growth(&mut self, stretch: f64) -> Result<f64> {
        let Some([first_logged, first_size]) = self.first_pages.filter(|_| !self.has_checkpoint_begun) else {
            return Ok(stretch);
        };
        let Some([logged, size]) = numbers(self.connection.as_mut(), PAGES)? else { return Ok(stretch) };
        let grown = (size - first_size).max(0.0);
        Ok(stretch.min((first_size + grown * stretch) / (logged - first_logged + grown).max(1.0)))
    }
}

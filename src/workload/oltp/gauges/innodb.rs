//! InnoDB puts off writing its dirty pages until its redo log is nearly full.

use std::collections::HashMap;

use anyhow::Result;

use crate::database::Connection;
use crate::units::rough_size;
use crate::workload::deferred::{Gauge, GaugeReading, cycles};

/// The log has wrapped once this much of its usable size has been written, and a checkpoint has followed.
const FULL: f64 = 0.9;
const STATUS: &str = "SHOW GLOBAL STATUS WHERE Variable_name IN ('Innodb_lsn_current', 'Innodb_lsn_last_checkpoint', \
    'Innodb_checkpoint_max_age', 'Innodb_redo_log_current_lsn', 'Innodb_redo_log_checkpoint_lsn', \
    'Innodb_redo_log_capacity_resized', 'Innodb_pages_written', 'Innodb_pages_created', \
    'Innodb_buffer_pool_pages_dirty', 'Innodb_buffer_pool_pages_data', 'Innodb_buffer_pool_pages_total')";
/// MySQL keeps about this share of its redo log's capacity for the checkpoint's age.
const USABLE_IN_MYSQL: f64 = 0.75;

pub struct RedoLog {
    connection: Box<dyn Connection>,
    size: f64,
    first: InnodbStatus,
    last: InnodbStatus,
    /// The end of the log when the current cycle began.
    cycle_began: f64,
    ended: u64,
}

#[derive(Clone, Copy)]
struct InnodbStatus {
    /// Positions in the log, in bytes.
    end: f64,
    checkpoint: f64,
    /// How far the checkpoint may fall behind the end.
    usable: f64,
    written: f64,
    created: f64,
    dirty: f64,
    cached: f64,
    pool: f64,
}

impl InnodbStatus {
    /// Nothing is returned by a server that does not publish its log's positions.
    fn read(connection: &mut dyn Connection) -> Result<Option<Self>> {
        let pair = |row: &Vec<String>| Some((row.first()?.to_lowercase(), row.get(1)?.parse().ok()?));
        let status: HashMap<String, f64> = connection.query(STATUS)?.iter().filter_map(pair).collect();
        let get = |name: &str| status.get(&format!("innodb_{name}")).copied();
        let read = || {
            Some(Self {
                end: get("lsn_current").or(get("redo_log_current_lsn"))?,
                checkpoint: get("lsn_last_checkpoint").or(get("redo_log_checkpoint_lsn"))?,
                usable: get("checkpoint_max_age")
                    .or(get("redo_log_capacity_resized").map(|all| all * USABLE_IN_MYSQL))?,
                written: get("pages_written")?,
                created: get("pages_created")?,
                dirty: get("buffer_pool_pages_dirty")?,
                cached: get("buffer_pool_pages_data")?,
                pool: get("buffer_pool_pages_total")?,
            })
        };
        Ok(read())
    }
}

/// Whether the checkpoint moved past the start of the cycle because the log was full. One that moved earlier, as it does
/// just after a server starts, leaves the first forced flush still to come, and that flush is harsher than later ones.
fn ends_cycle(laps: f64, [checkpoint_before, checkpoint]: [f64; 2], cycle_began: f64) -> bool {
    laps >= FULL && checkpoint > checkpoint_before.max(cycle_began)
}

impl RedoLog {
    pub fn open(mut connection: Box<dyn Connection>) -> Result<Option<Self>> {
        let Some(first) = InnodbStatus::read(connection.as_mut())? else { return Ok(None) };
        let mut variable = |name: &str| -> Result<Option<f64>> {
            Ok(connection.value(&format!("SHOW GLOBAL VARIABLES LIKE '{name}'"))?.and_then(|value| value.parse().ok()))
        };
        let size = variable("innodb_redo_log_capacity")?.or(variable("innodb_log_file_size")?).unwrap_or(first.usable);
        Ok(Some(Self { connection, size, first, last: first, cycle_began: first.end, ended: 0 }))
    }
}

impl Gauge for RedoLog {
    fn event(&self) -> String {
        format!("a wrap of the {} redo log", rough_size(self.size))
    }

    fn read(&mut self) -> Result<GaugeReading> {
        let now = InnodbStatus::read(self.connection.as_mut())?.unwrap_or(self.last);
        // A cycle is over when every page that was dirty at its start has been written. A reading may span several.
        let laps = (now.end - self.cycle_began) / now.usable;
        if ends_cycle(laps, [self.last.checkpoint, now.checkpoint], self.cycle_began) {
            self.ended += (laps as u64).max(1);
            self.cycle_began = now.end;
        }
        let progress = (now.end - self.cycle_began) / now.usable;
        let mut reading = GaugeReading::default();
        if now.end > self.first.end {
            reading.cycles = Some(cycles(self.ended, progress));
        }
        // A trickle of pages is written all the time, and marks nothing.
        if now.written - self.last.written > (now.dirty.max(self.last.dirty) * 0.05).max(8.0) {
            reading.doing.push(if now.end - self.last.checkpoint > now.usable * 0.7 {
                "checkpoint"
            } else {
                "page flush"
            });
        }
        self.last = now;
        Ok(reading)
    }

    /// No more pages can be dirty than the pool holds, or than there are.
    fn growth(&mut self, stretch: f64) -> Result<f64> {
        let InnodbStatus { cached, created, dirty, pool, .. } = self.last;
        let pages = pool.min(cached + (created - self.first.created) * (stretch - 1.0));
        Ok(stretch.min(pages / dirty.max(1.0)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_checkpoint_that_comes_once_the_log_is_full_ends_a_cycle() {
        assert!(ends_cycle(0.95, [110.0, 200.0], 100.0));
        assert!(!ends_cycle(0.3, [100.0, 110.0], 100.0), "the log had room");
        assert!(!ends_cycle(0.95, [110.0, 110.0], 100.0), "the checkpoint came while the log had room");
        assert!(!ends_cycle(0.95, [80.0, 90.0], 100.0), "pages from before the cycle are still dirty");
    }
}

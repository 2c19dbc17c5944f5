//! What a test cost besides time: the server's CPU and memory, and the device's bytes.

use std::time::Instant;

use anyhow::Result;

use super::checkpoint;
use super::client::EventCounts;
use super::instance::Instance;
use super::keys::{DRIVERS, ROWS, SCHEMA, runs_own_sql};
use super::table::ROW_BYTES;
use crate::database::{Connection, Dialect};
use crate::facts::Storage;
use crate::server::{CpuTime, ProcessTree, Server};
use crate::setting::FS;
use crate::units::{Metric, Role};

/// The counters at one moment.
#[derive(Clone, Copy)]
pub struct CostReading {
    at: Instant,
    server: CpuTime,
    client: CpuTime,
    /// The bytes that the kernel has counted as read and written by the server.
    own: Option<[u64; 2]>,
    /// The bytes that the device has taken from any process.
    written: Option<u64>,
    pub events: u64,
    bytes_changed: u64,
}

pub struct Costs<'a> {
    pub instance: &'a Instance,
    pub storage: &'a Storage,
    pub cpus: usize,
}

impl Costs<'_> {
    /// The processes that hold the data, if they are abperf's. For SQLite that is this process.
    fn server(&self) -> Option<ProcessTree> {
        let own = (!self.instance.is_shared()).then(|| ProcessTree::of(std::process::id() as i32));
        self.instance.server().map(Server::processes).or(own)
    }

    pub fn read(&self, counts: &EventCounts) -> CostReading {
        CostReading {
            server: self.server().map(ProcessTree::cpu_time).unwrap_or_default(),
            client: CpuTime::of(std::process::id() as i32),
            own: self.server().filter(|_| self.storage.is_on_device()).and_then(ProcessTree::device_bytes),
            written: self.storage.stack.bytes_written(),
            events: counts.events,
            bytes_changed: counts.bytes_changed,
            at: Instant::now(),
        }
    }

    /// The costs of the measured part of a test, for each query or row, of which `per_event` make an event.
    /// The trial `is_alone` unless it took turns with another.
    pub fn while_running(
        &self,
        start: CostReading,
        end: CostReading,
        per_event: u64,
        what: &str,
        is_alone: bool,
    ) -> Vec<(Metric, f64)> {
        let count = ((end.events - start.events) * per_event) as f64;
        let mut values = Vec::new();
        if let Some(server) = self.server() {
            let (total, parts) = end.server.since(start.server);
            values.push((Metric::time(&format!("server CPU/{what}")), total / count));
            let named = ["user", "system"].into_iter().zip(parts.into_iter().flatten());
            values.extend(named.map(|(part, time)| (Metric::time(&format!("server {part} CPU/{what}")), time / count)));
            let share = total / (end.at - start.at).as_secs_f64() / self.cpus as f64;
            if is_alone {
                values.push((Metric::server_share(), share * 100.0));
            }
            values.extend(Metric::server_memory().into_iter().zip(server.memory().into_iter().flatten()));
        }
        let is_embedded = self.instance.address.dialect == Dialect::Sqlite;
        if !is_embedded && !self.instance.keys.has(DRIVERS) {
            values.push((Metric::time(&format!("client CPU/{what}")), end.client.since(start.client).0 / count));
        }
        if let Some((start, end)) = start.own.zip(end.own) {
            let metric = Metric::bytes(&format!("device read/{what}")).with_role(Role::PerOperation);
            values.push((metric, end[0].saturating_sub(start[0]) as f64 / count));
        }
        values
    }

    /// The rows in the table. Counting reads the table into the cache, so it is done only if rows may have been
    /// added or deleted.
    fn rows(&self, connection: &mut dyn Connection) -> Result<u64> {
        let keys = &self.instance.keys;
        let last = connection.value("SELECT MAX(id) FROM sbtest1")?.and_then(|id| id.parse().ok());
        if last == Some(keys.number(ROWS)) && !runs_own_sql(keys) {
            return Ok(keys.number(ROWS));
        }
        Ok(connection.value("SELECT COUNT(*) FROM sbtest1")?.unwrap_or_default().parse()?)
    }

    /// Has a private server write out what it has put off, and returns the seconds that this took.
    pub fn checkpoint(&self, connection: &mut dyn Connection) -> Result<f64> {
        let began = Instant::now();
        checkpoint::run(&self.instance.table(), connection)?;
        nix::unistd::syncfs(std::fs::File::open(&self.instance.dir)?)?;
        Ok(began.elapsed().as_secs_f64())
    }

    /// The bytes that reached the device between two readings, for each byte that the statements changed.
    pub fn write_amplification(&self, start: CostReading, end: CostReading) -> Option<f64> {
        let changed = Some(end.bytes_changed - start.bytes_changed).filter(|bytes| *bytes > 0)?;
        let device = end.written?.saturating_sub(start.written?);
        // Both counts can be too high, so the lower is taken: a shared device counts other processes too, and the
        // server's own count takes in the whole of a large page that it changed in part.
        let own = start.own.zip(end.own).filter(|_| !self.instance.keys.has(FS));
        let bytes = device.min(own.map_or(u64::MAX, |(before, after)| after[1].saturating_sub(before[1])));
        Some(bytes as f64 / changed as f64)
    }

    /// The bytes that the table takes for each byte of its rows, after a checkpoint.
    pub fn space_amplification(&self, connection: &mut dyn Connection) -> Result<Option<f64>> {
        // The user's own tables could be in the same files.
        if !self.instance.keys.has(SCHEMA)
            && let Some(space) = self.instance.space(connection)?
            && let rows @ 1.. = self.rows(connection)?
        {
            return Ok(Some(space / (rows * ROW_BYTES) as f64));
        }
        Ok(None)
    }
}

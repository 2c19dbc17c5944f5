//! The lanes of an `oltp` trial: clients here, clients on a driver, and the load.

use std::sync::MutexGuard;
use std::time::Duration;

use anyhow::Result;

use super::drivers::{DriverHost, DriverOrder};
use super::generator::LoadGenerator;
use super::instance::Instance;
use super::keys::ROWS;
use super::state::SharedState;
use super::table::ROW_BYTES;
use crate::workload::{Lane, Meter, Stage};

/// A driver cannot be stopped in mid-turn, so a stage that ends at a cycle is sent to it in turns of this length.
const REMOTE_TURN: Duration = Duration::from_millis(500);

pub struct LocalLane<'a> {
    pub instance: &'a Instance,
    pub state: &'a SharedState,
    pub generator: LoadGenerator<'a>,
}

impl Lane for LocalLane<'_> {
    fn kinds(&self) -> &[&str] {
        &self.generator.kinds
    }

    fn run(&mut self, meter: &mut Meter) -> Result<()> {
        self.generator.run(meter).map_err(|error| self.instance.explain(error))?;
        let mut state = self.state.lock();
        state.counts.add(&self.generator.work.counts.take());
        state.paces.extend(meter.limit().map(|_| self.generator.pace));
        Ok(())
    }
}

impl Drop for LocalLane<'_> {
    fn drop(&mut self) {
        self.state.lock().spare.extend(self.generator.clients.drain(..).map(|client| client.connection));
    }
}

/// The clients on one other machine.
pub struct RemoteLane<'a> {
    pub instance: &'a Instance,
    pub state: &'a SharedState,
    pub remote: MutexGuard<'a, DriverHost>,
    pub kinds: Vec<&'a str>,
}

impl Lane for RemoteLane<'_> {
    fn kinds(&self) -> &[&str] {
        &self.kinds
    }

    fn run(&mut self, meter: &mut Meter) -> Result<()> {
        let stage = meter.stage();
        let is_measured = meter.limit().is_some();
        let longest = if stage == Stage::Fixed { Duration::MAX } else { REMOTE_TURN };
        loop {
            let time = meter.time_left().clamp(Duration::from_micros(1), longest);
            let started = meter.skip();
            let answer = self.remote.ask(&DriverOrder::Turn { time, is_measured, stage });
            let answer = answer.map_err(|error| self.instance.explain(error))?;
            meter.skip();
            meter.absorb(started, answer.operations, &answer.latencies, &answer.timelines);
            let mut state = self.state.lock();
            state.counts.add(&answer.counts);
            let is_last =
                stage == Stage::Fixed || !meter.is_running() || answer.paces.iter().any(|pace| pace.is_behind);
            if is_last {
                state.paces.extend(answer.paces.into_iter().filter(|_| is_measured));
                return Ok(());
            }
        }
    }
}

impl Drop for RemoteLane<'_> {
    fn drop(&mut self) {
        let _ = self.remote.ask(&DriverOrder::End);
    }
}

/// The `load` test, which is a fixed amount of work and ignores the limit on time.
pub struct LoadLane<'a> {
    pub instance: &'a Instance,
    pub state: &'a SharedState,
}

impl Lane for LoadLane<'_> {
    fn kinds(&self) -> &'static [&'static str] {
        &["batch", "index"]
    }

    fn run(&mut self, meter: &mut Meter) -> Result<()> {
        if meter.limit().is_none() {
            return Ok(());
        }
        let instance = self.instance;
        let mut state = self.state.lock();
        let mut loaded = |rows| {
            meter.lap(0, 0);
            meter.add_operations(rows - 1);
        };
        instance.table().load(state.admin.as_mut(), &mut loaded).map_err(|error| instance.explain(error))?;
        meter.lap_overhead(1);
        let rows = instance.keys.number(ROWS);
        state.counts.events = rows;
        state.counts.bytes_changed = rows * ROW_BYTES;
        Ok(())
    }
}

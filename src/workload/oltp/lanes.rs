//! The lanes of an `oltp` trial: clients here, clients on a driver, and the load.

use std::sync::MutexGuard;
use std::time::Duration;

use anyhow::Result;

use super::driver::Driver;
use super::drivers::{Order, Remote};
use super::keys::ROWS;
use super::table::ROW_BYTES;
use super::trial::Trial;
use crate::workload::{Lane, Meter};

pub struct Tester<'a> {
    pub trial: &'a Trial,
    pub driver: Driver<'a>,
}

impl Lane for Tester<'_> {
    fn kinds(&self) -> &'static [&'static str] {
        &["event"]
    }

    fn run(&mut self, meter: &mut Meter) -> Result<()> {
        self.driver.run(meter).map_err(|error| self.trial.instance.explain(error))?;
        let mut state = self.trial.state();
        state.counts.add(&self.driver.work.counts.take());
        state.paces.extend(meter.limit().map(|_| self.driver.pace));
        Ok(())
    }
}

impl Drop for Tester<'_> {
    fn drop(&mut self) {
        self.trial.state().spare.extend(self.driver.clients.drain(..).map(|client| client.connection));
    }
}

/// The clients on one other machine.
pub struct Relay<'a> {
    pub trial: &'a Trial,
    pub remote: MutexGuard<'a, Remote>,
}

impl Lane for Relay<'_> {
    fn kinds(&self) -> &'static [&'static str] {
        &["event"]
    }

    fn run(&mut self, meter: &mut Meter) -> Result<()> {
        let turn =
            Order::Turn { time: meter.time_left().max(Duration::from_micros(1)), is_measured: meter.limit().is_some() };
        let answer = self.remote.ask(&turn).map_err(|error| self.trial.instance.explain(error))?;
        meter.skip();
        meter.absorb(answer.operations, &answer.latencies);
        let mut state = self.trial.state();
        state.counts.add(&answer.counts);
        state.paces.extend(answer.paces.into_iter().filter(|_| meter.limit().is_some()));
        Ok(())
    }
}

impl Drop for Relay<'_> {
    fn drop(&mut self) {
        let _ = self.remote.ask(&Order::End);
    }
}

/// The `load` test, which takes as long as it takes.
pub struct Loader<'a>(pub &'a Trial);

impl Lane for Loader<'_> {
    fn kinds(&self) -> &'static [&'static str] {
        &["batch", "index"]
    }

    fn run(&mut self, meter: &mut Meter) -> Result<()> {
        if meter.limit().is_none() {
            return Ok(());
        }
        let (instance, mut state) = (&self.0.instance, self.0.state());
        let mut loaded = |rows| {
            meter.lap(0, 0);
            meter.add_operations(rows - 1);
        };
        instance.table().load(state.admin.as_mut(), &mut loaded).map_err(|error| instance.explain(error))?;
        meter.lap_overhead(1);
        let rows = instance.keys.number(ROWS);
        (state.counts.events, state.counts.bytes_changed) = (rows, rows * ROW_BYTES);
        Ok(())
    }
}

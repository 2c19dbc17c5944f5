//! One trial of `oltp`: its connections, which last through all its tests, and what each test came to.

use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, ensure};

use super::client::{Client, EventCounts, LaneWork};
use super::costs::Costs;
use super::drivers::{DriverHost, DriverOrder};
use super::generator::{LoadGenerator, Pace};
use super::instance::Instance;
use super::keys::{CLIENTS, COLD};
use super::lanes::{LoadLane, LocalLane, RemoteLane};
use super::rate::Rate;
use super::script::Script;
use super::state::{OltpState, SharedState};
use super::step::StepEffect;
use super::suite::{self, Test};
use super::{gauges, mix, session, sql, status, variables};
use crate::database::Dialect;
use crate::facts::{self, Storage};
use crate::observe::trial_counters;
use crate::plan::scheduling::COUNTERS;
use crate::protocol::Load;
use crate::record::Counters;
use crate::units::Metric;
use crate::workload::deferred::DeferredWork;
use crate::workload::{Findings, Lane, Prepared, TrialContext};

/// A generator that is on a CPU for more than this share of the time, or that is late for more than this share of
/// its requests, is the limit: the result would measure it and not the server.
const SATURATED_BUSY: f64 = 0.9;
const SATURATED_LATE: f64 = 0.5;
const UNLOGGED_NOTE: &str = "writes were kept out of the server's binary log and from its replicas, so that cost is \
    not in the result; replicate=true includes it";
const SHORT_MIX_NOTE: &str =
    "a trial had too few events to run each transaction in its share; give a longer trial, or smaller weights";

pub struct OltpTrial {
    /// If the clients are on other machines, each lane has one of those machines.
    remotes: Vec<Mutex<DriverHost>>,
    instance: Instance,
    storage: Storage,
    tests: Vec<(Test, Script)>,
    cpus: Vec<usize>,
    lanes: usize,
    rate: Option<f64>,
    /// Whether the runner is still looking for the rate, and expects to overshoot.
    is_seeking: bool,
    seed: u64,
    state: SharedState,
}

impl OltpTrial {
    pub fn prepare(
        context: &TrialContext,
        instance: Instance,
        mut remotes: Vec<DriverHost>,
        lanes: usize,
        progress: &mut dyn FnMut(),
    ) -> Result<Self> {
        let keys = context.keys;
        let tests =
            suite::tests(keys).into_iter().map(|test| Ok((test, test.script(keys)?))).collect::<Result<Vec<_>>>()?;
        let here = if remotes.is_empty() { keys.number(CLIENTS) } else { 0 };
        let greeting = instance.greeting();
        let mut connect = || {
            let mut admin = instance.admin()?;
            let table = instance.table();
            let found = variables::read(admin.as_mut(), &table)?;
            let mut proofs = variables::prove(admin.as_mut(), &instance.address, &table, &found)?;
            if !tests[0].0.is_load() {
                proofs.extend(table.prove(admin.as_mut())?);
            }
            let connection = |number| {
                progress();
                session::connect(&instance.address, &greeting).with_context(|| format!("with client {number}"))
            };
            let spare = (1..=here).map(connection).collect::<Result<_>>()?;
            anyhow::Ok(OltpState {
                admin,
                spare,
                proofs,
                counts: EventCounts::default(),
                paces: Vec::new(),
                readings: Vec::new(),
                is_sliced: false,
                has_whole_cycles: None,
                status: Counters::new(),
            })
        };
        let state = SharedState::new(connect().map_err(|error| instance.explain(error))?);
        for remote in &mut remotes {
            let url = instance.url.clone();
            let greeting = greeting.clone();
            remote.ask(&DriverOrder::Connect { keys: keys.clone(), url, greeting, clients: remote.clients })?;
        }
        let remotes = remotes.into_iter().map(Mutex::new).collect();
        let rate = match (Rate::of(keys)?, context.load) {
            (Some(Rate::Fixed(rate)), _) | (_, Load::Seeking(Some(rate)) | Load::Found(rate)) => Some(rate),
            _ => None,
        };
        let storage = Storage::of(context.dir)?;
        let cpus = facts::allowed_cpus(0)?;
        let is_seeking = matches!(context.load, Load::Seeking(_));
        Ok(Self { remotes, instance, storage, tests, cpus, lanes, rate, is_seeking, seed: context.seed, state })
    }

    fn test(&self, phase: &str) -> Result<&(Test, Script)> {
        self.tests.iter().find(|(test, _)| test.phase() == phase).with_context(|| format!("unknown test `{phase}`"))
    }

    fn costs(&self) -> Costs<'_> {
        Costs { instance: &self.instance, storage: &self.storage, cpus: self.cpus.len() }
    }

    fn take_reading(&self) {
        let mut state = self.state.lock();
        let reading = self.costs().read(&state.counts);
        state.readings.push(reading);
    }

    /// Reads the server's counters. That needs the clients' connections, so it is done before the lanes take them
    /// and after they give them back.
    fn status(&self) -> Result<Counters> {
        let OltpState { admin, spare, .. } = &mut *self.state.lock();
        let is_wanted = self.instance.keys.switch(COUNTERS) != Some(false);
        if is_wanted { status::read(admin.as_mut(), spare, self.instance.table().dialect) } else { Ok(Counters::new()) }
    }

    fn gather(&self, phase: &str) -> Result<Findings> {
        let status = self.status()?;
        let (test, script) = self.test(phase)?;
        let table = self.instance.table();
        let mut found = Findings::default();
        let state = &mut *self.state.lock();
        let admin = state.admin.as_mut();
        let counts = &state.counts;
        let costs = self.costs();
        let [first, start, .., end] = state.readings[..] else { anyhow::bail!("the test was not measured") };
        let (per_event, what) = if test.is_load() {
            (1, "row")
        } else if script.is_mix() {
            (1, "event")
        } else {
            (script.steps.len() as u64, "query")
        };
        found.values = costs.while_running(start, end, per_event, what, !state.is_sliced);
        let marked = (end.events - start.events) as f64 / counts.events as f64;
        let moved = trial_counters::since(&state.status, status).into_iter().filter(|(_, step)| *step > 0.0);
        found.counters = moved.map(|(name, step)| (name, step * marked)).collect();
        if test.is_load() {
            self.instance.finish(admin)?;
        } else if script.writes() {
            found.values.push((Metric::cost("retries/event"), counts.retries as f64 / counts.events as f64));
        }
        let writes = test.is_load() || script.writes();
        if writes && !self.instance.is_shared() {
            let seconds = costs.checkpoint(admin)?;
            if state.has_whole_cycles == Some(false) {
                found.debt = Some(seconds + gauges::owed_after_checkpoint(&self.instance, admin)?);
            }
            found.values.push((Metric::time("checkpoint time"), seconds));
            // Short of whole cycles, the writes are counted from the start of the test to the end of the checkpoint.
            let metric = Metric::cost("write amplification");
            let (metric, written) = match state.has_whole_cycles {
                Some(true) => (metric, costs.write_amplification(start, end)),
                Some(false) => (metric.in_burst(), costs.write_amplification(first, costs.read(counts))),
                None => (metric, costs.write_amplification(first, costs.read(counts))),
            };
            found.values.extend(written.map(|value| (metric, value)));
            found
                .values
                .extend(costs.space_amplification(admin)?.map(|value| (Metric::cost("space amplification"), value)));
        }
        if script.is_mix() && self.prove_mix(script, counts).is_ok_and(|proof| proof.is_none()) {
            found.notes.push(SHORT_MIX_NOTE.into());
        }
        if writes && self.instance.is_unlogged() {
            found.notes.push(UNLOGGED_NOTE.into());
        }
        if test.is_load() {
            state.proofs.extend(table.prove(admin)?);
        }
        if self.tests.last().is_some_and(|(last, _)| last == test) {
            let mut variables = variables::read(admin, &table)?;
            variables::prove(admin, &self.instance.address, &table, &variables).context("at the end of the trial")?;
            variables.retain(|name, _| variables::is_fact(name, table.keys));
            let dir = self.instance.dir.display().to_string();
            found
                .facts
                .extend(variables.into_iter().map(|(name, value)| (format!("db.{name}"), value.replace(&dir, "$DIR"))));
            // A server that is open to drivers takes any free port, so its port differs in every trial.
            found.facts.retain(|name, _| self.remotes.is_empty() || !name.ends_with("port"));
        }
        if let Some(server) = self.instance.server() {
            if state.is_sliced {
                server.processes().pin(&self.cpus)?;
            }
            found.inspection = Some(Ok(server.inspect()?));
        }
        found.proofs.append(&mut state.proofs);
        Ok(found)
    }

    fn prove_mix(&self, script: &Script, counts: &EventCounts) -> Result<Option<String>> {
        // Each thread has a deck, and a driver may have a thread for each of its clients.
        let decks = if self.remotes.is_empty() { self.lanes as u64 } else { self.instance.keys.number(CLIENTS) };
        mix::prove(&script.transactions, &counts.done, decks)
    }

    fn check_pace(&self, asked: f64, paces: &[Pace]) -> Result<()> {
        let achieved: f64 = paces.iter().map(|pace| pace.achieved).sum();
        let is_embedded = self.instance.table().dialect == Dialect::Sqlite;
        let is_saturated = |pace: &Pace| !is_embedded && (pace.busy > SATURATED_BUSY || pace.late > SATURATED_LATE);
        let cause = if paces.iter().any(is_saturated) { "the load generator was saturated, and " } else { "" };
        let is_met = !paces.iter().any(|pace| pace.is_behind);
        ensure!(is_met, "{cause}the rate was not met: asked for {asked:.0} events a second, achieved {achieved:.0}");
        ensure!(cause.is_empty(), "{cause}its own delay is in the latency; it achieved {achieved:.0} events a second");
        Ok(())
    }
}

impl Prepared for OltpTrial {
    fn lanes(&self, phase: &str) -> usize {
        if phase == suite::LOAD { 1 } else { self.lanes }
    }

    fn begin(&self, phase: &str, pinned: Option<&[usize]>) -> Result<()> {
        // Slices cancel drift only if the variants take their turns on the same CPUs, servers too.
        if let Some((server, cpus)) = self.instance.server().zip(pinned) {
            // The server gets CPUs of its own. Left alone it would spread to idle CPUs, and on its clients' CPUs it
            // would be spared every wake-up.
            let lanes = self.lanes(phase);
            server.processes().pin(cpus.get(lanes..lanes * 2).unwrap_or(cpus))?;
        }
        if self.instance.keys.is_on(COLD) {
            let proof = self.instance.drop_page_cache()?;
            self.state.lock().proofs.push(proof);
        }
        let status = self.status().map_err(|error| self.instance.explain(error))?;
        let mut state = self.state.lock();
        state.status = status;
        state.has_whole_cycles = None;
        state.counts = EventCounts::default();
        state.paces = Vec::new();
        state.readings = Vec::new();
        state.is_sliced = pinned.is_some();
        drop(state);
        self.take_reading();
        Ok(())
    }

    fn lane(&self, phase: &str, index: usize) -> Result<Box<dyn Lane + '_>> {
        let (test, script) = self.test(phase)?;
        let clients = self.instance.keys.number(CLIENTS) as usize;
        if test.is_load() {
            return Ok(Box::new(LoadLane { instance: &self.instance, state: &self.state }));
        }
        let share = (index..clients).step_by(self.lanes).count();
        let place = self.tests.iter().position(|(own, _)| own == test).unwrap_or(0);
        let seed = self.seed.wrapping_add((place << 16 | index) as u64);
        let rate = self.rate.map(|rate| rate * share as f64 / clients as f64);
        if let Some(remote) = self.remotes.get(index) {
            let mut remote = remote.lock().unwrap_or_else(PoisonError::into_inner);
            remote.ask(&DriverOrder::Begin {
                phase: phase.into(),
                rate,
                seed,
                place: (index as u64, self.remotes.len() as u64),
            })?;
            return Ok(Box::new(RemoteLane {
                instance: &self.instance,
                state: &self.state,
                remote,
                kinds: script.kinds(),
            }));
        }
        let connections: Vec<_> = self.state.lock().spare.drain(..share).collect();
        let own =
            connections.into_iter().map(|connection| Client::new(connection, script, self.instance.table().dialect));
        let own = own.collect::<Result<_>>().map_err(|error| self.instance.explain(error))?;
        Ok(Box::new(LocalLane {
            instance: &self.instance,
            state: &self.state,
            generator: LoadGenerator::new(own, LaneWork::new(script, &self.instance.keys), rate, seed)?,
        }))
    }

    fn server(&self) -> Vec<i32> {
        self.instance.server().map(|server| server.processes().pids()).unwrap_or_default()
    }

    fn deferred(&self, phase: &str) -> Result<Option<DeferredWork>> {
        let (test, script) = self.test(phase)?;
        if test.is_load() || !script.writes() {
            return Ok(None);
        }
        let work = gauges::open(&self.instance).map_err(|error| self.instance.explain(error))?;
        Ok(Some(DeferredWork { is_paced: self.rate.is_some(), ..work }))
    }

    fn end_cycles(&self, are_whole: bool) {
        self.state.lock().has_whole_cycles = Some(are_whole);
    }

    fn mark(&self) {
        self.take_reading();
    }

    fn flush(&self, _phase: &str) -> Result<bool> {
        if self.state.lock().readings.len() > 1 {
            self.take_reading();
        }
        Ok(false)
    }

    fn findings(&self, phase: &str) -> Result<Findings> {
        self.gather(phase).map_err(|error| self.instance.explain(error))
    }

    fn verify(&self, phase: &str) -> Result<Vec<String>> {
        let (test, script) = self.test(phase)?;
        let state = self.state.lock();
        // The user's own statements have no known number of rows, but one that never has any does nothing.
        let frequent = script.transactions.iter().zip(&state.counts.done).filter(|(_, done)| **done >= 100);
        for index in frequent.flat_map(|(transaction, _)| transaction.steps.clone()) {
            let step = &script.steps[index];
            let is_plain =
                ["select", "insert", "update", "delete"].iter().any(|verb| step.sql.to_lowercase().starts_with(verb));
            let verb = if step.effect == StepEffect::Read { "returned" } else { "changed" };
            ensure!(state.counts.rows[index] > 0 || !is_plain, "`{}` never {verb} a row", sql::brief(&step.sql));
        }
        let mut proved = Vec::new();
        if script.is_mix() {
            proved.extend(self.prove_mix(script, &state.counts)?);
        }
        if !test.is_own() {
            proved.push("every statement read or changed the rows that it should".into());
        }
        if let Some(rate) = self.rate.filter(|_| !test.is_load() && !self.is_seeking) {
            self.check_pace(rate, &state.paces)?;
            proved.push("the rate was met".into());
        }
        Ok(proved)
    }
}

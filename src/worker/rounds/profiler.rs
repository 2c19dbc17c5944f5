//! Looks closely at the trials of a profile round: at their stacks, or through the observers.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Instant;

use anyhow::Result;

use super::counters::CounterReader;
use crate::observe::block::Block;
use crate::observe::io::{Io, Split};
use crate::observe::irq::Irq;
use crate::observe::query::Query;
use crate::observe::stacks::{Sampler, Symbols};
use crate::observe::{self, Observer, Row, Scope};
use crate::protocol::ProfileKind;
use crate::record::{Counters, Profile};
use crate::units::Metric;

/// Of interrupts' sources and of pre-emptors, only the largest are kept.
const MOST_NAMED: usize = 3;

pub struct Profiler {
    sampler: Option<(Sampler, Rc<RefCell<Symbols>>)>,
    observers: Vec<Box<dyn Observer>>,
    query: Option<Query>,
    began: Instant,
    /// Notes on what could not be profiled, and why.
    pub notes: Vec<String>,
}

impl Profiler {
    /// What this user may do on this machine.
    pub fn profile_kinds() -> Vec<ProfileKind> {
        let all = [(ProfileKind::Stacks, Sampler::is_allowed()), (ProfileKind::Observers, observe::has_probes())];
        all.into_iter().filter_map(|(profile_kind, is_allowed)| is_allowed.then_some(profile_kind)).collect()
    }

    /// Opens a profiler, which follows the processes that are started from now on.
    pub fn open(profile_kind: ProfileKind, with_device: bool, symbols: Rc<RefCell<Symbols>>) -> Self {
        let mut profiler =
            Self { sampler: None, observers: Vec::new(), query: None, began: Instant::now(), notes: Vec::new() };
        if profile_kind == ProfileKind::Stacks {
            profiler.sampler = profiler.unless_failed("stacks", Sampler::open()).map(|sampler| (sampler, symbols));
            profiler.notes.extend((!Sampler::sees_kernel()).then(|| {
                "the profile has no kernel stacks, and cannot tell waits apart: that needs root, or kernel.perf_event_paranoid=1".into()
            }));
            return profiler;
        }
        let children = Scope::Family(std::process::id() as i32);
        profiler.observe("io", Io::start(&children, Split::default()));
        profiler.observe("irq", Irq::start(&children));
        if with_device {
            profiler.observe("block", Block::start(&[]));
        }
        profiler
    }

    fn observe(&mut self, name: &str, started: Result<impl Observer + 'static>) {
        let started = self.unless_failed(name, started);
        self.observers.extend(started.map(|observer| Box::new(observer) as _));
    }

    fn unless_failed<T>(&mut self, name: &str, started: Result<T>) -> Option<T> {
        started.map_err(|error| self.notes.push(format!("the profile lacks {name}: {error:#}"))).ok()
    }

    pub fn start(&mut self, counter_reader: &CounterReader) -> Result<()> {
        if let Some(server) = counter_reader.server.filter(|_| !self.observers.is_empty()) {
            self.query = self.unless_failed("query", Query::start(server));
        }
        self.observers.iter_mut().try_for_each(|observer| observer.sample(1.0).map(drop))?;
        self.began = Instant::now();
        self.sampler.iter_mut().try_for_each(|(sampler, _)| sampler.start())
    }

    pub fn stop(&mut self) -> Result<()> {
        self.sampler.iter_mut().try_for_each(|(sampler, _)| sampler.stop())
    }

    /// `counters` are those of the same stretch, in which `children` did `operations`.
    pub fn profile(
        &mut self,
        children: &[i32],
        counter_reader: &CounterReader,
        counters: &Counters,
        operations: u64,
    ) -> Result<Profile> {
        if let Some((sampler, symbols)) = &mut self.sampler {
            let waits = counters.iter().filter(|(name, _)| name.ends_with("run-queue wait"));
            return Ok(sampler.profile(children, waits.map(|(_, seconds)| seconds).sum(), &mut symbols.borrow_mut()));
        }
        let (seconds, mut rows) = (self.began.elapsed().as_secs_f64(), Vec::new());
        for observer in &mut self.observers {
            rows.extend(observer.sample(seconds)?);
        }
        if let Some(mut query) = self.query.take() {
            query.sample(seconds)?;
            rows.extend(query.totals(seconds));
        }
        let disk = counter_reader.disk.as_ref().and_then(|disk| disk.file_name()?.to_str());
        rows.retain(|row| row["kind"] != "requests" || row["device"].as_str() == disk);
        let lost = rows.iter().filter_map(|row| row["events"].as_u64()).sum();
        Ok(Profile { observed: summarise(&rows, operations as f64), lost, ..Profile::default() })
    }
}

/// The observers' rows as values that can stand beside another trial's.
fn summarise(rows: &[Row], operations: f64) -> Vec<(Metric, f64)> {
    let (mut values, mut sources) = (Vec::<(Metric, f64)>::new(), BTreeMap::<&str, f64>::new());
    let mut add = |metric: Metric, value: Option<f64>| match values.iter_mut().find(|(own, _)| *own == metric) {
        Some((_, sum)) => *sum += value.unwrap_or(0.0),
        None => values.extend(value.filter(|value| *value > 0.0).map(|value| (metric, value))),
    };
    let each = |value: &Row| value.as_f64().map(|value| value / operations);
    let mut preemptors = 0;
    for row in rows {
        let text = |key: &str| row[key].as_str().unwrap_or_default();
        match text("kind") {
            "requests" => {
                let name = |what: &str| format!("block: {} {what}", text("operation"));
                add(Metric::time(&name("latency p50")), row["latency"]["p50"].as_f64());
                add(Metric::time(&name("latency p99")), row["latency"]["p99"].as_f64());
                add(Metric::bytes(&name("size")), row["size"]["mean"].as_f64());
                add(Metric::cost(&name("queue depth")), row["depth"]["mean"].as_f64());
            }
            "filesystem" if !["proc", "sysfs"].contains(&text("filesystem")) => {
                let counts = row.as_object().into_iter().flatten().filter(|(name, _)| !name.ends_with("bytes"));
                counts.for_each(|(name, count)| {
                    add(Metric::cost(&format!("io: {}", name.replace('_', " "))).per_operation(), each(count))
                });
            }
            "source" => *sources.entry(text("source")).or_default() += each(&row["taken"]).unwrap_or(0.0),
            "queries" if text("group") == "all" => {
                add(Metric::time("query: latency p50"), row["latency"]["p50"].as_f64());
                add(Metric::time("query: latency p99"), row["latency"]["p99"].as_f64());
            }
            "queries" if ["pre-empted", "cache hit"].contains(&text("group")) => {
                add(Metric::cost(&format!("query: {}", text("group"))).per_operation(), each(&row["queries"]))
            }
            "preemptor" if preemptors < MOST_NAMED => {
                preemptors += 1;
                add(
                    Metric::time(&format!("query: time lost to {}", text("command"))).per_operation(),
                    each(&row["taken"]),
                );
            }
            _ => {}
        }
    }
    let mut sources = Vec::from_iter(sources);
    sources.sort_by(|a, b| b.1.total_cmp(&a.1));
    for (source, time) in sources.into_iter().take(MOST_NAMED) {
        add(Metric::time(&format!("irq: time in {source}")).per_operation(), Some(time));
    }
    values
}

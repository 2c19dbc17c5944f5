//! Looks closely at the trials of a profile round: at their stacks, or through the observers.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

use anyhow::Result;

use super::counters::CounterReader;
use crate::facts::stack::name_of;
use crate::observe::block::Block;
use crate::observe::io::{Io, Split};
use crate::observe::irq::Irq;
use crate::observe::query::Query;
use crate::observe::stacks::{Sampler, Subjects, Symbols};
use crate::observe::trial_counters::ALL_RUN_QUEUE_WAITS;
use crate::observe::{Observer, ProbeSummary, ProcessScope};
use crate::protocol::ProfileKind;
use crate::record::{Counters, Profile};

#[derive(Default)]
struct Probes {
    io: Option<Io>,
    irq: Option<Irq>,
    block: Option<Block>,
    query: Option<Query>,
}

pub struct Profiler {
    sampler: Option<(Sampler, Rc<RefCell<Symbols>>)>,
    probes: Probes,
    began: Instant,
    /// Whether the trials' server is the user's own, which need not be a database.
    has_any_server: bool,
    /// Notes on what could not be profiled, and why.
    pub notes: Vec<String>,
}

impl Profiler {
    /// Opens a profiler, which follows the processes that are started from now on.
    pub fn open(
        profile_kind: ProfileKind,
        with_device: bool,
        has_any_server: bool,
        symbols: Rc<RefCell<Symbols>>,
    ) -> Self {
        let mut profiler =
            Self { sampler: None, probes: Probes::default(), began: Instant::now(), has_any_server, notes: Vec::new() };
        if profile_kind == ProfileKind::Stacks {
            profiler.sampler = profiler.unless_failed("stacks", Sampler::open()).map(|sampler| (sampler, symbols));
            if !Sampler::sees_kernel() {
                let note = "the profile has no kernel stacks, and cannot tell waits apart: that needs root, or \
                    kernel.perf_event_paranoid=1";
                profiler.notes.push(note.into());
            }
            return profiler;
        }
        let children = ProcessScope::Family(std::process::id() as i32);
        profiler.probes.io = profiler.unless_failed("io", Io::start(&children, Split::default()));
        profiler.probes.irq = profiler.unless_failed("irq", Irq::start(&children));
        if with_device {
            profiler.probes.block = profiler.unless_failed("block", Block::start(&[]));
        }
        profiler
    }

    fn unless_failed<T>(&mut self, name: &str, started: Result<T>) -> Option<T> {
        started.map_err(|error| self.notes.push(format!("the profile lacks {name}: {error:#}"))).ok()
    }

    pub fn start(&mut self, counter_reader: &CounterReader) -> Result<()> {
        let has_probes = self.probes.io.is_some() || self.probes.irq.is_some() || self.probes.block.is_some();
        if let Some(server) = counter_reader.server.filter(|_| has_probes) {
            let query = Query::start(server);
            self.probes.query = if self.has_any_server { query.ok() } else { self.unless_failed("query", query) };
        }
        // What happened before the measured work is sampled and dropped.
        sample(&mut self.probes.io, 1.0)?;
        sample(&mut self.probes.irq, 1.0)?;
        sample(&mut self.probes.block, 1.0)?;
        self.began = Instant::now();
        self.sampler.iter_mut().try_for_each(|(sampler, _)| sampler.start())
    }

    pub fn stop(&mut self) -> Result<()> {
        self.sampler.iter_mut().try_for_each(|(sampler, _)| sampler.stop())
    }

    /// `counters` are those of the same stretch, in which `subjects` did `operations`.
    pub fn profile(
        &mut self,
        subjects: &Subjects,
        counter_reader: &CounterReader,
        counters: &Counters,
        operations: u64,
    ) -> Result<Profile> {
        if let Some((sampler, symbols)) = &mut self.sampler {
            let waits = ALL_RUN_QUEUE_WAITS.iter().filter_map(|wait| wait.get(counters));
            return Ok(sampler.profile(subjects, waits.sum(), &mut symbols.borrow_mut()));
        }
        let seconds = self.began.elapsed().as_secs_f64();
        let mut summary = ProbeSummary::new(operations);
        if let Some(io) = sample(&mut self.probes.io, seconds)? {
            summary.add_io(&io);
        }
        let interrupts = sample(&mut self.probes.irq, seconds)?;
        if let Some(block) = sample(&mut self.probes.block, seconds)? {
            summary.add_block(&block, &Vec::from_iter(counter_reader.disks.iter().map(|disk| name_of(disk))));
        }
        if let Some(mut query) = self.probes.query.take() {
            query.sample(seconds)?;
            summary.add_queries(&query.totals(seconds));
        }
        if let Some(interrupts) = interrupts {
            summary.add_interrupts(&interrupts);
        }
        Ok(Profile { observed: summary.values, lost: summary.lost, ..Profile::default() })
    }
}

fn sample<O: Observer>(observer: &mut Option<O>, seconds: f64) -> Result<Option<O::Sample>> {
    observer.as_mut().map(|observer| observer.sample(seconds)).transpose()
}

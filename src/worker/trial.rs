//! One trial, step by step, and the metrics that it adds up to.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::orders::{Answer, Brief, Order, TurnOrder};
use super::round::Context;
use super::scratch::{Directory, Scratch};
use super::survey::Site;
use super::team::Team;
use crate::protocol::{Limit, Tally};
use crate::record::{Latency, Measured};
use crate::units::Metric;
use crate::workload::{Clock, Stretch};

/// A trial whose processes are up.
pub struct Running<'a> {
    team: Team,
    site: &'a Site,
    clock: Clock,
    /// What the current phase has done.
    tally: Tally,
    bytes: u64,
    final_sync: Option<f64>,
    /// Whether getting ready wrote anything.
    pub wrote_ahead: bool,
}

impl<'a> Running<'a> {
    /// Starts and prepares a trial. Its scratch directory goes into `directory`, for the caller to
    /// drop once the trial's processes are gone.
    pub fn start(
        context: &Context<'a>,
        variant: usize,
        scratch: &mut Scratch,
        directory: &mut Option<Rc<Directory>>,
    ) -> Result<Self> {
        let (point, site) = (&context.surveyed.point, &context.surveyed.sites[variant]);
        let shared = context.surveyed.shared_data.as_deref();
        *directory = shared.and_then(|data| scratch.shared(data));
        let is_new = directory.is_none() && site.needs.scratch;
        if is_new {
            *directory = Some(scratch.directory(&site.storage.dir)?);
        }
        let brief = Brief {
            workload: point.workload.clone(),
            keys: point.keys[variant].clone(),
            dir: directory.as_ref().map_or(site.storage.dir.as_path(), |directory| directory.path()).into(),
            board: Default::default(),
            process: 0,
            // Variants that asked for the same blocks would warm the caches for each other.
            seed: context.plan.seed.wrapping_add((variant as u64) << 32),
            clock: context.clock,
        };
        let mut team = Team::start(site.needs.processes, &brief, context.plan.timeout)?;
        if is_new && site.needs.data.is_some() {
            team.first(&Order::Load)?;
            if let (Some(data), Some(directory)) = (shared, directory) {
                scratch.share(data, directory);
            }
        }
        team.all(&Order::Prepare, Duration::ZERO)?;
        let (clock, tally) = (context.clock, Tally::default());
        Ok(Self { team, site, clock, tally, bytes: 0, final_sync: None, wrote_ahead: is_new })
    }

    pub fn begin(&mut self, phase: &str, cpus: &[usize], pinned: bool) -> Result<()> {
        (self.tally, self.bytes, self.final_sync) = (Tally::default(), 0, None);
        self.team.all(&Order::Begin { phase: phase.into(), cpus: cpus.to_vec(), pinned }, Duration::ZERO).map(drop)
    }

    /// Runs one slice. Its time is the mean of its lanes', since the others would not have waited
    /// for a lane that stalled past the end.
    pub fn slice(&mut self, head: Duration, limit: Limit) -> Result<Tally> {
        let lanes = self.turn(head, limit)?;
        let ticks: u64 = lanes.iter().map(|lane| lane.end - lane.start).sum();
        Ok(self.add(&lanes, self.clock.seconds(ticks) / lanes.len() as f64))
    }

    /// Runs a phase in one go. Its time is from the first lane's start to the last one's end, which
    /// is right even when lanes wait for a CPU.
    pub fn whole(&mut self, warmup: Duration, limit: Limit) -> Result<()> {
        if !warmup.is_zero() {
            self.turn(warmup, Limit::Time(Duration::ZERO))?;
            self.team.first(&Order::Flush)?;
        }
        let lanes = self.turn(Duration::ZERO, limit)?;
        let (start, end) = (lanes.iter().map(|lane| lane.start).min(), lanes.iter().map(|lane| lane.end).max());
        self.add(&lanes, self.clock.seconds(end.unwrap_or(0) - start.unwrap_or(0)));
        Ok(())
    }

    fn turn(&mut self, head: Duration, limit: Limit) -> Result<Vec<Stretch>> {
        let expected = match limit {
            Limit::Time(time) | Limit::Paused { time, .. } => head + time,
            Limit::Runs(_) => head,
        };
        let answers = self.team.all(&Order::Turn(TurnOrder { start: self.clock.now(), head, limit }), expected)?;
        Ok(answers
            .into_iter()
            .flat_map(|answer| if let Answer::Turned(lanes) = answer { lanes } else { Vec::new() })
            .collect())
    }

    fn add(&mut self, lanes: &[Stretch], seconds: f64) -> Tally {
        let tally = Tally { operations: lanes.iter().map(|lane| lane.operations).sum(), seconds };
        self.tally += tally;
        self.bytes += lanes.iter().map(|lane| lane.bytes).sum::<u64>();
        tally
    }

    /// What the current phase has done so far.
    pub fn tally(&self) -> Tally {
        self.tally
    }

    /// Ends the phase. The final sync counts: without it, a write is only a promise.
    pub fn end(&mut self, notes: &mut Vec<String>) -> Result<Measured> {
        if let [Answer::Flushed(Some(seconds))] = self.team.first(&Order::Flush)?[..] {
            self.tally.seconds += seconds;
            self.final_sync = Some(seconds);
        }
        ensure!(self.tally.rate().is_some(), "no operation was done");
        let shape = &self.site.needs.shape;
        let mut measured = Measured { seconds: self.tally.seconds, wrote: shape.writes, ..Measured::default() };
        for answer in self.team.all(&Order::End, Duration::ZERO)? {
            let Answer::Ended(lanes) = answer else { continue };
            for lane in lanes {
                Latency::merge_by_kind(&mut measured.latencies, &lane.latencies);
                measured.values.extend(lane.findings.values);
                measured.wrote |= lane.findings.wrote;
                notes.extend(lane.findings.notes);
            }
        }
        if !shape.counted {
            measured.values.splice(0..0, self.rates(&measured.latencies));
        }
        Ok(measured)
    }

    fn rates(&self, latencies: &[(String, Latency)]) -> Vec<(Metric, f64)> {
        let mut values = vec![(Metric::operations(), self.tally.operations as f64 / self.tally.seconds)];
        if self.bytes > 0 {
            values.push((Metric::bandwidth(), self.bytes as f64 / self.tally.seconds));
        }
        values.extend(
            self.final_sync.filter(|_| self.site.needs.shape.writes).map(|seconds| (Metric::final_sync(), seconds)),
        );
        for (kind, latency) in latencies {
            let points = [("mean", latency.mean()), ("p50", latency.quantile(0.5)), ("p99", latency.quantile(0.99))];
            values.extend(points.map(|(point, seconds)| (Metric::latency(kind, point), seconds)));
        }
        values
    }
}

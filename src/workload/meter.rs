//! Times a lane's operations, and tells it when to stop.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::recorder::Recorder;
use super::{Clock, Lane, SharedCounters};
use crate::protocol::Limit;
use crate::record::{Latency, Timeline};

/// What one lane did in the measured part of one turn. Times are the machine's [`Clock`].
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct LaneTally {
    pub start: u64,
    pub end: u64,
    pub operations: u64,
    pub bytes: u64,
    /// The operations that were done in the turn's unmeasured head.
    pub dropped: u64,
}

/// One turn of a lane: work that is dropped, and then work that is measured.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct TurnOrder {
    pub start: u64,
    pub head: Duration,
    pub limit: Limit,
    /// The clock's reading at the start of a whole trial's timeline. The timeline of a sliced trial has none, since it
    /// joins the measured parts of the turns end to end.
    pub timeline_zero: Option<u64>,
    pub stage: Stage,
}

/// What a turn is for. A stage other than the first ends early once the trial's stop counter reaches its number.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    /// The turn lasts as long as its order says.
    Fixed,
    /// The load runs flat out until the system has been forced to do the work that it puts off.
    Ageing,
    /// The load is measured over whole cycles of that work.
    Cycles,
}

impl Stage {
    /// The value of the stop counter that ends this stage.
    pub fn stop_number(self) -> u64 {
        match self {
            Self::Fixed => u64::MAX,
            Self::Ageing => 1,
            Self::Cycles => 2,
        }
    }
}

/// How many operations share a reading of the clock, where that would be a large part of each.
const BATCH: u64 = 64;

/// Counts and times one lane's operations. An operation's end is the next one's start, so the clock is read only once
/// for each operation or batch.
pub struct Meter {
    clock: Clock,
    now: u64,
    deadline: u64,
    /// The ticks of this turn that were spent on something other than the work.
    left_out: u64,
    /// The limit is absent while the work is only warming up.
    limit: Option<Limit>,
    operations: u64,
    bytes: u64,
    kinds: Vec<String>,
    latencies: Vec<Latency>,
    /// For each kind, the mean latency in each batch.
    batches: Vec<Latency>,
    recorder: Recorder,
    stage: Stage,
    /// The counter that all the trial's processes share, by which a stage is ended early.
    stop: Option<Arc<SharedCounters>>,
}

impl Meter {
    pub fn new(clock: Clock, kinds: &[&str], stop: Option<Arc<SharedCounters>>) -> Self {
        let latencies = vec![Latency::default(); kinds.len()];
        let batches = latencies.clone();
        Self {
            clock,
            now: 0,
            deadline: 0,
            left_out: 0,
            limit: None,
            operations: 0,
            bytes: 0,
            kinds: kinds.iter().map(|kind| (*kind).into()).collect(),
            latencies,
            batches,
            recorder: Recorder::new(clock),
            stage: Stage::Fixed,
            stop,
        }
    }

    /// Runs `lane` for `head` unmeasured, and then up to `limit`, counted from `start` so that all
    /// lanes stop together.
    ///
    /// The measured part begins and ends between operations. Cutting one at either end would bias
    /// the rate of slow operations, and hide the stalls that matter most.
    pub fn turn(&mut self, lane: &mut dyn Lane, order: TurnOrder) -> Result<LaneTally> {
        let TurnOrder { start, head, limit, timeline_zero, stage } = order;
        self.stage = stage;
        self.skip();
        self.operations = 0;
        if !head.is_zero() {
            self.limit = None;
            self.deadline = self.now + self.clock.ticks(head);
            match timeline_zero {
                Some(_) => self.run_recorded(lane, timeline_zero)?,
                None => lane.run(self)?,
            }
        }
        let dropped = self.operations;
        if limit == Limit::Time(Duration::ZERO) {
            return Ok(LaneTally { dropped, ..LaneTally::default() });
        }
        self.deadline = match limit {
            Limit::Time(time) | Limit::Paused { time, .. } => start + self.clock.ticks(head + time),
            Limit::Runs(_) => u64::MAX,
        };
        self.limit = Some(limit);
        self.operations = 0;
        self.bytes = 0;
        let start = self.now;
        self.left_out = 0;
        self.run_recorded(lane, timeline_zero)?;
        Ok(LaneTally {
            start,
            end: (self.now - self.left_out).max(start),
            operations: self.operations,
            bytes: self.bytes,
            dropped,
        })
    }

    fn run_recorded(&mut self, lane: &mut dyn Lane, zero: Option<u64>) -> Result<()> {
        self.recorder.start(zero, self.now);
        lane.run(self)?;
        self.recorder.stop(self.now, self.operations);
        Ok(())
    }

    #[inline]
    pub fn is_running(&self) -> bool {
        self.now < self.deadline && (self.stage == Stage::Fixed || !self.is_stopped())
    }

    fn is_stopped(&self) -> bool {
        self.stop.as_ref().is_some_and(|stop| stop.counter(0).load(Relaxed) >= self.stage.stop_number())
    }

    pub fn stage(&self) -> Stage {
        self.stage
    }

    /// What ends the measured work, or nothing while warming up.
    pub fn limit(&self) -> Option<Limit> {
        self.limit
    }

    pub fn clock(&self) -> Clock {
        self.clock
    }

    /// The clock as it was last read.
    pub fn now(&self) -> u64 {
        self.now
    }

    /// The operations so far in this part of the turn.
    pub fn operations(&self) -> u64 {
        self.operations
    }

    /// Counts operations that were timed together with the last one.
    pub fn add_operations(&mut self, count: u64) {
        self.operations += count;
    }

    /// The clock's reading `time` after it was last read.
    pub fn after(&self, time: Duration) -> u64 {
        self.now + self.clock.ticks(time)
    }

    pub fn has_passed(&self, reading: u64) -> bool {
        self.now >= reading
    }

    pub fn time_left(&self) -> Duration {
        Duration::from_secs_f64(self.clock.seconds(self.deadline.saturating_sub(self.clock.now())))
    }

    /// Counts an operation that took all the time since the clock was last read.
    #[inline]
    pub fn lap(&mut self, kind: usize, bytes: usize) {
        let started = self.now;
        self.skip();
        self.count(kind, started, bytes);
    }

    /// Does a batch of a very short operation, and counts each as having taken the batch's mean.
    #[inline]
    pub fn batch(&mut self, kind: usize, mut operation: impl FnMut()) {
        let started = self.now;
        for _ in 0..BATCH {
            operation();
        }
        let ticks = self.skip().saturating_sub(started);
        self.recorder.add(self.now, self.operations, BATCH, self.clock.nanoseconds(ticks));
        self.operations += BATCH;
        if self.limit.is_some() {
            self.batches[kind].record((self.clock.nanoseconds(ticks) + BATCH / 2) / BATCH);
        }
    }

    /// Like [`Self::lap`] for a call, such as fsync, that takes time but is not the work itself.
    pub fn lap_overhead(&mut self, kind: usize) {
        self.lap(kind, 0);
        self.operations -= 1;
    }

    /// Reads the clock. The time since the last reading counts in the rate, but in no operation's latency.
    #[inline]
    pub fn skip(&mut self) -> u64 {
        self.now = self.clock.now();
        self.now
    }

    /// Reads the clock. The time since the last reading counts neither in the rate nor in any latency.
    pub fn leave_out(&mut self) {
        let before = self.now;
        self.left_out += self.skip().saturating_sub(before);
    }

    /// Counts an operation that ran from `started` until the clock was last read.
    #[inline]
    pub fn count(&mut self, kind: usize, started: u64, bytes: usize) {
        self.record(kind, self.clock.nanoseconds(self.now.saturating_sub(started)), bytes);
    }

    /// Adds the latency of the operation that was counted last to a narrower kind too.
    pub fn time_also(&mut self, kind: usize, started: u64) {
        if self.limit.is_some() {
            self.latencies[kind].record(self.clock.nanoseconds(self.now.saturating_sub(started)));
        }
    }

    /// Counts an operation that the lane timed itself.
    #[inline]
    pub fn record(&mut self, kind: usize, nanoseconds: u64, bytes: usize) {
        self.recorder.add(self.now, self.operations, 1, nanoseconds);
        self.operations += 1;
        self.bytes += bytes as u64;
        if self.limit.is_some() {
            self.latencies[kind].record(nanoseconds);
        }
    }

    /// Counts operations that another machine did and timed, from the clock's reading `started`.
    pub fn absorb(&mut self, started: u64, operations: u64, latencies: &[(String, Latency)], timelines: &[Timeline]) {
        self.recorder.absorb(timelines, started, self.operations, self.operations + operations);
        self.operations += operations;
        for (own, kind) in self.latencies.iter_mut().zip(&self.kinds) {
            latencies.iter().filter(|(name, _)| name == kind).for_each(|(_, more)| own.merge(more));
        }
    }

    /// Returns the latencies of each kind of operation, and the timeline.
    pub fn finish(mut self) -> (Vec<(String, Latency)>, Timeline) {
        for (own, batches) in self.latencies.iter_mut().zip(&self.batches).filter(|(_, batches)| batches.count() > 0) {
            (0..BATCH).for_each(|_| own.merge(batches));
        }
        let named = self.kinds.into_iter().zip(self.latencies);
        (named.filter(|(_, latency)| latency.count() > 0).collect(), self.recorder.into_timeline())
    }
}

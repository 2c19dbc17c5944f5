//! The threads that run one phase's lanes in one process of a trial. A lane is one loop of operations.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use anyhow::{Context, Result, anyhow};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

use crate::worker::orders::LaneResult;
use crate::workload::{Clock, Lane, LaneTally, Meter, Prepared, SharedCounters, TurnOrder};

const THIS_THREAD: Pid = Pid::from_raw(0);

/// Keeps the calling thread on one CPU until it is dropped.
pub struct Pinned(CpuSet);

impl Pinned {
    pub fn to(cpu: usize) -> Result<Self> {
        let before = sched_getaffinity(THIS_THREAD)?;
        let mut only = CpuSet::new();
        only.set(cpu)?;
        sched_setaffinity(THIS_THREAD, &only).with_context(|| format!("cannot run on CPU {cpu}"))?;
        Ok(Self(before))
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        let _ = sched_setaffinity(THIS_THREAD, &self.0);
    }
}

pub struct LaneCpus {
    pub cpus: Option<Vec<usize>>,
    /// How many of the trial's lanes come before this process's.
    pub first: usize,
}

/// A lane on its thread.
struct LaneThread<'a> {
    lane: Box<dyn Lane + 'a>,
    meter: Meter,
    _pinned: Option<Pinned>,
}

impl LaneThread<'_> {
    fn turn(&mut self, turn: TurnOrder) -> Result<LaneTally> {
        self.meter.turn(self.lane.as_mut(), turn)
    }

    fn finish(self) -> LaneResult {
        let (latencies, timeline) = self.meter.finish();
        LaneResult { latencies, timeline, findings: self.lane.findings() }
    }
}

/// The first lane runs on the calling thread, so that a lone lane is a single-threaded process,
/// for which the kernel has shorter paths.
pub struct LaneThreads<'a> {
    first: LaneThread<'a>,
    others: Vec<(Sender<TurnOrder>, Receiver<Result<LaneTally>>)>,
}

impl LaneThreads<'_> {
    pub fn turn(&mut self, turn: TurnOrder) -> Result<Vec<LaneTally>> {
        for (orders, _) in &self.others {
            // A thread that has gone is noticed when its answer is due.
            let _ = orders.send(turn);
        }
        let first = self.first.turn(turn);
        [first].into_iter().chain(self.others.iter().map(|(_, answers)| answer(answers))).collect()
    }
}

fn answer(answers: &Receiver<Result<LaneTally>>) -> Result<LaneTally> {
    answers.recv().context("a thread of the trial crashed")?
}

/// Starts the lanes, calls `direct` to give them their turns, and returns what each measured.
pub fn run(
    prepared: &dyn Prepared,
    phase: &str,
    clock: Clock,
    placement: &LaneCpus,
    stop: &Option<Arc<SharedCounters>>,
    direct: impl FnOnce(&mut LaneThreads) -> Result<()>,
) -> Result<Vec<LaneResult>> {
    let lane_thread = &|index: usize| {
        let cpu = placement.cpus.as_ref().map(|cpus| cpus[(placement.first + index) % cpus.len()]);
        let pinned = cpu.map(Pinned::to).transpose()?;
        let lane = prepared.lane(phase, index)?;
        anyhow::Ok(LaneThread { meter: Meter::new(clock, lane.kinds(), stop.clone()), lane, _pinned: pinned })
    };
    thread::scope(|scope| {
        let mut others = Vec::new();
        let mut threads = Vec::new();
        for index in 1..prepared.lanes(phase) {
            let (order, orders) = channel();
            let (answer, answers) = channel();
            let work = move || {
                let mut lane_thread = lane_thread(index).map_err(|error| answer.send(Err(error))).ok()?;
                answer.send(Ok(LaneTally::default())).ok()?;
                orders.iter().try_for_each(|turn| answer.send(lane_thread.turn(turn))).ok()?;
                Some(lane_thread.finish())
            };
            threads.push(thread::Builder::new().spawn_scoped(scope, work).context("cannot start a thread")?);
            others.push((order, answers));
        }
        let mut lane_threads = LaneThreads { first: lane_thread(0)?, others };
        lane_threads.others.iter().try_for_each(|(_, answers)| answer(answers).map(drop))?;
        direct(&mut lane_threads)?;

        drop(lane_threads.others);
        let joined = threads.into_iter().map(|thread| thread.join().ok().flatten());
        let results: Option<_> = [Some(lane_threads.first.finish())].into_iter().chain(joined).collect();
        results.ok_or_else(|| anyhow!("a thread of the trial crashed"))
    })
}

//! Reads a phase's gauges while its lanes run, and tells the lanes when a stage is over.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};

use super::cycles::{Coverage, Cycles, worst_interval};
use crate::protocol::Sustain;
use crate::record::{Mark, Pending, Steadiness, WorstCase};
use crate::workload::deferred::{DeferredWork, Gauge};
use crate::workload::{Clock, SharedCounters, Stage, TurnOrder};

const READ_EVERY: Duration = Duration::from_millis(100);

pub struct Watcher<'a> {
    clock: Clock,
    stop: &'a SharedCounters,
    state: Mutex<WatcherState>,
}

struct WatcherState {
    gauges: Vec<Box<dyn Gauge>>,
    cycles: Cycles,
    /// The clock's reading at the start of the timeline, while the load runs.
    zero: Option<u64>,
    /// The gauges' early work when the measured stage began.
    early_before: f64,
    failure: Option<anyhow::Error>,
}

impl WatcherState {
    fn early_work(&mut self) -> Result<f64> {
        self.gauges.iter_mut().map(|gauge| gauge.early_work()).sum()
    }
}

/// How a phase ended, before its debt is known.
pub struct Watched {
    pub steadiness: Steadiness,
    pub marks: Vec<Mark>,
    /// Whether the measured work was whole cycles. It is absent if the load moved no gauge.
    pub has_whole_cycles: Option<bool>,
    /// The worst case for each second of debt.
    for_a_second: Option<WorstCase>,
}

impl<'a> Watcher<'a> {
    pub fn new(work: DeferredWork, sustain: Sustain, clock: Clock, stop: &'a SharedCounters) -> Self {
        stop.counter(0).store(0, Relaxed);
        let cycles = Cycles::new(sustain, work.is_paced);
        let state = WatcherState { gauges: work.gauges, cycles, zero: None, early_before: 0.0, failure: None };
        Self { clock, stop, state: Mutex::new(state) }
    }

    fn state(&self) -> MutexGuard<'_, WatcherState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs one turn of the lanes, and reads the gauges meanwhile.
    pub fn watch<T>(&self, order: TurnOrder, turn: impl FnOnce() -> Result<T>) -> Result<T> {
        let mut state = self.state();
        state.zero = order.timeline_zero;
        if order.stage == Stage::Cycles {
            state.early_before = state.early_work()?;
        }
        if state.cycles.begin(order.stage) {
            self.end(order.stage);
        }
        drop(state);
        let (done, is_done) = channel::<()>();
        let outcome = std::thread::scope(|scope| {
            scope.spawn(move || {
                while is_done.recv_timeout(READ_EVERY) == Err(RecvTimeoutError::Timeout) {
                    self.read();
                }
            });
            let outcome = turn();
            drop(done);
            outcome
        })?;
        self.read();
        self.state().failure.take().map_or(Ok(outcome), Err)
    }

    fn read(&self) {
        let state = &mut *self.state();
        let readings: Result<Vec<_>> = state.gauges.iter_mut().map(|gauge| gauge.read()).collect();
        let now = self.clock.seconds(self.clock.now().saturating_sub(state.zero.unwrap_or(0)));
        let is_over = match readings.context("cannot follow the work that is put off") {
            Ok(readings) => state.cycles.observe(now, &readings),
            Err(error) => {
                state.failure.get_or_insert(error);
                true
            }
        };
        if is_over && state.cycles.stage() != Stage::Fixed {
            self.end(state.cycles.stage());
        }
    }

    fn end(&self, stage: Stage) {
        self.stop.counter(0).store(stage.stop_number(), Relaxed);
    }

    /// Judges the phase after its measured turn.
    pub fn finish(&self) -> Result<Watched> {
        let state = &mut *self.state();
        let mut for_a_second = None;
        let coverage = state.cycles.coverage();
        let has_whole_cycles = (coverage != Coverage::Unmoved).then_some(matches!(coverage, Coverage::Whole { .. }));
        let steadiness = match coverage {
            Coverage::Unmoved => {
                let events: Vec<String> = state.gauges.iter().map(|gauge| gauge.event()).collect();
                Steadiness::proved(format!("this load does not lead to {}", events.join(" or ")))
            }
            Coverage::Whole { gauge } => Steadiness::Proved {
                proof: format!("whole cycles, after {}", state.gauges[gauge].event()),
                halfway: state.cycles.halfway(),
            },
            Coverage::Short { gauge, cycle, owed_for } => {
                let early_work = (state.early_work()? - state.early_before).max(0.0);
                let overdue = state.cycles.overdue_for().filter(|_| cycle.is_none());
                let gauge = &mut state.gauges[gauge];
                let every = worst_interval(cycle, owed_for);
                for_a_second = Some(WorstCase { stall: gauge.growth(every / owed_for.max(1e-3))?.max(1.0), every });
                Steadiness::Pending(Pending {
                    event: gauge.event(),
                    cycle: cycle.or(overdue),
                    worst_case: None,
                    early_work,
                    is_overdue: overdue.is_some(),
                })
            }
        };
        Ok(Watched { steadiness, marks: state.cycles.take_marks(), has_whole_cycles, for_a_second })
    }
}

impl Watched {
    /// Fills in the worst case, once the workload has done the deferred work in `debt` seconds.
    pub fn settle(&mut self, debt: Option<f64>) {
        if let Steadiness::Pending(pending) = &mut self.steadiness {
            let scale = |(unit, debt): (WorstCase, f64)| WorstCase { stall: unit.stall * debt, ..unit };
            pending.worst_case = self.for_a_second.zip(debt).map(scale);
        }
    }
}

//! The fields of a comparison that explain it: the counters, the split of the time, and the functions.

use serde::Serialize;

use super::parts::unit;
use crate::analysis::{Breakdown, Cell, Comparison, Function, Movement, Part, Spent, StallEffect, Stalls, change};
use crate::record::{Stack, State};
use crate::report::why;

#[derive(Serialize)]
pub struct WhyJson<'a> {
    /// Whether the other fields cover a run that gave several results, and not this result alone.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    whole_run: bool,
    clues: Vec<CounterJson<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stalls: Option<StallsJson<'a>>,
    profile: Vec<FunctionJson>,
    time: Option<TimeJson<'a>>,
    observed: Vec<ObservedJson<'a>>,
    counters: Vec<CounterJson<'a>>,
}

#[derive(Serialize)]
struct CounterJson<'a> {
    counter: String,
    unit: Option<&'static str>,
    per: Option<&'a str>,
    baseline: f64,
    candidate: f64,
    ratio: f64,
    low: Option<f64>,
    high: Option<f64>,
    share: Option<f64>,
}

#[derive(Serialize)]
struct StallsJson<'a> {
    side: &'static str,
    mark: &'a str,
    longest: Option<f64>,
    slowdown: Option<f64>,
    seen_in: usize,
    trials: usize,
    share: f64,
}

#[derive(Serialize)]
struct FunctionJson {
    symbol: String,
    file: String,
    state: &'static str,
    baseline: f64,
    candidate: f64,
    change: f64,
    uncertainty: f64,
    caller: Option<String>,
    line: Option<String>,
    hint: Option<String>,
}

#[derive(Serialize)]
struct PartJson {
    part: &'static str,
    change: f64,
    uncertainty: f64,
}

#[derive(Serialize)]
struct TimeJson<'a> {
    per: Option<&'a str>,
    baseline: f64,
    candidate: f64,
    running: f64,
    waiting_for_cpu: f64,
    waiting_for_io: f64,
    waiting_for_locks: f64,
    unexplained: f64,
    parts: Vec<PartJson>,
    lost_events: u64,
}

#[derive(Serialize)]
struct ObservedJson<'a> {
    name: &'a str,
    unit: Option<&'static str>,
    baseline: Option<f64>,
    candidate: Option<f64>,
}

impl<'a> WhyJson<'a> {
    pub fn new(cell: &Cell<'a>, comparison: &Comparison) -> Self {
        let counter = |movement| CounterJson::new(cell, comparison, movement);
        let movements = if comparison.primary { cell.movements(comparison) } else { Vec::new() };
        let breakdown = cell.breakdown(comparison);
        let observed = cell.observed(comparison).into_iter().map(|(metric, [baseline, candidate])| ObservedJson {
            name: &metric.name,
            unit: unit(metric.unit),
            baseline,
            candidate,
        });
        Self {
            whole_run: comparison.primary && cell.shares_run(),
            clues: cell.clues(comparison).into_iter().map(counter).collect(),
            stalls: cell.stalls(comparison).map(|stalls| StallsJson::new(comparison, stalls)),
            profile: breakdown.iter().flat_map(Breakdown::functions).map(FunctionJson::new).collect(),
            time: breakdown.as_ref().map(|breakdown| TimeJson::new(cell, breakdown)),
            observed: observed.collect(),
            counters: movements.into_iter().map(counter).collect(),
        }
    }
}

impl<'a> CounterJson<'a> {
    fn new(cell: &Cell<'a>, comparison: &Comparison, movement: Movement) -> Self {
        let [baseline, candidate] = movement.means;
        Self {
            counter: movement.counter,
            unit: unit(movement.unit),
            per: cell.unit_of_work().filter(|_| !movement.is_level),
            baseline,
            candidate,
            ratio: candidate / baseline,
            low: movement.interval.map(|interval| interval.low().exp()),
            high: movement.interval.map(|interval| interval.high().exp()),
            share: comparison.differs().then_some(movement.share),
        }
    }
}

impl<'a> StallsJson<'a> {
    fn new(comparison: &Comparison, Stalls { variant, mark, effect, seen_in, trials, share }: Stalls<'a>) -> Self {
        let (longest, slowdown) = match effect {
            StallEffect::Longest(seconds) => (Some(seconds), None),
            StallEffect::Slowdown(times) => (None, Some(times)),
        };
        let side = if variant == comparison.baseline { "baseline" } else { "candidate" };
        Self { side, mark, longest, slowdown, seen_in, trials, share }
    }
}

fn state(state: State) -> &'static str {
    match state {
        State::Running => "running",
        State::Queued => "queued",
        State::Io => "io",
        State::Lock => "lock",
        State::Timer => "timer",
        State::Pipe => "pipe",
        State::Network => "network",
        State::Poll => "poll",
        State::Other => "other",
    }
}

impl FunctionJson {
    fn new(function: Function) -> Self {
        let (file, symbol) = Stack::split(&function.frame);
        let [baseline, candidate] = function.times;
        Self {
            symbol: symbol.into(),
            file: file.into(),
            state: state(function.state),
            baseline,
            candidate,
            change: change(function.times),
            uncertainty: function.uncertainty,
            caller: function.caller.as_ref().map(|caller| Stack::split(caller).1.into()),
            hint: why::way_to_name(&function),
            line: function.line,
        }
    }
}

impl PartJson {
    fn new(part: &Part) -> Self {
        let name = if let Spent::In(own) = part.spent { state(own) } else { "overlap" };
        Self { part: name, change: change(part.times), uncertainty: part.uncertainty }
    }
}

impl<'a> TimeJson<'a> {
    fn new(cell: &Cell<'a>, breakdown: &Breakdown) -> Self {
        let states = [State::Running, State::Queued, State::Io, State::Lock];
        let [running, waiting_for_cpu, waiting_for_io, waiting_for_locks] =
            states.map(|state| breakdown.change_in(Spent::In(state)));
        Self {
            per: cell.unit_of_work(),
            baseline: breakdown.times[0],
            candidate: breakdown.times[1],
            running,
            waiting_for_cpu,
            waiting_for_io,
            waiting_for_locks,
            unexplained: breakdown.unexplained(),
            parts: breakdown.parts.iter().map(PartJson::new).collect(),
            lost_events: breakdown.lost,
        }
    }
}

//! What happened over time in a trial, and whether a side was steady.

use serde::Serialize;

use super::parts::unit;
use crate::analysis::{Cell, Comparison, Unsteady, UnsteadyCause};
use crate::record::{Slot, Timeline};
use crate::report::steady;

#[derive(Serialize)]
pub struct TimelineJson<'a> {
    round: u32,
    interval: f64,
    seconds: f64,
    measured_from: f64,
    /// The unit of `work` divided by seconds.
    rate_unit: Option<&'static str>,
    work: Vec<f64>,
    latency_mean: Vec<Option<f32>>,
    latency_max: Vec<Option<f32>>,
    marks: Vec<MarkJson<'a>>,
}

#[derive(Serialize)]
struct MarkJson<'a> {
    name: &'a str,
    start: f64,
    end: f64,
}

#[derive(Serialize)]
pub struct SteadinessJson {
    baseline: Option<SteadySideJson>,
    candidate: Option<SteadySideJson>,
    /// Whether the verdict is `unknown` because deferred work could overturn it.
    awaited: bool,
}

#[derive(Serialize)]
pub struct SteadySideJson {
    steady: bool,
    proof: Option<String>,
    pending: Option<String>,
    cycle_seconds: Option<f64>,
}

impl<'a> TimelineJson<'a> {
    pub fn new(round: u32, timeline: &'a Timeline) -> Self {
        let latencies = |of: fn(&Slot) -> Option<f64>| {
            timeline.slots.iter().map(|slot| of(slot).map(|seconds| seconds as f32)).collect()
        };
        let marks = timeline.marks.iter().map(|mark| MarkJson { name: &mark.name, start: mark.start, end: mark.end });
        Self {
            round,
            interval: timeline.interval,
            seconds: timeline.seconds,
            measured_from: timeline.measured_from,
            rate_unit: unit(timeline.unit),
            work: timeline.slots.iter().map(|slot| slot.work).collect(),
            latency_mean: latencies(Slot::mean_latency),
            latency_max: latencies(|slot| (slot.longest > 0.0).then_some(slot.longest)),
            marks: marks.collect(),
        }
    }
}

impl SteadinessJson {
    /// Only work that was meant to be steady has a steadiness.
    pub fn new(cell: &Cell, comparison: &Comparison) -> Option<Self> {
        let baseline = SteadySideJson::new(cell, comparison.baseline, comparison.unsteady[0].as_ref());
        let candidate = SteadySideJson::new(cell, comparison.candidate, comparison.unsteady[1].as_ref());
        let is_judged = baseline.is_some() || candidate.is_some();
        is_judged.then_some(Self { baseline, candidate, awaited: comparison.awaits_steady_state })
    }
}

impl SteadySideJson {
    pub fn new(cell: &Cell, variant: usize, unsteady: Option<&Unsteady>) -> Option<Self> {
        let (pending, cycle_seconds) = match unsteady.map(|unsteady| &unsteady.cause) {
            Some(UnsteadyCause::Deferred { event, cycle, .. }) => (event.clone(), *cycle),
            Some(UnsteadyCause::Changing(share)) => {
                (format!("an end to the {} in its rate", if *share < 1.0 { "fall" } else { "rise" }), None)
            }
            None => {
                let proof = steady::proof(cell, variant)?;
                return Some(Self { steady: true, proof: Some(proof), pending: None, cycle_seconds: None });
            }
        };
        Some(Self { steady: false, proof: None, pending: Some(pending), cycle_seconds })
    }
}

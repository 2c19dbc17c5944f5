//! What was measured in one cell, variant by variant.

use std::collections::BTreeMap;

use serde::Serialize;

use super::parts::{CellNameJson, MetricJson, SummaryJson};
use super::timeline::{SteadySideJson, TimelineJson};
use crate::analysis::{Cell, Twin};
use crate::record::{Latency, Message, Noise, Record};
use crate::report::surroundings;

#[derive(Serialize)]
pub struct CellJson<'a> {
    #[serde(flatten)]
    name: CellNameJson<'a>,
    rounds: u32,
    sliced: bool,
    profile_seconds: f64,
    disturbed: Vec<u32>,
    noise: NoiseJson,
    notes: &'a [String],
    variants: Vec<VariantJson<'a>>,
}

#[derive(Serialize)]
struct NoiseJson {
    neighbours: Option<f64>,
    steal: Option<f64>,
    pressure: PressureJson,
}

#[derive(Serialize)]
struct PressureJson {
    cpu: Option<f64>,
    io: Option<f64>,
    memory: Option<f64>,
}

#[derive(Serialize)]
struct VariantJson<'a> {
    name: &'a str,
    seconds: f64,
    invalid: &'a [String],
    proved: &'a [String],
    identical_to: Option<&'a str>,
    facts: Option<&'a BTreeMap<String, Option<String>>>,
    changed: &'a BTreeMap<String, Option<String>>,
    kernel_log: Vec<MessageJson<'a>>,
    metrics: Vec<SeriesJson<'a>>,
    latencies: Vec<LatencyJson<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    steadiness: Option<SteadySideJson>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    timeline: Vec<TimelineJson<'a>>,
}

#[derive(Serialize)]
struct MessageJson<'a> {
    in_setup: bool,
    level: u8,
    text: &'a str,
    count: u32,
}

#[derive(Serialize)]
struct SeriesJson<'a> {
    #[serde(flatten)]
    metric: MetricJson<'a>,
    primary: bool,
    #[serde(flatten)]
    summary: SummaryJson,
}

#[derive(Serialize)]
struct LatencyJson<'a> {
    operation: &'a str,
    count: u64,
    mean: f64,
    p50: f64,
    p90: f64,
    p95: f64,
    p99: f64,
    #[serde(rename = "p99.9")]
    p99_9: f64,
    max: f64,
}

impl<'a> CellJson<'a> {
    /// `twins` has the twin of each variant in this cell.
    pub fn new(record: &'a Record, cell: &Cell<'a>, twins: &[Option<Twin>]) -> Self {
        let recorded = cell.recorded();
        let Noise { neighbours, steal, pressure: [cpu, io, memory], .. } =
            surroundings::mean_noise(recorded.noise.iter());
        let variant = |(index, twin): (usize, &Option<Twin>)| VariantJson::new(record, cell, index, twin.as_ref());
        Self {
            name: CellNameJson::new(cell),
            rounds: recorded.rounds,
            sliced: recorded.sliced,
            profile_seconds: recorded.profile_seconds,
            disturbed: recorded.noise.iter().filter(|(_, noise)| noise.disturbed).map(|(round, _)| *round).collect(),
            noise: NoiseJson { neighbours, steal, pressure: PressureJson { cpu, io, memory } },
            notes: &recorded.notes,
            variants: twins.iter().enumerate().map(variant).collect(),
        }
    }
}

impl<'a> VariantJson<'a> {
    fn new(record: &'a Record, cell: &Cell<'a>, index: usize, twin: Option<&Twin>) -> Self {
        let recorded = &cell.recorded().variants[index];
        let samples = cell.shown(index);
        let series = |metric| SeriesJson {
            metric: MetricJson::new(metric),
            primary: metric == cell.primary(),
            summary: cell.summary(index, metric).into(),
        };
        Self {
            name: &record.plan.variants[index].name,
            seconds: samples.seconds,
            invalid: &recorded.faults,
            proved: &recorded.proofs,
            identical_to: twin.map(|twin| record.plan.variants[twin.earlier].name.as_str()),
            // A server has hundreds of facts, and all of a point's phases share them, so only the first lists them.
            facts: recorded.facts.as_ref().filter(|_| cell.planned() == &cell.point().phases[0]),
            changed: &recorded.changed,
            kernel_log: recorded.messages.iter().map(|(message, count)| MessageJson::new(message, *count)).collect(),
            metrics: cell.metrics().into_iter().map(series).collect(),
            latencies: samples.latencies.iter().map(|(kind, latency)| LatencyJson::new(kind, latency)).collect(),
            steadiness: SteadySideJson::new(cell, index, cell.unsteady(index).as_ref()),
            timeline: samples.timelines.iter().map(|(round, timeline)| TimelineJson::new(*round, timeline)).collect(),
        }
    }
}

impl<'a> MessageJson<'a> {
    fn new(message: &'a Message, count: u32) -> Self {
        Self { in_setup: message.in_setup, level: message.level, text: &message.text, count }
    }
}

impl<'a> LatencyJson<'a> {
    fn new(operation: &'a str, latency: &Latency) -> Self {
        Self {
            operation,
            count: latency.count(),
            mean: latency.mean(),
            p50: latency.quantile(0.5),
            p90: latency.quantile(0.9),
            p95: latency.quantile(0.95),
            p99: latency.quantile(0.99),
            p99_9: latency.quantile(0.999),
            max: latency.quantile(1.0),
        }
    }
}

//! One candidate against its baseline, in one metric of one cell.

use serde::Serialize;

use super::parts::{CellNameJson, MetricJson, SummaryJson};
use super::timeline::SteadinessJson;
use super::why::WhyJson;
use crate::analysis::{Cell, Comparison, Twin, Verdict};
use crate::record::Record;
use crate::report::{answer, metrics, surroundings};
use crate::stats::Summary;
use crate::units::Metric;

#[derive(Serialize)]
pub struct ComparisonJson<'a> {
    #[serde(flatten)]
    cell: CellNameJson<'a>,
    #[serde(flatten)]
    metric: MetricJson<'a>,
    /// The unit of work that a counter's values are for.
    #[serde(skip_serializing_if = "Option::is_none")]
    per: Option<&'a str>,
    primary: bool,
    baseline: SideJson<'a>,
    candidate: SideJson<'a>,
    ratio: Option<f64>,
    low: Option<f64>,
    high: Option<f64>,
    p: Option<f64>,
    verdict: &'static str,
    reasons: Vec<String>,
    seconds_more: Option<f64>,
    unseen_stall: Option<f64>,
    gate: Option<GateJson>,
    notable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    steadiness: Option<SteadinessJson>,
    #[serde(flatten)]
    why: WhyJson<'a>,
}

#[derive(Serialize)]
struct GateJson {
    loss: f64,
    result: &'static str,
}

/// One metric of an experiment's only variant, in the shape of a comparison that has no candidate.
#[derive(Serialize)]
pub struct LoneMetricJson<'a> {
    #[serde(flatten)]
    cell: CellNameJson<'a>,
    #[serde(flatten)]
    metric: MetricJson<'a>,
    primary: bool,
    baseline: SideJson<'a>,
    verdict: Option<&'static str>,
    reasons: &'a [String],
}

#[derive(Serialize)]
struct SideJson<'a> {
    name: &'a str,
    #[serde(flatten)]
    summary: SummaryJson,
}

impl<'a> SideJson<'a> {
    fn new(record: &'a Record, variant: usize, summary: Summary) -> Self {
        Self { name: &record.plan.variants[variant].name, summary: summary.into() }
    }
}

/// Every comparison, the primary ones first. `twins` has each variant's twin at each point.
pub fn all<'a>(record: &'a Record, twins: &[Vec<Option<Twin>>]) -> Vec<ComparisonJson<'a>> {
    let mut all = Vec::new();
    for cell in Cell::all(record) {
        let name = CellNameJson::new(&cell);
        let candidates = (1..record.plan.variants.len()).filter(|candidate| cell.has(*candidate));
        let notable: Vec<Comparison> = candidates.flat_map(|candidate| cell.notable_changes(candidate)).collect();
        for metric in cell.metrics() {
            all.extend(of_metric(record, cell, &name, metric, &twins[cell.index], &notable));
        }
    }
    all.sort_by_key(|comparison| !comparison.primary);
    all
}

fn of_metric<'a>(
    record: &'a Record,
    cell: Cell<'a>,
    name: &CellNameJson<'a>,
    metric: &'a Metric,
    twins: &[Option<Twin>],
    notable: &[Comparison],
) -> impl Iterator<Item = ComparisonJson<'a>> {
    cell.comparisons(metric).map(move |comparison| {
        let notable = notable.iter().find(|own| own.candidate == comparison.candidate && own.metric == *metric);
        let comparison = notable.cloned().unwrap_or(comparison);
        let gate = comparison.gated_loss.zip(comparison.gate_result());
        let mut reasons = comparison.reasons.clone();
        if let Some(twin) = twins[comparison.candidate].as_ref().filter(|twin| twin.earlier == comparison.baseline) {
            reasons.push(surroundings::twin(record, twin));
        }
        ComparisonJson {
            cell: name.clone(),
            metric: MetricJson::new(metric),
            per: cell.per(metric),
            primary: comparison.primary,
            baseline: SideJson::new(record, comparison.baseline, comparison.summaries[0]),
            candidate: SideJson::new(record, comparison.candidate, comparison.summaries[1]),
            ratio: comparison.ratio,
            low: comparison.interval.map(|interval| interval.low().exp()),
            high: comparison.interval.map(|interval| interval.high().exp()),
            p: comparison.interval.map(|interval| interval.p),
            verdict: answer::word(comparison.verdict),
            reasons,
            seconds_more: comparison.seconds_more,
            unseen_stall: comparison.unseen_stall,
            gate: gate.map(|(loss, result)| GateJson { loss, result: metrics::gate_word(result) }),
            notable: notable.is_some(),
            steadiness: SteadinessJson::new(&cell, &comparison),
            why: why(cell, &comparison),
        }
    })
}

/// Clues and profiles account for the planned metric, so they stay with it when `--metric` chooses another. The chosen
/// one has only the counters, without shares.
fn why<'a>(cell: Cell<'a>, comparison: &Comparison) -> WhyJson<'a> {
    let planned = cell.as_planned();
    if planned.primary() == cell.primary() || !comparison.primary && comparison.metric != *planned.primary() {
        return WhyJson::new(&cell, comparison);
    }
    let mut own = planned.compare(comparison.candidate, planned.primary());
    if comparison.primary {
        own.verdict = Verdict::Unknown;
    }
    WhyJson::new(&planned, &own)
}

pub fn lone_metrics(record: &Record) -> Vec<LoneMetricJson<'_>> {
    let mut all = Vec::new();
    for cell in Cell::all(record) {
        let faults = &cell.recorded().variants[0].faults;
        all.extend(cell.metrics().into_iter().map(|metric| LoneMetricJson {
            cell: CellNameJson::new(&cell),
            metric: MetricJson::new(metric),
            primary: metric == cell.primary(),
            baseline: SideJson::new(record, 0, cell.summary(0, metric)),
            verdict: (!faults.is_empty()).then_some(answer::word(Verdict::Invalid)),
            reasons: faults,
        }));
    }
    all
}

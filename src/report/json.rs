//! The report as JSON, in base units, with `null` for whatever is not known.

use std::collections::BTreeMap;

use serde_json::{Map, Value as Json, json};

use super::surroundings;
use crate::analysis::{self, CONFIDENCE, Cell, Comparison, Contest, Difference, Twin};
use crate::import;
use crate::plan::{Phase, Point, SCHEDULING, Value};
use crate::record::{Ending, Message, Noise, Record};
use crate::stats::Summary;
use crate::units::{Direction, Metric, Unit};

pub fn describe(record: &Record, saved_in: Option<&str>) -> Json {
    let names: Vec<&str> = record.plan.variants.iter().map(|variant| variant.name.as_str()).collect();
    let (ending, error) = match &record.ending {
        Some(Ending::Failed(reason)) => (json!("failed"), Some(reason)),
        ending => (json!(ending), None),
    };
    let overall = |contest: &Contest| {
        let (mean, cells) = contest.overall().unzip();
        let (baseline, candidate) = (names[contest.baseline], names[contest.candidate]);
        json!({ "baseline": baseline, "candidate": candidate, "geometric_mean": mean, "cells": cells.unwrap_or(0) })
    };
    json!({
        "comparisons": comparisons(record).collect::<Vec<_>>(),
        "differences": differences(&analysis::differences(record), &names),
        "overall": Contest::all(record).iter().map(overall).collect::<Vec<_>>(),
        "interleaved": !record.plan.is_imported(),
        "remarks": record.remarks.iter().map(|(kind, text)| json!({ "kind": kind, "text": text })).collect::<Vec<_>>(),
        "cells": Cell::all(record).map(|cell| describe_cell(record, &cell)).collect::<Vec<_>>(),
        "confidence": CONFIDENCE,
        "margin": record.plan.margin,
        "seed": (!record.plan.is_imported()).then_some(record.plan.seed),
        "ending": ending,
        "error": error,
        "file": saved_in,
        // The thousand sysctls stay in the results file. Those that differ are among the differences.
        "facts": BTreeMap::from_iter(record.facts.iter().filter(|(name, _)| !name.starts_with("sysctl."))),
    })
}

pub fn differences(differences: &[Difference], names: &[&str]) -> Json {
    let describe = |difference: &Difference| {
        let values = names.iter().zip(&difference.values).map(|(name, value)| ((*name).to_owned(), json!(value)));
        json!({ "fact": difference.fact, "values": Map::from_iter(values), "intended": difference.intended })
    };
    differences.iter().map(describe).collect()
}

/// Every comparison, the primary ones first.
pub fn comparisons(record: &Record) -> impl Iterator<Item = Json> {
    let of_cell = move |cell: Cell, primary: bool| {
        let metrics = cell.metrics().into_iter().filter(|metric| (**metric == *cell.primary()) == primary);
        let each = metrics.flat_map(|metric| cell.comparisons(metric));
        let (identity, twins) = (identify(&cell), analysis::twins(record, cell.index));
        let describe = |own: Comparison| describe_comparison(record, &cell, &own, twins[own.candidate].as_ref());
        each.map(|comparison| merge(identity.clone(), describe(comparison))).collect::<Vec<_>>()
    };
    [true, false].into_iter().flat_map(move |primary| Cell::all(record).flat_map(move |cell| of_cell(cell, primary)))
}

pub fn keys<'a>(keys: impl Iterator<Item = (&'a str, &'a Value)>) -> Json {
    let value = |value: &Value| match value {
        Value::Count(number) | Value::Size(number) => json!(number),
        Value::Percent(fraction) => json!(fraction),
        Value::Time(time) => json!(time.as_secs_f64()),
        Value::Switch(on) => json!(on),
        Value::List(items) => json!(items),
        Value::Path(text) | Value::Text(text) => json!(text),
    };
    keys.map(|(name, own)| (name, value(own))).collect()
}

/// What all variants share, without the keys that only say how to measure.
pub fn params(point: &Point, phase: &Phase) -> Json {
    let is_shown =
        |name: &str| SCHEDULING.iter().all(|key| key.name != name) || point.label.contains(&format!("{name}="));
    keys(point.common_keys().iter().filter(|(name, _)| is_shown(name)).chain(import::typed(&phase.params).iter()))
}

pub fn unit(metric: &Metric) -> Option<Unit> {
    Some(metric.unit).filter(|unit| *unit != Unit::Plain)
}

pub fn merge(mut object: Json, more: Json) -> Json {
    if let (Some(object), Json::Object(more)) = (object.as_object_mut(), more) {
        object.extend(more);
    }
    object
}

fn identify(cell: &Cell) -> Json {
    let label = Some(&cell.point().label).filter(|label| !label.is_empty());
    json!({ "workload": cell.point().workload, "phase": cell.phase(), "params": params(cell.point(), cell.planned()), "label": label })
}

fn describe_metric(cell: &Cell, metric: &Metric) -> Json {
    let (higher, primary) = (metric.better == Direction::Higher, *metric == *cell.primary());
    json!({ "metric": metric.name, "unit": unit(metric), "higher_is_better": higher, "primary": primary })
}

fn describe_summary(summary: Summary) -> Json {
    json!({ "n": summary.n, "mean": summary.mean, "stddev": summary.stddev })
}

fn describe_side(record: &Record, variant: usize, summary: Summary) -> Json {
    merge(json!({ "name": record.plan.variants[variant].name }), describe_summary(summary))
}

fn describe_comparison(record: &Record, cell: &Cell, comparison: &Comparison, twin: Option<&Twin>) -> Json {
    let interval = comparison.interval;
    let twin = twin.filter(|twin| twin.earlier == comparison.baseline).map(|twin| surroundings::twin(record, twin));
    let reasons: Vec<String> = comparison.reasons.iter().cloned().chain(twin).collect();
    let judged = json!({
        "baseline": describe_side(record, comparison.baseline, comparison.summaries[0]),
        "candidate": describe_side(record, comparison.candidate, comparison.summaries[1]),
        "ratio": comparison.ratio,
        "low": interval.map(|interval| interval.low().exp()),
        "high": interval.map(|interval| interval.high().exp()),
        "p": interval.map(|interval| interval.p),
        "verdict": comparison.verdict,
        "reasons": reasons,
        "seconds_more": comparison.seconds_more,
        "unseen_stall": comparison.unseen_stall,
    });
    merge(describe_metric(cell, &comparison.metric), merge(judged, super::why::fields(cell, comparison)))
}

/// A lone variant's metrics, in the shape of comparisons that have no candidate.
pub fn lone_metrics(record: &Record) -> Vec<Json> {
    let describe = |cell: Cell, metric| {
        let faults = &cell.recorded().variants[0].faults;
        let verdict = (!faults.is_empty()).then_some(analysis::Verdict::Invalid);
        let side = json!({ "baseline": describe_side(record, 0, cell.summary(0, metric)), "verdict": verdict, "reasons": faults });
        merge(merge(identify(&cell), describe_metric(&cell, metric)), side)
    };
    Cell::all(record).flat_map(|cell| cell.metrics().into_iter().map(move |metric| describe(cell, metric))).collect()
}

fn describe_cell(record: &Record, cell: &Cell) -> Json {
    let (twins, metrics) = (analysis::twins(record, cell.index), cell.metrics());
    let variant = |index: usize| {
        let metric = |metric| merge(describe_metric(cell, metric), describe_summary(cell.summary(index, metric)));
        let latencies = cell.shown(index).latencies.iter().map(|(operation, latency)| {
            let [p50, p90, p95, p99, p999, max] =
                [0.5, 0.9, 0.95, 0.99, 0.999, 1.0].map(|quantile| latency.quantile(quantile));
            json!({
                "operation": operation, "count": latency.count(), "mean": latency.mean(),
                "p50": p50, "p90": p90, "p95": p95, "p99": p99, "p99.9": p999, "max": max,
            })
        });
        let own = &cell.recorded().variants[index];
        let message = |(message, count): &(Message, u32)| merge(json!(message), json!({ "count": count }));
        json!({
            "name": record.plan.variants[index].name,
            "seconds": cell.shown(index).seconds,
            "invalid": own.faults,
            "proved": own.proofs,
            "identical_to": twins[index].as_ref().map(|twin| &record.plan.variants[twin.earlier].name),
            // A server has hundreds, and they are the same for all of a point's phases.
            "facts": own.facts.as_ref().filter(|_| cell.planned() == &cell.point().phases[0]),
            "changed": own.changed,
            "kernel_log": own.messages.iter().map(message).collect::<Vec<_>>(),
            "metrics": metrics.iter().copied().map(metric).collect::<Vec<_>>(),
            "latencies": latencies.collect::<Vec<_>>(),
        })
    };
    let recorded = cell.recorded();
    let variants: Vec<Json> = (0..recorded.variants.len()).map(variant).collect();
    let Noise { neighbours, steal, pressure: [cpu, io, memory], .. } = surroundings::mean_noise(recorded.noise.iter());
    let disturbed: Vec<u32> =
        recorded.noise.iter().filter(|(_, noise)| noise.disturbed).map(|(round, _)| *round).collect();
    let measured = json!({
        "rounds": recorded.rounds,
        "sliced": recorded.sliced,
        "profile_seconds": recorded.profile_seconds,
        "disturbed": disturbed,
        "noise": { "neighbours": neighbours, "steal": steal, "pressure": { "cpu": cpu, "io": io, "memory": memory } },
        "notes": recorded.notes,
        "variants": variants,
    });
    merge(identify(cell), measured)
}

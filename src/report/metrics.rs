//! What a report says of metrics beside the planned one: their gates and their large changes.

use std::collections::HashSet;

use super::number::{self, counted};
use super::{answer, why};
use crate::analysis::{Cell, Comparison, Gate, Verdict};
use crate::plan::is_same_name;
use crate::record::Record;
use crate::units::spell_percent;

const MOST_NOTABLE: usize = 3;

type Found<'a> = (Cell<'a>, Comparison);

pub fn gate_word(gate: Gate) -> &'static str {
    match gate {
        Gate::Clear => "passed",
        Gate::Across => "open",
        Gate::Beyond => "failed",
    }
}

/// A comparison's ratio and interval in words. A side that is zero has no ratio, so then both values are given.
pub fn size(cell: &Cell, comparison: &Comparison) -> String {
    let label = cell.label(&comparison.metric);
    match comparison.summaries.map(|own| own.mean) {
        [Some(baseline), Some(candidate)] if baseline == 0.0 || candidate == 0.0 => {
            format!("{label} {}", means(comparison))
        }
        _ => {
            let (ratio, interval) = number::ratio(comparison.ratio, comparison.interval);
            format!("{ratio} times the {label} {interval}").trim_end().into()
        }
    }
}

fn means(comparison: &Comparison) -> String {
    comparison.summaries.map(|own| why::amount(own.mean.unwrap_or(f64::NAN), comparison.metric.unit)).join(" → ")
}

/// Names the cell of the first of `count` findings, unless the report has only that cell.
fn place(record: &Record, cell: &Cell, count: usize) -> String {
    match count {
        _ if record.plan.cells() == 1 => String::new(),
        1 => format!(" in {}", why::title(cell)),
        _ => format!(" in {} (and in {})", why::title(cell), counted(count - 1, "other")),
    }
}

/// A sentence for each name that some cell lacks.
pub fn missing(record: &Record) -> Vec<String> {
    let plan = &record.plan;
    let is_measured = |cell: &Cell| (0..plan.variants.len()).any(|variant| cell.counted(variant).trials > 0);
    let sentence = |(index, name): (usize, &str)| {
        if record.lacks_metric(name) {
            return Some(format!("No cell has a metric called {name}."));
        }
        let is_primary = index == 0 && plan.metric.is_some();
        // Each column of a table is a cell, with the same title as the others of its row.
        let having = Cell::all(record).filter(|cell| !is_primary && plan.is_imported() && cell.named(name).is_some());
        let rows: HashSet<String> = having.map(|cell| why::title(&cell)).collect();
        let lacks = |cell: &Cell| is_measured(cell) && cell.named(name).is_none() && !rows.contains(&why::title(cell));
        let lacking: Vec<Cell> = Cell::all(record).filter(lacks).collect();
        let first = lacking.first()?;
        let consequence = match is_primary {
            true if lacking.iter().all(|cell| cell.primary() == first.primary()) => {
                format!("{} decides there", first.primary().name)
            }
            true => "each keeps its own primary metric".into(),
            false => "its gate does not apply there".into(),
        };
        Some(format!("There is no {name}{}, so {consequence}.", place(record, first, lacking.len())))
    };
    plan.metric_names().enumerate().filter_map(sentence).collect()
}

/// A sentence for each gate, the gravest first.
pub fn gates(record: &Record) -> Vec<String> {
    let gates = &record.plan.gates;
    if gates.is_empty() {
        return Vec::new();
    }
    let all: Vec<Found> = Cell::all(record).flat_map(|cell| cell.judged().map(move |own| (cell, own))).collect();
    let named = gates.named.iter().map(|gate| (Some(gate.metric.as_str()), gate.loss));
    let sentence = |(name, loss): (Option<&str>, f64)| {
        let applies = |(_, own): &&Found| name.map_or(own.primary, |name| is_same_name(name, &own.metric.name));
        gate_sentence(record, &Vec::from_iter(all.iter().filter(applies)), loss)
    };
    let mut sentences =
        Vec::from_iter(gates.primary.map(|loss| (None, loss)).into_iter().chain(named).filter_map(sentence));
    // A gate on a primary metric that was wrongly named has not passed, whatever took that metric's place.
    if record.plan.metric_names().any(|name| record.lacks_metric(name)) {
        sentences.retain(|(gate, _)| *gate == Gate::Beyond);
    }
    sentences.sort_by_key(|(gate, _)| std::cmp::Reverse(*gate));
    sentences.into_iter().map(|(_, sentence)| sentence).collect()
}

/// The answer of one gate, which tells of the gravest of its comparisons.
fn gate_sentence(record: &Record, gated: &[&Found], loss: f64) -> Option<(Gate, String)> {
    let gravest = gated.iter().map(|(_, own)| own.gate(loss)).max()?;
    let grave = Vec::from_iter(gated.iter().filter(|(_, own)| own.gate(loss) == gravest));
    let (cell, worst) = grave.iter().max_by(|a, b| a.1.log_loss().total_cmp(&b.1.log_loss()))?;
    let is_one_metric = gated.iter().all(|(_, own)| own.metric == worst.metric);
    let metric = if is_one_metric { &worst.metric.name } else { "the primary metrics" };
    let name = &record.plan.variants[worst.candidate].name;
    let place = place(record, cell, grave.len());
    let finding = match gravest {
        Gate::Clear => String::new(),
        _ if worst.verdict == Verdict::Invalid => format!(": the comparison is invalid{place}"),
        Gate::Across if worst.objection.is_some() => format!(": there is no verdict{place}"),
        Gate::Across if worst.awaits_steady_state || worst.unsteady[1].is_some() => {
            format!(": the writes are not yet steady{place}")
        }
        Gate::Across if worst.interval.is_none() || worst.is_unlike => format!("{place}: {}", worst.reasons.join("; ")),
        // The headline has just given this ratio.
        _ if worst.primary && record.plan.family() == 1 => String::new(),
        Gate::Across | Gate::Beyond => format!(": {name} has {}{place}", size(cell, worst)),
    };
    let state = if gravest == Gate::Across { "is open" } else { gate_word(gravest) };
    Some((gravest, format!("The gate of {} on {metric} {state}{finding}.", spell_percent(loss))))
}

/// A sentence for each of the largest changes in metrics that have no verdict, the losses first.
pub fn notable(record: &Record, is_whole: bool) -> Vec<String> {
    let mut all: Vec<Found> = Vec::new();
    for cell in Cell::all(record) {
        for candidate in (1..record.plan.variants.len()).filter(|candidate| cell.has(*candidate)) {
            all.extend(cell.notable_changes(candidate).into_iter().map(|own| (cell, own)));
        }
    }
    let is_worse = |own: &Comparison| own.verdict == Verdict::Worse;
    all.sort_by(|(_, a), (_, b)| is_worse(b).cmp(&is_worse(a)).then(b.log_loss().abs().total_cmp(&a.log_loss().abs())));
    let mut sentences = Vec::new();
    while let Some((cell, first)) = all.first().cloned().filter(|_| is_whole || sentences.len() < MOST_NOTABLE) {
        let before = all.len();
        all.retain(|(_, own)| {
            (own.candidate, &own.metric, own.verdict) != (first.candidate, &first.metric, first.verdict)
        });
        let name = &record.plan.variants[first.candidate].name;
        let values =
            if first.ratio.is_some_and(|ratio| ratio > 0.0) { format!(" ({})", means(&first)) } else { String::new() };
        let place = place(record, &cell, before - all.len());
        sentences.push(format!(
            "Also {}: {name} has {}{values}{place}.",
            answer::word(first.verdict),
            size(&cell, &first)
        ));
    }
    if let Some(last) = sentences.last_mut().filter(|_| !all.is_empty()) {
        *last += &format!(" --all gives {} more.", all.len());
    }
    sentences
}

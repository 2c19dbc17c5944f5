//! The report as JSON, in base units, with `null` for whatever is not known.
//!
//! The types here are the documented output: their fields have its names and its order. They hold only plain values and
//! each other, so that a change to one of abperf's own types cannot change what a script reads.

mod cell;
mod comparison;
mod parts;
mod timeline;
mod why;

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

pub use comparison::lone_metrics;
pub use parts::{DifferenceJson, MetricJson, Params};
pub use timeline::TimelineJson;

use self::cell::CellJson;
use self::comparison::ComparisonJson;
use crate::analysis::{self, CONFIDENCE, Cell, Twin, VariantPair};
use crate::record::{Ending, Record, Remark};

#[derive(Serialize)]
pub struct ReportJson<'a> {
    comparisons: Vec<ComparisonJson<'a>>,
    differences: Vec<DifferenceJson>,
    overall: Vec<OverallJson<'a>>,
    interleaved: bool,
    remarks: Vec<RemarkJson<'a>>,
    cells: Vec<CellJson<'a>>,
    confidence: f64,
    margin: f64,
    seed: Option<u64>,
    ending: Option<&'static str>,
    error: Option<&'a str>,
    file: Option<&'a str>,
    facts: BTreeMap<&'a String, &'a String>,
}

#[derive(Serialize)]
struct OverallJson<'a> {
    baseline: &'a str,
    candidate: &'a str,
    geometric_mean: Option<f64>,
    cells: usize,
}

#[derive(Serialize)]
struct RemarkJson<'a> {
    kind: &'static str,
    text: &'a str,
}

pub fn render(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}

/// Every comparison, the primary ones first.
pub fn comparisons(record: &Record) -> Vec<ComparisonJson<'_>> {
    comparison::all(record, &twins(record))
}

/// For each point, each variant's twin. Finding them compares every fact, so a report does it only once.
fn twins(record: &Record) -> Vec<Vec<Option<Twin<'_>>>> {
    (0..record.points.len()).map(|point| analysis::twins(record, point)).collect()
}

impl<'a> ReportJson<'a> {
    pub fn new(record: &'a Record, saved_in: Option<&'a str>) -> Self {
        let names: Vec<&str> = record.plan.variants.iter().map(|variant| variant.name.as_str()).collect();
        let twins = twins(record);
        let overall = |pair: &VariantPair| {
            let (geometric_mean, cells) = pair.overall().unzip();
            OverallJson {
                baseline: names[pair.baseline],
                candidate: names[pair.candidate],
                geometric_mean,
                cells: cells.unwrap_or(0),
            }
        };
        Self {
            comparisons: comparison::all(record, &twins),
            differences: DifferenceJson::all(&analysis::differences(record), &names),
            overall: VariantPair::all(record).iter().map(overall).collect(),
            interleaved: !record.plan.is_imported(),
            remarks: record.remarks.iter().map(|(kind, text)| RemarkJson { kind: remark_word(*kind), text }).collect(),
            cells: Cell::all(record).map(|cell| CellJson::new(record, &cell, &twins[cell.index])).collect(),
            confidence: CONFIDENCE,
            margin: record.plan.margin,
            seed: (!record.plan.is_imported()).then_some(record.plan.seed),
            ending: record.ending.as_ref().map(ending_word),
            error: match &record.ending {
                Some(Ending::Failed(reason)) => Some(reason),
                _ => None,
            },
            file: saved_in,
            // The thousand sysctls stay in the results file. A sysctl that differs is among the differences.
            facts: record.facts.iter().filter(|(name, _)| !name.starts_with("sysctl.")).collect(),
        }
    }
}

fn remark_word(remark: Remark) -> &'static str {
    match remark {
        Remark::Excluded => "excluded",
        Remark::Unreadable => "unreadable",
        Remark::OneSide => "one_side",
        Remark::Note => "note",
    }
}

fn ending_word(ending: &Ending) -> &'static str {
    match ending {
        Ending::Finished => "finished",
        Ending::OutOfTime => "out_of_time",
        Ending::Interrupted => "interrupted",
        Ending::Failed(_) => "failed",
    }
}

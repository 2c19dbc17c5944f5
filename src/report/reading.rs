//! What `abperf read` shows: every value found in another tool's output.

use anyhow::Result;
use serde::Serialize;

use super::document::Align::{Left, Right};
use super::document::{Document, Table};
use super::json::{MetricJson, Params, TimelineJson};
use super::number::{counted, quantity};
use super::{Format, csv, json, markdown, text};
use crate::import::{Reading, Run};
use crate::units::Unit;

const COLUMNS: [&str; 10] =
    ["workload", "phase", "variant", "params", "run", "metric", "unit", "value", "valid", "sample"];

#[derive(Serialize)]
struct ReadingJson<'a> {
    tool: &'a str,
    measurements: Vec<MeasurementJson<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    timelines: Vec<RunTimelineJson<'a>>,
    failures: &'a [String],
    notes: &'a [String],
}

/// The cell and the variant that a run belongs to.
#[derive(Serialize)]
struct RunPlaceJson<'a> {
    workload: &'a str,
    phase: Option<&'a str>,
    variant: Option<&'a str>,
    params: Params,
}

impl<'a> RunPlaceJson<'a> {
    fn new(run: &'a Run) -> Self {
        Self {
            workload: &run.workload,
            phase: run.phase.as_deref(),
            variant: run.variant.as_deref(),
            params: Params::new(run.keys().iter()),
        }
    }
}

#[derive(Serialize)]
struct RunTimelineJson<'a> {
    #[serde(flatten)]
    place: RunPlaceJson<'a>,
    #[serde(flatten)]
    timeline: TimelineJson<'a>,
}

#[derive(Serialize)]
struct MeasurementJson<'a> {
    #[serde(flatten)]
    place: RunPlaceJson<'a>,
    run: u32,
    #[serde(flatten)]
    metric: MetricJson<'a>,
    value: f64,
    valid: bool,
    reason: Option<&'a str>,
    sample: bool,
}

pub fn render_reading(reading: &Reading, format: Format) -> Result<String> {
    let measurements = || reading.runs.iter().flat_map(measurements);
    Ok(match format {
        Format::Text => text::render(&document(reading)),
        Format::Mail => super::mail::render(&document(reading)),
        Format::Benchfmt => anyhow::bail!(super::ONLY_FOR_RESULTS),
        Format::Markdown => markdown::render(&document(reading)),
        Format::Html => super::html::render(&document(reading)),
        Format::Csv => csv::table(&COLUMNS, measurements())?,
        Format::Json => json::render(&ReadingJson {
            tool: &reading.tool,
            measurements: measurements().collect(),
            timelines: reading.runs.iter().filter_map(timeline).collect(),
            failures: &reading.failures,
            notes: &reading.notes,
        })?,
    })
}

fn measurements(run: &Run) -> impl Iterator<Item = MeasurementJson<'_>> {
    let values = run.values.iter().map(|value| (value, true)).chain(run.extras.iter().map(|value| (value, false)));
    values.map(|((metric, value), sample)| MeasurementJson {
        place: RunPlaceJson::new(run),
        run: run.number,
        metric: MetricJson::new(metric),
        value: *value,
        valid: run.invalid.is_none(),
        reason: run.invalid.as_deref(),
        sample,
    })
}

fn timeline(run: &Run) -> Option<RunTimelineJson<'_>> {
    Some(RunTimelineJson {
        place: RunPlaceJson::new(run),
        timeline: TimelineJson::new(run.number, run.timeline.as_ref()?),
    })
}

fn title(run: &Run) -> String {
    [Some(&run.workload), run.phase.as_ref()].into_iter().flatten().cloned().collect::<Vec<_>>().join(" ")
}

fn document(reading: &Reading) -> Document {
    let mut table = Table::new([("cell", Left), ("variant", Left), ("run", Right), ("metric", Left), ("value", Right)]);
    let mut notes: Vec<(&str, String)> = Vec::new();
    let mut seen = std::collections::HashSet::new();
    for run in &reading.runs {
        let mut start = [title(run), run.variant.clone().unwrap_or_default(), run.number.to_string()];
        for (metric, value) in run.values.iter().chain(&run.extras) {
            let value = [metric.name.clone(), quantity(Some(*value), metric.unit)];
            table.rows.push(std::mem::take(&mut start).into_iter().chain(value).collect());
        }
        if let Some(timeline) = &run.timeline {
            let interval = quantity(Some(timeline.interval), Unit::Seconds);
            let value = ["timeline".into(), format!("{} of {interval}", counted(timeline.slots.len(), "interval"))];
            table.rows.push(start.into_iter().chain(value).collect());
        }
        notes.extend(run.invalid.as_ref().map(|why| ("Invalid", format!("{}, run {}: {why}", title(run), run.number))));
        if !run.params.is_empty() && seen.insert((title(run), &run.params)) {
            notes.push(("Parameters", format!("{}, from run {}: {}", title(run), run.number, run.keys())));
        }
    }
    notes.sort_by_key(|(label, _)| *label);
    notes.extend(reading.failures.iter().map(|why| ("Failed", why.clone())));
    notes.extend(reading.notes.iter().map(|note| ("Note", note.clone())));

    let runs = reading.runs.iter().map(|run| run.number as usize).max().unwrap_or(0);
    let flaw = if reading.has_failure() { ", not all of it valid" } else { "" };
    let answer = vec![format!("{}: {}{flaw}.", reading.tool, counted(runs, "run"))];
    let tables = if table.rows.is_empty() { Vec::new() } else { vec![table.compact()] };
    Document { answer, tables, notes, ..Document::default() }
}

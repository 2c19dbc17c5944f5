//! What `--dry-run` shows: the cells, and the time to expect.

use anyhow::Result;
use serde::Serialize;

use super::document::Align::Left;
use super::document::{Document, Table};
use super::json::Params;
use super::number::{counted, rough_time};
use super::{Format, csv, json, markdown, text};
use crate::plan::{Phase, Plan};
use crate::runner::Forecast;
use crate::units::Role;

const AGEING: &str = "writes are aged until the work that they put off comes due, and then measured over whole cycles, \
    so their trials may take longer; steady=false judges the first burst";

#[derive(Serialize)]
struct PlanJson<'a> {
    variants: Vec<&'a str>,
    cells: Vec<PlannedCellJson<'a>>,
    least_seconds: f64,
    most_seconds: Option<f64>,
}

#[derive(Serialize)]
struct PlannedCellJson<'a> {
    workload: &'a str,
    phase: Option<&'a str>,
    params: Params,
    metric: &'a str,
    sliced: bool,
}

pub fn render_plan(plan: &Plan, forecast: &Forecast, format: Format) -> Result<String> {
    let cells = || {
        cells(plan).map(|(index, phase)| {
            let point = &plan.points[index];
            PlannedCellJson {
                workload: &point.workload,
                phase: Some(phase.name.as_str()).filter(|name| !name.is_empty()),
                params: Params::of_cell(point, phase),
                metric: plan.metric.as_ref().unwrap_or(&phase.primary.name),
                sliced: forecast.sliced[index],
            }
        })
    };
    Ok(match format {
        Format::Text => text::render(&document(plan, forecast)),
        Format::Mail => super::mail::render(&document(plan, forecast)),
        Format::Benchfmt => anyhow::bail!(super::ONLY_FOR_RESULTS),
        Format::Markdown => markdown::render(&document(plan, forecast)),
        Format::Html => super::html::render(&document(plan, forecast)),
        Format::Csv => csv::table(&["workload", "phase", "params", "metric", "sliced"], cells())?,
        Format::Json => json::render(&PlanJson {
            variants: plan.variants.iter().map(|variant| variant.name.as_str()).collect(),
            cells: cells().collect(),
            least_seconds: forecast.least.as_secs_f64(),
            most_seconds: forecast.allowance.map(|allowance| allowance.as_secs_f64()),
        })?,
    })
}

fn cells(plan: &Plan) -> impl Iterator<Item = (usize, &Phase)> {
    let points = plan.points.iter().enumerate();
    points.flat_map(|(index, point)| point.phases.iter().map(move |phase| (index, phase)))
}

fn document(plan: &Plan, forecast: &Forecast) -> Document {
    let least = rough_time(forecast.least.as_secs_f64());
    let time = match forecast.allowance.map(|allowance| rough_time(allowance.as_secs_f64())) {
        Some(most) if plan.rounds.is_some() => format!("about {least}, and at most {most}"),
        Some(most) => format!("about {least} for clear differences, {most} at most"),
        None => format!("about {least}"),
    };
    let mut table = Table::new(["cell", "primary metric", "method"].map(|title| (title, Left)));
    for (index, phase) in cells(plan) {
        let point = &plan.points[index];
        let name = [point.workload.as_str(), &phase.name, &point.label].into_iter().filter(|part| !part.is_empty());
        let method = match &forecast.reasons[index] {
            _ if forecast.sliced[index] => "slices".into(),
            Some(why) => format!("whole trials: {why}"),
            None => "whole trials".into(),
        };
        let metric = plan.metric.as_ref().unwrap_or(&phase.primary.name);
        let may_be_tool = plan.metric.is_none() && phase.primary.has_role(&Role::WallTime);
        let metric = if may_be_tool { format!("{metric}, or a known tool's results") } else { metric.clone() };
        table.rows.push(vec![name.collect::<Vec<_>>().join(" "), metric, method]);
    }
    let variants = plan.variants.iter().map(|variant| match variant.keys.to_string() {
        keys if keys.is_empty() || keys == variant.name => variant.name.clone(),
        keys => format!("{}: {keys}", variant.name),
    });
    let size = format!("{} and {}", counted(plan.cells(), "cell"), counted(plan.variants.len(), "variant"));
    let mut notes: Vec<_> = variants.map(|variant| ("Variants", variant)).collect();
    if plan.metric_names().next().is_some() {
        notes.push((
            "Metrics",
            "their names are checked after the first round, once the cells have shown theirs".into(),
        ));
    }
    if forecast.ages_writes {
        notes.push(("Steady", AGEING.into()));
    }
    Document {
        command: None,
        why: Vec::new(),
        answer: vec![format!("{size}. Expected time: {time}.")],
        basis: "Loading data, syncing it and running long commands come on top. Nothing was run.".into(),
        tables: vec![table],
        notes,
        details: Vec::new(),
    }
}

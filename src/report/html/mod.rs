//! A report as one page that needs nothing else. The templates escape every value, so text stays text.

mod cell;
mod flame;
mod over_time;
mod overview;
mod plot;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::document::{Align, Document, Table};
use super::printable;
use super::surroundings;
use crate::analysis::{self, Cell};
use crate::record::Record;

/// This policy forbids the browser to fetch anything, whatever text has got into the page.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";
/// If a report has more cells than this, the cells start folded, so that the browser need not lay them out.
const MOST_OPEN: usize = 4;
/// Only this many cells get plots over time, which would otherwise be most of a large page.
const MOST_OVER_TIME: usize = 48;

fn table(table: &Table) -> Markup {
    let class = |column: usize| (table.columns[column].1 == Align::Right).then_some("number");
    html! {
        div.scroll { table {
            thead { tr { @for (column, title) in table.header().iter().enumerate() { th class=[class(column)] { (printable(title)) } } } }
            @for row in &table.rows { tr { @for (column, cell) in row.iter().enumerate() { td class=[class(column)] { (printable(cell)) } } } }
        } }
    }
}

fn notes(notes: &[(&str, String)]) -> Markup {
    html! {
        dl { @for alike in notes.chunk_by(|a, b| a.0 == b.0) {
            dt { (alike[0].0) }
            dd { @for (_, text) in alike { div { (printable(text)) } } }
        } }
    }
}

fn page(document: &Document, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { (document.answer.first().map_or("abperf".into(), |answer| printable(answer))) }
                style { (PreEscaped(include_str!("page.css"))) }
                style #plots { (PreEscaped(include_str!("plots.css"))) }
            }
            body {
                header {
                    @for (index, answer) in document.answer.iter().enumerate() {
                        @if index == 0 { h1 { (printable(answer)) } } @else { p.answer { (printable(answer)) } }
                    }
                    p.quiet { (printable(&document.basis)) }
                }
                main { (body) }
                footer.quiet { "abperf " (env!("CARGO_PKG_VERSION")) }
                script { (PreEscaped(include_str!("save.js"))) }
            }
        }
    };
    page.into_string() + "\n"
}

/// Renders a document that has no measurements to plot.
pub fn render(document: &Document) -> String {
    page(
        document,
        html! { @for own in document.tables.iter().chain(&document.details) { (table(own)) } (notes(&document.notes)) },
    )
}

fn differences(record: &Record) -> Option<Table> {
    let names = record.plan.variants.iter().map(|variant| (variant.name.as_str(), Align::Left));
    let mut table = Table::new([("fact", Align::Left), ("intended", Align::Left)].into_iter().chain(names));
    for difference in analysis::differences(record).iter().filter(|difference| !difference.is_obvious) {
        let values = surroundings::distinctive(difference).into_iter().map(|value| value.unwrap_or("none".into()));
        table.rows.push(
            [difference.fact.clone(), if difference.intended { "yes" } else { "NO" }.into()]
                .into_iter()
                .chain(values)
                .collect(),
        );
    }
    (!table.rows.is_empty()).then_some(table)
}

pub fn render_report(record: &Record, document: &Document) -> String {
    let cells: Vec<Cell> = Cell::all(record).collect();
    let (grave, others): (Vec<_>, Vec<_>) = document
        .notes
        .iter()
        .cloned()
        .partition(|(label, _)| ["Invalid", "Excluded", "Unreadable", "Stopped"].contains(label));
    let plotted: Vec<usize> = (0..cells.len()).filter(|at| over_time::is_worth_plotting(record, &cells[*at])).collect();
    let is_plotted = |at: usize| plotted.iter().take(MOST_OVER_TIME).any(|own| *own == at);
    let body = html! {
        @if !grave.is_empty() { div.warning { (notes(&grave)) } }
        (overview::ratios(record, &cells))
        @for own in &document.tables { (table(own)) }
        @if !document.why.is_empty() { h2 { "Why" } @for group in &document.why { (notes(group)) } }
        @let trends = overview::trends(record, &cells);
        @if !trends.is_empty() { h2 { "Trend" } div.plots { @for trend in trends { (trend) } } }
        @let sweeps = overview::sweeps(record, &cells);
        @if !sweeps.is_empty() { h2 { "Sweeps" } div.plots { @for sweep in sweeps { (sweep) } } }
        @if let Some(facts) = differences(record) { h2 { "Facts that differ" } (table(&facts)) }
        h2 { "Cells" }
        @if plotted.len() > MOST_OVER_TIME {
            p.quiet { "Only the first " (MOST_OVER_TIME) " cells are plotted over time. The JSON report has every timeline." }
        }
        @for (at, own) in cells.iter().enumerate() {
            @let over_time = if is_plotted(at) { over_time::render(record, own) } else { Markup::default() };
            (cell::render(record, own, over_time, cells.len() <= MOST_OPEN))
        }
        @if !document.details.is_empty() {
            h2 { "Latencies and other metrics" }
            details open[cells.len() <= MOST_OPEN] { summary { "Tables" } @for own in &document.details { (table(own)) } }
        }
        @if !others.is_empty() { h2 { "Notes" } (notes(&others)) }
        @if let Some(origin) = &record.plan.origin {
            h2 { "To repeat it" }
            pre { (printable(&origin.command())) }
            @if let Some(file) = &origin.file { pre { @for line in file.lines() { (printable(line)) "\n" } } }
        }
    };
    page(document, body)
}

//! Puts results, and plans, into text, Markdown, JSON, CSV and HTML.

mod answer;
mod bisection;
mod csv;
mod document;
mod estimates;
mod grid;
mod group;
mod html;
mod json;
mod markdown;
mod metrics;
mod notes;
mod number;
mod plan;
mod reading;
mod snapshot;
mod sparklines;
mod steady;
mod surroundings;
mod tables;
#[cfg(test)]
mod tests;
mod text;
#[cfg(test)]
mod timeline_tests;
mod watch;
mod why;

use anyhow::Result;

pub use answer::progress;
pub use bisection::render_finding;
pub use estimates::render_estimates;
pub use number::rough_time;
pub use plan::render_plan;
pub use reading::render_reading;
pub use snapshot::{render_snapshot, render_snapshots, snapshot_json};
pub use text::{printable, wrap};
pub use watch::{NicstatForm, NicstatPrinter, SampleSpan, SpanKind, TablePrinter, json_lines};

use self::document::Document;
use crate::record::Record;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Markdown,
    Json,
    Csv,
    Html,
}

impl Format {
    /// Whether a report in this format says where its results are saved.
    pub fn names_file(self) -> bool {
        matches!(self, Self::Text | Self::Markdown | Self::Json)
    }
}

/// The report on `record`. `saved_in` names its results file, for a run that has just written it.
pub fn render(record: &Record, format: Format, saved_in: Option<&str>) -> Result<String> {
    render_with(record, format, saved_in, false)
}

/// With `all`, the report has even the tables that are too long to read.
pub fn render_with(record: &Record, format: Format, saved_in: Option<&str>, all: bool) -> Result<String> {
    let document = || document_of(record, format, saved_in, all);
    Ok(match format {
        Format::Text => text::render(&document()),
        Format::Markdown => markdown::render(&document()),
        Format::Json => json::render(&json::ReportJson::new(record, saved_in))?,
        Format::Csv => csv::render(record)?,
        Format::Html => html::render_report(record, &document()),
    })
}

fn document_of(record: &Record, format: Format, saved_in: Option<&str>, all: bool) -> Document {
    let (details, is_cut) = tables::details(record, all || format == Format::Html);
    let (why, is_brief) = why::explanations(record, all);
    let (sparklines, lacks_some) =
        if format == Format::Html { Default::default() } else { sparklines::tables(record, all) };
    Document {
        answer: [
            answer::headlines(record),
            metrics::missing(record),
            notes::objections(record),
            metrics::gates(record),
            metrics::notable(record),
            notes::twins(record),
        ]
        .concat(),
        basis: answer::basis(record),
        tables: tables::verdicts(record),
        notes: notes::notes(record, saved_in, is_cut || lacks_some || is_brief && format != Format::Html),
        why,
        details: sparklines.into_iter().chain(details).collect(),
    }
}

//! Puts results, and plans, into each format.

mod answer;
mod benchfmt;
mod bisection;
mod csv;
mod document;
mod estimates;
pub mod experiment_file;
mod grid;
mod group;
mod html;
mod isolation;
mod json;
mod mail;
mod markdown;
mod metrics;
mod notes;
mod number;
mod plan;
mod ranking;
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
pub use isolation::render_isolation;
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
    Mail,
    Benchfmt,
}

const ONLY_FOR_RESULTS: &str = "--format benchfmt is only for the results of an experiment";

impl Format {
    /// Whether a report in this format says where its results are saved.
    pub fn names_file(self) -> bool {
        matches!(self, Self::Text | Self::Markdown | Self::Json)
    }
}

#[cfg(test)]
pub fn render(record: &Record, format: Format, saved_in: Option<&str>) -> Result<String> {
    render_with(record, format, saved_in, false)
}

/// The report on `record`. `saved_in` names its results file, for a run that has just written it. With `all`, the report
/// hides nothing.
pub fn render_with(record: &Record, format: Format, saved_in: Option<&str>, all: bool) -> Result<String> {
    let document = || document_of(record, format, saved_in, all);
    Ok(match format {
        Format::Text => text::render(&document()),
        Format::Markdown => markdown::render(&document()),
        Format::Json => json::render(&json::ReportJson::new(record, saved_in))?,
        Format::Csv => csv::render(record)?,
        Format::Html => html::render_report(record, &document()),
        Format::Mail => mail::render(&mail::with_setting(record, document())),
        Format::Benchfmt => benchfmt::render(record),
    })
}

fn document_of(record: &Record, format: Format, saved_in: Option<&str>, all: bool) -> Document {
    let is_page = format == Format::Html;
    let sparklines = if is_page || format == Format::Mail { Vec::new() } else { sparklines::tables(record, all) };
    let details = if all || is_page { tables::details(record, all) } else { Vec::new() };
    Document {
        answer: [
            answer::headlines(record),
            metrics::missing(record),
            notes::objections(record, all),
            metrics::gates(record),
            metrics::notable(record, all),
            notes::twins(record, all),
        ]
        .concat(),
        basis: answer::basis(record),
        tables: tables::verdicts(record),
        notes: notes::notes(record, saved_in, all || is_page),
        why: why::explanations(record, all),
        details: sparklines.into_iter().chain(details).collect(),
        command: None,
    }
}

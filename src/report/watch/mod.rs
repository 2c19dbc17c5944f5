//! What `abperf watch` prints: tables, nicstat's forms, or JSON lines.

mod columns;
mod nicstat;
mod probes;

use std::fmt::Write;

use serde_json::json;

pub use self::nicstat::Nicstat;

use self::columns::{Column, Show};
use crate::observe::Row;

/// A header is repeated after this many lines.
const PAGE: usize = 20;

/// The rows of one interval, or of them all.
pub struct Span<'a> {
    pub rows: &'a [Row],
    pub end: jiff::Timestamp,
    pub seconds: f64,
    pub is_total: bool,
}

pub enum Style {
    Json,
    /// With `true`, CPU time is in seconds and not a share of the machine.
    Table(bool),
    Nicstat(Nicstat),
}

pub struct Printer {
    style: Style,
    zone: jiff::tz::TimeZone,
    /// The last header, and the lines since it.
    header: String,
    lines: usize,
}

impl Printer {
    pub fn new(style: Style) -> Self {
        Self { style, zone: jiff::tz::TimeZone::system(), header: String::new(), lines: 0 }
    }

    pub fn render(&mut self, span: &Span) -> String {
        let (time, mut text) = (self.zone.to_datetime(span.end).time(), String::new());
        let clock = format!("{:02}:{:02}:{:02}", time.hour(), time.minute(), time.second());
        match &mut self.style {
            Style::Json => {
                span.rows.iter().filter(|row| !is_nothing(row)).for_each(|row| json_line(row, span, &mut text))
            }
            Style::Nicstat(nicstat) => nicstat.render(span, &clock, &mut text),
            &mut Style::Table(in_seconds) => {
                if span.is_total {
                    let _ = writeln!(text, "\nIn all, over {:.1} s:", span.seconds);
                    self.header.clear();
                }
                for rows in span
                    .rows
                    .chunk_by(|a, b| columns::of(a, in_seconds).as_ptr() == columns::of(b, in_seconds).as_ptr())
                {
                    self.table(
                        columns::of(&rows[0], in_seconds),
                        rows,
                        span,
                        if span.is_total { "" } else { &clock },
                        &mut text,
                    );
                }
                text += &probes::closing(span);
            }
        }
        text
    }

    fn table(&mut self, columns: &[Column], rows: &[Row], span: &Span, clock: &str, text: &mut String) {
        let rows = probes::unfold(rows, span.is_total);
        if columns.is_empty() || rows.is_empty() {
            return;
        }
        let mut lines = vec![columns.iter().map(|column| column.title.to_owned()).collect::<Vec<_>>()];
        lines.extend(rows.iter().map(|row| columns.iter().map(|column| column.show(row, span.seconds)).collect()));
        let width = |index: usize| {
            lines.iter().map(|line| textwrap::core::display_width(&line[index])).fold(columns[index].width, usize::max)
        };
        let widths: Vec<usize> = (0..columns.len()).map(width).collect();
        let lay_out = |start: &str, cells: &[String]| {
            let pad = |((cell, column), width): ((&String, &Column), &usize)| match column.shown {
                Show::Text => format!(" {cell:width$}"),
                _ => format!(" {cell:>width$}"),
            };
            format!("{start:8}{}", cells.iter().zip(columns).zip(&widths).map(pad).collect::<String>())
                .trim_end()
                .to_owned()
                + "\n"
        };
        let header = lay_out("", &lines[0]);
        if header != self.header || self.lines >= PAGE || rows.len() > 1 {
            *text += if self.header.is_empty() { "" } else { "\n" };
            *text += &header;
            (self.header, self.lines) = (header, 0);
        }
        text.extend(lines[1..].iter().map(|cells| lay_out(clock, cells)));
        self.lines += rows.len();
    }
}

fn is_nothing(row: &Row) -> bool {
    row["kind"] == "lost" && row["events"] == 0
}

fn json_line(row: &Row, span: &Span, text: &mut String) {
    let mut line = json!({ "time": span.end.as_millisecond() as f64 / 1e3, "seconds": span.seconds });
    if let Some((line, row)) = line.as_object_mut().zip(row.as_object()) {
        line.extend(span.is_total.then(|| ("total".to_owned(), json!(true))).into_iter().chain(row.clone()));
    }
    let _ = writeln!(text, "{line}");
}

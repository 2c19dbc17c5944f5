//! An observer's tables, histograms and sentences as text.

use std::fmt::Write;

use jiff::tz::TimeZone;
use textwrap::core::display_width;

use super::span::{PAGE, SampleSpan, SpanKind};
use crate::observe::sample::{Bucket, Field, Heading, Notation, Sample, SamplePart};
use crate::report::number::{MISSING, grouped, quantity};
use crate::report::text::{printable, wrap};
use crate::units::Unit;

const LONGEST_BAR: f64 = 40.0;

pub struct TablePrinter {
    zone: TimeZone,
    last_header: String,
    lines_since_header: usize,
}

impl TablePrinter {
    pub fn new() -> Self {
        Self { zone: TimeZone::system(), last_header: String::new(), lines_since_header: 0 }
    }

    pub fn render(&mut self, sample: &dyn Sample, span: &SampleSpan) -> String {
        let is_total = span.kind == SpanKind::Total;
        let mut text = String::new();
        if is_total {
            let _ = writeln!(text, "\nIn all, over {:.1} s:", span.seconds);
            self.last_header.clear();
        }
        let clock = if is_total { String::new() } else { span.clock(&self.zone) };
        for part in sample.parts(is_total) {
            text += &match part {
                SamplePart::Table { headings, lines } => self.table(&headings, &lines, span.seconds, &clock),
                SamplePart::Histogram { title, unit, buckets } => histogram(&title, unit, buckets),
                SamplePart::Remark(sentence) => wrap("", &sentence),
                SamplePart::Paragraph(sentences) => format!("\n{}", wrap("", &sentences)),
            };
        }
        text
    }

    /// A table of one line goes under the last header, if that still fits it.
    fn table(&mut self, headings: &[Heading], lines: &[Vec<Field>], seconds: f64, clock: &str) -> String {
        let mut text = String::new();
        if lines.is_empty() {
            return text;
        }
        let spell_line = |line: &Vec<Field>| {
            line.iter().zip(headings).map(|(field, heading)| spell(field, heading, seconds)).collect()
        };
        let lines: Vec<Vec<String>> = lines.iter().map(spell_line).collect();
        let width = |(index, heading): (usize, &Heading)| {
            let least = heading.least_width.max(display_width(heading.title));
            lines.iter().map(|line| display_width(&line[index])).fold(least, usize::max)
        };
        let widths: Vec<usize> = headings.iter().enumerate().map(width).collect();
        let lay_out = |start: &str, cells: &[String]| {
            let mut line = format!("{start:8}");
            for ((cell, heading), width) in cells.iter().zip(headings).zip(&widths) {
                let _ = match heading.notation {
                    Notation::Text => write!(line, " {cell:width$}"),
                    _ => write!(line, " {cell:>width$}"),
                };
            }
            format!("{}\n", line.trim_end())
        };
        let titles: Vec<String> = headings.iter().map(|heading| heading.title.into()).collect();
        let header = lay_out("", &titles);
        if header != self.last_header || self.lines_since_header >= PAGE || lines.len() > 1 {
            if !self.last_header.is_empty() {
                text.push('\n');
            }
            text += &header;
            self.last_header = header;
            self.lines_since_header = 0;
        }
        text.extend(lines.iter().map(|cells| lay_out(clock, cells)));
        self.lines_since_header += lines.len();
        text
    }
}

fn spell(field: &Field, heading: &Heading, seconds: f64) -> String {
    let amount = match field {
        Field::Unknown => return MISSING.into(),
        Field::Text(text) => return printable(text),
        Field::Number(number) => number / heading.scale.size(),
    };
    let value = if heading.is_rate { amount / seconds } else { amount };
    match heading.notation {
        Notation::Text => value.to_string(),
        Notation::Decimals(decimals) => format!("{value:.decimals$}"),
        Notation::FourDigits => four_digits(value),
        Notation::Time => quantity(Some(value), Unit::Seconds),
    }
}

fn four_digits(value: f64) -> String {
    let decimals = if value > 0.0 { 3.0 - (value * 1.00005).log10().floor() } else { 3.0 };
    format!("{value:.*}", decimals.clamp(0.0, 9.0) as usize)
}

fn histogram(title: &str, unit: Unit, buckets: &[Bucket]) -> String {
    let Some(most) = buckets.iter().map(|bucket| bucket.count).max() else { return String::new() };
    let limit = |value: f64| if unit == Unit::Plain { grouped(value as u64) } else { quantity(Some(value), unit) };
    let mut text = format!("\n{}\n", printable(title));
    for &Bucket { from, to, count } in buckets {
        let bar = "#".repeat((count as f64 / most as f64 * LONGEST_BAR).round() as usize);
        text += format!("  {:>8} to < {:<8} {:>11}  {bar}", limit(from), limit(to), grouped(count)).trim_end();
        text.push('\n');
    }
    text
}

#[cfg(test)]
mod tests {
    use serde::Serialize;

    use super::*;
    use crate::observe::sample::{Column, Scale, Tabular};
    use crate::report::json_lines;

    #[derive(Serialize)]
    #[serde(tag = "kind", rename = "pipe")]
    struct PipeRow {
        name: &'static str,
        bytes: u64,
        wait: Option<f64>,
    }

    impl Tabular for PipeRow {
        const COLUMNS: &[Column<Self>] = &[
            Column::text("name", |row: &Self| row.name.into()),
            Column::rate("KB/s", Scale::Kib, |row: &Self| row.bytes.into()).width(6).decimals(1),
            Column::time("wait", |row: &Self| row.wait.into()),
        ];
    }

    #[test]
    fn a_declared_row_is_scaled_in_a_table_and_not_in_json() {
        let sample = vec![
            PipeRow { name: "a\n", bytes: 3072, wait: Some(0.002) },
            PipeRow { name: "longer", bytes: 0, wait: None },
        ];
        let span = SampleSpan { kind: SpanKind::Total, seconds: 2.0, end: jiff::Timestamp::UNIX_EPOCH };
        let expected = r"
In all, over 2.0 s:
         name     KB/s     wait
         a\n       1.5  2.00 ms
         longer    0.0        -
";
        assert_eq!(TablePrinter::new().render(&sample, &span), expected);
        assert_eq!(
            json_lines(&sample.rows(), &span).unwrap().lines().next().unwrap(),
            r#"{"time":0.0,"seconds":2.0,"total":true,"kind":"pipe","name":"a\n","bytes":3072,"wait":0.002}"#
        );
    }
}

//! What an observer says of a span of time: its rows, and the tables and sentences that show them.
//!
//! A row is a struct whose serde tag is `kind`. Its amounts are of the whole span and in base units, and an amount
//! that cannot be known is `None`. This module only describes; `report::watch` formats.

use serde::Serialize;

use crate::units::Unit;

/// Of processes, files and sources, an interval shows the largest so many, and the totals twice that.
const MOST_ROWS: usize = 10;

pub trait Sample {
    /// Every row, in the order of the lines of JSON.
    fn rows(&self) -> Vec<&dyn Row>;

    /// What the text shows, for one interval or for the totals.
    fn parts(&self, is_total: bool) -> Vec<SamplePart<'_>>;
}

/// Any row that serde can write.
pub trait Row {
    fn to_json(&self) -> serde_json::Result<serde_json::Value>;
}

impl<R: Serialize> Row for R {
    fn to_json(&self) -> serde_json::Result<serde_json::Value> {
        serde_json::to_value(self)
    }
}

pub fn each_row<'a, R: Row + 'a>(rows: impl IntoIterator<Item = &'a R>) -> impl Iterator<Item = &'a dyn Row> {
    rows.into_iter().map(|row| row as &dyn Row)
}

/// The rows that a table has room for, where the largest come first.
pub fn largest<R>(rows: &[R], is_total: bool) -> &[R] {
    let most = if is_total { 2 * MOST_ROWS } else { MOST_ROWS };
    &rows[..rows.len().min(most)]
}

/// A row that is one line of a table. A `Vec` of such rows is a whole [`Sample`].
pub trait Tabular: Sized + 'static {
    const COLUMNS: &[Column<Self>];
}

impl<R: Tabular + Row> Sample for Vec<R> {
    fn rows(&self) -> Vec<&dyn Row> {
        each_row(self).collect()
    }

    fn parts(&self, _is_total: bool) -> Vec<SamplePart<'_>> {
        vec![SamplePart::table(R::COLUMNS, self)]
    }
}

pub enum SamplePart<'a> {
    Table {
        headings: Vec<Heading>,
        lines: Vec<Vec<Field>>,
    },
    Histogram {
        title: String,
        unit: Unit,
        buckets: &'a [Bucket],
    },
    /// A sentence directly under the part before it.
    Remark(String),
    /// Sentences after a blank line.
    Paragraph(String),
}

impl SamplePart<'_> {
    pub fn table<'r, R: 'r>(columns: &[Column<R>], rows: impl IntoIterator<Item = &'r R>) -> Self {
        let line = |row| columns.iter().map(|column| (column.field)(row)).collect();
        Self::Table {
            headings: columns.iter().map(|column| column.heading).collect(),
            lines: rows.into_iter().map(line).collect(),
        }
    }
}

/// One row's value in one column.
pub enum Field {
    Unknown,
    Text(String),
    Number(f64),
}

impl From<&str> for Field {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<f64> for Field {
    fn from(number: f64) -> Self {
        if number.is_finite() { Self::Number(number) } else { Self::Unknown }
    }
}

impl From<u64> for Field {
    fn from(number: u64) -> Self {
        Self::Number(number as f64)
    }
}

impl From<u32> for Field {
    fn from(number: u32) -> Self {
        Self::Number(number.into())
    }
}

impl<T: Into<Field>> From<Option<T>> for Field {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Unknown, Into::into)
    }
}

/// The unit in which a column shows its numbers.
#[derive(Clone, Copy)]
pub enum Scale {
    /// The row's own unit: a count, or seconds.
    One,
    Kib,
    Percent,
    Milliseconds,
}

impl Scale {
    /// The size of the unit, in the base unit that the row has.
    pub fn size(self) -> f64 {
        match self {
            Self::One => 1.0,
            Self::Kib => 1024.0,
            Self::Percent => 0.01,
            Self::Milliseconds => 1e-3,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Notation {
    Text,
    Decimals(usize),
    /// Four significant digits.
    FourDigits,
    /// A time in whichever unit suits it, with that unit.
    Time,
}

/// A column's title, and how its fields are written.
#[derive(Clone, Copy)]
pub struct Heading {
    pub title: &'static str,
    pub least_width: usize,
    pub scale: Scale,
    /// Whether the row's amount is divided by the seconds of the span.
    pub is_rate: bool,
    pub notation: Notation,
}

pub struct Column<R> {
    heading: Heading,
    field: fn(&R) -> Field,
}

impl<R> Column<R> {
    pub const fn number(title: &'static str, scale: Scale, field: fn(&R) -> Field) -> Self {
        let heading = Heading { title, least_width: 0, scale, is_rate: false, notation: Notation::Decimals(0) };
        Self { heading, field }
    }

    /// An amount for each second.
    pub const fn rate(title: &'static str, scale: Scale, field: fn(&R) -> Field) -> Self {
        let mut column = Self::number(title, scale, field);
        column.heading.is_rate = true;
        column
    }

    pub const fn text(title: &'static str, field: fn(&R) -> Field) -> Self {
        Self::number(title, Scale::One, field).notation(Notation::Text)
    }

    pub const fn time(title: &'static str, field: fn(&R) -> Field) -> Self {
        Self::number(title, Scale::One, field).notation(Notation::Time).width(8)
    }

    /// Sets the least width, so that the column stays in its place from one sample to the next.
    pub const fn width(mut self, least_width: usize) -> Self {
        self.heading.least_width = least_width;
        self
    }

    pub const fn decimals(self, decimals: usize) -> Self {
        self.notation(Notation::Decimals(decimals))
    }

    pub const fn four_digits(self) -> Self {
        self.notation(Notation::FourDigits)
    }

    const fn notation(mut self, notation: Notation) -> Self {
        self.heading.notation = notation;
        self
    }
}

#[derive(Serialize)]
pub struct Distribution {
    pub mean: Option<f64>,
    pub p50: Option<f64>,
    pub p99: Option<f64>,
    pub max: Option<f64>,
    pub buckets: Vec<Bucket>,
}

#[derive(Serialize)]
pub struct Bucket {
    pub from: f64,
    pub to: f64,
    pub count: u64,
}

//! Reads CSV tables, as people and spreadsheets save them. A row is a run of the variant that it names.

mod metrics;
mod numbers;
mod roles;
mod sheet;
mod totals;
mod units;

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};

use self::roles::Roles;
pub use self::roles::{Columns, names_an_amount};
use self::sheet::fold;
pub use self::sheet::{Sheet, SheetRow};
pub use self::totals::is_total;
pub use self::units::Measure;
use super::{Reading, Run};
use crate::units::{Direction, Metric};

/// A note names at most this many lines.
const MOST_LINES: usize = 5;

struct TableReader<'a> {
    sheet: &'a Sheet,
    roles: &'a Roles,
    direction: Option<Direction>,
    /// The first spelling of each name in each column.
    spellings: HashMap<(usize, String), &'a str>,
}

pub fn read(text: &str, columns: &Columns) -> Result<Option<Reading>> {
    let is_header = |names: &[String]| names.len() > 1 && names.iter().any(|name| name == "variant");
    let Some(mut sheet) = Sheet::parse(text, columns.decimal, is_header)? else { return Ok(None) };
    let roles = Roles::of(&sheet, columns)?;
    let mut reading = Reading::of("table");
    if !roles.unused.is_empty() {
        let names = roles::names(&sheet, &roles.unused);
        reading.note(format!("columns that are neither keys nor metrics, and were not used: {names}"));
    }
    let totals = totals::remove(&mut sheet, &roles);
    if !totals.is_empty() {
        reading.note(format!("rows that sum up others were left out ({})", spell_lines(&totals)));
    }
    let mut table =
        TableReader { sheet: &sheet, roles: &roles, direction: columns.direction, spellings: HashMap::new() };
    table.add_runs(&mut reading)?;
    ensure!(!reading.runs.is_empty(), "no row has a number in {}", roles::names(&sheet, &roles.metrics));
    Ok(Some(reading))
}

fn spell_lines(lines: &[usize]) -> String {
    let first: Vec<String> = lines.iter().take(MOST_LINES).map(usize::to_string).collect();
    match lines.len() {
        1 => format!("line {}", first[0]),
        ..=MOST_LINES => format!("lines {}", first.join(", ")),
        all => format!("lines {} and {} more", first.join(", "), all - MOST_LINES),
    }
}

impl<'a> TableReader<'a> {
    fn add_runs(&mut self, reading: &mut Reading) -> Result<()> {
        let header = &self.sheet.header;
        let metrics: Vec<_> =
            self.roles.metrics.iter().map(|at| (*at, metrics::MetricColumn::new(&header[*at]))).collect();
        let mut gaps = vec![Vec::new(); metrics.len()];
        let mut counts = HashMap::new();
        for row in &self.sheet.rows {
            let mut run = self.describe(row)?;
            let count = counts.entry((run.variant.clone(), run.workload.clone(), run.params.clone())).or_insert(0);
            *count += 1;
            run.number = *count;
            for ((column, metric), gaps) in metrics.iter().zip(&mut gaps) {
                match self.value(row, *column, metric)? {
                    Some(value) => reading.runs.push(Run { values: vec![value], ..run.clone() }),
                    None => gaps.push(row.line),
                }
            }
        }
        for ((column, _), lines) in metrics.iter().zip(gaps).filter(|(_, lines)| !lines.is_empty()) {
            let cells = if lines.len() == 1 { "1 cell".into() } else { format!("{} cells", lines.len()) };
            reading.note(format!("{cells} of {} had no number ({})", header[*column], spell_lines(&lines)));
        }
        Ok(())
    }

    /// A row's variant, workload and keys.
    fn describe(&mut self, row: &'a SheetRow) -> Result<Run> {
        for column in [self.roles.variant].into_iter().chain(self.roles.workload) {
            let name = &self.sheet.header[column];
            ensure!(!row.cell(column).is_empty(), "line {}: its {name} is empty; fill in every row", row.line);
        }
        let workload = self.roles.workload.map_or("table", |column| self.name(row, column));
        let mut run = Run::new(workload, None, 0);
        run.variant = Some(self.name(row, self.roles.variant).into());
        for column in &self.roles.keys {
            let name = self.sheet.header[*column].to_lowercase();
            let value = Some(self.key(row, *column));
            if names_an_amount(&name) { run.amount(&name, value) } else { run.param(&name, value) }
        }
        Ok(run)
    }

    fn name(&mut self, row: &'a SheetRow, column: usize) -> &'a str {
        self.spellings.entry((column, fold(row.cell(column)))).or_insert(row.cell(column))
    }

    /// 8 and 8.00 are one value of a key, but the versions 5.1 and 5.10 are two.
    fn key(&mut self, row: &'a SheetRow, column: usize) -> String {
        let cell = row.cell(column);
        let is_plain = !cell.contains('.') || cell.ends_with(".0") || cell.ends_with(".00");
        match self.sheet.notation.read(cell) {
            // Past 2^53, two long identifiers could be one number.
            Ok(Some(number)) if is_plain && number.abs() < 9e15 => number.to_string(),
            _ => self.name(row, column).into(),
        }
    }

    /// Reads a cell, in its base unit. A unit in the cell overrides the row's, which overrides the column's.
    fn value(&self, row: &SheetRow, column: usize, metric: &metrics::MetricColumn) -> Result<Option<(Metric, f64)>> {
        let place = || self.sheet.place(row, column);
        let (digits, own_unit) = numbers::split_unit(row.cell(column));
        let Some(number) = self.sheet.notation.amount(digits).with_context(place)? else { return Ok(None) };
        let is_alone = self.roles.metrics.len() == 1;
        let row_unit = self.roles.unit.map(|column| row.cell(column)).filter(|unit| !numbers::is_missing(unit));
        let row_unit = row_unit.filter(|unit| is_alone || metric.fits(unit));
        let (metric, scale) = metric.describe(own_unit.or(row_unit), self.direction)?;
        ensure!((number * scale).is_finite(), "{}: `{digits}` is too large", place());
        Ok(Some((metric, number * scale)))
    }
}

//! The rows and columns of a CSV file, whatever its delimiter and whatever stands above its header.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};

use super::numbers::{self, DecimalNotation};

/// At most this many title rows may stand above the header.
const MOST_ROWS_ABOVE: usize = 50;
const MOST_COLUMNS: usize = 1000;
/// A row's text is copied into a run for each of its metrics, so its length is limited.
const LONGEST_ROW: usize = 64 << 10;

pub struct Sheet {
    pub header: Vec<String>,
    pub rows: Vec<SheetRow>,
    pub notation: DecimalNotation,
}

pub struct SheetRow {
    pub line: usize,
    cells: Vec<String>,
}

impl SheetRow {
    /// A row may end before its last empty cells.
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }
}

/// Normalises a name, since spreadsheets change letter case and add spaces.
pub fn fold(name: &str) -> String {
    name.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}

pub fn fold_header(name: &str) -> String {
    fold(&name.replace(['_', '-'], " "))
}

/// The rows that are neither empty nor a remark.
fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = SheetRow> {
    let reader =
        csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes());
    let rows = reader.into_records().flatten().map(|record| {
        // The csv crate gives the position at which it began to look, which is before any blank lines.
        let at = record.position().cloned().unwrap_or_else(csv::Position::new);
        let blank = text.as_bytes()[at.byte() as usize..].iter().take_while(|byte| b"\r\n".contains(byte));
        let line = at.line() as usize + blank.filter(|byte| **byte == b'\n').count();
        SheetRow {
            // The csv crate does not count lines that end in a carriage return alone.
            line: line.max(at.record() as usize + 1),
            cells: record.iter().map(|cell| unquoted(cell.trim()).to_owned()).collect(),
        }
    });
    rows.filter(|row| row.cells.iter().any(|cell| !cell.is_empty()) && !is_remark(row))
}

/// A script's comment, or the fence around a table that was copied from Markdown.
fn is_remark(row: &SheetRow) -> bool {
    ["#", "```"].iter().any(|start| row.cell(0).starts_with(start)) && row.cells[1..].iter().all(String::is_empty)
}

/// Removes the quotes that the csv crate leaves on a cell if a space stands before them.
fn unquoted(cell: &str) -> &str {
    cell.strip_prefix('"').and_then(|inner| inner.strip_suffix('"')).unwrap_or(cell)
}

impl Sheet {
    /// The table under the first row whose folded names satisfy `is_header`, if there is such a row.
    pub fn parse(text: &str, decimal: Option<char>, is_header: impl Fn(&[String]) -> bool) -> Result<Option<Self>> {
        for delimiter in [b',', b';', b'\t'] {
            let mut rows = rows(text, delimiter);
            let names = |row: &SheetRow| row.cells.iter().map(|cell| fold_header(cell)).collect::<Vec<_>>();
            if let Some(header) = rows.by_ref().take(MOST_ROWS_ABOVE).find(|row| is_header(&names(row))) {
                ensure!(!text.contains('\u{FFFD}'), "it is not UTF-8; save it as CSV UTF-8");
                return Self::of(header, rows, delimiter, decimal).map(Some);
            }
        }
        Ok(None)
    }

    fn of(
        header: SheetRow,
        below: impl Iterator<Item = SheetRow>,
        delimiter: u8,
        decimal: Option<char>,
    ) -> Result<Self> {
        let header = bounded(header)?.cells;
        ensure!(header.len() <= MOST_COLUMNS, "it has more than the limit of {MOST_COLUMNS} columns");
        let mut names = HashSet::new();
        for name in header.iter().filter(|name| !name.is_empty()) {
            ensure!(names.insert(fold_header(name)), "two columns are named `{}`", fold_header(name));
        }

        let mut rows = Vec::new();
        for row in below.filter(|row| row.cells != header) {
            let row = bounded(row)?;
            // A first column without a name is the row numbers that pandas and R write.
            let is_stray =
                |column: &usize| header.get(*column).is_none_or(String::is_empty) && !row.cell(*column).is_empty();
            if let Some(stray) = (1..row.cells.len()).find(is_stray) {
                bail!(
                    "line {}: `{}` is in a column without a name; if a number has a comma, put it in quotes",
                    row.line,
                    row.cell(stray)
                );
            }
            rows.push(row);
        }
        ensure!(!rows.is_empty(), "the table has no rows");
        let notation = DecimalNotation::of(rows.iter().flat_map(|row| &row.cells), delimiter, decimal);
        Ok(Self { header, rows, notation })
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        let name = fold_header(name);
        self.header.iter().position(|own| fold_header(own) == name)
    }

    /// The cells of a column that hold something.
    pub fn cells(&self, column: usize) -> impl Iterator<Item = &str> {
        self.rows.iter().map(move |row| row.cell(column)).filter(|cell| !numbers::is_missing(cell))
    }

    /// Where a cell is, for a message.
    pub fn place(&self, row: &SheetRow, column: usize) -> String {
        format!("line {}, column {}", row.line, self.header[column])
    }

    /// A cell that is a number and nothing else, unless it is empty.
    pub fn number(&self, row: &SheetRow, column: usize) -> Result<Option<f64>> {
        self.notation.amount(row.cell(column)).with_context(|| self.place(row, column))
    }
}

fn bounded(row: SheetRow) -> Result<SheetRow> {
    let length: usize = row.cells.iter().map(String::len).sum();
    ensure!(length <= LONGEST_ROW, "line {}: its row is longer than the limit of 64 KiB; is a quote open?", row.line);
    Ok(row)
}

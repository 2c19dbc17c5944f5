//! Finds the rows that sum up other rows, and so are not runs. A variant may really be called `max` or `total`, so a
//! label alone does not decide.

use std::collections::HashMap;

use super::roles::Roles;
use super::sheet::{Sheet, SheetRow, fold};

const TOTALS: &[&str] = &["total", "totals", "grand total", "subtotal"];
const STATISTICS: &[&str] = &[
    "sum",
    "average",
    "avg",
    "mean",
    "geomean",
    "geometric mean",
    "median",
    "min",
    "minimum",
    "max",
    "maximum",
    "stddev",
    "stdev",
    "std",
    "sd",
    "count",
    "overall",
];

pub fn is_total(cell: &str) -> bool {
    TOTALS.contains(&fold(cell.trim_end_matches(':')).as_str())
}

/// The word of a label such as `Total:`, or of `old Average`, as a spreadsheet heads a subtotal.
fn label(cell: &str) -> Option<&'static str> {
    let name = fold(cell.trim_end_matches(':'));
    let ends_in = |word: &&str| name.strip_suffix(word).is_some_and(|rest| rest.is_empty() || rest.ends_with(' '));
    TOTALS.iter().chain(STATISTICS).copied().find(ends_in)
}

/// The count, sum and range of the first metric over some rows.
#[derive(Clone, Copy, Default)]
struct RowStatistics {
    count: f64,
    sum: f64,
    range: Option<(f64, f64)>,
}

impl RowStatistics {
    fn add(&mut self, value: f64) {
        self.count += 1.0;
        self.sum += value;
        self.range = Some(self.range.map_or((value, value), |(min, max)| (min.min(value), max.max(value))));
    }

    /// Whether `value` is the statistic that `label` names, to the three digits that a sheet may show.
    fn gives(&self, label: &str, value: f64) -> bool {
        let Some((min, max)) = self.range.filter(|_| self.count > 1.0) else { return false };
        let is_near = |statistic: f64| (statistic - value).abs() <= 0.005 * value.abs();
        match label {
            "average" | "avg" | "mean" => is_near(self.sum / self.count),
            "min" | "minimum" => value == min,
            "max" | "maximum" => value == max,
            _ => is_near(self.sum),
        }
    }
}

/// Removes the rows that sum up others, and returns their line numbers.
pub fn remove(sheet: &mut Sheet, roles: &Roles) -> Vec<usize> {
    let variant = |row: &SheetRow| fold(row.cell(roles.variant));
    let mut rows_of: HashMap<String, usize> = HashMap::new();
    for row in &sheet.rows {
        *rows_of.entry(variant(row)).or_default() += 1;
    }
    let plain = rows_of.iter().filter(|(name, _)| !name.is_empty() && label(name).is_none());
    let plain: Vec<usize> = plain.map(|(_, rows)| *rows).collect();
    let fewest = plain.iter().copied().min().unwrap_or(0);
    let keys: Vec<usize> = roles.workload.iter().chain(&roles.keys).copied().collect();

    // A variant called `max` may have one row that happens to match the rows above it, so all its rows must match.
    let mut agreeing: HashMap<String, usize> = HashMap::new();
    let mut certain = Vec::new();
    let mut all = RowStatistics::default();
    let mut group = RowStatistics::default();
    let mut is_group_closed = false;
    let mut cells: HashMap<Vec<String>, RowStatistics> = HashMap::new();
    let mut previous = None;
    for row in &sheet.rows {
        let value = sheet.number(row, roles.metrics[0]).ok().flatten();
        let label_in = |columns: &[usize]| columns.iter().find_map(|column| label(row.cell(*column)));
        let place: Vec<String> = keys.iter().map(|column| fold(row.cell(*column))).collect();
        let cell = cells.entry(place.clone()).or_default();
        let adds_up =
            |label: &str| value.is_some_and(|value| [group, all, *cell].iter().any(|rows| rows.gives(label, value)));
        let name = variant(row);
        let own = label(&name);
        let is_certain = label_in(&roles.counters).is_some()
            || label_in(&keys).is_some_and(|label| name.is_empty() || (TOTALS.contains(&label) && adds_up(label)))
            || (name.is_empty() && label(row.cell(0)).is_some())
            || (own.is_some() && plain.len() > 1 && rows_of[&name] == 1 && (fewest > 1 || is_total(&name)));
        let current = Some((name.clone(), place));
        let is_repeat = std::mem::replace(&mut previous, current.clone()) == current;
        if own.is_some_and(adds_up) && !is_repeat {
            *agreeing.entry(name).or_default() += 1;
        }
        certain.push(is_certain);
        if is_certain || own.is_some() {
            is_group_closed = true;
        } else if let Some(value) = value {
            if std::mem::take(&mut is_group_closed) {
                group = RowStatistics::default();
            }
            group.add(value);
            all.add(value);
            cell.add(value);
        }
    }
    let mut certain = certain.into_iter();
    let is_summary = |row: &mut SheetRow| {
        let name = variant(row);
        certain.next() == Some(true) || agreeing.get(&name) == Some(&rows_of[&name])
    };
    sheet.rows.extract_if(.., is_summary).map(|row| row.line).collect()
}

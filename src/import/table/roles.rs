//! What each column of a table is for.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};

use super::sheet::{Sheet, fold, fold_header};
use super::{metrics, numbers};
use crate::units::Direction;

/// Columns that only count the repeats.
const COUNTERS: &[&str] = &["run", "rep", "repeat", "repetition", "iteration", "iter", "round", "sample", "trial"];
/// Columns that describe a single run. As keys they would put every run in a cell of its own.
const REMARKS: &[&str] = &["note", "notes", "comment", "comments", "remark", "remarks", "date", "timestamp"];
/// Words for how much work was asked for, or which.
const AMOUNTS: &[&str] = &[
    "size",
    "bs",
    "bytes",
    "rows",
    "records",
    "entries",
    "files",
    "items",
    "count",
    "n",
    "scale",
    "rate",
    "duration",
    "length",
    "runtime",
    "seconds",
    "input",
    "benchmark",
    "test",
    "query",
];

/// What the user says about a table's columns.
#[derive(Clone, Debug, Default)]
pub struct Columns {
    pub by: Option<Vec<String>>,
    pub metrics: Vec<String>,
    pub direction: Option<Direction>,
    pub decimal: Option<char>,
}

pub struct Roles {
    pub variant: usize,
    pub workload: Option<usize>,
    pub keys: Vec<usize>,
    pub metrics: Vec<usize>,
    pub counters: Vec<usize>,
    /// The column that gives each row's unit.
    pub unit: Option<usize>,
    pub unused: Vec<usize>,
}

/// Whether a name that a person gave to a parameter says that it changes the work itself.
pub fn names_an_amount(name: &str) -> bool {
    name.to_lowercase().split(|c: char| !c.is_alphanumeric()).any(|word| AMOUNTS.contains(&word))
}

pub fn names(sheet: &Sheet, columns: &[usize]) -> String {
    columns.iter().map(|column| sheet.header[*column].as_str()).collect::<Vec<_>>().join(",")
}

fn require(sheet: &Sheet, names: &[String], flag: &str) -> Result<Vec<usize>> {
    let find = |name: &String| {
        sheet.find(name).with_context(|| format!("{flag} {name}: the columns are {}", sheet.header.join(", ")))
    };
    names.iter().filter(|name| !name.is_empty()).map(find).collect()
}

/// Whether some rows that agree in `keys` differ in one of `columns`.
fn splits(sheet: &Sheet, keys: &[usize], columns: &[usize]) -> bool {
    let mut seen = HashMap::new();
    sheet.rows.iter().any(|row| {
        let first = *seen.entry(keys.iter().map(|key| fold(row.cell(*key))).collect::<Vec<_>>()).or_insert(row);
        columns.iter().any(|column| first.cell(*column) != row.cell(*column))
    })
}

impl Roles {
    /// Gives each column its role. If a column could be either a key or a metric, the error asks the user which.
    pub fn of(sheet: &Sheet, given: &Columns) -> Result<Self> {
        let variant = sheet.find("variant").context("it has no variant column")?;
        let workload = sheet.find("workload");
        let unit = sheet.find("unit").or(sheet.find("units"));
        let named: Vec<usize> = [Some(variant), workload, unit].into_iter().flatten().collect();
        let mut keys = require(sheet, given.by.as_deref().unwrap_or_default(), "--by")?;
        let mut metrics = require(sheet, &given.metrics, "--metric")?;
        ensure!(
            metrics.iter().all(|column| !keys.contains(column) && !named.contains(column)),
            "a column cannot be both a key and a metric"
        );
        keys.retain(|column| !named.contains(column));

        let is_free = |column: &usize| {
            let is_taken = [&named, &keys, &metrics].iter().any(|taken| taken.contains(column));
            !is_taken && !sheet.header[*column].is_empty() && sheet.cells(*column).next().is_some()
        };
        let (counters, free): (Vec<usize>, Vec<usize>) = (0..sheet.header.len())
            .filter(is_free)
            .partition(|column| COUNTERS.contains(&fold_header(&sheet.header[*column]).as_str()));
        let (mut remarks, free): (Vec<usize>, Vec<usize>) =
            free.iter().partition(|column| REMARKS.contains(&fold_header(&sheet.header[**column]).as_str()));
        let (listed, others): (Vec<usize>, Vec<usize>) =
            free.iter().partition(|column| metrics::MetricColumn::new(&sheet.header[**column]).is_listed);
        // A column with even one number could be a metric with a typo in it.
        let (mut unsure, mut unused): (Vec<usize>, Vec<usize>) =
            others.iter().partition(|column| sheet.cells(**column).any(numbers::looks_numeric));
        if given.by.is_none() {
            keys.append(&mut unused);
        }
        if metrics.is_empty() {
            // If no listed name is a metric, a single column of numbers must be the metric.
            metrics = if listed.is_empty() && unsure.len() == 1 { std::mem::take(&mut unsure) } else { listed };
        } else if given.by.is_none() && !splits(sheet, &[&named[..], &keys].concat(), &unsure) {
            unused.append(&mut unsure);
        }
        if !unsure.is_empty() && (given.by.is_none() || metrics.is_empty()) {
            bail!(
                "`{}` could be a key or a metric; name the keys, as in --by {} (or --by '' for none), or the metrics, as in --metric {}",
                names(sheet, &unsure),
                names(sheet, &[&keys[..], &unsure].concat()),
                sheet.header[unsure[0]]
            );
        }
        ensure!(!metrics.is_empty(), "no column holds numbers to compare; name one with --metric");
        unused.append(&mut unsure);
        unused.append(&mut remarks);

        // If every metric's name has a unit, the `unit` column is about something else, such as a unit under test.
        let takes_unit = |column: &usize| metrics::MetricColumn::new(&sheet.header[*column]).measure.is_none();
        let is_unit = |column: &usize| sheet.cells(*column).any(|cell| super::Measure::parse(cell).is_some());
        let of_metrics = unit.filter(|unit| metrics.iter().any(takes_unit) || is_unit(unit));
        keys.extend(unit.filter(|_| of_metrics.is_none()));
        Ok(Self { variant, workload, keys, metrics, counters, unit: of_metrics, unused })
    }
}

//! CSV tables, as people and spreadsheets save them. A row is a run of the variant that it names.

mod metrics;
mod numbers;

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, bail, ensure};

use self::numbers::Notation;
use super::{Reading, Run};
use crate::units::{Direction, Metric};

/// Title rows may stand above the header.
const MOST_ROWS_ABOVE: usize = 50;
const MOST_COLUMNS: usize = 1000;
/// Columns that only count the repeats.
const COUNTERS: &[&str] = &["run", "rep", "repeat", "repetition", "iteration", "iter", "round", "sample", "trial"];

/// What the user says about a table's columns.
#[derive(Clone, Debug, Default)]
pub struct Columns {
    pub by: Option<Vec<String>>,
    pub metrics: Vec<String>,
    pub direction: Option<Direction>,
    pub decimal: Option<char>,
}

struct Table {
    header: Vec<String>,
    /// Each with its line number.
    rows: Vec<(u64, Vec<String>)>,
    notation: Notation,
}

/// Spreadsheets change letter case and add spaces, and neither makes another name.
fn fold(name: &str) -> String {
    name.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}

fn fold_header(name: &str) -> String {
    fold(&name.replace(['_', '-'], " "))
}

pub fn read(text: &str, columns: &Columns) -> Result<Option<Reading>> {
    for delimiter in [b',', b';', b'\t'] {
        if let Some(table) = Table::parse(text, delimiter, columns.decimal)? {
            ensure!(!text.contains('\u{FFFD}'), "it is not UTF-8; save it as CSV UTF-8");
            return table.reading(columns).map(Some);
        }
    }
    Ok(None)
}

impl Table {
    fn parse(text: &str, delimiter: u8, decimal: Option<char>) -> Result<Option<Self>> {
        let mut reader = csv::ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .from_reader(text.as_bytes());
        let mut records = reader.records().flatten().map(|record| {
            let cells = record.iter().map(|cell| cell.trim().trim_matches('"').to_owned());
            (record.position().map_or(0, csv::Position::line), cells.collect::<Vec<_>>())
        });
        let is_header = |cells: &[String]| cells.len() > 1 && cells.iter().any(|cell| fold(cell) == "variant");
        let Some((_, header)) = records.by_ref().take(MOST_ROWS_ABOVE).find(|(_, cells)| is_header(cells)) else {
            return Ok(None);
        };
        ensure!(header.len() <= MOST_COLUMNS, "it has more than the limit of {MOST_COLUMNS} columns");
        let named: Vec<String> = header.iter().map(|name| fold_header(name)).filter(|name| !name.is_empty()).collect();
        if let Some((_, name)) = named.iter().enumerate().find(|(index, name)| named[..*index].contains(name)) {
            bail!("two columns are named `{name}`");
        }

        let mut rows = Vec::new();
        for (line, mut cells) in
            records.filter(|(_, cells)| cells.iter().any(|cell| !cell.is_empty()) && *cells != header)
        {
            let is_unnamed = |column: usize| header.get(column).is_none_or(String::is_empty);
            if let Some(stray) =
                cells.iter().enumerate().find(|(column, cell)| is_unnamed(*column) && !cell.is_empty() && *column > 0)
            {
                bail!(
                    "line {line}: `{}` is in a column without a name; if a number has a comma, put it in quotes",
                    stray.1
                );
            }
            cells.resize(header.len(), String::new());
            rows.push((line, cells));
        }
        ensure!(!rows.is_empty(), "the table has no rows");
        let notation = Notation::of(rows.iter().flat_map(|(_, cells)| cells), delimiter, decimal);
        Ok(Some(Self { header, rows, notation }))
    }

    fn find(&self, name: &str) -> Option<usize> {
        self.header.iter().position(|own| fold_header(own) == fold_header(name))
    }

    fn require(&self, names: &[String], flag: &str) -> Result<Vec<usize>> {
        let find = |name: &String| {
            self.find(name).with_context(|| format!("{flag} {name}: the columns are {}", self.header.join(", ")))
        };
        names.iter().filter(|name| !name.is_empty()).map(find).collect()
    }

    fn cells(&self, column: usize) -> impl Iterator<Item = &str> {
        self.rows.iter().map(move |(_, cells)| cells[column].as_str()).filter(|cell| !numbers::is_missing(cell))
    }

    /// A column with even one number could be a metric with a slip in it.
    fn is_numeric(&self, column: usize) -> bool {
        self.cells(column).any(numbers::looks_numeric)
    }

    /// Whether some rows that agree in `keys` differ in `column`.
    fn splits(&self, keys: &[usize], column: usize) -> bool {
        let mut seen = HashMap::new();
        self.rows.iter().any(|(_, cells)| {
            *seen.entry(keys.iter().map(|key| fold(&cells[*key])).collect::<Vec<_>>()).or_insert(&cells[column])
                != &cells[column]
        })
    }

    /// The key columns and the metric columns. A column that could be either is asked about.
    fn roles(&self, columns: &Columns, named: &[usize], reading: &mut Reading) -> Result<(Vec<usize>, Vec<usize>)> {
        let mut keys = self.require(columns.by.as_deref().unwrap_or_default(), "--by")?;
        let mut metrics = self.require(&columns.metrics, "--metric")?;
        ensure!(
            metrics.iter().all(|column| !keys.contains(column) && !named.contains(column)),
            "a column cannot be both a key and a metric"
        );
        keys.retain(|column| !named.contains(column));
        let is_free = |column: &usize| {
            let name = fold_header(&self.header[*column]);
            let is_taken = [named, &keys, &metrics].iter().any(|taken| taken.contains(column));
            !is_taken && !name.is_empty() && !COUNTERS.contains(&name.as_str()) && self.cells(*column).next().is_some()
        };
        let free: Vec<usize> = (0..self.header.len()).filter(is_free).collect();
        let (listed, others): (Vec<usize>, Vec<usize>) =
            free.iter().partition(|column| metrics::is_listed(&self.header[**column]));
        let (mut unsure, mut unused): (Vec<usize>, Vec<usize>) =
            others.iter().partition(|column| self.is_numeric(**column));
        if columns.by.is_none() {
            keys.append(&mut unused);
        }
        if metrics.is_empty() {
            // The only numbers left must be the metric.
            metrics = if listed.is_empty() && unsure.len() == 1 { std::mem::take(&mut unsure) } else { listed };
        } else if columns.by.is_none() && !unsure.iter().any(|column| self.splits(&[named, &keys].concat(), *column)) {
            unused.append(&mut unsure);
        }
        let names = |columns: &[usize]| {
            columns.iter().map(|column| self.header[*column].as_str()).collect::<Vec<_>>().join(",")
        };
        if !unsure.is_empty() && (columns.by.is_none() || metrics.is_empty()) {
            let (all, first) = (names(&[keys, unsure.clone()].concat()), &self.header[unsure[0]]);
            bail!(
                "`{}` could be a key or a metric; name the keys, as in --by {all} (or --by '' for none), or the metrics, as in --metric {first}",
                names(&unsure)
            );
        }
        ensure!(!metrics.is_empty(), "no column holds numbers to compare");
        unused.append(&mut unsure);
        if !unused.is_empty() {
            reading.note(format!("columns that are neither keys nor metrics, and were not used: {}", names(&unused)));
        }
        Ok((keys, metrics))
    }

    fn reading(&self, columns: &Columns) -> Result<Reading> {
        let mut reading = Reading::of("table");
        let (variant, workload) = (self.find("variant").context("it has no variant column")?, self.find("workload"));
        let (keys, metrics) =
            self.roles(columns, &[variant].into_iter().chain(workload).collect::<Vec<_>>(), &mut reading)?;
        let describe =
            |column: &usize| anyhow::Ok((*column, metrics::describe(&self.header[*column], columns.direction)?));
        let metrics: Vec<(usize, (Metric, f64))> = metrics.iter().map(describe).collect::<Result<_>>()?;

        let (mut spellings, mut counts) = (HashMap::new(), HashMap::new());
        for (line, cells) in &self.rows {
            let mut text =
                |column: usize| spellings.entry((column, fold(&cells[column]))).or_insert(&cells[column]).to_string();
            for column in [variant].into_iter().chain(workload) {
                ensure!(
                    !cells[column].is_empty(),
                    "line {line}: its {} is empty; fill in every row",
                    self.header[column]
                );
            }
            let mut run = Run::new(&workload.map_or("table".into(), &mut text), None, 0);
            run.variant = Some(text(variant));
            // 8 and 8.00 are one value of a key.
            let mut key = |column: usize| {
                self.notation
                    .read(&cells[column])
                    .ok()
                    .flatten()
                    .filter(|_| {
                        !cells[column].contains('.') || cells[column].ends_with(".0") || cells[column].ends_with(".00")
                    })
                    .map_or_else(|| text(column), |number| number.to_string())
            };
            run.params = keys
                .iter()
                .map(|column| (self.header[*column].to_lowercase(), key(*column)))
                .collect::<BTreeMap<_, _>>();
            let count = counts.entry((run.variant.clone(), run.workload.clone(), run.params.clone())).or_insert(0);
            *count += 1;
            for (column, (metric, scale)) in &metrics {
                let value = self
                    .notation
                    .read(&cells[*column])
                    .with_context(|| format!("line {line}, column {}", self.header[*column]))?;
                ensure!(
                    value.is_none_or(|value| value >= 0.0),
                    "line {line}: `{}` is negative, and has no ratio",
                    cells[*column]
                );
                reading.runs.extend(value.map(|value| Run {
                    number: *count,
                    values: vec![(metric.clone(), value * scale)],
                    ..run.clone()
                }));
            }
        }
        Ok(reading)
    }
}

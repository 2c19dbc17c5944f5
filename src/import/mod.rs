//! Reads other tools' output: a reader for each tool, which recognises it from the content. The same
//! readers serve files that people already have and commands that abperf runs.

mod abperf;
mod db_bench;
mod fio;
mod harness;
mod hyperfine;
mod intervals;
mod io500;
mod ior;
mod kernel;
mod latency_log;
mod md_workbench;
mod mdtest;
mod network;
mod pgbench;
mod scan;
mod sides;
mod sysbench;
mod table;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

pub use fio::{
    FioEntry, LogFiles, LogPlace, SYNCHRONOUS_ENGINES, entries as fio_entries, is_paced as fio_is_paced,
    total as fio_values,
};
pub use sides::gather;
pub use table::Columns;

use crate::plan::{Catalogue, Keys, Secrets, Value};
use crate::record::{Facts, Steadiness, Timeline};
use crate::units::{Metric, rough_size};

const LARGEST: u64 = 128 << 20;
/// A reading with this many notes gets no more about intervals.
const MOST_NOTES: usize = 16;
/// The value of [`Reading::tool`] for a CSV table.
const TABLE: &str = "table";

/// A reader returns nothing for text that is not its tool's, and an error for text that is but cannot be read.
type Reader = fn(&ToolOutput) -> Result<Reading>;

/// Each reader, with the name that help and errors give to what it reads.
static READERS: &[(&str, Reader)] = &[
    ("fio", fio::read),
    ("sysbench", sysbench::read),
    ("IOR", ior::read),
    ("mdtest", mdtest::read),
    ("IO-500", io500::read),
    ("md-workbench", md_workbench::read),
    ("md-workbench", latency_log::read),
    ("pgbench", pgbench::read),
    ("db_bench", db_bench::read),
    ("hyperfine's --export-json", hyperfine::read),
];

fn readers() -> impl Iterator<Item = &'static (&'static str, Reader)> {
    [READERS, kernel::READERS, network::READERS, harness::READERS].into_iter().flatten()
}

/// All that can be read, as a list for a sentence.
pub fn known_formats() -> String {
    let mut names: Vec<&str> = readers().map(|(name, _)| *name).collect();
    names.dedup();
    format!("{}, abperf's own, or a CSV table with a `variant` column", names.join(", "))
}

pub struct ToolOutput<'a> {
    /// The file that the text came from, where there is one. A tool's logs may lie beside it.
    pub path: Option<&'a Path>,
    pub text: &'a str,
}

#[derive(Clone, Debug, Default)]
pub struct Reading {
    /// The name of the tool, or empty if nothing was recognised.
    pub tool: String,
    pub runs: Vec<Run>,
    /// The errors of runs that failed before they printed a result.
    pub failures: Vec<String>,
    pub notes: Vec<String>,
    /// The first of the other files that each timeline came from.
    pub logs: Vec<PathBuf>,
}

/// One phase of one run: a sample, unless it is invalid or has no values.
#[derive(Clone, Debug, Default)]
pub struct Run {
    pub workload: String,
    pub phase: Option<String>,
    /// The side that the run belongs to, in a file that holds several.
    pub variant: Option<String>,
    /// The options that say what the run did. Runs that differ in these are never pooled.
    pub params: BTreeMap<String, String>,
    /// The names of the parameters that say how much work was asked for: a size, a rate or a length.
    pub amounts: BTreeSet<String>,
    /// Whether the run was held to a fixed rate. The reader must then also give [`Metric::mean_latency`].
    pub is_paced: bool,
    /// Whether the run wrote to storage or to a database.
    pub wrote: bool,
    /// Whether the tool is a server's client, so that its writes are not in its own accounts.
    pub is_client: bool,
    /// Whether the tool chose its own number of iterations, so that the totals of its process say nothing of the code.
    pub is_calibrated: bool,
    /// Where and with what the tool ran, such as its version.
    pub facts: Facts,
    /// The number of the run within its file, from 1.
    pub number: u32,
    /// The first value is the primary metric, unless the run is paced.
    pub values: Vec<(Metric, f64)>,
    /// Values that are shown but never compared: intervals, single jobs and the tool's own summaries.
    pub extras: Vec<(Metric, f64)>,
    /// How long the run measured, if the tool says.
    pub seconds: Option<f64>,
    /// The run's work over time, if the tool reported intervals.
    pub timeline: Option<Timeline>,
    /// The seconds that the slowest operation took.
    pub greatest_latency: Option<f64>,
    /// Only abperf's own results say how steady a run was.
    pub steadiness: Option<Steadiness>,
    pub invalid: Option<String>,
    /// The non-zero status with which the command ended every time. Such a run is also `invalid`, unless all the sides
    /// of a comparison ended with that status.
    pub exit_status: Option<i64>,
    pub inferred: Vec<InferredParam>,
    /// If a tool writes one run into several files, the copies have the same identity, and only one is counted.
    pub identity: Option<String>,
}

/// A parameter that the tool does not print, such as a block size, estimated from the run's results. It keeps two runs
/// apart only if their ranges do not overlap.
#[derive(Clone, Debug)]
pub struct InferredParam {
    pub name: &'static str,
    pub text: String,
    /// The true value lies in this range, however noisy the run was.
    pub range: RangeInclusive<f64>,
}

impl Run {
    fn new(workload: &str, phase: Option<&str>, number: usize) -> Self {
        Self { workload: workload.into(), phase: phase.map(Into::into), number: number as u32, ..Self::default() }
    }

    /// Adds a value, if the tool printed a number for it.
    fn add(&mut self, metric: Metric, value: Option<f64>) {
        self.values.extend(value.filter(|value| value.is_finite() && *value >= 0.0).map(|value| (metric, value)));
    }

    fn add_extra(&mut self, metric: Metric, value: Option<f64>) {
        self.extras.extend(value.filter(|value| value.is_finite()).map(|value| (metric, value)));
    }

    fn param(&mut self, name: &str, value: Option<impl ToString>) {
        self.params.extend(value.map(|value| (name.to_owned(), value.to_string())));
    }

    /// Adds a parameter that says how much work was asked for.
    fn amount(&mut self, name: &str, value: Option<impl ToString>) {
        if value.is_some() {
            self.amounts.insert(name.to_owned());
        }
        self.param(name, value);
    }

    /// Moves the metric that decides the run to the front of its values.
    fn put_primary_first(&mut self) {
        let Some((rate, _)) = self.values.first() else { return };
        let primary = Metric::primary(rate.clone(), Metric::mean_latency(), [self.is_paced]);
        match self.values.iter().position(|(metric, _)| *metric == primary) {
            Some(place) => self.values[..=place].rotate_right(1),
            None => {
                self.invalid.get_or_insert_with(|| "only latency can move at a fixed rate, and it gives none".into());
            }
        }
    }

    fn fact(&mut self, name: &str, value: Option<impl ToString>) {
        self.facts.extend(value.map(|value| (name.to_owned(), value.to_string())));
    }

    pub fn keys(&self) -> Keys {
        typed(&self.params)
    }

    pub fn value(&self, metric: &Metric) -> Option<f64> {
        self.values.iter().find(|(own, _)| own == metric).map(|(_, value)| *value)
    }
}

/// Adds a timeline's metrics to `values`, and returns it ready to be saved. One interval alone shows nothing over time.
/// A wait can hide inside an interval, so no stall is shorter than the `greatest` latency that the tool gave.
pub fn summed_up(
    timeline: Timeline,
    wrote: bool,
    greatest: Option<f64>,
    values: &mut Vec<(Metric, f64)>,
) -> Option<Timeline> {
    let mut metrics = timeline.metrics(wrote);
    for (_, stall) in metrics.iter_mut().filter(|(metric, _)| *metric == Metric::longest_stall()) {
        *stall = stall.max(greatest.unwrap_or(0.0));
    }
    if timeline.slots.len() < 2 || metrics.iter().any(|(_, value)| !value.is_finite()) {
        return None;
    }
    values.extend(metrics);
    Some(timeline.bounded())
}

/// The note for intervals that could not be made into a timeline.
pub fn unusable_intervals(tool: &str, why: &anyhow::Error) -> String {
    format!("{tool}'s intervals give no timeline: {why:#}")
}

/// Converts parameters to keys. A whole number becomes a count, and anything else text.
pub fn typed(params: &BTreeMap<String, String>) -> Keys {
    let count = |text: &String| text.parse().ok().filter(|count: &u64| count.to_string() == *text).map(Value::Count);
    params
        .iter()
        .map(|(name, text)| (name.as_str(), count(text).unwrap_or_else(|| Value::Text(text.clone()))))
        .collect()
}

impl Reading {
    fn of(tool: &str) -> Self {
        Self { tool: tool.into(), ..Self::default() }
    }

    fn note(&mut self, text: impl Into<String>) {
        let text = text.into();
        if !self.notes.contains(&text) {
            self.notes.push(text);
        }
    }

    /// Gives a run its timeline and the metrics of that, or else notes why it has none.
    fn add_timeline(&mut self, index: usize, timeline: Result<Timeline>) {
        let run = &mut self.runs[index];
        match timeline {
            Ok(timeline) if !run.values.is_empty() => {
                run.timeline = summed_up(timeline, run.wrote, run.greatest_latency, &mut run.values)
            }
            Ok(_) => {}
            Err(why) => self.note_unusable_intervals(&why),
        }
    }

    fn note_unusable_intervals(&mut self, why: &anyhow::Error) {
        if self.notes.len() < MOST_NOTES {
            self.note(unusable_intervals(&self.tool, why));
        }
    }

    /// Hides the credentials that a tool may have repeated from its command line.
    pub fn scrubbed(mut self) -> Self {
        let secrets = Secrets::default();
        let mut known = std::collections::HashMap::new();
        let mut scrub = |name: &str, text: &mut String| {
            *text =
                known.entry((name.to_owned(), text.clone())).or_insert_with(|| secrets.scrub_value(name, text)).clone();
        };
        for run in &mut self.runs {
            run.params.iter_mut().for_each(|(name, value)| scrub(name, value));
            run.variant.iter_mut().chain(&mut run.invalid).for_each(|text| scrub("", text));
        }
        self.failures.iter_mut().chain(&mut self.notes).for_each(|text| scrub("", text));
        self
    }

    pub fn has_failure(&self) -> bool {
        !self.failures.is_empty() || self.runs.iter().any(|run| run.invalid.is_some())
    }
}

/// Everything that any reader finds in some text.
pub fn recognise(source: &ToolOutput) -> Result<Reading> {
    // A CI log has colours, and text that was copied from a page has spaces that do not break.
    let has_markup = source.text.contains('\x1B') || source.text.contains('\u{A0}');
    let plain = has_markup.then(|| console::strip_ansi_codes(source.text).replace('\u{A0}', " "));
    let source = &ToolOutput { text: plain.as_deref().unwrap_or(source.text), ..*source };
    let mut all = Reading::default();
    for (_, reader) in readers() {
        let mut reading = reader(source)?;
        if reading.runs.is_empty() && reading.failures.is_empty() {
            continue;
        }
        for run in reading.runs.iter_mut().filter(|run| run.values.first().is_some_and(|(_, value)| *value == 0.0)) {
            // A time can round to zero. A rate of zero is work that never happened.
            if run.values[0].0.better == crate::units::Direction::Higher {
                run.invalid.get_or_insert_with(|| "it did no work".into());
            }
        }
        reading.runs.iter_mut().for_each(Run::put_primary_first);
        all.tool = if all.tool.is_empty() { reading.tool } else { format!("{}, {}", all.tool, reading.tool) };
        all.runs.append(&mut reading.runs);
        all.failures.append(&mut reading.failures);
        all.notes.append(&mut reading.notes);
        all.logs.append(&mut reading.logs);
    }
    Ok(all)
}

/// Reads a file of any known kind. `columns` says what a table's columns mean.
pub fn read(path: &Path, columns: &Columns, catalogue: &Catalogue) -> Result<Reading> {
    let reading = read_any(path, columns, catalogue)?;
    if reading.tool != TABLE {
        refuse_for_tables(columns)?;
    }
    Ok(reading)
}

/// Refuses the flags that apply only to a table. It is called when no table was read.
fn refuse_for_tables(columns: &Columns) -> Result<()> {
    for (is_given, flag) in [
        (!columns.metrics.is_empty(), "--metric"),
        (columns.by.is_some(), "--by"),
        (columns.direction.is_some(), "--higher-is-better or --lower-is-better"),
        (columns.decimal.is_some(), "--decimal"),
    ] {
        ensure!(!is_given, "{flag} says how to read a table, and these results are not one; leave it out");
    }
    Ok(())
}

fn read_any(path: &Path, columns: &Columns, catalogue: &Catalogue) -> Result<Reading> {
    read_unnamed(path, columns, catalogue).with_context(|| path.display().to_string())
}

fn read_unnamed(path: &Path, columns: &Columns, catalogue: &Catalogue) -> Result<Reading> {
    if abperf::is_results_file(path) {
        return abperf::read(path, catalogue);
    }
    let text = read_text(path)?;
    let source = ToolOutput { path: Some(path), text: &text };
    let reading = recognise(&source)?;
    if !reading.tool.is_empty() {
        return Ok(reading);
    }
    match table::read(&text, columns)? {
        Some(table) => Ok(table),
        None if !text.is_empty() && is_log(path) => {
            bail!(
                "it is a log of intervals, which is read with the tool's result; give that, and keep the log beside it"
            )
        }
        None if text.trim().is_empty() => bail!("it is empty"),
        None if text.contains('\0') => bail!("it is a binary file, and holds no results that abperf knows"),
        None => bail!("it holds no results that abperf knows: {}", known_formats()),
    }
}

fn read_text(path: &Path) -> Result<String> {
    let file = File::open(path)?;
    let mut bytes = Vec::new();
    let too_large = || format!("it is larger than the limit of {}", rough_size(LARGEST as f64));
    let length = file.metadata()?.len();
    ensure!(length <= LARGEST, too_large());
    bytes.reserve(length as usize);
    file.take(LARGEST + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= LARGEST, too_large());

    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// Whether a file holds the intervals of a result in another file.
fn is_log(path: &Path) -> bool {
    const HEAD: u64 = 256;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut head = Vec::new();
    let is_read = path.is_file() && File::open(path).and_then(|file| file.take(HEAD).read_to_end(&mut head)).is_ok();
    let head = encoding_rs::UTF_8.decode(&head).0;
    is_read && (fio::is_log(&name, &head) || db_bench::is_report_file(&head))
}

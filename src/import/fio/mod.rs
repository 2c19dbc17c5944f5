//! Reads fio's JSON, normal and terse output. Each form is read into the same entries, and `runs` turns those into
//! runs.

mod faults;
mod figure;
mod json;
mod logs;
mod normal;
mod options;
mod pace;
mod runs;
mod status;
mod terse;
mod totals;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail};

use faults::Faults;
pub use logs::{LogFiles, LogPlace, is_log};
pub use pace::is_paced;
pub use totals::total;

use super::{Reading, ToolOutput};
use crate::units::parse_size;

pub const SYNCHRONOUS_ENGINES: &[&str] = &["sync", "psync", "vsync", "pvsync", "pvsync2", "mmap"];
/// The first three are in the order of fio's own lists. `mixed` is their sum, which `unified_rw_reporting` prints.
const DIRECTIONS: [&str; 4] = ["read", "write", "trim", "mixed"];
/// The name of the entry in which a client adds up what its servers did.
const ALL_CLIENTS: &str = "All clients";

type FioOptions = BTreeMap<String, String>;

/// What fio printed at one moment for one run.
#[derive(Default)]
struct FioReport {
    version: Option<String>,
    jobs: Vec<FioEntry>,
    /// The error messages that fio printed beside the report.
    faults: Faults,
}

/// One entry of a report: a job, or with `group_reporting` a whole group.
#[derive(Clone, Debug, Default)]
pub struct FioEntry {
    pub name: String,
    pub group: u64,
    host: Option<String>,
    /// Why the entry's figures cannot be used.
    fault: Option<String>,
    pub options: BTreeMap<String, String>,
    /// All the values of each inherited option that the `[global]` sections give more than one. fio does not say
    /// which of them a job had, and `options` has the last.
    ambiguous: FioOptions,
    /// How many jobs the entry stands for, if fio says.
    members: Option<u64>,
    /// The directions in which the entry did any I/O.
    pub directions: Vec<DirectionStats>,
    /// The latency of `fsync` and its like, and how many were timed if fio says.
    sync: FioLatency,
    syncs: Option<f64>,
    /// The deepest class of queue depth that the entry reached. fio's classes are 1, 2, 4 and so on up to 64.
    pub depth_class: Option<u64>,
    /// User and system time in percent, and context switches.
    cpu: [Option<f64>; 3],
    /// The entry's totals in each earlier report of `--status-interval`.
    earlier: Vec<status::JobTotals>,
    /// Whether [`DirectionStats::exact_work`] is bytes, as in the terse form, and not operations.
    is_counted_in_bytes: bool,
    /// Whether the entry is from before 3.0, which logs latencies in microseconds.
    logs_microseconds: bool,
}

#[derive(Clone, Debug, Default)]
pub struct DirectionStats {
    pub name: String,
    pub rate: f64,
    pub bandwidth: f64,
    pub seconds: f64,
    /// The number of operations, where it is more exact than the rate.
    count: Option<f64>,
    /// The work so far, where it is exact enough to subtract one report's from the next.
    exact_work: Option<f64>,
    /// The total latency includes submitting the request. The completion latency leaves that out, which flatters
    /// asynchronous engines.
    total: FioLatency,
    completion: FioLatency,
}

#[derive(Clone, Debug, Default)]
struct FioLatency {
    mean: Option<f64>,
    max: Option<f64>,
    percentiles: Vec<(f64, f64)>,
}

impl FioReport {
    /// Takes the place of an earlier report of the same run.
    fn follow(&mut self, mut earlier: Self) {
        self.jobs.iter_mut().zip(&mut earlier.jobs).for_each(|(job, earlier)| job.follow(earlier));
        self.faults = earlier.faults.and(std::mem::take(&mut self.faults));
    }

    /// The first message that makes the report invalid.
    fn fault(&self) -> Option<String> {
        let fills_device = |job: &FioEntry| job.is_on("fill_device");
        self.faults.first(self.jobs.iter().any(fills_device))
    }
}

impl DirectionStats {
    pub fn bytes(&self) -> f64 {
        self.bandwidth * self.seconds
    }

    pub fn operations(&self) -> f64 {
        self.count.unwrap_or(self.rate * self.seconds)
    }
}

impl FioEntry {
    pub fn seconds(&self) -> f64 {
        self.directions.iter().map(|direction| direction.seconds).fold(0.0, f64::max)
    }

    pub fn bytes(&self) -> f64 {
        self.directions.iter().map(DirectionStats::bytes).sum()
    }

    /// The seconds that the entry's slowest request or sync took.
    pub fn greatest_latency(&self) -> Option<f64> {
        let latencies = self.directions.iter().map(|direction| &direction.total).chain([&self.sync]);
        latencies.filter_map(|latency| latency.max).reduce(f64::max)
    }

    fn is_on(&self, option: &str) -> bool {
        self.options.get(option).is_some_and(|value| value != "0")
    }

    /// The options that the entry is known to have had.
    fn sure_options(&self) -> FioOptions {
        let mut options = self.options.clone();
        options.retain(|name, _| !self.ambiguous.contains_key(name));
        options
    }

    /// Whether the requests had the size that `block` names, if it names a single size.
    pub fn has_block(&self, block: &str) -> Option<bool> {
        let block = parse_size(block).ok()? as f64;
        let mut sized = self.directions.iter().filter(|direction| direction.rate > 50.0).peekable();
        sized.peek()?;
        // `4KiB` is 4,000 to fio.
        Some(sized.all(|direction| (direction.bandwidth / direction.rate / block - 1.0).abs() < 0.08))
    }

    /// Whether the entry did only the kinds of I/O that belong to the mode `rw`. It must have done all of them, unless
    /// `rwmix` options set their shares.
    pub fn has_mode(&self, rw: &str) -> bool {
        let mode = rw.split(':').next().unwrap_or(rw).trim_start_matches("rand");
        let did = |name: &str| self.directions.iter().any(|direction| direction.name == name);
        let is_lopsided = self.options.keys().any(|option| option.starts_with("rwmix"));
        match mode {
            _ if self.directions.is_empty() || did("mixed") => true,
            "read" => !did("write") && !did("trim"),
            "write" => did("write") && (!did("read") || self.options.contains_key("verify")),
            "rw" | "readwrite" => is_lopsided || (did("read") && did("write")),
            _ => true,
        }
    }
}

/// Reads the entries of a fio run that abperf started. If that run failed, the error says why.
pub fn entries(text: &str) -> Result<Vec<FioEntry>> {
    let mut reading = Reading::default();
    let report = json::reports(text, &mut reading).pop().unwrap_or_default();
    let fault = report.jobs.iter().find_map(|job| job.fault.clone());
    match reading.failures.pop().or(report.fault()).or(fault) {
        Some(why) => bail!(why),
        None => Ok(report.jobs),
    }
}

pub fn read(source: &ToolOutput) -> Result<Reading> {
    let mut reading = Reading::of("fio");
    // `--output-format` may ask for one run in several forms, of which the most exact is taken.
    let mut reports = json::reports(source.text, &mut reading);
    if reports.is_empty() && reading.failures.is_empty() {
        reports = terse::reports(source.text, &mut reading)?;
    }
    if reports.is_empty() && reading.failures.is_empty() {
        reports = normal::reports(source.text, &mut reading)?;
    }
    if reports.is_empty()
        && let Some(damage) = reading.failures.first()
    {
        bail!("{damage}");
    }
    for (index, report) in reports.iter().enumerate() {
        if report.jobs.is_empty() {
            reading.failures.push(report.fault().unwrap_or("fio printed no results".into()));
        }
        // Each run writes its logs anew, so those that are there are the last one's.
        let folder = source.path.and_then(Path::parent).filter(|_| index + 1 == reports.len());
        let logs = folder.map(|folder| LogFiles::new(LogPlace::Beside(folder), &report.jobs));
        runs::add(report, index + 1, logs.as_ref(), &mut reading);
    }
    Ok(reading)
}

/// The version in a name such as `fio-3.33`.
fn version(name: &str) -> Option<String> {
    const LONGEST: usize = 64;
    let version = name.strip_prefix("fio-").unwrap_or(name).split([' ', ',']).next()?;
    (version.len() <= LONGEST).then(|| version.into())
}

/// Whether `later` could be the same run as `earlier`, further on: no entry has gone backwards.
fn extends(earlier: &FioReport, later: &FioReport) -> bool {
    earlier.jobs.len() <= later.jobs.len() && earlier.jobs.iter().zip(&later.jobs).all(|(old, new)| goes_on(old, new))
}

/// Whether `report` is from before any job began, as those of `--status-interval` are while fio prepares its files.
fn is_before_start(report: &FioReport) -> bool {
    duration(report) == 0.0 && report.jobs.iter().all(|job| job.fault.is_none())
}

fn goes_on(old: &FioEntry, new: &FioEntry) -> bool {
    old.name == new.name && new.seconds() >= old.seconds() && new.bytes() >= old.bytes() * 0.999
}

/// The time that a report covers: its groups run one after another.
fn duration(report: &FioReport) -> f64 {
    let groups = report.jobs.chunk_by(|one, other| one.group == other.group);
    groups.map(|group| group.iter().map(FioEntry::seconds).fold(0.0, f64::max)).sum()
}

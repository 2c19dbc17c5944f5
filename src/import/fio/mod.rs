//! fio's JSON, normal and terse output. Each form is read into jobs, and jobs become runs in one way.

mod json;
mod normal;
mod pace;
mod terse;

use std::collections::BTreeMap;

use anyhow::{Result, bail};

pub use pace::is_paced;

use super::{Reading, Run, Source};
use crate::units::{Metric, parse_size};

const PERCENTILES: [f64; 6] = [50.0, 90.0, 95.0, 99.0, 99.9, 99.99];
pub const SYNCHRONOUS_ENGINES: &[&str] = &["sync", "psync", "vsync", "pvsync", "pvsync2", "mmap"];
/// Options that say where a job ran, and those that only say how to report it.
const PLACES: &[&str] = &["filename", "directory", "filename_format", "opendir"];
const COSMETIC: &[&str] =
    &["name", "description", "randseed", "stonewall", "new_group", "percentile_list", "log_", "write_"];

/// What fio printed at one moment for one run.
#[derive(Default)]
struct Report {
    version: Option<String>,
    jobs: Vec<Job>,
    /// What fio said beside it that spoils it.
    fault: Option<String>,
}

/// One entry of a report: a job, or with `group_reporting` a whole group.
#[derive(Clone, Debug, Default)]
pub struct Job {
    pub name: String,
    pub group: u64,
    host: Option<String>,
    error: u64,
    pub options: BTreeMap<String, String>,
    /// Only those with any I/O.
    pub directions: Vec<Direction>,
    /// The deepest of fio's classes of queue depth that it reached: 1, 2, 4 and so on up to 64.
    pub depth_class: Option<u64>,
    /// User and system time in percent, and context switches.
    cpu: [Option<f64>; 3],
}

#[derive(Clone, Debug, Default)]
pub struct Direction {
    pub name: String,
    pub rate: f64,
    pub bandwidth: f64,
    pub seconds: f64,
    /// From submission, and from the moment that it was submitted, which flatters asynchronous engines.
    total: Latency,
    completion: Latency,
}

#[derive(Clone, Debug, Default)]
struct Latency {
    mean: Option<f64>,
    percentiles: Vec<(f64, f64)>,
}

impl Direction {
    pub fn bytes(&self) -> f64 {
        self.bandwidth * self.seconds
    }
}

impl Job {
    pub fn seconds(&self) -> f64 {
        self.directions.iter().map(|direction| direction.seconds).fold(0.0, f64::max)
    }

    pub fn bytes(&self) -> f64 {
        self.directions.iter().map(Direction::bytes).sum()
    }

    /// Whether the requests had the size that `block` names, if it names a single size.
    pub fn has_block(&self, block: &str) -> Option<bool> {
        let block = parse_size(block).ok()? as f64;
        let mut sized = self.directions.iter().filter(|direction| direction.rate > 50.0).peekable();
        sized.peek()?;
        // `4KiB` is 4,000 to fio.
        Some(sized.all(|direction| (direction.bandwidth / direction.rate / block - 1.0).abs() < 0.08))
    }

    /// Whether it did only the kinds of I/O that the mode `rw` does, and all of them unless it is a mix.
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

/// The entries of a run that abperf made, or why it failed.
pub fn entries(text: &str) -> Result<Vec<Job>> {
    let mut damage = Vec::new();
    let report = json::reports(text, &mut damage).pop().unwrap_or_default();
    let error = report.jobs.iter().find(|job| job.error != 0).map(|job| format!("fio reports error {}", job.error));
    match damage.pop().or(report.fault).or(error) {
        Some(why) => bail!(why),
        None => Ok(report.jobs),
    }
}

/// What entries that ran side by side come to together.
pub fn total(jobs: &[&Job]) -> Vec<(Metric, f64)> {
    values(jobs, "")
}

pub fn read(source: &Source) -> Result<Reading> {
    let (mut reading, mut damage) = (Reading::of("fio"), Vec::new());
    // `--output-format` may ask for one run in several forms, of which the most exact is taken.
    let mut reports = json::reports(source.text, &mut damage);
    if reports.is_empty() && damage.is_empty() {
        reports = terse::reports(source.text, &mut damage);
    }
    if reports.is_empty() && damage.is_empty() {
        reports = normal::reports(source.text, &mut damage);
    }
    if let (true, Some(damage)) = (reports.is_empty(), damage.first()) {
        bail!("{damage}");
    }
    reading.failures = damage;
    for (index, report) in reports.iter().enumerate() {
        match &report.fault {
            fault if report.jobs.is_empty() => {
                reading.failures.push(fault.clone().unwrap_or("fio printed no results".into()))
            }
            _ => add_runs(report, index + 1, &mut reading),
        }
    }
    Ok(reading)
}

/// The first line that shows a run to have failed. An interrupted run has no other sign.
fn fault_in<'a>(mut lines: impl Iterator<Item = &'a str>) -> Option<String> {
    let is_fault = |line: &&str| {
        line.contains("fio: terminating on signal")
            || line.starts_with("verify:")
            || (line.starts_with("fio: pid=") && line.contains("err="))
    };
    lines.find(is_fault).map(|line| line.chars().take(160).collect())
}

/// Entries of one name in one group ran side by side, as `numjobs` and several clients do, and add up.
fn add_runs(report: &Report, number: usize, reading: &mut Reading) {
    let (totals, jobs): (Vec<&Job>, Vec<&Job>) = report.jobs.iter().partition(|job| job.name == "All clients");
    let (mut phases, mut places): (Vec<Vec<&Job>>, _) = (Vec::new(), BTreeMap::new());
    for job in jobs {
        let place = *places.entry((&job.name, job.group)).or_insert(phases.len());
        phases.resize(phases.len().max(place + 1), Vec::new());
        phases[place].push(job);
    }
    for jobs in &phases {
        let first = jobs[0];
        let earliest = places.range((&first.name, 0)..).next().map(|((_, group), _)| *group);
        let name = if earliest == Some(first.group) {
            first.name.clone()
        } else {
            format!("{} (group {})", first.name, first.group)
        };
        let mut run = Run::new("fio", Some(&name), number);
        let total = totals.first().filter(|_| phases.len() == 1);
        run.values = values(total.map_or(jobs, std::slice::from_ref), "");
        for (index, job) in jobs.iter().enumerate().filter(|_| jobs.len() > 1) {
            let host = job.host.as_ref().map(|host| format!(" on {host}")).unwrap_or_default();
            run.extras.extend(values(&[job], &format!("job {}{host}: ", index + 1)));
        }
        for direction in &first.directions {
            run.add_extra(Metric::time(&format!("{} runtime", direction.name)), Some(direction.seconds));
        }
        run.seconds = Some(first.seconds());
        let error = jobs.iter().find(|job| job.error != 0).map(|job| format!("fio reports error {}", job.error));
        run.invalid = report.fault.clone().or(error);
        run.is_paced = is_paced(&first.options);
        describe(&mut run, jobs, reading);
        run.fact("fio version", report.version.as_ref());
        reading.runs.push(run);
    }
}

fn describe(run: &mut Run, jobs: &[&Job], reading: &mut Reading) {
    let job = jobs[0];
    for (name, value) in &job.options {
        let is_cosmetic = COSMETIC
            .iter()
            .any(|own| if own.ends_with('_') { name.starts_with(own) && name != "write_hint" } else { name == own });
        match name.as_str() {
            _ if is_cosmetic => {}
            name if PLACES.contains(&name) => run.fact(name, Some(value)),
            // 4k, 4K and 4096 are one size.
            name @ ("bs" | "size") => {
                run.param(name, Some(parse_size(value).map_or(value.clone(), crate::units::spell_size)))
            }
            name => run.param(name, Some(value)),
        }
    }
    let engine = job.options.get("ioengine").map_or("psync", String::as_str);
    if let Some(depth) =
        job.options.get("iodepth").filter(|depth| *depth != "1" && SYNCHRONOUS_ENGINES.contains(&engine))
    {
        reading.note(format!("{engine} ignores iodepth={depth}: the depth was 1"));
        run.param("iodepth", Some(1));
    }
    if !job.options.contains_key("rw") {
        // Terse and old output name no options, so what the job did is all that tells it from another.
        run.param(
            "did",
            Some(job.directions.iter().map(|direction| direction.name.as_str()).collect::<Vec<_>>().join(" and ")),
        );
    }
    if !job.options.keys().any(|name| name.starts_with("bs")) {
        let sized =
            job.directions.first().filter(|direction| direction.rate > 50.0).map(|own| own.bandwidth / own.rate);
        let block = sized
            .map(|bytes| 2f64.powf(bytes.log2().round()) as u64)
            .filter(|block| job.has_block(&block.to_string()) == Some(true));
        run.param("bs", block.map(crate::units::spell_size));
    }
    run.param("entries", (jobs.len() > 1).then_some(jobs.len()));
}

/// Rates add up and means are weighted. Percentiles cannot be merged, so only a lone entry has them.
fn values(jobs: &[&Job], prefix: &str) -> Vec<(Metric, f64)> {
    let all = || jobs.iter().flat_map(|job| &job.directions);
    let mut run = Run::default();
    run.add(Metric::rate(&format!("{prefix}operations/s")), Some(all().fold(0.0, |sum, own| sum + own.rate)));
    run.add(Metric::byte_rate(&format!("{prefix}bytes/s")), Some(all().fold(0.0, |sum, own| sum + own.bandwidth)));
    let waiting = all().map(|own| Some(own.total.mean.filter(|mean| *mean > 0.0)? * own.rate)).sum::<Option<f64>>();
    let mean = waiting.map(|waiting| waiting / all().map(|own| own.rate).sum::<f64>());
    run.add(Metric::time(&format!("{prefix}{}", Metric::mean_latency().name)), mean);
    for name in ["read", "write", "trim", "mixed"] {
        let own: Vec<&Direction> = all().filter(|direction| direction.name == name).collect();
        let Some(first) = own.first() else { continue };
        let (rate, name) = (own.iter().map(|own| own.rate).sum::<f64>(), format!("{prefix}{name}"));
        run.add(Metric::rate(&format!("{name} operations/s")), Some(rate));
        run.add(Metric::byte_rate(&format!("{name} bytes/s")), Some(own.iter().map(|own| own.bandwidth).sum()));
        type Which = fn(&Direction) -> &Latency;
        let kinds: [(String, Which); 2] =
            [(name.clone(), |own| &own.total), (format!("{name} completion"), |own| &own.completion)];
        for (name, latency) in kinds {
            let weighted = || own.iter().map(|own| Some(latency(own).mean? * own.rate / rate)).sum::<Option<f64>>();
            let mean = if own.len() == 1 { latency(first).mean } else { weighted() };
            // With gtod_reduce, fio prints zeros for what it did not time.
            run.add(Metric::latency(&name, "mean"), mean.filter(|mean| *mean > 0.0));
            for (percent, seconds) in
                latency(first).percentiles.iter().filter(|(percent, _)| own.len() == 1 && PERCENTILES.contains(percent))
            {
                run.add(
                    Metric::latency(&name, &format!("p{percent}")),
                    Some(*seconds).filter(|seconds| *seconds > 0.0),
                );
            }
        }
    }
    let sum = |kind: usize| jobs.iter().map(|job| job.cpu[kind]).sum::<Option<f64>>();
    run.add(Metric::time(&format!("{prefix}runtime")), jobs.iter().map(|job| job.seconds()).reduce(f64::max));
    run.add(Metric::cost(&format!("{prefix}user CPU %")), sum(0).map(|sum| sum / jobs.len() as f64));
    run.add(Metric::cost(&format!("{prefix}system CPU %")), sum(1).map(|sum| sum / jobs.len() as f64));
    run.add(Metric::cost(&format!("{prefix}context switches")), sum(2));
    run.values
}

/// Whether `later` could be the same run as `earlier`, further on: no entry has gone backwards.
fn extends(earlier: &Report, later: &Report) -> bool {
    let goes_on = |(old, new): (&Job, &Job)| {
        old.name == new.name && new.seconds() >= old.seconds() && new.bytes() >= old.bytes() * 0.999
    };
    earlier.jobs.len() <= later.jobs.len() && earlier.jobs.iter().zip(&later.jobs).all(goes_on)
}

/// The time that a report covers: its groups run one after another.
fn duration(report: &Report) -> f64 {
    let groups = report.jobs.chunk_by(|one, other| one.group == other.group);
    groups.map(|group| group.iter().map(Job::seconds).fold(0.0, f64::max)).sum()
}

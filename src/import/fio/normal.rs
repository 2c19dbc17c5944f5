//! fio's normal output, in which each number has a unit of its own.

use std::collections::{BTreeMap, HashMap};

use super::{Direction, Job, Report, fault_in};
use crate::import::scan::{self, after, number_after, split_number};

#[derive(Default)]
struct Parser<'a> {
    reports: Vec<Report>,
    report: Report,
    /// Each job's options, from the lines that open a run.
    headers: HashMap<&'a str, BTreeMap<String, String>>,
    /// The process of each of the report's jobs, by which a later report of the same job is known.
    processes: HashMap<(&'a str, &'a str), usize>,
    current: Option<usize>,
    /// Whether the group summaries have come, which close a report.
    is_closed: bool,
    /// The table of percentiles being read: whether it is of total latency, and its unit.
    table: Option<(bool, f64)>,
}

pub(super) fn reports(text: &str, damage: &mut Vec<String>) -> Vec<Report> {
    if !text.contains(": (groupid=") && !text.contains(": (g=") {
        return Vec::new();
    }
    let mut parser = Parser::default();
    scan::lines(text).for_each(|line| parser.line(line));
    if !parser.report.jobs.is_empty() && !parser.is_closed && !parser.headers.is_empty() {
        damage.push("fio's output is cut short, before its `Run status`".into());
        parser.report = Report::default();
        parser.headers.clear();
    }
    parser.end_run();
    parser.reports
}

fn time_unit(text: &str) -> Option<f64> {
    [("(nsec)", 1e9), ("(usec)", 1e6), ("(msec)", 1e3)]
        .into_iter()
        .find(|(unit, _)| text.contains(unit))
        .map(|(_, scale)| scale)
}

/// Reads `14.4k`, or with `base` 1024 `2263KiB/s` and 2.x's `266966KB/s`.
fn scaled(text: &str, base: f64) -> Option<f64> {
    let (number, unit) = split_number(text)?;
    let power =
        "KMGTP".find(unit.chars().next().unwrap_or(' ').to_ascii_uppercase()).map_or(0, |index| index as i32 + 1);
    // 3.x writes `kB` only with kb_base=1000.
    Some(number * if unit.starts_with("kB") { 1000.0 } else { base }.powi(power))
}

impl<'a> Parser<'a> {
    fn end_run(&mut self) {
        if !self.report.jobs.is_empty() || !self.headers.is_empty() {
            self.reports.push(std::mem::take(&mut self.report));
        }
        *self = Self { reports: std::mem::take(&mut self.reports), ..Self::default() };
    }

    fn line(&mut self, line: &'a str) {
        if let Some((name, rest)) = line.split_once(": (g=") {
            if !self.report.jobs.is_empty() || self.report.version.is_some() {
                self.end_run();
            }
            self.headers.insert(name, header(rest));
        } else if let Some(version) =
            line.strip_prefix("fio-").filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
        {
            self.report.version = version.split(' ').next().map(Into::into);
        } else if let Some((name, rest)) = line.split_once(": (groupid=") {
            self.start_job(name, rest);
        } else if line.starts_with("Run status group") {
            (self.is_closed, self.current) = (true, None);
        } else if let Some(fault) = fault_in([line].into_iter()) {
            self.report.fault.get_or_insert(fault);
        } else if let Some(job) = self.current.map(|index| &mut self.report.jobs[index]) {
            statistic(line, job, &mut self.table);
        }
    }

    fn start_job(&mut self, name: &'a str, rest: &'a str) {
        let process = after(rest, "pid=").and_then(|rest| rest.split(':').next()).unwrap_or_default();
        let is_repeat = |known: &Job| known.name == name;
        // Pasted output may lack the lines that open a run.
        if self.is_closed
            && !self.processes.contains_key(&(name, process))
            && self.headers.is_empty()
            && self.report.jobs.iter().any(is_repeat)
        {
            self.end_run();
        }
        let mut options = self.headers.get(name).cloned().unwrap_or_default();
        options.extend(number_after(rest, "jobs=").map(|jobs| ("jobs".into(), jobs.to_string())));
        let (group, error) =
            (scan::number(rest).unwrap_or(0.0) as u64, number_after(rest, "err=").unwrap_or(0.0) as u64);
        let job = Job { name: name.into(), group, error, options, ..Job::default() };
        // `--status-interval` prints the same process again, with its totals so far.
        let index = *self.processes.entry((name, process)).or_insert(self.report.jobs.len());
        self.report.jobs.resize(self.report.jobs.len().max(index + 1), Job::default());
        (self.report.jobs[index], self.current, self.table, self.is_closed) = (job, Some(index), None, false);
    }
}

/// Reads `0): rw=read, bs=(R) 4096B-4096B, (W) ..., ioengine=libaio, iodepth=16`.
fn header(text: &str) -> BTreeMap<String, String> {
    let field = |name: &str| Some((name.to_owned(), after(text, &format!(" {name}="))?.split(',').next()?.to_owned()));
    let mut options: BTreeMap<_, _> = ["rw", "bs", "ioengine", "iodepth"].into_iter().filter_map(field).collect();
    if let Some(sizes) = options.get_mut("bs") {
        let range = sizes.trim_start_matches("(R) ").split('/').next().unwrap_or_default();
        *sizes = range.split_once('-').filter(|(least, most)| least == most).map_or(range, |(size, _)| size).to_owned();
    }
    options
}

fn statistic(line: &str, job: &mut Job, table: &mut Option<(bool, f64)>) {
    let (label, rest) = line.split_once(':').map_or((line, ""), |(label, rest)| (label.trim(), rest));
    if ["read", "write", "trim", "mixed"].contains(&label) {
        let field = |new: &str, old: &str| after(rest, new).or(after(rest, old));
        let (rate, bandwidth) = (
            field("IOPS=", "iops=").and_then(|text| scaled(text, 1e3)),
            field("BW=", "bw=").and_then(|text| scaled(text, 1024.0)),
        );
        let seconds = scan::number_before(rest, "msec").unwrap_or(0.0) / 1e3;
        let direction =
            |(rate, bandwidth)| Direction { name: label.into(), rate, bandwidth, seconds, ..Direction::default() };
        // `unified_rw_reporting=both` repeats the others as their sum.
        job.directions
            .extend(rate.zip(bandwidth).filter(|_| label != "mixed" || job.directions.is_empty()).map(direction));
    }
    let Some(direction) = job.directions.last_mut() else { return };
    if let Some((is_total, scale)) = table.filter(|_| line.starts_with('|')) {
        let percentile =
            |entry: &str| Some((scan::number_before(entry, "th=")?, scaled(after(entry, "[")?, 1e3)? / scale));
        let latency = if is_total { &mut direction.total } else { &mut direction.completion };
        latency.percentiles.extend(line.split(',').filter_map(percentile));
        return;
    }
    let kind = label.split(' ').next().filter(|kind| ["lat", "clat"].contains(kind)).zip(time_unit(label));
    *table = kind.filter(|_| label.contains("percentiles")).map(|(kind, scale)| (kind == "lat", scale));
    if let Some(((kind, scale), mean)) = kind.zip(after(rest, "avg=").and_then(|text| scaled(text, 1e3))) {
        let latency = if kind == "lat" { &mut direction.total } else { &mut direction.completion };
        latency.mean.get_or_insert(mean / scale);
    }
}

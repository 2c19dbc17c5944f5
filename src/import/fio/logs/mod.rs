//! Makes a timeline from the logs of `write_iops_log`, `write_bw_log` and `write_lat_log`.

mod files;
mod rows;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

pub use files::{LogFiles, LogPlace};
use rows::{LogFormat, LogRow};

use super::FioEntry;
use crate::import::intervals::{self, Stretch};
use crate::record::{Slot, Timeline};
use crate::units::Unit;

/// A log of every request is summed in intervals of this many seconds.
const FINEST: f64 = 0.1;
/// The shares by which logs may miss their report's total: those of every request, and averaged ones.
const COUNTED_SLACK: f64 = 0.01;
const AVERAGED_SLACK: f64 = 0.1;
/// fio leaves out a window in which nothing finished, but on a busy machine it may also be late with a row. A row that
/// comes within the first number of windows is on time, and one beyond the second follows a stall.
const GAPS: [f64; 2] = [1.75, 3.5];

type Logs<'a> = [(PathBuf, &'a FioEntry)];

/// Whether a file is one of fio's logs, by its name and the start of its text.
pub fn is_log(name: &str, head: &str) -> bool {
    let kind = files::split_name(name).and_then(|(start, _)| start.rsplit_once('_'));
    kind.is_some_and(|(_, kind)| ["iops", "bw", "lat", "slat", "clat"].contains(&kind)) && rows::starts_with_row(head)
}

/// What a report says of the entries whose logs are read.
struct Reported {
    seconds: f64,
    /// A job's directions may run one after another, as writing and verifying do, so its logs may go on until this.
    latest: f64,
    operations: f64,
    bytes: f64,
    /// The seconds in one unit of a logged latency.
    latency_unit: f64,
}

impl LogFiles<'_> {
    /// The timeline of entries that ran side by side, if their logs are there, and the first log that it came from.
    pub fn timeline(&self, jobs: &[&FioEntry]) -> Result<Option<(Timeline, PathBuf)>> {
        let directions = || jobs.iter().flat_map(|job| &job.directions);
        let in_turn = |job: &&FioEntry| job.directions.iter().map(|own| own.seconds).sum::<f64>();
        let reported = Reported {
            seconds: jobs.iter().map(|job| job.seconds()).fold(0.0, f64::max),
            latest: jobs.iter().map(in_turn).fold(0.0, f64::max) * 1.1 + 1.0,
            operations: directions().map(|own| own.operations()).sum(),
            bytes: directions().map(|own| own.bytes()).sum(),
            latency_unit: if jobs.iter().any(|job| job.logs_microseconds) { 1e-6 } else { 1e-9 },
        };
        let is_averaged = |logs: &Logs| logs.iter().any(|(_, job)| LogFormat::of(job).window.is_some());
        let latencies = self.of(jobs, "lat")?;
        if !latencies.is_empty() && !is_averaged(&latencies) {
            return Ok(Some((reported.counted(&latencies, true)?, latencies[0].0.clone())));
        }
        for (kind, unit) in [("iops", Unit::PerSecond), ("bw", Unit::BytesPerSecond)] {
            let logs = self.of(jobs, kind)?;
            let timeline = match is_averaged(&logs) {
                _ if logs.is_empty() => continue,
                true => reported.averaged(&logs, unit, &latencies)?,
                false => reported.counted(&logs, false)?,
            };
            return Ok(Some((timeline, logs[0].0.clone())));
        }
        Ok(None)
    }
}

impl Reported {
    /// The timeline of logs that have a row for each request.
    fn counted(&self, logs: &Logs, are_latencies: bool) -> Result<Timeline> {
        let mut sums: BTreeMap<u64, Slot> = BTreeMap::new();
        let mut end = self.seconds;
        for (path, job) in logs {
            LogFormat::of(job).read(path, self.latest, |row| {
                let waited = row.mean.filter(|_| are_latencies).map_or(0.0, |value| value * self.latency_unit);
                let done = Slot { work: 1.0, timed: u8::from(are_latencies).into(), waited, longest: waited };
                // The last request may be logged at the very end, which belongs to the interval before it.
                sums.entry(((row.at - 1e-4) / FINEST) as u64).or_default().add(&done);
                end = end.max(row.at);
            })?;
        }
        let logged: f64 = sums.values().map(|sum| sum.work).sum();
        check_total(logged, self.operations, COUNTED_SLACK * self.operations + 1.0)?;
        let stretch = |(index, done): (u64, Slot)| Stretch {
            span: index as f64 * FINEST..((index + 1) as f64 * FINEST).min(end),
            done,
        };
        intervals::resample(&Vec::from_iter(sums.into_iter().map(stretch)), FINEST, end)
    }

    /// The timeline of logs whose rows are rates, of operations or else of KiB.
    fn averaged(&self, logs: &Logs, unit: Unit, latencies: &Logs) -> Result<Timeline> {
        let (scale, total) = if unit == Unit::PerSecond { (1.0, self.operations) } else { (1024.0, self.bytes) };
        let mut series = Vec::new();
        for (path, job) in logs {
            series.append(&mut self.series(path, job)?);
        }
        let window = logs.iter().filter_map(|(_, job)| LogFormat::of(job).window).fold(0.0, f64::max);
        if self.seconds < GAPS[1] * window && series.iter().all(|own| own.rows.len() < 2) {
            return Ok(Timeline::new(window));
        }
        let last_rows = || series.iter().filter_map(|own| Some(own.rows.last()?.at));
        // The last part of a window is never logged, so the timeline ends when the first job's log does. A job whose
        // log ends much earlier had finished or stalled.
        let end = last_rows().fold(self.seconds, f64::max);
        let end = last_rows().filter(|last| *last > end - GAPS[0] * window).fold(end, f64::min);
        let unlogged = |own: &LogSeries| {
            let last = own.rows.last().filter(|last| last.at >= end);
            last.map_or(0.0, |last| scale * rate(last) * (self.seconds - last.at).max(0.0))
        };
        let expected = total - series.iter().map(unlogged).sum::<f64>();
        let work = |stretches: &[(usize, Stretch)]| stretches.iter().map(|(_, own)| own.done.work).sum::<f64>();
        // Only the total can tell late rows from empty windows.
        let [empty, late] = GAPS.map(|gap| Vec::from_iter(series.iter().flat_map(|own| own.stretches(gap, scale))));
        let mut stretches = if (work(&late) - expected).abs() < (work(&empty) - expected).abs() { late } else { empty };
        let busiest = |own: &LogSeries| own.rows.iter().map(rate).fold(1.0, f64::max) * scale * own.window;
        // Rates are rounded down to whole numbers, and a window's work may be missing at each end of a log.
        let lost = series.iter().map(|own| GAPS[0] * busiest(own) + scale * self.seconds).sum::<f64>();
        check_total(work(&stretches), expected, AVERAGED_SLACK * total + lost)?;
        self.add_latencies(&mut stretches, latencies, self.operations / total)?;
        let stretches = Vec::from_iter(stretches.into_iter().map(|(_, own)| own));
        // Rows come a little after their windows' ends, and that sliver would otherwise be an interval.
        let whole = (end / window).floor() * window;
        let end = if end - whole < window / 2.0 { whole } else { end };
        Ok(Timeline { unit, ..intervals::resample(&stretches, window, end)? })
    }

    /// Splits an averaged log by direction and job. With `per_job_logs=0` each job's rows follow those of another.
    fn series(&self, path: &Path, job: &FioEntry) -> Result<Vec<LogSeries>> {
        let format = LogFormat::of(job);
        let window = format.window.unwrap_or(0.0);
        ensure!(window > 0.0, "only some of the jobs have log_avg_msec");
        let mut directions: [Vec<LogRow>; 3] = Default::default();
        format.read(path, self.latest, |row| directions[row.direction].push(row))?;
        let jobs = directions.iter().flat_map(|rows| rows.chunk_by(|one, next| next.at > one.at));
        Ok(jobs.map(|rows| LogSeries { window, rows: rows.to_vec() }).collect())
    }

    /// Gives each stretch the latency of its direction's window. One unit of work is this many `operations`.
    fn add_latencies(&self, stretches: &mut Vec<(usize, Stretch)>, logs: &Logs, operations: f64) -> Result<()> {
        let Some(window) = logs.iter().find_map(|(_, job)| LogFormat::of(job).window) else { return Ok(()) };
        let mut means: BTreeMap<(usize, u64), Slot> = BTreeMap::new();
        for (path, job) in logs {
            LogFormat::of(job).read(path, self.latest, |row| {
                if let Some(mean) = row.mean {
                    let done = Slot { timed: 1.0, waited: mean * self.latency_unit, ..Slot::default() };
                    means.entry((row.direction, (row.at / window) as u64)).or_default().add(&done);
                }
                if let Some(greatest) = row.greatest {
                    let done = Slot { longest: greatest * self.latency_unit, ..Slot::default() };
                    stretches.push((row.direction, Stretch { span: (row.at - window).max(0.0)..row.at, done }));
                }
            })?;
        }
        for (direction, Stretch { span, done }) in stretches {
            // A latency is logged by the first request that ends after its window.
            let next = (span.start.midpoint(span.end) / window).ceil() as u64;
            let logged = means.range((*direction, next)..=(*direction, u64::MAX)).next();
            if let Some(mean) = logged.and_then(|(_, own)| own.mean_latency()) {
                done.timed = done.work * operations;
                done.waited = done.timed * mean;
            }
        }
        Ok(())
    }
}

/// One job's averaged rows for one direction.
struct LogSeries {
    window: f64,
    rows: Vec<LogRow>,
}

/// A window has one sample of the rate, which is therefore both its mean and its greatest.
fn rate(row: &LogRow) -> f64 {
    row.mean.or(row.greatest).unwrap_or(0.0)
}

impl LogSeries {
    /// Each row's work, with its direction. A row covers the time since the one before, if that is within `gap` windows.
    fn stretches(&self, gap: f64, scale: f64) -> impl Iterator<Item = (usize, Stretch)> {
        let times = [0.0].into_iter().chain(self.rows.iter().map(|row| row.at));
        self.rows.iter().zip(times).map(move |(row, before)| {
            let start = if row.at - before > gap * self.window { row.at - self.window } else { before };
            (row.direction, Stretch::new(start..row.at, rate(row) * scale * (row.at - start)))
        })
    }
}

fn check_total(logged: f64, expected: f64, slack: f64) -> Result<()> {
    let percent = logged / expected * 100.0;
    ensure!((logged - expected).abs() <= slack, "its logs add up to {percent:.0}% of the run's work");
    Ok(())
}

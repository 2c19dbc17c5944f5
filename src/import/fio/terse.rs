//! fio's terse output, versions 3 to 5: a line of fields for each entry.

use super::{Direction, Job, Latency, Report, duration, extends, fault_in};
use crate::import::scan;

const HEAD: usize = 5;
/// After the directions come 5 fields for the CPU, 7 for depths and 22 for latencies. Disks are optional.
const TAIL: usize = 34;

/// Nothing marks where a run ends, so the lines' own numbers must.
pub(super) fn reports(text: &str, damage: &mut Vec<String>) -> Vec<Report> {
    let mut reports: Vec<Report> = Vec::new();
    if !text.contains(";fio-") {
        return reports;
    }
    // The share of its group's bandwidth that the lines so far account for, and the lines since the last.
    let (mut covered, mut between) = (0.0, Vec::new());
    for line in scan::lines(text) {
        let fields: Vec<&str> = line.split(';').collect();
        let (width, directions) = match fields[..] {
            ["3", version, ..] if version.starts_with("fio-") => (41, 2),
            ["4", version, ..] if version.starts_with("fio-") => (41, 3),
            ["5", version, ..] if version.starts_with("fio-") => (47, 3),
            _ => {
                between.push(line);
                continue;
            }
        };
        if fields.len() < HEAD + width * directions + TAIL {
            damage.push(format!("a line of fio's terse output is cut short, after {} fields", fields.len()));
            continue;
        }
        let parts = ["read", "write", "trim"].into_iter().zip(fields[HEAD..].chunks(width)).take(directions);
        let (directions, shares): (Vec<_>, Vec<_>) = parts.filter_map(|(name, fields)| direction(name, fields)).unzip();
        let whole = |field: &str| field.parse().unwrap_or(0);
        let job = Job {
            name: fields[2].into(),
            group: whole(fields[3]),
            error: whole(fields[4]),
            directions,
            ..Job::default()
        };
        let share = shares.first().copied().flatten();

        let last = reports.last().and_then(|report| report.jobs.last());
        let is_same_group = last.is_some_and(|last| last.group == job.group);
        let is_new_run = match (last, share) {
            (None, _) => true,
            (Some(last), _) if !is_same_group => job.group < last.group,
            (Some(last), Some(share)) if last.name == job.name => covered + share / 2.0 > 1.0,
            _ => reports.last().is_some_and(|report| {
                report.jobs.iter().rev().take(1000).any(|known| known.name == job.name && known.group == job.group)
            }),
        };
        if is_new_run {
            reports.push(Report { version: Some(fields[1].trim_start_matches("fio-").into()), ..Report::default() });
        }
        let is_sibling = !is_new_run && is_same_group;
        covered = share.unwrap_or(1.0) + if is_sibling { covered } else { 0.0 };
        if let Some(report) = reports.last_mut() {
            report.fault = report.fault.take().or(fault_in(between.drain(..)));
            report.jobs.push(job);
        }
    }
    without_interim(reports)
}

/// `--status-interval` prints the run so far. A repeat has about the same runtime, or the same bytes.
fn without_interim(all: Vec<Report>) -> Vec<Report> {
    let bytes = |report: &Report| report.jobs.iter().map(Job::bytes).sum::<f64>();
    let (mut reports, mut is_growing) = (Vec::new(), false);
    for report in all {
        let continues = |earlier: &mut Report| {
            let grew = duration(&report) > duration(earlier) + (duration(earlier) / 10.0).clamp(0.01, 0.2)
                && bytes(&report) > bytes(earlier) * 1.002;
            extends(earlier, &report) && (grew || is_growing)
        };
        is_growing = reports.pop_if(continues).is_some();
        reports.push(report);
    }
    reports
}

/// A direction, and its share of its group's bandwidth if fio had samples to work that out from.
fn direction(name: &str, fields: &[&str]) -> Option<(Direction, Option<f64>)> {
    let number = |index: usize| scan::number(fields[index]);
    let percentile = |field: &&str| {
        field.split_once("%=").and_then(|(percent, time)| Some((percent.parse().ok()?, scan::number(time)? / 1e6)))
    };
    let latency = |mean: usize, percentiles| Latency { mean: number(mean).map(|mean| mean / 1e6), percentiles };
    let direction = Direction {
        name: name.into(),
        bandwidth: number(1).filter(|_| number(0) > Some(0.0))? * 1024.0,
        rate: number(2)?,
        seconds: number(3)? / 1e3,
        completion: latency(10, fields[12..32].iter().filter_map(percentile).collect()),
        total: latency(34, Vec::new()),
    };
    // The percentage is of the sampled mean, which in 2.x is one thread's even in a group's line.
    let share = number(38).zip(number(39)).map(|(percent, mean)| direction.bandwidth / 1024.0 / mean * percent / 100.0);
    Some((direction, share.filter(|share| share.is_finite() && *share > 0.0)))
}

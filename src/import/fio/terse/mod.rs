//! Reads fio's terse output, versions 2 to 5. Nothing marks where a run ends, so that is inferred from the numbers in
//! the lines.

mod line;

use std::collections::HashSet;

use anyhow::Result;

use line::{GroupShare, TerseLine};

use super::is_before_start;
use super::{ALL_CLIENTS, Faults, FioEntry, FioReport, duration, extends};
use crate::import::Reading;
use crate::import::scan::Span;

/// How many lines are searched for the rest of a group.
const MOST_JOBS: usize = 1024;
/// Below this rate, rounding down to a whole number can lose more than 1%.
const COARSE_RATE: f64 = 100.0;

pub(super) fn reports(text: &str, reading: &mut Reading) -> Result<Vec<FioReport>> {
    if !text.contains(";fio-") && !text.contains("%=") {
        return Ok(Vec::new());
    }
    let mut lines = Vec::new();
    // These are the error messages before each line, and after the last.
    let mut faults = vec![Faults::default()];
    for text in Span::lines(text) {
        let Some((fields, width)) = line::fields(text) else {
            faults[lines.len()].notice(text);
            continue;
        };
        match TerseLine::read(text, &fields, width)? {
            Some(line) => {
                lines.push(line);
                faults.push(Faults::default());
            }
            None => reading.failures.push(text.error("fio's terse output is cut short").to_string()),
        }
    }
    if lines.iter().flat_map(|line| &line.job.directions).any(|direction| direction.rate < COARSE_RATE) {
        reading.note("fio's terse output rounds rates down to whole numbers, which is coarse here; its JSON does not");
    }
    Ok(without_interim(into_reports(lines, faults, reading)))
}

fn into_reports(lines: Vec<TerseLine>, faults: Vec<Faults>, reading: &mut Reading) -> Vec<FioReport> {
    let ties = ties(&lines);
    let mut reports: Vec<FioReport> = Vec::new();
    let mut faults = faults.into_iter();
    // These are the names seen so far in the last group of the last report.
    let mut names = HashSet::new();
    for (line, is_tied) in lines.into_iter().zip(ties) {
        let group =
            reports.last().and_then(|report| report.jobs.last()).map(|last| (last.group, last.name == ALL_CLIENTS));
        if group.is_none_or(|(group, _)| group != line.job.group) {
            names = HashSet::new();
        }
        let is_repeat = !names.insert(line.job.name.clone()) && !is_tied;
        if line.job.name == ALL_CLIENTS {
            join_clients(&mut reports, &line.job);
        } else if is_repeat || group.is_none_or(|(group, is_sum)| is_sum || line.job.group < group) {
            if is_repeat && line.disk.is_none() && !line.is_sampled {
                reading.note(
                    "fio's terse output does not show whether these lines of one name are runs or the jobs of one run, \
                     and they are taken for runs; use group_reporting, or JSON",
                );
            }
            names = HashSet::from([line.job.name.clone()]);
            reports.push(FioReport { version: line.version, ..FioReport::default() });
        }
        let said = faults.next().unwrap_or_default();
        if let Some(report) = reports.last_mut() {
            report.faults = std::mem::take(&mut report.faults).and(said);
            report.jobs.push(line.job);
        }
    }
    if let Some((report, said)) = reports.last_mut().zip(faults.next()) {
        report.faults = std::mem::take(&mut report.faults).and(said);
    }
    reports
}

/// For each line, whether the numbers show that it belongs to the same run as the line before it.
fn ties(lines: &[TerseLine]) -> Vec<bool> {
    let mut ties = Vec::new();
    for group in lines.chunk_by(|one, other| one.job.group == other.job.group) {
        let mut rest = group;
        while !rest.is_empty() {
            let count = side_by_side(&rest[..rest.len().min(MOST_JOBS)]).unwrap_or(1);
            ties.extend((0..count).map(|place| place > 0));
            rest = &rest[count..];
        }
    }
    // A job without bandwidth samples does not reveal its group's rate, but the jobs of one run all end with the same
    // disk counters.
    let mut seen = HashSet::new();
    for (place, line) in lines.iter().enumerate() {
        let has_same_disk = place > 0 && line.disk.is_some() && line.disk == lines[place - 1].disk;
        // An identical line is a copy of a run, and not another job.
        let is_new = has_same_disk && !seen.contains(line.text);
        if !is_new {
            seen = HashSet::new();
        }
        seen.insert(line.text);
        ties[place] |= is_new && !line.is_sampled;
    }
    ties
}

/// Counts the leading lines that ran side by side: those that add up to their group's rate, which is all their work
/// over the longest time.
fn side_by_side(lines: &[TerseLine]) -> Option<usize> {
    let (known, name, whole) = lines.iter().enumerate().find_map(|(place, line)| {
        let mut shares = line.job.directions.iter().zip(&line.shares);
        shares.find_map(|(direction, share)| Some((place, &direction.name, share.group_rate?)))
    })?;
    // Every figure here was rounded down to whole KiB.
    let is_whole = |rate: f64, lost: f64| (rate - whole).abs() <= whole * 0.0005 + 1.0 + lost;
    let mut kib = 0.0;
    let mut seconds: f64 = 0.0;
    for (place, line) in lines.iter().enumerate() {
        let mut shares = line.job.directions.iter().zip(&line.shares);
        let Some((direction, GroupShare { kib: own, group_rate })) = shares.find(|(own, _)| own.name == *name) else {
            continue;
        };
        if group_rate.is_some_and(|rate| !is_whole(rate, 0.0)) {
            return None;
        }
        kib += own;
        seconds = seconds.max(direction.seconds);
        if place >= known && is_whole(kib / seconds, (place + 1) as f64 / seconds) {
            return Some(place + 1);
        }
    }
    None
}

/// Each server's lines look like a run of their own, until the client's total shows that they are one.
fn join_clients(reports: &mut Vec<FioReport>, sum: &FioEntry) {
    let mut bytes = 0.0;
    let is_missing = |report: &&FioReport| {
        let is_missing = bytes < sum.bytes() * 0.999 && report.jobs.last().is_some_and(|job| job.name != ALL_CLIENTS);
        if is_missing {
            // A line's bandwidth is rounded down to whole KiB.
            bytes += report.jobs.iter().map(|job| job.bytes() + 1024.0 * job.seconds()).sum::<f64>();
        }
        is_missing
    };
    let count = reports.iter().rev().take_while(is_missing).count();
    let joined = reports.split_off(reports.len() - count).into_iter().reduce(|mut all, report| {
        all.jobs.extend(report.jobs);
        FioReport { faults: all.faults.and(report.faults), ..all }
    });
    reports.extend(joined);
}

/// Drops the interim reports that `--status-interval` prints. Those grow in both runtime and bytes, whereas a repeat of
/// the run has about the same runtime, or the same bytes.
fn without_interim(all: Vec<FioReport>) -> Vec<FioReport> {
    let bytes = |report: &FioReport| report.jobs.iter().map(FioEntry::bytes).sum::<f64>();
    let mut reports: Vec<FioReport> = Vec::new();
    let mut is_growing = false;
    for mut report in all {
        let continues = |earlier: &mut FioReport| {
            let grew = duration(&report) > duration(earlier) + (duration(earlier) / 10.0).clamp(0.01, 0.2)
                && bytes(&report) > bytes(earlier) * 1.002;
            extends(earlier, &report) && (grew || is_growing || is_before_start(earlier))
        };
        let earlier = reports.pop_if(continues);
        is_growing = earlier.is_some();
        if let Some(earlier) = earlier {
            report.follow(earlier);
        }
        reports.push(report);
    }
    reports
}

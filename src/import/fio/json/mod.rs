//! fio's JSON and json+, from 2.x and 3.x, local or client/server.

mod echo;

use serde_json::Value;

use super::is_before_start;
use super::{
    DIRECTIONS, DirectionStats, Faults, FioEntry, FioLatency, FioReport, duration, extends, faults, goes_on, version,
};
use crate::import::{Reading, scan};

/// The clock and the runtime advance together within one run, but for ramps and rounding.
const SLACK_SECONDS: f64 = 1.5;

pub(super) fn reports(text: &str, reading: &mut Reading) -> Vec<FioReport> {
    let mut reports: Vec<FioReport> = Vec::new();
    let mut then = None;
    let mut rest = "";
    for found in scan::located_documents(text, "\"fio version\"") {
        rest = "";
        let report = match &found.document {
            Ok(document) => report(document, found.text, found.before).map(|report| (report, time(document))),
            Err(damage) => Err(scan::damage("fio", damage)),
        };
        let Ok((mut report, now)) = report.map_err(|why| reading.failures.push(why)) else { continue };
        if let Some(earlier) = reports.pop_if(|earlier| continues(earlier, &report, then.zip(now))) {
            report.follow(earlier);
        }
        reports.push(report);
        then = now;
        rest = found.after;
    }
    // A script may have put fio's error messages after its results.
    if let Some(last) = reports.last_mut() {
        last.faults.notice_all(rest);
    }
    reports
}

/// When a report was printed.
#[derive(Clone, Copy)]
struct ReportTime {
    clock: f64,
    /// The seconds since fio started, rounded up.
    age: Option<f64>,
}

fn time(document: &Value) -> Option<ReportTime> {
    let clock = document["timestamp_ms"].as_f64().map(|ms| ms / 1e3).or(document["timestamp"].as_f64())?;
    Some(ReportTime { clock, age: document["jobs"][0]["elapsed"].as_f64() })
}

/// Whether two reports are from one start of fio. Their ages are too rough to tell that of a short run.
fn have_one_start((then, now): (ReportTime, ReportTime)) -> bool {
    let elapsed = now.clock - then.clock;
    let agrees = |(old, new): (f64, f64)| old >= 2.0 * SLACK_SECONDS && (new - old - elapsed).abs() < SLACK_SECONDS;
    elapsed > 0.0 && then.age.zip(now.age).is_some_and(agrees)
}

/// Whether `later` is the same run as `earlier`, printed again by `--status-interval`. It is if a new run would not
/// have fitted in the time between them.
fn continues(earlier: &FioReport, later: &FioReport, times: Option<(ReportTime, ReportTime)>) -> bool {
    let elapsed = times.map(|(then, now)| now.clock - then.clock);
    let gained = duration(later) - duration(earlier);
    let is_soon = elapsed
        .is_some_and(|elapsed| elapsed > 0.0 && elapsed < duration(later) && (elapsed - gained).abs() < SLACK_SECONDS);
    // The final report may come in the same tick of the clock as the last interim one.
    let is_at_once = elapsed == Some(0.0) && earlier.jobs.iter().any(|job| !job.earlier.is_empty());
    let pairs = || earlier.jobs.iter().zip(&later.jobs);
    let ends_ramp = |(old, new): (&FioEntry, &FioEntry)| elapsed.is_some_and(|elapsed| old.ramps_into(new, elapsed));
    let is_past_ramp = pairs().any(ends_ramp) && pairs().all(|(old, new)| ends_ramp((old, new)) || goes_on(old, new));
    // A report waits for a job that has stalled, and then has the runtime from before its wait.
    let was_held_up = gained > 0.0 && times.is_some_and(have_one_start);
    is_past_ramp || (extends(earlier, later) && (is_soon || is_at_once || is_before_start(earlier) || was_held_up))
}

fn report(document: &Value, text: &str, before: &str) -> Result<FioReport, String> {
    let entries = document["jobs"].as_array().or(document["client_stats"].as_array());
    let mut jobs: Vec<FioEntry> = entries.into_iter().flatten().map(job).collect();
    echo::give_options(text, &mut jobs)?;
    let is_early = is_before_3_15(document);
    for job in &mut jobs {
        // A group is named after its first job and shows its last one's options, so an offset is not the group's.
        if job.options.get("group_reporting").is_some_and(|on| on != "0") {
            job.options.remove("offset");
        }
        // The first versions that had `lat_percentiles` list its results under the completion latency.
        if job.options.get("lat_percentiles").is_some_and(|on| on != "0") && is_early {
            for direction in job.directions.iter_mut().filter(|own| own.total.percentiles.is_empty()) {
                direction.total.percentiles = std::mem::take(&mut direction.completion.percentiles);
            }
        }
    }
    let mut faults = Faults::default();
    faults.notice_all(before);
    Ok(FioReport { version: document["fio version"].as_str().and_then(version), jobs, faults })
}

fn is_before_3_15(document: &Value) -> bool {
    let minor = document["fio version"].as_str().and_then(|name| name.strip_prefix("fio-3.")?.split(['-', '.']).next());
    minor.and_then(|minor| minor.parse().ok()).is_some_and(|minor: u32| minor < 15)
}

fn job(entry: &Value) -> FioEntry {
    let reached =
        entry["iodepth_level"].as_object().into_iter().flatten().filter(|(_, share)| share.as_f64() > Some(0.0));
    let mut job = FioEntry {
        name: entry["jobname"].as_str().unwrap_or_default().into(),
        group: entry["groupid"].as_f64().unwrap_or(0.0) as u64,
        host: entry["hostname"].as_str().map(Into::into),
        sync: latency(&entry["sync"], "lat"),
        syncs: entry["sync"]["lat_ns"]["N"].as_f64(),
        cpu: ["usr_cpu", "sys_cpu", "ctx"].map(|key| entry[key].as_f64()),
        depth_class: reached.filter_map(|(class, _)| class.trim_start_matches(">=").parse().ok()).max(),
        logs_microseconds: DIRECTIONS.iter().any(|name| entry[name].get("clat").is_some()),
        ..FioEntry::default()
    };
    job.fault = entry.get("error").and_then(|code| match code.as_f64() {
        Some(code) => faults::of_error(code.abs().ceil() as u64),
        None => Some("its `error` is not a number".into()),
    });
    for name in DIRECTIONS {
        match entry.get(name).map(|value| direction(name, value)) {
            Some(Ok(direction)) if direction.rate > 0.0 || direction.bandwidth > 0.0 => job.directions.push(direction),
            Some(Err(key)) => {
                job.fault = job.fault.or(Some(format!("its {name} `{key}` is not a number of 0 or more")))
            }
            _ => {}
        }
    }
    // `unified_rw_reporting=both` repeats the other directions as their sum.
    if job.directions.len() > 1 {
        job.directions.retain(|direction| direction.name != "mixed");
    }
    job
}

/// Reads one direction, or returns the key that has no number. Skipping the direction would make the job seem to have
/// done less.
fn direction(name: &str, value: &Value) -> Result<DirectionStats, &'static str> {
    let number = |key: &'static str| value[key].as_f64().filter(|number| *number >= 0.0).ok_or(key);
    // The older `bw` is in whole KiB/s.
    let bandwidth = if value.get("bw_bytes").is_some() { number("bw_bytes")? } else { number("bw")? * 1024.0 };
    let rate = number("iops")?;
    let seconds = if value.get("runtime").is_some() { number("runtime")? / 1e3 } else { 0.0 };
    Ok(DirectionStats {
        name: name.into(),
        rate,
        bandwidth,
        seconds,
        count: None,
        exact_work: Some((rate * seconds).round()),
        total: latency(value, "lat"),
        completion: latency(value, "clat"),
    })
}

/// Before 3.0, times are in microseconds.
fn latency(value: &Value, kind: &str) -> FioLatency {
    let nanoseconds = value.get(format!("{kind}_ns")).map(|times| (times, 1e9));
    let (times, scale) = nanoseconds.unwrap_or((&value[kind], 1e6));
    let percentiles = times["percentile"].as_object().into_iter().flatten();
    let percentiles = percentiles.filter_map(|(percent, time)| Some((percent.parse().ok()?, time.as_f64()? / scale)));
    let [mean, max] = ["mean", "max"].map(|name| times[name].as_f64().map(|time| time / scale));
    FioLatency { mean, max, percentiles: percentiles.collect() }
}

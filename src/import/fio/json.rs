//! fio's JSON and json+, from 2.x and 3.x, local or client/server.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Direction, Job, Latency, Report, duration, extends, fault_in};
use crate::import::scan;

/// The clock and the runtime advance together within one run, but for ramps and rounding.
const SLACK_SECONDS: f64 = 1.5;

pub(super) fn reports(text: &str, damage: &mut Vec<String>) -> Vec<Report> {
    let (mut reports, mut then): (Vec<Report>, _) = (Vec::new(), None);
    for (before, document) in scan::documents(text, "\"fio version\"") {
        let Ok(document) = document.map_err(|error| damage.push(scan::damage("fio", &error))) else { continue };
        let mut report = Report {
            version: document["fio version"].as_str().map(|version| version.trim_start_matches("fio-").into()),
            jobs: jobs(&document),
            fault: fault_in(scan::lines(before)),
        };
        let now = document["timestamp_ms"].as_f64().map(|ms| ms / 1e3).or(document["timestamp"].as_f64());
        // `--status-interval` prints the run so far, again and again. A new run would not fit in the time between.
        let continues = |earlier: &mut Report| {
            let gained = duration(&report) - duration(earlier);
            let is_soon = now.zip(then).is_some_and(|(now, then): (f64, f64)| {
                now > then && now - then < duration(&report) && (now - then - gained).abs() < SLACK_SECONDS
            });
            extends(earlier, &report)
                && (is_soon
                    || duration(earlier) == 0.0 && earlier.jobs.iter().all(|job| job.error == 0) && gained > 0.0)
        };
        if let Some(earlier) = reports.pop_if(continues) {
            report.fault = earlier.fault.or(report.fault);
        }
        reports.push(report);
        then = now;
    }
    reports
}

fn options(value: &Value) -> BTreeMap<String, String> {
    let pairs = value.as_object().into_iter().flatten();
    pairs.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned()))).collect()
}

fn jobs(document: &Value) -> Vec<Job> {
    let entries = document["jobs"].as_array().or(document["client_stats"].as_array()).into_iter().flatten();
    let mut jobs: Vec<Job> = entries.map(job).collect();
    let mut global = options(&document["global options"]);
    // Of several [global] sections only the last value is printed, which earlier jobs did not have.
    let is_false = |name: &str, holds: fn(&Job, &str) -> bool| {
        let inherits = |job: &&Job| !job.options.keys().any(|own| own.starts_with(name));
        let with_global =
            |job: &Job| Job { options: global.clone().into_iter().chain(job.options.clone()).collect(), ..job.clone() };
        global.get(name).is_some_and(|value| jobs.iter().filter(inherits).any(|job| !holds(&with_global(job), value)))
    };
    let stale = [
        ("rw", is_false("rw", Job::has_mode)),
        ("bs", is_false("bs", |job, block| job.has_block(block) != Some(false))),
    ];
    global.retain(|name, _| !stale.contains(&(name, true)));
    for job in &mut jobs {
        job.options = global.clone().into_iter().chain(std::mem::take(&mut job.options)).collect();
        // A group is named after its first job and shows its last one's options, so an offset is not the group's.
        if job.options.get("group_reporting").is_some_and(|on| on != "0") {
            job.options.remove("offset");
        }
    }
    jobs
}

fn job(entry: &Value) -> Job {
    let mut directions: Vec<Direction> =
        ["read", "write", "trim", "mixed"].iter().filter_map(|name| direction(name, &entry[name])).collect();
    // `unified_rw_reporting=both` repeats the others as their sum.
    if directions.len() > 1 {
        directions.retain(|direction| direction.name != "mixed");
    }
    let reached =
        entry["iodepth_level"].as_object().into_iter().flatten().filter(|(_, share)| share.as_f64() > Some(0.0));
    Job {
        name: entry["jobname"].as_str().unwrap_or_default().into(),
        group: entry["groupid"].as_u64().unwrap_or(0),
        host: entry["hostname"].as_str().map(Into::into),
        error: entry["error"].as_i64().unwrap_or(0).unsigned_abs(),
        options: options(&entry["job options"]),
        directions,
        cpu: ["usr_cpu", "sys_cpu", "ctx"].map(|key| entry[key].as_f64()),
        depth_class: reached.filter_map(|(class, _)| class.trim_start_matches(">=").parse().ok()).max(),
    }
}

fn direction(name: &str, value: &Value) -> Option<Direction> {
    // Before 3.0, bandwidth is only in KiB/s and latency in microseconds.
    let bandwidth = value["bw_bytes"].as_f64().or(value["bw"].as_f64().map(|kib| kib * 1024.0))?;
    let latency = |kind: &str| {
        let nanoseconds = value.get(format!("{kind}_ns")).map(|times| (times, 1e9));
        let (times, scale) = nanoseconds.unwrap_or((&value[kind], 1e6));
        let percentiles = times["percentile"].as_object().into_iter().flatten();
        let percentiles =
            percentiles.filter_map(|(percent, time)| Some((percent.parse().ok()?, time.as_f64()? / scale)));
        Latency { mean: times["mean"].as_f64().map(|mean| mean / scale), percentiles: percentiles.collect() }
    };
    let rate = value["iops"].as_f64().filter(|rate| *rate > 0.0 || bandwidth > 0.0)?;
    let seconds = value["runtime"].as_f64().unwrap_or(0.0) / 1e3;
    Some(Direction { name: name.into(), rate, bandwidth, seconds, total: latency("lat"), completion: latency("clat") })
}

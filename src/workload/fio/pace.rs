//! Jobs that are held to a fixed rate, and whether they kept it.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::jobs::{self, FioJob};
use crate::import::{self, FioEntry};
use crate::units::parse_size;

/// A run that does less than this share of its work was not at its rate.
const ENOUGH: f64 = 0.9;
/// fio counts its runtime in whole milliseconds.
const ROUNDING_SECONDS: f64 = 0.002;
/// The directions are in the order of fio's lists.
const DIRECTIONS: [&str; 3] = ["read", "write", "trim"];
/// Jobs that differ only in these options take equally long at the same rate.
const INCIDENTAL: &[&str] =
    &["name", "description", "stonewall", "new_group", "numjobs", "filename", "directory", "offset", "cpus_allowed"];

pub fn is_paced(job: &FioJob) -> bool {
    let mut options: BTreeMap<String, String> =
        job.options().map(|(name, value)| (name.into(), value.into())).collect();
    if job.get("read_iolog").is_none() {
        options.entry("rw".into()).or_insert("read".into());
    }
    job.is_measured() && import::fio_is_paced(&options)
}

/// Whether a group's jobs must be reported one by one. fio's total could hide a job that fell behind, or make a job
/// that ended early seem to have fallen behind.
pub fn needs_own_entries(group: &[FioJob]) -> bool {
    let essence = |job| BTreeMap::from_iter(FioJob::options(job).filter(|(name, _)| !INCIDENTAL.contains(name)));
    let has_length = group[0].is_on("time_based") || group[0].get("size").is_some_and(|size| !size.ends_with('%'));
    group.iter().any(is_paced) && group[1..].iter().any(|job| !has_length || essence(job) != essence(&group[0]))
}

/// One direction's value in a list such as `1m,500k`, whose last value holds for the directions after it.
fn cap(list: &str, direction: usize) -> Option<f64> {
    let text = jobs::fill_keywords(list.split([',', ':']).take(direction + 1).last()?).to_lowercase();
    let value = parse_size(&text).ok().filter(|value| *value > 0)? as f64;
    let power = text.chars().find_map(|letter| "kmgtp".find(letter)).map_or(0, |place| place as i32 + 1);
    // To fio, `1MiB` is a million.
    Some(if text.contains('i') { value / 1.024f64.powi(power) } else { value })
}

/// Fails if an entry, which adds up so many `jobs` with its options, fell a tenth short of its rate.
pub fn prove(entry: &FioEntry, jobs: u64) -> Result<()> {
    for (option, unit) in [("rate_iops", "operations/s"), ("rate", "bytes/s")] {
        let Some(list) = entry.options.get(option) else { continue };
        for done in &entry.directions {
            let direction = DIRECTIONS.iter().position(|name| *name == done.name);
            let asked = direction.map_or_else(|| mixed_cap(entry, list), |direction| cap(list, direction));
            let Some(asked) = asked.map(|asked| asked * jobs as f64) else { continue };
            let found = if option == "rate" { done.bandwidth } else { done.rate };
            // Requests at random times may be fewer by chance: this allows three standard deviations.
            let is_random = entry.options.get("rate_process").is_some_and(|process| process == "poisson");
            let chance = if is_random { 3.0 / (done.rate * done.seconds).sqrt() } else { 0.0 };
            ensure!(
                found * (1.0 + chance) * done.seconds >= asked * ENOUGH * (done.seconds - ROUNDING_SECONDS),
                "it fell short of its fixed rate: {option}={list} asks for {asked:.0} {unit}, and it did {found:.0}; \
                 lower {option}, or remove it to compare the highest rates"
            );
        }
    }
    Ok(())
}

/// The least that the caps of the job's directions add up to, for the sum that `unified_rw_reporting` prints.
fn mixed_cap(entry: &FioEntry, list: &str) -> Option<f64> {
    let mode = entry.options.get("rw").map_or("read", |mode| mode.split(':').next().unwrap_or(mode));
    let is_lopsided = |name| entry.options.get(name).is_some_and(|share| ["0", "100"].contains(&share.as_str()));
    let is_mix = mode.ends_with("rw") && !is_lopsided("rwmixread") && !is_lopsided("rwmixwrite");
    let is_done = |direction: &usize| mode.contains(DIRECTIONS[*direction]) || is_mix && *direction < 2;
    (0..DIRECTIONS.len()).filter(is_done).filter_map(|direction| cap(list, direction)).reduce(|sum, cap| sum + cap)
}

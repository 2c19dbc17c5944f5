//! Adds entries together as fio's own `group_reporting` and `unified_rw_reporting` do.

use super::{DIRECTIONS, DirectionStats, FioEntry, FioLatency};
use crate::import::Run;
use crate::units::{Metric, Statistic};

const PERCENTILES: [f64; 6] = [50.0, 90.0, 95.0, 99.0, 99.9, 99.99];

/// The combined metrics of entries that ran side by side.
pub fn total(jobs: &[&FioEntry]) -> Vec<(Metric, f64)> {
    let mut run = Run::default();
    add(&mut run, jobs);
    run.values
}

pub(super) fn add(run: &mut Run, jobs: &[&FioEntry]) {
    let all: Vec<&DirectionStats> = jobs.iter().flat_map(|job| &job.directions).collect();
    let (rate, bandwidth) = rates(&all);
    run.add(Metric::operations(), Some(rate));
    run.add(Metric::bandwidth(), Some(bandwidth));
    run.add(Metric::mean_latency(), mean(&weighed(&all, |own| &own.total)));
    for name in DIRECTIONS {
        let own: Vec<&DirectionStats> = all.iter().copied().filter(|direction| direction.name == name).collect();
        if own.is_empty() {
            continue;
        }
        let (rate, bandwidth) = rates(&own);
        run.add(Metric::operations().for_part(name), Some(rate));
        run.add(Metric::bandwidth().for_part(name), Some(bandwidth));
        add_latency(run, |statistic| Metric::latency(name, statistic), &weighed(&own, |own| &own.total));
        add_latency(run, |statistic| completion_latency(name, statistic), &weighed(&own, |own| &own.completion));
    }
    let syncs =
        |job: &FioEntry| job.syncs.unwrap_or_else(|| job.directions.iter().map(DirectionStats::operations).sum());
    let syncing = jobs.iter().filter(|job| job.sync.mean.is_some_and(|mean| mean > 0.0));
    add_latency(
        run,
        |statistic| Metric::latency("sync", statistic),
        &Vec::from_iter(syncing.map(|job| (&job.sync, syncs(job)))),
    );

    let share = |kind: usize| weighted_mean(jobs.iter().map(|job| Some((job.cpu[kind]?, job.seconds()))));
    run.add(Metric::time("runtime"), jobs.iter().map(|job| job.seconds()).reduce(f64::max));
    run.add(Metric::cost("user CPU %"), share(0));
    run.add(Metric::cost("system CPU %"), share(1));
    run.add(Metric::cost("context switches"), jobs.iter().map(|job| job.cpu[2]).sum());
}

/// Operations and bytes a second: all the work over the longest time. A sum of rates would count a job that ended
/// early as if it had gone on.
pub(super) fn rates(directions: &[&DirectionStats]) -> (f64, f64) {
    let longest = directions.iter().map(|own| own.seconds).fold(0.0, f64::max);
    let sum = |part: fn(&DirectionStats) -> f64| directions.iter().fold(0.0, |sum, own| sum + part(own));
    if directions.iter().all(|own| own.seconds == longest) {
        return (sum(|own| own.rate), sum(|own| own.bandwidth));
    }
    (sum(DirectionStats::operations) / longest, sum(DirectionStats::bytes) / longest)
}

/// Picks one latency from each direction, and pairs it with the direction's number of operations.
fn weighed<'a>(
    directions: &[&'a DirectionStats],
    latency: fn(&DirectionStats) -> &FioLatency,
) -> Vec<(&'a FioLatency, f64)> {
    directions.iter().map(|own| (latency(own), own.operations())).collect()
}

/// With `gtod_reduce`, fio prints zeros for what it did not time.
fn mean(latencies: &[(&FioLatency, f64)]) -> Option<f64> {
    weighted_mean(latencies.iter().map(|(latency, count)| Some((latency.mean.filter(|mean| *mean > 0.0)?, *count))))
}

/// The mean of values with their weights, if none is missing.
fn weighted_mean(parts: impl Iterator<Item = Option<(f64, f64)>>) -> Option<f64> {
    let parts = parts.collect::<Option<Vec<_>>>()?;
    if let [(value, _)] = parts[..] {
        return Some(value);
    }
    let whole: f64 = parts.iter().map(|(_, weight)| weight).sum();
    (whole > 0.0).then(|| parts.iter().map(|(value, weight)| value * weight / whole).sum())
}

/// The completion latency is nearly the whole latency, so only its tail is worth a row of its own.
fn completion_latency(direction: &str, statistic: Statistic) -> Metric {
    let is_minor = statistic != Statistic::Percentile(99.0);
    Metric { is_minor, ..Metric::latency(&format!("{direction} completion"), statistic) }
}

/// Percentiles cannot be merged, so only a lone latency has them.
fn add_latency(run: &mut Run, metric: impl Fn(Statistic) -> Metric, latencies: &[(&FioLatency, f64)]) {
    run.add(metric(Statistic::Mean), mean(latencies));
    let [(latency, _)] = latencies else { return };
    for percent in PERCENTILES {
        let metric = metric(Statistic::Percentile(percent));
        match latency.percentiles.iter().find(|(own, seconds)| *own == percent && *seconds > 0.0) {
            Some((_, seconds)) if is_capped(*seconds) => run.add_extra(metric, Some(*seconds)),
            found => run.add(metric, found.map(|(_, seconds)| *seconds)),
        }
    }
}

/// Whether a percentile is the top of fio's histogram, in 2.x or in 3.x, and so only a lower bound.
fn is_capped(seconds: f64) -> bool {
    (16.7116..=16.712).contains(&seconds) || (17.1127..=17.113).contains(&seconds)
}

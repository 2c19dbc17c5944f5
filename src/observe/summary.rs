//! The probes' samples of one trial, as values that can stand beside another trial's.

use std::collections::BTreeMap;

use super::block::BlockSample;
use super::io::IoSample;
use super::irq::IrqSample;
use super::probe::LostRow;
use super::query::{QueryGroup, QuerySample};
use crate::units::Metric;

/// Of interrupts' sources and of pre-emptors, only the largest are kept.
const MOST_NAMED: usize = 3;
/// abperf's own counters are read from these filesystems, so their calls are not the work's.
const LEFT_OUT: [&str; 2] = ["proc", "sysfs"];

pub struct ProbeSummary {
    operations: f64,
    pub values: Vec<(Metric, f64)>,
    /// The events that the probes could not count.
    pub lost: u64,
}

impl ProbeSummary {
    /// Counts and times are divided by the trial's `operations`.
    pub fn new(operations: u64) -> Self {
        Self { operations: operations as f64, values: Vec::new(), lost: 0 }
    }

    pub fn add_io(&mut self, sample: &IoSample) {
        for row in &sample.filesystems {
            if row.filesystem.as_deref().is_some_and(|filesystem| LEFT_OUT.contains(&filesystem)) {
                continue;
            }
            for transfers in row.transfers() {
                for (direction, count) in [("reads", transfers.reads), ("writes", transfers.writes)] {
                    let metric = Metric::cost(&format!("io: {} {direction}", transfers.pattern));
                    self.add_per_operation(metric, count.unwrap_or(0) as f64);
                }
            }
            for (call, count) in row.calls() {
                self.add_per_operation(Metric::cost(&format!("io: {call}")), count as f64);
            }
        }
        self.add_lost(sample.lost);
    }

    /// Only the requests to the trial's own `disks` are kept.
    pub fn add_block(&mut self, sample: &BlockSample, disks: &[String]) {
        for row in sample.requests.iter().filter(|row| disks.contains(&row.device)) {
            let disk = if disks.len() > 1 { format!("{} ", row.device) } else { String::new() };
            let name = |what: &str| format!("block: {disk}{} {what}", row.operation);
            self.add(Metric::time(&name("latency p50")), row.latency.p50);
            self.add(Metric::time(&name("latency p99")), row.latency.p99);
            self.add(Metric::bytes(&name("size")), row.size.mean);
            self.add(Metric::cost(&name("queue depth")), row.depth.mean);
        }
        self.add_lost(sample.lost);
    }

    pub fn add_queries(&mut self, totals: &QuerySample) {
        for row in &totals.groups {
            match row.group {
                QueryGroup::All => {
                    self.add(Metric::time("query: latency p50"), row.latency.p50);
                    self.add(Metric::time("query: latency p99"), row.latency.p99);
                }
                QueryGroup::Preempted | QueryGroup::CacheHit => {
                    self.add_per_operation(Metric::cost(&format!("query: {}", row.group.name())), row.queries as f64);
                }
                QueryGroup::NotPreempted | QueryGroup::CacheMiss => {}
            }
        }
        for row in totals.preemptors.iter().take(MOST_NAMED) {
            self.add_per_operation(Metric::time(&format!("query: time lost to {}", row.command)), row.taken);
        }
        self.add_lost(totals.lost);
    }

    pub fn add_interrupts(&mut self, sample: &IrqSample) {
        let mut sources = BTreeMap::<&str, f64>::new();
        for row in &sample.sources {
            *sources.entry(&row.source).or_default() += row.taken;
        }
        let mut sources = Vec::from_iter(sources);
        sources.sort_by(|a, b| b.1.total_cmp(&a.1));
        for (source, taken) in sources.into_iter().take(MOST_NAMED) {
            self.add_per_operation(Metric::time(&format!("irq: time in {source}")), taken);
        }
        self.add_lost(sample.lost);
    }

    /// The values of one metric are added up, and a metric that stays at zero is left out.
    fn add(&mut self, metric: Metric, value: Option<f64>) {
        let Some(value) = value.filter(|value| *value > 0.0) else { return };
        match self.values.iter_mut().find(|(own, _)| *own == metric) {
            Some((_, sum)) => *sum += value,
            None => self.values.push((metric, value)),
        }
    }

    fn add_per_operation(&mut self, metric: Metric, amount: f64) {
        self.add(metric.per_operation(), Some(amount / self.operations));
    }

    fn add_lost(&mut self, lost: Option<LostRow>) {
        self.lost += lost.map_or(0, |lost| lost.events);
    }
}

//! Reads the load generators for networks and servers.

mod hey;
mod iperf3;
mod memtier;
mod netperf;
mod redis;
mod wrk;

use super::{Reader, Run};
use crate::units::{Metric, Statistic};

pub static READERS: &[(&str, Reader)] = &[
    ("wrk", wrk::read),
    ("hey", hey::read),
    ("redis-benchmark", redis::read),
    ("memtier_benchmark", memtier::read),
    ("iperf3", iperf3::read),
    ("netperf", netperf::read),
];

/// A run that misses this share of its fixed rate, or of its length, is invalid.
const SHORTFALL: f64 = 0.1;

/// The percentage of the datagrams that did not arrive.
fn loss() -> Metric {
    Metric::cost("lost %")
}

impl Run {
    fn of_client(tool: &str, phase: Option<&str>, number: usize) -> Self {
        Self { is_client: true, ..Self::new(tool, phase, number) }
    }

    /// Adds a statistic of the latency of all requests, unless the tool rounded it to zero.
    fn add_request_latency(&mut self, statistic: Statistic, seconds: f64) {
        self.add(Metric::overall_latency(statistic), Some(seconds).filter(|seconds| *seconds > 0.0));
    }

    /// Makes the run invalid. The first reason is the one that is kept.
    fn spoil(&mut self, why: impl Into<String>) {
        self.invalid.get_or_insert(why.into());
    }
}

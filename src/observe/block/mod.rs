//! Each block device's requests: their latency and size, and the depth of the queue that they met.

use anyhow::Result;
use serde_json::json;

use super::probe::{Probe, ProbeHistogram, Tallies};
use super::{Observer, Row, Scope};

const OPERATIONS: [&str; 5] = ["read", "write", "flush", "discard", "other"];

pub struct Block {
    probe: Probe,
    /// Empty for all.
    devices: Vec<String>,
}

impl Block {
    pub fn start(devices: &[String]) -> Result<Self> {
        let devices = super::disk::known(devices)?;
        for name in &devices {
            let is_disk = std::path::Path::new("/sys/block").join(name).join("mq").exists();
            anyhow::ensure!(is_disk, "{name} has no requests of its own; name the disk that it is on");
        }
        let mut probe = Probe::load(aya::include_bytes_aligned!("probe.o"), &Scope::All, &[])?;
        probe.attach(&["block_rq_complete", "block_rq_issue"])?;
        Ok(Self { probe, devices })
    }

    fn rows(&self, tallies: &Tallies) -> Vec<Row> {
        let groups = tallies.by(
            |key| Some((key.name(), key.a)).filter(|(name, _)| self.devices.is_empty() || self.devices.contains(name)),
            |histograms: &mut [ProbeHistogram; 3], key, tally| histograms[usize::from(key.kind)].add(key, tally),
        );
        let row = |((device, operation), [latency, size, depth]): ((String, u32), [ProbeHistogram; 3])| {
            json!({
                "kind": "requests", "device": device, "operation": OPERATIONS[operation as usize],
                "requests": latency.all.count, "bytes": size.all.sum,
                "latency": latency.describe(1e9), "size": size.describe(1.0), "depth": depth.describe(1.0),
            })
        };
        groups.into_iter().map(row).chain([tallies.lost()]).collect()
    }
}

impl Observer for Block {
    fn sample(&mut self, _seconds: f64) -> Result<Vec<Row>> {
        self.probe.drain().map(|tallies| self.rows(&tallies))
    }

    fn totals(&self, _seconds: f64) -> Vec<Row> {
        self.rows(&self.probe.totals)
    }
}

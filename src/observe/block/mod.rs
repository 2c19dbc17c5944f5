//! Each block device's requests: their latency and size, and the depth of the queue that they met.

use anyhow::Result;
use serde::Serialize;

use super::disk::{self, DeviceFlags};
use super::observer::{Observer, Watchable};
use super::probe::{LostRow, Probe, ProbeHistogram, Tallies};
use super::sample::Scale::{Kib, One};
use super::sample::{Column, Distribution, Row, Sample, SamplePart, each_row};
use super::scope::ProcessScope;
use crate::facts::stack::name_of;
use crate::units::Unit;

/// In the order of the probe's numbers for them.
const OPERATIONS: [&str; 5] = ["read", "write", "flush", "discard", "other"];

#[derive(Serialize)]
#[serde(tag = "kind", rename = "requests")]
pub struct RequestsRow {
    pub device: String,
    pub operation: &'static str,
    requests: u64,
    bytes: u64,
    pub latency: Distribution,
    pub size: Distribution,
    pub depth: Distribution,
}

impl RequestsRow {
    const COLUMNS: &[Column<Self>] = &[
        Column::text("device", |row: &Self| row.device.as_str().into()),
        Column::text("operation", |row: &Self| row.operation.into()),
        Column::rate("per s", One, |row: &Self| row.requests.into()).width(7),
        Column::rate("KB/s", Kib, |row: &Self| row.bytes.into()).width(7),
        Column::number("size KB", Kib, |row: &Self| row.size.mean.into()).decimals(1),
        Column::number("depth", One, |row: &Self| row.depth.mean.into()).width(6).decimals(1),
        Column::time("mean", |row: &Self| row.latency.mean.into()),
        Column::time("p50", |row: &Self| row.latency.p50.into()),
        Column::time("p99", |row: &Self| row.latency.p99.into()),
        Column::time("max", |row: &Self| row.latency.max.into()),
    ];

    fn histograms(&self) -> Vec<SamplePart<'_>> {
        let title = |what: &str| format!("{} {}, {what}", self.device, self.operation);
        let mut parts = vec![SamplePart::Histogram {
            title: title("latency"),
            unit: Unit::Seconds,
            buckets: &self.latency.buckets,
        }];
        if self.bytes > 0 {
            parts.push(SamplePart::Histogram { title: title("size"), unit: Unit::Bytes, buckets: &self.size.buckets });
        }
        parts.push(SamplePart::Histogram { title: title("depth"), unit: Unit::Plain, buckets: &self.depth.buckets });
        parts
    }
}

pub struct BlockSample {
    pub requests: Vec<RequestsRow>,
    pub lost: Option<LostRow>,
}

impl Sample for BlockSample {
    fn rows(&self) -> Vec<&dyn Row> {
        each_row(&self.requests).chain(each_row(&self.lost)).collect()
    }

    fn parts(&self, is_total: bool) -> Vec<SamplePart<'_>> {
        let mut parts = vec![SamplePart::table(RequestsRow::COLUMNS, &self.requests)];
        if is_total {
            parts.extend(self.requests.iter().flat_map(RequestsRow::histograms));
        }
        parts.extend(self.lost.map(LostRow::remark));
        parts
    }
}

pub struct Block {
    probe: Probe,
    /// The devices to show. With none named, all are shown.
    devices: Vec<String>,
}

impl Block {
    pub fn start(devices: &[String]) -> Result<Self> {
        let mut queues = Vec::new();
        for name in disk::kernel_names(devices)? {
            let stack = disk::stack_of(&name);
            anyhow::ensure!(
                stack.tops() == stack.top_disks(),
                "{name} has no requests of its own; name the disk that it is on"
            );
            anyhow::ensure!(
                stack.queues().iter().all(|own| own.join("mq").exists()),
                "{name} has no requests of its own"
            );
            queues.extend(stack.queues().iter().map(|own| name_of(own)));
        }
        let devices = queues;
        let mut probe = Probe::load(aya::include_bytes_aligned!("probe.o"), &ProcessScope::All, &[])?;
        probe.attach(&["block_rq_complete", "block_rq_issue"])?;
        Ok(Self { probe, devices })
    }

    fn sample_of(&self, tallies: &Tallies) -> BlockSample {
        let groups = tallies.by(
            |key| Some((key.name(), key.a)).filter(|(name, _)| self.devices.is_empty() || self.devices.contains(name)),
            |histograms: &mut [ProbeHistogram; 3], key, tally| histograms[usize::from(key.kind)].add(key, tally),
        );
        let row = |((device, operation), [latency, size, depth]): ((String, u32), [ProbeHistogram; 3])| RequestsRow {
            device,
            operation: OPERATIONS[operation as usize],
            requests: latency.all.count,
            bytes: size.all.sum,
            latency: latency.distribution(1e9),
            size: size.distribution(1.0),
            depth: depth.distribution(1.0),
        };
        BlockSample { requests: groups.into_iter().map(row).collect(), lost: tallies.lost() }
    }
}

impl Watchable for Block {
    const NAME: &str = "block";
    const ABOUT: &str = "Histograms of each block device's latency, request size and queue depth";
    type Flags = DeviceFlags;

    fn from_flags(flags: &DeviceFlags, _scope: &ProcessScope) -> Result<Self> {
        Self::start(&flags.device)
    }
}

impl Observer for Block {
    type Sample = BlockSample;

    fn sample(&mut self, _seconds: f64) -> Result<BlockSample> {
        self.probe.drain().map(|tallies| self.sample_of(&tallies))
    }

    fn totals(&self, _seconds: f64) -> BlockSample {
        self.sample_of(&self.probe.totals)
    }
}

//! Each block device's counters.

use std::path::Path;

use anyhow::{Result, ensure};
use procfs::{DiskStat, DiskStats, FromBufRead};
use serde::Serialize;

use super::kernel_counters::{CounterSets, ProcFile, Readings, SECTOR, per};
use super::observer::{Observer, Watchable};
use super::sample::Scale::{Kib, Milliseconds, One, Percent};
use super::sample::{Column, Tabular};
use super::scope::ProcessScope;
use crate::facts::stack::{BlockStack, name_of};

const DISKSTATS: &str = "/proc/diskstats";

#[derive(clap::Args)]
pub struct DeviceFlags {
    /// Only these devices
    #[arg(short, long, value_name = "NAME", value_delimiter = ',')]
    pub device: Vec<String>,
}

/// Sizes and waits are the means for a request.
#[derive(Serialize)]
#[serde(tag = "kind", rename = "disk")]
pub struct DiskRow {
    device: String,
    reads: Option<u64>,
    read_merges: Option<u64>,
    read_bytes: Option<u64>,
    read_size: Option<f64>,
    read_wait: Option<f64>,
    writes: Option<u64>,
    write_merges: Option<u64>,
    write_bytes: Option<u64>,
    write_size: Option<f64>,
    write_wait: Option<f64>,
    discards: Option<u64>,
    discard_merges: Option<u64>,
    discard_bytes: Option<u64>,
    discard_size: Option<f64>,
    discard_wait: Option<f64>,
    flushes: Option<u64>,
    flush_wait: Option<f64>,
    depth: Option<f64>,
    utilisation: Option<f64>,
}

impl Tabular for DiskRow {
    const COLUMNS: &[Column<Self>] = &[
        Column::text("device", |row: &Self| row.device.as_str().into()),
        Column::rate("r/s", One, |row: &Self| row.reads.into()).width(7),
        Column::rate("rKB/s", Kib, |row: &Self| row.read_bytes.into()).width(7),
        Column::rate("rrqm/s", One, |row: &Self| row.read_merges.into()),
        Column::number("r_await", Milliseconds, |row: &Self| row.read_wait.into()).decimals(2),
        Column::number("rareq-sz", Kib, |row: &Self| row.read_size.into()).decimals(1),
        Column::rate("w/s", One, |row: &Self| row.writes.into()).width(7),
        Column::rate("wKB/s", Kib, |row: &Self| row.write_bytes.into()).width(7),
        Column::rate("wrqm/s", One, |row: &Self| row.write_merges.into()),
        Column::number("w_await", Milliseconds, |row: &Self| row.write_wait.into()).decimals(2),
        Column::number("wareq-sz", Kib, |row: &Self| row.write_size.into()).decimals(1),
        Column::rate("d/s", One, |row: &Self| row.discards.into()).width(5),
        Column::rate("dKB/s", Kib, |row: &Self| row.discard_bytes.into()).width(7),
        Column::number("d_await", Milliseconds, |row: &Self| row.discard_wait.into()).decimals(2),
        Column::rate("f/s", One, |row: &Self| row.flushes.into()).width(5),
        Column::number("f_await", Milliseconds, |row: &Self| row.flush_wait.into()).decimals(2),
        Column::number("aqu-sz", One, |row: &Self| row.depth.into()).decimals(2),
        Column::number("%util", Percent, |row: &Self| row.utilisation.into()).decimals(1),
    ];
}

/// A device's name and its counters, in the order in which [`DiskRow::new`] takes them apart.
fn counters_of(disk: &DiskStat) -> (&str, Readings<16>) {
    let counters = [
        Some(disk.reads),
        Some(disk.merged),
        Some(disk.sectors_read),
        Some(disk.time_reading),
        Some(disk.writes),
        Some(disk.writes_merged),
        Some(disk.sectors_written),
        Some(disk.time_writing),
        disk.discards,
        disk.discards_merged,
        disk.sectors_discarded,
        disk.time_discarding,
        disk.flushes,
        disk.time_flushing,
        Some(disk.time_in_progress),
        Some(disk.weighted_time_in_progress),
    ];
    (&disk.name, counters)
}

impl DiskRow {
    /// The kernel's times are in milliseconds.
    fn new(device: &str, counters: Readings<16>, seconds: f64) -> Self {
        let [reads, read_merges, read_sectors, read_time, rest @ ..] = counters;
        let [writes, write_merges, write_sectors, write_time, rest @ ..] = rest;
        let [discards, discard_merges, discard_sectors, discard_time, rest @ ..] = rest;
        let [flushes, flush_time, busy_time, queue_time] = rest;
        let bytes = |sectors: Option<u64>| Some(sectors? * SECTOR);
        let wait = |time, requests| Some(per(time, requests)? / 1e3);
        let of_span = |time: Option<u64>| Some(time? as f64 / 1e3 / seconds);
        Self {
            device: device.into(),
            reads,
            read_merges,
            read_bytes: bytes(read_sectors),
            read_size: per(bytes(read_sectors), reads),
            read_wait: wait(read_time, reads),
            writes,
            write_merges,
            write_bytes: bytes(write_sectors),
            write_size: per(bytes(write_sectors), writes),
            write_wait: wait(write_time, writes),
            discards,
            discard_merges,
            discard_bytes: bytes(discard_sectors),
            discard_size: per(bytes(discard_sectors), discards),
            discard_wait: wait(discard_time, discards),
            flushes,
            flush_wait: wait(flush_time, flushes),
            depth: of_span(queue_time),
            utilisation: of_span(busy_time).map(|share| share.min(1.0)),
        }
    }
}

fn read(file: &mut ProcFile) -> Result<Vec<DiskStat>> {
    Ok(DiskStats::from_buf_read(file.read()?.as_bytes())?.0)
}

/// Checks that each device is there, and returns their names in the kernel.
pub(super) fn kernel_names(devices: &[String]) -> Result<Vec<String>> {
    let disks = read(&mut ProcFile::open(DISKSTATS)?)?;
    let find = |device: &String| {
        let path = Path::new("/dev").join(device);
        let path = path.canonicalize().unwrap_or(path);
        let name = path.strip_prefix("/dev").map_or(device.clone(), |name| name.display().to_string());
        ensure!(disks.iter().any(|disk| disk.name == name), "there is no block device `{device}`");
        Ok(name)
    };
    devices.iter().map(find).collect()
}

pub(super) fn stack_of(name: &str) -> BlockStack {
    BlockStack::under(Path::new("/sys/class/block").join(name.replace('/', "!")).canonicalize())
}

/// The named devices, each with those under it.
fn with_layers(names: Vec<String>) -> Vec<String> {
    let under = |name: &String| Vec::from_iter(stack_of(name).layers().iter().skip(1).map(|own| name_of(own)));
    names.iter().cloned().chain(names.iter().flat_map(under)).collect()
}

fn is_partition(name: &str) -> bool {
    Path::new("/sys/class/block").join(name.replace('/', "!")).join("partition").exists()
}

pub struct Disk {
    file: ProcFile,
    sets: CounterSets<16>,
    /// The devices to show. With none named, every whole disk that has done anything is shown.
    names: Vec<String>,
}

impl Disk {
    fn rows(&self, devices: Vec<(&str, Readings<16>)>, seconds: f64) -> Vec<DiskRow> {
        let is_shown = |(name, counters): &(&str, Readings<16>)| match self.names.is_empty() {
            true => counters.iter().any(|count| *count > Some(0)) && !is_partition(name),
            false => self.names.iter().any(|own| own == name),
        };
        devices.into_iter().filter(is_shown).map(|(name, counters)| DiskRow::new(name, counters, seconds)).collect()
    }
}

impl Watchable for Disk {
    const NAME: &str = "disk";
    const ABOUT: &str = "Each block device's counters, as in iostat -x";
    type Flags = DeviceFlags;

    fn from_flags(flags: &DeviceFlags, _scope: &ProcessScope) -> Result<Self> {
        let file = ProcFile::open(DISKSTATS)?;
        let mut disk = Self { file, sets: CounterSets::default(), names: with_layers(kernel_names(&flags.device)?) };
        disk.sample(1.0).map(|_| disk)
    }
}

impl Observer for Disk {
    type Sample = Vec<DiskRow>;

    fn sample(&mut self, seconds: f64) -> Result<Vec<DiskRow>> {
        let disks = read(&mut self.file)?;
        let moved = self.sets.update(disks.iter().map(counters_of));
        Ok(self.rows(moved, seconds))
    }

    fn totals(&self, seconds: f64) -> Vec<DiskRow> {
        self.rows(self.sets.totals(), seconds)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_wraps_and_an_old_kernel_has_no_flushes() {
        let lines = ["8 0 old 10 0 80 4294967290 0 0 0 0 9 100 100", "8 0 old 14 0 112 2 0 0 0 0 1 600 1100"];
        let [before, now] = lines.map(|line| [DiskStat::from_line(line).unwrap()]);
        let mut sets = CounterSets::default();
        sets.update(before.iter().map(counters_of));
        let (name, counters) = sets.update(now.iter().map(counters_of))[0];
        let row = DiskRow::new(name, counters, 2.0);
        assert_eq!([row.read_wait, row.read_size, row.utilisation, row.depth], [0.002, 4096.0, 0.25, 0.5].map(Some));
        assert!(row.flushes.is_none() && row.write_wait.is_none());
    }
}

//! Each block device's counters.

use anyhow::{Result, ensure};
use serde_json::json;

use super::kernel_counters::{CounterSets, ProcFile, Readings, numbers, per};
use super::{Observer, Row};

const SECTOR: u64 = 512;
/// The requests in flight, which is no counter.
const GAUGE: usize = 8;

pub struct Disk {
    source: ProcFile,
    sets: CounterSets<17>,
    /// Empty for every whole disk that has done anything.
    names: Vec<String>,
}

fn parse(text: &str) -> impl Iterator<Item = (&str, Readings<17>)> {
    text.lines().filter_map(|line| {
        let mut words = line.split_ascii_whitespace().skip(2);
        let (name, mut counts) = (words.next()?, numbers(words));
        counts[GAUGE] = None;
        Some((name, counts))
    })
}

/// Checks that each device is there, and returns their names in the kernel.
pub(super) fn known(devices: &[String]) -> Result<Vec<String>> {
    let text = std::fs::read_to_string("/proc/diskstats")?;
    let find = |device: &String| {
        let path = std::path::Path::new("/dev").join(device);
        let name = path
            .canonicalize()
            .unwrap_or(path)
            .strip_prefix("/dev")
            .map_or(device.clone(), |name| name.display().to_string());
        ensure!(parse(&text).any(|(own, _)| own == name), "there is no block device `{device}`");
        Ok(name)
    };
    devices.iter().map(find).collect()
}

impl Disk {
    pub fn start(devices: &[String]) -> Result<Self> {
        let mut disk =
            Self { source: ProcFile::open("/proc/diskstats")?, sets: CounterSets::default(), names: known(devices)? };
        disk.sample(1.0).map(|_| disk)
    }

    fn row(&self, name: &str, counts: Readings<17>, seconds: f64) -> Option<Row> {
        let is_partition =
            || std::path::Path::new("/sys/class/block").join(name.replace('/', "!")).join("partition").exists();
        let is_shown = match self.names.is_empty() {
            true => counts.iter().any(|count| *count > Some(0)) && !is_partition(),
            false => self.names.iter().any(|own| own == name),
        };
        let time = |index: usize| counts[index].map(|milliseconds| milliseconds as f64 / 1e3);
        let mut row = json!({ "kind": "disk", "device": name });
        for (kind, first) in [("read", 0), ("write", 4), ("discard", 11)] {
            let (requests, bytes) = (counts[first], counts[first + 2].map(|sectors| sectors * SECTOR));
            row[format!("{kind}s")] = json!(requests);
            row[format!("{kind}_merges")] = json!(counts[first + 1]);
            row[format!("{kind}_bytes")] = json!(bytes);
            row[format!("{kind}_size")] = json!(per(bytes, requests));
            row[format!("{kind}_wait")] =
                json!(per(counts[first + 3], requests).map(|milliseconds| milliseconds / 1e3));
        }
        row["flushes"] = json!(counts[15]);
        row["flush_wait"] = json!(per(counts[16], counts[15]).map(|milliseconds| milliseconds / 1e3));
        row["depth"] = json!(time(10).map(|waited| waited / seconds));
        row["utilisation"] = json!(time(9).map(|busy| (busy / seconds).min(1.0)));
        is_shown.then_some(row)
    }
}

impl Observer for Disk {
    fn sample(&mut self, seconds: f64) -> Result<Vec<Row>> {
        let text = self.source.read()?.into_owned();
        Ok(self
            .sets
            .update(parse(&text))
            .into_iter()
            .filter_map(|(name, counts)| self.row(name, counts, seconds))
            .collect())
    }

    fn totals(&self, seconds: f64) -> Vec<Row> {
        self.sets.totals().into_iter().filter_map(|(name, counts)| self.row(name, counts, seconds)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_wraps_and_an_old_kernel_has_no_flushes() {
        let mut disk = Disk::start(&[]).unwrap();
        disk.sets.update(parse("8 0 old 10 0 80 4294967290 0 0 0 0 9 100 100"));
        let (name, counts) = disk.sets.update(parse("8 0 old 14 0 112 2 0 0 0 0 1 600 1100"))[0];
        let row = disk.row(name, counts, 2.0).unwrap();
        assert!(
            row["read_wait"] == 0.002
                && row["read_size"] == 4096.0
                && row["utilisation"] == 0.25
                && row["depth"] == 0.5,
            "{row}"
        );
        assert!(row["flushes"].is_null() && row["write_wait"].is_null());
    }
}

//! Each filesystem's reads and writes, as sequential, random and page I/O, and its calls on names.

mod calls;
mod mounts;

use anyhow::Result;
use serde_json::json;

use self::mounts::Mounts;
use super::probe::{EventTally, Probe, Tallies, TallyKey};
use super::{Observer, Row, Scope};

/// In the order of the probe's kinds.
const TRANSFERS: [(&str, &str); 6] = [
    ("sequential", "read"),
    ("sequential", "write"),
    ("random", "read"),
    ("random", "write"),
    ("page", "read"),
    ("page", "write"),
];
const CALLS: [&str; 6] = ["lookups", "directory_reads", "attribute_calls", "creates", "removes", "renames"];

#[derive(Clone, Copy, Debug, Default)]
pub struct Split {
    pub by_process: bool,
    pub by_file: bool,
}

pub struct Io {
    probe: Probe,
    mounts: Mounts,
    split: Split,
    /// Whether the kernel has the tracepoints for reads and for writes through mappings, and for io_uring.
    sees_pages: [bool; 2],
    sees_rings: bool,
}

impl Io {
    pub fn start(scope: &Scope, split: Split) -> Result<Self> {
        let [by_process, by_file] = [split.by_process, split.by_file].map(|is_on| u32::from(is_on).to_ne_bytes());
        let globals = [("calls", &calls::table()[..]), ("by_process", &by_process), ("by_file", &by_file)];
        let (mut probe, mut mounts) =
            (Probe::load(aya::include_bytes_aligned!("probe.o"), scope, &globals)?, Mounts::default());
        probe.totals.has_files = true;
        mounts.refresh(&mut probe)?;
        let sees_rings = probe.attach_if_there(&["io_uring_submit_req"])?;
        let sees_pages = [
            probe.attach_if_there(&["mm_filemap_fault", "mm_filemap_map_pages"])?,
            probe.attach_if_there(&["writeback_dirty_folio"])?,
        ];
        probe.attach(&["sys_exit"])?;
        Ok(Self { probe, mounts, split, sees_pages, sees_rings })
    }

    fn row(&self, key: &TallyKey, counts: [EventTally; 12]) -> Row {
        let (mount, filesystem) = self.mounts.name(key.a);
        let device = format!("{}:{}", key.a >> 20, key.a & 0xF_FFFF);
        let mut row = json!({ "kind": "filesystem", "mount": mount, "filesystem": filesystem, "device": device });
        if self.split.by_process {
            let (pid, command) = key.process();
            (row["pid"], row["command"]) = (json!(pid), json!(command));
        }
        if self.split.by_file {
            (row["file"], row["inode"]) = (json!((key.c > 0).then(|| key.name())), json!((key.c > 0).then_some(key.c)));
        }
        for (index, ((pattern, direction), tally)) in TRANSFERS.iter().zip(counts).enumerate() {
            let tally = (*pattern != "page" || self.sees_pages[index % 2]).then_some(tally);
            row[format!("{pattern}_{direction}s")] = json!(tally.map(|tally| tally.count));
            row[format!("{pattern}_{direction}_bytes")] = json!(tally.map(|tally| tally.sum));
        }
        CALLS.iter().zip(&counts[TRANSFERS.len()..]).for_each(|(name, tally)| row[*name] = json!(tally.count));
        row
    }

    fn rows(&self, tallies: &Tallies) -> Vec<Row> {
        let groups = tallies.by(
            |key| Some(key.without_kind()),
            |counts: &mut [EventTally; 12], key, tally| counts[usize::from(key.kind)] += tally,
        );
        let mut groups = Vec::from_iter(groups);
        groups.sort_by_key(|(_, counts)| std::cmp::Reverse(counts.iter().map(|tally| tally.count).sum::<u64>()));
        let blind = (!self.sees_rings)
            .then(|| json!({ "kind": "note", "text": "io_uring is not counted: that needs Linux 6.4" }));
        groups.into_iter().map(|(key, counts)| self.row(&key, counts)).chain([tallies.lost()]).chain(blind).collect()
    }
}

impl Observer for Io {
    fn sample(&mut self, _seconds: f64) -> Result<Vec<Row>> {
        let tallies = self.probe.drain()?;
        self.mounts.refresh(&mut self.probe)?;
        Ok(self.rows(&tallies))
    }

    fn totals(&self, _seconds: f64) -> Vec<Row> {
        self.rows(&self.probe.totals)
    }
}

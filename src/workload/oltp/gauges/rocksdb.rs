//! RocksDB puts off flushing its write buffer until that is full, and compacting until level 0 has enough files.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::database::Connection;
use crate::units::rough_size;
use crate::workload::deferred::{Gauge, GaugeReading, cycles};

/// Each query gives a column family, a level or nothing, a name and a value.
const OPTIONS: &str = "SELECT cf_name, '', option_type, value FROM information_schema.rocksdb_cf_options";
const STATISTICS: &str = "SELECT cf_name, '', stat_type, value FROM information_schema.rocksdb_cfstats UNION ALL \
    SELECT cf_name, level, type, value FROM information_schema.rocksdb_compaction_stats \
    WHERE type IN ('CompCount', 'CompSec', 'CompactedFiles', 'NumFiles', 'Score', 'SizeBytes', 'WriteGB')";
/// MyRocks keeps its dictionary in this column family.
const DICTIONARY: &str = "__system__";
const GIB: f64 = (1u64 << 30) as f64;
/// A file is taken to be no smaller than this share of the write buffer that it came from.
const COMPRESSED: f64 = 0.5;
/// A compaction reads what it writes, so each byte is taken to cost this many times what it cost so far.
const READ_AND_WRITE: f64 = 2.0;

/// The figures of one column family, by level and name.
#[derive(Clone, Default)]
struct ColumnFamily(BTreeMap<(String, String), f64>);

fn column_families(connection: &mut dyn Connection, sql: &str) -> Result<BTreeMap<String, ColumnFamily>> {
    let mut families = BTreeMap::<String, ColumnFamily>::new();
    for row in connection.query(sql)? {
        if let Ok([family, level, name, value]) = <[String; 4]>::try_from(row)
            && let Ok(value) = value.parse()
            && family != DICTIONARY
        {
            families.entry(family).or_default().0.insert((level, name), value);
        }
    }
    Ok(families)
}

impl ColumnFamily {
    /// A level that is empty, and has never been written, is not listed.
    fn of_level(&self, level: &str, name: &str) -> f64 {
        self.0.get(&(level.into(), name.into())).copied().unwrap_or(0.0)
    }

    fn get(&self, name: &str) -> f64 {
        self.of_level("", name)
    }

    fn flushes(&self) -> f64 {
        self.of_level("L0", "CompCount")
    }

    fn compactions(&self) -> f64 {
        self.of_level("Sum", "CompCount") - self.flushes()
    }

    fn files_in_level_0(&self) -> f64 {
        self.of_level("L0", "NumFiles")
    }

    /// The write buffers that have been filled, with the share of the one in use.
    fn buffers(&self, options: &Self) -> f64 {
        let share = self.get("CUR_SIZE_ACTIVE_MEM_TABLE") / options.get("WRITE_BUFFER_SIZE");
        self.flushes() + self.get("NUM_IMMUTABLE_MEM_TABLE") + share.min(1.0)
    }

    /// The size and score of each level below level 0 that has data.
    fn lower_levels(&self) -> impl Iterator<Item = (f64, f64)> {
        let sizes = self.0.iter().filter(|((level, name), _)| name == "SizeBytes" && level != "L0" && level != "Sum");
        sizes.filter(|(_, size)| **size > 0.0).map(|((level, _), size)| (*size, self.of_level(level, "Score")))
    }

    /// The bytes by which the lower levels are over their targets.
    fn pending_bytes(&self) -> f64 {
        self.lower_levels().map(|(size, score)| size * (1.0 - 1.0 / score.max(1.0))).sum()
    }

    fn trigger(&self) -> f64 {
        self.get("LEVEL0_FILE_NUM_COMPACTION_TRIGGER").max(1.0)
    }

    /// The bytes of write buffers that lead to one compaction.
    fn batch(&self) -> f64 {
        self.trigger() * self.get("WRITE_BUFFER_SIZE")
    }
}

/// Follows the compactions of one column family.
struct FamilyCycles {
    options: ColumnFamily,
    first: ColumnFamily,
    last: ColumnFamily,
    /// The figures after the last compaction of level 0, and after the last one that ended a cycle.
    compacted: ColumnFamily,
    cycle_began: ColumnFamily,
    /// The most files in level 0, and the most pending bytes, that a compaction has left.
    most_files: f64,
    most_pending: f64,
    ended: u64,
}

impl FamilyCycles {
    fn new(options: ColumnFamily, first: ColumnFamily) -> Self {
        Self {
            options,
            last: first.clone(),
            compacted: first.clone(),
            cycle_began: first.clone(),
            first,
            most_files: 0.0,
            most_pending: 0.0,
            ended: 0,
        }
    }

    /// Returns the cycles so far, unless the load does not write to this column family.
    fn observe(&mut self, now: ColumnFamily, doing: &mut Vec<&'static str>) -> Option<f64> {
        let options = &self.options;
        let files = now.files_in_level_0();
        let taken = self.compacted.files_in_level_0() + now.flushes() - self.compacted.flushes() - files;
        let has_flushed = now.flushes() > self.first.flushes();
        // A flush is counted just before its file is, so one file that is missing proves nothing. A compaction need not
        // take them all, since it leaves a file whose keys overlap no other's.
        if taken >= 2.0 {
            let pending = now.pending_bytes();
            let is_growing = files > self.most_files.max(options.trigger() - 1.0)
                || pending > self.most_pending.max(options.batch());
            self.most_files = self.most_files.max(files);
            self.most_pending = self.most_pending.max(pending);
            self.compacted = now.clone();
            if !is_growing {
                self.ended += u64::from(has_flushed);
                self.cycle_began = now.clone();
            }
        }
        let waiting = now.get("NUM_IMMUTABLE_MEM_TABLE");
        if waiting > 0.0 || now.flushes() > self.last.flushes() {
            doing.push("flush");
        }
        if now.of_level("Sum", "CompactedFiles") > 0.0 || now.compactions() > self.last.compactions() {
            doing.push("compaction");
        }
        if waiting >= options.get("MAX_WRITE_BUFFER_NUMBER") || files >= options.get("LEVEL0_SLOWDOWN_WRITES_TRIGGER") {
            doing.push("write stall");
        }
        let began = &self.cycle_began;
        let due = began.flushes() + (options.trigger() - began.files_in_level_0()).max(1.0);
        let progress = (now.buffers(options) - began.buffers(options)) / (due - began.buffers(options)).max(0.5);
        let entries = |family: &ColumnFamily| family.get("NUM_ENTRIES_ACTIVE_MEM_TABLE");
        let is_written = has_flushed || waiting > 0.0 || entries(&now) != entries(&self.first);
        self.last = now;
        is_written.then(|| cycles(self.ended, progress))
    }
}

/// A cycle ends when a compaction has taken files from level 0, unless it leaves a larger backlog than any before it.
pub struct Compactions {
    connection: Box<dyn Connection>,
    families: BTreeMap<String, FamilyCycles>,
    /// The options of the column family that is furthest behind.
    slowest: ColumnFamily,
}

impl Compactions {
    pub fn open(mut connection: Box<dyn Connection>) -> Result<Option<Self>> {
        let mut options = column_families(connection.as_mut(), OPTIONS)?;
        let follow = |(name, first): (String, ColumnFamily)| {
            let options = options.remove(&name).filter(|options| options.batch() > 0.0)?;
            Some((name, FamilyCycles::new(options, first)))
        };
        let families =
            BTreeMap::from_iter(column_families(connection.as_mut(), STATISTICS)?.into_iter().filter_map(follow));
        let slowest = families.values().next().map(|family| family.options.clone());
        Ok(slowest.map(|slowest| Self { connection, families, slowest }))
    }
}

impl Gauge for Compactions {
    fn event(&self) -> String {
        let size = rough_size(self.slowest.get("WRITE_BUFFER_SIZE"));
        format!("a compaction of {} write buffers of {size}", self.slowest.trigger())
    }

    fn read(&mut self) -> Result<GaugeReading> {
        let mut reading = GaugeReading::default();
        for (name, now) in column_families(self.connection.as_mut(), STATISTICS)? {
            if let Some(family) = self.families.get_mut(&name)
                && let Some(cycles) = family.observe(now, &mut reading.doing)
                && reading.cycles.is_none_or(|least| cycles < least)
            {
                reading.cycles = Some(cycles);
                self.slowest.clone_from(&family.options);
            }
        }
        Ok(reading)
    }
}

/// Estimates the seconds of compaction that are owed for what the server has flushed, at the speed of its flushes and
/// compactions so far.
pub fn owed_seconds(connection: &mut dyn Connection) -> Result<f64> {
    let options = column_families(connection, OPTIONS)?;
    let families = column_families(connection, STATISTICS)?;
    Ok(families.iter().filter_map(|(name, family)| Some(owed_by(family, options.get(name)?))).sum())
}

fn owed_by(family: &ColumnFamily, options: &ColumnFamily) -> f64 {
    let written = family.of_level("Sum", "WriteGB") * GIB;
    if written == 0.0 {
        return 0.0;
    }
    let flushed = family.of_level("L0", "SizeBytes").min(family.of_level("L0", "WriteGB") * GIB);
    // Each batch is merged with at most all the other data, and a byte with at most a fanout of bytes in each level.
    let others = family.of_level("Sum", "SizeBytes") - flushed;
    let by_levels = (family.lower_levels().count() + 1) as f64 * (options.get("MAX_BYTES_FOR_LEVEL_MULTIPLIER") + 1.0);
    let rewrites = by_levels.min(1.0 + others / (options.batch() * COMPRESSED));
    (flushed + family.pending_bytes()) * rewrites * READ_AND_WRITE * family.of_level("Sum", "CompSec") / written
}

#[cfg(test)]
mod tests {
    use super::*;

    fn family(figures: &[(&str, &str, f64)]) -> ColumnFamily {
        ColumnFamily(figures.iter().map(|&(level, name, value)| ((level.into(), name.into()), value)).collect())
    }

    fn options() -> ColumnFamily {
        family(&[
            ("", "WRITE_BUFFER_SIZE", 100.0),
            ("", "LEVEL0_FILE_NUM_COMPACTION_TRIGGER", 4.0),
            ("", "MAX_BYTES_FOR_LEVEL_MULTIPLIER", 10.0),
        ])
    }

    /// The cycles after each reading of the flushes, the files in level 0, and the score of a level of 10,000 bytes.
    fn follow(readings: &[(f64, f64, f64)]) -> Vec<f64> {
        let mut followed = FamilyCycles::new(options(), ColumnFamily::default());
        let observe = |&(flushes, files, score): &(f64, f64, f64)| {
            let now = [
                ("L0", "CompCount", flushes),
                ("L0", "NumFiles", files),
                ("L1", "SizeBytes", 1e4),
                ("L1", "Score", score),
            ];
            followed.observe(family(&now), &mut Vec::new()).unwrap()
        };
        readings.iter().map(observe).collect()
    }

    #[test]
    fn a_cycle_ends_with_a_compaction_and_not_with_a_flush() {
        assert_eq!(
            follow(&[(1.0, 0.0, 0.5), (2.0, 2.0, 0.5), (4.0, 4.0, 0.5), (4.0, 0.0, 0.5)]),
            [0.25, 0.5, 0.99, 1.0]
        );
    }

    #[test]
    fn a_compaction_may_leave_a_file_behind() {
        assert_eq!(follow(&[(4.0, 1.0, 0.5), (7.0, 1.0, 0.5)]), [1.0, 2.0]);
    }

    #[test]
    fn no_cycle_ends_while_the_backlog_grows() {
        assert_eq!(follow(&[(9.0, 5.0, 0.5), (16.0, 7.0, 0.5), (23.0, 7.0, 0.5)]), [0.99, 0.99, 1.0]);
        assert_eq!(follow(&[(4.0, 0.0, 2.0), (8.0, 0.0, 3.0), (12.0, 0.0, 3.0)]), [0.99, 0.99, 1.0]);
    }

    #[test]
    fn the_compaction_that_is_owed_grows_with_the_data_that_it_must_merge() {
        let owed = |size: f64| {
            let flushed = [("L0", "SizeBytes", 100.0), ("L0", "WriteGB", 100.0 / GIB), ("Sum", "WriteGB", 100.0 / GIB)];
            owed_by(
                &family(&[&flushed[..], &[("Sum", "CompSec", 1.0), ("Sum", "SizeBytes", size)]].concat()),
                &options(),
            )
        };
        assert_eq!((owed(100.0), owed(500.0)), (2.0, 6.0));
    }
}

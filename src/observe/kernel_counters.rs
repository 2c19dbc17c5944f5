//! The kernel's counters, which wrap, and start again when a device does.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result};
use procfs::{FromBufReadSI, KernelStats};

/// The kernel counts a device's sectors in this size, whatever their real one.
pub const SECTOR: u64 = 512;
/// Devices that have gone keep their totals, up to this many.
const MOST_GONE: usize = 10_000;

/// A file in /proc that is kept open and read again and again.
pub struct ProcFile {
    file: File,
    bytes: Vec<u8>,
}

impl ProcFile {
    pub fn open(path: &str) -> Result<Self> {
        Ok(Self { file: File::open(path).with_context(|| format!("cannot read {path}"))?, bytes: vec![0; 8192] })
    }

    pub fn read(&mut self) -> Result<std::borrow::Cow<'_, str>> {
        let mut length = 0;
        while let read @ 1.. = self.file.read_at(&mut self.bytes[length..], length as u64)? {
            length += read;
            self.bytes.resize(self.bytes.len().max(length + 4096), 0);
        }
        Ok(String::from_utf8_lossy(&self.bytes[..length]))
    }
}

/// How far a counter has gone. A counter that has gone back either wrapped at 32 bits, or was reset.
pub fn advance(before: u64, now: u64) -> Option<u64> {
    const WRAP: u64 = 1 << 32;
    now.checked_sub(before).or((before < WRAP && before - now.min(before) > WRAP / 2).then(|| now + WRAP - before))
}

/// The values of a set of counters. A value is absent where the kernel has no such counter.
pub type Readings<const N: usize> = [Option<u64>; N];

struct CounterSet<const N: usize> {
    last: Readings<N>,
    total: Readings<N>,
    /// The place of the set among all, in the order in which they were first seen.
    number: usize,
    /// The last update that had the set.
    seen: u64,
}

/// Sets of counters by name, which come and go.
#[derive(Default)]
pub struct CounterSets<const N: usize> {
    entries: HashMap<String, CounterSet<N>>,
    updates: u64,
    added: usize,
}

impl<const N: usize> CounterSets<N> {
    /// Takes a reading of all the sets, and returns how far each has gone. The first reading only starts the count.
    pub fn update<'a>(&mut self, reading: impl Iterator<Item = (&'a str, Readings<N>)>) -> Vec<(&'a str, Readings<N>)> {
        self.updates += 1;
        let mut moved = Vec::new();
        for (name, now) in reading {
            let zeros = now.map(|count| count.map(|_| 0));
            if !self.entries.contains_key(name) {
                self.added += 1;
                self.entries.insert(name.into(), CounterSet { last: now, total: zeros, number: self.added, seen: 0 });
            }
            let Some(entry) = self.entries.get_mut(name) else { continue };
            let steps: Readings<N> = std::array::from_fn(|index| advance(entry.last[index]?, now[index]?));
            // A set that is new, or has been reset, has counted from zero.
            let is_new = entry.seen + 1 != self.updates
                || steps.iter().zip(now).any(|(step, now)| step.is_none() && now.is_some());
            let steps = if is_new { now } else { steps };
            entry.total = std::array::from_fn(|index| Some(entry.total[index]?.saturating_add(steps[index]?)));
            (entry.last, entry.seen) = (now, self.updates);
            moved.push((name, steps));
        }
        if self.entries.len() > moved.len() + MOST_GONE {
            self.entries.retain(|_, entry| entry.seen == self.updates);
        }
        moved
    }

    pub fn totals(&self) -> Vec<(&str, Readings<N>)> {
        let mut entries: Vec<_> = self.entries.iter().collect();
        entries.sort_by_key(|(_, entry)| entry.number);
        entries.into_iter().map(|(name, entry)| (name.as_str(), entry.total)).collect()
    }
}

/// The numbers among `words`, in order.
pub fn numbers<'a, const N: usize>(mut words: impl Iterator<Item = &'a str>) -> Readings<N> {
    std::array::from_fn(|_| words.next()?.parse().ok())
}

/// The number after `name`, at the start of a line.
pub fn field(text: &str, name: &str) -> Option<u64> {
    let rest = text.lines().find_map(|line| line.strip_prefix(name).filter(|rest| rest.starts_with([' ', ':'])))?;
    rest.trim_start_matches([' ', ':']).split_ascii_whitespace().next()?.parse().ok()
}

/// Reads /proc/stat, and beside it the number of interrupts, which procfs leaves out.
pub fn parse_stat(text: &str) -> Result<(KernelStats, Option<u64>)> {
    Ok((KernelStats::from_buf_read(text.as_bytes(), procfs::current_system_info())?, field(text, "intr")))
}

/// `part` over `whole`, where both are known and there is a whole.
pub fn per(part: Option<u64>, whole: Option<u64>) -> Option<f64> {
    Some(part? as f64 / whole.filter(|whole| *whole > 0)? as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counters_wrap_reset_come_and_go() {
        let mut sets = CounterSets::<2>::default();
        let mut update = |reading: &[(&'static str, u64)]| {
            let moved = sets.update(reading.iter().map(|(name, count)| (*name, [Some(*count), None])));
            moved
                .into_iter()
                .map(|(_, [count, missing])| count.filter(|_| missing.is_none()).unwrap())
                .collect::<Vec<_>>()
        };
        update(&[("wraps", (1 << 32) - 10), ("resets", 500), ("returns", 7)]);
        assert_eq!(update(&[("wraps", 5), ("resets", 20), ("new", 3)]), [15, 20, 3]);
        assert_eq!(update(&[("wraps", 6), ("returns", 9)]), [1, 9]);
        assert_eq!(sets.totals().iter().map(|(_, total)| total[0].unwrap()).collect::<Vec<_>>(), [16, 20, 9, 3]);
    }
}

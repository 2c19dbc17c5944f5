//! How much of the page cache this process may dirty before the kernel writes it back.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{hierarchies, value};

/// The limits in bytes, of the machine or of a cgroup.
#[derive(Clone, Debug, PartialEq)]
pub struct DirtyLimits {
    /// Writeback starts at this much dirty data.
    pub background: f64,
    /// There can be no more than this.
    pub hard: f64,
    /// The cgroup's `memory.stat`, if the limits are a cgroup's.
    stat: Option<PathBuf>,
}

/// The page cache at one moment, in bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct DirtyData {
    /// What counts towards the limits: the data that is dirty or is being written.
    pub waiting: f64,
    /// What the machine has written back since it booted.
    pub written: f64,
}

/// Adds up the named lines of a file such as /proc/vmstat.
fn sum(text: &str, names: &[&str]) -> f64 {
    let pairs = text.lines().filter_map(|line| line.split_once(' '));
    pairs.filter(|(name, _)| names.contains(name)).filter_map(|(_, count)| count.parse::<f64>().ok()).sum()
}

fn vmstat() -> Result<String> {
    fs::read_to_string("/proc/vmstat").context("cannot read /proc/vmstat")
}

impl DirtyLimits {
    /// The limits that this process would meet first.
    pub fn of_self() -> Result<Self> {
        Self::of(std::process::id() as i32)
    }

    pub fn of(pid: i32) -> Result<Self> {
        let vmstat = vmstat()?;
        let bytes = |names: &[&str]| sum(&vmstat, names) * procfs::page_size() as f64;
        let machine = Self {
            background: bytes(&["nr_dirty_background_threshold"]),
            hard: bytes(&["nr_dirty_threshold"]),
            stat: None,
        };
        let dirtyable = bytes(&["nr_free_pages", "nr_inactive_file", "nr_active_file"]);
        let hierarchies = hierarchies(&fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap_or_default());
        let levels =
            hierarchies.iter().flat_map(|tree| tree.own.ancestors().take_while(|dir| dir.starts_with(&tree.root)));
        let of_cgroups = levels.filter_map(|dir| machine.of_cgroup(dir, dirtyable));
        Ok(of_cgroups.fold(machine.clone(), |least, own| if own.hard < least.hard { own } else { least }))
    }

    /// In version 2 a cgroup may dirty the same share of its memory as the machine may of `dirtyable`. In version 1
    /// only the limit on its memory forces writeback.
    fn of_cgroup(&self, dir: &Path, dirtyable: f64) -> Option<Self> {
        let limit = |file: &str| value(dir.join(file))?.parse::<f64>().ok();
        let stat = dir.join("memory.stat");
        let room = |limit: f64| {
            let taken = sum(&fs::read_to_string(&stat).unwrap_or_default(), &["total_rss", "anon"]);
            (limit - taken).max(limit / 10.0)
        };
        if let Some(room) = limit("memory.limit_in_bytes").map(room) {
            return Some(Self { background: room.min(self.background), hard: room, stat: Some(stat) });
        }
        let share = room(["memory.max", "memory.high"].into_iter().filter_map(limit).reduce(f64::min)?) / dirtyable;
        Some(Self { background: self.background * share, hard: self.hard * share, stat: Some(stat) })
    }

    pub fn are_of_cgroup(&self) -> bool {
        self.stat.is_some()
    }

    /// The kernel slows writers down from halfway between the limits.
    pub fn throttle(&self) -> f64 {
        self.background.midpoint(self.hard)
    }

    pub fn read(&self) -> Result<DirtyData> {
        let vmstat = vmstat()?;
        let bytes = |names: &[&str]| sum(&vmstat, names) * procfs::page_size() as f64;
        let waiting = match &self.stat {
            Some(stat) => {
                sum(&fs::read_to_string(stat)?, &["total_dirty", "total_writeback", "file_dirty", "file_writeback"])
            }
            None => bytes(&["nr_dirty", "nr_writeback"]),
        };
        Ok(DirtyData { waiting, written: bytes(&["nr_written"]) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_machines_ratios_apply_to_a_cgroup_only_in_version_2() {
        let machine = DirtyLimits { background: 1000.0, hard: 2000.0, stat: None };
        let limits = |files: &[(&str, &str)]| {
            let dir = tempfile::tempdir().unwrap();
            files.iter().for_each(|(name, content)| fs::write(dir.path().join(name), content).unwrap());
            machine.of_cgroup(dir.path(), 8000.0).map(|limits| (limits.background, limits.hard))
        };
        assert_eq!(
            limits(&[("memory.limit_in_bytes", "600"), ("memory.stat", "total_rss 100\n")]),
            Some((500.0, 500.0))
        );
        let version_2 = [("memory.max", "max"), ("memory.high", "1100"), ("memory.stat", "anon 100\n")];
        assert_eq!(limits(&version_2), Some((125.0, 250.0)));
        assert_eq!(limits(&[("memory.max", "max")]), None);
    }
}

//! The block devices under a filesystem, from those that it writes to down to the real disks.
//!
//! Each device is its directory in sysfs. A loop device counts as a disk, since a file is under it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{entries, value};

#[derive(Clone, Debug, Default)]
pub struct BlockStack {
    tops: Vec<PathBuf>,
}

pub fn name_of(device: &Path) -> String {
    device.file_name().unwrap_or_default().display().to_string()
}

/// The whole disk that `device` is, or is a partition of.
pub fn disk_of(device: &Path) -> &Path {
    device.parent().filter(|_| device.join("partition").exists()).unwrap_or(device)
}

pub(super) fn linked_in(dir: PathBuf) -> Vec<PathBuf> {
    entries(dir).into_iter().filter_map(|(_, link)| link.canonicalize().ok()).collect()
}

/// The paths to a namespace of NVMe, such as `nvme0c1n2` for `nvme0n2`. Its subsystem has a link to each controller.
fn nvme_paths(head: &Path) -> Vec<PathBuf> {
    let name = name_of(head);
    let Some((subsystem, namespace)) = name.rsplit_once('n').filter(|_| name.starts_with("nvme")) else {
        return Vec::new();
    };
    let is_path = |own: &str| own.starts_with(&format!("{subsystem}c")) && own.ends_with(&format!("n{namespace}"));
    let controllers = head.parent().map(|dir| linked_in(dir.into())).unwrap_or_default();
    controllers.into_iter().flat_map(entries).filter(|(own, _)| is_path(own)).map(|(_, path)| path).collect()
}

fn below(device: &Path) -> Vec<PathBuf> {
    let disk = disk_of(device);
    if has_requests(disk) && !disk.join("dm").exists() {
        return Vec::new();
    }
    [linked_in(disk.join("slaves")), nvme_paths(disk)].concat()
}

/// Whether a disk has a queue of requests, and does not only pass I/O on.
fn has_requests(disk: &Path) -> bool {
    disk.join("mq").exists() || disk.join("queue/iosched").exists()
}

fn counts(device: &Path) -> Option<Vec<u64>> {
    std::fs::read_to_string(device.join("stat")).ok()?.split_whitespace().map(|count| count.parse().ok()).collect()
}

/// What a device is, and what is under it.
fn describe(device: &Path) -> String {
    let disk = disk_of(device);
    // A loop device's number is left out, since it depends only on which device happened to be free.
    let own = match value(disk.join("loop/dio")).as_deref() {
        Some("0") => "loop, through the page cache".into(),
        Some(_) => "loop, with direct I/O".into(),
        None => {
            let mapping = value(disk.join("dm/uuid")).map(|uuid| match uuid.split('-').next() {
                Some("LVM") => "(LVM)".into(),
                Some("CRYPT") => "(dm-crypt)".into(),
                Some("mpath") => "(multipath)".into(),
                _ => "(device-mapper)".into(),
            });
            let kind = mapping.or(value(disk.join("md/level")).map(|level| format!("({level})")));
            Vec::from_iter([name_of(device)].into_iter().chain(kind.or(value(disk.join("device/model"))))).join(" ")
        }
    };
    match &Vec::from_iter(below(device).iter().map(|own| describe(own)))[..] {
        [] => own,
        [only] => format!("{own} on {only}"),
        several => format!("{own} on [{}]", several.join(", ")),
    }
}

impl BlockStack {
    pub fn under(tops: impl IntoIterator<Item = PathBuf>) -> Self {
        Self { tops: tops.into_iter().collect() }
    }

    /// The devices that the filesystem itself uses. Only btrfs may have several.
    pub fn tops(&self) -> &[PathBuf] {
        &self.tops
    }

    /// On each way down, the first device that `is_wanted`, or else the last.
    fn first(&self, is_wanted: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
        let mut found = BTreeSet::new();
        let mut left = self.tops.clone();
        while let Some(device) = left.pop() {
            match below(&device) {
                under if under.is_empty() || is_wanted(&device) => _ = found.insert(device),
                under => left.extend(under),
            }
        }
        found.into_iter().collect()
    }

    /// Every device, with the partitions as they are used.
    pub fn layers(&self) -> Vec<PathBuf> {
        let under = |top: &PathBuf| Self::under(below(top)).layers();
        self.tops.iter().cloned().chain(self.tops.iter().flat_map(under)).collect()
    }

    /// The whole disks at the bottom.
    pub fn disks(&self) -> Vec<PathBuf> {
        wholes(&self.first(|_| false))
    }

    /// The whole devices that queue requests, where a scheduler has its effect.
    pub fn queues(&self) -> Vec<PathBuf> {
        wholes(&self.first(|device| has_requests(disk_of(device))))
    }

    /// The whole devices that the filesystem sends its I/O to.
    pub fn top_disks(&self) -> Vec<PathBuf> {
        wholes(&self.tops)
    }

    /// The bytes that the filesystem has written since the boot. A device that only passes them on may count nothing.
    pub fn bytes_written(&self) -> Option<u64> {
        let is_counted = |device: &Path| {
            nvme_paths(disk_of(device)).is_empty()
                && counts(device).is_some_and(|own| own.iter().any(|count| *count > 0))
        };
        let counted = self.first(is_counted);
        let written = |device: &PathBuf| counts(device)?.get(6).map(|sectors| sectors * 512);
        let is_off = |device: &PathBuf| {
            has_requests(disk_of(device)) && value(disk_of(device).join("queue/iostats")).is_some_and(|own| own == "0")
        };
        (!counted.is_empty() && !counted.iter().any(is_off)).then(|| counted.iter().map(written).sum())?
    }

    /// The sectors that all layers have read and written, and how many requests they have in flight.
    pub fn activity(&self) -> (u64, u64) {
        let all = Vec::from_iter(self.layers().iter().filter_map(|device| counts(device)).filter(|own| own.len() > 8));
        (all.iter().map(|own| own[2] + own[6]).sum(), all.iter().map(|own| own[8]).sum())
    }

    /// The NUMA nodes that the disks hang off, which is a property of the bus above each.
    pub fn nodes(&self) -> BTreeSet<usize> {
        let node = |disk: &PathBuf| disk.ancestors().find_map(|dir| value(dir.join("numa_node"))?.parse().ok());
        self.disks().iter().filter_map(node).collect()
    }

    /// The files behind the loop devices at the bottom. The kernel adds ` (deleted)` to one that has no name any more.
    pub fn loop_files(&self) -> Vec<String> {
        self.disks().iter().filter_map(|disk| value(disk.join("loop/backing_file"))).collect()
    }

    pub fn has_cached_loop(&self) -> bool {
        self.disks().iter().any(|disk| value(disk.join("loop/dio")).is_some_and(|direct| direct == "0"))
    }

    pub fn describe(&self) -> String {
        Vec::from_iter(self.tops.iter().map(|top| describe(top))).join("; ")
    }
}

fn wholes(devices: &[PathBuf]) -> Vec<PathBuf> {
    BTreeSet::from_iter(devices.iter().map(|device| disk_of(device).to_owned())).into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The layout is that of Linux 6.1, in which a namespace with several paths counts nothing itself.
    #[test]
    fn a_volume_is_followed_through_a_partition_and_multipath_to_its_paths() {
        let root = tempfile::tempdir().unwrap();
        let script = "mkdir -p dm-0/dm dm-0/slaves subsystem/nvme0n1/nvme0n1p2; echo LVM-x >dm-0/dm/uuid
            ln -s $PWD/subsystem/nvme0n1/nvme0n1p2 dm-0/slaves; touch subsystem/nvme0n1/nvme0n1p2/partition
            for own in 0 1; do
                mkdir -p bus$own/nvme$own/nvme0c${own}n1/mq bus$own/nvme$own/nvme0c${own}n11/mq; echo $own >bus$own/numa_node
                ln -s $PWD/bus$own/nvme$own subsystem; echo 1 0 8 0 1 0 4 0 $own 0 0 >bus$own/nvme$own/nvme0c${own}n1/stat
            done";
        assert!(std::process::Command::new("sh").args(["-ec", script]).current_dir(&root).status().unwrap().success());
        let stack = BlockStack::under([root.path().join("dm-0")]);
        assert_eq!(stack.describe(), "dm-0 (LVM) on nvme0n1p2 on [nvme0c0n1, nvme0c1n1]");
        assert_eq!(Vec::from_iter(stack.queues().iter().map(|own| name_of(own))), ["nvme0c0n1", "nvme0c1n1"]);
        assert_eq!((stack.bytes_written(), stack.activity(), stack.nodes()), (Some(4096), (24, 1), [0, 1].into()));
    }
}

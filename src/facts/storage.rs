//! The filesystem and device under a directory.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::sys::stat::{major, minor};
use nix::sys::statvfs::fstatvfs;

use super::{Mount, entries, value};
use crate::record::Facts;

#[derive(Clone, Debug)]
pub struct Storage {
    /// The directory, with links resolved.
    pub dir: PathBuf,
    /// A number that is equal for directories that draw on the same free space.
    pub id: u64,
    pub filesystem: String,
    /// Every mount option in force.
    pub options: BTreeSet<String>,
    /// The block device's directory in sysfs, where there is one.
    pub device: Option<PathBuf>,
    /// The free bytes, which some filesystems do not report.
    pub free_bytes: Option<u64>,
    pub free_inodes: Option<u64>,
}

/// A block device's counters since boot.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DeviceCounters {
    pub bytes_read: u64,
    pub bytes_written: u64,
    pub in_flight: u64,
}

impl Storage {
    pub fn of(dir: &Path) -> Result<Self> {
        let dir = dir.canonicalize()?;
        ensure!(dir.is_dir(), "it is not a directory");
        let handle = File::open(&dir)?;
        let id = handle.metadata()?.dev();
        let space = fstatvfs(&handle)?;
        let Mount { filesystem, source, mut options, .. } = Mount::holding(&handle).unwrap_or_default();
        // btrfs gives its files a device number of its own, so the mount's source is asked too.
        let source = fs::metadata(source).ok().filter(|node| node.file_type().is_block_device());
        let device = Self::sysfs(id).or_else(|| Self::sysfs(source?.rdev()));
        // ext4 leaves its defaults out of mountinfo, and lists everything in force here.
        let listed = device
            .as_ref()
            .and_then(|device| value(Path::new("/proc/fs/ext4").join(device.file_name()?).join("options")));
        options.extend(listed.iter().flat_map(|listed| listed.split(' ')).map(str::to_owned));
        Ok(Self {
            dir,
            id,
            filesystem,
            options,
            device,
            free_bytes: (space.blocks() > 0).then(|| space.blocks_available().saturating_mul(space.fragment_size())),
            free_inodes: (space.files() > 0).then(|| space.files_available()),
        })
    }

    /// A block device's directory in sysfs.
    pub fn sysfs(number: u64) -> Option<PathBuf> {
        fs::canonicalize(format!("/sys/dev/block/{}:{}", major(number), minor(number))).ok()
    }

    /// The directory in sysfs of the whole disk that `device` is, or is a partition of.
    pub fn disk_of(device: &Path) -> &Path {
        device.parent().filter(|_| device.join("partition").exists()).unwrap_or(device)
    }

    pub fn disk(&self) -> Option<&Path> {
        self.device.as_deref().map(Self::disk_of)
    }

    /// The NUMA node that a device hangs off, which is a property of the bus above it.
    pub fn node_of(device: &Path) -> Option<usize> {
        device.ancestors().find_map(|dir| value(dir.join("numa_node"))?.parse().ok())
    }

    /// Whether the device is a loop device that goes through the page cache.
    fn is_cached_loop(&self) -> bool {
        self.disk().and_then(|disk| value(disk.join("loop/dio"))).is_some_and(|direct| direct == "0")
    }

    /// Why direct I/O here reaches no device, if it does not.
    pub fn why_not_direct(&self) -> Option<String> {
        let cached = "the loop device goes through the page cache; see losetup --direct-io";
        let in_memory = self.in_memory().then(|| format!("{} keeps its files in memory", self.filesystem));
        in_memory.or(self.is_cached_loop().then(|| cached.into()))
    }

    pub fn facts(&self) -> Facts {
        let options = self.options.iter().map(String::as_str).collect::<Vec<_>>().join(",");
        let mut facts =
            Facts::from([("filesystem".to_owned(), self.filesystem.clone()), ("mount options".to_owned(), options)]);
        let (Some(device), Some(disk)) = (&self.device, self.disk()) else { return facts };
        let name = device.file_name().unwrap_or_default().display().to_string();
        // A loop device's number is left out, since it depends only on which device happened to be free.
        let name = match value(disk.join("loop/dio")) {
            Some(_) if self.is_cached_loop() => "loop, through the page cache".into(),
            Some(_) => "loop, with direct I/O".into(),
            None => [name].into_iter().chain(value(disk.join("device/model"))).collect::<Vec<_>>().join(" "),
        };
        facts.insert("device".into(), name);
        facts.extend(Self::node_of(device).map(|node| ("device node".to_owned(), node.to_string())));
        for (dir, prefix) in [("queue", "queue."), ("queue/iosched", "queue.iosched/")] {
            let files = entries(disk.join(dir)).into_iter();
            facts.extend(files.filter_map(|(name, path)| Some((format!("{prefix}{name}"), value(path)?))));
        }
        facts
    }

    /// Whether files here live only in memory.
    pub fn in_memory(&self) -> bool {
        ["tmpfs", "ramfs", "devtmpfs", "rootfs"].contains(&self.filesystem.as_str())
    }

    pub fn counters(&self) -> Result<DeviceCounters> {
        let text = fs::read_to_string(self.device.as_ref().context("there is no block device")?.join("stat"))?;
        let fields = text.split_whitespace().map(str::parse).collect::<Result<Vec<u64>, _>>()?;
        ensure!(fields.len() > 8, "the device's stat file is short");
        Ok(DeviceCounters { bytes_read: fields[2] * 512, bytes_written: fields[6] * 512, in_flight: fields[8] })
    }
}

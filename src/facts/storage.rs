//! The filesystem and device under a directory.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::sys::stat::{major, minor};
use nix::sys::statvfs::fstatvfs;

#[derive(Clone, Debug)]
pub struct Storage {
    /// The directory, with links resolved.
    pub dir: PathBuf,
    /// Equal for directories that draw on the same free space.
    pub id: u64,
    pub filesystem: String,
    /// The block device's directory in sysfs, where there is one.
    pub device: Option<PathBuf>,
    /// Absent where the filesystem does not say.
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
        let (filesystem, source) = mount_of(&handle).unwrap_or_else(|| ("an unknown filesystem".into(), String::new()));
        // btrfs gives its files a device number of its own, so the mount's source is asked too.
        let source = fs::metadata(source).ok().filter(|node| node.file_type().is_block_device());
        let sysfs = |number| fs::canonicalize(format!("/sys/dev/block/{}:{}", major(number), minor(number))).ok();
        Ok(Self {
            dir,
            id,
            filesystem,
            device: sysfs(id).or_else(|| sysfs(source?.rdev())),
            free_bytes: (space.blocks() > 0).then(|| space.blocks_available().saturating_mul(space.fragment_size())),
            free_inodes: (space.files() > 0).then(|| space.files_available()),
        })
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

/// The type and source of the mount that holds an open file. Going by the mount's id, and not by
/// path, is right even where mounts are stacked.
fn mount_of(file: &File) -> Option<(String, String)> {
    let about = fs::read_to_string(format!("/proc/self/fdinfo/{}", file.as_raw_fd())).ok()?;
    let id = about.lines().find_map(|line| line.strip_prefix("mnt_id:"))?.trim();
    let mounts = String::from_utf8_lossy(&fs::read("/proc/self/mountinfo").ok()?).into_owned();
    let line = mounts.lines().find(|line| line.split(' ').next() == Some(id))?;
    let mut fields = line.split_once(" - ")?.1.split(' ');
    Some((fields.next()?.to_owned(), fields.next()?.to_owned()))
}

//! Decides whether a real block device may be overwritten.

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::stack::{BlockStack, disk_of, name_of};
use super::{Mount, Storage, entries, value};

/// udev opens a device for a moment after each change to it.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Device {
    name: String,
    pub sysfs: PathBuf,
}

fn sysfs_of(path: &Path) -> Option<PathBuf> {
    Storage::sysfs(fs::metadata(path).ok().filter(|node| node.file_type().is_block_device())?.rdev())
}

/// The bytes of its file that a loop device covers.
struct LoopRange {
    /// The file's device and inode.
    file: (u64, u64),
    bytes: Range<u64>,
}

impl LoopRange {
    fn of(device: &Path) -> Option<Self> {
        let disk = disk_of(device);
        let number = |name: &str| value(disk.join(name))?.parse::<u64>().ok();
        let file = fs::metadata(value(disk.join("loop/backing_file"))?).ok()?;
        let start = number("loop/offset")?;
        Some(Self { file: (file.dev(), file.ino()), bytes: start..start + number("size")? * 512 })
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.file == other.file && self.bytes.start < other.bytes.end && other.bytes.start < self.bytes.end
    }
}

impl Device {
    pub fn at(name: &str) -> Result<Self> {
        let sysfs = sysfs_of(Path::new(name)).with_context(|| format!("device={name}: it is not a block device"))?;
        Ok(Self { name: name.into(), sysfs })
    }

    pub fn stack(&self) -> BlockStack {
        BlockStack::under([self.sysfs.clone()])
    }

    /// Whether a file in sysfs is of this device alone. The disks under a volume may hold others too, but each path to an
    /// NVMe namespace is that namespace.
    pub fn owns(&self, file: &Path) -> bool {
        let is_namespace = name_of(&self.sysfs).starts_with("nvme") && disk_of(&self.sysfs) == self.sysfs;
        let paths = if is_namespace { self.stack().disks() } else { Vec::new() };
        let of_scsi = self.sysfs.join("device/scsi_disk").canonicalize();
        paths.into_iter().chain(of_scsi).chain([self.sysfs.clone()]).any(|dir| file.starts_with(dir))
    }

    pub fn check_given_up(&self, destroy: &[String]) -> Result<()> {
        let name = &self.name;
        let is_named = destroy.iter().any(|given| sysfs_of(Path::new(given)).as_ref() == Some(&self.sysfs));
        ensure!(is_named, "device={name}: abperf would erase it; if that is right, add --destroy {name}");
        self.check_unused()
    }

    pub fn check_unused(&self) -> Result<()> {
        let (name, started) = (&self.name, Instant::now());
        while let Some(user) = self.user() {
            if started.elapsed() > PATIENCE {
                bail!("device={name}: it is left alone, because {user}");
            }
            std::thread::sleep(PATIENCE / 20);
        }
        Ok(())
    }

    /// Whether `path` is this device, a partition of it, or the disk that it is a partition of.
    fn overlaps(&self, path: &Path) -> bool {
        path.starts_with("/dev")
            && sysfs_of(path).is_some_and(|other| other.starts_with(&self.sysfs) || self.sysfs.starts_with(other))
    }

    /// What is using the device, if anything is.
    fn user(&self) -> Option<String> {
        let is_ours = |source: &Path| sysfs_of(source).is_some_and(|other| other.starts_with(&self.sysfs));
        if let Some(mount) =
            Mount::all().iter().find(|mount| mount.source.starts_with('/') && is_ours(mount.source.as_ref()))
        {
            return Some(format!("it is mounted at {}", mount.point.display()));
        }
        let parts =
            entries(&self.sysfs).into_iter().map(|(_, path)| path).filter(|path| path.join("partition").exists());
        if let Some((holder, _)) =
            parts.chain([self.sysfs.clone()]).flat_map(|part| entries(part.join("holders"))).next()
        {
            return Some(format!("it is held by {holder}"));
        }
        let is_backed =
            |disk: &Path| value(disk.join("loop/backing_file")).is_some_and(|file| self.overlaps(file.as_ref()));
        if let Some((holder, _)) = entries("/sys/block").iter().find(|(_, disk)| is_backed(disk)) {
            return Some(format!("it is held by {holder}"));
        }
        let own = LoopRange::of(&self.sysfs);
        let is_twin = |disk: &Path| {
            disk.canonicalize().is_ok_and(|disk| disk != disk_of(&self.sysfs))
                && own.as_ref().zip(LoopRange::of(disk)).is_some_and(|(own, other)| own.overlaps(&other))
        };
        if let Some((twin, _)) = entries("/sys/block").iter().find(|(_, disk)| is_twin(disk)) {
            return Some(format!("its file is also that of {twin}"));
        }
        let has_open = |dir: &Path| {
            entries(dir.join("fd")).iter().any(|(_, fd)| fs::read_link(fd).is_ok_and(|file| self.overlaps(&file)))
        };
        if let Some((pid, _)) = entries("/proc").iter().find(|(pid, dir)| pid.parse::<u32>().is_ok() && has_open(dir)) {
            return Some(format!("it is in use by process {pid}"));
        }
        // The kernel refuses an exclusive open of a device that holds swap, or that is mounted in any namespace.
        let claimed = File::options().read(true).write(true).custom_flags(nix::libc::O_EXCL).open(&self.name);
        claimed.err().map(|error| format!("it is in use, or mounted elsewhere: {error}"))
    }
}

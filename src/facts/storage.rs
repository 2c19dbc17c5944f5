//! The filesystem and the devices under a directory, and what can be known of their caches.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use nix::sys::stat::{major, makedev, minor};
use nix::sys::statvfs::{Statvfs, fstatvfs, statvfs};

use super::stack::{BlockStack, linked_in, name_of};
use super::{Mount, entries, value};
use crate::record::Facts;

pub const READ_AHEAD: &str = "read_ahead_kb";
/// These filesystems keep their data on other machines, or in a program.
const SERVED: [&str; 8] = ["nfs", "lustre", "ceph", "cifs", "smb", "9p", "virtiofs", "fuse"];

#[derive(Clone, Debug)]
pub struct Storage {
    /// The directory, with links resolved.
    pub dir: PathBuf,
    /// A number that is equal for directories that draw on the same free space.
    pub id: u64,
    /// The filesystem that takes the writes. Under an overlay, it is the upper one if that can be found.
    pub filesystem: String,
    pub is_overlaid: bool,
    /// Every mount option in force.
    pub options: BTreeSet<String>,
    pub stack: BlockStack,
    /// The storage that holds the file of each loop device in the stack, as far as that can be found.
    pub under_loops: Vec<Storage>,
    /// btrfs buffers a direct request that is no multiple of this many bytes. Other filesystems refuse such a request.
    pub direct_unit: u64,
    /// The file that sets the read-ahead, for a filesystem that does not take its device's.
    pub own_read_ahead: Option<PathBuf>,
    /// The free bytes, which some filesystems do not report.
    pub free_bytes: Option<u64>,
    pub free_inodes: Option<u64>,
}

/// The filesystem that an overlay writes to. In a container its path leads nowhere, but a part of it is nearly always
/// mounted somewhere, as /etc/hosts is. An overlay gives that filesystem's size as its own.
fn upper(overlay: &Mount, space: &Statvfs) -> Option<(Mount, File)> {
    let size = |own: &Statvfs| (own.blocks(), own.block_size(), own.files());
    let named = overlay.options.iter().filter_map(|option| option.strip_prefix("upperdir=")).map(PathBuf::from);
    let local = Mount::all().into_iter().filter(|mount| mount.device.0 != 0 || mount.filesystem == "btrfs");
    let open = |path: PathBuf| {
        let is_alike = statvfs(&path).is_ok_and(|own| size(&own) == size(space));
        let handle = (is_alike && (path.is_dir() || path.is_file())).then(|| File::open(&path).ok())??;
        Some((Mount::holding(&handle).filter(|mount| mount.filesystem != overlay.filesystem)?, handle))
    };
    named.chain(local.map(|mount| mount.point)).find_map(open)
}

/// The directory in sysfs of the btrfs that holds `file`.
#[allow(unsafe_code)]
fn btrfs_of(file: &File) -> Option<PathBuf> {
    const BTRFS_IOC_FS_INFO: u32 = 0x8400_941F;
    let mut info = [0u8; 1024];
    // SAFETY: the request's number holds the size of its argument, which is that of `info`.
    nix::errno::Errno::result(unsafe { nix::libc::ioctl(file.as_raw_fd(), BTRFS_IOC_FS_INFO as _, info.as_mut_ptr()) })
        .ok()?;
    let id: String = info[16..32].iter().map(|byte| format!("{byte:02x}")).collect();
    entries("/sys/fs/btrfs").into_iter().find(|(name, _)| name.replace('-', "") == id).map(|(_, dir)| dir)
}

impl Storage {
    pub fn of(dir: &Path) -> Result<Self> {
        Self::below(dir, &[])
    }

    /// The storage of a loop device's `file`. A filesystem `above` may be mounted over its path, and is not that storage.
    fn of_loop_file(file: &str, above: &[u64]) -> Option<Self> {
        let dir = match file.strip_suffix(" (deleted)") {
            Some(gone) => Path::new(gone).ancestors().find(|dir| dir.is_dir())?,
            None => Path::new(file).parent().filter(|_| Path::new(file).is_file())?,
        };
        Self::below(dir, above).ok()
    }

    fn below(dir: &Path, above: &[u64]) -> Result<Self> {
        let dir = dir.canonicalize()?;
        ensure!(dir.is_dir(), "it is not a directory");
        let handle = File::open(&dir)?;
        let space = fstatvfs(&handle)?;
        let mount = Mount::holding(&handle).unwrap_or_default();
        let under = (mount.filesystem == "overlay").then(|| upper(&mount, &space)).flatten();
        let is_overlaid = under.is_some();
        let (Mount { filesystem, mut options, device: (high, low), .. }, handle) = under.unwrap_or((mount, handle));
        let id = handle.metadata()?.dev();
        ensure!(!above.contains(&id), "it is on its own loop device");
        let btrfs = (filesystem == "btrfs").then(|| btrfs_of(&handle)).flatten();
        let stack = match &btrfs {
            Some(own) => BlockStack::under(linked_in(own.join("devices"))),
            None => BlockStack::under(Self::sysfs(id).or_else(|| Self::sysfs(makedev(high.into(), low.into())))),
        };
        let own_read_ahead = match btrfs {
            Some(own) => Some(own.join("bdi").join(READ_AHEAD)),
            None => Some(Path::new("/sys/class/bdi").join(format!("{high}:{low}")).join(READ_AHEAD))
                .filter(|file| high == 0 && file.exists()),
        };
        // ext4 leaves its defaults out of mountinfo, and lists everything in force here.
        let listed =
            stack.tops().first().and_then(|top| value(Path::new("/proc/fs/ext4").join(name_of(top)).join("options")));
        options.extend(listed.iter().flat_map(|listed| listed.split(' ')).map(str::to_owned));
        let above = [above, &[id]].concat();
        Ok(Self {
            under_loops: stack.loop_files().iter().filter_map(|file| Self::of_loop_file(file, &above)).collect(),
            direct_unit: if filesystem == "btrfs" { space.block_size() } else { 1 },
            dir,
            id,
            filesystem,
            is_overlaid,
            options,
            stack,
            own_read_ahead,
            free_bytes: (space.blocks() > 0).then(|| space.blocks_available().saturating_mul(space.fragment_size())),
            free_inodes: (space.files() > 0).then(|| space.files_available()),
        })
    }

    /// A block device's directory in sysfs.
    pub fn sysfs(number: u64) -> Option<PathBuf> {
        fs::canonicalize(format!("/sys/dev/block/{}:{}", major(number), minor(number))).ok()
    }

    pub fn is_on_device(&self) -> bool {
        !self.stack.tops().is_empty()
    }

    /// The files of the layers at which a setting of the block queue has its effect.
    pub fn queue_files(&self, name: &str) -> Vec<PathBuf> {
        let disks = match &self.own_read_ahead {
            Some(file) if name == READ_AHEAD => return vec![file.clone()],
            _ if name == READ_AHEAD => self.stack.top_disks(),
            _ => self.stack.queues(),
        };
        disks.into_iter().map(|disk| disk.join("queue").join(name)).collect()
    }

    /// Why dropping the page cache leaves the files cached, if it does.
    pub fn why_not_cold(&self) -> Option<String> {
        if self.in_memory() {
            Some(format!("{}, which is all cache", self.filesystem))
        } else if self.filesystem == "zfs" {
            Some("ZFS, which has a cache of its own".into())
        } else if self.stack.has_cached_loop() {
            Some("a loop device that goes through the page cache; see losetup --direct-io".into())
        } else {
            Some(format!("a loop device whose file is on {}", self.under_loops.iter().find_map(Self::why_not_cold)?))
        }
    }

    /// Why direct I/O here reaches no device, if it does not.
    pub fn why_not_direct(&self) -> Option<String> {
        let zfs = || value("/sys/module/zfs/version").unwrap_or_default();
        if self.in_memory() {
            Some(format!("{} keeps its files in memory", self.filesystem))
        } else if self.filesystem == "zfs" && ["0.", "2.0.", "2.1.", "2.2."].iter().any(|old| zfs().starts_with(old)) {
            Some("ZFS before 2.3 serves it from a cache of its own".into())
        } else if self.stack.has_cached_loop() {
            Some("the loop device goes through the page cache; see losetup --direct-io".into())
        } else {
            Some(format!("under the loop device, {}", self.under_loops.iter().find_map(Self::why_not_direct)?))
        }
    }

    /// Why direct requests of these sizes, or at multiples of them, are buffered here, if they are.
    pub fn why_buffered(&self, sizes: &[u64]) -> Option<String> {
        let unit = self.direct_unit;
        let is_buffered = sizes.iter().any(|size| !size.is_multiple_of(unit));
        is_buffered.then(|| format!("btrfs buffers blocks that are no multiple of {unit} bytes"))
    }

    /// What a proof of direct or cold I/O cannot see here, as a clause to follow it. The I/O may have `written`.
    pub fn unseen_cache(&self, written: bool) -> &'static str {
        if SERVED.iter().any(|start| self.filesystem.starts_with(start)) {
            ", but the file server's cache cannot be seen"
        } else if self.filesystem == "zfs" {
            ", but ZFS's own cache cannot be seen"
        } else if self.filesystem == "btrfs" && written && !self.options.contains("nodatasum") {
            ", but btrfs may buffer writes to checksum them, unless it is mounted with nodatasum"
        } else {
            self.under_loops.iter().map(|own| own.unseen_cache(false)).find(|own| !own.is_empty()).unwrap_or_default()
        }
    }

    pub fn facts(&self) -> Facts {
        let options = self.options.iter().map(String::as_str).collect::<Vec<_>>().join(",");
        let filesystem = format!("{}{}", if self.is_overlaid { "overlay on " } else { "" }, self.filesystem);
        let mut facts = Facts::from([("filesystem".to_owned(), filesystem), ("mount options".to_owned(), options)]);
        facts.extend(self.is_on_device().then(|| ("device".to_owned(), self.stack.describe())));
        let mut values = BTreeMap::<String, BTreeSet<String>>::new();
        for node in self.stack.nodes() {
            values.entry("device node".into()).or_default().insert(node.to_string());
        }
        for disk in self.stack.queues() {
            for (dir, prefix) in [("queue", ""), ("queue/iosched", "iosched/")] {
                let files = entries(disk.join(dir)).into_iter().filter(|(name, _)| name != READ_AHEAD);
                for (name, found) in files.filter_map(|(name, file)| Some((name, value(file)?))) {
                    values.entry(format!("queue.{prefix}{name}")).or_default().insert(found);
                }
            }
        }
        for found in self.queue_files(READ_AHEAD).into_iter().filter_map(value) {
            values.entry(format!("queue.{READ_AHEAD}")).or_default().insert(found);
        }
        facts.extend(values.into_iter().map(|(name, all)| (name, Vec::from_iter(all).join("; "))));
        facts
    }

    /// Whether files here live only in memory.
    pub fn in_memory(&self) -> bool {
        ["tmpfs", "ramfs", "devtmpfs", "rootfs"].contains(&self.filesystem.as_str())
    }
}

//! The file behind abperf's loop devices, and the devices themselves.
//!
//! The file has no name and each device clears itself, so nothing is left however abperf ends. All
//! variants use the one file, and so the same blocks of the real disk.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use memmap2::MmapMut;
use nix::errno::Errno;
use nix::libc;
use nix::unistd::{Whence, lseek};

use crate::facts::{self, Storage};
use crate::journal::Scratch;

const CONTROL: &str = "/dev/loop-control";
const CHUNK: u64 = 4 << 20;
const LOOP_CTL_GET_FREE: u32 = 0x4C82;
const LOOP_CONFIGURE: u32 = 0x4C0A;
const LO_FLAGS_AUTOCLEAR: u32 = 4;
const LO_FLAGS_DIRECT_IO: u32 = 16;

/// `struct loop_config` of `linux/loop.h`, with its `loop_info64` written out.
#[repr(C)]
struct Config {
    fd: u32,
    block_size: u32,
    device_inode_rdevice_offset: [u64; 4],
    size_limit: u64,
    number_and_encryption: [u32; 3],
    flags: u32,
    names_key_and_reserved: [u64; 30],
}

/// One image for each directory that holds any.
#[derive(Default)]
pub struct LoopImages(HashMap<PathBuf, LoopImage>);

pub struct LoopImage {
    file: File,
    /// Direct I/O needs the loop's blocks to be no smaller than those of the disk under it.
    block_size: u32,
}

pub struct Attached {
    pub path: PathBuf,
    _device: File,
}

fn control() -> Result<File> {
    let opened = File::options().read(true).write(true).open(CONTROL);
    opened.map_err(|error| anyhow!("it needs root, and loop devices: cannot open {CONTROL}: {error}"))
}

pub fn check_loops() -> Result<()> {
    control().map(drop)
}

/// Turns copy-on-write off for an empty file, and with it the checksums that can make direct writes buffered.
fn write_in_place(file: &File) -> nix::Result<()> {
    const FS_NOCOW_FL: libc::c_long = 0x0080_0000;
    // SAFETY: the kernel reads the flags, which are no longer than a `long`.
    Errno::result(unsafe { libc::ioctl(file.as_raw_fd(), libc::FS_IOC_SETFLAGS, &FS_NOCOW_FL) }).map(drop)
}

impl LoopImages {
    /// The image in `storage`'s directory, grown to at least `bytes`.
    pub fn in_dir(&mut self, storage: &Storage, bytes: u64, scratch: &mut Scratch) -> Result<&LoopImage> {
        let image = match self.0.entry(storage.dir.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let directory = scratch.directory(&storage.dir)?;
                let mut options = File::options();
                let file = options
                    .read(true)
                    .write(true)
                    .create_new(true)
                    .custom_flags(libc::O_DIRECT)
                    .open(directory.path().join("image"));
                let file =
                    file.with_context(|| format!("cannot make a file for direct I/O in {}", storage.dir.display()))?;
                if storage.filesystem == "btrfs" {
                    write_in_place(&file)
                        .context("cannot keep btrfs from copying the loop device's file on each write")?;
                }
                let sizes = storage.queue_files("logical_block_size").into_iter().filter_map(facts::value);
                let block_size = sizes.filter_map(|size| size.parse().ok()).max();
                place.insert(LoopImage { file, block_size: block_size.unwrap_or(512) })
            }
        };
        if image.file.metadata()?.len() < bytes {
            image.file.set_len(bytes).context("cannot size the loop device's file")?;
        }
        Ok(image)
    }
}

impl LoopImage {
    /// Writes every hole in the first `bytes`. mkfs and `discard` punch new ones, and a trial that
    /// wrote into one would pay for allocating it.
    pub fn fill(&self, bytes: u64) -> Result<()> {
        let zeros = MmapMut::map_anon(CHUNK as usize)?;
        let seek = |from: u64, whence| lseek(&self.file, from as i64, whence).map_or(bytes, |at| bytes.min(at as u64));
        let mut at = seek(0, Whence::SeekHole);
        while at < bytes {
            let length = (seek(at, Whence::SeekData) - at).clamp(self.block_size.into(), CHUNK);
            self.file.write_all_at(&zeros[..length as usize], at).context("cannot write the loop device's file")?;
            at = seek(at + length, Whence::SeekHole);
        }
        self.file.sync_all()?;
        // A filesystem that cannot say where the holes are reports none, so the file's blocks are counted too. A
        // filesystem that compresses would not store zeros.
        let is_allocated = self.file.metadata()?.blocks() * 512 >= bytes;
        ensure!(is_allocated, "the filesystem under dir does not allocate the loop device's file; choose another dir");
        Ok(())
    }

    pub fn attach(&self, bytes: u64) -> Result<Attached> {
        let config = Config {
            fd: self.file.as_raw_fd() as u32,
            block_size: self.block_size,
            device_inode_rdevice_offset: [0; 4],
            size_limit: bytes,
            number_and_encryption: [0; 3],
            flags: LO_FLAGS_AUTOCLEAR | LO_FLAGS_DIRECT_IO,
            names_key_and_reserved: [0; 30],
        };
        let control = control()?;
        for _ in 0..100 {
            // SAFETY: this request takes no argument.
            let number = Errno::result(unsafe { libc::ioctl(control.as_raw_fd(), LOOP_CTL_GET_FREE as _) })
                .context("no loop device is free")?;
            let path = PathBuf::from(format!("/dev/loop{number}"));
            let device = File::options()
                .read(true)
                .write(true)
                .open(&path)
                .with_context(|| format!("cannot open {}", path.display()))?;
            // SAFETY: the kernel reads a `loop_config`, whose size and layout `Config` has.
            match Errno::result(unsafe { libc::ioctl(device.as_raw_fd(), LOOP_CONFIGURE as _, &raw const config) }) {
                // Another process took this loop device first.
                Err(Errno::EBUSY) => continue,
                configured => configured.context("cannot set up a loop device, which needs Linux 5.8")?,
            };
            let direct = facts::value(Path::new("/sys/block").join(format!("loop{number}/loop/dio")));
            ensure!(direct.as_deref() == Some("1"), "the filesystem under dir does not give a loop device direct I/O");
            return Ok(Attached { path, _device: device });
        }
        bail!("every free loop device was taken by another process")
    }
}

const _: () = assert!(size_of::<Config>() == 304);

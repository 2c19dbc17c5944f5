//! The files that `fileio` works on: writing them, opening them and syncing them.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use nix::fcntl::{PosixFadviseAdvice as Advice, posix_fadvise};
use nix::libc;

use super::keys::{BLOCK, DIRECT, FDATASYNC, FILES, SIZE, is_random, read_share};
use super::request::BlockRequest;
use crate::facts;
use crate::plan::Keys;
use crate::workload::content;

const CHUNK: usize = 1 << 20;
/// The load syncs as it goes, since one long sync at its end would look like a hang.
const CHUNKS_BETWEEN_SYNCS: usize = 256;

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub files: u64,
    pub file_size: u64,
    pub block: u64,
}

impl Layout {
    pub fn of(keys: &Keys) -> Self {
        let files = keys.number(FILES);
        Self { files, file_size: keys.number(SIZE) / files, block: keys.number(BLOCK) }
    }

    pub fn blocks_per_file(&self) -> u64 {
        self.file_size / self.block
    }

    pub fn blocks(&self) -> u64 {
        self.blocks_per_file() * self.files
    }
}

/// Whether the files can be expected to stay in the page cache beside another variant's.
pub fn fit_in_memory(layout: Layout) -> Result<bool> {
    Ok(layout.files * layout.file_size < facts::available_memory()? / 2)
}

fn path(dir: &Path, index: u64) -> PathBuf {
    dir.join(format!("file-{index}"))
}

/// Writes every byte. A file that was only allocated is read without touching the device.
pub fn load(dir: &Path, layout: Layout, cached: bool, progress: &mut dyn FnMut()) -> Result<()> {
    let mut buffer = content::buffer(CHUNK.min(layout.file_size as usize))?;
    let warm = cached && fit_in_memory(layout)?;
    let chunks = || (0..layout.file_size).step_by(CHUNK).map(|at| (at, CHUNK.min((layout.file_size - at) as usize)));
    for index in 0..layout.files {
        let mut write = || -> io::Result<()> {
            let mut file = File::create_new(path(dir, index))?;
            for (number, (offset, length)) in (1usize..).zip(chunks()) {
                content::stamp(&mut buffer[..length], index as usize, offset);
                file.write_all(&buffer[..length])?;
                if number.is_multiple_of(CHUNKS_BETWEEN_SYNCS) {
                    file.sync_data()?;
                }
                progress();
            }
            file.sync_all()?;
            if !cached {
                posix_fadvise(&file, 0, 0, Advice::POSIX_FADV_DONTNEED)?;
            }
            // A page's second read moves it to the active list, a cost that only new files would pay.
            for (offset, length) in chunks().chain(chunks()).filter(|_| warm) {
                file.read_exact_at(&mut buffer[..length], offset)?;
                progress();
            }
            Ok(())
        };
        write().context("cannot write the data files")?;
    }
    Ok(())
}

/// One thread's descriptors. Threads that shared them would contend on their reference counts.
pub struct DataFiles {
    pub layout: Layout,
    pub handles: Vec<File>,
    direct: bool,
    data_only: bool,
}

impl DataFiles {
    pub fn open(dir: &Path, keys: &Keys) -> Result<Self> {
        let (layout, direct) = (Layout::of(keys), keys.is_on(DIRECT));
        let mut options = File::options();
        options.read(true).write(read_share(keys) < 1.0).custom_flags(if direct { libc::O_DIRECT } else { 0 });
        let advice = if is_random(keys) { Advice::POSIX_FADV_RANDOM } else { Advice::POSIX_FADV_SEQUENTIAL };
        let open = |index| {
            let file = options.open(path(dir, index)).map_err(|error| match error.raw_os_error() {
                Some(libc::EINVAL) if direct => {
                    anyhow!("the filesystem refuses O_DIRECT; use direct=false or another dir")
                }
                _ => anyhow!("cannot open a data file: {error}"),
            })?;
            posix_fadvise(&file, 0, 0, advice)?;
            Ok(file)
        };
        let handles = (0..layout.files).map(open).collect::<Result<_>>()?;
        Ok(Self { layout, handles, direct, data_only: keys.is_on(FDATASYNC) })
    }

    pub fn sync(&self) -> Result<()> {
        self.handles.iter().try_for_each(|file| self.sync_one(file))
    }

    pub fn sync_one(&self, file: &File) -> Result<()> {
        if self.data_only { file.sync_data() } else { file.sync_all() }.context("a sync failed")
    }

    pub fn drop_cache(&self, blocks: Range<u64>) -> Result<()> {
        let per_file = self.layout.blocks_per_file();
        for index in blocks.start / per_file..blocks.end.div_ceil(per_file) {
            let within = |block: u64| (block.saturating_sub(index * per_file).min(per_file) * self.layout.block) as i64;
            let (start, end) = (within(blocks.start), within(blocks.end));
            posix_fadvise(&self.handles[index as usize], start, end - start, Advice::POSIX_FADV_DONTNEED)?;
        }
        Ok(())
    }

    /// Checks that a request moved its whole block, and that a read gave back what was written.
    #[inline]
    pub fn check(&self, request: BlockRequest, result: io::Result<usize>, block: &[u8]) -> Result<()> {
        match result {
            Ok(moved)
                if moved == block.len()
                    && (request.write || content::is_genuine(block, request.file, request.offset)) =>
            {
                Ok(())
            }
            result => self.explain(request, result),
        }
    }

    #[cold]
    fn explain(&self, request: BlockRequest, result: io::Result<usize>) -> Result<()> {
        let (verb, block) = (if request.write { "write" } else { "read" }, self.layout.block);
        let moved = result.map_err(|error| match error.raw_os_error() {
            Some(libc::EINVAL) if self.direct => {
                anyhow!("the filesystem refuses an O_DIRECT {verb} of {block} bytes; try a multiple of 4k")
            }
            _ => anyhow!("a {verb} failed: {error}"),
        })?;
        ensure!(moved as u64 == block, "a {verb} moved {moved} of {block} bytes");
        Err(anyhow!("the bytes read from file {} at offset {} are not the bytes written", request.file, request.offset))
    }
}

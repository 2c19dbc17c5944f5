//! How much of a file is in the page cache.

use std::fs::File;

use anyhow::Result;
use memmap2::MmapOptions;
use nix::errno::Errno;

#[allow(unsafe_code)]
pub fn cached_bytes(file: &File) -> Result<u64> {
    const WINDOW: u64 = 1 << 30;
    let (length, page) = (file.metadata()?.len(), procfs::page_size());
    let mut pages = 0;
    for offset in (0..length).step_by(WINDOW as usize) {
        // A filesystem that cannot map a file opened for direct I/O has no cache for it.
        let Ok(map) =
            MmapOptions::new().offset(offset).len(WINDOW.min(length - offset) as usize).map_raw_read_only(file)
        else {
            break;
        };
        let mut resident = vec![0u8; map.len().div_ceil(page as usize)];
        // SAFETY: the kernel writes a byte for each page of the mapping, which is the length of `resident`.
        Errno::result(unsafe { nix::libc::mincore(map.as_mut_ptr().cast(), map.len(), resident.as_mut_ptr()) })?;
        pages += resident.iter().filter(|state| *state & 1 != 0).count() as u64;
    }
    Ok(pages * page)
}

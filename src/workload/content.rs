//! What the files hold: noise that does not compress, with each sector stamped with its own address.
//!
//! A stamp depends only on where it is, so a read can be checked whatever was written before it,
//! and no two sectors can be deduplicated.

use anyhow::{Context, Result};
use memmap2::MmapMut;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

const SECTOR: u64 = 512;
const STAMP: usize = 8;

/// Noise in page-aligned memory, as direct I/O needs.
pub fn buffer(bytes: usize) -> Result<MmapMut> {
    let mut buffer = MmapMut::map_anon(bytes).context("cannot allocate a buffer")?;
    SmallRng::seed_from_u64(rand::random()).fill_bytes(&mut buffer);
    Ok(buffer)
}

/// A buffer for reads and one for writes, each empty if it is never used. Reading into the buffer
/// that is written would let stale stamps pass for fresh ones.
pub fn buffers(bytes: usize, read_share: f64) -> Result<(MmapMut, MmapMut)> {
    Ok((buffer(if read_share > 0.0 { bytes } else { 0 })?, buffer(if read_share < 1.0 { bytes } else { 0 })?))
}

#[inline]
fn stamp_at(file: usize, offset: u64) -> [u8; STAMP] {
    // An odd multiplier keeps stamps distinct, and the added one keeps them from being zero.
    ((offset ^ ((file as u64) << 52)) + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15).to_le_bytes()
}

/// Stamps `block` for writing at `offset`.
#[inline]
pub fn stamp(block: &mut [u8], file: usize, offset: u64) {
    let into_sector = (offset % SECTOR) as usize;
    if (1..STAMP).contains(&into_sector) {
        let tail = &stamp_at(file, offset - into_sector as u64)[into_sector..];
        block.iter_mut().zip(tail).for_each(|(byte, stamp)| *byte = *stamp);
    }
    let mut sector = offset.next_multiple_of(SECTOR);
    while let Some(rest) = block.get_mut((sector - offset) as usize..) {
        let stamp = stamp_at(file, sector);
        match rest.first_chunk_mut() {
            Some(whole) => *whole = stamp,
            None => rest.copy_from_slice(&stamp[..rest.len()]),
        }
        sector += SECTOR;
    }
}

/// Whether the first and last stamps in `block` are those written at `offset`.
#[inline]
pub fn is_genuine(block: &[u8], file: usize, offset: u64) -> bool {
    let last = (offset + block.len() as u64).saturating_sub(STAMP as u64) / SECTOR * SECTOR;
    [offset.next_multiple_of(SECTOR), last].into_iter().all(|sector| {
        let found = sector.checked_sub(offset).and_then(|at| block.get(at as usize..)?.first_chunk());
        found.is_none_or(|found| *found == stamp_at(file, sector))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_write_leaves_every_stamp_right(offset in 0usize..3000, length in 1usize..1096, near in 0usize..24) {
            let mut file = vec![0; 4608];
            stamp(&mut file, 3, 0);
            for (offset, length) in [(offset, length), (500 + near, 1 + length % 16)] {
                let mut block = vec![0xAA; length];
                stamp(&mut block, 3, offset as u64);
                file[offset..offset + length].copy_from_slice(&block);
                prop_assert!(is_genuine(&block, 3, offset as u64));
            }
            for (index, sector) in file.chunks(512).enumerate() {
                prop_assert!(is_genuine(sector, 3, index as u64 * 512));
            }
        }

        #[test]
        fn holes_and_misplaced_blocks_are_caught(block in 0u64..1 << 30, length in 520usize..9000) {
            let offset = block * length as u64;
            let mut data = vec![0; length];
            prop_assert!(!is_genuine(&data, 0, offset));
            stamp(&mut data, 0, offset);
            prop_assert!(!is_genuine(&data, 1, offset) && !is_genuine(&data, 0, offset + 512));
        }
    }
}

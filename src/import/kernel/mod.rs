//! Reads the benchmarks of the scheduler, memory and filesystems.

use super::Reader;

pub static READERS: &[(&str, Reader)] = &[];

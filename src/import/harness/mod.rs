//! Reads the output of programming languages' benchmark harnesses.

use super::Reader;

pub static READERS: &[(&str, Reader)] = &[];

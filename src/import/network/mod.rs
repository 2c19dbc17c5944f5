//! Reads the load generators for networks and servers.

use super::Reader;

pub static READERS: &[(&str, Reader)] = &[];

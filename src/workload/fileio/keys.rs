//! The keys of `fileio`.

use crate::plan::{Declaration, Key, Keys, Text, declarations};
use crate::workload::{DIR, THREADS};

const MODES: &[&str] = &["read", "write", "readwrite", "randread", "randwrite", "randrw"];

pub const MODE: Key<Text> =
    Key::choice("mode", MODES, "Sequential or random; reads, writes or both").or("randread").amount();
pub const BLOCK: Key<u64> = Key::size("block", 1..=1 << 30, "Bytes in each request").or("4k").amount();
pub const SIZE: Key<u64> = Key::size("size", 1..=1 << 50, "Bytes in all the files together").or("64m").amount();
pub const FILES: Key<u64> = Key::count("files", 1..=4096, "How many files share `size`").or("1").amount();
pub const REGIONS: Key<bool> =
    Key::switch("regions", "Keep each thread's random requests to its own share of the data");
pub const READS: Key<Option<f64>> =
    Key::percent("reads", "The share of reads in a mixed mode; half if not given").amount();
pub const ENGINE: Key<Text> =
    Key::choice("engine", &["psync", "libaio", "io_uring"], "How requests are made").or("psync");
pub const DEPTH: Key<u64> = Key::count("depth", 1..=16_384, "Requests that each thread keeps in flight").or("1");
pub const BATCH: Key<u64> = Key::count("batch", 1..=16_384, "The most requests submitted in one system call").or("1");
pub const DIRECT: Key<bool> = Key::switch("direct", "Bypass the page cache with O_DIRECT").or("false");
pub const COLD: Key<bool> = Key::switch("cold", "Drop the files from the page cache before each pass over them");
pub const SYNC_EVERY: Key<u64> =
    Key::count("fsync", 0..=1 << 32, "Sync every file after this many requests; 0 for never").or("0");
pub const FDATASYNC: Key<bool> = Key::switch("fdatasync", "Sync with fdatasync in place of fsync");

pub const KEYS: &[Declaration] = declarations![
    DIR,
    MODE,
    BLOCK,
    SIZE,
    FILES,
    THREADS.help("Threads, each with its own descriptors and queue"),
    REGIONS,
    READS,
    ENGINE,
    DEPTH,
    BATCH,
    DIRECT,
    COLD,
    SYNC_EVERY,
    FDATASYNC
];

/// The share of requests that read.
pub fn read_share(keys: &Keys) -> f64 {
    match keys.text(MODE) {
        "read" | "randread" => 1.0,
        "write" | "randwrite" => 0.0,
        _ => keys.percent(READS).unwrap_or(0.5),
    }
}

pub fn is_random(keys: &Keys) -> bool {
    keys.text(MODE).starts_with("rand")
}

/// Whether the files are to be in the page cache when a trial starts.
pub fn starts_cached(keys: &Keys) -> bool {
    !keys.is_on(DIRECT) && !keys.is_on(COLD)
}

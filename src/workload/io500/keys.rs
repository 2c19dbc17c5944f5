//! The keys of `io500`.

use std::time::Duration;

use crate::plan::{Declaration, Key, declarations};
use crate::workload::{DIR, THREADS};

pub const SIZE: Key<Option<u64>> =
    Key::size("size", 1..=1 << 50, "Bytes that each process writes in each ior phase; 128m without a stonewall")
        .same_for_all()
        .amount();
pub const FILES: Key<Option<u64>> =
    Key::count("files", 1..=1 << 32, "Files that each process makes in each mdtest phase; 10000 without a stonewall")
        .same_for_all()
        .amount();
pub const STONEWALL: Key<Option<Duration>> =
    Key::time("stonewall", "Write for this long, within half the free space and memory; 300s is official")
        .same_for_all()
        .amount();

pub const KEYS: &[Declaration] = declarations![DIR, THREADS.help("Processes"), SIZE, FILES, STONEWALL];

//! One read or write, and the kinds of operation that `fileio` times.

pub const KINDS: &[&str] = &["read", "write", "fsync"];
pub const READ: usize = 0;
pub const WRITE: usize = 1;
pub const FSYNC: usize = 2;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct BlockRequest {
    pub file: usize,
    pub offset: u64,
    pub write: bool,
}

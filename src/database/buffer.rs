//! The bytes that have come from a server and are not yet parsed.

/// Thousands of connections each have a buffer, so it starts small and grows only where replies are long.
const FIRST_SIZE: usize = 2048;
/// Beyond this size, a buffer grows only to hold a single message.
const AMPLE_SIZE: usize = 32 << 10;

/// A buffer grows only when bytes have filled it, and never because a message claims to be long.
pub struct Buffer {
    bytes: Vec<u8>,
    /// The part of `bytes` that has come and is not yet taken.
    start: usize,
    end: usize,
}

impl Buffer {
    pub fn new() -> Self {
        Self { bytes: vec![0; FIRST_SIZE], start: 0, end: 0 }
    }

    /// The free space to read into, which is never empty.
    pub fn space(&mut self) -> &mut [u8] {
        self.bytes.copy_within(self.start..self.end, 0);
        let is_cramped = self.end == self.bytes.len() && (self.start == 0 || self.bytes.len() < AMPLE_SIZE);
        self.end -= self.start;
        self.start = 0;
        if is_cramped {
            self.bytes.resize(self.bytes.len() * 4, 0);
        }
        &mut self.bytes[self.end..]
    }

    /// Notes that `length` bytes were read into the free space.
    pub fn filled(&mut self, length: usize) {
        self.end += length;
    }

    pub fn unread(&self) -> &[u8] {
        &self.bytes[self.start..self.end]
    }

    /// The next `length` bytes, if they have all come.
    pub fn take(&mut self, length: usize) -> Option<&[u8]> {
        let end = Some(self.start + length).filter(|end| *end <= self.end)?;
        Some(&self.bytes[std::mem::replace(&mut self.start, end)..end])
    }
}

//! Keeps a number of requests in flight, on either asynchronous engine.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, RawFd};

use anyhow::{Context, Result};
use memmap2::MmapRaw;

use super::files::DataFiles;
use super::pattern::Pattern;
use super::request::{BlockRequest, KINDS, READ, WRITE};
use crate::workload::content;
use crate::workload::{Lane, Meter};

/// One request as the kernel sees it.
pub struct Transfer {
    pub slot: usize,
    pub fd: RawFd,
    pub offset: u64,
    pub write: bool,
    pub buffer: *mut u8,
    pub length: usize,
}

pub trait Queue {
    /// Adds a request to those that the next call submits.
    ///
    /// # Safety
    /// Its buffer must stay mapped and untouched, and its slot unused, until it has been reaped.
    unsafe fn push(&mut self, transfer: Transfer);

    fn submit(&mut self) -> io::Result<()>;

    /// Submits, waits for a request to finish, and gives the slot and result of all that have.
    fn reap(&mut self, finished: &mut Vec<(usize, i64)>) -> io::Result<()>;
}

pub struct Queued<Q> {
    queue: Q,
    files: DataFiles,
    pattern: Pattern,
    batch: usize,
    /// Each slot's request, and when it was handed over.
    slots: Vec<(BlockRequest, u64)>,
    free: Vec<usize>,
    finished: Vec<(usize, i64)>,
    /// One buffer for reads and one for writes, each with a block for every slot.
    buffers: Vec<MmapRaw>,
}

impl<Q: Queue> Queued<Q> {
    pub fn new(queue: Q, files: DataFiles, pattern: Pattern, depth: usize, batch: usize) -> Result<Self> {
        let (incoming, outgoing) = content::buffers(depth * files.layout.block as usize, pattern.read_share)?;
        let (slots, free) = (vec![Default::default(); depth], (0..depth).collect());
        let buffers = vec![incoming.into(), outgoing.into()];
        Ok(Self { queue, files, pattern, batch, slots, free, finished: Vec::with_capacity(depth), buffers })
    }

    /// A slot's block. The slot must not be in flight.
    fn block(&self, slot: usize, write: bool) -> *mut [u8] {
        let (buffer, length) = (&self.buffers[usize::from(write)], self.files.layout.block as usize);
        assert!((slot + 1) * length <= buffer.len());
        std::ptr::slice_from_raw_parts_mut(buffer.as_mut_ptr().wrapping_add(slot * length), length)
    }

    fn fill(&mut self, meter: &mut Meter) -> Result<()> {
        let (mut now, mut pending) = (meter.skip(), 0);
        while !self.pattern.has_chores()
            && let Some(slot) = self.free.pop()
        {
            if pending == self.batch {
                self.queue.submit().context("cannot submit requests")?;
                (now, pending) = (meter.skip(), 0);
            }
            let request @ BlockRequest { file, offset, write } = self.pattern.next();
            let block = self.block(slot, write);
            if write {
                // SAFETY: the slot was free, so nothing else refers to its block.
                content::stamp(unsafe { &mut *block }, file, offset);
            }
            self.slots[slot] = (request, now);
            let fd = self.files.handles[file].as_raw_fd();
            // SAFETY: the slot is free again only once reaped, and `drop` keeps the buffers until then.
            unsafe { self.queue.push(Transfer { slot, fd, offset, write, buffer: block.cast(), length: block.len() }) };
            pending += 1;
        }
        self.pattern.deepest = self.pattern.deepest.max((self.slots.len() - self.free.len()) as u64);
        Ok(())
    }

    fn reap(&mut self, meter: &mut Meter) -> Result<()> {
        self.finished.clear();
        self.queue.reap(&mut self.finished).context("cannot submit or wait for requests")?;
        meter.skip();
        for &(slot, result) in &self.finished {
            let (request, started) = self.slots[slot];
            // SAFETY: the request has been reaped, so the kernel is done with its block.
            let block = unsafe { &*self.block(slot, request.write) };
            let result = usize::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result as i32));
            self.files.check(request, result, block)?;
            meter.count(if request.write { WRITE } else { READ }, started, block.len());
            self.free.push(slot);
        }
        Ok(())
    }
}

impl<Q: Queue> Lane for Queued<Q> {
    fn kinds(&self) -> &'static [&'static str] {
        KINDS
    }

    fn run(&mut self, meter: &mut Meter) -> Result<()> {
        self.fill(meter)?;
        while self.free.len() < self.slots.len() {
            self.reap(meter)?;
            if self.pattern.has_chores() && self.free.len() == self.slots.len() {
                self.pattern.do_chores(&self.files, meter)?;
            }
            if meter.is_running() {
                self.fill(meter)?;
            }
        }
        Ok(())
    }
}

impl<Q> Drop for Queued<Q> {
    fn drop(&mut self) {
        // After an error the kernel may still be writing to the buffers, so they are not freed. The process is about to
        // end anyway.
        if self.free.len() < self.slots.len() {
            std::mem::forget(std::mem::take(&mut self.buffers));
        }
    }
}

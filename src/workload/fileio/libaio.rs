//! The libaio engine: Linux's native asynchronous I/O, through its system calls.
#![allow(unsafe_code)]

use std::io;

use anyhow::{Result, anyhow};
use nix::errno::Errno;
use nix::libc::{self, c_long, c_ulong};

use super::queued::{Queue, Transfer};

/// `struct iocb` of `linux/aio_abi.h`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Iocb {
    data: u64,
    key_and_rw_flags: u64,
    opcode: u16,
    priority: i16,
    fd: u32,
    buffer: u64,
    length: u64,
    offset: u64,
    reserved: u64,
    flags_and_eventfd: u64,
}

/// `struct io_event`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct IoEvent {
    data: u64,
    iocb: u64,
    result: i64,
    second_result: i64,
}

pub struct Aio {
    context: c_ulong,
    /// A control block for each slot. The vector never grows, so pointers into it stay good.
    iocbs: Vec<Iocb>,
    pending: Vec<*mut Iocb>,
    events: Vec<IoEvent>,
}

impl Aio {
    pub fn new(depth: usize) -> Result<Self> {
        let mut context: c_ulong = 0;
        // SAFETY: the kernel writes one number to `context`.
        let created = unsafe { libc::syscall(libc::SYS_io_setup, depth as c_long, &raw mut context) };
        Errno::result(created).map_err(|errno| match errno {
            Errno::EAGAIN => anyhow!("the system refuses a libaio queue of {depth}; raise the sysctl fs.aio-max-nr"),
            _ => anyhow!("the system refuses libaio: {}; use another engine", errno.desc()),
        })?;
        let (iocbs, events) = (vec![Iocb::default(); depth], vec![IoEvent::default(); depth]);
        Ok(Self { context, iocbs, pending: Vec::with_capacity(depth), events })
    }
}

impl Queue for Aio {
    unsafe fn push(&mut self, transfer: Transfer) {
        assert!(transfer.slot < self.iocbs.len());
        let iocb = self.iocbs.as_mut_ptr().wrapping_add(transfer.slot);
        let filled = Iocb {
            data: transfer.slot as u64,
            // IOCB_CMD_PREAD is 0 and IOCB_CMD_PWRITE is 1.
            opcode: transfer.write.into(),
            fd: transfer.fd as u32,
            buffer: transfer.buffer as u64,
            length: transfer.length as u64,
            offset: transfer.offset,
            ..Iocb::default()
        };
        // SAFETY: the slot is inside `iocbs`, and the caller says that it is not in flight.
        unsafe { iocb.write(filled) };
        self.pending.push(iocb);
    }

    fn submit(&mut self) -> io::Result<()> {
        while !self.pending.is_empty() {
            let count = self.pending.len() as c_long;
            // SAFETY: each pointer is to one of `iocbs`, whose buffers the caller of `push` keeps alive.
            let taken = unsafe { libc::syscall(libc::SYS_io_submit, self.context, count, self.pending.as_ptr()) };
            self.pending.drain(..Errno::result(taken)? as usize);
        }
        Ok(())
    }

    fn reap(&mut self, finished: &mut Vec<(usize, i64)>) -> io::Result<()> {
        self.submit()?;
        let (least, most, forever): (c_long, _, _) =
            (1, self.events.len() as c_long, std::ptr::null::<libc::timespec>());
        let events = self.events.as_mut_ptr();
        // SAFETY: the kernel writes at most `most` events, which is the room in `events`.
        let count = unsafe { libc::syscall(libc::SYS_io_getevents, self.context, least, most, events, forever) };
        match Errno::result(count) {
            Err(Errno::EINTR) => {}
            count => {
                finished.extend(self.events[..count? as usize].iter().map(|event| (event.data as usize, event.result)))
            }
        }
        Ok(())
    }
}

impl Drop for Aio {
    fn drop(&mut self) {
        // SAFETY: the context is ours, and is not used again.
        unsafe { libc::syscall(libc::SYS_io_destroy, self.context) };
    }
}

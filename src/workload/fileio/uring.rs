//! The io_uring engine.
#![allow(unsafe_code)]

use std::io;

use anyhow::{Result, anyhow};
use io_uring::{IoUring, opcode, types};
use nix::libc;

use super::queued::{Queue, Transfer};

pub struct Uring(IoUring);

impl Uring {
    pub fn new(depth: usize) -> Result<Self> {
        let entries = depth.next_power_of_two() as u32;
        // Since Linux 6.1 completions can wait until they are asked for, and not interrupt the thread.
        let ring = match IoUring::builder().setup_single_issuer().setup_defer_taskrun().build(entries) {
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => IoUring::new(entries),
            ring => ring,
        };
        ring.map(Self).map_err(|error| {
            let hint = "check the sysctl kernel.io_uring_disabled and any seccomp profile, or use another engine";
            anyhow!("the system refuses io_uring: {error}; {hint}")
        })
    }
}

impl Queue for Uring {
    unsafe fn push(&mut self, transfer: Transfer) {
        let Transfer { slot, fd, offset, write, buffer, length } = transfer;
        let entry = match write {
            true => opcode::Write::new(types::Fd(fd), buffer, length as u32).offset(offset).build(),
            false => opcode::Read::new(types::Fd(fd), buffer, length as u32).offset(offset).build(),
        };
        // SAFETY: the caller keeps the buffer alive until the request is reaped.
        let pushed = unsafe { self.0.submission().push(&entry.user_data(slot as u64)) };
        pushed.expect("the ring has an entry for every slot");
    }

    fn submit(&mut self) -> io::Result<()> {
        self.0.submit().map(drop)
    }

    fn reap(&mut self, finished: &mut Vec<(usize, i64)>) -> io::Result<()> {
        match self.0.submit_and_wait(1) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
            _ => finished.extend(self.0.completion().map(|entry| (entry.user_data() as usize, entry.result().into()))),
        }
        Ok(())
    }
}

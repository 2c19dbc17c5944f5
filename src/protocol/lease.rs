//! The input of a process that must not outlast a connection, which may be cut without being closed.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

const LEASE_MILLISECONDS: u16 = 20_000;

/// Standard input, which fails if nothing comes for too long, not even a ping.
pub struct Leased(File);

impl Leased {
    pub fn open() -> io::Result<Self> {
        Ok(Self(io::stdin().as_fd().try_clone_to_owned()?.into()))
    }
}

impl Read for Leased {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match poll(&mut [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)], PollTimeout::from(LEASE_MILLISECONDS))? {
            0 => Err(io::Error::new(io::ErrorKind::TimedOut, "the other side has gone silent")),
            _ => self.0.read(buffer),
        }
    }
}

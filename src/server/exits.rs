//! Finds out how a server's processes end, although their own parent reaps them.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::libc;
use procfs::process::Process;

/// `PIDFD_GET_INFO` for the first version of its structure, and the bit that asks for the status. Linux 6.15 added it.
const GET_INFO: libc::Ioctl = libc::_IOWR::<PidfdInfo>(0xff, 11);
const INFO_EXIT: u64 = 1 << 3;
/// Each process that is followed takes a descriptor, and the client needs some too.
const MOST_HANDLES: usize = 512;

#[repr(C)]
#[derive(Default)]
struct PidfdInfo {
    mask: u64,
    _ids: [u32; 13],
    exit_code: i32,
}

/// Whether a process ended by a signal that no server uses to dismiss a worker. The kernel kills for lack of memory.
pub(super) fn is_crash(status: ExitStatus) -> bool {
    use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGKILL, SIGSEGV, SIGSYS, SIGTRAP};
    matches!(status.signal(), Some(SIGSEGV | SIGBUS | SIGABRT | SIGILL | SIGFPE | SIGSYS | SIGTRAP | SIGKILL))
}

/// A process that has ended. Its status is absent if the kernel does not keep it.
pub(super) struct Exit {
    pub name: String,
    pub status: Option<ExitStatus>,
}

/// The name of each process that was last seen, and a handle on it.
#[derive(Default)]
pub(super) struct Exits(HashMap<i32, (String, Option<OwnedFd>)>);

fn open(pid: i32) -> Option<OwnedFd> {
    // SAFETY: the call takes no pointers, and a descriptor that it returns belongs to nobody else.
    unsafe {
        let fd = libc::syscall(libc::SYS_pidfd_open, pid, 0);
        (fd >= 0).then(|| OwnedFd::from_raw_fd(fd as i32))
    }
}

fn status_of_reaped(handle: &OwnedFd) -> Option<ExitStatus> {
    let mut info = PidfdInfo { mask: INFO_EXIT, ..PidfdInfo::default() };
    // SAFETY: the request holds the structure's size, and the kernel writes no more than that.
    let result = unsafe { libc::ioctl(handle.as_raw_fd(), GET_INFO, &raw mut info) };
    (result == 0 && info.mask & INFO_EXIT != 0).then(|| ExitStatus::from_raw(info.exit_code))
}

impl Exits {
    /// Follows `pids` from now on, and returns the processes that have ended since the last call.
    pub fn update(&mut self, pids: &[i32]) -> Vec<Exit> {
        let mut exits = Vec::new();
        let stat = |pid: i32| Process::new(pid).and_then(|process| process.stat()).ok();
        self.0.retain(|pid, (name, handle)| {
            let status = match stat(*pid) {
                Some(stat) if stat.state != 'Z' || stat.num_threads > 1 => {
                    *name = stat.comm;
                    return true;
                }
                Some(zombie) => zombie.exit_code.map(ExitStatus::from_raw),
                None => handle.as_ref().and_then(status_of_reaped),
            };
            exits.push(Exit { name: std::mem::take(name), status });
            false
        });
        for pid in pids {
            if !self.0.contains_key(pid)
                && let Some(stat) = stat(*pid).filter(|stat| stat.state != 'Z')
            {
                let handle = if self.0.len() < MOST_HANDLES { open(*pid) } else { None };
                self.0.insert(*pid, (stat.comm, handle));
            }
        }
        exits
    }
}

//! The mark by which a run's processes are found once their parents are gone. A saved process id would not do, since it
//! could have been reused by then.
#![allow(unsafe_code)]

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Instant;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::Pid;
use procfs::process::{LimitValue, Process};

use super::processes::{PATIENCE, end, matching};

const VARIABLE: &str = "ABPERF_RUN";

/// Every process of a run inherits the mark twice over: in a variable, and as its limit on file locks, which Linux
/// ignores. Servers write their titles over the variable, and a login resets the limit.
pub struct Mark(pub String);

impl Mark {
    /// The number is too large to be anyone's real limit, and too small to be taken for no limit.
    fn limit(&self) -> Option<u64> {
        Some(u64::from_str_radix(&self.0, 16).ok()? >> 2 | 1 << 62)
    }

    pub fn put_on(&self, command: &mut Command) {
        command.env(VARIABLE, &self.0);
        let (Some(limit), Ok((_, hard))) = (self.limit(), getrlimit(Resource::RLIMIT_LOCKS)) else { return };
        if limit <= hard {
            // SAFETY: the hook only makes a system call, which is safe between fork and exec.
            unsafe { command.pre_exec(move || Ok(setrlimit(Resource::RLIMIT_LOCKS, limit, hard)?)) };
        }
    }

    fn is_on(&self, process: &Process) -> bool {
        let has_variable =
            process.environ().is_ok_and(|own| own.get(OsStr::new(VARIABLE)).is_some_and(|own| *own == *self.0));
        let limit = process.limits().map(|limits| limits.max_file_locks.soft_limit);
        let has_limit = matches!(limit, Ok(LimitValue::Value(own)) if Some(own) == self.limit());
        // A process that has ended keeps its limits until it is reaped.
        has_variable || has_limit && process.stat().is_ok_and(|stat| stat.state != 'Z' || stat.num_threads > 1)
    }

    /// Ends the processes that carry the mark, and returns their ids.
    pub fn end_processes(&self) -> Vec<i32> {
        let me = Pid::this().as_raw();
        let may_end = |process: &Process| nix::sys::signal::kill(Pid::from_raw(process.pid), None).is_ok();
        let started = Instant::now();
        let mut ended = Vec::new();
        while started.elapsed() < PATIENCE {
            let found = matching(|process| process.pid != me && self.is_on(process) && may_end(process));
            if found.is_empty() {
                break;
            }
            end(&found);
            ended.extend(found);
        }
        ended.sort_unstable();
        ended.dedup();
        ended
    }
}

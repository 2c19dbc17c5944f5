//! Starts abperf's own helper processes, and ends whatever they leave behind.

use std::collections::HashSet;
use std::ffi::CStr;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use nix::sys::prctl;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid, waitpid};
use nix::unistd::Pid;
use procfs::process::Process;

/// Every process of a run inherits this variable, so that it can be found once its parents are gone. A saved process id
/// would not do, since it could have been reused by then.
pub(super) const MARK: &str = "ABPERF_RUN";
/// A process stuck in the kernel cannot be ended, and must not stop the rest of the clean-up.
const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(2);
/// How long a process has to end after each of the signals that ask it to.
const GRACE: Duration = Duration::from_secs(2);

/// A command that starts this same binary in one of its hidden roles, even if the file has been rebuilt since.
pub fn helper(role: &str) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("abperf").arg(role);
    command
}

/// Gives a helper a name in `ps`, where it would otherwise be `exe`.
pub fn name_self(name: &CStr) {
    let _ = prctl::set_name(name);
}

fn matching(wanted: impl Fn(&Process) -> bool) -> Vec<i32> {
    let all = procfs::process::all_processes().into_iter().flatten().flatten();
    all.filter(wanted).map(|process| process.pid).collect()
}

fn end(pids: &[i32]) {
    for pid in pids {
        let _ = kill(Pid::from_raw(*pid), Signal::SIGKILL);
    }
    std::thread::sleep(PAUSE);
}

pub fn children() -> Vec<i32> {
    let me = Pid::this().as_raw();
    matching(|process| process.stat().is_ok_and(|stat| stat.ppid == me))
}

/// Reaps the children that have ended, but leaves `awaited` to the caller. Whoever has stopped a daemon may be waiting
/// for its process id to go, which it does not until the daemon is reaped.
pub fn reap_orphans(awaited: u32) {
    let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
    while let Some(pid) = waitid(Id::All, flags).ok().and_then(|status| status.pid()) {
        if pid.as_raw() as u32 == awaited || waitpid(pid, Some(WaitPidFlag::WNOHANG)).is_err() {
            return;
        }
    }
}

/// Like [`end_descendants`], but asks first, since a server that is killed has to recover when it next starts.
///
/// Only children are asked, because a server ends its own processes in its own order. SIGINT is for those that take
/// SIGTERM to mean "once the clients have gone", as PostgreSQL does.
pub fn stop_descendants() {
    stop_descendants_with(&mut reap_all);
}

/// Like [`stop_descendants`], for a caller that must `reap` its children itself. That says whether any remain.
pub fn stop_descendants_with(reap: &mut dyn FnMut() -> bool) {
    for signal in [Signal::SIGTERM, Signal::SIGINT] {
        let mut asked = HashSet::new();
        let started = Instant::now();
        while started.elapsed() < GRACE {
            if !reap() {
                return;
            }
            for pid in children().into_iter().filter(|pid| asked.insert(*pid)).map(Pid::from_raw) {
                let _ = kill(pid, signal).and_then(|()| kill(pid, Signal::SIGCONT));
            }
            std::thread::sleep(PAUSE);
        }
    }
    end_descendants_with(reap);
}

/// Reaps the children that have ended, and says whether any remain.
fn reap_all() -> bool {
    loop {
        match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::StillAlive) => return true,
            Ok(_) => {}
            Err(_) => return false,
        }
    }
}

/// Ends and reaps every descendant of the caller, which must be a subreaper: as each child dies,
/// its own children become the caller's, even those that detached themselves.
pub fn end_descendants() {
    end_descendants_with(&mut reap_all);
}

fn end_descendants_with(reap: &mut dyn FnMut() -> bool) {
    let started = Instant::now();
    while started.elapsed() < PATIENCE && reap() {
        end(&children());
    }
}

/// Ends the processes that carry `token`, and returns their ids.
pub(super) fn end_marked(token: &str) -> Vec<i32> {
    let me = Pid::this().as_raw();
    let started = Instant::now();
    let marked = |process: &Process| {
        let environment = process.environ().unwrap_or_default();
        process.pid != me && environment.get(std::ffi::OsStr::new(MARK)).is_some_and(|value| value == token)
    };
    let mut ended = Vec::new();
    while started.elapsed() < PATIENCE {
        let found = matching(marked);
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

/// How a process ended, as the end of a sentence about it.
pub fn describe_exit(status: ExitStatus) -> String {
    match (status.code(), status.signal().map(Signal::try_from)) {
        (Some(code), _) => format!("exited with status {code}"),
        (_, Some(Ok(signal))) => format!("was killed by {signal}"),
        _ => format!("ended with {status}"),
    }
}

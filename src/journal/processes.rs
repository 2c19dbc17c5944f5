//! Starts abperf's own helper processes, and ends whatever they leave behind.

use std::collections::HashSet;
use std::ffi::CStr;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use nix::sys::prctl;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid, waitpid};
use nix::unistd::Pid;
use procfs::process::Process;

/// A process stuck in the kernel cannot be ended, and must not stop the rest of the clean-up.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(1);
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

pub(super) fn matching(wanted: impl Fn(&Process) -> bool) -> Vec<i32> {
    let all = procfs::process::all_processes().into_iter().flatten().flatten();
    all.filter(wanted).map(|process| process.pid).collect()
}

pub(super) fn end(pids: &[i32]) {
    for pid in pids {
        let _ = kill(Pid::from_raw(*pid), Signal::SIGKILL);
    }
    std::thread::sleep(PAUSE);
}

pub fn children() -> Vec<i32> {
    children_of(&[Pid::this().as_raw()])
}

fn children_of(parents: &[i32]) -> Vec<i32> {
    // The kernel's own lists cost far less than a look at every process, but not every kernel has them.
    static HAS_LISTS: LazyLock<bool> = LazyLock::new(|| std::fs::exists("/proc/thread-self/children").unwrap_or(false));
    if !*HAS_LISTS {
        return matching(|process| process.stat().is_ok_and(|stat| parents.contains(&stat.ppid)));
    }
    let threads = parents.iter().flat_map(|pid| Process::new(*pid).and_then(|process| process.tasks())).flatten();
    threads.flatten().flat_map(|thread| thread.children().unwrap_or_default()).map(|child| child as i32).collect()
}

/// The ids of `root` and its descendants, with each parent before its children.
pub fn family(root: i32) -> Vec<i32> {
    let generations =
        std::iter::successors(Some(vec![root]), |last| Some(children_of(last)).filter(|own| !own.is_empty()));
    generations.flatten().collect()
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

/// How a process ended, as the end of a sentence about it.
pub fn describe_exit(status: ExitStatus) -> String {
    match (status.code(), status.signal().map(Signal::try_from)) {
        (Some(code), _) => format!("exited with status {code}"),
        (_, Some(Ok(signal))) => format!("was killed by {signal}"),
        _ => format!("ended with {status}"),
    }
}

//! Sees to it that a watched command does not outlive the watch, however that ends.
//!
//! A process that is killed can end nothing, so the watch runs as the grandchild of the process
//! that the user started. Each of the two above it passes signals down, and ends all its descendants
//! if the one above or below it dies. The middle one has a process group of its own, so that it
//! survives a signal to the whole group.
#![allow(unsafe_code)]

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::prctl;
use nix::sys::signal::{self, SigHandler, SigSet, SigmaskHow, Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, fork, getpgrp, getppid, setpgid};

use crate::journal::processes;
use crate::observe::ProcessScope;

const PASSED_ON: [Signal; 4] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT];
/// How long the command has to end by itself, once it has been told to.
const GRACE: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(5);

/// Returns only in the process that is to do the watching. There must be no other thread yet.
pub fn guard() -> Result<()> {
    // SAFETY: this installs no handler. If the signal were ignored, no child's end would be heard of.
    unsafe { signal::signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
    let awaited = SigSet::from_iter(PASSED_ON.into_iter().chain([Signal::SIGCHLD]));
    let mask = awaited.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let first = Pid::this();
    let group = getpgrp();

    go_on_in_child(&awaited, None)?;
    prctl::set_pdeathsig(Signal::SIGCHLD)?;
    // A group whose leader is outside this PID namespace has no id to rejoin it by.
    let leaves_group = group.as_raw() > 0;
    if leaves_group {
        setpgid(Pid::this(), Pid::this())?;
    }

    go_on_in_child(&awaited, Some(first))?;
    if leaves_group {
        // The command must be in the group that the terminal reads for and signals.
        setpgid(Pid::this(), group)?;
    }
    Ok(mask.thread_set_mask()?)
}

/// Forks. The parent exits as the child does, or as soon as its own `parent` has gone.
fn go_on_in_child(awaited: &SigSet, parent: Option<Pid>) -> Result<()> {
    prctl::set_child_subreaper(true)?;
    // SAFETY: there is only one thread, so the child may do anything.
    let ForkResult::Parent { child } = unsafe { fork() }.context("cannot start the command's guardian")? else {
        return Ok(());
    };
    let ended_by = loop {
        if parent.is_some_and(|parent| getppid() != parent) {
            let _ = kill(child, Signal::SIGKILL);
            break Signal::SIGKILL;
        }
        match waitpid(child, Some(WaitPidFlag::WNOHANG))? {
            WaitStatus::Exited(_, status) => std::process::exit(status),
            WaitStatus::Signaled(_, signal, _) => break signal,
            _ => {}
        }
        let signal = awaited.wait()?;
        if signal != Signal::SIGCHLD {
            let _ = kill(child, signal);
        }
    };
    end_family();
    std::process::exit(128 + ended_by as i32)
}

/// Asks every descendant to end, and kills those that do not. The caller must be a subreaper.
pub fn end_family() {
    for pid in ProcessScope::Family(Pid::this().as_raw()).members() {
        let _ = kill(Pid::from_raw(pid), Signal::SIGTERM);
    }
    let began = Instant::now();
    while began.elapsed() < GRACE {
        match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::StillAlive) => std::thread::sleep(PAUSE),
            Ok(_) => {}
            Err(_) => return,
        }
    }
    processes::end_descendants();
}

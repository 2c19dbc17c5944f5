//! The guardian: a detached parent of the worker that outlives abperf and cleans up after both.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::Child;

use anyhow::{Context, Result, ensure};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use super::{Journal, Restored, processes};

/// Starts a worker on this process's standard input and output. When the input is closed, the
/// worker ends or a signal comes, it ends every descendant and replays the journal.
///
/// The output stays open until then, so its end tells the runner that the machine is clean.
pub fn guard(worker_role: &str) -> Result<()> {
    processes::name_self(c"abperf-guardian");
    // Leaving the session keeps Ctrl-C and a closing terminal away. Under sshd it is already a leader.
    let _ = nix::unistd::setsid();
    nix::sys::prctl::set_child_subreaper(true)?;
    let child_ended = signal_pipe(&[SIGCHLD])?;
    let asked_to_end = signal_pipe(&[SIGTERM, SIGINT, SIGHUP, SIGQUIT])?;

    let earlier = super::restore()?;
    earlier.undone.iter().for_each(|what| say(&format!("cleaned up after an earlier run: {what}")));
    report_failures(&earlier);

    let journal = Journal::create()?;
    let mut command = processes::helper(worker_role);
    let worker = command.arg(&journal.path).env(processes::MARK, journal.token()).spawn();
    let watched =
        worker.context("cannot start the worker").and_then(|worker| watch(worker, &asked_to_end, &child_ended));

    processes::end_descendants();
    let mut restored = Restored::default();
    journal.replay(&mut restored)?;
    report_failures(&restored);
    watched
}

/// Returns when it is time to clean up, with an error if the runner may not know why.
fn watch(mut worker: Child, asked_to_end: &UnixStream, mut child_ended: &UnixStream) -> Result<()> {
    let input = io::stdin();
    loop {
        if let Some(status) = worker.try_wait()? {
            ensure!(status.success(), "the worker {}", processes::describe_exit(status));
            return Ok(());
        }
        let mut watched = [
            // No events are asked for: the worker reads the input, and a hang-up is always reported.
            PollFd::new(input.as_fd(), PollFlags::empty()),
            PollFd::new(asked_to_end.as_fd(), PollFlags::POLLIN),
            PollFd::new(child_ended.as_fd(), PollFlags::POLLIN),
        ];
        let _ = poll(&mut watched, PollTimeout::NONE);
        match watched.map(|fd| fd.any() == Some(true)) {
            [false, false, true] => drop(child_ended.read(&mut [0; 64])),
            [false, false, false] => {}
            [closed, _, _] => {
                worker.kill()?;
                ensure!(closed, "the worker's guardian was told to end");
                return Ok(());
            }
        }
    }
}

/// A stream that becomes readable when one of `signals` comes.
pub fn signal_pipe(signals: &[i32]) -> Result<UnixStream> {
    let (reader, writer) = UnixStream::pair()?;
    for signal in signals {
        signal_hook::low_level::pipe::register(*signal, writer.try_clone()?)?;
    }
    Ok(reader)
}

fn report_failures(restored: &Restored) {
    restored.failed.iter().for_each(|what| say(&format!("cannot undo {what}; `abperf restore` tries again")));
}

/// The terminal may be gone, which must not stop the clean-up.
fn say(message: &str) {
    let _ = writeln!(io::stderr(), "abperf: {}", message.escape_debug());
}

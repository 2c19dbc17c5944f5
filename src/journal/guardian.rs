//! The guardian: a detached parent of the worker that outlives abperf and cleans up after both.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::Child;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::mount::{MsFlags, mount};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sched::CloneFlags;
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use super::{Journal, Restored, processes};
use crate::plan::Secrets;

/// Locking the directory itself works for every user, and leaves no file.
const MACHINE_LOCK: &str = "/run/lock";
/// The guardian of a run that was just killed holds the lock until it has cleaned up.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);

/// What the guardian must hold for as long as the worker's changes may be in force.
#[derive(Clone, Copy, Debug, Default)]
pub struct Holds {
    /// The sole right to change machine-wide settings.
    pub machine: bool,
    /// A mount namespace that is private to the run.
    pub mounts: bool,
    /// The worker is on another machine, and must end when the runner goes silent.
    pub lease: bool,
}

impl Holds {
    pub fn with(self, other: Self) -> Self {
        Self {
            machine: self.machine || other.machine,
            mounts: self.mounts || other.mounts,
            lease: self.lease || other.lease,
        }
    }

    pub fn to_arguments(self) -> impl Iterator<Item = &'static str> {
        [(self.machine, "machine"), (self.mounts, "mounts"), (self.lease, "lease")]
            .into_iter()
            .filter_map(|(holds, word)| holds.then_some(word))
    }

    pub fn from_arguments(arguments: &[OsString]) -> Self {
        let has = |word: &str| arguments.iter().any(|argument| argument == word);
        Self { machine: has("machine"), mounts: has("mounts"), lease: has("lease") }
    }
}

/// Starts a worker on this process's standard input and output. When the input is closed, the worker ends or a signal
/// comes, the guardian ends every descendant and replays the journal.
///
/// The output stays open until then, so its end tells the runner that the machine is clean.
pub fn guard(worker_role: &str, mut holds: Holds) -> Result<()> {
    processes::name_self(c"abperf-guardian");
    // Leaving the session keeps Ctrl-C and a closing terminal away. The call fails under sshd, where the guardian
    // already leads a session.
    let _ = nix::unistd::setsid();
    nix::sys::prctl::set_child_subreaper(true)?;
    let child_ended = signal_pipe(&[SIGCHLD])?;
    let asked_to_end = signal_pipe(&[SIGTERM, SIGINT, SIGHUP, SIGQUIT])?;

    let _lock = holds.machine.then(lock_machine).transpose()?;
    if holds.lease {
        super::StateDirectory::begin_visit()?;
    }
    let earlier = super::restore()?;
    earlier.undone.iter().for_each(|what| say(&format!("cleaned up after an earlier run: {what}")));
    report_failures(&earlier);

    // If an earlier change is still in force, this run would save it as the original value, and later restore it.
    let is_clean = !holds.machine || earlier.failed.is_empty();
    ensure!(is_clean, "an earlier run's changes are still in force; see `abperf restore`");
    // If this user may not make a namespace, the worker will refuse by name the settings that need one.
    holds.mounts = holds.mounts && unshare_mounts().is_ok();

    let journal = Journal::create()?;
    let mut command = processes::helper(worker_role);
    journal.mark().put_on(&mut command);
    let worker = command.arg(&journal.path).args(holds.to_arguments()).spawn();
    let watched =
        worker.context("cannot start the worker").and_then(|worker| watch(worker, &asked_to_end, &child_ended));

    processes::end_descendants();
    let mut restored = Restored::default();
    journal.replay(&mut restored)?;
    processes::end_descendants();
    report_failures(&restored);
    if holds.lease {
        // An empty directory that stays is no reason to fail a run.
        let _ = super::StateDirectory::end_visit();
    }
    watched
}

fn lock_machine() -> Result<File> {
    let file = File::open(MACHINE_LOCK).with_context(|| format!("cannot open {MACHINE_LOCK}"))?;
    let started = Instant::now();
    while file.try_lock().is_err() {
        ensure!(
            started.elapsed() < LOCK_PATIENCE,
            "another run is changing machine-wide settings (it has locked {MACHINE_LOCK}); wait for it to end"
        );
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(file)
}

/// Enters a new mount namespace. The machine's mounts and unmounts still reach it, but its own stay inside.
fn unshare_mounts() -> nix::Result<()> {
    nix::sched::unshare(CloneFlags::CLONE_NEWNS)?;
    mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_SLAVE, None::<&str>)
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
    restored.failed.iter().for_each(|what| say(&format!("cannot undo {what}")));
}

/// Prints a message and ignores failure: the terminal may be gone, which must not stop the clean-up.
fn say(message: &str) {
    let _ = writeln!(io::stderr(), "abperf: {}", Secrets::default().scrub(message).replace(char::is_control, " "));
}

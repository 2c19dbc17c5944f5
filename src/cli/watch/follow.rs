//! Samples an observer at its interval, until the count, the command or the watched processes end.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::wait::{Id, WaitPidFlag, waitid, waitpid};
use signal_hook::consts::{SIGCHLD, SIGINT, SIGTERM};

use super::guardian;
use super::options::Timing;
use crate::cli::output::{self, Status};
use crate::journal::guardian::signal_pipe;
use crate::journal::processes::describe_exit;
use crate::observe::{Observer, ProcessScope};
use crate::report::{SampleSpan, SpanKind};

const USUAL_INTERVAL: Duration = Duration::from_secs(1);

pub struct Follower<'a> {
    pub timing: &'a Timing,
    pub scope: ProcessScope,
    /// How many samples are still to be taken.
    pub count: Option<u64>,
    pub has_totals: bool,
}

/// Prints `text`, and says whether anyone is still reading.
pub fn print(text: &str) -> Result<bool> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true).context("cannot write to standard output"),
    }
}

/// The command, which is ended with all that it started if the watch ends first.
struct WatchedCommand {
    child: Child,
    has_finished: bool,
}

impl WatchedCommand {
    fn start(words: &[std::ffi::OsString]) -> Result<Self> {
        // The command's orphans become this process's children, so that they are still watched and can be ended.
        nix::sys::prctl::set_child_subreaper(true)?;
        // Standard output is for the samples.
        let child = Command::new(&words[0]).args(&words[1..]).stdout(io::stderr()).spawn();
        Ok(Self { child: child.with_context(|| format!("cannot run {}", words[0].display()))?, has_finished: false })
    }

    /// Reaps orphans, and leaves the command itself to be looked at once more.
    fn has_ended(&self) -> bool {
        while let Ok(Some(pid)) = waitid(Id::All, WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT)
            .map(|status| status.pid())
        {
            if pid.as_raw() == self.child.id() as i32 {
                return true;
            }
            let _ = waitpid(pid, None);
        }
        false
    }
}

impl Drop for WatchedCommand {
    fn drop(&mut self) {
        if !self.has_finished {
            guardian::end_family();
        }
    }
}

impl Follower<'_> {
    pub fn follow<S>(
        self,
        observer: &mut dyn Observer<Sample = S>,
        mut render: impl FnMut(&S, &SampleSpan) -> Result<String>,
    ) -> Result<Status> {
        let timing = self.timing;
        let asked_to_end = signal_pipe(&[SIGINT, SIGTERM])?;
        let mut child_changed = signal_pipe(&[SIGCHLD])?;
        let interval = timing.interval.unwrap_or(USUAL_INTERVAL);
        let began = Instant::now();
        let mut command = timing.has_command().then(|| WatchedCommand::start(&timing.command)).transpose()?;
        let is_quiet = command.is_some() && timing.interval.is_none();
        let mut show = |sample: &S, kind, seconds| print(&render(sample, &SampleSpan::ending_now(kind, seconds))?);
        let mut last = began;
        let mut due = began + interval;
        let mut samples = 0;
        let mut status = Status::Done;
        loop {
            let mut watched =
                [asked_to_end.as_fd(), child_changed.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            if ppoll(&mut watched, Some(due.saturating_duration_since(Instant::now()).into()), None).is_err() {
                continue;
            }
            let [is_interrupted, has_news] = watched.map(|fd| fd.any() == Some(true));
            let has_ended = has_news
                && child_changed.read(&mut [0; 256]).is_ok()
                && command.as_ref().is_some_and(WatchedCommand::has_ended);
            let now = Instant::now();
            if now < due && !is_interrupted && !has_ended {
                continue;
            }
            let seconds = (now - std::mem::replace(&mut last, now)).as_secs_f64();
            let sample = observer.sample(seconds)?;
            // A last part of an interval is only in the totals.
            if now >= due && !is_quiet && !show(&sample, SpanKind::Interval, seconds)? {
                return Ok(Status::Done);
            }
            samples += 1;
            // After a stop or a slow reader, the watch does not hurry to catch up.
            due = if due + interval > now { due + interval } else { now + interval };
            if is_interrupted {
                status = Status::Interrupted;
            } else if let Some(running) = command.as_mut().filter(|_| has_ended) {
                let exit = running.child.wait()?;
                running.has_finished = true;
                if !exit.success() {
                    output::complain(&format!("the command {}", describe_exit(exit)));
                    status = Status::Failed;
                }
            } else if Some(samples) != self.count && !self.scope.has_ended() {
                continue;
            }
            break;
        }
        let seconds = (last - began).as_secs_f64();
        if self.has_totals {
            show(&observer.totals(seconds), SpanKind::Total, seconds)?;
        }
        Ok(status)
    }
}

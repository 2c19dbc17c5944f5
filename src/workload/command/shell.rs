//! One run of a shell command, which can be paused.
#![allow(unsafe_code)]

use std::io::{self, PipeReader, Read};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::libc;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{SigHandler, Signal, killpg, signal};
use nix::unistd::Pid;

use super::background::Orphans;
use super::exec::Exec;
use super::inspector::Inspector;
use super::invocation::Invocation;
use super::memory::MemoryWatch;
use super::own_time::{self, ThreadTimes};
use super::printed::{Printed, RANK_MARK};
use crate::server::ProcessTree;

const KEPT_BYTES: usize = 4096;
const PIPE_BYTES: i32 = 1 << 20;
/// At most this much of each output stream is kept for reading a tool's results.
const MOST_BYTES: usize = 16 << 20;

#[derive(Clone, Copy)]
pub struct RunUsage {
    pub status: ExitStatus,
    pub wall: Duration,
    /// The times of the command's first thread, if its waits for a CPU were not of its own making.
    pub first_thread: Option<ThreadTimes>,
    pub user: f64,
    pub system: f64,
    pub peak_memory: f64,
    /// The bytes that the command read from a device, and wrote to one.
    pub bytes_read: f64,
    pub bytes_written: f64,
}

/// One of the command's output streams. It is a pipe because programs such as grep skip their
/// work when they see /dev/null.
struct OutputPipe {
    pipe: Option<PipeReader>,
    /// The start of the output, if it is to be read.
    head: Option<Vec<u8>>,
    tail: Vec<u8>,
    /// Whether `tail` has lost its start, so that its first line is only part of one.
    cut: bool,
}

impl OutputPipe {
    fn new(keep: bool) -> io::Result<(Self, io::PipeWriter)> {
        let (reader, writer) = io::pipe()?;
        fcntl(&reader, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        // A large pipe keeps the command from waiting while abperf waits for a CPU. The system may allow none so large.
        let _ = fcntl(&reader, FcntlArg::F_SETPIPE_SZ(PIPE_BYTES));
        Ok((Self { pipe: Some(reader), head: keep.then(Vec::new), tail: Vec::new(), cut: false }, writer))
    }

    fn drain(&mut self, buffer: &mut [u8]) {
        match self.pipe.as_mut().map(|pipe| pipe.read(buffer)) {
            Some(Ok(0)) => self.pipe = None,
            Some(Ok(read)) => {
                self.head
                    .iter_mut()
                    .filter(|head| head.len() < MOST_BYTES)
                    .for_each(|head| head.extend(&buffer[..read]));
                self.cut |= self.tail.len() + read > KEPT_BYTES;
                self.tail.extend(&buffer[read.saturating_sub(KEPT_BYTES)..read]);
                self.tail.drain(..self.tail.len().saturating_sub(KEPT_BYTES));
            }
            _ => {}
        }
    }

    fn last_lines(&self) -> Option<String> {
        let text = String::from_utf8_lossy(&self.tail);
        let own: String = text.split_inclusive('\n').filter(|line| !line.contains(RANK_MARK)).collect();
        crate::journal::shell::last_lines(own.as_bytes(), self.cut)
    }
}

/// A child that has ended, or that has stopped for its tracer, without reaping it. It is the `only` one, if that is given.
fn next_changed(only: Option<Pid>) -> Result<Option<Pid>> {
    let (kind, id) = only.map_or((libc::P_ALL, 0), |pid| (libc::P_PID, pid.as_raw() as libc::id_t));
    // SAFETY: zero is a value of `siginfo_t`, the pointer is to a local, and waitid sets the id or leaves it zero.
    // The call is direct because real-time signals have no name in nix.
    let pid = unsafe {
        let mut info = std::mem::zeroed::<libc::siginfo_t>();
        Errno::result(libc::waitid(kind, id, &mut info, libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL))?;
        info.si_pid()
    };
    Ok((pid != 0).then(|| Pid::from_raw(pid)))
}

pub struct ShellRun {
    /// The command or its shell, which leads a process group of its own.
    pid: Pid,
    outputs: [OutputPipe; 2],
    buffer: Vec<u8>,
    /// The start of the message for a command that cannot be executed.
    failure: String,
    resumed: Option<Instant>,
    /// The time that the command ran before it was last paused.
    earlier: Duration,
    memory: MemoryWatch,
    has_left_cgroup: bool,
    pub inspector: Option<Inspector>,
    /// Whether to reap this process's other children too. They are then orphans of the command, and the command may be
    /// waiting for one of them to disappear.
    pub reaps_orphans: bool,
    /// Whether to wake now and then, and look at the command's processes.
    pub looks: bool,
}

impl ShellRun {
    pub fn start(
        invocation: &Invocation,
        dir: &Path,
        environment: &[(String, String)],
        inspector: Option<Inspector>,
        keep_output: bool,
    ) -> Result<Self> {
        let (stdout, out) = OutputPipe::new(keep_output)?;
        let (stderr, err) = OutputPipe::new(keep_output)?;
        let input = std::fs::File::open("/dev/null")?;
        let buffer = vec![0; 1 << 16];
        let failure = format!("cannot start {} or its interpreter", invocation.program.display());
        let streams = [input.as_fd(), out.as_fd(), err.as_fd()];
        let pid =
            Exec::new(invocation, dir, environment)?.spawn(streams, inspector.is_some()).context(failure.clone())?;
        Ok(Self {
            pid,
            outputs: [stdout, stderr],
            buffer,
            failure,
            resumed: None,
            earlier: Duration::ZERO,
            memory: MemoryWatch::start(),
            has_left_cgroup: false,
            inspector,
            reaps_orphans: false,
            looks: true,
        })
    }

    /// How long the command has run at `now`.
    fn wall_at(&self, now: Instant) -> Result<Duration> {
        let began = Exec::last_start().with_context(|| self.failure.clone())?.map(|(began, _)| began);
        Ok(self.earlier + now.saturating_duration_since(began.max(self.resumed).unwrap_or(now)))
    }

    pub fn pause(mut self) -> Result<Self> {
        killpg(self.pid, Signal::SIGSTOP)?;
        self.earlier = self.wall_at(Instant::now())?;
        Ok(self)
    }

    pub fn resume(mut self) -> Result<Self> {
        self.resumed = Some(Instant::now());
        killpg(self.pid, Signal::SIGCONT)?;
        Ok(self)
    }

    /// Waits for the shell to exit, for at most `limit`.
    pub fn wait(&mut self, child_changed: &UnixStream, limit: Option<Duration>) -> Result<Option<RunUsage>> {
        let deadline = limit.map(|limit| Instant::now() + limit);
        loop {
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            if self.looks && self.memory.time_to_look().is_zero() {
                // The orphans of the command are this process's children.
                self.memory.look(if self.reaps_orphans {
                    ProcessTree::below(Pid::this().as_raw())
                } else {
                    ProcessTree::of(self.pid.as_raw())
                });
                self.has_left_cgroup |= own_time::has_left_cgroup(self.pid);
            }
            let until_look = self.looks.then(|| self.memory.time_to_look());
            self.poll(child_changed, left.into_iter().chain(until_look).min())?;
            let usage = self.reap()?;
            // What is left in a pipe after the command has ended may take several reads.
            let reads = if usage.is_some() { (PIPE_BYTES as usize).div_ceil(self.buffer.len()) } else { 1 };
            for output in &mut self.outputs {
                (0..reads).for_each(|_| output.drain(&mut self.buffer));
            }
            if usage.is_some() || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Ok(usage);
            }
        }
    }

    /// Waits for output or a child's end, for at most `limit`.
    fn poll(&self, mut child_changed: &UnixStream, limit: Option<Duration>) -> Result<()> {
        let pipes = self.outputs.iter().filter_map(|output| output.pipe.as_ref()).map(AsFd::as_fd);
        let mut watched: Vec<_> =
            [child_changed.as_fd()].into_iter().chain(pipes).map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        match ppoll(&mut watched, limit.map(Into::into), None) {
            Err(errno) if errno != Errno::EINTR => return Err(errno.into()),
            _ if watched[0].any() == Some(true) => drop(child_changed.read(&mut [0; 64])),
            _ => {}
        }
        Ok(())
    }

    /// Like [`Self::wait`] once the shell has exited, for the processes that still write to its pipes.
    pub fn linger(&mut self, child_changed: &UnixStream, limit: Duration) -> Result<Orphans> {
        self.poll(child_changed, Some(limit))?;
        self.outputs.iter_mut().for_each(|output| output.drain(&mut self.buffer));
        Ok(self.reap_orphans())
    }

    /// Reaps the orphans that have ended since the shell did, and counts their memory.
    pub fn reap_orphans(&mut self) -> Orphans {
        let mut has_exited = false;
        loop {
            let mut status = 0;
            // SAFETY: `rusage` is all integers, for which zero is a value, and both pointers are to locals.
            let (reaped, usage) = unsafe {
                let mut usage = std::mem::zeroed::<libc::rusage>();
                (libc::wait4(-1, &mut status, libc::WNOHANG, &mut usage), usage)
            };
            if reaped <= 0 {
                return Orphans { remain: reaped == 0, has_exited };
            }
            has_exited |= libc::WIFEXITED(status);
            self.memory.peak_bytes = self.memory.peak_bytes.max(usage.ru_maxrss as f64 * 1024.0);
        }
    }

    /// The most memory that the processes were seen to hold, with the orphans that have been reaped.
    pub fn peak_memory(&self) -> f64 {
        self.memory.peak_bytes
    }

    fn reap(&mut self) -> Result<Option<RunUsage>> {
        let mut status = 0;
        // SAFETY: `rusage` is all integers, for which zero is a value.
        let mut usage = unsafe { std::mem::zeroed::<libc::rusage>() };
        let takes_any = self.inspector.is_some() || self.reaps_orphans;
        let (ended, first_thread) = loop {
            let Some(pid) = next_changed(Some(self.pid).filter(|_| !takes_any))? else { return Ok(None) };
            let now = Instant::now();
            let is_known = pid == self.pid && !self.has_left_cgroup;
            let start = is_known.then(|| Exec::last_start().ok()?).flatten();
            let times = start.and_then(|(_, schedstat)| ThreadTimes::of_exited(pid, &schedstat));
            // SAFETY: both pointers are to locals of the right types.
            let reaped = unsafe { libc::wait4(pid.as_raw(), &mut status, libc::WNOHANG | libc::__WALL, &mut usage) };
            match &mut self.inspector {
                _ if Errno::result(reaped)? == 0 => {}
                Some(inspector) if libc::WIFSTOPPED(status) => inspector.stopped(pid, status),
                _ if pid == self.pid => break (now, times),
                _ => self.memory.peak_bytes = self.memory.peak_bytes.max(usage.ru_maxrss as f64 * 1024.0),
            }
        };
        let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
        Ok(Some(RunUsage {
            status: ExitStatus::from_raw(status),
            wall: self.wall_at(ended)?,
            first_thread,
            user: seconds(usage.ru_utime),
            system: seconds(usage.ru_stime),
            peak_memory: self.memory.peak_bytes.max(usage.ru_maxrss as f64 * 1024.0),
            bytes_read: usage.ru_inblock as f64 * 512.0,
            bytes_written: usage.ru_oublock as f64 * 512.0,
        }))
    }

    /// Ends what remains of the shell's process group, and says whether anything did.
    pub fn end_group(&self) -> bool {
        killpg(self.pid, Signal::SIGKILL).is_ok()
    }

    /// Starts processes that empty the pipes from now on, so that a daemon's next message does not end it with SIGPIPE.
    /// Each ends when its pipe's last writer does.
    pub fn hand_over_output(&mut self) -> Result<()> {
        self.outputs.iter_mut().for_each(|output| output.drain(&mut self.buffer));
        for pipe in self.outputs.iter_mut().filter_map(|output| output.pipe.take()) {
            fcntl(&pipe, FcntlArg::F_SETFL(OFlag::empty()))?;
            let mut reader = Command::new("/bin/sh");
            reader.args(["-c", "while read -r line; do :; done"]).stdin(pipe).stdout(Stdio::null());
            // The reader also gets the signals that ask the daemon to end, and must outlast it.
            let hook = || {
                for ignored in [Signal::SIGTERM, Signal::SIGINT] {
                    // SAFETY: ignoring a signal installs no handler.
                    unsafe { signal(ignored, SigHandler::SigIgn) }?;
                }
                Ok(())
            };
            // SAFETY: the hook only makes system calls, which is safe between fork and exec.
            unsafe { reader.pre_exec(hook) };
            reader.stderr(Stdio::null()).spawn().context("cannot start /bin/sh")?;
        }
        Ok(())
    }

    pub fn printed(&self) -> Printed {
        let heads = self.outputs.each_ref().map(|output| output.head.as_deref().unwrap_or_default());
        let [stdout, stderr] = heads.map(|head| {
            // Half a secret would not be recognised, so output that was cut short ends with a whole word.
            let last_gap = || head.iter().rposition(u8::is_ascii_whitespace).unwrap_or(0);
            let end = if head.len() < MOST_BYTES { head.len() } else { last_gap() };
            String::from_utf8_lossy(&head[..end]).into_owned()
        });
        Printed { stdout, stderr, is_whole: heads.iter().all(|head| head.len() < MOST_BYTES) }
    }

    /// A complaint that a file or a program is not there. Of a pipeline, only the last part gives the exit status.
    pub fn missing_file(&self) -> Option<String> {
        let is_complaint = |line: &&str| {
            [": No such file or directory", ": not found", ": command not found"].iter().any(|end| line.ends_with(end))
        };
        let errors = &self.outputs[1];
        String::from_utf8_lossy(&errors.tail).lines().skip(errors.cut.into()).find(is_complaint).map(Into::into)
    }

    /// Describes how the command ended, and quotes its last lines.
    pub fn describe_failure(&self, status: ExitStatus) -> String {
        let [stdout, stderr] = &self.outputs;
        let said = stderr.last_lines().or_else(|| stdout.last_lines()).map(|lines| format!(": {lines}"));
        crate::journal::processes::describe_exit(status) + &said.unwrap_or_default()
    }
}

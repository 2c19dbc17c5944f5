//! Runs a job's `exec_prerun` and `exec_postrun` with their full rights.
//!
//! fio starts a hook as its child, which would be confined like fio. So fio is given a *caller* to
//! start in the hook's place. The caller asks a *server* outside to run the hook, and waits for its end.
#![allow(unsafe_code)]

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sched::{sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use super::jobs::{self, FioJob};
use super::redirect::StandIn;
use super::role::{CALL_HOOK, ROLE, SERVE_HOOKS};
use crate::journal::processes;
use crate::journal::shell::last_lines;
use crate::memory_file;
use crate::workload::TrialContext;

pub const OPTIONS: [&str; 2] = ["exec_prerun", "exec_postrun"];
/// Confined processes cannot open another's files in /proc, so fio inherits abperf's program and the server's pipe.
const PROGRAM: u8 = 8;
const REQUESTS: u8 = 9;
/// The start of the line in which the server reports a hook that failed.
const FAILED: &str = "abperf: the hook ";
const IOPRIO_WHO_PROCESS: libc::c_int = 1;

#[derive(Default, Serialize, Deserialize)]
pub struct JobHooks {
    hooks: Vec<Hook>,
    /// The server passes these on before each hook, since a hook may look at a file that fio has just laid out.
    pub stand_ins: Vec<StandIn>,
}

#[derive(Serialize, Deserialize)]
struct Hook {
    command: String,
    /// The file to which fio would send the hook's output.
    output: String,
    /// Whether the hook runs before its job, so that its failure stops the job.
    is_before: bool,
}

pub struct HookServer {
    process: Child,
    _hooks: File,
}

impl JobHooks {
    /// Takes a job's hooks, and puts callers in their places.
    pub fn take(&mut self, job: &mut FioJob) {
        for option in OPTIONS {
            let Some(text) = job.get(option).filter(|text| !text.is_empty()) else { continue };
            let moment = option.trim_start_matches("exec_");
            let command = anchored(&jobs::fill_keywords(text));
            let output = format!("{}.{moment}.txt", job.title());
            self.hooks.push(Hook { command, output, is_before: option == OPTIONS[0] });
            // fio appends the redirection to that file. Here it applies to the `:`, which is never reached.
            job.set(option, &format!("exec /proc/self/fd/{PROGRAM} {ROLE} {CALL_HOOK} {} || :", self.hooks.len() - 1));
        }
    }

    /// Starts a server in fio's directory and with its environment, if there are any hooks.
    pub fn start(&self, context: &TrialContext) -> Result<Option<HookServer>> {
        if self.hooks.is_empty() {
            return Ok(None);
        }
        let hooks = memory_file::create("abperf-fio", &postcard::to_stdvec(self)?)?;
        let mut command = processes::helper(ROLE);
        command
            .args([SERVE_HOOKS, &memory_file::path_of(&hooks)])
            .current_dir(context.dir)
            .envs(context.environment.iter().cloned());
        command.env("ABPERF_HOME", std::env::current_dir()?);
        let process = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn();
        Ok(Some(HookServer { process: process.context("cannot start a helper for the hooks")?, _hooks: hooks }))
    }

    /// Runs as the server. Each request is a line with a hook's number, its caller's id, and the caller's pipe for the
    /// answer.
    pub fn serve(&self) -> Result<()> {
        processes::name_self(c"abperf-hooks");
        // Jobs that run side by side have their hooks run side by side.
        std::thread::scope(|threads| {
            for line in io::stdin().lock().lines() {
                let numbers = line?.split(' ').map(str::parse).collect::<Result<Vec<i32>, _>>()?;
                let [hook, caller, answer] = numbers[..] else { bail!("a request for a hook is damaged") };
                threads.spawn(move || {
                    let open = |fd: i32| File::options().write(true).open(format!("/proc/{caller}/fd/{fd}"));
                    let status = self.run(hook as usize, caller, &open).unwrap_or_else(|error| {
                        let _ = open(2).and_then(|mut errors| writeln!(errors, "cannot run a hook: {error:#}"));
                        1
                    });
                    // If the caller has gone, so has its job.
                    let _ = open(answer).and_then(|mut answer| answer.write_all(&[status]));
                });
            }
            Ok(())
        })
    }

    fn run(&self, hook: usize, caller: i32, open: &dyn Fn(i32) -> io::Result<File>) -> Result<u8> {
        // A failure here happens again once fio has ended, and is reported then.
        self.stand_ins.iter().for_each(|stand_in| _ = stand_in.pass_on());
        let hook = self.hooks.get(hook).context("there is no such hook")?;
        let mut command = Command::new("/bin/sh");
        command.arg0("sh").args(["-c", &format!("{} > {} 2>&1", hook.command, hook.output)]);
        // The hook gets its own process group, so that signals to fio's group miss it, as they would in a job's own
        // session.
        command.stdin(Stdio::null()).stdout(open(1)?).stderr(open(2)?).process_group(0);
        inherit(caller, &mut command)?;
        let status = command.status()?;
        // fio does not mention a failed `exec_prerun`, and only reports a job that did no I/O.
        if hook.is_before && !status.success() {
            let said = last_lines(&std::fs::read(&hook.output).unwrap_or_default(), false);
            let said = said.map(|lines| format!(": {lines}")).unwrap_or_default();
            writeln!(open(2)?, "\n{FAILED}`{}` {}{said}", hook.command, processes::describe_exit(status))?;
        }
        Ok(status.code().map_or(u8::MAX, |code| code as u8))
    }
}

/// A hook runs in fio's scratch directory, so a program such as `./prepare.sh` is given its whole path.
fn anchored(command: &str) -> String {
    let (program, rest) = command.split_at(command.find(char::is_whitespace).unwrap_or(command.len()));
    let path = Path::new(program);
    let whole =
        std::path::absolute(path).ok().filter(|_| program.contains('/') && path.is_relative() && path.is_file());
    let quoted = whole.and_then(|whole| Some(shlex::try_quote(whole.to_str()?).ok()?.into_owned()));
    quoted.map_or(command.into(), |program| program + rest)
}

/// Refuses a run in which a job was stopped by its hook.
pub fn check(errors: &str) -> Result<()> {
    match errors.lines().find_map(|line| line.strip_prefix(FAILED)) {
        Some(failure) => bail!("exec_prerun, which runs in a scratch directory, failed: {failure}"),
        None => Ok(()),
    }
}

/// Gives a hook what it would have had from its job's `cpus_allowed`, `nice`, `prio`, `uid` and `gid`. The first
/// three belong to a thread, so they are set on this one, which starts nothing else.
fn inherit(caller: i32, command: &mut Command) -> Result<()> {
    sched_setaffinity(Pid::from_raw(0), &sched_getaffinity(Pid::from_raw(caller))?)?;
    let process = procfs::process::Process::new(caller)?;
    let nice = process.stat()?.nice;
    let status = process.status()?;
    // SAFETY: these calls take only numbers. Each asks for what a process with the same rights already has.
    unsafe {
        libc::setpriority(libc::PRIO_PROCESS, 0, nice as libc::c_int);
        let priority = libc::syscall(libc::SYS_ioprio_get, IOPRIO_WHO_PROCESS, caller);
        libc::syscall(libc::SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, priority);
    }
    if status.egid != nix::unistd::getegid().as_raw() {
        command.gid(status.egid);
    }
    if status.euid != nix::unistd::geteuid().as_raw() {
        command.uid(status.euid);
    }
    Ok(())
}

impl HookServer {
    /// The shell redirections that give fio the descriptors that its callers need.
    pub fn redirections(&self) -> String {
        format!("{PROGRAM}</proc/{0}/exe {REQUESTS}>/proc/{0}/fd/0", self.process.id())
    }
}

impl Drop for HookServer {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

/// Runs as the caller: asks the server to run a hook, and exits with the hook's status.
pub fn call(hook: &OsStr) -> Result<()> {
    // SAFETY: fio's shell has passed this descriptor on, and nothing else in this process uses it.
    let requests = File::from(unsafe { BorrowedFd::borrow_raw(REQUESTS.into()) }.try_clone_to_owned()?);
    let (mut answers, answer) = io::pipe()?;
    (&requests).write_all(format!("{} {} {}\n", hook.display(), std::process::id(), answer.as_raw_fd()).as_bytes())?;
    // The pipe of requests reports an error if the server goes.
    let mut watched =
        [PollFd::new(answers.as_fd(), PollFlags::POLLIN), PollFd::new(requests.as_fd(), PollFlags::empty())];
    while poll(&mut watched, PollTimeout::NONE) == Err(nix::errno::Errno::EINTR) {}
    ensure!(watched[0].any() == Some(true), "the helper that runs the hooks has ended");
    let mut status = [0];
    answers.read_exact(&mut status)?;
    std::process::exit(status[0].into())
}

//! Runs a program that prepares or undoes something, and is not measured.

use std::ffi::OsString;
use std::os::unix::fs::FileExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::processes::{describe_exit, reap_orphans};
use crate::memory_file;

const KEPT_BYTES: u64 = 64 << 10;
const QUOTED_LINES: usize = 3;

/// One of the user's shell commands, with all that it takes to run it from another process.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ShellScript {
    pub name: String,
    pub text: String,
    pub dir: OsString,
    pub environment: Vec<(String, OsString)>,
    pub timeout: Duration,
}

impl ShellScript {
    /// Runs the script. Any other child of the caller that ends meanwhile is reaped, such as a daemon that the script
    /// stops.
    pub fn run(&self) -> Result<String> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", &self.text]).current_dir(&self.dir).envs(self.environment.iter().cloned());
        supervise(&self.name, &mut command, self.timeout, |shell| {
            reap_orphans(shell);
            false
        })
    }
}

/// Returns the end of the program's output, or an error that quotes it.
pub fn run(name: &str, command: &mut Command, timeout: Duration) -> Result<String> {
    run_unless(name, command, timeout, || false)
}

/// Like [`run`], but ends the program once it `is_unwanted`.
pub fn run_unless(
    name: &str,
    command: &mut Command,
    timeout: Duration,
    is_unwanted: impl Fn() -> bool,
) -> Result<String> {
    supervise(name, command, timeout, |_| is_unwanted())
}

/// Calls `must_end` with the program's process id again and again while it runs.
fn supervise(name: &str, command: &mut Command, timeout: Duration, must_end: impl Fn(u32) -> bool) -> Result<String> {
    // The output goes to a file and not a pipe, since a server that the command starts may keep it open.
    let output = memory_file::create("abperf-output", &[])?;
    let child = command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output.try_clone()?).spawn();
    let mut child = child.with_context(|| format!("cannot start {name}"))?;
    let started = Instant::now();
    let status = loop {
        match child.try_wait()? {
            Some(status) => break status,
            None if must_end(child.id()) => child.kill()?,
            None if started.elapsed() > timeout => {
                child.kill().and_then(|()| child.wait())?;
                bail!("{name} hung for {}; if it is only slow, raise timeout", humantime::format_duration(timeout));
            }
            None => {
                std::thread::sleep((started.elapsed() / 8).clamp(Duration::from_micros(200), Duration::from_millis(50)))
            }
        }
    };
    let length = output.metadata()?.len();
    let mut tail = vec![0; length.min(KEPT_BYTES) as usize];
    output.read_exact_at(&mut tail, length.saturating_sub(KEPT_BYTES))?;
    let quoted = last_lines(&tail, length > KEPT_BYTES).map(|lines| format!(": {lines}"));
    ensure!(status.success(), "{name} {}{}", describe_exit(status), quoted.unwrap_or_default());
    Ok(String::from_utf8_lossy(&tail).into_owned())
}

/// The last few lines of some output. If its start was `cut` off the first line is left out: part
/// of a line could hold part of a secret, which would not be recognised.
pub fn last_lines(output: &[u8], cut: bool) -> Option<String> {
    let text = String::from_utf8_lossy(output);
    let lines: Vec<&str> = text.lines().skip(cut.into()).map(str::trim).filter(|line| !line.is_empty()).collect();
    (!lines.is_empty()).then(|| lines[lines.len().saturating_sub(QUOTED_LINES)..].join(" / "))
}

//! A worker at the other end of a child process's standard input and output.

use std::io::{ErrorKind, Read};
use std::os::fd::AsFd;
use std::process::{Child, ChildStdin, ChildStdout, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::poll::{PollFd, PollFlags, ppoll};

use super::{GUARDIAN_ROLE, Halt, Host};
use crate::journal::guardian::Holds;
use crate::journal::processes;
use crate::plan::Plan;
use crate::protocol::{self, Outcome, Reply, Request, RoundPlan, Shape};
use crate::record::Facts;

/// How often a wait looks for Ctrl-C, should the signal have come just before it began.
const TICK: Duration = Duration::from_millis(250);
/// Silence is counted in ticks and not by the clock, so that Ctrl-Z is not taken for a hang.
const SILENT_TICKS: u32 = 60;
/// After Ctrl-C, the guardian finishes a longer clean-up on its own.
const HURRIED_CLOSE: Duration = Duration::from_millis(600);

pub struct Connection {
    guardian: Child,
    input: Option<ChildStdin>,
    output: ChildStdout,
    /// How many have come, the greeting included.
    messages: u64,
    started: Instant,
    interrupted: Arc<AtomicBool>,
}

impl Connection {
    /// Starts a worker on this machine. Waiting for it ends once `interrupted` is set.
    pub fn local(holds: Holds, interrupted: Arc<AtomicBool>) -> Result<Self> {
        let mut command = processes::helper(GUARDIAN_ROLE);
        command.args(holds.to_arguments());
        let mut guardian =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().context("cannot start a worker")?;
        let (input, output) = (guardian.stdin.take(), guardian.stdout.take().context("the worker has no output")?);
        Ok(Self { guardian, input, output, messages: 0, started: Instant::now(), interrupted })
    }

    pub fn survey(&mut self, plan: &Plan) -> Result<Vec<Shape>, Halt> {
        match self.ask(&Request::Survey { points: plan.points.clone(), destroy: plan.destroy.clone() }, None)? {
            Reply::Surveyed(shapes) => Ok(shapes),
            _ => Err(out_of_turn()),
        }
    }

    pub fn facts(&mut self) -> Result<Facts, Halt> {
        match self.ask(&Request::Facts, None)? {
            Reply::Facts(facts) => Ok(facts),
            _ => Err(out_of_turn()),
        }
    }

    fn is_readable(&self, within: Duration) -> bool {
        ppoll(&mut [PollFd::new(self.output.as_fd(), PollFlags::POLLIN)], Some(within.into()), None) == Ok(1)
    }

    fn ask(&mut self, request: &Request, deadline: Option<Duration>) -> Result<Reply, Halt> {
        if self.interrupted.load(Ordering::Relaxed) {
            return Err(Halt::Interrupted);
        }
        // A worker that has gone is noticed when its answer is due.
        let _ = self.input.as_mut().map(|input| protocol::send(input, request));
        let mut silent = 0;
        loop {
            let left = deadline.map_or(TICK, |deadline| deadline.saturating_sub(self.elapsed()));
            let readable = self.is_readable(left.min(TICK));
            let received = readable.then(|| self.receive()).transpose();
            // A round that has just finished is kept.
            if self.interrupted.load(Ordering::Relaxed) && !matches!(received, Ok(Some(Reply::Round(_)))) {
                return Err(Halt::Interrupted);
            }
            silent = if readable { 0 } else { silent + 1 };
            match received? {
                Some(Reply::Failed(reason)) => return Err(Halt::Failed(reason)),
                Some(Reply::Alive) | None if left.is_zero() => return Err(Halt::OutOfTime),
                // Until the worker is heard from, the guardian may be cleaning up after an earlier run.
                None if silent >= SILENT_TICKS && self.messages > 1 => {
                    let seconds = (TICK * SILENT_TICKS).as_secs();
                    return Err(Halt::Failed(format!("the worker hung, with no sign of life for {seconds} s")));
                }
                Some(Reply::Alive) | None => {}
                Some(reply) => return Ok(reply),
            }
        }
    }

    fn receive(&mut self) -> Result<Reply, Halt> {
        self.messages += 1;
        let received = match self.messages {
            1 => protocol::expect_greeting(&mut self.output).map(|()| Reply::Alive),
            _ => protocol::receive(&mut self.output),
        };
        received.map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => Halt::Failed("the worker died".into()),
            _ => Halt::Failed(format!("cannot understand the worker: {error}")),
        })
    }
}

fn out_of_turn() -> Halt {
    Halt::Failed("the worker answered out of turn".into())
}

impl Host for Connection {
    fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    fn round(&mut self, plan: RoundPlan, deadline: Option<Duration>) -> Result<Outcome, Halt> {
        match self.ask(&Request::Round(plan), deadline)? {
            Reply::Round(outcome) => Ok(outcome),
            _ => Err(out_of_turn()),
        }
    }
}

impl Drop for Connection {
    /// Closing the input has the guardian clean up, and the output ends when it has.
    fn drop(&mut self) {
        self.input = None;
        let closed = Instant::now();
        while !(self.interrupted.load(Ordering::Relaxed) && closed.elapsed() > HURRIED_CLOSE) {
            if self.is_readable(TICK / 5) && !matches!(self.output.read(&mut [0; 4096]), Ok(1..)) {
                // A guardian that was killed has not cleaned up, and a new one starts by doing so.
                if self.guardian.wait().is_ok_and(|status| status.code().is_none()) {
                    let _ = processes::helper(GUARDIAN_ROLE).stdin(Stdio::null()).stdout(Stdio::null()).status();
                }
                return;
            }
        }
    }
}

//! A worker at the other end of a child process's standard input and output.

use std::io::{ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::process::{Child, ChildStdout, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::poll::{PollFd, PollFlags, ppoll};

use super::running_guest::RunningGuest;
use super::{GUARDIAN_ROLE, Halt, is_interrupted};
use crate::facts::Activity;
use crate::journal::guardian::Holds;
use crate::journal::processes;
use crate::plan::Point;
use crate::protocol::{self, Outcome, Reply, Request, RoundPlan, Traits};
use crate::record::Facts;
use crate::remote;

/// How often a wait looks for Ctrl-C, should the signal have come just before it began.
const TICK: Duration = Duration::from_millis(250);
/// Silence is counted in ticks and not by the clock, so that Ctrl-Z is not taken for a hang.
const SILENT_TICKS: u32 = 60;
/// After Ctrl-C, the guardian finishes a longer clean-up on its own.
const HURRIED_CLOSE: Duration = Duration::from_millis(600);

/// What the child process is.
pub enum Carrier {
    Guardian,
    Ssh(String),
    Qemu(RunningGuest),
}

pub struct WorkerConnection {
    child: Child,
    carrier: Carrier,
    input: Option<Box<dyn Write>>,
    output: ChildStdout,
    /// The number of messages received, including the greeting.
    messages: u64,
    /// Whether the worker died or went silent.
    pub is_lost: bool,
}

impl WorkerConnection {
    pub fn over(mut child: Child, carrier: Carrier) -> Result<Self> {
        let (input, output) = child.stdin.take().zip(child.stdout.take()).context("the worker has no pipes")?;
        Ok(Self { child, carrier, input: Some(Box::new(input)), output, messages: 0, is_lost: false })
    }

    pub fn local(holds: Holds) -> Result<Self> {
        let mut command = processes::helper(GUARDIAN_ROLE);
        command.args(holds.to_arguments()).stdin(Stdio::piped()).stdout(Stdio::piped());
        Self::over(command.spawn().context("cannot start a worker")?, Carrier::Guardian)
    }

    pub fn ssh(host: &str, holds: Holds) -> Result<Self> {
        let (child, input, output) =
            remote::start(host, [GUARDIAN_ROLE].into_iter().chain(Holds { lease: true, ..holds }.to_arguments()))?;
        Ok(Self {
            child,
            carrier: Carrier::Ssh(host.into()),
            input: Some(Box::new(input)),
            output,
            messages: 0,
            is_lost: false,
        })
    }

    pub fn survey(
        &mut self,
        points: Vec<Point>,
        destroy: &[String],
        files: Vec<(String, Vec<u8>)>,
    ) -> Result<Vec<Traits>, Halt> {
        match self.ask(&Request::Survey { points, destroy: destroy.into(), files }, None)? {
            Reply::Surveyed(point_traits) => Ok(point_traits),
            _ => Err(out_of_turn()),
        }
    }

    pub fn facts(&mut self) -> Result<Facts, Halt> {
        match self.ask(&Request::Facts, None)? {
            Reply::Facts(facts) => Ok(facts),
            _ => Err(out_of_turn()),
        }
    }

    pub fn round(&mut self, plan: RoundPlan, deadline: Option<Instant>) -> Result<Outcome, Halt> {
        // A guest cannot see what else runs on this machine.
        let before = matches!(self.carrier, Carrier::Qemu(_)).then(|| Activity::beside(self.child.id()));
        let Reply::Round(mut outcome) = self.ask(&Request::Round(plan), deadline)? else { return Err(out_of_turn()) };
        if let Some(before) = before {
            outcome.add_host_noise(Activity::beside(self.child.id()).since(&before));
        }
        Ok(*outcome)
    }

    fn is_readable(&self, within: Duration) -> bool {
        ppoll(&mut [PollFd::new(self.output.as_fd(), PollFlags::POLLIN)], Some(within.into()), None) == Ok(1)
    }

    /// Waits until the far side is there. What was sent sooner could be lost on the way.
    pub fn greeted(&mut self, deadline: Option<Instant>) -> Result<(), Halt> {
        self.hear(deadline, |connection| connection.messages > 0).map(drop)
    }

    fn ask(&mut self, request: &Request, deadline: Option<Instant>) -> Result<Reply, Halt> {
        if is_interrupted() {
            return Err(Halt::Interrupted);
        }
        // A worker that has gone is noticed when its answer is due.
        let _ = self.input.as_mut().map(|input| protocol::send(input, request));
        self.hear(deadline, |_| false)
    }

    fn hear(&mut self, deadline: Option<Instant>, is_enough: fn(&Self) -> bool) -> Result<Reply, Halt> {
        let mut silent = 0;
        while !is_enough(self) {
            let left = deadline.map_or(TICK, |deadline| deadline.saturating_duration_since(Instant::now()));
            let readable = self.is_readable(left.min(TICK));
            let received = readable.then(|| self.receive()).transpose();
            // A round that has just finished is kept.
            if is_interrupted() && !matches!(received, Ok(Some(Reply::Round(_)))) {
                return Err(Halt::Interrupted);
            }
            silent = if readable { 0 } else { silent + 1 };
            let patience = match &self.carrier {
                Carrier::Qemu(guest) if self.messages == 0 => guest.patience.div_duration_f64(TICK) as u32,
                // ssh may be asking for a password, and a guardian cleaning up after an earlier run.
                Carrier::Guardian | Carrier::Ssh(_) if self.messages <= 1 => u32::MAX,
                _ => SILENT_TICKS,
            };
            match received? {
                Some(Reply::Failed(reason)) => return Err(Halt::Failed(reason)),
                Some(Reply::Alive) | None if left.is_zero() => return Err(Halt::OutOfTime),
                None if silent >= patience => return Err(self.lose(Some(TICK * silent))),
                Some(Reply::Alive) | None => {}
                Some(reply) => return Ok(reply),
            }
        }
        Ok(Reply::Alive)
    }

    fn receive(&mut self) -> Result<Reply, Halt> {
        let mut reader = TimedReader(self);
        let received = match reader.0.messages {
            0 => protocol::expect_greeting(&mut reader).map(|()| Reply::Alive),
            _ => protocol::receive(&mut reader),
        };
        self.messages += u64::from(received.is_ok());
        received.map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => self.lose(None),
            ErrorKind::TimedOut => self.lose(Some(TICK * SILENT_TICKS)),
            _ => Halt::Failed(format!("cannot understand the worker: {error}")),
        })
    }

    /// Gives up on a worker that has ended, or that has been `silent` for that long.
    fn lose(&mut self, silent: Option<Duration>) -> Halt {
        self.is_lost = true;
        let fate = silent.map(|time| format!("hung, with no sign of life for {} s", time.as_secs()));
        Halt::Failed(match (&self.carrier, fate) {
            (Carrier::Guardian, fate) => format!("the worker {}", fate.unwrap_or("died".into())),
            (Carrier::Qemu(guest), fate) => {
                format!("the guest {}; {}", fate.unwrap_or("stopped".into()), guest.last_words())
            }
            (Carrier::Ssh(host), None) if self.messages == 0 => {
                self.child.wait().map_or_else(|error| error.to_string(), |status| remote::explain(host, status))
            }
            (Carrier::Ssh(host), _) => {
                format!("the connection to {host} was lost, and that machine undoes its settings by itself")
            }
        })
    }
}

/// Reads the rest of a message that has begun, with a time limit, since a cut connection would never bring it.
struct TimedReader<'a>(&'a mut WorkerConnection);

impl Read for TimedReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let is_local = matches!(self.0.carrier, Carrier::Guardian);
        let ticks = if self.0.messages == 0 { u32::MAX } else { SILENT_TICKS };
        match is_local || (0..ticks).take_while(|_| !is_interrupted()).any(|_| self.0.is_readable(TICK)) {
            true => self.0.output.read(buffer),
            false => Err(ErrorKind::TimedOut.into()),
        }
    }
}

fn out_of_turn() -> Halt {
    Halt::Failed("the worker answered out of turn".into())
}

impl Drop for WorkerConnection {
    /// Closing the input has the guardian clean up, and the output ends when it has. A guest leaves nothing to clean.
    fn drop(&mut self) {
        self.input = None;
        let closed = Instant::now();
        let is_local = matches!(self.carrier, Carrier::Guardian);
        let is_worth_waiting = is_local || matches!(self.carrier, Carrier::Ssh(_)) && !self.is_lost;
        while is_worth_waiting
            && !(is_interrupted() && closed.elapsed() > HURRIED_CLOSE)
            && (is_local || closed.elapsed() < TICK * SILENT_TICKS * 4)
        {
            if self.is_readable(TICK / 5) && !matches!(self.output.read(&mut [0; 4096]), Ok(1..)) {
                // A guardian that was killed has not cleaned up, and a new one starts by doing so.
                if self.child.wait().is_ok_and(|status| status.code().is_none()) && is_local {
                    let _ = processes::helper(GUARDIAN_ROLE).stdin(Stdio::null()).stdout(Stdio::null()).status();
                }
                return;
            }
        }
        if !is_local {
            let _ = self.child.kill().and_then(|()| self.child.wait());
        }
    }
}

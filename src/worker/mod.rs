//! Runs rounds on its own machine, and times the slices there.
//!
//! The worker lasts for an experiment. Each trial gets new processes, its *members*, and each
//! member runs a phase as a crew of lanes.

mod crew;
mod member;
mod orders;
mod round;
mod scratch;
mod settle;
mod survey;
mod team;
mod trial;

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};

pub use member::serve as serve_as_member;

use self::scratch::Scratch;
use self::survey::Surveyed;
use crate::journal::{Journal, processes};
use crate::protocol::{self, HEARTBEAT, Reply, Request};
use crate::workload::Clock;

/// The hidden commands that start a worker and a member.
pub const ROLE: &str = "__worker";
pub const MEMBER_ROLE: &str = "__member";

/// What lasts from round to round.
struct Worker {
    clock: Clock,
    points: Vec<Surveyed>,
    scratch: Scratch,
}

/// Answers requests on standard input until it closes.
pub fn serve(journal: &Path) -> Result<()> {
    processes::name_self(c"abperf-worker");
    nix::sys::prctl::set_child_subreaper(true)?;
    let output = Arc::new(Mutex::new(File::from(io::stdout().as_fd().try_clone_to_owned()?)));
    let reply = move |reply: &Reply| protocol::send(&mut *output.lock().unwrap_or_else(PoisonError::into_inner), reply);
    let heartbeat = reply.clone();
    std::thread::spawn(move || {
        while heartbeat(&Reply::Alive).is_ok() {
            std::thread::sleep(HEARTBEAT);
        }
    });

    let mut worker =
        Worker { clock: Clock::calibrate(), points: Vec::new(), scratch: Scratch::new(Journal::open(journal)?) };
    loop {
        let answer = match protocol::receive(&mut io::stdin().lock()) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(()),
            request => worker.answer(request?),
        };
        if reply(&answer.unwrap_or_else(|error| Reply::Failed(format!("{error:#}")))).is_err() {
            return Ok(());
        }
    }
}

impl Worker {
    fn answer(&mut self, request: Request) -> Result<Reply> {
        Ok(match request {
            Request::Survey(points) => {
                self.points = survey::survey(points)?;
                Reply::Surveyed(self.points.iter().map(|point| point.shape.clone()).collect())
            }
            Request::Round(plan) => {
                let point = self.points.get(plan.point).context("the point was not surveyed")?;
                Reply::Round(round::run(point, &plan, self.clock, &mut self.scratch)?)
            }
        })
    }
}

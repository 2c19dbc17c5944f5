//! The worker: the process that runs rounds on the measured machine, and times their slices there.
//!
//! The worker lasts for an experiment, and `survey` and `rounds` run in it. Each trial gets new processes, in which
//! `trial_process` runs. `orders` is what passes between the two.

mod catalogue;
mod orders;
mod rounds;
mod sent_files;
mod survey;
mod trial_process;

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError, mpsc};

use anyhow::{Context, Result};

pub use orders::TRIAL_ROLE;
pub use rounds::{COUNTER_CATALOGUE, LANES, OPERATIONS, SECONDS};
pub use sent_files::{carried, files};
pub use trial_process::serve as serve_as_trial_process;

pub use self::catalogue::catalogue;
use self::rounds::WorkerState;
use self::survey::Surveyed;
use crate::journal::guardian::Holds;
use crate::journal::{Journal, processes};
use crate::protocol::{self, HEARTBEAT, Reply, Request};

/// The hidden command that starts a worker.
pub const ROLE: &str = "__worker";

struct Worker {
    holds: Holds,
    points: Vec<Surveyed>,
    /// The copies of the files that were sent with the survey, which last while they are open.
    files: Vec<File>,
    state: WorkerState,
}

/// Answers requests on standard input until it closes.
pub fn serve(journal: &Path, holds: Holds) -> Result<()> {
    processes::name_self(c"abperf-worker");
    nix::sys::prctl::set_child_subreaper(true)?;
    // The worker must die with its guardian, which holds the machine's lock and cleans up.
    nix::sys::prctl::set_pdeathsig(nix::sys::signal::Signal::SIGKILL)?;
    let output = Arc::new(Mutex::new(File::from(io::stdout().as_fd().try_clone_to_owned()?)));
    let reply = move |reply: &Reply| protocol::send(&mut *output.lock().unwrap_or_else(PoisonError::into_inner), reply);
    let heartbeat = reply.clone();
    std::thread::spawn(move || {
        while heartbeat(&Reply::Alive).is_ok() {
            std::thread::sleep(HEARTBEAT);
        }
    });

    let state = WorkerState::new(Journal::open(journal)?);
    let mut worker = Worker { holds, points: Vec::new(), files: Vec::new(), state };
    let leased = holds.lease.then(listen).transpose()?;
    loop {
        let request = match &leased {
            Some(requests) => Ok(requests.recv()?),
            None => protocol::receive(&mut io::stdin().lock()),
        };
        let answer = match request {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(()),
            request => worker.answer(request?),
        };
        if reply(&answer.unwrap_or_else(|error| Reply::Failed(format!("{error:#}")))).is_err() {
            return Ok(());
        }
    }
}

/// Reads requests even during a round. If the runner goes silent the worker exits, so that the guardian cleans up.
fn listen() -> Result<mpsc::Receiver<Request>> {
    let mut input = protocol::Leased::open()?;
    let (sender, requests) = mpsc::channel();
    std::thread::spawn(move || {
        while protocol::receive(&mut input).is_ok_and(|request| sender.send(request).is_ok()) {}
        std::process::exit(0)
    });
    Ok(requests)
}

impl Worker {
    fn answer(&mut self, request: Request) -> Result<Reply> {
        Ok(match request {
            Request::Survey { mut points, destroy, files } => {
                self.files = sent_files::unpack(&mut points, files)?;
                self.points = survey::survey(points, &destroy, self.holds)?;
                self.state.resources.destroy = destroy;
                Reply::Surveyed(self.points.iter().map(|point| point.traits.clone()).collect())
            }
            Request::Facts => Reply::Facts(self.state.fact_collector.take_machine()),
            Request::Round(plan) => {
                let point = self.points.get(plan.point).context("the point was not surveyed")?;
                Reply::Round(rounds::run(point, &plan, &mut self.state)?.into())
            }
        })
    }
}

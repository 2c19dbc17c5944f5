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

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::path::Path;
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError, mpsc};

use anyhow::{Context, Result};

pub use sent_files::{carried, files};
pub use trial_process::serve as serve_as_trial_process;

pub use self::catalogue::catalogue;
use self::rounds::{FactCollector, Templates};
use self::survey::Surveyed;
use crate::journal::guardian::Holds;
use crate::journal::{Journal, Scratch, ScratchDirectory, processes};
use crate::observe::stacks::Symbols;
use crate::protocol::{self, HEARTBEAT, Reply, Request};
use crate::setting::{LoopImages, SettingResources};
use crate::workload::Clock;

/// The hidden commands that start a worker and a process of a trial.
pub const ROLE: &str = "__worker";
pub const TRIAL_ROLE: &str = "__trial";

/// What lasts from round to round.
struct Worker {
    clock: Clock,
    holds: Holds,
    points: Rc<[Surveyed]>,
    /// Data that has been loaded, for the trials that share it.
    shared: HashMap<String, Rc<ScratchDirectory>>,
    templates: Templates,
    resources: SettingResources,
    fact_collector: FactCollector,
    symbols: Rc<RefCell<Symbols>>,
    /// The copies of the files that were sent with the survey, which last while they are open.
    files: Vec<File>,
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

    let resources = SettingResources {
        images: LoopImages::default(),
        scratch: Scratch::new(Journal::open(journal)?),
        destroy: Vec::new(),
    };
    let (clock, fact_collector) = (Clock::calibrate(), FactCollector::new());
    let mut worker = Worker {
        clock,
        holds,
        points: Rc::new([]),
        shared: HashMap::new(),
        templates: Templates::default(),
        resources,
        fact_collector,
        symbols: Rc::default(),
        files: Vec::new(),
    };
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
    let (mut input, (sender, requests)) = (protocol::Leased::open()?, mpsc::channel());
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
                self.points = survey::survey(points, &destroy, self.holds)?.into();
                self.resources.destroy = destroy;
                Reply::Surveyed(self.points.iter().map(|point| point.traits.clone()).collect())
            }
            Request::Facts => Reply::Facts(self.fact_collector.take_machine()),
            Request::Round(plan) => {
                let points = Rc::clone(&self.points);
                Reply::Round(rounds::run(points.get(plan.point).context("the point was not surveyed")?, &plan, self)?)
            }
        })
    }
}

//! One process of a trial, which does as the worker says.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use nix::sys::signal::Signal;

use super::crew::{self, Placement};
use super::orders::{Answer, Brief, Order};
use crate::journal::processes;
use crate::observe::edges::{self, Hardware};
use crate::protocol;
use crate::workload::{self, Prepared, Seat};

const BUSY_EVERY: Duration = Duration::from_millis(100);

/// Takes orders on standard input, a socket, until the worker closes it or something fails.
pub fn serve() -> Result<()> {
    processes::name_self(c"abperf-trial");
    nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
    let link = Link(UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?));
    if let Err(error) = obey(&link) {
        // If the worker has gone, that was the error, and there is nobody to tell.
        let _ = link.answer(&Answer::Failed(format!("{error:#}")));
    }
    Ok(())
}

struct Link(UnixStream);

impl Link {
    fn order(&self) -> io::Result<Order> {
        protocol::receive(&mut &self.0)
    }

    fn answer(&self, answer: &Answer) -> io::Result<()> {
        protocol::send(&mut &self.0, answer)
    }
}

fn obey(link: &Link) -> Result<()> {
    let brief: Brief = protocol::receive(&mut &link.0)?;
    let workload = workload::named(&brief.workload)?;
    let (keys, dir) = (&brief.keys, Path::new(&brief.dir));
    let template = brief.template.as_ref().map(Path::new);
    let mut told = Instant::now();
    let mut progress = || {
        if told.elapsed() > BUSY_EVERY {
            told = Instant::now();
            let _ = link.answer(&Answer::Busy);
        }
    };
    let (mut prepared, mut hardware) = (None, brief.counts_hardware.then(Hardware::open).unwrap_or_default());
    loop {
        let answer = match (link.order()?, &prepared) {
            (Order::Load, _) => workload.load(keys, template.unwrap_or(dir), &mut progress).map(|()| Answer::Done)?,
            (Order::Prepare, _) => {
                let seat = Seat {
                    keys,
                    destroy: &brief.destroy,
                    dir,
                    elsewhere: &brief.elsewhere,
                    template,
                    load: brief.load,
                    process: brief.process,
                    board: Path::new(&brief.board),
                    seed: brief.seed,
                    environment: &brief.environment,
                    inspect: brief.inspect,
                    listen: brief.listen,
                    leaves_server: brief.leaves_server,
                };
                prepared = Some(workload.prepare(&seat, &mut progress)?);
                Answer::Done
            }
            (Order::Begin { phase, cpus, pinned }, Some(prepared)) => {
                let pinned = pinned || prepared.is_pinned(&phase);
                let placement =
                    Placement { cpus: pinned.then_some(cpus), first: brief.process * prepared.lanes(&phase) };
                run_phase(link, &brief, prepared.as_ref(), &phase, &placement, &mut hardware)?
            }
            _ => bail!("an order came out of turn"),
        };
        link.answer(&answer)?;
    }
}

fn run_phase(
    link: &Link,
    brief: &Brief,
    prepared: &dyn Prepared,
    phase: &str,
    placement: &Placement,
    hardware: &mut Hardware,
) -> Result<Answer> {
    prepared.begin(phase, placement.cpus.as_deref())?;
    let results = crew::run(prepared, phase, brief.clock, placement, |crew| {
        link.answer(&Answer::Done)?;
        loop {
            let answer = match link.order()? {
                Order::Count => {
                    let server = prepared.server();
                    let counters =
                        edges::sum([edges::of_server(&server), edges::of_self(brief.runs_commands), hardware.read()]);
                    Answer::Counted { counters, server: server.first().copied() }
                }
                Order::Mark => {
                    prepared.mark();
                    Answer::Done
                }
                Order::Turn(turn) => Answer::Turned(crew.turn(turn)?),
                Order::Flush => {
                    let started = Instant::now();
                    Answer::Flushed(prepared.flush(phase)?.then(|| started.elapsed().as_secs_f64()))
                }
                Order::End => return Ok(()),
                _ => bail!("an order came out of turn"),
            };
            link.answer(&answer)?;
        }
    })?;
    let found = Box::new(prepared.findings(phase)?);
    Ok(Answer::Ended { lanes: results, found, verified: prepared.verify(phase).map_err(|error| format!("{error:#}")) })
}

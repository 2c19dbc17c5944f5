//! One process of a trial, which does as the worker says.

mod cycles;
mod threads;
mod watcher;

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use nix::sys::signal::Signal;

pub use self::threads::Pinned;

use self::threads::LaneCpus;
use self::watcher::Watcher;
use super::orders::{TrialAnswer, TrialOrder, TrialSpec};
use crate::journal::processes;
use crate::observe::counter::Counter;
use crate::observe::hardware::HardwareCounters;
use crate::observe::trial_counters;
use crate::protocol;
use crate::record::Steadiness;
use crate::workload::{self, Prepared, SharedCounters, TrialContext};

const BUSY_EVERY: Duration = Duration::from_millis(100);

/// Takes orders on standard input, a socket, until the worker closes it or something fails.
pub fn serve() -> Result<()> {
    processes::name_self(c"abperf-trial");
    nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
    let socket = WorkerSocket(UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?));
    if let Err(error) = follow_orders(&socket) {
        // If the worker has gone, that was the error, and there is nobody to tell.
        let _ = socket.answer(&TrialAnswer::Failed(format!("{error:#}")));
    }
    Ok(())
}

struct WorkerSocket(UnixStream);

impl WorkerSocket {
    fn order(&self) -> io::Result<TrialOrder> {
        protocol::receive(&mut &self.0)
    }

    fn answer(&self, answer: &TrialAnswer) -> io::Result<()> {
        protocol::send(&mut &self.0, answer)
    }
}

fn follow_orders(socket: &WorkerSocket) -> Result<()> {
    let spec: TrialSpec = protocol::receive(&mut &socket.0)?;
    let workload = workload::named(&spec.workload)?;
    let keys = &spec.keys;
    let dir = Path::new(&spec.dir);
    let template = spec.template.as_ref().map(Path::new);
    let mut told = Instant::now();
    let mut progress = || {
        if told.elapsed() > BUSY_EVERY {
            told = Instant::now();
            let _ = socket.answer(&TrialAnswer::Busy);
        }
    };
    let mut prepared = None;
    let mut hardware = spec.counts_hardware.then(HardwareCounters::open).unwrap_or_default();
    loop {
        let answer = match (socket.order()?, &prepared) {
            (TrialOrder::Load, _) => {
                workload.load(keys, template.unwrap_or(dir), &mut progress).map(|()| TrialAnswer::Done)?
            }
            (TrialOrder::Prepare, _) => {
                let context = TrialContext {
                    keys,
                    destroy: &spec.destroy,
                    dir,
                    elsewhere: &spec.elsewhere,
                    template,
                    load: spec.load,
                    process: spec.process,
                    shared_file: Path::new(&spec.shared_file),
                    seed: spec.seed,
                    environment: &spec.environment,
                    inspect: spec.inspect,
                    listen: spec.listen,
                    lists: spec.lists,
                    is_profiled: spec.is_profiled,
                    leaves_server: spec.leaves_server,
                    counts_hardware: spec.counts_hardware,
                };
                prepared = Some(workload.prepare(&context, &mut progress)?);
                TrialAnswer::Done
            }
            (TrialOrder::Begin { phase, cpus, pinned }, Some(prepared)) => {
                let pinned = pinned || prepared.is_pinned(&phase);
                let placement = LaneCpus { cpus: pinned.then_some(cpus), first: spec.process * prepared.lanes(&phase) };
                run_phase(socket, &spec, prepared.as_ref(), &phase, &placement, &mut hardware)?
            }
            _ => bail!("an order came out of turn"),
        };
        socket.answer(&answer)?;
    }
}

fn run_phase(
    socket: &WorkerSocket,
    spec: &TrialSpec,
    prepared: &dyn Prepared,
    phase: &str,
    placement: &LaneCpus,
    hardware: &mut HardwareCounters,
) -> Result<TrialAnswer> {
    prepared.begin(phase, placement.cpus.as_deref())?;
    let stop = spec.stop_file.as_ref().map(|path| SharedCounters::open(path.as_ref(), 1)).transpose()?.map(Arc::new);
    let mut steadiness = None;
    let mut watcher = None;
    if let Some((sustain, stop)) = spec.sustain.zip(stop.as_deref()).filter(|_| spec.process == 0) {
        match prepared.deferred(phase)? {
            Some(work) if !work.gauges.is_empty() => watcher = Some(Watcher::new(work, sustain, spec.clock, stop)),
            Some(work) => {
                steadiness =
                    Some(work.out_of_reach.map_or(Steadiness::ByShape { bytes_written: None }, Steadiness::proved))
            }
            None => {}
        }
    }
    let mut watched = None;
    let results = threads::run(prepared, phase, spec.clock, placement, &stop, |lane_threads| {
        socket.answer(&TrialAnswer::Begun { has_gauges: watcher.is_some() })?;
        loop {
            let answer = match socket.order()? {
                TrialOrder::Count => {
                    let server = prepared.server();
                    let mut own = trial_counters::sum([trial_counters::of_self(spec.runs_commands), hardware.read()]);
                    if let Some(of_server) = prepared.server_hardware()? {
                        own = trial_counters::relabel(&own, Counter::of_client);
                        own.extend(trial_counters::relabel(&of_server, Counter::of_server));
                    }
                    let counters = trial_counters::sum([trial_counters::of_server(&server), own]);
                    TrialAnswer::Counted { counters, server: server.first().copied() }
                }
                TrialOrder::Mark => {
                    prepared.mark();
                    TrialAnswer::Done
                }
                TrialOrder::Turn(turn) => TrialAnswer::Turned(match &watcher {
                    Some(watcher) => watcher.watch(turn, || lane_threads.turn(turn))?,
                    None => lane_threads.turn(turn)?,
                }),
                TrialOrder::Flush => {
                    // A phase with gauges is flushed only once, at its end.
                    if let Some(watcher) = &watcher
                        && let Some(are_whole) = watched.insert(watcher.finish()?).has_whole_cycles
                    {
                        prepared.end_cycles(are_whole);
                    }
                    let started = Instant::now();
                    TrialAnswer::Flushed(prepared.flush(phase)?.then(|| started.elapsed().as_secs_f64()))
                }
                TrialOrder::End => return Ok(()),
                _ => bail!("an order came out of turn"),
            };
            socket.answer(&answer)?;
        }
    })?;
    let mut found = Box::new(prepared.findings(phase)?);
    found.steadiness = steadiness;
    if let Some(mut watched) = watched {
        watched.settle(found.debt);
        found.steadiness = Some(watched.steadiness);
        found.marks = watched.marks;
    }
    Ok(TrialAnswer::Ended {
        lanes: results,
        found,
        verified: prepared.verify(phase).map_err(|error| format!("{error:#}")),
    })
}

//! Samples the stacks of all that this thread goes on to start: by the clock on the CPU, and at every
//! switch off it. Perf events follow new processes and their mappings, however briefly those live.

mod debug_files;
mod perf_map;
mod processes;
mod registers;
mod rings;
mod symbols;
mod timeline;
mod unwind;
mod waits;

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::Duration;

use anyhow::{Context, Result};

pub use self::processes::Subjects;
pub use self::symbols::Symbols;

use self::processes::Processes;
use self::rings::{Batch, Rings};
use crate::record::Profile;

const DRAIN_EVERY: Duration = Duration::from_millis(10);

pub struct Sampler {
    /// Each order says whether to sample from now on, and is answered with what has happened since the last.
    orders: Sender<bool>,
    batches: Receiver<Result<Batch>>,
    processes: Processes,
    taken: Batch,
}

impl Sampler {
    pub fn is_allowed() -> bool {
        rings::is_allowed(false)
    }

    pub fn sees_kernel() -> bool {
        rings::is_allowed(true)
    }

    pub fn open() -> Result<Self> {
        let (orders, ordered) = channel();
        let (answer, batches) = channel();
        let parent = nix::unistd::gettid().as_raw();
        std::thread::spawn(move || {
            let mut rings = Rings::open(parent).map_err(|error| answer.send(Err(error))).ok()?;
            loop {
                match ordered.recv_timeout(DRAIN_EVERY) {
                    Ok(is_on) => answer.send(rings.switch(is_on)).ok()?,
                    Err(RecvTimeoutError::Timeout) => rings.drain(),
                    Err(RecvTimeoutError::Disconnected) => return Some(()),
                }
            }
        });
        let sampler = Self { orders, batches, processes: Processes::start(), taken: Batch::default() };
        sampler.switch(false).map(|_| sampler)
    }

    fn switch(&self, is_on: bool) -> Result<Batch> {
        // If the sampling thread has gone, its error is waiting among the batches.
        let _ = self.orders.send(is_on);
        self.batches.recv().context("the sampler has stopped")?
    }

    pub fn start(&mut self) -> Result<()> {
        let before = self.switch(true)?;
        before.moments.iter().for_each(|moment| self.processes.follow(moment));
        Ok(())
    }

    pub fn stop(&mut self) -> Result<()> {
        self.switch(false).map(|batch| self.taken = batch)
    }

    /// The profile of `subjects`, which by the scheduler's count waited `queued` seconds for a CPU.
    pub fn profile(&mut self, subjects: &Subjects, queued: f64, symbols: &mut Symbols) -> Profile {
        let batch = std::mem::take(&mut self.taken);
        let (changes, stacks) = self.processes.resolve(&batch, subjects, symbols);
        let samples =
            changes.iter().filter(|change| matches!(change.what, timeline::ThreadEvent::Sampled(_))).count() as u64;
        let mut profile = Profile { samples, lost: batch.lost, ..Profile::default() };
        let period = (!Self::sees_kernel()).then_some(rings::PERIOD.as_secs_f64() * f64::from(batch.halvings).exp2());
        profile.set_stacks(timeline::apportion(&changes, &stacks, queued, period));
        profile
    }
}

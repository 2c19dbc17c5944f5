//! Where trials run. A host is only a way to start a worker, which is abperf itself, and talk to it.

mod boots;
mod connection;
pub mod guest;
mod machine;
mod machines;
mod place;
mod reboot;
mod running_guest;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

pub use boots::{Boots, LEFT_IN_BOOT};
pub use machines::Machines;

use crate::protocol::{Outcome, RoundPlan};
use crate::record::Facts;

/// The hidden command that starts a guardian, which starts the worker.
pub const GUARDIAN_ROLE: &str = "__guardian";

/// Every wait ends once this is set.
pub static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

pub fn is_interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}

/// Why a round gave no outcome. The host runs nothing after it.
#[derive(Clone, Debug, PartialEq)]
pub enum Halt {
    Interrupted,
    OutOfTime,
    Failed(String),
}

impl From<anyhow::Error> for Halt {
    fn from(error: anyhow::Error) -> Self {
        if is_interrupted() { Self::Interrupted } else { Self::Failed(format!("{error:#}")) }
    }
}

/// The part of a round that runs on one machine.
pub struct Visit {
    pub machine: usize,
    /// The index of the round, among those that were routed together.
    pub round: usize,
    /// The round's plan, with only the variants that run on this machine.
    pub part: RoundPlan,
}

/// The machines of an experiment. The defaults are those of a single machine that is always there.
pub trait Host {
    /// The time since the host was started.
    fn elapsed(&self) -> Duration;

    /// Splits `rounds`, which are about to run, by machine. The visits to one machine are next to each other.
    fn route(&mut self, rounds: &[RoundPlan]) -> Vec<Visit> {
        rounds.iter().enumerate().map(|(round, plan)| Visit { machine: 0, round, part: plan.clone() }).collect()
    }

    /// Makes a visit's machine ready, and boots it if need be. Returns the variants that are cold there: those that
    /// have not run since a worker was started on another machine or in a guest.
    fn arrive(&mut self, _visit: &Visit, _deadline: Option<Duration>) -> Result<Vec<usize>, Halt> {
        Ok(Vec::new())
    }

    /// Runs a round on a machine that is ready, giving up on it when [`Self::elapsed`] reaches `deadline`.
    fn round(&mut self, machine: usize, plan: RoundPlan, deadline: Option<Duration>) -> Result<Outcome, Halt>;

    /// If `halt` concerns only the variants on `machine`, as a guest's crash does, returns why they are invalid.
    fn survive(&mut self, _machine: usize, halt: Halt) -> Result<String, Halt> {
        Err(halt)
    }

    /// Whether each sample needs a boot. One boot should then serve a round of every point.
    fn boots(&self) -> bool {
        false
    }

    /// Leaves it to the owner of `boots` to boot machines back, after a series of experiments.
    fn share_boots(&mut self, _boots: &Boots) {}

    /// Boots the machines that it rebooted back as they were found. Returns a fact for each where that failed.
    fn restore(&mut self) -> Facts {
        Facts::new()
    }
}

//! Where trials run. A host is only a way to start a worker, which is abperf itself, and talk to it.

mod boots;
mod connection;
pub mod guest;
mod machine;
mod machines;
mod place;
mod reboot;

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

pub trait Host {
    /// The time since the host was started.
    fn elapsed(&self) -> Duration;

    /// Runs a round, giving up on it when [`Self::elapsed`] reaches `deadline`.
    fn round(&mut self, plan: RoundPlan, deadline: Option<Duration>) -> Result<Outcome, Halt>;

    /// Whether each sample needs a boot. One boot should then serve a round of every point.
    fn boots(&self) -> bool {
        false
    }

    /// Runs a round of each of several points, with one boot for each variant.
    fn block(&mut self, plans: &[RoundPlan], deadline: Option<Duration>) -> Result<Vec<Outcome>, Halt> {
        plans.iter().map(|plan| self.round(plan.clone(), deadline)).collect()
    }

    /// Leaves it to the owner of `boots` to boot machines back, after a series of experiments.
    fn share_boots(&mut self, _boots: &Boots) {}

    /// Boots the machines that it rebooted back as they were found. Returns a fact for each where that failed.
    fn restore(&mut self) -> Facts {
        Facts::new()
    }
}

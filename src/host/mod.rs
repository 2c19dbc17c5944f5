//! Where trials run. A host is only a way to start a worker, which is abperf itself, and talk to it.

mod connection;

use std::time::Duration;

pub use connection::Connection;

use crate::protocol::{Outcome, RoundPlan};

/// The hidden command that starts a guardian, which starts the worker.
pub const GUARDIAN_ROLE: &str = "__guardian";

/// Why a round gave no outcome. The host runs nothing after it.
#[derive(Clone, Debug, PartialEq)]
pub enum Halt {
    Interrupted,
    OutOfTime,
    Failed(String),
}

pub trait Host {
    /// The time since the host was started.
    fn elapsed(&self) -> Duration;

    /// Runs a round, giving up on it when [`Self::elapsed`] reaches `deadline`.
    fn round(&mut self, plan: RoundPlan, deadline: Option<Duration>) -> Result<Outcome, Halt>;
}

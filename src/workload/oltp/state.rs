//! The part of a trial that changes as its tests run, which its lanes share.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::client::EventCounts;
use super::costs::CostReading;
use super::generator::Pace;
use crate::database::Connection;
use crate::record::Counters;

pub struct OltpState {
    /// The connection for everything but the measured statements.
    pub admin: Box<dyn Connection>,
    /// The clients' connections, while no lane has them.
    pub spare: Vec<Box<dyn Connection>>,
    pub proofs: Vec<String>,
    /// What the events of the present test have come to.
    pub counts: EventCounts,
    pub paces: Vec<Pace>,
    /// The costs are read at the start of the test, and at the start and the end of its measured part.
    pub readings: Vec<CostReading>,
    pub is_sliced: bool,
    /// Whether the measured part of the test was whole cycles of deferred work, if it has any that is followed.
    pub has_whole_cycles: Option<bool>,
    /// The server's counters at the start of the test.
    pub status: Counters,
}

pub struct SharedState(Mutex<OltpState>);

impl SharedState {
    pub fn new(state: OltpState) -> Self {
        Self(Mutex::new(state))
    }

    pub fn lock(&self) -> MutexGuard<'_, OltpState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

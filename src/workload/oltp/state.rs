//! The part of a trial that changes as its tests run, which its lanes share.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::client::EventCounts;
use super::costs::CostReading;
use super::generator::Pace;
use crate::database::Connection;
use crate::record::Counters;

pub struct OltpState {
    /// For everything but the measured statements.
    pub admin: Box<dyn Connection>,
    pub spare: Vec<Box<dyn Connection>>,
    pub proofs: Vec<String>,
    /// Of the test in hand.
    pub counts: EventCounts,
    pub paces: Vec<Pace>,
    /// At the start of the test, at the start of its measured part, and at the end of that.
    pub readings: Vec<CostReading>,
    pub is_sliced: bool,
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

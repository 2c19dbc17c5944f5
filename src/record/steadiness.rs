//! Whether a trial that wrote was measured in its steady state.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Steadiness {
    /// The system says so, and `proof` says how: it went through whole cycles, or this load cannot reach its limits.
    Proved {
        proof: String,
        /// The time on the trial's timeline at which a cycle ended, about halfway through the measured part.
        halfway: Option<f64>,
    },
    /// Work that the system puts off had not yet been through a whole cycle.
    Pending(Pending),
    /// Nothing is known to be put off, so only the shape of the timeline can tell.
    ByShape {
        /// The bytes that the device took during the trial, where there is a device.
        bytes_written: Option<f64>,
    },
}

impl Steadiness {
    pub fn proved(proof: impl Into<String>) -> Self {
        Self::Proved { proof: proof.into(), halfway: None }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pending {
    /// What has not yet happened, as a noun: `a wrap of the 1 GiB redo log`.
    pub event: String,
    /// The seconds of this load that one cycle would take.
    pub cycle: Option<f64>,
    /// The most that the work which was put off is expected to cost. It is absent if that could not be measured.
    pub worst_case: Option<WorstCase>,
    /// The most seconds of the measured part that may have gone on work which comes only early in a cycle.
    pub early_work: f64,
    /// Whether the cycle was due to end, and did not. `cycle` is then only how long it had lasted.
    pub is_overdue: bool,
}

/// Deferred work as if it were done all at once: everything stops for `stall` seconds after `every` seconds of load.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorstCase {
    pub stall: f64,
    pub every: f64,
}

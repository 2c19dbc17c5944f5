//! What the worker and a trial's processes say to each other.

use std::ffi::OsString;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::plan::Keys;
use crate::protocol::{Load, Sustain};
use crate::record::{Counters, Latency, Timeline};
use crate::workload::{Clock, Findings, LaneTally, TurnOrder};

/// The hidden command that starts a process of a trial.
pub const TRIAL_ROLE: &str = "__trial";

/// The first message to a process of a trial, with all that it needs to know.
#[derive(Clone, Serialize, Deserialize)]
pub struct TrialSpec {
    pub workload: String,
    pub keys: Keys,
    pub destroy: Vec<String>,
    pub dir: OsString,
    pub elsewhere: Vec<(PathBuf, PathBuf)>,
    pub template: Option<OsString>,
    pub load: Load,
    pub shared_file: OsString,
    pub sustain: Option<Sustain>,
    /// With `sustain`, a file in memory for the counter by which the first process stops the lanes of all.
    pub stop_file: Option<OsString>,
    pub process: usize,
    pub seed: u64,
    pub clock: Clock,
    pub environment: Vec<(String, String)>,
    pub inspect: bool,
    pub listen: bool,
    pub lists: bool,
    pub is_profiled: bool,
    pub leaves_server: bool,
    pub runs_commands: bool,
    pub counts_hardware: bool,
}

#[derive(Serialize, Deserialize)]
pub enum TrialOrder {
    Load,
    Prepare,
    /// Starts a phase's lanes. The trial's lanes take `cpus` in order, if they are pinned.
    Begin {
        phase: String,
        cpus: Vec<usize>,
        pinned: bool,
    },
    Count,
    Mark,
    Turn(TurnOrder),
    Flush,
    End,
}

#[derive(Serialize, Deserialize)]
pub enum TrialAnswer {
    /// The process is still loading or preparing, and is making progress.
    Busy,
    Done,
    /// The lanes are ready, and the phase has work that is put off or has none.
    Begun {
        has_gauges: bool,
    },
    Counted {
        counters: Counters,
        server: Option<i32>,
    },
    Turned(Vec<LaneTally>),
    /// The seconds that the flush took, if there was anything to flush.
    Flushed(Option<f64>),
    Ended {
        lanes: Vec<LaneResult>,
        found: Box<Findings>,
        verified: Result<Vec<String>, String>,
    },
    Failed(String),
}

#[derive(Serialize, Deserialize)]
pub struct LaneResult {
    pub latencies: Vec<(String, Latency)>,
    pub timeline: Timeline,
    pub findings: Findings,
}

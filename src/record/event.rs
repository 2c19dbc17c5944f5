//! The things that happen in an experiment, each saved as it happens.

use serde::{Deserialize, Serialize};

use super::Latency;
use crate::units::Metric;

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Round(Round),
    /// The point's rounds so far become pilots, and it starts again.
    Restart {
        point: usize,
    },
    /// Something that a reader of this point's results should know.
    Note {
        point: usize,
        text: String,
    },
    End(Ending),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Finished,
    OutOfTime,
    Interrupted,
    Failed(String),
}

/// Why a round ran. Only verdict rounds are samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Purpose {
    Pilot,
    Verdict,
}

/// One trial of every variant at one point.
#[derive(Clone, Debug, PartialEq)]
pub struct Round {
    /// Its place among all the rounds of the experiment.
    pub number: u32,
    pub point: usize,
    pub purpose: Purpose,
    pub sliced: bool,
    /// Wall time, preparation included.
    pub seconds: f64,
    /// In the order that they started.
    pub trials: Vec<Trial>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub variant: usize,
    pub host: String,
    pub boot: String,
    /// Seconds since the Unix epoch.
    pub started: f64,
    /// Why the trial cannot be trusted.
    pub invalid: Option<String>,
    /// The phases that it got through, in the plan's order.
    pub phases: Vec<Measured>,
}

/// One phase of one trial.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measured {
    /// The time measured.
    pub seconds: f64,
    /// Whether it wrote to a device.
    pub wrote: bool,
    pub values: Vec<(Metric, f64)>,
    pub latencies: Vec<(String, Latency)>,
}

impl Measured {
    pub fn value(&self, metric: &Metric) -> Option<f64> {
        self.values.iter().find(|(own, _)| own == metric).map(|(_, value)| *value)
    }
}

//! The things that happen in an experiment, each saved as it happens.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Latency, Profile, Steadiness, Timeline};
use crate::plan::{Phase, Plan, Secrets};
use crate::units::{Metric, PrintedNumber, Role};

/// The things that are true of a machine, by name.
pub type Facts = BTreeMap<String, String>;
/// Where a trial's facts differ from the machine's at the start. A fact that has gone has no value.
pub type OwnFacts = BTreeMap<String, Option<String>>;

/// How far each counter went in a trial's measured work. `observe::counter` says what the names mean, apart from those
/// of a [`PrintedNumber`].
pub type Counters = BTreeMap<String, f64>;

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// The machine's facts before anything was changed.
    Facts(Facts),
    /// How the runner chose to measure a point, in its own words, so that it can resume in the same way.
    Schedule {
        point: usize,
        schedule: String,
    },
    /// Something that was shown to hold in a variant's trials.
    Proof {
        point: usize,
        variant: usize,
        text: String,
    },
    /// A command turned out to run a known tool, whose results are the point's cells.
    Phases {
        point: usize,
        phases: Vec<Phase>,
    },
    /// The experiment goes on, under a new margin and limits.
    Resume(Box<Plan>),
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

#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    Finished,
    OutOfTime,
    Interrupted,
    Failed(String),
}

/// Why a round ran. Only verdict rounds are samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    Pilot,
    Verdict,
    Profile,
}

/// One trial of every variant at one point.
#[derive(Clone, Debug, PartialEq)]
pub struct Round {
    /// The round's place among all the rounds of the experiment.
    pub number: u32,
    pub point: usize,
    pub purpose: Purpose,
    pub sliced: bool,
    /// The round's wall time, preparation included.
    pub seconds: f64,
    pub noise: Noise,
    /// The trials, in the order in which they started.
    pub trials: Vec<Trial>,
}

/// What else the machine was doing during a round. A measure is absent if the kernel does not give it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Noise {
    /// How many CPUs other processes kept busy.
    pub neighbours: Option<f64>,
    /// The share of the CPUs' time that the hypervisor gave to other guests.
    pub steal: Option<f64>,
    /// The share of the time that some task waited for a CPU, for I/O and for memory. The trials'
    /// own tasks count.
    pub pressure: [Option<f64>; 3],
    pub disturbed: bool,
}

/// A line of the kernel's log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    /// Whether the message came while the settings were being applied, and not during or after the trial.
    pub in_setup: bool,
    /// The kernel's level, from 0 for an emergency to 7 for debugging.
    pub level: u8,
    pub text: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub variant: usize,
    pub host: String,
    pub boot: String,
    /// When the trial started, in seconds since the Unix epoch.
    pub started: f64,
    /// Why the trial cannot be trusted.
    pub invalid: Option<String>,
    /// The trial's facts, if they were taken and are either the variant's first or different from the last.
    pub facts: Option<OwnFacts>,
    pub messages: Vec<Message>,
    /// What a known tool printed. The results file keeps this text, but abperf does not read it back.
    pub output: Option<String>,
    /// The phases that the trial got through, in the plan's order.
    pub phases: Vec<Measured>,
}

/// One phase of one trial.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measured {
    /// A tool's name for the phase, which serves only to find the phase in the plan.
    pub name: String,
    /// The time that was measured.
    pub seconds: f64,
    /// Whether the phase wrote to a device.
    pub wrote: bool,
    pub values: Vec<(Metric, f64)>,
    pub latencies: Vec<(String, Latency)>,
    pub counters: Counters,
    pub profile: Option<Profile>,
    pub timeline: Option<Timeline>,
    /// Absent unless the phase wrote, and was to be judged on its sustained rate.
    pub steadiness: Option<Steadiness>,
}

impl Trial {
    pub fn scrub(&mut self, secrets: &Secrets) {
        self.invalid = self.invalid.as_deref().map(|reason| secrets.scrub_error(reason));
        self.output = self.output.as_deref().map(|output| secrets.scrub_output(output));
        self.phases.iter_mut().for_each(|measured| measured.scrub(secrets));
        self.messages.iter_mut().for_each(|message| message.text = secrets.scrub(&message.text));
        let scrub = |(name, value): (String, Option<String>)| {
            (secrets.scrub(&name), value.map(|value| secrets.scrub_value(&name, &value)))
        };
        self.facts = self.facts.take().map(|facts| facts.into_iter().map(scrub).collect());
    }
}

impl Measured {
    /// The counter that says how many results the other counters and the profile cover, if they cover several. The
    /// first of those results then holds them.
    pub const RESULTS: &str = "results";

    fn scrub(&mut self, secrets: &Secrets) {
        self.name = secrets.scrub_phase(&self.name);
        let scrub = |(name, value): (String, f64)| match PrintedNumber::from_counter(&name) {
            Some(printed) => Some((printed.scrubbed(|text| secrets.scrub_output(text))?, value)),
            None => Some((name, value)),
        };
        self.counters = std::mem::take(&mut self.counters).into_iter().filter_map(scrub).collect();
    }

    pub fn value(&self, metric: &Metric) -> Option<f64> {
        self.values.iter().find(|(own, _)| own == metric).map(|(_, value)| *value)
    }

    /// The value of the metric that plays `role`.
    pub fn value_as(&self, role: &Role) -> Option<f64> {
        self.values.iter().find(|(metric, _)| metric.has_role(role)).map(|(_, value)| *value)
    }
}

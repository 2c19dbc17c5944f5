//! What the runner and a worker say to each other, over any byte stream.

mod frame;
mod lease;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use frame::{PING, expect_greeting, greet, receive, send};
pub use lease::Leased;

use crate::plan::Point;
use crate::record::{Facts, Noise, Purpose, Trial};

/// How often a worker says that it is alive.
pub const HEARTBEAT: Duration = Duration::from_secs(2);

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Checks that the machine can run these points, and changes nothing.
    Survey {
        points: Vec<Point>,
        destroy: Vec<String>,
        /// The files that the points' keys name, for a worker on another machine.
        files: Vec<(String, Vec<u8>)>,
    },
    /// Takes the machine's facts. Each trial's own facts are then given as differences from these.
    Facts,
    Round(RoundPlan),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Alive,
    Surveyed(Vec<Traits>),
    Facts(Facts),
    Round(Box<Outcome>),
    /// The request could not be carried out.
    Failed(String),
}

/// What the runner must know of a point, on the worker's machine, to schedule it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Traits {
    /// Why slices could mislead, so that they are used only on request.
    pub unsafe_to_slice: Option<String>,
    /// Why the variants cannot take turns at all.
    pub cannot_slice: Option<String>,
    /// Whether a trial writes to a device.
    pub writes: bool,
    /// Whether a trial's writes wait in the page cache for a final sync.
    pub syncs_at_end: bool,
    /// Whether the system under the workload says how much work it has put off.
    pub has_gauges: bool,
    pub data: CachedData,
    /// Whether a trial runs on several CPUs at once.
    pub parallel: bool,
    pub kind: TrialKind,
    pub parts: Parts,
    /// Whether the user insists that a command's own results are taken, in place of its wall time.
    pub must_report: bool,
    /// A rate is to be found that keeps this share of the server's CPUs busy.
    pub server_share: Option<f64>,
    /// How long a trial should be, where the usual is too short.
    pub trial: Option<Duration>,
    /// How much longer than usual a step may take before it has hung.
    pub patience: Duration,
    /// Whether a setting can be proved only by inspecting a command.
    pub needs_inspection: bool,
    /// The kinds of profile that the worker's machine allows.
    pub profile_kinds: Vec<ProfileKind>,
    pub notes: Vec<String>,
}

impl Traits {
    /// Combines two variants' traits, keeping the more demanding in each respect.
    pub fn with(self, other: Self) -> Self {
        Self {
            unsafe_to_slice: self.unsafe_to_slice.or(other.unsafe_to_slice),
            cannot_slice: self.cannot_slice.or(other.cannot_slice),
            writes: self.writes || other.writes,
            syncs_at_end: self.syncs_at_end || other.syncs_at_end,
            has_gauges: self.has_gauges || other.has_gauges,
            data: self.data,
            parallel: self.parallel || other.parallel,
            must_report: self.must_report || other.must_report,
            kind: self.kind.max(other.kind),
            parts: if other.parts == Parts::Whole { Parts::Whole } else { self.parts },
            server_share: self.server_share.or(other.server_share),
            trial: self.trial.max(other.trial),
            patience: self.patience.max(other.patience),
            needs_inspection: self.needs_inspection || other.needs_inspection,
            profile_kinds: self
                .profile_kinds
                .into_iter()
                .filter(|profile_kind| other.profile_kinds.contains(profile_kind))
                .collect(),
            notes: [self.notes, other.notes].concat(),
        }
    }
}

/// Whether a point's work has parts that can be run one by one, as a harness has benchmarks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Parts {
    #[default]
    Whole,
    /// A round can list the parts, each of which is then a value for `key`. A trial of one should last `length`.
    Listed { key: String, length: Duration },
    /// The point is one part. The points with the same description of their whole share one time limit, and those with
    /// the same `program` too run the same code.
    OneOf { whole: String, program: String },
}

impl Parts {
    pub fn whole(&self) -> Option<&str> {
        if let Self::OneOf { whole, .. } = self { Some(whole) } else { None }
    }
}

/// What one trial of a workload is. If a point's variants differ in kind, it is scheduled for the one that
/// comes later in this list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum TrialKind {
    /// abperf's own threads work for a length of time.
    #[default]
    Timed,
    /// abperf's threads are a server's clients for a length of time. The trial starts that server, and the variant's
    /// settings are for it.
    Served,
    /// abperf's own threads make one pass over a fixed amount of work.
    FixedWork,
    /// A command runs a number of times.
    Runs {
        /// Whether a run may use up what was prepared for its trial, so that a trial is exactly one run.
        is_single: bool,
        /// Whether the command's output may turn out to be a known tool's.
        may_report: bool,
    },
    /// A known tool runs once, and times itself.
    Tool,
}

impl TrialKind {
    pub fn is_timed(self) -> bool {
        matches!(self, Self::Timed | Self::Served)
    }

    pub fn runs_command(self) -> bool {
        matches!(self, Self::Runs { .. } | Self::Tool)
    }

    /// Whether the work is another program's, and not that of abperf's own process.
    pub fn delegates(self) -> bool {
        self.runs_command() || self == Self::Served
    }

    /// Whether a trial may repeat its work, to warm up or to fill its length.
    pub fn repeats(self) -> bool {
        self.is_timed() || matches!(self, Self::Runs { is_single: false, .. })
    }

    pub fn may_report(self) -> bool {
        matches!(self, Self::Runs { may_report: true, .. })
    }
}

/// What a profile round records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ProfileKind {
    Stacks,
    Observers,
}

/// What a point's trials keep in the CPU's caches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum CachedData {
    #[default]
    None,
    /// Every variant uses the same files, or its own copy of like data.
    Shared,
    Own,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RoundPlan {
    /// An index into the surveyed points.
    pub point: usize,
    pub purpose: Purpose,
    /// The variants, in the order that they start.
    pub order: Vec<usize>,
    pub method: Method,
    /// Whether to hold a command's programs at their exit and look at them, which takes time.
    pub inspect: bool,
    /// Whether to keep a command's output and look for a tool's results in it, which takes time too.
    pub listen: bool,
    /// Whether each trial only lists the parts of its work, which can be run one by one.
    pub lists: bool,
    /// Which of their layouts the variants' builds run in.
    pub layout: usize,
    pub profile_kind: Option<ProfileKind>,
    pub load: Load,
    pub timeout: Duration,
    pub seed: u64,
}

/// The rate of events for a round, which the plan may leave to be found.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Load {
    Planned,
    /// The round tries this rate and need not reach it. Without a rate it runs flat out.
    Seeking(Option<f64>),
    Found(f64),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Method {
    /// The trials run one after another.
    Whole { warmup: Duration, limit: Limit, sustain: Option<Sustain> },
    /// All trials start, and take these turns in each phase. Counted work repeats the list until it is done.
    Sliced { turns: Vec<Turn> },
}

/// The lengths of a phase whose system puts work off. They take the place of the warm-up and the limit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sustain {
    /// The load first runs as it will be measured, from a fresh start, for this long.
    pub burst: Duration,
    /// Ageing goes on for this long after the burst and the first cycle, unless a cycle takes twice as long.
    pub settle: Duration,
    /// The measured part lasts at least this long, and then goes on to the end of a cycle.
    pub least: Duration,
    /// Neither the ageing after the burst nor the measured part lasts longer than this.
    pub most: Duration,
}

impl Method {
    pub fn sustain(&self) -> Option<Sustain> {
        match self {
            Self::Whole { sustain, .. } => *sustain,
            Self::Sliced { .. } => None,
        }
    }
}

/// When a stretch of measured work ends.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Limit {
    /// The work ends with the first operation after this long. Nothing is measured if the time is zero.
    Time(Duration),
    /// The work ends after this many runs.
    Runs(u32),
    /// The work ends after `runs` runs in all, but the run in hand is paused after `time`.
    Paused { time: Duration, runs: u32 },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub variant: usize,
    /// The turn first works for this long without measuring.
    pub head: Duration,
    pub limit: Limit,
}

/// Work done, and the time that it took.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub operations: u64,
    pub seconds: f64,
}

impl Tally {
    pub fn rate(&self) -> Option<f64> {
        (self.operations > 0 && self.seconds > 0.0).then(|| self.operations as f64 / self.seconds)
    }
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.operations += other.operations;
        self.seconds += other.seconds;
    }
}

/// This prefix starts the names of the facts that come from a tool's output.
pub const TOOL_FACT: &str = "tool.";

/// What is known of a tool's results in one trial, besides their values.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ToolReport {
    pub tool: String,
    /// For each phase, whether it was held to a fixed rate.
    pub paced: Vec<bool>,
    /// Whether the tool says that it measured for longer than the command ran.
    pub is_too_long: bool,
    /// Two reports have the same digest if the tool printed the same values.
    pub digest: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    /// The trials, in the order that they started.
    pub trials: Vec<Trial>,
    /// For each phase of a sliced round, what each of its turns did.
    pub turns: Vec<Vec<Tally>>,
    /// The wall time of those turns, with their heads and the waits between them.
    pub turns_seconds: f64,
    pub noise: Noise,
    /// What was shown to hold, and for which variant.
    pub proofs: Vec<(usize, String)>,
    pub notes: Vec<String>,
    /// The report of each variant whose command printed a tool's results.
    pub reports: BTreeMap<usize, ToolReport>,
    /// The parts that each variant listed.
    pub parts: BTreeMap<usize, Vec<String>>,
}

impl Outcome {
    /// Keeps the worse of the two noises, in each respect.
    fn add_noise(&mut self, more: Noise) {
        let own = self.noise;
        let worse = |own: Option<f64>, more: Option<f64>| own.into_iter().chain(more).reduce(f64::max);
        self.noise = Noise {
            neighbours: worse(own.neighbours, more.neighbours),
            steal: worse(own.steal, more.steal),
            pressure: std::array::from_fn(|kind| worse(own.pressure[kind], more.pressure[kind])),
            disturbed: own.disturbed || more.disturbed,
        };
    }

    /// Adds the noise of the machine under a guest. That machine's processes are neighbours, as well as the guest's.
    pub fn add_host_noise(&mut self, host: Noise) {
        let neighbours = self.noise.neighbours.into_iter().chain(host.neighbours).reduce(|own, more| own + more);
        self.add_noise(Noise { neighbours, ..host });
    }

    /// Adds the part of the round that ran in another place.
    pub fn add(&mut self, other: Self) {
        self.add_noise(other.noise);
        self.trials.extend(other.trials);
        self.turns.extend(other.turns);
        self.turns_seconds += other.turns_seconds;
        self.proofs.extend(other.proofs);
        self.notes.extend(other.notes);
        self.reports.extend(other.reports);
        self.parts.extend(other.parts);
    }
}

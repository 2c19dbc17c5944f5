//! What an experiment measured: the events that are saved, and the samples that they add up to.

mod event;
mod latency;
mod names;
mod profile;
mod steadiness;
mod store;
mod timeline;

use std::collections::BTreeMap;

use anyhow::{Context, Result};

pub use event::{Counters, Ending, Event, Facts, Measured, Message, Noise, OwnFacts, Purpose, Round, Trial};
pub use latency::Latency;
pub use profile::{Profile, Stack, State};
pub use steadiness::{Pending, Steadiness, WorstCase};
pub use store::Store;
pub use timeline::{Mark, Slot, Timeline};

use crate::plan::Plan;
use crate::units::{Metric, Role};

/// What an experiment has measured so far. Histograms are merged as they come, so a record grows by only a few numbers
/// for each trial.
#[derive(Clone, Debug)]
pub struct Record {
    pub plan: Plan,
    /// The machine's facts before anything was changed.
    pub facts: Facts,
    /// The number of the last round, and the wall time of all rounds together.
    pub last_round: u32,
    pub seconds: f64,
    /// What was measured at each point of the plan, in the plan's order.
    pub points: Vec<PointRecord>,
    /// The ending is absent while the experiment runs, and if it was killed.
    pub ending: Option<Ending>,
    /// What a reader should know of the files that imported results came from.
    pub remarks: Vec<(Remark, String)>,
    /// Whether the first rounds showed that the plan names a metric that no cell has. Nothing more is then run.
    pub has_wrong_name: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remark {
    /// A run that is invalid, and is in no ratio.
    Excluded,
    Unreadable,
    /// A cell that some side lacks.
    OneSide,
    Note,
}

#[derive(Clone, Debug, Default)]
pub struct PointRecord {
    /// How many rounds count towards the verdict.
    pub rounds: u32,
    /// The wall time of the rounds that count, preparation included.
    pub seconds: f64,
    pub profile_seconds: f64,
    pub sliced: bool,
    pub schedule: Option<String>,
    /// The number and the noise of each round that counts.
    pub noise: Vec<(u32, Noise)>,
    pub notes: Vec<String>,
    pub variants: Vec<VariantRecord>,
}

#[derive(Clone, Debug, Default)]
pub struct VariantRecord {
    /// Why the variant's trials were invalid, with each reason given once.
    pub faults: Vec<String>,
    pub proofs: Vec<String>,
    /// The variant's facts when they were first taken.
    pub facts: Option<OwnFacts>,
    /// The facts that later had another value, with the latest such value.
    pub changed: OwnFacts,
    /// What the kernel logged, each kind of message once, with how often it came.
    pub messages: Vec<(Message, u32)>,
    /// For each phase, the valid trials of verdict rounds.
    pub counted: Vec<Samples>,
    /// For each phase, the pilots and the invalid trials. A report shows them only if no trial counts.
    pub uncounted: Vec<Samples>,
    /// For imported results, the parameters that differ between the sides and change the work itself.
    pub amounts: BTreeMap<String, String>,
    /// The variant's profile in each profile round, for each phase that was profiled.
    pub profiles: BTreeMap<usize, Vec<Profile>>,
}

/// The trials of one variant in one cell.
#[derive(Clone, Debug, Default)]
pub struct Samples {
    pub trials: u32,
    /// How many of the trials wrote to a device.
    pub writing: u32,
    /// The time that was measured, over all the trials.
    pub seconds: f64,
    pub series: Vec<Series>,
    /// Every operation's latency, by kind.
    pub latencies: Vec<(String, Latency)>,
    /// Each counter's value in each round, in order.
    pub counters: BTreeMap<String, Vec<(u32, f64)>>,
    /// The timeline of each trial that has one, with its round.
    pub timelines: Vec<(u32, Timeline)>,
    /// How steady each trial was that tried to be, with its round.
    pub steadiness: Vec<(u32, Steadiness)>,
}

/// One metric's value in each round.
#[derive(Clone, Debug)]
pub struct Series {
    pub metric: Metric,
    pub values: BTreeMap<u32, f64>,
}

impl Record {
    pub fn new(plan: Plan) -> Self {
        let points = plan.points.iter().map(|planned| {
            let mut point =
                PointRecord { variants: vec![VariantRecord::default(); plan.variants.len()], ..Default::default() };
            point.clear(planned.phases.len());
            point
        });
        let points = points.collect();
        Self {
            plan,
            facts: Facts::new(),
            last_round: 0,
            seconds: 0.0,
            points,
            ending: None,
            remarks: Vec::new(),
            has_wrong_name: false,
        }
    }

    /// The variant that `candidate` is compared with at a point: the first, or in a chain the one before. A chain
    /// passes over those that are invalid there or, among imported results, absent.
    pub fn baseline_of(&self, point: usize, candidate: usize) -> usize {
        if !self.plan.chain {
            return 0;
        }
        let is_usable = |variant: &usize| {
            let own = &self.points[point].variants[*variant];
            own.faults.is_empty() && (!self.plan.is_imported() || own.counted.iter().any(|samples| samples.trials > 0))
        };
        (0..candidate).rev().find(is_usable).unwrap_or(candidate.saturating_sub(1))
    }

    /// The variants still worth running at a point: the valid ones, while they have something to be compared with.
    pub fn live_variants(&self, point: usize) -> Vec<usize> {
        if self.has_wrong_name {
            return Vec::new();
        }
        let variants = &self.points[point].variants;
        let valid: Vec<usize> = (0..variants.len()).filter(|variant| variants[*variant].faults.is_empty()).collect();
        let has_pair = valid.len() > 1 && self.baseline_of(point, valid[1]) == valid[0];
        if has_pair || variants.len() == 1 { valid } else { Vec::new() }
    }

    /// Makes the variant called `name` the first, and compares all the others with it.
    pub fn choose_baseline(&mut self, name: &str) -> Result<()> {
        let names: Vec<&str> = self.plan.variants.iter().map(|variant| variant.name.as_str()).collect();
        let exact = names.iter().position(|own| *own == name);
        let alike = names.iter().position(|own| own.eq_ignore_ascii_case(name.trim_end_matches('/')));
        let place = exact.or(alike).with_context(|| format!("the variants are {}", names.join(", ")))?;
        self.plan.chain = false;
        self.plan.variants[..=place].rotate_right(1);
        self.plan.points.iter_mut().for_each(|point| point.keys[..=place].rotate_right(1));
        self.points.iter_mut().for_each(|point| point.variants[..=place].rotate_right(1));
        Ok(())
    }

    pub fn apply(&mut self, event: &Event) {
        match event {
            Event::Facts(facts) => self.facts.clone_from(facts),
            Event::Schedule { point, schedule } => self.points[*point].schedule = Some(schedule.clone()),
            Event::Proof { point, variant, text } => self.points[*point].variants[*variant].proofs.push(text.clone()),
            Event::Phases { point, phases } => {
                self.plan.points[*point].phases.clone_from(phases);
                self.points[*point].clear(phases.len());
            }
            Event::Resume(plan) => (self.plan, self.ending) = (Plan::clone(plan), None),
            Event::Round(round) => {
                self.last_round = round.number;
                self.seconds += round.seconds;
                self.points[round.point].add(round, &self.facts);
                if self.points[round.point].rounds <= 1 {
                    self.has_wrong_name = self.find_wrong_name();
                }
            }
            Event::Restart { point } => self.points[*point].restart(),
            Event::Note { point, text } => self.points[*point].notes.push(text.clone()),
            Event::End(ending) => self.ending = Some(ending.clone()),
        }
    }
}

impl PointRecord {
    fn clear(&mut self, phases: usize) {
        for variant in &mut self.variants {
            variant.counted = vec![Samples::default(); phases];
            variant.uncounted = vec![Samples::default(); phases];
        }
    }

    fn add(&mut self, round: &Round, machine: &Facts) {
        let decides = round.purpose == Purpose::Verdict;
        if round.purpose == Purpose::Profile {
            self.profile_seconds += round.seconds;
        } else if decides {
            self.rounds += 1;
            self.seconds += round.seconds;
            self.sliced = round.sliced;
            self.noise.push((round.number, round.noise));
        }
        for trial in &round.trials {
            let variant = &mut self.variants[trial.variant];
            if round.purpose == Purpose::Profile {
                let taken =
                    trial.phases.iter().enumerate().filter_map(|(phase, own)| Some((phase, own.profile.as_ref()?)));
                taken
                    .filter(|_| trial.invalid.is_none())
                    .for_each(|(phase, own)| variant.profiles.entry(phase).or_default().push(own.clone()));
                continue;
            }
            if let Some(fault) = trial.invalid.as_ref().filter(|fault| !variant.faults.contains(fault)) {
                variant.faults.push(fault.clone());
            }
            variant.add_surroundings(trial, machine);
            let samples =
                if decides && trial.invalid.is_none() { &mut variant.counted } else { &mut variant.uncounted };
            samples.iter_mut().zip(&trial.phases).for_each(|(samples, measured)| samples.add(round.number, measured));
        }
    }

    fn restart(&mut self) {
        self.rounds = 0;
        self.seconds = 0.0;
        self.sliced = false;
        self.noise.clear();
        self.variants.iter_mut().for_each(|variant| variant.counted.fill(Samples::default()));
    }
}

/// The value of one fact under a variant.
pub fn fact<'a>(machine: &'a Facts, own: &'a OwnFacts, name: &str) -> Option<&'a str> {
    own.get(name).map_or(machine.get(name), Option::as_ref).map(String::as_str)
}

/// The facts whose values are not the same in `before` and `after`, with their values after.
pub fn changes(machine: &Facts, before: &OwnFacts, after: &OwnFacts) -> OwnFacts {
    let changed =
        before.keys().chain(after.keys()).filter(|name| fact(machine, before, name) != fact(machine, after, name));
    changed.map(|name| (name.clone(), fact(machine, after, name).map(str::to_owned))).collect()
}

impl Message {
    /// The text without its numbers and ids, which tell one trial's message from the next one's.
    pub fn kind(&self) -> Vec<&str> {
        self.text.split_whitespace().filter(|word| !word.contains(|c: char| c.is_ascii_digit())).collect()
    }
}

impl VariantRecord {
    /// This limit keeps a flood of messages from filling the memory. The results file still has every message.
    const MOST_KINDS_OF_MESSAGE: usize = 100;

    fn add_surroundings(&mut self, trial: &Trial, machine: &Facts) {
        if let Some(facts) = &trial.facts {
            self.changed.extend(changes(machine, self.facts.get_or_insert_with(|| facts.clone()), facts));
        }
        for message in &trial.messages {
            let known = self.messages.iter().position(|(known, _)| known.kind() == message.kind());
            match known {
                Some(index) => self.messages[index].1 += 1,
                None if self.messages.len() < Self::MOST_KINDS_OF_MESSAGE => self.messages.push((message.clone(), 1)),
                None => {}
            }
        }
    }
}

impl Samples {
    pub fn add(&mut self, round: u32, measured: &Measured) {
        self.trials += 1;
        self.writing += u32::from(measured.wrote);
        self.seconds += measured.seconds;
        for (metric, value) in &measured.values {
            match self.series.iter_mut().find(|series| series.metric == *metric) {
                Some(series) => drop(series.values.insert(round, *value)),
                None => self.series.push(Series { metric: metric.clone(), values: [(round, *value)].into() }),
            }
        }
        self.timelines.extend(measured.timeline.clone().map(|timeline| (round, timeline)));
        self.steadiness.extend(measured.steadiness.clone().map(|steadiness| (round, steadiness)));
        Latency::merge_by_kind(&mut self.latencies, &measured.latencies);
        measured
            .counters
            .iter()
            .for_each(|(name, value)| self.counters.entry(name.clone()).or_default().push((round, *value)));
    }

    /// Whether most trials wrote. One is not enough, since nearly any command now and then updates an access time.
    pub fn mostly_wrote(&self) -> bool {
        self.writing * 2 > self.trials
    }

    pub fn series(&self, metric: &Metric) -> Option<&Series> {
        self.series.iter().find(|series| series.metric == *metric)
    }

    /// The series of the metric that plays `role`.
    pub fn series_as(&self, role: &Role) -> Option<&Series> {
        self.series.iter().find(|series| series.metric.has_role(role))
    }
}

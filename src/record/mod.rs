//! What an experiment measured: the events that are saved, and the samples that they add up to.

mod event;
mod latency;
mod store;

use std::collections::BTreeMap;

pub use event::{Ending, Event, Measured, Purpose, Round, Trial};
pub use latency::Latency;
pub use store::Store;

use crate::plan::Plan;
use crate::units::Metric;

/// An experiment so far. It grows by a few numbers a trial; histograms are merged as they come.
#[derive(Clone, Debug)]
pub struct Record {
    pub plan: Plan,
    /// One for each point of the plan.
    pub points: Vec<PointRecord>,
    /// Absent while the experiment runs, or if it was killed.
    pub ending: Option<Ending>,
}

#[derive(Clone, Debug)]
pub struct PointRecord {
    /// The rounds that count towards the verdict.
    pub rounds: u32,
    /// The wall time that those took, preparation included.
    pub seconds: f64,
    pub sliced: bool,
    pub notes: Vec<String>,
    pub variants: Vec<VariantRecord>,
}

#[derive(Clone, Debug)]
pub struct VariantRecord {
    /// Why its trials were invalid, each reason once.
    pub faults: Vec<String>,
    /// For each phase, the valid trials of verdict rounds.
    pub counted: Vec<Samples>,
    /// For each phase, pilots and invalid trials, which are shown only for want of anything better.
    pub uncounted: Vec<Samples>,
}

/// The trials of one variant in one cell.
#[derive(Clone, Debug, Default)]
pub struct Samples {
    pub trials: u32,
    /// How many of them wrote to a device.
    pub writing: u32,
    /// The time measured.
    pub seconds: f64,
    pub series: Vec<Series>,
    /// Every operation's latency, by kind.
    pub latencies: Vec<(String, Latency)>,
}

/// One metric's value in each round.
#[derive(Clone, Debug)]
pub struct Series {
    pub metric: Metric,
    pub values: BTreeMap<u32, f64>,
}

impl Record {
    pub fn new(plan: Plan) -> Self {
        let point = |phases: usize| {
            let samples = vec![Samples::default(); phases];
            let variant = VariantRecord { faults: Vec::new(), counted: samples.clone(), uncounted: samples };
            let variants = vec![variant; plan.variants.len()];
            PointRecord { rounds: 0, seconds: 0.0, sliced: false, notes: Vec::new(), variants }
        };
        let points = plan.points.iter().map(|planned| point(planned.phases.len())).collect();
        Self { plan, points, ending: None }
    }

    pub fn apply(&mut self, event: &Event) {
        match event {
            Event::Round(round) => self.points[round.point].add(round),
            Event::Restart { point } => self.points[*point].restart(),
            Event::Note { point, text } => self.points[*point].notes.push(text.clone()),
            Event::End(ending) => self.ending = Some(ending.clone()),
        }
    }
}

impl PointRecord {
    fn add(&mut self, round: &Round) {
        let decides = round.purpose == Purpose::Verdict;
        if decides {
            self.rounds += 1;
            self.seconds += round.seconds;
            self.sliced = round.sliced;
        }
        for trial in &round.trials {
            let variant = &mut self.variants[trial.variant];
            if let Some(fault) = trial.invalid.as_ref().filter(|fault| !variant.faults.contains(fault)) {
                variant.faults.push(fault.clone());
            }
            let samples =
                if decides && trial.invalid.is_none() { &mut variant.counted } else { &mut variant.uncounted };
            samples.iter_mut().zip(&trial.phases).for_each(|(samples, measured)| samples.add(round.number, measured));
        }
    }

    fn restart(&mut self) {
        (self.rounds, self.seconds, self.sliced) = (0, 0.0, false);
        self.variants.iter_mut().for_each(|variant| variant.counted.fill(Samples::default()));
    }

    /// The variants still worth running: the valid ones, while they have something to be compared with.
    pub fn live_variants(&self) -> Vec<usize> {
        let valid: Vec<usize> = (0..self.variants.len()).filter(|&v| self.variants[v].faults.is_empty()).collect();
        let comparable = valid.first() == Some(&0) && (valid.len() > 1 || self.variants.len() == 1);
        if comparable { valid } else { Vec::new() }
    }
}

impl Samples {
    fn add(&mut self, round: u32, measured: &Measured) {
        self.trials += 1;
        self.writing += u32::from(measured.wrote);
        self.seconds += measured.seconds;
        for (metric, value) in &measured.values {
            match self.series.iter_mut().find(|series| series.metric == *metric) {
                Some(series) => drop(series.values.insert(round, *value)),
                None => self.series.push(Series { metric: metric.clone(), values: [(round, *value)].into() }),
            }
        }
        Latency::merge_by_kind(&mut self.latencies, &measured.latencies);
    }

    pub fn series(&self, metric: &Metric) -> Option<&Series> {
        self.series.iter().find(|series| series.metric == *metric)
    }
}

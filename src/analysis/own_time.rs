//! Whether a command is judged by its own time, which leaves out what other programs took from it.

use super::{Cell, LEAST_ROUNDS};
use crate::observe::trial_counters::ALL_RUN_QUEUE_WAITS;
use crate::plan::{Program, Scope};
use crate::stats;
use crate::units::{Metric, Role};
use crate::worker::{self, OPERATIONS};

/// A machine is disturbed if its other programs keep this many CPUs busy, and take this share of the command's time.
pub(super) const LEAST_NEIGHBOURS: f64 = 0.1;
const LEAST_TAKEN: f64 = 0.01;
/// Neighbours treat the variants alike. One that surely waits this many times as much as another causes its own waits.
const UNEQUAL: f64 = 1.5;
const UNEQUAL_ALPHA: f64 = 0.001;

/// One variant's times in each round.
struct Times {
    wall: Vec<f64>,
    own: Vec<f64>,
    cpu: Vec<f64>,
}

impl Times {
    fn taken_share(&self) -> f64 {
        1.0 - self.own.iter().sum::<f64>() / self.wall.iter().sum::<f64>()
    }

    /// The time that was taken in each round, for each second of CPU time.
    fn waits(&self) -> Vec<f64> {
        (0..self.wall.len()).map(|round| (self.wall[round] - self.own[round]) / self.cpu[round]).collect()
    }

    fn is_treated_like(&self, other: &Self) -> bool {
        let waits = stats::log_ratio_interval(&self.waits(), &other.waits(), UNEQUAL_ALPHA);
        waits.is_some_and(|waits| waits.centre.abs() - waits.half_width < UNEQUAL.ln())
    }

    /// A program that runs until a set time only does less when it waits, and its own time is then the noisier.
    fn is_own_steadier(&self) -> bool {
        let width = |values| stats::log_mean_interval(values, UNEQUAL_ALPHA).map(|mean| mean.half_width);
        width(&self.own) < width(&self.wall)
    }
}

impl<'a> Cell<'a> {
    /// The metric of own time, if it is to take the place of wall time.
    pub(super) fn own_time(&self) -> Option<&'a Metric> {
        let recorded = self.recorded();
        let is_timed = self.planned().primary.has_role(&Role::WallTime) && !self.record.plan.is_imported();
        if !is_timed || recorded.rounds < LEAST_ROUNDS {
            return None;
        }
        let neighbours = self.neighbours();
        if neighbours < LEAST_NEIGHBOURS {
            return None;
        }
        let valid = (0..recorded.variants.len()).filter(|variant| recorded.variants[*variant].faults.is_empty());
        let all: Vec<Times> = valid.clone().map(|variant| self.times_of(variant)).collect::<Option<_>>()?;
        let (first, others) = all.split_first()?;
        // The neighbours must have used enough CPU time to have taken it.
        let is_taken = |times: &Times| (LEAST_TAKEN..neighbours * 2.0).contains(&times.taken_share());
        let is_sound = all.iter().any(is_taken)
            && all.iter().any(Times::is_own_steadier)
            && others.iter().all(|other| first.is_treated_like(other))
            && self.is_scheduled_alike();
        let series = self.counted(valid.min()?).series_as(&Role::OwnTime)?;
        is_sound.then_some(&series.metric)
    }

    /// How many CPUs other programs kept busy, on average.
    pub(super) fn neighbours(&self) -> f64 {
        let recorded = self.recorded();
        recorded.noise.iter().filter_map(|(_, noise)| noise.neighbours).sum::<f64>() / f64::from(recorded.rounds)
    }

    pub fn is_disturbed(&self) -> bool {
        self.neighbours() >= LEAST_NEIGHBOURS
    }

    /// The seconds for which one trial's threads waited for a CPU, where that was measured.
    pub(super) fn queued(&self, variant: usize, round: u32) -> Option<f64> {
        let value = |role| self.counted(variant).series_as(role)?.values.get(&round).copied();
        let of_runs =
            || Some((value(&Role::WallTime)? - value(&Role::OwnTime)?) * self.declared(variant, &OPERATIONS, round)?);
        let counted = ALL_RUN_QUEUE_WAITS.iter().filter_map(|counter| self.declared(variant, counter, round));
        counted.reduce(|sum, own| sum + own).or_else(of_runs)
    }

    /// Why a command on a disturbed machine is judged by wall time, where the user could change that.
    pub fn without_own_time(&self) -> Option<&'static str> {
        let is_timed = self.primary().has_role(&Role::WallTime) && self.record.plan.metric.is_none();
        if !is_timed || self.record.plan.is_imported() || self.recorded().rounds < LEAST_ROUNDS {
            None
        } else if !self.is_scheduled_alike() {
            Some("the variants' settings could make them wait for a CPU")
        } else {
            let lacks = (0..self.recorded().variants.len()).any(|variant| self.times_of(variant).is_none());
            lacks.then_some("a command that works in several threads or processes has none")
        }
    }

    /// There are none unless every round has them all.
    fn times_of(&self, variant: usize) -> Option<Times> {
        let values = |role| {
            let values = &self.counted(variant).series_as(role)?.values;
            (values.len() == self.recorded().rounds as usize).then(|| values.values().copied().collect())
        };
        Some(Times { wall: values(&Role::WallTime)?, own: values(&Role::OwnTime)?, cpu: values(&Role::CpuTime)? })
    }

    /// Whether no key could itself make a variant wait for a CPU, as a limit or another kernel can.
    fn is_scheduled_alike(&self) -> bool {
        let catalogue = worker::catalogue();
        let point = self.point();
        let common = point.common_keys();
        point.keys.iter().flat_map(|keys| keys.iter()).all(|(name, _)| {
            let meaning = catalogue.meaning(&point.workload, name);
            match meaning.scope {
                Scope::Cgroup => false,
                Scope::Workload | Scope::Environment => true,
                _ => meaning.program == Program::Rebuilt || common.named(name).is_some(),
            }
        })
    }
}

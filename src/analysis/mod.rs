//! Turns a record into verdicts.

mod differences;
mod stopping;
mod verdict;

pub use differences::{Difference, differences, twin};
pub use stopping::{LEAST_ROUNDS, Standing, standing};
pub use verdict::{Comparison, Gate, Verdict};

use crate::plan::Point;
use crate::record::{Ending, PointRecord, Record, Samples};
use crate::stats::{self, Interval, Summary};
use crate::units::Metric;

/// The confidence that a report's primary intervals hold together.
pub const CONFIDENCE: f64 = 0.95;
/// Stopping when an interval happens to be narrow costs some coverage, so t is taken at 96%.
const ALPHA: f64 = 0.04;

/// One phase of one workload at one point of its sweep.
#[derive(Clone, Copy)]
pub struct Cell<'a> {
    record: &'a Record,
    pub index: usize,
    phase: usize,
}

impl<'a> Cell<'a> {
    pub fn all(record: &'a Record) -> impl Iterator<Item = Self> {
        (0..record.points.len()).flat_map(move |point| Self::of_point(record, point))
    }

    fn of_point(record: &'a Record, index: usize) -> impl Iterator<Item = Self> {
        (0..record.plan.points[index].phases.len()).map(move |phase| Self { record, index, phase })
    }

    pub fn point(&self) -> &'a Point {
        &self.record.plan.points[self.index]
    }

    pub fn recorded(&self) -> &'a PointRecord {
        &self.record.points[self.index]
    }

    pub fn phase(&self) -> Option<&'a str> {
        Some(self.point().phases[self.phase].as_str()).filter(|name| !name.is_empty())
    }

    fn counted(&self, variant: usize) -> &'a Samples {
        &self.recorded().variants[variant].counted[self.phase]
    }

    /// The trials to show: those that count, or, where a fault left none, whatever was measured.
    pub fn shown(&self, variant: usize) -> &'a Samples {
        let variants = &self.recorded().variants;
        let cut_short = variants.iter().any(|variant| !variant.faults.is_empty());
        match self.counted(variant) {
            counted if counted.trials == 0 && cut_short => &variants[variant].uncounted[self.phase],
            counted => counted,
        }
    }

    /// The primary metric, then every other that a variant has.
    pub fn metrics(&self) -> Vec<&'a Metric> {
        let mut metrics = vec![&self.point().primary];
        for series in (0..self.recorded().variants.len()).flat_map(|variant| &self.shown(variant).series) {
            if !metrics.contains(&&series.metric) {
                metrics.push(&series.metric);
            }
        }
        metrics
    }

    /// The kinds of operation that any variant timed.
    pub fn operations(&self) -> Vec<&'a str> {
        let mut kinds = Vec::new();
        for (kind, _) in (0..self.recorded().variants.len()).flat_map(|variant| &self.shown(variant).latencies) {
            if !kinds.contains(&kind.as_str()) {
                kinds.push(kind.as_str());
            }
        }
        kinds
    }

    fn values(samples: &Samples, metric: &Metric) -> Vec<f64> {
        samples.series(metric).map(|series| series.values.values().copied().collect()).unwrap_or_default()
    }

    pub fn summary(&self, variant: usize, metric: &Metric) -> Summary {
        stats::summarize(&Self::values(self.shown(variant), metric))
    }

    /// Bonferroni's share of the report's error rate, over the family fixed in the plan.
    fn alpha(&self) -> f64 {
        ALPHA / self.record.plan.family() as f64
    }

    /// The interval of the logarithm of one variant's mean.
    pub fn mean_interval(&self, variant: usize, metric: &Metric) -> Option<Interval> {
        stats::log_mean_interval(&Self::values(self.counted(variant), metric), self.alpha())
    }

    /// The baseline's and the candidate's values in the rounds that have both.
    fn pairs(&self, candidate: usize, metric: &Metric) -> (Vec<f64>, Vec<f64>) {
        let both = self.counted(0).series(metric).zip(self.counted(candidate).series(metric));
        let pairs = both.into_iter().flat_map(|(baseline, candidate)| {
            baseline.values.iter().filter_map(|(round, value)| Some((*value, *candidate.values.get(round)?)))
        });
        pairs.unzip()
    }

    /// Every candidate against the baseline, on the primary metric.
    pub fn verdicts(self) -> impl Iterator<Item = Comparison> + 'a {
        (1..self.recorded().variants.len()).map(move |candidate| self.compare(candidate, &self.point().primary))
    }
}

/// Whether the experiment, or any trial in it, failed.
pub fn has_failure(record: &Record) -> bool {
    let mut variants = record.points.iter().flat_map(|point| &point.variants);
    matches!(record.ending, Some(Ending::Failed(_))) || variants.any(|variant| !variant.faults.is_empty())
}

/// The gravest answer of any primary comparison to `--fail-if-worse`.
pub fn gate(record: &Record) -> Gate {
    let Some(loss) = record.plan.gate else { return Gate::Clear };
    Cell::all(record).flat_map(Cell::verdicts).map(|comparison| comparison.gate(loss)).max().unwrap_or(Gate::Clear)
}

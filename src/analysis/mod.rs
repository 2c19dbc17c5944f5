//! Turns a record into verdicts.

mod amplification;
mod client_limit;
mod clues;
mod differences;
mod estimate;
mod layouts;
mod meanings;
mod named;
mod notable;
mod own_time;
mod printed;
mod profile;
mod stalls;
mod stopping;
#[cfg(test)]
mod tests;
mod trend;
mod unevenness;
mod unsteady;
mod verdict;

pub use amplification::{Estimate, Model};
pub use clues::Movement;
pub use differences::{Difference, Twin, differences, twins};
pub use named::{unknown_metric, wrong_name};
pub use profile::{Breakdown, Function, Part, Spent, change};
pub use stalls::{StallEffect, Stalls};
pub use stopping::{LEAST_LONG_ROUNDS, LEAST_ROUNDS, Standing, standing};
pub use unsteady::{LONGEST_WAIT, TRIALS_FOR_CYCLES, Unsteady, UnsteadyCause};
pub use verdict::{Comparison, Gate, Verdict, log_of_loss, seconds_for_same};

use std::collections::BTreeMap;

use crate::plan::{Phase, Point};
use crate::record::{Ending, PointRecord, Record, Remark, Samples};
use crate::stats::{self, Interval, Summary};
use crate::units::{Direction, Metric, Role};

/// The confidence that the intervals of a report's primary and gated metrics hold together.
pub const CONFIDENCE: f64 = 0.95;
/// Stopping when an interval happens to be narrow costs some coverage, so t is taken at 96%.
const ALPHA: f64 = 0.04;

/// One phase of one workload at one point of its sweep.
#[derive(Clone, Copy)]
pub struct Cell<'a> {
    record: &'a Record,
    pub index: usize,
    phase: usize,
    primary: &'a Metric,
    /// Bonferroni's share of the report's error rate, over the family fixed in the plan.
    alpha: f64,
}

impl<'a> Cell<'a> {
    pub fn all(record: &'a Record) -> impl Iterator<Item = Self> {
        Self::of_points(record, 0..record.points.len())
    }

    pub fn of_point(record: &'a Record, point: usize) -> impl Iterator<Item = Self> {
        Self::of_points(record, point..point + 1)
    }

    fn of_points(record: &'a Record, points: std::ops::Range<usize>) -> impl Iterator<Item = Self> {
        let family = record.plan.family() + record.plan.gated_family();
        let alpha = if record.plan.is_imported() { 1.0 - CONFIDENCE } else { ALPHA } / family as f64;
        let phases = move |index: usize| 0..record.plan.points[index].phases.len();
        points.flat_map(move |index| phases(index).map(move |phase| Self::new(record, index, phase, alpha)))
    }

    fn new(record: &'a Record, index: usize, phase: usize, alpha: f64) -> Self {
        let planned = Self { record, index, phase, primary: &record.plan.points[index].phases[phase].primary, alpha };
        let chosen = record.plan.metric.as_deref().and_then(|name| planned.named(name));
        Self { primary: chosen.or_else(|| planned.own_time()).unwrap_or(planned.primary), ..planned }
    }

    /// The same cell, judged by the metric that measures its work, whatever `--metric` says.
    pub fn as_planned(self) -> Self {
        if self.primary.has_role(&Role::OwnTime) { self } else { Self { primary: &self.planned().primary, ..self } }
    }

    /// The cell and the comparison whose clues and profile explain a primary comparison that differs. Those account
    /// for the time that the work took, so they say nothing of a chosen metric that is no time or rate.
    pub fn explained(self, comparison: &Comparison) -> Option<(Self, Comparison)> {
        let planned = self.as_planned();
        if !comparison.differs() || planned.primary != self.primary && !notable::is_speed(self.primary) {
            return None;
        }
        let own = planned.compare(comparison.candidate, planned.primary);
        (own.verdict == comparison.verdict).then_some((planned, own))
    }

    /// The chance that one of the cell's intervals may miss.
    pub fn alpha(&self) -> f64 {
        self.alpha
    }

    pub fn point(&self) -> &'a Point {
        &self.record.plan.points[self.index]
    }

    pub fn recorded(&self) -> &'a PointRecord {
        &self.record.points[self.index]
    }

    pub fn phase(&self) -> Option<&'a str> {
        Some(self.planned().name.as_str()).filter(|name| !name.is_empty())
    }

    /// The phase and the label, which tell the cell from the others of its workload. A label may hold the phase.
    pub fn words(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let label = self.point().label.as_str();
        let phase = self.phase().filter(|phase| self.point().phases.len() > 1 || !label.ends_with(phase));
        phase.into_iter().chain([label]).filter(|word| !word.is_empty())
    }

    pub fn planned(&self) -> &'a Phase {
        &self.point().phases[self.phase]
    }

    /// The metric that decides the cell's verdict: the one that `--metric` names, or else the planned one. On a
    /// disturbed machine, own time may stand in for wall time.
    pub fn primary(&self) -> &'a Metric {
        self.primary
    }

    /// The metric that gives the primary one in the burst before the steady state, if that was measured.
    pub fn burst(&self) -> Option<&'a Metric> {
        let burst = if self.is_paced() { Metric::mean_latency() } else { self.primary().clone() }.in_burst();
        self.metrics().into_iter().find(|metric| **metric == burst)
    }

    pub fn baseline_of(&self, candidate: usize) -> usize {
        self.record.baseline_of(self.index, candidate)
    }

    /// Whether this cell has both a candidate and its baseline. Imported results may lack either.
    pub fn has(&self, candidate: usize) -> bool {
        let is_here =
            |variant| self.counted(variant).trials > 0 || !self.recorded().variants[variant].faults.is_empty();
        !self.record.plan.is_imported() || is_here(candidate) && is_here(self.baseline_of(candidate))
    }

    pub fn counted(&self, variant: usize) -> &'a Samples {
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

    /// The primary metric, then every other that a variant has, and the counters that have a gate.
    pub fn metrics(&self) -> Vec<&'a Metric> {
        let mut metrics = vec![self.primary()];
        for series in (0..self.recorded().variants.len()).flat_map(|variant| &self.shown(variant).series) {
            if !metrics.contains(&&series.metric) {
                metrics.push(&series.metric);
            }
        }
        let mut counters = self.gated_metrics();
        counters.retain(|gated| !metrics.contains(gated));
        metrics.extend(counters);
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

    fn values(&self, samples: &'a Samples, metric: &Metric) -> Vec<f64> {
        self.by_round(samples, metric).values().copied().collect()
    }

    pub fn summary(&self, variant: usize, metric: &Metric) -> Summary {
        stats::summarize(&self.values(self.shown(variant), metric))
    }

    /// The interval of the logarithm of one variant's mean.
    pub fn mean_interval(&self, variant: usize, metric: &Metric) -> Option<Interval> {
        stats::log_mean_interval(&self.samples(self.values(self.counted(variant), metric)), self.alpha)
    }

    /// The baseline's and the candidate's values in the rounds that have both. Imported results give all their values.
    pub fn pairs(&self, candidate: usize, metric: &Metric) -> (Vec<f64>, Vec<f64>) {
        if self.record.plan.is_imported() {
            let values = |variant| self.values(self.counted(variant), metric);
            return (values(self.baseline_of(candidate)), values(candidate));
        }
        let [baseline, candidate] =
            [self.baseline_of(candidate), candidate].map(|variant| self.by_round(self.counted(variant), metric));
        let pairs = baseline.iter().filter_map(|(round, value)| Some((*value, *candidate.get(round)?)));
        let (baseline, candidate) = pairs.unzip();
        (self.samples(baseline), self.samples(candidate))
    }

    /// Every candidate against its baseline.
    pub fn comparisons(self, metric: &'a Metric) -> impl Iterator<Item = Comparison> + 'a {
        let candidates = (1..self.recorded().variants.len()).filter(move |candidate| self.has(*candidate));
        candidates.map(move |candidate| self.compare(candidate, metric))
    }

    pub fn verdicts(self) -> impl Iterator<Item = Comparison> + 'a {
        self.comparisons(self.primary())
    }

    /// The verdicts, and then the comparisons of the other metrics that have a gate.
    pub fn judged(self) -> impl Iterator<Item = Comparison> + 'a {
        self.judged_metrics().into_iter().flat_map(move |metric| self.comparisons(metric))
    }
}

/// A candidate's primary comparisons with one baseline. In a chain, some cells may give it another baseline.
pub struct VariantPair {
    pub baseline: usize,
    pub candidate: usize,
    pub comparisons: Vec<Comparison>,
}

impl VariantPair {
    /// Every pair, in the order of the candidates. Each candidate has at least one.
    pub fn all(record: &Record) -> Vec<Self> {
        let mut variant_pairs: Vec<Self> = Vec::new();
        for candidate in 1..record.plan.variants.len() {
            let mut by_baseline: BTreeMap<usize, Vec<Comparison>> = BTreeMap::new();
            for cell in Cell::all(record).filter(|cell| cell.has(candidate)) {
                by_baseline
                    .entry(cell.baseline_of(candidate))
                    .or_default()
                    .push(cell.compare(candidate, cell.primary()));
            }
            if by_baseline.is_empty() {
                by_baseline.insert(if record.plan.chain { candidate - 1 } else { 0 }, Vec::new());
            }
            variant_pairs.extend(by_baseline.into_iter().rev().map(|(baseline, comparisons)| Self {
                baseline,
                candidate,
                comparisons,
            }));
        }
        variant_pairs
    }

    /// The geometric mean of the pair's ratios, each turned so that more is better, and the number of ratios.
    pub fn overall(&self) -> Option<(f64, usize)> {
        let gain = |comparison: &Comparison| {
            let ratio = comparison.ratio.filter(|ratio| *ratio > 0.0)?;
            Some(if comparison.metric.better == Direction::Higher { ratio } else { ratio.recip() })
        };
        let gains: Vec<f64> = self.comparisons.iter().filter_map(gain).collect();
        Some((stats::geometric_mean(&gains)?, gains.len()))
    }
}

/// Whether the experiment, or any trial in it, failed.
pub fn has_failure(record: &Record) -> bool {
    let mut variants = record.points.iter().flat_map(|point| &point.variants);
    let has_excluded = record.remarks.iter().any(|(kind, _)| *kind == Remark::Excluded);
    has_excluded
        || matches!(record.ending, Some(Ending::Failed(_)))
        || variants.any(|variant| !variant.faults.is_empty())
}

/// The gravest answer of any comparison to `--fail-if-worse`.
pub fn gate(record: &Record) -> Gate {
    if record.plan.gates.is_empty() {
        return Gate::Clear;
    }
    let is_missing = |name| Cell::all(record).all(|cell| cell.named(name).is_none());
    let least = if record.plan.metric_names().any(is_missing) { Gate::Across } else { Gate::Clear };
    Cell::all(record).flat_map(Cell::judged).filter_map(|comparison| comparison.gate_result()).fold(least, Gate::max)
}

//! Finds the large and certain changes in metrics that nobody asked about.

use super::{Cell, Comparison, Verdict};
use crate::units::{Basis, Direction, Metric, Role, Unit};

/// The whole interval must lie beyond this factor.
const LEAST_FACTOR: f64 = 1.5;
/// The chance of any false alarm is this many times smaller than that of a wrong verdict.
const STRICTNESS: f64 = 4.0;
/// Fewer values may agree by chance, even in a metric that is said to be exact.
const LEAST_PAIRS: usize = 3;
/// A metric restates a related one unless it moved by more than this power of that one's factor.
const RESTATING_POWER: f64 = 2.0;
/// A part of a run's time is minor unless it changed by this share of the whole.
const LEAST_SHARE_OF_RUN: f64 = 0.25;

/// Whether a metric tells how fast the work went, or how much time it used.
pub(super) fn is_speed(metric: &Metric) -> bool {
    matches!(metric.unit, Unit::Seconds | Unit::PerSecond | Unit::BytesPerSecond) || metric.has_role(&Role::ServerShare)
}

/// Whether two metrics are likely to move together, as two times or two sizes are.
fn are_related(one: &Metric, other: &Metric) -> bool {
    is_speed(one) && is_speed(other) || one.unit == other.unit && one.is_exact == other.is_exact
}

/// Whether a metric is time that the work used, such as CPU time, and not the time that a unit of it took.
fn is_time_used(metric: &Metric) -> bool {
    metric.unit == Unit::Seconds && metric.work.is_none() && !matches!(metric.role, Some(Role::Latency { .. }))
}

impl Comparison {
    /// The logarithm of the factor by which the candidate's mean is worse. It is infinite if one side is zero.
    pub fn log_loss(&self) -> f64 {
        let [baseline, candidate] = self.summaries.map(|own| own.mean.unwrap_or(f64::NAN));
        let change = if baseline == candidate { 0.0 } else { (candidate / baseline).ln() };
        if self.metric.better == Direction::Higher { -change } else { change }
    }

    /// The least that the logarithm of the ratio can differ from zero.
    fn least_change(&self) -> f64 {
        self.bounds.map_or(0.0, |[low, high]| low.max(-high).max(0.0))
    }
}

impl Cell<'_> {
    /// The comparisons of metrics without a verdict of their own that a reader must not miss. Of related metrics, only
    /// the first is given.
    pub fn notable_changes(&self, candidate: usize) -> Vec<Comparison> {
        let judged_metrics = self.judged_metrics();
        let mut metrics = self.metrics();
        metrics.retain(|metric| !metric.is_minor && !judged_metrics.contains(metric) && self.burst() != Some(metric));
        let strict = Self { alpha: self.alpha / STRICTNESS / metrics.len().max(1) as f64, ..*self };
        let judged: Vec<Comparison> = judged_metrics.iter().map(|metric| self.compare(candidate, metric)).collect();
        let is_steady = judged[0].unsteady.iter().all(Option::is_none);

        let mut notable: Vec<Comparison> = Vec::new();
        for metric in metrics {
            // A burst says little of anything but how much memory was held.
            if !is_steady && metric.unit != Unit::Bytes || notable.iter().any(|said| are_related(&said.metric, metric))
            {
                continue;
            }
            let estimate = strict.estimate(candidate, metric, !self.record.plan.is_imported());
            let beyond = estimate.least_change() - restated(&estimate, &judged);
            if estimate.pairs >= LEAST_PAIRS && beyond > LEAST_FACTOR.ln() && !self.is_slight(&estimate) {
                let comparison = self.judge(self.estimate(candidate, metric, true));
                if matches!(comparison.verdict, Verdict::Better | Verdict::Worse) {
                    notable.push(comparison);
                }
            }
        }
        notable
    }

    /// Whether a change is too small to matter, whatever its ratio.
    fn is_slight(&self, comparison: &Comparison) -> bool {
        let [baseline, candidate] = comparison.summaries.map(|own| own.mean.unwrap_or(0.0));
        // A measured amount that leaves zero may only have crossed the step in which it is counted.
        if !comparison.metric.is_exact && baseline.min(candidate) == 0.0 {
            return true;
        }
        let wall_time = |variant| self.counted(variant).series_as(&Role::WallTime).map(|series| &series.metric);
        let run = |variant| self.summary(variant, wall_time(variant)?).mean;
        let longest = [comparison.baseline, comparison.candidate].into_iter().filter_map(run).fold(0.0, f64::max);
        is_time_used(&comparison.metric) && (candidate - baseline).abs() < longest * LEAST_SHARE_OF_RUN
    }
}

/// How much of a change, as a logarithm, only restates what the `judged` metrics show.
fn restated(change: &Comparison, judged: &[Comparison]) -> f64 {
    let metric = &change.metric;
    let by = |other: &Comparison| {
        let loss = other.log_loss();
        // In a run of fixed length, a total such as operations or CPU time may follow the speed in either direction.
        let is_fixed_work = other.metric.work.as_ref().is_some_and(|work| work.basis == Basis::Duration);
        let is_total = !metric.is_exact && metric.unit == Unit::Plain || is_time_used(metric) && !is_fixed_work;
        let may_follow = is_speed(&other.metric) && is_total;
        // An amount for each operation follows the speed if its total stays the same.
        let is_spread = is_speed(&other.metric) && metric.has_role(&Role::PerOperation);
        let agrees = (are_related(metric, &other.metric) || is_spread) && (loss > 0.0) == (change.log_loss() > 0.0);
        if may_follow || agrees { loss.abs() * RESTATING_POWER } else { 0.0 }
    };
    judged.iter().map(by).fold(0.0, f64::max)
}

//! The ratio of a candidate to its baseline in one metric, and its interval, before any verdict.

use super::{Cell, Comparison, Verdict};
use crate::stats::{self, Interval};
use crate::units::{Metric, Role};

/// Imported runs that together last less than this see only one state of their machine. A shared machine's
/// speed moves by about this much from one such moment to the next.
const BRIEF_SECONDS: f64 = 1.0;
const UNSEEN_DRIFT: f64 = 0.05;
/// A metric that is not exact must have one value this many times on each side before it is taken not to vary.
const LEAST_CONSTANT: usize = 5;

impl Cell<'_> {
    /// Whether values that do not vary are taken at their word, though the metric is not exact. They are if the answer
    /// waits for them. Imported files may be copies of one another, so there the user must have named the metric.
    pub(super) fn trusts_constants(&self, metric: &Metric) -> bool {
        self.is_named(metric) || metric == self.primary() && !self.record.plan.is_imported()
    }

    /// A comparison that is `invalid` or else `unknown`, with the interval that noise alone gives.
    pub(super) fn estimate(&self, candidate: usize, metric: &Metric, trusts_constants: bool) -> Comparison {
        let plan = &self.record.plan;
        let first = self.baseline_of(candidate);
        let faults = |variant: usize| {
            let name = &plan.variants[variant].name;
            self.recorded().variants[variant].faults.iter().map(move |fault| format!("{name}: {fault}"))
        };
        let mut comparison = Comparison {
            baseline: first,
            candidate,
            metric: metric.clone(),
            primary: metric == self.primary(),
            gated_loss: self.gated_loss(metric),
            summaries: [self.summary(first, metric), self.summary(candidate, metric)],
            ratio: None,
            interval: None,
            verdict: Verdict::Invalid,
            reasons: faults(first).chain(faults(candidate)).collect(),
            seconds_more: None,
            lacks_time: false,
            is_unlike: false,
            unseen_stall: None,
            unsteady: [None, None],
            awaits_steady_state: false,
            objection: None,
            pairs: 0,
            bounds: None,
        };
        if !comparison.reasons.is_empty() {
            return comparison;
        }

        let (baseline, other) = self.pairs(candidate, metric);
        comparison.verdict = Verdict::Unknown;
        comparison.pairs = baseline.len().min(other.len());
        comparison.ratio = stats::ratio(&baseline, &other);
        comparison.interval = if plan.is_imported() {
            let is_brief = !metric.is_exact && self.seconds_measured_and_needed(candidate).0 < BRIEF_SECONDS;
            let unseen = if is_brief { UNSEEN_DRIFT } else { 0.0 };
            stats::log_ratio_interval_of_series(&baseline, &other, unseen, self.alpha)
        } else {
            stats::log_ratio_interval(&baseline, &other, self.alpha)
        };
        // A second round is cheap, and shows whether an exact metric varies after all. Imports have no more to give.
        let is_exact = metric.is_exact && (comparison.pairs > 1 || plan.is_imported());
        let needs_no_noise = is_exact || trusts_constants && comparison.pairs >= LEAST_CONSTANT;
        if comparison.interval.is_none() && needs_no_noise {
            let ratio = stats::constant_ratio(&baseline, &other, !plan.is_imported());
            comparison.ratio = ratio.or(comparison.ratio);
            comparison.interval = ratio.map(|ratio| Interval::point(ratio.ln()));
            comparison.bounds = stats::log_ratio_bounds_beside_zero(&baseline, &other, self.alpha);
        }
        if let Some(interval) = comparison.interval {
            comparison.bounds = Some([interval.low(), interval.high()]);
        }
        comparison
    }

    /// Why a primary metric is not the answer. A user who chose the metric by name has overruled that.
    pub(super) fn objection_to(&self, primary: &Comparison) -> Option<String> {
        if self.is_named(&primary.metric) {
            None
        } else if primary.metric.has_role(&Role::OwnTime) {
            self.objection(&self.estimate(primary.candidate, &self.planned().primary, true))
        } else {
            self.objection(primary).or_else(|| self.client_limit(primary))
        }
    }

    /// Why a comparison has no interval.
    pub(super) fn lack_of_interval(&self, comparison: &Comparison) -> String {
        let plan = &self.record.plan;
        let metric = &comparison.metric;
        let is_asked = self.is_named(metric);
        let mut sides = [comparison.baseline, comparison.candidate].into_iter().zip(comparison.summaries);
        let lacking = sides.find(|(variant, own)| is_asked && own.n == 0 && self.counted(*variant).trials > 0);
        match lacking {
            Some(_) if self.is_per_work(metric) && self.shares_run() => {
                "the counter covers a run with several results; run each by itself".into()
            }
            Some(_) if self.is_per_work(metric) && self.per(metric).is_none() => {
                format!("{} measures no amount of work to divide the counter by", self.planned().primary.name)
            }
            Some((variant, _)) => format!("{} has no {}", plan.variants[variant].name, metric.name),
            None if comparison.bounds.is_some() => "one side is zero, and the other is not surely above it".into(),
            None if plan.is_imported() && comparison.pairs < 2 => "an interval needs at least two runs a side".into(),
            None if comparison.pairs < 2 => "an interval needs at least two rounds".into(),
            None if is_asked && comparison.pairs < LEAST_CONSTANT => {
                format!("the values are zero or do not vary, which is believed only of {LEAST_CONSTANT} or more a side")
            }
            None => "the values are zero or do not vary, so there is no interval".into(),
        }
    }
}

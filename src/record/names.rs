//! Whether the metrics that a plan names were measured. A command's metrics are known only once it has run.

use super::{Record, Samples};
use crate::plan::is_same_name;

impl Samples {
    /// The names of the metrics, and then of the counters.
    fn names(&self) -> impl Iterator<Item = &String> {
        self.series.iter().map(|series| &series.metric.name).chain(self.counters.keys())
    }
}

impl Record {
    /// The trials that count, for every variant of every cell.
    pub fn all_counted(&self) -> impl Iterator<Item = &Samples> {
        self.points.iter().flat_map(|point| &point.variants).flat_map(|variant| &variant.counted)
    }

    /// Whether no trial counts, so that there is nothing to report again or to resume.
    pub fn has_nothing(&self) -> bool {
        self.all_counted().all(|samples| samples.trials == 0)
    }

    /// Whether some trials count, and none of them has a metric or a counter of this name.
    pub fn lacks_metric(&self, name: &str) -> bool {
        self.all_counted().any(|samples| samples.trials > 0)
            && !self.all_counted().flat_map(Samples::names).any(|own| is_same_name(own, name))
    }

    /// Whether every point has been tried, and the plan names a metric that none of them has.
    pub(super) fn find_wrong_name(&self) -> bool {
        let is_tried = |point: usize| self.points[point].rounds > 0 || self.live_variants(point).is_empty();
        // The last point is tried last, so asking it first keeps this cheap.
        self.plan.metric_names().next().is_some()
            && (0..self.points.len()).rev().all(is_tried)
            && self.plan.metric_names().any(|name| self.lacks_metric(name))
    }
}

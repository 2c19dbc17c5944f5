//! Notices when a result is that of a saturated client, and says nothing of its server.

use super::verdict::clears;
use super::{Cell, Comparison};
use crate::units::Role;

impl Cell<'_> {
    fn is_mostly_limited(&self, variant: usize) -> bool {
        let series = self.counted(variant).series_as(&Role::ClientLimit);
        series.is_some_and(|series| series.values.values().sum::<f64>() > series.values.len() as f64 / 2.0)
    }

    /// Why a comparison answers nothing, if a saturated client would have hidden any difference between the servers.
    pub(super) fn client_limit(&self, comparison: &Comparison) -> Option<String> {
        let is_limited = self.is_mostly_limited(comparison.baseline) && self.is_mostly_limited(comparison.candidate);
        let differs = comparison.interval.is_some_and(|interval| clears(&interval, self.margin(&comparison.metric)));
        (is_limited && !differs).then(|| {
            format!(
                "the client was the limit in both variants, so {} says little of the servers; load them harder, or give \
                 --metric the server's CPU time",
                comparison.metric.name
            )
        })
    }
}

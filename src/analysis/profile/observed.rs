//! What the observers saw in their profile round.

use super::{LEAST_SHARE, change};
use crate::analysis::{Cell, Comparison};
use crate::units::{Metric, Role, Unit};

/// The observers have one round, so only a value that moved by this factor is mentioned.
const NOTABLE: f64 = 2.0;
/// About the most that a call on a file takes, in seconds.
const CALL_SECONDS: f64 = 50e-6;

impl<'a> Cell<'a> {
    /// What the observers saw on each side, in one round.
    pub fn observed(&self, comparison: &Comparison) -> Vec<(&'a Metric, [Option<f64>; 2])> {
        let mut all: Vec<(&Metric, [Option<f64>; 2])> = Vec::new();
        for (side, profiles) in self.profiles(comparison).into_iter().flatten().enumerate() {
            for (metric, value) in profiles.iter().flat_map(|profile| &profile.observed) {
                let place = all.iter().position(|(own, _)| *own == metric).unwrap_or(all.len());
                all.resize(all.len().max(place + 1), (metric, [None; 2]));
                all[place].1[side] = Some(*value);
            }
        }
        all.sort_by(|a, b| a.0.name.cmp(&b.0.name));
        all
    }

    /// The observed values that moved by a large factor, and by enough to account for part of the difference.
    pub fn notably_observed(&self, comparison: &Comparison) -> Vec<(&'a Metric, [f64; 2])> {
        let least = change(self.times_to_explain(comparison)).abs() * LEAST_SHARE;
        let notable = |(metric, values): (&'a Metric, [Option<f64>; 2])| {
            let is_amount = metric.has_role(&Role::PerOperation);
            let [before, after] = values.map(|value| value.or(is_amount.then_some(0.0)));
            let values = [before?, after?];
            let matters = !is_amount && !least.is_nan()
                || change(values).abs() * if metric.unit == Unit::Seconds { 1.0 } else { CALL_SECONDS } >= least;
            (matters && (values[1] / values[0]).ln().abs() >= NOTABLE.ln()).then_some((metric, values))
        };
        self.observed(comparison).into_iter().filter_map(notable).collect()
    }
}

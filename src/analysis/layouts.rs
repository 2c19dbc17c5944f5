//! Makes the layouts of a build the samples, and says when a difference may be only one of layout.

use super::{Cell, Comparison};
use crate::setting::layout::LAYOUTS;
use crate::{facts, record};

/// Linking the same code in another order can change its speed by up to about this much.
const LAYOUT_EFFECT: f64 = 0.05;

impl Cell<'_> {
    pub fn layouts(&self) -> Option<usize> {
        self.point().keys[0].given_number(LAYOUTS).map(|count| count as usize)
    }

    /// The independent samples among the `values` of successive rounds. Rounds in one layout share its luck, so with
    /// layouts each sample is the mean of one layout's rounds.
    pub fn samples(&self, values: Vec<f64>) -> Vec<f64> {
        let Some(count) = self.layouts() else { return values };
        let mean = |layout: usize| {
            let own = values[layout..].iter().step_by(count);
            own.clone().sum::<f64>() / own.count() as f64
        };
        (0..count.min(values.len())).map(mean).collect()
    }

    /// Whether a comparison finds a small difference between two builds of native code, each in one layout.
    pub fn may_be_layout(&self, comparison: &Comparison) -> bool {
        let sides = [comparison.baseline, comparison.candidate];
        let code = |variant: usize| {
            let own = self.recorded().variants[variant].facts.as_ref()?;
            let names = own.keys().filter(|name| facts::is_code(name));
            let mut contents = Vec::from_iter(names.map(|name| record::fact(&self.record.facts, own, name)));
            contents.sort();
            Some(contents)
        };
        let is_small = comparison.ratio.is_some_and(|ratio| (ratio - 1.0).abs() < LAYOUT_EFFECT);
        let is_speed = super::notable::is_speed(&comparison.metric);
        comparison.differs()
            && is_small
            && is_speed
            && self.layouts().is_none()
            && matches!(sides.map(code), [Some(one), Some(other)] if one.len() == other.len() && one != other)
    }
}

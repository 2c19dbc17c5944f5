//! Whether a variant's rate goes on changing while it is measured.

use super::Cell;
use crate::record::{Samples, Steadiness, Timeline};
use crate::stats;

/// Every trial is looked at for a change, so chance must seldom make one.
const CHANGE_ALPHA: f64 = 0.001;
/// A trend that chance made costs only more ageing, and so needs less proof.
const TREND_ALPHA: f64 = 0.02;
const LEAST_TRIALS_FOR_TREND: usize = 3;
const LEAST_CHANGE: f64 = 0.1;
/// A change this steep counts even if there are too few rounds to prove it, unless the system says that it was steady.
const STEEP_CHANGE: f64 = 0.25;
/// One periodic sync can be all that sets apart the halves of a brief trial. A trend needs trials of the first length,
/// and one that is not proved needs the second.
const SECONDS_FOR_CHANGE: [f64; 2] = [0.15, 1.0];

fn are_as_long_as(samples: &Samples, seconds: f64) -> bool {
    let measured = samples.timelines.iter().map(|(_, timeline)| timeline.seconds - timeline.measured_from);
    measured.sum::<f64>() >= seconds * samples.timelines.len() as f64
}

/// The rates in the first and in the second half of each trial's measured part.
struct Halves {
    first: Vec<f64>,
    second: Vec<f64>,
}

impl Halves {
    /// A rate rises and falls within each cycle of deferred work, so a trial with cycles is split only between two.
    fn of(samples: &Samples) -> Self {
        let rates = |(round, timeline): &(u32, Timeline)| {
            let measured = timeline.measured();
            let middle = match &samples.steadiness.iter().find(|(own, _)| own == round)?.1 {
                Steadiness::ByShape { .. } | Steadiness::Pending(_) => measured.start.midpoint(measured.end),
                Steadiness::Proved { halfway, .. } => halfway.filter(|halfway| measured.contains(halfway))?,
            };
            timeline.rate(measured.start..middle).zip(timeline.rate(middle..measured.end))
        };
        let (first, second) = samples.timelines.iter().filter_map(rates).unzip();
        Self { first, second }
    }

    fn share(&self) -> Option<f64> {
        stats::ratio(&self.first, &self.second)
    }

    fn differ(&self, alpha: f64) -> bool {
        stats::log_ratio_interval(&self.first, &self.second, alpha).is_some_and(|own| own.excludes_zero())
    }
}

fn change(samples: &Samples) -> Option<f64> {
    let halves = Halves::of(samples);
    let [can_be_clear, can_be_steep] = SECONDS_FOR_CHANGE.map(|seconds| are_as_long_as(samples, seconds));
    let kinds = || samples.steadiness.iter().map(|(_, steadiness)| steadiness);
    let is_proved = kinds().all(|own| matches!(own, Steadiness::Proved { .. }));
    let is_by_shape = kinds().any(|own| matches!(own, Steadiness::ByShape { .. }));
    // A device or a tool that speeds up is warming up, which is no sign of work that was put off.
    let share = halves.share().filter(|share| *share < 1.0 || !is_by_shape)?;
    let size = 1.0 - share.min(share.recip());
    let is_clear = can_be_clear && size > LEAST_CHANGE && halves.differ(CHANGE_ALPHA);
    let is_steep = can_be_steep && !is_proved && size > STEEP_CHANGE;
    (is_clear || is_steep).then_some(share)
}

impl Cell<'_> {
    /// Whether a variant has trials enough, and long enough, for a fall in their rate to have been seen.
    pub fn could_show_fall(&self, variant: usize) -> bool {
        let samples = self.counted(variant);
        samples.timelines.len() > 1 && are_as_long_as(samples, SECONDS_FOR_CHANGE[0])
    }

    /// The rate in the second half of a variant's trials over that in the first, if they clearly differ.
    pub(super) fn change_of_rate(&self, variant: usize) -> Option<f64> {
        change(self.counted(variant))
    }

    /// The same share, if they probably differ.
    pub fn trend(&self, variant: usize) -> Option<f64> {
        let halves = Halves::of(self.counted(variant));
        let has_enough = halves.first.len() >= LEAST_TRIALS_FOR_TREND && self.could_show_fall(variant);
        halves.share().filter(|share| has_enough && (share - 1.0).abs() > LEAST_CHANGE && halves.differ(TREND_ALPHA))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Slot;

    const BY_SHAPE: Steadiness = Steadiness::ByShape { bytes_written: None };

    /// Trials that each do this much work in intervals of this length.
    fn trials<const N: usize>(interval: f64, steadiness: Steadiness, work: impl Iterator<Item = [f64; N]>) -> Samples {
        let mut samples = Samples::default();
        for (round, work) in (0..).zip(work) {
            let slots = work.map(|work| Slot { work, ..Slot::default() }).into();
            samples
                .timelines
                .push((round, Timeline { slots, seconds: interval * N as f64, ..Timeline::new(interval) }));
            samples.steadiness.push((round, steadiness.clone()));
        }
        samples
    }

    #[test]
    fn a_sync_in_the_second_half_of_brief_trials_is_no_fall() {
        let work = (0..10).map(|round| [1.0, 0.5 + f64::from(round) / 1e3]);
        assert_eq!(change(&trials(0.025, BY_SHAPE, work)), None);
    }

    #[test]
    fn a_steep_fall_counts_before_it_can_be_proved() {
        let of_halves = |seconds: [f64; 3]| change(&trials(1.0, BY_SHAPE, seconds.into_iter().map(|work| [1.0, work])));
        assert_eq!(of_halves([0.25, 0.5, 0.75]), Some(0.5));
        assert_eq!(of_halves([0.6, 0.85, 1.1]), None);
    }

    #[test]
    fn a_fall_from_cycle_to_cycle_counts_and_one_within_each_cycle_does_not() {
        let of_cycles = |halfway, work: [f64; 6]| {
            let noisy = (0..5).map(|round| std::array::from_fn(|at| work[at] + f64::from(round) * at as f64 / 1e4));
            change(&trials::<6>(1.0, Steadiness::Proved { proof: "whole cycles".into(), halfway }, noisy))
        };
        assert_eq!(of_cycles(None, [9.0, 9.0, 9.0, 1.0, 1.0, 1.0]), None);
        assert_eq!(of_cycles(Some(2.0), [9.0, 1.0, 9.0, 1.0, 9.0, 1.0]), None);
        assert!((of_cycles(Some(2.0), [9.0, 1.0, 6.0, 1.0, 6.0, 1.0]).unwrap() - 0.7).abs() < 0.01);
    }
}

//! What can be said of a run that gave several results, whose counters and profile cannot be split among them.

use crate::analysis::{Cell, Comparison};
use crate::record::{Measured, Samples};

/// The difference that a whole run's counters and profile are asked to account for.
pub struct WholeRun {
    /// The side whose results are slower.
    pub slower: usize,
    /// The seconds of each of that side's runs that went on being slower. In a run of a fixed length this is not the
    /// difference in wall time, which is nothing.
    pub lost: f64,
    /// Whether some results did not change, so that whatever else moved may be theirs.
    pub has_unchanged: bool,
}

impl<'a> Cell<'a> {
    fn results_in_run(&self, variant: usize) -> Option<usize> {
        let counters = &self.recorded().variants[variant].counted[0].counters;
        Some(counters.get(Measured::RESULTS)?.first()?.1 as usize)
    }

    /// Whether the cell is one of several results of the same run.
    pub fn shares_run(&self) -> bool {
        (0..self.recorded().variants.len()).any(|variant| self.results_in_run(variant).is_some())
    }

    /// The phase that holds the counters and the profile of this cell's trials.
    pub(in crate::analysis) fn observed_phase(&self) -> usize {
        if self.shares_run() { 0 } else { self.phase }
    }

    pub(super) fn with_counters(&self, variant: usize) -> &'a Samples {
        &self.recorded().variants[variant].counted[self.observed_phase()]
    }

    /// The results of the same run that differ between the same two variants.
    pub fn changed_results(&self, comparison: &Comparison) -> Vec<(Self, Comparison)> {
        let cells = (0..self.point().phases.len()).map(|phase| Self { phase, ..*self }.as_planned());
        let compared = cells.map(|cell| (cell, cell.compare(comparison.candidate, cell.primary())));
        compared.filter(|(_, own)| own.differs()).collect()
    }

    /// There is nothing to account for if results moved both ways, or if a run has results that are not compared.
    pub(in crate::analysis) fn whole_run(&self, comparison: &Comparison) -> Option<WholeRun> {
        let results = self.point().phases.len();
        let sides = [comparison.baseline, comparison.candidate];
        if !comparison.differs() || sides.iter().any(|variant| self.results_in_run(*variant) != Some(results)) {
            return None;
        }
        let changed = self.changed_results(comparison);
        if changed.iter().any(|(_, own)| own.verdict != comparison.verdict) {
            return None;
        }
        let slower = usize::from(comparison.verdict == crate::analysis::Verdict::Worse);
        let lost_in = |(cell, own): &(Self, Comparison)| {
            let samples = cell.counted(sides[slower]);
            let ratio = own.ratio.unwrap_or(1.0);
            samples.seconds / f64::from(samples.trials) * (1.0 - ratio.min(ratio.recip()))
        };
        // Results may have run side by side.
        let lost = changed.iter().map(lost_in).sum::<f64>().min(self.wall_times(comparison)[slower]);
        (lost > 0.0).then_some(WholeRun { slower, lost, has_unchanged: changed.len() < results })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Phase;
    use crate::record::{Event, Profile, Record, Stack, State};
    use crate::units::Metric;
    use crate::worker::{LANES, OPERATIONS, SECONDS};

    /// The functions that are named for the second of two results, whose `rates` were 100 in the baseline. There the
    /// functions `first` and `second` took a second each, and in the candidate they and `new` take `seconds`.
    fn functions(rates: [f64; 2], seconds: [f64; 3]) -> Vec<String> {
        let mut record = Record::new(crate::plan::tests::plan("command", "-a cmd=one -b cmd=other"));
        let phases = ["first", "second"].map(|name| Phase::new(name, Metric::operations())).into();
        record.apply(&Event::Phases { point: 0, phases });
        let sides = [([100.0; 2], [1.0, 1.0, 0.0]), (rates, seconds)];
        for (side, (rates, seconds)) in sides.into_iter().enumerate() {
            let variant = &mut record.points[0].variants[side];
            for (round, phase) in (0..10).flat_map(|round| [(round, 0), (round, 1)]) {
                let noise = 1.0 + f64::from((round + side as u32) % 2) / 100.0;
                let values = vec![(Metric::operations(), rates[phase] * noise)];
                let mut measured = Measured { seconds: seconds[phase], values, ..Measured::default() };
                if phase == 0 {
                    measured.counters.insert(Measured::RESULTS.into(), 2.0);
                    SECONDS.set(&mut measured.counters, seconds.iter().sum());
                    [OPERATIONS, LANES].iter().for_each(|counter| counter.set(&mut measured.counters, 1.0));
                }
                variant.counted[phase].add(round, &measured);
            }
            let stack = |name: &str| Stack::new(State::Running, vec!["tool".into(), name.into()]);
            let stacks = ["first", "second", "new"].map(stack).into_iter().zip(seconds).collect();
            variant.profiles.insert(0, vec![Profile { stacks, samples: 10_000, ..Profile::default() }]);
        }
        let cell = Cell::all(&record).nth(1).unwrap();
        let breakdown = cell.breakdown(&cell.compare(1, cell.primary()));
        breakdown.iter().flat_map(|own| own.functions()).map(|function| function.frame).collect()
    }

    #[test]
    fn only_what_is_behind_the_changed_result_is_named() {
        assert_eq!(functions([100.0, 50.0], [1.0, 2.0, 0.0]), ["second"], "a fixed amount of work");
        assert_eq!(functions([100.0, 50.0], [1.0, 0.5, 0.5]), ["new"], "a fixed time");
        assert_eq!(functions([100.0, 90.0], [1.2, 1.0, 0.0]), [""; 0], "the unchanged result ran for longer");
        assert_eq!(functions([200.0, 50.0], [0.5, 1.0, 0.5]), [""; 0], "the results moved both ways");
    }
}

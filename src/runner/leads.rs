//! Shares one time limit among the parts of a harness, with most of it for those that look changed.
//!
//! This chooses only which part runs next. A part that looks changed gets more time until it no longer does, or until it
//! is far past what a verdict needs, so the choice stops nothing at a lucky result.

use super::Runner;
use crate::analysis::{Cell, LEAST_ROUNDS};
use crate::record::Record;
use crate::stats;

/// A part needs no more time than the others once its interval is this many standard errors clear of 1.
const SURE_ERRORS: f64 = 1.0;
/// A part's first rounds say little about its noise. So it starts with the spread of all parts, as if from so many rounds.
const USUAL_ROUNDS: f64 = 4.0;
/// Up to this many parts each get two rounds first, which give an interval and settle an exact metric.
const FEW_PARTS: usize = 200;
const LEAST_SPREAD: f64 = 0.005;
/// The median size of a normal variable, in standard deviations.
const MEDIAN_SIZE: f64 = 0.6745;

/// The logarithms of one comparison's ratios in each round, summed up.
#[derive(Clone, Copy)]
pub struct Evidence {
    first: f64,
    count: f64,
    mean: f64,
    squares: f64,
    is_sure: bool,
}

impl Evidence {
    /// The evidence of each of a point's primary and gated metrics, starting with a primary one.
    pub fn of_point(record: &Record, point: usize) -> Vec<Self> {
        let mut all = Vec::new();
        for cell in Cell::of_point(record, point) {
            for metric in cell.judged_metrics() {
                let of = |candidate| Self::of(cell.pairs(candidate, metric), cell.alpha());
                all.extend((1..record.plan.variants.len()).filter_map(of));
            }
        }
        all
    }

    fn of((baseline, candidate): (Vec<f64>, Vec<f64>), alpha: f64) -> Option<Self> {
        let logs = baseline.iter().zip(&candidate).map(|(one, other)| (other / one).ln());
        // A value that leaves zero counts as a change by a factor of e.
        let logs: Vec<f64> = logs.filter(|log| !log.is_nan()).map(|log| log.clamp(-1.0, 1.0)).collect();
        let first = *logs.first()?;
        let count = logs.len() as f64;
        let mean = logs.iter().sum::<f64>() / count;
        let is_clear = || {
            let interval = stats::log_ratio_interval(&baseline, &candidate, alpha)?;
            let error = interval.half_width / stats::critical_t(baseline.len(), alpha)?;
            Some(interval.centre.abs() > interval.half_width + error * SURE_ERRORS)
        };
        let is_sure = logs.len() >= LEAST_ROUNDS as usize && is_clear() != Some(false);
        Some(Self { first, count, mean, squares: logs.iter().map(|log| (log - mean).powi(2)).sum(), is_sure })
    }

    /// How many standard errors from 1 the ratio is, if that is still in doubt.
    fn doubt(&self, usual_spread: f64) -> f64 {
        let variance = (self.squares + USUAL_ROUNDS * usual_spread.powi(2)) / (self.count - 1.0 + USUAL_ROUNDS);
        if self.is_sure { 0.0 } else { self.mean.abs() / (variance / self.count).sqrt() }
    }
}

impl Runner<'_, '_> {
    /// The one of `parts` to run next. A part's share grows with the cube of its doubt, up to that of all the others.
    pub(super) fn next_part(&self, parts: &[usize]) -> Option<usize> {
        let rounds = |point: &usize| self.record.points[*point].rounds;
        let least = if parts.len() <= FEW_PARTS { 2 } else { 1 };
        if let Some(owed) = parts.iter().copied().min_by_key(rounds).filter(|point| rounds(point) < least) {
            return Some(owed);
        }
        // Most parts have not changed, so their first rounds show the noise.
        let firsts = self.points.iter().filter_map(|progress| progress.evidence.first());
        let median = stats::median(&Vec::from_iter(firsts.map(|own| own.first.abs())));
        let usual_spread = (median.unwrap_or(0.0) / MEDIAN_SIZE).max(LEAST_SPREAD);
        let served = |point: &usize| {
            let progress = &self.points[*point];
            let doubt = progress.evidence.iter().map(|own| own.doubt(usual_spread)).fold(0.0, f64::max);
            progress.spent.div_f64((1.0 + doubt.powi(3)).min(parts.len() as f64))
        };
        parts.iter().copied().min_by_key(served)
    }
}

#[cfg(test)]
mod tests {
    use crate::analysis::{Cell, Verdict};
    use crate::protocol::{Parts, TrialKind};
    use crate::record::Record;
    use crate::runner::simulation::{NoiseModel, SimulatedHost, speeds};

    /// A harness of `count` benchmarks, in which those in `changed` are 5% slower.
    fn harness(count: usize, changed: &[usize], noise: f64, seed: u64) -> Record {
        let values = Vec::from_iter((0..count).map(|value| value.to_string())).join(",");
        let plan = crate::plan::tests::plan("command", &format!("--set cmd=x -b env.A=1 --sweep env.B={values}"));
        let mut host = SimulatedHost::new(&plan, seed, NoiseModel::HeavyTailed(noise), speeds(&[1.0, 0.95]));
        host.traits.kind = TrialKind::Runs { is_single: false, may_report: false };
        host.traits.parts = Parts::OneOf { whole: "x".into(), program: String::new() };
        host.changed = Some(changed.into());
        host.run()
    }

    fn called(record: &Record) -> Vec<usize> {
        let differs = |cell: &Cell| cell.verdicts().any(|own| matches!(own.verdict, Verdict::Better | Verdict::Worse));
        Cell::all(record).filter(differs).map(|cell| cell.index).collect()
    }

    #[test]
    fn the_few_changed_among_many_are_found_within_one_limit() {
        let record = harness(500, &[7, 250, 499], 0.015, 1);
        assert_eq!(called(&record), [7, 250, 499]);
        assert!(record.points.iter().all(|point| point.rounds > 0));
        // The first rounds take 50 s, and the limit is three minutes.
        assert!((200.0..235.0).contains(&record.seconds), "{}", record.seconds);
    }

    #[test]
    fn changes_that_are_small_beside_the_noise_are_found() {
        let found: usize = (0..10).map(|seed| called(&harness(20, &[3, 9, 15], 0.06, seed)).len()).sum();
        assert!(found >= 27, "{found}");
    }

    #[test]
    fn a_loss_is_found_among_hundreds_though_one_round_hardly_shows_it() {
        let found: usize = (0..3).map(|seed| called(&harness(300, &[7, 150, 299], 0.02, seed)).len()).sum();
        assert!(found >= 7, "{found}");
    }

    #[test]
    fn following_leads_raises_no_false_alarms() {
        let alarms = (0..100).filter(|seed| !called(&harness(20, &[], 0.015, *seed)).is_empty()).count();
        assert!(alarms <= 8, "{alarms}");
    }
}

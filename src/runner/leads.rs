//! Shares one time limit among the parts of a harness, with most of it for those that look changed.
//!
//! This chooses only which part runs next. A part that looks changed gets more time until it no longer does, or until it
//! is far past what a verdict needs, so the choice stops nothing at a lucky result.

use std::time::Duration;

use super::Runner;
use crate::analysis::{Cell, LEAST_ROUNDS};
use crate::record::Record;
use crate::stats;

/// A part's weight grows with the cube of its ratio's distance from 1, up to this many standard errors.
const MOST_ERRORS: f64 = 3.0;
/// A part needs no more time than the others once its ratio is this many standard errors past a verdict.
const SURE_ERRORS: f64 = 1.3;
/// Parts whose ratios are this many standard errors from 1 are leads.
const LEAD_ERRORS: f64 = 2.0;
/// Among very many parts the weights would not give the leads enough, so they get at least this share of the time.
const LEAD_SHARE: f64 = 0.5;
/// A part's first rounds say little about its noise. So it starts with this spread, as if from so many rounds.
const USUAL_SPREAD: f64 = 0.03;
const USUAL_ROUNDS: f64 = 2.0;

/// How changed a part looks.
#[derive(Clone, Copy, Default)]
pub struct Suspicion {
    /// How many standard errors from 1 the furthest ratio is, of those that are still in doubt.
    errors: f64,
}

impl Suspicion {
    /// Looks at a point's primary and gated metrics.
    pub fn of(record: &Record, point: usize) -> Self {
        let mut errors: f64 = 0.0;
        for cell in Cell::of_point(record, point) {
            for metric in cell.judged_metrics() {
                for candidate in 1..record.plan.variants.len() {
                    let (baseline, other) = cell.pairs(candidate, metric);
                    let own = standard_errors(&baseline, &other);
                    let needed = stats::critical_t(baseline.len(), cell.alpha());
                    let is_sure = baseline.len() >= LEAST_ROUNDS as usize
                        && needed.is_some_and(|needed| own > needed + SURE_ERRORS);
                    errors = if is_sure { errors } else { errors.max(own) };
                }
            }
        }
        Self { errors }
    }

    fn is_lead(self) -> bool {
        self.errors >= LEAD_ERRORS
    }

    fn weight(self) -> f64 {
        1.0 + self.errors.min(MOST_ERRORS).powi(3)
    }
}

fn standard_errors(baseline: &[f64], candidate: &[f64]) -> f64 {
    let logs = baseline.iter().zip(candidate).map(|(one, other)| (other / one).ln());
    // A value that leaves zero counts as a change by a factor of e.
    let logs: Vec<f64> = logs.filter(|log| !log.is_nan()).map(|log| log.clamp(-1.0, 1.0)).collect();
    let count = logs.len() as f64;
    let mean = logs.iter().sum::<f64>() / count;
    let squares = logs.iter().map(|log| (log - mean).powi(2)).sum::<f64>() + USUAL_ROUNDS * USUAL_SPREAD.powi(2);
    mean.abs() / (squares / (count - 1.0 + USUAL_ROUNDS) / count).sqrt()
}

/// The time that the parts have had since their first rounds.
#[derive(Default)]
pub struct SharedTime {
    leads: Duration,
    pub total: Duration,
}

impl SharedTime {
    pub fn add(&mut self, suspicion: Suspicion, time: Duration) {
        self.total += time;
        if suspicion.is_lead() {
            self.leads += time;
        }
    }
}

impl Runner<'_, '_> {
    /// The one of `parts` to run next.
    pub(super) fn next_part(&self, parts: &[usize]) -> Option<usize> {
        let rounds = |point: &usize| self.record.points[*point].rounds;
        if let Some(unseen) = parts.iter().find(|point| rounds(point) == 0) {
            return Some(*unseen);
        }
        let suspicion = |point: &usize| self.points[*point].suspicion;
        let served = |point: &usize| self.points[*point].spent.div_f64(suspicion(point).weight());
        let is_owed = self.shared_time.leads < self.shared_time.total.mul_f64(LEAD_SHARE);
        let leads = parts.iter().copied().filter(|point| is_owed && suspicion(point).is_lead());
        let strongest = leads.max_by(|a, b| suspicion(a).errors.total_cmp(&suspicion(b).errors));
        strongest.or_else(|| parts.iter().copied().min_by_key(served))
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
    fn following_leads_raises_no_false_alarms() {
        let alarms = (0..100).filter(|seed| !called(&harness(20, &[], 0.015, *seed)).is_empty()).count();
        assert!(alarms <= 8, "{alarms}");
    }
}

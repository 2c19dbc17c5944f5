//! Shares one time limit among the parts of a harness, with most of it for those that look changed.
//!
//! This chooses only which part runs next. A part that looks changed is measured until it no longer does, or until its
//! interval is narrow, so the choice stops nothing at a lucky result.

use std::time::Duration;

use super::Runner;
use crate::analysis::{Cell, LEAST_ROUNDS};
use crate::record::Record;
use crate::units::Metric;

/// A part is a lead if its ratio is this many standard errors from 1.
const LEAD_ERRORS: f64 = 2.0;
/// The leads get this many times as much time as the other parts, among which a change may yet show.
const LEAD_WEIGHT: u32 = 2;
/// A part's first rounds say little about its noise. So it starts with this spread, as if from so many rounds.
const USUAL_SPREAD: f64 = 0.03;
const USUAL_ROUNDS: f64 = 2.0;

/// The time that the leads and the other parts have had since their first rounds.
#[derive(Default)]
pub struct SharedTime {
    leads: Duration,
    others: Duration,
}

impl SharedTime {
    pub fn add(&mut self, suspicion: f64, time: Duration) {
        *if suspicion >= LEAD_ERRORS { &mut self.leads } else { &mut self.others } += time;
    }

    pub fn total(&self) -> Duration {
        self.leads + self.others
    }
}

/// How many standard errors from 1 the furthest ratio of a point's primary and gated metrics is.
pub fn suspicion(record: &Record, point: usize) -> f64 {
    let of = |cell: &Cell, candidate: usize, metric: &Metric| {
        let [baseline, candidate] =
            [cell.baseline_of(candidate), candidate].map(|variant| cell.by_round(cell.counted(variant), metric));
        let ratios = baseline.iter().filter_map(|(round, value)| Some((candidate.get(round)? / value).ln()));
        // A value that leaves zero counts as a change by a factor of e.
        let logs: Vec<f64> = ratios.filter(|log| !log.is_nan()).map(|log| log.clamp(-1.0, 1.0)).collect();
        let count = logs.len() as f64;
        let mean = logs.iter().sum::<f64>() / count;
        let squares = logs.iter().map(|log| (log - mean).powi(2)).sum::<f64>() + USUAL_ROUNDS * USUAL_SPREAD.powi(2);
        mean.abs() / (squares / (count - 1.0 + USUAL_ROUNDS) / count).sqrt()
    };
    let mut most: f64 = 0.0;
    for cell in Cell::of_point(record, point) {
        for metric in cell.judged_metrics() {
            most = (1..record.plan.variants.len()).map(|candidate| of(&cell, candidate, metric)).fold(most, f64::max);
        }
    }
    most
}

impl Runner<'_, '_> {
    /// The one of `parts` to run next.
    pub(super) fn next_part(&self, parts: &[usize]) -> Option<usize> {
        let rounds = |point: &usize| self.record.points[*point].rounds;
        if let Some(unseen) = parts.iter().find(|point| rounds(point) == 0) {
            return Some(*unseen);
        }
        let suspicion = |point: &usize| self.points[*point].suspicion;
        let (leads, others): (Vec<usize>, Vec<usize>) = parts.iter().partition(|point| suspicion(point) >= LEAD_ERRORS);
        let is_for_others = self.shared_time.leads > self.shared_time.others * LEAD_WEIGHT;
        let least_measured = |points: Vec<usize>| points.into_iter().min_by_key(|point| self.points[*point].spent);
        if leads.is_empty() || is_for_others && !others.is_empty() {
            return least_measured(others);
        }
        let new = leads.iter().copied().filter(|point| rounds(point) < LEAST_ROUNDS);
        new.max_by(|a, b| suspicion(a).total_cmp(&suspicion(b))).or_else(|| least_measured(leads))
    }
}

#[cfg(test)]
mod tests {
    use crate::analysis::{Cell, Verdict};
    use crate::protocol::{Parts, TrialKind};
    use crate::record::Record;
    use crate::runner::simulation::{NoiseModel, SimulatedHost, speeds};

    /// A harness of `count` benchmarks, in which those in `changed` are 5% slower.
    fn harness(count: usize, changed: &[usize], seed: u64) -> Record {
        let values = Vec::from_iter((0..count).map(|value| value.to_string())).join(",");
        let plan = crate::plan::tests::plan("command", &format!("--set cmd=x -b env.A=1 --sweep env.B={values}"));
        let mut host = SimulatedHost::new(&plan, seed, NoiseModel::HeavyTailed(0.015), speeds(&[1.0, 0.95]));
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
        let record = harness(500, &[7, 250, 499], 1);
        assert_eq!(called(&record), [7, 250, 499]);
        assert!(record.points.iter().all(|point| point.rounds > 0));
        // The first rounds take 50 s, and the limit is three minutes.
        assert!((200.0..235.0).contains(&record.seconds), "{}", record.seconds);
    }

    #[test]
    fn following_leads_raises_no_false_alarms() {
        let alarms = (0..100).filter(|seed| !called(&harness(20, &[], *seed)).is_empty()).count();
        assert!(alarms <= 8, "{alarms}");
    }
}

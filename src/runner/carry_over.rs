//! The check that every sliced run makes on itself: does a variant do as well after another's slice
//! as after its own?

use std::collections::BTreeMap;

use super::schedule::{COMMAND_BUSY_WITHIN, busy_share, phases};
use crate::protocol::{Outcome, Tally, Turn};
use crate::stats;
use crate::units::Role;

/// A sliced command gets a whole round beside one round in this many.
pub const COMMAND_CHECK_EVERY: u32 = 3;
/// The check is repeated after every round, so each single check must rarely be wrong.
const ALPHA: f64 = 0.002;
const LEAST_SAMPLES: usize = 3;

#[derive(Default)]
pub struct CarryOver {
    /// For each phase and candidate, by how much slicing moved the logarithm of its ratio in each round.
    shifts: BTreeMap<(usize, usize), Vec<f64>>,
    /// For each variant of a command, how many CPUs it kept busy during its turns in each round.
    busy: BTreeMap<usize, Vec<f64>>,
}

impl CarryOver {
    pub fn add_slices(&mut self, turns: &[Turn], phases: &[Vec<Tally>]) {
        for (phase, tallies) in phases.iter().enumerate() {
            // Each variant has two sums: of all its slices, and of the slices that followed one of its own.
            let mut sums: BTreeMap<usize, [Tally; 2]> = BTreeMap::new();
            for (index, (turn, tally)) in turns.iter().zip(tallies).enumerate() {
                let [all, after_own] = sums.entry(turn.variant).or_default();
                *all += *tally;
                if index > 0 && turns[index - 1].variant == turn.variant {
                    *after_own += *tally;
                }
            }
            let bias =
                |(variant, [all, after_own]): (usize, [Tally; 2])| Some((variant, all.rate()? / after_own.rate()?));
            self.add(phase, &sums.into_iter().filter_map(bias).collect());
        }
    }

    pub fn add_sliced_commands(&mut self, sliced: &Outcome) {
        for (variant, phase) in phases(sliced) {
            self.busy.entry(variant).or_default().extend(busy_share(phase));
        }
    }

    /// A command has no rate within a run, so it is checked against a whole run now and then.
    pub fn add_whole_commands(&mut self, sliced: &Outcome, whole: &Outcome) {
        let values =
            |outcome| phases(outcome).filter_map(|(variant, phase)| Some((variant, phase.value_as(&Role::WallTime)?)));
        let whole: BTreeMap<usize, f64> = values(whole).collect();
        self.add(
            0,
            &values(sliced).filter_map(|(variant, value)| Some((variant, value / whole.get(&variant)?))).collect(),
        );
    }

    /// Adds one round. A variant's bias is its sliced value over its undisturbed one, and a bias that all variants
    /// share cancels in the ratio.
    fn add(&mut self, phase: usize, biases: &BTreeMap<usize, f64>) {
        let Some(baseline) = biases.values().next() else { return };
        for (candidate, bias) in biases.iter().skip(1) {
            self.shifts.entry((phase, *candidate)).or_default().push((bias / baseline).ln());
        }
    }

    /// Objects if, beyond noise, slicing moves a ratio by a quarter of the margin, or if a command's
    /// turns were not all its own.
    pub fn objection(&self, margin: f64) -> Option<String> {
        for shares in self.busy.values() {
            // Neighbours can only lower the share, so the highest is the command's own.
            let highest = shares.iter().copied().fold(0.0, f64::max);
            if highest > 1.0 + 2.0 * COMMAND_BUSY_WITHIN {
                return Some("the command kept running while it was paused".into());
            } else if shares.len() >= LEAST_SAMPLES && highest < 1.0 - 2.0 * COMMAND_BUSY_WITHIN {
                return Some(format!("the command had the CPU for only {:.0}% of its slices", highest * 100.0));
            }
        }
        let alpha = ALPHA / self.shifts.len() as f64;
        let samples = self.shifts.values().filter(|shifts| shifts.len() >= LEAST_SAMPLES);
        let mut intervals = samples.filter_map(|shifts| stats::mean_interval(shifts, alpha));
        let shift = intervals.find(|shift| shift.excludes_zero() && shift.centre.abs() > margin / 4.0)?;
        Some(format!("carry-over between slices moved the ratio by {:.1}%", shift.centre.exp_m1().abs() * 100.0))
    }
}

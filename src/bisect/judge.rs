//! Where revisions stand against each other, from rounds that hold them all.
//!
//! A search takes many decisions, beside whatever else the machine is doing. So it uses a trimmed mean of the
//! rounds' log ratios, which a burst of noise hardly moves, unless the loss is itself in rare stalls.

use serde::{Deserialize, Serialize};

use crate::analysis::Cell;
use crate::record::Record;
use crate::stats::{self, Interval};
use crate::units::Direction;

/// Each decision is looked at several times, so each look is strict.
const ALPHA: f64 = 0.01;
const TRIMS: [f64; 3] = [0.0, 0.2, 0.35];
/// The share of the loss that other commits may have before it counts as spread.
const SPREAD: f64 = 0.25;

/// The cell that is followed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub point: usize,
    pub phase: Option<String>,
}

/// For each round, each variant's logarithm of the primary metric, turned so that more is worse.
pub struct Rounds {
    values: Vec<Vec<f64>>,
    trim: f64,
}

/// A share of the loss between the two ends, with its interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub share: f64,
    pub low: f64,
    pub high: f64,
}

/// What the last experiment says of a commit and its parent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Confirmation {
    Alone,
    /// It lost something, and so did others.
    Partly,
    ParentIsBad,
    IsGood,
    /// It lost little or nothing, halfway up a slope.
    Gradual,
    Unsure,
}

impl Rounds {
    /// They are trimmed by as much as shows the ends' difference most clearly, unless that hides most of it.
    fn new(values: Vec<Vec<f64>>) -> Self {
        let ends: Vec<f64> = values.iter().map(|own| own[own.len() - 1] - own[0]).collect();
        let least = stats::trimmed_interval(&ends, 0.0, ALPHA).map_or(0.0, |plain| plain.low() / 2.0);
        let clarity = |trim: &f64| {
            let loss = stats::trimmed_interval(&ends, *trim, ALPHA).filter(|loss| loss.centre > least);
            loss.map_or(f64::MIN, |loss| loss.centre / loss.half_width)
        };
        Self {
            trim: TRIMS.into_iter().rev().max_by(|a, b| clarity(a).total_cmp(&clarity(b))).unwrap_or_default(),
            values,
        }
    }

    fn of_cell(cell: &Cell) -> Self {
        let sign = if cell.primary().better == Direction::Higher { -1.0 } else { 1.0 };
        let value = |variant: usize, round: &u32| {
            Some(cell.shown(variant).series(cell.primary())?.values.get(round)?.ln() * sign)
                .filter(|own| own.is_finite())
        };
        let rounds = cell.recorded().noise.iter().filter_map(|(round, _)| {
            (0..cell.recorded().variants.len()).map(|variant| value(variant, round)).collect()
        });
        Self::new(rounds.collect())
    }

    /// Of an experiment that has only the target's point.
    pub fn of(record: &Record, target: &Target) -> Self {
        let cell = Cell::all(record).find(|cell| cell.phase() == target.phase.as_deref());
        cell.map_or(Self::new(Vec::new()), |cell| Self::of_cell(&cell))
    }

    /// The interval of a weighted sum of variants. The good end is the first, and the bad end the last.
    fn contrast(&self, weights: &[(usize, f64)], ends: [f64; 2], alpha: f64) -> Option<Interval> {
        let sum = |own: &Vec<f64>| {
            weights.iter().map(|(variant, weight)| own[*variant] * weight).sum::<f64>()
                + own[0] * ends[0]
                + own[own.len() - 1] * ends[1]
        };
        stats::trimmed_interval(&self.values.iter().map(sum).collect::<Vec<_>>(), self.trim, alpha)
    }

    fn loss(&self) -> Option<Interval> {
        self.contrast(&[], [-1.0, 1.0], ALPHA)
    }

    /// How much of the loss lies between two variants.
    pub fn between(&self, from: usize, to: usize) -> Option<Position> {
        let (step, loss) = (
            self.contrast(&[(from, -1.0), (to, 1.0)], [0.0; 2], ALPHA)?,
            self.loss().filter(|loss| loss.centre > 0.0)?.centre,
        );
        Some(Position { share: step.centre / loss, low: step.low() / loss, high: step.high() / loss })
    }

    /// Whether `variant` is nearer to the bad end, and whether more rounds are unlikely to change that.
    pub fn side(&self, variant: usize) -> (bool, bool) {
        let Some((lean, loss)) = self.contrast(&[(variant, 1.0)], [-0.5; 2], ALPHA).zip(self.loss()) else {
            return (false, false);
        };
        let is_midway = !lean.excludes_zero() && lean.centre.abs() + lean.half_width < loss.centre * SPREAD;
        (lean.centre > 0.0 || is_midway, (lean.excludes_zero() || is_midway) && loss.low() > 0.0)
    }

    /// What holds so far, and whether that is settled.
    pub fn confirm(&self, parent: usize, commit: usize) -> (Confirmation, bool) {
        let Some((step, loss)) = self.between(parent, commit).zip(self.loss()) else {
            return (Confirmation::Unsure, false);
        };
        // There is no interval if the two are the ends themselves.
        let rest = self.contrast(&[(parent, 1.0), (commit, -1.0)], [-1.0, 1.0], ALPHA);
        let [low, share, high] =
            rest.map_or([0.0; 3], |rest| [rest.low(), rest.centre, rest.high()].map(|end| end / loss.centre));
        let may_have_all = self.between(0, parent).is_some_and(|own| own.high > 1.0 - SPREAD / 2.0);
        let may_have_none = self.between(0, commit).is_some_and(|own| own.low < SPREAD / 2.0);
        match (step.low > 0.0, self.side(parent), self.side(commit)) {
            (true, ..) if low > 0.0 && share > SPREAD => (Confirmation::Partly, low > SPREAD / 2.0),
            (true, ..) => (Confirmation::Alone, high < SPREAD * 2.0 && loss.excludes_zero()),
            _ if step.high > SPREAD * 2.0 || !loss.excludes_zero() => (Confirmation::Unsure, false),
            (_, (true, true), _) if may_have_all => (Confirmation::ParentIsBad, true),
            (_, _, (false, true)) if may_have_none => (Confirmation::IsGood, true),
            _ if may_have_all || may_have_none => (Confirmation::Unsure, false),
            _ => (Confirmation::Gradual, step.high < SPREAD),
        }
    }
}

/// Of an experiment with only the two ends, the cell that is most clearly worse by more than the margin.
pub fn target(record: &Record) -> Option<Target> {
    let alpha = ALPHA / 10.0 / record.plan.cells() as f64;
    let judge = |cell: Cell| {
        let loss = Rounds::of_cell(&cell).contrast(&[], [-1.0, 1.0], alpha)?;
        let target = Target { point: cell.index, phase: cell.phase().map(Into::into) };
        (loss.low() > 0.0 && loss.centre > record.plan.margin.ln_1p())
            .then_some((loss.centre / loss.half_width, target))
    };
    Cell::all(record).filter_map(judge).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, target)| target)
}

#[cfg(test)]
mod tests {
    use rand::rngs::Xoshiro256PlusPlus;
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// One trial in ten meets a burst that is twenty times the whole loss.
    fn rounds(seed: u64, shares: &[f64]) -> Rounds {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut trial =
            |share: &f64| share * 0.05 + rng.random_range(-0.02..0.02) + if rng.random_bool(0.1) { 1.0 } else { 0.0 };
        Rounds::new((0..1000).map(|_| shares.iter().map(&mut trial).collect()).collect())
    }

    #[test]
    fn a_loss_that_is_in_rare_stalls_is_not_trimmed_away() {
        let round = |number: u32| {
            vec![0.0, 0.001 + f64::from(number % 7) * 1e-4 + if number.is_multiple_of(10) { 1.0 } else { 0.0 }]
        };
        assert_eq!(Rounds::new((0..200).map(round).collect()).trim, 0.0);
    }

    #[test]
    fn bursts_do_not_hide_where_a_commit_stands() {
        for seed in 0..20 {
            assert_eq!(
                [rounds(seed, &[0.0, 0.0, 1.0]).side(1), rounds(seed, &[0.0, 1.0, 1.0]).side(1)],
                [(false, true), (true, true)],
                "{seed}"
            );
            for (shares, expected) in [
                ([0.0, 0.0, 1.0, 1.0], Confirmation::Alone),
                ([0.0, 0.3, 0.7, 1.0], Confirmation::Partly),
                ([0.0, 1.0, 1.0, 1.0], Confirmation::ParentIsBad),
                ([0.0, 0.0, 0.0, 1.0], Confirmation::IsGood),
                ([0.0, 0.5, 0.5, 1.0], Confirmation::Gradual),
            ] {
                assert_eq!(rounds(seed, &shares).confirm(1, 2).0, expected, "{seed}");
            }
        }
    }
}

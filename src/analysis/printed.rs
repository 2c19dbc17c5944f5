//! Notices when a program's own numbers move though its wall time does not.

use std::collections::BTreeMap;

use super::{Cell, Comparison};
use crate::stats;
use crate::text::quoted;
use crate::units::{Direction, NumberKind, PrintedNumber, Role};

/// The chance that any of a command's numbers passes the test of significance by luck.
const ALPHA: f64 = 0.01;
/// A number that moves by this factor in every round has plainly moved, however few or noisy the rounds.
const PLAIN_FACTOR: f64 = 1.2;
/// Wall time follows a number if it moves the same way, and at least this much as far.
const FOLLOWS: f64 = 0.5;
/// Wall time has not followed if it fell short in this share of the rounds, as well as on average.
const MOST_ROUNDS: f64 = 0.65;
/// A printed time can be the program's own elapsed time if it is this share of the wall time.
const LEAST_OF_WALL: f64 = 0.02;
/// A rate is only a printed time seen another way if their product changes by less than this share of the rate's move.
const SAME_MOVE: f64 = 0.1;
/// A rate or a count of zero stands for this share of the other side's, so that the two have a ratio.
const NEARLY_NOTHING: f64 = 1e-3;

/// A program may run for a fixed time if its wall time moves by less than this factor.
const FIXED_TIME: f64 = 1.05;

/// One printed number in the rounds that have it on both sides.
struct Candidate<'a> {
    /// The number as the candidate printed it last.
    printed: PrintedNumber<'a>,
    /// The baseline's and the candidate's value in each round.
    values: Vec<[f64; 2]>,
    walls: Vec<[f64; 2]>,
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

fn log_ratio([before, after]: &[f64; 2]) -> f64 {
    (after / before).ln()
}

impl<'a> Cell<'a> {
    /// Why a comparison of wall times answers nothing, if the command's own output says otherwise.
    pub(super) fn objection(&self, comparison: &Comparison) -> Option<String> {
        if !comparison.metric.has_role(&Role::WallTime) {
            return None;
        }
        let all = self.candidates(comparison);
        let moved: Vec<_> = all.iter().filter(|own| own.has_moved(self.record.plan.margin, all.len())).collect();
        let elapsed: Vec<_> = all.iter().filter(|own| own.is_elapsed_time()).collect();
        let is_explained = |own: &Candidate| own.is_followed() || elapsed.iter().any(|time| own.mirrors(time));
        let unexplained = moved.into_iter().filter(|own| !is_explained(own));
        let clearest = unexplained.min_by(|a, b| {
            a.printed.kind.cmp(&b.printed.kind).then(b.slowdown().abs().total_cmp(&a.slowdown().abs()))
        })?;
        let PrintedNumber { kind, key, line } = clearest.printed;
        let ratio = |pairs: &[[f64; 2]]| mean(pairs.iter().map(log_ratio)).exp();
        let [own, wall] = [ratio(&clearest.values), ratio(&clearest.walls)];
        let decimals = (1.0 - own.log10().floor()).clamp(2.0, 9.0) as usize;
        Some(format!(
            "wall time is not the answer: it is {wall:.2} times the baseline's, but the {} in `{line}` is \
             {own:.decimals$} times; to judge by that, add --set {} (or keep to wall time with --set tool=false)",
            kind.word(),
            quoted(key),
        ))
    }

    /// Each number that a variant printed, by its key and round.
    fn printed(&self, variant: usize) -> BTreeMap<(&'a str, u32), (PrintedNumber<'a>, f64)> {
        let mut all = BTreeMap::new();
        for (name, values) in &self.counted(variant).counters {
            if let Some(printed) = PrintedNumber::from_counter(name) {
                all.extend(values.iter().map(|(round, value)| ((printed.key, *round), (printed, *value))));
            }
        }
        all
    }

    fn candidates(&self, comparison: &Comparison) -> Vec<Candidate<'a>> {
        let sides = [comparison.baseline, comparison.candidate];
        let [baseline, candidate] = sides.map(|variant| self.printed(variant));
        let walls = sides.map(|variant| self.counted(variant).series(&comparison.metric));
        let mut all: BTreeMap<&str, Candidate> = BTreeMap::new();
        for ((key, round), (printed, after)) in candidate {
            let [Some(one), Some(other)] = walls.map(|series| series?.values.get(&round)) else { continue };
            let Some((_, before)) = baseline.get(&(key, round)) else { continue };
            // A time of zero was rounded, and says nothing.
            let least =
                if printed.kind.better() == Direction::Higher { before.max(after) * NEARLY_NOTHING } else { 0.0 };
            let values = [*before, after].map(|value| if value > 0.0 { value } else { least });
            if log_ratio(&values).is_finite() {
                let own = all.entry(key).or_insert(Candidate { printed, values: Vec::new(), walls: Vec::new() });
                own.printed = printed;
                own.values.push(values);
                own.walls.push([*one, *other]);
            }
        }
        all.into_values().collect()
    }
}

impl Candidate<'_> {
    /// For each round, the logarithm of how many times slower the number says that the candidate is.
    fn slowdowns(&self) -> impl ExactSizeIterator<Item = f64> {
        let sign = if self.printed.kind.better() == Direction::Higher { -1.0 } else { 1.0 };
        self.values.iter().map(move |pair| sign * log_ratio(pair))
    }

    fn slowdown(&self) -> f64 {
        mean(self.slowdowns())
    }

    /// Whether the number moved by more than the margin and by more than chance, as one of `rivals` that could have.
    fn has_moved(&self, margin: f64, rivals: usize) -> bool {
        let steps: Vec<f64> = self.slowdowns().map(|step| step * self.slowdown().signum()).collect();
        let range = |side: usize| {
            let logs = self.values.iter().map(|pair| pair[side].ln());
            (logs.clone().fold(f64::INFINITY, f64::min), logs.fold(f64::NEG_INFINITY, f64::max))
        };
        let [(low, high), (other_low, other_high)] = [range(0), range(1)];
        let gap = (other_low - high).max(low - other_high);
        // Two values a side may well lie close together by chance, so they need a wider gap.
        let stand_apart = gap > (high - low).max(other_high - other_low) * if steps.len() > 2 { 1.0 } else { 5.0 };
        let is_plain = steps.iter().all(|step| *step > PLAIN_FACTOR.ln());
        let is_significant = stats::mean_interval(&steps, ALPHA / rivals as f64).is_some_and(|own| own.excludes_zero());
        let is_clear = match self.printed.kind {
            // Work that is done in a fixed time varies from run to run, as a size or a checksum does not.
            NumberKind::Other => {
                let is_fixed_time = mean(self.walls.iter().map(log_ratio)).abs() < FIXED_TIME.ln();
                (is_significant || stand_apart && is_plain) && is_fixed_time && low < high && other_low < other_high
            }
            _ => stand_apart || is_plain || is_significant,
        };
        steps.len() > 1 && self.slowdown().abs() > margin.ln_1p() && is_clear
    }

    /// Whether wall time's steps go the same way as the number's own, and a good part as far.
    fn keeps_up(own: impl ExactSizeIterator<Item = f64>, wall: impl Iterator<Item = f64>) -> bool {
        let own: Vec<f64> = own.collect();
        let sign = own.iter().sum::<f64>().signum();
        let shortfalls: Vec<f64> = own.iter().zip(wall).map(|(own, wall)| sign * (own * FOLLOWS - wall)).collect();
        let short = shortfalls.iter().filter(|shortfall| **shortfall > 0.0).count();
        shortfalls.iter().sum::<f64>() <= 0.0 || (short as f64) < MOST_ROUNDS * shortfalls.len() as f64
    }

    fn is_followed(&self) -> bool {
        let walls = || self.walls.iter().map(log_ratio);
        // A count that takes longer as it grows is only more work.
        let is_more_work =
            self.printed.kind >= NumberKind::Count && Self::keeps_up(self.slowdowns(), walls().map(|step| -step));
        Self::keeps_up(self.slowdowns(), walls()) || is_more_work || self.is_elapsed_time()
    }

    /// Whether the number is a part of the wall time, which changes by as many seconds though by a smaller factor.
    fn is_elapsed_time(&self) -> bool {
        let longer = |pairs: &[[f64; 2]]| mean(pairs.iter().map(|[before, after]| before.max(*after)));
        let step = |[before, after]: &[f64; 2]| after - before;
        self.printed.kind == NumberKind::Time
            && longer(&self.values) >= longer(&self.walls) * LEAST_OF_WALL
            && Self::keeps_up(self.values.iter().map(step), self.walls.iter().map(step))
    }

    /// Whether the number is a fixed amount of work divided by `time`, or the other way round.
    fn mirrors(&self, time: &Self) -> bool {
        (self.slowdown() - time.slowdown()).abs() < self.slowdown().abs() * SAME_MOVE
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::Xoshiro256PlusPlus;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::record::{Measured, Record};
    use crate::units::Metric;
    use NumberKind::{Count, Rate, Time};

    /// How many of 200 experiments object. `trial` makes a wall time and numbers from a variant and two random factors.
    fn objections(rounds: u32, noise: f64, trial: impl Fn(usize, f64, f64) -> (f64, Vec<(NumberKind, f64)>)) -> usize {
        let plan = crate::plan::tests::plan("command", "-a cmd=one -b cmd=other");
        let objects = |seed: &u64| {
            let mut record = Record::new(plan.clone());
            let mut rng = Xoshiro256PlusPlus::seed_from_u64(*seed);
            for (round, variant) in (0..rounds).flat_map(|round| [(round, 0), (round, 1)]) {
                let mut factor = || 1.0 + noise * (rng.random_range(-1.0..1.0) + rng.random_range(-1.0..1.0));
                let (wall, numbers) = trial(variant, factor(), factor());
                let counter = |(kind, value): (NumberKind, f64)| {
                    (PrintedNumber { kind, key: kind.word(), line: "" }.counter(), value)
                };
                let counters = numbers.into_iter().map(counter).collect();
                let measured = Measured { values: vec![(Metric::wall_time(), wall)], counters, ..Measured::default() };
                record.points[0].variants[variant].counted[0].add(round, &measured);
            }
            let cell = Cell::all(&record).next().unwrap();
            cell.objection(&cell.compare(1, cell.primary())).is_some()
        };
        (0..200).filter(objects).count()
    }

    #[test]
    fn a_number_that_moves_in_a_fixed_time_objects_after_few_rounds() {
        let fixed = |kind, values: [f64; 2]| {
            move |side: usize, own, wall: f64| (1.0 + wall / 100.0, vec![(kind, values[side] * own)])
        };
        assert_eq!(objections(3, 0.1, fixed(Rate, [100.0, 50.0])), 200);
        assert_eq!(objections(3, 0.01, fixed(Rate, [100.0, 90.0])), 200);
        assert_eq!(objections(2, 0.0, fixed(Rate, [100.0, 0.0])), 200);
        assert_eq!(objections(3, 0.1, fixed(Time, [1e-4, 2e-4])), 200);
        assert_eq!(objections(3, 0.1, fixed(Count, [100.0, 200.0])), 200);
        assert_eq!(objections(20, 0.05, fixed(Rate, [100.0, 88.0])), 200);
    }

    #[test]
    fn an_unexplained_number_objects_only_if_it_behaves_like_work_in_a_fixed_time() {
        let other = |value| vec![(NumberKind::Other, value)];
        assert_eq!(objections(10, 0.03, |side, own, _| (1.0, other([100.0, 80.0][side] * own))), 200);
        assert_eq!(objections(10, 0.03, |side, _, _| (1.0, other([100.0, 80.0][side]))), 0, "a size");
        assert_eq!(objections(10, 0.03, |side, own, _| ([1.0, 1.1][side], other([1.0, 9.0][side] * own))), 0);
        assert!(objections(10, 0.49, |_, own, _| (1.0, other(own))) <= 6, "a random number");
    }

    #[test]
    fn a_wall_time_that_moves_the_wrong_way_is_no_answer() {
        assert_eq!(
            objections(5, 0.02, |side, own, wall| ([1.0, 0.75][side] * wall, vec![(Time, [1e-6, 1.5e-6][side] * own)])),
            200
        );
    }

    #[test]
    fn noise_seldom_objects() {
        for rounds in [3, 5, 10] {
            let count = objections(rounds, 0.1, |_, own, _| (1.0, vec![(Rate, own)]));
            assert!(count <= 8, "{count} in {rounds} rounds");
        }
    }

    #[test]
    fn a_number_that_only_mirrors_wall_time_does_not_object() {
        let like_dd = |start: f64| {
            move |side: usize, own: f64, other: f64| {
                let elapsed = [0.01, 0.02][side] * own;
                (start * other + elapsed, vec![(Time, elapsed), (Rate, 1e9 / elapsed)])
            }
        };
        assert_eq!(objections(3, 0.1, like_dd(0.001)), 0);
        assert_eq!(objections(10, 0.02, like_dd(0.05)), 0);
        assert_eq!(
            objections(3, 0.1, |side, own, _| ([1.0, 2.0][side] * own, vec![(Rate, [2.0, 1.0][side] / own)])),
            0
        );
        assert_eq!(objections(3, 0.1, |side, _, wall| ([1.0, 2.0][side] * wall, vec![(Count, [1.0, 2.0][side])])), 0);
    }
}

//! Compares the counters for each unit of work, and picks the few that can account for a difference.

use std::collections::{BTreeMap, BTreeSet};

use super::meanings::{self, Cost, Meaning};
use super::{Cell, Comparison, Verdict};
use crate::record::{LANES, OPERATIONS, SECONDS, Series};
use crate::stats::{self, Interval};
use crate::units::{Basis, Role, Unit};

/// There are dozens of counters, so each is judged more strictly than a verdict.
const ALPHA: f64 = 0.01;
const LEAST_ROUNDS: usize = 3;
/// A clue can account for at least this much of the difference.
const LEAST_SHARE: f64 = 0.2;
const MOST_CLUES: usize = 4;
/// The first of a family is chosen if it accounts for this much of what the best does.
const NEARLY: f64 = 0.6;
/// Of a counter's change for each operation, at least this much must show in its rate for each second.
const OWN_PART: f64 = 0.25;
/// A device is busy with the work, journal and all, if this much of its bytes are the work's own.
const LEAST_OF_DEVICE: f64 = 0.05;

/// One counter on both sides.
#[derive(Clone, Debug)]
pub struct Movement {
    pub counter: String,
    pub unit: Unit,
    /// Whether it is a level, such as memory, and not an amount for each unit of work.
    pub is_level: bool,
    pub means: [f64; 2],
    /// Of the logarithm of the ratio.
    pub interval: Option<Interval>,
    /// How much of the difference it can account for; nothing unless it really moved.
    pub share: f64,
}

/// One counter's value in each of the rounds that both sides have.
type Pairs = [Vec<f64>; 2];

fn means(pairs: &Pairs) -> [f64; 2] {
    pairs.each_ref().map(|values| stats::summarize(values).mean.unwrap_or(0.0))
}

/// Differences that do not vary at all are those of an exact count.
fn has_moved(pairs: &Pairs) -> bool {
    let size = means(pairs).into_iter().fold(f64::MIN_POSITIVE, f64::max);
    let steps: Vec<f64> = pairs[0].iter().zip(&pairs[1]).map(|(before, after)| (after - before) / size).collect();
    steps.len() >= LEAST_ROUNDS
        && stats::mean_interval(&steps, ALPHA).map_or(steps[0].abs() > 1e-9, |own| own.excludes_zero())
}

impl Comparison {
    pub fn differs(&self) -> bool {
        self.primary && matches!(self.verdict, Verdict::Better | Verdict::Worse)
    }
}

impl<'a> Cell<'a> {
    /// The word for what counters are divided by. A score is no amount of work, and has none.
    pub fn unit_of_work(&self) -> Option<&'a str> {
        self.primary().work.as_ref().map(|work| work.noun.as_str())
    }

    /// Whether the work arrives at a fixed rate, so that its latency decides the verdict.
    pub(super) fn is_paced(&self) -> bool {
        self.primary().work.as_ref().is_some_and(|work| work.basis == Basis::Paced)
    }

    /// The time for a unit of work, from a value of the primary metric.
    fn time_for(&self, value: f64) -> f64 {
        self.primary().work.as_ref().map_or(value, |work| work.seconds(value))
    }

    pub(super) fn times(&self, comparison: &Comparison) -> [f64; 2] {
        comparison.summaries.map(|own| self.time_for(own.mean.unwrap_or(f64::NAN)))
    }

    fn counter(&self, variant: usize, name: &str, round: u32) -> Option<f64> {
        let counters = &self.counted(variant).counters;
        let find = |name: &str| {
            let values = counters.get(name)?;
            values.binary_search_by_key(&round, |(own, _)| *own).ok().map(|index| values[index].1)
        };
        // A server has hundreds, and those that stood still are not saved. Another kind of server has none of them.
        let is_kin = |other: usize| {
            let others = &self.counted(other).counters;
            others.contains_key(name) && counters.keys().any(|own| own.starts_with("db.") && others.contains_key(own))
        };
        let is_still = || name.starts_with("db.") && (0..self.recorded().variants.len()).any(is_kin);
        find(name).or_else(|| (is_still() && find(SECONDS).is_some()).then_some(0.0))
    }

    /// The units of work in one trial.
    fn work(&self, variant: usize, round: u32) -> Option<f64> {
        let samples = self.counted(variant);
        let value = |series: Option<&Series>| series?.values.get(&round).copied();
        let seconds = self.counter(variant, SECONDS, round);
        match self.primary().work.as_ref()?.basis {
            Basis::Duration => self.counter(variant, OPERATIONS, round),
            Basis::Paced => Some(value(samples.series_as(&Role::EventRate))? * seconds?),
            Basis::Rate { .. } => Some(seconds? / self.time_for(value(samples.series(self.primary()))?)),
        }
    }

    fn paired(&self, sides: [usize; 2], value: impl Fn(usize, u32) -> Option<f64>) -> Pairs {
        let rounds = self.counted(sides[0]).counters.get(SECONDS).into_iter().flatten();
        let both = rounds.filter_map(|(round, _)| value(sides[0], *round).zip(value(sides[1], *round)));
        let (baseline, candidate) = both.filter(|(one, other)| one.is_finite() && other.is_finite()).unzip();
        [baseline, candidate]
    }

    fn per_work(&self, sides: [usize; 2], name: &str) -> Pairs {
        self.paired(sides, |variant, round| Some(self.counter(variant, name, round)? / self.work(variant, round)?))
    }

    /// The wall time for a unit of work. At a fixed rate it is not the latency.
    pub(super) fn wall_times(&self, comparison: &Comparison) -> [f64; 2] {
        means(&self.per_work([comparison.baseline, comparison.candidate], SECONDS))
    }

    /// How many things were going on at once, which share the time that a counter adds up.
    fn widths(&self, sides: [usize; 2]) -> [f64; 2] {
        let width = |variant, round| {
            let cpu: f64 = ["CPU", "server CPU"].iter().filter_map(|name| self.counter(variant, name, round)).sum();
            Some(self.counter(variant, LANES, round)?.max(cpu / self.counter(variant, SECONDS, round)?))
        };
        if self.is_paced() { [1.0; 2] } else { means(&self.paired(sides, width)) }
    }

    /// A counter that runs at the same rate on both sides moves for each operation only because throughput did.
    fn moves_by_itself(&self, sides: [usize; 2], name: &str, for_work: [f64; 2]) -> bool {
        let rates = self.paired(sides, |variant, round| {
            Some(self.counter(variant, name, round)? / self.counter(variant, SECONDS, round)?)
        });
        let change = |[before, after]: [f64; 2]| (after - before) / before.max(after);
        has_moved(&rates) && change(means(&rates)) / change(for_work) > OWN_PART
    }

    /// Every counter that both sides have.
    pub fn movements(&self, comparison: &Comparison) -> Vec<Movement> {
        let sides = [comparison.baseline, comparison.candidate];
        let names: BTreeSet<&String> =
            sides.iter().flat_map(|variant| self.counted(*variant).counters.keys()).collect();
        let is_shown = |name: &&String| {
            ![SECONDS, LANES].contains(&name.as_str())
                && (*name != OPERATIONS || self.primary().unit == Unit::BytesPerSecond)
        };
        let all: BTreeMap<&str, Pairs> =
            names.into_iter().filter(is_shown).map(|name| (name.as_str(), self.per_work(sides, name))).collect();
        let (times, widths) = (self.times(comparison), self.widths(sides));
        let share_of = |[before, after]: [f64; 2]| (after / widths[1] - before / widths[0]) / (times[1] - times[0]);
        let share_by = |name: &str| all.get(name).map_or(0.0, |pairs| share_of(means(pairs)));
        let bytes = |end: &str, side: usize| {
            all.iter().filter(|(name, _)| name.contains(end)).map(|(_, pairs)| means(pairs)[side]).sum::<f64>()
        };
        let has_device = [0, 1].map(|side| bytes(" storage", side) >= bytes("device bytes", side) * LEAST_OF_DEVICE);

        let movement = |(name, pairs): (&&str, &Pairs)| {
            let Meaning { unit, cost, within, family, .. } = meanings::of(name).1;
            let is_level = family == "level";
            let pairs = &if is_level {
                self.paired(sides, |variant, round| self.counter(variant, name, round))
            } else {
                pairs.clone()
            };
            let (means, slower) = (means(pairs), usize::from(times[1] > times[0]));
            let share = match cost {
                Cost::Own | Cost::Time => share_of(means),
                Cost::Each(seconds) => share_of(means) * seconds,
                Cost::Any => share_of(means) * times[slower] * widths[slower] / means[slower],
                // The time counts only as far as their number explains it.
                Cost::TimedBy(time) => {
                    let each = all.get(time).map_or(0.0, |pairs| self::means(pairs)[slower]) / means[slower];
                    (share_of(means) * each).min(share_by(time))
                }
                Cost::Nothing => 0.0,
            };
            let bound = within.iter().map(|name| share_by(name)).reduce(f64::max).unwrap_or(1.0);
            let is_neighbours = ["flushes", "reads", "writes"].contains(&family) && !has_device[slower];
            let is_own = matches!(cost, Cost::Own | Cost::TimedBy(_) | Cost::Any) && !is_neighbours
                || self.moves_by_itself(sides, name, means);
            let is_real = share > 0.0 && has_moved(pairs) && is_own && (means[slower] > means[1 - slower]);
            let (share, interval) = (
                if is_real { share.min(bound).clamp(0.0, 1.0) } else { 0.0 },
                stats::log_ratio_interval(&pairs[0], &pairs[1], ALPHA),
            );
            (!pairs[0].is_empty()).then(|| Movement { counter: (*name).into(), unit, is_level, means, interval, share })
        };
        let mut movements: Vec<Movement> = all.iter().filter_map(movement).collect();
        movements.sort_by_key(|movement| meanings::of(&movement.counter).0);
        movements
    }

    /// The largest first.
    pub fn clues(&self, comparison: &Comparison) -> Vec<Movement> {
        let mut moved = if comparison.differs() { self.movements(comparison) } else { Vec::new() };
        moved.retain(|movement| movement.share >= LEAST_SHARE);
        let family = |movement: &Movement| meanings::of(&movement.counter).1.family;
        let mut clues: Vec<Movement> = Vec::new();
        for movement in &moved {
            let best = moved
                .iter()
                .filter(|other| family(other) == family(movement))
                .map(|other| other.share)
                .fold(0.0, f64::max);
            let covered = meanings::of(&movement.counter).1.sums_up;
            let is_said = clues.iter().any(|clue| family(clue) == family(movement) || covered.contains(&family(clue)));
            clues.extend((!is_said && movement.share >= best * NEARLY).then(|| movement.clone()));
        }
        clues.sort_by(|a, b| b.share.total_cmp(&a.share));
        clues.truncate(MOST_CLUES);
        clues
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::Xoshiro256PlusPlus;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::record::{Measured, Record};
    use crate::units::Metric;

    /// The clues when the candidate is half as fast, and `counters` gives a second's worth for a variant and its rate.
    fn clues(seed: u64, counters: impl Fn(usize, f64) -> Vec<(&'static str, f64)>) -> Vec<String> {
        let (mut record, mut rng) = (
            Record::new(crate::plan::tests::plan("fileio", "-b engine=libaio")),
            Xoshiro256PlusPlus::seed_from_u64(seed),
        );
        for (round, variant) in (0..10).flat_map(|round| [(round, 0), (round, 1)]) {
            let rate = [2e4, 1e4][variant] * rng.random_range(0.95..1.05);
            let noisy =
                counters(variant, rate).into_iter().map(|(name, value)| (name, value * rng.random_range(0.9..1.1)));
            let counters =
                noisy.chain([(SECONDS, 1.0), (LANES, 1.0)]).map(|(name, value)| (name.into(), value)).collect();
            let measured =
                Measured { seconds: 1.0, values: vec![(Metric::operations(), rate)], counters, ..Measured::default() };
            record.points[0].variants[variant].counted[0].add(round, &measured);
        }
        let cell = Cell::all(&record).next().unwrap();
        cell.clues(&cell.compare(1, cell.primary())).into_iter().map(|clue| clue.counter).collect()
    }

    #[test]
    fn a_counter_that_moves_only_with_throughput_or_costs_nothing_is_no_clue() {
        let counters = |variant: usize, rate: f64| {
            let steady = [("CPU", 1.0), ("interrupts", 5e5), ("run-queue wait", 0.9), ("read calls", rate * 50.0)];
            [&steady[..], &[("migrations", [1.0, 30.0][variant]), ("minor page faults", [0.0, rate * 20.0][variant])]]
                .concat()
        };
        for seed in 0..50 {
            let mut found = clues(seed, counters);
            found.sort();
            assert_eq!(found, ["CPU", "minor page faults"], "{seed}");
        }
    }

    #[test]
    fn a_device_that_neighbours_keep_busy_is_no_clue() {
        let counters = [
            ("device writes", 500.0),
            ("device bytes written", 2e6),
            ("device write time", 0.9),
            ("bytes written to storage", 0.0),
        ];
        assert_eq!(clues(1, |_, _| counters.into()), [""; 0]);
    }

    #[test]
    fn a_counter_that_only_one_kind_of_server_has_is_no_clue() {
        let beside = |other: &'static str| {
            clues(1, |variant, rate| match variant {
                0 => vec![(other, rate)],
                _ => vec![("db.xact_commit", rate), ("db.wal_fpi", rate)],
            })
        };
        assert_eq!(beside("db.xact_commit"), ["db.wal_fpi"]);
        assert_eq!(beside("db.Com_commit"), [""; 0]);
    }

    #[test]
    fn a_device_that_is_the_limit_on_both_sides_is_still_the_clue() {
        assert_eq!(clues(1, |_, _| vec![("flushes", 100.0), ("flush time", 0.95)]), ["flushes"]);
        assert_eq!(clues(1, |_, rate| vec![("flushes", rate / 100.0), ("flush time", 0.95)]), ["flush time"]);
    }
}

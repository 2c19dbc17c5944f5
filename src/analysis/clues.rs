//! Compares the counters for each unit of work, and picks the few that can account for a difference.

mod neighbours;
mod whole_run;

use std::collections::{BTreeMap, BTreeSet};

use self::neighbours::Neighbours;
use super::meanings::{self, Meaning};
use super::{Cell, Comparison, Verdict};
use crate::observe::counter::{Cost, Counter};
use crate::observe::trial_counters::ALL_CPU;
use crate::record::{Measured, Series};
use crate::stats::{self, Interval};
use crate::units::{Basis, PrintedNumber, Role, Unit};
use crate::worker::{COUNTER_CATALOGUE, LANES, OPERATIONS, SECONDS};

/// There are dozens of counters, so each is judged more strictly than a verdict.
const ALPHA: f64 = 0.01;
const LEAST_ROUNDS: usize = 3;
/// A clue can account for at least this much of the difference.
const LEAST_SHARE: f64 = 0.2;
/// Two sides are equally busy if one's share of time on a CPU is at least this much of the other's.
const EQUALLY_BUSY: f64 = 0.75;
const MOST_CLUES: usize = 4;
/// Of the counters of one cause, the clue is the first that accounts for this much of what the best does.
const NEARLY: f64 = 0.6;
/// Of a counter's change for each operation, at least this much must show in its rate for each second.
const OWN_PART: f64 = 0.25;
/// Where some of a run's results did not change, a counter or a function must grow by this factor to be named.
pub(super) const BEYOND_UNCHANGED: f64 = 1.25;

/// One counter on both sides.
#[derive(Clone, Debug)]
pub struct Movement {
    /// The name under which the counter is saved.
    pub counter: String,
    /// The name that people are shown.
    pub label: String,
    pub unit: Unit,
    /// Whether the counter is a level, such as memory, and not an amount for each unit of work.
    pub is_level: bool,
    pub means: [f64; 2],
    /// The interval for the logarithm of the ratio.
    pub interval: Option<Interval>,
    /// How much of the difference the counter can account for, which is nothing unless it really moved.
    pub share: f64,
}

impl Movement {
    /// Parts of the names of settings that could be behind the counter's move.
    pub fn words(&self) -> &'static [&'static str] {
        meanings::of(&self.counter).counter.cause.words()
    }
}

/// One counter's value in each of the rounds that both sides have.
pub(super) type Pairs = [Vec<f64>; 2];

pub(super) fn means(pairs: &Pairs) -> [f64; 2] {
    pairs.each_ref().map(|values| stats::summarize(values).mean.unwrap_or(0.0))
}

/// Whether the two sides differ by more than chance. Differences that do not vary at all come from an exact count.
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
        self.primary().work.as_ref().map(|work| if self.shares_run() { "whole run" } else { work.noun.as_str() })
    }

    /// Whether the work arrives at a fixed rate, so that its latency decides the verdict.
    pub(super) fn is_paced(&self) -> bool {
        self.primary().work.as_ref().is_some_and(|work| work.basis == Basis::Paced)
    }

    /// The time for a unit of work, from a value of the primary metric.
    pub(super) fn time_for(&self, value: f64) -> f64 {
        self.primary().work.as_ref().map_or(value, |work| work.seconds(value))
    }

    pub(super) fn times(&self, comparison: &Comparison) -> [f64; 2] {
        comparison.summaries.map(|own| self.time_for(own.mean.unwrap_or(f64::NAN)))
    }

    /// The two times whose difference counters and functions are asked to account for. They are not numbers if nothing
    /// can be asked.
    pub(super) fn times_to_explain(&self, comparison: &Comparison) -> [f64; 2] {
        if !self.shares_run() {
            return self.times(comparison);
        }
        let Some(run) = self.whole_run(comparison) else { return [f64::NAN; 2] };
        let mut times = [self.wall_times(comparison)[run.slower]; 2];
        times[1 - run.slower] -= run.lost;
        times
    }

    fn saved(&self, variant: usize, name: &str, round: u32) -> Option<f64> {
        super::named::in_round(self.with_counters(variant), name, round)
    }

    pub(super) fn declared(&self, variant: usize, counter: &Counter, round: u32) -> Option<f64> {
        self.saved(variant, &counter.name(), round)
    }

    /// A counter's value in one trial. The members of a family are not saved when they stand still, and are then zero.
    fn counter(&self, variant: usize, name: &str, round: u32) -> Option<f64> {
        let is_still = || self.could_have(variant, name) && self.declared(variant, &SECONDS, round).is_some();
        self.saved(variant, name, round).or_else(|| is_still().then_some(0.0))
    }

    /// Whether a variant's program has this member of a family. It does if a variant that saved the member has
    /// any member in common with this variant, since the two then run the same kind of program.
    fn could_have(&self, variant: usize, name: &str) -> bool {
        let Some(family) = COUNTER_CATALOGUE.family(name) else { return false };
        let members = || self.with_counters(variant).counters.keys().filter(|own| family.member(own).is_some());
        (0..self.recorded().variants.len()).any(|other| {
            let others = &self.with_counters(other).counters;
            others.contains_key(name) && members().any(|own| others.contains_key(own))
        })
    }

    /// The units of work in one trial.
    pub(super) fn work(&self, variant: usize, round: u32) -> Option<f64> {
        let samples = self.counted(variant);
        let value = |series: Option<&Series>| series?.values.get(&round).copied();
        let seconds = self.declared(variant, &SECONDS, round);
        match self.primary().work.as_ref()?.basis {
            _ if self.shares_run() => self.declared(variant, &OPERATIONS, round),
            Basis::Duration => self.declared(variant, &OPERATIONS, round),
            Basis::Paced => Some(value(samples.series_as(&Role::EventRate))? * seconds?),
            Basis::Rate { .. } | Basis::SelfTimed => {
                Some(seconds? / self.time_for(value(samples.series(self.primary()))?))
            }
        }
    }

    pub(super) fn paired(&self, sides: [usize; 2], value: impl Fn(usize, u32) -> Option<f64>) -> Pairs {
        let rounds = self.with_counters(sides[0]).counters.get(SECONDS.name().as_ref()).into_iter().flatten();
        let both = rounds.filter_map(|(round, _)| value(sides[0], *round).zip(value(sides[1], *round)));
        let (baseline, candidate) = both.filter(|(one, other)| one.is_finite() && other.is_finite()).unzip();
        [baseline, candidate]
    }

    fn per_work(&self, sides: [usize; 2], name: &str) -> Pairs {
        self.paired(sides, |variant, round| Some(self.counter(variant, name, round)? / self.work(variant, round)?))
    }

    fn per_second(&self, sides: [usize; 2], name: &str) -> Pairs {
        self.paired(sides, |variant, round| {
            Some(self.counter(variant, name, round)? / self.declared(variant, &SECONDS, round)?)
        })
    }

    /// The CPU time of the work and its server in one round, if that was counted.
    pub(super) fn cpu(&self, variant: usize, round: u32) -> Option<f64> {
        ALL_CPU.iter().filter_map(|counter| self.declared(variant, counter, round)).reduce(|sum, own| sum + own)
    }

    /// Whether both sides spent about the same share of their time on a CPU, so that waiting is not what changed.
    pub(super) fn is_equally_busy(&self, comparison: &Comparison) -> bool {
        let busy = |variant, round| {
            let cpu = self.cpu(variant, round).unwrap_or(0.0);
            Some(cpu / self.declared(variant, &SECONDS, round)?)
        };
        let [one, other] = means(&self.paired([comparison.baseline, comparison.candidate], busy));
        one.min(other) > one.max(other) * EQUALLY_BUSY
    }

    /// The wall time for a unit of work. At a fixed rate, that time is not the latency.
    pub(super) fn wall_times(&self, comparison: &Comparison) -> [f64; 2] {
        means(&self.per_work([comparison.baseline, comparison.candidate], &SECONDS.name()))
    }

    /// Whether the time of a unit of work changed as much as its explanation would have it. A whole run of a fixed
    /// length takes no longer for being slower.
    pub fn shows_in_wall_time(&self, comparison: &Comparison) -> bool {
        let walls = self.per_work([comparison.baseline, comparison.candidate], &SECONDS.name());
        let share = || super::change(means(&walls)) / super::change(self.times_to_explain(comparison));
        !self.shares_run() || has_moved(&walls) && share() >= LEAST_SHARE
    }

    /// How many things were going on at once, which share the time that a counter adds up.
    fn widths(&self, sides: [usize; 2]) -> [f64; 2] {
        let width = |variant, round| {
            let cpu = self.cpu(variant, round).unwrap_or(0.0);
            Some(self.declared(variant, &LANES, round)?.max(cpu / self.declared(variant, &SECONDS, round)?))
        };
        if self.is_paced() { [1.0; 2] } else { means(&self.paired(sides, width)) }
    }

    /// A counter that runs at the same rate on both sides moves for each operation only because throughput did.
    fn moves_by_itself(&self, sides: [usize; 2], name: &str, for_work: [f64; 2]) -> bool {
        let rates = self.per_second(sides, name);
        let change = |[before, after]: [f64; 2]| (after - before) / before.max(after);
        has_moved(&rates) && change(means(&rates)) / change(for_work) > OWN_PART
    }

    /// Every counter that both sides have.
    pub fn movements(&self, comparison: &Comparison) -> Vec<Movement> {
        let sides = [comparison.baseline, comparison.candidate];
        let names: BTreeSet<&String> =
            sides.iter().flat_map(|variant| self.with_counters(*variant).counters.keys()).collect();
        // Only where the work is counted in bytes can the operations for each unit of it change.
        let is_in_bytes = self.primary().unit == Unit::BytesPerSecond && !self.shares_run();
        let is_shown = |name: &&String| {
            let is_amount = SECONDS.is_named(name) || LANES.is_named(name) || *name == Measured::RESULTS;
            !is_amount && (is_in_bytes || !OPERATIONS.is_named(name)) && PrintedNumber::from_counter(name).is_none()
        };
        let accounts = TimeAccounts {
            per_work: names
                .into_iter()
                .filter(is_shown)
                .map(|name| (name.as_str(), self.per_work(sides, name)))
                .collect(),
            times: self.times_to_explain(comparison),
            widths: self.widths(sides),
        };
        let slower = accounts.slower();
        let neighbours = Neighbours::of(self, sides, &accounts);
        let has_unchanged = self.whole_run(comparison).is_some_and(|run| run.has_unchanged);

        let movement = |(name, per_work): (&&str, &Pairs)| {
            let Meaning { counter, label, rank } = meanings::of(name);
            let pairs = match counter.is_level {
                true => &self.paired(sides, |variant, round| self.counter(variant, name, round)),
                false => per_work,
            };
            if pairs[0].is_empty() {
                return None;
            }
            let means = means(pairs);
            let own = neighbours.without(name, &counter, pairs);
            let share = own.as_ref().map_or(0.0, |own| accounts.share_by_cost(counter.cost, self::means(own)));
            // The work's own time counts even at a steady rate.
            let is_own_time = matches!(counter.cost, Cost::OwnTime | Cost::TimedBy(_) | Cost::Any);
            // A harness may run an unchanged benchmark for longer on one side, which adds to every counter of time.
            let is_beyond_unchanged = !has_unchanged || means[slower] > means[1 - slower] * BEYOND_UNCHANGED;
            let is_real = share > 0.0
                && is_beyond_unchanged
                && means[slower] > means[1 - slower]
                && own.as_ref().is_some_and(has_moved)
                && (is_own_time || self.moves_by_itself(sides, name, means));
            let bound =
                counter.part_of.iter().map(|whole| accounts.share_of_counter(whole)).reduce(f64::max).unwrap_or(1.0);
            let movement = Movement {
                counter: (*name).into(),
                label: label.into(),
                unit: counter.unit,
                is_level: counter.is_level,
                means,
                interval: stats::log_ratio_interval(&pairs[0], &pairs[1], ALPHA),
                share: if is_real { share.min(bound).clamp(0.0, 1.0) } else { 0.0 },
            };
            Some((rank, movement))
        };
        let mut ranked: Vec<_> = accounts.per_work.iter().filter_map(movement).collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        ranked.into_iter().map(|(_, movement)| movement).collect()
    }

    /// The counters that best account for a difference, with the largest share first.
    pub fn clues(&self, comparison: &Comparison) -> Vec<Movement> {
        let mut moved = if comparison.differs() { self.movements(comparison) } else { Vec::new() };
        moved.retain(|movement| movement.share >= LEAST_SHARE);
        let cause = |movement: &Movement| meanings::of(&movement.counter).counter.cause;
        let mut clues: Vec<Movement> = Vec::new();
        for movement in &moved {
            let counter = meanings::of(&movement.counter).counter;
            let rivals = moved.iter().filter(|other| cause(other) == counter.cause);
            let best = rivals.map(|other| other.share).fold(0.0, f64::max);
            let is_said = clues.iter().map(cause).any(|said| said == counter.cause || counter.sums_up.contains(&said));
            if !is_said && movement.share >= best * NEARLY {
                clues.push(movement.clone());
            }
        }
        clues.sort_by(|a, b| b.share.total_cmp(&a.share));
        clues.truncate(MOST_CLUES);
        clues
    }
}

/// What is needed to say how much of one comparison's difference in time a counter can account for.
struct TimeAccounts<'a> {
    /// Each counter for a unit of work, by its name.
    per_work: BTreeMap<&'a str, Pairs>,
    /// Each side's time for a unit of work.
    times: [f64; 2],
    /// How many things each side had going on at once.
    widths: [f64; 2],
}

impl TimeAccounts<'_> {
    fn slower(&self) -> usize {
        usize::from(self.times[1] > self.times[0])
    }

    fn means_of(&self, counter: &Counter) -> Option<[f64; 2]> {
        self.per_work.get(counter.name().as_ref()).map(means)
    }

    /// The share of the difference that a change between these two times is.
    fn share_of(&self, [before, after]: [f64; 2]) -> f64 {
        (after / self.widths[1] - before / self.widths[0]) / (self.times[1] - self.times[0])
    }

    fn share_of_counter(&self, time: &Counter) -> f64 {
        self.means_of(time).map_or(0.0, |means| self.share_of(means))
    }

    fn share_by_cost(&self, cost: Cost, means: [f64; 2]) -> f64 {
        let slower = self.slower();
        match cost {
            Cost::OwnTime | Cost::Time => self.share_of(means),
            Cost::Each(seconds) => self.share_of(means) * seconds,
            Cost::Any => self.share_of(means) * self.times[slower] * self.widths[slower] / means[slower],
            // The events' time counts only as far as their number explains it.
            Cost::TimedBy(time) => {
                let each = self.means_of(time).map_or(0.0, |times| times[slower]) / means[slower];
                (self.share_of(means) * each).min(self.share_of_counter(time))
            }
            Cost::Nothing => 0.0,
        }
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
        let mut record = Record::new(crate::plan::tests::plan("fileio", "-b engine=libaio"));
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        for (round, variant) in (0..10).flat_map(|round| [(round, 0), (round, 1)]) {
            let rate = [2e4, 1e4][variant] * rng.random_range(0.95..1.05);
            let noisy =
                counters(variant, rate).into_iter().map(|(name, value)| (name, value * rng.random_range(0.9..1.1)));
            let mut counters = noisy.map(|(name, value)| (name.into(), value)).collect();
            SECONDS.set(&mut counters, 1.0);
            LANES.set(&mut counters, 1.0);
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
    fn reads_are_no_clue_to_work_that_only_writes() {
        let counters = |variant: usize, _| {
            let own =
                [("bytes written to storage", 1e6), ("device bytes written", 1e6), ("bytes read from storage", 0.0)];
            [&own[..], &[("device bytes read", 1e6), ("device read time", [0.3, 0.9][variant])]].concat()
        };
        assert_eq!(clues(1, counters), [""; 0]);
    }

    #[test]
    fn beside_neighbours_only_sleep_is_time_off_the_cpu() {
        let busy = |off: [f64; 2], pressure: [f64; 2]| {
            clues(1, |variant, _| {
                vec![("other tasks' CPU", 0.8), ("CPU pressure", pressure[variant]), ("time off the CPU", off[variant])]
            })
        };
        assert_eq!(busy([0.2, 0.5], [0.2, 0.5]), [""; 0]);
        assert_eq!(busy([0.2, 0.6], [0.2, 0.1]), ["time off the CPU"]);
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

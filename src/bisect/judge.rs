//! Where revisions stand against each other, from rounds that hold them all.
//!
//! Every claim has one form: that some difference is above, or below, a given share of the loss between the ends. It is
//! tested on that weighted sum of each round's costs, so that the doubt about the loss itself counts too.
//!
//! A search takes many decisions, beside whatever else the machine is doing. So it uses a trimmed mean of the
//! rounds, which a burst of noise hardly moves, unless the loss is itself in rare stalls.

use serde::{Deserialize, Serialize};

use crate::analysis::Cell;
use crate::stats::{self, Interval};
use crate::units::{Direction, Metric};

/// With fewer rounds, bursts that happen to hit the same revision each time look like a steady loss.
pub const LEAST_ROUNDS: u32 = 5;
/// The level for a step can be loose: a wrong step costs time, but the last experiment finds it out.
const STEP_ALPHA: f64 = 0.01;
/// Nothing checks the last experiment. It is looked at several times, with a trim that its own rounds chose, and must
/// still be wrong in under 1% of searches. The simulation checks that this is strict enough.
const LAST_ALPHA: f64 = 0.004;
/// Any one of three views of the rounds can show that a loss is spread, so the level for each is stricter still.
const SPREAD_ALPHA: f64 = LAST_ALPHA / 4.0;
const TRIMS: [f64; 3] = [0.0, 0.2, 0.35];
/// Trimming fewer rounds leaves too few to show their spread.
const LEAST_TRIMMED: usize = 8;

/// A commit is bad if it has over a third of the loss, and good if it has under half. The two overlap, as do the
/// shares below, so that enough rounds settle any commit.
const BAD_ABOVE: f64 = 1.0 / 3.0;
const GOOD_BELOW: f64 = 0.5;
/// A commit is alone if the others have less than this share of the loss.
pub const MUCH: f64 = 0.25;
/// The loss is spread if the other commits have more than this share.
pub const LITTLE: f64 = 0.125;
/// No commit is named for less than this share, by which two builds of the same code can differ.
pub const TRACE: f64 = 0.05;
/// One stall among quiet rounds puts their mean about one standard error from zero, which gives a p under this.
const HINT: f64 = 0.4;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Judgement {
    Good,
    Bad,
    Skipped,
    /// The step reached its limits first. This judgement is reported, but never saved or built on.
    Unsure,
}

impl Judgement {
    /// In a search for a gain, a commit is old or new.
    pub fn word(self, is_gain: bool) -> &'static str {
        match self {
            Self::Good if is_gain => "old",
            Self::Bad if is_gain => "new",
            Self::Good => "good",
            Self::Bad => "bad",
            Self::Skipped => "skipped",
            Self::Unsure => "unsure",
        }
    }

    /// Of the judgements by several metrics, the one of the highest rank holds.
    pub(super) fn rank(self) -> u8 {
        match self {
            Self::Good | Self::Skipped => 0,
            Self::Unsure => 1,
            Self::Bad => 2,
        }
    }
}

/// For each round, what each variant cost. The good end is the first, and the bad end the last.
#[derive(Default)]
pub struct Rounds {
    costs: Vec<Vec<f64>>,
    trim: f64,
}

/// A share of the loss between the two ends, with its interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub share: f64,
    pub low: f64,
    pub high: f64,
}

/// What the last experiment has shown of a commit and its parent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Confirmation {
    Alone,
    /// The commit has a part of the loss, and so do others.
    Partly,
    ParentIsBad,
    IsGood,
    /// The commit has little or none of the loss, and stands partway up a slope.
    Gradual,
}

impl Confirmation {
    /// Of what several metrics show, that of the highest rank holds: no commit is the first bad one while its parent
    /// may have lost another metric.
    pub(super) fn rank(shown: Option<Self>) -> u8 {
        match shown {
            Some(Self::IsGood) => 0,
            Some(Self::Gradual) => 1,
            Some(Self::Partly) => 2,
            Some(Self::Alone) => 3,
            None => 4,
            Some(Self::ParentIsBad) => 5,
        }
    }
}

/// A part of the loss: what lies between two variants, or all but that.
#[derive(Clone, Copy)]
enum LossPart {
    Between(usize, usize),
    Outside(usize, usize),
}

fn whole_loss(costs: &[f64]) -> f64 {
    costs[costs.len() - 1] - costs[0]
}

impl Rounds {
    /// Trims the rounds by as much as shows the ends' difference most clearly, unless that hides most of the
    /// difference.
    fn new(costs: Vec<Vec<f64>>) -> Self {
        if costs.len() < LEAST_TRIMMED {
            return Self { costs, trim: 0.0 };
        }
        let ends: Vec<f64> = costs.iter().map(|own| whole_loss(own)).collect();
        let losses = TRIMS.map(|trim| stats::trimmed_interval(&ends, trim, STEP_ALPHA));
        let least = losses[0].map_or(0.0, |plain| plain.low() / 2.0);
        let clarity = |loss: Option<Interval>| {
            loss.filter(|loss| loss.centre > least).map_or(f64::MIN, |loss| loss.centre / loss.half_width)
        };
        let clearest = TRIMS.into_iter().zip(losses).rev().max_by(|a, b| clarity(a.1).total_cmp(&clarity(b.1)));
        Self { costs, trim: clearest.map_or(0.0, |(trim, _)| trim) }
    }

    /// A cost is the metric, or its inverse if more is better, so that the commits' losses add up. A search for a gain
    /// turns that round.
    pub fn of(cell: &Cell, metric: &Metric, is_gain: bool) -> Self {
        let variants = 0..cell.recorded().variants.len();
        let series = Vec::from_iter(variants.map(|variant| cell.by_round(cell.shown(variant), metric)));
        // Zero has no logarithm and no inverse. If a count reaches it, every value is raised by the least of the others.
        let values = || series.iter().flat_map(|own| own.values().copied());
        let least = values().filter(|value| *value > 0.0).reduce(f64::min).unwrap_or(1.0);
        let raise = if values().any(|value| value == 0.0) { least } else { 0.0 };
        let cost = |value: &f64| {
            if (metric.better == Direction::Higher) != is_gain { (value + raise).recip() } else { value + raise }
        };
        let round = |number: &u32| -> Option<Vec<f64>> {
            series.iter().map(|own| own.get(number).map(cost).filter(|cost| cost.is_normal() && *cost > 0.0)).collect()
        };
        let rounds: Vec<Vec<f64>> = cell.recorded().noise.iter().filter_map(|(number, _)| round(number)).collect();
        let of_variant = |variant: usize| cell.samples(rounds.iter().map(|own| own[variant]).collect());
        let samples = Vec::from_iter((0..series.len()).map(of_variant));
        let mut costs =
            Vec::from_iter((0..samples[0].len()).map(|at| Vec::from_iter(samples.iter().map(|own| own[at]))));
        // The intervals take a tiny spread for none, so the unit must not be tiny, as seconds for a byte are.
        let unit = costs.first().map_or(1.0, |first| first[0]);
        costs.iter_mut().flatten().for_each(|cost| *cost /= unit);
        Self::new(costs)
    }

    /// The same rounds, on the scale where ratios add up.
    pub fn logarithms(&self) -> Self {
        Self::new(self.costs.iter().map(|own| own.iter().map(|cost| cost.ln()).collect()).collect())
    }

    fn interval(&self, of: impl Fn(&[f64]) -> f64, alpha: f64) -> Option<Interval> {
        let values: Vec<f64> = self.costs.iter().map(|own| of(own)).collect();
        if values.len() < LEAST_ROUNDS as usize {
            return None;
        }
        // An exact metric has no noise to give it an interval, and needs none.
        let constant = || stats::median(&values).filter(|value| value.is_finite()).map(Interval::point);
        stats::trimmed_interval(&values, self.trim, alpha).or_else(constant)
    }

    pub fn loss(&self, alpha: f64) -> Option<Interval> {
        self.interval(whole_loss, alpha)
    }

    pub fn has_interval(&self) -> bool {
        self.loss(STEP_ALPHA).is_some()
    }

    pub fn shows_loss(&self) -> bool {
        self.loss(STEP_ALPHA).is_some_and(|loss| loss.low() > 0.0)
    }

    /// By how much `part` exceeds `share` of the loss.
    fn excess(&self, part: LossPart, share: f64, alpha: f64) -> Option<Interval> {
        let excess = |own: &[f64]| match part {
            LossPart::Between(from, to) => own[to] - own[from] - whole_loss(own) * share,
            LossPart::Outside(from, to) => own[from] - own[to] + whole_loss(own) * (1.0 - share),
        };
        self.interval(excess, alpha)
    }

    fn is_above(&self, part: LossPart, share: f64, alpha: f64) -> bool {
        self.excess(part, share, alpha).is_some_and(|excess| excess.low() > 0.0)
    }

    fn is_below(&self, part: LossPart, share: f64, alpha: f64) -> bool {
        self.excess(part, share, alpha).is_some_and(|excess| excess.high() < 0.0)
    }

    /// Whether the loss between two variants is surely more than `share` of the whole, at the last experiment's level.
    pub fn has_more(&self, from: usize, to: usize, share: f64) -> bool {
        self.loss(LAST_ALPHA).is_some_and(|loss| loss.low() > 0.0)
            && self.is_above(LossPart::Between(from, to), share, LAST_ALPHA)
    }

    /// Whether it is surely less.
    pub fn has_less(&self, from: usize, to: usize, share: f64) -> bool {
        self.loss(LAST_ALPHA).is_some_and(|loss| loss.low() > 0.0)
            && self.is_below(LossPart::Between(from, to), share, LAST_ALPHA)
    }

    /// How much of the loss lies between two variants.
    pub fn between(&self, from: usize, to: usize) -> Option<Position> {
        let step = self.interval(|own| own[to] - own[from], STEP_ALPHA)?;
        let loss = self.loss(STEP_ALPHA).filter(|loss| loss.low() > 0.0)?.centre;
        Some(Position { share: step.centre / loss, low: step.low() / loss, high: step.high() / loss })
    }

    pub fn judge(&self, variant: usize) -> Judgement {
        let so_far = LossPart::Between(0, variant);
        if !self.shows_loss() {
            Judgement::Unsure
        } else if self.is_above(so_far, BAD_ABOVE, STEP_ALPHA) {
            Judgement::Bad
        } else if self.is_below(so_far, GOOD_BELOW, STEP_ALPHA) {
            Judgement::Good
        } else {
            Judgement::Unsure
        }
    }

    /// Which end a variant is nearer to, once it is surely not at the other. It takes fewer rounds than [`Self::judge`], and
    /// suits a search whose ends move in with each step, since some of the loss then stays between them either way.
    pub fn nearer_end(&self, variant: usize) -> Judgement {
        let so_far = LossPart::Between(0, variant);
        let is_past_half = self.excess(so_far, 0.5, STEP_ALPHA).is_some_and(|excess| excess.centre > 0.0);
        if self.loss(HINT).is_none_or(|loss| loss.low() <= 0.0) {
            Judgement::Unsure
        } else if is_past_half && self.is_above(so_far, MUCH, STEP_ALPHA) {
            Judgement::Bad
        } else if !is_past_half && self.is_below(so_far, 1.0 - MUCH, STEP_ALPHA) {
            Judgement::Good
        } else {
            Judgement::Unsure
        }
    }

    /// What has been shown of a commit, if anything has, and its share of the loss.
    pub fn confirm(&self, parent: usize, commit: usize) -> (Option<Confirmation>, Option<Position>) {
        let share = self.between(parent, commit);
        if self.loss(LAST_ALPHA).is_none_or(|loss| loss.low() <= 0.0) {
            return (None, share);
        }
        if self.is_above(LossPart::Between(parent, commit), TRACE, LAST_ALPHA) {
            self.apportion(parent, commit)
        } else {
            (self.contradiction(parent, commit), share)
        }
    }

    /// Whether a commit that has some of the loss has it alone.
    ///
    /// Two commits that add 30 ms each to 1 ms have equal shares of the time but not of the ratio, and with two that
    /// each quadruple it the reverse holds. So a commit must be alone on both scales. The trim may also have removed
    /// stalls that another commit brought, so a hint of those in the untrimmed rounds keeps the question open.
    fn apportion(&self, parent: usize, commit: usize) -> (Option<Confirmation>, Option<Position>) {
        let others = LossPart::Outside(parent, commit);
        let ratios = self.logarithms();
        let untrimmed = self.untrimmed();
        let hints = |part: LossPart| {
            untrimmed.excess(part, 0.0, LAST_ALPHA).is_some_and(|excess| excess.p < HINT)
                && untrimmed.excess(part, LITTLE, LAST_ALPHA).is_some_and(|excess| excess.centre > 0.0)
        };
        let has_hint = hints(LossPart::Between(0, parent)) || hints(LossPart::Between(commit, self.costs[0].len() - 1));
        if !has_hint && [self, &ratios].iter().all(|view| view.is_below(others, MUCH, LAST_ALPHA)) {
            return (Some(Confirmation::Alone), self.between(parent, commit));
        }
        match self.showing_spread(others) {
            Some(view) => (Some(Confirmation::Partly), view.between(parent, commit)),
            None => (None, self.between(parent, commit)),
        }
    }

    fn untrimmed(&self) -> Self {
        Self { costs: self.costs.clone(), trim: 0.0 }
    }

    /// The first view of the rounds in which `others` have more than a little of the loss.
    fn showing_spread(&self, others: LossPart) -> Option<Self> {
        let views = [Self { costs: self.costs.clone(), trim: self.trim }, self.logarithms(), self.untrimmed()];
        views.into_iter().find(|view| view.is_above(others, LITTLE, SPREAD_ALPHA))
    }

    /// The shares of a spread loss that come before a commit and after it, on the scale of the commit's own share.
    /// A side that has only a trace is left out.
    pub fn around(&self, parent: usize, commit: usize) -> [Option<Position>; 2] {
        let view = self.showing_spread(LossPart::Outside(parent, commit));
        [(0, parent), (commit, self.costs[0].len() - 1)]
            .map(|(from, to)| view.as_ref()?.between(from, to).filter(|side| side.share > TRACE))
    }

    /// Says where the loss is, if it is not between `parent` and `commit`.
    fn contradiction(&self, parent: usize, commit: usize) -> Option<Confirmation> {
        let [before, own, so_far] = [(0, parent), (parent, commit), (0, commit)].map(|(a, b)| LossPart::Between(a, b));
        if self.is_below(own, LITTLE, LAST_ALPHA)
            && self.is_above(before, LITTLE, LAST_ALPHA)
            && self.is_below(so_far, 1.0 - LITTLE, LAST_ALPHA)
        {
            Some(Confirmation::Gradual)
        } else if self.is_above(before, 1.0 - MUCH, LAST_ALPHA) {
            Some(Confirmation::ParentIsBad)
        } else if self.is_below(so_far, MUCH, LAST_ALPHA) {
            Some(Confirmation::IsGood)
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::Xoshiro256PlusPlus;
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// Makes rounds in which one trial in ten meets a burst that is twenty times the whole loss.
    fn so_many_rounds(count: usize, seed: u64, shares: &[f64]) -> Rounds {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut trial = |share: &f64| {
            1.0 + share * 0.05 + rng.random_range(-0.02..0.02) + if rng.random_bool(0.1) { 1.0 } else { 0.0 }
        };
        Rounds::new((0..count).map(|_| shares.iter().map(&mut trial).collect()).collect())
    }

    fn rounds(seed: u64, shares: &[f64]) -> Rounds {
        so_many_rounds(1000, seed, shares)
    }

    fn quiet(count: usize, costs: &[f64]) -> Rounds {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
        let mut trial = |cost: &f64| cost * rng.random_range(0.999..1.001);
        Rounds::new((0..count).map(|_| costs.iter().map(&mut trial).collect()).collect())
    }

    #[test]
    fn a_loss_that_is_in_rare_stalls_is_not_trimmed_away() {
        let round = |number: u32| {
            vec![1.0, 1.001 + f64::from(number % 7) * 1e-4 + if number.is_multiple_of(10) { 1.0 } else { 0.0 }]
        };
        assert_eq!(Rounds::new((0..200).map(round).collect()).trim, 0.0);
    }

    #[test]
    fn bursts_do_not_hide_where_a_commit_stands() {
        let mut alone = 0;
        for seed in 0..20 {
            assert_eq!(rounds(seed, &[0.0, 0.0, 1.0]).judge(1), Judgement::Good, "{seed}");
            assert_eq!(rounds(seed, &[0.0, 1.0, 1.0]).judge(1), Judgement::Bad, "{seed}");
            for (shares, expected) in [
                ([0.0, 0.3, 0.7, 1.0], Confirmation::Partly),
                ([0.0, 1.0, 1.0, 1.0], Confirmation::ParentIsBad),
                ([0.0, 0.0, 0.0, 1.0], Confirmation::IsGood),
                ([0.0, 0.5, 0.5, 1.0], Confirmation::Gradual),
            ] {
                assert_eq!(rounds(seed, &shares).confirm(1, 2).0, Some(expected), "{seed}");
            }
            // At about one look in three the bursts lean as another commit's stalls would, and a later look decides.
            let look = |count| so_many_rounds(count, seed, &[0.0, 0.0, 1.0, 1.0]).confirm(1, 2).0;
            alone += u32::from(look(1000).is_some());
            let decided = [1000, 1500, 2250, 3375, 5000, 7500, 11_250, 17_000].into_iter().find_map(look);
            assert_eq!(decided, Some(Confirmation::Alone), "{seed}");
        }
        assert!(alone >= 10, "{alone}");
    }

    #[test]
    fn too_few_rounds_settle_nothing() {
        for count in 0..LEAST_ROUNDS as usize {
            assert_eq!(quiet(count, &[1.0, 3.5, 3.5]).judge(1), Judgement::Unsure);
            assert_eq!(quiet(count, &[1.0, 1.0, 3.5, 3.5]).confirm(1, 2), (None, None));
        }
        assert_eq!(quiet(LEAST_ROUNDS as usize, &[1.0, 3.5, 3.5]).judge(1), Judgement::Bad);
    }

    #[test]
    fn equal_times_and_equal_ratios_are_both_spread() {
        assert_eq!(quiet(10, &[1.0, 1.0, 31.0, 61.0]).confirm(1, 2).0, Some(Confirmation::Partly));
        assert_eq!(quiet(10, &[1.0, 10.0, 100.0, 100.0]).confirm(1, 2).0, Some(Confirmation::Partly));
    }

    #[test]
    fn the_shares_around_a_commit_are_on_the_scale_of_its_own() {
        let percents = |costs: &[f64]| quiet(10, costs).around(1, 2).map(|side| Some((side?.share * 100.0).round()));
        assert_eq!(percents(&[1.0, 3.0, 8.0, 11.0]), [Some(20.0), Some(30.0)]);
        assert_eq!(percents(&[1.0, 1.0, 31.0, 61.0]), [None, Some(50.0)]);
        assert_eq!(percents(&[1.0, 10.0, 100.0, 100.0]), [Some(50.0), None]);
    }

    #[test]
    fn one_stall_of_another_commit_keeps_a_steady_loss_from_being_alone() {
        let mut rounds = quiet(20, &[1.0, 1.0, 1.1, 1.1]);
        assert_eq!(rounds.confirm(1, 2).0, Some(Confirmation::Alone));
        rounds.costs[3][3] += 1.0;
        assert_eq!(Rounds::new(rounds.costs).confirm(1, 2).0, None);
    }
}

//! Finds the deferred work, such as checkpoints, in which the worse side of a comparison stalls or slows down.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use statrs::distribution::{Binomial, DiscreteCDF};

use super::{Cell, Comparison, Verdict};
use crate::record::{Slot, Timeline};
use crate::stats;

const LEAST_TRIALS: usize = 3;
/// The share of the trials that must show the same thing.
const AGREEING: f64 = 0.75;
/// Stalls at random times may fall in the marks as often as these did with no more than this probability.
const BY_CHANCE: f64 = 0.05;
/// The scheduler alone makes shorter waits than this.
const SHORTEST_STALL: f64 = 0.01;
/// The worse side's stalls, or its loss of time in the marks, must be this many times the other side's.
const MUCH_WORSE: f64 = 3.0;
const LEAST_SLOWDOWN: f64 = 1.5;
/// Slow stretches must account for this share of the difference, as a clue must.
const LEAST_SHARE: f64 = 0.2;
/// Where both sides are slow in their marks, the worse side's extra marks must account for this share.
const LEAST_SHARE_OF_BOTH: f64 = 0.5;
/// No system has more kinds of deferred work than this, though a damaged file may.
const MOST_KINDS: usize = 16;

/// What the worse side does during the marks of one kind.
#[derive(Clone, Debug, PartialEq)]
pub struct Stalls<'a> {
    pub variant: usize,
    pub mark: &'a str,
    pub effect: StallEffect,
    /// How many of the `trials` showed the effect.
    pub seen_in: usize,
    pub trials: usize,
    /// The share of the difference that would go if work were as quick in the marks as between them.
    pub share: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StallEffect {
    /// The trials' longest stalls fall in the marks, and the longest of them lasted this many seconds.
    Longest(f64),
    /// Work takes this many times as long in the marks as between them.
    Slowdown(f64),
}

/// The measured part of a trial, or of several, split by the marks of one kind. Each half has its work and its seconds.
#[derive(Clone, Copy, Default)]
struct MarkSplit {
    inside: (Slot, f64),
    outside: (Slot, f64),
}

/// The parts of the measured time that the marks called `name` cover, if each began `lead` seconds earlier.
fn covered(timeline: &Timeline, name: &str, lead: f64) -> Vec<Range<f64>> {
    let marks = timeline.marks.iter().filter(|mark| mark.name == name);
    let clipped = marks.map(|mark| (mark.start - lead).max(timeline.measured_from)..mark.end.min(timeline.seconds));
    let mut spans: Vec<Range<f64>> = clipped.filter(|span| !span.is_empty()).collect();
    spans.sort_by(|a, b| a.start.total_cmp(&b.start));
    spans.dedup_by(|later, earlier| {
        let touches = later.start <= earlier.end;
        if touches {
            earlier.end = earlier.end.max(later.end);
        }
        touches
    });
    spans
}

fn joined(mut one: (Slot, f64), other: (Slot, f64)) -> (Slot, f64) {
    one.0.add(&other.0);
    (one.0, one.1 + other.1)
}

/// The time that a piece of work takes: its latency under a paced load, and otherwise the inverse of its rate.
fn cost((slot, seconds): (Slot, f64), is_paced: bool) -> f64 {
    if is_paced { slot.waited / slot.timed } else { seconds / slot.work }
}

impl MarkSplit {
    fn of(timeline: &Timeline, name: &str) -> Self {
        let part = |span: Range<f64>| (timeline.total(span.clone()), (span.end - span.start).max(0.0));
        let mut split = Self::default();
        let mut from = timeline.measured_from;
        for span in covered(timeline, name, 0.0) {
            split.outside = joined(split.outside, part(from..span.start));
            from = span.end;
            split.inside = joined(split.inside, part(span));
        }
        Self { outside: joined(split.outside, part(from..timeline.seconds)), ..split }
    }

    fn pooled(timelines: &[&Timeline], name: &str) -> Self {
        let splits = timelines.iter().map(|timeline| Self::of(timeline, name));
        splits.fold(Self::default(), |all, own| Self {
            inside: joined(all.inside, own.inside),
            outside: joined(all.outside, own.outside),
        })
    }

    /// The slowdown is not a number if either half is empty.
    fn slowdown(&self, is_paced: bool) -> f64 {
        cost(self.inside, is_paced) / cost(self.outside, is_paced)
    }

    /// The cost of a piece of work over the whole time, and the part of that cost that the marks add.
    fn costs(&self, is_paced: bool) -> (f64, f64) {
        let whole = cost(joined(self.inside, self.outside), is_paced);
        (whole, (whole - cost(self.outside, is_paced)).max(0.0))
    }
}

fn is_most(count: usize, trials: usize) -> bool {
    count >= LEAST_TRIALS && count as f64 >= trials as f64 * AGREEING
}

fn typical_stall(timelines: &[&Timeline]) -> Option<f64> {
    let stalls = timelines.iter().filter_map(|timeline| timeline.longest_stall());
    stats::median(&Vec::from_iter(stalls.map(|stall| stall.end - stall.start)))
}

/// The lengths of the longest stalls that fall in marks called `name`, if more of them do than chance explains.
fn stalls_in(timelines: &[&Timeline], name: &str) -> Option<Vec<f64>> {
    let mut lengths = Vec::new();
    let mut chances = 0.0;
    for timeline in timelines {
        let Some(stall) = timeline.longest_stall() else { continue };
        let length = stall.end - stall.start;
        // A stall touches a mark if it starts in the mark, or up to its own length before. Its start is known only to
        // within an interval.
        let starts = covered(timeline, name, length);
        if starts.iter().any(|span| span.start <= stall.start && stall.start - timeline.interval < span.end) {
            lengths.push(length);
        }
        let touching: f64 = starts.iter().map(|span| span.end - span.start + timeline.interval).sum();
        chances += (touching / (timeline.seconds - timeline.measured_from)).min(1.0);
    }
    let by_chance = Binomial::new(chances / timelines.len() as f64, timelines.len() as u64).ok()?;
    (is_most(lengths.len(), timelines.len()) && by_chance.sf(lengths.len() as u64 - 1) <= BY_CHANCE).then_some(lengths)
}

/// The kinds of mark that most of the trials have.
fn common_kinds<'a>(timelines: &[&'a Timeline]) -> impl Iterator<Item = &'a str> {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for timeline in timelines {
        for name in BTreeSet::from_iter(timeline.marks.iter().map(|mark| mark.name.as_str())) {
            *counts.entry(name).or_default() += 1;
        }
    }
    let trials = timelines.len();
    counts.into_iter().filter(move |(_, count)| is_most(*count, trials)).map(|(name, _)| name).take(MOST_KINDS)
}

/// Judges the timelines of `variant`, which is the worse side, against those of the better.
fn judge<'a>(variant: usize, worse: &[&'a Timeline], better: &[&Timeline], is_paced: bool) -> Option<Stalls<'a>> {
    let stalls_more = typical_stall(worse)? >= (typical_stall(better)? * MUCH_WORSE).max(SHORTEST_STALL);
    let of_kind = |mark: &'a str| {
        let split = MarkSplit::pooled(worse, mark);
        let (whole, added) = split.costs(is_paced);
        let (other_whole, other_added) = MarkSplit::pooled(better, mark).costs(is_paced);
        let share = if whole > other_whole { (added - other_added) / (whole - other_whole) } else { 0.0 };
        let share = if share > 0.0 { share.min(1.0) } else { 0.0 };
        let found = |effect, seen_in| Stalls { variant, mark, effect, seen_in, trials: worse.len(), share };
        if let Some(lengths) = stalls_in(worse, mark).filter(|_| stalls_more) {
            return Some(found(StallEffect::Longest(lengths.iter().copied().fold(0.0, f64::max)), lengths.len()));
        }
        let slow = worse.iter().filter(|own| MarkSplit::of(own, mark).slowdown(is_paced) >= LEAST_SLOWDOWN).count();
        let slowdown = split.slowdown(is_paced);
        // Work that is slower at all times is slower in the marks too, which is no doing of theirs.
        let expected = other_added * ((whole - added) / (other_whole - other_added)).max(1.0);
        let is_only_here = share >= LEAST_SHARE && added >= other_added * MUCH_WORSE;
        let is_more_here = share > 0.0 && added - expected >= (whole - other_whole) * LEAST_SHARE_OF_BOTH;
        let matters = (is_only_here || is_more_here) && slowdown >= LEAST_SLOWDOWN;
        (matters && is_most(slow, worse.len())).then(|| found(StallEffect::Slowdown(slowdown), slow))
    };
    common_kinds(worse).filter_map(of_kind).max_by(|a, b| a.share.total_cmp(&b.share))
}

impl<'a> Cell<'a> {
    /// The kind of mark that best accounts for a difference, if the worse side's stalls or slow stretches fall in one.
    pub fn stalls(&self, comparison: &Comparison) -> Option<Stalls<'a>> {
        let [worse, better] = match comparison.verdict {
            Verdict::Worse if comparison.primary => [comparison.candidate, comparison.baseline],
            Verdict::Better if comparison.primary => [comparison.baseline, comparison.candidate],
            _ => return None,
        };
        let timelines = |variant| Vec::from_iter(self.counted(variant).timelines.iter().map(|(_, timeline)| timeline));
        judge(worse, &timelines(worse), &timelines(better), self.is_paced())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Mark;

    const QUIET: Slot = Slot { work: 100.0, timed: 100.0, waited: 0.1, longest: 0.002 };
    const STALLED: Slot = Slot { work: 1.0, timed: 1.0, waited: 0.31, longest: 0.31 };
    const SLOW: Slot = Slot { work: 25.0, timed: 25.0, waited: 0.1, longest: 0.004 };

    /// Ten seconds in tenths, of which those in `unusual` are like `slot`.
    fn trial(slot: Slot, unusual: Range<usize>, marks: &[(&str, f64, f64)]) -> Timeline {
        Timeline {
            seconds: 10.0,
            slots: (0..100).map(|index| if unusual.contains(&index) { slot } else { QUIET }).collect(),
            marks: marks.iter().map(|&(name, start, end)| Mark { name: name.into(), start, end }).collect(),
            ..Timeline::new(0.1)
        }
    }

    fn found(worse: &Timeline, trials: usize, better: &Timeline, is_paced: bool) -> Option<(String, StallEffect, f64)> {
        let stalls = judge(1, &vec![worse; trials], &vec![better; trials], is_paced)?;
        Some((stalls.mark.into(), stalls.effect, stalls.share))
    }

    #[test]
    fn a_stall_is_named_after_the_mark_that_it_falls_in() {
        let worse = trial(STALLED, 50..53, &[("flush", 1.0, 2.0), ("checkpoint", 4.9, 5.4)]);
        let (mark, effect, share) = found(&worse, 3, &trial(QUIET, 0..0, &[]), false).unwrap();
        assert!(matches!(effect, StallEffect::Longest(seconds) if (seconds - 0.31).abs() < 1e-9), "{effect:?}");
        assert!(mark == "checkpoint" && share > 0.99, "{mark} {share}");
    }

    #[test]
    fn chance_and_stalls_that_both_sides_have_name_nothing() {
        let quiet = trial(QUIET, 0..0, &[]);
        let marked = |start, end| trial(STALLED, 50..53, &[("checkpoint", start, end)]);
        assert_eq!(found(&marked(1.0, 2.0), 5, &quiet, false), None, "the stall is outside the mark");
        assert_eq!(found(&marked(0.5, 9.5), 5, &quiet, false), None, "the mark covers nearly all the time");
        assert_eq!(found(&marked(4.9, 5.4), 2, &quiet, false), None, "there are too few trials");
        assert_eq!(found(&marked(4.9, 5.4), 5, &marked(4.9, 5.4), false), None, "the other side stalls too");
        let in_warm_up = Timeline { measured_from: 6.0, ..marked(4.9, 5.4) };
        assert_eq!(found(&in_warm_up, 5, &quiet, false), None, "the stall is in the warm-up");
    }

    #[test]
    fn marks_that_both_sides_have_are_named_only_if_the_difference_is_in_them() {
        let slow = Slot { waited: 2.0, ..QUIET };
        let better = trial(slow, 20..40, &[("checkpoint", 2.0, 4.0)]);
        let more_often = trial(slow, 20..60, &[("checkpoint", 2.0, 6.0)]);
        assert_eq!(found(&more_often, 4, &better, true).unwrap().0, "checkpoint");
        let mut slower_throughout = better.clone();
        slower_throughout.slots.iter_mut().for_each(|slot| slot.waited *= 2.0);
        assert_eq!(found(&slower_throughout, 4, &better, true), None);
    }

    #[test]
    fn slow_stretches_are_named_though_no_one_wait_is_long() {
        let marks = [("compaction", 2.0, 6.0), ("compaction", 4.0, 8.0)];
        let quiet = trial(QUIET, 0..0, &marks);
        let paced = Slot { waited: 0.4, ..QUIET };
        for (slot, is_paced) in [(SLOW, false), (paced, true)] {
            let (_, effect, _) = found(&trial(slot, 20..80, &marks), 4, &quiet, is_paced).unwrap();
            assert!(matches!(effect, StallEffect::Slowdown(times) if (times - 4.0).abs() < 1e-6), "{effect:?}");
        }
        assert_eq!(found(&trial(SLOW, 0..100, &marks), 4, &quiet, false), None, "it is as slow between the marks");
    }
}

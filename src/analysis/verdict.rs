//! Judges one candidate against the baseline in one cell.

use super::Cell;
use super::unsteady::{Unsteady, bracket};
use crate::stats::{self, Interval, Summary};
use crate::units::{Direction, Metric, spell_percent};

/// A short run misses rare stalls, so `same` needs this many seconds measured for each variant.
const SECONDS_FOR_SAME: f64 = 10.0;
/// Work that writes needs more seconds for `same`, since devices and journals stall at longer intervals.
const SECONDS_FOR_SAME_WRITING: f64 = 60.0;
/// Imported runs that together last less than this see only one state of their machine. A shared machine's
/// speed moves by about this much from one such moment to the next.
const BRIEF_SECONDS: f64 = 1.0;
const UNSEEN_DRIFT: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Invalid,
    Worse,
    Better,
    Same,
    Unknown,
}

/// Where an interval lies against the loss that `--fail-if-worse` names, from least to most grave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gate {
    Clear,
    Across,
    Beyond,
}

#[derive(Clone, Debug)]
pub struct Comparison {
    pub baseline: usize,
    pub candidate: usize,
    pub metric: Metric,
    pub primary: bool,
    /// The baseline's summary, and then the candidate's.
    pub summaries: [Summary; 2],
    pub ratio: Option<f64>,
    /// The interval of the logarithm of the ratio. It covers what deferred work could do, as far as that is bounded.
    pub interval: Option<Interval>,
    pub verdict: Verdict,
    pub reasons: Vec<String>,
    /// For `unknown`: about how many more seconds of running would finish the cell.
    pub seconds_more: Option<f64>,
    /// Whether the verdict would be `same` if more time had been measured.
    pub lacks_time: bool,
    /// Whether the two sides were asked for different work, so that their ratio answers no question yet.
    pub is_unlike: bool,
    /// For `same`: a stall that comes less often than once in this many seconds may have gone unseen.
    pub unseen_stall: Option<f64>,
    /// For the baseline and the candidate, why it was not measured in its steady state.
    pub unsteady: [Option<Unsteady>; 2],
    /// Whether the verdict is `unknown` because deferred work could overturn it.
    pub awaits_steady_state: bool,
    /// Why the primary metric is not the answer, whatever its ratio.
    pub objection: Option<String>,
    /// The ends of the interval, each of which is infinite if deferred work could move it without bound.
    bounds: Option<[f64; 2]>,
}

/// How long each variant must be measured before it can be called the same as another.
pub fn seconds_for_same(writes: bool) -> f64 {
    if writes { SECONDS_FOR_SAME_WRITING } else { SECONDS_FOR_SAME }
}

pub(super) fn is_inside(interval: &Interval, margin: f64) -> bool {
    interval.low().exp() > 1.0 - margin && interval.high().exp() < 1.0 + margin
}

/// Whether the whole interval lies beyond the margin. Runs that were not interleaved need that much, since they also
/// differ by drift, which no interval can see.
fn clears(interval: &Interval, margin: f64) -> bool {
    interval.low().exp() > 1.0 + margin || interval.high().exp() < 1.0 - margin
}

/// The logarithm of the ratio that is a loss of `loss`.
pub(super) fn log_of_loss(loss: f64, better: Direction) -> f64 {
    match better {
        Direction::Higher => (1.0 - loss).ln(),
        Direction::Lower => (1.0 + loss).ln(),
    }
}

impl Cell<'_> {
    /// The seconds measured for the side that has fewer, and the seconds that `same` needs.
    pub(super) fn seconds_measured_and_needed(&self, candidate: usize) -> (f64, f64) {
        let sides = [self.counted(self.baseline_of(candidate)), self.counted(candidate)];
        let writes = sides.iter().any(|side| side.mostly_wrote());
        (sides[0].seconds.min(sides[1].seconds), seconds_for_same(writes))
    }

    /// The amounts of work in which two sides differ.
    fn unlike_amounts(&self, one: usize, other: usize) -> Vec<&str> {
        let [one, other] = [one, other].map(|variant| &self.recorded().variants[variant].amounts);
        let names = one.keys().chain(other.keys().filter(|name| !one.contains_key(*name)));
        names.filter(|name| one.get(*name) != other.get(*name)).map(String::as_str).collect()
    }

    pub fn compare(&self, candidate: usize, metric: &Metric) -> Comparison {
        let plan = &self.record.plan;
        let first = self.baseline_of(candidate);
        let is_imported = plan.is_imported();
        let faults = |variant: usize| {
            let name = &plan.variants[variant].name;
            self.recorded().variants[variant].faults.iter().map(move |fault| format!("{name}: {fault}"))
        };
        let mut comparison = Comparison {
            baseline: first,
            candidate,
            metric: metric.clone(),
            primary: *metric == *self.primary(),
            summaries: [self.summary(first, metric), self.summary(candidate, metric)],
            ratio: None,
            interval: None,
            verdict: Verdict::Invalid,
            reasons: faults(first).chain(faults(candidate)).collect(),
            seconds_more: None,
            lacks_time: false,
            is_unlike: false,
            unseen_stall: None,
            unsteady: [None, None],
            awaits_steady_state: false,
            objection: None,
            bounds: None,
        };
        if !comparison.reasons.is_empty() {
            return comparison;
        }

        let (baseline, other) = self.pairs(candidate, metric);
        comparison.ratio = stats::ratio(&baseline, &other);
        let (measured, needed) = self.seconds_measured_and_needed(candidate);
        let unseen = if measured < BRIEF_SECONDS { UNSEEN_DRIFT } else { 0.0 };
        comparison.interval = match is_imported {
            true => stats::log_ratio_interval_of_series(&baseline, &other, unseen, self.alpha),
            false => stats::log_ratio_interval(&baseline, &other, self.alpha),
        };
        let noise = comparison.interval;
        comparison.unsteady = [first, candidate].map(|variant| self.unsteady(variant));
        comparison.cover_deferred_work();
        if comparison.primary
            && let Some(objection) = self.objection(&comparison)
        {
            let reasons = vec![objection.clone()];
            return Comparison {
                verdict: Verdict::Unknown,
                reasons,
                objection: Some(objection),
                bounds: None,
                ..comparison
            };
        }
        let is_steady = comparison.unsteady.iter().all(Option::is_none);
        let inside = is_steady && noise.is_some_and(|interval| is_inside(&interval, plan.margin));
        let amounts = self.unlike_amounts(first, candidate);
        comparison.is_unlike = !amounts.is_empty();
        comparison.lacks_time = inside && measured < needed && !comparison.is_unlike;
        let judged = match &comparison.interval {
            _ if comparison.is_unlike => Err(format!(
                "the sides differ in {}, which changes the work itself; if that is the change to be judged, add --ignore '{}'",
                amounts.join(" and "),
                amounts.join(",")
            )),
            None if is_imported && baseline.len().min(other.len()) < 2 => {
                Err("an interval needs at least two runs a side".to_owned())
            }
            None if baseline.len() < 2 => Err("an interval needs at least two rounds".to_owned()),
            None => Err("the values are zero or do not vary, so there is no interval".to_owned()),
            Some(_) if comparison.awaits_steady_state => {
                Err("the work that the writes put off could still overturn the ratio so far".to_owned())
            }
            Some(_) if inside && measured >= needed => Ok(Verdict::Same),
            Some(_) if inside => Err(format!(
                "the interval is inside the margin, but a rare stall could hide in {:.1} s a variant; same needs {needed} s",
                (measured * 10.0).floor() / 10.0
            )),
            Some(interval) if !interval.excludes_zero() => {
                Err(format!("the interval holds 1 and reaches past the margin of {}", spell_percent(plan.margin)))
            }
            Some(interval) if is_imported && !clears(interval, plan.margin) => Err(format!(
                "the runs were not interleaved, so the interval must clear the margin of {}",
                spell_percent(plan.margin)
            )),
            Some(interval) if (interval.centre > 0.0) == (metric.better == Direction::Higher) => Ok(Verdict::Better),
            Some(_) => Ok(Verdict::Worse),
        };
        comparison.verdict = *judged.as_ref().unwrap_or(&Verdict::Unknown);
        comparison.reasons.extend(judged.err());
        match comparison.verdict {
            Verdict::Unknown if comparison.awaits_steady_state => {
                let sides = [first, candidate].into_iter().zip(&comparison.unsteady);
                let causes = sides.filter_map(|(variant, own)| Some(self.explain_unsteady(variant, own.as_ref()?)));
                comparison.reasons.splice(..0, causes.collect::<Vec<_>>());
            }
            Verdict::Unknown if comparison.primary && !is_imported => {
                comparison.seconds_more = self.seconds_more(candidate, comparison.interval)
            }
            // A stall that should have come three times in the time measured has a 5% chance of not coming at all.
            Verdict::Same => comparison.unseen_stall = Some(measured / 3.0).filter(|time| time.is_finite()),
            _ => {}
        }
        comparison
    }
}

impl Comparison {
    /// Widens the primary metric's interval to all that the unsteady sides could come to.
    fn cover_deferred_work(&mut self) {
        let Some(noise) = self.interval else { return };
        self.bounds = Some([noise.low(), noise.high()]);
        if self.unsteady.iter().all(Option::is_none) {
            return;
        }
        if self.primary {
            let [low, high] = bracket(&noise, &self.unsteady, self.metric.better);
            self.bounds = Some([low, high]);
            let low = if low.is_finite() { low } else { noise.low() };
            let high = if high.is_finite() { high } else { noise.high() };
            self.interval = Some(Interval { centre: low.midpoint(high), half_width: (high - low) / 2.0, ..noise });
        }
        self.awaits_steady_state = self.bounds.is_some_and(|[low, high]| low <= 0.0 && high >= 0.0);
    }

    pub(super) fn gate(&self, loss: f64) -> Gate {
        let limit = log_of_loss(loss, self.metric.better);
        let Some([low, high]) = self.bounds.filter(|_| !self.is_unlike) else { return Gate::Across };
        let (is_clear, is_beyond) = match self.metric.better {
            Direction::Higher => (low > limit, high < limit),
            Direction::Lower => (high < limit, low > limit),
        };
        // The worst case of deferred work is an estimate, which is not enough to clear a candidate that may be worse.
        let is_trusted = !self.awaits_steady_state && (self.unsteady[1].is_none() || self.verdict == Verdict::Better);
        match (is_clear && is_trusted, is_beyond) {
            (true, _) => Gate::Clear,
            (_, true) => Gate::Beyond,
            _ => Gate::Across,
        }
    }
}

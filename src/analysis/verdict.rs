//! Judges one candidate against the baseline in one cell.

use super::Cell;
use super::unsteady::{Unsteady, bracket};
use crate::stats::{Interval, ROUNDING, Summary};
use crate::units::{Direction, Metric, spell_percent};

/// A short run misses rare stalls, so `same` needs this many seconds measured for each variant.
const SECONDS_FOR_SAME: f64 = 10.0;
/// Work that writes needs more seconds for `same`, since devices and journals stall at longer intervals.
const SECONDS_FOR_SAME_WRITING: f64 = 60.0;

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
    /// The loss that `--fail-if-worse` asks about for this metric.
    pub gated_loss: Option<f64>,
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
    /// Why the cell's primary metric is not the answer, whatever its ratio. It keeps the cell's gates from passing.
    pub objection: Option<String>,
    /// How many values each side has, at least, that can be compared.
    pub(super) pairs: usize,
    /// The ends of the interval. An end is infinite if deferred work could move it without bound, or if a side is zero.
    pub(super) bounds: Option<[f64; 2]>,
}

/// How long each variant must be measured before it can be called the same as another.
pub fn seconds_for_same(writes: bool) -> f64 {
    if writes { SECONDS_FOR_SAME_WRITING } else { SECONDS_FOR_SAME }
}

pub(super) fn is_inside(interval: &Interval, margin: f64) -> bool {
    *interval == Interval::point(0.0) || interval.low().exp() > 1.0 - margin && interval.high().exp() < 1.0 + margin
}

/// Whether the whole interval lies beyond the margin. Runs that were not interleaved need that much, since they also
/// differ by drift, which no interval can see.
pub(super) fn clears(interval: &Interval, margin: f64) -> bool {
    interval.low().exp() > 1.0 + margin || interval.high().exp() < 1.0 - margin
}

/// The logarithm of the ratio that is a loss of `loss`.
pub fn log_of_loss(loss: f64, better: Direction) -> f64 {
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
        self.judge(self.estimate(candidate, metric, self.trusts_constants(metric)))
    }

    /// Gives an estimate its verdict.
    pub(super) fn judge(&self, mut comparison: Comparison) -> Comparison {
        if comparison.verdict == Verdict::Invalid {
            return comparison;
        }
        if self.record.has_wrong_name {
            comparison.reasons.push("the run was ended because it names a metric that no cell has".into());
            return Comparison { bounds: None, ..comparison };
        }
        let Comparison { baseline, candidate, .. } = comparison;
        let is_judged = comparison.primary || comparison.gated_loss.is_some();
        if comparison.primary {
            comparison.objection = self.objection_to(&comparison);
            comparison.reasons.extend(comparison.objection.clone());
            if comparison.objection.is_some() {
                return comparison;
            }
        } else if is_judged {
            comparison.objection = self.objection_to(&self.estimate(candidate, self.primary(), true));
        }

        let noise = comparison.interval;
        comparison.unsteady = [baseline, candidate].map(|variant| self.unsteady_in(variant, &comparison.metric));
        comparison.cover_deferred_work(is_judged || comparison.metric == self.planned().primary);
        let is_steady = comparison.unsteady.iter().all(Option::is_none);
        let margin = self.margin(&comparison.metric);
        let inside = is_steady && noise.is_some_and(|interval| is_inside(&interval, margin));
        let (measured, needed) = self.seconds_measured_and_needed(candidate);
        comparison.is_unlike = !self.unlike_amounts(baseline, candidate).is_empty();
        comparison.lacks_time = inside && measured < needed && !comparison.is_unlike && !comparison.is_exact();
        match self.verdict(&comparison, inside) {
            Ok(verdict) => comparison.verdict = verdict,
            Err(reason) => comparison.reasons.push(reason),
        }
        let is_awaited = comparison.primary || comparison.gate_result() == Some(Gate::Across);
        match comparison.verdict {
            Verdict::Unknown if comparison.awaits_steady_state => {
                let sides = [baseline, candidate].into_iter().zip(&comparison.unsteady);
                let causes = sides.filter_map(|(variant, own)| Some(self.explain_unsteady(variant, own.as_ref()?)));
                comparison.reasons.splice(..0, causes.collect::<Vec<_>>());
            }
            Verdict::Unknown if is_awaited && comparison.objection.is_none() && !self.record.plan.is_imported() => {
                comparison.seconds_more = self.seconds_more(&comparison)
            }
            // A stall that should have come three times in the time measured has a 5% chance of not coming at all.
            Verdict::Same if !comparison.is_exact() => {
                comparison.unseen_stall = Some(measured / 3.0).filter(|time| time.is_finite())
            }
            _ => {}
        }
        comparison
    }

    /// The verdict, or why it is unknown. `inside` says that both sides are steady, with an interval inside the margin.
    fn verdict(&self, comparison: &Comparison, inside: bool) -> Result<Verdict, String> {
        let margin = self.margin(&comparison.metric);
        let amounts = self.unlike_amounts(comparison.baseline, comparison.candidate);
        let (measured, needed) = self.seconds_measured_and_needed(comparison.candidate);
        let moved = |is_up: bool| match is_up == (comparison.metric.better == Direction::Higher) {
            true => Ok(Verdict::Better),
            false => Ok(Verdict::Worse),
        };
        match (&comparison.interval, comparison.bounds) {
            _ if comparison.is_unlike => Err(format!(
                "the sides differ in {}, which changes the work itself; if that is the change to be judged, add --ignore '{}'",
                amounts.join(" and "),
                amounts.join(",")
            )),
            _ if comparison.awaits_steady_state => {
                Err("the work that the writes put off could still overturn the ratio so far".to_owned())
            }
            // One side is zero, so there is no ratio to have an interval.
            (None, Some([low, high])) if low == high => moved(low > 0.0),
            (None, _) => Err(self.lack_of_interval(comparison)),
            _ if comparison.lacks_time => Err(format!(
                "the interval is inside the margin, but a rare stall could hide in {:.1} s a variant; same needs {needed} s",
                (measured * 10.0).floor() / 10.0
            )),
            _ if inside => Ok(Verdict::Same),
            (Some(interval), _) if !interval.excludes_zero() => {
                Err(format!("the interval holds 1 and reaches past the margin of {}", spell_percent(margin)))
            }
            (Some(interval), _)
                if self.record.plan.is_imported() && !interval.is_point() && !clears(interval, margin) =>
            {
                Err(format!(
                    "the runs were not interleaved, so the interval must clear the margin of {}",
                    spell_percent(margin)
                ))
            }
            (Some(interval), _) => moved(interval.centre > 0.0),
        }
    }
}

impl Comparison {
    /// Whether the metric is exact and did not vary, so that no amount of time would change the answer.
    pub(super) fn is_exact(&self) -> bool {
        self.metric.is_exact && self.interval.is_some_and(|interval| interval.is_point())
    }

    /// Finds whether deferred work leaves the verdict open. If it `widens`, the interval grows to all that the unsteady
    /// sides could come to.
    fn cover_deferred_work(&mut self, widens: bool) {
        if self.unsteady.iter().all(Option::is_none) {
            return;
        }
        match self.interval {
            Some(noise) if widens => {
                let [low, high] = bracket(&noise, &self.unsteady, self.metric.better);
                self.bounds = Some([low, high]);
                let low = if low.is_finite() { low } else { noise.low() };
                let high = if high.is_finite() { high } else { noise.high() };
                self.interval = Some(Interval { centre: low.midpoint(high), half_width: (high - low) / 2.0, ..noise });
            }
            Some(_) => {}
            // A side that is zero in a burst may not stay so.
            None => self.bounds = self.bounds.map(|_| [f64::NEG_INFINITY, f64::INFINITY]),
        }
        self.awaits_steady_state = self.bounds.is_some_and(|[low, high]| low <= 0.0 && high >= 0.0);
    }

    /// The answer to the metric's gate, if it has one.
    pub fn gate_result(&self) -> Option<Gate> {
        self.gated_loss.map(|loss| self.gate(loss))
    }

    pub fn gate(&self, loss: f64) -> Gate {
        let is_void = self.is_unlike || self.primary && self.objection.is_some();
        let Some([low, high]) = self.bounds.filter(|_| !is_void) else { return Gate::Across };
        let [least_loss, most_loss] = if self.metric.better == Direction::Higher { [-high, -low] } else { [low, high] };
        // An exact metric can land on the limit itself, which is not beyond it.
        let limit = log_of_loss(loss, self.metric.better).abs() + ROUNDING;
        // The worst case of deferred work is an estimate, which is not enough to clear a candidate that may be worse.
        let is_trusted = !self.awaits_steady_state && (self.unsteady[1].is_none() || self.verdict == Verdict::Better);
        if most_loss < limit && is_trusted && self.objection.is_none() {
            Gate::Clear
        } else if least_loss > limit {
            Gate::Beyond
        } else {
            Gate::Across
        }
    }
}

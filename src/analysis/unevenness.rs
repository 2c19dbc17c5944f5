//! Whether a variant's rate is clearly not flat, and which of its trials is typical.

use std::ops::Range;

use super::Cell;
use crate::record::Timeline;
use crate::units::Unit;

/// Neighbours often take the CPU for less time than this, so no shorter stretch is looked at.
const SHORTEST_STRETCH: f64 = 0.25;
/// With fewer operations in a stretch, its rate varies by chance.
const LEAST_OPERATIONS: f64 = 25.0;
/// In a deep stall, the rate is below this share of the trial's mean.
const DEEP: f64 = 0.25;
/// Trials are cut into this many parts, to see if they have the same shape.
const PARTS: usize = 8;
/// In a shape that counts, one part's rate is below this share of another's.
const CLEARLY_LOWER: f64 = 0.6;
const LEAST_TRIALS_FOR_SHAPE: usize = 3;

/// The shortest stretch of a timeline whose rate means something.
fn stretch(timeline: &Timeline) -> Option<f64> {
    let rate = timeline.rate(timeline.measured()).filter(|rate| *rate > 0.0)?;
    let total = timeline.total(timeline.measured());
    let operations = match timeline.unit {
        Unit::PerSecond => rate,
        _ if total.timed > 0.0 => rate * total.timed / total.work,
        _ => f64::INFINITY,
    };
    Some(SHORTEST_STRETCH.max(timeline.interval).max(LEAST_OPERATIONS / operations))
}

fn has_deep_stall(timeline: &Timeline) -> bool {
    let Some((length, mean)) = stretch(timeline).zip(timeline.rate(timeline.measured())) else { return false };
    let starts = (0..timeline.slots.len()).map(|index| timeline.span_of(index).start);
    let mut inside = starts.filter(|start| *start >= timeline.measured_from && start + length <= timeline.seconds);
    inside.any(|start| timeline.rate(start..start + length).is_some_and(|rate| rate < mean * DEEP))
}

/// Whether nearly all trials are clearly slower in one part of their `spans` than in another.
fn has_shape(timelines: &[&Timeline], spans: impl Fn(&Timeline) -> Range<f64>) -> bool {
    let seconds = timelines.iter().map(|own| spans(own)).map(|span| span.end - span.start).fold(f64::MAX, f64::min);
    let shortest = timelines.iter().map(|own| stretch(own).unwrap_or(f64::MAX)).fold(0.0, f64::max);
    let parts = ((seconds / shortest) as usize).min(PARTS);
    let rates = |timeline: &&Timeline| {
        let at = |part: usize| spans(timeline).start + seconds * part as f64 / parts as f64;
        Vec::from_iter((0..parts).map(|part| timeline.rate(at(part)..at(part + 1)).unwrap_or(0.0)))
    };
    let trials: Vec<Vec<f64>> = timelines.iter().map(rates).collect();
    let is_lower = |low: usize, high: usize| {
        let agreeing = trials.iter().filter(|rates| rates[low] < rates[high] * CLEARLY_LOWER).count();
        agreeing >= LEAST_TRIALS_FOR_SHAPE && agreeing * 10 >= trials.len() * 9
    };
    (0..parts).any(|low| (0..parts).any(|high| is_lower(low, high)))
}

fn is_uneven(timelines: &[&Timeline], spans: impl Fn(&Timeline) -> Range<f64>) -> bool {
    let stalled = timelines.iter().filter(|timeline| has_deep_stall(timeline)).count();
    stalled * 3 > timelines.len() * 2 || has_shape(timelines, spans)
}

impl<'a> Cell<'a> {
    /// The part of a timeline whose shape matters. The warm-up of writes shows their burst, but a paced load's warm-up
    /// is meant to run at another rate.
    pub fn telling_part(&self, variant: usize, timeline: &Timeline) -> Range<f64> {
        let has_burst = !self.counted(variant).steadiness.is_empty() && !self.is_paced();
        if has_burst { 0.0..timeline.seconds } else { timeline.measured() }
    }

    /// Whether a variant's trials all have the same shape that is not flat, or most of them have a deep stall.
    pub fn is_uneven(&self, variant: usize) -> bool {
        let timelines = Vec::from_iter(self.counted(variant).timelines.iter().map(|(_, timeline)| timeline));
        is_uneven(&timelines, |timeline| self.telling_part(variant, timeline))
    }

    /// The timeline of the variant's median trial, by the primary metric.
    pub fn typical_timeline(&self, variant: usize) -> Option<&'a Timeline> {
        let samples = self.counted(variant);
        let value = |round: &u32| samples.series(self.primary()).and_then(|series| series.values.get(round).copied());
        let usable = samples.timelines.iter().filter(|(_, own)| !own.slots.is_empty() && !own.measured().is_empty());
        let mut trials: Vec<(f64, &Timeline)> = usable.map(|(round, own)| (value(round).unwrap_or(0.0), own)).collect();
        trials.sort_by(|a, b| a.0.total_cmp(&b.0));
        trials.get(trials.len() / 2).map(|(_, timeline)| *timeline)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Slot;

    /// Judges trials of four seconds, in which `work` gives the operations in each tenth of each trial.
    fn judge(trials: usize, work: impl Fn(usize, usize) -> f64) -> bool {
        let trial = |trial| {
            let slots = (0..40).map(|tenth| Slot { work: work(trial, tenth), ..Slot::default() }).collect();
            Timeline { slots, seconds: 4.0, ..Timeline::new(0.1) }
        };
        let timelines: Vec<Timeline> = (0..trials).map(trial).collect();
        is_uneven(&Vec::from_iter(&timelines), Timeline::measured)
    }

    #[test]
    fn a_shape_that_repeats_and_deep_stalls_are_uneven() {
        assert!(judge(3, |_, tenth| if tenth < 10 { 200.0 } else { 100.0 }));
        assert!(judge(5, |trial, tenth| if tenth / 4 == trial { 0.0 } else { 100.0 }));
    }

    #[test]
    fn what_a_neighbour_or_chance_does_is_flat() {
        assert!(!judge(5, |trial, tenth| if tenth / 8 == trial { 50.0 } else { 100.0 }), "each dip is at another time");
        assert!(!judge(5, |trial, tenth| if trial == 0 && tenth < 10 { 0.0 } else { 100.0 }), "one trial stalled");
        assert!(!judge(5, |_, tenth| f64::from(tenth % 7 == 0)), "the operations are few");
        assert!(!judge(5, |_, _| 0.0) && !judge(0, |_, _| 1.0));
    }
}

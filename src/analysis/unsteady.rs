//! How much worse or better a side may turn out, if it was not measured in its steady state.

use std::time::Duration;

use super::Cell;
use crate::record::{Pending, Steadiness, Timeline, WorstCase};
use crate::stats::{self, Interval};
use crate::units::{Basis, Direction, Metric, rough_time};

/// A variant's share of `--time` is this many times the longest cycle that its trials may wait for.
pub const TRIALS_FOR_CYCLES: u32 = 6;
/// The longest that a trial waits for a cycle without `--time` or `trial`.
/// If every trial aged and measured for this long, three rounds of two variants would fill a cell's default time.
pub const LONGEST_WAIT: Duration = Duration::from_secs(15);
/// The advised `--time` has room for cycles this many times as long as the one expected.
const ROOM_FOR_CYCLE: f64 = 1.5;
/// A queue that built up in a stall takes time to clear, which multiplies the waiting: by four at 75% of capacity.
const QUEUE_FACTOR: f64 = 4.0;
/// Early work that may have taken more than this share of the time leaves no telling how fast the rest is.
const MOST_EARLY_SHARE: f64 = 0.75;

/// Why one side of a comparison is not steady.
#[derive(Clone, Debug)]
pub struct Unsteady {
    /// The logarithm of the factor by which the metric could still get worse. It is infinite if nothing bounds
    /// that.
    pub loss: f64,
    /// The same for how much better it could get.
    pub gain: f64,
    pub cause: UnsteadyCause,
}

#[derive(Clone, Debug, PartialEq)]
pub enum UnsteadyCause {
    /// `event` has not been through a cycle, which takes about `cycle` seconds, in some of the trials.
    /// If it `is_overdue`, the cycle had lasted that long without ending.
    Deferred { event: String, cycle: Option<f64>, is_overdue: bool, trials: usize },
    /// The rate in the second half of a trial is this share of the rate in the first.
    Changing(f64),
}

/// The value that a metric would have if deferred work stopped everything as `worst` says.
fn with_stalls(metric: &Metric, value: f64, WorstCase { stall, every }: WorstCase) -> f64 {
    let is_paced = metric.work.as_ref().is_some_and(|work| work.basis == Basis::Paced);
    match metric.better {
        // Of the arrivals, the share stall/every comes in a stall, and waits for half of it.
        _ if is_paced => value + QUEUE_FACTOR * stall * stall / (2.0 * every),
        Direction::Higher => value / (1.0 + stall / every),
        Direction::Lower => value * (1.0 + stall / every),
    }
}

impl Cell<'_> {
    /// The same as [`Self::unsteady`], for any metric. Only the cost to the planned metric can be bounded: a stall that
    /// takes 1% of the rate may multiply a percentile, and a burst has not yet made the writes that it owes.
    pub fn unsteady_in(&self, variant: usize, metric: &Metric) -> Option<Unsteady> {
        let own = self.unsteady(variant)?;
        let gain = if own.gain > 0.0 { f64::INFINITY } else { 0.0 };
        Some(if *metric == self.planned().primary { own } else { Unsteady { loss: f64::INFINITY, gain, ..own } })
    }

    /// Nothing is returned for a variant that was steady, or that was not meant to be.
    pub fn unsteady(&self, variant: usize) -> Option<Unsteady> {
        let samples = self.counted(variant);
        let each = samples.steadiness.iter().filter_map(|(round, steadiness)| match steadiness {
            Steadiness::Pending(pending) => Some((round, pending)),
            _ => None,
        });
        let pending: Vec<(&u32, &Pending)> = each.collect();
        let share = self.change_of_rate(variant);
        let unbounded_if = |is_open: bool| if is_open { f64::INFINITY } else { 0.0 };
        let rising = unbounded_if(share.is_some_and(|share| share > 1.0));
        let Some((_, last)) = pending.last() else {
            let share = share?;
            return Some(Unsteady {
                loss: unbounded_if(share < 1.0),
                gain: rising,
                cause: UnsteadyCause::Changing(share),
            });
        };
        let planned = &self.planned().primary;
        let values = &samples.series(planned)?.values;
        let change = |(round, pending): &(&u32, &Pending)| {
            let value = *values.get(round)?;
            Some(with_stalls(planned, value, pending.worst_case?) - value)
        };
        let change: Option<f64> = pending.iter().map(change).sum();
        let loss = change.map(|change| (change / values.values().sum::<f64>()).ln_1p().abs());
        let cycles: Vec<f64> = pending.iter().filter_map(|(_, pending)| pending.cycle).collect();
        let cycle = stats::geometric_mean(&cycles);
        let is_overdue = pending.iter().all(|(_, pending)| pending.is_overdue);
        let cause = UnsteadyCause::Deferred { event: last.event.clone(), cycle, is_overdue, trials: pending.len() };
        let early_work = pending.iter().map(|(_, pending)| pending.early_work).sum();
        let gain = self.gain_without(variant, early_work).max(rising);
        Some(Unsteady { loss: loss.filter(|loss| !loss.is_nan()).unwrap_or(f64::INFINITY), gain, cause })
    }

    /// The logarithm of the factor by which a variant would do better without so many seconds of its work.
    fn gain_without(&self, variant: usize, seconds: f64) -> f64 {
        let samples = self.counted(variant);
        let waited = |(_, timeline): &(u32, Timeline)| {
            let total = timeline.total(timeline.measured());
            total.work * total.mean_latency().unwrap_or(0.0)
        };
        let spent =
            if self.as_planned().is_paced() { samples.timelines.iter().map(waited).sum() } else { samples.seconds };
        match seconds {
            0.0 => 0.0,
            _ if seconds < spent * MOST_EARLY_SHARE => -(-seconds / spent).ln_1p(),
            _ => f64::INFINITY,
        }
    }

    /// Says what has not yet happened to a variant, and what would make it happen.
    pub fn explain_unsteady(&self, variant: usize, unsteady: &Unsteady) -> String {
        let plan = &self.record.plan;
        let name = &plan.variants[variant].name;
        match &unsteady.cause {
            UnsteadyCause::Changing(share) => format!(
                "{name} is not steady: its rate {} by {:.0}% within each trial; let it warm up for longer",
                if *share < 1.0 { "falls" } else { "rises" },
                (1.0 - share).abs() * 100.0
            ),
            UnsteadyCause::Deferred { event, cycle, is_overdue, trials } => {
                let all = self.counted(variant).trials as usize;
                let some = if *trials < all { format!(" in {trials} of {all} trials") } else { String::new() };
                let shares = plan.points.len() * self.point().phases.len() * plan.variants.len();
                let time_for = |wait: f64| wait * f64::from(TRIALS_FOR_CYCLES) * shares as f64;
                let given = plan.time.map_or(time_for(LONGEST_WAIT.as_secs_f64()), |time| time.as_secs_f64());
                let flag = |cycle: f64| {
                    // The time that was given has proved too short, whatever the estimate of the cycle says.
                    let seconds = time_for(cycle * ROOM_FOR_CYCLE).max(2.0 * given);
                    match self.point().keys[0].time(crate::plan::scheduling::TRIAL) {
                        Some(trial) => {
                            format!("a new run with trial={:.0}s", cycle.max(2.0 * trial.as_secs_f64()).ceil())
                        }
                        None if seconds > 7200.0 => format!("--time {:.0}h", (seconds / 3600.0).ceil()),
                        None => format!("--time {:.0}m", (seconds / 60.0).round().max(1.0)),
                    }
                };
                let advice = match *cycle {
                    Some(cycle) if *is_overdue => format!(
                        ", which was overdue after {} of this load, as when a system cannot keep up; {} would wait longer",
                        rough_time(cycle),
                        flag(2.0 * cycle)
                    ),
                    Some(cycle) => {
                        format!(", which takes about {} of this load; {} would see it", rough_time(cycle), flag(cycle))
                    }
                    None => "; steady=false judges the burst".into(),
                };
                let faster = if unsteady.gain.is_finite() { "" } else { ", and it may yet get much faster" };
                format!("{name} is not steady{some}{faster}: it was not measured through {event}{advice}")
            }
        }
    }
}

/// How far the sides that are not steady could yet move the logarithm of their ratio: towards a worse candidate, and
/// towards a better one. Either may be infinite.
pub fn left_open(sides: &[Option<Unsteady>; 2]) -> [f64; 2] {
    let [baseline, candidate] =
        sides.each_ref().map(|side| side.as_ref().map_or((0.0, 0.0), |own| (own.loss, own.gain)));
    [candidate.0 + baseline.1, baseline.0 + candidate.1]
}

/// Widens the interval of a logarithm of a ratio by what is [`left_open`], to its lowest and its highest value.
pub fn bracket(interval: &Interval, sides: &[Option<Unsteady>; 2], better: Direction) -> [f64; 2] {
    let [worsening, improving] = left_open(sides);
    match better {
        Direction::Higher => [interval.low() - worsening, interval.high() + improving],
        Direction::Lower => [interval.low() - improving, interval.high() + worsening],
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::{Comparison, Gate, Verdict};
    use crate::record::{Measured, Record, Slot};

    /// Compares two sides with these rates, each of which is steady or else has the given worst case.
    fn compare(rates: [f64; 2], sides: [Option<Option<f64>>; 2]) -> Comparison {
        judge(|variant, noise| {
            let pending = |stall: Option<f64>| {
                let worst_case = stall.map(|stall| WorstCase { stall, every: 1.0 });
                Steadiness::Pending(Pending {
                    event: "a wrap".into(),
                    cycle: Some(100.0),
                    worst_case,
                    ..Pending::default()
                })
            };
            let steadiness = Some(sides[variant].map_or(Steadiness::proved("whole cycles"), pending));
            Measured { values: vec![(Metric::operations(), rates[variant] * noise)], steadiness, ..Measured::default() }
        })
    }

    fn judge(trial: impl Fn(usize, f64) -> Measured) -> Comparison {
        judge_with("", trial)
    }

    fn judge_with(flags: &str, trial: impl Fn(usize, f64) -> Measured) -> Comparison {
        let mut record = Record::new(crate::plan::tests::plan("fileio", &format!("-b engine=libaio {flags}")));
        for (round, variant) in (0..10).flat_map(|round| [(round, 0), (round, 1)]) {
            let noise = 1.0 + 0.001 * f64::from((round * 7 + variant as u32 * 3) % 5);
            let measured = Measured { seconds: 10.0, wrote: true, ..trial(variant, noise) };
            record.points[0].variants[variant].counted[0].add(round, &measured);
        }
        let cell = Cell::all(&record).next().unwrap();
        cell.compare(1, cell.primary())
    }

    fn answer(comparison: &Comparison) -> (Verdict, Gate) {
        (comparison.verdict, comparison.gate(0.2))
    }

    #[test]
    fn a_burst_is_never_the_same_and_passes_no_gate() {
        assert_eq!(answer(&compare([100.0; 2], [None, None])), (Verdict::Same, Gate::Clear));
        let burst = compare([100.0; 2], [None, Some(Some(0.001))]);
        assert_eq!(answer(&burst), (Verdict::Unknown, Gate::Across));
        assert_eq!(answer(&compare([100.0; 2], [Some(Some(0.001)), None])), (Verdict::Unknown, Gate::Across));
        assert!(burst.reasons[0].contains("a wrap, which takes about 100 s of this load; --time 30m"), "{burst:?}");
    }

    #[test]
    fn the_advised_time_is_more_than_the_time_that_was_given() {
        for (flags, advice) in [("--time 70s", "--time 2m"), ("", "--time 6m"), ("--set trial=8s", "trial=16s")] {
            let pending = Pending { cycle: Some(4.6), ..Pending::default() };
            let short = judge_with(flags, |_, noise| Measured {
                values: vec![(Metric::operations(), noise)],
                steadiness: Some(Steadiness::Pending(pending.clone())),
                ..Measured::default()
            });
            assert!(short.reasons[0].ends_with(&format!("{advice} would see it")), "{:?}", short.reasons);
        }
    }

    #[test]
    fn a_verdict_stands_only_if_deferred_work_cannot_overturn_it() {
        let slower = |baseline| compare([100.0, 60.0], [Some(baseline), None]);
        assert_eq!(answer(&slower(Some(0.1))), (Verdict::Worse, Gate::Beyond));
        assert!((slower(Some(0.1)).interval.unwrap().high().exp() - 0.66).abs() < 0.01);
        assert_eq!(answer(&slower(Some(0.5))), (Verdict::Worse, Gate::Across));
        assert_eq!(answer(&slower(Some(1.0))), (Verdict::Unknown, Gate::Across));
        assert_eq!(answer(&slower(None)), (Verdict::Unknown, Gate::Across));
        assert_eq!(answer(&compare([100.0, 60.0], [None, Some(None)])), (Verdict::Worse, Gate::Beyond));
        assert_eq!(answer(&compare([100.0, 150.0], [None, Some(Some(0.1))])), (Verdict::Better, Gate::Clear));
        assert_eq!(answer(&compare([100.0, 150.0], [None, Some(Some(1.0))])), (Verdict::Unknown, Gate::Across));
    }

    #[test]
    fn a_side_that_may_yet_get_faster_is_not_called_worse() {
        let slow_start = |early_work: f64, second_half: f64| {
            judge(|variant, noise| {
                let worst_case = Some(WorstCase { stall: 0.01, every: 1.0 });
                let pending = Pending { worst_case, early_work: [0.0, early_work][variant], ..Pending::default() };
                let slots = [1.0, [1.0, second_half][variant]].map(|work| Slot { work, ..Slot::default() }).into();
                Measured {
                    values: vec![(Metric::operations(), [100.0, 50.0][variant] * noise)],
                    timeline: Some(Timeline { slots, seconds: 10.0, ..Timeline::new(5.0) }),
                    steadiness: Some(Steadiness::Pending(pending)),
                    ..Measured::default()
                }
            })
        };
        assert_eq!(answer(&slow_start(1.0, 1.0)), (Verdict::Worse, Gate::Beyond));
        assert!((slow_start(1.0, 1.0).interval.unwrap().high().exp() - 0.5 / 0.9 * 1.01).abs() < 0.005);
        for (early_work, second_half) in [(6.0, 1.0), (9.0, 1.0), (0.0, 2.0)] {
            assert_eq!(answer(&slow_start(early_work, second_half)), (Verdict::Unknown, Gate::Across));
        }
    }

    #[test]
    fn a_device_whose_rate_is_still_falling_is_not_steady() {
        let with_second_half = |share: f64| {
            judge(|variant, noise| {
                let slots = [1.0, [1.0, share][variant] * noise].map(|work| Slot { work, ..Slot::default() }).into();
                Measured {
                    values: vec![(Metric::operations(), [100.0, 120.0][variant] * noise)],
                    timeline: Some(Timeline { slots, seconds: 2.0, ..Timeline::new(1.0) }),
                    steadiness: Some(Steadiness::ByShape { bytes_written: None }),
                    ..Measured::default()
                }
            })
        };
        assert_eq!(answer(&with_second_half(0.98)), (Verdict::Better, Gate::Clear));
        assert_eq!(answer(&with_second_half(0.6)), (Verdict::Unknown, Gate::Across));
    }
}

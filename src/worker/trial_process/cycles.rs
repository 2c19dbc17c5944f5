//! Decides from the gauges' readings when ageing and measuring end, and whether the trial was steady.

use crate::protocol::Sustain;
use crate::record::Mark;
use crate::workload::Stage;
use crate::workload::deferred::GaugeReading;

/// A paced load's ageing runs at another rate than its burst did, and this many seconds of it show that rate.
const LEAST_FOR_RATE: f64 = 0.5;
/// A cycle that has got this far is due to end.
const DUE: f64 = 0.98;
/// Servers that flush ahead of their limit write a page up to about this many times in a cycle.
const FLUSHES_IN_A_CYCLE: f64 = 4.0;

/// The state of a phase's deferred work. All times are seconds on the trial's timeline.
pub struct Cycles {
    sustain: Sustain,
    is_paced: bool,
    stage: Stage,
    stage_began: f64,
    /// Each reading's time, and the cycles of the slowest gauge. The trial follows that gauge.
    history: Vec<(f64, f64)>,
    /// Which gauge is the slowest, unless the load moves none of them.
    slowest: Option<usize>,
    /// The slowest gauge's cycles when the stage began.
    cycles_before: f64,
    /// The times of the readings that saw a cycle end.
    ends: Vec<f64>,
    /// Whether ageing stopped at the end of a cycle, so that the measured work can cover whole ones.
    is_aged: bool,
    /// The seconds that a cycle takes at the rate of the burst.
    burst_cycle: Option<f64>,
    marks: Vec<Mark>,
}

/// How far the measured work went in the cycles of one gauge.
#[derive(Debug, PartialEq)]
pub enum Coverage {
    /// The load moved no gauge.
    Unmoved,
    Whole {
        gauge: usize,
    },
    Short {
        gauge: usize,
        cycle: Option<f64>,
        owed_for: f64,
    },
}

impl Cycles {
    pub fn new(sustain: Sustain, is_paced: bool) -> Self {
        Self {
            sustain,
            is_paced,
            stage: Stage::Fixed,
            stage_began: 0.0,
            history: vec![(0.0, 0.0)],
            slowest: None,
            cycles_before: 0.0,
            ends: Vec::new(),
            is_aged: false,
            burst_cycle: None,
            marks: Vec::new(),
        }
    }

    fn latest(&self) -> (f64, f64) {
        self.history.last().copied().unwrap_or_default()
    }

    pub fn stage(&self) -> Stage {
        self.stage
    }

    /// Takes a reading of every gauge, and says whether the stage in hand is over.
    pub fn observe(&mut self, now: f64, readings: &[GaugeReading]) -> bool {
        let (then, before) = self.latest();
        for name in readings.iter().flat_map(|reading| &reading.doing) {
            match self.marks.iter_mut().rfind(|mark| mark.name == *name).filter(|mark| mark.end >= then) {
                Some(mark) => mark.end = now,
                None => self.marks.push(Mark { name: (*name).into(), start: then, end: now }),
            }
        }
        let moved = readings.iter().enumerate().filter_map(|(gauge, reading)| Some((gauge, reading.cycles?)));
        let slowest = moved.min_by(|(_, a), (_, b)| a.total_cmp(b));
        self.slowest = slowest.map(|(gauge, _)| gauge);
        let cycles = slowest.map_or(0.0, |(_, cycles)| cycles);
        self.history.push((now, cycles));
        let has_cycle_ended = cycles.floor() > before.floor();
        if has_cycle_ended {
            self.ends.push(now);
            self.is_aged |= self.stage == Stage::Ageing && self.has_settled();
        }
        self.is_over(has_cycle_ended)
    }

    /// Whether ageing may stop with the cycle that has just ended. A system's first cycles are unlike its later ones, as
    /// its caches and queues are still filling.
    fn has_settled(&self) -> bool {
        let (first, cycle, now) = match self.ends[..] {
            [] => return false,
            [only] => (only, only, only),
            [before, last] => (before, last - before, last),
            [first, .., before, last] => (first, last - before, last),
        };
        let settle = self.sustain.settle.as_secs_f64();
        let has_room = now - self.stage_began + 2.0 * cycle < self.sustain.most.as_secs_f64();
        now - first.max(self.stage_began) >= settle || cycle >= 2.0 * settle || !has_room
    }

    /// Starts a stage just after a reading, unless it has begun, and says whether there is no point in it.
    pub fn begin(&mut self, stage: Stage) -> bool {
        if stage == self.stage {
            return false;
        }
        if stage == Stage::Ageing {
            self.burst_cycle = self.cycle_since(0.0);
        }
        self.stage = stage;
        (self.stage_began, self.cycles_before) = self.latest();
        self.is_over(false)
    }

    fn is_over(&self, has_cycle_ended: bool) -> bool {
        let elapsed = self.latest().0 - self.stage_began;
        let least = self.sustain.least.as_secs_f64();
        match self.stage {
            Stage::Fixed => false,
            Stage::Ageing if self.is_aged || self.slowest.is_none() => true,
            // Even a load whose limit is far off is given time to settle, unless that would be at another rate.
            Stage::Ageing => (self.is_paced || elapsed >= self.sustain.settle.as_secs_f64()) && self.is_out_of_reach(),
            Stage::Cycles if !self.is_aged => elapsed >= least,
            Stage::Cycles => {
                let ended = self.latest().1.floor() - self.cycles_before.floor();
                let next_fits = elapsed + elapsed / ended < self.sustain.most.as_secs_f64();
                has_cycle_ended && (elapsed >= least || !next_fits)
            }
        }
    }

    /// The seconds that a cycle takes, at the rate since a time.
    fn cycle_since(&self, since: f64) -> Option<f64> {
        let (now, cycles) = self.latest();
        let (then, before) = *self.history.iter().rfind(|(time, _)| *time <= since)?;
        (cycles > before).then(|| (now - then) / (cycles - before))
    }

    /// Whether ageing, or a cycle after it, would take longer than it may.
    fn is_out_of_reach(&self) -> bool {
        let (now, cycles) = self.latest();
        // A rate that has been seen for only a moment gets the benefit of the doubt.
        let is_too_long = |seconds: Option<f64>, seen_for: f64| {
            seconds.is_none_or(|seconds| seconds > self.sustain.most.as_secs_f64() * (1.0 + 0.5 / seen_for.max(0.5)))
        };
        if self.is_paced && is_too_long(self.burst_cycle, self.stage_began) {
            return true;
        }
        let flat_out_since = if self.is_paced { self.stage_began } else { 0.0 };
        let seen_for = now - flat_out_since;
        if self.is_paced && seen_for < LEAST_FOR_RATE {
            return false;
        }
        let cycle = self.cycle_since(flat_out_since);
        let ageing = cycle.map(|cycle| now - self.stage_began + (1.0 - cycles.fract()) * cycle);
        is_too_long(cycle, seen_for) || is_too_long(ageing, seen_for)
    }

    /// Judges the measured stage, just after a last reading.
    pub fn coverage(&self) -> Coverage {
        let (now, cycles) = self.latest();
        let Some(gauge) = self.slowest else { return Coverage::Unmoved };
        if self.is_aged && cycles.floor() > self.cycles_before.floor() {
            return Coverage::Whole { gauge };
        }
        let cycle = self.cycle_since(self.stage_began);
        // Ageing flat out ran up the debt of a longer time at the measured rate.
        let owed_for = cycle.filter(|_| self.is_paced).map_or(now, |cycle| cycles * cycle);
        Coverage::Short { gauge, cycle, owed_for: owed_for.min(cycle.unwrap_or(now)) }
    }

    /// How long the present cycle has lasted, if it is due to end.
    pub fn overdue_for(&self) -> Option<f64> {
        let (now, cycles) = self.latest();
        (cycles.fract() > DUE).then(|| now - self.ends.last().unwrap_or(&0.0))
    }

    /// The end of a cycle that is nearest the middle of the measured stage, unless it leaves a part of under a quarter.
    pub fn halfway(&self) -> Option<f64> {
        let now = self.latest().0;
        let off_middle = |end: &f64| (end - self.stage_began.midpoint(now)).abs();
        let nearest = self.ends.iter().copied().min_by(|a, b| off_middle(a).total_cmp(&off_middle(b)));
        nearest.filter(|end| self.is_aged && off_middle(end) <= (now - self.stage_began) / 4.0)
    }

    pub fn take_marks(&mut self) -> Vec<Mark> {
        std::mem::take(&mut self.marks)
    }
}

/// The seconds of load after which deferred work is taken to be done at worst, if `owed_for` seconds ran up its debt.
pub fn worst_interval(cycle: Option<f64>, owed_for: f64) -> f64 {
    owed_for.max(cycle.unwrap_or(0.0) / FLUSHES_IN_A_CYCLE).max(1e-3)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const SUSTAIN: Sustain = Sustain {
        burst: Duration::from_secs(1),
        settle: Duration::from_secs(1),
        least: Duration::from_secs(3),
        most: Duration::from_secs(15),
    };

    /// Runs a trial whose cycles take `flat_out` seconds, or `paced` at its fixed rate. Returns the seconds of ageing and
    /// of measuring.
    fn follow(flat_out: f64, paced: Option<f64>) -> (f64, f64, Cycles) {
        let mut tracker = Cycles::new(SUSTAIN, paced.is_some());
        let mut tenths = 0;
        let mut cycles = 0.0;
        let mut stage = |stage, most: u32, cycle: f64| {
            let began = tenths;
            let mut is_over = tracker.begin(stage);
            while !is_over && tenths - began < most {
                tenths += 1;
                cycles += 0.1 / cycle + 1e-9;
                is_over =
                    tracker.observe(f64::from(tenths) / 10.0, &[GaugeReading { cycles: Some(cycles), doing: vec![] }]);
            }
            f64::from(tenths - began) / 10.0
        };
        stage(Stage::Fixed, 10, paced.unwrap_or(flat_out));
        let ageing = stage(Stage::Ageing, 150, flat_out);
        let measured = stage(Stage::Cycles, 150, paced.unwrap_or(flat_out));
        (ageing, measured, tracker)
    }

    fn run(flat_out: f64, paced: Option<f64>) -> (f64, f64, Coverage) {
        let (ageing, measured, tracker) = follow(flat_out, paced);
        (ageing, measured, tracker.coverage())
    }

    #[test]
    fn the_measured_work_is_whole_cycles_after_the_first() {
        assert_eq!(run(5.0, None), (4.0, 5.0, Coverage::Whole { gauge: 0 }));
        assert_eq!(run(0.8, None), (1.4, 3.2, Coverage::Whole { gauge: 0 }));
        assert_eq!(run(2.0, Some(10.0)), (1.8, 10.0, Coverage::Whole { gauge: 0 }));
    }

    #[test]
    fn short_cycles_are_aged_for_a_while_after_the_first() {
        assert_eq!(run(0.35, None).0, 1.1);
        assert_eq!(run(1.2, None).0, 1.4);
    }

    #[test]
    fn ageing_that_stops_within_a_cycle_proves_nothing() {
        let mut tracker = Cycles::new(SUSTAIN, false);
        let read = |tracker: &mut Cycles, now, cycles| {
            tracker.observe(now, &[GaugeReading { cycles: Some(cycles), doing: vec![] }])
        };
        read(&mut tracker, 1.0, 1.5);
        tracker.begin(Stage::Ageing);
        read(&mut tracker, 16.0, 1.99);
        assert_eq!(tracker.overdue_for(), Some(15.0));
        tracker.begin(Stage::Cycles);
        read(&mut tracker, 19.0, 2.0);
        assert!(matches!(tracker.coverage(), Coverage::Short { .. }));
    }

    #[test]
    fn the_measured_work_is_split_only_between_cycles() {
        assert_eq!(follow(0.8, None).2.halfway(), Some(4.0));
        assert_eq!(follow(5.0, None).2.halfway(), None);
    }

    #[test]
    fn no_time_is_spent_on_a_limit_that_is_too_far_off() {
        for (paced, settling) in [(None, 1.0), (Some(400.0), 0.0)] {
            let (ageing, measured, Coverage::Short { cycle, owed_for, .. }) = run(200.0, paced) else { panic!() };
            assert_eq!((ageing, measured), (settling, 3.0));
            assert!(
                (cycle.unwrap() / paced.unwrap_or(200.0) - 1.0).abs() < 0.01
                    && (owed_for - 4.0 - settling).abs() < 0.01
            );
        }
    }

    #[test]
    fn a_cycle_that_does_not_end_in_time_is_not_steady() {
        assert!(matches!(run(2.0, Some(20.0)), (_, 15.0, Coverage::Short { .. })));
    }

    #[test]
    fn work_in_neighbouring_readings_is_one_mark() {
        let mut tracker = Cycles::new(SUSTAIN, false);
        for (now, doing) in
            [(1.0, vec![]), (2.0, vec!["flush"]), (3.0, vec!["flush"]), (4.0, vec![]), (5.0, vec!["flush"])]
        {
            tracker.observe(now, &[GaugeReading { cycles: None, doing }]);
        }
        assert_eq!(
            Vec::from_iter(tracker.take_marks().iter().map(|mark| (mark.start, mark.end))),
            [(1.0, 3.0), (4.0, 5.0)]
        );
        assert_eq!(tracker.coverage(), Coverage::Unmoved);
    }
}

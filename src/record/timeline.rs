//! A trial's work and latency over time.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::units::{Metric, Unit};

/// A saved timeline has at most this many intervals and marks, however long its trial ran.
const MOST_INTERVALS: usize = 256;
const MOST_MARKS: usize = 256;

/// What happened in each of a run of equal intervals. All times are seconds from the start of the trial's load.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timeline {
    /// The length of each interval. The last one ends at `seconds`, and so may be shorter.
    pub interval: f64,
    pub seconds: f64,
    /// Where the measured part begins. The warm-up comes before it.
    pub measured_from: f64,
    /// The unit of the work done in a second: operations or bytes.
    pub unit: Unit,
    pub slots: Vec<Slot>,
    pub marks: Vec<Mark>,
}

/// The operations that finished in one interval.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Slot {
    pub work: f64,
    /// How many latencies were taken, their sum, and the greatest. Each is zero if a tool does not report it.
    pub timed: f64,
    pub waited: f64,
    pub longest: f64,
}

/// A stretch of time in which the system did work that it had put off, such as a checkpoint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub name: String,
    pub start: f64,
    pub end: f64,
}

impl Slot {
    pub fn add(&mut self, other: &Self) {
        self.work += other.work;
        self.timed += other.timed;
        self.waited += other.waited;
        self.longest = self.longest.max(other.longest);
    }

    pub fn mean_latency(&self) -> Option<f64> {
        (self.timed > 0.0).then(|| self.waited / self.timed)
    }
}

impl Timeline {
    /// An empty timeline of operations.
    pub fn new(interval: f64) -> Self {
        Self { interval, seconds: 0.0, measured_from: 0.0, unit: Unit::PerSecond, slots: Vec::new(), marks: Vec::new() }
    }

    /// Doubles the interval.
    pub fn coarsen(&mut self) {
        let join = |pair: &[Slot]| {
            let mut slot = Slot::default();
            pair.iter().for_each(|part| slot.add(part));
            slot
        };
        self.slots = self.slots.chunks(2).map(join).collect();
        self.interval *= 2.0;
    }

    /// Adds the work of another thread. One interval must be the other's times a power of two.
    pub fn merge(&mut self, mut other: Self) {
        while self.interval < other.interval {
            self.coarsen();
        }
        while other.interval < self.interval {
            other.coarsen();
        }
        self.slots.resize(self.slots.len().max(other.slots.len()), Slot::default());
        self.slots.iter_mut().zip(&other.slots).for_each(|(own, more)| own.add(more));
        self.seconds = self.seconds.max(other.seconds);
        self.marks.extend(other.marks);
    }

    /// Makes the timeline small enough to save. [`Self::metrics`] is more exact before this.
    pub fn bounded(mut self) -> Self {
        while self.slots.len() > MOST_INTERVALS {
            self.coarsen();
        }
        // A results file keeps 32 bits of each number, and a report must be the same whether it is from the file or not.
        for Slot { work, timed, waited, longest } in &mut self.slots {
            [work, timed, waited, longest].into_iter().for_each(|amount| *amount = f64::from(*amount as f32));
        }
        // The longest marks are the likeliest to explain a stall.
        self.marks.sort_by(|a, b| (b.end - b.start).total_cmp(&(a.end - a.start)));
        self.marks.truncate(MOST_MARKS);
        self.marks.sort_by(|a, b| a.start.total_cmp(&b.start));
        self
    }

    /// The times that interval number `index` covers.
    pub fn span_of(&self, index: usize) -> Range<f64> {
        let start = index as f64 * self.interval;
        start..(start + self.interval).min(self.seconds).max(start)
    }

    pub fn measured(&self) -> Range<f64> {
        self.measured_from..self.seconds
    }

    /// The sum of the intervals in `span`. An interval that is partly inside counts by that part.
    pub fn total(&self, span: Range<f64>) -> Slot {
        let mut total = Slot::default();
        for (index, slot) in self.slots.iter().enumerate().skip((span.start / self.interval) as usize) {
            let own = self.span_of(index);
            if own.start >= span.end {
                break;
            }
            let share = (own.end.min(span.end) - own.start.max(span.start)) / (own.end - own.start);
            if share > 0.0 {
                let Slot { work, timed, waited, longest } = *slot;
                total.add(&Slot { work: work * share, timed: timed * share, waited: waited * share, longest });
            }
        }
        total
    }

    /// The work done each second in `span`.
    pub fn rate(&self, span: Range<f64>) -> Option<f64> {
        let seconds = span.end.min(self.seconds) - span.start;
        (seconds > 0.0).then(|| self.total(span).work / seconds)
    }

    /// The first interval that holds nothing from the warm-up, unless there is only the one that does.
    fn first_measured(&self) -> usize {
        ((self.measured_from / self.interval - 1e-6).ceil() as usize).min(self.slots.len().saturating_sub(1))
    }

    /// The lowest rate in any second of the measured part, or in any interval if those are longer.
    pub fn worst_second(&self) -> Option<f64> {
        let window = self.interval.max(1.0);
        let last_start = self.seconds - window + 1e-6;
        let later = (self.first_measured()..self.slots.len()).map(|index| self.span_of(index).start);
        let starts = [self.measured_from].into_iter().chain(later).filter(|start| *start <= last_start);
        starts.filter_map(|start| self.rate(start..start + window)).reduce(f64::min)
    }

    /// When the longest wait of the measured part began and ended, to within an interval. If a tool reports no greatest
    /// latency, the wait is the longest run of intervals in which nothing finished.
    pub fn longest_stall(&self) -> Option<Range<f64>> {
        let measured = || self.slots.iter().enumerate().skip(self.first_measured());
        let (index, slot) = measured().max_by(|(_, a), (_, b)| a.longest.total_cmp(&b.longest))?;
        if slot.longest > 0.0 {
            let end = self.span_of(index).end;
            return Some(end - slot.longest..end);
        }
        let mut longest = self.measured_from..self.measured_from;
        let mut start = self.span_of(self.first_measured()).start;
        for (index, slot) in measured() {
            let end = self.span_of(index).end;
            if slot.work > 0.0 {
                start = end;
            } else if end - start > longest.end - longest.start {
                longest = start..end;
            }
        }
        Some(longest)
    }

    /// `worst second` and `longest stall`. The tables of a report show them only for work that `wrote`.
    pub fn metrics(&self, wrote: bool) -> Vec<(Metric, f64)> {
        let stall = self.longest_stall().map(|span| span.end - span.start);
        let values = [(Metric::worst_second(self.unit), self.worst_second()), (Metric::longest_stall(), stall)];
        let present = |(metric, value): (Metric, Option<f64>)| Some((Metric { is_minor: !wrote, ..metric }, value?));
        values.into_iter().filter_map(present).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn timeline(interval: f64, work: &[f64]) -> Timeline {
        let slots = work.iter().map(|work| Slot { work: *work, ..Slot::default() }).collect();
        Timeline { slots, seconds: interval * work.len() as f64, ..Timeline::new(interval) }
    }

    #[test]
    fn the_worst_second_slides_and_leaves_out_the_warm_up() {
        let mut own = timeline(0.5, &[0.0, 0.0, 50.0, 10.0, 20.0, 50.0]);
        assert_eq!(own.worst_second(), Some(0.0));
        own.measured_from = 1.0;
        assert_eq!(own.worst_second(), Some(30.0));
        own.measured_from = 2.5;
        assert_eq!(own.worst_second(), None);
        assert_eq!(timeline(10.0, &[500.0, 70.0]).worst_second(), Some(7.0));
    }

    #[test]
    fn a_stall_is_the_longest_wait_or_else_the_longest_silence() {
        let mut own = timeline(1.0, &[0.0, 5.0, 0.0, 0.0, 5.0, 0.0]);
        assert_eq!(own.longest_stall(), Some(2.0..4.0));
        own.slots[4].longest = 2.5;
        assert_eq!(own.longest_stall(), Some(2.5..5.0));
        assert_eq!(timeline(1.0, &[1.0, 1.0]).longest_stall(), Some(0.0..0.0));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn merging_and_bounding_lose_no_work(
            one in prop::collection::vec(0u16..1000, 1..3000),
            other in prop::collection::vec(0u16..1000, 1..300),
            cut in 0.0..1.0f64,
        ) {
            let [one, other] = [one, other].map(|own| Vec::from_iter(own.into_iter().map(f64::from)));
            let all: f64 = one.iter().chain(&other).sum();
            let mut merged = timeline(0.25, &one);
            merged.merge(timeline(1.0, &other));
            let saved = merged.bounded();
            let cut = cut * saved.seconds;
            prop_assert!(saved.slots.len() <= MOST_INTERVALS);
            prop_assert!((saved.total(0.0..cut).work + saved.total(cut..saved.seconds).work - all).abs() < 1e-3);
        }
    }
}

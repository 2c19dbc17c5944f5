//! Builds one lane's timeline as its operations finish.

use super::Clock;
use crate::record::{Slot, Timeline};

/// The interval doubles as a trial goes on, and so comes to be exactly a second.
const FIRST_INTERVAL: f64 = 1.0 / 128.0;
const MOST_SHORT_SLOTS: usize = 2048;
/// Intervals of a second are kept for nine hours, so that `worst second` is exact.
const MOST_SLOTS: usize = 32_768;

pub struct Recorder {
    clock: Clock,
    timeline: Timeline,
    /// The clock's reading at the start of the timeline.
    zero: u64,
    /// The clock's reading at the end of the open interval.
    due: u64,
    index: usize,
    /// The lane's count of operations when the open interval began.
    operations: u64,
    /// The open interval's latencies, in nanoseconds. They are added to for every operation.
    timed: u64,
    waited: u64,
    longest: u64,
}

impl Recorder {
    pub fn new(clock: Clock) -> Self {
        let timeline = Timeline::new(FIRST_INTERVAL);
        Self { clock, timeline, zero: 0, due: u64::MAX, index: 0, operations: 0, timed: 0, waited: 0, longest: 0 }
    }

    /// Starts to record, and forgets what came since the last stop. Without a `zero`, the timeline goes on from where
    /// it stopped.
    pub fn start(&mut self, zero: Option<u64>, now: u64) {
        self.zero = zero.unwrap_or_else(|| now.saturating_sub(self.clock.ticks_in(self.timeline.seconds)));
        self.open(now, 0);
    }

    pub fn stop(&mut self, now: u64, operations: u64) {
        self.close(operations);
        self.timeline.seconds = self.seconds_at(now);
        self.due = u64::MAX;
    }

    /// Adds the latency of `count` operations that finished at `now`, after the lane's first `operations`.
    #[inline]
    pub fn add(&mut self, now: u64, operations: u64, count: u64, nanoseconds: u64) {
        if now >= self.due {
            self.roll(now, operations);
        }
        self.timed += count;
        self.waited += nanoseconds;
        self.longest = self.longest.max(nanoseconds);
    }

    /// Adds another machine's timelines. They began at `started`, and took the count from `before` to `after`.
    pub fn absorb(&mut self, others: &[Timeline], started: u64, before: u64, after: u64) {
        if self.due == u64::MAX {
            return;
        }
        self.close(before);
        let offset = self.seconds_at(started);
        for other in others {
            for (index, slot) in other.slots.iter().enumerate() {
                let index = self.index_at(offset + other.span_of(index).start);
                self.timeline.slots[index].add(slot);
            }
        }
        self.open(started, after);
    }

    pub fn into_timeline(self) -> Timeline {
        self.timeline
    }

    #[cold]
    fn roll(&mut self, now: u64, operations: u64) {
        self.close(operations);
        self.open(now, operations);
    }

    fn seconds_at(&self, now: u64) -> f64 {
        self.clock.seconds(now.saturating_sub(self.zero))
    }

    /// Makes room for the interval that holds a time, and returns its number.
    fn index_at(&mut self, seconds: f64) -> usize {
        let timeline = &mut self.timeline;
        loop {
            let index = (seconds / timeline.interval) as usize;
            if index < if timeline.interval < 1.0 { MOST_SHORT_SLOTS } else { MOST_SLOTS } {
                timeline.slots.resize(timeline.slots.len().max(index + 1), Slot::default());
                return index;
            }
            timeline.coarsen();
        }
    }

    fn open(&mut self, now: u64, operations: u64) {
        self.index = self.index_at(self.seconds_at(now));
        self.due = self.zero + self.clock.ticks_in((self.index + 1) as f64 * self.timeline.interval);
        self.operations = operations;
        self.timed = 0;
        self.waited = 0;
        self.longest = 0;
    }

    fn close(&mut self, operations: u64) {
        self.timeline.slots[self.index].add(&Slot {
            work: operations.saturating_sub(self.operations) as f64,
            timed: self.timed as f64,
            waited: self.waited as f64 / 1e9,
            longest: self.longest as f64 / 1e9,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_of_work_is_bounded_and_keeps_its_count_and_its_stall() {
        let clock = Clock::calibrate();
        let mut recorder = Recorder::new(clock);
        recorder.start(Some(0), 0);
        let mut operations = 0;
        for tenth in (1..=864_000).filter(|tenth| !(500_001..500_070).contains(tenth)) {
            let latency = if tenth == 500_070 { 7_000_000_000 } else { 1000 };
            recorder.add(clock.ticks_in(f64::from(tenth) / 10.0), operations, 1, latency);
            operations += 1;
        }
        recorder.stop(clock.ticks_in(86_400.05), operations);
        let timeline = recorder.into_timeline();
        assert!(timeline.slots.len() <= MOST_SLOTS);
        assert_eq!(timeline.total(0.0..1e6).work, operations as f64);
        assert_eq!(timeline.longest_stall(), Some(50_001.0..50_008.0));
    }
}

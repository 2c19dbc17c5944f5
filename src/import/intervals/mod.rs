//! Turns the intervals that a tool reports into a timeline.

mod pairing;
mod rates;
mod stalls;

use std::ops::Range;

use anyhow::{Result, ensure};

pub use pairing::pair;
pub use rates::{RateReport, RateSeries, RunTotals};
pub use stalls::{LATE, place_stalls};

use crate::record::{Slot, Timeline};

/// These keep a timeline's size in proportion to the text that it came from, whatever times that text claims.
const SLOTS_FOR_STRETCH: usize = 32;
const MOST_SLOTS: usize = 1 << 20;
/// Reports that come at odd times are resampled this many times finer, so that one's work is not blurred into the next.
pub const FINER: f64 = 4.0;
/// An overlap of less than this share of an interval comes from rounding.
const SLIVER: f64 = 1e-6;

/// The work that one thread or job, or a whole run, did between two times.
#[derive(Clone, Debug)]
pub struct Stretch {
    pub span: Range<f64>,
    pub done: Slot,
}

impl Stretch {
    pub fn new(span: Range<f64>, work: f64) -> Self {
        Self { span, done: Slot { work, ..Slot::default() } }
    }

    pub fn seconds(&self) -> f64 {
        self.span.end - self.span.start
    }

    pub fn rate(&self) -> f64 {
        self.done.work / self.seconds()
    }

    /// What was done in `seconds` of the stretch, without its greatest latency.
    pub fn part(&self, seconds: f64) -> Slot {
        let share = seconds / self.seconds();
        let Slot { work, timed, waited, .. } = self.done;
        Slot { work: work * share, timed: timed * share, waited: waited * share, longest: 0.0 }
    }
}

/// The length that a tool's intervals usually have. Of two middle lengths this is the shorter, since a stall makes an
/// interval longer.
pub fn usual_length(lengths: impl Iterator<Item = f64>) -> Option<f64> {
    let mut lengths: Vec<f64> = lengths.filter(|length| *length > 0.0).collect();
    lengths.sort_by(f64::total_cmp);
    lengths.get(lengths.len().checked_sub(1)? / 2).copied()
}

/// The interval that a tool was probably asked for: whole seconds, or else tenths.
pub fn round_interval(length: f64) -> f64 {
    if length >= 0.75 { length.round() } else { (length * 10.0).round().max(1.0) / 10.0 }
}

/// Shares each stretch's work evenly among the intervals that it overlaps. Time that no stretch covers has no work, and
/// work after `seconds` is left out.
pub fn resample(stretches: &[Stretch], mut interval: f64, seconds: f64) -> Result<Timeline> {
    ensure!(interval > 0.0 && (interval + seconds).is_finite(), "its times are out of range");
    while seconds / interval > (stretches.len().max(1) * SLOTS_FOR_STRETCH).min(MOST_SLOTS) as f64 {
        interval *= 2.0;
    }
    let count = (seconds / interval - SLIVER).ceil() as usize;
    let mut slots = vec![Slot::default(); count];
    // The whole intervals within a stretch are noted only where they begin and end, so a long stretch costs no more.
    let mut changes = vec![(0_isize, Slot::default()); count];
    for stretch in stretches.iter().filter(|own| count > 0 && own.seconds() > 0.0 && own.span.start < seconds) {
        let start = stretch.span.start;
        let end = stretch.span.end.min(seconds);
        let first = ((start / interval + SLIVER) as usize).min(count - 1);
        let last = ((end / interval - SLIVER) as usize).clamp(first, count - 1);
        slots[last].longest = slots[last].longest.max(stretch.done.longest);
        if first == last {
            slots[first].add(&stretch.part(end - start));
            continue;
        }
        slots[first].add(&stretch.part((first + 1) as f64 * interval - start));
        slots[last].add(&stretch.part(end - last as f64 * interval));
        if last > first + 1 && stretch.done.work > 0.0 {
            for (index, sign) in [(first + 1, 1), (last, -1)] {
                changes[index].0 += sign;
                changes[index].1.add(&stretch.part(sign as f64 * interval));
            }
        }
    }
    let mut open = 0;
    let mut running = Slot::default();
    for (slot, (opened, change)) in slots.iter_mut().zip(&changes) {
        open += opened;
        running.add(change);
        // Rounding would otherwise leave a trace of work in a stall.
        if open == 0 {
            running = Slot::default();
        }
        slot.add(&running);
    }
    let is_sound = |slot: &Slot| (slot.work + slot.timed + slot.waited).is_finite() && slot.work >= 0.0;
    ensure!(slots.iter().all(is_sound), "its numbers are out of range");
    if slots.iter().any(|slot| slot.longest > 0.0) {
        // The last interval may be too short to have had any work.
        add_silences(&mut slots[..count - 1], interval);
    }
    Ok(Timeline { slots, seconds, ..Timeline::new(interval) })
}

/// Counts each run of empty intervals as a wait. A tool's latencies may leave out what stalled it, as fio's do a sync.
fn add_silences(slots: &mut [Slot], interval: f64) {
    for silence in slots.chunk_by_mut(|one, next| one.work == 0.0 && next.work == 0.0) {
        let seconds = silence.len() as f64 * interval;
        if let Some(last) = silence.last_mut().filter(|last| last.work == 0.0) {
            last.longest = last.longest.max(seconds);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn resampling_keeps_the_work_and_invents_none(
            parts in prop::collection::vec((0u32..5000, 1u32..900, 0u32..100_000), 1..12),
            interval in prop::sample::select(&[0.1, 1.0, 5.0][..]),
        ) {
            let stretch = |(start, length, work): &(u32, u32, u32)| {
                Stretch::new(f64::from(*start) / 100.0..f64::from(start + length) / 100.0, f64::from(*work))
            };
            let stretches = Vec::from_iter(parts.iter().map(stretch));
            let timeline = resample(&stretches, interval, 60.0).unwrap();
            for (index, slot) in timeline.slots.iter().enumerate() {
                let span = timeline.span_of(index);
                let overlap = |own: &Stretch| (own.span.end.min(span.end) - own.span.start.max(span.start)).max(0.0);
                let expected: f64 = stretches.iter().map(|own| own.rate() * overlap(own)).sum();
                prop_assert!((slot.work - expected).abs() < 1e-3 && (slot.work == 0.0) == (expected < 1e-6));
            }
        }
    }

    #[test]
    fn a_huge_time_makes_longer_intervals_and_not_more() {
        let timeline = resample(&[Stretch::new(0.0..1e300, 7.0)], 1.0, 1e300).unwrap();
        assert!(timeline.slots.len() <= SLOTS_FOR_STRETCH && (timeline.total(0.0..1e300).work - 7.0).abs() < 1e-6);
        assert!(resample(&[], 1.0, f64::INFINITY).is_err());
    }
}

//! A trial's timeline and its steadiness, as they are saved.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::record::{Mark, Pending, Slot, Steadiness, Timeline, WorstCase};
use crate::units::Unit;

const MOST_SAVED_SLOTS: usize = 256;
const MOST_SAVED_MARKS: usize = 256;
/// A slot is saved as four little-endian floats of 32 bits: `work`, `timed`, `waited` and `longest`.
const SLOT_BYTES: usize = 16;
const SHORTEST_INTERVAL: f64 = 1e-6;
/// No trial lasts for thirty years.
const LATEST: f64 = 1e9;

/// All of a timeline but its slots, which are saved as bytes.
#[derive(Serialize, Deserialize)]
pub struct SavedTimeline {
    interval: f64,
    seconds: f64,
    from: f64,
    unit: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    marks: Vec<(String, f64, f64)>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SavedSteadiness {
    Proved(String),
    Cycles {
        proof: String,
        halfway: f64,
    },
    Pending {
        event: String,
        cycle: Option<f64>,
        stall: Option<f64>,
        every: Option<f64>,
        #[serde(default)]
        early: f64,
        #[serde(default)]
        overdue: bool,
    },
    ByShape {
        bytes_written: Option<f64>,
    },
}

/// Refuses a timeline that no trial could have had.
fn check(timeline: &Timeline) -> Result<()> {
    let Timeline { interval, seconds, measured_from, slots, marks, .. } = timeline;
    let is_time = |time: &f64| (0.0..=LATEST).contains(time);
    let is_amount = |amount: &f64| (0.0..=f64::from(f32::MAX)).contains(amount);
    ensure!(slots.len() <= MOST_SAVED_SLOTS, "a timeline has too many intervals");
    ensure!(marks.len() <= MOST_SAVED_MARKS, "a timeline has too many marks");
    ensure!((SHORTEST_INTERVAL..=LATEST).contains(interval), "a timeline's interval is not a length of time");
    ensure!(is_time(seconds) && is_time(measured_from), "a timeline's length is not a length of time");
    let mut amounts = slots.iter().flat_map(|slot| [slot.work, slot.timed, slot.waited, slot.longest]);
    ensure!(amounts.all(|amount| is_amount(&amount)), "a timeline holds a number that is negative or not finite");
    let is_span = |mark: &Mark| is_time(&mark.start) && is_time(&mark.end) && mark.start <= mark.end;
    ensure!(marks.iter().all(is_span), "a timeline has a mark that is not a stretch of time");
    Ok(())
}

impl SavedTimeline {
    /// A timeline that could not be loaded again is not saved, so that a tool's garbled output cannot spoil the file.
    pub fn encode(timeline: &Timeline) -> Option<(Self, Vec<u8>)> {
        check(timeline).ok()?;
        let amounts = timeline.slots.iter().flat_map(|slot| [slot.work, slot.timed, slot.waited, slot.longest]);
        let saved = Self {
            interval: timeline.interval,
            seconds: timeline.seconds,
            from: timeline.measured_from,
            unit: timeline.unit.symbol().into(),
            marks: timeline.marks.iter().map(|mark| (mark.name.clone(), mark.start, mark.end)).collect(),
        };
        Some((saved, amounts.flat_map(|amount| (amount as f32).to_le_bytes()).collect()))
    }

    pub fn decode(self, bytes: &[u8]) -> Result<Timeline> {
        let (slots, rest) = bytes.as_chunks::<SLOT_BYTES>();
        ensure!(rest.is_empty(), "a timeline ends in the middle of an interval");
        let slot = |bytes: &[u8; SLOT_BYTES]| {
            let amount = |index: usize| f64::from(f32::from_le_bytes(bytes.as_chunks().0[index]));
            Slot { work: amount(0), timed: amount(1), waited: amount(2), longest: amount(3) }
        };
        let timeline = Timeline {
            interval: self.interval,
            seconds: self.seconds,
            measured_from: self.from,
            unit: Unit::from_symbol(&self.unit),
            slots: slots.iter().map(slot).collect(),
            marks: self.marks.into_iter().map(|(name, start, end)| Mark { name, start, end }).collect(),
        };
        check(&timeline)?;
        Ok(timeline)
    }
}

impl From<&Steadiness> for SavedSteadiness {
    fn from(steadiness: &Steadiness) -> Self {
        match steadiness.clone() {
            Steadiness::Proved { proof, halfway: None } => Self::Proved(proof),
            Steadiness::Proved { proof, halfway: Some(halfway) } => Self::Cycles { proof, halfway },
            Steadiness::Pending(Pending { event, cycle, worst_case, early_work, is_overdue }) => {
                let (stall, every) = worst_case.map(|worst| (worst.stall, worst.every)).unzip();
                Self::Pending { event, cycle, stall, every, early: early_work, overdue: is_overdue }
            }
            Steadiness::ByShape { bytes_written } => Self::ByShape { bytes_written },
        }
    }
}

/// A number that makes no sense is taken as not known, which leaves the cost of the deferred work without a bound.
impl From<SavedSteadiness> for Steadiness {
    fn from(saved: SavedSteadiness) -> Self {
        match saved {
            SavedSteadiness::Proved(proof) => Self::proved(proof),
            SavedSteadiness::Cycles { proof, halfway } => Self::Proved { proof, halfway: Some(halfway) },
            SavedSteadiness::Pending { event, cycle, stall, every, early, overdue } => {
                let worst_case = stall.zip(every).filter(|(stall, every)| *stall >= 0.0 && *every > 0.0);
                Self::Pending(Pending {
                    event,
                    cycle: cycle.filter(|cycle| *cycle > 0.0),
                    worst_case: worst_case.map(|(stall, every)| WorstCase { stall, every }),
                    early_work: early.max(0.0),
                    is_overdue: overdue,
                })
            }
            SavedSteadiness::ByShape { bytes_written } => {
                Self::ByShape { bytes_written: bytes_written.filter(|bytes| *bytes >= 0.0) }
            }
        }
    }
}

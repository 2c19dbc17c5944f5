//! Work that a system puts off, as a workload declares it. Writes are steady only once that work is being done.

use anyhow::Result;

/// What one phase that writes has put off.
#[derive(Default)]
pub struct DeferredWork {
    /// If there are none and `out_of_reach` is empty too, the phase is judged by the shape of its timeline.
    pub gauges: Vec<Box<dyn Gauge>>,
    /// Why this load cannot reach the system's limits, which therefore count as passed.
    pub out_of_reach: Option<String>,
    /// Whether the measured work has a fixed rate, and so is slower than the ageing before it.
    pub is_paced: bool,
}

/// Follows one kind of deferred work, which a system lets build up to a limit and then does in cycles.
///
/// A gauge is made just before a phase's load begins. It is read ten times a second, on a thread of its own.
pub trait Gauge: Send {
    /// What ends a cycle, as a noun: `a wrap of the 16 MiB redo log`.
    fn event(&self) -> String;

    fn read(&mut self) -> Result<GaugeReading>;

    /// How many times more work would be owed if the load went on `stretch` times as long as it has. Work that
    /// overwrites the same pages owes less than in proportion.
    fn growth(&mut self, stretch: f64) -> Result<f64> {
        Ok(stretch)
    }

    /// The most seconds that the system may have spent so far on work which comes only early in a cycle, and after
    /// which it gets faster.
    fn early_work(&mut self) -> Result<f64> {
        Ok(0.0)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct GaugeReading {
    /// The whole part counts the cycles that have ended, and the fraction is the progress towards the next end. The
    /// first cycle ends when the system has first been forced to do the work. It is absent if this load does not add
    /// to the work at all.
    pub cycles: Option<f64>,
    /// What the system has been doing since the last reading, to be marked on the timeline: `checkpoint`, `flush`.
    pub doing: Vec<&'static str>,
}

/// Joins a count of cycles and the progress towards the next end, which only the end itself may complete.
pub fn cycles(ended: u64, progress: f64) -> f64 {
    ended as f64 + if progress.is_nan() { 0.0 } else { progress.clamp(0.0, 0.99) }
}

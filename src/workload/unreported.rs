//! Deferred work that a system is known to have, and does not report.

use anyhow::Result;

use super::deferred::{Gauge, GaugeReading};

/// A gauge whose first cycle never ends, so that its trial is pending.
pub struct Unreported {
    /// What would end a cycle, and what would have to report it.
    pub event: &'static str,
    pub system: &'static str,
}

impl Gauge for Unreported {
    fn event(&self) -> String {
        format!("{} (which this {} does not report)", self.event, self.system)
    }

    fn read(&mut self) -> Result<GaugeReading> {
        Ok(GaugeReading { cycles: Some(0.0), doing: Vec::new() })
    }
}

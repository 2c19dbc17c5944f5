//! What is taken from a command's output.

use anyhow::{Result, ensure};

use super::keys::TOOL;
use super::printed::Printed;
use super::shell::RunUsage;
use super::tool;
use crate::plan::scheduling::STEADY;
use crate::plan::{Conflict, Keys, Phase};
use crate::protocol::Traits;
use crate::units::Metric;
use crate::workload::{Findings, TrialContext};

pub struct Output {
    must_report: bool,
    wants_steady: bool,
}

impl Output {
    pub fn check(_keys: &Keys) -> Result<(), Conflict> {
        Ok(())
    }

    /// The phases that are expected before the command has run.
    pub fn phases(_variants: &[Keys]) -> Result<Vec<Phase>> {
        Ok(vec![Phase::new("", Metric::wall_time())])
    }

    /// Adds what the keys say about the output to a command's traits.
    pub fn traits(keys: &Keys, traits: Traits) -> Traits {
        Traits { must_report: keys.switch(TOOL) == Some(true), ..traits }
    }

    /// There is none if this trial's output is not to be read.
    pub fn of(context: &TrialContext) -> Result<Option<Self>> {
        Ok(context.listen.then(|| Self {
            must_report: context.keys.switch(TOOL) == Some(true),
            wants_steady: context.keys.switch(STEADY) != Some(false),
        }))
    }

    pub fn read(&self, printed: &Printed, usage: &RunUsage, found: &mut Findings) -> Result<()> {
        tool::read(printed, usage, self.wants_steady, found)?;
        ensure!(!self.must_report || !found.reported.is_empty(), "its output has no results that abperf knows");
        Ok(())
    }
}

//! The cells of a command that runs a known tool. They are known only once the tool has printed them.

use super::Runner;
use crate::host::Halt;
use crate::plan::Phase;
use crate::record::{Event, Measured, Trial};

fn phase_of(measured: &Measured) -> Option<Phase> {
    Some(Phase::new(&measured.name, measured.values.first()?.0.clone()))
}

fn describe(trial: &Trial) -> String {
    let phases = trial.phases.iter().filter(|measured| !measured.name.is_empty()).filter_map(phase_of);
    let phases: Vec<String> = phases.map(|phase| format!("{} ({})", phase.name, phase.primary.name)).collect();
    if phases.is_empty() { "no results that abperf knows".into() } else { phases.join(", ") }
}

impl Runner<'_, '_> {
    /// Whether a command's output is to be read: in its first round, and after that if it was a tool's.
    pub(super) fn listens(&self, point: usize) -> bool {
        self.courses[point].shape.reports && (self.is_untried(point) || self.has_tool(point))
    }

    pub(super) fn has_tool(&self, point: usize) -> bool {
        !self.record.plan.points[point].phases[0].name.is_empty()
    }

    fn is_untried(&self, point: usize) -> bool {
        let variants = self.record.points[point].variants.iter();
        variants.flat_map(|variant| variant.counted.iter().chain(&variant.uncounted)).all(|own| own.trials == 0)
    }

    /// Puts each trial's phases in the plan's order. The first round's become the plan's.
    pub(super) fn align(&mut self, point: usize, trials: &mut [Trial]) -> Result<(), Halt> {
        let mut valid: Vec<&mut Trial> = trials.iter_mut().filter(|trial| trial.invalid.is_none()).collect();
        valid.sort_by_key(|trial| trial.variant);
        let has_results = |trial: &&mut Trial| trial.phases.iter().any(|measured| !measured.name.is_empty());
        if let Some(first) = valid.iter().position(has_results).filter(|_| self.is_untried(point)) {
            let mut phases: Vec<Phase> = valid[first].phases.iter().filter_map(phase_of).collect();
            let is_common = |phase: &Phase| valid.iter().all(|trial| find(trial, phase, false).is_some());
            if phases.iter().any(is_common) {
                phases.retain(is_common);
                if valid.iter().any(|trial| trial.phases.len() > phases.len()) {
                    self.note(point, "results that only some variants print are not compared")?;
                }
            }
            self.emit(Event::Phases { point, phases })?;
        }
        if !self.has_tool(point) {
            return Ok(());
        }
        let phases = &self.record.plan.points[point].phases;
        for trial in valid {
            // Two job files may each call their one job something else.
            let is_alone = phases.len() == 1 && trial.phases.len() == 1;
            let found = phases.iter().map(|phase| find(trial, phase, is_alone).cloned().ok_or(phase));
            match found.collect::<Result<Vec<_>, _>>() {
                Ok(aligned) => trial.phases = aligned,
                Err(Phase { name, primary, .. }) => {
                    let (metric, found) = (&primary.name, describe(trial));
                    trial.invalid = Some(format!(
                        "its output has no {metric} for {name}, but {found}; tool=false compares wall times"
                    ));
                    trial.phases.clear();
                }
            }
        }
        Ok(())
    }
}

fn find<'a>(trial: &'a Trial, phase: &Phase, by_any_name: bool) -> Option<&'a Measured> {
    let is_named = |measured: &Measured| measured.name == phase.name || by_any_name && !measured.name.is_empty();
    trial.phases.iter().find(|measured| is_named(measured) && measured.value(&phase.primary).is_some())
}

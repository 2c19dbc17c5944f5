//! Finds the cells of a command that runs a known tool, which are known only once the tool has printed them.

use std::collections::{BTreeMap, BTreeSet};

use super::Runner;
use super::freshness::Assessment;
use crate::host::Halt;
use crate::plan::Phase;
use crate::protocol::{Outcome, TOOL_FACT, ToolReport};
use crate::record::{Event, Measured, Purpose, Trial};
use crate::units::Metric;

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
        let progress = &self.points[point];
        progress.traits.kind.may_report()
            && progress.freshness.is_some()
            && (self.is_untried(point) || self.has_tool(point))
    }

    pub(super) fn has_tool(&self, point: usize) -> bool {
        !self.record.plan.points[point].phases[0].name.is_empty()
    }

    fn is_untried(&self, point: usize) -> bool {
        let variants = self.record.points[point].variants.iter();
        variants.flat_map(|variant| variant.counted.iter().chain(&variant.uncounted)).all(|own| own.trials == 0)
    }

    /// Takes the results that a round's commands printed, and says whether the round can be a sample.
    pub(super) fn take_results(&mut self, point: usize, purpose: Purpose, outcome: &mut Outcome) -> Result<bool, Halt> {
        let Outcome { trials, reports, notes, .. } = outcome;
        reports.retain(|variant, _| trials.iter().any(|trial| trial.variant == *variant && trial.invalid.is_none()));
        let insists = self.points[point].traits.must_report;
        let assessment = match &mut self.points[point].freshness {
            Some(freshness) if purpose != Purpose::Profile => freshness.judge(reports, insists),
            _ => Assessment::Measured(Vec::new()),
        };
        let tools = Vec::from_iter(BTreeSet::from_iter(reports.values().map(|report| report.tool.as_str()))).join(", ");
        match &assessment {
            Assessment::NotATool(why) => {
                self.take_wall_time(point, trials)?;
                *notes = vec![format!("wall time is measured, because {tools}'s results are not of this run: {why}")];
                return Ok(false);
            }
            Assessment::Measured(stale) => {
                for trial in trials.iter_mut() {
                    if let Some((_, why)) = stale.iter().find(|(variant, _)| *variant == trial.variant) {
                        trial.invalid =
                            Some(format!("its results are not of this run: {why}; tool=false compares wall times"));
                        trial.phases.clear();
                    }
                }
            }
            Assessment::Doubtful => {}
        }
        // Until its second round, a command may yet turn out only to repeat a file.
        if !reports.is_empty() && !self.is_untried(point) && assessment != Assessment::Doubtful {
            notes.push(format!("the results are {tools}'s own"));
        }
        self.align(point, trials, reports)?;
        Ok(assessment != Assessment::Doubtful)
    }

    /// Starts the point again as a plain command. `trials` are those of the round in hand.
    fn take_wall_time(&mut self, point: usize, trials: &mut [Trial]) -> Result<(), Halt> {
        self.points[point].freshness = None;
        trials.iter_mut().for_each(|trial| trial.phases.clear());
        if self.has_tool(point) {
            self.emit(Event::Restart { point })?;
            self.emit(Event::Phases { point, phases: vec![Phase::new("", Metric::wall_time())] })?;
        }
        Ok(())
    }

    /// Carries a tool's facts over to trials whose output was not read, so that they do not seem to have gone.
    pub(super) fn keep_tool_facts(&self, point: usize, trials: &mut [Trial]) {
        for trial in trials {
            if let Some((facts, known)) =
                trial.facts.as_mut().zip(self.record.points[point].variants[trial.variant].facts.as_ref())
            {
                for (name, value) in known.iter().filter(|(name, _)| name.starts_with(TOOL_FACT)) {
                    facts.insert(name.clone(), value.clone());
                }
            }
        }
    }

    /// Puts each trial's phases in the plan's order. In the first round, the trials' phases become the plan's.
    fn align(&mut self, point: usize, trials: &mut [Trial], reports: &BTreeMap<usize, ToolReport>) -> Result<(), Halt> {
        let mut valid: Vec<&mut Trial> = trials.iter_mut().filter(|trial| trial.invalid.is_none()).collect();
        valid.sort_by_key(|trial| trial.variant);
        let has_results = |trial: &&mut Trial| trial.phases.iter().any(|measured| !measured.name.is_empty());
        if let Some(first) = valid.iter().position(has_results).filter(|_| self.is_untried(point)) {
            let mut phases: Vec<Phase> = valid[first].phases.iter().filter_map(phase_of).collect();
            for phase in &mut phases {
                let paced = valid.iter().map(|trial| is_paced(trial, reports.get(&trial.variant), &phase.name));
                phase.primary = Metric::primary(phase.primary.clone(), Metric::mean_latency(), paced);
            }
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
                    let metric = &primary.name;
                    let found = describe(trial);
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

/// Whether the phase called `name` was held to a fixed rate. A trial's only phase matches any name.
fn is_paced(trial: &Trial, report: Option<&ToolReport>, name: &str) -> bool {
    let mut phases = trial.phases.iter().zip(report.iter().flat_map(|report| &report.paced));
    phases.any(|(measured, is_paced)| *is_paced && (measured.name == name || trial.phases.len() == 1))
}

fn find<'a>(trial: &'a Trial, phase: &Phase, by_any_name: bool) -> Option<&'a Measured> {
    let is_named = |measured: &Measured| measured.name == phase.name || by_any_name && !measured.name.is_empty();
    trial.phases.iter().find(|measured| is_named(measured) && measured.value(&phase.primary).is_some())
}

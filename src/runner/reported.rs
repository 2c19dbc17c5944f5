//! Finds the cells and units of a command's own results, which are known only once it has printed them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::ensure;

use super::Runner;
use super::freshness::Assessment;
use crate::host::Halt;
use crate::plan::Phase;
use crate::protocol::{Outcome, TOOL_FACT, ToolReport};
use crate::record::{Event, Measured, Purpose, Samples, Trial};
use crate::units::{Direction, Metric, PrintedNumber, Role};

fn phase_of(measured: &Measured) -> Option<Phase> {
    Some(Phase::new(&measured.name, measured.values.first()?.0.clone()))
}

fn describe(trial: &Trial) -> String {
    let phases = trial.phases.iter().filter(|measured| !measured.name.is_empty()).filter_map(phase_of);
    let phases: Vec<String> = phases.map(|phase| format!("{} ({})", phase.name, phase.primary.name)).collect();
    if phases.is_empty() { "no results that abperf knows".into() } else { phases.join(", ") }
}

impl Runner<'_, '_> {
    /// Whether a command's output is to be read: in its first round, and after that if it had numbers of interest.
    pub(super) fn listens(&self, point: usize) -> bool {
        let progress = &self.points[point];
        progress.traits.kind.may_report()
            && progress.freshness.is_some()
            && (self.is_untried(point)
                || self.has_tool(point)
                || self.has_patterns(point)
                || self.prints_numbers(point))
    }

    fn has_patterns(&self, point: usize) -> bool {
        self.record.plan.points[point].phases[0].primary.has_role(&Role::Matched)
    }

    fn prints_numbers(&self, point: usize) -> bool {
        self.samples(point).flat_map(|own| own.counters.keys()).any(|name| PrintedNumber::from_counter(name).is_some())
    }

    fn samples(&self, point: usize) -> impl Iterator<Item = &Samples> {
        self.record.points[point].variants.iter().flat_map(|variant| variant.counted.iter().chain(&variant.uncounted))
    }

    pub(super) fn has_tool(&self, point: usize) -> bool {
        !self.record.plan.points[point].phases[0].name.is_empty()
    }

    fn is_untried(&self, point: usize) -> bool {
        self.samples(point).all(|own| own.trials == 0)
    }

    /// Takes the results that a round's commands printed, and says whether the round can be a sample.
    pub(super) fn take_results(&mut self, point: usize, purpose: Purpose, outcome: &mut Outcome) -> Result<bool, Halt> {
        let Outcome { trials, reports, notes, .. } = outcome;
        if self.has_patterns(point) {
            return self.take_matched(point, trials).map(|()| true);
        }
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

    /// Holds the numbers of the user's patterns to the units that they first had. The plan learns the primary one's.
    fn take_matched(&mut self, point: usize, trials: &mut [Trial]) -> Result<(), Halt> {
        let mut valid: Vec<&mut Trial> = trials.iter_mut().filter(|trial| trial.invalid.is_none()).collect();
        valid.sort_by_key(|trial| trial.variant);
        let saved = self.samples(point).flat_map(|own| &own.series).map(|series| &series.metric);
        let new = valid.iter().flat_map(|trial| &trial.phases).flat_map(|own| &own.values).map(|(metric, _)| metric);
        let known: Vec<Metric> = saved.chain(new).filter(|metric| metric.has_role(&Role::Matched)).cloned().collect();
        let first = |metric: &Metric| known.iter().find(|own| own.name == metric.name);
        let planned = &self.record.plan.points[point].phases[0];
        for trial in valid {
            let values = trial.phases.iter_mut().flat_map(|measured| &mut measured.values);
            let checked =
                values.filter(|(metric, _)| metric.has_role(&Role::Matched)).try_for_each(|(metric, value)| {
                    let first = first(metric).unwrap_or(metric).clone();
                    metric.check_unit(&first)?;
                    *metric = first;
                    let is_idle =
                        *value == 0.0 && metric.better == Direction::Higher && metric.name == planned.primary.name;
                    ensure!(!is_idle, "it did no work: its {} is 0", metric.name);
                    Ok(())
                });
            if let Err(error) = checked {
                trial.invalid = Some(error.to_string());
                trial.phases.clear();
            }
        }
        match first(&planned.primary).filter(|_| self.is_untried(point)) {
            Some(primary) => {
                let phases = vec![Phase { primary: primary.clone(), ..planned.clone() }];
                self.emit(Event::Phases { point, phases })
            }
            None => Ok(()),
        }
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
            // Saving phases writes the whole plan again, which is megabytes for a large harness.
            if !self.is_part(point) || phases != self.record.plan.points[point].phases {
                self.emit(Event::Phases { point, phases })?;
            }
        }
        if !self.has_tool(point) {
            return Ok(());
        }
        let phases = &self.record.plan.points[point].phases;
        set_apart_whole_runs(&mut valid);
        for trial in valid {
            // Two job files may each call their one job something else.
            let is_alone = phases.len() == 1 && trial.phases.len() == 1;
            let found = phases.iter().map(|phase| find(trial, phase, is_alone).cloned().ok_or(phase));
            match found.collect::<Result<Vec<_>, _>>() {
                Ok(mut aligned) => {
                    keep_whole_run(&mut trial.phases[0], &mut aligned);
                    trial.phases = aligned;
                }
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

/// What covers a whole run is held by its `first` result, and must pass to the one that comes first in the plan.
fn keep_whole_run(first: &mut Measured, aligned: &mut [Measured]) {
    for measured in aligned.iter_mut() {
        measured.values.retain(|(metric, _)| !metric.is_of_whole_run());
        measured.counters.clear();
        measured.profile = None;
    }
    aligned[0].values.extend(first.values.drain(..).filter(|(metric, _)| metric.is_of_whole_run()));
    aligned[0].counters = std::mem::take(&mut first.counters);
    aligned[0].profile = first.profile.take();
}

/// Where one variant's metric is named as the whole run's, every variant's is. Otherwise one side's whole run would be
/// compared with the other's result of the same name.
fn set_apart_whole_runs(trials: &mut [&mut Trial]) {
    let metrics = |measured: &Measured| measured.values.iter().map(|(metric, _)| metric.clone()).collect::<Vec<_>>();
    let firsts = trials.iter().filter_map(|trial| trial.phases.first());
    let set_apart: Vec<Metric> = firsts.flat_map(metrics).filter(Metric::is_of_whole_run).collect();
    for trial in trials {
        let [only] = &mut trial.phases[..] else { continue };
        let own = metrics(only);
        for (metric, _) in only.values.iter_mut().skip(1) {
            let whole = metric.clone().of_whole_run();
            if set_apart.contains(&whole) && !own.contains(&whole) {
                *metric = whole;
            }
        }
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

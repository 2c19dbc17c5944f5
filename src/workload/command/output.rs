//! What is taken from a command's output.

use std::sync::{Mutex, PoisonError};

use anyhow::{Result, ensure};

use super::keys::TOOL;
use super::numbers::{self, Candidates, Patterns};
use super::printed::Printed;
use super::shell::RunUsage;
use super::tool;
use crate::plan::scheduling::STEADY;
use crate::plan::{Conflict, Keys, Phase};
use crate::protocol::{Traits, TrialKind};
use crate::record::Measured;
use crate::units::{Metric, Role};
use crate::workload::{Findings, TrialContext};

pub struct Output {
    /// The user's answer to whether a known tool's results are read.
    tool: Option<bool>,
    wants_steady: bool,
    patterns: Option<Patterns>,
    so_far: Mutex<RunsSoFar>,
}

/// What a trial's runs have printed. A short command runs many times, and the trial's number is their mean.
#[derive(Default)]
struct RunsSoFar {
    values: Vec<(Metric, Vec<f64>)>,
    candidates: Option<Candidates>,
}

impl Output {
    pub fn check(keys: &Keys) -> Result<(), Conflict> {
        numbers::check(keys)
    }

    /// The phases that are expected before the command has run.
    pub fn phases(variants: &[Keys]) -> Result<Vec<Phase>> {
        Ok(vec![Phase::new("", numbers::primary(variants)?.unwrap_or_else(Metric::wall_time))])
    }

    /// Adds what the keys say about the output to a command's traits.
    pub fn traits(keys: &Keys, mut traits: Traits) -> Traits {
        traits.must_report = keys.switch(TOOL) == Some(true);
        if numbers::are_given(keys) {
            traits.cannot_slice.get_or_insert_with(|| "the command times itself".into());
            if let TrialKind::Runs { may_report, .. } = &mut traits.kind {
                *may_report = true;
            }
        }
        traits
    }

    /// There is none if this trial's output is not to be read.
    pub fn of(context: &TrialContext) -> Result<Option<Self>> {
        if !context.listen {
            return Ok(None);
        }
        Ok(Some(Self {
            tool: context.keys.switch(TOOL),
            wants_steady: context.keys.switch(STEADY) != Some(false),
            patterns: Patterns::of(context.keys)?,
            so_far: Mutex::default(),
        }))
    }

    /// Reads one more run, and leaves in `found` what holds for all the trial's runs so far.
    pub fn read(&self, printed: &Printed, usage: &RunUsage, found: &mut Findings) -> Result<()> {
        let mut so_far = self.so_far.lock().unwrap_or_else(PoisonError::into_inner);
        if self.tool != Some(false) && so_far.candidates.is_none() {
            tool::read(printed, usage, self.wants_steady, found)?;
        }
        ensure!(self.tool != Some(true) || !found.reported.is_empty(), "its output has no results that abperf knows");
        if let Some(patterns) = &self.patterns {
            let mut measured = demoted(std::mem::take(&mut found.reported));
            let matched = patterns.read(printed, usage.wall.as_secs_f64())?;
            measured.values.retain(|(own, _)| !matched.iter().any(|(metric, _)| is_namesake(own, metric)));
            measured.values = so_far.means([matched, measured.values].concat())?;
            found.reported = vec![measured];
            found.report = None;
        } else if found.reported.is_empty() {
            let candidates = so_far.candidates.get_or_insert_with(|| Candidates::of(printed));
            candidates.add(printed);
            found.counters.extend(candidates.counters());
        }
        Ok(())
    }
}

fn is_namesake(one: &Metric, other: &Metric) -> bool {
    one.name.eq_ignore_ascii_case(&other.name)
}

/// A known tool's results as other metrics of one cell. Of several results, only each one's primary metric is kept.
fn demoted(results: Vec<Measured>) -> Measured {
    match <[Measured; 1]>::try_from(results) {
        Ok([only]) => Measured { name: String::new(), seconds: 0.0, ..only },
        Err(several) => {
            let primary = |own: &Measured| {
                let (metric, value) = own.values.first()?;
                Some((metric.clone().for_part(&own.name), *value))
            };
            let values = several.iter().filter_map(primary).collect();
            Measured { values, wrote: several.iter().any(|own| own.wrote), ..Measured::default() }
        }
    }
}

impl RunsSoFar {
    /// Adds a run's values, and returns each metric's mean.
    fn means(&mut self, values: Vec<(Metric, f64)>) -> Result<Vec<(Metric, f64)>> {
        for (metric, value) in values {
            match self.values.iter_mut().find(|(known, _)| known.name == metric.name) {
                Some((known, all)) => {
                    if metric.has_role(&Role::Matched) {
                        metric.check_unit(known)?;
                    }
                    all.push(value);
                }
                None => self.values.push((metric, vec![value])),
            }
        }
        let mean = |(metric, all): &(Metric, Vec<f64>)| (metric.clone(), all.iter().sum::<f64>() / all.len() as f64);
        Ok(self.values.iter().map(mean).collect())
    }
}

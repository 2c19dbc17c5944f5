//! What a search needs of its surroundings, and what every search does with an experiment.

use anyhow::{Result, bail};

use super::SearchLog;
use crate::analysis;
use crate::plan::Plan;
use crate::record::{Ending, Record};
use crate::runner::{Experiment, Question};

/// A wrong turn is undone at most this many times.
pub const MOST_RETRACTIONS: usize = 3;

pub trait SearchContext<Log = SearchLog> {
    /// Starts a host for `plan`, and gives it to [`crate::runner::settle`]. An error means that nothing was measured.
    fn measure(&mut self, plan: &Plan, question: &Question) -> Result<Experiment>;

    fn save(&mut self, log: &Log) -> Result<()>;

    fn say(&self, message: String);
}

/// Keeps `experiment` as the search's `last`, and returns its record unless it was interrupted or failed.
pub fn keep(last: &mut Option<Experiment>, experiment: Experiment) -> Result<&Record> {
    let record = &last.insert(experiment).record;
    match &record.ending {
        Some(Ending::Interrupted) => bail!("interrupted"),
        Some(Ending::Failed(reason)) => bail!("{reason}"),
        _ => Ok(record),
    }
}

/// Drops an experiment that lacks the metric which the user named, since that is bad input and no finding.
pub fn refuse_wrong_name(last: &mut Option<Experiment>) -> Result<&Record> {
    let record = last.as_ref().map(|own| &own.record).filter(|record| record.has_wrong_name);
    if let Some(error) = record.and_then(analysis::wrong_name) {
        *last = None;
        bail!(error);
    }
    let Some(last) = last else { bail!("nothing was measured") };
    Ok(&last.record)
}

pub fn fault(record: &Record, variant: usize) -> Option<&String> {
    record.points.iter().find_map(|point| point.variants[variant].faults.first())
}

/// The first variant that is invalid, and why. The two ends come first, since their fault is the search's own.
pub fn first_fault(record: &Record) -> Option<(usize, String)> {
    let last = record.plan.variants.len() - 1;
    [0, last].into_iter().chain(1..last).find_map(|variant| Some((variant, fault(record, variant)?.clone())))
}

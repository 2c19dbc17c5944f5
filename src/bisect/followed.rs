//! The cell and the metrics that a search follows from commit to commit.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::judge::Rounds;
use crate::analysis::Cell;
use crate::plan::{Plan, is_same_name};
use crate::record::Record;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FollowedCell {
    pub point: usize,
    pub phase: Option<String>,
    /// The metrics that were lost between the ends, the clearest first. A commit is bad if it has lost any of them.
    pub metrics: Vec<String>,
    /// Whether the later end is the better one, so that the search is for the commit that gained.
    #[serde(default)]
    pub is_gain: bool,
}

impl FollowedCell {
    /// Leaves only the followed point in `plan`, and the names of its followed metrics.
    pub fn narrow(&self, plan: &mut Plan) -> Result<()> {
        plan.points = vec![plan.points.get(self.point).context("the saved search is of another plan")?.clone()];
        // The other names may belong to other points, and would be wrong in an experiment without those.
        let is_followed = |name: &String| self.metrics.iter().any(|own| is_same_name(own, name));
        plan.metric =
            plan.metric.take().and_then(|chosen| Some(chosen).filter(is_followed).or(self.metrics.first().cloned()));
        plan.gates.named.retain(|gate| is_followed(&gate.metric));
        Ok(())
    }

    /// The rounds of the metric that `rank` puts highest, and its name, in an experiment that has only the cell's point.
    /// The error is what a revision does not report.
    pub fn rounds(&self, record: &Record, rank: impl Fn(&Rounds) -> u8) -> Result<(&str, Rounds), &str> {
        let missing = self.phase.as_deref().unwrap_or("a time");
        let cell = Cell::all(record).find(|cell| cell.phase() == self.phase.as_deref()).ok_or(missing)?;
        let mut all = Vec::new();
        for name in &self.metrics {
            let metric = cell.named(name).ok_or(name.as_str())?;
            let is_default =
                *metric == cell.planned().primary && record.plan.metric.is_none() && !cell.is_named(metric);
            let metric = if is_default { cell.primary() } else { metric };
            let is_lacking = |variant| cell.counted(variant).trials > 0 && cell.summary(variant, metric).n == 0;
            if (0..record.plan.variants.len()).any(is_lacking) {
                return Err(name);
            }
            all.push((name.as_str(), Rounds::of(&cell, metric, self.is_gain)));
        }
        if all.len() == 1 {
            return Ok(all.remove(0));
        }
        // Of equals, `max_by_key` takes the last.
        all.into_iter().rev().max_by_key(|(_, rounds)| rank(rounds)).ok_or(missing)
    }
}

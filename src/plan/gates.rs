//! The losses that `--fail-if-worse` asks about, and the metrics that a user chooses by name.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Plan, parse_margin};
use crate::units::parse_percent;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Gates {
    /// The loss for each cell's primary metric, whichever that is.
    #[serde(rename = "gate")]
    pub primary: Option<f64>,
    #[serde(default, rename = "named_gates")]
    pub named: Vec<NamedGate>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NamedGate {
    pub metric: String,
    pub loss: f64,
}

/// Whether two spellings name the same metric.
pub fn is_same_name(one: &str, other: &str) -> bool {
    one.chars().flat_map(char::to_lowercase).eq(other.chars().flat_map(char::to_lowercase))
}

pub fn parse_metric(text: &str) -> Result<String> {
    ensure!(!text.trim().is_empty(), "the metric's name is empty");
    Ok(text.trim().into())
}

impl Gates {
    /// Adds a gate that is written as `P` or as `NAME=P`.
    pub fn add(&mut self, text: &str) -> Result<()> {
        let Some((name, percent)) = text.rsplit_once('=') else {
            ensure!(!text.starts_with(char::is_alphabetic), "write a percentage, or a metric and one: '{text}=5%'");
            ensure!(self.primary.is_none(), "the primary metric has a gate already; name another metric, as NAME=P");
            self.primary = Some(parse_margin(text)?);
            return Ok(());
        };
        let metric = parse_metric(name)?;
        ensure!(self.loss_of(&metric).is_none(), "`{metric}` has a gate already");
        // A loss of 0% is allowed here, since an exact metric can be shown not to have moved at all.
        let loss = parse_percent(percent)?;
        ensure!(loss < 1.0, "`{percent}` must be below 100%");
        self.named.push(NamedGate { metric, loss });
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.primary.is_none() && self.named.is_empty()
    }

    /// The loss of the gate that names this metric.
    pub fn loss_of(&self, metric: &str) -> Option<f64> {
        self.named.iter().find(|gate| is_same_name(&gate.metric, metric)).map(|gate| gate.loss)
    }
}

impl Plan {
    /// Checks that the gates have something to compare, and fits the margin to them.
    pub fn check_gates(&mut self) -> Result<()> {
        ensure!(self.gates.is_empty() || self.variants.len() > 1, "--fail-if-worse needs two variants to compare");
        self.fit_margin();
        Ok(())
    }

    /// Lowers the margin to the primary metric's gate. A wider margin would call such a loss `same`.
    pub fn fit_margin(&mut self) {
        self.margin = self.gates.primary.map_or(self.margin, |loss| loss.min(self.margin));
    }

    /// The names that `--metric` and `--fail-if-worse` gave, as they were typed.
    pub fn metric_names(&self) -> impl Iterator<Item = &str> {
        self.metric.iter().chain(self.gates.named.iter().map(|gate| &gate.metric)).map(String::as_str)
    }

    /// How many comparisons of gated metrics join the [`Self::family`]. A cell's metrics are not known before it has
    /// run, so a gate counts in every cell whose primary metric it does not name.
    pub fn gated_family(&self) -> usize {
        if self.gates.named.is_empty() {
            return 0;
        }
        let phases = self.points.iter().flat_map(|point| &point.phases);
        let primaries = phases.map(|phase| self.metric.as_ref().unwrap_or(&phase.primary.name));
        let others = primaries.map(|name| self.gates.named.len() - usize::from(self.gates.loss_of(name).is_some()));
        others.sum::<usize>() * self.variants.len().saturating_sub(1)
    }
}

//! The experiment: what to run under which variants, checked against a catalogue of keys.

mod catalogue;
mod draft;
mod file;
mod flags;
mod gates;
mod key;
mod keys;
mod meaning;
mod names;
mod origin;
mod resolve;
pub mod scheduling;
mod secrets;
pub mod short_names;
mod suggest;
#[cfg(test)]
pub mod tests;
mod value;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use catalogue::{Catalogue, Conflict, Entry};
pub use draft::Draft;
pub use flags::Flags;
pub use gates::{Gates, NamedGate, is_same_name, parse_metric};
pub(crate) use key::declarations;
pub use key::{Declaration, Family, Key, Text, Words};
pub use keys::Keys;
pub use meaning::{AcrossFiles, Content, Evidence, KeyMeaning, Program, Scope, is_named};
pub use origin::Origin;
pub use resolve::MOST_VARIANTS;
pub use scheduling::SCHEDULING;
pub use secrets::Secrets;
pub use suggest::suggest;
pub use value::{Kind, Value};

use crate::units::Metric;

pub const DEFAULT_MARGIN: f64 = 0.02;

/// A checked experiment, with every default filled in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// The sides of the comparison, of which the first is the baseline.
    pub variants: Vec<Variant>,
    pub points: Vec<Point>,
    pub margin: f64,
    /// The name of the metric that `--metric` makes primary, in every cell that has it.
    #[serde(default)]
    pub metric: Option<String>,
    #[serde(flatten)]
    pub gates: Gates,
    /// The devices given up with `--destroy`. A file cannot name them.
    pub destroy: Vec<String>,
    pub time: Option<Duration>,
    pub rounds: Option<u32>,
    pub seed: u64,
    /// Whether each variant's baseline is the one before it, and not the first.
    pub chain: bool,
    pub origin: Option<Origin>,
    #[serde(skip)]
    pub design: Design,
}

/// How the samples came about.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Design {
    /// The variants ran in rounds, which pair their samples.
    #[default]
    Interleaved,
    /// One side ran after another, so the samples are not paired.
    Imported,
}

/// One side of the comparison.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variant {
    pub name: String,
    /// Only the keys that the user gave this variant.
    pub keys: Keys,
}

/// One workload at one point of its sweep. Its phases are cells that run, and stop, together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub workload: String,
    /// What tells this point from the others of its workload; empty if there are none.
    pub label: String,
    /// The point's phases. A workload without phases has a single one with an empty name.
    pub phases: Vec<Phase>,
    /// Every key in force, for each variant.
    pub keys: Vec<Keys>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Phase {
    pub name: String,
    /// The metric that measures the phase's work. It decides the verdict, unless the plan names another.
    pub primary: Metric,
    /// The parameters of the phase that are not among the point's keys.
    pub params: BTreeMap<String, String>,
}

impl Phase {
    pub fn new(name: &str, primary: Metric) -> Self {
        Self { name: name.into(), primary, params: BTreeMap::new() }
    }
}

impl Plan {
    pub fn of_imports(variants: Vec<Variant>, points: Vec<Point>) -> Self {
        let (metric, gates, destroy, time, rounds, seed, chain, origin) = Default::default();
        let (margin, design) = (DEFAULT_MARGIN, Design::Imported);
        Self { variants, points, margin, metric, gates, destroy, time, rounds, seed, chain, origin, design }
    }

    pub fn is_imported(&self) -> bool {
        self.design != Design::Interleaved
    }

    pub fn cells(&self) -> usize {
        self.points.iter().map(|point| point.phases.len()).sum()
    }

    /// How many primary comparisons the intervals must hold for together.
    pub fn family(&self) -> usize {
        (self.cells() * self.variants.len().saturating_sub(1).max(1)).max(1)
    }
}

impl Point {
    /// The keys that have one value in every variant.
    pub fn common_keys(&self) -> Keys {
        let common = |name: &str, value| self.keys.iter().all(|keys| keys.named(name) == Some(value));
        let first = self.keys.iter().take(1).flat_map(Keys::iter);
        first.filter(|(name, value)| common(name, *value)).map(|(name, value)| (name, value.clone())).collect()
    }

    /// The workload and label, for messages.
    pub fn title(&self) -> String {
        format!("{} {}", self.workload, self.label).trim_end().to_owned()
    }
}

/// Reads a margin or a loss, which must be above 0% and below 100%.
pub fn parse_margin(text: &str) -> anyhow::Result<f64> {
    let margin = crate::units::parse_percent(text)?;
    anyhow::ensure!(margin > 0.0 && margin < 1.0, "`{text}` must be above 0% and below 100%");
    Ok(margin)
}

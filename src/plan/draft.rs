//! An experiment as the user wrote it: unchecked text, each piece with its place.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};

use super::Gates;
use crate::units;

const MOST_ROUNDS: u64 = 1_000_000;

/// A name and the text of its value, or of its several values in a sweep.
#[derive(Clone, Debug)]
pub struct Given<T = String> {
    pub name: String,
    pub value: T,
    /// Where the value was written: a flag, or a file with line and column.
    pub place: String,
    /// Whether a file gave the value as an array.
    pub listed: bool,
    /// The workload that a flag named before its key, as in `oltp.tests`.
    pub scope: Option<String>,
}

impl<T> Given<T> {
    pub fn new(name: &str, value: T, place: &str) -> Self {
        Self { name: name.into(), value, place: place.into(), listed: false, scope: None }
    }

    /// The same key, from the same place, with another value.
    pub fn with<U>(&self, value: U) -> Given<U> {
        Given { scope: self.scope.clone(), ..Given::new(&self.name, value, &self.place) }
    }

    pub fn is_for(&self, workload: &DraftWorkload) -> bool {
        self.scope.as_ref().is_none_or(|scope| workload.is_called(scope))
    }

    /// The key's name as it was written, with its workload.
    pub fn full_name(&self) -> String {
        self.scope.as_ref().map_or(self.name.clone(), |scope| format!("{scope}.{}", self.name))
    }

    pub fn refuse(&self, problem: impl std::fmt::Display) -> anyhow::Error {
        anyhow!("{}: {problem}", self.place)
    }
}

#[derive(Clone, Debug, Default)]
pub struct DraftVariant {
    pub name: Option<Given>,
    pub keys: Vec<Given>,
}

#[derive(Clone, Debug)]
pub struct DraftWorkload {
    pub kind: Given,
    pub name: Option<String>,
    pub keys: Vec<Given>,
    pub sweep: Vec<Given<Vec<String>>>,
}

impl DraftWorkload {
    pub fn is_called(&self, name: &str) -> bool {
        self.kind.value == name || self.name.as_deref() == Some(name)
    }

    /// Removes the workload's own value or sweep of a key.
    pub(super) fn forget(&mut self, name: &str) {
        self.keys.retain(|given| given.name != name);
        self.sweep.retain(|given| given.name != name);
    }
}

#[derive(Clone, Debug, Default)]
pub struct Draft {
    /// The text of the experiment file. `home` is the directory of that file.
    pub text: String,
    pub(super) home: std::path::PathBuf,
    pub has_revisions: bool,
    pub(super) time: Option<Duration>,
    pub(super) rounds: Option<u32>,
    pub(super) margin: Option<f64>,
    pub(super) metric: Option<String>,
    pub(super) gates: Gates,
    pub(super) seed: Option<u64>,
    pub(super) destroy: Vec<String>,
    pub(super) set: Vec<Given>,
    pub(super) sweep: Vec<Given<Vec<String>>>,
    pub(super) variants: Vec<DraftVariant>,
    pub(super) workloads: Vec<DraftWorkload>,
}

impl Draft {
    /// The one option that may be given several times.
    pub(super) const GATE: &str = "fail-if-worse";
    pub(super) const OPTIONS: [&str; 6] = ["time", "rounds", "margin", "seed", "metric", Self::GATE];

    /// An experiment of the one workload named on the command line.
    pub fn of_workload(name: &str) -> Self {
        let kind = Given::new("use", name.into(), &format!("run {name}"));
        let workload = DraftWorkload { kind, name: None, keys: Vec::new(), sweep: Vec::new() };
        Self { workloads: vec![workload], ..Self::default() }
    }

    /// Sets one of [`Self::OPTIONS`].
    pub(super) fn set_option(&mut self, option: &Given) -> Result<()> {
        let text = option.value.as_str();
        let mut set = || {
            match option.name.as_str() {
                "time" => {
                    let time = units::parse_duration(text)?;
                    ensure!(!time.is_zero(), "the time must be more than zero");
                    self.time = Some(time);
                }
                "rounds" => {
                    let rounds = units::parse_count(text)?;
                    ensure!((1..=MOST_ROUNDS).contains(&rounds), "`{text}` is outside the limits, 1 to {MOST_ROUNDS}");
                    self.rounds = Some(rounds as u32);
                }
                "margin" => self.margin = Some(super::parse_margin(text)?),
                "seed" => self.seed = Some(text.parse().ok().context("a seed is a whole number from 0 up")?),
                "metric" => {
                    ensure!(!option.listed, "one metric is primary; fail-if-worse takes several");
                    self.metric = Some(super::parse_metric(text)?);
                }
                _ => self.gates.add(text)?,
            }
            Ok(())
        };
        set().map_err(|error| option.refuse(error))
    }
}

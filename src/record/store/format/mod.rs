//! The types that a results file holds, as JSON or as single words.
//!
//! They mirror abperf's own types, so that those can change while the file stays the same. A change to how any type
//! here is serialised makes a new format, which needs a step in [`super::migrate`].

mod metric;
mod plan;
mod timeline;
mod trial;

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use metric::{SavedBasis, SavedMeaning, SavedMetric, SavedRole, SavedStatistic, SavedWork};
pub use plan::{SavedPhase, SavedPlan};
pub use timeline::{SavedSteadiness, SavedTimeline};
pub use trial::{SavedEnding, SavedMessage, SavedProfile, SavedPurpose};

/// "abpf", which tells a results file from other SQLite databases.
pub const APPLICATION_ID: i32 = 0x6162_7066;

pub type SavedFacts = BTreeMap<String, String>;
/// The facts in which a trial differed from its machine. A fact that had gone is `null`.
pub type SavedOwnFacts = BTreeMap<String, Option<String>>;
pub type SavedCounters = BTreeMap<String, f64>;

/// The word that an enum without fields is saved as.
pub fn to_word(value: impl Serialize) -> Result<String> {
    Ok(serde_json::from_value(serde_json::to_value(value)?)?)
}

pub fn from_word<T: DeserializeOwned>(word: String) -> Result<T> {
    Ok(serde_json::from_value(word.into())?)
}

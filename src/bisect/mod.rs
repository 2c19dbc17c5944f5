//! Revisions as variants: a patch series, and the search for the commit that lost the time.

mod ends;
mod finding;
mod judge;
mod repository;
mod search;
#[cfg(test)]
mod simulation;
mod stopping;
mod variants;

pub use finding::{Answer, Finding, Judgement, Log, Remainder, Step};
pub use judge::{LEAST_ROUNDS, Position};
pub use repository::{Commit, History, Repository};
pub use search::{Lab, Search};
pub use stopping::{Experiment, Question, measure};
pub use variants::{plan_for, series};

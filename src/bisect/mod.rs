//! Revisions as variants: a patch series, and the search for the commit that lost the time.

mod ends;
mod finding;
mod followed;
mod judge;
mod repository;
mod search;
#[cfg(test)]
mod simulation;
mod variants;

pub use finding::{Answer, Finding, Log, Remainder, Step};
pub use judge::{Judgement, LEAST_ROUNDS, Position};
pub use repository::{Commit, History, Repository};
pub use search::{Lab, Search};
pub use variants::{plan_for, series};

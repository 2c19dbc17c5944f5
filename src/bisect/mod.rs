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

pub use finding::{Conclusion, Finding, JudgedCommit, Remainder, SearchLog};
pub use judge::{Judgement, LEAST_ROUNDS, Position};
pub use repository::{Commit, History, Repository};
pub use search::{Search, SearchContext};
pub use variants::{plan_for, series};

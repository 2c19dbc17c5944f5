//! Revisions as variants: a patch series, and the search for the commit that lost the time.

mod ends;
mod finding;
mod followed;
mod judge;
mod layouts;
mod linker;
mod outside;
mod reads;
mod repository;
mod search;
#[cfg(test)]
mod simulation;
mod variants;
mod working_tree;

pub use finding::{Conclusion, Finding, JudgedCommit, Remainder, SearchLog};
pub use judge::{Judgement, LEAST_ROUNDS, Position};
pub use linker::{LINKER_ROLE, link};
pub use reads::ReadWatch;
pub use repository::{Commit, History, Repository};
pub use search::{Search, SearchContext};
pub use variants::{against, plan_for, series};

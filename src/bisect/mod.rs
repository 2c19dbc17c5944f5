//! Revisions as variants: a patch series, and the search for the commit that lost the time.

pub mod context;
pub mod ends;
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
pub mod simulation;
mod variants;
mod working_tree;

pub use context::SearchContext;
pub use finding::{Conclusion, Finding, JudgedCommit, Remainder, SearchLog};
pub use followed::FollowedCell;
pub use judge::{Judgement, LEAST_ROUNDS, LITTLE, MUCH, Position, Rounds, TRACE};
pub use linker::{LINKER_ROLE, link};
pub use reads::ReadWatch;
pub use repository::{Commit, History, Repository, says_disk_is_full};
pub use search::Search;
pub use variants::{against, plan_for, series};

//! Revisions as variants: a patch series, and the search for the commit that lost the time.

mod judge;
mod repository;
mod search;
mod variants;

pub use judge::Position;
pub use repository::{Commit, Repository};
pub use search::{Finding, Lab, Log, Search, Step};
pub use variants::{plan_for, series};

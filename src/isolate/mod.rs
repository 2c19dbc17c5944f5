//! Finds which of the keys in which two variants differ carry their difference in speed.
//!
//! It mixes the two variants' keys, and places each mixture between a good one and a bad one with `bisect`'s statistics.

mod confirmation;
mod finding;
mod hunt;
mod mixture;
mod search;
#[cfg(test)]
mod simulation;

pub use finding::{Answer, Culprit, Isolation, IsolationLog, Step};
pub use mixture::Sides;
pub use search::Isolator;

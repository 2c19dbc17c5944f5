//! The cell that a search follows from commit to commit.

use serde::{Deserialize, Serialize};

use super::judge::Rounds;
use crate::analysis::Cell;
use crate::record::Record;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FollowedCell {
    pub point: usize,
    pub phase: Option<String>,
}

impl FollowedCell {
    /// The cell's rounds in an experiment that has only its point. There are none if a revision does not report the
    /// cell.
    pub fn rounds(&self, record: &Record) -> Option<Rounds> {
        Cell::all(record).find(|cell| cell.phase() == self.phase.as_deref()).map(|cell| Rounds::of(&cell))
    }
}

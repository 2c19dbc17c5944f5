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
    /// Its rounds in an experiment that has only its point, unless some revision does not report it.
    pub fn rounds(&self, record: &Record) -> Option<Rounds> {
        Cell::all(record).find(|cell| cell.phase() == self.phase.as_deref()).map(|cell| Rounds::of(&cell))
    }
}

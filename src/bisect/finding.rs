//! What a search has judged so far, and how it ended.

use serde::{Deserialize, Serialize};

use super::followed::FollowedCell;
use super::judge::{Judgement, Position};
use super::repository::Commit;
use crate::runner::Experiment;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JudgedCommit {
    pub commit: Commit,
    pub judgement: Judgement,
    pub position: Option<Position>,
    pub rounds: u32,
    pub remark: Option<String>,
}

/// The saved state from which a search can be resumed.
#[derive(Default, Serialize, Deserialize)]
pub struct SearchLog {
    pub(super) target: Option<FollowedCell>,
    /// Whether the search stopped on an experiment that did not show the loss, so that the ends must be checked again.
    pub(super) doubts_ends: bool,
    pub steps: Vec<JudgedCommit>,
}

impl SearchLog {
    pub fn has_begun(&self) -> bool {
        self.target.is_some()
    }

    pub(super) fn is_gain(&self) -> bool {
        self.target.as_ref().is_some_and(|target| target.is_gain)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Conclusion {
    /// The suspects have the loss.
    Alone,
    /// The suspects have a part of the loss, and so do other commits.
    Partly,
    /// The suspects have little or none of the loss, and stand partway up a slope.
    Gradual,
    /// Every cell of the two ends has the verdict `same`.
    EndsAreSame,
    /// The bad end is better in some cells, and the same in the others.
    EndsAreBetter,
    /// The bad end has lost less than `--fail-if-worse` asks about.
    EndsPassGates,
    /// The primary metric is not the answer, for this reason.
    WrongMetric(String),
    /// The ends could not be compared, for these reasons.
    EndsAreInvalid(String),
    /// The limits were reached while the ends were compared.
    UnsureOfEnds,
    /// The limits were reached while this commit was judged.
    UnsureOfCommit(Commit),
    /// The limits were reached in the last experiment.
    UnsureOfSuspects,
    /// The judgements cannot all be true.
    Contradictory,
    /// Something outside the search went wrong, such as a disk that filled.
    Failed(String),
}

impl Conclusion {
    /// Whether the same command, given other limits or a mended machine, has something to go on from.
    pub fn is_open(&self) -> bool {
        matches!(self, Self::UnsureOfEnds | Self::UnsureOfCommit(_) | Self::UnsureOfSuspects | Self::Failed(_))
    }
}

/// Where a spread loss is, apart from the suspects.
pub struct Remainder {
    /// The commit that the suspects were measured against.
    pub parent: Commit,
    pub before: Option<Position>,
    pub after: Option<Position>,
}

pub struct Finding {
    pub ends: [Commit; 2],
    /// Whether the search was for a gain. All that is said of a loss then holds for that.
    pub is_gain: bool,
    pub answer: Conclusion,
    pub steps: Vec<JudgedCommit>,
    /// The commits that were left when the search ended, newest first.
    pub suspects: Vec<Commit>,
    /// How much of the loss the suspects have, if the last experiment measured that.
    pub share: Option<Position>,
    pub remainder: Option<Remainder>,
    /// The metric by which the last commit was judged.
    pub metric: Option<String>,
    pub last: Experiment,
}

impl Finding {
    pub fn culprit(&self) -> Option<&Commit> {
        let is_confirmed = matches!(self.answer, Conclusion::Alone | Conclusion::Partly);
        self.suspects.first().filter(|_| is_confirmed && self.suspects.len() == 1)
    }

    pub fn is_spread(&self) -> bool {
        matches!(self.answer, Conclusion::Partly | Conclusion::Gradual)
    }
}

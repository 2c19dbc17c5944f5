//! What an isolation has judged so far, and how it ended.

use serde::{Deserialize, Serialize};

use super::hunt::Hunt;
use super::mixture::Mixture;
use crate::bisect::{Conclusion, FollowedCell, Judgement, Position};
use crate::runner::Experiment;

/// One mixture, as it was judged.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    /// The names of the suspects that the mixture had.
    pub tried: Vec<String>,
    pub judgement: Judgement,
    pub position: Option<Position>,
    pub rounds: u32,
    pub remark: Option<String>,
}

/// A change that a hunt ended at, or several that cannot be tried apart.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Suspect {
    pub changes: Mixture,
    /// A mixture that was valid without them, and is valid with them.
    pub among: Mixture,
}

/// The saved state from which an isolation can be resumed.
#[derive(Default, Serialize, Deserialize)]
pub struct IsolationLog {
    pub(super) target: Option<FollowedCell>,
    /// Whether the search stopped on an experiment that did not show the loss, so that the ends must be checked again.
    pub(super) doubts_ends: bool,
    /// The changes that the clues point to.
    pub(super) pointed: Mixture,
    pub(super) hunt: Option<Hunt>,
    pub(super) found: Vec<Suspect>,
    pub steps: Vec<Step>,
    /// How many experiments have been run.
    pub comparisons: u32,
}

impl IsolationLog {
    pub fn has_begun(&self) -> bool {
        self.target.is_some()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// The culprits alone bring the loss, and undoing them alone mends it.
    Confirmed,
    /// The two variants gave nothing to follow.
    Ends(Conclusion),
    /// A step reached its limits.
    UnsureOfStep,
    /// The limits were reached while these keys were being confirmed.
    UnsureOfSuspects(Vec<String>),
    /// The loss is among these keys, and every mixture of them was invalid.
    Inseparable(Vec<String>),
    /// The loss is spread over more keys than are looked for.
    Spread,
    /// The judgements cannot all be true.
    Contradictory,
    Failed(String),
}

impl Answer {
    /// Whether the same command, given other limits or a mended machine, has something to go on from.
    pub fn is_open(&self) -> bool {
        matches!(self, Self::UnsureOfStep | Self::UnsureOfSuspects(_) | Self::Failed(_))
    }
}

/// A key that has been shown to carry some of the loss, or several that are valid only together.
#[derive(Clone, Debug)]
pub struct Culprit {
    /// Each key's name, and its value on the two sides.
    pub keys: Vec<(String, [Option<String>; 2])>,
    /// The share of the loss that it brings to the good side by itself.
    pub alone: Option<Position>,
    /// The share that it adds to the other culprits.
    pub added: Option<Position>,
    /// The variant of the last experiment whose clues and profile are this culprit's.
    pub variant: usize,
}

pub struct Isolation {
    pub names: [String; 2],
    /// How many keys and items differ.
    pub changes: usize,
    /// Whether the second variant is the better one. All that is said of a loss then holds for its gain.
    pub is_gain: bool,
    pub answer: Answer,
    pub culprits: Vec<Culprit>,
    /// The share of the loss that the culprits bring to the good side, and the share that undoing them mends.
    pub shares: [Option<Position>; 2],
    /// The keys that had to change with the culprits for a mixture to be valid.
    pub companions: Vec<String>,
    pub metric: Option<String>,
    pub steps: Vec<Step>,
    pub comparisons: u32,
    pub last: Experiment,
}

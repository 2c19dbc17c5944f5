//! Where a trial's time went, and what the observers saw of it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::units::Metric;

/// Past this many stacks, the smallest keep only their innermost frame.
const MOST_STACKS: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum State {
    Running,
    /// Ready to run, and waiting for a CPU.
    Queued,
    Io,
    Lock,
    /// Waiting for anything else, such as a timer, a pipe or the network.
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Stack {
    pub state: State,
    /// The process's name, and then each function as ``file`name``, the outermost first.
    pub frames: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    /// The seconds in each stack. Threads that are busy together share each moment, so the sum is the wall time.
    pub stacks: Vec<(Stack, f64)>,
    pub samples: u64,
    pub lost: u64,
    pub observed: Vec<(Metric, f64)>,
}

impl Stack {
    pub const KERNEL: &str = "kernel";

    /// Splits a frame into its file and its function. A function whose name is not known goes by its file's name.
    pub fn split(frame: &str) -> (&str, &str) {
        frame.split_once('`').unwrap_or((frame, frame))
    }
}

impl Profile {
    pub fn seconds(&self) -> f64 {
        self.stacks.iter().map(|(_, seconds)| seconds).sum()
    }

    pub fn set_stacks(&mut self, stacks: impl IntoIterator<Item = (Stack, f64)>) {
        let add_up = |stacks: Vec<(Stack, f64)>| {
            let mut sums = BTreeMap::new();
            stacks.into_iter().for_each(|(stack, seconds)| *sums.entry(stack).or_insert(0.0) += seconds);
            let mut sums = Vec::from_iter(sums.into_iter().filter(|(_, seconds)| *seconds > 0.0));
            sums.sort_by(|a, b| b.1.total_cmp(&a.1));
            sums
        };
        let mut stacks = add_up(stacks.into_iter().collect());
        for (stack, _) in stacks.iter_mut().skip(MOST_STACKS).filter(|(stack, _)| stack.frames.len() > 2) {
            stack.frames.drain(1..stack.frames.len() - 1);
        }
        self.stacks = add_up(stacks);
    }

    pub fn merge(&mut self, other: &Self) {
        self.set_stacks([self.stacks.clone(), other.stacks.clone()].concat());
        self.samples = self.samples.saturating_add(other.samples);
        self.lost = self.lost.saturating_add(other.lost);
        if !other.observed.is_empty() {
            self.observed.clone_from(&other.observed);
        }
    }
}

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
    Timer,
    Pipe,
    /// Waiting on a socket, of any family.
    Network,
    /// Waiting for any of several pipes or sockets.
    Poll,
    /// Waiting for anything else, or for something that could not be seen.
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Stack {
    pub state: State,
    /// The process's name, and then each function as ``file`name``, the outermost first.
    pub frames: Vec<String>,
    /// The innermost frame's source line, as `file:line`.
    pub line: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    /// The seconds in each stack. Threads that are busy together share each moment, so the sum is the wall time.
    /// Among themselves, the running stacks are in proportion to their CPU time.
    pub stacks: Vec<(Stack, f64)>,
    pub samples: u64,
    pub lost: u64,
    pub observed: Vec<(Metric, f64)>,
}

impl Stack {
    pub const KERNEL: &str = "kernel";
    /// This stands for the file of code that a runtime generated.
    pub const GENERATED: &str = "generated code";

    pub fn new(state: State, frames: Vec<String>) -> Self {
        Self { state, frames, line: None }
    }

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
}

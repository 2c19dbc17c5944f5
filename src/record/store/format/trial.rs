//! What a round and its trials save besides numbers, and how an experiment ended.

use serde::{Deserialize, Serialize};

use super::metric::SavedMetric;
use crate::record::{Ending, Message, Profile, Purpose, Stack, State};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SavedEnding {
    Finished,
    OutOfTime,
    Interrupted,
    Failed(String),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SavedPurpose {
    Pilot,
    Verdict,
    Profile,
}

#[derive(Serialize, Deserialize)]
pub struct SavedMessage {
    in_setup: bool,
    level: u8,
    text: String,
}

#[derive(Serialize, Deserialize)]
pub struct SavedProfile {
    stacks: Vec<(SavedStack, f64)>,
    samples: u64,
    lost: u64,
    observed: Vec<(SavedMetric, f64)>,
}

#[derive(Serialize, Deserialize)]
struct SavedStack {
    state: SavedState,
    frames: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    line: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum SavedState {
    Running,
    Queued,
    Io,
    Lock,
    Timer,
    Pipe,
    Network,
    Poll,
    Other,
}

impl From<&Message> for SavedMessage {
    fn from(message: &Message) -> Self {
        let Message { in_setup, level, text } = message.clone();
        Self { in_setup, level, text }
    }
}

impl From<SavedMessage> for Message {
    fn from(SavedMessage { in_setup, level, text }: SavedMessage) -> Self {
        Self { in_setup, level, text }
    }
}

impl From<&Profile> for SavedProfile {
    fn from(profile: &Profile) -> Self {
        let Profile { stacks, samples, lost, observed } = profile.clone();
        let save = |Stack { state, frames, line }| SavedStack { state: state.into(), frames, line };
        Self {
            stacks: stacks.into_iter().map(|(stack, seconds)| (save(stack), seconds)).collect(),
            samples,
            lost,
            observed: observed.iter().map(|(metric, value)| (metric.into(), *value)).collect(),
        }
    }
}

impl From<SavedProfile> for Profile {
    fn from(SavedProfile { stacks, samples, lost, observed }: SavedProfile) -> Self {
        let load = |SavedStack { state, frames, line }| Stack { state: state.into(), frames, line };
        Self {
            stacks: stacks.into_iter().map(|(stack, seconds)| (load(stack), seconds)).collect(),
            samples,
            lost,
            observed: observed.into_iter().map(|(metric, value)| (metric.into(), value)).collect(),
        }
    }
}

impl From<Ending> for SavedEnding {
    fn from(ending: Ending) -> Self {
        match ending {
            Ending::Finished => Self::Finished,
            Ending::OutOfTime => Self::OutOfTime,
            Ending::Interrupted => Self::Interrupted,
            Ending::Failed(reason) => Self::Failed(reason),
        }
    }
}

impl From<SavedEnding> for Ending {
    fn from(saved: SavedEnding) -> Self {
        match saved {
            SavedEnding::Finished => Self::Finished,
            SavedEnding::OutOfTime => Self::OutOfTime,
            SavedEnding::Interrupted => Self::Interrupted,
            SavedEnding::Failed(reason) => Self::Failed(reason),
        }
    }
}

impl From<Purpose> for SavedPurpose {
    fn from(purpose: Purpose) -> Self {
        match purpose {
            Purpose::Pilot => Self::Pilot,
            Purpose::Verdict => Self::Verdict,
            Purpose::Profile => Self::Profile,
        }
    }
}

impl From<SavedPurpose> for Purpose {
    fn from(saved: SavedPurpose) -> Self {
        match saved {
            SavedPurpose::Pilot => Self::Pilot,
            SavedPurpose::Verdict => Self::Verdict,
            SavedPurpose::Profile => Self::Profile,
        }
    }
}

impl From<State> for SavedState {
    fn from(state: State) -> Self {
        match state {
            State::Running => Self::Running,
            State::Queued => Self::Queued,
            State::Io => Self::Io,
            State::Lock => Self::Lock,
            State::Timer => Self::Timer,
            State::Pipe => Self::Pipe,
            State::Network => Self::Network,
            State::Poll => Self::Poll,
            State::Other => Self::Other,
        }
    }
}

impl From<SavedState> for State {
    fn from(saved: SavedState) -> Self {
        match saved {
            SavedState::Running => Self::Running,
            SavedState::Queued => Self::Queued,
            SavedState::Io => Self::Io,
            SavedState::Lock => Self::Lock,
            SavedState::Timer => Self::Timer,
            SavedState::Pipe => Self::Pipe,
            SavedState::Network => Self::Network,
            SavedState::Poll => Self::Poll,
            SavedState::Other => Self::Other,
        }
    }
}

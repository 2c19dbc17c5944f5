//! The kinds of change to a machine, and how each is undone.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::{fmt, fs};

use anyhow::Result;
use serde::{Deserialize, Serialize};

/// Undoing a change must be harmless if it was never made, or is already undone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Change {
    /// A directory that abperf makes under a random name.
    Scratch(OsString),
}

impl Change {
    pub(super) fn outlives_boot(&self) -> bool {
        matches!(self, Self::Scratch(_))
    }

    pub(super) fn undo(&self) -> Result<()> {
        match self {
            Self::Scratch(path) => match fs::remove_dir_all(path) {
                Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
                _ => Ok(()),
            },
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Scratch(path) => write!(f, "scratch directory {}", path.display()),
        }
    }
}

//! IO-500's phases: what each does, and to which data.

use anyhow::{Context, Result};

use crate::units::Metric;

/// The four bodies of data. Each is written by one phase, and used by later ones.
#[derive(Clone, Copy, PartialEq)]
pub enum Dataset {
    EasyBytes,
    HardBytes,
    EasyFiles,
    HardFiles,
}

#[derive(Clone, Copy, PartialEq)]
pub enum PhaseAction {
    Write,
    Find,
    Read,
    Stat,
    Delete,
}

pub const PHASES: [(&str, Dataset, PhaseAction); 12] = [
    ("ior-easy-write", Dataset::EasyBytes, PhaseAction::Write),
    ("mdtest-easy-write", Dataset::EasyFiles, PhaseAction::Write),
    ("ior-hard-write", Dataset::HardBytes, PhaseAction::Write),
    ("mdtest-hard-write", Dataset::HardFiles, PhaseAction::Write),
    ("find", Dataset::HardFiles, PhaseAction::Find),
    ("ior-easy-read", Dataset::EasyBytes, PhaseAction::Read),
    ("mdtest-easy-stat", Dataset::EasyFiles, PhaseAction::Stat),
    ("ior-hard-read", Dataset::HardBytes, PhaseAction::Read),
    ("mdtest-hard-stat", Dataset::HardFiles, PhaseAction::Stat),
    ("mdtest-easy-delete", Dataset::EasyFiles, PhaseAction::Delete),
    ("mdtest-hard-read", Dataset::HardFiles, PhaseAction::Read),
    ("mdtest-hard-delete", Dataset::HardFiles, PhaseAction::Delete),
];
impl Dataset {
    pub fn is_bytes(self) -> bool {
        matches!(self, Self::EasyBytes | Self::HardBytes)
    }

    pub fn primary(self) -> Metric {
        if self.is_bytes() { Metric::bandwidth() } else { Metric::operations() }
    }

    /// The bytes in one transfer or one file.
    pub fn unit(self) -> u64 {
        [2 << 20, 47_008, 0, 3901][self as usize]
    }
}

pub fn named(phase: &str) -> Result<(&'static str, Dataset, PhaseAction)> {
    PHASES.into_iter().find(|(name, ..)| *name == phase).with_context(|| format!("unknown phase `{phase}`"))
}

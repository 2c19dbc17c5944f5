//! IO-500's phases: what each does, and to which data.

use anyhow::{Context, Result};

use crate::units::Metric;

/// The four bodies of data. Each is written by one phase, and used by later ones.
#[derive(Clone, Copy, PartialEq)]
pub enum Data {
    EasyBytes,
    HardBytes,
    EasyFiles,
    HardFiles,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Write,
    Find,
    Read,
    Stat,
    Delete,
}

pub const PHASES: [(&str, Data, Action); 12] = [
    ("ior-easy-write", Data::EasyBytes, Action::Write),
    ("mdtest-easy-write", Data::EasyFiles, Action::Write),
    ("ior-hard-write", Data::HardBytes, Action::Write),
    ("mdtest-hard-write", Data::HardFiles, Action::Write),
    ("find", Data::HardFiles, Action::Find),
    ("ior-easy-read", Data::EasyBytes, Action::Read),
    ("mdtest-easy-stat", Data::EasyFiles, Action::Stat),
    ("ior-hard-read", Data::HardBytes, Action::Read),
    ("mdtest-hard-stat", Data::HardFiles, Action::Stat),
    ("mdtest-easy-delete", Data::EasyFiles, Action::Delete),
    ("mdtest-hard-read", Data::HardFiles, Action::Read),
    ("mdtest-hard-delete", Data::HardFiles, Action::Delete),
];
impl Data {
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

pub fn named(phase: &str) -> Result<(&'static str, Data, Action)> {
    PHASES.into_iter().find(|(name, ..)| *name == phase).with_context(|| format!("unknown phase `{phase}`"))
}

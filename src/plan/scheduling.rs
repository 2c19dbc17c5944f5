//! The keys that every workload takes, which say how it is measured.

use std::time::Duration;

use super::key::{Declaration, Key, declarations};
use super::meaning::AcrossFiles::Ignored;

pub const SLICE: Key<Option<bool>> =
    Key::overrule("slice", "Take turns of milliseconds, or run whole trials").same_for_all().across_files(Ignored);
pub const TRIAL: Key<Option<Duration>> =
    Key::time("trial", "How long each trial measures a phase").same_for_all().amount().sets_length();
pub const WARMUP: Key<Option<Duration>> =
    Key::time_or_zero("warmup", "Unmeasured work before each phase").same_for_all().amount();
pub const STEADY: Key<Option<bool>> =
    Key::overrule("steady", "Judge writes once they are sustained, as by default; false judges the first burst")
        .same_for_all()
        .amount();
pub const TIMEOUT: Key<Option<Duration>> =
    Key::time("timeout", "How long a step may overrun before it counts as hung").same_for_all().across_files(Ignored);
pub const COUNTERS: Key<Option<bool>> =
    Key::overrule("counters", "Record counters for clues; true adds a virtual machine's hardware counters")
        .across_files(Ignored);
pub const PROFILE: Key<Option<bool>> =
    Key::overrule("profile", "Profile the cells that differ; true does so however long it takes")
        .same_for_all()
        .across_files(Ignored);

pub const SCHEDULING: &[Declaration] = declarations![SLICE, TRIAL, WARMUP, STEADY, TIMEOUT, COUNTERS, PROFILE];

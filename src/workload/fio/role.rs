//! The hidden command that starts the helpers of a run of fio, and the word after it that chooses each helper.

pub const ROLE: &str = "__fio";

/// Tests whether one means of confinement works.
pub const PROBE: &str = "probe";
/// Confines itself, and becomes fio.
pub const CONFINE: &str = "confine";
/// Runs the jobs' hooks, outside the confinement.
pub const SERVE_HOOKS: &str = "hooks";
/// Stands in for one hook inside the confinement.
pub const CALL_HOOK: &str = "hook";

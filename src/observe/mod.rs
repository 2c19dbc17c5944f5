//! Observers: counters and probes that say what a machine is doing. Each has a file or a folder.

pub mod block;
pub mod cpu;
pub mod disk;
pub mod io;
pub mod irq;
mod kernel_counters;
mod link;
pub mod net;
mod probe;
pub mod query;
mod scope;
pub mod stacks;
pub mod trial_counters;
pub mod vm;

use anyhow::Result;

pub use link::{InterfaceLink, bring_loopback_up};
pub use scope::Scope;

const CAP_SYS_ADMIN: u64 = 1 << 21;
const CAP_PERFMON: u64 = 1 << 38;
const CAP_BPF: u64 = 1 << 39;

/// Whether this process has all of `needed`, or the capability that they were split from.
fn is_capable(needed: u64) -> bool {
    let effective = procfs::process::Process::myself().and_then(|own| own.status()).map_or(0, |status| status.capeff);
    effective & CAP_SYS_ADMIN != 0 || effective & needed == needed
}

pub fn has_probes() -> bool {
    probe::Probe::check_allowed().is_ok()
}

/// A JSON object, whose `kind` says which fields it has. Amounts are of the whole span, in base
/// units, and what cannot be known is null.
pub type Row = serde_json::Value;

/// It starts observing when it is made.
pub trait Observer {
    /// What has happened in the `seconds` since the last sample.
    fn sample(&mut self, seconds: f64) -> Result<Vec<Row>>;

    /// All the samples together, which took `seconds`.
    fn totals(&self, seconds: f64) -> Vec<Row>;
}

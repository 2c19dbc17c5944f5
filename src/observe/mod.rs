//! Observers: counters and probes that say what a machine is doing. Each has a file or a folder.

pub mod block;
mod capabilities;
pub mod counter;
mod cpu;
mod disk;
pub mod hardware;
pub mod io;
pub mod irq;
mod kernel_counters;
mod link;
pub mod net;
mod observer;
mod probe;
pub mod query;
pub mod sample;
mod scope;
pub mod stacks;
mod summary;
pub mod trial_counters;
mod vm;

pub use link::{InterfaceLink, bring_loopback_up};
pub use observer::{Listing, Observer};
pub use scope::ProcessScope;
pub use summary::ProbeSummary;

/// The observers that `abperf watch` offers, in the order of its help. `net` comes before them and is not listed,
/// because it has nicstat's flags and nicstat's forms.
pub const ALL: &[Listing] = &[
    Listing::of::<cpu::Cpu>(),
    Listing::of::<vm::Vm>(),
    Listing::of::<disk::Disk>(),
    Listing::of::<block::Block>(),
    Listing::of::<io::Io>(),
    Listing::of::<irq::Irq>(),
    Listing::of::<query::Query>(),
];

pub fn has_probes() -> bool {
    probe::Probe::check_allowed().is_ok()
}

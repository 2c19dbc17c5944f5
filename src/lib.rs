//! abperf answers one question about a Linux system: did this change make it slower, by how much, and why?
//!
//! The library exists to serve the `abperf` binary and is not a stable interface. Imports point only
//! down this list: `cli`, `report`, `isolate`, `bisect`, `runner`, `analysis`, `host`, `worker`, `workload` and `setting`,
//! `database`, `server`, `observe`, `facts` and `import`, `remote`, `protocol` and `journal`, `record` and `plan`,
//! `memory_file`, `stats`, `text` and `units`.

#[cfg(not(target_os = "linux"))]
compile_error!("abperf measures Linux and builds only there");

mod analysis;
mod bisect;
pub mod cli;
mod database;
mod facts;
#[cfg(test)]
mod fuzz;
mod host;
mod import;
mod isolate;
mod journal;
mod memory_file;
mod observe;
mod plan;
mod protocol;
mod record;
mod remote;
mod report;
mod runner;
mod server;
mod setting;
#[cfg(test)]
#[path = "../tests/cli/skip.rs"]
mod skip;
mod stats;
mod text;
mod units;
mod worker;
mod workload;

/// Settings for property tests: the same cases on every run, and no files left behind.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}

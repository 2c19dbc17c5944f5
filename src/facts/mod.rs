//! What is true of the machine.

mod storage;

use anyhow::{Context, Result, ensure};
use nix::sched::{CpuSet, sched_getaffinity};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::Pid;
use procfs::{Current, Meminfo};

pub use storage::Storage;

/// The bytes of memory that can be had without swapping.
pub fn available_memory() -> Result<u64> {
    let memory = Meminfo::current().context("cannot read /proc/meminfo")?;
    Ok(memory.mem_available.unwrap_or(memory.mem_free))
}

/// The CPUs that the calling thread may run on.
pub fn allowed_cpus() -> Result<Vec<usize>> {
    let set = sched_getaffinity(Pid::from_raw(0))?;
    Ok((0..CpuSet::count()).filter(|cpu| set.is_set(*cpu) == Ok(true)).collect())
}

/// Raises this process's limit on open files if `count` more would not fit.
pub fn allow_open_files(count: u64) -> Result<()> {
    let wanted = count + 64;
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    ensure!(wanted <= hard, "it needs {wanted} open files, and the hard limit (ulimit -Hn) is {hard}");
    Ok(setrlimit(Resource::RLIMIT_NOFILE, soft.max(wanted), hard)?)
}

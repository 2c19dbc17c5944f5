//! How a trial's processes are started.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use nix::errno::Errno;
use nix::libc::{self, c_ulong};
use nix::sched::{CpuSet, sched_setaffinity};
use nix::unistd::Pid;

#[derive(Clone, Debug, Default)]
pub struct Launch {
    /// The variables for the program that does the work. For a command, that program is not abperf's own trial process.
    pub environment: Vec<(String, String)>,
    pub(super) cpus: Option<Vec<usize>>,
    pub(super) node: Option<usize>,
    pub cgroups: Vec<PathBuf>,
    /// Whether all this is for a server under a keeper, and not for the trial's own processes, which run its client.
    pub is_for_keeper: bool,
}

impl Launch {
    /// Whether there is anything to prove about a process.
    pub fn is_special(&self) -> bool {
        !self.environment.is_empty() || self.cpus.is_some() || !self.cgroups.is_empty()
    }

    /// Places the process before it starts its program, so that all its memory is in place too.
    pub fn place(&self, command: &mut Command) -> Result<()> {
        if self.cpus.is_none() && self.cgroups.is_empty() {
            return Ok(());
        }
        let open = |cgroup: &PathBuf| File::options().write(true).open(cgroup.join("cgroup.procs"));
        let cgroups = self.cgroups.iter().map(open).collect::<io::Result<Vec<_>>>()?;
        let mut set = CpuSet::new();
        self.cpus.iter().flatten().try_for_each(|cpu| set.set(*cpu))?;
        let (cpus, node) = (self.cpus.is_some().then_some(set), self.node);
        let place = move || {
            // Joining a cpuset resets the CPUs, so the cgroups come first.
            cgroups.iter().try_for_each(|mut procs| procs.write_all(b"0"))?;
            cpus.iter().try_for_each(|cpus| sched_setaffinity(Pid::from_raw(0), cpus))?;
            node.into_iter().try_for_each(bind_memory)
        };
        // SAFETY: the hook only makes system calls, and allocates nothing.
        unsafe { command.pre_exec(place) };
        Ok(())
    }
}

fn bind_memory(node: usize) -> io::Result<()> {
    const BITS: usize = c_ulong::BITS as usize;
    let mut mask = [0 as c_ulong; 1024 / BITS];
    *mask.get_mut(node / BITS).ok_or(Errno::EINVAL)? = 1 << (node % BITS);
    // SAFETY: the kernel reads one bit fewer than it is told, which is exactly the mask.
    Errno::result(unsafe { libc::syscall(libc::SYS_set_mempolicy, libc::MPOL_BIND, mask.as_ptr(), 1025 as c_ulong) })?;
    Ok(())
}

//! Whose work an observer counts.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use procfs::process::Process;

use crate::facts::{self, Mount};

#[derive(clap::Args)]
pub struct ScopeFlags {
    /// Only these processes
    #[arg(short, long, value_delimiter = ',', conflicts_with = "cgroup")]
    pid: Vec<i32>,
    /// Only this cgroup, and those inside it
    #[arg(long, value_name = "PATH")]
    cgroup: Option<PathBuf>,
}

impl ScopeFlags {
    /// With `--pid` or `--cgroup`, a command only says how long the watch lasts.
    pub fn scope(&self, has_command: bool) -> Result<ProcessScope> {
        match &self.cgroup {
            Some(cgroup) => ProcessScope::of_cgroup(cgroup),
            None if !self.pid.is_empty() => ProcessScope::of_processes(&self.pid),
            None if has_command => Ok(ProcessScope::Family(std::process::id() as i32)),
            None => Ok(ProcessScope::All),
        }
    }
}

#[derive(Clone, Debug)]
pub enum ProcessScope {
    All,
    /// Each process's id comes with the time that it started, since an id may be reused.
    Processes(Vec<(i32, u64)>),
    /// A process and all its descendants. abperf itself is never counted.
    Family(i32),
    /// A cgroup and those inside it.
    Cgroup(PathBuf),
}

fn started(pid: i32) -> Option<u64> {
    Process::new(pid)
        .and_then(|process| process.stat())
        .ok()
        .filter(|stat| stat.state != 'Z' || stat.num_threads > 1)
        .map(|stat| stat.starttime)
}

fn all() -> Vec<i32> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

fn in_cgroup(dir: &Path) -> Vec<i32> {
    let own = std::fs::read_to_string(dir.join("cgroup.procs")).unwrap_or_default();
    let inside =
        facts::entries(dir).into_iter().filter(|(_, path)| path.is_dir()).flat_map(|(_, path)| in_cgroup(&path));
    own.lines().filter_map(|line| line.parse().ok()).chain(inside).collect()
}

impl ProcessScope {
    /// The id of a thread stands for its whole process.
    pub fn of_processes(ids: &[i32]) -> Result<Self> {
        let find = |id: &i32| {
            let pid = Process::new(*id).and_then(|process| process.status()).ok().map(|status| status.tgid);
            pid.and_then(|pid| Some((pid, started(pid)?)))
                .with_context(|| format!("--pid {id}: there is no such process"))
        };
        let mut found = ids.iter().map(find).collect::<Result<Vec<_>>>()?;
        found.sort_unstable();
        found.dedup();
        Ok(Self::Processes(found))
    }

    /// `name` is a directory, or a path inside the tree of version 2 as `/proc/PID/cgroup` gives it.
    pub fn of_cgroup(name: &Path) -> Result<Self> {
        let trees = Mount::all().into_iter().filter(|mount| mount.filesystem == "cgroup2");
        let within = trees.map(|mount| mount.point.join(name.strip_prefix("/").unwrap_or(name)));
        let found = [name.to_owned()].into_iter().chain(within).find(|dir| dir.join("cgroup.procs").exists());
        ensure!(found.is_some(), "--cgroup {}: there is no such cgroup", name.display());
        Ok(Self::Cgroup(found.unwrap_or_default().canonicalize()?))
    }

    /// The id and the depth of a cgroup of version 2, if the whole tree can be seen from here.
    pub(super) fn unified_cgroup(&self) -> Option<(u64, u32)> {
        let Self::Cgroup(dir) = self else { return None };
        let tree =
            Mount::all().into_iter().find(|mount| mount.filesystem == "cgroup2" && dir.starts_with(&mount.point))?;
        // Only the machine's own root cgroup lacks this file. The root of a cgroup namespace has it.
        let is_whole = !tree.point.join("cgroup.type").exists();
        is_whole.then_some((dir.metadata().ok()?.ino(), dir.strip_prefix(&tree.point).ok()?.iter().count() as u32))
    }

    /// The processes that are in the scope now.
    pub fn members(&self) -> Vec<i32> {
        let mut members = match self {
            Self::All => all(),
            Self::Processes(listed) => {
                listed.iter().filter(|(pid, since)| started(*pid) == Some(*since)).map(|(pid, _)| *pid).collect()
            }
            Self::Cgroup(dir) => in_cgroup(dir),
            Self::Family(head) => crate::journal::processes::family(*head),
        };
        members.retain(|pid| *pid != std::process::id() as i32);
        members
    }

    pub fn has_ended(&self) -> bool {
        match self {
            Self::Processes(_) => self.members().is_empty(),
            Self::Family(head) => *head != std::process::id() as i32 && started(*head).is_none(),
            Self::Cgroup(dir) => !dir.exists(),
            Self::All => false,
        }
    }
}

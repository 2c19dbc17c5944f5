//! What the kernel says about a running process.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Mount;
use crate::record::Facts;
use crate::units::spell_cpus;

/// The files of a cgroup that limit it, in both versions.
const LIMITS: &[&str] = &[
    "cpu.max",
    "cpu.weight",
    "memory.max",
    "memory.high",
    "memory.swap.max",
    "io.max",
    "io.weight",
    "pids.max",
    "cpu.cfs_quota_us",
    "cpu.cfs_period_us",
    "cpu.shares",
    "memory.limit_in_bytes",
    "memory.memsw.limit_in_bytes",
    "blkio.throttle.read_bps_device",
    "blkio.throttle.write_bps_device",
    "blkio.throttle.read_iops_device",
    "blkio.throttle.write_iops_device",
];

/// A process as seen from outside. It stays in the worker: only facts drawn from it are saved.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ProcessView {
    pub program: String,
    pub arguments: Vec<String>,
    pub dir: String,
    pub environment: Vec<String>,
    /// The files that the process has mapped as executable.
    pub code: BTreeSet<String>,
    pub cpus: String,
    /// The process's memory policy as `numa_maps` spells it, such as `default` or `bind:0`.
    pub policy: Option<String>,
    /// The text of the process's `cgroup` file.
    pub cgroups: String,
}

/// The CPU time of the task whose directory in /proc is `dir`.
pub(super) fn cpu_seconds(dir: impl AsRef<Path>) -> Option<f64> {
    Some(fs::read_to_string(dir.as_ref().join("schedstat")).ok()?.split(' ').next()?.parse::<f64>().ok()? / 1e9)
}

impl ProcessView {
    pub fn of(pid: i32) -> anyhow::Result<Self> {
        let text = |file: &str| {
            fs::read(format!("/proc/{pid}/{file}")).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
        };
        let list = |file: &str| text(file).map(|text| text.split_terminator('\0').map(str::to_owned).collect());
        let link = |file: &str| fs::read_link(format!("/proc/{pid}/{file}")).map(|path| path.display().to_string());
        let code = |line: &str| {
            let is_executable = line.split(' ').nth(1)?.contains('x');
            Some(line[line.find(" /").filter(|_| is_executable)? + 1..].to_owned())
        };
        // Each line of numa_maps costs a walk of the pages, so only the first is read.
        let first_line = |file| std::io::BufRead::lines(std::io::BufReader::with_capacity(64, file)).next()?.ok();
        let policy = fs::File::open(format!("/proc/{pid}/numa_maps")).ok().and_then(first_line);
        Ok(Self {
            program: link("exe")?,
            arguments: list("cmdline")?,
            dir: link("cwd")?,
            environment: list("environ")?,
            code: text("maps")?.lines().filter_map(code).collect(),
            cpus: spell_cpus(&super::allowed_cpus(pid)?),
            policy: policy.and_then(|line| Some(line.split(' ').nth(1)?.to_owned())),
            cgroups: text("cgroup").unwrap_or_default(),
        })
    }

    /// The CPU time of one thread.
    pub fn thread_seconds(tid: i32) -> f64 {
        cpu_seconds(format!("/proc/{tid}")).unwrap_or(0.0)
    }

    pub fn name(&self) -> &str {
        self.program.rsplit('/').next().unwrap_or_default()
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.environment.iter().find_map(|entry| entry.strip_prefix(name)?.strip_prefix('='))
    }

    /// The CPUs and nodes that the process may use, and the limits of its cgroups and of their ancestors.
    pub fn placement(&self) -> Facts {
        let mut facts = Facts::from([("cpus".to_owned(), self.cpus.clone())]);
        facts.extend(self.policy.clone().map(|policy| ("memory policy".to_owned(), policy)));
        for hierarchy in hierarchies(&self.cgroups) {
            for file in LIMITS.iter().filter(|file| hierarchy.may_have(file)) {
                let levels = hierarchy.own.ancestors().take_while(|dir| dir.starts_with(&hierarchy.root));
                let values: Vec<String> = levels
                    .filter_map(|dir| super::value(dir.join(file)))
                    .filter(|value| is_limit(file, value))
                    .collect();
                if !values.is_empty() {
                    facts.insert(format!("cgroup.{file}"), values.join(" within "));
                }
            }
        }
        facts
    }
}

/// Whether a value limits anything, and is not just the default.
fn is_limit(file: &str, value: &str) -> bool {
    let is_huge = value.parse::<u64>().is_ok_and(|bytes| bytes >= 1 << 62);
    let defaults =
        [("cpu.weight", "100"), ("cpu.shares", "1024"), ("cpu.cfs_period_us", "100000"), ("io.weight", "default 100")];
    !(is_huge || ["", "-1", "max"].contains(&value) || value.starts_with("max ") || defaults.contains(&(file, value)))
}

/// One tree of cgroups, and a process's place in it.
pub struct Hierarchy {
    /// The hierarchy's controllers. The list is empty for version 2, which has one tree for all of them.
    pub controllers: Vec<String>,
    pub root: PathBuf,
    pub own: PathBuf,
}

impl Hierarchy {
    fn may_have(&self, file: &str) -> bool {
        self.controllers.is_empty()
            || self.controllers.iter().any(|controller| file.split('.').next() == Some(controller))
    }
}

/// The mounted hierarchies named in the text of a process's `cgroup` file.
pub fn hierarchies(cgroups: &str) -> Vec<Hierarchy> {
    let mounts = Mount::all();
    let hierarchy = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let controllers: Vec<String> = controllers.split_terminator(',').map(str::to_owned).collect();
        let mount = mounts.iter().find(|mount| match controllers.first() {
            Some(controller) => mount.filesystem == "cgroup" && mount.options.contains(controller),
            None => mount.filesystem == "cgroup2",
        })?;
        let own = mount.point.join(Path::new(path).strip_prefix(&mount.root).ok()?).components().collect();
        Some(Hierarchy { controllers, root: mount.point.clone(), own })
    };
    cgroups.lines().filter_map(hierarchy).collect()
}

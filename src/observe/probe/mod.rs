//! Loads a BPF probe, and empties the table that it adds its events up in. `probe.h` is the other half.
#![allow(unsafe_code)]

mod tallies;

use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use aya::maps::{Array, HashMap, PerCpuHashMap};
use aya::programs::BtfTracePoint;
use aya::{Btf, Ebpf, EbpfLoader, Pod};

pub use self::tallies::{EventTally, LostRow, ProbeHistogram, Tallies, TallyKey};
use super::capabilities::{CAP_BPF, CAP_PERFMON, is_capable};
use super::scope::ProcessScope;

const EPOCH: u32 = 0;
const LOST: u32 = 1;
const ITSELF: u32 = 1;
const CHILDREN: u32 = 2;
/// The inode of the machine's first namespace of process ids.
const FIRST_PID_NAMESPACE: u64 = 0xEFFF_FFFC;
/// This long after the epoch changes, every event that began in the old one has been added to the table.
const GRACE: Duration = Duration::from_millis(2);
const TYPES: &str = "/sys/kernel/btf/vmlinux";

#[repr(C)]
#[derive(Clone, Copy)]
struct Filter {
    cgroup: u64,
    cgroup_level: u32,
    pid_namespace: u32,
    own_pid: u32,
    is_listed: u32,
}

// SAFETY: these are integers and arrays of them, with no padding.
unsafe impl Pod for Filter {}
// SAFETY: likewise.
unsafe impl Pod for TallyKey {}
// SAFETY: likewise.
unsafe impl Pod for EventTally {}

pub struct Probe {
    pub bpf: Ebpf,
    btf: Btf,
    scope: ProcessScope,
    /// The processes that the probe was told to follow, so that those which leave a cgroup can be taken off.
    listed: Vec<i32>,
    epoch: u64,
    lost: u64,
    pub totals: Tallies,
}

impl Probe {
    pub fn check_allowed() -> Result<()> {
        ensure!(is_capable(CAP_BPF | CAP_PERFMON), "it needs root, or CAP_BPF and CAP_PERFMON");
        ensure!(
            std::fs::exists(TYPES)?,
            "it needs a kernel with BTF (CONFIG_DEBUG_INFO_BTF), and this one has no {TYPES}"
        );
        Ok(())
    }

    /// `globals` are the values of the probe's constants, as bytes.
    pub fn load(object: &[u8], scope: &ProcessScope, globals: &[(&str, &[u8])]) -> Result<Self> {
        Self::check_allowed()?;
        let btf = Btf::from_sys_fs().with_context(|| format!("cannot read {TYPES}"))?;
        let namespace = std::fs::metadata("/proc/self/ns/pid")?.ino();
        let cgroup = scope.unified_cgroup();
        let filter = Filter {
            cgroup: cgroup.map_or(0, |(id, _)| id),
            cgroup_level: cgroup.map_or(0, |(_, level)| level),
            pid_namespace: if namespace == FIRST_PID_NAMESPACE { 0 } else { namespace as u32 },
            own_pid: std::process::id(),
            is_listed: (!matches!(scope, ProcessScope::All) && cgroup.is_none()).into(),
        };
        let mut loader = EbpfLoader::new();
        loader.btf(Some(&btf)).override_global("scope", &filter, true);
        globals.iter().for_each(|(name, bytes)| _ = loader.override_global(name, *bytes, true));
        let bpf = loader.load(object).context("cannot load its probe, which needs Linux 5.15")?;
        let mut probe =
            Self { bpf, btf, scope: scope.clone(), listed: Vec::new(), epoch: 0, lost: 0, totals: Tallies::default() };
        if filter.is_listed != 0 {
            probe.attach(&["sched_process_exit", "sched_process_fork"])?;
            probe.list()?;
        }
        Ok(probe)
    }

    /// Attaches each program to the tracepoint of its name.
    pub fn attach(&mut self, hooks: &[&str]) -> Result<()> {
        for hook in hooks {
            let program: &mut BtfTracePoint =
                self.bpf.program_mut(hook).context("the probe lacks a program")?.try_into()?;
            program.load(hook, &self.btf).with_context(|| format!("cannot trace {hook}"))?;
            program.attach().with_context(|| format!("cannot trace {hook}"))?;
        }
        Ok(())
    }

    /// Like [`Self::attach`], for tracepoints that not every kernel has. Says whether this one does.
    pub fn attach_if_there(&mut self, hooks: &[&str]) -> Result<bool> {
        let is_there = |hook: &&str| {
            self.btf.id_by_type_name_kind(&format!("btf_trace_{hook}"), aya_obj::btf::BtfKind::Typedef).is_ok()
        };
        if hooks.iter().all(is_there) { self.attach(hooks).map(|()| true) } else { Ok(false) }
    }

    fn list(&mut self) -> Result<()> {
        let mut followed: HashMap<_, u32, u32> =
            self.bpf.map_mut("followed").context("the probe lacks a map")?.try_into()?;
        let (members, how) = match &self.scope {
            ProcessScope::Family(parent) if *parent == std::process::id() as i32 => (vec![*parent], CHILDREN),
            ProcessScope::Processes(_) => (self.scope.members(), ITSELF),
            _ => (self.scope.members(), ITSELF | CHILDREN),
        };
        for gone in std::mem::replace(&mut self.listed, members.clone()).iter().filter(|pid| !members.contains(pid)) {
            let _ = followed.remove(&(*gone as u32));
        }
        members
            .iter()
            .try_for_each(|pid| followed.insert(*pid as u32, how, 0))
            .context("there are too many processes to follow")
    }

    /// What has happened since the last call, with the number of events that could not be counted.
    pub fn drain(&mut self) -> Result<Tallies> {
        let mut control: Array<_, u64> = self.bpf.map_mut("control").context("the probe lacks a map")?.try_into()?;
        self.epoch ^= 1;
        control.set(EPOCH, self.epoch, 0)?;
        let lost = control.get(&LOST, 0)? + self.skipped();
        std::thread::sleep(GRACE);

        let mut table: PerCpuHashMap<_, TallyKey, EventTally> =
            self.bpf.map_mut("tallies").context("the probe lacks a map")?.try_into()?;
        let mut tallies = Tallies::losing(lost - std::mem::replace(&mut self.lost, lost));
        for key in
            table.keys().collect::<Result<Vec<TallyKey>, _>>()?.iter().filter(|key| u64::from(key.epoch) != self.epoch)
        {
            table.get(key, 0)?.iter().for_each(|tally| tallies.add(*key, *tally));
            table.remove(key)?;
        }
        self.totals.merge(&tallies);
        if matches!(self.scope, ProcessScope::Cgroup(_)) && self.scope.unified_cgroup().is_none() {
            self.list()?;
        }
        Ok(tallies)
    }

    /// How many events were missed because the kernel skips a program that would interrupt itself.
    fn skipped(&self) -> u64 {
        let misses = |program: &aya::programs::Program| {
            let about =
                std::fs::read_to_string(format!("/proc/self/fdinfo/{}", program.fd().ok()?.as_fd().as_raw_fd()))
                    .ok()?;
            about.lines().find_map(|line| line.strip_prefix("recursion_misses:")?.trim().parse::<u64>().ok())
        };
        self.bpf.programs().filter_map(|(_, program)| misses(program)).sum()
    }
}

//! Sees each of a server's programs as it is executed. Servers write their titles over their environments, so /proc no
//! longer says later what they were given.
#![allow(unsafe_code)]

use std::collections::{BTreeSet, HashMap, HashSet};

use nix::libc;
use nix::sys::ptrace::{self, Options};
use nix::unistd::Pid;
use procfs::process::{Process, Status};
use serde::{Deserialize, Serialize};

use super::CpuTime;
use crate::facts::{self, ProcessView};
use crate::units::spell_cpus;

/// A loader maps a program's libraries within this much CPU time.
const LOADING_SECONDS: f64 = 0.01;

/// A server's processes, with the busiest first. Those that look alike are given once.
#[derive(Serialize, Deserialize)]
pub struct SeenProcesses {
    pub views: Vec<ProcessView>,
    /// A process of which only the placement is known.
    pub unreadable: Option<String>,
}

#[derive(Default)]
pub(super) struct Tracer {
    has_begun: bool,
    threads: HashSet<Pid>,
    /// Each living process as it was when its program was executed, in it or in the ancestor that it is a copy of.
    executed: HashMap<i32, ProcessView>,
    ended: BTreeSet<ProcessView>,
}

fn status(thread: i32) -> Option<Status> {
    Process::new(thread).and_then(|thread| thread.status()).ok()
}

impl Tracer {
    /// Looks at a thread that has stopped, and lets it go on.
    pub fn stopped(&mut self, thread: Pid, wait_status: i32) {
        let is_first = !std::mem::replace(&mut self.has_begun, true);
        let is_new = self.threads.insert(thread);
        let id = thread.as_raw();
        let mut signal = 0;
        match wait_status >> 16 {
            0 if is_first => {
                let follow = Options::PTRACE_O_TRACEFORK | Options::PTRACE_O_TRACEVFORK | Options::PTRACE_O_TRACECLONE;
                let _ = ptrace::setoptions(thread, follow | Options::PTRACE_O_TRACEEXEC | Options::PTRACE_O_TRACEEXIT);
                self.executing(id);
            }
            // A child's first stop and its parent's event come in either order, so both pass the parent's view on.
            0 if is_new => status(id).iter().for_each(|own| self.inherit(own.ppid, id)),
            0 => signal = libc::WSTOPSIG(wait_status),
            libc::PTRACE_EVENT_EXEC => self.executing(id),
            libc::PTRACE_EVENT_EXIT => {
                if self.executed.contains_key(&id) {
                    self.ended.extend(view(id, Some(self)));
                }
                self.executed.remove(&id);
                self.threads.remove(&thread);
            }
            _ => {
                if let Some((parent, child)) = status(id).zip(ptrace::getevent(thread).ok()) {
                    self.inherit(parent.tgid, child as i32);
                }
            }
        }
        // SAFETY: this request reads no memory. It is made directly because real-time signals have no name in nix.
        unsafe { libc::ptrace(libc::PTRACE_CONT, id, 0usize, signal as usize) };
    }

    fn executing(&mut self, pid: i32) {
        self.executed.remove(&pid);
        self.executed.extend(ProcessView::of(pid).ok().map(|view| (pid, view)));
    }

    fn inherit(&mut self, parent: i32, child: i32) {
        let is_process = status(child).is_some_and(|own| own.tgid == child);
        if let Some(view) = self.executed.get(&parent).filter(|_| is_process).cloned() {
            self.executed.entry(child).or_insert(view);
        }
    }

    pub fn forget_ended(&mut self) {
        self.ended.clear();
    }
}

/// The CPUs that any thread of a process may use. A server may spread its threads over the CPUs that it was given,
/// which are the keeper's, and then counts as having them all.
fn cpus(pid: i32) -> String {
    let given = BTreeSet::from_iter(facts::allowed_cpus(0).unwrap_or_default());
    let threads = facts::entries(format!("/proc/{pid}/task")).into_iter().filter_map(|(name, _)| name.parse().ok());
    let used: BTreeSet<usize> = threads.flat_map(|thread| facts::allowed_cpus(thread).unwrap_or_default()).collect();
    spell_cpus(&Vec::from_iter(if used.is_subset(&given) { given } else { used }))
}

/// A process as it is now, but with the arguments and the environment that the tracer saw, if there is one.
fn view(pid: i32, tracer: Option<&Tracer>) -> Option<ProcessView> {
    let now = ProcessView { cpus: cpus(pid), ..ProcessView::of(pid).ok()? };
    let Some(tracer) = tracer else {
        return Some(ProcessView { arguments: Vec::new(), environment: Vec::new(), ..now });
    };
    let ProcessView { arguments, dir, environment, .. } = tracer.executed.get(&pid)?.clone();
    Some(ProcessView { arguments, dir, environment, ..now })
}

/// Whether a process that has used so many `seconds` of CPU has yet to come to rest. Its loader may not have run.
fn is_newborn(pid: i32, seconds: f64) -> bool {
    seconds < LOADING_SECONDS
        && status(pid).is_some_and(|own| !own.state.starts_with('S') && own.voluntary_ctxt_switches < Some(10))
}

/// Looks at the living processes in `pids`, and adds those that the tracer saw end.
pub(super) fn see(pids: &[i32], tracer: Option<&Tracer>) -> SeenProcesses {
    let mut busiest: Vec<(f64, i32)> = pids.iter().map(|pid| (CpuTime::of(*pid).total, *pid)).collect();
    busiest.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut seen = SeenProcesses { views: Vec::new(), unreadable: None };
    for (_, pid) in busiest.into_iter().filter(|(seconds, pid)| !is_newborn(*pid, *seconds)) {
        match view(pid, tracer) {
            Some(view) => seen.views.push(view),
            None => {
                let cgroups = std::fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap_or_default();
                // A process that is ending has no memory left.
                if let Some(living) = status(pid).filter(|own| own.vmsize.is_some()) {
                    seen.unreadable = Some(living.name.clone());
                    seen.views.push(ProcessView {
                        program: living.name,
                        cpus: cpus(pid),
                        cgroups,
                        ..Default::default()
                    });
                }
            }
        }
    }
    seen.views.extend(tracer.iter().flat_map(|tracer| tracer.ended.iter().cloned()));
    let mut known = BTreeSet::new();
    seen.views.retain(|view| known.insert(view.clone()));
    seen
}

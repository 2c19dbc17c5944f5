//! The processes that `setup` left running. abperf gave them no settings, so no proof covers them unchecked.

use std::collections::{BTreeSet, HashMap};
use std::time::Instant;

use procfs::process::Process;

use crate::facts::ProcessView;
use crate::journal::processes;
use crate::server::{CpuTime, ProcessTree};
use crate::setting::AppliedSettings;

/// Leftovers do the work if they use this share of all the trial's CPU time, as any program of a command would.
const WORKING_SHARE: f64 = 0.1;
/// An idle server's timers use less than this share of a CPU.
const IDLE_SHARE: f64 = 0.01;

pub struct SetupLeftovers {
    /// The trial's own processes, and their CPU time at the start.
    own: Vec<i32>,
    own_before: f64,
    /// The CPU time of each leftover and its descendants at the start.
    before: HashMap<i32, f64>,
    began: Instant,
}

/// The worker's children other than abperf's helpers. The worker adopts whatever a hook leaves.
fn roots() -> Vec<i32> {
    let stat = |pid: i32| Process::new(pid).and_then(|process| process.stat());
    let mut children = processes::children();
    children.retain(|pid| stat(*pid).is_ok_and(|stat| stat.state != 'Z' && !stat.comm.starts_with("abperf-")));
    children
}

fn cpu_seconds(root: i32) -> f64 {
    ProcessTree::of(root).cpu_time().total
}

impl SetupLeftovers {
    pub fn exist() -> bool {
        !roots().is_empty()
    }

    /// Starts to follow the leftovers' CPU time, and that of the trial's `own` processes.
    pub fn watch(own: Vec<i32>) -> Self {
        let own_before = own.iter().copied().map(cpu_seconds).sum();
        let before = roots().into_iter().map(|root| (root, cpu_seconds(root))).collect();
        Self { own, own_before, before, began: Instant::now() }
    }

    /// Drops each proof that does not hold in leftovers which did the work, and returns notes that say so. If the
    /// leftovers did little, such a proof only says whom it covers.
    pub fn limit_proofs(&self, settings: &AppliedSettings, proofs: &mut Vec<String>) -> Vec<String> {
        let roots = roots();
        let used: f64 = roots.iter().map(|root| cpu_seconds(*root) - self.before.get(root).unwrap_or(&0.0)).sum();
        let own = self.own.iter().copied().map(cpu_seconds).sum::<f64>() - self.own_before;
        let did_work = used >= (used + own) * WORKING_SHARE && used >= self.began.elapsed().as_secs_f64() * IDLE_SHARE;

        let pids: Vec<i32> = roots.into_iter().flat_map(|root| ProcessTree::of(root).pids()).collect();
        // Nothing holds in a process that cannot be read, or that has ended.
        let mut views: Vec<ProcessView> = pids.iter().map(|pid| ProcessView::of(*pid).unwrap_or_default()).collect();
        views.resize(views.len().max(1), ProcessView::default());
        let is_lacked = |proof: &str| views.iter().any(|view| settings.holds_in(proof, view) == Some(false));
        let lacked: BTreeSet<String> = proofs.extract_if(.., |proof| is_lacked(proof)).collect();
        let split = lacked.iter().filter_map(|proof| proof.split_once('='));
        if !did_work {
            proofs.extend(split.map(|(key, value)| format!("{key}, but not in what setup left running={value}")));
            return Vec::new();
        }
        let busiest =
            pids.iter().zip(&views).max_by(|a, b| CpuTime::of(*a.0).total.total_cmp(&CpuTime::of(*b.0).total));
        let name = busiest.map(|(_, view)| view.name()).filter(|name| !name.is_empty()).unwrap_or("a process");
        let note = |(key, _)| {
            format!(
                "{key} is not proved: it holds in what abperf started, but was not found in {name}, which setup left \
                 running and which did part of the work; to test a server's settings, start it with serve"
            )
        };
        split.map(note).collect()
    }
}

//! The memory that a command's processes hold together. The kernel keeps a peak only for each process.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use nix::time::ClockId;
use procfs::process::{Process, StatFlags};

use crate::server::ProcessTree;

const LEAST_PAUSE: Duration = Duration::from_millis(10);
/// A pause lasts this many times as long as the look before it, so that looking takes little from the command.
const PAUSE_PER_LOOK: u32 = 200;

/// One process's pages.
struct Pages {
    parent: i32,
    anonymous: u64,
    of_files: u64,
    /// For a forked copy that has run no other program, its page faults.
    faults_since_fork: Option<u64>,
}

impl Pages {
    fn of(pid: i32) -> Option<Self> {
        let process = Process::new(pid).ok()?;
        let stat = process.stat().ok()?;
        let memory = process.statm().ok()?;
        let is_copy = stat.flags & StatFlags::PF_FORKNOEXEC.bits() != 0;
        Some(Self {
            parent: stat.ppid,
            anonymous: memory.resident.saturating_sub(memory.shared),
            of_files: memory.shared,
            faults_since_fork: is_copy.then_some(stat.minflt),
        })
    }
}

/// Counts each page about once. The exact count would walk the page tables, and hold the command up meanwhile.
///
/// The processes are taken to share their files. A forked copy shares its parent's pages until it faults on them.
fn total(processes: &HashMap<i32, Pages>) -> u64 {
    let own = |pages: &Pages| match pages.faults_since_fork.zip(processes.get(&pages.parent)) {
        Some((faults, parent)) => pages.anonymous.min(faults).max(pages.anonymous.saturating_sub(parent.anonymous)),
        None => pages.anonymous,
    };
    processes.values().map(own).sum::<u64>() + processes.values().map(|pages| pages.of_files).max().unwrap_or(0)
}

/// Looks at a run's processes now and then.
pub struct MemoryWatch {
    next: Instant,
    pub peak_bytes: f64,
}

impl MemoryWatch {
    pub fn start() -> Self {
        Self { next: Instant::now() + LEAST_PAUSE, peak_bytes: 0.0 }
    }

    pub fn time_to_look(&self) -> Duration {
        self.next.saturating_duration_since(Instant::now())
    }

    pub fn look(&mut self, processes: ProcessTree) {
        // On a busy machine a look may also wait for a CPU, which costs the command nothing.
        let used = || ClockId::CLOCK_THREAD_CPUTIME_ID.now().map(Duration::from).unwrap_or_default();
        let before = used();
        let pids = processes.pids();
        if pids.len() > 1 {
            let processes = pids.into_iter().filter_map(|pid| Some((pid, Pages::of(pid)?))).collect();
            self.peak_bytes = self.peak_bytes.max((total(&processes) * procfs::page_size()) as f64);
        }
        self.next = Instant::now() + LEAST_PAUSE.max(used().saturating_sub(before) * PAUSE_PER_LOOK);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_that_a_fork_shares_count_once() {
        let with_child = |anonymous, faults_since_fork| {
            let parent = Pages { parent: 0, anonymous: 1000, of_files: 50, faults_since_fork: None };
            total(&HashMap::from([(1, parent), (2, Pages { parent: 1, anonymous, of_files: 40, faults_since_fork })]))
        };
        assert_eq!(with_child(1000, None), 2050, "another program has its own pages");
        assert_eq!(with_child(1000, Some(10)), 1060, "an idle copy shares nearly all");
        assert_eq!(with_child(1000, Some(5000)), 2050, "a copy that wrote everywhere shares none");
        assert_eq!(with_child(3000, Some(4)), 3050, "huge pages take few faults");
    }
}

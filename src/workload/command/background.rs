//! The processes that a command leaves when its shell exits. They are either work that nobody
//! waited for, which makes the time wrong, or servers, which are ended.

use std::time::{Duration, Instant};

use anyhow::Result;
use nix::unistd::{Pid, getsid};
use procfs::process::Process;

use crate::observe::ProcessScope;

/// A process that is still there and idle after this long is taken for a server.
const PATIENCE: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(20);
/// A process may outlast the shell by this time, or by this share of the run, without counting as work. It may be a
/// helper that was told to end.
const LEAST_TAIL: Duration = Duration::from_millis(5);
const TAIL_SHARE: f64 = 0.1;
/// The processes count as work if they were busy in nearly all of the last so many checks.
const LOOKS: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Leftovers {
    /// No process was left, or those that were soon ended.
    Nothing,
    Server,
    /// Work that went on for at least this long after the shell.
    Work(Duration),
}

/// What has become of the processes that a command left.
pub struct Orphans {
    pub remain: bool,
    /// Whether one has just ended of itself.
    pub has_exited: bool,
}

/// The descendants that have not made a session of their own, as a daemon does.
fn attached() -> Vec<i32> {
    let mut family = ProcessScope::Family(Pid::this().as_raw()).members();
    family.retain(|pid| getsid(Some(Pid::from_raw(*pid))) == getsid(None));
    family
}

fn is_busy(pid: i32) -> bool {
    let mut threads = Process::new(pid).and_then(|process| process.tasks()).into_iter().flatten().flatten();
    threads.any(|thread| thread.stat().is_ok_and(|stat| matches!(stat.state, 'R' | 'D')))
}

/// Lets the processes run on, to see whether they are work or servers. The shell ran for `wall`. `wait` must sleep for
/// the given time, or until a child ends, and then reap.
pub fn watch(wall: Duration, mut wait: impl FnMut(Duration) -> Result<Orphans>) -> Result<Leftovers> {
    let began = Instant::now();
    let mut looks = Vec::new();
    let mut worked = Duration::ZERO;
    while began.elapsed() < PATIENCE {
        let Orphans { remain, has_exited } = wait(PAUSE)?;
        if has_exited {
            worked = began.elapsed();
        }
        if !remain {
            let matters = worked > wall.mul_f64(TAIL_SHARE).max(LEAST_TAIL);
            return Ok(if matters { Leftovers::Work(worked) } else { Leftovers::Nothing });
        }
        let attached = attached();
        if attached.is_empty() {
            return Ok(Leftovers::Server);
        }
        looks.push(attached.into_iter().any(is_busy));
    }
    let busy = looks.iter().rev().take(LOOKS).filter(|is_busy| **is_busy).count();
    Ok(if busy >= LOOKS - 1 { Leftovers::Work(PATIENCE) } else { Leftovers::Server })
}

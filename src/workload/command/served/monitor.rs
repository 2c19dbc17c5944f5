//! Follows the server and its client while the load runs.

use std::collections::HashMap;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::{Signal, kill};
use nix::sys::time::TimeValLike;
use nix::unistd::Pid;
use procfs::process::Process;

use crate::server::{CpuTime, KeptServer, ProcessTree};

pub const INTERVAL: Duration = Duration::from_millis(100);
/// The monitor waits at least this many times as long as a look took, so that a large server costs no more to follow.
const REST_PER_LOOK: u32 = 50;
/// A thread's share of the time means something only if it was seen for this many seconds.
const LEAST_SEEN: f64 = 0.25;

/// What a thread had done by some time.
#[derive(Clone, Copy)]
struct ThreadReading {
    at: f64,
    /// The seconds that it had run or been ready to. Neighbours change the parts of that, more than the sum.
    runnable: f64,
    turns: u64,
}

/// The first and the last reading of each thread on one side.
#[derive(Default)]
pub struct Threads {
    readings: HashMap<i32, [ThreadReading; 2]>,
    pub most_at_once: usize,
}

impl Threads {
    fn read(&mut self, pids: &[i32], at: f64) {
        let mut count = 0;
        let processes = pids.iter().filter_map(|pid| Process::new(*pid).ok());
        for thread in processes.flat_map(|process| process.tasks().into_iter().flatten().flatten()) {
            let Ok(stat) = thread.schedstat() else { continue };
            let runnable = (stat.sum_exec_runtime + stat.run_delay) as f64 / 1e9;
            let reading = ThreadReading { at, runnable, turns: stat.pcount };
            self.readings.entry(thread.tid).or_insert([reading; 2])[1] = reading;
            count += 1;
        }
        self.most_at_once = self.most_at_once.max(count);
    }

    /// The greatest share of its time that a thread was not asleep, among those that lasted for much of `seconds`.
    pub fn busiest(&self, seconds: f64) -> Option<f64> {
        let lasting =
            self.readings.values().filter(|[first, last]| last.at - first.at >= LEAST_SEEN.max(seconds / 4.0));
        lasting.map(|[first, last]| (last.runnable - first.runnable) / (last.at - first.at)).reduce(f64::max)
    }

    /// How many times the threads were put on a CPU.
    pub fn turns(&self) -> f64 {
        self.readings.values().map(|[first, last]| last.turns.saturating_sub(first.turns) as f64).sum()
    }
}

/// What both sides did during a stretch of time.
#[derive(Default)]
pub struct Activity {
    pub seconds: f64,
    pub server_cpu: f64,
    pub server_cpu_parts: Option<[f64; 2]>,
    pub client_cpu: f64,
    pub server_threads: Threads,
    pub client_threads: Threads,
    /// Each look's time, and the bytes that the server had dirtied by then.
    pub dirtied: Vec<(f64, f64)>,
}

fn client_cpu() -> Result<f64> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
}

impl Activity {
    fn look(&mut self, server: &KeptServer, client: ProcessTree, began: Instant) -> Result<()> {
        let pids = server.processes().pids();
        server.check(&pids)?;
        self.seconds = began.elapsed().as_secs_f64();
        self.server_threads.read(&pids, self.seconds);
        self.client_threads.read(&client.pids(), self.seconds);
        self.dirtied.push((self.seconds, server.processes().dirtied_bytes()));
        Ok(())
    }

    /// Follows both sides while `load` runs. If the server fails then that is the error, whatever became of the load.
    pub fn during(server: &KeptServer, load: impl FnOnce() -> Result<()>) -> Result<Self> {
        let client = ProcessTree::below(Pid::this().as_raw());
        let mut activity = Self::default();
        let began = Instant::now();
        let server_before: CpuTime = server.processes().cpu_time();
        let client_before = client_cpu()?;
        activity.look(server, client, began)?;
        let (done, is_done) = channel::<()>();
        let mut followed = Ok(());
        let loaded = std::thread::scope(|scope| {
            let (activity, followed) = (&mut activity, &mut followed);
            scope.spawn(move || {
                let mut pause = INTERVAL;
                while is_done.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                    if followed.is_ok() {
                        let before = CpuTime::of(Pid::this().as_raw());
                        *followed = activity.look(server, client, began);
                        let cost = CpuTime::of(Pid::this().as_raw()).since(before).0;
                        pause = INTERVAL.max(Duration::from_secs_f64(cost) * REST_PER_LOOK);
                    }
                    if followed.is_err() {
                        // A client may wait for ever for a server that has gone.
                        for pid in client.pids() {
                            let _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
                        }
                    }
                }
            });
            let loaded = load();
            drop(done);
            loaded
        });
        followed?;
        if loaded.is_err() {
            server.check_after_failure()?;
        }
        loaded?;
        activity.look(server, client, began)?;
        (activity.server_cpu, activity.server_cpu_parts) = server.processes().cpu_time().since(server_before);
        activity.client_cpu = client_cpu()? - client_before;
        Ok(activity)
    }
}

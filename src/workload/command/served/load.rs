//! Whether the client really loaded the server: it may have missed it, or have been the limit itself.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::monitor::Activity;
use crate::server::KeptServer;

/// A client that is busy for more than the first share of the time is the limit, if its server is for under the second.
const SATURATED: f64 = 0.9;
const HAS_ROOM: f64 = 0.8;
/// On a busy machine a client also sleeps while its server waits for a CPU. It is then the limit if it is busy for this
/// share of the time, and each of its threads uses this many times the server's CPU time.
const MOSTLY_BUSY: f64 = 0.5;
const COSTLIER: f64 = 4.0;
/// A server that uses more than this share of a CPU is not idle.
const SURELY_WORKING: f64 = 0.02;
/// An idle server is watched for this many seconds, and a load is compared with that only if it is as long.
const IDLE_SECONDS: f64 = 0.5;
/// A server under load wakes at least this many times as often as an idle one, or uses this many times the CPU.
const MORE_TURNS: f64 = 1.5;
const MORE_CPU: f64 = 4.0;

pub const CLIENT_LIMIT_NOTE: &str = "the client was the limit: it was saturated while the server had room, so a change \
    in the server's speed may not show in the result; give the client more threads or CPUs, or judge the server's CPU";

/// The share of the time that each side's busiest thread was busy, or that all its CPUs were.
#[derive(Clone, Copy, Debug)]
pub struct Saturation {
    pub client: f64,
    pub server: f64,
    is_client_costlier: bool,
}

impl Saturation {
    pub fn of(activity: &Activity, client_cpus: usize, server_cpus: usize) -> Self {
        let Activity { seconds, client_threads, server_threads, .. } = activity;
        // Threads too brief to be followed still show in the sum. One of the client's is only its shell.
        let client_width = client_threads.most_at_once.saturating_sub(1).clamp(1, client_cpus);
        let server_width = server_threads.most_at_once.clamp(1, server_cpus);
        let client = activity.client_cpu / seconds / client_width as f64;
        let server = activity.server_cpu / seconds / server_width as f64;
        Self {
            client: client_threads.busiest(*seconds).map_or(client, |busiest| busiest.max(client)),
            is_client_costlier: activity.client_cpu / client_width as f64 > activity.server_cpu * COSTLIER,
            // Where no thread could be followed, all the server's time may have been one's.
            server: server_threads.busiest(*seconds).unwrap_or(activity.server_cpu / seconds).max(server),
        }
    }

    pub fn is_client_the_limit(self) -> bool {
        let busy = if self.is_client_costlier { MOSTLY_BUSY } else { SATURATED };
        self.client > busy && self.server < HAS_ROOM
    }
}

/// Fails if the server did nothing for the load. A server has timers, so if there `is_time` one that did little is
/// compared with itself at rest.
pub fn check_reached(server: &KeptServer, load: &Activity, is_time: bool) -> Result<()> {
    let advice =
        "check that cmd uses its address, and that serve runs the server itself, and not through another daemon";
    ensure!(load.server_cpu > 0.0, "the command did not reach the server, which used no CPU while it ran; {advice}");
    if !is_time || load.seconds < IDLE_SECONDS || load.server_cpu > load.seconds * SURELY_WORKING {
        return Ok(());
    }
    let idle = Activity::during(server, || {
        std::thread::sleep(Duration::from_secs_f64(IDLE_SECONDS));
        Ok(())
    })?;
    let stretch = load.seconds / idle.seconds;
    let woke_more = load.server_threads.turns() > idle.server_threads.turns() * stretch * MORE_TURNS;
    let worked_more = load.server_cpu > idle.server_cpu * stretch * MORE_CPU;
    ensure!(woke_more || worked_more, "the command did not reach the server, which did no more than at rest; {advice}");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_that_waits_for_a_cpu_is_the_limit_only_if_it_costs_far_more() {
        let is_limit = |client_cpu, server_cpu| {
            let activity = Activity { seconds: 1.0, client_cpu, server_cpu, ..Activity::default() };
            Saturation::of(&activity, 2, 2).is_client_the_limit()
        };
        assert!(is_limit(0.95, 0.6) && is_limit(0.6, 0.1));
        assert!(!is_limit(0.6, 0.3) && !is_limit(0.95, 0.9) && !is_limit(0.3, 0.01));
    }
}

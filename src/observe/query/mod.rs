//! A running database server's queries: how many, how long, and who pre-empted them.

mod hooks;

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use aya::programs::UProbe;
use aya::programs::uprobe::UProbeScope;
use procfs::process::{Process, Stat};
use serde_json::json;

use super::probe::{EventTally, Probe, ProbeHistogram, Tallies};
use super::{Observer, Row, Scope};

const LATENCY: u16 = 0;
const WAS_PREEMPTED: u32 = 1;
const WAS_CACHED: u32 = 2;
const SERVERS: &[&str] = &["mariadbd", "mysqld", "postgres", "postmaster"];

pub struct Query {
    probe: Probe,
    has_cache: bool,
}

/// The one server that is running, among `scope`.
pub fn find_server(scope: &Scope) -> Result<i32> {
    let stat = |pid| Process::new(pid).and_then(|process| process.stat()).ok();
    let is_server = |own: &Stat| {
        SERVERS.contains(&own.comm.as_str())
            && own.state != 'Z'
            && stat(own.ppid).is_none_or(|parent| parent.comm != own.comm)
    };
    let servers: Vec<Stat> = scope.members().into_iter().filter_map(stat).filter(is_server).collect();
    match &servers[..] {
        [] => bail!("no MariaDB, MySQL or PostgreSQL is running; name its process with --pid"),
        [only] => Ok(only.pid),
        _ => {
            let names: Vec<String> =
                servers.iter().map(|server| format!("{} is {}", server.pid, server.comm)).collect();
            bail!("several servers are running ({}); name one with --pid", names.join(", "))
        }
    }
}

impl Query {
    pub fn start(server: i32) -> Result<Self> {
        let program = PathBuf::from(format!("/proc/{server}/exe"));
        Probe::check_allowed()?;
        let hooks = hooks::find(&program).with_context(|| format!("process {server}"))?;
        let globals =
            [("command_at", &hooks.command_at.to_ne_bytes()[..]), ("result_at", &hooks.result_at.to_ne_bytes())];
        let mut probe = Probe::load(aya::include_bytes_aligned!("probe.o"), &Scope::Family(server), &globals)?;
        probe.attach(&["sched_switch"])?;
        for (name, offset) in &hooks.places {
            let uprobe: &mut UProbe = probe.bpf.program_mut(name).context("the probe lacks a program")?.try_into()?;
            if uprobe.fd().is_err() {
                uprobe.load()?;
            }
            // Other servers run the same program, and are spared the trap where this one is a single process.
            let one = std::num::NonZeroU32::new(server as u32).filter(|_| !["begin", "end"].contains(name));
            uprobe
                .attach(*offset, &program, one.map_or(UProbeScope::AllProcesses, UProbeScope::OneProcess))
                .context("cannot set a uprobe")?;
        }
        Ok(Self { probe, has_cache: hooks.places.iter().any(|(name, _)| *name == "cache_answered") })
    }

    /// The queries whose flags under `mask` are `flags`.
    fn group(tallies: &Tallies, name: &str, mask: u32, flags: u32) -> Row {
        let is_in = |key: &super::probe::TallyKey| (key.kind == LATENCY && key.a & mask == flags).then_some(());
        let latency = tallies.by(is_in, ProbeHistogram::add).remove(&()).unwrap_or_default();
        json!({ "kind": "queries", "group": name, "queries": latency.all.count, "latency": latency.describe(1e9) })
    }
}

impl Observer for Query {
    fn sample(&mut self, _seconds: f64) -> Result<Vec<Row>> {
        let tallies = self.probe.drain()?;
        Ok(vec![Self::group(&tallies, "all", 0, 0), tallies.lost()])
    }

    fn totals(&self, _seconds: f64) -> Vec<Row> {
        let tallies = &self.probe.totals;
        let groups = [
            ("all", 0, 0),
            ("not pre-empted", WAS_PREEMPTED, 0),
            ("pre-empted", WAS_PREEMPTED, WAS_PREEMPTED),
            ("cache hit", WAS_CACHED, WAS_CACHED),
            ("cache miss", WAS_CACHED, 0),
        ];
        let groups = groups.into_iter().filter(|(_, mask, _)| self.has_cache || *mask != WAS_CACHED);
        let mut takers = Vec::from_iter(
            tallies
                .by(|key| (key.kind != LATENCY).then(|| key.process()), |sum: &mut EventTally, _, tally| *sum += tally),
        );
        takers.sort_by_key(|(_, tally)| std::cmp::Reverse(tally.sum));
        let takers = takers.into_iter().map(|((pid, command), tally)| {
            json!({ "kind": "preemptor", "pid": pid, "command": command, "preemptions": tally.count, "taken": tally.sum as f64 / 1e9 })
        });
        groups
            .map(|(name, mask, flags)| Self::group(tallies, name, mask, flags))
            .chain(takers)
            .chain([tallies.lost()])
            .collect()
    }
}

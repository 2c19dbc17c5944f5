//! A running database server's queries: how many, how long, and who pre-empted them.

mod hooks;
mod rows;

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use aya::programs::UProbe;
use aya::programs::uprobe::UProbeScope;
use procfs::process::{Process, Stat};

use self::rows::{PreemptorRow, QueriesRow};
pub use self::rows::{QueryGroup, QuerySample};
use super::observer::{Observer, Watchable};
use super::probe::{EventTally, Probe, ProbeHistogram, Tallies, TallyKey};
use super::scope::ProcessScope;

const LATENCY: u16 = 0;
const WAS_PREEMPTED: u32 = 1;
const WAS_CACHED: u32 = 2;
const SERVERS: &[&str] = &["mariadbd", "mysqld", "postgres", "postmaster"];

#[derive(clap::Args)]
pub struct QueryFlags {
    /// The server's process [default: the only one running]
    #[arg(short, long)]
    pid: Option<i32>,
    /// Look for the server in this cgroup
    #[arg(long, value_name = "PATH", conflicts_with = "pid")]
    cgroup: Option<PathBuf>,
}

pub struct Query {
    probe: Probe,
    has_cache: bool,
}

/// The one server that is running, among `scope`.
fn find_server(scope: &ProcessScope) -> Result<i32> {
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
        let mut probe = Probe::load(aya::include_bytes_aligned!("probe.o"), &ProcessScope::Family(server), &globals)?;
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
}

fn queries_row(tallies: &Tallies, group: QueryGroup) -> QueriesRow {
    let has_flags = |flags: u32| match group {
        QueryGroup::All => true,
        QueryGroup::NotPreempted => flags & WAS_PREEMPTED == 0,
        QueryGroup::Preempted => flags & WAS_PREEMPTED != 0,
        QueryGroup::CacheHit => flags & WAS_CACHED != 0,
        QueryGroup::CacheMiss => flags & WAS_CACHED == 0,
    };
    let is_in = |key: &TallyKey| (key.kind == LATENCY && has_flags(key.a)).then_some(());
    let latency = tallies.by(is_in, ProbeHistogram::add).remove(&()).unwrap_or_default();
    QueriesRow { group, queries: latency.all.count, latency: latency.distribution(1e9) }
}

fn preemptor_rows(tallies: &Tallies) -> Vec<PreemptorRow> {
    let process = |key: &TallyKey| (key.kind != LATENCY).then(|| key.process());
    let mut preemptors = Vec::from_iter(tallies.by(process, |sum: &mut EventTally, _, tally| *sum += tally));
    preemptors.sort_by_key(|(_, tally)| std::cmp::Reverse(tally.sum));
    let row = |((pid, command), EventTally { count, sum })| PreemptorRow {
        pid,
        command,
        preemptions: count,
        taken: sum as f64 / 1e9,
    };
    preemptors.into_iter().map(row).collect()
}

impl Watchable for Query {
    const NAME: &str = "query";
    const ABOUT: &str = "A database server's throughput and latency, and who pre-empts its queries";
    type Flags = QueryFlags;

    fn scope(flags: &QueryFlags, _has_command: bool) -> Result<ProcessScope> {
        let server = match (flags.pid, &flags.cgroup) {
            (Some(pid), _) => pid,
            (None, Some(cgroup)) => find_server(&ProcessScope::of_cgroup(cgroup)?)?,
            (None, None) => find_server(&ProcessScope::All)?,
        };
        ProcessScope::of_processes(&[server])
    }

    fn from_flags(_flags: &QueryFlags, scope: &ProcessScope) -> Result<Self> {
        Self::start(scope.members().pop().context("the server has ended")?)
    }
}

impl Observer for Query {
    type Sample = QuerySample;

    fn sample(&mut self, _seconds: f64) -> Result<QuerySample> {
        let tallies = self.probe.drain()?;
        let groups = vec![queries_row(&tallies, QueryGroup::All)];
        Ok(QuerySample { groups, preemptors: Vec::new(), lost: tallies.lost() })
    }

    fn totals(&self, _seconds: f64) -> QuerySample {
        let tallies = &self.probe.totals;
        let mut groups = vec![QueryGroup::All, QueryGroup::NotPreempted, QueryGroup::Preempted];
        if self.has_cache {
            groups.extend([QueryGroup::CacheHit, QueryGroup::CacheMiss]);
        }
        QuerySample {
            groups: groups.into_iter().map(|group| queries_row(tallies, group)).collect(),
            preemptors: preemptor_rows(tallies),
            lost: tallies.lost(),
        }
    }
}

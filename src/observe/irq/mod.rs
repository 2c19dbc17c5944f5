//! The time that interrupts take from each process, by their source and by CPU.

mod rows;

use std::collections::BTreeMap;

use anyhow::Result;

pub use self::rows::IrqSample;
use self::rows::{FenceRow, SourceRow, TakenBy, VictimRow};
use super::cpu::Cpu;
use super::observer::{Observer, Watchable};
use super::probe::{EventTally, Probe, Tallies, TallyKey};
use super::scope::{ProcessScope, ScopeFlags};
use crate::units::spell_cpus;

const SOFT: u16 = 1;
const SOFT_NAMES: [&str; 10] =
    ["HI", "TIMER", "NET_TX", "NET_RX", "BLOCK", "IRQ_POLL", "TASKLET", "SCHED", "HRTIMER", "RCU"];
/// A source is worth fencing if it took over half of what processes lost, and this much of one CPU.
const WORTH_FENCING: f64 = 0.01;
/// The CPUs to fence are the fewest that have this share of the source's time.
const FENCED_SHARE: f64 = 0.9;

pub struct Irq {
    probe: Probe,
    processes: Cpu,
}

/// Whether a source of interrupts is soft, and its name.
type IrqSource = (bool, String);

fn source(key: &TallyKey) -> IrqSource {
    let name = match key.kind {
        0 => format!("{} (irq {})", key.name(), key.a),
        SOFT => SOFT_NAMES.get(key.a as usize).map_or(key.a.to_string(), |name| (*name).into()),
        2 => "local timer".into(),
        _ => "calls from other CPUs".into(),
    };
    (key.kind == SOFT, name)
}

fn seconds(tally: &EventTally) -> f64 {
    tally.sum as f64 / 1e9
}

fn is_idle(key: &TallyKey) -> bool {
    key.process() == (None, "idle".into())
}

/// Sorts the groups so that the largest comes first.
fn ranked<K, T>(groups: BTreeMap<K, T>, size: impl Fn(&T) -> u64) -> Vec<(K, T)> {
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, own)| std::cmp::Reverse(size(own)));
    groups
}

fn sum<K>(parts: &BTreeMap<K, EventTally>) -> u64 {
    parts.values().map(|tally| tally.sum).sum()
}

impl Irq {
    pub fn start(scope: &ProcessScope) -> Result<Self> {
        let mut probe = Probe::load(aya::include_bytes_aligned!("probe.o"), scope, &[])?;
        probe.attach(&["irq_handler_exit", "irq_handler_entry", "softirq_exit", "softirq_entry"])?;
        for vector in ["local_timer", "call_function", "call_function_single"] {
            probe.attach_if_there(&[&format!("{vector}_exit"), &format!("{vector}_entry")])?;
        }
        Ok(Self { probe, processes: Cpu::start(scope)? })
    }

    fn sample_of(&self, tallies: &Tallies, in_all: bool) -> IrqSample {
        let by_cpu = tallies.by(|key| Some((source(key), key.b)), |sum: &mut EventTally, _, tally| *sum += tally);
        let of_source = |(((soft, source), cpu), tally): ((IrqSource, u32), EventTally)| SourceRow {
            source,
            soft,
            cpu,
            interrupts: tally.count,
            taken: seconds(&tally),
        };
        let by_process = tallies.by(
            |key| (!is_idle(key)).then(|| key.process()),
            |sources: &mut BTreeMap<IrqSource, EventTally>, key, tally| {
                *sources.entry(source(key)).or_default() += tally
            },
        );
        let of_process = |((pid, command), sources): ((Option<u32>, String), BTreeMap<IrqSource, EventTally>)| {
            let part = |soft: bool| {
                sources.iter().filter(|((own, _), _)| *own == soft).fold(0.0, |sum, (_, tally)| sum + seconds(tally))
            };
            let used = pid.and_then(|pid| self.processes.used(pid, in_all));
            let taken_by = |((_, source), tally)| TakenBy { source, taken: seconds(&tally) };
            VictimRow {
                pid,
                command,
                hard: part(false),
                soft: part(true),
                sources: ranked(sources, |tally| tally.sum).into_iter().map(taken_by).collect(),
                cpu: used.map(|used| used.cpu),
                run_queue_wait: used.and_then(|used| used.waited),
            }
        };
        IrqSample {
            sources: ranked(by_cpu, |tally| tally.sum).into_iter().map(of_source).collect(),
            victims: ranked(by_process, sum).into_iter().map(of_process).collect(),
            lost: tallies.lost(),
            fence: None,
        }
    }

    fn fence(&self, span: f64) -> Option<FenceRow> {
        let sources = self.probe.totals.by(
            |key| (!is_idle(key)).then(|| source(key)),
            |cpus: &mut BTreeMap<usize, EventTally>, key, tally| *cpus.entry(key.b as usize).or_default() += tally,
        );
        let all: u64 = sources.values().map(sum).sum();
        let ((_, source), cpus) = ranked(sources, sum).into_iter().next()?;
        let own = sum(&cpus) as f64;
        let mut covered = 0.0;
        let is_needed = |(_, tally): &(usize, EventTally)| {
            let is_short = covered < own * FENCED_SHARE;
            covered += tally.sum as f64;
            is_short
        };
        let mut fenced: Vec<usize> =
            ranked(cpus, |tally| tally.sum).into_iter().take_while(is_needed).map(|(cpu, _)| cpu).collect();
        fenced.sort_unstable();
        let everywhere = fenced.len() as f64 >= self.processes.cpus;
        let row = FenceRow { source, share: own / all as f64, cpus: spell_cpus(&fenced), everywhere };
        (own * 2.0 > all as f64 && own / 1e9 > span * WORTH_FENCING).then_some(row)
    }
}

impl Watchable for Irq {
    const NAME: &str = "irq";
    const ABOUT: &str = "The time that interrupts take from each process";
    type Flags = ScopeFlags;

    fn scope(flags: &ScopeFlags, has_command: bool) -> Result<ProcessScope> {
        flags.scope(has_command)
    }

    fn from_flags(_flags: &ScopeFlags, scope: &ProcessScope) -> Result<Self> {
        Self::start(scope)
    }
}

impl Observer for Irq {
    type Sample = IrqSample;

    fn sample(&mut self, _seconds: f64) -> Result<IrqSample> {
        let tallies = self.probe.drain()?;
        self.processes.update()?;
        Ok(self.sample_of(&tallies, false))
    }

    fn totals(&self, seconds: f64) -> IrqSample {
        IrqSample { fence: self.fence(seconds), ..self.sample_of(&self.probe.totals, true) }
    }
}

//! Takes what other programs did out of a counter, so that only the work's own part can be a clue.

use super::{Pairs, TimeAccounts, means};
use crate::analysis::own_time::LEAST_NEIGHBOURS;
use crate::analysis::{Cell, meanings};
use crate::observe::counter::{Cause, Counter, Owner};
use crate::observe::trial_counters::{CPU_PRESSURE, OTHER_TASKS_CPU, THROTTLING, TIME_OFF_CPU};
use crate::plan::Scope;
use crate::units::Unit;
use crate::worker::{self, LANES};

/// A device's reads are the work's if it asked for this share of their bytes. A journal adds much to its writes.
const LEAST_OF_READS: f64 = 0.5;
const LEAST_OF_WRITES: f64 = 0.15;
/// Below this share, the work has nothing to do with a device's traffic.
const TRACE: f64 = 0.01;
/// Another of the machine's counters is the work's if it runs this many times as fast on the slower side.
const LEAST_RISE: f64 = 2.0;
/// Neighbours may always keep the work waiting for this many times its CPU time.
const LEAST_RIVALS: f64 = 4.0;

pub(super) struct Neighbours<'a> {
    cell: &'a Cell<'a>,
    sides: [usize; 2],
    accounts: &'a TimeAccounts<'a>,
    /// Whether other programs use the CPUs whichever variant runs.
    are_busy: bool,
}

impl<'a> Neighbours<'a> {
    pub(super) fn of(cell: &'a Cell<'a>, sides: [usize; 2], accounts: &'a TimeAccounts<'a>) -> Self {
        // Trials that take turns have no counters of the machine, but their rounds have its noise.
        let rates = cell.per_second(sides, &OTHER_TASKS_CPU.name());
        let used =
            if rates[0].is_empty() { cell.neighbours() } else { means(&rates).into_iter().fold(f64::MAX, f64::min) };
        Self { cell, sides, accounts, are_busy: used >= LEAST_NEIGHBOURS }
    }

    /// The part of a counter's `pairs` that the work accounts for, if it accounts for any.
    pub(super) fn without(&self, name: &str, counter: &Counter, pairs: &Pairs) -> Option<Pairs> {
        let own_of = |cause, least: f64| {
            let share = self.share_of_device(cause);
            share >= least || share >= TRACE && self.rises(name)
        };
        let is_own = match (counter.cause, counter.owner) {
            _ if TIME_OFF_CPU.is_named(name) => return Some(self.asleep()),
            (Cause::RunQueue, _) if self.are_busy && !THROTTLING.is_named(name) => {
                self.may_queue_itself() && self.rises(name)
            }
            (_, Owner::Work | Owner::Server) => true,
            (Cause::StorageReads, _) => own_of(Cause::StorageReads, LEAST_OF_READS),
            (Cause::StorageWrites | Cause::Flushes, _) => own_of(Cause::StorageWrites, LEAST_OF_WRITES),
            (Cause::IoWait, _) => own_of(Cause::StorageReads, f64::MAX) || own_of(Cause::StorageWrites, f64::MAX),
            _ => self.rises(name),
        };
        is_own.then(|| pairs.clone())
    }

    /// Neighbours add the same to a counter in each second of both sides.
    fn rises(&self, name: &str) -> bool {
        let rates = means(&self.cell.per_second(self.sides, name));
        let slower = self.accounts.slower();
        rates[slower] >= rates[1 - slower] * LEAST_RISE
    }

    /// How much of the bytes that the device read or wrote on the slower side were the work's or its server's.
    fn share_of_device(&self, direction: Cause) -> f64 {
        let mut own = 0.0;
        let mut all = 0.0;
        for (name, pairs) in &self.accounts.per_work {
            let Counter { unit, cause, owner, .. } = meanings::of(name).counter;
            if unit == Unit::Bytes && cause == direction {
                *if owner == Owner::Machine { &mut all } else { &mut own } += means(pairs)[self.accounts.slower()];
            }
        }
        if all > 0.0 { own / all } else { f64::from(direction == Cause::StorageWrites) }
    }

    /// Whether the variants differ in a key that could make one wait longer for a CPU.
    fn may_queue_itself(&self) -> bool {
        let catalogue = worker::catalogue();
        let point = self.cell.point();
        let [one, other] = self.sides.map(|variant| &point.keys[variant]);
        let mut differing = one.iter().chain(other.iter()).filter(|(name, _)| one.named(name) != other.named(name));
        differing.any(|(name, _)| {
            use Scope::*;
            let scope = catalogue.meaning(&point.workload, name).scope;
            matches!(scope, Placement | Cgroup | System | Hook | Host | Boot | Reboot | Guest)
        })
    }

    /// The time off the CPU for a unit of work, without the waits for one. Where those are not known, the slower side is
    /// given the most that neighbours could have caused.
    fn asleep(&self) -> Pairs {
        let cell = self.cell;
        // The faster side shows how long the machine can keep a second of work waiting.
        let per_cpu = |variant, round| Some(cell.declared(variant, &TIME_OFF_CPU, round)? / cell.cpu(variant, round)?);
        let rivals = (means(&cell.paired(self.sides, per_cpu))[1 - self.accounts.slower()] * 2.0).max(LEAST_RIVALS);
        cell.paired(self.sides, |variant, round| {
            let value = |counter| cell.declared(variant, counter, round);
            let off = value(&TIME_OFF_CPU)?;
            let most = || Some(value(&OTHER_TASKS_CPU)?.min(value(&CPU_PRESSURE).unwrap_or(f64::MAX)) * value(&LANES)?);
            let queued = match cell.queued(variant, round) {
                _ if !self.are_busy => 0.0,
                Some(queued) => queued,
                None if variant == self.sides[self.accounts.slower()] => {
                    most().unwrap_or(off).min(cell.cpu(variant, round).map_or(off, |cpu| cpu * rivals))
                }
                None => 0.0,
            };
            Some((off - queued).max(0.0) / cell.work(variant, round)?)
        })
    }
}

//! What a trial's counter means. Whoever produces a counter declares it, and writes it through that declaration.
//!
//! A results file keeps counters by name, and the analysis finds each name in the [`CounterCatalogue`].

use std::borrow::Cow;

use crate::record::Counters;
use crate::units::Unit;

/// Whose activity a counter counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Owner {
    /// The trial's own processes, and the commands that they run.
    Work,
    Server,
    /// Everything on the machine, the trial's neighbours included.
    Machine,
}

/// How much time one more of a counter can cost.
#[derive(Clone, Copy, Debug)]
pub enum Cost {
    /// The counter is the work's own time, which can fill every second on both sides and still be the answer.
    OwnTime,
    /// The counter is time that may well be spent whatever the work does.
    Time,
    /// Together the events took as long as this other counter says.
    TimedBy(&'static Counter),
    /// Each event takes at most about this many seconds, on common hardware.
    Each(f64),
    /// Each event may take as long as the work's own speed allows.
    Any,
    /// The counter is shown, and explains nothing by itself.
    Nothing,
}

/// The cause of a slowdown that a counter is a sign of. Each cause gives at most one clue.
///
/// Reports list counters in this order, in which the particular come before the general.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Flushes,
    /// A server's misses in its own cache of pages.
    ServerCache,
    Syncs,
    Locks,
    RowsScanned,
    Spills,
    PagesWritten,
    OtherServerWork,
    Calls,
    StorageReads,
    StorageWrites,
    PageFaults,
    RunQueue,
    MemoryPressure,
    Steal,
    Sleeps,
    Migrations,
    Network,
    Interrupts,
    Hardware,
    IoWait,
    UserTime,
    SystemTime,
    CpuTime,
    TimeOffCpu,
    None,
}

impl Cause {
    /// Parts of the names of settings that often have this effect.
    pub fn words(self) -> &'static [&'static str] {
        match self {
            Self::Flushes | Self::Syncs => &["sync", "flush", "barrier", "commit", "journal", "write_cache"],
            Self::ServerCache | Self::StorageReads => &["buffer", "cache", "read_ahead", "direct", "memory"],
            Self::Locks | Self::Sleeps => &["lock", "isolation", "concurrency", "spin", "thread", "delay"],
            Self::RowsScanned => &["optimizer", "enable_", "cost", "index"],
            Self::Spills => &["work_mem", "tmp", "temp", "sort"],
            Self::PagesWritten | Self::StorageWrites => &["log", "wal", "dirty", "doublewrite", "checkpoint", "atime"],
            Self::PageFaults | Self::MemoryPressure => &["huge", "malloc", "preload", "memory", "swap"],
            Self::RunQueue | Self::Migrations => &["cpu", "sched", "numa", "thread"],
            Self::Network => &["net.", "tcp"],
            _ => &[],
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Counter {
    prefix: &'static str,
    base_name: &'static str,
    pub unit: Unit,
    pub owner: Owner,
    /// A level, such as memory, is neither subtracted nor divided by the work done.
    pub is_level: bool,
    pub cost: Cost,
    pub cause: Cause,
    /// The counter accounts for no more than the largest change among these.
    pub part_of: &'static [Counter],
    /// The counter only sums up these causes, and gives way to a clue from any of them.
    pub sums_up: &'static [Cause],
}

impl Counter {
    pub const fn count(name: &'static str, owner: Owner, cause: Cause, cost: Cost) -> Self {
        Self {
            prefix: "",
            base_name: name,
            unit: Unit::Plain,
            owner,
            is_level: false,
            cost,
            cause,
            part_of: &[],
            sums_up: &[],
        }
    }

    pub const fn time(name: &'static str, owner: Owner, cause: Cause, cost: Cost) -> Self {
        Self { unit: Unit::Seconds, ..Self::count(name, owner, cause, cost) }
    }

    pub const fn bytes(name: &'static str, owner: Owner, cause: Cause, cost: Cost) -> Self {
        Self { unit: Unit::Bytes, ..Self::count(name, owner, cause, cost) }
    }

    pub const fn level(self) -> Self {
        Self { is_level: true, ..self }
    }

    pub const fn part_of(self, wholes: &'static [Counter]) -> Self {
        Self { part_of: wholes, ..self }
    }

    pub const fn sums_up(self, causes: &'static [Cause]) -> Self {
        Self { sums_up: causes, ..self }
    }

    /// The same counter, of a server's processes in place of the work's.
    pub const fn of_server(self) -> Self {
        Self { prefix: "server ", owner: Owner::Server, ..self }
    }

    /// The same counter, of a command that is only the load on a server.
    pub const fn of_client(self) -> Self {
        Self { prefix: "client ", ..self }
    }

    /// The name under which the counter is saved.
    pub fn name(&self) -> Cow<'static, str> {
        if self.prefix.is_empty() { self.base_name.into() } else { [self.prefix, self.base_name].concat().into() }
    }

    pub fn is_named(&self, name: &str) -> bool {
        name.strip_prefix(self.prefix) == Some(self.base_name)
    }

    pub fn get(&self, counters: &Counters) -> Option<f64> {
        counters.get(self.name().as_ref()).copied()
    }

    pub fn set(&self, counters: &mut Counters, value: f64) {
        counters.insert(self.name().into(), value);
    }

    pub fn take(&self, counters: &mut Counters) -> Option<f64> {
        counters.remove(self.name().as_ref())
    }
}

/// Declares a constant for each counter, and lists them all in `DECLARED` so that none can be left out.
macro_rules! declare_counters {
    ($($(#[$doc:meta])* $visibility:vis $name:ident = $counter:expr;)*) => {
        $($(#[$doc])* $visibility const $name: Counter = $counter;)*
        const DECLARED: &[Counter] = &[$($name),*];
    };
}
pub(crate) use declare_counters;

/// Counters that another program names, such as a server's status.
///
/// There are hundreds, so those that stood still in a trial are not saved. Reports show them without the prefix.
pub struct CounterFamily {
    pub prefix: &'static str,
    /// The members whose meanings are known, under the program's own names for them.
    pub known: &'static [Counter],
    /// Gives the meaning of any other member, from the program's name for it.
    pub other: fn(&str) -> Counter,
}

impl CounterFamily {
    pub fn set(&self, counters: &mut Counters, member: &str, value: f64) {
        counters.insert([self.prefix, member].concat(), value);
    }

    /// The program's own name for a saved counter, if that is one of this family.
    pub fn member<'a>(&self, name: &'a str) -> Option<&'a str> {
        name.strip_prefix(self.prefix)
    }
}

/// Every counter that a worker can save.
pub struct CounterCatalogue {
    /// Of the counters of one cause, the first here is preferred as a clue.
    pub counters: Vec<Counter>,
    pub families: Vec<&'static CounterFamily>,
}

impl CounterCatalogue {
    pub fn family(&self, name: &str) -> Option<&'static CounterFamily> {
        self.families.iter().copied().find(|family| family.member(name).is_some())
    }

    /// The declaration of a saved counter, and its place among those declared with it. A server's counter shares the
    /// place of the work's.
    pub fn find(&self, name: &str) -> Option<(Counter, usize)> {
        let (declared, name) = match self.family(name) {
            Some(family) => (family.known, family.member(name)?),
            None => (&self.counters[..], name),
        };
        let counter = *declared.iter().find(|counter| counter.is_named(name))?;
        Some((counter, declared.iter().position(|other| other.base_name == counter.base_name)?))
    }
}

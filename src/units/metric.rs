//! What a measured value means. Its producer declares that here, so that no reader has to guess it from a name.

use std::collections::BTreeSet;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};

const MIB: f64 = 1_048_576.0;
const WHOLE_RUN: &str = " (whole run)";

/// The base unit of a metric or a counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unit {
    Seconds,
    PerSecond,
    BytesPerSecond,
    Bytes,
    /// A score, a count, or a value whose unit is not known.
    Plain,
    /// A unit that abperf shows but cannot scale, such as `allocs/op`. Make one with [`Unit::from_symbol`].
    Other(&'static str),
}

impl Unit {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Seconds => "s",
            Self::PerSecond => "1/s",
            Self::BytesPerSecond => "B/s",
            Self::Bytes => "B",
            Self::Plain => "",
            Self::Other(symbol) => symbol,
        }
    }

    pub fn from_symbol(symbol: &str) -> Self {
        let known = [Self::Seconds, Self::PerSecond, Self::BytesPerSecond, Self::Bytes, Self::Plain];
        known.into_iter().find(|unit| unit.symbol() == symbol).unwrap_or_else(|| Self::Other(intern(symbol)))
    }
}

/// Keeps one copy of each symbol until the process ends, so that a unit can be copied and be part of a constant.
fn intern(symbol: &str) -> &'static str {
    static SYMBOLS: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut symbols = SYMBOLS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = symbols.get(symbol) {
        return known;
    }
    let kept = symbol.to_owned().leak();
    symbols.insert(kept);
    kept
}

impl Serialize for Unit {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.symbol())
    }
}

impl<'de> Deserialize<'de> for Unit {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::from_symbol(&String::deserialize(deserializer)?))
    }
}

/// Which way a metric moves when the system improves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Higher,
    Lower,
}

/// The piece of work that a metric measures. Counters are shown for each such piece.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnitOfWork {
    /// The word for one piece, as in "page faults per query".
    pub noun: String,
    pub basis: Basis,
}

/// How a metric's value relates to its unit of work.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Basis {
    /// The value is an amount each second, and `size` of that amount make one unit of work.
    Rate { size: f64 },
    /// The value is the time of one unit, and each operation that the trial counted is one unit.
    Duration,
    /// The value is the time of one unit as the program measured it, and the program spent its run on such units.
    SelfTimed,
    /// The value is the latency of one unit. Units arrive at a fixed rate, which is the trial's [`Role::EventRate`].
    Paced,
}

/// The part that a metric plays, for the code that needs one particular value of a trial.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Role {
    /// All operations or all bytes each second. The unit says as much as the name does.
    Throughput,
    /// The events, or transactions, that were done each second.
    EventRate,
    WallTime,
    /// Wall time without the waits for a CPU that other programs caused.
    OwnTime,
    CpuTime,
    /// The time that it took to make a trial's writes durable.
    FinalSync,
    /// The percentage of its CPUs that a server kept busy.
    ServerShare,
    /// One if a trial's client was saturated while its server had room, and otherwise zero.
    ClientLimit,
    /// An amount for each operation. An observer's is zero in a trial that does not report it.
    PerOperation,
    /// A number that the user's own pattern takes from a command's output. Its unit is whatever the command prints.
    Matched,
    /// A statistic of the latency of one kind of operation, or of all kinds if `operation` is empty.
    Latency {
        operation: String,
        statistic: Statistic,
    },
}

/// One number that describes many latencies.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Statistic {
    Mean,
    /// A percentile, from 0 to 100.
    Percentile(f64),
    Max,
}

impl Statistic {
    /// Tools give many statistics of one latency, and a table of them all would bury the other metrics.
    pub fn is_minor(self) -> bool {
        match self {
            Self::Mean => false,
            Self::Percentile(percent) => [50.0, 90.0, 99.9, 99.99].contains(&percent),
            Self::Max => true,
        }
    }
}

impl fmt::Display for Statistic {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Mean => formatter.write_str("mean"),
            Self::Percentile(percent) => write!(formatter, "p{percent}"),
            Self::Max => formatter.write_str("max"),
        }
    }
}

/// What a measured value is.
///
/// Two metrics are equal if they have the same name, unit and direction. The other fields only describe a metric, so
/// values still form one series when two tools, or two versions of abperf, describe them differently.
///
/// The describing fields have defaults because `resume` reads private records that were written without them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Metric {
    pub name: String,
    pub unit: Unit,
    pub better: Direction,
    /// Absent for a metric that measures no amount of work, such as a score.
    #[serde(default)]
    pub work: Option<UnitOfWork>,
    /// Whether the same work always gives the same value, as it does for a count of allocations.
    #[serde(default)]
    pub is_exact: bool,
    #[serde(default)]
    pub role: Option<Role>,
    /// The name of the metric that covers all the work, if this one covers only a part, such as the reads.
    #[serde(default)]
    pub part_of: Option<String>,
    /// Whether the metric is left out of a report's tables, unless it decides the verdict. The JSON still has it.
    #[serde(default)]
    pub is_minor: bool,
}

impl PartialEq for Metric {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Metric {}

impl Hash for Metric {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

/// The metrics that several workloads and tools share.
impl Metric {
    pub fn operations() -> Self {
        Self::rate("operations/s").with_role(Role::Throughput)
    }

    pub fn bandwidth() -> Self {
        Self::byte_rate("bytes/s").with_role(Role::Throughput)
    }

    pub fn queries() -> Self {
        Self::rate_of("queries/s", "query")
    }

    pub fn requests() -> Self {
        Self::rate_of("requests/s", "request")
    }

    pub fn events() -> Self {
        Self::rate("events/s").with_role(Role::EventRate)
    }

    pub fn server_share() -> Self {
        Self::cost("server CPU %").with_role(Role::ServerShare)
    }

    /// A server's RSS, peak RSS and VSZ. Addresses that are only reserved cost nothing, so the last is minor.
    pub fn server_memory() -> [Self; 3] {
        [
            Self::bytes("server RSS"),
            Self::bytes("server peak RSS"),
            Self { is_minor: true, ..Self::bytes("server VSZ") },
        ]
    }

    pub fn score() -> Self {
        Self::new("score", Unit::Plain, Direction::Higher)
    }

    pub fn wall_time() -> Self {
        Self::time("wall time").with_role(Role::WallTime).with_work("run", Basis::Duration)
    }

    pub fn own_time() -> Self {
        Self { is_minor: true, ..Self::time("own time").with_role(Role::OwnTime).with_work("run", Basis::Duration) }
    }

    /// What a benchmark harness reports for one iteration.
    pub fn time_per_operation() -> Self {
        Self::time("time per operation").with_work("operation", Basis::SelfTimed)
    }

    pub fn cpu_time() -> Self {
        Self::time("CPU time").with_role(Role::CpuTime)
    }

    pub fn final_sync() -> Self {
        Self::time("final sync").with_role(Role::FinalSync)
    }

    /// The lowest rate of any second, in the unit of a timeline's rate.
    pub fn worst_second(unit: Unit) -> Self {
        Self::new("worst second", unit, Direction::Higher)
    }

    pub fn longest_stall() -> Self {
        Self::time("longest stall")
    }

    /// A statistic of the latency of one kind of operation.
    pub fn latency(operation: &str, statistic: Statistic) -> Self {
        Self::overall_latency(statistic)
            .for_part(operation)
            .with_role(Role::Latency { operation: operation.into(), statistic })
    }

    /// A statistic of the latency of all kinds of operation together, as another tool reports it.
    pub fn overall_latency(statistic: Statistic) -> Self {
        let role = Role::Latency { operation: String::new(), statistic };
        Self { is_minor: statistic.is_minor(), ..Self::time(&format!("latency {statistic}")).with_role(role) }
    }

    pub fn mean_latency() -> Self {
        Self::overall_latency(Statistic::Mean)
    }

    /// The metric that decides a cell. A fixed rate cannot move, so the latency decides if any variant has one.
    pub fn primary(rate: Self, latency: Self, paced: impl IntoIterator<Item = bool>) -> Self {
        if paced.into_iter().any(|is_paced| is_paced) { latency } else { rate }
    }
}

/// The parts from which a producer declares a metric of its own.
impl Metric {
    /// A rate's unit of work starts as an operation or a MiB. Other metrics start with none.
    pub fn new(name: &str, unit: Unit, better: Direction) -> Self {
        let name = name.to_owned();
        let bare = Self { name, unit, better, work: None, is_exact: false, role: None, part_of: None, is_minor: false };
        match unit {
            Unit::PerSecond => bare.with_work("operation", Basis::Rate { size: 1.0 }),
            Unit::BytesPerSecond => bare.with_work("MiB", Basis::Rate { size: MIB }),
            _ => bare,
        }
    }

    pub fn rate(name: &str) -> Self {
        Self::new(name, Unit::PerSecond, Direction::Higher)
    }

    /// A rate of something that has a better word than "operation".
    pub fn rate_of(name: &str, noun: &str) -> Self {
        Self::rate(name).with_work(noun, Basis::Rate { size: 1.0 })
    }

    pub fn byte_rate(name: &str) -> Self {
        Self::new(name, Unit::BytesPerSecond, Direction::Higher)
    }

    /// A number of which less is better.
    pub fn cost(name: &str) -> Self {
        Self::new(name, Unit::Plain, Direction::Lower)
    }

    pub fn time(name: &str) -> Self {
        Self::new(name, Unit::Seconds, Direction::Lower)
    }

    pub fn bytes(name: &str) -> Self {
        Self::new(name, Unit::Bytes, Direction::Lower)
    }

    pub fn with_work(self, noun: &str, basis: Basis) -> Self {
        Self { work: Some(UnitOfWork { noun: noun.into(), basis }), ..self }
    }

    pub fn with_role(self, role: Role) -> Self {
        Self { role: Some(role), ..self }
    }

    /// The same quantity for one part of the work, such as `read`. A part does not play the role of the whole.
    pub fn for_part(self, part: &str) -> Self {
        Self { name: format!("{part} {}", self.name), part_of: Some(self.name), role: None, ..self }
    }

    /// The same quantity in the first moments of a load, before any deferred work has come due.
    pub fn in_burst(self) -> Self {
        Self { name: format!("burst {}", self.name), role: None, ..self }
    }

    /// The same quantity for a command's whole run, where it could be mistaken for that of one of the run's results.
    pub fn of_whole_run(self) -> Self {
        Self { name: format!("{}{WHOLE_RUN}", self.name), role: None, ..self }
    }

    /// The same quantity, divided by the number of operations.
    pub fn per_operation(self) -> Self {
        Self { name: format!("{} per operation", self.name), ..self }.with_role(Role::PerOperation)
    }
}

impl Metric {
    pub fn has_role(&self, role: &Role) -> bool {
        self.role.as_ref() == Some(role)
    }

    /// Checks that a printed number is in the unit that it had before. A rate may be printed without one.
    pub fn check_unit(&self, earlier: &Self) -> anyhow::Result<()> {
        let units = [self.unit, earlier.unit];
        let [now, then] = units
            .map(|unit| if unit == Unit::Plain { "no unit".into() } else { format!("the unit {}", unit.symbol()) });
        anyhow::ensure!(
            self.unit == earlier.unit || units.iter().all(|unit| matches!(unit, Unit::Plain | Unit::PerSecond)),
            "{} has {now} here and {then} in another run, and the two cannot be compared",
            self.name
        );
        Ok(())
    }

    pub fn is_of_whole_run(&self) -> bool {
        self.name.ends_with(WHOLE_RUN)
    }

    pub fn is_part_of(&self, whole: &Self) -> bool {
        self.part_of.as_ref() == Some(&whole.name)
    }

    fn identity(&self) -> (&str, Unit, Direction) {
        (&self.name, self.unit, self.better)
    }
}

impl UnitOfWork {
    /// The seconds that one unit of work takes, given a value of its metric.
    pub fn seconds(&self, value: f64) -> f64 {
        match self.basis {
            Basis::Rate { size } => size / value,
            Basis::Duration | Basis::SelfTimed | Basis::Paced => value,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn a_description_does_not_split_a_series() {
        let same = [Metric::queries(), Metric::rate("queries/s"), Metric { is_minor: true, ..Metric::queries() }];
        assert_eq!(HashSet::from(same).len(), 1);
        assert_ne!(Metric::queries(), Metric { better: Direction::Lower, ..Metric::queries() });
        assert_ne!(Metric::cost("size"), Metric::new("size", Unit::from_symbol("pages"), Direction::Lower));
    }

    #[test]
    fn any_unit_reaches_another_process() {
        for symbol in ["s", "1/s", "B/s", "B", "", "allocs/op"] {
            let sent = postcard::to_stdvec(&Unit::from_symbol(symbol)).unwrap();
            assert_eq!(postcard::from_bytes::<Unit>(&sent).unwrap().symbol(), symbol);
        }
        assert_eq!(Unit::from_symbol("B"), Unit::Bytes);
    }
}

//! The columns of each kind of row.

use crate::observe::Row;
use crate::report::number::{MISSING, quantity};
use crate::report::printable;
use crate::units::Unit;

const KIB: f64 = 1024.0;

#[derive(Clone, Copy)]
pub enum Show {
    Text,
    /// Divided by this, with so many decimals.
    Number(f64, usize),
    /// Likewise, for each second.
    Rate(f64, usize),
    Time,
    /// CPU time to four digits: in seconds, as a percentage of the machine, or of one CPU.
    Seconds,
    OfMachine,
    OfCpu,
}

pub struct Column {
    pub title: &'static str,
    /// A field, or a field of one, as in `latency/mean`.
    key: &'static str,
    pub width: usize,
    pub shown: Show,
}

const fn column(title: &'static str, key: &'static str, width: usize, shown: Show) -> Column {
    Column { title, key, width, shown }
}

const fn text(title: &'static str, key: &'static str) -> Column {
    column(title, key, 0, Show::Text)
}

const fn count(title: &'static str, key: &'static str, width: usize) -> Column {
    column(title, key, width, Show::Number(1.0, 0))
}

const fn rate(title: &'static str, key: &'static str) -> Column {
    column(title, key, 7, Show::Rate(1.0, 0))
}

const fn kib_rate(title: &'static str, key: &'static str) -> Column {
    column(title, key, 7, Show::Rate(KIB, 0))
}

const fn kib(title: &'static str, key: &'static str, width: usize) -> Column {
    column(title, key, width, Show::Number(KIB, 0))
}

const fn percent(title: &'static str, key: &'static str) -> Column {
    column(title, key, 3, Show::Number(0.01, 0))
}

const fn milliseconds(title: &'static str, key: &'static str) -> Column {
    column(title, key, 6, Show::Number(1e-3, 2))
}

const fn time(title: &'static str, key: &'static str) -> Column {
    column(title, key, 8, Show::Time)
}

const fn process(titles: [&'static str; 4], shown: Show) -> [Column; 9] {
    [
        count("UID", "uid", 5),
        count("PID", "pid", 7),
        column(titles[0], "user", 8, shown),
        column(titles[1], "system", 8, shown),
        column(titles[2], "cpu", 8, shown),
        column(titles[3], "run_queue_wait", 8, shown),
        kib("RSS KB", "rss", 9),
        kib("VSZ KB", "vsz", 10),
        text("COMMAND", "command"),
    ]
}

static PROCESS: [Column; 9] = process(["%USR", "%SYS", "%CPU", "%WAIT"], Show::OfMachine);
static PROCESS_IN_SECONDS: [Column; 9] = process(["USR", "SYS", "CPU", "WAIT"], Show::Seconds);
static VM: &[Column] = &[
    count("r", "running", 2),
    count("b", "blocked", 2),
    kib("swpd", "swapped", 5),
    kib("free", "free", 9),
    kib("buff", "buffers", 7),
    kib("cache", "cache", 9),
    column("si", "swap_in_bytes", 4, Show::Rate(KIB, 0)),
    column("so", "swap_out_bytes", 4, Show::Rate(KIB, 0)),
    kib_rate("bi", "read_bytes"),
    kib_rate("bo", "write_bytes"),
    rate("in", "interrupts"),
    rate("cs", "context_switches"),
    percent("us", "user"),
    percent("sy", "system"),
    percent("id", "idle"),
    percent("wa", "iowait"),
    percent("st", "steal"),
    percent("pcpu", "cpu_pressure"),
    percent("pio", "io_pressure"),
    percent("pmem", "memory_pressure"),
];
static DISK: &[Column] = &[
    text("device", "device"),
    rate("r/s", "reads"),
    kib_rate("rKB/s", "read_bytes"),
    column("rrqm/s", "read_merges", 0, Show::Rate(1.0, 0)),
    milliseconds("r_await", "read_wait"),
    column("rareq-sz", "read_size", 0, Show::Number(KIB, 1)),
    rate("w/s", "writes"),
    kib_rate("wKB/s", "write_bytes"),
    column("wrqm/s", "write_merges", 0, Show::Rate(1.0, 0)),
    milliseconds("w_await", "write_wait"),
    column("wareq-sz", "write_size", 0, Show::Number(KIB, 1)),
    column("d/s", "discards", 5, Show::Rate(1.0, 0)),
    kib_rate("dKB/s", "discard_bytes"),
    milliseconds("d_await", "discard_wait"),
    column("f/s", "flushes", 5, Show::Rate(1.0, 0)),
    milliseconds("f_await", "flush_wait"),
    column("aqu-sz", "depth", 0, Show::Number(1.0, 2)),
    column("%util", "utilisation", 0, Show::Number(0.01, 1)),
];
static REQUESTS: &[Column] = &[
    text("device", "device"),
    text("operation", "operation"),
    rate("per s", "requests"),
    kib_rate("KB/s", "bytes"),
    column("size KB", "size/mean", 0, Show::Number(KIB, 1)),
    column("depth", "depth/mean", 6, Show::Number(1.0, 1)),
    time("mean", "latency/mean"),
    time("p50", "latency/p50"),
    time("p99", "latency/p99"),
    time("max", "latency/max"),
];
static FILESYSTEM: &[Column] = &[
    text("where", "where"),
    text("", "pattern"),
    column("rd/s", "reads", 9, Show::Rate(1.0, 1)),
    column("wr/s", "writes", 9, Show::Rate(1.0, 1)),
    column("rdKB/s", "read_bytes", 9, Show::Rate(KIB, 0)),
    column("wrKB/s", "write_bytes", 9, Show::Rate(KIB, 0)),
    text(" calls", "call"),
    column("per s", "calls", 8, Show::Rate(1.0, 1)),
];
static SOURCE: &[Column] = &[
    text("source", "source"),
    text("type", "type"),
    count("CPU", "cpu", 0),
    rate("per s", "interrupts"),
    column("% of CPU", "taken", 0, Show::OfCpu),
];
static VICTIM: &[Column] = &[
    count("PID", "pid", 7),
    column("COMMAND", "command", 15, Show::Text),
    time("CPU", "cpu"),
    time("wait", "run_queue_wait"),
    time("hard", "hard"),
    time("soft", "soft"),
    text("most from", "sources/0/source"),
];
static QUERIES: &[Column] = &[
    text("queries", "group"),
    count("count", "queries", 8),
    rate("per s", "queries"),
    time("mean", "latency/mean"),
    time("p50", "latency/p50"),
    time("p99", "latency/p99"),
    time("max", "latency/max"),
];
static PREEMPTOR: &[Column] = &[
    count("PID", "pid", 7),
    text("pre-empted by", "command"),
    count("times", "preemptions", 7),
    time("waited", "taken"),
];

/// Empty for a row that is not shown in a table.
pub fn of(row: &Row, in_seconds: bool) -> &'static [Column] {
    match row["kind"].as_str().unwrap_or_default() {
        "process" | "command" if in_seconds => &PROCESS_IN_SECONDS,
        "process" | "command" => &PROCESS,
        "vm" => VM,
        "disk" => DISK,
        "requests" => REQUESTS,
        "filesystem" => FILESYSTEM,
        "source" => SOURCE,
        "victim" => VICTIM,
        "queries" => QUERIES,
        "preemptor" => PREEMPTOR,
        _ => &[],
    }
}

fn four_digits(value: f64) -> String {
    let decimals = if value > 0.0 { 3.0 - (value * 1.00005).log10().floor() } else { 3.0 };
    format!("{value:.*}", decimals.clamp(0.0, 9.0) as usize)
}

impl Column {
    pub fn show(&self, row: &Row, seconds: f64) -> String {
        let field = self
            .key
            .split('/')
            .fold(row, |inside, key| key.parse::<usize>().map_or_else(|_| &inside[key], |index| &inside[index]));
        let Some(value) = field.as_f64() else { return field.as_str().map_or(MISSING.into(), printable) };
        match self.shown {
            Show::Text => value.to_string(),
            Show::Number(unit, decimals) => format!("{:.decimals$}", value / unit),
            Show::Rate(unit, decimals) => format!("{:.decimals$}", value / unit / seconds),
            Show::Time => quantity(Some(value), Unit::Seconds),
            Show::Seconds => four_digits(value),
            Show::OfMachine => four_digits(value / seconds / row["cpus"].as_f64().unwrap_or(1.0) * 100.0),
            Show::OfCpu => format!("{:.3}", value / seconds * 100.0),
        }
    }
}

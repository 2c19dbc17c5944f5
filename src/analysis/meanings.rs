//! What each counter is, and how much time one more of it can cost.

use Cost::*;

use crate::units::Unit;

#[derive(Clone, Copy, PartialEq)]
pub enum Cost {
    /// Time that the work itself takes, which can fill every second on both sides and still be the answer.
    Own,
    /// Time that may well be spent whatever the work does.
    Time,
    /// As long as another counter says that they took.
    TimedBy(&'static str),
    /// At most about this many seconds each, on common hardware.
    Each(f64),
    /// As much as the work's own speed allows.
    Any,
    /// It is shown, and explains nothing by itself.
    Nothing,
}

#[derive(Clone, Copy)]
pub struct Meaning {
    /// Of a family, only one is a clue: the first here that accounts for nearly as much as any.
    pub family: &'static str,
    pub unit: Unit,
    pub cost: Cost,
    /// It accounts for no more than the largest change among these.
    pub within: &'static [&'static str],
    /// It only sums up these families, and gives way to a clue from any of them.
    pub sums_up: &'static [&'static str],
}

const fn count(family: &'static str, cost: Cost, within: &'static [&'static str]) -> Meaning {
    Meaning { family, unit: Unit::Plain, cost, within, sums_up: &[] }
}

const fn time(family: &'static str, cost: Cost) -> Meaning {
    Meaning { unit: Unit::Seconds, ..count(family, cost, &[]) }
}

const fn bytes(family: &'static str, cost: Cost) -> Meaning {
    Meaning { unit: Unit::Bytes, ..count(family, cost, &[]) }
}

const CPU: &[&str] = &["CPU", "server CPU"];
const QUEUED: &[&str] = &["run-queue wait", "server run-queue wait", "CPU pressure"];
const WAITS: &[&str] = &["flushes", "reads", "writes", "I/O", "queue", "memory", "steal", "locks", "syncs"];

/// The particular come before the general. A server's have the meanings of the workload's.
const ALL: &[(&[&str], Meaning)] = &[
    (&["flushes"], count("flushes", TimedBy("flush time"), &[])),
    (&["flush time"], time("flushes", Own)),
    (
        &["db.Innodb_buffer_pool_reads", "db.rocksdb_block_cache_miss", "db.blks_read"],
        count("cache", Each(200e-6), &[]),
    ),
    (
        &["db.Innodb_data_fsyncs", "db.Innodb_os_log_fsyncs", "db.rocksdb_wal_synced", "db.wal_sync"],
        count("syncs", Each(1e-3), &[]),
    ),
    (&["db.Innodb_row_lock_waits", "db.Table_locks_waited", "db.deadlocks"], count("locks", Each(1e-3), &[])),
    (&["db.Handler_read_rnd_next", "db.Handler_read_next", "db.tup_returned"], count("rows", Each(1e-6), CPU)),
    (&["db.Created_tmp_disk_tables", "db.Sort_merge_passes", "db.temp_files"], count("spills", Each(500e-6), &[])),
    (&["db.Innodb_dblwr_pages_written", "db.Innodb_pages_written", "db.wal_fpi"], count("pages", Each(100e-6), &[])),
    (&["db.Qcache_hits", "db.Com_stmt_reprepare", "db.Opened_tables"], count("status", Each(20e-6), &[])),
    (&["operations"], count("calls", Any, &[])),
    (&["read calls", "write calls"], count("calls", Each(2e-6), CPU)),
    (&["device reads", "device bytes read"], count("reads", TimedBy("device read time"), &[])),
    (&["major page faults"], count("reads", Each(200e-6), &[])),
    (&["bytes read from storage"], bytes("reads", Each(10e-9))),
    (&["device read time"], time("reads", Own)),
    (&["device writes", "device bytes written"], count("writes", TimedBy("device write time"), &[])),
    (&["bytes written to storage"], bytes("writes", Each(1e-9))),
    (&["device write time"], time("writes", Own)),
    (&["minor page faults"], count("faults", Each(4e-6), CPU)),
    (&["cgroup throttling"], time("queue", Time)),
    (&["run-queue wait"], time("queue", Time)),
    (&["other tasks' CPU"], Meaning { within: QUEUED, ..time("queue", Time) }),
    (&["CPU pressure"], time("queue", Time)),
    (&["involuntary context switches"], count("queue", Each(10e-6), &[])),
    (&["memory pressure"], time("memory", Time)),
    (&["steal"], time("steal", Time)),
    (&["voluntary context switches"], Meaning { sums_up: WAITS, ..count("sleeps", Each(10e-6), &[]) }),
    (&["migrations"], count("migrations", Each(20e-6), CPU)),
    (&["network packets"], count("network", Each(5e-6), &[])),
    (&["network bytes"], bytes("network", Each(1e-9))),
    (
        &["interrupts"],
        Meaning {
            sums_up: &["flushes", "reads", "writes", "I/O", "network", "sleeps", "queue"],
            ..count("interrupts", Each(2e-6), &[])
        },
    ),
    (&["cache misses"], count("hardware", Each(80e-9), CPU)),
    (&["branch misses"], count("hardware", Each(6e-9), CPU)),
    (&["instructions"], count("hardware", Each(1e-9), CPU)),
    (&["I/O wait", "I/O pressure"], time("I/O", Time)),
    (&["user CPU"], time("user", Own)),
    (&["system CPU"], time("system", Own)),
    (&["CPU"], Meaning { sums_up: &["user", "system"], ..time("CPU", Own) }),
    (&["time off the CPU"], Meaning { sums_up: WAITS, ..time("asleep", Own) }),
    (&["peak memory"], bytes("level", Nothing)),
];

/// A counter's place in the order, and its meaning.
pub fn of(counter: &str) -> (usize, Meaning) {
    let name = counter.strip_prefix("server ").unwrap_or(counter);
    let each = ALL.iter().flat_map(|(names, meaning)| names.iter().map(move |own| (*own, *meaning)));
    match each.enumerate().find(|(_, (own, _))| *own == name) {
        Some((place, (_, meaning))) if name.contains("bytes") => (place, Meaning { unit: Unit::Bytes, ..meaning }),
        Some((place, (_, meaning))) => (place, meaning),
        None => {
            let is_amount = ["byte", "written", "lsn", "data_read", "time", "size"]
                .iter()
                .any(|part| name.to_lowercase().contains(part));
            let cost = if name.starts_with("db.") && !is_amount { Each(1e-6) } else { Nothing };
            (
                usize::MAX,
                Meaning {
                    sums_up: &["cache", "syncs", "locks", "rows", "spills", "pages"],
                    ..count("status", cost, CPU)
                },
            )
        }
    }
}

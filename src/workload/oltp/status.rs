//! A server's own status counters.

use anyhow::Result;

use crate::database::{Connection, Dialect};
use crate::observe::counter::Cause::{
    self, Locks, OtherServerWork, PagesWritten, RowsScanned, ServerCache, Spills, Syncs,
};
use crate::observe::counter::{Cost, Counter, CounterFamily, Owner};
use crate::observe::trial_counters::ALL_CPU;
use crate::record::Counters;

pub const STATUS: CounterFamily = CounterFamily { prefix: "db.", known: KNOWN, other };

/// MySQL's and InnoDB's, MyRocks' and PostgreSQL's counters. Of those of one cause, the first is preferred as a clue.
const KNOWN: &[Counter] = &[
    events("Innodb_buffer_pool_reads", ServerCache, 200e-6),
    events("rocksdb_block_cache_miss", ServerCache, 200e-6),
    events("blks_read", ServerCache, 200e-6),
    events("Innodb_data_fsyncs", Syncs, 1e-3),
    events("Innodb_os_log_fsyncs", Syncs, 1e-3),
    events("rocksdb_wal_synced", Syncs, 1e-3),
    events("wal_sync", Syncs, 1e-3),
    events("Innodb_row_lock_waits", Locks, 1e-3),
    events("Table_locks_waited", Locks, 1e-3),
    events("deadlocks", Locks, 1e-3),
    events("Handler_read_rnd_next", RowsScanned, 1e-6).part_of(ALL_CPU),
    events("Handler_read_next", RowsScanned, 1e-6).part_of(ALL_CPU),
    events("tup_returned", RowsScanned, 1e-6).part_of(ALL_CPU),
    events("Created_tmp_disk_tables", Spills, 500e-6),
    events("Sort_merge_passes", Spills, 500e-6),
    events("temp_files", Spills, 500e-6),
    events("Innodb_dblwr_pages_written", PagesWritten, 100e-6),
    events("Innodb_pages_written", PagesWritten, 100e-6),
    events("wal_fpi", PagesWritten, 100e-6),
    events("Qcache_hits", OtherServerWork, 20e-6),
    events("Com_stmt_reprepare", OtherServerWork, 20e-6),
    events("Opened_tables", OtherServerWork, 20e-6),
];

/// A counter whose name has one of these words is an amount of bytes or of time, and not a count of events.
const WORDS_OF_AMOUNTS: [&str; 6] = ["byte", "written", "lsn", "data_read", "time", "size"];

const fn events(name: &'static str, cause: Cause, seconds_each: f64) -> Counter {
    Counter::count(name, Owner::Server, cause, Cost::Each(seconds_each))
}

/// Any other event is taken for a little work on the CPU, and gives way to the counters that are known.
fn other(name: &str) -> Counter {
    let name = name.to_lowercase();
    let is_amount = WORDS_OF_AMOUNTS.iter().any(|word| name.contains(word));
    let cost = if is_amount { Cost::Nothing } else { Cost::Each(1e-6) };
    Counter::count("", Owner::Server, OtherServerWork, cost).part_of(ALL_CPU).sums_up(&[
        ServerCache,
        Syncs,
        Locks,
        RowsScanned,
        Spills,
        PagesWritten,
    ])
}

/// PostgreSQL's counters are rows of views, of which older versions lack some.
const VIEWS: &[&str] = &[
    "pg_stat_database WHERE datname = current_database()",
    "pg_stat_wal",
    "pg_stat_bgwriter",
    "pg_stat_checkpointer",
    // Version 18 moved these two out of pg_stat_wal, and version 17 the next two out of pg_stat_bgwriter.
    "(SELECT sum(writes) AS wal_write, sum(fsyncs) AS wal_sync FROM pg_stat_io \
     WHERE object = 'wal' AND context = 'normal') io",
    "(SELECT sum(writes) + sum(extends) AS buffers_backend, sum(fsyncs) AS buffers_backend_fsync FROM pg_stat_io \
     WHERE object = 'relation' AND backend_type NOT IN ('checkpointer', 'background writer') \
     AND current_setting('server_version_num')::int >= 170000) io",
];

pub fn read(admin: &mut dyn Connection, clients: &mut [Box<dyn Connection>], dialect: Dialect) -> Result<Counters> {
    let rows = match dialect {
        Dialect::Sqlite => Vec::new(),
        Dialect::Mysql => admin.query("SHOW GLOBAL STATUS")?,
        Dialect::Postgres => {
            // A backend keeps its counts to itself for a second, unless it is asked. Before version 15 it cannot be asked.
            let _ =
                clients.iter_mut().try_for_each(|client| client.query("SELECT pg_stat_force_next_flush()").map(drop));
            let view = |view: &&str| {
                admin.query(&format!(
                    "SELECT key, value FROM (SELECT * FROM {view}) own, json_each_text(row_to_json(own))"
                ))
            };
            VIEWS.iter().flat_map(view).flatten().collect()
        }
    };
    let mut counters = Counters::new();
    for row in &rows {
        if let [name, value, ..] = &row[..]
            && let Ok(count) = value.parse::<u64>()
        {
            STATUS.set(&mut counters, name, count as f64);
        }
    }
    Ok(counters)
}

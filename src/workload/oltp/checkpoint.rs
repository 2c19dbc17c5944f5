//! Has a private server write out what it has put off, so that the next test does not pay for it.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::keys::{SCHEMA, URL};
use super::table::SysbenchTable;
use crate::database::{Connection, Dialect, Refusal};

const LONGEST_COMPACTION: Duration = Duration::from_secs(240);
/// A compaction that is pending and has not begun in this time never will, as under `disable_auto_compactions`.
const LONGEST_IDLE: Duration = Duration::from_secs(1);
const LONGEST_STANDSTILL: Duration = Duration::from_secs(60);

fn run_all(connection: &mut dyn Connection, statements: &[&str]) -> Result<()> {
    statements.iter().try_for_each(|sql| connection.query(sql).map(drop))
}

/// Runs a statement that only some versions of MariaDB know.
fn offer(connection: &mut dyn Connection, sql: &str) -> Result<()> {
    connection.query(sql).map(drop).or_else(|error| if error.is::<Refusal>() { Ok(()) } else { Err(error) })
}

fn dirty_pages(connection: &mut dyn Connection) -> Result<u64> {
    let count = connection.value("SHOW GLOBAL STATUS LIKE 'Innodb_buffer_pool_pages_dirty'")?;
    Ok(count.context("InnoDB does not count its dirty pages")?.parse()?)
}

/// Writes out every dirty page of InnoDB, of whatever table, and of the undo log too.
fn flush_innodb(connection: &mut dyn Connection) -> Result<()> {
    // Purging old versions of rows would dirty more pages afterwards.
    offer(connection, "SET GLOBAL innodb_max_purge_lag_wait = 0")?;
    offer(connection, "SET GLOBAL innodb_log_checkpoint_now = ON")?;
    let mut fewest = dirty_pages(connection)?;
    if fewest == 0 {
        return Ok(());
    }
    // The pages that remain are left to the page cleaner, which looks once a second, and is told to allow no dirty page.
    let keep = "SET @low = @@innodb_max_dirty_pages_pct_lwm, @high = @@innodb_max_dirty_pages_pct, \
        @usual = @@innodb_io_capacity, @most = @@innodb_io_capacity_max";
    let hurry = "SET GLOBAL innodb_max_dirty_pages_pct_lwm = 0, GLOBAL innodb_max_dirty_pages_pct = 0, \
        GLOBAL innodb_io_capacity_max = 2000000, GLOBAL innodb_io_capacity = 1000000";
    let restore = "SET GLOBAL innodb_max_dirty_pages_pct = @high, GLOBAL innodb_max_dirty_pages_pct_lwm = @low, \
        GLOBAL innodb_io_capacity = @usual, GLOBAL innodb_io_capacity_max = @most";
    run_all(connection, &[keep, hurry])?;
    let mut fell = Instant::now();
    while fewest > 0 {
        ensure!(fell.elapsed() < LONGEST_STANDSTILL, "InnoDB does not write out its last {fewest} dirty pages");
        std::thread::sleep(Duration::from_millis(5));
        let left = dirty_pages(connection)?;
        if left < fewest {
            fewest = left;
            fell = Instant::now();
        }
    }
    run_all(connection, &[restore])
}

fn flush_rocksdb(connection: &mut dyn Connection) -> Result<()> {
    connection.query("SET GLOBAL rocksdb_force_flush_memtable_now = 1")?;
    let pending = "SELECT SUM(value) FROM information_schema.rocksdb_cfstats \
        WHERE stat_type IN ('COMPACTION_PENDING', 'MEM_TABLE_FLUSH_PENDING')";
    let running = "SELECT SUM(value) FROM information_schema.rocksdb_compaction_stats WHERE type = 'CompactedFiles'";
    let is_positive = |sum: Option<String>| sum.and_then(|sum| sum.parse::<f64>().ok()).is_some_and(|sum| sum > 0.0);
    let started = Instant::now();
    let mut last_busy = started;
    while started.elapsed() < LONGEST_COMPACTION && is_positive(connection.value(pending)?) {
        if is_positive(connection.value(running)?) {
            last_busy = Instant::now();
        } else if last_busy.elapsed() > LONGEST_IDLE {
            break;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}

/// The storage engines that hold the tables, in lower case. Only MariaDB and MySQL have any.
pub fn engines(table: &SysbenchTable, connection: &mut dyn Connection) -> Result<Vec<String>> {
    if table.dialect != Dialect::Mysql || !table.keys.has(SCHEMA) {
        return Ok(Vec::from_iter(table.engine()));
    }
    // The user's own tables may be in other engines. On somebody's server, they are all in abperf's schema.
    let schemas = if table.keys.has(URL) {
        "= DATABASE()"
    } else {
        "NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema')"
    };
    let sql = format!(
        "SELECT DISTINCT LOWER(engine) FROM information_schema.tables WHERE table_type <> 'VIEW' AND table_schema {schemas}"
    );
    Ok(connection.query(&sql)?.concat())
}

pub fn run(table: &SysbenchTable, connection: &mut dyn Connection) -> Result<()> {
    match table.dialect {
        Dialect::Postgres => return run_all(connection, &["CHECKPOINT"]),
        Dialect::Sqlite => return run_all(connection, &["PRAGMA wal_checkpoint(TRUNCATE)"]),
        Dialect::Mysql => {}
    }
    for engine in engines(table, connection)? {
        match engine.as_str() {
            "innodb" => flush_innodb(connection),
            "rocksdb" => flush_rocksdb(connection),
            _ => run_all(connection, &["FLUSH TABLES"]),
        }?;
    }
    Ok(())
}

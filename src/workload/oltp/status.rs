//! A server's own status counters.

use anyhow::Result;

use crate::database::{Connection, Dialect};
use crate::record::Counters;

/// PostgreSQL's are rows of views, of which older versions lack some.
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
            // A backend keeps its counts to itself for a second, unless it is asked. Before version 15 it cannot be.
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
    let counter = |row: &Vec<String>| Some((format!("db.{}", row.first()?), row.get(1)?.parse::<u64>().ok()? as f64));
    Ok(rows.iter().filter_map(counter).collect())
}

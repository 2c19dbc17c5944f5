//! What each connection is told as it opens, so that nothing rests on its server's defaults.
//!
//! Defaults that are part of what is measured, such as isolation and durability, are left as they are.

use anyhow::Result;

use crate::database::{Address, Connection, Dialect};

/// Statements to run on a new connection.
pub type Greeting = Vec<String>;

pub const UNLOGGED: &str = "SET sql_log_bin = 0";

pub fn connect(address: &Address, greeting: &[String]) -> Result<Box<dyn Connection>> {
    let mut connection = address.connect()?;
    greeting.iter().try_for_each(|sql| connection.query(sql).map(drop))?;
    Ok(connection)
}

fn either(dialect: Dialect, mysql: &[&str], postgres: &[&str]) -> Greeting {
    let statements = match dialect {
        Dialect::Mysql => mysql,
        Dialect::Postgres => postgres,
        Dialect::Sqlite => &[],
    };
    statements.iter().map(|sql| (*sql).into()).collect()
}

/// Makes each statement commit, a COMMIT begin no new transaction, and all text UTF-8.
pub fn basic(dialect: Dialect) -> Greeting {
    let mysql = "SET NAMES utf8mb4 COLLATE utf8mb4_general_ci, autocommit = 1, completion_type = 'NO_CHAIN'";
    either(dialect, &[mysql], &[])
}

/// Lifts the limits on the rows of a result and on how long the connection may be idle.
pub fn unlimited(dialect: Dialect) -> Greeting {
    let mysql = "SET sql_select_limit = 18446744073709551615, sql_big_selects = 1, wait_timeout = 31536000 \
        /*M!100300 , idle_transaction_timeout = 0, idle_readonly_transaction_timeout = 0, \
        idle_write_transaction_timeout = 0 */";
    let postgres = "SELECT set_config(name, '0', false) \
        FROM unnest(ARRAY['idle_session_timeout', 'idle_in_transaction_session_timeout']) AS name \
        WHERE current_setting(name, true) <> '0'";
    either(dialect, &[mysql], &[postgres])
}

/// Lifts the limits on how long a statement may take.
pub fn patient(dialect: Dialect) -> Greeting {
    // Each product runs only its own comment, and the first assignment is there for the comma to follow.
    let mysql =
        "SET sql_notes = @@sql_notes /*M!100101 , max_statement_time = 0 */ /*!50708 , max_execution_time = 0 */";
    let postgres = "SELECT set_config(name, '0', false) FROM unnest(ARRAY['lock_timeout', 'transaction_timeout']) AS name \
        WHERE current_setting(name, true) <> '0'";
    either(dialect, &[mysql], &["SET statement_timeout = 0", postgres])
}

/// The settings for abperf's own statements, of which only the load is measured.
pub fn admin(dialect: Dialect) -> Greeting {
    let mode = either(dialect, &["SET sql_mode = 'STRICT_TRANS_TABLES,NO_ENGINE_SUBSTITUTION'"], &[]);
    [patient(dialect), basic(dialect), unlimited(dialect), mode].concat()
}

/// The schema whose names hide an existing PostgreSQL's own tables. Where there is none, the path skips it.
pub fn hiding(schema: &str) -> String {
    format!("{schema}_hiding")
}

/// Makes `schema` the place to look for a bare name. If `is_wide`, PostgreSQL then looks where it usually does.
pub fn enter(dialect: Dialect, schema: &str, is_wide: bool) -> String {
    match dialect {
        Dialect::Postgres if is_wide => format!(
            "SELECT set_config(name, concat_ws(', ', '{schema}', '{}', nullif(reset_val, '')), false) \
             FROM pg_settings WHERE name = 'search_path'",
            hiding(schema)
        ),
        Dialect::Postgres => format!("SET search_path = {schema}"),
        _ => format!("USE {schema}"),
    }
}

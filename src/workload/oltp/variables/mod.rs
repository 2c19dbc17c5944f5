//! `db.NAME` and `cache`: the options that a server gets, and the variables that it then has.

mod load;
mod proof;

use std::collections::BTreeMap;

use anyhow::Result;

pub use self::proof::prove;
use super::keys::{CACHE, CLIENTS, DB, ROWS, SCHEMA, SERVER, URL};
use super::table::SysbenchTable;
use crate::database::{Connection, Dialect};
use crate::plan::{Conflict, Keys};
use crate::units::parse_size;

/// The options that abperf sets itself, to keep a server private and its data where each round can replace it.
const RESERVED: &[&str] = &[
    "datadir",
    "data_directory",
    "basedir",
    "socket",
    "port",
    "user",
    "pid_file",
    "external_pid_file",
    "skip_networking",
    "bind_address",
    "listen_addresses",
    "unix_socket_directories",
    "config_file",
    "hba_file",
    "defaults_file",
    "defaults_extra_file",
    "mysqlx",
    "innodb_data_home_dir",
    "innodb_log_group_home_dir",
    "innodb_undo_directory",
    "rocksdb_datadir",
    "rocksdb_wal_dir",
];
/// Variables whose paths are only read. A server empties or replaces the files that most other variables name.
const READ_PATHS: &[&str] = &[
    "character_sets_dir",
    "lc_messages_dir",
    "plugin_",
    "libraries",
    "library_path",
    "extension_control_path",
    "ssl_",
    "stopword_file",
    "init_file",
    "secure_file_priv",
    "file_key_management_",
    "_command",
];
/// Variables of MariaDB and MySQL whose options have other names.
const MYSQL_OPTIONS: &[(&str, &str)] = &[
    ("tx_isolation", "transaction_isolation"),
    ("tx_read_only", "transaction_read_only"),
    ("time_zone", "default_time_zone"),
    ("storage_engine", "default_storage_engine"),
];
/// Variables of MariaDB and MySQL that have no option, and are set once the server runs.
const WITHOUT_OPTION: &[&str] = &[
    "check_constraint_checks",
    "foreign_key_checks",
    "innodb_lru_flush_size",
    "profiling",
    "sql_auto_is_null",
    "sql_big_selects",
    "sql_buffer_result",
    "sql_if_exists",
    "sql_log_off",
    "sql_notes",
    "sql_quote_show_create",
    "sql_safe_updates",
    "sql_select_limit",
    "sql_warnings",
    "unique_checks",
];
/// Variables that name one start of one server, or how far it has got, and so always differ.
const VOLATILE: &[&str] = &[
    "server_uuid",
    "server_uid",
    "gtid_binlog_pos",
    "gtid_binlog_state",
    "gtid_current_pos",
    "gtid_executed",
    "gtid_owned",
    "gtid_purged",
];
/// On somebody's server, a variable whose name ends so may hold credentials that abperf was never told of.
const CONFIDENTIAL: &[&str] = &["conninfo", "_command", "_password", "_sst_auth"];
const PRAGMAS: &[&str] = &[
    "auto_vacuum",
    "automatic_index",
    "cache_size",
    "cache_spill",
    "cell_size_check",
    "encoding",
    "foreign_keys",
    "journal_mode",
    "journal_size_limit",
    "locking_mode",
    "mmap_size",
    "page_size",
    "read_uncommitted",
    "secure_delete",
    "synchronous",
    "temp_store",
    "threads",
    "wal_autocheckpoint",
];
/// Lists PostgreSQL's settings. Those that abperf has changed for its own connection are reset for this one query.
const POSTGRES_SETTINGS: &str = "SELECT name, CASE WHEN source = 'session' AND (name LIKE '%timeout' OR name = 'search_path') \
    THEN set_config(name, reset_val, true) ELSE current_setting(name) END FROM pg_settings";
/// The bytes that a row takes in a cache, with its index entry, in the roomiest of the engines.
const CACHED_ROW: u64 = 400;
/// InnoDB rounds its pool up to whole chunks.
const CACHE_STEP: u64 = 128 << 20;
/// Room for what the user's own statements add to the tables. A server touches only as much of it as it fills.
const GROWTH: u64 = 1 << 30;

type ServerOptions = Vec<(String, String)>;

/// The user's variables, in the order of their keys, as the server's command line takes them.
fn asked(keys: &Keys) -> ServerOptions {
    let server = keys.text(SERVER);
    let option = |(name, value): (&str, &str)| {
        let name = name.replace('-', "_").to_lowercase();
        let name = match MYSQL_OPTIONS.iter().find(|(variable, _)| *variable == name) {
            Some((_, option)) if server != "sqlite" && server != "postgres" => (*option).into(),
            // PostgreSQL takes these from their defaults as each transaction begins.
            _ if server == "postgres"
                && ["transaction_isolation", "transaction_read_only", "transaction_deferrable"].contains(&&*name) =>
            {
                format!("default_{name}")
            }
            _ => name,
        };
        let value = match name.as_str() {
            "transaction_isolation" => value.replace(' ', "-"),
            "default_transaction_isolation" => value.replace('-', " "),
            _ => value.into(),
        };
        (name, value)
    };
    keys.family(DB).map(option).collect()
}

/// An option's name without the prefixes that MariaDB and MySQL allow.
pub fn bare(name: &str) -> &str {
    name.trim_start_matches("loose_").trim_start_matches("skip_").trim_start_matches("disable_")
}

pub fn is_asked(keys: &Keys, name: &str) -> bool {
    asked(keys).iter().any(|(own, _)| bare(own) == name)
}

/// The bytes that the user asked for in the variable `name`.
pub fn asked_size(keys: &Keys, name: &str) -> Option<u64> {
    asked(keys).iter().rfind(|(own, _)| bare(own) == name).and_then(|(_, size)| parse_size(size).ok())
}

pub fn check(keys: &Keys) -> Result<(), Conflict> {
    for ((name, value), (given, _)) in asked(keys).iter().zip(keys.family(DB)) {
        let key = format!("db.{given}");
        Conflict::named_unless(!keys.has(URL), &key, "abperf does not change a server that it did not start")?;
        let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c));
        Conflict::named_unless(is_name, &key, "that is not a variable's name")?;
        // The servers take any unambiguous start of an option's name.
        let is_reserved = RESERVED.iter().any(|own| {
            own.starts_with(name.trim_start_matches("loose_"))
                && (name.len() > 3 && own.len() < name.len() + 4 || own == name)
        });
        Conflict::named_unless(!is_reserved, &key, "abperf sets that itself, to keep the server and its data private")?;
        let is_outside = |path: &str| path.starts_with('/') || path.split('/').any(|part| part == "..");
        Conflict::named_unless(
            !value.split([';', ':']).any(is_outside) || READ_PATHS.iter().any(|part| name.contains(part)),
            &key,
            "the server could replace or delete files there; give a relative path, which is within its data directory",
        )?;
        Conflict::named_unless(
            !["autocommit", "completion_type"].contains(&bare(name)),
            &key,
            "abperf sets that for each connection, so that every event commits; put BEGIN and COMMIT in sql instead",
        )?;
        let is_word = !value.is_empty() && value.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        Conflict::named_unless(is_word || keys.text(SERVER) != "sqlite", &key, "a pragma takes a word or a number")?;
        Conflict::named_unless(
            is_word || !WITHOUT_OPTION.contains(&name.as_str()),
            &key,
            "it takes a word or a number",
        )?;
    }
    Ok(())
}

/// The user's variables that may shape the stored data. Variants share a load only if they agree on these.
pub fn of_load(keys: &Keys) -> ServerOptions {
    asked(keys).into_iter().filter(|(name, _)| load::may_shape_data(name, keys.has(SCHEMA))).collect()
}

/// The user's variables that may change how much room the data takes. Any of the load's may, with the user's own schema.
pub fn of_footprint(keys: &Keys) -> ServerOptions {
    of_load(keys).into_iter().filter(|(name, _)| keys.has(SCHEMA) || load::is_about_room(name)).collect()
}

/// The user's variables that the data directory is made with.
pub fn initial(keys: &Keys) -> ServerOptions {
    of_load(keys).into_iter().filter(|(name, _)| load::is_initial(name)).collect()
}

/// The bytes of the server's own cache: as asked, or enough for all the loaded tables and their growth.
pub fn cache(keys: &Keys) -> u64 {
    keys.given_number(CACHE).unwrap_or_else(|| {
        let may_grow = super::suite::tests(keys).iter().any(|test| test.is_own() && test.writes(keys));
        let loaded = keys.number(ROWS) * CACHED_ROW + super::fill::bytes(keys);
        loaded.next_multiple_of(CACHE_STEP) + if may_grow { GROWTH } else { 0 }
    })
}

fn cache_option(table: &SysbenchTable) -> (String, String) {
    let bytes = cache(table.keys);
    let (name, value) = match table.dialect {
        Dialect::Sqlite => ("cache_size", format!("-{}", bytes >> 10)),
        Dialect::Postgres => ("shared_buffers", format!("{}kB", bytes >> 10)),
        Dialect::Mysql if table.is_rocksdb() => ("rocksdb_block_cache_size", bytes.to_string()),
        Dialect::Mysql => ("innodb_buffer_pool_size", bytes.to_string()),
    };
    (name.into(), value)
}

/// abperf's own options, and then the user's, which win. A load gets those that may shape the data, and the
/// size of the cache, which may be all that its memory limit or its machine has room for.
pub fn options(table: &SysbenchTable, is_for_load: bool) -> ServerOptions {
    let keys = table.keys;
    let clients = table.keys.number(CLIENTS);
    let mut own = vec![cache_option(table)];
    let mut asked = asked(keys);
    asked.retain(|(name, _)| !is_for_load || *name == own[0].0 || of_load(keys).iter().any(|(own, _)| own == name));
    let mut add = |name: &str, value: String| own.push((name.into(), value));
    if table.is_rocksdb()
        && !asked.iter().any(|(name, value)| name.starts_with("plugin_load") && value.contains("rocksdb"))
    {
        add("plugin-load-add", if keys.text(SERVER) == "mariadb" { "ha_rocksdb" } else { "ha_rocksdb.so" }.into());
    }
    if clients > 80 && table.dialect != Dialect::Sqlite {
        add("max_connections", (clients + 20).to_string());
    }
    if table.dialect == Dialect::Mysql {
        add("max_prepared_stmt_count", "1000000".into());
        // A list of pages to read would be followed in the background of every trial.
        add("loose_innodb_buffer_pool_dump_at_shutdown", "0".into());
        // Otherwise MariaDB reserves 8 TiB of addresses, which is then its VSZ.
        let pool = asked
            .iter()
            .find(|(name, _)| name == "innodb_buffer_pool_size")
            .and_then(|(_, size)| parse_size(size).ok());
        let most = pool.unwrap_or(0).max(cache(keys)).max(cache(&keys.without(CACHE)));
        if keys.text(SERVER) == "mariadb" {
            add("loose_innodb_buffer_pool_size_max", most.to_string());
        }
    }
    own.retain(|(name, _)| asked.iter().all(|(given, _)| given != name));
    // These pragmas must be set before anything writes to SQLite's file, and setting auto_vacuum is itself a write.
    let mut all = [own, asked].concat();
    all.sort_by_key(|(name, _)| ["page_size", "encoding", "auto_vacuum"].map(|early| name != early));
    all
}

/// Takes out the variables that cannot be given at the start, and returns the statements that set them.
pub fn take_late(options: &mut ServerOptions, dialect: Dialect) -> Vec<String> {
    let is_late =
        |(name, _): &mut (String, String)| dialect == Dialect::Mysql && WITHOUT_OPTION.contains(&name.as_str());
    options.extract_if(.., is_late).map(|(name, value)| format!("SET GLOBAL {name} = {value}")).collect()
}

/// Every variable of the server, by its name in lower case.
pub fn read(connection: &mut dyn Connection, table: &SysbenchTable) -> Result<BTreeMap<String, String>> {
    let rows = match table.dialect {
        Dialect::Mysql => connection.query("SHOW GLOBAL VARIABLES")?,
        Dialect::Postgres => connection.query(POSTGRES_SETTINGS)?,
        Dialect::Sqlite => {
            let mut rows = vec![vec!["version".into(), rusqlite::version().into()]];
            for name in
                PRAGMAS.iter().map(|name| (*name).to_owned()).chain(asked(table.keys).into_iter().map(|(name, _)| name))
            {
                rows.extend(connection.value(&format!("PRAGMA {name}"))?.map(|value| vec![name, value]));
            }
            rows
        }
    };
    let pairs = rows.into_iter().filter_map(|row| <[String; 2]>::try_from(row).ok());
    Ok(pairs.map(|[name, value]| (name.to_lowercase(), value)).collect())
}

/// Whether a variable belongs among a trial's facts.
pub fn is_fact(name: &str, keys: &Keys) -> bool {
    let is_confidential = keys.has(URL) && CONFIDENTIAL.iter().any(|end| name.ends_with(end));
    !VOLATILE.contains(&name) && !is_confidential
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Value;

    #[test]
    fn a_load_has_no_more_cache_than_its_trial_and_none_of_its_tuning() {
        let mut keys = Keys::default();
        keys.set(ROWS, Value::Count(1_000_000_000));
        keys.set(CACHE, Value::Size(40 << 20));
        keys.insert("db.fsync", Value::Text("off".into()));
        let for_load = |keys: &Keys| options(&SysbenchTable { keys, dialect: Dialect::Postgres }, true);
        assert_eq!(for_load(&keys), [("shared_buffers".into(), "40960kB".into())]);
        keys.insert("db.shared_buffers", Value::Text("16MB".into()));
        assert_eq!(for_load(&keys), [("shared_buffers".into(), "16MB".into())]);
    }

    #[test]
    fn the_default_cache_has_room_for_what_own_statements_add() {
        let mut keys = crate::plan::tests::keys("oltp", &["tests=sql", "sql=SELECT(1)"]);
        assert_eq!(cache(&keys) >> 20, 128);
        keys.insert("sql", Value::Text("INSERT INTO sbtest1 (k) VALUES ({id})".into()));
        assert_eq!(cache(&keys) >> 20, 128 + 1024);
        keys.set(CACHE, Value::Size(16 << 20));
        assert_eq!(cache(&keys) >> 20, 16);
    }

    #[test]
    fn a_load_gets_every_variable_that_is_not_known_to_leave_the_data_alone() {
        let shaping = |set: &[&str]| {
            let keys = crate::plan::tests::keys("oltp", &[&["server=mariadb"], set].concat());
            of_load(&keys).into_iter().map(|(name, _)| name).collect::<Vec<_>>()
        };
        assert_eq!(
            shaping(&["db.anything_new=1", "db.skip-log-bin=", "db.tx_isolation=serializable"]),
            ["anything_new"]
        );
        assert_eq!(shaping(&["db.optimizer_switch=mrr=on"]), [""; 0]);
        assert_eq!(shaping(&["db.optimizer_switch=mrr=on", "schema=COMMIT"]), ["optimizer_switch"]);
    }

    #[test]
    fn only_variables_of_storage_change_the_footprint_of_the_suites_table() {
        let count =
            |set: &[&str]| of_footprint(&crate::plan::tests::keys("oltp", &[&["server=mariadb"], set].concat())).len();
        assert_eq!(count(&["db.anything_new=1", "db.wait_timeout=60"]), 0);
        assert_eq!(
            count(&["db.innodb_page_size=4k", "db.innodb_fill_factor=50", "db.rocksdb_default_cf_options=x"]),
            3
        );
        assert_eq!(count(&["db.anything_new=1", "schema=COMMIT"]), 1);
    }
}

//! `db.NAME` and `cache`: the options that a server gets, and the proof from its own variables.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use super::table::Table;
use crate::database::{Connection, Dialect};
use crate::plan::{Conflict, Keys};
use crate::units::{parse_duration, parse_size};

/// These keep a server private, or its data where each round can replace it.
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
/// An option with one of these in its name may change what is stored, so it is in force for the load too.
const FORMAT: &[&str] = &[
    "page_size",
    "row_format",
    "compress",
    "file_per_table",
    "checksum",
    "cf_options",
    "block_size",
    "encrypt",
    "lower_case",
    "undo_tablespaces",
    "data_file_path",
    "fill_factor",
    "auto_vacuum",
    "encoding",
    "plugin_load",
    "plugin_dir",
    "access_method",
];
/// Variables that name one start of one server, and so always differ.
const VOLATILE: &[&str] = &[
    "uuid",
    "server_uid",
    "timestamp",
    "rand_seed",
    "pseudo_thread_id",
    "gtid_binlog",
    "gtid_current",
    "gtid_executed",
    "gtid_purged",
];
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
/// Choices that may be given by word or by number.
const CHOICES: &[(&str, &[&str])] = &[
    ("synchronous", &["off", "normal", "full", "extra"]),
    ("temp_store", &["default", "file", "memory"]),
    ("auto_vacuum", &["none", "full", "incremental"]),
    ("query_cache_type", &["off", "on", "demand"]),
];
/// What abperf has set for its own connection is shown as the server has it, by undoing that for this one query.
const POSTGRES_SETTINGS: &str = "SELECT name, CASE WHEN source = 'session' AND (name LIKE '%timeout' OR name = 'search_path') \
    THEN set_config(name, reset_val, true) ELSE current_setting(name) END FROM pg_settings";
/// What a row takes in a cache, with its index entry, in the roomiest of the engines.
const CACHED_ROW: u64 = 400;
/// InnoDB rounds its pool up to whole chunks.
const CACHE_STEP: u64 = 128 << 20;

type Options = Vec<(String, String)>;

fn asked(keys: &Keys) -> Options {
    keys.family("db.").map(|(name, value)| (name.replace('-', "_").to_lowercase(), value.into())).collect()
}

pub fn is_asked(keys: &Keys, name: &str) -> bool {
    asked(keys).iter().any(|(own, _)| own.trim_start_matches("loose_") == name)
}

pub fn check(keys: &Keys) -> Result<(), Conflict> {
    for ((name, value), (given, _)) in asked(keys).iter().zip(keys.family("db.")) {
        let key = format!("db.{given}");
        Conflict::unless(keys.get("url").is_none(), &key, "abperf does not change a server that it did not start")?;
        let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c));
        Conflict::unless(is_name, &key, "that is not a variable's name")?;
        // The servers take any unambiguous start of an option's name.
        let is_reserved = RESERVED.iter().any(|own| {
            own.starts_with(name.trim_start_matches("loose_"))
                && (name.len() > 3 && own.len() < name.len() + 4 || own == name)
        });
        Conflict::unless(!is_reserved, &key, "abperf sets that itself, to keep the server and its data private")?;
        let bare = name.trim_start_matches("loose_").trim_start_matches("skip_").trim_start_matches("disable_");
        Conflict::unless(
            !["autocommit", "completion_type"].contains(&bare),
            &key,
            "abperf sets that for each connection, so that every event commits; put BEGIN and COMMIT in sql instead",
        )?;
        let is_word = !value.is_empty() && value.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        Conflict::unless(is_word || keys.text("server") != "sqlite", &key, "a pragma takes a word or a number")?;
    }
    Ok(())
}

fn is_of_format(name: &str) -> bool {
    FORMAT.iter().any(|part| name.contains(part))
}

pub fn of_format(keys: &Keys) -> Options {
    asked(keys).into_iter().filter(|(name, _)| is_of_format(name)).collect()
}

/// The bytes of the server's own cache: as asked, or enough for the whole table.
pub fn cache(keys: &Keys) -> u64 {
    if keys.get("cache").is_some() {
        keys.number("cache")
    } else {
        (keys.number("rows") * CACHED_ROW).next_multiple_of(CACHE_STEP)
    }
}

fn cache_option(table: &Table) -> (String, String) {
    let bytes = cache(table.keys);
    let (name, value) = match table.dialect {
        Dialect::Sqlite => ("cache_size", format!("-{}", bytes >> 10)),
        Dialect::Postgres => ("shared_buffers", format!("{}kB", bytes >> 10)),
        Dialect::Mysql if table.is_rocksdb() => ("rocksdb_block_cache_size", bytes.to_string()),
        Dialect::Mysql => ("innodb_buffer_pool_size", bytes.to_string()),
    };
    (name.into(), value)
}

/// abperf's own options, and then the user's, which win. A load gets only those that decide the format, and the
/// size of the cache, which may be all that its memory limit or its machine has room for.
pub fn options(table: &Table, is_for_load: bool) -> Options {
    let (keys, clients) = (table.keys, table.keys.number("clients"));
    let (mut own, mut asked) = (vec![cache_option(table)], asked(keys));
    asked.retain(|(name, _)| !is_for_load || *name == own[0].0 || is_of_format(name));
    let mut add = |name: &str, value: String| own.push((name.into(), value));
    if table.is_rocksdb()
        && !asked.iter().any(|(name, value)| name.starts_with("plugin_load") && value.contains("rocksdb"))
    {
        add("plugin-load-add", if keys.text("server") == "mariadb" { "ha_rocksdb" } else { "ha_rocksdb.so" }.into());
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
        let most = pool.unwrap_or(0).max(cache(keys)).max(cache(&keys.without("cache")));
        if keys.text("server") == "mariadb" {
            add("loose_innodb_buffer_pool_size_max", most.to_string());
        }
    }
    own.retain(|(name, _)| asked.iter().all(|(given, _)| given != name));
    // A page size must be set before anything else writes to the file.
    let mut all = [own, asked].concat();
    all.sort_by_key(|(name, _)| !["page_size", "auto_vacuum", "encoding"].contains(&name.as_str()));
    all
}

/// Every variable of the server, by its name in lower case.
pub fn read(connection: &mut dyn Connection, table: &Table) -> Result<BTreeMap<String, String>> {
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
    Ok(pairs
        .filter(|[name, _]| !VOLATILE.iter().any(|part| name.ends_with(part) || name.starts_with(part)))
        .map(|[name, value]| (name.to_lowercase(), value))
        .collect())
}

fn switch(text: &str) -> Option<bool> {
    let is = |words: [&str; 4]| words.contains(&text);
    if is(["on", "1", "true", "yes"]) { Some(true) } else { is(["off", "0", "false", "no"]).then_some(false) }
}

/// Whether the server's spelling of a value means what the user's did.
fn is_same(name: &str, asked: &str, found: &str) -> bool {
    let [asked, found] =
        [asked, found].map(|text| text.trim().trim_matches(['\'', '"']).to_lowercase().replace('_', "-"));
    let choices = CHOICES.iter().find(|(own, _)| *own == name).map_or(&[][..], |(_, choices)| choices);
    let choice = |text: &str| choices.iter().position(|choice| *choice == text).or(text.parse().ok());
    let items = |text: &str| std::collections::BTreeSet::from_iter(text.split(',').map(|item| item.trim().to_owned()));
    fn agree<T: PartialEq>(read: impl Fn(&str) -> Option<T>, asked: &str, found: &str) -> bool {
        read(asked).is_some_and(|asked| read(found) == Some(asked))
    }
    items(&asked) == items(&found)
        || agree(
            switch,
            if asked.is_empty() || name == "log_bin" && switch(&asked).is_none() { "on" } else { &asked },
            &found,
        )
        || agree(choice, &asked, &found)
        || agree(|text| text.parse::<f64>().ok(), &asked, &found)
        || agree(|text| parse_size(text).ok(), &asked, &found)
        || agree(|text| parse_duration(text).ok(), &asked, &found)
}

/// Asks the server what became of each `db.NAME`, and of `cache`.
pub fn prove(
    connection: &mut dyn Connection,
    table: &Table,
    variables: &BTreeMap<String, String>,
) -> Result<Vec<String>> {
    let named = asked(table.keys)
        .into_iter()
        .zip(table.keys.family("db."))
        .map(|(option, (key, value))| (format!("db.{key}"), value.to_owned(), option));
    let cache = table.keys.get("cache").map(|size| ("cache".into(), size.to_string(), cache_option(table)));
    let mut proved = Vec::new();
    for (key, given, (name, value)) in named.chain(cache) {
        let name = name.trim_start_matches("loose_");
        let skipped = ["skip_", "disable_"].iter().find_map(|prefix| variables.get(name.strip_prefix(prefix)?));
        let (holds, found) = match (variables.get(name), skipped) {
            (Some(found), _) if is_same(name, &value, found) => (true, found.clone()),
            // PostgreSQL shows units that a bare number leaves out.
            (Some(found), _) if table.dialect == Dialect::Postgres => {
                let raw = connection.value(&format!("SELECT setting FROM pg_settings WHERE lower(name) = '{name}'"))?;
                (raw.is_some_and(|raw| is_same(name, &value, &raw)), found.clone())
            }
            (Some(found), _) => (false, found.clone()),
            (None, Some(found)) => (
                is_same(name, if switch(&value.to_lowercase()) == Some(false) { "on" } else { "off" }, found),
                found.clone(),
            ),
            (None, None) if name.starts_with("plugin_load") => {
                let loaded = connection
                    .query("SELECT plugin_library FROM information_schema.plugins WHERE plugin_status = 'ACTIVE'")?
                    .concat();
                let is_loaded = |plugin: &str| {
                    loaded.iter().any(|library| library.starts_with(plugin.rsplit('=').next().unwrap_or(plugin)))
                };
                (value.split(';').all(is_loaded), "it not loaded".into())
            }
            (None, None) => {
                None.with_context(|| format!("{key} is not in force: the server has no variable of that name"))?
            }
        };
        ensure!(holds, "{key} is not in force: asked for `{given}`, found {found}");
        proved.push(format!("{key}={given}"));
    }
    Ok(proved)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Value;

    #[test]
    fn a_load_has_no_more_cache_than_its_trial_and_none_of_its_tuning() {
        let mut keys = Keys::default();
        keys.insert("rows", Value::Count(1_000_000_000));
        keys.insert("cache", Value::Size(40 << 20));
        keys.insert("db.fsync", Value::Text("off".into()));
        let for_load = |keys: &Keys| options(&Table { keys, dialect: Dialect::Postgres }, true);
        assert_eq!(for_load(&keys), [("shared_buffers".into(), "40960kB".into())]);
        keys.insert("db.shared_buffers", Value::Text("16MB".into()));
        assert_eq!(for_load(&keys), [("shared_buffers".into(), "16MB".into())]);
    }

    #[test]
    fn spellings_differ_and_values_do_not() {
        for (name, asked, found) in [
            ("innodb_doublewrite", "0", "OFF"),
            ("skip_name_resolve", "", "ON"),
            ("shared_buffers", "1024MB", "1GB"),
            ("innodb_buffer_pool_size", "200m", "209715200"),
            ("checkpoint_timeout", "300s", "5min"),
            ("long_query_time", "2", "2.000000"),
            ("synchronous", "NORMAL", "1"),
            ("sql_mode", "b,a", "A,B"),
        ] {
            assert!(is_same(name, asked, found), "{name}");
        }
        for (asked, found) in [("1", "OFF"), ("200m", "268435456"), ("wal", "delete"), ("2", "ON"), ("", "OFF")] {
            assert!(!is_same("x", asked, found), "{asked}");
        }
    }
}

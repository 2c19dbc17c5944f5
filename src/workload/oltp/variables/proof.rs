//! The proof that each `db.NAME` is in force, from what the server says of its own variables.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};

use super::{MYSQL_OPTIONS, asked, cache_option};
use crate::database::{Address, Connection, Dialect};
use crate::units::{parse_duration, parse_size};
use crate::workload::oltp::config;
use crate::workload::oltp::keys::{CACHE, DB};
use crate::workload::oltp::table::SysbenchTable;

/// Choices that may be given by word or by number.
const CHOICES: &[(&str, &[&str])] = &[
    ("synchronous", &["off", "normal", "full", "extra"]),
    ("temp_store", &["default", "file", "memory"]),
    ("auto_vacuum", &["none", "full", "incremental"]),
    ("secure_delete", &["off", "on", "fast"]),
    ("query_cache_type", &["off", "on", "demand"]),
];
/// Old names of values that can be given only at the start, and what the server calls them now.
const SYNONYMS: &[(&str, &str, &str)] = &[("wal_level", "archive", "replica"), ("wal_level", "hot-standby", "replica")];

fn switch(text: &str) -> Option<bool> {
    let is = |words: [&str; 6]| words.contains(&text);
    if is(["on", "1", "true", "t", "yes", "y"]) {
        Some(true)
    } else {
        is(["off", "0", "false", "f", "no", "n"]).then_some(false)
    }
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
        || SYNONYMS.contains(&(name, &asked, &found))
        || asked.contains('/') && asked.trim_end_matches('/') == found.trim_end_matches('/')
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

/// Whether the server rounded a size a little, or gave an option without a value its usual one.
fn is_adjusted(asked: &str, found: &str) -> bool {
    const MOST_ROUNDING: f64 = 0.05;
    match (parse_size(asked), parse_size(found)) {
        _ if asked.is_empty() => !found.is_empty() && switch(&found.to_lowercase()) != Some(false),
        (Ok(asked), Ok(found)) => asked.abs_diff(found) as f64 <= asked as f64 * MOST_ROUNDING,
        _ => false,
    }
}

fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

/// PostgreSQL shows units that a bare number leaves out, and has its own word for a choice, as `pglz` is for `on`.
fn postgres_agrees(connection: &mut dyn Connection, name: &str, asked: &str, found: &str) -> Result<bool> {
    let setting = format!("FROM pg_settings WHERE lower(name) = '{name}'");
    if connection.value(&format!("SELECT setting {setting}"))?.is_some_and(|raw| is_same(name, asked, &raw)) {
        return Ok(true);
    }
    // A default such as -1 leaves the value to the server, which then calls itself its source.
    let is_automatic =
        format!("SELECT 1 {setting} AND boot_val = E{} AND source IN ('default', 'override')", literal(asked));
    if connection.value(&is_automatic)?.is_some() && ["-1", "0"].contains(&asked) {
        return Ok(true);
    }
    // Set for this one query, a value comes back in the server's spelling. A number would come back rounded.
    let spell = format!(
        "SELECT set_config(name, E{}, true) {setting} \
         AND context IN ('user', 'superuser') AND vartype IN ('bool', 'enum', 'string')",
        literal(asked)
    );
    Ok(connection.value(&spell)?.is_some_and(|spelt| spelt == found))
}

/// A value may be one flag of many, as in `optimizer_switch`, or stand for several, as `sql_mode=ANSI` does.
/// Such a value is in force if setting it for a new connection changes nothing. That proves nothing of a number, which
/// the server would round in the same way again.
fn mysql_agrees(address: &Address, name: &str, asked: &str, found: &str) -> Result<bool> {
    if found.parse::<f64>().is_ok() {
        return Ok(false);
    }
    let mut connection = address.connect()?;
    let value = if asked.parse::<u64>().is_ok() { asked.into() } else { literal(asked) };
    let is_set = connection.query(&format!("SET SESSION {name} = {value}")).is_ok();
    let spell = format!("SHOW SESSION VARIABLES WHERE Variable_name = '{name}'");
    Ok(is_set && connection.value(&spell)?.is_some_and(|spelt| spelt == found))
}

/// Asks the server what became of each `db.NAME`, and of `cache`.
pub fn prove(
    connection: &mut dyn Connection,
    address: &Address,
    table: &SysbenchTable,
    variables: &BTreeMap<String, String>,
) -> Result<Vec<String>> {
    let named = asked(table.keys)
        .into_iter()
        .zip(table.keys.family(DB))
        .map(|(option, (key, value))| (format!("db.{key}"), value.to_owned(), option));
    let cache = table
        .keys
        .given_number(CACHE)
        .map(|size| (CACHE.name().into(), crate::units::spell_size(size), cache_option(table)));
    let mut proved = Vec::new();
    for (key, given, (name, value)) in named.chain(cache) {
        let is_of_file = key.strip_prefix("db.").is_some_and(|own| config::is_of_file(table.keys, own));
        let hint =
            if is_of_file { format!("; it is from config, and left_out={name} leaves it out") } else { "".into() };
        let may_be_unknown = is_of_file && name.starts_with("loose_");
        let name = name.trim_start_matches("loose_");
        let skipped = ["skip_", "disable_"].iter().find_map(|prefix| variables.get(name.strip_prefix(prefix)?));
        let alias = MYSQL_OPTIONS.iter().find(|(_, option)| *option == name && !variables.contains_key(name));
        let name = alias.map_or(name, |(variable, _)| variable);
        let (holds, found) = match (variables.get(name), skipped) {
            (Some(found), _) if is_same(name, &value, found) => (true, found.clone()),
            (Some(found), _) if table.dialect == Dialect::Postgres => {
                (postgres_agrees(connection, name, &value, found)?, found.clone())
            }
            (Some(found), _) if table.dialect == Dialect::Mysql => {
                (mysql_agrees(address, name, &value, found)?, found.clone())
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
            (None, None) if may_be_unknown => {
                proved.push(format!("{key} is unknown to the server, which ignores it"));
                continue;
            }
            (None, None) => {
                bail!("{key} is not in force: the server has no variable of that name{hint}")
            }
        };
        let is_adjusted = !holds && is_of_file && is_adjusted(&value, &found);
        ensure!(holds || is_adjusted, "{key} is not in force: asked for `{given}`, found {found}{hint}");
        proved.push(if is_adjusted {
            format!("{key}={given}, which the server took as {found}")
        } else {
            format!("{key}={given}")
        });
    }
    Ok(proved)
}

#[cfg(test)]
mod tests {
    use super::*;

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

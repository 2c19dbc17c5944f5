//! What a private server's template holds, and how much of it each trial's copy needs.

use std::path::Path;

use anyhow::Result;

use super::keys::{SERVER, has_own_sql};
use super::table::SysbenchTable;
use super::{suite, variables};
use crate::database::{Address, DataDirectory, Dialect};
use crate::plan::Keys;
use crate::plan::scheduling::TRIAL;

/// The bytes of a new redo log that are written beforehand for each test, and for each second of `trial`. A sustained
/// test lasts several times as long as `trial`.
const REACH: f64 = (256 << 20) as f64;

/// The databases that come with the server and that the trials have no use for. They are more than half of the files
/// that each trial would copy, sync and delete.
pub fn spare_databases(keys: &Keys) -> &'static [&'static str] {
    let own = super::mix::statements(keys);
    let says = |word| own.iter().any(|(_, text)| text.to_lowercase().contains(word));
    match keys.text(SERVER) {
        "mariadb" if !says("sys") => &["sys"],
        // Autovacuum first comes to the trial's database after one naptime, with these or without them.
        "postgres" if !says("database") && !says("template") => &["template0", "template1"],
        _ => &[],
    }
}

/// Drops the spare databases of the private server that is making a template.
pub fn trim(keys: &Keys, address: &Address) -> Result<()> {
    let mut connection = address.connect()?;
    for name in spare_databases(keys) {
        if address.dialect == Dialect::Postgres {
            connection.query(&format!("ALTER DATABASE {name} IS_TEMPLATE false"))?;
        }
        connection.query(&format!("DROP DATABASE IF EXISTS {name}"))?;
    }
    Ok(())
}

/// How many of the tests may write to InnoDB. The user's own tables may be in any engine.
fn innodb_writers(table: &SysbenchTable) -> usize {
    if table.is_rocksdb() && !has_own_sql(table.keys) {
        return 0;
    }
    suite::tests(table.keys).iter().filter(|test| test.writes(table.keys) || has_own_sql(table.keys)).count()
}

pub fn copy(table: &SysbenchTable, template: &Path, data: &DataDirectory) -> Result<()> {
    let asked = variables::asked_size(table.keys, "innodb_log_file_size");
    let keeps_log = asked.is_none() || asked == DataDirectory::redo_log_size(template);
    data.copy_from(template, keeps_log && innodb_writers(table) > 0)
}

/// If the server in `dir` has replaced the template's redo log, this writes as much of the new one as the tests need.
pub fn write_new_log(
    table: &SysbenchTable,
    template: &Path,
    dir: &Path,
    data: &DataDirectory,
    progress: &mut dyn FnMut(),
) -> Result<()> {
    if DataDirectory::redo_log_size(dir) == DataDirectory::redo_log_size(template) {
        return Ok(());
    }
    let seconds = table.keys.time(TRIAL).map_or(1.0, |trial| trial.as_secs_f64());
    data.write_new_redo_log((REACH * seconds * innodb_writers(table) as f64) as u64, progress)
}

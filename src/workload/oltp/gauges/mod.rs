//! What each kind of database says about the work that it has put off.

mod innodb;
mod postgres;
mod rocksdb;
mod sqlite;

use std::path::{Path, PathBuf};

use anyhow::Result;

use self::innodb::RedoLog;
use self::postgres::Checkpoints;
use self::rocksdb::Compactions;
use self::sqlite::WalRestarts;
use super::checkpoint;
use super::instance::Instance;
use crate::database::{Connection, Dialect, Endpoint, Refusal};
use crate::facts::{self, DirtyLimits, Storage};
use crate::workload::deferred::{DeferredWork, Gauge};
use crate::workload::unreported::Unreported;
use crate::workload::writeback::{Writeback, WrittenFiles};

/// Opens the gauges of an instance, each on a connection of its own.
pub fn open(instance: &Instance) -> Result<DeferredWork> {
    let gauges = match instance.table().dialect {
        Dialect::Mysql => of_engines(instance)?,
        Dialect::Postgres => {
            vec![or_unreported(Checkpoints::open(instance.admin()?, !instance.is_shared()), "a checkpoint")?]
        }
        Dialect::Sqlite => of_sqlite(instance)?,
    };
    Ok(DeferredWork { gauges, ..DeferredWork::default() })
}

/// The seconds of work that are still owed after a checkpoint. Doing that work would change what later tests find.
pub fn owed_after_checkpoint(instance: &Instance, admin: &mut dyn Connection) -> Result<f64> {
    let has_rocksdb = checkpoint::engines(&instance.table(), admin)?.iter().any(|engine| engine == "rocksdb");
    if has_rocksdb { rocksdb::owed_seconds(admin) } else { Ok(0.0) }
}

/// A server that is too old to say, or that will not tell this user, still puts its work off.
fn or_unreported(opened: Result<Option<impl Gauge + 'static>>, event: &'static str) -> Result<Box<dyn Gauge>> {
    match opened {
        Ok(Some(gauge)) => Ok(Box::new(gauge)),
        Err(error) if !error.is::<Refusal>() => Err(error),
        _ => Ok(Box::new(Unreported { event, system: "server" })),
    }
}

fn of_engines(instance: &Instance) -> Result<Vec<Box<dyn Gauge>>> {
    let mut admin = instance.admin()?;
    let mut gauges = Vec::new();
    let mut has_others = false;
    for engine in checkpoint::engines(&instance.table(), admin.as_mut())? {
        match engine.as_str() {
            "innodb" => gauges.push(or_unreported(RedoLog::open(instance.admin()?), "a wrap of the redo log")?),
            "rocksdb" => gauges.push(or_unreported(Compactions::open(instance.admin()?), "a compaction")?),
            _ => has_others = true,
        }
    }
    if has_others && let Some(&server) = instance.server().map(|own| own.processes().pids()).unwrap_or_default().first()
    {
        let schema = admin.value("SELECT CONCAT(@@datadir, DATABASE())")?.unwrap_or_default();
        let files = facts::entries(schema).into_iter().map(|(_, path)| path).collect();
        gauges.extend(of_page_cache(&instance.dir, server, files)?);
    }
    Ok(gauges)
}

fn of_sqlite(instance: &Instance) -> Result<Vec<Box<dyn Gauge>>> {
    let Endpoint::Path(file) = &instance.address.endpoint else { return Ok(Vec::new()) };
    let mut admin = instance.admin()?;
    let mut pragma = |name: &str| admin.value(&format!("PRAGMA {name}")).map(Option::unwrap_or_default);
    let mut gauges: Vec<Box<dyn Gauge>> = Vec::new();
    if pragma("journal_mode")? == "wal" {
        gauges.push(Box::new(WalRestarts::open(file, pragma("wal_autocheckpoint")?.parse()?)));
    }
    if pragma("synchronous")? == "0" {
        gauges.extend(of_page_cache(&instance.dir, std::process::id() as i32, vec![file.clone()])?);
    }
    Ok(gauges)
}

/// A database that does not sync its files leaves them to the page cache.
fn of_page_cache(dir: &Path, writer: i32, files: Vec<PathBuf>) -> Result<Option<Box<dyn Gauge>>> {
    if Storage::of(dir)?.in_memory() {
        return Ok(None);
    }
    Writeback::gauge(DirtyLimits::of_self()?, writer, WrittenFiles::Growing(files)).map(Some)
}

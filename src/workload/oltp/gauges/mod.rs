//! What each kind of database says about the work that it has put off.

mod innodb;

use anyhow::Result;

use self::innodb::RedoLog;
use super::instance::Instance;
use crate::database::Dialect;
use crate::workload::deferred::DeferredWork;

/// Opens the gauges of an instance, each on a connection of its own.
pub fn open(instance: &Instance) -> Result<DeferredWork> {
    let mut work = DeferredWork::default();
    if instance.table().dialect == Dialect::Mysql
        && let Some(log) = RedoLog::open(instance.admin()?)?
    {
        work.gauges.push(Box::new(log));
    }
    Ok(work)
}

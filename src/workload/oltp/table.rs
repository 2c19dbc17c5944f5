//! sysbench's table: making it, filling it and warming it.

use std::fmt::Write;

use anyhow::{Result, ensure};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::keys::{COLD, ENGINE, ROWS, SCHEMA};
use crate::database::{Connection, Dialect};
use crate::plan::Keys;

pub const C_GROUPS: usize = 10;
pub const PAD_GROUPS: usize = 5;
pub const C_BYTES: u64 = 119;
/// Two integers, `c` and `pad`.
pub const ROW_BYTES: u64 = 4 + 4 + C_BYTES + 59;
const BATCH_BYTES: usize = 512 << 10;
/// A batch ends with the row that takes it past its size, so it can be this much longer.
const LONGEST_ROW_TEXT: usize = 256;

/// Appends groups of 11 random digits, joined by hyphens.
pub fn push_groups(text: &mut String, groups: usize, rng: &mut SmallRng) {
    for group in 0..groups {
        let _ = write!(text, "{}{:011}", if group == 0 { "" } else { "-" }, rng.random_range(0..100_000_000_000u64));
    }
}

pub struct SysbenchTable<'a> {
    pub keys: &'a Keys,
    pub dialect: Dialect,
}

impl SysbenchTable<'_> {
    /// The table's storage engine as MariaDB and MySQL spell it. The other databases have none.
    pub fn engine(&self) -> Option<String> {
        let engine = match self.keys.text(ENGINE).to_lowercase().as_str() {
            "" => "innodb".into(),
            "myrocks" => "rocksdb".into(),
            other => other.into(),
        };
        (self.dialect == Dialect::Mysql).then_some(engine)
    }

    pub fn is_rocksdb(&self) -> bool {
        self.engine().is_some_and(|engine| engine == "rocksdb")
    }

    /// Every load makes the same rows. `loaded` is told how many each statement added.
    pub fn load(&self, connection: &mut dyn Connection, loaded: &mut dyn FnMut(u64)) -> Result<()> {
        let (id, end) = match (self.dialect, self.engine()) {
            (_, Some(engine)) => (
                "INTEGER NOT NULL AUTO_INCREMENT",
                format!(" ENGINE = {engine} DEFAULT CHARSET = latin1 COLLATE = latin1_bin"),
            ),
            (Dialect::Postgres, _) => ("SERIAL", String::new()),
            _ => ("INTEGER", String::new()),
        };
        let columns = "k INTEGER DEFAULT 0 NOT NULL, c CHAR(120) DEFAULT '' NOT NULL, pad CHAR(60) DEFAULT '' NOT NULL";
        connection.query(&format!("CREATE TABLE sbtest1 (id {id} PRIMARY KEY, {columns}){end}"))?;

        let mut batch_bytes = BATCH_BYTES;
        if self.dialect == Dialect::Mysql {
            let limit: usize = connection.value("SELECT @@max_allowed_packet")?.unwrap_or_default().parse()?;
            batch_bytes = batch_bytes.min(limit - LONGEST_ROW_TEXT);
        }
        let rows = self.keys.number(ROWS);
        let mut rng = SmallRng::seed_from_u64(1);
        let mut next = 1;
        let mut batch = String::new();
        let mut sent = None;
        loop {
            // The next statement is written while the server works on the last.
            batch.replace_range(.., "INSERT INTO sbtest1 (id, k, c, pad) VALUES ");
            let first = next;
            while next <= rows && batch.len() < batch_bytes {
                write!(batch, "{}({next},{},'", if next == first { "" } else { "," }, rng.random_range(1..=rows))?;
                push_groups(&mut batch, C_GROUPS, &mut rng);
                batch += "','";
                push_groups(&mut batch, PAD_GROUPS, &mut rng);
                batch += "')";
                next += 1;
            }
            if let Some(count) = sent.replace(next - first) {
                let added = connection.wait()?.changed;
                ensure!(added == count, "an insert of {count} rows added {added}");
                loaded(count);
            }
            if next == first {
                break;
            }
            connection.send_text(&batch)?;
        }
        connection.query("CREATE INDEX k_1 ON sbtest1 (k)").map(drop)
    }

    /// Does the work that follows a load and is no part of its time.
    pub fn finish(&self, connection: &mut dyn Connection) -> Result<()> {
        if self.dialect == Dialect::Postgres {
            connection.query(&format!("SELECT setval('sbtest1_id_seq', {})", self.keys.number(ROWS)))?;
            // Otherwise the first reader of each page would write its hint bits.
            connection.query("VACUUM (FREEZE, ANALYZE) sbtest1")?;
        } else if self.dialect == Dialect::Mysql {
            connection.query("ANALYZE TABLE sbtest1")?;
        }
        Ok(())
    }

    /// Checks the table's engine. Unless the table is to be cold, this also counts its rows and reads it into the cache.
    pub fn prove(&self, connection: &mut dyn Connection) -> Result<Vec<String>> {
        let mut proved = Vec::new();
        if let Some(asked) = self.engine() {
            let found = connection.value("SELECT engine FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = 'sbtest1'")?;
            let found = found.unwrap_or_default().to_lowercase();
            ensure!(found == asked, "engine is not in force: asked for `{asked}`, found {found}");
            proved.push(format!("engine={asked}"));
        }
        if !self.keys.is_on(COLD) {
            let rows = self.keys.number(ROWS);
            let found = connection.value("SELECT COUNT(*) FROM sbtest1 WHERE pad <> 'x'")?.unwrap_or_default();
            ensure!(
                found == rows.to_string() || self.keys.has(SCHEMA),
                "the table has {found} rows, not the {rows} loaded"
            );
            // A scan of the table alone leaves the indexes cold, and PostgreSQL keeps little of a large one.
            let by_index = if self.dialect == Dialect::Postgres {
                // These settings last only for the transaction that the statements of one request make.
                "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; "
            } else {
                ""
            };
            connection.query(&format!("{by_index}SELECT MAX(pad) FROM sbtest1 WHERE id > 0"))?;
            connection.query(&format!("{by_index}SELECT COUNT(k) FROM sbtest1 WHERE k > 0"))?;
        }
        Ok(proved)
    }
}

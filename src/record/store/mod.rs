//! Writes the results file: one SQLite database, committed after every event.

mod companions;
mod load;
mod migrate;

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use percent_encoding::NON_ALPHANUMERIC;
use rusqlite::{Connection, OpenFlags, Transaction, params};
use serde::Serialize;

use super::{Event, Measured, Noise, Purpose, Round, Trial};
use crate::plan::Plan;

/// "abpf", which tells a results file from other SQLite databases.
const APPLICATION_ID: i32 = 0x6162_7066;
const FORMAT_VERSION: i32 = 1;

pub struct Store {
    connection: Connection,
    path: PathBuf,
    /// The same file, wherever the current directory is by now.
    whole_path: PathBuf,
}

impl Store {
    /// Starts a results file at the first of `paths` that is free.
    pub fn create(paths: impl IntoIterator<Item = PathBuf>, plan: &Plan, id: &str) -> Result<Self> {
        let mut refusal = anyhow!("the results file has no name");
        for path in paths {
            if let Err(error) = Self::check_free(&path) {
                refusal = error;
                continue;
            }
            let created = match File::create_new(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    refusal = Self::refuse(&path);
                    continue;
                }
                created => created.map(drop),
            };
            let context = || format!("cannot create the results file {}", path.display());
            created.with_context(context)?;
            let connection = initialise(&path, plan, id).inspect_err(|_| drop(fs::remove_file(&path)));
            let whole_path = std::path::absolute(&path)?;
            return Ok(Self { connection: connection.with_context(context)?, path, whole_path });
        }
        Err(refusal)
    }

    /// Refuses a name for a new results file if it, or one that SQLite would take along with it, is in use.
    pub fn check_free(path: &Path) -> Result<()> {
        if path.symlink_metadata().is_ok() {
            return Err(Self::refuse(path));
        }
        match companions::taken(path) {
            Some(other) => bail!(
                "{} exists, and SQLite would delete it as a working file of {}; choose another name for the results",
                other.display(),
                path.display()
            ),
            None => Ok(()),
        }
    }

    fn refuse(taken: &Path) -> anyhow::Error {
        anyhow!("{} exists, and abperf never overwrites a results file; choose another name", taken.display())
    }

    /// Opens a file that [`Self::load`] has accepted, to add to it. Returns its experiment's id too.
    pub fn reopen(path: &Path) -> Result<(Self, String)> {
        let connection = open(path)?;
        anyhow::ensure!(!connection.is_readonly(rusqlite::MAIN_DB)?, "cannot write to {}", path.display());
        let id = connection.query_row("SELECT id FROM experiment", [], |row| row.get(0))?;
        Ok((Self { connection, path: path.to_owned(), whole_path: std::path::absolute(path)? }, id))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Saves `event` whole or not at all. The commit waits for the disk, so the event survives a
    /// kernel crash and none of its writeback lands in the next trial.
    pub fn append(&mut self, event: &Event) -> Result<()> {
        let mut commit = || {
            check_companions(&self.whole_path)?;
            if matches!(event, Event::Round(_) | Event::End(_)) {
                self.connection.pragma_update(None, "synchronous", "FULL")?;
            }
            let transaction = self.connection.transaction()?;
            write(&transaction, event)?;
            anyhow::Ok(transaction.commit()?)
        };
        commit().map_err(|error| anyhow::anyhow!("cannot save to {}: {error}", self.path.display()))
    }
}

/// SQLite looks for its working files as each transaction begins.
fn check_companions(path: &Path) -> Result<()> {
    match companions::of(path).into_iter().find(|companion| !companion.is_own) {
        Some(other) => bail!(
            "SQLite would delete {} as one of its working files; rename that file, or the results",
            other.path.display()
        ),
        None => Ok(()),
    }
}

/// It is opened for writing where that is allowed, so that SQLite can roll back a commit that was killed.
/// With nothing to roll back and someone else's file in the way, SQLite is told to look at no other file.
fn open_to_read(path: &Path) -> Result<Connection> {
    let companions = companions::of(path);
    if companions.is_empty() || companions.iter().any(|companion| companion.is_own) {
        return open(path);
    }
    let whole = std::path::absolute(path)?;
    let name = percent_encoding::percent_encode(whole.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    Ok(Connection::open_with_flags(format!("file:{name}?immutable=1"), flags)?)
}

/// SQLite would take `:memory:` and `file:x` for instructions, so it gets absolute paths.
fn open(path: &Path) -> Result<Connection> {
    check_companions(path)?;
    let connection = Connection::open_with_flags(std::path::absolute(path)?, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    // `report` may read while a run writes; whichever comes second waits.
    connection.busy_timeout(std::time::Duration::from_secs(120))?;
    Ok(connection)
}

fn initialise(path: &Path, plan: &Plan, id: &str) -> Result<Connection> {
    let mut connection = open(path)?;
    // Until there is a round, there is nothing that a crash could lose.
    connection.pragma_update(None, "synchronous", "OFF")?;
    let transaction = connection.transaction()?;
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    transaction.pragma_update(None, "user_version", FORMAT_VERSION)?;
    transaction.execute_batch(include_str!("schema.sql"))?;
    let row = params![id, serde_json::to_string(plan)?, env!("CARGO_PKG_VERSION")];
    transaction.execute("INSERT INTO experiment (id, plan, abperf) VALUES (?, ?, ?)", row)?;
    transaction.commit()?;
    Ok(connection)
}

/// The word that an enum without fields is saved as.
fn word(value: impl Serialize) -> Result<String> {
    Ok(serde_json::from_value(serde_json::to_value(value)?)?)
}

fn write(db: &Transaction, event: &Event) -> Result<()> {
    match event {
        Event::Facts(facts) => db.execute("UPDATE experiment SET facts = ?", [serde_json::to_string(facts)?]),
        Event::Schedule { point, schedule } => {
            db.execute("REPLACE INTO style VALUES (?, ?)", params![*point as u32, schedule])
        }
        Event::Proof { point, variant, text } => {
            db.execute("INSERT INTO proof VALUES (?, ?, ?)", params![*point as u32, *variant as u32, text])
        }
        Event::Phases { point, phases } => {
            let row = [format!("$.points[{point}].phases"), serde_json::to_string(phases)?];
            db.execute("UPDATE experiment SET plan = json_set(plan, ?, json(?))", row)
        }
        Event::Resume(plan) => {
            db.execute("UPDATE experiment SET plan = ?, ending = NULL", [serde_json::to_string(plan)?])
        }
        Event::Round(round) => return write_round(db, round),
        Event::Restart { point } => {
            let row = params![word(Purpose::Pilot)?, *point as u32, word(Purpose::Verdict)?];
            db.execute("UPDATE round SET purpose = ? WHERE point = ? AND purpose = ?", row)
        }
        Event::Note { point, text } => db.execute("INSERT INTO note VALUES (?, ?)", params![*point as u32, text]),
        Event::End(ending) => db.execute("UPDATE experiment SET ending = ?", [serde_json::to_string(ending)?]),
    }?;
    Ok(())
}

fn write_round(db: &Transaction, round: &Round) -> Result<()> {
    let Round { number, sliced, seconds, noise, .. } = round;
    let Noise { neighbours, steal, pressure: [cpu, io, memory], disturbed } = noise;
    let (point, purpose) = (round.point as u32, word(round.purpose)?);
    let row = params![number, point, purpose, sliced, seconds, neighbours, steal, cpu, io, memory, disturbed];
    db.prepare_cached("INSERT INTO round VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?.execute(row)?;
    for (place, trial) in (0u32..).zip(&round.trials) {
        let Trial { host, boot, started, invalid, .. } = trial;
        let facts = trial.facts.as_ref().map(serde_json::to_string).transpose()?;
        let messages = serde_json::to_string(&trial.messages)?;
        let row = params![number, place, trial.variant as u32, host, boot, started, invalid, facts, messages];
        db.prepare_cached("INSERT INTO trial VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)")?.execute(row)?;
        if let Some(output) = &trial.output {
            db.prepare_cached("INSERT INTO output VALUES (?, ?, ?)")?.execute(params![number, place, output])?;
        }
        for (phase, measured) in (0u32..).zip(&trial.phases) {
            let (counters, profile) = (
                serde_json::to_string(&measured.counters)?,
                measured.profile.as_ref().map(serde_json::to_string).transpose()?,
            );
            let row = params![round.number, place, phase, measured.seconds, measured.wrote, counters, profile];
            let id = db.prepare_cached("INSERT INTO phase VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)")?.insert(row)?;
            write_measured(db, id, measured)?;
        }
    }
    Ok(())
}

fn write_measured(db: &Transaction, phase: i64, measured: &Measured) -> Result<()> {
    for (position, (metric, value)) in (0u32..).zip(&measured.values) {
        let row = params![phase, position, metric.name, word(metric.unit)?, word(metric.better)?, value];
        db.prepare_cached("INSERT INTO metric VALUES (?, ?, ?, ?, ?, ?)")?.execute(row)?;
    }
    for (position, (operation, latency)) in (0u32..).zip(&measured.latencies) {
        let (nanoseconds, bytes) = latency.encode()?;
        let row = params![phase, position, operation, i64::try_from(nanoseconds)?, bytes];
        db.prepare_cached("INSERT INTO histogram VALUES (?, ?, ?, ?, ?)")?.execute(row)?;
    }
    Ok(())
}

//! The results file: one SQLite database, committed after every event.

mod format;
mod load;
mod migrate;
#[cfg(test)]
mod tests;
mod working_files;
mod write;

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use percent_encoding::NON_ALPHANUMERIC;
use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use self::format::APPLICATION_ID;
use self::migrate::CURRENT_FORMAT;
use super::{Event, Record};
use crate::plan::Plan;

pub struct Store {
    connection: Connection,
    path: PathBuf,
    /// The absolute form of `path`, which stays right when the current directory changes.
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
        match working_files::taken(path) {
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

    /// Reads a results file of any format up to the current one, and leaves it in the format that it has.
    pub fn load(path: &Path) -> Result<Record> {
        let name = path.display();
        let unreadable = || format!("cannot read {name}");
        ensure!(path.metadata().with_context(unreadable)?.is_file(), "{name} is not a file");
        let mut header = Vec::new();
        File::open(path).and_then(|file| file.take(72).read_to_end(&mut header)).with_context(unreadable)?;
        let ours = header.starts_with(b"SQLite format 3\0") && header.get(68..) == Some(&APPLICATION_ID.to_be_bytes());
        ensure!(ours, "{name} is not an abperf results file");

        let db = open_to_read(path).with_context(unreadable)?;
        let damaged = |error: anyhow::Error| anyhow!("{name} is damaged: {error}");
        let format = load::begin(&db).map_err(damaged)?;
        ensure!(
            (1..=CURRENT_FORMAT).contains(&format),
            "{name} has format {format}, and this abperf reads format {CURRENT_FORMAT}; use a newer abperf"
        );
        load::record(&db).map_err(damaged)
    }

    /// Opens a file that [`Self::load`] has accepted, to add to it. Returns its experiment's id too.
    pub fn reopen(path: &Path) -> Result<(Self, String)> {
        let connection = open(path)?;
        ensure!(!connection.is_readonly(rusqlite::MAIN_DB)?, "cannot write to {}", path.display());
        let id = connection.query_row("SELECT id FROM experiment", [], |row| row.get(0))?;
        Ok((Self { connection, path: path.to_owned(), whole_path: std::path::absolute(path)? }, id))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Saves `event` whole or not at all. The commit waits for the disk, so the event survives a
    /// kernel crash and none of its writeback lands in the next trial.
    ///
    /// A file of an earlier format is upgraded in the same commit as its first new event.
    pub fn append(&mut self, event: &Event) -> Result<()> {
        let mut commit = || {
            check_working_files(&self.whole_path)?;
            if matches!(event, Event::Round(_) | Event::End(_)) {
                self.connection.pragma_update(None, "synchronous", "FULL")?;
            }
            let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            migrate::upgrade(&transaction)?;
            write::event(&transaction, event)?;
            anyhow::Ok(transaction.commit()?)
        };
        commit().map_err(|error| anyhow!("cannot save to {}: {error}", self.path.display()))
    }
}

/// SQLite looks for its working files as each transaction begins.
fn check_working_files(path: &Path) -> Result<()> {
    match working_files::of(path).into_iter().find(|working_file| !working_file.is_own) {
        Some(other) => bail!(
            "SQLite would delete {} as one of its working files; rename that file, or the results",
            other.path.display()
        ),
        None => Ok(()),
    }
}

/// Opens the file for writing where that is allowed, so that SQLite can roll back a commit that was killed.
/// With nothing to roll back and someone else's file in the way, SQLite is told to look at no other file.
fn open_to_read(path: &Path) -> Result<Connection> {
    let working_files = working_files::of(path);
    if working_files.is_empty() || working_files.iter().any(|working_file| working_file.is_own) {
        return open(path);
    }
    let whole = std::path::absolute(path)?;
    let name = percent_encoding::percent_encode(whole.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    Ok(Connection::open_with_flags(format!("file:{name}?immutable=1"), flags)?)
}

/// SQLite would take `:memory:` and `file:x` for instructions, so it gets absolute paths.
fn open(path: &Path) -> Result<Connection> {
    check_working_files(path)?;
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
    write::experiment(&transaction, plan, id)?;
    transaction.commit()?;
    Ok(connection)
}

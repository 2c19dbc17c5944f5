//! Brings a results file of an earlier format up to the current one.
//!
//! A new file is made by the same steps, so it cannot differ from an upgraded one. To add a table to a format that has
//! not been released, add it to that format's file in `schema/`. Any other change is a new entry in [`STEPS`].

mod to_format_2;

use anyhow::Result;
use rusqlite::Connection;

/// What makes one format out of the one before it.
struct Migration {
    schema: &'static str,
    /// Fills the new tables and columns from the rows that the file already has.
    convert: fn(&Connection) -> Result<()>,
}

/// The first step makes format 1 out of an empty database.
const STEPS: &[Migration] = &[
    Migration { schema: include_str!("../schema/1.sql"), convert: |_| Ok(()) },
    Migration { schema: include_str!("../schema/2.sql"), convert: to_format_2::convert },
];

pub const CURRENT_FORMAT: i32 = STEPS.len() as i32;

pub fn format_of(db: &Connection) -> Result<i32> {
    Ok(db.pragma_query_value(None, "user_version", |row| row.get(0))?)
}

/// Takes the steps that `db` has not had yet. Call it in a transaction, so that a file gets all of them or none.
pub fn upgrade(db: &Connection) -> Result<()> {
    let format = format_of(db)?;
    for (step, next) in STEPS.iter().zip(1..).filter(|(_, next)| *next > format) {
        db.execute_batch(step.schema)?;
        (step.convert)(db)?;
        db.pragma_update(None, "user_version", next)?;
    }
    Ok(())
}

//! Turns the rows of a results file into a record. The file may come from anyone, so all that it holds is checked.

use anyhow::{Result, ensure};
use rusqlite::backup::{Backup, StepResult};
use rusqlite::{Connection, Params, Row};
use serde::de::DeserializeOwned;

use super::format::{
    SavedCounters, SavedEnding, SavedFacts, SavedMessage, SavedMetric, SavedOwnFacts, SavedPlan, SavedProfile,
    SavedPurpose, SavedSteadiness, SavedTimeline, from_word,
};
use super::migrate::{self, CURRENT_FORMAT};
use crate::plan::Plan;
use crate::record::{Event, Latency, Measured, Noise, Record, Round, Trial};

/// Starts one transaction for all the reading, which gives a consistent view of a file that a run is still writing.
/// Returns the file's format.
pub fn begin(db: &Connection) -> Result<i32> {
    db.execute_batch("PRAGMA query_only = ON; PRAGMA trusted_schema = OFF; BEGIN")?;
    migrate::format_of(db)
}

pub fn record(db: &Connection) -> Result<Record> {
    let programs = "SELECT count(*) FROM sqlite_schema WHERE type IN ('view', 'trigger') OR sql LIKE '%virtual%'";
    ensure!(db.query_row(programs, [], |row| row.get::<_, i64>(0))? == 0, "it holds views or triggers");
    if migrate::format_of(db)? == CURRENT_FORMAT { read(db) } else { read(&upgraded_copy(db)?) }
}

/// Reading must not change a user's file, so an earlier format is upgraded in memory.
fn upgraded_copy(db: &Connection) -> Result<Connection> {
    const ALL_PAGES: i32 = -1;
    let mut copy = Connection::open_in_memory()?;
    ensure!(Backup::new(db, &mut copy)?.step(ALL_PAGES)? == StepResult::Done, "it could not be read whole");
    copy.execute_batch("PRAGMA trusted_schema = OFF; PRAGMA ignore_check_constraints = ON; BEGIN")?;
    migrate::upgrade(&copy)?;
    Ok(copy)
}

fn rows<T>(db: &Connection, sql: &str, params: impl Params, read: impl FnMut(&Row) -> Result<T>) -> Result<Vec<T>> {
    db.prepare_cached(sql)?.query_and_then(params, read)?.collect()
}

fn from_json<T: DeserializeOwned>(text: Option<String>) -> Result<Option<T>> {
    Ok(text.as_deref().map(serde_json::from_str).transpose()?)
}

fn index(row: &Row, column: usize, count: usize, of: &str) -> Result<usize> {
    let index = row.get::<_, u32>(column)? as usize;
    ensure!(index < count, "it refers to a {of} that is not in its plan");
    Ok(index)
}

fn read(db: &Connection) -> Result<Record> {
    let (plan, facts, ending): (String, Option<String>, Option<String>) =
        db.query_row("SELECT plan, facts, ending FROM experiment", [], |row| row.try_into())?;
    let plan: Plan = serde_json::from_str::<SavedPlan>(&plan)?.into();
    let whole = plan.points.iter().all(|point| point.keys.len() == plan.variants.len() && !point.phases.is_empty());
    ensure!(whole && !plan.variants.is_empty() && !plan.points.is_empty(), "its plan is incomplete");
    ensure!(plan.margin > 0.0 && plan.margin < 1.0, "its margin is not between 0% and 100%");

    let mut record = Record::new(plan);
    record.facts = from_json::<SavedFacts>(facts)?.unwrap_or_default();
    record.ending = from_json::<SavedEnding>(ending)?.map(Into::into);
    let points = record.points.len();
    let variants = record.plan.variants.len();
    let rounds = "SELECT number, point, purpose, sliced, seconds,
        neighbours, steal, cpu_pressure, io_pressure, memory_pressure, disturbed FROM round ORDER BY number";
    rows(db, rounds, [], |row| {
        let pressure = [row.get(7)?, row.get(8)?, row.get(9)?];
        let number = row.get(0)?;
        record.apply(&Event::Round(Round {
            number,
            point: index(row, 1, points, "point")?,
            purpose: from_word::<SavedPurpose>(row.get(2)?)?.into(),
            sliced: row.get(3)?,
            seconds: row.get(4)?,
            noise: Noise { neighbours: row.get(5)?, steal: row.get(6)?, pressure, disturbed: row.get(10)? },
            trials: read_trials(db, number, variants)?,
        }));
        Ok(())
    })?;
    rows(db, "SELECT point, text FROM note ORDER BY rowid", [], |row| {
        record.apply(&Event::Note { point: index(row, 0, points, "point")?, text: row.get(1)? });
        Ok(())
    })?;
    rows(db, "SELECT point, variant, text FROM proof ORDER BY rowid", [], |row| {
        let point = index(row, 0, points, "point")?;
        let variant = index(row, 1, variants, "variant")?;
        record.apply(&Event::Proof { point, variant, text: row.get(2)? });
        Ok(())
    })?;
    rows(db, "SELECT point, style FROM style", [], |row| {
        record.apply(&Event::Schedule { point: index(row, 0, points, "point")?, schedule: row.get(1)? });
        Ok(())
    })?;
    Ok(record)
}

fn read_trials(db: &Connection, round: u32, variants: usize) -> Result<Vec<Trial>> {
    let trials = "SELECT place, variant, host, boot, started, invalid, facts, messages
        FROM trial WHERE round = ? ORDER BY place";
    let phases = "SELECT id, seconds, wrote, counters, profile FROM phase WHERE round = ? AND place = ? ORDER BY phase";
    rows(db, trials, [round], |row| {
        let messages: Vec<SavedMessage> = from_json(row.get(7)?)?.unwrap_or_default();
        Ok(Trial {
            variant: index(row, 1, variants, "variant")?,
            host: row.get(2)?,
            boot: row.get(3)?,
            started: row.get(4)?,
            invalid: row.get(5)?,
            facts: from_json::<SavedOwnFacts>(row.get(6)?)?,
            messages: messages.into_iter().map(Into::into).collect(),
            output: None,
            phases: rows(db, phases, [round, row.get(0)?], |row| read_measured(db, row))?,
        })
    })
}

fn read_measured(db: &Connection, phase: &Row) -> Result<Measured> {
    let id: i64 = phase.get(0)?;
    let metrics = "SELECT name, unit, better, value, json
        FROM metric LEFT JOIN meaning ON meaning.id = metric.meaning WHERE phase = ? ORDER BY position";
    let histograms = "SELECT operation, nanoseconds, hdr FROM histogram WHERE phase = ? ORDER BY position";
    let mut timeline = rows(db, "SELECT json, slots FROM timeline WHERE phase = ?", [id], |row| {
        serde_json::from_str::<SavedTimeline>(row.get_ref(0)?.as_str()?)?.decode(row.get_ref(1)?.as_blob()?)
    })?;
    let mut steadiness = rows(db, "SELECT json FROM steadiness WHERE phase = ?", [id], |row| {
        Ok(serde_json::from_str::<SavedSteadiness>(row.get_ref(0)?.as_str()?)?.into())
    })?;
    Ok(Measured {
        name: String::new(),
        timeline: timeline.pop(),
        steadiness: steadiness.pop(),
        seconds: phase.get(1)?,
        wrote: phase.get(2)?,
        counters: from_json::<SavedCounters>(phase.get(3)?)?.unwrap_or_default(),
        profile: from_json::<SavedProfile>(phase.get(4)?)?.map(Into::into),
        values: rows(db, metrics, [id], |row| {
            let meaning = serde_json::from_str(row.get_ref(4)?.as_str()?)?;
            let metric = SavedMetric { name: row.get(0)?, unit: row.get(1)?, better: from_word(row.get(2)?)?, meaning };
            Ok((metric.into(), row.get(3)?))
        })?,
        latencies: rows(db, histograms, [id], |row| {
            Ok((row.get(0)?, Latency::decode(row.get::<_, i64>(1)?.try_into()?, row.get_ref(2)?.as_blob()?)?))
        })?,
    })
}

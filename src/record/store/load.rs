//! Reads a results file. It may come from anyone, so it is treated as data and checked.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, Params, Row};
use serde::de::DeserializeOwned;

use super::migrate::declare;
use super::{APPLICATION_ID, FORMAT_VERSION, Store, open_to_read};
use crate::plan::Plan;
use crate::record::{Event, Latency, Measured, Noise, Profile, Record, Round, Trial};
use crate::units::Metric;

impl Store {
    pub fn load(path: &Path) -> Result<Record> {
        let name = path.display();
        let unreadable = || format!("cannot read {name}");
        ensure!(path.metadata().with_context(unreadable)?.is_file(), "{name} is not a file");
        let mut header = Vec::new();
        File::open(path).and_then(|file| file.take(72).read_to_end(&mut header)).with_context(unreadable)?;
        let ours = header.starts_with(b"SQLite format 3\0") && header.get(68..) == Some(&APPLICATION_ID.to_be_bytes());
        ensure!(ours, "{name} is not an abperf results file");

        let db = open_to_read(path).with_context(unreadable)?;
        let damaged = |error: anyhow::Error| anyhow::anyhow!("{name} is damaged: {error}");
        let version: i32 =
            db.pragma_query_value(None, "user_version", |row| row.get(0)).map_err(|e| damaged(e.into()))?;
        ensure!(
            version == FORMAT_VERSION,
            "{name} has format {version}, and this abperf reads format {FORMAT_VERSION}; use a newer abperf"
        );
        read(&db).map_err(damaged)
    }
}

fn rows<T>(db: &Connection, sql: &str, params: impl Params, read: impl FnMut(&Row) -> Result<T>) -> Result<Vec<T>> {
    db.prepare_cached(sql)?.query_and_then(params, read)?.collect()
}

fn from_word<T: DeserializeOwned>(word: String) -> Result<T> {
    Ok(serde_json::from_value(word.into())?)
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
    // One transaction gives one consistent view of a file that a run is still writing.
    db.execute_batch("PRAGMA query_only = ON; PRAGMA trusted_schema = OFF; BEGIN")?;
    let programs = "SELECT count(*) FROM sqlite_schema WHERE type IN ('view', 'trigger') OR sql LIKE '%virtual%'";
    ensure!(db.query_row(programs, [], |row| row.get::<_, i64>(0))? == 0, "it holds views or triggers");

    let (plan, facts, ending): (String, Option<String>, Option<String>) =
        db.query_row("SELECT plan, facts, ending FROM experiment", [], |row| row.try_into())?;
    let mut plan: Plan = serde_json::from_str(&plan)?;
    for phase in plan.points.iter_mut().flat_map(|point| &mut point.phases) {
        phase.primary = declare(&phase.primary);
    }
    let whole = plan.points.iter().all(|point| point.keys.len() == plan.variants.len() && !point.phases.is_empty());
    ensure!(whole && !plan.variants.is_empty() && !plan.points.is_empty(), "its plan is incomplete");
    ensure!(plan.margin > 0.0 && plan.margin < 1.0, "its margin is not between 0% and 100%");

    let mut record = Record::new(plan);
    (record.facts, record.ending) = (from_json(facts)?.unwrap_or_default(), from_json(ending)?);
    let (points, variants) = (record.points.len(), record.plan.variants.len());
    let rounds = "SELECT number, point, purpose, sliced, seconds,
        neighbours, steal, cpu_pressure, io_pressure, memory_pressure, disturbed FROM round ORDER BY number";
    rows(db, rounds, [], |row| {
        let pressure = [row.get(7)?, row.get(8)?, row.get(9)?];
        let number = row.get(0)?;
        record.apply(&Event::Round(Round {
            number,
            point: index(row, 1, points, "point")?,
            purpose: from_word(row.get(2)?)?,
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
        let (point, variant) = (index(row, 0, points, "point")?, index(row, 1, variants, "variant")?);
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
        Ok(Trial {
            variant: index(row, 1, variants, "variant")?,
            host: row.get(2)?,
            boot: row.get(3)?,
            started: row.get(4)?,
            invalid: row.get(5)?,
            facts: from_json(row.get(6)?)?,
            messages: from_json(row.get(7)?)?.unwrap_or_default(),
            output: None,
            phases: rows(db, phases, [round, row.get(0)?], |row| read_measured(db, row))?,
        })
    })
}

fn read_measured(db: &Connection, phase: &Row) -> Result<Measured> {
    let id: i64 = phase.get(0)?;
    let metrics = "SELECT name, unit, better, value FROM metric WHERE phase = ? ORDER BY position";
    let histograms = "SELECT operation, nanoseconds, hdr FROM histogram WHERE phase = ? ORDER BY position";
    let mut profile: Option<Profile> = from_json(phase.get(4)?)?;
    for (metric, _) in profile.iter_mut().flat_map(|profile| &mut profile.observed) {
        *metric = declare(metric);
    }
    Ok(Measured {
        name: String::new(),
        seconds: phase.get(1)?,
        wrote: phase.get(2)?,
        counters: from_json(phase.get(3)?)?.unwrap_or_default(),
        profile,
        values: rows(db, metrics, [id], |row| {
            let metric = Metric::new(row.get_ref(0)?.as_str()?, from_word(row.get(1)?)?, from_word(row.get(2)?)?);
            Ok((declare(&metric), row.get(3)?))
        })?,
        latencies: rows(db, histograms, [id], |row| {
            Ok((row.get(0)?, Latency::decode(row.get::<_, i64>(1)?.try_into()?, row.get_ref(2)?.as_blob()?)?))
        })?,
    })
}

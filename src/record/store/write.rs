//! Turns events into the rows of a results file.

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, params};
use serde_json::to_string as to_json;

use super::format::{
    APPLICATION_ID, SavedCounters, SavedEnding, SavedFacts, SavedMeaning, SavedMessage, SavedMetric, SavedOwnFacts,
    SavedPhase, SavedPlan, SavedProfile, SavedPurpose, SavedSteadiness, SavedTimeline, to_word,
};
use super::migrate;
use crate::plan::Plan;
use crate::record::{Event, Measured, Noise, Round, Trial};

/// Makes an empty database the results file of the experiment called `id`.
pub fn experiment(db: &Connection, plan: &Plan, id: &str) -> Result<()> {
    db.pragma_update(None, "application_id", APPLICATION_ID)?;
    migrate::upgrade(db)?;
    let row = params![id, to_json(&SavedPlan::from(plan))?, env!("CARGO_PKG_VERSION")];
    db.execute("INSERT INTO experiment (id, plan, abperf) VALUES (?, ?, ?)", row)?;
    Ok(())
}

pub fn event(db: &Connection, event: &Event) -> Result<()> {
    match event {
        Event::Facts(facts) => db.execute("UPDATE experiment SET facts = ?", [to_json::<SavedFacts>(facts)?]),
        Event::Schedule { point, schedule } => {
            db.execute("REPLACE INTO style VALUES (?, ?)", params![*point as u32, schedule])
        }
        Event::Proof { point, variant, text } => {
            db.execute("INSERT INTO proof VALUES (?, ?, ?)", params![*point as u32, *variant as u32, text])
        }
        Event::Phases { point, phases } => {
            let phases: Vec<SavedPhase> = phases.iter().map(Into::into).collect();
            let row = [format!("$.points[{point}].phases"), to_json(&phases)?];
            db.execute("UPDATE experiment SET plan = json_set(plan, ?, json(?))", row)
        }
        Event::Resume(plan) => {
            db.execute("UPDATE experiment SET plan = ?, ending = NULL", [to_json(&SavedPlan::from(&**plan))?])
        }
        Event::Round(round) => return write_round(db, round),
        Event::Restart { point } => {
            let row = params![to_word(SavedPurpose::Pilot)?, *point as u32, to_word(SavedPurpose::Verdict)?];
            db.execute("UPDATE round SET purpose = ? WHERE point = ? AND purpose = ?", row)
        }
        Event::Note { point, text } => db.execute("INSERT INTO note VALUES (?, ?)", params![*point as u32, text]),
        Event::End(ending) => {
            db.execute("UPDATE experiment SET ending = ?", [to_json(&SavedEnding::from(ending.clone()))?])
        }
    }?;
    Ok(())
}

fn write_round(db: &Connection, round: &Round) -> Result<()> {
    let Round { number, sliced, seconds, noise, .. } = round;
    let Noise { neighbours, steal, pressure: [cpu, io, memory], disturbed } = noise;
    let purpose = to_word(SavedPurpose::from(round.purpose))?;
    let row =
        params![number, round.point as u32, purpose, sliced, seconds, neighbours, steal, cpu, io, memory, disturbed];
    db.prepare_cached("INSERT INTO round VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?.execute(row)?;
    (0..).zip(&round.trials).try_for_each(|(place, trial)| write_trial(db, round.number, place, trial))
}

fn write_trial(db: &Connection, round: u32, place: u32, trial: &Trial) -> Result<()> {
    let Trial { host, boot, started, invalid, .. } = trial;
    let facts = trial.facts.as_ref().map(to_json::<SavedOwnFacts>).transpose()?;
    let messages: Vec<SavedMessage> = trial.messages.iter().map(Into::into).collect();
    let row = params![round, place, trial.variant as u32, host, boot, started, invalid, facts, to_json(&messages)?];
    db.prepare_cached("INSERT INTO trial VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)")?.execute(row)?;
    if let Some(output) = &trial.output {
        db.prepare_cached("INSERT INTO output VALUES (?, ?, ?)")?.execute(params![round, place, output])?;
    }
    for (phase, measured) in (0u32..).zip(&trial.phases) {
        let counters = to_json::<SavedCounters>(&measured.counters)?;
        let profile = measured.profile.as_ref().map(|profile| to_json(&SavedProfile::from(profile))).transpose()?;
        let row = params![round, place, phase, measured.seconds, measured.wrote, counters, profile];
        let id = db.prepare_cached("INSERT INTO phase VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)")?.insert(row)?;
        write_measured(db, id, measured)?;
    }
    Ok(())
}

fn write_measured(db: &Connection, phase: i64, measured: &Measured) -> Result<()> {
    for (position, (metric, value)) in (0u32..).zip(&measured.values) {
        let SavedMetric { name, unit, better, meaning } = metric.into();
        let row = params![phase, position, name, unit, to_word(better)?, value, meaning_id(db, &meaning)?];
        db.prepare_cached("INSERT INTO metric VALUES (?, ?, ?, ?, ?, ?, ?)")?.execute(row)?;
    }
    for (position, (operation, latency)) in (0u32..).zip(&measured.latencies) {
        let (nanoseconds, bytes) = latency.encode()?;
        let row = params![phase, position, operation, i64::try_from(nanoseconds)?, bytes];
        db.prepare_cached("INSERT INTO histogram VALUES (?, ?, ?, ?, ?)")?.execute(row)?;
    }
    if let Some((timeline, slots)) = measured.timeline.as_ref().and_then(SavedTimeline::encode) {
        db.prepare_cached("INSERT INTO timeline VALUES (?, ?, ?)")?.execute(params![
            phase,
            to_json(&timeline)?,
            slots
        ])?;
    }
    if let Some(steadiness) = &measured.steadiness {
        let row = params![phase, to_json(&SavedSteadiness::from(steadiness))?];
        db.prepare_cached("INSERT INTO steadiness VALUES (?, ?)")?.execute(row)?;
    }
    Ok(())
}

/// Every trial repeats the same few meanings, so each is saved once and referred to by its id.
fn meaning_id(db: &Connection, meaning: &SavedMeaning) -> Result<i64> {
    let json = to_json(meaning)?;
    let known = db.prepare_cached("SELECT id FROM meaning WHERE json = ?")?.query_row([&json], |row| row.get(0));
    match known.optional()? {
        Some(id) => Ok(id),
        None => Ok(db.prepare_cached("INSERT INTO meaning (json) VALUES (?)")?.insert([&json])?),
    }
}

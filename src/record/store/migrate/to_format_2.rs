//! Format 2 saves what each metric means. Format 1 saved only a name, a unit and a direction, so the meaning is worked
//! out here from the names that format 1's writers used. Those are spelled out, since today's names may change.

use anyhow::{Context, Result};
use rusqlite::{Connection, params};
use serde_json::Value as Json;

use crate::record::store::format::{SavedBasis, SavedMeaning, SavedRole, SavedStatistic, SavedWork};

pub fn convert(db: &Connection) -> Result<()> {
    convert_values(db)?;
    edit_json(db, "experiment", "plan", |plan| {
        for point in items(plan, "points")? {
            for phase in items(point, "phases")? {
                add_meaning(phase.get_mut("primary"))?;
            }
        }
        Ok(())
    })?;
    edit_json(db, "phase", "profile", |profile| {
        items(profile, "observed")?.iter_mut().try_for_each(|pair| add_meaning(pair.get_mut(0)))
    })
}

fn convert_values(db: &Connection) -> Result<()> {
    let mut distinct = db.prepare("SELECT DISTINCT name, unit FROM metric")?;
    let metrics: Vec<(String, String)> = distinct.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?;
    // Without an index, each metric's update would read every value in the file.
    db.execute_batch("CREATE INDEX metric_by_name ON metric (name, unit)")?;
    for (name, unit) in metrics {
        let json = serde_json::to_string(&meaning(&name, &unit))?;
        let id = db.prepare_cached("INSERT INTO meaning (json) VALUES (?)")?.insert([json])?;
        db.prepare_cached("UPDATE metric SET meaning = ? WHERE name = ? AND unit = ?")?
            .execute(params![id, name, unit])?;
    }
    Ok(db.execute_batch("DROP INDEX metric_by_name")?)
}

/// Rewrites the JSON in one column of every row that has any.
fn edit_json(db: &Connection, table: &str, column: &str, edit: impl Fn(&mut Json) -> Result<()>) -> Result<()> {
    let mut select = db.prepare(&format!("SELECT rowid, {column} FROM {table} WHERE {column} IS NOT NULL"))?;
    let rows: Vec<(i64, String)> = select.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?;
    for (id, text) in rows {
        let mut json = serde_json::from_str(&text)?;
        edit(&mut json)?;
        db.execute(&format!("UPDATE {table} SET {column} = ? WHERE rowid = ?"), params![json.to_string(), id])?;
    }
    Ok(())
}

fn items<'a>(object: &'a mut Json, field: &str) -> Result<&'a mut Vec<Json>> {
    object.get_mut(field).and_then(Json::as_array_mut).with_context(|| format!("missing field `{field}`"))
}

fn add_meaning(metric: Option<&mut Json>) -> Result<()> {
    let fields = metric.and_then(Json::as_object_mut).context("a metric is missing")?;
    let text =
        |field: &str| fields.get(field).and_then(Json::as_str).with_context(|| format!("a metric has no {field}"));
    let meaning = serde_json::to_value(meaning(text("name")?, text("unit")?))?;
    fields.insert("meaning".into(), meaning);
    Ok(())
}

fn meaning(name: &str, unit: &str) -> SavedMeaning {
    let work = unit_of_work(name, unit);
    if let Some(latency) = latency_meaning(name) {
        return SavedMeaning { work, ..latency };
    }
    let role = match name {
        "operations/s" | "bytes/s" => Some(SavedRole::Throughput),
        "events/s" => Some(SavedRole::EventRate),
        "wall time" => Some(SavedRole::WallTime),
        "CPU time" => Some(SavedRole::CpuTime),
        "final sync" => Some(SavedRole::FinalSync),
        "server CPU %" => Some(SavedRole::ServerShare),
        _ if name.ends_with(" per operation") || name.starts_with("device read/") => Some(SavedRole::PerOperation),
        _ => None,
    };
    let last_word = name.rsplit_once(' ').map(|(_, word)| word);
    let part_of = last_word.filter(|word| ["operations/s", "bytes/s"].contains(word)).map(String::from);
    SavedMeaning { work, role, part_of, ..SavedMeaning::default() }
}

fn unit_of_work(name: &str, unit: &str) -> Option<SavedWork> {
    let (noun, basis) = match (unit, name) {
        ("B/s", _) => ("MiB", SavedBasis::Rate { size: 1_048_576.0 }),
        ("1/s", "queries/s") => ("query", SavedBasis::Rate { size: 1.0 }),
        ("1/s", "rows/s") => ("row", SavedBasis::Rate { size: 1.0 }),
        ("1/s", _) => ("operation", SavedBasis::Rate { size: 1.0 }),
        ("s", "wall time") => ("run", SavedBasis::Duration),
        ("s", "event latency mean") => ("event", SavedBasis::Paced),
        _ => return None,
    };
    Some(SavedWork { noun: noun.into(), basis })
}

/// Reads a name such as `latency mean` or `read latency p99`.
fn latency_meaning(name: &str) -> Option<SavedMeaning> {
    let (operation, word) = name.rsplit_once("latency ")?;
    let operation = operation.trim_end();
    let statistic = match word {
        "mean" => SavedStatistic::Mean,
        "max" => SavedStatistic::Max,
        _ => SavedStatistic::Percentile(
            word.strip_prefix('p')?.parse().ok().filter(|percent: &f64| percent.is_finite())?,
        ),
    };
    let is_completion = operation.ends_with("completion");
    Some(SavedMeaning {
        role: Some(SavedRole::Latency { operation: operation.into(), statistic }),
        part_of: (!operation.is_empty()).then(|| format!("latency {word}")),
        minor: ["p50", "p90", "p99.9", "p99.99", "max"].contains(&word) || is_completion && word != "p99",
        ..SavedMeaning::default()
    })
}

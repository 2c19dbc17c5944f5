//! The JSON report's comparisons as CSV, a row each.

use anyhow::Result;
use serde::Serialize;
use serde_json::Value as Json;

use super::{json, printable};
use crate::record::Record;

const COLUMNS: [&str; 26] = [
    "workload",
    "phase",
    "label",
    "params",
    "metric",
    "unit",
    "higher_is_better",
    "primary",
    "baseline/name",
    "baseline/n",
    "baseline/mean",
    "baseline/stddev",
    "candidate/name",
    "candidate/n",
    "candidate/mean",
    "candidate/stddev",
    "ratio",
    "low",
    "high",
    "p",
    "verdict",
    "reasons",
    "seconds_more",
    "gate/loss",
    "gate/result",
    "notable",
];

pub fn render(record: &Record) -> Result<String> {
    match record.plan.variants.len() {
        1 => table(&COLUMNS, json::lone_metrics(record)),
        _ => table(&COLUMNS, json::comparisons(record)),
    }
}

/// Writes one line for each row. Each of `columns` is the path of a field in the row's JSON, such as `baseline/mean`.
pub fn table(columns: &[&str], rows: impl IntoIterator<Item = impl Serialize>) -> Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(columns.iter().map(|path| path.trim_end_matches("/name").replace('/', "_")))?;
    for row in rows {
        let row = serde_json::to_value(row)?;
        writer
            .write_record(columns.iter().map(|path| row.pointer(&format!("/{path}")).map(field).unwrap_or_default()))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

fn field(value: &Json) -> String {
    if value.is_number() {
        return value.to_string();
    }
    let text = printable(&plain(value));
    // A spreadsheet would run these as formulas.
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}

fn plain(value: &Json) -> String {
    match value {
        Json::Null => String::new(),
        Json::String(text) => text.clone(),
        Json::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join("; "),
        Json::Object(pairs) => {
            pairs.iter().map(|(name, value)| format!("{name}={}", plain(value))).collect::<Vec<_>>().join(" ")
        }
        other => other.to_string(),
    }
}

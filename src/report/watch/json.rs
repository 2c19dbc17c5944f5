//! An observer's rows as lines of JSON.

use std::fmt::Write;

use anyhow::Result;
use serde_json::{Map, Value};

use super::span::{SampleSpan, SpanKind};
use crate::observe::sample::Row;

pub fn json_lines(rows: &[&dyn Row], span: &SampleSpan) -> Result<String> {
    let mut text = String::new();
    for row in rows {
        let mut line = Map::new();
        line.insert("time".into(), (span.end.as_millisecond() as f64 / 1e3).into());
        line.insert("seconds".into(), span.seconds.into());
        if span.kind == SpanKind::Total {
            line.insert("total".into(), true.into());
        }
        if let Value::Object(fields) = row.to_json()? {
            line.extend(fields);
        }
        if span.kind == SpanKind::SinceBoot {
            line.insert("since_boot".into(), true.into());
        }
        writeln!(text, "{}", Value::Object(line))?;
    }
    Ok(text)
}

//! What the probes' rows need beyond a line each: several lines, histograms and sentences.

use std::borrow::Cow;
use std::fmt::Write;

use serde_json::json;

use super::Span;
use crate::observe::Row;
use crate::report::number::{grouped, quantity};
use crate::report::{printable, wrap};
use crate::units::Unit;

/// Of processes, files and sources, an interval shows the largest so many, and the totals twice that.
const MOST_ROWS: usize = 10;
const BAR: f64 = 40.0;

fn text<'a>(row: &'a Row, key: &str) -> &'a str {
    row[key].as_str().unwrap_or_default()
}

fn filesystem_lines(row: &Row) -> Vec<Row> {
    let mount = row["mount"].as_str().map_or(format!("device {}", text(row, "device")), Into::into);
    let process = row
        .get("pid")
        .map(|pid| format!("{} {}", text(row, "command"), pid.as_u64().map(|pid| pid.to_string()).unwrap_or_default()));
    let mut places = [Some(mount), process, row["file"].as_str().map(Into::into)].into_iter().flatten();
    let patterns = ["sequential", "random", "page", "total", "", ""];
    let calls = ["lookups", "directory_reads", "attribute_calls", "creates", "removes", "renames"];
    let line = |(pattern, call): (&str, &str)| {
        let mut line = json!({ "where": places.next().unwrap_or_default(), "pattern": pattern, "call": format!(" {}", call.replace('_', " ")), "calls": row[call] });
        for field in ["reads", "writes", "read_bytes", "write_bytes"] {
            let of = |pattern: &str| row[format!("{pattern}_{field}")].as_u64();
            line[field] = match pattern {
                "" => json!(""),
                "total" => json!(patterns[..3].iter().filter_map(|pattern| of(pattern)).sum::<u64>()),
                _ => json!(of(pattern)),
            };
        }
        line
    };
    patterns.into_iter().zip(calls).map(line).collect()
}

/// The lines of a table, from rows of one kind.
pub fn unfold(rows: &[Row], is_total: bool) -> Cow<'_, [Row]> {
    let largest = &rows[..rows.len().min(MOST_ROWS << u8::from(is_total))];
    let typed = |row: &Row| {
        let mut row = row.clone();
        row["type"] = json!(if row["soft"] == true { "soft" } else { "hard" });
        row
    };
    match text(&rows[0], "kind") {
        "filesystem" => largest.iter().flat_map(filesystem_lines).collect(),
        "source" => largest.iter().map(typed).collect(),
        "victim" | "preemptor" => largest.into(),
        _ => rows.into(),
    }
}

fn histogram(title: &str, histogram: &Row, unit: Unit, output: &mut String) {
    let buckets = histogram["buckets"].as_array().map_or(&[][..], Vec::as_slice);
    let count = |bucket: &Row| bucket["count"].as_u64().unwrap_or(0);
    let Some(most) = buckets.iter().map(count).max() else { return };
    let _ = writeln!(output, "\n{}", printable(title));
    for bucket in buckets {
        let limit = |key: &str| {
            if unit == Unit::Plain {
                grouped(bucket[key].as_f64().unwrap_or(0.0) as u64)
            } else {
                quantity(bucket[key].as_f64(), unit)
            }
        };
        let bar = "#".repeat((count(bucket) as f64 / most as f64 * BAR).round() as usize);
        *output +=
            format!("  {:>8} to < {:<8} {:>11}  {bar}", limit("from"), limit("to"), grouped(count(bucket))).trim_end();
        output.push('\n');
    }
}

/// What follows a span's tables.
pub fn closing(span: &Span) -> String {
    let mut output = String::new();
    let has_hits = span.rows.iter().any(|row| row["group"] == "cache hit" && row["queries"] != 0);
    for row in span.rows {
        match text(row, "kind") {
            "lost" if row["events"] != 0 => output += &format!("{} events were lost.\n", row["events"]),
            _ if !span.is_total => {}
            "requests" => {
                let parts = [("latency", Unit::Seconds), ("size", Unit::Bytes), ("depth", Unit::Plain)];
                for (part, unit) in parts.into_iter().filter(|(part, _)| *part != "size" || row["bytes"] != 0) {
                    histogram(
                        &format!("{} {}, {part}", text(row, "device"), text(row, "operation")),
                        &row[part],
                        unit,
                        &mut output,
                    );
                }
            }
            "queries" if has_hits || row["group"] != "cache miss" => {
                histogram(&format!("Latency, {}", text(row, "group")), &row["latency"], Unit::Seconds, &mut output)
            }
            "fence" => {
                let (source, cpus, share) =
                    (text(row, "source"), text(row, "cpus"), row["share"].as_f64().unwrap_or(0.0) * 100.0);
                let advice = match row["everywhere"] == true {
                    true => "It comes on every CPU, so steer it to a few before fencing those off.".into(),
                    false => format!("It comes on CPU {cpus}: keep the processes that matter off there."),
                };
                output += &format!(
                    "\n{}",
                    wrap("", &format!("{source} took {share:.0}% of the time that processes lost. {advice}"))
                );
            }
            "note" => output += &wrap("", text(row, "text")),
            _ => {}
        }
    }
    output
}

//! What `abperf facts` shows: one snapshot, or two side by side.

use anyhow::Result;
use serde::Serialize;

use super::document::Align::Left;
use super::document::{Document, Table};
use super::json::DifferenceJson;
use super::number::counted;
use super::{Format, csv, json, markdown, surroundings, text};
use crate::analysis::Difference;
use crate::record::Facts;

#[derive(Serialize)]
struct SnapshotJson<'a> {
    facts: &'a Facts,
    noise: &'a [String],
}

#[derive(Serialize)]
struct DifferencesJson {
    differences: Vec<DifferenceJson>,
}

#[derive(Serialize)]
struct FactRow<'a> {
    fact: &'a str,
    value: &'a str,
}

#[derive(Serialize)]
struct ChangeRow<'a> {
    fact: &'a str,
    before: Option<&'a str>,
    after: Option<&'a str>,
}

/// A snapshot in the form that is saved, which is also what `--format json` prints.
pub fn snapshot_json(facts: &Facts, noise: &[String]) -> Result<String> {
    json::render(&SnapshotJson { facts, noise })
}

pub fn render_snapshot(facts: &Facts, noise: &[String], all: bool, format: Format) -> Result<String> {
    let is_brief = |name: &str| {
        let is_queue = name.starts_with("queue.")
            && !["scheduler", "write_cache", "nr_requests", "read_ahead_kb"].iter().any(|main| name.ends_with(main));
        !(name.starts_with("sysctl.") || name == "cpu flags" || is_queue || facts[name] == "Not affected")
    };
    let mut table = Table::new([("fact", Left), ("value", Left)]);
    table.rows = facts
        .iter()
        .filter(|(name, _)| all || is_brief(name))
        .map(|(name, value)| {
            vec![name.clone(), if name == "mount options" { value.replace(',', ", ") } else { value.clone() }]
        })
        .collect();
    let hidden = facts.len() - table.rows.len();
    let document = Document {
        command: None,
        why: Vec::new(),
        answer: vec![match noise.len() {
            0 => "Nothing here is known to make this machine noisy.".into(),
            sources => format!("{} will make this machine noisy; they are listed last.", counted(sources, "thing")),
        }],
        basis: if hidden > 0 {
            format!("--all shows {hidden} more facts, most of them sysctls.")
        } else {
            String::new()
        },
        tables: vec![table],
        notes: noise.iter().map(|source| ("Noise", source.clone())).collect(),
        details: Vec::new(),
    };
    Ok(match format {
        Format::Text => text::render(&document),
        Format::Mail => super::mail::render(&document),
        Format::Benchfmt => anyhow::bail!(super::ONLY_FOR_RESULTS),
        Format::Markdown => markdown::render(&document),
        Format::Html => super::html::render(&document),
        Format::Json => snapshot_json(facts, noise)?,
        Format::Csv => csv::table(&["fact", "value"], facts.iter().map(|(fact, value)| FactRow { fact, value }))?,
    })
}

pub fn render_snapshots(names: [&str; 2], facts: [&Facts; 2], format: Format) -> Result<String> {
    let all: std::collections::BTreeSet<&String> = facts.iter().flat_map(|facts| facts.keys()).collect();
    let difference = |name: &String| Difference {
        fact: name.clone(),
        values: facts.map(|own| own.get(name).cloned()).into(),
        intended: false,
        is_obvious: false,
    };
    let differences: Vec<Difference> =
        all.into_iter().map(difference).filter(|own| own.values[0] != own.values[1]).collect();
    let document = Document {
        answer: vec![format!("{} and {} differ in {}.", names[0], names[1], counted(differences.len(), "fact"))],
        notes: differences.iter().map(|difference| ("Differs", surroundings::describe(difference, &names))).collect(),
        ..Document::default()
    };
    let rows = differences.iter().map(|difference| ChangeRow {
        fact: &difference.fact,
        before: difference.values[0].as_deref(),
        after: difference.values[1].as_deref(),
    });
    Ok(match format {
        Format::Text => text::render(&document),
        Format::Mail => super::mail::render(&document),
        Format::Benchfmt => anyhow::bail!(super::ONLY_FOR_RESULTS),
        Format::Markdown => markdown::render(&document),
        Format::Html => super::html::render(&document),
        Format::Json => json::render(&DifferencesJson { differences: DifferenceJson::all(&differences, &names) })?,
        Format::Csv => csv::table(&["fact", "before", "after"], rows)?,
    })
}

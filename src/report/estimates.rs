//! What `abperf amp` shows.

use anyhow::Result;
use serde_json::json;

use super::document::Align::{Left, Right};
use super::document::{Document, Table};
use super::number::{counted, quantity};
use super::{Format, csv, markdown, text};
use crate::analysis::Model;
use crate::units::{Unit, rough_size};

const MEANINGS: [(&str, &str); 4] = [
    ("Read", "bytes read for a point query, over the row's bytes, with that cache and no more"),
    ("Write", "bytes written for a byte changed, when rows are updated at random and no two share a page"),
    ("Space", "bytes stored for a byte of data, without compression"),
    ("Cache", "the memory for a point query to cost at most one storage read"),
];

pub fn render_estimates(model: &Model, format: Format) -> Result<String> {
    let estimates = model.estimates();
    let numbers = ["read", "write", "space", "cache", "of the data"].map(|title| (title, Right));
    let mut table = Table::new([("structure", Left), ("index", Left)].into_iter().chain(numbers));
    for own in &estimates {
        let [read, write, space, share] =
            [own.read, own.write, own.space, own.cache * 100.0].map(|value| quantity(Some(value), Unit::Plain));
        table.rows.push(vec![
            own.structure.into(),
            own.index.into(),
            read,
            write,
            space,
            rough_size(own.cache_bytes),
            share + "%",
        ]);
    }
    let [row, page, data] = [model.key + model.value, model.page, model.data()].map(rough_size);
    let document = Document {
        answer: vec![format!(
            "Estimated amplification of {} of {row} ({data}), in pages of {page}.",
            counted(model.rows as usize, "row")
        )],
        tables: vec![table],
        notes: MEANINGS.map(|(label, meaning)| (label, meaning.into())).into(),
        ..Document::default()
    };
    let columns = ["structure", "index", "read", "read_bytes", "write", "space", "cache", "cache_bytes"];
    Ok(match format {
        Format::Text => text::render(&document),
        Format::Markdown => markdown::render(&document),
        Format::Html => super::html::render(&document),
        Format::Json => serde_json::to_string_pretty(&json!({ "model": model, "estimates": estimates }))? + "\n",
        Format::Csv => csv::table(&columns, estimates.iter().map(|own| json!(own)))?,
    })
}

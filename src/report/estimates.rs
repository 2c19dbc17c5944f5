//! What `abperf amp` shows.

use anyhow::Result;
use serde::Serialize;

use super::document::Align::{Left, Right};
use super::document::{Document, Table};
use super::number::{counted, quantity};
use super::{Format, csv, json, markdown, text};
use crate::analysis::{Estimate, Model};
use crate::units::{Unit, rough_size};

const MEANINGS: [(&str, &str); 4] = [
    ("Read", "bytes read for a point query, over the row's bytes, with that cache and no more"),
    ("Write", "bytes written for a byte changed, when rows are updated at random and no two share a page"),
    ("Space", "bytes stored for a byte of data, without compression"),
    ("Cache", "the memory for a point query to cost at most one storage read"),
];

#[derive(Serialize)]
struct EstimatesJson {
    model: ModelJson,
    estimates: Vec<EstimateJson>,
}

#[derive(Serialize)]
struct ModelJson {
    rows: f64,
    key: f64,
    value: f64,
    page: f64,
    fill: f64,
    memtable: f64,
    fanout: f64,
    bloom_bits: f64,
    live: f64,
}

#[derive(Serialize)]
struct EstimateJson {
    structure: &'static str,
    index: &'static str,
    read: f64,
    read_bytes: f64,
    write: f64,
    space: f64,
    cache: f64,
    cache_bytes: f64,
}

impl From<Model> for ModelJson {
    fn from(model: Model) -> Self {
        let Model { rows, key, value, page, fill, memtable, fanout, bloom_bits, live } = model;
        Self { rows, key, value, page, fill, memtable, fanout, bloom_bits, live }
    }
}

impl From<Estimate> for EstimateJson {
    fn from(estimate: Estimate) -> Self {
        let Estimate { structure, index, read, read_bytes, write, space, cache, cache_bytes } = estimate;
        Self { structure, index, read, read_bytes, write, space, cache, cache_bytes }
    }
}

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
    let rows = estimates.iter().copied().map(EstimateJson::from);
    Ok(match format {
        Format::Text => text::render(&document),
        Format::Mail => super::mail::render(&document),
        Format::Benchfmt => anyhow::bail!(super::ONLY_FOR_RESULTS),
        Format::Markdown => markdown::render(&document),
        Format::Html => super::html::render(&document),
        Format::Json => json::render(&EstimatesJson { model: (*model).into(), estimates: rows.collect() })?,
        Format::Csv => csv::table(&columns, rows)?,
    })
}

//! The readers of other tools' output, through `abperf read` and `abperf compare`.

mod db_bench;
mod fio;
mod harness;
mod hyperfine;
mod intervals;
mod ior;
mod kernel;
mod metadata;
mod network;
mod pgbench;
mod strictness;
mod sysbench;
mod tables;

use serde_json::Value;

use crate::support::{Place, primaries};

const DATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data");
const MIB: f64 = 1_048_576.0;

fn fixture(name: &str) -> String {
    std::fs::read_to_string(format!("{DATA}/{name}")).unwrap()
}

/// A fixture with `from`, which it must hold, replaced.
#[track_caller]
fn edited(name: &str, from: &str, to: &str) -> String {
    let text = fixture(name);
    assert!(text.contains(from), "{name} has no `{from}`");
    text.replace(from, to)
}

/// What `abperf read` finds in some text.
#[track_caller]
fn read(status: i32, text: &str) -> Value {
    let place = Place::in_memory();
    place.write("input", text);
    place.sh("abperf read input --format json").expect(status).json()
}

/// Compares the sides in one text, or several texts as the sides.
#[track_caller]
fn compare(status: i32, sides: &[&str], flags: &str) -> Value {
    let place = Place::in_memory();
    let names = &["old", "new"][..sides.len()];
    names.iter().zip(sides).for_each(|(name, text)| place.write(name, text));
    place.sh(&format!("abperf compare {} {flags} --format json", names.join(" "))).expect(status).json()
}

/// The samples of one metric in one phase.
fn samples(reading: &Value, phase: &str, metric: &str) -> Vec<f64> {
    let is_it = |own: &&Value| own["phase"].as_str().unwrap_or("") == phase && own["metric"] == metric;
    let all = reading["measurements"].as_array().unwrap().iter().filter(is_it);
    all.filter(|own| own["sample"] == true).map(|own| own["value"].as_f64().unwrap()).collect()
}

fn ratios(report: &Value) -> Vec<f64> {
    primaries(report).map(|own| own["ratio"].as_f64().unwrap()).collect()
}

/// Checks values to a thousandth.
#[track_caller]
fn assert_near(found: &[f64], expected: &[f64]) {
    let is_near = |(found, expected): (&f64, &f64)| (found / expected - 1.0).abs() < 1e-3;
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(is_near), "{found:?} is not {expected:?}");
}

//! Results files that earlier releases wrote.
//!
//! Commit 096f6b1 wrote those of format 1. Beside each is that commit's JSON report of it, without the clues, which
//! are a judgement and not data. None of these files may ever be written again.

use serde_json::Value;

use crate::support::Place;

const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/format-1");

/// Checks that `now` holds all that `then` did. It may have more fields.
fn assert_kept(then: &Value, now: &Value, path: &str) {
    match (then, now) {
        (Value::Object(fields), Value::Object(_)) => {
            for (name, value) in fields {
                let kept = now.get(name).unwrap_or_else(|| panic!("{path}.{name} is lost"));
                assert_kept(value, kept, &format!("{path}.{name}"));
            }
        }
        (Value::Array(then), Value::Array(now)) => {
            assert_eq!(then.len(), now.len(), "{path}");
            for (index, (then, now)) in then.iter().zip(now).enumerate() {
                assert_kept(then, now, &format!("{path}[{index}]"));
            }
        }
        (Value::Number(then), Value::Number(now)) => {
            let [then, now] = [then, now].map(|number| number.as_f64().unwrap());
            assert!((then - now).abs() <= then.abs() * 1e-9, "{path} was {then} and is {now}");
        }
        _ => assert_eq!(then, now, "{path}"),
    }
}

#[test]
fn files_of_format_1_open_whole() {
    let place = Place::new();
    for (name, status) in [("sweep", 0), ("profiled", 0), ("database", 0), ("tool", 3)] {
        let saved = std::fs::read(format!("{FORMAT_1}/{name}.abperf")).unwrap();
        place.write(name, &saved);
        let then = serde_json::from_slice(&std::fs::read(format!("{FORMAT_1}/{name}.json")).unwrap()).unwrap();
        assert_kept(&then, &place.sh(&format!("abperf report {name} --format json")).expect(status).json(), name);
        for format in ["text", "markdown", "csv", "html"] {
            place.sh(&format!("abperf report {name} --all --format {format}")).expect(status);
        }
        place.sh(&format!("abperf read {name}")).expect(status);
        assert!(std::fs::read(place.path(name)).unwrap() == saved, "reading {name} changed it");
    }
}

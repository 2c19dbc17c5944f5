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

/// Takes out of `then` the figures that are worked out from a profile, which is now scaled to the measured CPU time and
/// waits. The same functions must come out with nearly the same times, and the parts must add up to the same change.
fn take_profile_figures(then: &mut Value, now: &Value) {
    let take = |own: &mut Value, name: &str| own.as_object_mut().unwrap().remove(name).unwrap().as_f64().unwrap();
    for (then, now) in
        then["comparisons"].as_array_mut().unwrap().iter_mut().zip(now["comparisons"].as_array().unwrap())
    {
        if then["time"].is_null() {
            continue;
        }
        for (place, function) in then["profile"].as_array_mut().unwrap().iter_mut().enumerate() {
            for name in ["baseline", "candidate", "change"] {
                let ratio = now["profile"][place][name].as_f64().unwrap() / take(function, name);
                assert!((0.97..1.03).contains(&ratio), "{}", now["profile"]);
            }
        }
        let names = ["running", "waiting_for_cpu", "waiting_for_io", "waiting_for_locks", "unexplained"];
        let whole: f64 = names.iter().map(|name| take(&mut then["time"], name)).sum();
        let parts = now["time"]["parts"].as_array().unwrap().iter().map(|part| &part["change"]);
        let sum: f64 = parts.chain([&now["time"]["unexplained"]]).map(|own| own.as_f64().unwrap()).sum();
        assert!((sum / whole - 1.0).abs() < 1e-9, "{}", now["time"]);
    }
}

#[test]
fn files_of_format_1_open_whole() {
    let place = Place::new();
    for (name, status) in [("sweep", 0), ("profiled", 0), ("database", 0), ("tool", 3)] {
        let saved = std::fs::read(format!("{FORMAT_1}/{name}.abperf")).unwrap();
        place.write(name, &saved);
        let mut then = serde_json::from_slice(&std::fs::read(format!("{FORMAT_1}/{name}.json")).unwrap()).unwrap();
        let now = place.sh(&format!("abperf report {name} --format json")).expect(status).json();
        take_profile_figures(&mut then, &now);
        assert_kept(&then, &now, name);
        for format in ["text", "markdown", "csv", "html"] {
            place.sh(&format!("abperf report {name} --all --format {format}")).expect(status);
        }
        place.sh(&format!("abperf read {name}")).expect(status);
        assert!(std::fs::read(place.path(name)).unwrap() == saved, "reading {name} changed it");
    }
}

#[test]
fn resume_upgrades_a_file_of_format_1() {
    let place = Place::new();
    place.run(0, "command --set cmd=true --vary name=a,b --rounds 2 -o results");
    let db = rusqlite::Connection::open(place.path("results")).unwrap();
    let to_format_1 = "ALTER TABLE metric DROP COLUMN meaning; DROP TABLE meaning;
        DROP TABLE timeline; DROP TABLE steadiness; PRAGMA user_version = 1;
        UPDATE experiment SET plan = json_remove(plan, '$.points[0].phases[0].primary.meaning')";
    db.execute_batch(to_format_1).unwrap();
    let format = || db.pragma_query_value(None, "user_version", |row| row.get::<_, i32>(0)).unwrap();

    place.sh("abperf resume results --rounds 1").expect(2).says("already has that many rounds");
    assert_eq!(format(), 1);
    place.sh("abperf resume results --rounds 4").expect(0);
    assert_eq!(format(), 2);
    let report = place.sh("abperf report results --format json").expect(0).json();
    assert_eq!(report["comparisons"][0]["candidate"]["n"], 4);
    assert_eq!(report["comparisons"][0]["counters"][0]["per"], "run");
}

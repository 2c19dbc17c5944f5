//! Timelines in results files and reports.

use crate::support::{BRIEF, Place};

#[test]
fn a_timeline_is_saved_and_a_damaged_one_is_refused() {
    let place = Place::new();
    let report = place.run(0, &format!("syscall --set tests=null --vary threads=1,2 --rounds 2 {BRIEF} -o results"));
    let timelines = report["cells"][0]["variants"][1]["timeline"].as_array().unwrap();
    let work = timelines[1]["work"].as_array().unwrap();
    assert!(timelines.len() == 2 && work.iter().any(|work| work.as_f64() > Some(0.0)), "{timelines:?}");
    assert_eq!(timelines[1]["latency_mean"].as_array().unwrap().len(), work.len());
    place.sh("abperf read results").expect(0).says("timeline");

    for (change, status, expected) in [
        ("json = json_set(json, '$.interval', 0)", 2, "interval is not a length of time"),
        ("json = json_set(json, '$.seconds', 1e300)", 2, "length is not a length of time"),
        ("json = json_set(json, '$.marks', json('[[\"flush\", 2, 1]]'))", 2, "not a stretch of time"),
        ("slots = zeroblob(16 * 257)", 2, "too many intervals"),
        ("slots = zeroblob(17)", 2, "in the middle of an interval"),
        ("slots = x'0000c07f000000000000000000000000'", 2, "not finite"),
        (
            "json = json_set(json, '$.interval', 1e-6, '$.seconds', 1e9, '$.marks', json('[[\"flush\", 0, 1e9]]'))",
            0,
            "",
        ),
        ("json = json_set(json, '$.from', 1e9), slots = x''", 0, ""),
    ] {
        place.sh("cp results changed").expect(0);
        let db = rusqlite::Connection::open(place.path("changed")).unwrap();
        db.execute_batch(&format!("UPDATE timeline SET {change}")).unwrap();
        for format in ["text", "html"] {
            place.sh(&format!("abperf report changed --format {format}")).expect(status).says(expected);
        }
    }
}

#[test]
fn an_imported_stall_is_drawn() {
    let place = Place::new();
    let stalled = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/intervals/db_bench.txt");
    place.sh(&format!("cp '{stalled}' a; cp a b")).expect(0);
    place.sh("abperf compare a b").expect(0).says("rate in each").says("▁▁");
    place.sh("abperf compare a b --format html").expect(0).says("Rate over time");
    assert_eq!(place.sh("abperf read a --format json").expect(0).json()["timelines"][0]["round"], 1);
}

#[test]
fn a_dry_run_says_that_writes_are_aged() {
    let place = Place::new();
    let dry_run = |flags: &str| {
        place.sh(&format!("abperf run oltp --set server=sqlite --set tests=insert --dry-run {flags}")).expect(0).stdout
    };
    assert!(dry_run("").contains("writes are aged") && !dry_run("--set steady=false").contains("writes are aged"));
}

//! Sides that differ in an option, and the rules that `compare` shares with `run`.

use serde_json::{Value, json};

use super::compare;
use crate::support::{BRIEF, Place, assert_holds, difference, primaries};

/// Saves five results of a fio job that ran for `seconds` at about `rate`, with a latency of 1 s over that.
fn save(place: &Place, folder: &str, options: Value, rate: f64, seconds: f64) {
    std::fs::create_dir_all(place.path(folder)).unwrap();
    for noise in [1.0, 1.002, 0.998, 1.001, 0.999] {
        let (rate, direction) = (rate * noise, options["rw"].as_str().unwrap());
        let job = json!({
            "jobname": "j", "job options": options,
            direction: { "iops": rate, "bw_bytes": rate * 4096.0, "runtime": seconds * 1e3, "lat_ns": { "mean": 1e9 / rate } },
        });
        let name = format!("{folder}/{}.json", place.list(folder).len());
        place.write(&name, json!({ "fio version": "fio-3.33", "jobs": [job] }).to_string());
    }
}

#[test]
fn sides_that_differ_in_an_option_throughout_are_compared() {
    let place = Place::new();
    for (engine, rate) in [("libaio", 1000.0), ("io_uring", 1250.0)] {
        for depth in ["1", "8"] {
            save(&place, engine, json!({ "rw": "read", "ioengine": engine, "iodepth": depth }), rate, 30.0);
        }
    }
    let report = compare(&place, 0, "libaio io_uring --fail-if-worse 5%");
    let verdicts: Vec<_> = primaries(&report).map(|own| (own["label"].as_str(), own["verdict"].as_str())).collect();
    assert_eq!(verdicts, ["iodepth=1", "iodepth=8"].map(|label| (Some(label), Some("better"))));
    assert_eq!(difference(&report, "ioengine")["intended"], true);
    place.sh("abperf compare libaio io_uring").expect(0).says("Differs ioengine: libaio → io_uring");
}

#[test]
fn an_option_that_changes_the_work_is_judged_only_on_request() {
    let place = Place::new();
    for (option, values) in [("size", ["1g", "64m"]), ("runtime", ["30", "31"]), ("bs", ["4k", "8k"])] {
        for (value, rate) in values.into_iter().zip([1000.0, 1250.0]) {
            save(&place, value, json!({ "rw": "read", option: value }), rate, 30.0);
        }
        let sides = values.join(" ");
        let report = compare(&place, 4, &format!("{sides} --fail-if-worse 5%"));
        let first = &report["comparisons"][0];
        assert!(first["verdict"] == "unknown" && (first["ratio"].as_f64().unwrap() - 1.25).abs() < 1e-9, "{first}");
        assert_holds(&first["reasons"], &format!("--ignore '{option}'"));
        let report = compare(&place, 0, &format!("{sides} --ignore {option}"));
        assert!(report["comparisons"][0]["verdict"] == "better" && difference(&report, option)["intended"] == true);
    }
}

#[test]
fn a_parameter_that_is_swept_is_not_taken_for_the_change() {
    let place = Place::new();
    place.write(
        "t.csv",
        "variant,workload,clients,qps\nold,a,1,10\nold,a,8,50\nnew,a,1,10\nnew,a,8,50\nold,b,1,10\nnew,b,8,50\n",
    );
    let report = compare(&place, 0, "t.csv --by clients");
    assert!(primaries(&report).all(|own| own["workload"] == "a" && own["ratio"] == 1.0));
    assert_holds(&report["remarks"], "b clients=8 is only in new");
}

#[test]
fn same_needs_a_minute_of_writes() {
    let place = Place::new();
    let verdict = |mode: &str, seconds: f64| {
        let sides = ["a", "b"].map(|side| format!("{side}-{mode}-{seconds}"));
        sides.iter().for_each(|side| save(&place, side, json!({ "rw": mode }), 1000.0, seconds / 5.0));
        compare(&place, 0, &sides.join(" "))["comparisons"][0]["verdict"].clone()
    };
    assert_eq!([verdict("read", 12.0), verdict("write", 12.0), verdict("write", 65.0)], ["same", "unknown", "same"]);
}

#[test]
fn latency_decides_if_either_side_has_a_fixed_rate() {
    let place = Place::new();
    save(&place, "free", json!({ "rw": "read" }), 2000.0, 30.0);
    save(&place, "paced", json!({ "rw": "read", "rate_iops": "1000" }), 1000.0, 30.0);
    for sides in ["free paced", "paced free"] {
        let first = &compare(&place, 0, sides)["comparisons"][0];
        assert!(first["metric"] == "latency mean" && first["verdict"] == "unknown", "{first}");
    }
}

#[test]
fn results_files_with_trials_of_other_lengths_are_not_judged() {
    let place = Place::in_memory();
    for (name, trial) in [("usual", ""), ("short", "--set trial=10ms"), ("long", "--set trial=150ms")] {
        place.sh(&format!("abperf run syscall --set tests=null --rounds 2 {trial} -o {name}")).expect(0);
    }
    let report = compare(&place, 0, "short long");
    assert_eq!(difference(&report, "trial")["values"], json!({ "short": "10ms", "long": "150ms" }));
    assert_holds(&report["comparisons"][0]["reasons"], "--ignore 'trial'");
    let report = compare(&place, 0, "usual long");
    assert_holds(&difference(&report, "trial")["values"]["usual"], "about 0.");
    assert_holds(&report["comparisons"][0]["reasons"], "--ignore 'trial'");
}

#[test]
fn a_metric_decides_or_is_refused() {
    let place = Place::in_memory();
    for name in ["one", "other"] {
        place.sh(&format!("abperf run command --set cmd=true --rounds 2 {BRIEF} -o {name}")).expect(0);
    }
    place.sh("abperf compare one other --metric nonsense").expect(2).says("--metric nonsense").says("CPU time");
    place.sh("abperf compare one other --by clients").expect(2).says("--by says how to read a table");
    place.sh("abperf read one --metric nonsense").expect(2).says("--metric says how to read a table");
    let report = compare(&place, 0, "one other --metric 'cpu time'");
    assert_eq!(Vec::from_iter(primaries(&report).map(|own| &own["metric"])), ["CPU time"]);
}

//! hyperfine's exports.

use serde_json::Value;

use super::{assert_near, compare, edited, fixture, ratios, read, samples};
use crate::support::{Place, assert_holds, has, primaries};

fn sides(report: &Value) -> Vec<[&str; 2]> {
    primaries(report).map(|own| ["baseline", "candidate"].map(|side| own[side]["name"].as_str().unwrap())).collect()
}

#[test]
fn the_parameter_of_a_single_command_gives_the_sides() {
    let report = compare(0, &[&fixture("hyperfine/branches.json")], "");
    assert_eq!(sides(&report), [["0.01", "0.02"]]);
    assert_near(&ratios(&report), &[1.4158]);
    // Between two files, its values are the cells.
    let other = edited("hyperfine/branches.json", "sh -c", "bash -c");
    let report = compare(0, &[&fixture("hyperfine/branches.json"), &other], "");
    assert_eq!(
        primaries(&report).map(|own| own["label"].as_str().unwrap()).collect::<Vec<_>>(),
        ["branch=0.01", "branch=0.02"]
    );
    assert_holds(&report["differences"], "bash -c");
}

#[test]
fn a_matrix_has_a_variant_for_each_command_and_a_cell_for_each_set_of_values() {
    let report = compare(0, &[&fixture("hyperfine/matrix.json")], "");
    assert_eq!(sides(&report), [[r#"sh -c "sleep 0.0$0" {a} {b}"#, r#"sh -c "sleep 0.0${0}5" {a} {b}"#]; 4]);
    assert_near(&ratios(&report), &[1.0602, 1.1462, 1.3819, 1.1473]);
}

#[test]
fn sorted_results_keep_their_commands() {
    let result = |name: &str, n: u32, time: u32| {
        format!(r#"{{"command": "{name} {n}", "mean": {time}, "times": [{time}], "parameters": {{"n": "{n}"}}}}"#)
    };
    let results = [result("a", 1, 1), result("b", 1, 2), result("b", 2, 3), result("a", 2, 6)].join(",");
    assert_eq!(ratios(&compare(0, &[&format!(r#"{{"results": [{results}]}}"#)], "")), [2.0, 0.5]);
}

#[test]
fn commands_that_fail_are_compared_only_if_they_end_alike() {
    let text = fixture("hyperfine/ignored.json");
    let report = compare(0, &[&text], "");
    assert_near(&ratios(&report), &[1.5267]);
    assert_holds(&report["remarks"], "status 1");
    for statuses in [[0, 1], [2, 1], [127, 127], [139, 139]] {
        let mut export: Value = serde_json::from_str(&text).unwrap();
        for (index, status) in statuses.into_iter().enumerate() {
            export["results"][index]["exit_codes"] = vec![status; 5].into();
        }
        assert_eq!(compare(3, &[&export.to_string()], "")["comparisons"][0]["verdict"], "invalid", "{statuses:?}");
    }
}

#[test]
fn a_csv_export_gives_means_and_advice() {
    let report = compare(0, &[&fixture("hyperfine/export.csv")], "");
    assert_near(&ratios(&report), &[1.5267]);
    assert_eq!(report["comparisons"][0]["verdict"], "unknown");
    assert_holds(&report["remarks"], "--export-json");
    assert_near(&ratios(&compare(0, &[&(fixture("hyperfine/export.csv") + "Total,0.047\n")], "")), &[1.5267]);
}

#[test]
fn version_2_is_read_with_its_other_metrics() {
    let text = fixture("hyperfine/2.0.json");
    let export: Value = serde_json::from_str(&text).unwrap();
    let report = compare(0, &[&text], "");
    assert_eq!(sides(&report), [["short", "long"]]);
    let reading = read(0, &text);
    for (metric, key) in
        [("wall time", "time_wall_clock"), ("CPU time", "time_cpu"), ("peak memory", "memory_peak_resident")]
    {
        let runs = export["results"].as_array().unwrap().iter().flat_map(|own| own["measurements"].as_array().unwrap());
        let expected: Vec<f64> = runs.map(|run| run[key]["value"].as_f64().unwrap()).collect();
        assert_eq!(samples(&reading, "", metric), expected);
    }
    // The table is of the same runs, in milliseconds and MiB.
    let table = compare(0, &[&fixture("hyperfine/2.0.csv")], "");
    let means =
        |report: &Value| ["baseline", "candidate"].map(|side| report["comparisons"][0][side]["mean"].as_f64().unwrap());
    assert_near(&means(&table), &means(&report));

    let chosen = text.replace(r#""primary_metric": "time_wall_clock""#, r#""primary_metric": "memory_peak_resident""#);
    assert_eq!(compare(0, &[&chosen], "")["comparisons"][0]["metric"], "peak memory");
    read(3, &edited("hyperfine/2.0.json", r#""exit_code": 0"#, r#""exit_code": null"#));
}

#[test]
fn an_export_that_is_not_understood_is_refused() {
    let place = Place::in_memory();
    for (text, why) in [
        (edited("hyperfine/2.0.json", r#""second""#, r#""millisecond""#), "millisecond"),
        (edited("hyperfine/2.0.json", r#""schema_version": 2"#, r#""schema_version": 3"#), "schema_version is 3"),
        (edited("hyperfine/branches.json", "0.023371958", r#""0,023""#), "result 1: its time is \"0,023\""),
    ] {
        place.write("export", text);
        place.sh("abperf read export").expect(2).says(why);
    }
}

#[test]
fn the_real_hyperfine_agrees_with_itself_in_json_and_csv() {
    if !has("hyperfine") {
        return;
    }
    let place = Place::in_memory();
    let commands = "-L a 1,11 -L b 1,2 'true 1 {a}{b}' 'env true {b} {a} 1'";
    place.sh(&format!("hyperfine -N -r 2 {commands} --export-json json --export-csv csv")).expect(0);
    let [json, csv] = ["json", "csv"].map(|name| compare(0, &[&place.read(name)], ""));
    assert_eq!(sides(&json), [["true 1 {a}{b}", "env true {b} {a} 1"]; 4]);
    assert_eq!(sides(&json), sides(&csv));
    // Since 1.21, the table has only microseconds.
    assert!(ratios(&json).iter().zip(ratios(&csv)).all(|(json, csv)| (json / csv - 1.0).abs() < 0.02));
}

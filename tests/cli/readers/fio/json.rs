//! fio's JSON.

use serde_json::{Value, json};

use super::found::{Found, compare, edited, read, recorded};
use crate::support::{assert_holds, difference};

/// A read job of 1,996 operations a second, held to 2,000.
fn paced() -> String {
    recorded("fio/error-line.json").split_once('\n').unwrap().1.into()
}

fn changed(text: &str, change: impl FnOnce(&mut Value)) -> String {
    let mut document = serde_json::from_str(text).unwrap();
    change(&mut document);
    document.to_string()
}

#[track_caller]
fn assert_invalid(text: &str, why: &str) {
    let ran = read(text).expect(3);
    assert_holds(&ran.json()["measurements"][0]["reason"], why);
}

#[test]
fn the_latency_of_syncs_is_read() {
    let found = Found::in_text(&recorded("fio/sync-latency.json"));
    found.has("sync latency p99", &[280.576e-6]).has("sync latency mean", &[148.568e-6]);
}

#[test]
fn a_message_of_failure_spoils_the_run_wherever_it_stands() {
    assert_invalid(&recorded("fio/error-line.json"), "io_u error");
    for message in [
        "fio: pid=7, got signal=9",
        "crc32c: verify failed at file f offset 0, length 4096",
        "j: rate_iops_min=100 not met, got 5 IOPS",
        "fio: io_u error on file f: No space left on device: write offset=0, buflen=4096",
    ] {
        assert_invalid(&format!("{message}\n{}", paced()), message);
        assert_invalid(&format!("{}\n{message}\n", paced()), message);
    }
}

#[test]
fn a_job_that_fills_its_device_may_run_out_of_space() {
    let fills = changed(&paced(), |document| document["jobs"][0]["job options"]["fill_device"] = json!("1"));
    let text = format!("fio: io_u error on file f: No space left on device: write offset=0, buflen=4096\n{fills}");
    Found::in_text(&text).has("operations/s", &[1996.67]);
}

#[test]
fn every_file_of_a_job_is_a_fact() {
    let report = compare(&[&recorded("fio/filenames-a.json")], &[&recorded("fio/filenames-b.json")]).json();
    assert_holds(difference(&report, "filename"), "f/OTHER:f/two");
}

#[test]
fn the_order_of_keys_makes_no_difference() {
    let text = recorded("tools/fio.json");
    let sorted = changed(&text, Value::sort_all_objects);
    assert!(!sorted.starts_with("{\"fio version"));
    assert_eq!(Found::in_text(&sorted).values("operations/s"), Found::in_text(&text).values("operations/s"));
}

#[test]
fn a_figure_that_is_no_number_spoils_the_run() {
    for (key, value) in
        [("iops", json!(null)), ("iops", json!("12,5")), ("bw_bytes", json!(-1)), ("runtime", json!(null))]
    {
        let mixed = |document: &mut Value| {
            document["jobs"] = json!([document["jobs"][5]]);
            document["jobs"][0]["write"][key] = value;
        };
        assert_invalid(&changed(&recorded("tools/fio.json"), mixed), key);
    }
}

#[test]
fn a_fixed_rate_is_judged_by_latency_and_must_be_kept() {
    assert_eq!(Found::in_text(&paced()).0[0]["metric"], "latency mean");
    assert_invalid(&edited(&paced(), &[("\"2000\"", "\"2300\"")]), "asked for 2300 operations a second");
    assert_invalid(&edited(&paced(), &[("\"rate_iops\" : \"2000\"", "\"rate\" : \"10m\"")]), "10485760 bytes");
    let group = "\"numjobs\" : \"2\", \"group_reporting\" : \"\", \"rate_iops\"";
    assert_invalid(&edited(&paced(), &[("\"rate_iops\"", group)]), "asked for 4000");
    let of_writes = edited(&paced(), &[("\"2000\"", "\",9000\"")]);
    assert_eq!(Found::in_text(&of_writes).0[0]["metric"], "operations/s");
}

#[test]
fn spellings_of_one_value_are_one_parameter() {
    let params = |size: &str, time: &str| {
        Found::in_text(&edited(&paced(), &[("\"8m\"", size), ("\"600ms\"", time)])).params().clone()
    };
    assert_eq!(params("\"8192K\"", "\"1m\""), params("\"8388608\"", "\"60\""));
    assert_ne!(params("\"8MiB\"", "\"60\""), params("\"8m\"", "\"60\""));
}

#[test]
fn an_option_that_the_global_sections_disagree_on_is_not_guessed() {
    let found = Found::in_text(&recorded("tools/fio.json"));
    assert_eq!(found.params()["global rw"], "write, read, randwrite, randread, readwrite, randrw");
    assert!(found.params()["rw"].is_null());
}

#[test]
fn each_server_has_its_own_global_options() {
    let text = changed(&paced(), |document| {
        let mut job = document.as_object_mut().unwrap().remove("jobs").unwrap()[0].take();
        job["hostname"] = json!("two");
        document["client_stats"] = json!([job]);
        document["global options"] =
            json!([{"hostname": "one", "port": 1, "direct": "0"}, {"hostname": "two", "port": 1, "direct": "1"}]);
    });
    let found = Found::in_text(&text);
    assert!(found.params()["direct"] == 1 && found.params()["port"].is_null(), "{}", found.params());
}

#[test]
fn early_versions_list_total_percentiles_as_completion_ones() {
    let text = edited(&paced(), &[("fio-3.33", "fio-3.7"), ("\"rate_iops\"", "\"lat_percentiles\"")]);
    let expected = Found::in_text(&paced()).values("read completion latency p99");
    assert_eq!(expected.len(), 1);
    Found::in_text(&text).has("read latency p99", &expected).has("read completion latency p99", &[]);
}

#[test]
fn a_percentile_at_the_top_of_the_histogram_is_no_sample() {
    let cap = |document: &mut Value| {
        document["jobs"][0]["read"]["clat_ns"]["percentile"]["99.000000"] = json!(17_112_760_320_u64)
    };
    Found::in_text(&changed(&paced(), cap)).has("read completion latency p99", &[]);
}

#[test]
fn a_whole_number_may_have_a_point() {
    let text = recorded("tools/fio.json");
    let changes = [("\"error\" : 0,", "\"error\" : 0.0,"), ("\"groupid\" : 1,", "\"groupid\" : 1.0,")];
    assert_eq!(Found::in_text(&edited(&text, &changes)).0, Found::in_text(&text).0);
}

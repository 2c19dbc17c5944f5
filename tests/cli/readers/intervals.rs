//! Timelines from other tools' interval reports and logs. Each recorded tool was stopped for 2.8 s.

use serde_json::Value;

use super::{DATA, MIB, assert_near, edited, fixture, read, samples};
use crate::support::{Place, assert_holds, mean};

/// A place with the recorded files in each of the folders `a` and `b`.
fn with_sides(files: &str) -> Place {
    let place = Place::in_memory();
    place.sh(&format!("mkdir a; here=$PWD; cd {DATA}/intervals; cp {files} $here/a; cd $here; cp -r a b")).expect(0);
    place
}

fn compared(place: &Place) -> Value {
    place.sh("abperf compare a b --format json").expect(0).json()
}

fn timeline(report: &Value, variant: usize) -> &Value {
    &report["cells"][0]["variants"][variant]["timeline"][0]
}

fn numbers(list: &Value) -> Vec<f64> {
    list.as_array().unwrap().iter().filter_map(Value::as_f64).collect()
}

#[test]
fn every_tool_shows_its_stall_and_keeps_its_work() {
    // A timeline may end at the last report, and so lack the work after that.
    for (files, stall, work, has_latency) in [
        ("sysbench.txt", 2.93, 25.22, false),
        ("pgbench.txt", 2.0, 472.8, true),
        ("db_bench.txt", 2.5, 37_998.0, false),
        ("status.txt", 2.5, 493.0, true),
        ("status.terse", 2.5, 2_625_536.0, true),
        ("avg*", 2.0, 323.0, true),
        ("avg.json avg_bw.1.log", 2.0, 1_329_152.0, false),
        ("raw*", 2.7, 60.0, true),
    ] {
        let report = compared(&with_sides(files));
        let own = timeline(&report, 0);
        assert!((mean(&report, 0, "longest stall") - stall).abs() < 0.26, "{files}: {own}");
        assert_eq!(mean(&report, 0, "worst second"), 0.0, "{files}");
        assert!((numbers(&own["work"]).iter().sum::<f64>() / work - 1.0).abs() < 0.02, "{files}: {own}");
        assert_eq!(!numbers(&own["latency_mean"]).is_empty(), has_latency, "{files}");
        assert!(report["cells"][0]["variants"][0]["steadiness"].is_null());
        assert!(!report.to_string().contains(".log"), "{files}: a log is listed as unreadable");
    }
}

#[test]
fn fios_ramp_is_the_warm_up_and_neither_it_nor_a_stall_splits_the_run() {
    let report = compared(&with_sides("status.json"));
    assert_eq!(report["comparisons"][0]["baseline"]["n"], 1);
    assert_eq!(timeline(&report, 0)["measured_from"], 2.0);
    assert_near(&[timeline(&report, 0)["seconds"].as_f64().unwrap()], &[9.001]);
    assert!((2.0..2.8).contains(&mean(&report, 0, "longest stall")));
    let twice = read(0, &fixture("intervals/status.json").repeat(2));
    assert_eq!(samples(&twice, "w", "worst second"), [0.0, 0.0]);
}

#[test]
fn fios_final_report_in_the_millisecond_of_its_last_interim_one_is_no_second_run() {
    let reports = fixture("intervals/status.json");
    let last = &reports[reports.rfind("\n{").unwrap()..];
    assert_eq!(samples(&read(0, &format!("{reports}{last}")), "w", "operations/s").len(), 1);
}

#[test]
fn a_wait_that_no_interval_shows_is_still_the_longest_stall() {
    let text = fixture("intervals/db_bench.txt").replace("Max: 13543", "Max: 3983048");
    assert_near(&samples(&read(0, &text), "fillrandom", "longest stall"), &[3.983]);
}

#[test]
fn sysbench_reports_are_read_in_each_versions_form() {
    let worst = |text: &str, phase| samples(&read(0, text), phase, "worst second");
    let fileio = fixture("tools/sysbench-fileio.txt");
    assert_near(&worst(&fileio, "fileio"), &[(67.25 + 44.84) * MIB]);
    let older = fileio.replace("MiB/s writes", "MB/s writes").replace("MiB/s fsyncs", "MB/s fsyncs");
    assert_near(&worst(&older.replace("s ] reads", "s] reads"), "fileio"), &[(67.25 + 44.84) * MIB]);
    let oltp = "Running the test with following options:\n\
        [   2s] threads: 2, tps: 150.00, reads: 2100.00, writes: 600.00, response time: 17.52ms (99%)\n\
        [   4s] threads: 2, tps: 50.00, reads: 700.00, writes: 200.00, response time: 98.35ms (99%)\n\
        transactions: 400 (100.00 per sec.)\ntotal time: 4.0s\ntotal number of events: 400\nmax: 1.0ms\n";
    assert_eq!(worst(oltp, "oltp"), [50.0]);
}

#[test]
fn reports_find_their_runs_when_the_streams_were_saved_apart() {
    let stalled = fixture("intervals/pgbench.txt");
    let both = format!("{}{stalled}", fixture("pgbench/behind.txt").replace("rate limit", "no"));
    let (errors, output): (Vec<&str>, Vec<&str>) = both.lines().partition(|line| line.starts_with("progress"));
    for text in [&both, &format!("starting vacuum...end.\n{}\n{}", errors.join("\n"), output.join("\n"))] {
        let reading = read(0, text);
        assert_eq!(samples(&reading, "", "worst second"), [95.0, 0.0]);
        assert_eq!(reading["notes"], serde_json::json!([]));
    }
    let stamped = stalled.replace("progress: ", "progress: 179878000");
    assert_eq!(samples(&read(0, &stamped), "", "longest stall"), [2.0]);

    // The writer of `readwhilewriting` does 8,500 operations a second, which its result leaves out.
    let worst = samples(&read(0, &fixture("intervals/db_bench.txt")), "readwhilewriting", "worst second");
    assert!((7000.0..7910.0).contains(&worst[0]), "{worst:?}");
}

#[test]
fn damaged_intervals_leave_the_result_and_say_why_there_is_no_timeline() {
    for (name, phase, from, to, why) in [
        ("pgbench.txt", "", "progress: 6.0 s", "progress: 99999999.0 s", "cannot be tied"),
        ("pgbench.txt", "", "progress: 7.0 s", "progress: 99999999.0 s", "the run took"),
        ("pgbench.txt", "", "98.8 tps", "988 tps", "of the run's work"),
        ("sysbench.txt", "cpu", "[ 2s ]", "[ 9s ]", "out of order"),
        ("db_bench.txt", "fillrandom", "(4000,10000)", "(4000,1000)", "line 8: it does not follow"),
        ("db_bench.txt", "fillrandom", "(4000,10000)", "(4000;10000)", "line 8: expected"),
    ] {
        let reading = read(0, &edited(&format!("intervals/{name}"), from, to));
        assert!(samples(&reading, phase, "longest stall").is_empty(), "{to}");
        assert_eq!(samples(&reading, phase, "latency mean").len(), 1);
        assert_holds(&reading["notes"], why);
    }
    for (files, change, why) in [
        ("avg*", "echo 5600, 7 >>a/avg_iops.1.log", "line 13 of avg_iops.1.log is not a row"),
        ("avg*", "echo 99999999999, 7, 0, 0 >>a/avg_iops.1.log", "later than the end"),
        ("raw*", "sed -i 20,30d a/raw_lat.1.log", "of the run's work"),
        ("raw*", "cp a/raw.json a/again.json", "only one can have written it"),
    ] {
        let place = with_sides(files);
        place.sh(change).expect(0);
        let report = compared(&place);
        assert!(timeline(&report, 0).is_null() && !timeline(&report, 1).is_null(), "{change}");
        assert_holds(&report, why);
    }
}

#[test]
fn db_benchs_report_file_is_tied_by_its_name_and_holds_counts() {
    let place = Place::in_memory();
    let rows = "secs_elapsed,interval_qps\n5,500\n10,100\n";
    place.write("out", "fillrandom : 1.000 micros/op 60 ops/sec 10.100 seconds 606 operations;\n");
    let worst = || samples(&place.sh("abperf read out --format json").expect(0).json(), "fillrandom", "worst second");
    place.write("report.csv", rows);
    assert!(worst().is_empty());
    place.write("out.r.csv", rows);
    assert_eq!(worst(), [20.0]);
    place.sh("abperf read out.r.csv").expect(2).says("is read with the tool's result");
}

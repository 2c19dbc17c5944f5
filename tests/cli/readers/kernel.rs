//! The readers of the benchmarks of the scheduler, memory and filesystems.

use super::{MIB, assert_near, compare, edited, fixture, ratios, read, samples};
use crate::support::{Place, assert_holds, assert_invalid, difference, has, primaries};

const OPERATIONS: &str = "operations/s";

/// A phase, a metric and its value.
type Expected = (&'static str, &'static str, f64);

const RECORDED: &[(&str, &[Expected])] = &[
    ("stress-ng-brief.txt", &[("cpu", OPERATIONS, 281.82), ("switch", "operations per CPU second", 173_513.51)]),
    ("stress-ng.txt", &[("pipe", OPERATIONS, 124_082.55), ("pipe", "RSS max", 2424.0 * 1024.0)]),
    ("stress-ng.yaml", &[("pipe", OPERATIONS, 124_082.55), ("pipe", "RSS max", 2424.0 * 1024.0)]),
    ("stress-ng-log-brief.txt", &[("cpu", OPERATIONS, 468.27)]),
    ("stress-ng-twice.txt", &[("cpu", OPERATIONS, 311.0), ("cpu #2", OPERATIONS, 297.57)]),
    ("stress-ng-0.11.txt", &[("cpu", OPERATIONS, 400.0), ("hdd", OPERATIONS, 10_000.0)]),
    ("stress-ng-0.22.txt", &[("switch", OPERATIONS, 500_000.0)]),
    ("hackbench.txt", &[("", "time", 0.010)]),
    (
        "perf-bench.txt",
        &[
            ("sched/pipe", "time per operation", 16.634e-6),
            ("sched/messaging", "time", 0.065),
            ("syscall/basic", OPERATIONS, 1_321_545.0),
            ("mem/memcpy x86-64-movsq", "bytes/s", 12.807_377 * 1024.0 * MIB),
            ("futex/hash", OPERATIONS, 677_888.0 + 756_736.0),
            ("futex/wake", "time", 141e-6),
            ("futex/wake-parallel", "time", 3.7e-6),
            ("futex/requeue", "time", 16.5e-6),
            ("futex/lock-pi", "operations/s per thread", 2088.0),
            ("epoll/wait", OPERATIONS, 128_245.0),
            ("epoll/ctl", OPERATIONS, 3.0 * 165_120.0),
        ],
    ),
    (
        "schbench.txt",
        &[("", "requests/s", 113.5), ("", "wakeup latency p99", 5384e-6), ("", "request latency p50", 7368e-6)],
    ),
    ("schbench-2021.txt", &[("", "latency p99", 12_368e-6)]),
    ("schbench-pipe.txt", &[("", "operations/s per worker", 83_228.35)]),
    ("will-it-scale.txt", &[("getppid", OPERATIONS, 2_594_530.0)]),
    ("fs_mark.txt", &[("", "files/s", 3.0 / (1.0 / 269.6 + 1.0 / 404.5 + 1.0 / 313.5))]),
    ("fs_mark-verbose.txt", &[("", "files/s", 42_955.1)]),
    (
        "dbench.txt",
        &[("", "bytes/s", 38.7568e6), ("", "worst second", 30_879.0 - 24_581.0), ("", "longest stall", 0.020_091)],
    ),
];

fn recorded(name: &str) -> String {
    fixture(&format!("kernel/{name}"))
}

#[track_caller]
fn changed(name: &str, from: &str, to: &str) -> String {
    edited(&format!("kernel/{name}"), from, to)
}

/// A fixture up to the last place where it has `end`.
#[track_caller]
fn cut(name: &str, end: &str) -> String {
    recorded(name).rsplit_once(end).unwrap().0.to_owned()
}

#[test]
fn each_run_in_a_log_is_read() {
    for (name, values) in RECORDED {
        let once = format!("$ make bench\n{}took 5 seconds\n3 tests passed\n", recorded(name));
        let reading = read(0, &once.repeat(2).replace('\n', "\r\n"));
        for (phase, metric, value) in *values {
            assert_near(&samples(&reading, phase, metric), &[*value; 2]);
        }
    }
}

#[test]
fn a_run_that_failed_or_was_cut_short_is_invalid() {
    let new = "stress-ng-0.22.txt";
    let idle = recorded("will-it-scale.txt").replace("min:2712437", "min:0").replace("min:2476623", "min:0");
    for (text, why) in [
        (recorded("stress-ng-skipped.txt"), "apparmor stressor will be skipped"),
        (recorded("stress-ng-no-metrics.txt"), "add --metrics-brief"),
        (changed(new, "failed: 0", "failed: 1: switch (1)"), "failed: 1"),
        (changed(new, "apparmor (2)", "switch (2)"), "skipped: 2"),
        (changed(new, "untrustworthy: 0", "untrustworthy: 1: switch (1)"), "untrustworthy"),
        (changed(new, "] successful", "] unsuccessful"), "unsuccessful"),
        (changed(new, "info:  [902] passed: 2: switch (2)", "fail:  [903] switch: write failed"), "write failed"),
        (changed(new, "passed: 2: switch (2)", "stopping 2 stressors"), "stopping 2 stressors"),
        (cut(new, "stress-ng: info"), "ends before"),
        (cut("stress-ng-0.11.txt", "stress-ng: info"), "hdd has no result"),
        (cut("stress-ng.yaml", "times:"), "cut short"),
        (recorded("hackbench-interrupted.txt"), "Signal 2"),
        (cut("hackbench.txt", "Time"), "ends before"),
        (cut("hackbench.txt", "0\n"), "cut short"),
        (changed("hackbench.txt", "0.010", "0.000"), "more loops"),
        (recorded("perf-bench-interrupted.txt"), "after 1 of 5 s"),
        (cut("perf-bench.txt", "Averaged"), "epoll/ctl ends before"),
        (changed("perf-bench.txt", "12.807377", "inf"), "too brief"),
        (cut("schbench.txt", "average rps"), "ends before"),
        (cut("schbench-2021.txt", "min="), "ends before"),
        (cut("will-it-scale.txt", "average"), "-s SECONDS"),
        (cut("will-it-scale.txt", "30\n"), "some output is missing"),
        (idle, "did no work"),
        (recorded("fs_mark-failed.txt"), "mkdir no/no failed"),
        (cut("fs_mark.txt", "    69"), "2 of 3 iterations"),
        (recorded("dbench-failed.txt"), "failed for handle"),
        (cut("dbench.txt", "Throughput"), "ends before"),
        (changed("dbench.txt", "for 5 seconds", "for 60 seconds").replace("cleanup", ""), "after 4 of 60 s"),
    ] {
        assert_holds(&read(3, &text), why);
    }
}

#[test]
fn a_skipped_stressor_spoils_only_its_own_run() {
    let log = recorded("stress-ng-brief.txt") + &recorded("stress-ng-skipped.txt") + &recorded("stress-ng-brief.txt");
    let report = compare(3, &[&log, &recorded("stress-ng-brief.txt")], "");
    assert_eq!(primaries(&report).filter(|own| own["ratio"] == 1.0).count(), 2, "{report}");
}

#[test]
fn a_number_in_another_form_is_refused() {
    let place = Place::in_memory();
    for (name, from, to) in [
        ("stress-ng-brief.txt", "281.82", "281,82"),
        ("stress-ng-brief.txt", "43320.81", "43 320.81"),
        ("stress-ng.yaml", "124082.546579", "124k"),
        ("hackbench.txt", "0.010", "10ms"),
        ("perf-bench.txt", "16.634000", "16,634000"),
        ("perf-bench.txt", "12.807377 GB", "12.807377 Gb"),
        ("perf-bench.txt", "0.1410 ms", "0.1410 us"),
        ("schbench.txt", "113.50", "113,50"),
        ("will-it-scale.txt", "2594530", "2,594,530"),
        ("fs_mark.txt", "404.5", "404,5"),
        ("dbench.txt", "38.7568 MB", "38.7568 KB"),
    ] {
        place.write("input", changed(name, from, to));
        place.sh("abperf read input").expect(2).says("line ");
    }
}

#[test]
fn text_that_only_resembles_a_tools_is_not_claimed() {
    let place = Place::in_memory();
    place.write(
        "input",
        "stress-ng: command not found\nTime: 12:30\nx (== y)\n# Running the tests\ntestcase: login\nno warmup\n\
         average: n/a\nLatency percentiles (usec)\nFSUse% is high\ndbench version 4 is needed\nThroughput of 4 procs\n",
    );
    place.sh("abperf read input").expect(2).says("no results that abperf knows");
}

#[test]
fn repeats_are_pooled_and_other_amounts_of_work_are_not_judged() {
    let runs = |times: [&str; 3]| times.map(|time| changed("hackbench.txt", "0.010", time)).concat();
    let old = runs(["1.000", "1.010", "0.990"]);
    let new = runs(["2.000", "2.020", "1.980"]);
    let report = compare(0, &[&old, &new], "");
    assert_near(&ratios(&report), &[2.0]);
    assert_eq!(report["comparisons"][0]["verdict"], "worse");
    let report = compare(0, &[&old, &new.replace("200 messages", "400 messages")], "");
    assert_holds(&report["comparisons"][0]["reasons"], "the sides differ in loops");
}

#[test]
fn schbench_at_a_fixed_rate_is_judged_by_latency() {
    let slower = changed("schbench-paced.txt", "15536", "31072");
    let report = compare(0, &[&recorded("schbench-paced.txt"), &slower], "");
    assert_eq!(report["comparisons"][0]["metric"], "request latency p99");
    assert_near(&ratios(&report), &[2.0]);
}

#[test]
fn will_it_scale_keeps_numbers_of_tasks_apart() {
    let two_tasks =
        "testcase:getppid\nwarmup\nmeasurement\nmin:40 max:50 total:90\nmin:50 max:60 total:110\naverage:100\n";
    let both = recorded("will-it-scale.txt") + two_tasks;
    assert_near(&ratios(&compare(0, &[&both, &both], "")), &[1.0, 1.0]);
    let csv = "tasks,processes,processes_idle,threads,threads_idle,linear\n0,0,100,0,100,0\n1,90,50.00,80,50.00,90\n\
               2,170,0.10,120,0.20,180\n";
    assert_near(&samples(&read(0, csv), "threads", OPERATIONS), &[80.0, 120.0]);
}

#[test]
fn fs_marks_iterations_are_a_timeline() {
    let rows = "FSUse% Count Size Files/sec App Overhead\n1 1000 0 1000.0 9\n1 2000 0 1000.0 9\n2 3000 0 250.0 9\n";
    let reading = read(0, rows);
    assert_near(&samples(&reading, "", "files/s"), &[500.0]);
    assert_near(&samples(&reading, "", "worst second"), &[250.0]);
}

#[test]
fn a_run_that_fs_mark_also_logged_is_one_sample() {
    let twice = recorded("fs_mark.txt").repeat(2);
    assert_holds(&compare(0, &[&twice, &twice], "")["comparisons"][0]["reasons"], "at least two runs a side");
}

#[test]
fn an_old_schbenchs_interval_rate_is_not_a_parameter() {
    let last = "Latency percentiles (usec) runtime 2";
    let run = |rate| changed("schbench-2021.txt", last, &format!("rps: {rate}\n{last}"));
    let both = run("19.50") + &run("20.25");
    assert_near(&ratios(&compare(0, &[&both, &both], "")), &[1.0]);
}

#[test]
fn stress_ng_is_driven() {
    if has("stress-ng") {
        let place = Place::in_memory();
        let side = |options| format!("'cmd=stress-ng {options} --cpu-ops 4 --cpu-method int32 -t 60'");
        let run = |status, a, b| place.run(status, &format!("command -a {} -b {} --rounds 2", side(a), side(b)));
        let report = run(0, "--cpu 1 --metrics-brief", "--cpu 2 --metrics");
        assert_eq!(report["comparisons"][0]["metric"], OPERATIONS);
        assert_eq!(difference(&report, "tool.instances")["intended"], true);
        assert_eq!(run(0, "--cpu 1", "--cpu 2")["comparisons"][0]["metric"], "wall time");
        let idle = "'cmd=stress-ng --cpu 1 --cpu-load 1 -t 1'";
        assert_invalid(&place.run(3, &format!("command -a {idle} -b {idle} --rounds 1")), "add --metrics-brief");
    }
}

#[test]
fn debians_other_tools_are_driven() {
    for (command, metric) in [
        ("hackbench -g 1 -f 2 -l 2000", "time"),
        ("perf bench sched pipe -l 500", "time per operation"),
        ("fs_mark -d files -n 50 -s 1024 -L 2", "files/s"),
    ] {
        if has(command.split(' ').next().unwrap()) {
            let sides = format!("--set 'cmd={command}' -a env.SIDE=a -b env.SIDE=b");
            let report = Place::in_memory().run(0, &format!("command {sides} --set tool=true --rounds 1"));
            assert_eq!(report["comparisons"][0]["metric"], metric);
            assert!(crate::support::has_metric(&report, 0, "CPU time"), "{command}");
        }
    }
    if has("dbench") {
        let place = Place::in_memory();
        let reading = place.sh("dbench -D data -t 3 1 >output; abperf read output --format json").expect(0).json();
        assert!(samples(&reading, "", "bytes/s")[0] > 0.0 && samples(&reading, "", "latency mean")[0] > 0.0);
    }
}

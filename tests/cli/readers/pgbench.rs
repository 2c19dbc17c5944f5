//! pgbench's output.

use super::{assert_near, compare, edited, fixture, read, samples};
use crate::support::{assert_holds, difference};

fn side(name: &str) -> String {
    [0, 1, 2].map(|number| fixture(&format!("pgbench/{name}/{number}.txt"))).concat()
}

#[test]
fn a_run_that_misses_its_fixed_rate_is_invalid() {
    let first = &compare(3, &[&side("before"), &side("after")], "")["comparisons"][0];
    assert_eq!(first["verdict"], "invalid");
    assert_holds(first, "60% of the transactions");
    assert_holds(&read(3, &fixture("pgbench/skipped.txt")), "67% of the transactions");
    assert_holds(&read(3, &fixture("pgbench/behind.txt")), "1.40 s behind its fixed rate");
    assert_near(&samples(&read(0, &fixture("pgbench/rate.txt")), "", "latency mean"), &[0.000_265]);
}

#[test]
fn runs_at_different_fixed_rates_are_not_judged() {
    let met: String =
        side("after").lines().filter(|line| !line.contains("skipped")).flat_map(|line| [line, "\n"]).collect();
    let report = compare(0, &[&side("before"), &met], "");
    assert_eq!(report["comparisons"][0]["verdict"], "unknown");
    assert_holds(&report["comparisons"][0], "rate");
    assert_eq!(compare(0, &[&side("before"), &met], "--ignore rate")["comparisons"][0]["verdict"], "better");

    let same_rate = met.replace("processed: 24", "processed: 60").replace("tps = 400.", "tps = 1001.");
    let first = &compare(0, &[&side("before"), &same_rate], "")["comparisons"][0];
    assert!(first["verdict"] == "better" && first["metric"] == "latency mean", "{first}");
}

#[test]
fn options_that_are_printed_only_in_passing_are_parameters() {
    for (name, from, to, option) in [
        ("pgbench/mix.txt", "weight: 3", "weight: 9", "script"),
        ("pgbench/connect.txt", "including reconnection times", "without initial connection time", "connect"),
        ("pgbench/failed.txt", "tries: 1", "tries: 10", "tries"),
        ("pgbench/before/0.txt", "10.0 ms latency", "50.0 ms latency", "latency limit"),
    ] {
        let report = compare(0, &[&fixture(name), &edited(name, from, to)], "");
        assert!(!difference(&report, option).is_null(), "{option}: {}", report["differences"]);
    }
}

#[test]
fn a_remark_after_a_line_changes_nothing() {
    let remarked = edited("pgbench/rate.txt", "3.766) ms", "3.766) ms <- one stall");
    assert_eq!(read(0, &remarked), read(0, &fixture("pgbench/rate.txt")));
}

#[test]
fn failed_transactions_are_noted_and_missing_ones_are_invalid() {
    assert_holds(&read(0, &fixture("pgbench/failed.txt"))["notes"], "some transactions failed");
    assert_holds(&read(3, &edited("pgbench/failed.txt", "149 (74.500%)", "9 (4.500%)")), "it did 51 of 200");
}

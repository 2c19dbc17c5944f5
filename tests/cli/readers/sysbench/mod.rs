//! The reader of sysbench's output.

mod matrix;

use super::fio::found::{Found, compare, edited, read, recorded};
use crate::support::primaries;

const MIB: f64 = 1_048_576.0;

fn oltp() -> String {
    recorded("sysbench/before/0.txt")
}

#[test]
fn fileio_of_1_1_has_no_count_of_events() {
    let text = recorded("sysbench/1.1-fileio.txt");
    Found::in_text(&text).has("operations/s", &[3200.0]).has("bytes/s", &[50.0 * MIB]).has("latency mean", &[0.58e-3]);
    let paced =
        |rate| edited(&text, &[("threads: 2\n", &format!("threads: 2\nTarget transaction rate: {rate}/sec\n"))]);
    assert_eq!(Found::in_text(&paced(3500)).0[0]["metric"], "latency mean");
    read(&paced(4000)).expect(3).says("delivered 3456");
}

#[test]
fn checkpoints_add_up_to_the_whole_run() {
    let text = recorded("sysbench/checkpoint.txt");
    let found = Found::in_text(&text).has("events/s", &[543.0 / 3.0191]).has("latency mean", &[3.01716 / 543.0]);
    found.has("latency max", &[46.28e-3]).has("latency p95", &[]);
    // Before 1.0 the clock starts again at a checkpoint.
    let old = edited(&text, &[("\nLatency (ms):", "    total time taken by event execution: 1.0s")]);
    Found::in_text(&old).has("events/s", &[543.0 / 4.0313]);
    let unfinished = &text[..text.find("(last message").unwrap()];
    assert!(Found::from(&read(&format!("{unfinished}{}", oltp())).expect(3)).values("events/s").is_empty());
}

#[test]
fn each_rate_of_a_checkpoint_counts_for_its_own_time() {
    let first = edited(&oltp(), &[("Threads started!", "Threads started!\n[ 60s ] Checkpoint report:")]);
    let rest = recorded("sysbench/after/0.txt").split_once("Threads started!").unwrap().1.to_owned();
    let rest = edited(&rest, &[("60.0000s", "180.0000s"), ("(400.00", "(200.00"), ("(11416.00", "(5708.00")]);
    let found = Found::in_text(&(first + &rest));
    found.has("transactions/s", &[54_000.0 / 180.0]).has("queries/s", &[(853_200.0 + 684_960.0) / 180.0]);
}

#[test]
fn a_sync_after_each_write_is_a_parameter() {
    let text = recorded("sysbench/1.1-fileio.txt");
    let synced =
        edited(&text, &[("Using synchronous", "Calling fsync() after each write operation.\nUsing synchronous")]);
    assert_ne!(Found::in_text(&synced).params(), Found::in_text(&text).params());
}

#[test]
fn the_statements_of_a_transaction_are_no_parameter() {
    let side = |name| [0, 1, 2].map(|run| recorded(&format!("sysbench/{name}/{run}.txt")));
    let (before, after) = (side("before"), side("after"));
    let report = compare(&before.each_ref().map(String::as_str), &after.each_ref().map(String::as_str)).json();
    let [only] = primaries(&report).collect::<Vec<_>>()[..] else { panic!("{report}") };
    assert!((only["ratio"].as_f64().unwrap() - 0.8).abs() < 0.005 && only["verdict"] == "worse", "{only}");
}

#[test]
fn another_script_is_never_pooled() {
    let read_only = edited(&oltp(), &[("404100", "0")]);
    let report = compare(&[&oltp(), &read_only], &[&oltp(), &read_only]).json();
    assert_eq!(primaries(&report).count(), 2, "{report}");
}

#[test]
fn a_number_or_a_unit_that_sysbench_does_not_print_is_refused_by_its_line() {
    for (old, new, line) in [
        ("(500.00 per sec.)", "(500,00 per sec.)", 17),
        ("(500.00 per sec.)", "(500.00 per min.)", 17),
        ("(14220.00 per", "(14,220.00 per", 18),
        ("389100", "389 100", 13),
        ("60.0000s", "60.0000m", 23),
        ("Latency (ms)", "Latency (us)", 26),
        ("16.00", "-nan", 28),
        ("30.00", "30.00us", 30),
    ] {
        read(&edited(&oltp(), &[(old, new)])).expect(2).says(&format!("line {line}:"));
    }
}

#[test]
fn other_lines_around_a_summary_are_not_taken_for_its_own() {
    let text = format!("avg: 7,5\nread: all\nUsing host one\n{}max: many\nUsing host two\n", oltp());
    let found = Found::in_text(&text).has("transactions/s", &[500.0]).has("latency mean", &[0.016]);
    assert_eq!(found.params(), Found::in_text(&oltp()).params());
}

#[test]
fn summaries_without_their_opening_lines_are_each_a_run() {
    let summary = |name: &str| recorded(name).split_once("Threads started!").unwrap().1.to_owned();
    let text = summary("sysbench/before/0.txt") + &summary("sysbench/after/0.txt");
    Found::in_text(&text).has("transactions/s", &[500.0, 400.0]);
}

#[test]
fn a_short_mean_latency_is_worked_out_from_the_sum() {
    let text = edited(&oltp(), &[("16.00", "0.01"), ("480000.00", "420.00")]);
    Found::in_text(&text).has("latency mean", &[14e-6]);
}

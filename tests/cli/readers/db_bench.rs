//! db_bench's output.

use super::{DATA, assert_near, compare, edited, fixture, read, samples};
use crate::support::{Place, assert_holds, has, primaries};

const RATE: &str = "operations/s";

#[test]
fn a_benchmark_that_comes_again_is_another_phase() {
    let text = fixture("db_bench/repeated-phase.txt");
    let lines: String = text.lines().filter(|line| line.contains("micros/op")).flat_map(|line| [line, "\n"]).collect();
    for one in [text, lines] {
        let reading = read(0, &one.repeat(2));
        assert_eq!(samples(&reading, "readrandom", RATE), [49_438.0; 2]);
        assert_eq!(samples(&reading, "readrandom #2", RATE), [290_811.0; 2]);
    }
    let flushed = edited("db_bench/repeated-phase.txt", "compact      :  179397.000 micros/op", "flush memtable\n");
    assert_eq!(samples(&read(0, &flushed), "readrandom #2", RATE), [290_811.0]);
}

#[test]
fn repeats_are_samples_and_warm_ups_are_not() {
    let reading = read(0, &fixture("db_bench/warm-up.txt"));
    assert_eq!(samples(&reading, "readrandom", RATE), [1_392_757.0, 1_639_344.0, 1_612_903.0]);
    assert_holds(&reading, "warm-up: operations/s");
}

#[test]
fn the_number_of_threads_is_never_guessed() {
    let folder = format!("{DATA}/db_bench/eight-threads");
    let report = Place::in_memory().sh(&format!("abperf compare {folder} {folder} --format json")).expect(0).json();
    assert_eq!(primaries(&report).map(|own| own["baseline"]["n"].as_u64().unwrap()).collect::<Vec<_>>(), [5]);
    assert_holds(&report["remarks"], "--threads");
}

#[test]
fn each_histogram_has_its_own_percentiles() {
    let reading = read(0, &fixture("db_bench/repeated-phase.txt"));
    assert_near(&samples(&reading, "readrandomwriterandom", "read latency p99"), &[5.97e-6]);
    assert_near(&samples(&reading, "readrandomwriterandom", "write latency p99"), &[20e-6]);
    assert_near(&samples(&reading, "fillrandom", "latency p99"), &[9.93e-6]);
}

#[test]
fn a_rate_that_was_cut_to_0_is_still_work() {
    let slow = "2500000.000 micros/op 0 ops/sec 2.500 seconds";
    let text = edited("db_bench/repeated-phase.txt", "179397.000 micros/op 5 ops/sec 0.179 seconds", slow);
    assert_eq!(samples(&read(0, &text), "compact", RATE), [0.4]);
}

#[test]
fn at_a_fixed_rate_the_latency_without_the_wait_decides() {
    let name = "db_bench/fixed-rate.txt";
    let report = compare(0, &[&fixture(name), &edited(name, "Average: 43.3410", "Average: 86.6820")], "");
    let first = &report["comparisons"][0];
    assert!(first["metric"] == "latency mean" && first["ratio"] == 2.0, "{first}");
    assert_holds(&read(3, &edited(name, "2000000 bytes/second", "4000000 bytes/second")), "50% of its fixed rate");
    assert_holds(&read(3, fixture(name).split("Microseconds").next().unwrap()), "add --histogram");
}

#[test]
fn sizes_change_the_work_and_compression_does_not() {
    let runs = |from: &str, to: &str, digit: &str| {
        let run = |number| fixture(&format!("db_bench/eight-threads/{number}.txt")).replace(from, to);
        [1, 2, 3, 5].map(run).concat().replace(" micros/op ", &format!(" micros/op {digit}"))
    };
    let verdict =
        |from, to| compare(0, &[&runs("", "", ""), &runs(from, to, "1")], "")["comparisons"][0]["verdict"].clone();
    assert_eq!(verdict("Snappy", "LZ4"), "better");
    assert_eq!(verdict("Entries:    5000", "Entries:    500"), "unknown");
}

#[test]
fn a_benchmark_that_failed_is_reported() {
    let text = fixture("db_bench/eight-threads/1.txt");
    assert_holds(&read(3, &format!("{text}put error: IO error: No space left on device\n"))["failures"], "No space");
    assert_holds(&read(3, text.split("readrandom").next().unwrap())["failures"], "ends before");
}

#[test]
fn the_real_db_bench_is_read() {
    if !has("db_bench") {
        return;
    }
    let benchmarks = "'fillseq,readrandom[W1-X2],compact,readrandom'";
    let ran = Place::in_memory().sh(&format!("db_bench --db=db --num=300 --threads=2 --benchmarks={benchmarks} 2>&1"));
    let text = ran.expect(0).stdout;
    let printed =
        text.lines().filter(|line| line.contains("found)")).map(|line| line.split_once(" ops/sec").unwrap().0);
    let printed: Vec<f64> = printed.map(|before| before.rsplit(' ').next().unwrap().parse().unwrap()).collect();
    let reading = read(0, &text);
    assert_eq!(samples(&reading, "readrandom", RATE), printed[1..3]);
    assert_eq!(samples(&reading, "readrandom #2", RATE), printed[3..]);
}

//! The harnesses' readers on what the command line does not show, and on damaged input.

use std::path::Path;
use std::sync::LazyLock;

use proptest::prelude::*;

use super::*;
use crate::import::{ToolOutput, recognise};

const DATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/harness");

fn recorded(name: &str) -> String {
    std::fs::read_to_string(Path::new(DATA).join(name)).unwrap()
}

fn runs(text: &str) -> Vec<Run> {
    recognise(&ToolOutput { path: None, text }).unwrap().runs
}

static SAMPLES: LazyLock<Vec<String>> = LazyLock::new(|| {
    let paths = Path::new(DATA).read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut samples: Vec<String> = paths.map(|path| std::fs::read_to_string(path).unwrap()).collect();
    samples.sort();
    samples
});

#[test]
fn a_runs_length_is_the_time_that_was_measured() {
    for (name, expected) in [
        ("go.txt", 77_700.0 * 187.5e-9),
        ("google.txt", 34_012_109e-9),
        ("criterion.txt", 13e3 * 4.169e-6),
        ("pytest.txt", 279.0 * 100.0 * 698.5695e-9),
        ("jmh.txt", 0.04),
        ("jmh.json", 0.04),
    ] {
        let seconds = runs(&recorded(name))[0].seconds.unwrap();
        assert!((seconds / expected - 1.0).abs() < 1e-3, "{name}: {seconds}");
    }
    assert_eq!(runs("BenchmarkOwn 1 5 ns/op")[0].seconds, None);
    assert_eq!(runs(&recorded("google.txt")).last().unwrap().seconds, None);
    assert_eq!(runs(&recorded("bencher.txt"))[0].seconds, None);
}

#[test]
fn a_unit_says_whether_it_is_exact() {
    let run = &runs("BenchmarkA 9 2 B/op 1 allocs/op 3 hits 4 misses 5 ns/op\nUnit hits better=higher assume=exact")[0];
    let found = Vec::from_iter(run.values.iter().map(|(own, _)| (own.name.as_str(), own.is_exact, own.better)));
    let expected = [
        ("time per operation", false, Direction::Lower),
        ("B/op", true, Direction::Lower),
        ("allocs/op", true, Direction::Lower),
        ("hits", true, Direction::Higher),
        ("misses", false, Direction::Lower),
    ];
    assert_eq!(found, expected);
}

#[test]
fn output_reads_the_same_in_a_log_and_twice_over() {
    let values = |text: &str| Vec::from_iter(runs(text).into_iter().map(|run| (run.phase, run.params, run.values)));
    for text in SAMPLES.iter() {
        let once = values(text);
        assert!(!once.is_empty(), "{text}");
        let logged = format!("$ make bench\n{text}\nBenchmarks done in 3 s\n").replace('\n', "\r\n");
        assert_eq!(values(&logged.repeat(2)), [once.clone(), once].concat(), "{text}");
    }
}

#[test]
fn other_text_is_not_claimed() {
    for text in [
        "Benchmark 1: sleep 0.1\n  Time (mean ± σ):     101.2 ms ±   0.3 ms\nBenchmark 2: sleep 1",
        "Benchmark 3 10 times\nBenchmarks 2 5 s\nBenchmarking 4 8 cores\nBenchmarkSuite 3 runs completed",
        "BenchmarkFoo took 12 ns/op\nBenchmarkFoo\npanic: not now\n--- FAIL: TestFoo (0.00s)\nFAIL\tpackage\t0.1s",
        "BenchmarkFoo-8   523   68.6   -86.88%\nBenchmarkBar 40 20 2.00x",
        "Benchmarking the disk\nthread 'main' panicked at src/main.rs:1:1:\ntest a ... FAILED\ntime: [12:00:01]",
        r#"{"benchmarks": [{"name": "a", "cpu_time": 1}], "machine_info": {}, "primaryMetric": 1}"#,
        "# Benchmark: disk\nIteration 1: 5 ms/op\nBM_Copy 12 ns 12 ns 1000",
    ] {
        for (name, reader) in READERS {
            let reading = reader(&ToolOutput { path: None, text }).unwrap();
            assert!(reading.runs.is_empty() && reading.failures.is_empty(), "{name}: {text}");
        }
    }
}

const PIECES: &[&str] =
    &["\n", "\t", ",", ":", "=", "(", ")", "[", "]", "{", "}", "\"", "-", "é", "1e999", "NaN", "0", " ", ""];

proptest! {
    #![proptest_config(proptest::test_runner::Config { cases: 1500, ..crate::seeded() })]

    #[test]
    fn no_damage_makes_a_reader_panic(
        sample in any::<prop::sample::Index>(),
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0usize..40, prop::sample::select(PIECES)), 1..8),
    ) {
        let mut bytes = sample.get(&SAMPLES).clone().into_bytes();
        for (at, length, piece) in edits {
            let at = at.index(bytes.len() + 1);
            bytes.splice(at..(at + length).min(bytes.len()), piece.bytes());
        }
        let source = ToolOutput { path: None, text: &String::from_utf8_lossy(&bytes) };
        for run in READERS.iter().flat_map(|(_, reader)| reader(&source)).flat_map(|reading| reading.runs) {
            prop_assert!(run.phase.is_some() && run.number > 0, "{run:?}");
            prop_assert!(run.values.iter().all(|(_, value)| value.is_finite() && *value >= 0.0), "{run:?}");
        }
    }
}

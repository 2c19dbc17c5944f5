//! Every reader, on recorded output, on the traps of other versions, and on damaged input.

use std::sync::LazyLock;

use proptest::prelude::*;

use super::*;

const KIB: f64 = 1024.0;
const MIB: f64 = KIB * KIB;

fn recorded(name: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/tools").join(name)).unwrap()
}

fn reading(text: &str) -> Reading {
    recognise(&ToolOutput { path: Some(Path::new("latency-read.csv")), text }).unwrap()
}

/// The values of one metric in one phase, run by run.
fn values(reading: &Reading, phase: &str, metric: &str) -> Vec<f64> {
    let runs = reading.runs.iter().filter(|run| run.phase.as_deref().unwrap_or_default() == phase);
    runs.flat_map(|run| &run.values).filter(|(own, _)| own.name == metric).map(|(_, value)| *value).collect()
}

#[track_caller]
fn assert_values(text: &str, phase: &str, metric: &str, expected: &[f64]) {
    let found = values(&reading(text), phase, metric);
    let is_close = |(found, expected): (&f64, &f64)| (found / expected - 1.0).abs() < 1e-6;
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(is_close), "{phase} {metric}: {found:?}");
}

const RECORDED: &[(&str, &str, &str, &[f64])] = &[
    ("fio.json", "read1", "operations/s", &[110_702.702_703]),
    ("fio.json", "randrw1", "operations/s", &[24_719.457_014 + 24_704.374_057]),
    ("fio-normal.txt", "read1", "bytes/s", &[437.0 * MIB]),
    ("fio-normal.txt", "readwrite1", "write operations/s", &[45_600.0]),
    ("fio-terse.txt", "randread1", "bytes/s", &[296_542.0 * KIB]),
    ("io500.txt", "find", "operations/s", &[1_002_459.087]),
    ("io500.txt", "score", "score", &[20.827_93]),
    ("ior.json", "write", "bytes/s", &[3099.4616 * MIB, 2680.1936 * MIB, 3351.751 * MIB]),
    ("ior.txt", "read", "bytes/s", &[2082.24 * MIB]),
    ("md-workbench.txt", "benchmark", "operations/s", &[81_984.5, 94_954.8, 87_929.7]),
    ("mdtest.txt", "file stat", "operations/s", &[270_863.47]),
    ("pgbench.txt", "", "latency mean", &[0.000_292]),
    ("sysbench-fileio.txt", "fileio", "operations/s", &[4891.65 + 3261.76]),
    ("sysbench-fileio.txt", "fileio", "latency p95", &[0.001_64]),
];

#[test]
fn recorded_output_reads_however_it_was_saved() {
    for (name, phase, metric, expected) in RECORDED {
        let text = recorded(name);
        assert_values(&text, phase, metric, expected);
        assert_values(&format!("$ make bench\r\n{}\r\ndone\r\n", text.replace('\n', "\r\n")), phase, metric, expected);
    }
}

#[test]
fn colours_and_unbreakable_spaces_change_nothing() {
    let text = recorded("ior.txt");
    let dressed = text.replace("write", "\x1B[32mwrite\x1B[0m").replace(' ', "\u{A0}");
    let all =
        |text: &str| Vec::from_iter(reading(text).runs.into_iter().map(|run| (run.phase, run.params, run.values)));
    assert_eq!(all(&dressed), all(&text));
}

#[test]
fn runs_appended_to_one_file_are_each_a_run() {
    for (name, phase, metric, expected) in RECORDED.iter().filter(|(name, ..)| *name != "io500.txt") {
        assert_values(&recorded(name).repeat(2), phase, metric, &expected.repeat(2));
    }
}

#[test]
fn a_fio_group_does_not_take_the_last_global_for_its_own() {
    let runs = reading(&recorded("fio.json")).runs;
    assert_eq!(runs[0].phase.as_deref(), Some("write1"));
    assert!(runs.iter().all(|run| run.params.get("rw").is_none_or(|mode| run.phase == Some(format!("{mode}1")))));
    assert!(reading(&recorded("fio-psync.json")).notes[0].contains("psync ignores iodepth=32"));
}

#[test]
fn fio_2_has_other_units() {
    let json = r#"{"fio version": "fio-2.0.15", "jobs": [{"jobname": "j", "groupid": 0, "error": 0,
        "read": {"bw": 4000, "iops": 1000, "runtime": 5000, "lat": {"mean": 950.5}, "clat": {"mean": 900.0}}}]}"#;
    assert_values(json, "j", "bytes/s", &[4000.0 * KIB]);
    assert_values(json, "j", "read latency mean", &[950.5e-6]);
    let text = "j: (g=0): rw=read, bs=4K-4K/4K-4K, ioengine=sync, iodepth=1\nfio-2.0.15\nj: (groupid=0, jobs=1): err= 0: pid=7\n\
        read : io=20000KB, bw=4000KB/s, iops=1000, runt=  5000msec\n lat (msec): min=1, max=2, avg= 1.25, stdev= 0.1\nRun status group 0";
    assert_values(text, "j", "bytes/s", &[4000.0 * KIB]);
    assert_values(text, "j", "read latency mean", &[1.25e-3]);
}

#[test]
fn work_that_failed_or_never_happened_is_flagged() {
    let oltp = "Running the test with following options:\nqueries performed:\nread: 0\nwrite: 40\nother: 960\ntotal: 1000\n\
        transactions: 1000 (100.00 per sec.)\ntotal time: 10.0s\ntotal number of events: 1000\nmax: 1.0\n";
    let sysbench = recorded("sysbench-fileio.txt");
    for (text, why) in [
        (format!("fio: terminating on signal 2\n{}", recorded("fio.json")), "signal 2"),
        (recorded("fio.json").replace("\"error\" : 0", "\"error\" : 28"), "error 28"),
        (sysbench.replace("Threads started!", "Threads started!\nFATAL: Failed to read file"), "FATAL"),
        (
            sysbench.replace("Threads started!", "Target transaction rate: 50000/sec\nThreads started!"),
            "delivered 8155",
        ),
        (oltp.into(), "changed no row"),
        (recorded("md-workbench.txt").replace("(0 errs)", "(3 errs)"), "3 errors"),
        (
            recorded("pgbench.txt").replace("starting", "pgbench: error: client 2 aborted in command 1\nstarting"),
            "aborted",
        ),
    ] {
        let runs = reading(&text).runs;
        assert!(
            !runs.is_empty() && runs.iter().all(|run| run.invalid.as_ref().is_some_and(|own| own.contains(why))),
            "{why}"
        );
    }
    let invalid = reading(&recorded("io500.txt")).runs.into_iter().filter(|run| run.invalid.is_some());
    let expected = ["ior-easy-write", "mdtest-easy-write", "ior-hard-write", "mdtest-hard-write", "score"];
    assert_eq!(invalid.filter_map(|run| run.phase).collect::<Vec<_>>(), expected);
}

#[test]
fn binary_units_under_decimal_names() {
    let script = "[RESULT] BW   phase 1            ior_easy_write                2.000 GB/s : time 310.00 seconds";
    assert_values(script, "ior-easy-write", "bytes/s", &[2048.0 * MIB]);
    let db_bench =
        "Keys:       16 bytes each\nEntries:    1000\nfillseq      :       2.000 micros/op 500000 ops/sec;   55.3 MB/s";
    assert_values(db_bench, "fillseq", "bytes/s", &[55.3 * MIB]);
}

#[test]
fn a_latency_file_is_one_run() {
    let text = recorded("md-workbench-read.csv");
    let latencies: Vec<f64> =
        text.lines().skip(1).map(|line| line.split_once(',').unwrap().1.parse().unwrap()).collect();
    assert_values(&text, "read", "latency mean", &[latencies.iter().sum::<f64>() / 500.0]);
}

#[test]
fn output_that_is_cut_short_is_never_a_good_run() {
    for name in ["fio.json", "fio-normal.txt", "ior.json", "sysbench-fileio.txt", "pgbench.txt"] {
        let text = recorded(name);
        let found = recognise(&ToolOutput { path: None, text: &text[..text.len() * 6 / 10] });
        assert!(found.is_err() || found.is_ok_and(|found| found.has_failure() && found.runs.is_empty()), "{name}");
    }
}

/// Every file of a tool's output that the tests have, and a table with decimal commas.
static SAMPLES: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let data = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data");
    let folders = ["tools", "fio", "sysbench", "db_bench", "pgbench", "hyperfine", "ior", "tables", "intervals"];
    let groups = ["kernel", "network", "harness"];
    let mut paths = Vec::from_iter(folders.iter().chain(&groups).map(|folder| data.join(folder)));
    let mut samples = vec![b"title\nvariant;workload;clients;qps\na;x;1;1.234,5\nb;x;1;2,5\n".to_vec()];
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else {
            samples.push(std::fs::read(path).unwrap());
        }
    }
    samples.sort();
    samples
});

const PIECES: &[&str] =
    &["\n", ";", ",", ":", "=", "(", ")", "[", "]", "{", "}", "\"", "-", "é", "1e999", "nan", "0", " ", ""];

proptest! {
    #![proptest_config(proptest::test_runner::Config { cases: 2000, ..crate::seeded() })]

    #[test]
    fn no_damage_makes_a_reader_panic(
        sample in any::<prop::sample::Index>(),
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0usize..40, prop::sample::select(PIECES)), 1..8),
    ) {
        let mut bytes = sample.get(&SAMPLES).clone();
        for (at, length, piece) in edits {
            let at = at.index(bytes.len() + 1);
            bytes.splice(at..(at + length).min(bytes.len()), piece.bytes());
        }
        let text = String::from_utf8_lossy(&bytes);
        let table = table::read(&text, &Columns { by: Some(Vec::new()), ..Columns::default() }).ok().flatten();
        for run in recognise(&ToolOutput { path: None, text: &text }).into_iter().chain(table).flat_map(|reading| reading.runs) {
            prop_assert!(run.values.iter().all(|(_, value)| value.is_finite() && *value >= 0.0), "{run:?}");
            let slots = run.timeline.as_ref().map_or(&[][..], |timeline| &timeline.slots);
            prop_assert!(slots.len() <= 256 && slots.iter().all(|slot| slot.work.is_finite() && slot.work >= 0.0));
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_damaged_log_gives_the_runs_work_or_a_note(
        (result, log) in prop::sample::select(&[("avg.json", "avg_iops.1.log"), ("raw.json", "raw_lat.1.log")][..]),
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0usize..9, prop::sample::select(PIECES)), 1..4),
    ) {
        let mut bytes = recorded(&format!("../intervals/{log}")).into_bytes();
        for (at, length, piece) in edits {
            let at = at.index(bytes.len() + 1);
            bytes.splice(at..(at + length).min(bytes.len()), piece.bytes());
        }
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(log), bytes).unwrap();
        let text = recorded(&format!("../intervals/{result}"));
        let found = recognise(&ToolOutput { path: Some(&folder.path().join(result)), text: &text }).unwrap();
        let run = &found.runs[0];
        match &run.timeline {
            Some(timeline) => {
                let share = timeline.total(timeline.measured()).work / (run.values[0].1 * run.seconds.unwrap());
                prop_assert!((0.5..1.1).contains(&share), "{share}");
            }
            None => prop_assert!(found.notes[0].contains("no timeline")),
        }
    }
}

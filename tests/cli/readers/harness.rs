//! The readers of the output of programming languages' benchmark harnesses.

use serde_json::{Value, json};

use super::{MIB, assert_near, compare, edited, fixture, ratios, read, samples};
use crate::support::{Place, assert_holds, difference, has};

const TIME: &str = "time per operation";

fn recorded(status: i32, name: &str) -> Value {
    read(status, &fixture(&format!("harness/{name}")))
}

fn measurements(reading: &Value) -> impl Iterator<Item = &Value> {
    reading["measurements"].as_array().unwrap().iter()
}

fn phases(reading: &Value) -> Vec<&str> {
    let mut phases: Vec<&str> = measurements(reading).map(|own| own["phase"].as_str().unwrap()).collect();
    phases.dedup();
    phases
}

/// The value of one parameter in each run of a phase.
fn params(reading: &Value, phase: &str, name: &str) -> Value {
    let runs = measurements(reading).filter(|own| own["phase"] == phase && own["metric"] == "iterations");
    runs.map(|own| own["params"][name].clone()).collect()
}

#[track_caller]
fn assert_refused(text: &str, why: &str) {
    let place = Place::in_memory();
    place.write("input", text);
    place.sh("abperf read input").expect(2).says(why);
}

#[test]
fn go_gives_each_line_as_a_run() {
    let reading = recorded(0, "go.txt");
    assert_near(&samples(&reading, "BenchmarkSum", TIME), &[187.5e-9, 305e-9, 2191e-9, 2557e-9]);
    let (a, b) = ("example.com/demo/a", "example.com/demo/b");
    assert_eq!(params(&reading, "BenchmarkSum", "pkg"), json!([a, a, b, b]));
    assert_eq!(samples(&reading, "BenchmarkSum", "allocs/op"), [0.0; 4]);
    assert_eq!(samples(&reading, "BenchmarkMake/size-64", "B/op"), [64.0; 2]);
    assert_eq!(samples(&reading, "BenchmarkMake/size-8", "MB/s"), [109.78, 91.7]);
    assert_eq!(samples(&reading, "BenchmarkCustom", "p99-ns"), [250.0; 2]);
    assert_near(&samples(&reading, "BenchmarkNoisy", TIME), &[1.393e-9, 1.276e-9]);

    let verbose = recorded(0, "go-verbose.txt");
    assert_near(&samples(&verbose, "BenchmarkMake/size-8", TIME), &[39.19e-9, 71.92e-9]);
    assert_eq!(params(&verbose, "BenchmarkMake/size-8", "GOMAXPROCS"), json!([1, 2]));
    assert_near(&samples(&recorded(0, "go-events.json"), "BenchmarkSum", TIME), &[51.85e-9]);
}

#[test]
fn go_results_survive_output_that_does_not_end_its_line() {
    for text in [
        "BenchmarkA-2   \tloading...    1000\t  12.5 ns/op\n",
        "BenchmarkA-2   \tloading\ndone12345678\t  12.5 ns/op\n",
        "BenchmarkA\nloading...BenchmarkA-2   \t    1000\t  12.5 ns/op\n",
    ] {
        assert_near(&samples(&read(0, text), "BenchmarkA", TIME), &[12.5e-9]);
    }
}

#[test]
fn go_failures_are_named() {
    let reading = recorded(3, "go-failures.txt");
    for why in ["BenchmarkWrong-2 failed", "BenchmarkFatal/sub failed", "panic: boom"] {
        assert_holds(&reading["failures"], why);
    }
    assert!(samples(&reading, "BenchmarkPanic", TIME).is_empty());
    let killed = "goos: linux\nBenchmarkA-2  \t10\t5 ns/op\nBenchmarkB-2  \tsignal: killed\nFAIL\tdemo\t1.0s\n";
    assert_holds(&read(3, killed)["failures"], "BenchmarkB-2 started, and printed no result");
    let flaky = read(3, "BenchmarkA-2  \t10\t5 ns/op\nBenchmarkA-2  \t--- FAIL: BenchmarkA-2\n");
    assert!(measurements(&flaky).all(|own| own["valid"] == false));
}

#[test]
fn any_program_can_report_in_gos_format() {
    let side = |rate: f64| Vec::from_iter((0..5).map(|run| format!("BenchmarkServe 1 {} req/s\n", rate + run as f64)));
    let report = compare(0, &[&side(1998.0).concat(), &side(998.0).concat()], "");
    assert_near(&ratios(&report), &[0.5]);
    assert_eq!(report["comparisons"][0]["verdict"], "worse");

    let declared = |rate| format!("Unit points better=higher\n{}", side(rate).concat().replace("req/s", "points"));
    assert_eq!(compare(0, &[&declared(1998.0), &declared(998.0)], "")["comparisons"][0]["verdict"], "worse");
}

#[test]
fn a_configuration_line_keeps_runs_apart_unless_it_is_a_result() {
    let text = "cache: on\nelapsed: 1.5s\nBenchmarkA 9 5 ns/op\ncache: off\nelapsed: 1.7s\nBenchmarkA 9 7 ns/op\n";
    let reading = read(0, text);
    assert_eq!(params(&reading, "BenchmarkA", "cache"), json!(["on", "off"]));
    assert_eq!(params(&reading, "BenchmarkA", "elapsed"), json!([null, null]));
    assert_holds(&reading["notes"], "`elapsed:` are pooled");
}

#[test]
fn google_benchmark_gives_repetitions_and_no_aggregates() {
    for name in ["google.txt", "google.json"] {
        let reading = recorded(3, name);
        assert_eq!(
            phases(&reading),
            ["BM_Copy/64", "BM_Copy/4096", "BM_Pair<int, long>", "BM_Sleep/real_time/threads:2"]
        );
        assert_near(&samples(&reading, "BM_Copy/64", TIME), &[34.012e-3, 1572e-9]);
        assert_near(&samples(&reading, "BM_Copy/64", "CPU time per operation"), &[32_809e-9, 1202e-9]);
        assert_near(&samples(&reading, "BM_Copy/64", "bytes/s"), &[1.860_32 * MIB, 50.778 * MIB]);
        assert_near(&samples(&reading, "BM_Copy/64", "items/s"), &[30_479.4, 831_947.0]);
        assert_near(&samples(&reading, "BM_Pair<int, long>", "each"), &[335.845e-12, 311.619e-12]);
        assert_near(&samples(&reading, "BM_Sleep/real_time/threads:2", TIME), &[5.24e-3, 0.62e-3]);
        assert_eq!(reading["failures"], json!(["BM_Fail failed: no device"]));
    }
    let tabular = recorded(3, "google-tabular.txt");
    assert_near(&samples(&tabular, "BM_Pair<int, long>", "hits"), &[2.265_35e9]);
    assert_near(&samples(&tabular, "BM_Pair<int, long>", "nodes"), &[1500.0]);
    let undefined = edited("harness/google.json", "\"nodes\": 1500.0", "\"nodes\": NaN");
    assert!(samples(&read(3, &undefined), "BM_Pair<int, long>", "nodes").is_empty());
}

#[test]
fn google_benchmark_tells_aggregates_from_names_like_theirs() {
    let header = "Benchmark   Time   CPU   Iterations\n";
    let rows = "BM_mean 5 ns 5 ns 900\nBM_median 7 ns 7 ns 800 bytes_per_second=2Mi/s\nBM_gpu SKIPPED: 'no GPU'\n";
    let reading = read(0, &format!("{header}{rows}"));
    assert_eq!(phases(&reading), ["BM_mean", "BM_median"]);
    assert_near(&samples(&reading, "BM_median", "bytes/s"), &[2.0 * MIB]);
    assert_holds(&reading["notes"], "BM_gpu was skipped");

    let only = read(3, &format!("{header}BM_A_mean 5 ns 5 ns 3\nBM_A_median 5 ns 5 ns 3\nBM_A_max 6 ns 6 ns 3\n"));
    assert!(phases(&only).is_empty());
    assert_holds(&only["failures"], "BM_A has only aggregates");
}

#[test]
fn criterion_gives_its_estimate_and_never_its_change() {
    let long = "a name that is long enough to wrap (onto its own line)";
    let reading = recorded(0, "criterion.txt");
    assert_eq!(phases(&reading), ["spin", "spin 20", "alloc", "sum/bytes/1024", "sum/bytes/10240", long]);
    assert_near(&samples(&reading, "sum/bytes/1024", TIME), &[4.3991e-6]);
    assert_near(&samples(&reading, "sum/bytes/1024", "bytes/s"), &[221.99 * MIB]);
    assert_near(&samples(&reading, "sum/bytes/10240", "elements/s"), &[672.41e6]);
    assert_near(&samples(&reading, long, TIME), &[6.869e-6]);
    assert_near(&samples(&recorded(0, "bencher.txt"), "spin 20", TIME), &[34_632e-9]);

    let panicked = "Benchmarking a: Warming up for 3.0000 s\nthread 'main' panicked at benches/a.rs:3:5:\n";
    assert_holds(&read(3, panicked)["failures"], "panicked at benches/a.rs");
}

#[test]
fn a_pytest_session_is_one_run() {
    for (status, name) in [(3, "pytest.txt"), (0, "pytest.json")] {
        let reading = recorded(status, name);
        assert_near(&samples(&reading, "test_sort[a b]", TIME), &[3307.3689e-9]);
        assert_near(&samples(&reading, "test_big", "median time per operation"), &[1_196_214e-9]);
        assert_near(&samples(&reading, "test_sleep", "least time per operation"), &[2.0862e-3]);
    }
    let reading = recorded(3, "pytest.txt");
    assert!(measurements(&reading).all(|own| own["valid"] == (own["phase"] != "test_wrong")));

    let table = |rows: &str| format!("Name (time in us)  Mean  Rounds\n-------\n{rows}-------\n");
    let compared = read(0, &table("test_a (0001_1f2e3d4)  2.0 (1.0)  9\ntest_a (NOW)  3.0 (1.50)  9\n"));
    assert_near(&samples(&compared, "test_a", TIME), &[3e-6]);
    let namesakes = read(3, &table("test_a  2.0 (1.0)  9\ntest_a  3.0 (1.50)  9\n"));
    assert_holds(&namesakes["measurements"][0]["reason"], "--benchmark-name=long");
}

#[test]
fn each_jmh_fork_is_a_run() {
    for name in ["jmh.txt", "jmh.json"] {
        let reading = recorded(0, name);
        assert_near(&samples(&reading, "demo.Demo.sum", TIME)[2..], &[8.209e-6, 22.77e-6]);
        assert_near(&samples(&reading, "demo.Demo.sum", "B/op")[2..], &[1.4545, 2.3915]);
        assert_eq!(params(&reading, "demo.Demo.sum", "size"), json!([10, 10, 1000, 1000]));
    }
    for (name, times) in [("jmh-modes.txt", [230e-9, 66.5e-9]), ("jmh-modes.json", [229.6e-9, 66.38e-9])] {
        let reading = recorded(0, name);
        assert_eq!(params(&reading, "demo.Demo.sum", "benchmark-mode"), json!(["thrpt", "avgt", "sample", "ss"]));
        assert_near(&samples(&reading, "demo.Demo.sum", "operations/s"), &[24.082e6]);
        assert_near(&samples(&reading, "demo.Demo.sum", TIME), &[times[0], times[1], 4.2765e-6]);
    }
    let text = fixture("harness/jmh.txt");
    let summary = &text[text.find("Benchmark   ").unwrap()..];
    assert_near(&samples(&read(0, summary), "Demo.sum", TIME), &[0.393e-6, 15.49e-6]);
    let german = edited("harness/jmh.txt", "0.745 us/op", "0,745 us/op");
    assert_near(&samples(&read(0, &german), "demo.Demo.sum", TIME)[..1], &[0.5915e-6]);
}

#[test]
fn a_jmh_fork_that_failed_or_says_too_little_is_no_sample() {
    assert_eq!(recorded(3, "jmh-failure.txt")["failures"], json!(["demo.Demo.broken failed"]));
    let text = fixture("harness/jmh.txt");
    assert_holds(&read(3, &text[..text.find("Iteration   2").unwrap()])["failures"], "before its last iteration");
    let rounded = edited("harness/jmh.txt", "0.745 us/op", "≈ 10⁻⁴ us/op");
    assert_holds(&read(3, &rounded)["failures"], "too few digits");
}

#[test]
fn a_number_in_another_form_is_refused() {
    assert_refused("BenchmarkServe 1 12,5 req/s\n", "line 1: expected a number");
    for (name, from, to, why) in [
        ("go.txt", "2191 ns/op", "2 191 ns/op", "line 44: expected a unit"),
        ("google.txt", "1572 ns", "1,572 ns", "found `1,572`"),
        ("google.json", "\"time_unit\": \"ms\"", "\"time_unit\": \"min\"", "time_unit"),
        ("criterion.txt", "4.3991 µs", "4.3991 xs", "expected a unit of time"),
        ("bencher.txt", "34,632", "34,63", "found `34,63`"),
        ("pytest.txt", "2.0988", "2,0988", "found `2,0988`"),
        ("jmh.txt", "0.745 us/op", "0.745k us/op", "found `0.745k`"),
    ] {
        assert_refused(&edited(&format!("harness/{name}"), from, to), why);
    }
    for name in ["google.json", "pytest.json", "jmh.json"] {
        let text = fixture(&format!("harness/{name}"));
        assert_refused(&text[..text.len() * 4 / 5], "cut short");
    }
}

#[test]
fn a_real_go_benchmark_is_matched_across_gomaxprocs() {
    if !has("go") {
        return;
    }
    let place = Place::new();
    place.write("go.mod", "module demo\n");
    place.write(
        "make_test.go",
        r#"package demo
        import "testing"
        var sink []byte
        func BenchmarkMake(b *testing.B) {
            for _, name := range []string{"size-8", "size-64"} {
                b.Run(name, func(b *testing.B) { for i := 0; i < b.N; i++ { sink = make([]byte, 64) } })
            }
        }"#,
    );
    let flags = "-test.bench . -test.benchmem -test.benchtime 1000x -test.count 2";
    let script =
        format!("go test -vet off -c && ./demo.test {flags} -test.cpu 1 >old && ./demo.test {flags} -test.cpu 2 >new");
    place.sh(&script).expect(0);
    let reading = read(0, &place.read("old"));
    assert_eq!(samples(&reading, "BenchmarkMake/size-8", "allocs/op"), [1.0; 2]);
    let report = compare(0, &[&place.read("old"), &place.read("new")], "");
    assert_eq!(ratios(&report).len(), 2);
    assert_holds(difference(&report, "GOMAXPROCS"), "2");
}

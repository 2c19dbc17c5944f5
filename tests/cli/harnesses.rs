//! Harnesses that are run benchmark by benchmark.

use serde_json::Value;

use crate::support::{Place, assert_holds, has, primaries};

/// The benchmarks sleep, so that their ratios hold on a busy machine. `SLOW` has the milliseconds of one of them.
const GO: &str = r#"package cases
import ("os"; "testing"; "time")
var pause, _ = time.ParseDuration(SLOW + "ms")
func TestIsNotRun(t *testing.T) { t.Fatal("a test ran") }
func BenchmarkSleep(b *testing.B) {
    b.Run("f(x)+1", func(b *testing.B) { for i := 0; i < b.N; i++ { time.Sleep(pause) } })
    b.Run("size-8", func(b *testing.B) { for i := 0; i < b.N; i++ { time.Sleep(time.Millisecond) } })
}
func BenchmarkFile(b *testing.B) {
    for i := 0; i < b.N; i++ { if _, err := os.ReadFile("cases_test.go"); err != nil { b.Fatal(err) } }
}
"#;
const GOOGLE: &str = r#"#include <benchmark/benchmark.h>
#include <cstdlib>
#include <unistd.h>
template <class T> void nap(benchmark::State &state) {
    for (auto _ : state) usleep(state.range(0) == 2 && getenv("SLOW") ? 60000 : 1000);
}
BENCHMARK_TEMPLATE(nap, char *)->Arg(1)->Arg(2)->UseRealTime();
BENCHMARK_MAIN();
"#;

fn module(place: &Place, dir: &str, slow: u32, more: &str) {
    std::fs::create_dir_all(place.path(&format!("{dir}/inner"))).unwrap();
    place.write(&format!("{dir}/go.mod"), "module cases\ngo 1.19\n");
    place.write(&format!("{dir}/inner/cases_test.go"), GO.replace("SLOW", &format!("\"{slow}\"")) + more);
}

fn phases(report: &Value) -> Vec<&str> {
    primaries(report).map(|own| own["phase"].as_str().unwrap()).collect()
}

fn ratio(report: &Value, phase: &str) -> f64 {
    primaries(report).find(|own| own["phase"] == phase).unwrap()["ratio"].as_f64().unwrap()
}

#[test]
fn go_test_is_built_once_and_each_benchmark_is_a_cell() {
    if !has("go") {
        return;
    }
    let place = Place::new();
    module(&place, "old", 1, "");
    module(&place, "new", 60, "func BenchmarkAdded(b *testing.B) {}\n");
    let report = place.run(
        0,
        "command --set 'cmd=go test -bench . ./...' --vary dir=old,new --rounds 2 --set profile=false -o results",
    );
    assert_eq!(phases(&report), ["BenchmarkSleep/f(x)+1", "BenchmarkSleep/size-8", "BenchmarkFile"]);
    assert!(ratio(&report, "BenchmarkSleep/f(x)+1") > 2.0, "{report}");
    assert_holds(&report["cells"][0]["notes"], "only some variants have it: ./inner: BenchmarkAdded");
    assert!(crate::support::has_metric(&report, 0, "allocs/op") && !crate::support::has_metric(&report, 0, "CPU time"));
    assert_eq!(place.list("old"), ["go.mod", "inner"]);

    let resumed = place.sh("abperf resume results --rounds 3 --format json").expect(0).json();
    assert!(resumed["cells"].as_array().unwrap().iter().all(|cell| cell["rounds"] == 3), "{resumed}");

    place.write("new/inner/broken.go", "package cases\nvar x int = \"\"\n");
    let broken =
        place.run(3, "command --set 'cmd=go test -run none -bench File -benchtime 1x ./...' --vary dir=old,new");
    assert_holds(&broken["comparisons"][0]["reasons"], "new: ");
}

#[test]
fn a_google_benchmark_is_found_in_the_program_itself() {
    if !has("c++") || !crate::support::can(std::path::Path::new("/usr/include/benchmark").exists(), "Google Benchmark")
    {
        return;
    }
    let place = Place::new();
    place.write("cases.cc", GOOGLE);
    place.sh("c++ cases.cc -lbenchmark -lpthread -o cases").expect(0);
    let report = place.run(0, "command --set cmd=./cases -b env.SLOW=1 --rounds 2 --set profile=false");
    assert_eq!(phases(&report), ["nap<char *>/1/real_time", "nap<char *>/2/real_time"]);
    assert!(ratio(&report, "nap<char *>/2/real_time") > 2.0, "{report}");
    assert_eq!(report["cells"][1]["label"], "nap<char *>/2/real_time");

    let whole = place.run(0, "command --set 'cmd=./cases --benchmark_min_time=0.01' --set split=false --rounds 1");
    assert!(whole["cells"].as_array().unwrap().iter().all(|cell| cell["label"] != "nap<char *>/2/real_time"));
}

#[test]
fn only_a_harness_has_a_benchmark_to_name() {
    Place::new().sh("abperf run command --set 'cmd=a | b' --set benchmark=x").expect(2).says("only a plain command");
}

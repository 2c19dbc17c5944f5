//! Numbers that a command prints.

use serde_json::Value;

use crate::support::{Place, assert_holds, assert_invalid, has, has_metric, mean, primaries};

/// Each trial is one run.
const ONCE: &str = "--set trial=1ms --set profile=false";
/// Takes a tenth of a second whatever its rate, which is about its first argument, and prints its second.
const FIXED_TIME: &str = r#"sleep 0.1; echo "$(date) pid $$ $2 done: $1.$$ req/s""#;

fn primary(report: &Value) -> &Value {
    primaries(report).next().unwrap()
}

/// Counts its runs in the file `$1`, and leaves the count in `$n`.
fn counting(script: &str) -> String {
    format!("echo >>$1; n=$(wc -l <$1); {script}")
}

#[test]
fn the_first_pattern_given_is_primary_in_its_base_unit_even_when_resumed() {
    let place = Place::new();
    let patterns = r"--set 'lower.wait=wait (\S+)' --set 'higher.rate=([\d.]+)\w ops'";
    let a = r#"-a 'cmd=echo wait 5 s; printf "wait \033[1m980\033[0m us\r"; echo 950k ops/s >&2'"#;
    let sides = format!("{a} -b 'cmd=echo wait 1.96ms, 1.9M ops/s'");
    let report = place.run(0, &format!("command {patterns} {sides} {ONCE} --rounds 2 -o results"));
    let resumed = place.sh("abperf resume results --rounds 3 --format json").expect(0).json();
    for (report, rounds) in [(report, 2), (resumed, 3)] {
        let primary = primary(&report);
        assert!(
            primary["metric"] == "wait" && primary["unit"] == "s" && primary["candidate"]["n"] == rounds,
            "{primary}"
        );
        assert!((primary["ratio"].as_f64().unwrap() - 2.0).abs() < 1e-9);
        assert_eq!([mean(&report, 0, "rate"), mean(&report, 1, "rate")], [950e3, 1.9e6]);
        assert!(["wall time", "CPU time", "peak memory"].iter().all(|name| has_metric(&report, 1, name)));
    }
}

#[test]
fn a_file_gives_its_order_and_each_variant_may_have_its_own_pattern() {
    let place = Place::new();
    let variant = |cmd, pattern| format!("[[variant]]\ncmd = '{cmd}'\nlower.z = '{pattern}'\nhigher.a = '(7)'\n");
    let variants = variant("echo 7, took 4 ms", r"took (\d+)") + &variant("echo 7 time_ms=8", r"=(\d+)");
    place.write("it.toml", variants + "[[workload]]\nuse = 'command'\n");
    let report = place.run(0, &format!("it.toml {ONCE} --set tool=false --rounds 1"));
    assert!(primary(&report)["metric"] == "z" && primary(&report)["ratio"] == 2.0, "{}", primary(&report));
}

#[test]
fn bad_patterns_are_refused_before_anything_runs() {
    let place = Place::new();
    for (keys, problem) in [
        ("--set 'higher.x=(1'", "not a regular expression"),
        ("--set higher.x=1", "has no group"),
        ("--set 'higher.x=(1)' --set 'lower.X=(1)'", "the name of two patterns"),
        ("--set 'lower.Wall_time=(1)'", "abperf measures `Wall_time` itself"),
        ("-a 'higher.x=(1)' -b 'lower.x=(1)'", "only some variants have `higher.x`"),
    ] {
        place.sh(&format!("abperf run command --set 'cmd=touch ran' {keys}")).expect(2).says(problem);
    }
    assert!(!place.path("ran").exists());
}

#[test]
fn a_number_that_goes_missing_or_changes_its_meaning_is_invalid() {
    let place = Place::new();
    for (index, (later, problem)) in [
        ("out of memory", "higher.x matches nothing in the output, which ends: out of memory"),
        ("got 1,5 widgets/s", "`1,5` is ambiguous"),
        ("got 5 kwidgets/s", "has the unit kwidgets/s here and the unit 1/s in another run"),
        ("got 0 widgets/s", "it did no work"),
    ]
    .into_iter()
    .enumerate()
    {
        place.write("tool", counting(&format!("[ $n -lt 3 ] && echo got 5 widgets/s || echo {later}")));
        let sides = format!("-a 'cmd=echo got 5 widgets/s' -b 'cmd=sh tool runs{index}'");
        let report = place.run(3, &format!(r"command --set 'higher.x=got (\d+)' {sides} --set setup=true --rounds 3"));
        assert_invalid(&report, problem);
    }
}

#[test]
fn a_trial_of_several_runs_has_their_mean() {
    let place = Place::new();
    place.write("tool", counting("echo run $n"));
    let report = place
        .run(0, r"command --set 'cmd=sh tool runs' --set 'lower.n=run (\d+)' --set trial=500ms --rounds 1 -o results");
    let results = rusqlite::Connection::open(place.path("results")).unwrap();
    let runs = "SELECT counters ->> 'operations' FROM phase ORDER BY id DESC";
    let runs: f64 = results.query_row(runs, [], |row| row.get(0)).unwrap();
    assert_eq!(mean(&report, 0, "n"), place.read("runs").len() as f64 - (runs - 1.0) / 2.0);
}

#[test]
fn a_pattern_comes_before_a_known_tool_whose_errors_still_count() {
    let place = Place::new();
    let tool = "echo readrandom : 1.000 micros/op 500 ops/sec\\;";
    let keys = format!(r"command --set 'lower.own=(\S+) micros' {ONCE} --rounds 1 -a 'cmd={tool}'");
    let report = place.run(0, &format!("{keys} -b 'cmd=true; {tool}'"));
    assert!(primary(&report)["metric"] == "own" && mean(&report, 1, "operations/s") == 500.0);
    let fio = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/tools/fio.json");
    let failing = format!("-b 'cmd=echo fio: terminating on signal 2 >&2; cat {fio}; {tool}'");
    assert_invalid(&place.run(3, &format!("{keys} {failing}")), "signal 2");
}

#[test]
fn a_rate_that_moves_in_a_fixed_time_passes_no_gate_and_the_key_that_is_offered_reads_it() {
    let place = Place::new();
    place.write("tool", FIXED_TIME);
    let sides = "-a 'cmd=sh tool 8076 $DB_PASSWORD' -b 'cmd=sh tool 47 $DB_PASSWORD' --set env.DB_PASSWORD=hunter2";
    let run = format!("abperf run command {sides} {ONCE} --rounds 3 --format json");
    let ran = place.sh(&format!("{run} --fail-if-worse 99 -o results"));
    assert_ne!(ran.status, 0);
    for report in [ran.json(), place.sh("abperf report results --format json").json()] {
        assert_eq!(primary(&report)["verdict"], "unknown");
        assert_holds(&primary(&report)["reasons"], "*** done: 47.");
        assert_eq!(report.to_string().matches("printed\\t").count(), 0);
    }
    assert!(!String::from_utf8_lossy(&std::fs::read(place.path("results")).unwrap()).contains("hunter2"));

    let text = place.sh("abperf report results").stdout;
    let key = text.split_whitespace().find(|word| word.starts_with("'higher.")).unwrap();
    let report = place.sh(&format!("{run} --set {key} --fail-if-worse 5")).expect(1).json();
    assert!(primary(&report)["metric"] == "rate" && primary(&report)["verdict"] == "worse");

    let report = place.sh(&format!("{run} --set tool=false")).expect(0).json();
    assert!(!primary(&report)["reasons"].to_string().contains("not the answer"));
}

#[test]
fn a_bare_count_that_moves_in_a_fixed_time_passes_no_gate() {
    let place = Place::new();
    let sides = "-a env.BASE=9000 -b env.BASE=4000 --set 'cmd=sleep 0.3; echo $((BASE + $$ % 97))'";
    let ran = place.sh(&format!("abperf run command {sides} {ONCE} --rounds 6 --fail-if-worse 20 --format json"));
    assert_holds(&primary(&ran.expect(4).json())["reasons"], "higher.number=");
}

#[test]
fn openssl_is_not_judged_by_wall_time() {
    if has("openssl") {
        let side = |bytes| format!("'cmd=openssl speed -seconds 1 -bytes {bytes} sha256'");
        let report =
            Place::new().run(0, &format!("command -a {} -b {} --set warmup=0 --rounds 2", side(16384), side(1)));
        assert_holds(&primary(&report)["reasons"], "the rate in `sha256 ");
    }
}

#[test]
fn a_run_with_several_results_has_counters_for_the_whole_run() {
    let place = Place::new();
    let result = |name, rate| format!("echo {name} : 1.000 micros/op {rate} ops/sec\\;");
    place.write("tool", format!("{}; {}", result("readrandom", "500"), result("readseq", "$(($1 + $$ % 7))")));
    let sides = "-a 'cmd=sh tool 900000' -b 'cmd=sh tool 300000'";
    let report = place.run(0, &format!("command {sides} --set tool=true --set profile=false --rounds 5 -o results"));
    assert_eq!(primaries(&report).count(), 2);
    for comparison in primaries(&report) {
        let counters = comparison["counters"].as_array().unwrap();
        assert!(
            comparison["whole_run"] == true && counters.iter().any(|own| own["per"] == "whole run"),
            "{comparison}"
        );
    }
    assert!(has_metric(&report, 0, "peak memory (whole run)") && !has_metric(&report, 0, "peak memory"));
    place.sh("abperf report results").says("is worse in readseq. These lines cover the whole run");
}

//! `--metric` and gates by name. The commands differ in memory, which does not depend on how busy the machine is.

use serde_json::{Value, json};

use crate::support::{Place, assert_holds, has, primaries};

/// The candidate holds about ten times the memory.
const HUNGRY: &str = "command -a name=lean -b name=hungry --set profile=false \
    -a 'cmd=dd if=/dev/zero of=/dev/null bs=1M count=24' -b 'cmd=dd if=/dev/zero of=/dev/null bs=24M count=1'";

fn comparison<'a>(report: &'a Value, metric: &str) -> &'a Value {
    report["comparisons"].as_array().unwrap().iter().find(|own| own["metric"] == metric).unwrap()
}

#[test]
fn the_memory_of_many_processes_is_added_up() {
    let place = Place::new();
    // Each dd fills its buffer, and then waits for a reader that takes nothing.
    place.write("hold", "for _ in $(seq $N); do dd if=/dev/zero bs=16M count=1 | sleep 3 & done; wait");
    let report =
        place.run(0, "command --set 'cmd=sh hold' --vary env.N=1,6 --set warmup=0s --set profile=false --rounds 1");
    let ratio = comparison(&report, "peak memory")["ratio"].as_f64().unwrap();
    assert!((3.0..7.0).contains(&ratio), "{ratio}");
}

#[test]
fn an_orphans_time_and_memory_are_the_commands() {
    let place = Place::new();
    let work = "dd if=/dev/zero of=/dev/null bs=64M count=24";
    // The command waits until the orphan has gone, which would otherwise race with its own end.
    let orphaned = format!("pid=$({work} & echo $!); while kill -0 $pid; do sleep 0.05; done");
    let report = place.run(0, &format!("command -a 'cmd={work}' -b 'cmd={orphaned}' --set profile=false --rounds 1"));
    for metric in ["peak memory", "CPU time"] {
        assert!(comparison(&report, metric)["ratio"].as_f64() > Some(0.25), "{report}");
    }
}

#[test]
fn an_orphan_that_ends_just_after_the_command_has_its_memory_counted() {
    let place = Place::new();
    // The orphan frees its memory before a look can see it again, and ends when the command closes its pipe.
    let orphaned = "mkfifo $$; ({ dd if=/dev/zero of=/dev/null bs=64M count=1; cat $$; } &); sleep 1 >$$";
    let report = place.run(0, &format!("command --set 'cmd={orphaned}' --set warmup=0s --rounds 1"));
    assert!(crate::support::mean(&report, 0, "peak memory") > 64e6, "{report}");
}

#[test]
fn memory_fails_its_gate_and_is_said_without_one() {
    let place = Place::new();
    let report =
        place.run(1, &format!("{HUNGRY} --set trial=1ms --rounds 6 --fail-if-worse 'Peak Memory=10%' -o results"));
    let memory = comparison(&report, "peak memory");
    assert_eq!((&memory["verdict"], &memory["gate"]), (&json!("worse"), &json!({"loss": 0.1, "result": "failed"})));
    place.sh("abperf resume results --rounds 7").expect(1).says("The gate of 10% on peak memory failed: hungry has");
    place.sh("abperf report results --format csv").expect(0).says(",0.1,failed,false");

    for format in ["text", "markdown", "html"] {
        let ran = place.sh(&format!("abperf report results --fail-if-worse 'wall time=99%' --format {format}"));
        ran.says("Also worse: hungry has").says("times the peak memory");
    }
    let report = place.sh("abperf report results --fail-if-worse 99% --format json").json();
    assert_eq!(comparison(&report, "peak memory")["notable"], true);

    let report =
        place.sh("abperf report results --metric 'peak memory' --fail-if-worse 50% --format json").expect(1).json();
    let primary = primaries(&report).next().unwrap();
    assert!(
        primary["metric"] == "peak memory" && primary["time"].is_null() && primary["clues"] == json!([]),
        "{primary}"
    );
    assert!(primary["counters"][0]["share"].is_null() && primary["counters"][0]["per"] == "run", "{primary}");
    let ran = place.sh("abperf report results --metric 'peak memory'").expect(0).says("hungry is worse than lean");
    assert!(!ran.stdout.contains("Why"), "{}", ran.stdout);
    place
        .sh("abperf report results --metric 'minor page faults'")
        .expect(0)
        .says("times the minor page faults per run");
}

#[test]
fn a_wrong_name_ends_the_run_after_one_round() {
    let place = Place::new();
    let run = "abperf run command --set cmd=true --vary name=a,b --set trial=1ms --rounds 1000";
    let ran = place.sh(&format!("{run} --fail-if-worse memory=5% -o results --format json")).expect(2);
    assert!(
        ran.stderr.contains(
            "--fail-if-worse memory: no cell has that metric. The metrics are: CPU time, own time, peak memory"
        )
    );
    assert_eq!(ran.json()["cells"][0]["rounds"], 1);
    place
        .sh("abperf report results --metric speed")
        .expect(2)
        .says("--metric speed: no cell")
        .says("minor page faults");
    place.sh(&format!("{run} --set counters=false --metric instructions")).expect(2).says("counters=true");
    place.assert_clean();
}

#[test]
fn an_exact_column_of_a_table_can_be_gated() {
    let place = Place::new();
    let rows = |name: &str, allocations| [100, 102, 101].map(|time| format!("{name},{time},{allocations}\n")).concat();
    for (allocations, status, verdict) in [(0, 0, "same"), (1, 1, "worse")] {
        place.write("table.csv", format!("variant,ns/op,allocs/op\n{}{}", rows("old", 0), rows("new", allocations)));
        let compare =
            "abperf compare table.csv --metric ns/op,allocs/op --lower-is-better --fail-if-worse allocs/op=0%";
        let report = place.sh(&format!("{compare} --format json")).expect(status).json();
        assert_eq!(comparison(&report, "allocs/op")["verdict"], verdict);
    }
}

#[test]
fn bisection_finds_the_first_commit_to_lose_any_gated_metric() {
    if !has("git") {
        return;
    }
    // Commit 2 makes more calls, and commit 4 takes more memory. The number of calls does not vary at all.
    let place = Place::new();
    let history = "set -e; git init -q -b main repo; cd repo; git config user.name test; git config user.email t@example.com
        number=0; for own in 1M:4 1M:4 1M:40 1M:40 8M:40 8M:40; do
            echo \"dd if=/dev/zero of=/dev/null bs=${own%:*} count=1; dd if=/dev/zero of=/dev/null count=${own#*:}\" >run
            git add run; git commit -q --allow-empty -m \"change $number\"; git tag c$number; number=$((number + 1))
        done";
    place.sh(history).expect(0);
    let bisect = |status, flags: &str| {
        let keys = "command --repo repo --set 'cmd=. ./run' --set profile=false --set trial=1ms --rounds 10";
        place.sh(&format!("TMPDIR=$PWD/data abperf bisect {keys} --good c0 {flags} --format json")).expect(status)
    };
    let found = bisect(0, "--bad main --metric 'peak memory'").json();
    assert_holds(&found["answer"], "change 4");
    let found = bisect(0, "--bad main --fail-if-worse 'peak memory=50%' --fail-if-worse 'write calls=50%'").json();
    assert_holds(&found["answer"], "change 2");
    assert_eq!(found["metric"], "write calls");
    bisect(3, "--bad c3 --fail-if-worse 'peak memory=50%'").says("There is nothing to bisect");
    bisect(2, "--bad main --metric memory").says("The metrics are");
    place.assert_clean();
}

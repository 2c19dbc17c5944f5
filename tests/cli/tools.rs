//! `command` with known tools and launchers.

use crate::support::{Place, assert_holds, assert_invalid, difference, has, is_root, primaries, proved};

const DATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/tools");
const MPIRUN: &str = "mpirun --allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo";
/// Prints a result that differs from run to run, and no duration.
const DB_BENCH: &str = "echo readrandom : 1.000 micros/op $$ ops/sec\\;";

#[test]
fn a_known_tool_gives_the_cells_and_their_metrics() {
    let place = Place::new();
    let brief = "-e s/0.7657[0-9]*/0.000100/ -e s/0.2153[0-9]*/0.000100/ -e s/0.215299/0.000100/";
    place.sh(&format!("sed {brief} {DATA}/ior.txt >a; sed s/2082.24/1041.12/g a >b")).expect(0);
    let sides = "-a 'cmd=cat a' -b 'cmd=echo password=hunter2; cat b'";
    let report = place.run(0, &format!("command {sides} --set tool=true --rounds 2 -o results"));
    let cells: Vec<_> =
        primaries(&report).map(|own| (own["phase"].as_str().unwrap(), own["ratio"].as_f64().unwrap())).collect();
    assert_eq!(cells, [("write", 1.0), ("read", 0.5)]);
    assert_eq!(report["comparisons"][0]["unit"], "B/s");

    let saved = String::from_utf8_lossy(&std::fs::read(place.path("results")).unwrap()).into_owned();
    assert!(saved.contains("MPI Coordinated Test") && !saved.contains("hunter2"));
    place.sh("abperf resume results --rounds 3").expect(0).says("3 rounds").says("read");
    let report = place.run(0, "command -a 'cmd=cat a' -b 'cmd=cat b' --set tool=false --rounds 2");
    assert_eq!(report["comparisons"][0]["metric"], "wall time");
}

#[test]
fn a_tool_that_fails_with_status_0_is_invalid() {
    let place = Place::new();
    let run = |other: &str| place.run(3, &format!("command -a 'cmd={DB_BENCH}' -b 'cmd={other}' --rounds 2"));
    assert_invalid(&run(&format!("echo fio: terminating on signal 2 >&2; cat {DATA}/fio.json")), "signal 2");
    assert_invalid(&run("true"), "its output has no operations/s for readrandom");
}

#[test]
fn sysbench_is_driven() {
    if has("sysbench") {
        let side = |threads| format!("'cmd=sysbench cpu --events=20 --threads={threads} run'");
        let report = Place::new().run(0, &format!("command -a {} -b {} --rounds 2", side(1), side(2)));
        assert_eq!(report["comparisons"][0]["metric"], "events/s");
        assert_eq!(difference(&report, "tool.threads")["intended"], true);
    }
}

#[test]
fn a_launcher_starts_every_rank_and_the_report_says_where() {
    if !has("mpirun") {
        return;
    }
    let (place, node) = (Place::new(), nix::unistd::gethostname().unwrap().into_string().unwrap());
    let results = format!("sed -e s/148481/$$/ -e '/SUMMARY time/,$d' {DATA}/mdtest.txt");
    place.write("rank", format!("echo $MODE >>ranks; [ $OMPI_COMM_WORLD_RANK != 0 ] || {results}"));
    let sides = format!("-a 'launcher={MPIRUN} -np 2' -b 'launcher={MPIRUN} -np 3'");
    let report = place.run(0, &format!("command --set 'cmd=sh rank' --set env.MODE=x {sides} --rounds 1"));
    assert_eq!(place.read("ranks"), "x\n".repeat(10));
    assert_eq!(report["comparisons"][0]["phase"], "directory creation");
    assert_holds(proved(&report, 1), &format!("ranks=3 on {node}"));
    assert_holds(&report["cells"][0]["notes"], &format!("checked on {node}"));
}

#[test]
fn a_setting_that_does_not_reach_a_rank_is_invalid() {
    if !is_root() {
        return;
    }
    let place = Place::isolated();
    place.write("elsewhere", "exec unshare --uts sh -c 'hostname far; exec \"$@\"' sh \"$@\"");
    let run = |status, keys: &str| place.run(status, &format!("command --set cmd=true --rounds 1 {keys}"));
    assert_holds(&run(0, "--set 'launcher=sh elsewhere'")["cells"][0]["notes"], "on far, only the kernel");
    assert_invalid(&run(3, "--set 'launcher=sh elsewhere' -b sysctl.net.core.somaxconn=99"), "only on its own node");
    assert_invalid(&run(3, "--set 'launcher=env -u MODE' -b env.MODE=x"), "env.MODE is not in force");
    assert_invalid(&run(3, "-b launcher=true"), "started no rank");
}

#[test]
fn results_that_are_not_of_this_run_give_way_to_wall_time() {
    let place = Place::new();
    place.write("timeless", "readrandom : 2.000 micros/op 500000 ops/sec;\n");
    let timed = format!("{DATA}/pgbench.txt");
    for (file, keys, why) in [
        (timed.as_str(), "", "claim more time"),
        ("timeless", "", "never change"),
        ("timeless", "--set warmup=0", "never change"),
    ] {
        let sides = format!("-a 'cmd=cat {file}' -b 'cmd=sleep 0.05; cat {file}' --set profile=false");
        let report = place.run(0, &format!("command {sides} {keys} --rounds 3 -o results"));
        let resumed = place.sh("abperf resume results --rounds 4 --format json && rm results").expect(0).json();
        for (report, rounds) in [(report, 3), (resumed, 4)] {
            let comparison = &report["comparisons"][0];
            assert!(comparison["metric"] == "wall time" && comparison["candidate"]["n"] == rounds, "{comparison}");
            assert!(comparison["candidate"]["mean"].as_f64() >= Some(0.05));
            assert_holds(&report["cells"][0]["notes"], why);
            assert!(!report["cells"][0]["notes"].to_string().contains("'s own"));
        }
    }
    let report = place.run(0, &format!("command -a 'cmd=cat {timed}' -b 'cmd=cat timeless' --rounds 2"));
    assert_eq!(report["comparisons"][0]["metric"], "wall time");
}

#[test]
fn old_results_beside_a_tools_own_are_invalid() {
    let place = Place::new();
    place.write("old", "readrandom : 2.000 micros/op 500000 ops/sec;\n");
    let report = place.run(3, &format!("command -a 'cmd={DB_BENCH}' -b 'cmd=cat old' --rounds 3"));
    assert_invalid(&report, "its results are not of this run: they never change");
    let report = place.run(3, &format!("command --set 'cmd=cat {DATA}/pgbench.txt' --set tool=true --vary name=a,b"));
    assert_invalid(&report, "they claim more time than the command took");
}

#[test]
fn results_without_durations_share_the_commands_time() {
    let place = Place::new();
    place.write("tool", "sleep 0.2; for name in a b c d; do echo read$name : 1.000 micros/op $$ ops/sec\\;; done");
    let began = std::time::Instant::now();
    let report = place.run(0, "command --set 'cmd=sh tool' --set warmup=0 --rounds 5");
    let cells = report["cells"].as_array().unwrap();
    let credited: f64 = cells.iter().map(|cell| cell["variants"][0]["seconds"].as_f64().unwrap()).sum();
    assert!(cells.len() == 4 && (1.0..began.elapsed().as_secs_f64()).contains(&credited), "{credited}");
}

#[test]
fn a_fixed_rate_in_either_variant_makes_latency_primary() {
    let place = Place::new();
    let brief = format!("sed -e /^duration/d -e s/3994/200/ {DATA}/pgbench.txt");
    place.sh(&format!("{brief} >paced; grep -v '^rate limit' paced >free")).expect(0);
    for (a, b, primary) in
        [("free", "paced", "latency mean"), ("paced", "free", "latency mean"), ("free", "free", "transactions/s")]
    {
        let sides = format!("-a 'cmd=sleep 0.1; cat {a}' -b 'cmd=sleep 0.1; cat {b}'");
        let report = place.run(0, &format!("command {sides} --set warmup=0 --rounds 1"));
        assert_eq!(report["comparisons"][0]["metric"], primary);
    }
}

#[test]
fn a_tools_writes_count_as_writes_wherever_they_went() {
    let place = Place::in_memory();
    place.write("tool", "for name in fillrandom readrandom; do echo $name : 1.000 micros/op $$ ops/sec\\;; done");
    place.run(0, "command --set 'cmd=sh tool' --set warmup=0 --rounds 1 -o results");
    let results = rusqlite::Connection::open(place.path("results")).unwrap();
    let wrote = "SELECT group_concat(wrote) FROM (SELECT wrote FROM phase ORDER BY phase)";
    assert_eq!(results.query_row(wrote, [], |row| row.get::<_, String>(0)).unwrap(), "1,0");
}

#[test]
fn a_tool_whose_writes_still_slow_down_gets_no_verdict_even_when_compared_later() {
    let place = Place::new();
    // The script prints two reports and their result, with a rate that falls to $2.
    let report = |new: &str, all: &str, at: &str| {
        format!("echo \"... thread 0: ({new},{all}) ops and (1.0,1.0) ops/second in (0.1,{at}) seconds\" >&2\n")
    };
    let script = format!(
        "echo >>written; sync written; sleep 0.14; first=$(($1 + $$ % 7)); all=$((first + $2))\n{}{}\
         echo fillrandom : 1.000 micros/op $((all * 5)) ops/sec 0.200 seconds $all operations\\;",
        report("$first", "$first", "0.1"),
        report("$2", "$all", "0.2"),
    );
    place.write("tool", script);
    let flags = "--set tool=true --set warmup=0 --set profile=false --rounds 5";
    let flat = "'cmd=sh tool 1000 1000'";
    let falling = "'cmd=sh tool 9000 3000'";
    place.run(0, &format!("command --set {flat} {flags} -o flat"));
    place.run(0, &format!("command --set {falling} {flags} -o falling"));
    let comparison = &place.sh("abperf compare flat falling --format json").expect(0).json()["comparisons"][0];
    assert_eq!(comparison["verdict"], "unknown", "{comparison}");
    assert_holds(&comparison["reasons"], "its rate falls by 67%");
    assert_eq!(comparison["steadiness"]["baseline"]["steady"], true);

    let burst = place.run(0, &format!("command --set {falling} --set steady=false {flags}"));
    let side = &burst["cells"][0]["variants"][0];
    assert!(side["steadiness"].is_null() && side["timeline"][0]["seconds"] == 0.2, "{side}");
}

#[test]
fn sysbenchs_own_reports_give_a_timeline() {
    if has("sysbench") {
        let command = "sysbench cpu --cpu-max-prime=100 --rate=2000 --time=3 --report-interval=1 run";
        let report = Place::new().run(0, &format!("command --set 'cmd={command}' --set warmup=0 --rounds 1"));
        let side = &report["cells"][0]["variants"][0];
        assert!(side["timeline"][0]["work"][1].as_f64() > Some(0.0), "{side}");
    }
}

//! Clues and profiles, for causes that are planted and far larger than any noise.

use serde_json::Value;

use crate::support::{ABPERF, AS_NOBODY, Place, assert_holds, has, is_root, mean};

fn planted() -> Place {
    let place = Place::new();
    place.sh(concat!("cc -O1 -pthread -o planted '", env!("CARGO_MANIFEST_DIR"), "/bench/planted.c'")).expect(0);
    place
}

fn first(place: &Place, arguments: &str) -> Value {
    place.run(0, &format!("{arguments} --rounds 12 --set profile=true"))["comparisons"][0].take()
}

fn named<'a>(list: &'a Value, field: &str, name: &str) -> &'a Value {
    list.as_array().unwrap().iter().find(|own| own[field] == name).unwrap_or_else(|| panic!("no {name} in {list}"))
}

fn share(comparison: &Value, part: &str) -> f64 {
    let time = |name: &str| comparison["time"][name].as_f64().unwrap();
    time(part) / (time("candidate") - time("baseline"))
}

#[test]
fn a_slow_function_in_a_brief_command_is_named() {
    if is_root() {
        let place = planted();
        let found =
            first(&place, "command -a 'cmd=./planted function 0' -b 'cmd=./planted function 100000000' -o results");
        assert!(found["profile"][0]["symbol"] == "slow_function" && found["baseline"]["n"] == 12, "{found}");
        // The profile rounds are sampled, and the verdict's rounds are timed by the kernel's own accounts.
        let report = place.sh("abperf report results --format json").expect(0).json();
        let measured = mean(&report, 1, "CPU time") - mean(&report, 0, "CPU time");
        let running = found["time"]["running"].as_f64().unwrap();
        assert!((0.5..2.0).contains(&(running / measured)), "{running} s running, and {measured} s of CPU time");
        place.sh("abperf report results").expect(0).says("Functions slow_function in planted 0 →");
        place.sh("abperf report results --format html").expect(0).says("<title>slow_function (");
    }
}

#[test]
fn page_faults_are_a_clue_and_are_in_the_why_line() {
    let place = planted();
    let keys = "-a 'cmd=./planted faults 0' -b 'cmd=./planted faults 100000' --set profile=false";
    let report = place.run(0, &format!("command {keys} --rounds 12 -o results"));
    let clue = named(&report["comparisons"][0]["clues"], "counter", "minor page faults");
    assert!(clue["candidate"].as_f64() >= Some(100_000.0) && clue["per"] == "run", "{clue}");
    let text = place.sh("abperf report results --format markdown").expect(0).stdout;
    let why = text.lines().find(|line| line.contains("Why")).unwrap_or_else(|| panic!("{text}"));
    assert!(why.contains("minor page faults per run"), "{why}");
}

#[test]
fn a_sleep_is_left_unexplained_and_a_lock_is_not() {
    if is_root() {
        let place = Place::new();
        let asleep = first(&place, "command -a cmd=true -b 'cmd=sleep 0.2'");
        assert!(
            share(&asleep, "unexplained") > 0.7
                && named(&asleep["counters"], "counter", "time off the CPU")["share"].as_f64() > Some(0.7),
            "{asleep}"
        );
        assert_eq!(asleep["clues"][0]["counter"], "time off the CPU", "{asleep}");
        let locked = first(&place, "command -a cmd=true -b 'cmd=flock lock flock -w 0.2 lock true || true'");
        assert!(share(&locked, "waiting_for_locks") > 0.7, "{locked}");
    }
}

#[test]
fn flushes_are_counted_for_each_operation_and_the_observers_see_them() {
    if is_root() {
        let keys = "--set dir=data --set fs=ext4 --set size=8m --set mode=randwrite --set trial=50ms --set warmup=1ms";
        let found = first(&Place::isolated(), &format!("fileio {keys} -a fsync=1000 -b fsync=1"));
        let flushes = named(&found["counters"], "counter", "flushes");
        assert!(
            flushes["baseline"].as_f64() < Some(0.01) && (1.0..2.5).contains(&flushes["candidate"].as_f64().unwrap()),
            "{flushes}"
        );
        assert!(found["time"]["waiting_for_io"].as_f64() > Some(0.0), "{}", found["time"]);
        assert_eq!(named(&found["observed"], "name", "block: flush queue depth")["unit"], Value::Null);
        let random = named(&found["observed"], "name", "io: random writes per operation")["candidate"].as_f64();
        assert!(random > Some(0.9) && random <= Some(1.0), "{random:?}");
    }
}

#[test]
fn sliced_trials_count_their_own_work_for_each_byte() {
    let report = Place::in_memory().run(
        0,
        "fileio --set dir=data --set size=4m --set slice=true --vary block=64k,512 --rounds 10 --set profile=false",
    );
    let (found, mib) = (&report["comparisons"][0], f64::from(1 << 20));
    let calls = named(&found["counters"], "counter", "read calls");
    let is_near = |side: &str, block: f64| (calls[side].as_f64().unwrap() * block / mib - 1.0).abs() < 0.2;
    assert!(calls["per"] == "MiB" && is_near("baseline", 65536.0) && is_near("candidate", 512.0), "{calls}");
    assert!(found["profile"] == serde_json::json!([]) && report["cells"][0]["profile_seconds"] == 0.0);
}

#[test]
fn a_server_has_its_own_counters_and_its_queries_are_observed() {
    if is_root() && has("mariadbd") {
        let keys = "--set dir=data --set server=mariadb --set rows=5000 --set trial=100ms --set slice=false --set profile=true";
        let sql = "-a 'sql=SELECT c FROM sbtest1 WHERE id = 7' -b 'sql=SELECT c FROM sbtest1 WHERE id + 0 = 7'";
        let found = Place::new().run(0, &format!("oltp {keys} {sql} --rounds 6"))["comparisons"][0].take();
        let rows = named(&found["counters"], "counter", "db.Handler_read_rnd_next")["candidate"].as_f64().unwrap();
        assert!((4900.0..5200.0).contains(&rows), "{rows}");
        named(&found["counters"], "counter", "server run-queue wait");
        named(&found["observed"], "name", "query: latency p50");
    }
}

#[test]
fn an_ordinary_user_gets_clues_and_what_perf_allows() {
    if is_root() {
        let place = planted();
        let run = "./abperf run command -a 'cmd=./planted faults 0' -b 'cmd=./planted faults 50000' --rounds 12 --set profile=true";
        let ran = place.sh(&format!("cp {ABPERF} .; chown nobody .; {AS_NOBODY} {run} --format json")).expect(0).json();
        let faults = named(&ran["comparisons"][0]["counters"], "counter", "minor page faults");
        assert!((50_000.0..51_000.0).contains(&faults["candidate"].as_f64().unwrap()), "{faults}");
        if std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap().trim().parse::<i32>().unwrap() > 1 {
            assert_holds(&ran["cells"][0]["notes"], "perf_event_paranoid");
        }
    }
}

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

/// Builds `old` and `new`, which differ in how often `outer` calls `busy`. Neither has frame pointers.
fn with_callers(flags: &str) -> Place {
    let place = Place::new();
    let source = "static inline __attribute__((always_inline)) void inlined(long n) {
        for (volatile long i = 0; i < n; i++); }
        __attribute__((noinline)) void busy(long n) { inlined(n); }
        __attribute__((noinline)) int outer(void) { busy(COUNT); return 0; }
        int main(void) { return outer() + 0; }";
    place.write("own.c", source);
    let cc = format!("cc -O1 -fomit-frame-pointer {flags} own.c");
    place.sh(&format!("{cc} -DCOUNT=5000000 -o old && {cc} -DCOUNT=60000000 -o new")).expect(0);
    place
}

const OLD_AND_NEW: &str = "command -a cmd=./old -b cmd=./new";

#[test]
fn a_function_is_one_in_both_programs_and_has_its_caller_and_its_line() {
    if is_root() {
        let function = first(&with_callers(""), OLD_AND_NEW)["profile"][0].take();
        assert_eq!([&function["symbol"], &function["file"], &function["caller"]], ["busy", "old/new", "outer"]);
        assert!(function["baseline"].as_f64() > Some(0.0), "{function}");
        let function = first(&with_callers("-g"), OLD_AND_NEW)["profile"][0].take();
        assert_eq!([&function["symbol"], &function["line"], &function["caller"]], ["inlined", "own.c:2", "busy"]);
    }
}

#[test]
fn a_stripped_program_gets_its_names_from_debuginfod_or_says_how() {
    if is_root() && has("python3") && has("curl") {
        let place = with_callers("-g -Wl,--build-id");
        let publish = "for own in old new; do dir=site/buildid/$(readelf -n $own | sed -n 's/.*Build ID: //p')
            mkdir -p $dir; objcopy --only-keep-debug $own $dir/debuginfo; strip $own; done";
        place.sh(publish).expect(0);
        let serve = "python3 -u -m http.server --bind 127.0.0.1 --directory site 0 >port 2>/dev/null & trap \"kill $!\" EXIT
            until grep -q port port; do sleep 0.1; done; url=http://127.0.0.1:$(sed 's/.*port \\([0-9]*\\).*/\\1/' port)";
        let function = |urls: &str| {
            let run = format!("abperf run {OLD_AND_NEW} --rounds 12 --set profile=true --format json");
            let variables = format!("no_proxy=127.0.0.1 DEBUGINFOD_CACHE_PATH=$PWD/cache DEBUGINFOD_URLS=\"{urls}\"");
            place.sh(&format!("{serve}; {variables} {run}")).expect(0).json()["comparisons"][0]["profile"][0].take()
        };
        assert_holds(&function("$url/elsewhere")["hint"], "DEBUGINFOD_URLS");
        assert_eq!(function("$url/elsewhere $url")["symbol"], "inlined");
    }
}

#[test]
fn generated_code_has_the_names_in_its_perf_map() {
    if is_root() && has("node") {
        let place = Place::new();
        let script = "require('fs').appendFileSync('maps', `/tmp/perf-${process.pid}.map\\n`);
            function churn(n) { let x = 1; for (let i = 0; i < n; i++) x = (x * 31 + i) | 0; return x; }
            for (let i = 0; i < 100; i++) churn(+process.argv[2]);";
        place.write("own.js", script);
        let sides = "-a 'cmd=node --perf-basic-prof own.js 1' -b 'cmd=node --perf-basic-prof own.js 2000000'";
        let found = place.run(0, &format!("command {sides} --rounds 6 --set profile=true"))["comparisons"][0].take();
        place.sh("xargs rm -f <maps");
        assert_eq!(
            [&found["profile"][0]["symbol"], &found["profile"][0]["file"]],
            ["churn", "generated code"],
            "{found}"
        );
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
fn the_reads_that_take_a_commands_output_are_not_the_commands() {
    let place = Place::new();
    place.write("say", "for n in $(seq $1); do echo; sleep 0.001; done");
    let sides = "-a 'cmd=sh say 100 >/dev/null' -b 'cmd=sh say 100'";
    let report = place.run(0, &format!("command {sides} --metric 'read calls' --rounds 3 --set profile=false"));
    let [quiet, loud] = ["baseline", "candidate"].map(|side| report["comparisons"][0][side]["mean"].as_f64().unwrap());
    assert!(quiet > 50.0 && (loud - quiet).abs() < 10.0, "{quiet} and {loud}");
}

#[test]
fn each_kind_of_wait_has_its_name() {
    if is_root() && has("python3") {
        let place = Place::new();
        let asleep = first(&place, "command -a cmd=true -b 'cmd=sleep 0.2'");
        let timer = |found: &Value| named(&found["time"]["parts"], "part", "timer")["change"].as_f64().unwrap();
        assert!((0.14..0.26).contains(&timer(&asleep)) && share(&asleep, "unexplained") < 0.3, "{asleep}");
        assert_eq!(asleep["clues"][0]["counter"], "time off the CPU", "{asleep}");
        place.write("wait.py", "import select, sys; select.epoll().poll(float(sys.argv[1]))");
        let polled = first(&place, "command -a 'cmd=python3 -S wait.py 0' -b 'cmd=python3 -S wait.py 0.2'");
        assert!(timer(&polled) > 0.14, "{polled}");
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
        let paranoia: i32 =
            std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap().trim().parse().unwrap();
        if paranoia > 1 {
            assert_holds(&ran["cells"][0]["notes"], "perf_event_paranoid");
        }
        if paranoia <= 2 {
            let run = run.replace("faults 0", "function 0").replace("faults 50000", "function 100000000");
            let ran = place.sh(&format!("{AS_NOBODY} {run} --format json")).expect(0).json();
            assert_eq!(ran["comparisons"][0]["profile"][0]["symbol"], "slow_function", "{}", ran["cells"][0]["notes"]);
        }
    }
}

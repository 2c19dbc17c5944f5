//! The `command` workload.

use crate::support::{Place, assert_holds, assert_invalid, can, count, eventually, mean};

#[test]
fn every_round_runs_each_variant_once_in_the_order_of_the_seed() {
    let order = |seed: u32| {
        let place = Place::new();
        place.run(
            0,
            &format!("command --vary 'cmd=printf a >>log,printf b >>log' --set warmup=0 --set profile=false --rounds 12 --seed {seed}"),
        );
        place.read("log")
    };
    let first = order(1);
    assert!(first.len() == 24 && first.as_bytes().chunks(2).all(|round| round[0] != round[1]), "{first}");
    assert_eq!(first, order(1));
    assert_ne!(first, order(2));
}

#[test]
fn wall_time_cpu_time_and_peak_memory_are_the_commands_own() {
    let report =
        Place::new().run(0, "command -a 'cmd=sleep 0.2' -b 'cmd=dd if=/dev/zero bs=64M count=1 | cat' --rounds 2");
    assert!(mean(&report, 0, "wall time") >= 0.2 && mean(&report, 0, "CPU time") < mean(&report, 0, "wall time"));
    assert!(mean(&report, 0, "peak memory") < 4e6);
    assert!((64.0..72.0).contains(&(mean(&report, 1, "peak memory") / 1048576.0)));
}

#[test]
fn a_non_zero_exit_is_invalid_and_quotes_the_command() {
    let report = Place::new().run(3, "command -a cmd=true -b 'cmd=echo no such table >&2; exit 7'");
    let comparison = &report["comparisons"][0];
    assert!(
        comparison["verdict"] == "invalid" && comparison["ratio"].is_null() && comparison["baseline"]["mean"].is_f64()
    );
    assert_holds(&comparison["reasons"], "echo: the command exited with status 7: no such table");
}

#[test]
fn a_late_failure_keeps_the_finished_rounds() {
    let report =
        Place::new().run(3, "command -a cmd=true -b 'cmd=echo >>log; test $(wc -l <log) -le 4' --set warmup=0");
    assert!(report["comparisons"][0]["verdict"] == "invalid" && report["comparisons"][0]["candidate"]["n"] == 4);
}

#[test]
fn whatever_a_command_leaves_running_is_ended() {
    let report =
        Place::new().run(0, "command --set 'cmd=sleep 600 & setsid sleep 600 & true' --set warmup=0 --rounds 2");
    assert_holds(&report["cells"][0]["notes"], "left processes running");
}

#[test]
fn a_command_that_hangs_is_ended() {
    let place = Place::new();
    assert_holds(&place.run(3, "command --set 'cmd=sleep 600' --set timeout=300ms")["cells"], "hung");
    assert_eq!(place.run(0, "command -a 'cmd=sleep 600' -b 'cmd=sleep 601' --time 300ms")["ending"], "out_of_time");
}

#[test]
fn a_command_that_waits_is_never_sliced() {
    let report = Place::new().run(0, "command --vary 'cmd=sleep 0.2,sleep 0.21' --set slice=true --rounds 1");
    assert_holds(&report["cells"][0]["notes"], "not sliced, because the command waits");
    assert!(mean(&report, 0, "wall time") >= 0.2);
}

#[test]
fn a_busy_command_is_sliced() {
    // Neighbours can make the command seem to wait. So it gets priority where that is allowed, and further tries. The
    // scheduler may share the CPUs among sessions first, so the run's own session gets priority too.
    let spin = "cmd=echo -20 2>/dev/null >/proc/self/autogroup
        printf '<' >>log; i=0; while [ $i -lt 30000 ]; do i=$((i+1)); done; printf '>' >>log";
    let keys = "--vary name=a,b --set slice=true --set trial=1ms --set profile=false --rounds 2";
    eventually("the command is sliced", || {
        let place = Place::in_memory();
        place.write("spin", spin);
        let run = format!("setsid -w nice -n -20 abperf run command --set \"$(cat spin)\" {keys} --format json");
        let report = place.sh(&run).expect(0).json();
        place.assert_clean();
        assert_eq!((count(&report, 0, 0, "run"), count(&report, 0, 1, "run")), (2, 2));
        let cell = &report["cells"][0];
        assert_eq!(cell["sliced"], cell["notes"].as_array().unwrap().is_empty(), "{}", cell["notes"]);
        // In each sliced round, both runs begin before either ends.
        let overlaps = place.read("log").matches("<<>>").count();
        assert!(cell["sliced"] == false || overlaps == 2, "{}", place.read("log"));
        cell["sliced"] == true
    });
}

#[test]
fn the_gate_sets_the_exit_status() {
    let place = Place::new();
    // Asleep for so long that no noise could hide it; a single round has no interval at all.
    place.run(1, "command -a cmd=true -b 'cmd=sleep 0.5' --rounds 8 --fail-if-worse 5% -o slower");
    place.run(4, "command -a cmd=true -b cmd=true --rounds 1 --fail-if-worse 5%");
    place.sh("abperf report slower").expect(0).says("is worse than");
    place.sh("abperf report slower --fail-if-worse 10").expect(1);
}

#[test]
fn with_setup_or_teardown_a_trial_is_one_run() {
    let work = "--set 'cmd=if test -e stale; then rm stale; echo work >>log; else echo idle >>log; fi' --vary name=a,b";
    for keys in [
        "--set 'setup=touch stale'",
        "--set 'teardown=touch stale'",
        "--set 'setup=touch stale' --set trial=200ms --set warmup=100ms",
    ] {
        let place = Place::in_memory();
        place.write("stale", "");
        let report = place.run(0, &format!("command {work} {keys} --rounds 3"));
        assert!(!place.read("log").contains("idle"), "{keys}");
        assert_eq!(count(&report, 0, 1, "run"), 3, "{keys}");
    }
}

#[test]
fn bash_syntax_that_sh_would_misread_is_refused() {
    let place = Place::new();
    if !can(place.sh("readlink /bin/sh").stdout.trim().ends_with("dash"), "dash as /bin/sh") {
        return;
    }
    let run = |keys: &str| place.sh(&format!("abperf run command {keys} --rounds 1"));
    run("-a 'cmd=sleep 0.05 &> /dev/null' -b 'cmd=sleep 0.2 &> /dev/null'").expect(2).says("write `>FILE 2>&1`");
    run("--set 'cmd=for i in {1..100}; do true; done'").expect(2).says("does not expand `{1..9}`");
    run("--set 'cmd=echo -e a'").expect(2).says("use `printf`");
    run("--set cmd=true -b 'setup=make &>log'").expect(2).says("setup is run by /bin/sh");
    run("--set \"cmd=bash -c 'true &> /dev/null'\"").expect(0);
}

#[test]
fn work_left_in_the_background_is_invalid() {
    let place = Place::new();
    place.write("script", "sleep 0.8 &\n");
    let run = |status, other: &str| place.run(status, &format!("command -a cmd=true -b 'cmd={other}' --rounds 2"));
    assert_invalid(&run(3, "sh script"), "left work in the background");
    assert_invalid(&run(3, "sha1sum /dev/zero &"), "end it with `wait`");
    for waited in ["sleep 0.01 & wait", "sleep 600 & kill $!"] {
        assert!(!run(0, waited)["cells"][0]["notes"].to_string().contains("left processes"));
    }
}

#[test]
fn a_daemon_is_ended_after_each_run_and_the_report_says_that_all_were_cold() {
    let place = Place::in_memory();
    let start = "setsid -f sh -c 'echo $$ >pid; exec sleep 600'; until test -s pid; do :; done";
    place.write("client", format!("if kill -0 $(cat pid); then echo warm; else rm -f pid; {start}; fi >>log"));
    let report = place.run(0, "command --set 'cmd=sh client' --vary name=a,b --set trial=300ms --rounds 2");
    assert_holds(&report["cells"][0]["notes"], "every run was cold");
    assert_eq!(place.read("log"), "");
}

/// A daemon that speaks as it ends, and a `stop` that waits for its process id to go, as `pg_ctl` may.
fn place_with_daemon() -> Place {
    let place = Place::in_memory();
    let ending = "trap 'echo bye; echo stopped >>log; exit' TERM";
    place.write("daemon", format!("{ending}; echo started >>log; echo $$ >pid; while :; do sleep 0.01; done"));
    place.write("start", "rm -f pid; setsid -f sh daemon; until test -s pid; do sleep 0.01; done");
    place.write("stop", "kill $(cat pid) || exit 1; while kill -0 $(cat pid); do sleep 0.01; done");
    place
}

#[test]
fn a_daemon_lives_until_teardown_and_is_reaped_as_soon_as_it_is_stopped() {
    for keys in [
        "--set 'cmd=sh start' --set 'teardown=sh stop'",
        "--set 'setup=sh start' --set 'cmd=sh stop && sh start' --set 'teardown=sh stop'",
        "--set 'cmd=sh start && sh stop' --set teardown=true",
        // Here abperf ends it, and gives it the time to end cleanly.
        "--set 'cmd=sh start' --set setup=true",
    ] {
        let place = place_with_daemon();
        let report = place.run(0, &format!("command {keys} --vary name=a,b --set timeout=20s --rounds 2"));
        assert_eq!(count(&report, 0, 1, "run"), 2, "{keys}");
        let log = place.read("log");
        assert!(log.lines().count() >= 8 && log.replace("started\nstopped\n", "").is_empty(), "{keys}: {log}");
    }
}

#[test]
fn a_daemon_that_ignores_signals_is_killed() {
    let place = Place::in_memory();
    place.write("start", "trap '' TERM INT; setsid -f sleep 600");
    let report = place.run(0, "command -a cmd=true -b 'cmd=sh start' --set warmup=0 --set profile=false --rounds 1");
    assert_holds(&report["cells"][0]["notes"], "abperf ended them");
}

//! `abperf time`, and how a command is started.

use serde_json::Value;

use crate::support::{Place, assert_holds, assert_invalid, difference, has_metric, mean};

const ONCE: &str = "--rounds 1 --set trial=1ms --set profile=false";

fn time(place: &Place, status: i32, arguments: &str) -> Value {
    place.sh(&format!("abperf time {arguments} --format json")).expect(status).json()
}

#[test]
fn two_commands_get_a_short_report_and_all_gives_the_rest() {
    let place = Place::new();
    let brief = place.sh("abperf time 'sleep 0.01' 'sleep 0.2' --rounds 4 --set profile=false -o results").expect(0);
    let brief = brief.says("sleep 0.2 is worse than sleep 0.01");
    assert!(!brief.stdout.contains("peak memory"), "{}", brief.stdout);
    place.sh("abperf report results --all").expect(0).says("peak memory").says("Also differs");
}

#[test]
fn plain_commands_have_no_shell_unless_one_of_them_needs_it() {
    let place = Place::new();
    // A shell corrects this variable, so the setting is in force only without one.
    let first = format!("--set env.PWD=/nowhere {ONCE} 'sleep 0'");
    time(&place, 0, &format!("{first} true"));
    assert_invalid(&time(&place, 3, &format!("{first} 'true; true'")), "env.PWD is not in force");

    place.write("bare", "echo >>ran\n");
    place.sh("chmod +x bare").expect(0);
    time(&place, 0, &format!("./bare true {ONCE}"));
    place.sh("abperf time 'ls >x' --set shell=none").expect(2).says("quote what is not meant for a shell");
    assert_invalid(&time(&place, 3, "absent true --set shell=none"), "there is no program called absent");
}

#[test]
fn bash_runs_its_own_syntax_and_exported_functions() {
    let place = Place::new();
    place.write(
        "run",
        format!("f() {{ [[ $1 ]] && echo {{1..2}} >said; }}; export -f f; abperf time 'f x' --set shell=bash {ONCE}"),
    );
    place.sh("bash run").expect(0);
    assert_eq!(place.read("said"), "1 2\n");
}

#[test]
fn a_launchers_ranks_have_the_shell_that_was_asked_for() {
    let place = Place::new();
    time(&place, 0, &format!("'echo {{1..3}} >seen' --set shell=bash --set launcher=env {ONCE}"));
    assert_eq!(place.read("seen"), "1 2 3\n");
}

#[test]
fn a_pipeline_that_lacks_its_input_is_invalid() {
    let place = Place::new();
    assert_invalid(
        &time(&place, 3, &format!("true 'LC_ALL=C cat absent | cat' {ONCE}")),
        "pipeline failed: cat: absent",
    );
    time(&place, 0, &format!("'cat absent | cat' --set exit=0 {ONCE}"));
}

#[test]
fn prepare_comes_before_every_run_and_is_not_measured() {
    let place = Place::new();
    let prepare = "--set 'prepare=touch file; dd if=/dev/zero of=/dev/null bs=64M count=1'";
    let report = time(&place, 0, &format!("'rm file' {prepare} --rounds 3"));
    assert!(mean(&report, 0, "peak memory") < 16e6);
    assert_invalid(
        &time(&place, 3, "true 'true 1' --set 'prepare=echo no >&2; false'"),
        "prepare exited with status 1: no",
    );
}

#[test]
fn only_the_given_statuses_are_accepted_and_a_difference_in_them_is_shown() {
    let place = Place::new();
    let report = time(&place, 0, &format!("true false --set exit=0,1 {ONCE}"));
    assert_holds(difference(&report, "exit status"), "1");
    assert_invalid(&time(&place, 3, "true false --set exit=1"), "exited with status 0");
    place.sh("abperf time true --set exit=300").expect(2).says("not a list of exit statuses");
}

#[test]
fn the_environment_has_the_same_sizes_in_every_variant() {
    let place = Place::new();
    let note = |file| format!("'echo ${{#ABPERF_PADDING}} >>{file}'");
    time(&place, 0, &format!("{} {} --rounds 6 --set profile=false --set prepare=true", note("a"), note("b")));
    assert_eq!(place.read("a"), place.read("b"));
    assert!(std::collections::BTreeSet::from_iter(place.read("a").lines()).len() > 3);
}

#[test]
fn own_time_keeps_sleep_and_is_absent_where_the_command_makes_its_own_waits() {
    let place = Place::new();
    place.write("count", "i=0; while [ $i -lt 20000 ]; do i=$((i + 1)); done");
    let commands = "'sleep 0.1' 'A=1 sh count </dev/null' 'sh count & sh count; wait' 'nice sh count'";
    let report = time(&place, 0, &format!("{commands} {ONCE}"));
    assert!((0.099..=mean(&report, 0, "wall time")).contains(&mean(&report, 0, "own time")));
    assert_eq!([1, 2, 3].map(|variant| has_metric(&report, variant, "own time")), [true, false, false]);
}

#[test]
fn a_habit_from_hyperfine_is_answered_with_our_form() {
    let place = Place::new();
    for (typed, advice) in [
        ("time --warmup 3 ls", "--set warmup=1s"),
        ("time -N ls", "--set shell=none"),
        ("time ls --export-json=x", "--format json"),
        ("'sleep 1' 'sleep 2'", "abperf time 'sleep 1' 'sleep 2'"),
        ("run ls pwd", "abperf time 'ls' 'pwd'"),
        ("run 'sleep 1'", "abperf time 'sleep 1'"),
    ] {
        place.sh(&format!("abperf {typed}")).expect(2).says(advice);
    }
    assert!(!place.sh("abperf run fileio threads=2").expect(2).stderr.contains("abperf time"));
}

#[test]
fn a_run_that_measured_nothing_leaves_no_results() {
    let place = Place::new();
    place.sh("abperf time true 'no-such-program'").expect(3).says("not found");
    assert!(!place.list("").iter().any(|name| name.ends_with(".abperf")), "{:?}", place.list(""));
}

//! Bisections and patch series. Each commit's command sleeps, so that its loss dwarfs any noise.

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::{Place, Ran, assert_holds, eventually, has, primaries, signal};

const KEYS: &str = "command --repo repo --build 'echo $ABPERF_REVISION >>$BUILDS; test $(cat source) != broken && cp source delay' \
    --set 'cmd=sleep $(cat delay)' --set profile=false";

/// A repository with a commit, tagged by its number, for each delay.
fn history(delays: &str) -> Option<Place> {
    let place = has("git").then(Place::new)?;
    let script = format!(
        "set -e; git init -q -b main repo; cd repo; git config user.name test; git config user.email test@example.com; number=0
        for delay in {delays}; do echo $delay >source; git add source; git commit -q --allow-empty -m \"change $number\"
        git tag c$number; number=$((number + 1)); done; echo mine >source; find . -type f | sort | xargs cksum >../before"
    );
    place.sh(&script).expect(0);
    Some(place)
}

fn abperf(place: &Place, arguments: &str) -> Ran {
    let ran = place.sh(&format!("BUILDS=$PWD/builds TMPDIR=$PWD/data abperf {arguments}"));
    place.sh("cd repo; find . -type f | sort | xargs cksum | cmp - ../before").expect(0);
    place.assert_clean();
    ran
}

fn id(place: &Place, number: usize) -> Value {
    place.sh(&format!("git -C repo rev-parse c{number}")).stdout.trim().into()
}

fn bisect(place: &Place, status: i32) -> Value {
    abperf(place, &format!("bisect {KEYS} --good c0 --bad main --format json")).expect(status).json()
}

#[test]
fn the_first_bad_commit_is_found_past_those_that_do_not_build() {
    let Some(place) = history("0.01 0.01 0.01 0.01 0.01 broken broken broken 0.01 0.05 0.05 0.05 0.05") else { return };
    let found = bisect(&place, 0);
    assert!(found["first_bad"] == id(&place, 9) && found["spread"] == false, "{}", found["answer"]);
    assert_holds(&found["steps"], "the build exited with status 1");
    abperf(&place, &format!("report {}", found["file"])).expect(0).says("change 9 is worse than");
}

#[test]
fn a_spread_loss_or_a_hidden_culprit_is_said_to_be_so() {
    let Some(place) = history("0.02 0.02 0.03 0.03 0.08 0.08 0.13 0.13") else { return };
    let found = bisect(&place, 0);
    assert!(found["spread"] == true && found["first_bad"] == id(&place, 4), "{}", found["answer"]);

    let place = history("0.01 0.01 broken 0.05 0.05").unwrap();
    let found = bisect(&place, 3);
    assert!(
        found["first_bad"].is_null() && found["suspects"] == Value::from([id(&place, 3), id(&place, 2)]),
        "{}",
        found["answer"]
    );
}

#[test]
fn the_ends_are_checked_first() {
    let Some(place) = history("0.05 0.03 0.01") else { return };
    abperf(&place, &format!("bisect {KEYS} --good c0 --bad c2")).expect(3).says("There is nothing to bisect");
    abperf(&place, &format!("bisect {KEYS} --good c2 --bad c0")).expect(2).says("is not an ancestor");
    abperf(&place, &format!("bisect {KEYS} --good c0 --bad=--all")).expect(2).says("there is no commit `--all`");
    abperf(&place, "bisect syscall --repo repo --good c0 --bad c2 --build false")
        .expect(2)
        .says("change 0: the build exited");
    abperf(&place, "bisect syscall --repo repo --good c0 --bad c2 -b threads=2")
        .expect(2)
        .says("the revisions are the variants");
}

#[test]
fn a_killed_search_leaves_nothing_and_goes_on_where_it_was() {
    let Some(place) = history("0.01 0.01 0.01 0.05 0.05 0.05 0.05 0.05 0.05 0.05 0.05 0.05") else { return };
    let script = format!("BUILDS=$PWD/builds TMPDIR=$PWD/data exec abperf bisect {KEYS} --good c0 --bad main 2>errors");
    let mut search = place.script(&script).spawn().unwrap();
    eventually("a commit has been judged, and the next is built", || place.read("builds").lines().count() > 3);
    signal(search.id() as i32, Signal::SIGKILL);
    search.wait().unwrap();
    eventually("it has cleaned up", || place.leftovers().is_empty());
    let first = place.read("builds").lines().nth(2).unwrap().to_owned();
    assert_eq!(bisect(&place, 0)["first_bad"], id(&place, 3));
    assert_eq!(place.read("builds").matches(&first).count(), 1);
}

#[test]
fn a_series_is_compared_commit_by_commit_and_can_be_resumed() {
    let Some(place) = history("0.01 0.08 broken 0.02") else { return };
    let report = abperf(&place, &format!("run {KEYS} --revisions c0..main --rounds 6 -o results --format json"))
        .expect(0)
        .json();
    let steps: Vec<_> = primaries(&report)
        .map(|own| (own["baseline"]["name"].as_str().unwrap()[8..].to_owned(), own["ratio"].as_f64() > Some(1.0)))
        .collect();
    assert_eq!(steps, [("change 0".to_owned(), true), ("change 1".to_owned(), false)]);
    assert_holds(&report["cells"][0]["notes"], "change 2 is left out");
    abperf(&place, "resume results --rounds 7").expect(0).says("7 rounds");
    abperf(&place, &format!("run {KEYS} --revisions c0...main")).expect(2).says("write it as A..B");
}

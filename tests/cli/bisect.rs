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
    abperf(&place, &format!("report {}", found["file"])).expect(0).says("change 9 is worse");
}

#[test]
fn a_spread_loss_or_a_hidden_culprit_is_said_to_be_so() {
    // The commits have 0%, 60% or 100% of the loss. None is near the line between good and bad, however long a
    // process takes to start.
    let Some(place) = history("0.01 0.01 0.01 0.01 0.07 0.07 0.11 0.11") else { return };
    let found = bisect(&place, 0);
    assert!(found["spread"] == true && found["first_bad"] == id(&place, 4), "{}", found["answer"]);
    let again =
        |place: &Place, end, number| format!("again with --{end} {}.", &id(place, number).as_str().unwrap()[..10]);
    assert_holds(&found["answer"], &format!("is lost after that; to find where, bisect {}", again(&place, "good", 4)));

    let place = history("0.01 0.035 0.11").unwrap();
    let before = format!("was already lost before that; to find where, bisect {}", again(&place, "bad", 1));
    assert_holds(&bisect(&place, 0)["answer"], &before);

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
    let Some(place) = history("0.1 0.1 0.01") else { return };
    let gain = abperf(&place, &format!("bisect {KEYS} --old c0 --new c2 --format json")).expect(0).json();
    assert!(gain["first_better"] == id(&place, 2) && gain["first_bad"].is_null(), "{}", gain["answer"]);
    let gated = format!("bisect {KEYS} --good c0 --bad c2 --fail-if-worse 5%");
    abperf(&place, &gated).expect(3).says("There is nothing to bisect");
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

fn judged(found: &Value) -> Vec<&str> {
    found["steps"].as_array().unwrap().iter().map(|step| step["judged"].as_str().unwrap()).collect()
}

/// Its builds fail for want of room once a commit has been judged, and its trials do so while `full` exists.
fn search_on_a_disk_that_fills(place: &Place, more: &str) -> Ran {
    let complain = "{ echo write error: No space left on device >&2; exit 1; }";
    let build = format!("cp source delay; echo >>$BUILDS; test $(wc -l <$BUILDS) != 4 || {complain}");
    let command = format!("test ! -e $BUILDS-full || {complain}; sleep $(cat delay)");
    let keys = format!("command --repo repo --build '{build}' --set 'cmd={command}' --set profile=false");
    abperf(place, &format!("bisect {keys} --good c0 --bad main --format json {more}"))
}

#[test]
fn a_search_that_fails_or_is_unsure_keeps_only_the_judgements_that_it_reached() {
    let Some(place) = history("0.01 0.04 0.04 0.04 0.04") else { return };
    let failed = search_on_a_disk_that_fills(&place, "").expect(3).says("the disk is full").json();
    assert_eq!(judged(&failed), ["bad"]);

    let unsure = search_on_a_disk_that_fills(&place, "--rounds 1").expect(3).says("needs at least 5 rounds").json();
    assert!(unsure["first_bad"].is_null());
    assert_eq!(judged(&unsure), ["bad", "unsure"]);

    place.write("builds-full", "");
    let failed = search_on_a_disk_that_fills(&place, "").expect(3).says("has become invalid").json();
    assert_eq!(judged(&failed), ["bad"]);

    place.sh("rm builds-full").expect(0);
    let found = search_on_a_disk_that_fills(&place, "").expect(0).says("going on with an earlier search").json();
    assert_eq!(found["first_bad"], id(&place, 1));
}

#[test]
fn ends_that_are_invalid_or_barely_measured_are_not_called_the_same() {
    let Some(place) = history("0.01 0.01") else { return };
    let search = |more: &str| abperf(&place, &format!("bisect command --repo repo --good c0 --bad main {more}"));
    let invalid = search("--set 'cmd=echo no licence >&2; false' --format json").expect(3).json();
    assert_holds(&invalid["answer"], "no licence");
    search("--set 'cmd=sleep 0.01' --rounds 2").expect(3).says("is unsure whether");
}

#[test]
fn an_unsure_answer_names_its_level_and_the_commits_that_a_skip_has_joined() {
    let Some(place) = history("0.01 broken 0.11") else { return };
    // The loss goes away once the commit between the ends has been built, which leaves the last step unsure.
    let keys = KEYS.replace("cmd=sleep", "cmd=test $(wc -l <$BUILDS) -gt 2 || sleep");
    let unsure =
        abperf(&place, &format!("bisect {keys} --good c0 --bad main --format json --rounds 16")).expect(3).json();
    assert_holds(&unsure["answer"], "change 2. Together they have");
    assert_holds(&unsure["answer"], "The search needs 99%");
}

#[test]
fn the_time_limit_ends_a_step_in_the_middle_of_a_trial() {
    let Some(place) = history("0.01 0.01") else { return };
    let keys = "--set 'cmd=sleep 20; touch $BUILDS' --time 1s";
    abperf(&place, &format!("bisect command --repo repo --good c0 --bad main {keys}")).expect(3).says("is unsure");
    assert!(!place.path("builds").exists());
}

#[test]
fn a_merge_is_not_alone_if_one_of_its_branches_has_a_part_of_the_loss() {
    let Some(place) = history("0.02 0.02") else { return };
    // The branch is nearer to the good end, though it has a third of the loss as a ratio.
    let script = "set -e; cd repo; git checkout -q -f -b side c0; echo 0.045 >source; git commit -q -am side
        git checkout -q main; git merge -q --no-ff --no-commit side; echo 0.2 >source; git commit -q -am merge
        find . -type f | sort | xargs cksum >../before";
    place.sh(script).expect(0);
    let found = bisect(&place, 0);
    assert_eq!(found["spread"], true, "{}", found["answer"]);
}

#[test]
fn the_variables_of_a_git_hook_do_not_lead_back_into_the_repository() {
    let Some(place) = history("0.01 0.01") else { return };
    let search = format!("abperf bisect {KEYS} --good c0 --bad main --dry-run");
    place.sh(&format!("GIT_OBJECT_DIRECTORY=$PWD/repo/.git/objects {search}")).expect(0);
    assert_eq!(place.list("repo/.git/objects/info"), [""; 0]);
}

#[test]
fn a_series_is_compared_commit_by_commit_and_can_be_resumed() {
    let Some(place) = history("0.01 0.08 broken 0.02") else { return };
    let report = abperf(&place, &format!("run {KEYS} --revisions c0..main --rounds 6 -o results --format json"))
        .expect(0)
        .json();
    let steps: Vec<_> = primaries(&report)
        .map(|own| {
            (
                own["baseline"]["name"].as_str().unwrap().splitn(2, ' ').last().unwrap(),
                own["ratio"].as_f64() > Some(1.0),
            )
        })
        .collect();
    assert_eq!(steps, [("c0", true), ("change 1", false)]);
    assert_holds(&report["cells"][0]["notes"], "change 2 is left out");
    abperf(&place, "resume results --rounds 7").expect(0).says("7 rounds");
    abperf(&place, &format!("run {KEYS} --revisions c0...main")).expect(2).says("write it as A..B");
}

//! Which variant is the baseline, in `report`, `compare` and a series.

use serde_json::Value;

use super::{DATA, compare};
use crate::support::{Place, has, primaries};

/// The baseline and the candidate of each primary comparison, and whether it has a ratio.
fn pairs(report: &Value) -> Vec<(&str, &str, bool)> {
    primaries(report)
        .map(|own| {
            let [baseline, candidate] = ["baseline", "candidate"].map(|side| own[side]["name"].as_str().unwrap());
            (baseline.rsplit(' ').next().unwrap(), candidate.rsplit(' ').next().unwrap(), !own["ratio"].is_null())
        })
        .collect()
}

#[test]
fn another_baseline_of_one_results_file_is_still_paired() {
    let place = Place::new();
    place.sh(&format!("cp {DATA}/format-1/profiled.abperf saved")).expect(0);
    let report = |flags: &str| place.sh(&format!("abperf report saved {flags} --format json")).expect(0).json();
    let (usual, turned) = (report(""), report("--baseline long"));
    assert_eq!(pairs(&turned), [("long", "short", true)]);
    let limit = |report: &Value, end: &str| report["comparisons"][0][end].as_f64().unwrap();
    assert!((limit(&usual, "low") * limit(&turned, "high") - 1.0).abs() < 1e-9);
    assert_eq!(compare(&place, 0, "saved --baseline long"), turned);
    assert_eq!(compare(&place, 0, "saved"), usual);
    place.sh("abperf report saved --baseline middle").expect(2).says("the variants are short, long");
}

#[test]
fn a_chain_passes_over_a_side_that_lacks_a_cell() {
    let place = Place::new();
    place.write("t.csv", "variant,workload,qps\nv1,a,10\nv1,b,10\nv2,a,20\nv3,a,30\nv3,b,30\n");
    let report = compare(&place, 0, "t.csv --chain");
    assert_eq!(pairs(&report), [("v1", "v2", true), ("v2", "v3", true), ("v1", "v3", true)]);
    place.sh("abperf compare t.csv --chain").expect(0).says("(against v1)").says("v2 is left out");
}

#[test]
fn a_revision_whose_command_fails_is_left_out_of_a_series() {
    if !has("git") {
        return;
    }
    let place = Place::new();
    let commits = "git init -q repo; cd repo; for n in 0 1 2 3; do echo $n >n; git add n
        git -c user.name=test -c user.email=test@localhost commit -qm c$n; done";
    place.sh(commits).expect(0);
    for (failing, expected) in [
        (1, [("c0", "c1", false), ("c0", "c2", true), ("c2", "c3", true)]),
        (0, [("c0", "c1", false), ("c1", "c2", true), ("c2", "c3", true)]),
    ] {
        let command = format!("--set 'cmd=! grep {failing} n' --set profile=false");
        let report = place.run(3, &format!("command {command} --repo repo --revisions HEAD~3..HEAD --rounds 2"));
        assert_eq!(pairs(&report), expected);
    }
}

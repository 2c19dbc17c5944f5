//! Reports for other people and other tools, and the gate for a pull request.

use crate::revisions::repository;
use crate::support::{Place, has};

const THREE: &str = "abperf time 'sleep 0.1' 'sleep 0.01' 'sleep 0.3' --rounds 6 --set profile=false -o results";

#[test]
fn many_variants_share_a_table_and_reach_a_mail_and_benchstat() {
    let place = Place::new();
    let text = place.sh(THREE).expect(0).stdout;
    let rows =
        text.lines().skip_while(|line| !line.starts_with("command ")).skip(1).take_while(|line| !line.is_empty());
    assert_eq!(
        Vec::from_iter(rows.map(|row| row.split("  ").next().unwrap())),
        ["sleep 0.01", "sleep 0.1", "sleep 0.3"]
    );
    place.sh("abperf report results --format html").expect(0).says("wall time by variant");

    let mail = place.sh("abperf report results --all --format mail").expect(0).says("random order").stdout;
    assert!(mail.is_ascii() && mail.lines().all(|line| line.len() <= 72), "{mail}");
    assert!(mail.contains(place.sh("uname -r").stdout.trim()) && mail.contains(" CPU"), "{mail}");

    if has("benchstat") {
        let ran = place
            .sh("abperf report results --format benchfmt >rounds; benchstat -col variant -format csv rounds")
            .expect(0);
        assert!(!ran.stderr.contains("rounds:"), "{}", ran.stderr);
        let row = Vec::from_iter(ran.stdout.lines().find(|line| line.starts_with("Command,")).unwrap().split(','));
        assert!((0.1..5.0).contains(&row[1].parse::<f64>().unwrap()) && row[6].ends_with("n=6"), "{row:?}");
        ran.says("sec/op").says("sleep 0.3").says("peak-memory-B");
    }
}

/// The lines of a workflow in the manual, from one with `first` to the end of its block.
fn script(first: &str) -> String {
    let lines = include_str!("../../docs/ci.md").lines().skip_while(|line| !line.contains(first));
    let lines = lines.take_while(|line| line.starts_with("    "));
    // YAML joins the lines of a plain item.
    Vec::from_iter(lines.map(|line| line.trim_start().trim_start_matches("- "))).join("\n").replace("\n-o", " -o")
}

#[test]
fn the_manuals_gates_fail_a_loss_and_keep_their_reports() {
    let files =
        r"printf '#!/bin/sh\nexec sleep 0.01\n' >bench.in; printf 'bench:\n\tinstall bench.in bench\n' >Makefile";
    let Some(place) = repository(files) else { return };
    place.sh("cd repo; git checkout -qb topic; sed -i s/0.01/0.2/ bench.in; git commit -qam slower").expect(0);
    let variables = "cd repo; export TMPDIR=$PWD/.. GITHUB_STEP_SUMMARY=../summary CI_MERGE_REQUEST_DIFF_BASE_SHA=$(git rev-parse main)";
    for (first, report) in [("--against HEAD^", "summary"), ("--against \"$CI_MERGE", "repo/abperf.html")] {
        place.write("job", script(first));
        place.sh(&format!("{variables}; rm -f gate.abperf; bash -e ../job")).expect(1);
        assert!(place.read(report).contains("working tree is worse"), "{}", place.read(report));
    }
}

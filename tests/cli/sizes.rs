//! Experiments and comparisons at their stated limits.

use std::fmt::Write;

use crate::support::Place;

#[test]
fn a_plan_of_too_many_trials_is_refused_before_it_is_made() {
    let plan = |cells: u32| {
        let keys = format!("--set tests=null --sweep env.A=$(seq -s, {cells}) --vary env.B=$(seq -s, 100)");
        Place::in_memory().sh(&format!("abperf run syscall {keys} --dry-run"))
    };
    plan(2_000).expect(2).says("2000 cells times 100 variants are more than the limit of 20000");
    plan(2).expect(0).says("2 cells and 100 variants");
}

#[test]
fn the_limit_of_a_comparison_counts_a_cell_once_for_all_its_sides() {
    let place = Place::in_memory();
    let compare = |variants: &[&str], cells: u32| {
        let mut table = "variant,clients,qps\n".to_owned();
        for variant in variants {
            (0..cells).for_each(|cell| writeln!(table, "{variant},{cell},1000").unwrap());
        }
        place.write("table.csv", table);
        place.sh("abperf compare table.csv --by clients >report; status=$?; head -n 1 report; exit $status")
    };
    compare(&["a", "b"], 50_001).expect(0).says("50001 of 50001 cells");
    compare(&["a"], 100_001).expect(2).says("limit of 100000 cells");
}

#[test]
fn each_of_many_variants_finds_the_first_that_it_is_identical_to() {
    let keys = "--set cmd=true --set trial=1ms --set profile=false --vary \"setup=$(seq -f ': %g' -s, 100)\"";
    let report = Place::in_memory().run(0, &format!("command {keys} --rounds 1"));
    let variants = report["cells"][0]["variants"].as_array().unwrap();
    assert!(variants.len() == 100 && variants[0]["identical_to"].is_null());
    assert!(variants[1..].iter().all(|own| own["identical_to"] == variants[0]["name"]));
}

//! Which groups of a job are phases, and what decides each.

use super::{RUN, run, with_job};
use crate::support::{assert_invalid, mean, primaries};

const PACED: &str = "[job]\nrw=randread\nfilename=file\nsize=4m\nnumber_ios=2\nrate_iops=2\ninvalidate=0\n";

#[test]
fn latency_decides_at_a_fixed_rate() {
    let Some(place) = with_job(PACED) else { return };
    let report = run(&place, 0, "--vary fio.rate_iops=0,2");
    assert_eq!(Vec::from_iter(primaries(&report).map(|own| &own["metric"])), ["latency mean"]);
    // A cap on writes does not hold reads back.
    let report = run(&place, 0, "--set fio.rate_iops=,2 -b fio.bs=8k");
    assert_eq!(Vec::from_iter(primaries(&report).map(|own| &own["metric"])), ["operations/s"]);
    place.sh(&format!("{RUN} --set fio.gtod_reduce=1")).expect(2).says("set fio.gtod_reduce=0");
}

#[test]
fn a_run_that_falls_short_of_its_rate_is_invalid() {
    // Thinking allows 100 operations a second.
    let slow = "ioengine=null\nsize=80k\nthinktime=10ms\n";
    for job in [
        format!("[job]\n{slow}rate_iops=120"),
        format!("[job]\n{slow}rate=480k\nnumjobs=2"),
        format!("[job]\n{slow}rate_iops=120\nrw=rw\nunified_rw_reporting=1"),
        // The other job's work would make up for it.
        format!("[job]\n{slow}rate_iops=120\n[free]\nioengine=null\nsize=1g"),
    ] {
        let Some(place) = with_job(&job) else { return };
        let report = run(&place, 3, "-b fio.randseed=1");
        assert_invalid(&report, "it fell short of its fixed rate");
    }
    // The group's total is below the sum of the rates only because one job ends first.
    let Some(place) = with_job("[global]\nioengine=null\nrate_iops=2\n[short]\nsize=4k\n[long]\nsize=16k") else {
        return;
    };
    run(&place, 0, "");
}

#[test]
fn jobs_that_start_apart_are_not_added_up() {
    let job = "[global]\nioengine=null\nsize=1m\n[first]\n[second]\nwait_for=first\n[third]\nwait_for=first\n\
        [late]\nstartdelay=100ms";
    let Some(place) = with_job(job) else { return };
    let report = run(&place, 0, "");
    let cells = report["cells"].as_array().unwrap();
    assert_eq!(Vec::from_iter(cells.iter().map(|cell| &cell["phase"])), ["first", "second", "late"]);
}

#[test]
fn a_group_that_only_prepares_is_no_phase() {
    let job = "[global]\nsize=1m\nfilename=f\n[prepare]\ncreate_only=1\n[read]\nstonewall\nrw=randread";
    let Some(place) = with_job(job) else { return };
    let report = run(&place, 0, "--set fio.bs=8k");
    assert!(report["cells"][0]["phase"] == "read" && report["cells"][1].is_null());
    assert!(mean(&report, 0, "operations/s") > 0.0);
    place.sh(&format!("{RUN} --set fio.create_only=1")).expect(2).says("nothing to measure");
}

//! The timelines that the `fio` workload records.

use serde_json::Value;

use super::with_job;

const JOB: &str = "[global]\nsize=64k\ntime_based\nruntime=600ms\nthinktime=5ms\n\
    [writer]\nrw=write\nnumjobs=2\n[own]\nnew_group\nrw=read\nwrite_lat_log=logs/mine\n";

#[test]
fn every_group_has_a_timeline_and_a_jobs_own_log_is_untouched() {
    let Some(place) = with_job(JOB) else { return };
    place.sh("mkdir logs").expect(0);
    // Rows that the warm-up left in a log would not add up, and the measured run would then have no timeline.
    let report = place.run(0, "fio --set job=job.fio --destroy logs --set warmup=1ms --set profile=false --rounds 2");
    let side = |report: &Value, cell: usize| report["cells"][cell]["variants"][0].clone();
    for own in [side(&report, 0), side(&report, 1)] {
        let timeline = &own["timeline"][0];
        let work: f64 = timeline["work"].as_array().unwrap().iter().filter_map(Value::as_f64).sum();
        assert!(work > 0.0, "{timeline}");
    }
    assert!(!side(&report, 0)["steadiness"].is_null() && side(&report, 1)["steadiness"].is_null());
    assert!(place.read("logs/mine_lat.3.log").lines().all(|row| row.contains(", 4096")));
    assert!(!place.list("logs").iter().any(|name| name.contains("iops")));
}

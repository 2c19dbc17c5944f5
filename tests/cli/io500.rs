//! The built-in `io500` workload.

use crate::support::{Place, assert_holds, count, is_root, primaries};

#[test]
fn twelve_phases_do_the_work_asked_and_give_the_score() {
    let report =
        Place::in_memory().run(0, "io500 --set dir=data --set size=4m --set files=50 --vary threads=1,3 --rounds 1");
    let cells: Vec<_> = primaries(&report).collect();
    assert_eq!(cells.len(), 13);
    for (cell, kind, each) in
        [(0, "write", 2), (1, "create", 50), (2, "write", 90), (4, "scan", 100), (7, "read", 90), (11, "delete", 50)]
    {
        assert_eq!(
            [0, 1].map(|variant| count(&report, cell, variant, kind)),
            [each, each * 3],
            "{}",
            cells[cell]["phase"]
        );
    }
    let mean = |unit: &str, scale: f64| {
        let logs = cells
            .iter()
            .filter(|own| own["unit"] == unit)
            .map(|own| (own["baseline"]["mean"].as_f64().unwrap() / scale).ln());
        logs.clone().sum::<f64>() / logs.count() as f64
    };
    let score = ((mean("B/s", 1_073_741_824.0) + mean("1/s", 1e3)) / 2.0).exp();
    assert!((cells[12]["baseline"]["mean"].as_f64().unwrap() / score - 1.0).abs() < 1e-9);
    assert_holds(&report["cells"][0]["notes"], "unofficial");
    assert_holds(&report["cells"][0]["notes"], "came from the cache");
}

#[test]
fn a_stonewall_ends_the_writes_and_never_fills_the_filesystem() {
    if !is_root() {
        return;
    }
    let place = Place::isolated();
    let report =
        place.run(0, "io500 --set fs=tmpfs --set capacity=32m --set threads=2 --set stonewall=300s --rounds 1");
    assert_holds(&report["cells"][0]["notes"], "stopped before the stonewall");
    let report = place.run(0, "io500 --set fs=ext4 --set threads=2 --set stonewall=2ms --rounds 1");
    assert_eq!(count(&report, 1, 0, "create"), count(&report, 9, 0, "delete"));
    assert_holds(&report["cells"][0]["notes"], "ior-easy-read came from the page cache");
    place.sh("abperf run io500 --set size=900t").expect(2).says("free space");
}

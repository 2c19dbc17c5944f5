//! The real sysbench, with the options that change its output.

use crate::readers::fio::found::{Found, read};
use crate::support::{Place, has};

const FILES: &str = "fileio --file-num=2 --file-total-size=1M --file-fsync-freq=0 --file-fsync-end=off";
/// A test of the user's own, whose events each sleep for 10 ms.
const SLEEPER: &str = "ffi.cdef[[int usleep(unsigned);]]\nfunction event() ffi.C.usleep(10000) end\n";

/// What sysbench prints, and all that is read from it, samples or not.
#[track_caller]
fn run(place: &Place, options: &str) -> (String, Found) {
    let text = place.sh(&format!("sysbench {options} --time=0 run")).expect(0).stdout;
    // A busy machine may not keep up with a fixed rate, which makes the run invalid and no harder to read.
    let ran = read(&text);
    assert!(ran.status == 0 || (ran.status == 3 && ran.stdout.contains("and delivered")), "{}\n{text}", ran.stderr);
    (text, Found(ran.json()["measurements"].as_array().unwrap().clone()))
}

/// The number after the last `marker`.
fn printed(text: &str, marker: &str) -> Option<f64> {
    text.rsplit_once(marker)?.1.split_whitespace().next()?.trim_end_matches('s').parse().ok()
}

/// The rate of events, which only some tests and versions print.
fn event_rate(text: &str) -> f64 {
    let stated = printed(text, "events per second:").or(printed(text, "events/s (eps):"));
    stated.unwrap_or_else(|| printed(text, "number of events:").unwrap() / printed(text, "total time:").unwrap())
}

#[test]
fn every_layout_of_summary_is_read() {
    if !has("sysbench") {
        return;
    }
    let place = Place::in_memory();
    for (options, percentile) in [
        ("cpu", Some(95)),
        ("cpu --histogram --percentile=99", Some(99)),
        ("cpu --percentile=0", None),
        ("cpu --verbosity=5 --debug", Some(95)),
        ("cpu --threads=2 --validate", Some(95)),
        ("cpu --rate=500", Some(95)),
        ("threads", Some(95)),
    ] {
        let (text, found) = run(&place, &format!("{options} --events=50"));
        assert_eq!(found.0[0]["metric"], if options.contains("--rate") { "latency mean" } else { "events/s" });
        let mean = printed(&text, "sum:").unwrap() / printed(&text, "number of events:").unwrap() / 1e3;
        assert!((found.values("latency mean")[0] / mean - 1.0).abs() < 0.01, "{text}");
        let time = Vec::from_iter(printed(&text, "th percentile:").filter(|_| percentile.is_some()).map(|ms| ms / 1e3));
        found.has("events/s", &[event_rate(&text)]).has(&format!("latency p{}", percentile.unwrap_or(0)), &time);
    }
}

#[test]
fn bytes_are_the_operations_times_their_size() {
    if !has("sysbench") {
        return;
    }
    let place = Place::in_memory();
    place.sh(&format!("sysbench {FILES} prepare")).expect(0);
    for (options, size) in [
        ("memory --memory-total-size=16M --memory-block-size=512".into(), 512.0),
        ("memory --memory-total-size=64M --memory-block-size=16K --memory-oper=read".into(), 16384.0),
        (format!("{FILES} --events=20000 --file-test-mode=rndrw --file-block-size=4K"), 4096.0),
        (format!("{FILES} --events=2000 --file-test-mode=seqrd --file-block-size=64K --histogram"), 65536.0),
    ] {
        let (text, found) = run(&place, &options);
        let [rate] = found.values("operations/s")[..] else { panic!("{text}") };
        assert!(rate > 0.0);
        found.has("bytes/s", &[rate * size]);
    }
}

#[test]
fn interval_reports_are_no_samples_and_checkpoints_add_up() {
    if !has("sysbench") {
        return;
    }
    let place = Place::in_memory();
    place.write("sleeper.lua", SLEEPER);
    let (text, found) = run(&place, "./sleeper.lua --report-interval=1 --report-checkpoints=1 --events=200");
    let intervals: Vec<_> = found.0.iter().filter(|own| own["metric"].as_str().unwrap().starts_with("at ")).collect();
    assert!(!intervals.is_empty() && intervals.iter().all(|own| own["sample"] == false), "{text}");
    let seconds = printed(&text, "total time:").or(printed(&text, "time elapsed:")).unwrap();
    found.has("events/s", &[200.0 / seconds]);
}

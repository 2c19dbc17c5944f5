//! The output of mdtest, md-workbench and IO-500.

use super::{assert_near, compare, edited, fixture, read, samples};
use crate::support::{Place, assert_holds, difference};

const RESULT: &str = "[run]\nprocs = 2\n\n[ior-easy-write]\nexe = ./ior -G 17 -k -t 2m -b 9g -a POSIX\n\
    ; ERROR INVALID Runtime is smaller than expected minimum runtime\nscore = 2.000000\n\n\
    [ior-easy-read]\nexe = ./ior -G 17 -k -t 2m -b 9g -a POSIX\nscore = 3.000000\n";

#[test]
fn each_option_is_a_parameter() {
    for (name, from, to, option) in [
        ("tools/mdtest.txt", "'-P'", "'-Py'", "fsync"),
        ("tools/mdtest.txt", "'20000'", "'10'", "items"),
        ("tools/md-workbench.txt", "\"-S=3901\"", "\"--object-size=4k\"", "object-size"),
    ] {
        let report = compare(0, &[&fixture(name), &edited(name, from, to)], "");
        assert_eq!(report["differences"].as_array().unwrap().len(), 1, "{}", report["differences"]);
        assert!(!difference(&report, option).is_null(), "{option}: {}", report["differences"]);
    }
    let other = RESULT.replace("POSIX", "MPIIO").replace("17", "18");
    assert_holds(difference(&compare(3, &[RESULT, &other], ""), "api"), "MPIIO");
}

#[test]
fn iterations_with_different_waiting_times_are_not_repeats() {
    let text = fixture("ior/md-workbench-waiting.txt");
    let report = compare(0, &[&text, &text], "");
    let cells = crate::support::primaries(&report).filter(|own| own["phase"] == "benchmark");
    let means: Vec<f64> = cells.map(|own| own["baseline"]["mean"].as_f64().unwrap()).collect();
    assert_near(&means, &[(157_458.6 + 196_569.6) / 2.0, (6115.3 + 89_098.3) / 2.0]);
}

#[test]
fn a_phase_that_result_txt_calls_invalid_is_invalid() {
    let reading = read(3, RESULT);
    let valid: Vec<_> = reading["measurements"].as_array().unwrap().iter().map(|own| own["valid"].clone()).collect();
    assert_eq!(valid, [false, true]);
    assert_holds(&reading["measurements"][0], "INVALID");
}

#[test]
fn a_phase_outside_the_score_is_read() {
    let reading = read(3, &fixture("tools/io500.txt"));
    assert_near(&samples(&reading, "ior-rnd4K-easy-read", "bytes/s"), &[1.534_85 * f64::from(1 << 30)]);
    assert!(samples(&reading, "timestamp", "operations/s").is_empty());
}

#[test]
fn a_latency_file_that_is_cut_within_a_number_is_refused() {
    let place = Place::in_memory();
    let text = fixture("tools/md-workbench-read.csv");
    place.write("cut", &text[..text.len() - "e-06\n".len()]);
    place.sh("abperf read cut").expect(2).says("line 501").says("cut short");
    assert_eq!(read(0, text.trim_end()), read(0, &text));
}

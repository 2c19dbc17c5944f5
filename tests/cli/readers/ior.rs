//! IOR's text, JSON and CSV.

use super::{MIB, assert_near, compare, edited, fixture, ratios, read, samples};
use crate::support::{assert_holds, difference};

fn mib(text: &str, phase: &str) -> Vec<f64> {
    samples(&read(0, text), phase, "bytes/s").into_iter().map(|bytes| bytes / MIB).collect()
}

/// The names of the parameters that differ between a run with `-k` and the same run with `flags` in its place.
fn differing(flags: &str) -> Vec<String> {
    let other = edited("ior/nofsync.txt", "ior -k ", &format!("ior {flags} "));
    let report = compare(0, &[&fixture("ior/nofsync.txt"), &other], "");
    report["differences"].as_array().unwrap().iter().map(|own| own["fact"].as_str().unwrap().into()).collect()
}

#[test]
fn each_option_is_a_parameter_however_it_is_spelled() {
    let report = compare(0, &[&fixture("ior/nofsync.txt"), &fixture("ior/fsync.txt")], "");
    assert!(!difference(&report, "fsync").is_null(), "{report}");
    assert_near(&ratios(&report), &[2170.40 / 2157.29, 6689.48 / 4774.39]);
    for flags in ["-e", "-ek", "-vve", "-O fsync=1", "-O=FSYNC=1,summaryFile=x", "-i3 -e"] {
        assert_eq!(differing(flags), ["fsync"], "{flags}");
    }
    assert_eq!(differing("-kY --posix.odirect"), ["fsyncPerWrite", "posix.odirect"]);
    for flags in ["-vvk", "-wr", "-G -5 -i 1", "-O fsync=0", "-a POSIX", "-oeasy"] {
        assert_eq!(differing(flags), [""; 0], "{flags}");
    }
}

#[test]
fn csv_is_read() {
    let text = fixture("ior/summary.csv");
    assert_eq!([mib(&text, "write"), mib(&text, "read")], [[500.0], [1000.0]]);
    let warned = edited("ior/iterations.csv", "\nread", "\nWARNING: inconsistent file size, by tasks\nread");
    assert_near(&mib(&warned.repeat(2), "write"), &[2275.1852, 2547.406].repeat(2));
}

#[test]
fn a_banner_above_json_is_no_failure() {
    assert_near(&mib(&fixture("ior/banner.json"), "write"), &[3099.4616, 2680.1936, 3351.751]);
}

#[test]
fn version_2_10_is_read() {
    assert_near(&mib(&fixture("ior/2.10-verbose.txt"), "write"), &[2315.45, 2310.64]);
    // Without -vv it prints only the mean of its iterations.
    assert_near(&mib(&fixture("ior/2.10.txt"), "read"), &[7138.45]);
}

#[test]
fn the_tests_of_a_script_are_not_repeats() {
    let text = fixture("ior/script.txt");
    assert_eq!(ratios(&compare(0, &[&text, &text], "")), [1.0; 6]);
    assert_eq!(mib(&text, "read"), [6024.14, 6032.8, 7796.1]);
}

#[test]
fn a_dry_run_and_bad_data_are_invalid() {
    assert_holds(&read(3, &edited("ior/nofsync.txt", "ior -k", "ior --dryRun")), "dry run");
    let warning = "WARNING: Incorrect data on read (3 errors found).\n";
    for name in ["ior/banner.json", "ior/summary.csv", "ior/fsync.txt"] {
        assert_holds(&read(3, &format!("{warning}{}", fixture(name))), "Incorrect data");
    }
}

//! A reader accounts for every character of a number and its unit, or refuses the line by its number.

use super::{fixture, read};
use crate::support::Place;

/// A file, and figures in it that are read.
const FIGURES: &[(&str, &[&str])] = &[
    ("db_bench/repeated-phase.txt", &["31.897", "31348", "0.638", "20.4", "9.93"]),
    ("db_bench/fixed-rate.txt", &["2000000", "43.3410"]),
    ("pgbench/behind.txt", &["96.532049", "708.646", "698.315", "193", "352.835"]),
    ("ior/fsync.txt", &["2170.40", "35108", "6689.48"]),
    ("ior/2.10.txt", &["2360.60"]),
    ("ior/summary.csv", &["505.0000"]),
    ("hyperfine/export.csv", &["0.0185942006"]),
    ("tools/mdtest.txt", &["148481.031", "0.421"]),
    ("tools/md-workbench.txt", &["81984.5", "20496.1", "152.5", "1.3828e-05"]),
    ("tools/io500.txt", &["3.233462", "0.158 ", "20.82793"]),
];

#[track_caller]
fn assert_refused(place: &Place, name: &str, from: &str, to: &str) {
    let text = fixture(name);
    let line = 1 + text.lines().position(|line| line.contains(from)).unwrap();
    place.write("input", text.replace(from, to));
    let ran = place.sh("abperf read input");
    let names_line = [':', ','].iter().any(|end| ran.stderr.contains(&format!("line {line}{end}")));
    assert!(ran.status == 2 && names_line, "{name} with `{to}`: {}", ran.stderr);
}

#[test]
fn a_damaged_number_is_refused_by_its_line() {
    let place = Place::in_memory();
    for (name, figures) in FIGURES {
        for figure in *figures {
            let (start, end) = figure.split_at(figure.len() - 2);
            let comma = format!("{start},{end}");
            let mut damages = vec![comma, format!("{}k ", figure.trim()), format!("-{figure}")];
            // A table may group its digits.
            if !name.ends_with(".csv") {
                damages.push("1 234 ".into());
            }
            for damaged in damages {
                assert_refused(&place, name, figure, &damaged);
            }
        }
    }
}

#[test]
fn json_that_a_script_saved_with_floats_reads_the_same() {
    for name in ["tools/ior.json", "hyperfine/branches.json", "hyperfine/2.0.json"] {
        let floats = fixture(name).replace(" 0\n", " 0.0\n").replace(" 0,", " 0.0,").replace(" 2,", " 2.0,");
        assert_ne!(floats, fixture(name));
        assert_eq!(read(0, &floats), read(0, &fixture(name)), "{name}");
    }
}

#[test]
fn a_unit_that_is_not_known_is_refused_by_its_line() {
    let place = Place::in_memory();
    for (name, from, to) in [
        ("db_bench/repeated-phase.txt", "20.4 MB/s", "20.4 GB/s"),
        ("db_bench/repeated-phase.txt", "20.226 micros/op", "20.226 nanos/op"),
        ("db_bench/repeated-phase.txt", "49438 ops/sec", "49438 kops/sec"),
        ("pgbench/rate.txt", "0.265 ms", "0.265 s"),
        ("pgbench/rate.txt", "duration: 2 s", "duration: 2 min"),
        ("tools/md-workbench.txt", "152.5 MiB/s", "152.5 GiB/s"),
        ("tools/md-workbench.txt", "81984.5 iops/s", "81984.5 iops/min"),
        ("tools/io500.txt", "3.233462 GiB/s", "3.233462 MiB/s"),
        ("tools/io500.txt", "200.335014 kIOPS", "200.335014 IOPS"),
    ] {
        assert_refused(&place, name, from, to);
    }
}

//! fio's terse output.

use super::found::{Found, compare, edited, read, recorded};
use crate::support::primaries;

/// The line of a job that read `kib` in blocks of 4 KiB, in a group that read `group` KiB a second.
fn line(kib: f64, seconds: f64, group: f64) -> String {
    let rate = kib / seconds;
    let figures = format!(";{kib};{};{};{};", rate.floor(), (rate / 4.0).floor(), seconds * 1e3);
    let share = format!("15.886385;0;0;{:.6}%;{rate:.6};", (rate / group.floor() * 100.0).min(100.0));
    let changes = [(";1024;102400;25600;10;", &*figures), ("15.886385;0;0;0.000000%;0.000000;", &share)];
    edited(&recorded("fio/latpct.terse"), &changes)
}

#[test]
fn a_unified_line_has_one_direction() {
    Found::in_text(&recorded("fio/unified.terse")).has("operations/s", &[1996.0]).has("mixed bytes/s", &[8.1756e6]);
}

#[test]
fn percentiles_beyond_the_completion_latency_are_of_the_total() {
    let found = Found::in_text(&recorded("fio/latpct.terse"));
    found.has("read latency p99", &[77e-6]).has("read completion latency p99", &[]);
    assert!(Found::in_text(&recorded("tools/fio-terse.txt")).values("read latency p99").is_empty());
}

#[test]
fn a_field_that_is_no_number_is_refused_by_its_line() {
    let text = recorded("fio/unified.terse");
    for (old, new) in
        [(";1996;", ";1,996;"), (";7984;", ";7984k;"), (";0.380594;", ";0,380594;"), (";j;0;0;", ";j;0;x;")]
    {
        read(&format!("{text}{}", edited(&text, &[(old, new)]))).expect(2).says("line 2:");
    }
}

#[test]
fn lines_are_one_run_if_they_make_up_their_groups_rate() {
    let uneven = [line(8000.0, 1.0, 4000.0), line(8000.0, 4.0, 4000.0)].concat();
    Found::in_text(&uneven.repeat(2)).has("operations/s", &[1000.0; 2]);
    Found::in_text(&line(8000.0, 4.0, 2000.0).repeat(3)).has("operations/s", &[500.0; 3]);
    let client = line(8000.0, 4.0, 2000.0);
    let sum = edited(&line(16000.0, 4.0, 4000.0), &[(";j;", ";All clients;")]);
    Found::in_text(&format!("{client}{client}{sum}").repeat(2)).has("operations/s", &[1000.0; 2]);
}

#[test]
fn a_block_size_is_no_parameter_and_still_keeps_other_work_apart() {
    let with = |figures| edited(&recorded("fio/latpct.terse"), &[(";1024;102400;25600;10;", figures)]);
    let (fast, slow, large) =
        (with(";4000;400;100;10000;"), with(";1600;160;40;10000;"), with(";64000;6400;100;10000;"));
    assert!(Found::in_text(&fast).params()["bs"].is_null());
    let ratios = |old: &[&str], new: &[&str]| -> Vec<f64> {
        primaries(&compare(old, new).json()).map(|own| (own["ratio"].as_f64().unwrap() * 100.0).round()).collect()
    };
    assert_eq!(ratios(&[&fast], &[&slow]), [40.0]);
    assert_eq!(ratios(&[&fast, &large], &[&slow, &large]), [40.0, 100.0]);
}

#[test]
fn lines_without_samples_are_one_run_if_they_have_the_same_disk_counters() {
    let job = |switches: u32, busy: u32| {
        let disk = format!("vda;768;0;0;0;30;0;30;{busy}.00%");
        edited(
            &recorded("fio/latpct.terse"),
            &[("%;256;", &format!("%;{switches};")), ("vda;0;0;0;0;0;0;0;0.00%", &disk)],
        )
    };
    let run = |busy| job(1, busy) + &job(2, busy);
    Found::in_text(&(run(80) + &run(81) + &run(81))).has("operations/s", &[51_200.0; 3]);
    read(&recorded("fio/latpct.terse").repeat(2)).says("they are taken for runs");
}

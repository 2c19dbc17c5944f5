//! fio's normal output.

use super::found::{Found, edited, read, recorded};
use crate::support::{Place, has};

const FIGURES: &str = "IOPS=1996, BW=2093MB/s (1996MiB/s)(1049MB/501msec)";
const MIB: f64 = 1_048_576.0;

fn with_figures(figures: &str) -> String {
    edited(&recorded("fio/kb-base-1000.txt"), &[(FIGURES, figures)])
}

#[test]
fn a_prefix_and_a_unit_mean_what_they_say() {
    Found::in_text(&with_figures(FIGURES)).has("bytes/s", &[2.093e9]);
    let bits = with_figures("IOPS=1996, BW=15.6Gibit/s (16.7Gbit/s)(1000MiB/501msec)");
    Found::in_text(&bits).has("bytes/s", &[15.6 * 128.0 * MIB]);
}

#[test]
fn a_number_or_a_unit_that_fio_does_not_print_is_refused_by_its_line() {
    read(&recorded("fio/decimal-comma.txt")).expect(2).says("line 6").says("12,5");
    read(&recorded("fio/unknown-unit.txt")).expect(2).says("line 6").says("12.5Xib/s");
    for (old, new, line) in [
        ("IOPS=1996", "IOPS=1,996", 6),
        ("IOPS=1996", "IOPS=1 996", 6),
        ("IOPS=1996", "IOPS=-1996", 6),
        ("IOPS=1996", "IOPS=nan", 6),
        ("IOPS=1996", "IOPS=1996x", 6),
        ("BW=2093MB/s", "BW=2093MB/min", 6),
        ("(1996MiB/s)(", "(1996Mb/s)(", 6),
        ("/501msec", "/501sec", 6),
        ("avg=628.53", "avg=628,53", 8),
        ("     lat (nsec)", "     lat (psec)", 8),
        ("[  764]", "[  7,64]", 13),
        ("usr=1.40%", "usr=1,40%", 17),
    ] {
        read(&edited(&recorded("fio/kb-base-1000.txt"), &[(old, new)])).expect(2).says(&format!("line {line}:"));
    }
}

#[test]
fn a_figure_that_lost_its_carry_gives_way_to_the_others() {
    for (figures, bytes) in [
        ("IOPS=3318, BW=12.0MiB/s (13.6MB/s)(778MiB/60001msec)", 13.6e6),
        ("IOPS=3318, BW=13.3MiB/s (13.0MB/s)(798MiB/60001msec)", 13.3 * MIB),
        ("IOPS=5368, BW=20.0MiB/s (21.0MB/s)(1258MiB/60001msec)", 1258.0 * MIB / 60.001),
        ("IOPS=3072, BW=12.0MiB/s (12.6MB/s)(720MiB/60001msec)", 12.0 * MIB),
    ] {
        Found::in_text(&with_figures(figures)).has("bytes/s", &[bytes]);
    }
    let text = with_figures("IOPS=12.0k, BW=50.6MiB/s (53.1MB/s)(507MiB/10000msec)");
    Found::in_text(&edited(&text, &[("total=1000,", "total=129700,")])).has("operations/s", &[12_970.0]);
}

#[test]
fn a_low_rate_is_not_rounded_down() {
    let text = edited(&recorded("fio/unknown-unit.txt"), &[("12.5Xib/s", "2557B/s")]);
    Found::in_text(&text).has("operations/s", &[5.0 / 1.001]);
}

#[test]
fn jobs_of_uneven_length_add_up_as_in_fios_own_total() {
    let found = Found::in_text(&recorded("fio/uneven-jobs.txt"));
    let mean = (736.16e-9 + 1501.77e-9) / 2.0;
    found.has("operations/s", &[1000.0 / 1.997]).has("bytes/s", &[2.051e6]).has("latency mean", &[mean]);
}

#[test]
fn several_clients_are_one_run() {
    let text = recorded("fio/two-clients.txt");
    let found = Found::in_text(&text.repeat(2)).has("operations/s", &[1996.0; 2]).has("bytes/s", &[8.176e6; 2]);
    assert!(found.params()["bs"] == "4k" && found.params()["jobs"] == 2, "{}", found.params());
}

#[test]
fn a_job_has_the_options_of_its_own_group_and_direction() {
    let first = recorded("fio/kb-base-1000.txt");
    let (header, rest) = first.split_once('\n').unwrap();
    let other = "j: (g=1): rw=write, bs=(R) 4096B-4096B, (W) 64.0KiB-64.0KiB, (T) 512B-512B, ioengine=sync, iodepth=1";
    let entry = edited(&rest[rest.find("j: (groupid").unwrap()..], &[("groupid=0", "groupid=1"), ("14965", "7")]);
    let found = Found::in_text(&format!("{header}\n{other}\n{rest}{entry}"));
    let last = &found.0.last().unwrap()["params"];
    assert!(found.params()["rw"] == "read" && last["rw"] == "write" && last["bs"] == "64k", "{last}");
}

#[test]
fn a_run_that_is_cut_short_before_another_is_no_sample() {
    let text = recorded("fio/uneven-jobs.txt");
    let ran = read(&format!("{}{text}", &text[..text.rfind("w: (groupid").unwrap()])).expect(3);
    Found::from(&ran).has("operations/s", &[1000.0 / 1.997]);
}

#[test]
fn shares_that_the_output_does_not_name_keep_a_verdict_unknown() {
    if !has("fio") {
        return;
    }
    let place = Place::in_memory();
    for (one, other, sign) in [
        ("--rw=randrw --rwmixread=90", "--rw=randrw --rwmixread=10", "reads"),
        ("--bssplit=4k/90:64k/10", "--bssplit=4k/10:64k/90", "mean bs"),
    ] {
        let fio = "fio --name=job --size=16m --ioengine=null --loops=20";
        let script =
            format!("for run in 1 2; do {fio} {one}; done >one; for run in 1 2; do {fio} {other}; done >other");
        place.sh(&script).expect(0);
        place.sh("abperf compare one other --fail-if-worse 5%").expect(4).says(&format!("--ignore '{sign}'"));
        assert!(!place.sh("abperf compare one one").expect(0).stdout.contains("--ignore"));
    }
}

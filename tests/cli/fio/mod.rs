//! The `fio` workload, with the installed fio.

mod confinement;
mod files;
mod hooks;
mod phases;
mod timelines;

use serde_json::Value;

use crate::support::{Place, assert_holds, assert_invalid, has, is_root, mean, primaries, proved};

const GROUPS: &str = "[global]\nioengine=psync\nblocksize=4k\nsize=1m\nfilename=shared\nrw=write\n[w1]\n[w2]\noffset=1m\n\
    [global]\nrw=randread ; later\n[r1]\nstonewall\n[r2]\nbs=8k\n";

const RUN: &str = "abperf run fio --set job=job.fio --set warmup=0s --rounds 1";

fn with_job(job: &str) -> Option<Place> {
    has("fio").then(Place::new).inspect(|place| place.write("job.fio", job))
}

fn run(place: &Place, status: i32, keys: &str) -> Value {
    place.run(status, &format!("fio --set job=job.fio --set warmup=0s --rounds 1 {keys}"))
}

/// A place with a job, and with `mine.dat`, which must stay as it is.
fn with_mine(job: &str) -> Option<Place> {
    let place = with_job("")?;
    place.write("job.fio", job.replace("HERE", place.path("").to_str().unwrap().trim_end_matches('/')));
    place.write("mine.dat", vec![b'm'; 1 << 20]);
    Some(place)
}

#[track_caller]
fn assert_untouched(place: &Place) {
    assert!(place.read("mine.dat") == "m".repeat(1 << 20), "mine.dat has changed");
}

#[test]
fn groups_are_phases_and_an_override_reaches_every_job() {
    let Some(place) = with_job(GROUPS) else { return };
    let report = run(&place, 0, "--set dir=data -a fio.bs=16k -b fio.blocksize=64k");
    let cells: Vec<_> = primaries(&report).map(|own| format!("{} {}", own["phase"], own["params"]["rw"])).collect();
    assert_eq!(cells, [r#""w1" "write""#, r#""r1" "randread""#]);
    let block = |variant| (mean(&report, variant, "bytes/s") / mean(&report, variant, "operations/s") / 1024.0).round();
    assert_eq!([block(0), block(1)], [16.0, 64.0]);
    assert_holds(proved(&report, 0), "fio.bs=16k");
    assert!(!place.path("shared").exists());
}

#[test]
fn an_override_that_does_nothing_is_invalid() {
    let Some(place) = with_job(GROUPS) else { return };
    assert_invalid(&run(&place, 3, "-b fio.iodepth=8"), "psync has one request in flight");
    assert_invalid(&run(&place, 3, "-b fio.no_such=1"), "no_such");
    assert_eq!(run(&place, 0, "-b fio.ioengine=psync")["cells"][0]["variants"][1]["identical_to"], "default");
}

#[test]
fn what_exists_is_overwritten_only_when_given_up() {
    let Some(place) = with_job("") else { return };
    place.write("precious", "data");
    place.write("more.fio", "filename=precious\n");
    for job in [
        "filename=precious\nrw=write",
        "filename=new:precious\nrw=randrw",
        "filename=precious\nfilename=new\nrw=trim",
        "include more.fio\nreadwrite=write",
        "filename=${TARGET}\nrw=write",
        "filename=precious\nunlink=1",
        // fio writes a file anew if it is too short to read.
        "filename=precious\nrw=read",
    ] {
        place.write("job.fio", format!("[j]\nsize=1m\n{job}\n"));
        place.sh("TARGET=precious abperf run fio --set job=job.fio").expect(2).says("--destroy").says("precious");
    }
    assert_eq!(place.read("precious"), "data");
    run(&place, 0, "--set fio.rw=write --destroy precious");
    assert_eq!(place.path("precious").metadata().unwrap().len(), 1 << 20);

    place.write("job.fio", "[j]\nsize=1m\nrw=write\nfilename=/dev/XXX\n");
    place.sh("abperf run fio --set job=job.fio").expect(2).says("there is no device /dev/XXX");
    run(&place, 0, "--set fio.filename=data/scratch");
}

#[test]
fn a_block_device_needs_destroy_and_must_be_unused() {
    let Some(place) = with_job("[j]\nsize=1m\nrw=write\ndirect=1\n").filter(|_| is_root()) else { return };
    let run = "abperf run fio --set job=job.fio --set fio.filename=$DISK --rounds 1";
    place.with_disk("8m", "", run).expect(2).says("add --destroy /dev/loop");
    place.with_disk("8m", "", &format!("exec 9<$DISK; {run} --destroy $DISK")).expect(2).says("in use");
    place.with_disk("8m", "", &format!("{run} --destroy $DISK")).expect(0).says("direct I/O reached the device");
}

#[test]
fn direct_reads_of_a_file_that_was_never_written_are_invalid() {
    let Some(place) = with_job("[j]\nsize=8m\nrw=read\ndirect=1\nfilename=data/f\n").filter(|_| is_root()) else {
        return;
    };
    let run = "abperf run fio --set job=job.fio --rounds 1";
    place.with_ext4(&format!("fallocate -l 8m data/f; {run}")).expect(3).says("% of the direct reads did");
    place.sh(&format!("{run} --set fs=ext4 --set dir=.")).expect(2).says("works elsewhere");
}

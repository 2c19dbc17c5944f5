//! Work that did not happen as asked is invalid, and what was measured is still shown.

use crate::support::{BRIEF, Place, assert_holds, assert_invalid, has, is_root, proved};

const ON_LOOP: &str = "fileio --set fs=ext4 --set capacity=128m --set size=4m --rounds 1 --set trial=10ms";

#[test]
fn direct_io_is_shown_to_reach_the_device_on_every_engine() {
    if is_root() {
        let report = Place::isolated()
            .run(0, &format!("{ON_LOOP} --set direct=true --set mode=randrw --vary engine=psync,libaio,io_uring"));
        (0..3).for_each(|variant| assert_holds(proved(&report, variant), "100% of direct I/O reached the device"));
    }
}

#[test]
fn direct_io_through_the_journals_cache_is_invalid() {
    if is_root() {
        for mode in ["randread", "randwrite"] {
            let report = Place::isolated()
                .run(3, &format!("{ON_LOOP} --set direct=true --set mode={mode} -b mount=data=journal"));
            assert_invalid(&report, "it went through the page cache");
            assert!(report["comparisons"][0]["candidate"]["mean"].is_f64());
        }
    }
}

#[test]
fn direct_io_to_a_cached_loop_device_is_invalid() {
    if is_root() {
        let run = format!(
            "mkfs.ext4 -q $DISK; mount $DISK data; abperf run fileio --set dir=data --set size=1m -b direct=true {BRIEF}"
        );
        Place::isolated()
            .with_disk("64m", "--direct-io=off", &run)
            .expect(3)
            .says("the loop device goes through the page cache");
    }
}

#[test]
fn a_loop_device_is_no_colder_or_more_direct_than_its_file() {
    if is_root() {
        let (place, keys) = (Place::isolated(), format!("--set size=1m {BRIEF}"));
        let own_loop = format!("abperf run fileio --set fs=ext4 --set capacity=32m {keys}");
        let in_memory = format!("mkdir -p memory; mount -t tmpfs tmpfs memory; {own_loop} --set dir=memory");
        place.sh(&format!("{in_memory} --set cold=true")).expect(2).says("a loop device whose file is on tmpfs");
        // Before Linux 6.6 tmpfs refuses O_DIRECT, which is as good.
        let ran = place.sh(&format!("{in_memory} --set direct=true")).expect(3);
        assert!(!ran.stdout.contains("reached the device"), "{}", ran.stdout);
        let on_cached_loop =
            format!("mkfs.ext4 -q $DISK; mount $DISK data; {own_loop} --set dir=data --set direct=true");
        place
            .with_disk("128m", "--direct-io=off", &on_cached_loop)
            .expect(3)
            .says("under the loop device, the loop device goes through the page cache");
    }
}

#[test]
fn direct_writes_of_part_of_a_sector_of_btrfs_are_invalid() {
    if is_root() && has("mkfs.btrfs") && has("fio") {
        let place = Place::isolated();
        place.write("job", "[j]\nsize=64k\nbs=512\nrw=randwrite\ndirect=1");
        let fileio = format!("fileio --set size=1m --set direct=true --set block=512 --set mode=randwrite {BRIEF}");
        let fio = "fio --set job=job --set steady=false";
        for work in [&fileio, fio, &format!("{fio} --set fio.bs=6k")] {
            let report = place.run(3, &format!("{work} --set fs=btrfs -b mount=nodatasum --rounds 1"));
            assert_invalid(&report, "btrfs buffers blocks");
        }
    }
}

#[test]
fn direct_io_in_memory_is_invalid() {
    // Before Linux 6.6 tmpfs refuses O_DIRECT, and since then it accepts it.
    let report = Place::in_memory().run(3, &format!("fileio --set dir=data --set size=1m -b direct=true {BRIEF}"));
    assert_invalid(&report, "direct");
}

#[test]
fn a_depth_that_was_not_used_is_invalid() {
    let report = Place::in_memory().run(
        3,
        &format!("fileio --set dir=data --set size=1m --set engine=io_uring --set depth=32 -b fsync=8 {BRIEF}"),
    );
    assert_invalid(&report, "depth=32 was not used: only 8 requests were in flight");
    assert_holds(proved(&report, 0), "io_uring reached depth 32");
    if is_root() {
        let report = Place::isolated().run(3, &format!("{ON_LOOP} --set engine=libaio -b depth=8"));
        assert_invalid(&report, "libaio finishes each request before it takes the next");
    }
}

#[test]
fn reads_that_return_without_reading_are_invalid() {
    let place = Place::in_memory();
    let lazy = "long pread64(int fd, void *buffer, unsigned long length, long offset) { return length; }";
    let library = Place::new();
    library.sh(&format!("echo '{lazy}' | cc -shared -fPIC -xc -o lazy.so -")).expect(0);
    let preload = library.path("lazy.so");
    let report = place.run(3, &format!("fileio --set dir=data --set size=1m -b preload={} {BRIEF}", preload.display()));
    assert_invalid(&report, "are not the bytes written");
}

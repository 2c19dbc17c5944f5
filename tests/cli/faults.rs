//! Each fault names its cause, leaves nothing behind and loses no finished round.

use nix::sys::signal::Signal;

use crate::support::{BRIEF, Place, assert_holds, eventually, has, is_root, signal};

#[test]
fn a_read_only_directory_is_refused() {
    if is_root() {
        let ran = Place::isolated().sh("mount -t tmpfs -o ro none data; abperf run fileio --set dir=data");
        ran.expect(2).says("cannot write in dir=data: Read-only file system");
    }
}

#[test]
fn too_few_inodes_are_refused() {
    if is_root() {
        let ran = Place::isolated().sh("mount -t tmpfs -o nr_inodes=100 none data; abperf run metadata --set dir=data");
        ran.expect(2).says("free inodes");
    }
}

/// Fills a small filesystem at `data` once `abperf run` has saved a round, and reports on what is left.
fn fill_disk_under(arguments: &str, results: &str) -> crate::support::Ran {
    let place = Place::isolated();
    let ran = place.sh(&format!(
        "mount -t tmpfs -o size=8m none data
        abperf run {arguments} --rounds 100000 {BRIEF} -o {results} >/dev/null & run=$!
        until abperf report {results} 2>/dev/null | grep -q '^[1-9][0-9]* round'; do sleep 0.05; done
        while [ ! -e stop ]; do cat /dev/zero >>data/filler 2>/dev/null || true; done & filler=$!
        wait $run || echo status $?
        touch stop; wait $filler; rm data/filler
        echo left: $(ls data).
        abperf report {results} || true"
    ));
    place.assert_clean();
    assert!(!ran.stdout.contains("\n0 rounds"), "{}", ran.stdout);
    ran.expect(0).says("status 3")
}

#[test]
fn a_disk_that_fills_under_the_workload_makes_it_invalid() {
    if is_root() {
        fill_disk_under("metadata --set dir=data --set objects=50", "results")
            .says("No space left on device")
            .says("left: .");
    }
}

#[test]
fn a_disk_that_fills_under_the_results_keeps_the_saved_rounds() {
    if is_root() {
        fill_disk_under("syscall --set tests=null", "data/results").says("disk is full").says("left: results.");
    }
}

#[test]
fn o_direct_refused_by_the_filesystem_is_named() {
    if is_root() {
        let script = "mount -t ramfs none data; abperf run fileio --set dir=data --set size=1m -b direct=true || echo $? $(ls data).";
        Place::isolated().sh(script).says("the filesystem refuses O_DIRECT").says(" 3 .");
    }
}

#[test]
fn an_engine_refused_by_the_system_is_named() {
    if has("strace") {
        for (engine, call) in [("io_uring", "io_uring_setup"), ("libaio", "io_setup")] {
            let place = Place::new();
            let refusing = format!("strace -f -o /dev/null -e trace={call} -e inject={call}:error=EPERM");
            let ran = place.sh(&format!(
                "{refusing} abperf run fileio --set dir=data --set size=1m -b engine={engine} --set slice=false"
            ));
            ran.expect(3).says(&format!("the system refuses {engine}: Operation not permitted"));
            place.assert_clean();
        }
    }
}

#[test]
fn data_that_is_not_what_was_written_is_invalid() {
    let place = Place::in_memory();
    let mut run = place.start("fileio --set dir=data --set size=1m --rounds 100000");
    eventually("the run ends", || {
        place.sh("dd if=/dev/zero of=$(echo data/*/*/file-0) bs=1M count=1 conv=notrunc,nocreat");
        run.try_wait().unwrap().is_some()
    });
    assert_eq!(run.wait().unwrap().code(), Some(3));
    assert!(place.read("report.json").contains("are not the bytes written"));
}

/// Sends `sent` to every process named `victim` until the run ends, and returns its report.
fn strike(victim: &str, sent: Signal) -> serde_json::Value {
    let place = Place::new();
    let mut run = place.start(&format!(
        "metadata --set dir=data --set objects=20 --vary name=a,b --set timeout=3s --rounds 100000 {BRIEF}"
    ));
    eventually("two rounds are saved", || place.saved_rounds() >= 2);
    eventually("the run ends", || {
        place.processes().iter().filter(|(_, name)| name == victim).for_each(|(pid, _)| signal(*pid, sent));
        run.try_wait().unwrap().is_some()
    });
    assert_eq!(run.wait().unwrap().code(), Some(3));
    place.assert_clean();
    assert!(place.saved_rounds() >= 2);
    serde_json::from_str(&place.read("report.json")).unwrap()
}

#[test]
fn a_trial_that_dies_is_invalid() {
    assert_holds(&strike("abperf-trial", Signal::SIGKILL)["comparisons"][0]["reasons"], "was killed by SIGKILL");
}

#[test]
fn a_trial_that_hangs_is_invalid() {
    assert_holds(&strike("abperf-trial", Signal::SIGSTOP)["comparisons"][0]["reasons"], "hung, with no answer for 3s");
}

#[test]
fn a_worker_that_dies_ends_the_run() {
    assert_holds(&strike("abperf-worker", Signal::SIGKILL)["error"], "the worker was killed by SIGKILL");
}

#[test]
fn a_worker_that_hangs_ends_the_run() {
    assert_holds(&strike("abperf-worker", Signal::SIGSTOP)["error"], "the worker hung");
}

//! Each system's gauge proves a steady state behind a tiny limit, and leaves a trial pending before a huge one.

use serde_json::Value;

use crate::environment::CGROUPS;
use crate::support::{Place, assert_holds, can, has, has_metric, has_postgres, is_root};

/// With two variants, a trial may wait 3 s for a cycle, and is measured for 0.6 s if it need not wait.
const BRIEF: &str = "--set dir=data --set warmup=300ms --time 36s --rounds 1";
/// Each event rewrites the whole table, so that a tiny limit is soon reached on any machine.
const REWRITE: &str = "oltp --set rows=500 --set 'sql=UPDATE sbtest1 SET k = k + 1'";

fn steadiness(report: &Value, variant: usize) -> &Value {
    &report["cells"][0]["variants"][variant]["steadiness"]
}

#[track_caller]
fn assert_steady_then_pending(report: &Value, reached: &str, awaited: &str) {
    assert_holds(&steadiness(report, 0)["proof"], &format!("whole cycles, after {reached}"));
    assert_holds(&steadiness(report, 1)["pending"], awaited);
}

#[track_caller]
fn assert_marked(report: &Value, name: &str) {
    let marks = report["cells"][0]["variants"][0]["timeline"][0]["marks"].as_array().unwrap();
    assert!(marks.iter().any(|mark| mark["name"] == name), "no {name} is among {marks:?}");
}

#[test]
fn postgres_is_steady_after_a_checkpoint_that_the_load_forced() {
    if !has_postgres() {
        return;
    }
    let keys = "--set server=postgres --set db.wal_segment_size=1m --set db.min_wal_size=2MB --set db.fsync=off \
        -a db.max_wal_size=2MB -b db.max_wal_size=1TB";
    let report = Place::new().run(0, &format!("{REWRITE} {BRIEF} {keys}"));
    assert_steady_then_pending(&report, "a checkpoint forced by the max_wal_size of 2.00 MiB", "checkpoint_timeout");
    assert_marked(&report, "checkpoint");
}

#[test]
fn myrocks_is_steady_after_a_compaction_whatever_innodb_does() {
    if !has("mariadbd") {
        return;
    }
    let buffer = "db.rocksdb_default_cf_options=write_buffer_size";
    let keys = format!("--set server=mariadb --set engine=rocksdb -a {buffer}=256k -b {buffer}=1g");
    let report = Place::new().run(0, &format!("{REWRITE} {BRIEF} {keys}"));
    assert_steady_then_pending(&report, "a compaction of 4 write buffers of 256 KiB", "4 write buffers of 1.00 GiB");
    assert_marked(&report, "flush");
    assert_marked(&report, "compaction");
}

/// A wait for the compaction would outlast `--time`, and leave no round.
#[test]
fn myrocks_without_compactions_ends_its_trial_and_is_not_steady() {
    if !has("mariadbd") {
        return;
    }
    let options = "write_buffer_size=64k;level0_file_num_compaction_trigger=1;disable_auto_compactions=true";
    let keys = format!("--set server=mariadb --set engine=rocksdb --set 'db.rocksdb_default_cf_options={options}'");
    let limits = "--set dir=data --set trial=300ms --time 2m --rounds 1";
    let report = Place::new().run(0, &format!("{REWRITE} {limits} {keys}"));
    assert_holds(&steadiness(&report, 0)["pending"], "a compaction");
}

#[test]
fn sqlite_is_steady_after_its_wal_restarts() {
    let keys = "--set db.journal_mode=wal -a db.wal_autocheckpoint=50 -b db.wal_autocheckpoint=100000000";
    let report = Place::new().run(0, &format!("oltp --set rows=500 --set tests=insert {BRIEF} {keys}"));
    assert_steady_then_pending(&report, "a checkpoint and restart of the WAL at 50 pages", "at 100000000 pages");
    assert_marked(&report, "checkpoint");
}

#[test]
fn buffered_writes_are_steady_at_their_memory_limit_and_leave_out_the_final_sync() {
    let place = Place::new();
    if !is_root() || !can(place.sh("test $(stat -fc %T data) != tmpfs").status == 0, "a directory on a device") {
        return;
    }
    let _alone = CGROUPS.lock();
    // A byte at a time, the same limit is far off.
    let keys = "--set mode=write --set size=48m --set cgroup.memory.max=32m -a block=256k -b block=1";
    let report = place.run(0, &format!("fileio {BRIEF} {keys}"));
    assert_steady_then_pending(&report, "writeback at the cgroup's limit", "writeback at the cgroup's limit");
    assert_marked(&report, "writeback");
    assert!(!has_metric(&report, 0, "final sync"));
}

#[test]
fn files_too_small_for_any_limit_are_steady_and_pay_for_their_final_sync() {
    let place = Place::new();
    if !can(place.sh("test $(stat -fc %T data) != tmpfs").status == 0, "a directory on a device") {
        return;
    }
    let report = place.run(0, "fileio --set dir=data --set mode=write --set size=64k --set trial=20ms --rounds 1");
    assert_holds(&steadiness(&report, 0)["proof"], "cannot reach the limit on dirty data");
    assert!(has_metric(&report, 0, "final sync"));
}

#[test]
fn metadata_is_steady_after_a_journal_commit() {
    if !is_root() || !has("mkfs.ext4") {
        return;
    }
    let keys = "--set fs=ext4 --set objects=10 --set size=0 -a mount=commit=1 -b mount=commit=600";
    let report = Place::isolated().run(0, &format!("metadata {BRIEF} {keys}"));
    assert_steady_then_pending(&report, "a journal commit of ext4", "a journal commit of ext4");
    assert_marked(&report, "journal commit");
}

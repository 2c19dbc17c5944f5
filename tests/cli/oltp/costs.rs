//! What a test that writes is found to cost: its checkpoint, its space and the server's counters.

use std::path::Path;

use super::run;
use crate::support::{Place, can, has, has_metric, has_postgres, is_root, mean};

#[test]
fn innodbs_checkpoint_leaves_no_dirty_page_of_any_table() {
    if !has("mariadbd") {
        return;
    }
    // The second test fails if the checkpoint after the first, which loads the schema, has left any.
    let schema = "CREATE TABLE other SELECT seq, REPEAT('x', 200) AS filler FROM seq_1_to_20000";
    let sql = "SELECT IF(variable_value = 0, 1, (SELECT 1 UNION SELECT 2)) FROM information_schema.global_status \
        WHERE variable_name = 'Innodb_buffer_pool_pages_dirty'";
    let keys = "--set server=mariadb --set db.innodb_stats_auto_recalc=0 --set tests=load,sql";
    let report = run(&Place::new(), 0, &format!("{keys} --set \"schema={schema}\" --set \"sql={sql}\""));
    assert!(mean(&report, 0, "checkpoint time") > 0.0);
}

#[test]
fn space_is_absent_for_a_table_without_a_file_and_is_by_the_rows_that_there_are() {
    if !has("mariadbd") {
        return;
    }
    let variants = "-a db.auto_increment_increment=10000 -b db.innodb_file_per_table=0";
    let report = run(&Place::new(), 0, &format!("--set server=mariadb --set tests=insert {variants}"));
    assert!(mean(&report, 0, "space amplification") > 1.0 && !has_metric(&report, 1, "space amplification"));
}

#[test]
fn write_amplification_is_over_whole_cycles_or_else_is_called_the_bursts() {
    if !is_root() || !has("mkfs.ext4") {
        return;
    }
    let keys = "--set dir=data --set fs=ext4 --set rows=500 --set tests=update-nonindex --set db.journal_mode=wal \
        -a db.wal_autocheckpoint=10 -b db.wal_autocheckpoint=100000000";
    let report = Place::isolated().run(0, &format!("oltp {keys} --set warmup=200ms --time 24s --rounds 1"));
    // Every commit writes a page of 4 KiB for the 119 bytes that it changes.
    assert!(mean(&report, 0, "write amplification") > 30.0 && !has_metric(&report, 0, "burst write amplification"));
    assert!(mean(&report, 1, "burst write amplification") > 30.0 && !has_metric(&report, 1, "write amplification"));
}

#[test]
fn postgres_18_has_its_wal_counters_and_can_do_without_checksums() {
    let basedir = concat!(env!("CARGO_MANIFEST_DIR"), "/target/servers/postgres");
    if !can(Path::new(basedir).exists(), "PostgreSQL 18 in target/servers/postgres") {
        return;
    }
    let place = Place::new();
    let keys =
        format!("--set server=postgres --set 'basedir={basedir}' --set db.data_checksums=off --set tests=insert");
    run(&place, 0, &format!("{keys} -o results"));
    let saved = String::from_utf8_lossy(&std::fs::read(place.path("results")).unwrap()).into_owned();
    assert!(saved.contains("\"db.wal_write\":") && saved.contains("\"db.wal_sync\":"));
}

/// A client that the server's own read wakes is sometimes still awake for a reply that comes a little later.
#[test]
fn a_lone_client_is_woken_only_by_its_replies() {
    if !has_postgres() {
        return;
    }
    let place = Place::new();
    let keys = "--set server=postgres --set 'sql=SELECT pg_sleep(0.001)' --set trial=500ms";
    place.run(0, &format!("oltp --set dir=data --set rows=1 {keys} --rounds 1 -o results"));
    let results = rusqlite::Connection::open(place.path("results")).unwrap();
    let counters = "SELECT counters ->> 'voluntary context switches', counters ->> 'operations' FROM phase";
    let (sleeps, queries): (f64, f64) = results.query_row(counters, [], |row| row.try_into()).unwrap();
    assert!(queries > 0.0 && sleeps <= queries + 10.0, "{sleeps} sleeps for {queries} queries");
}

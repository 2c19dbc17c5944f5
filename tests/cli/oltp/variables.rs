//! `db.NAME` on private servers: what reaches the load, and values that a server spells in its own way.

use serde_json::Value;

use super::{SMALL, run};
use crate::support::{
    ABPERF, AS_NOBODY, Place, assert_holds, assert_invalid, difference, has, has_postgres, is_root, proved,
};

/// Runs a variant with all of `variables` beside one with none, and checks that each is proved.
fn proves(keys: &str, variables: &[&str]) -> Value {
    let flags: String = variables.iter().map(|variable| format!(" -b 'db.{variable}'")).collect();
    let report = run(&Place::new(), 0, &format!("{keys} --set tests=point-query {flags}"));
    for variable in variables {
        assert_holds(proved(&report, 1), &format!("db.{variable}"));
    }
    report
}

#[test]
fn sqlite_takes_together_the_pragmas_that_shape_a_new_file() {
    proves("", &["auto_vacuum=incremental", "page_size=8192", "encoding=UTF-16le", "journal_mode=wal"]);
}

#[test]
fn postgres_proves_values_that_it_spells_otherwise_and_its_warm_up_leaves_no_setting() {
    if !has_postgres() {
        return;
    }
    let variables = [
        "wal_compression=on",
        "track_commit_timestamp=on",
        "data_checksums=on",
        "wal_segment_size=1MB",
        "wal_level=hot_standby",
        "wal_buffers=-1",
        "datestyle=german",
        "transaction_isolation=repeatable read",
        "enable_bitmapscan=on",
        "enable_seqscan=off",
        "statement_timeout=1min",
    ];
    let report = proves("--set server=postgres", &variables);
    for (fact, values) in [("db.enable_seqscan", ["on", "off"]), ("db.statement_timeout", ["0", "1min"])] {
        let found = &difference(&report, fact)["values"];
        assert!(values.iter().all(|value| found.to_string().contains(&format!("\"{value}\""))), "{fact}: {found}");
    }
}

#[test]
fn mariadb_proves_flags_aliases_and_variables_that_have_no_option() {
    let variables = [
        "optimizer_switch=mrr=on",
        "transaction_isolation=READ-COMMITTED",
        "tx_read_only=0",
        "sql_mode=ansi",
        "binlog_format=2",
        "time_zone=+01:00",
        "unique_checks=0",
        "explicit_defaults_for_timestamp=0",
    ];
    if has("mariadbd") {
        proves("--set server=mariadb", &variables);
    }
}

#[test]
fn a_flag_that_something_else_turns_back_is_not_proved() {
    if !has("mariadbd") {
        return;
    }
    let place = Place::new();
    let wrap = "mkdir -p build/bin; cd build; ln -s /usr/share /usr/lib /usr/sbin .; ln -s /usr/bin/m[ya]* /usr/bin/resolveip bin; \
        printf '#!/bin/sh\\nexec /usr/sbin/mariadbd \"$@\" --optimizer-switch=mrr=off\\n' >bin/mariadbd; chmod -R a+rx .";
    place.sh(wrap).expect(0);
    let keys = "--set server=mariadb --set basedir=build --set tests=point-query -b db.optimizer_switch=mrr=on";
    assert_invalid(&run(&place, 3, keys), "db.optimizer_switch is not in force");
}

#[test]
fn a_variable_that_is_not_known_to_leave_the_data_alone_is_in_force_for_the_load() {
    // Only a load that has this pragma can leave a row that breaks the constraint.
    let schema =
        "--set 'schema=CREATE TABLE own (n CHECK (n > 0)); INSERT INTO own VALUES (0)' --set tests=point-query";
    let report = run(&Place::new(), 3, &format!("{schema} -a db.ignore_check_constraints=1 -b db.mmap_size=0"));
    assert_holds(proved(&report, 0), "db.ignore_check_constraints=1");
    assert_invalid(&report, "CHECK constraint failed");
}

#[test]
fn variables_that_would_commit_nothing_or_reach_the_users_files_are_refused() {
    for (variable, why) in [
        ("autocommit=0", "so that every event commits"),
        ("tmpdir=$PWD/data", "could replace or delete files there"),
        ("innodb_temp_data_file_path=../../mine:12M", "could replace or delete files there"),
    ] {
        Place::new().sh(&format!("abperf run {SMALL} --set server=mariadb -b db.{variable}")).expect(2).says(why);
    }
}

#[test]
fn making_a_server_leaves_the_temporary_tables_of_another_alone() {
    if is_root() && has("mariadbd") {
        let table = "'/tmp/#sql-temptable-1.MAI'";
        let run = format!("./abperf run {SMALL} --set server=mariadb --set tests=point-query");
        // The mount would hide a program that was built under /tmp.
        let script =
            format!("set -e; cp '{ABPERF}' .; mount -t tmpfs none /tmp; {AS_NOBODY} touch {table}; {run}; ls {table}");
        Place::isolated().sh(&script).expect(0);
    }
}

//! The `oltp` workload, on SQLite and on private servers.

mod costs;
mod mixes;
mod own_sql;
mod variables;

use std::collections::BTreeSet;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::{
    Place, assert_holds, assert_invalid, count, difference, eventually, has, has_postgres, is_root, mean, primaries,
    proved, signal,
};

const SMALL: &str = "oltp --set dir=data --set rows=500 --set trial=30ms --set warmup=5ms --rounds 1";

fn run(place: &Place, status: i32, keys: &str) -> Value {
    place.run(status, &format!("{SMALL} {keys}"))
}

/// Four clients on 500 rows meet deadlocks and rows that are briefly gone.
fn runs_the_whole_suite(keys: &str) {
    let tests = "load,point-query.pre,read-only.pre,random-points.pre,update-inlist,update-one,update-index,\
        update-nonindex,delete,read-write,read-only,point-query,random-points,hot-points,insert";
    let report = run(&Place::new(), 0, &format!("{keys} --set tests={tests} --vary clients=1,4"));
    let cells: Vec<_> = primaries(&report).collect();
    assert_eq!(
        (cells.len(), &cells[0]["metric"], &cells[10]["phase"]),
        (17, &"rows/s".into(), &"read-write range=10000".into())
    );
    let queries =
        cells[9]["baseline"]["mean"].as_f64().unwrap() * report["cells"][9]["variants"][0]["seconds"].as_f64().unwrap();
    assert_eq!(queries.round() as u64, count(&report, 9, 0, "event") * 20);
    assert_holds(proved(&report, 1), "every statement read or changed the rows");
    assert!(mean(&report, 0, "server RSS") > 1e6 && mean(&report, 0, "server VSZ") < 1e11);
    assert!(mean(&report, 0, "space amplification") > 0.4);
}

/// A lone client that sleeps cannot keep every CPU busy, however fast the machine is.
#[test]
fn a_share_of_the_cpus_is_searched_for_and_refused_if_no_rate_takes_it() {
    let keys = "--set 'sql=SELECT SLEEP(0.002)' --set server=mariadb --set rate=90%";
    if has("mariadbd") {
        assert_holds(&run(&Place::new(), 3, keys)["error"], "no rate takes 90% of the server's CPUs");
    }
}

#[test]
fn the_suite_runs_on_sqlite() {
    runs_the_whole_suite("--set db.journal_mode=wal");
}

#[test]
fn the_suite_runs_on_innodb() {
    if has("mariadbd") {
        runs_the_whole_suite("--set server=mariadb");
    }
}

#[test]
fn the_suite_runs_on_myrocks() {
    if has("mariadbd") {
        runs_the_whole_suite("--set server=mariadb --set engine=myrocks");
    }
}

#[test]
fn the_suite_runs_on_postgres() {
    if has_postgres() {
        runs_the_whole_suite("--set server=postgres");
    }
}

#[test]
fn a_sweep_of_the_suite_has_tests_down_and_clients_across() {
    let run =
        format!("abperf run {SMALL} --set tests=point-query,hot-points --sweep clients=1,2 -b db.mmap_size=1000000");
    Place::new()
        .sh(&run)
        .expect(0)
        .says("oltp, queries/s clients=1 clients=2 point-query default")
        .says("hot-points default");
}

#[test]
fn variables_are_proved_by_asking_and_become_facts() {
    let place = Place::new();
    assert_invalid(&run(&place, 3, "--set tests=insert -b db.no_such=1"), "no variable of that name");
    assert_invalid(&run(&place, 3, "--set tests=insert -b db.journal_mode=wall"), "asked for `wall`, found delete");
    if !(has("mariadbd") && has_postgres()) {
        return;
    }
    // A wrapper that leaves the doublewrite buffer off, as a forgotten configuration would.
    let wrap = "mkdir -p build/bin; cd build; ln -s /usr/share /usr/lib /usr/sbin .; ln -s /usr/bin/m[ya]* /usr/bin/resolveip bin; \
        printf '#!/bin/sh\\nexec /usr/sbin/mariadbd \"$@\" --innodb-doublewrite=0\\n' >bin/mariadbd; chmod -R a+rx .";
    place.sh(wrap).expect(0);
    let report =
        run(&place, 0, "--set server=mariadb --set tests=point-query -b basedir=build -b db.sort_buffer_size=1m");
    assert_eq!(difference(&report, "db.innodb_doublewrite")["intended"], false);
    assert_holds(proved(&report, 1), "db.sort_buffer_size=1m");

    let report = run(&place, 3, "--set server=mariadb --set tests=point-query -b db.thread_stack=200001");
    assert_invalid(&report, "db.thread_stack is not in force");
    let report = run(&place, 0, "--set server=postgres --set tests=point-query -b db.work_mem=8192 -b cache=16m");
    assert!(
        report["differences"].as_array().unwrap().iter().all(|own| own["intended"] == true),
        "{}",
        report["differences"]
    );
    place.sh("abperf run oltp --set server=mariadb -b db.datadir=/var/lib/mysql").expect(2).says("sets that itself");
}

#[test]
fn settings_are_proved_in_the_server_which_is_not_root() {
    if !(is_root() && has("mariadbd")) {
        return;
    }
    let place = Place::isolated();
    // As under /root, the server's user cannot enter the directory.
    place.sh("chmod 700 .").expect(0);
    let keys = "--set server=mariadb --set tests=update-index --set steady=false --set fs=ext4 --set cpus=0";
    let report = run(
        &place,
        0,
        &format!("{keys} -b preload=libjemalloc.so.2 --set 'check=! pgrep -u 0 -f \"datadir=$ABPERF_DIR\"/d[a]ta'"),
    );
    assert_holds(difference(&report, "allocator"), "jemalloc");
    assert!(mean(&report, 0, "write amplification") > 1.0);
    assert_invalid(&run(&place, 3, &format!("{keys} -b preload=libnone.so")), "not loaded in mariadbd");
}

/// Runs `look` in each trial's data directory as the trial ends, and returns what it printed.
fn in_each_copy(keys: &str, look: &str) -> String {
    let place = Place::new();
    place.write("look", format!("for dir in $(find data -type s -printf '%h '); do cd $dir; {look}; done"));
    run(&place, 0, &format!("--set steady=false --set 'check=sh look >>seen' {keys}"));
    place.read("seen")
}

#[test]
fn a_redo_log_is_whole_and_written_unless_nothing_writes_to_it() {
    if !(has("mariadbd") && has("filefrag")) {
        return;
    }
    // The first figure is the MiB that the log has, and the second is how many of them are only reserved.
    let look = "echo $(($(stat -c %b ib_logfile0) / 2048)) $(filefrag -sv -b1024 ib_logfile0 | \
        awk -F: '/unwritten/ { sum += $4 } END { print int(sum / 1024) }')";
    let keys = "--set server=mariadb --set tests=update-index -a db.innodb_log_file_size=96M";
    let seen = in_each_copy(&format!("{keys} -b db.innodb_log_file_size=6M"), look);
    assert_eq!(BTreeSet::from_iter(seen.lines()), ["6 0", "96 0"].into());
    let seen = in_each_copy("--set server=mariadb --set engine=myrocks --set tests=insert", look);
    assert_eq!(BTreeSet::from_iter(seen.lines()), ["0 0"].into());
}

#[test]
fn spare_databases_are_copied_only_if_the_users_sql_may_need_them() {
    if !(has("mariadbd") && has_postgres()) {
        return;
    }
    for (server, schema, look, counts) in [
        ("mariadb", "SELECT * FROM sys.version", "ls | grep -x sys | wc -l", ["0", "1"]),
        ("postgres", "CREATE DATABASE other", "ls base | grep -x '[0-9]*' | wc -l", ["1", "4"]),
    ] {
        let seen = in_each_copy(&format!("--set server={server} --set tests=point-query -b 'schema={schema}'"), look);
        assert_eq!(BTreeSet::from_iter(seen.lines()), counts.into());
    }
}

#[test]
fn a_server_that_fails_gives_its_log_and_none_is_left() {
    if !(has("mariadbd") && has_postgres()) {
        return;
    }
    let place = Place::new();
    assert_invalid(
        &run(&place, 3, "--set server=mariadb --set tests=insert -b db.no_such=1"),
        "unknown variable 'no_such=1'",
    );
    for (server, victim) in [("postgres", "abperf"), ("mariadb", "mariadbd")] {
        place.sh("rm -f results").expect(0);
        let mut abperf = place.start(&format!(
            "oltp --set dir=data --set rows=500 --set server={server} --set tests=insert --set trial=1h"
        ));
        let is_loaded = || place.sh("ls -d data/*/*/data").stdout.lines().count() == 2;
        eventually("a trial runs", || is_loaded() && !place.sh("find data/*/*2/data -type s").stdout.is_empty());
        signal(place.wait_for_process(victim), Signal::SIGKILL);
        abperf.wait().unwrap();
        eventually("nothing is left", || place.leftovers().is_empty());
    }
    assert!(
        place.read("report.json").contains("the server was killed by SIGKILL; its log ends"),
        "{}",
        place.read("report.json")
    );
}

#[test]
fn the_users_own_sql_must_do_something() {
    let place = Place::new();
    let own = "--set 'schema=CREATE TABLE log (id INT, note TEXT)' --set db.synchronous=off --set trial=1s";
    let own = format!("oltp --set dir=data --set rows=500 --rounds 1 {own}");
    let report = place.run(
        0,
        &format!("{own} --set 'sql=SELECT k FROM sbtest1 WHERE id = ?; INSERT INTO log VALUES ({{same}}, {{text:9}})'"),
    );
    assert!((mean(&report, 0, "queries/s") / mean(&report, 0, "events/s") - 2.0).abs() < 1e-9);
    assert_holds(
        &place.run(3, &format!("{own} --set 'sql=UPDATE sbtest1 SET k = 1 WHERE id = {{501..900}}'")),
        "never changed a row",
    );
    assert_holds(&place.run(3, &format!("{own} --set 'sql=SELECT nothing FROM log'")), "syntax error");
    let lost = "--set tests=point-query -b 'schema=DELETE FROM sbtest1 WHERE id > 5'";
    assert_invalid(&run(&place, 3, lost), "returned 0 rows, and not 1");
}

#[test]
fn a_fixed_rate_is_timed_from_each_intended_start_and_must_be_met() {
    if !has("mariadbd") {
        return;
    }
    let place = Place::new();
    let fixed = "oltp --set dir=data --set rows=500 --set server=mariadb --set trial=1s --rounds 1";
    let report = place.run(0, &format!("{fixed} --set tests=point-query --set rate=100 --vary clients=1,300"));
    assert!(
        report["comparisons"][0]["metric"] == "event latency mean"
            && report["comparisons"][0]["higher_is_better"] == false
    );
    assert!(mean(&report, 1, "event latency p95") > 0.0 && mean(&report, 1, "server CPU/query") > 0.0);

    // One connection can do 20 of these a second, so most of the time is spent queueing.
    let report = place.run(3, &format!("{fixed} --set 'sql=SELECT SLEEP(0.05)' --set rate=100"));
    assert_holds(
        &report["cells"][0]["variants"][0]["invalid"],
        "the rate was not met: asked for 100 events a second, achieved",
    );
    assert!(mean(&report, 0, "event latency mean") > 0.5 && mean(&report, 0, "events/s") <= 20.0);
}

#[test]
fn amp_estimates_every_structure() {
    let estimates =
        Place::new().sh("abperf amp --rows 1_000_000 --key 8 --value 120 --page 4k --format json").expect(0).json();
    assert_eq!(
        (estimates["estimates"].as_array().unwrap().len(), &estimates["estimates"][0]["read"]),
        (10, &32.0.into())
    );
    Place::new().sh("abperf amp --page 16").expect(2).says("cannot hold two keys");
}

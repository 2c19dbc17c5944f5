//! `abperf isolate`, and the files that its two sides can come from.

use serde_json::{Value, json};

use crate::support::{Place, assert_holds, has, has_postgres, is_root, proved};

const QUICK: &str = "--set trial=1ms --set profile=false";

/// Isolates among the variables A to F, which only the second side has.
fn isolate(place: &Place, script: &str, flags: &str) -> crate::support::Ran {
    place.write("work", script);
    let keys = ["A", "B", "C", "D", "E", "F"].map(|name| format!("-b env.{name}=1")).join(" ");
    place.sh(&format!("abperf isolate command --set 'cmd=sh work' -a name=old -b name=new {keys} {QUICK} {flags}"))
}

#[test]
fn a_culprit_is_found_past_invalid_mixtures_and_confirmed_both_ways() {
    let place = Place::new();
    let script = r#"[ "$A" = "$F" ] || exit 1; sleep 0.${D:-0}1"#;
    let report = isolate(&place, script, "--format json").expect(0).json();
    assert_eq!(report["culprits"], json!(["env.D"]), "{}", report["answer"]);
    for share in [&report["brought"], &report["mended"], &report["shares"][0]["alone"]] {
        assert!(share["low"].as_f64() > Some(0.5), "{share}");
    }
    assert_eq!(report["steps"][0]["judged"], "skipped");
    place.assert_clean();
}

#[test]
fn a_mixture_that_is_refused_before_it_runs_is_skipped() {
    let place = Place::new();
    place.write("work", "sleep 0.${SLOW:-0}1");
    // The first mixture has the syntax of bash without that shell.
    let sides = "-a 'cmd=sh work' -b 'cmd=[[ 1 ]] && sh work' -b shell=bash -b env.SLOW=1";
    let report = place.sh(&format!("abperf isolate command {sides} {QUICK} --format json")).expect(0).json();
    assert_eq!(report["culprits"], json!(["env.SLOW"]));
    assert_holds(&report["steps"][0]["remark"], "bash");
}

#[test]
fn a_pair_that_matters_only_together_is_said_to() {
    let place = Place::new();
    isolate(&place, r#"[ "$B$E" = 11 ] && sleep 0.1; sleep 0.01"#, "")
        .expect(0)
        .says("the loss is in env.E and env.B.")
        .says("more together than apart")
        .says("time off the CPU");
}

#[test]
fn a_search_that_was_cut_short_names_no_culprit_and_goes_on() {
    let place = Place::new();
    // The first mixture fills the disk, or says so, for as long as there is no file called `room`.
    let script = r#"[ "$A" != "$F" -a ! -e room ] && echo No space left on device && exit 1; sleep 0.${C:-0}1"#;
    let report = isolate(&place, script, "--format json").expect(3).json();
    assert_eq!(report["culprits"], json!([]));
    place.write("room", "");
    isolate(&place, script, "").expect(0).says("going on with an earlier search").says("the loss is in env.C.");
}

#[test]
fn bad_sides_are_refused_and_no_credential_is_shown() {
    let place = Place::new();
    place.sh("abperf isolate command --set cmd=true").expect(2).says("two variants");
    place.sh("abperf isolate command --set cmd=true -a name=x -b name=y").expect(2).says("differ in no key");
    let sides = "--set 'cmd=sleep 0.${#DB_PASSWORD}' -a env.DB_PASSWORD= -b env.DB_PASSWORD=Qz";
    for flags in ["--dry-run", "--format json"] {
        let ran =
            place.sh(&format!("abperf isolate command {sides} {QUICK} {flags}")).expect(0).says("env.DB_PASSWORD");
        assert!(!format!("{}{}", ran.stdout, ran.stderr).contains("Qz"), "{}", ran.stdout);
    }
}

#[test]
fn two_snapshots_make_an_experiment_whose_sysctl_is_found() {
    if is_root() {
        let place = Place::isolated();
        let change = "sysctl -q net.core.somaxconn=1 net.ipv4.tcp_fin_timeout=7 net.ipv4.tcp_syn_retries=3";
        place.sh(&format!("abperf facts -o before; {change}; abperf facts -o after")).expect(0);
        // Other tests may be changing the sysctls that are not of this namespace.
        place
            .sh(r#"abperf facts before after --experiment | awk '!/^"/ || /^"sysctl.net.(ipv4|core.somax)/' >own.toml"#)
            .expect(0);
        place.write("work", "grep -qx 7 /proc/sys/net/ipv4/tcp_fin_timeout && sleep 0.1; sleep 0.01");
        let report =
            place.sh(&format!("abperf isolate own.toml --set 'cmd=sh work' {QUICK} --format json")).expect(0).json();
        assert_eq!((&report["culprits"], &report["keys"]), (&json!(["sysctl.net.ipv4.tcp_fin_timeout"]), &json!(3)));
    }
}

fn run_with(place: &Place, server: &str, file: &str) -> Value {
    let keys = "--set dir=data --set rows=100 --set tests=update-one --set steady=false --set trial=20ms --rounds 1";
    place.run(0, &format!("oltp --set server={server} --set config={file} {keys}"))
}

#[test]
fn two_files_are_named_by_what_sets_them_apart() {
    if has_postgres() {
        let place = Place::new();
        place.sh("mkdir old new; echo work_mem=4MB >old/pg.conf; echo work_mem=8MB >new/pg.conf").expect(0);
        let keys = "--set server=postgres --set dir=data --set rows=100 --set tests=point-query --set trial=20ms";
        place
            .sh(&format!("abperf isolate oltp {keys} -a config=old/pg.conf -b config=new/pg.conf --rounds 1"))
            .expect(3)
            .says("whether new differs from old");
    }
}

#[test]
fn a_production_my_cnf_starts_a_server_that_writes_nowhere_else() {
    if has("mariadbd") {
        let place = Place::new();
        let live = place.path("live").display().to_string();
        place.sh("mkdir -m 777 live").expect(0);
        let file = format!(
            "[mysqld]\nuser=mysql\ndatadir={live}\nlog-bin={live}/bin\nserver-id=7\nslow_query_log=1\n\
             slow_query_log_file={live}/slow\nsymbolic-links=0\nskip-name-resolve\nsort_buffer_size=1M\nwsrep_on=ON\n\
             sql_mode=''\nkey_buffer=16M\nquery_cache_size=1000000\nlog-warnings\nloose-of-mysql-only=4"
        );
        place.write("my.cnf", file);
        let report = run_with(&place, "mariadb", "my.cnf");
        ["db.sort_buffer_size=1M", "db.log_bin=", "db.sql_mode=", "db.key_buffer_size=16M", "took as 999424"]
            .iter()
            .for_each(|proof| assert_holds(proved(&report, 0), proof));
        assert_holds(proved(&report, 0), "db.loose_of_mysql_only is unknown to the server");
        assert_holds(&report["cells"][0]["notes"], "datadir, slow_query_log_file");
        assert_eq!(place.list("live"), [""; 0]);

        // What the user asks for by hand must be in force as it is.
        let keys = "--set server=mariadb --set config=my.cnf --set dir=data --set rows=100 --set tests=point-query";
        place
            .sh(&format!("abperf run oltp {keys} --set db.query-cache-size=1000001 --rounds 1"))
            .expect(3)
            .says("asked for `1000001`, found 999424");
    }
}

#[test]
fn a_production_postgresql_conf_archives_nothing_and_waits_for_no_standby() {
    if has_postgres() {
        let place = Place::new();
        let file = "work_mem = '8MB'\narchive_mode = on\narchive_command = 'touch archived'\nsynchronous_standby_names = 'db2'\n\
            datestyle = 'iso, mdy'\nssl = on\nport = 5432\ndata_directory = '/var/lib/live'";
        place.write("postgresql.conf", file);
        let report = run_with(&place, "postgres", "postgresql.conf");
        assert_holds(proved(&report, 0), "db.work_mem=8MB");
        assert_holds(&report["cells"][0]["notes"], "archive_command, archive_mode, data_directory");
    }
}

//! Results files and `abperf report`.

use crate::support::{BRIEF, Place};

fn measured() -> Place {
    let place = Place::new();
    place.run(0, &format!("syscall --set tests=null --vary threads=1,2 --rounds 3 {BRIEF} -o results"));
    place
}

#[test]
fn report_repeats_what_run_printed() {
    let place = Place::new();
    let mut ran = place.run(0, &format!("fileio --set size=1m --vary block=4k,8k --rounds 3 {BRIEF} -o results"));
    assert_eq!(ran["file"].take(), "results");
    assert_eq!(place.sh("chmod 444 results; abperf report results --format json").expect(0).json(), ran);
}

#[test]
fn json_and_csv_have_the_documented_fields() {
    let place = measured();
    let report = place.sh("abperf report results --format json").json();
    let first = &report["comparisons"][0];
    let number = |path: &str| first.pointer(path).unwrap().as_f64().unwrap();
    assert!((number("/ratio") - number("/candidate/mean") / number("/baseline/mean")).abs() < 1e-9);
    assert!(number("/low") < number("/ratio") && number("/ratio") < number("/high") && number("/p") <= 1.0);
    assert!(
        first["primary"] == true
            && first["higher_is_better"] == true
            && first["unit"] == "1/s"
            && first["baseline"]["n"] == 3
    );
    let values = serde_json::json!({ "threads=1": "1", "threads=2": "2" });
    assert_eq!(report["differences"][0], serde_json::json!({ "fact": "threads", "values": values, "intended": true }));

    let csv = place.sh("abperf report results --format csv").stdout;
    let rows: Vec<std::collections::HashMap<String, String>> =
        csv::Reader::from_reader(csv.as_bytes()).deserialize().map(Result::unwrap).collect();
    assert_eq!(rows.len(), report["comparisons"].as_array().unwrap().len());
    assert_eq!((rows[0]["candidate"].as_str(), rows[0]["ratio"].parse()), ("threads=2", Ok(number("/ratio"))));
}

#[test]
fn a_results_file_is_never_overwritten() {
    let place = Place::new();
    place.write("mine", "precious");
    place.sh("abperf run syscall -o mine").expect(2).says("mine exists, and abperf never overwrites");
    place.sh("ln -s elsewhere link; abperf run syscall -o link").expect(2).says("link exists");
    assert_eq!(place.read("mine"), "precious");
    let names =
        [0; 3].map(|_| place.run(0, &format!("syscall --set tests=null --rounds 1 {BRIEF}"))["file"].to_string());
    assert!(names[0] != names[1] && names[1] != names[2]);
}

#[test]
fn a_file_that_is_not_whole_is_refused_by_name() {
    let place = measured();
    place.sh("abperf report missing").expect(2).says("cannot read missing: No such file");
    place.sh("abperf report data").expect(2).says("data is not a file");
    place.sh("echo hello > text; abperf report text").expect(2).says("text is not an abperf results file");
    place.sh("head -c 9000 results > cut; abperf report cut").expect(2).says("cut is damaged");
    for (change, expected) in [
        ("PRAGMA user_version = 99", "has format 99"),
        ("UPDATE trial SET variant = 7", "a variant that is not in its plan"),
        ("UPDATE histogram SET hdr = x'1c849313ffffffff'", "a histogram is cut short"),
        ("DROP TABLE note; CREATE VIEW note AS SELECT 0 AS point, 'x' AS text", "views or triggers"),
    ] {
        place.sh("cp results changed").expect(0);
        rusqlite::Connection::open(place.path("changed")).unwrap().execute_batch(change).unwrap();
        place.sh("abperf report changed").expect(2).says(expected);
    }
}

#[test]
fn random_damage_never_crashes_the_reader() {
    use rand::{RngExt, SeedableRng};
    let (place, mut rng) = (measured(), rand::rngs::Xoshiro256PlusPlus::seed_from_u64(1));
    let whole = std::fs::read(place.path("results")).unwrap();
    let used: Vec<usize> = (0..whole.len()).filter(|at| whole[*at] != 0).collect();
    for _ in 0..150 {
        let mut bytes = whole.clone();
        bytes[used[rng.random_range(0..used.len())]] = rng.random();
        place.write("damaged", bytes);
        let ran = place.sh("abperf report damaged");
        assert!([0, 2, 3].contains(&ran.status), "{}", ran.stderr);
    }
}

#[test]
fn credentials_reach_no_file_and_no_report() {
    let place = Place::new();
    let failing = "DB_PASSWORD=hunter2 sh -c \"echo \\$DB_PASSWORD \\$MY_TOKEN mysql://me:s3same@db; exit 1\"";
    let ran = place
        .sh(&format!("MY_TOKEN=t0k3n99 OTHER=bacon abperf time true 'true 1' '{failing}' --rounds 1 -o results"))
        .expect(3);
    let all = [
        ran.says("status 1: *** *** mysql://me:***@db").stdout.into_bytes(),
        std::fs::read(place.path("results")).unwrap(),
    ]
    .concat();
    for secret in ["hunter2", "s3same", "t0k3n99", "bacon"] {
        assert!(!String::from_utf8_lossy(&all).contains(secret), "{secret}");
    }
}

#[test]
fn a_closed_pipe_is_ordinary_and_a_full_one_is_not() {
    let place = measured();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert!(place.script("abperf report results").stdout(writer).status().unwrap().success());
    place.sh("abperf report results >/dev/full").expect(3).says("No space left on device");
}

#[test]
fn files_with_the_names_of_sqlites_own_are_left_alone() {
    let place = measured();
    let report = place.sh("abperf report results").stdout;
    for suffix in ["journal", "wal", "shm"] {
        let mine = format!("lab-{suffix}");
        place.write(&mine, "my notes");
        place.sh("abperf run syscall -o lab").expect(2).says(&format!("{mine} exists"));
        assert!(!place.path("lab").exists());

        place.sh("cp results lab; ln -s lab link").expect(0);
        for name in ["lab", "link"] {
            assert_eq!(place.sh(&format!("abperf report {name}")).stdout, report);
        }
        place.sh("abperf read lab && abperf compare lab").expect(0);
        let resumed = place.sh("abperf resume lab --rounds 4");
        // SQLite uses -shm only along with a write-ahead log.
        if suffix != "shm" {
            resumed.expect(2).says(&format!("{mine} as one of its working files"));
        }
        assert_eq!(place.read(&mine), "my notes");
        place.sh(&format!("rm lab link {mine}")).expect(0);
    }

    // The file appears while the run is under way.
    place.sh("abperf run command --set 'cmd=echo notes >lab-wal' --rounds 2 -o lab").says("lab-wal as one of its");
    assert_eq!(place.read("lab-wal"), "notes\n");
}

#[test]
fn the_default_name_passes_over_one_whose_journal_is_taken() {
    let place = Place::new();
    let take =
        "for ahead in 0 1 2 3 4; do echo notes >syscall-$(date -d +${ahead}min +%Y%m%d-%H%M).abperf-journal; done";
    place.sh(take).expect(0);
    let report = place.run(0, &format!("syscall --set tests=null --rounds 1 {BRIEF}"));
    assert!(report["file"].as_str().unwrap().ends_with("-2.abperf"), "{}", report["file"]);
    assert_eq!(place.sh("cat *-journal").stdout, "notes\n".repeat(5));
}

/// Copies a database and its journal in the middle of a commit, which is what a kill would leave.
fn copy_in_mid_commit(place: &Place, from: &str, to: &str, change: &str) {
    let db = rusqlite::Connection::open(place.path(from)).unwrap();
    db.execute_batch(&format!("BEGIN; {change}; CREATE TABLE filler AS SELECT zeroblob(100000)")).unwrap();
    db.cache_flush().unwrap();
    place.sh(&format!("cp {from} {to}; cp {from}-journal {to}-journal")).expect(0);
}

#[test]
fn only_the_results_files_own_journal_is_rolled_back() {
    let place = measured();
    let report = place.sh("abperf report results").stdout;
    copy_in_mid_commit(&place, "results", "killed", "DELETE FROM metric");
    place.sh("cp killed bare").expect(0);
    assert_ne!(place.sh("abperf report bare").stdout, report);
    assert_eq!(place.sh("abperf report killed").stdout, report);
    assert!(!place.path("killed-journal").exists());

    rusqlite::Connection::open(place.path("other")).unwrap().execute_batch("CREATE TABLE own (x)").unwrap();
    copy_in_mid_commit(&place, "other", "lab", "INSERT INTO own VALUES (1)");
    assert_eq!(place.sh("cp results lab; abperf report lab").stdout, report);
    place.sh("cmp results lab && test -s lab-journal").expect(0);

    // The user has turned the write-ahead log on, and has the file open.
    let db = rusqlite::Connection::open(place.path("results")).unwrap();
    db.execute_batch("PRAGMA journal_mode = WAL; INSERT INTO note VALUES (0, 'still in the log')").unwrap();
    place.sh("abperf report results").says("still in the log");
}

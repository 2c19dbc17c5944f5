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
    let failing = "cmd=DB_PASSWORD=hunter2 sh -c \"echo \\$DB_PASSWORD \\$MY_TOKEN mysql://me:s3same@db; exit 1\"";
    let ran = place
        .sh(&format!("MY_TOKEN=t0k3n99 OTHER=bacon abperf run command -a cmd=true -b '{failing}' -o results"))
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

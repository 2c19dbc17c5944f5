//! Credentials reach no results file and no report, and hiding them spoils nothing else.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

use crate::support::{ABPERF, BRIEF, Place, Ran, difference, has_postgres};

/// Every generated secret has this between its other characters, so that a part of one is found however it is escaped.
const MARK: &str = "Qz7Wk";

fn secret() -> impl Strategy<Value = String> {
    let junk = r#"[ -~]{0,3}[/$,;&@:#='" \\\né]?"#;
    (junk, junk, junk).prop_map(|(first, second, third)| format!("{first}{MARK}a{second}{MARK}b{third}"))
}

fn quoted(text: &str) -> String {
    shlex::try_quote(text).unwrap().into_owned()
}

/// The keys of a variant for each place that the manual lists. Each prints its secret and fails.
fn variants(secret: &str) -> Vec<Vec<(&'static str, String)>> {
    let own = |place: usize| secret.replace(MARK, &format!("{MARK}{place}"));
    let printed = |words: String| vec![("cmd", format!("echo {words}; exit 1"))];
    let passed = |key: &'static str, value: String| {
        let name = key.trim_start_matches("env.");
        vec![(key, value), ("cmd", format!("printf %s \"${name}\"; echo ${name}; exit 1"))]
    };
    let url = |place: usize| format!("postgres://me:{}@db/shop", own(place));
    vec![
        vec![("cmd", "true".into())],
        printed("\"$OUTER_TOKEN\"".into()),
        passed("env.AWS_SECRET_ACCESS_KEY", own(1)),
        passed("env.URL", url(2)),
        printed(quoted(&url(3))),
        printed(format!("--password={}", quoted(&own(4)))),
        printed(quoted(&format!("--password={}", own(5)))),
        printed(format!("--api-key {}", quoted(&own(6)))),
        printed(format!("mysql -p{}", quoted(&own(7)))),
        printed(format!("mariadb -u me -p{}", quoted(&own(8)))),
        printed(format!("sshpass -p {} ssh", quoted(&own(9)))),
        printed(format!("redis-cli -a {} ping", quoted(&own(10)))),
        printed(format!("curl -u {}", quoted(&format!("me:{}", own(11))))),
        printed(format!("curl -H {}", quoted(&format!("Authorization: Bearer {}", own(12))))),
        vec![
            ("cmd", "true".into()),
            ("setup", format!("DB_PASSWORD={}; echo \"$DB_PASSWORD\"; false", quoted(&own(13)))),
        ],
    ]
}

/// All that a run and its reports print, and its results file. A link keeps that file even if every trial fails.
fn everything(place: &Place, secret: &str, arguments: &[String], status: i32) -> String {
    let script = format!(
        "{ABPERF} run \"$@\" --dry-run; {ABPERF} run \"$@\" --rounds 1 --set 'teardown=ln -f saved results' -o saved
        status=$?
        for format in text markdown json csv html mail benchfmt; do {ABPERF} report results --all --format $format; done
        {ABPERF} read results; tr -cd '[:print:]' <results || exit 9; rm -f saved results; exit $status"
    );
    let output = place.script(&script).arg("sh").args(arguments).env("OUTER_TOKEN", secret).output().unwrap();
    let ran = Ran::from(output).expect(status);
    ran.stdout + &ran.stderr
}

#[track_caller]
fn assert_hidden(all: &str) {
    assert!(all.contains("***"), "{all}");
    if let Some(line) = all.lines().find(|line| line.contains(MARK)) {
        let at = line.find(MARK).unwrap();
        panic!(
            "a secret shows in {}",
            String::from_utf8_lossy(&line.as_bytes()[at.saturating_sub(80)..line.len().min(at + 40)])
        );
    }
}

proptest! {
    #![proptest_config(Config { cases: 8, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 0, ..Config::default() })]

    #[test]
    fn a_secret_of_any_characters_shows_nowhere(secret in secret(), chosen: prop::sample::Index) {
        let (place, variants) = (Place::in_memory(), variants(&secret));
        let table = |keys: &Vec<(&str, String)>| {
            let lines = keys.iter().map(|(key, value)| format!("{key} = {}\n", Value::from(value.as_str())));
            format!("[[variant]]\n{}", String::from_iter(lines))
        };
        place.write("study.toml", String::from_iter(variants.iter().map(table)) + "[[workload]]\nuse = 'command'\n");
        assert_hidden(&everything(&place, &secret, &["study.toml".into()], 3));

        let flags = chosen.get(&variants[1..]).iter().flat_map(|(key, value)| ["-b".into(), format!("{key}={value}")]);
        let arguments = Vec::from_iter(["command", "-a", "cmd=true"].map(String::from).into_iter().chain(flags));
        assert_hidden(&everything(&place, &secret, &arguments, 3));
    }
}

#[test]
fn a_secret_may_start_like_a_path_or_hold_a_comma() {
    let place = Place::in_memory();
    for keys in [
        &["env.AWS_SECRET_ACCESS_KEY=/Qz7Wk+abc", "cmd=echo $AWS_SECRET_ACCESS_KEY; false"][..],
        &["cmd=false --password=a,Qz7Wk"],
    ] {
        let flags = keys.iter().flat_map(|key| ["--set", key]);
        assert_hidden(&everything(
            &place,
            "",
            &Vec::from_iter(["command"].into_iter().chain(flags).map(String::from)),
            3,
        ));
    }
    let refused = place.sh("abperf run syscall --set 'evn.TOKEN=a Qz7Wk'").expect(2);
    assert_hidden(&refused.stderr);
}

#[test]
fn names_and_ordinary_values_survive() {
    let place = Place::in_memory();
    let run = "DB_PASSWORD=test abperf run command --rounds 1 --format json";
    let report = place.sh(&format!("{run} -a name=test -a 'cmd=test 1' -b name=latest -b cmd=true")).expect(0).json();
    assert_eq!(difference(&report, "cmd")["values"], serde_json::json!({ "test": "test 1", "latest": "true" }));

    let ran = place.sh(&format!("{run} --vary 'cmd=true --sort-key=name,true --sort-key=size'")).expect(0);
    assert!(!ran.stdout.contains("***"));
    assert_eq!(ran.json()["comparisons"][0]["candidate"]["name"], "true --sort-key=size");
}

#[test]
fn a_password_that_is_a_servers_name_is_not_given_away() {
    if !has_postgres() {
        return;
    }
    let arguments = format!("--vary server=sqlite,postgres --set tests=point-query --set rows=100 {BRIEF} --rounds 1");
    let ran = Place::in_memory().sh(&format!("PGPASSWORD=postgres abperf run oltp {arguments}")).expect(0);
    let report = ran.says("postgres against sqlite").stdout;
    assert!(!report.contains("***"), "{report}");
}

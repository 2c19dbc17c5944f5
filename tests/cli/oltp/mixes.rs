//! Mixes of the user's own transactions, on tables that are filled for them.

use serde_json::Value;

use crate::support::{Place, assert_holds, assert_invalid, count, has, has_postgres, mean, primaries, proved};

const SHORT: &str = "--set dir=data --set rows=300 --set trial=200ms --set warmup=5ms --set steady=false --rounds 1";

fn run(status: i32, keys: &str, flags: &str) -> Value {
    let place = Place::new();
    place.write("mix.toml", format!("[[workload]]\nuse = 'oltp'\n{keys}"));
    place.run(status, &format!("mix.toml {SHORT} {flags}"))
}

/// The keys of an example's workload, without those that choose its server.
fn example(name: &str) -> String {
    let text = std::fs::read_to_string(format!("{}/examples/{name}.toml", env!("CARGO_MANIFEST_DIR"))).unwrap();
    text.split_once("server = \"mariadb\"\n").unwrap().1.into()
}

/// The primary key refuses a number that is given twice or was loaded, and the check refuses a variable that changed.
const LEDGER: &str = "
    schema = 'CREATE TABLE ledger (id INT PRIMARY KEY, one INT, other INT, CHECK (one = other AND one < 0))'
    fill.ledger = '40: {row}, {n = -9..-1}, {n}'
    weight.add = 3
    sql.add = '''SELECT one FROM ledger WHERE id = {id:ledger zipf 1.2} {into found};
        INSERT INTO ledger VALUES ({next:ledger}, {found} + {n = -9..-1 hot 90% on 10%}, {n} + {found})'''
    sql.look = 'SELECT id FROM ledger WHERE id = 40'
    weight.never = 0
    sql.never = 'SELECT nothing FROM nowhere'";

#[test]
fn each_transaction_has_its_share_its_rate_and_its_latency() {
    let report = run(0, LEDGER, "--vary clients=3,1 --set db.synchronous=off --set db.journal_mode=wal");
    let [events, adds, looks] = ["event", "add", "look"].map(|kind| count(&report, 0, 0, kind));
    assert_eq!(events, adds + looks);
    // Each of the three decks may be part of the way through at either end.
    assert!(adds.abs_diff(3 * looks) <= 18, "{adds} and {looks}");
    assert_eq!(primaries(&report).next().unwrap()["metric"], "events/s");
    let rate = |name| mean(&report, 0, name);
    assert!(((rate("add events/s") + rate("look events/s")) / rate("events/s") - 1.0).abs() < 1e-6);
    assert!(mean(&report, 0, "look latency mean") > 0.0);
    if events >= 500 {
        assert_holds(proved(&report, 0), "the mix was within 2 points of add 75%, look 25%");
    }
}

#[test]
fn at_a_fixed_rate_the_latency_of_all_events_decides() {
    let report = run(0, "sql.one = 'SELECT 1'\nsql.two = 'SELECT 2'", "--set rate=500 --vary clients=1,2");
    assert_eq!(primaries(&report).next().unwrap()["metric"], "event latency mean");
    assert!(count(&report, 0, 0, "one").abs_diff(count(&report, 0, 0, "two")) <= 2);
}

#[test]
fn statements_that_differ_in_number_are_compared_on_events() {
    let report = run(0, "", "-a 'sql=SELECT 1' -b 'sql=SELECT 1; SELECT 2'");
    assert_eq!(primaries(&report).next().unwrap()["metric"], "events/s");
}

#[test]
fn the_examples_run_on_sqlite_and_postgres() {
    for server in ["sqlite", "postgres"].into_iter().filter(|server| *server == "sqlite" || has_postgres()) {
        for name in ["inserts", "orders"] {
            assert!(count(&run(0, &example(name), &format!("--set server={server}")), 0, 0, "event") > 0);
        }
    }
}

#[test]
fn mariadb_keeps_results_variables_and_sequences() {
    if has("mariadbd") {
        assert!(count(&run(0, LEDGER, "--set server=mariadb --set clients=3"), 0, 0, "add") > 0);
    }
}

#[test]
fn a_transaction_that_does_nothing_or_keeps_no_number_is_invalid() {
    let idle = "sql.busy = 'SELECT 1'\nsql.idle = 'SELECT k FROM sbtest1 WHERE id < 0'";
    assert_invalid(&run(3, idle, "--vary clients=1,2"), "WHERE id < 0` never returned a row");
    assert_invalid(
        &run(3, "sql.one = 'SELECT NULL {into n}'", "--vary clients=1,2"),
        "keeps whole numbers, and not NULL",
    );
}

#[test]
fn a_mix_that_cannot_be_judged_is_refused() {
    for (flags, problem) in [
        ("--set sql=SELECT", "either sql or sql.NAME"),
        ("--set weight.b=1", "there is no sql.b"),
        ("--set weight.a=0", "a weight of 0"),
        ("--set weight.a=1.5", "a whole number"),
        ("--vary weight.a=1,2", "weight.a"),
        ("-b 'sql.b=SELECT 2'", "all must run the same mix"),
        ("--set 'sql.event=SELECT 2'", "choose another name"),
        ("--set 'sql.b=SELECT {w}'", "no {w = ...} comes before it"),
        ("--set tests=insert", "the test mix go together"),
        ("--set 'fill.t=9: 1'", "schema must make the table t"),
    ] {
        Place::new().sh(&format!("abperf run oltp --set 'sql.a=SELECT {{w = 1..9}}' {flags}")).expect(2).says(problem);
    }
}

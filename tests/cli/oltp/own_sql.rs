//! The user's own statements and schema, written as they are for each server's own client.

use serde_json::Value;

use crate::support::{Place, count, has, has_postgres, mean};

/// Runs `sql` for long enough that a statement which does nothing is noticed.
fn run(server: &str, schema: &str, sql: &str) -> Value {
    let place = Place::new();
    place.write("own.toml", format!("[[workload]]\nuse = 'oltp'\nschema = '''{schema}'''\nsql = '''{sql}'''"));
    place.run(0, &format!("own.toml --set dir=data --set rows=500 --set trial=500ms --rounds 1 --set server={server}"))
}

#[test]
fn same_without_an_id_before_it_is_refused() {
    let run = "abperf run oltp --rounds 1 --set 'sql=SELECT c FROM sbtest1 WHERE id = {same}'";
    Place::new().sh(run).expect(2).says("there is no {id} before it");
}

#[test]
fn a_statement_that_waits_for_the_clients_rows_does_not_hang() {
    let run = |server: &str, keys: &str| {
        Place::new().sh(&format!("abperf run oltp --rounds 1 --set dir=data --set rows=9 --set server={server} {keys}"))
    };
    run("postgres", "--set 'schema=COPY sbtest1 (id) FROM stdin;\n1\n\\.'").expect(2).says("write them as INSERT");
    run("mariadb", "--set \"sql=LOAD DATA LOCAL INFILE 'f' INTO TABLE t\"").expect(2).says("write them as INSERT");
    if has_postgres() {
        // The server takes this to mean stdin too, so here it is the client that has to answer.
        for key in ["schema", "sql"] {
            run("postgres", &format!("--set '{key}=COPY sbtest1 FROM stdout'")).expect(3).says("has no rows to send");
        }
    }
}

#[test]
fn postgres_runs_functions_of_any_integer_type_and_bodies_with_semicolons() {
    let schema = "CREATE FUNCTION f(n int) RETURNS int AS $fn$ BEGIN n := n + 1; RETURN n; END $fn$ LANGUAGE plpgsql;
        CREATE FUNCTION f(n numeric) RETURNS int AS 'SELECT 1 / (n - n)::int' LANGUAGE sql;
        CREATE FUNCTION small(smallint) RETURNS int BEGIN ATOMIC SELECT 1; SELECT $1; END;
        CREATE FUNCTION bump(bigint) RETURNS void AS $$ UPDATE sbtest1 SET k = k + 1 WHERE id = $1 $$ LANGUAGE sql";
    let sql = r"SELECT f({id}), repeat(E'it\'s;', {1..3}), {-9000000000..1}; SELECT small({1..9}); SELECT bump({same});
        SELECT 1 FROM to_jsonb(ARRAY['a']) AS j WHERE j ? 'a' AND j ?| '{a}' AND j ?& '{a}' AND j @? '$' AND NOT j ?? {c}";
    if has_postgres() {
        // Only a test that writes has a checkpoint.
        assert!(mean(&run("postgres", schema, sql), 0, "checkpoint time") > 0.0);
    }
}

#[test]
fn mariadb_runs_procedures_and_counts_rows_that_are_returned_as_changed() {
    let schema = "CREATE TABLE log (id INT, note CHAR(9)) ENGINE = MEMORY; # it's quick
        CREATE PROCEDURE p(n INT) BEGIN IF n > 0 THEN SELECT n; END IF; SELECT 'it\\'s;'; END";
    let sql = "CALL p({id}); INSERT INTO log VALUES ({same}, {text:9}) RETURNING id; DELETE FROM log RETURNING note;
        SELECT k INTO @k FROM sbtest1 WHERE id = {same}";
    if has("mariadbd") {
        assert!(count(&run("mariadb", schema, sql), 0, 0, "event") > 0);
    }
}

#[test]
fn sqlite_runs_a_trigger() {
    let schema = "CREATE TABLE log (id INT);
        CREATE TRIGGER noted AFTER UPDATE ON sbtest1 BEGIN DELETE FROM log; INSERT INTO log VALUES (NEW.id); END";
    let sql = "UPDATE sbtest1 SET k = k + 1 WHERE id = {id}; SELECT id FROM log WHERE id = {same}";
    assert!(count(&run("sqlite", schema, sql), 0, 0, "event") > 0);
}

//! An existing PostgreSQL that has other users: behind a pooler, beside a subscriber, and with tables in `public`.

use super::SUITE;
use crate::support::{AS_NOBODY, Place, Ran, eventually, has, has_postgres, is_root, postgres_programs};

const SERVER: u16 = 5432;
const SUBSCRIBER: u16 = 5433;
const POOLER: u16 = 6432;
const ORDERS: &str = "CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (1)";

/// Servers on a network of their own, each known by its port.
struct Servers(Place);

impl Servers {
    fn start(ports: &[u16]) -> Option<Self> {
        if !(is_root() && has_postgres()) {
            return None;
        }
        let servers = Self(Place::isolated());
        let run = format!("{AS_NOBODY} {}", postgres_programs());
        let install = format!("{run}/initdb -D new -U me -A trust --no-sync");
        servers.0.sh(&format!("ip link set lo up; mkdir s; chown nobody s; cd s; {install}")).expect(0);
        for port in ports {
            let server = format!("postgres -D {port} -k $PWD -h 127.0.0.1 -p {port} -F -c wal_level=logical");
            servers.0.sh(&format!("cd s; cp -a new {port}; {run}/{server} >{port}.log 2>&1 &")).expect(0);
            servers.wait_for(*port);
        }
        Some(servers)
    }

    fn wait_for(&self, port: u16) {
        eventually("it takes connections", || self.try_ask(port, "SELECT 1").status == 0);
    }

    fn try_ask(&self, port: u16, sql: &str) -> Ran {
        self.0.write("ask.sql", sql);
        let psql = format!("{}/psql -XAtq -v ON_ERROR_STOP=1", postgres_programs());
        self.0.sh(&format!("{psql} -h 127.0.0.1 -p {port} -U me postgres -f ask.sql"))
    }

    fn ask(&self, port: u16, sql: &str) -> String {
        self.try_ask(port, sql).expect(0).stdout.trim().into()
    }

    fn run(&self, port: u16, database: &str, keys: &str) -> Ran {
        let small = "--set dir=data --set rows=300 --set trial=30ms --set warmup=5ms --rounds 1";
        self.0.sh(&format!("abperf run oltp --set url=postgres://me@127.0.0.1:{port}/{database} {small} {keys}"))
    }
}

#[test]
fn a_pooler_is_refused_before_its_other_clients_can_inherit_anything() {
    let Some(servers) = Servers::start(&[SERVER]).filter(|_| has("pgbouncer")) else { return };
    // With one connection to the server, every client gets the one that abperf had.
    let settings = format!(
        "[databases]\npostgres = host=127.0.0.1 port={SERVER}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
         listen_port = {POOLER}\nunix_socket_dir =\nauth_type = trust\nauth_file = users\npool_mode = transaction\n\
         default_pool_size = 1\n"
    );
    servers.0.write("pooler.ini", settings);
    servers.0.write("users", "\"me\" \"\"\n");
    servers.0.sh(&format!("{AS_NOBODY} pgbouncer pooler.ini >pooler.log 2>&1 &")).expect(0);
    servers.wait_for(POOLER);
    let state = "SELECT pg_backend_pid(); SHOW ALL; TABLE pg_prepared_statements; SELECT count(*) FROM pg_class";
    let before = servers.ask(POOLER, state);
    servers.run(POOLER, "postgres", "--set tests=point-query").expect(2).says("connection pooler");
    assert_eq!(servers.ask(POOLER, state), before);
}

#[test]
fn a_database_whose_new_tables_are_published_is_refused_and_its_subscriber_goes_on() {
    let Some(servers) = Servers::start(&[SERVER, SUBSCRIBER]) else { return };
    servers.ask(SERVER, &format!("{ORDERS}; CREATE PUBLICATION everything FOR ALL TABLES; CREATE DATABASE spare"));
    let subscribe = "CREATE TABLE orders (id int PRIMARY KEY);
        CREATE SUBSCRIPTION copy CONNECTION 'host=127.0.0.1 user=me dbname=postgres' PUBLICATION everything";
    servers.ask(SUBSCRIBER, subscribe);
    let run = |database| servers.run(SERVER, database, "--set tests=insert");
    run("postgres").expect(2).says("the publication everything would take in abperf's table");
    run("spare").expect(0);
    servers.ask(SERVER, "INSERT INTO orders VALUES (2)");
    eventually("the subscriber has both rows", || servers.ask(SUBSCRIBER, "SELECT count(*) FROM orders") == "2");

    servers.ask(SERVER, "\\c spare\nCREATE PUBLICATION chosen");
    run("spare").expect(0);
    let trigger = "\\c spare\nCREATE FUNCTION add() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
            EXECUTE (SELECT 'ALTER PUBLICATION chosen ADD TABLE ' || object_identity
                FROM pg_event_trigger_ddl_commands() WHERE object_type = 'table' LIMIT 1); END $$;
        CREATE EVENT TRIGGER add ON ddl_command_end WHEN TAG IN ('CREATE TABLE') EXECUTE FUNCTION add()";
    servers.ask(SERVER, trigger);
    run("spare").expect(2).says("the publication chosen");
    let slot = "\\c spare\nDROP EVENT TRIGGER add; SELECT pg_create_logical_replication_slot('feed', 'test_decoding')";
    servers.ask(SERVER, slot);
    run("spare").expect(2).says("the replication slot feed");
    assert_eq!(servers.ask(SERVER, "\\c spare\nSELECT count(*) FROM pg_namespace WHERE nspname LIKE 'abperf%'"), "0");
}

#[test]
fn functions_in_public_are_found_and_its_tables_are_never_changed_by_a_bare_name() {
    let Some(servers) = Servers::start(&[SERVER]) else { return };
    let public = "CREATE DOMAIN amount AS int; CREATE TABLE sbtest1 AS SELECT 7 AS id;
        CREATE FUNCTION f(int) RETURNS bigint AS 'SELECT $1 + count(*) FROM orders' LANGUAGE sql";
    servers.ask(SERVER, &format!("{ORDERS}; {public}"));
    let run = |keys: &str| servers.run(SERVER, "postgres", keys);
    run("--set 'sql=SELECT f({id}); UPDATE sbtest1 SET k = f({id}) WHERE id = {same}'").expect(0);
    let schema = "DROP TABLE IF EXISTS orders; DROP FUNCTION IF EXISTS f; CREATE TABLE orders (id amount)";
    run(&format!("--set 'schema={schema}' --set 'sql=INSERT INTO orders VALUES (f({{id}}))'")).expect(0);
    run("--set 'sql=DELETE FROM orders'").expect(3).says("\"orders\" does not exist");
    let add = "--set 'sql.add=SELECT MAX(id) FROM orders {into n}; INSERT INTO orders VALUES ({n} + {next:orders})'";
    run(&format!("--set 'schema={schema}' --set 'fill.orders=9: f({{row}})' {add}")).expect(0);
    run("--set 'sql.a=SELECT 1' --set 'sql.b=DELETE FROM orders'").expect(3).says("\"orders\" does not exist");
    let unmade = "--set 'schema=TABLE orders' --set 'fill.orders=1: 5' --set tests=point-query";
    run(unmade).expect(3).says("\"orders\" does not exist");
    assert_eq!(servers.ask(SERVER, "TABLE orders; TABLE sbtest1; SELECT f(1)"), "1\n7\n2");
}

#[test]
fn no_routine_default_or_path_leads_a_bare_name_to_change_what_is_in_public() {
    let Some(servers) = Servers::start(&[SERVER]) else { return };
    let public = "CREATE USER app;
        CREATE TABLE orders (id serial PRIMARY KEY, n int); INSERT INTO orders (n) VALUES (0); CREATE TABLE audit ();
        CREATE PROCEDURE wipe() AS 'DELETE FROM orders' LANGUAGE sql;
        CREATE FUNCTION bump(int) RETURNS void AS 'UPDATE orders SET n = n + 1' LANGUAGE sql;
        CREATE FUNCTION later() RETURNS void LANGUAGE plpgsql AS
            'BEGIN IF EXISTS (TABLE seen) THEN CALL wipe(); END IF; INSERT INTO seen VALUES (1); END';
        CREATE PROCEDURE pinned() SET search_path = public AS 'UPDATE orders SET n = 5' LANGUAGE sql;
        CREATE PROCEDURE built() AS $$ BEGIN EXECUTE 'DELETE FROM public.ord' || 'ers'; END $$ LANGUAGE plpgsql;
        CREATE PROCEDURE commits() AS $$ BEGIN COMMIT; EXECUTE 'TRUNCATE ord' || 'ers'; END $$ LANGUAGE plpgsql;
        CREATE FUNCTION twice(int) RETURNS int AS 'SELECT 2 * $1' LANGUAGE sql;
        GRANT ALL ON orders, orders_id_seq, audit TO app";
    servers.ask(SERVER, public);
    let run = |schema: &str, sql: &str| {
        servers.0.write("own.toml", format!("[[workload]]\nuse = 'oltp'\nschema = \"{schema}\"\nsql = \"{sql}\""));
        let small = "--set dir=data --set rows=300 --set trial=30ms --set warmup=5ms --rounds 1";
        servers.0.sh(&format!("abperf run own.toml --set url=postgres://app@127.0.0.1/postgres {small}"))
    };
    let state = || servers.ask(SERVER, "TABLE orders; TABLE orders_id_seq; SELECT count(*) FROM pg_namespace");
    let before = state();
    let nothing = "SELECT 1";
    run(nothing, nothing).expect(2).says("grant it CREATE ON DATABASE");
    servers.ask(SERVER, "GRANT CREATE ON DATABASE postgres TO app");
    for (schema, sql, status, said) in [
        (nothing, "CALL wipe()", 3, "write public.orders"),
        (nothing, "SELECT bump({id})", 3, "write public.orders"),
        ("CREATE TABLE seen (id int)", "SELECT later()", 3, "write public.orders"),
        (nothing, "SELECT nextval('orders_id_seq')", 3, "write public.orders_id_seq"),
        (nothing, "CALL commits()", 3, "write public.orders"),
        (nothing, "CALL pinned()", 3, "call it as public.pinned"),
        (nothing, "BEGIN; CALL built(); COMMIT", 3, "would change public.orders"),
        ("CALL built()", nothing, 3, "would change public.orders"),
        ("BEGIN; CALL built(); COMMIT", nothing, 3, "would change public.orders"),
        ("CREATE TABLE o2 AS SELECT * FROM orders", nothing, 3, "write public.orders"),
        (
            "CREATE TABLE o2 (LIKE public.orders INCLUDING ALL); INSERT INTO o2 (n) VALUES (1)",
            nothing,
            3,
            "orders_id_seq",
        ),
        ("SET search_path = public; UPDATE orders SET n = 9", nothing, 2, "leave it out"),
    ] {
        run(schema, sql).expect(status).says(said);
        assert_eq!(state(), before, "{schema}; {sql}");
    }
    let copy = "CREATE TABLE o2 (LIKE public.orders INCLUDING ALL EXCLUDING DEFAULTS, audit int DEFAULT twice(1)); \
        ALTER TABLE o2 ALTER id ADD GENERATED BY DEFAULT AS IDENTITY; VACUUM o2; \
        BEGIN; SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; INSERT INTO o2 (n) VALUES (1); COMMIT";
    run(copy, "INSERT INTO o2 (audit) VALUES (twice({id})); INSERT INTO o2 (n) SELECT n FROM public.orders; SELECT n FROM orders").expect(0);
    assert_eq!(state(), before);
    run("CALL public.pinned()", "UPDATE public.orders SET id = 2").expect(0);
    assert_eq!(servers.ask(SERVER, "TABLE orders"), "2|5");
}

#[test]
fn its_defaults_do_not_stop_the_suite_and_its_guards_are_respected() {
    let Some(servers) = Servers::start(&[SERVER]) else { return };
    let unusual = [
        "default_transaction_isolation = serializable",
        "statement_timeout = '500ms'",
        "lock_timeout = '1ms'",
        "idle_session_timeout = '1s'",
        "search_path = ''",
        "client_encoding = SJIS",
        "client_min_messages = debug1",
    ];
    servers.ask(SERVER, "CREATE DATABASE shop");
    servers.ask(SERVER, &unusual.map(|setting| format!("ALTER DATABASE shop SET {setting};")).concat());
    servers.run(SERVER, "shop", SUITE).expect(0);
    let slow = "--set 'schema=SELECT pg_sleep(1.2)' --set tests=load,sql --set 'sql=SELECT pg_sleep(1)'";
    servers.run(SERVER, "shop", slow).expect(3).says("in `SELECT pg_sleep(1)`").says("statement timeout");
    let open = "--set tests=insert --set 'schema=BEGIN; CREATE TABLE lost ()'";
    servers.run(SERVER, "shop", open).expect(3).says("a transaction is still open");

    servers.run(SERVER, "shop", "--set clients=95").expect(2).says("needs 96 connections");
    servers.ask(SERVER, "ALTER DATABASE shop SET default_transaction_read_only = on");
    servers.run(SERVER, "shop", "").expect(2).says("is read-only");
}

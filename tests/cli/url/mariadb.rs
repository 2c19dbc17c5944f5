//! An existing MariaDB whose defaults are not the usual ones, or that has a replica.

use serde_json::Value;

use super::SUITE;
use crate::support::{AS_NOBODY, Place, Ran, assert_holds, count, eventually, has, is_root};

const ROOT: &str = "root@127.0.0.1:3306";

/// Servers on a network of their own, each known by its port.
pub struct Servers(pub Place);

impl Servers {
    fn start(options: &[(u16, &str)]) -> Option<Self> {
        Self::start_after("ip link set lo up; mkdir s; chown nobody s; cd s", options)
    }

    /// `script` brings the network up, and ends in a new directory `s` that is `nobody`'s.
    pub fn start_after(script: &str, options: &[(u16, &str)]) -> Option<Self> {
        if !(is_root() && has("mariadbd")) {
            return None;
        }
        let servers = Self(Place::isolated());
        let install = "mariadb-install-db --no-defaults --datadir=$PWD/new --tmpdir=$PWD --skip-test-db \
            --debug-no-sync --auth-root-authentication-method=normal --innodb-log-file-size=4m";
        servers.0.sh(&format!("{script}; {AS_NOBODY} {install}")).expect(0);
        for (port, options) in options {
            let server = format!(
                "mariadbd --no-defaults --datadir=$PWD/{port} --tmpdir=$PWD/{port} --socket=$PWD/{port}.sock \
                 --bind-address=127.0.0.1 --port={port} --server-id={port} --innodb-log-file-size=4m {options}"
            );
            servers.0.sh(&format!("cd s; cp -a new {port}; {AS_NOBODY} {server} >{port}.log 2>&1 &")).expect(0);
        }
        for (port, _) in options {
            eventually("the server is up", || servers.try_ask(*port, "DO 1").status == 0);
        }
        Some(servers)
    }

    fn try_ask(&self, port: u16, sql: &str) -> Ran {
        self.0.write("ask.sql", sql);
        self.0.sh(&format!("mariadb --no-defaults -h 127.0.0.1 -P {port} -u root -N <ask.sql"))
    }

    fn ask(&self, port: u16, sql: &str) -> String {
        self.try_ask(port, sql).expect(0).stdout.trim().into()
    }

    fn run(&self, account: &str, keys: &str) -> Ran {
        let small = "--set dir=data --set rows=300 --set trial=30ms --set warmup=5ms --rounds 1";
        self.0.sh(&format!("abperf run oltp --set url=mysql://{account} {small} {keys}"))
    }

    fn report(&self, keys: &str) -> Value {
        self.run(ROOT, &format!("{keys} --format json")).expect(0).json()
    }
}

#[test]
fn its_defaults_change_neither_what_runs_nor_what_is_committed() {
    let Some(servers) = Servers::start(&[(3306, "--autocommit=0 --skip-character-set-client-handshake")]) else {
        return;
    };
    servers.ask(3306, "SET GLOBAL innodb_monitor_enable = 'trx_rw_commits'");
    let report = servers.report("--set tests=update-index");
    let commits =
        servers.ask(3306, "SELECT count FROM information_schema.innodb_metrics WHERE name = 'trx_rw_commits'");
    let rollbacks = servers.ask(3306, "SHOW GLOBAL STATUS LIKE 'Handler_rollback'");
    assert!(commits.parse::<u64>().unwrap() >= count(&report, 0, 0, "event"), "{commits}");
    assert_eq!(rollbacks, "Handler_rollback\t0");

    let unusual = "SET GLOBAL completion_type = 'CHAIN', GLOBAL sql_mode = 'ORACLE,EMPTY_STRING_IS_NULL', \
        GLOBAL sql_select_limit = 1, GLOBAL max_join_size = 10, GLOBAL sql_safe_updates = 1, \
        GLOBAL tx_isolation = 'READ-UNCOMMITTED', GLOBAL default_storage_engine = 'MyISAM', \
        GLOBAL max_allowed_packet = 16384, GLOBAL auto_increment_increment = 7, GLOBAL wait_timeout = 1, \
        GLOBAL character_set_results = 'utf16', GLOBAL max_statement_time = 0.5";
    servers.ask(3306, unusual);
    servers.report(SUITE);
    // Loading may take longer than the server lets a statement, and new tables are in the engine that is reported.
    let schema = "DO SLEEP(1.2); CREATE TABLE own (id INT NOT NULL); \
        INSERT INTO own VALUES (NULLIF(@@default_storage_engine = 'InnoDB', 0))";
    servers.report(&format!("--set tests=load,point-query --set \"schema={schema}\""));
    let open = "--set 'sql=BEGIN; UPDATE sbtest1 SET k = k + 1 WHERE id = {id}'";
    servers.run(ROOT, open).expect(3).says("nothing was committed");

    servers.run(ROOT, "--set clients=150").expect(2).says("needs 151 connections");
    servers.ask(3306, "SET GLOBAL max_prepared_stmt_count = 20");
    servers.run(ROOT, "--set clients=4").expect(2).says("prepared statements");
    servers.ask(3306, "SET GLOBAL read_only = 1");
    servers.run(ROOT, "").expect(2).says("has read_only on");
}

#[test]
fn nothing_reaches_its_binary_log_or_its_replica_unless_that_is_asked_for() {
    let Some(servers) = Servers::start(&[(3306, "--log-bin=log"), (3307, "")]) else { return };
    servers.ask(3307, "CHANGE MASTER TO master_host = '127.0.0.1', master_user = 'root'; START SLAVE");
    let accounts = "CREATE USER app@localhost; GRANT ALL ON `abperf\\_%`.* TO app@localhost";
    servers.ask(3306, &format!("CREATE DATABASE shop; CREATE TABLE shop.orders SELECT 1 AS id; {accounts}"));
    servers.ask(3306, "CREATE SEQUENCE shop.numbers; CREATE TABLE shop.bills (id INT DEFAULT nextval(shop.numbers))");
    servers.ask(3306, "CREATE USER reader@localhost; GRANT SELECT ON shop.* TO reader@localhost");
    let position = || servers.ask(3306, "SHOW MASTER STATUS");
    let before = position();
    assert_holds(&servers.report("--set tests=load,delete,insert"), "kept out of the server's binary log");
    servers.report("--set 'sql=SELECT id FROM shop.orders'");
    let copies = "CREATE TABLE o2 LIKE shop.orders; CREATE TABLE o3 AS SELECT o.id FROM shop.orders o";
    servers.report(&format!("--set 'schema={copies}' --set 'sql=INSERT INTO o2 SELECT * FROM shop.orders'"));
    servers
        .run(ROOT, "--set replicate=true --set 'schema=USE shop; DELETE FROM orders'")
        .expect(2)
        .says("leave it out");
    let numbered = "--set tests=insert --set 'schema=CREATE TABLE o2 LIKE shop.bills'";
    servers.run(ROOT, numbered).expect(3).says("a sequence outside abperf's schema");
    servers.run("app@127.0.0.1", "").expect(2).says("cannot keep its writes out").says("replicate=true");
    servers.run("reader@127.0.0.1", "").expect(2).says("grant it ALL ON `abperf\\_%`.*");
    let change = "--set 'sql=UPDATE shop.orders SET id = id + 1'";
    servers.run(ROOT, change).expect(2).says("may change the database shop");
    let mix = "--set 'sql.a=SELECT 1' --set 'sql.b=DELETE FROM shop.orders'";
    servers.run(ROOT, mix).expect(2).says("sql.b may change the database shop");
    let fill = "--set 'schema=CREATE TABLE t (id INT)' --set 'fill.t=9: nextval(shop.numbers)'";
    servers.run(ROOT, fill).expect(2).says("fill.t may change the database shop");
    assert_eq!(position(), before);

    servers.report(&format!("{change} --set replicate=true"));
    let state = |port| servers.try_ask(port, "SELECT id FROM shop.orders; SHOW DATABASES").stdout;
    eventually("the replica is level", || state(3307) == state(3306));
    assert!(!state(3307).contains("abperf") && !state(3307).starts_with("1\n"));
}

#[test]
fn an_ed25519_account_logs_in() {
    let Some(servers) = Servers::start(&[(3306, "--plugin-load-add=auth_ed25519")]) else { return };
    servers.ask(3306, "GRANT ALL ON *.* TO me@localhost IDENTIFIED VIA ed25519 USING PASSWORD('hunter2-x')");
    servers.run("me:hunter2-x@127.0.0.1", "--set tests=point-query").expect(0);
    servers.run("me:wrong-one@127.0.0.1", "").expect(2).says("Access denied");
}

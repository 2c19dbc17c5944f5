//! A server that abperf did not start, which is somebody's production: what is refused there, and why.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::session::{self, Greeting};
use super::sql::{self, Names};
use super::suite;
use crate::database::{Address, Connection, Dialect};
use crate::plan::Keys;

/// A server takes a moment to forget the connections of the trial before.
const LINGERING: Duration = Duration::from_secs(2);
/// One part in so many of each of the server's limits is left for its other users.
const SPARE: u64 = 20;

/// Connects as abperf's own statements need. Nothing is set until it is known that no other client will inherit it.
pub fn connect(address: &Address) -> Result<Box<dyn Connection>> {
    let mut connection = address.connect()?;
    ensure!(
        !connection.is_pooled()?,
        "it leads to a connection pooler such as PgBouncer, whose other clients would inherit abperf's settings and \
         prepared statements; give the address of the server itself"
    );
    session::admin(address.dialect).iter().try_for_each(|sql| connection.query(sql).map(drop))?;
    Ok(connection)
}

/// MariaDB and MySQL each lack some of the other's variables.
fn is_on(admin: &mut dyn Connection, variable: &str) -> Result<bool> {
    Ok(admin.value(&format!("SHOW VARIABLES LIKE '{variable}'"))?.is_some_and(|value| value != "OFF"))
}

fn names(admin: &mut dyn Connection, query: &str) -> Result<Names> {
    Ok(admin.query(query)?.concat().iter().map(|name| name.to_lowercase()).collect())
}

/// What keeps a connection's writes from the server's replicas, if it could have any.
pub fn unlogged(admin: &mut dyn Connection, dialect: Dialect) -> Result<Greeting> {
    let is_logging = dialect == Dialect::Mysql && is_on(admin, "log_bin")?;
    Ok(if is_logging { vec![session::UNLOGGED.into()] } else { Vec::new() })
}

/// What PostgreSQL would find under a bare name, were abperf's schema not the only place to look.
pub fn foreign_relations(admin: &mut dyn Connection) -> Result<Names> {
    names(
        admin,
        "SELECT relname FROM pg_class JOIN pg_namespace AS place ON place.oid = relnamespace \
         WHERE nspname = ANY (current_schemas(false))",
    )
}

fn check_mysql(admin: &mut dyn Connection, keys: &Keys) -> Result<()> {
    // A privileged account may write in spite of `read_only`, and would then make a replica differ from its source.
    for variable in ["read_only", "tx_read_only", "transaction_read_only"] {
        ensure!(!is_on(admin, variable)?, "the server has {variable} on, and abperf must make a schema; use another");
    }
    if keys.is_on("replicate") {
        return Ok(());
    }
    let allow = "set replicate=true to let abperf's writes reach the replicas";
    ensure!(!is_on(admin, "wsrep_on")?, "the server is in a Galera cluster, which copies every write; {allow}");
    for statement in unlogged(admin, Dialect::Mysql)? {
        admin.query(&statement).with_context(|| {
            format!(
                "the server has a binary log, and this account cannot keep its writes out of it; grant it BINLOG ADMIN \
                 (in MySQL, SESSION_VARIABLES_ADMIN), or {allow}"
            )
        })?;
        let databases = names(admin, "SHOW DATABASES")?;
        for key in ["schema", "sql"] {
            if let Some(name) = sql::foreign_database(keys.text(key), &databases) {
                bail!("{key} may change the database {name}, and its replicas would miss that change; {allow}");
            }
        }
    }
    Ok(())
}

/// The publications that a new table joins. An event trigger can add it to one, so then that is tried and undone.
fn publications(admin: &mut dyn Connection) -> Result<Vec<String>> {
    let mut found = admin.query("SELECT pubname FROM pg_publication WHERE puballtables")?;
    if found.is_empty() && admin.value("SELECT 1 FROM pg_event_trigger WHERE evtenabled <> 'D'")?.is_some() {
        let schema = format!("abperf_{:x}", rand::random::<u64>());
        found = admin.query(&format!(
            "BEGIN; CREATE SCHEMA {schema}; CREATE TABLE {schema}.sbtest1 (id INTEGER PRIMARY KEY); \
             SELECT pubname FROM pg_publication_tables WHERE schemaname = '{schema}'; ROLLBACK"
        ))?;
    }
    Ok(found.concat())
}

fn check_postgres(admin: &mut dyn Connection) -> Result<()> {
    ensure!(
        admin.value("SHOW transaction_read_only")?.is_some_and(|value| value == "off"),
        "the database is read-only, as a standby or by default_transaction_read_only, and abperf must make a schema; \
         use another"
    );
    let instead = "name another database of that server, such as a new and empty one";
    if let Some(name) = publications(admin)?.first() {
        bail!(
            "the publication {name} would take in abperf's table, and its subscribers, which lack that table, would \
             stop replicating; {instead}"
        );
    }
    // Only pgoutput keeps to publications.
    let slots =
        "SELECT slot_name FROM pg_replication_slots WHERE database = current_database() AND plugin <> 'pgoutput'";
    if let Some(name) = admin.value(slots)? {
        bail!("the replication slot {name} would send abperf's rows to whatever reads it; {instead}");
    }
    Ok(())
}

/// Refuses to take `wanted` of something that all of the server's clients share, if too little would be left.
fn check_room(admin: &mut dyn Connection, what: &str, wanted: u64, limit: &str, used: &str) -> Result<()> {
    let mut number = |query| anyhow::Ok(admin.value(query)?.unwrap_or_default().parse::<u64>()?);
    let limit = number(limit)?;
    let began = Instant::now();
    loop {
        let used = number(used)?;
        if used + wanted + limit.div_ceil(SPARE) <= limit {
            return Ok(());
        }
        ensure!(
            began.elapsed() < LINGERING,
            "abperf needs {wanted} {what}, and {used} of the server's {limit} are taken, so its other users could be \
             turned away; give fewer clients"
        );
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// Refuses a server on which the work could not be done, or not without harm to others. It makes nothing.
pub fn check(keys: &Keys) -> Result<()> {
    let address = Address::parse(keys.text("url"))?;
    let mut admin = connect(&address)?;
    let admin = admin.as_mut();
    let clients = keys.number("clients");
    // abperf has two connections of its own, and this one is counted already.
    let connections = clients + 1;
    if address.dialect == Dialect::Postgres {
        check_postgres(admin)?;
        let limit =
            "SELECT current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int";
        return check_room(admin, "connections", connections, limit, "SELECT sum(numbackends) FROM pg_stat_database");
    }
    check_mysql(admin, keys)?;
    let used = |counter: &str| format!("SHOW GLOBAL STATUS LIKE '{counter}'");
    check_room(admin, "connections", connections, "SELECT @@max_connections", &used("Threads_connected"))?;
    let mut statements = 0;
    for test in suite::tests(keys) {
        statements = statements.max(test.script(keys)?.distinct_statements());
    }
    let limit = "SELECT @@max_prepared_stmt_count";
    check_room(admin, "prepared statements", clients * statements, limit, &used("Prepared_stmt_count"))
}

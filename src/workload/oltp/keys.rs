//! The keys of `oltp`.

use anyhow::Result;

use crate::database::{Address, Dialect};
use crate::plan::{Content, Declaration, Evidence, Family, Key, Keys, Program, Scope, Text, Words, declarations};
use crate::workload::DIR;

/// The tests run in this order.
pub const TEST_NAMES: &[&str] = &[
    "load",
    "point-query.pre",
    "read-only.pre",
    "random-points.pre",
    "update-inlist",
    "update-one",
    "update-index",
    "update-nonindex",
    "delete",
    "read-write",
    "read-only",
    "point-query",
    "random-points",
    "hot-points",
    "insert",
    "sql",
    "mix",
];

/// The server's variables that follow from the size of its cache.
const CACHES: &[&str] =
    &["db.innodb_buffer_pool_", "db.rocksdb_block_cache_size", "db.shared_", "db.wal_buffers", "db.cache_"];

pub const SERVER: Key<Text> = Key::choice(
    "server",
    &["sqlite", "mariadb", "mysql", "postgres"],
    "What to start for each trial; sqlite if not given",
)
.program(Program::Chosen)
.moves(&["program ", "library ", "db.version", "db.server_version"]);
pub const BASEDIR: Key<Text> =
    Key::path("basedir", Content::BuiltPath, "A build of the server, in place of the installed one")
        .acts_on(Scope::Server)
        .program(Program::Chosen)
        .moves(&["program ", "library ", "libc", "db.version", "db.server_version", "db.basedir", "db.plugin_dir"]);
pub const URL: Key<Text> = Key::text("url", "An existing server to use instead, as mysql://... or postgres://...")
    .moves(&[
        "db.version",
        "db.server_version",
        "db.port",
        "db.hostname",
        "db.datadir",
        "db.socket",
        "db.data_directory",
    ]);
pub const REPLICATE: Key<bool> =
    Key::switch("replicate", "Let the writes to an existing MariaDB or MySQL reach its binary log and replicas");
pub const ENGINE: Key<Text> =
    Key::text("engine", "The storage engine of MariaDB or MySQL, such as rocksdb; innodb if not given")
        .program(Program::Chosen)
        .moves(&["library ", "db.innodb_buffer_pool_"]);
pub const DB: Key<Family> =
    Key::family_or_empty("db.NAME", "A server variable or start-up option, or an SQLite pragma")
        .program(Program::Described)
        .members_move(&[
            ("innodb_buffer_pool_size", &["db.innodb_buffer_pool_"]),
            ("shared_buffers", &["db.shared_memory_", "db.wal_buffers"]),
            ("cache_size", &["db.cache_spill"]),
        ]);
pub const CONFIG: Key<Text> =
    Key::file("config", Content::Path, "A my.cnf or postgresql.conf, whose settings become db.NAME keys")
        .acts_on(Scope::Server)
        .evidence(Evidence::AnyFact)
        .moves(&["db."])
        .source();
pub const LEFT_OUT: Key<Text> = Key::text_or_empty("left_out", "More settings of config to leave out, between commas")
    .evidence(Evidence::Needless)
    .source();
pub const EXACT: Key<Text> =
    Key::text("exact", "Settings of config that the server must not round, between commas; each db.NAME is one")
        .evidence(Evidence::Needless)
        .source();
pub const ROWS: Key<u64> =
    Key::count("rows", 1..=2_000_000_000, "Rows in the table").or("100000").amount().moves(CACHES);
pub const TESTS: Key<Words> =
    Key::subset("tests", TEST_NAMES, "The tests to run; all but load, sql and mix if not given").same_for_all();
pub const RANGE: Key<Option<u64>> =
    Key::count("range", 1..=1 << 31, "Rows in the ranges of read-only and read-write; 100 and 10000 if not given")
        .same_for_all()
        .amount();
pub const CLIENTS: Key<u64> = Key::count("clients", 1..=16_384, "Connections").or("1").shares_rate().moves(&[
    "db.max_connections",
    "db.open_files_limit",
    "db.back_log",
    "db.host_cache_size",
    "db.shared_memory_",
]);
pub const RATE: Key<Text> =
    Key::text("rate", "Events a second, or a share of the server's CPUs such as 50%; flat out if not given")
        .same_for_all()
        .amount()
        .paces();
pub const CACHE: Key<Option<u64>> =
    Key::size("cache", 1 << 16..=1 << 50, "The size of the server's own cache; enough for the table if not given")
        .acts_on(Scope::Server)
        .moves(CACHES);
pub const COLD: Key<bool> =
    Key::switch("cold", "Do not read the table in advance, and drop it from the page cache before each test")
        .acts_on(Scope::Server);
pub const SQL: Key<Text> = Key::text("sql", "Your own statements, which make one event of the test `sql`").amount();
pub const SCHEMA: Key<Text> = Key::text("schema", "Statements to run once the table is loaded").amount();
pub const TRANSACTION: Key<Family> =
    Key::family("sql.NAME", "The statements of one named transaction of the test `mix`").amount();
pub const WEIGHT: Key<Family> =
    Key::family("weight.NAME", "How often that transaction runs, against the others; 1 if not given")
        .same_for_all()
        .amount();
pub const FILL: Key<Family> =
    Key::family("fill.TABLE", "Rows to load into a table of `schema`, such as `1000: {row}, {text:20}`")
        .amount()
        .moves(CACHES);
pub const DRIVERS: Key<Text> =
    Key::text("drivers", "Machines to run the clients on, as ssh names them, between commas");
pub const LISTEN: Key<Text> =
    Key::text("listen", "The address that drivers reach a private server at; by default, the one that ssh comes from");

pub const KEYS: &[Declaration] = declarations![
    DIR,
    SERVER,
    BASEDIR,
    URL,
    REPLICATE,
    ENGINE,
    DB,
    CONFIG,
    LEFT_OUT,
    EXACT,
    ROWS,
    TESTS,
    RANGE,
    CLIENTS,
    RATE,
    CACHE,
    COLD,
    SQL,
    TRANSACTION,
    WEIGHT,
    SCHEMA,
    FILL,
    DRIVERS,
    LISTEN
];

/// Whether the clients run the user's own statements, from `sql` or `sql.NAME`.
pub fn runs_own_sql(keys: &Keys) -> bool {
    keys.has(SQL) || keys.family(TRANSACTION).next().is_some()
}

/// All the user's own statements that the clients run, as one text.
pub fn own_sql(keys: &Keys) -> String {
    let named = keys.family(TRANSACTION).map(|(_, text)| text);
    Vec::from_iter(keys.given_text(SQL).into_iter().chain(named)).join("\n;\n")
}

/// The dialect of the database that `url` or `server` names.
pub fn dialect(keys: &Keys) -> Result<Dialect> {
    Ok(match keys.text(SERVER) {
        _ if keys.has(URL) => Address::parse(keys.text(URL))?.dialect,
        "postgres" => Dialect::Postgres,
        "mariadb" | "mysql" => Dialect::Mysql,
        _ => Dialect::Sqlite,
    })
}

pub fn has_own_sql(keys: &Keys) -> bool {
    runs_own_sql(keys) || keys.has(SCHEMA)
}

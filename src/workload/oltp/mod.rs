//! `oltp`: sysbench's suite, or the user's own SQL, on SQLite, MariaDB, MySQL or PostgreSQL.

mod checkpoint;
mod client;
mod costs;
mod driver;
mod drivers;
mod existing;
mod guard;
mod instance;
mod lanes;
mod removal;
mod script;
mod session;
mod sql;
mod status;
mod suite;
mod table;
mod trial;
mod variables;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

pub use self::drivers::{ROLE as DRIVER_ROLE, serve as serve_as_driver};
pub use self::removal::{DROP_ROLE, drop_schema};

use self::drivers::Remote;
use self::instance::Instance;
use self::trial::Trial;
use super::{DIR, Needs, Prepared, Template, TrialContext, Workload};
use crate::database::Dialect;
use crate::facts::{self, Storage};
use crate::journal::Change;
use crate::plan::{Conflict, Entry, Key, Keys, Kind, Phase, Value};
use crate::protocol::{Traits, TrialKind};
use crate::record::Measured;
use crate::remote;
use crate::units::{self, Basis, Metric, Statistic};

const KEYS: &[Key] = &[
    DIR,
    Key::new(
        "server",
        Kind::Choice(&["sqlite", "mariadb", "mysql", "postgres"]),
        "What to start for each trial; sqlite if not given",
    ),
    Key::new("basedir", Kind::Path, "A build of the server, in place of the installed one"),
    Key::new("url", Kind::Text, "An existing server to use instead, as mysql://... or postgres://..."),
    Key::new(
        "replicate",
        Kind::Switch,
        "Let the writes to an existing MariaDB or MySQL reach its binary log and replicas",
    ),
    Key::new("engine", Kind::Text, "The storage engine of MariaDB or MySQL, such as rocksdb; innodb if not given"),
    Key::new("db.NAME", Kind::Any, "A server variable or start-up option, or an SQLite pragma"),
    Key::new("rows", Kind::Count(1, 2_000_000_000), "Rows in the table").default("100000"),
    Key::new("tests", Kind::Subset(suite::NAMES), "The tests to run; all but load and sql if not given").same_for_all(),
    Key::new(
        "range",
        Kind::Count(1, 1 << 31),
        "Rows in the ranges of read-only and read-write; 100 and 10000 if not given",
    )
    .same_for_all(),
    Key::new("clients", Kind::Count(1, 16_384), "Connections").default("1"),
    Key::new("rate", Kind::Text, "Events a second, or a share of the server's CPUs such as 50%; flat out if not given")
        .same_for_all(),
    Key::new(
        "cache",
        Kind::Size(1 << 16, 1 << 50),
        "The size of the server's own cache; enough for the table if not given",
    ),
    Key::new(
        "cold",
        Kind::Switch,
        "Do not read the table in advance, and drop it from the page cache before each test",
    ),
    Key::new("sql", Kind::Text, "Your own statements, which make one event of the test `sql`"),
    Key::new("schema", Kind::Text, "Statements to run once the table is loaded"),
    Key::new("drivers", Kind::Text, "Machines to run the clients on, as ssh names them, between commas"),
    Key::new(
        "listen",
        Kind::Text,
        "The address that drivers reach a private server at; by default, the one that ssh comes from",
    ),
];
/// What a row takes on disk with its index and the log of its load, and what a server takes with no rows.
const STORED_ROW: u64 = 700;
const EMPTY_SERVER: u64 = 256 << 20;
/// Starting a server takes about as long, and shorter trials would see little of its background work.
const TRIAL: Duration = Duration::from_secs(1);
const MOST_THREADS: u64 = 1024;

enum Rate {
    /// Events a second.
    Fixed(f64),
    /// Of the server's CPUs.
    Share(f64),
}

impl Rate {
    fn of(keys: &Keys) -> Result<Option<Self>> {
        let text = keys.text("rate").trim().trim_end_matches("/s");
        let rate = match text {
            "" => return Ok(None),
            _ if text.ends_with('%') => Self::Share(crate::plan::parse_margin(text)?),
            _ => Self::Fixed(units::parse_count(text)? as f64),
        };
        ensure!(!matches!(rate, Self::Fixed(rate) if rate < 1.0), "the rate must be at least 1 event a second");
        Ok(Some(rate))
    }
}

pub struct Oltp;

fn writes(keys: &Keys) -> bool {
    suite::tests(keys).iter().any(|test| test.writes(keys))
}

fn loads(keys: &Keys) -> bool {
    suite::tests(keys).iter().any(suite::Test::is_load)
}

/// The threads that drive the clients. SQLite works on them, so flat out it needs one for each.
fn lanes(keys: &Keys) -> Result<usize> {
    let (clients, cpus) = (keys.number("clients") as usize, facts::allowed_cpus(0)?.len());
    Ok(match (instance::dialect(keys)?, keys.get("rate")) {
        _ if keys.get("drivers").is_some() => clients.min(remote::hosts(keys.text("drivers")).count()),
        (Dialect::Sqlite, None) => clients,
        // A timer's wake-up is dearer than a query, so few threads leave more of the machine to the server.
        (Dialect::Mysql | Dialect::Postgres, Some(_)) => clients.min(cpus.div_ceil(4)),
        _ => clients.min(cpus),
    })
}

impl Entry for Oltp {
    fn name(&self) -> &'static str {
        "oltp"
    }

    fn about(&self) -> &'static str {
        "sysbench's database suite, or your own SQL, flat out or at a fixed rate"
    }

    fn keys(&self) -> &'static [Key] {
        KEYS
    }

    fn complete(&self, keys: &mut Keys) {
        if keys.get("server").is_none() && keys.get("url").is_none() {
            keys.insert("server", Value::Text("sqlite".into()));
        }
        if keys.get("tests").is_none() {
            let usual = if keys.get("sql").is_some() { &["sql"] } else { &suite::NAMES[1..suite::NAMES.len() - 1] };
            keys.insert("tests", Value::List(usual.iter().map(|name| (*name).into()).collect()));
        }
    }

    fn check(&self, keys: &Keys) -> Result<(), Conflict> {
        fn at<T>(key: &str, result: Result<T>) -> Result<T, Conflict> {
            result.map_err(|error| Conflict { key: key.into(), problem: format!("{key}: {error:#}") })
        }
        let (dialect, rate, tests) =
            (at("url", instance::dialect(keys))?, at("rate", Rate::of(keys))?, suite::tests(keys));
        let (has, is_share) = (|key| keys.get(key).is_some(), matches!(rate, Some(Rate::Share(_))));
        for key in ["schema", "sql"] {
            at(key, sql::check(keys.text(key), dialect, has("url")))?;
        }
        at("sql", has("sql").then(|| sql::parse(keys.text("sql"), dialect)).transpose())?;
        let is_named_alike = !has("server") || instance::dialect(&keys.without("url")).is_ok_and(|own| own == dialect);
        let is_engine = keys.text("engine").chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let drivers = || remote::hosts(keys.text("drivers"));
        let rules = [
            (
                !has("drivers") || drivers().count() > 0 && drivers().all(remote::is_host),
                "drivers",
                "that is not the name of a machine",
            ),
            (!has("drivers") || dialect != Dialect::Sqlite, "drivers", "SQLite has no clients; give server or url"),
            (!has("drivers") || has("host") || !has("kernel"), "drivers", "a guest has no network"),
            (
                !has("listen") || has("drivers") && keys.text("listen").parse::<std::net::IpAddr>().is_ok(),
                "listen",
                "listen is an IP address, for drivers",
            ),
            (
                !keys.is_on("replicate") || has("url") && dialect == Dialect::Mysql,
                "replicate",
                "replicate is for the url of a MariaDB or MySQL server",
            ),
            (is_named_alike, "server", "the url is of another kind of server"),
            (
                !has("engine") || dialect == Dialect::Mysql && is_engine,
                "engine",
                "engine names a storage engine of MariaDB or MySQL",
            ),
            (!has("basedir") || dialect != Dialect::Sqlite, "basedir", "SQLite is built in; give server too"),
            (
                has("sql") == keys.list("tests").contains(&"sql".into()),
                "sql",
                "the key sql and the test sql go together",
            ),
            (
                !has("range") || tests.iter().any(|test| test.range.is_some()),
                "range",
                "only read-only and read-write have a range",
            ),
            (!has("rate") || tests.iter().any(|test| !test.is_load()), "rate", "the load always runs flat out"),
            (!is_share || tests.len() == 1, "rate", "a share of the CPUs is found for one test; name it in tests"),
            (!is_share || !has("url"), "rate", "abperf cannot see the CPU of a server that it did not start"),
            (
                dialect != Dialect::Sqlite || has("rate") || keys.number("clients") <= MOST_THREADS,
                "clients",
                "flat out, SQLite has a limit of 1024 clients",
            ),
        ];
        rules.into_iter().try_for_each(|(holds, key, problem)| Conflict::unless(holds, key, problem))?;
        let is_for_server = |key: &&str| {
            ["basedir", "cache", "cold", "fs", "preload"].contains(key)
                || ["env.", "cgroup.", "queue."].iter().any(|family| key.starts_with(family))
        };
        for key in keys.iter().map(|(key, _)| key).filter(is_for_server).filter(|_| has("url")) {
            Conflict::unless(false, key, format!("{key} would not reach a server that abperf did not start"))?;
        }
        variables::check(keys)
    }

    fn phases(&self, variants: &[Keys]) -> Result<Vec<Phase>> {
        let phase = |test: suite::Test| {
            let paced = variants.iter().map(|keys| keys.get("rate").is_some());
            let throughput = self.throughput(&test.phase());
            let latency = Metric::latency("event", Statistic::Mean).with_work("event", Basis::Paced);
            let primary = if test.is_load() { throughput } else { Metric::primary(throughput, latency, paced) };
            Phase {
                params: test.range.map(|range| ("range".into(), range.to_string())).into_iter().collect(),
                ..Phase::new(&test.phase(), primary)
            }
        };
        Ok(suite::tests(&variants[0]).into_iter().map(phase).collect())
    }
}

impl Workload for Oltp {
    fn permit(&self, keys: &Keys, _destroy: &[String]) -> Result<()> {
        if keys.get("url").is_some() {
            existing::check(keys).context("url")?;
        }
        instance::install(keys).map(drop)
    }

    fn needs(&self, keys: &Keys, storage: &Storage) -> Result<Needs> {
        let (install, is_shared, rows) = (instance::install(keys)?, keys.get("url").is_some(), keys.number("rows"));
        ensure!(
            !keys.is_on("cold") || !storage.in_memory(),
            "cold=true cannot work on {}, which is all cache",
            storage.filesystem
        );
        let (rate, writes, lanes) = (Rate::of(keys)?, writes(keys), lanes(keys)?);
        let hazards = [
            (keys.is_on("cold") || keys.get("cache").is_some(), "its data may not be cached"),
            (is_shared, "its server cannot be kept on the same CPUs"),
            (install.is_some() && lanes * 2 > facts::allowed_cpus(0)?.len(), "its clients and its server share CPUs"),
            (keys.number("clients") as usize > lanes, "it keeps several requests in flight"),
            (writes, "it writes to a database"),
        ];
        let obstacles = [
            (keys.get("drivers").is_some(), "its clients are on other machines"),
            (rate.is_some(), "a fixed rate cannot take turns"),
            (loads(keys), "the load is a fixed amount of work"),
            (is_shared && writes, "the variants would change each other's rows"),
        ];
        let first = |reasons: &[(bool, &str)]| reasons.iter().rfind(|(holds, _)| *holds).map(|(_, why)| (*why).into());
        let shared = "rounds shared a server, which was not restarted, so the intervals leave out how one start differs from another";
        let traits = Traits {
            unsafe_to_slice: first(&hazards),
            cannot_slice: first(&obstacles),
            writes,
            kind: if install.is_some() { TrialKind::Served } else { TrialKind::Timed },
            server_share: if let Some(Rate::Share(share)) = rate { Some(share) } else { None },
            trial: Some(TRIAL),
            patience: Duration::from_secs(120) + Duration::from_micros(200) * rows as u32,
            notes: is_shared.then(|| shared.into()).into_iter().collect(),
            ..Traits::default()
        };
        let content = if loads(keys) || is_shared && writes {
            "empty".into()
        } else if is_shared {
            // What is hidden from `sql` is settled as the table is loaded.
            format!("{rows} rows {} for {}", keys.text("schema"), keys.text("sql"))
        } else {
            format!("{rows} rows {}", keys.text("schema"))
        };
        let engine = table::Table { keys, dialect: instance::dialect(keys)? }.engine();
        let build = install.as_ref().map(|install| &install.server);
        let replicates = keys.is_on("replicate");
        let name =
            format!("{build:?} {} {replicates} {engine:?} {:?} {content}", keys.text("url"), variables::of_load(keys));
        let bytes = if is_shared { 0 } else { rows * STORED_ROW + if install.is_some() { EMPTY_SERVER } else { 0 } };
        let (template, memory) = (Some(Template { name, bytes }), if is_shared { 0 } else { variables::cache(keys) });
        Ok(Needs {
            traits,
            processes: 1,
            lanes,
            scratch: true,
            template,
            bytes,
            files: 2000,
            memory,
            ..Needs::default()
        })
    }

    fn carried(&self, keys: &Keys) -> Result<Vec<std::path::PathBuf>> {
        Ok(instance::install(keys)?.map(|install| install.files()).unwrap_or_default())
    }

    fn remains(&self, keys: &Keys, template: &Path) -> Option<Change> {
        removal::change(keys, template)
    }

    fn load(&self, keys: &Keys, dir: &Path, progress: &mut dyn FnMut()) -> Result<()> {
        let instance = Instance::start(keys, dir, dir, &[], None, progress)?;
        let is_empty = loads(keys) || instance.is_shared() && writes(keys);
        let filled =
            instance.clear().and_then(|()| if is_empty { instance.admin().map(drop) } else { instance.load(progress) });
        filled.map_err(|error| instance.explain(error))?;
        instance.server.map_or(Ok(()), |server| server.stop())
    }

    fn prepare(&self, context: &TrialContext, progress: &mut dyn FnMut()) -> Result<Box<dyn Prepared>> {
        // The server inherits the limit, and has descriptors of its own to add.
        facts::allow_open_files(context.keys.number("clients") * 3 + 512)?;
        let remotes = Remote::start_all(context.keys)?;
        let listen = remotes.first().filter(|_| context.keys.get("url").is_none());
        let listen = listen.map(|remote| context.keys.text("listen").parse().or_else(|_| remote.peer())).transpose()?;
        let instance = Instance::start(
            context.keys,
            context.dir,
            context.template.context("there is no data to copy")?,
            context.environment,
            listen,
            progress,
        )?;
        if instance.is_shared() && writes(context.keys) {
            instance.clear()?;
            if !loads(context.keys) {
                instance.load(progress).map_err(|error| instance.explain(error))?;
            }
        }
        Ok(Box::new(Trial::prepare(context, instance, remotes, lanes(context.keys)?, progress)?))
    }

    fn throughput(&self, phase: &str) -> Metric {
        if phase == suite::LOAD { Metric::rate_of("rows/s", "row") } else { Metric::queries() }
    }

    /// Adds the rate of events, which reports show straight after the rate of queries.
    fn conclude(&self, measured: &mut Vec<Measured>) {
        for own in measured {
            let events = own
                .latencies
                .iter()
                .find(|(kind, _)| kind == "event")
                .map(|(_, latency)| latency.count() as f64 / own.seconds);
            own.values.splice(1..1, events.map(|rate| (Metric::events(), rate)));
        }
    }
}

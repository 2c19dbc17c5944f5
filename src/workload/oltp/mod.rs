//! `oltp`: sysbench's suite, or the user's own SQL, on SQLite, MariaDB, MySQL or PostgreSQL.

mod checkpoint;
mod client;
mod config;
mod costs;
mod data_files;
mod drivers;
mod existing;
mod fill;
mod gauges;
mod generator;
mod guard;
mod instance;
mod keys;
mod lanes;
mod mix;
mod rate;
mod removal;
mod script;
mod session;
mod skew;
mod sql;
mod state;
mod status;
mod step;
mod suite;
mod table;
mod trial;
mod variables;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};

pub use self::drivers::{ROLE as DRIVER_ROLE, serve as serve_as_driver};
pub use self::removal::{DROP_ROLE, drop_schema};

use self::drivers::DriverHost;
use self::instance::Instance;
use self::keys::{
    BASEDIR, CACHE, CLIENTS, COLD, DRIVERS, ENGINE, FILL, KEYS, LISTEN, RANGE, RATE, REPLICATE, ROWS, SCHEMA, SERVER,
    SQL, TEST_NAMES, TESTS, URL, own_sql, runs_own_sql,
};
use self::rate::Rate;
use self::script::EVENT;
use self::trial::OltpTrial;
use super::{Needs, Prepared, Template, TrialContext, Workload};
use crate::database::Dialect;
use crate::facts::{self, Storage};
use crate::journal::Change;
use crate::observe::counter::CounterFamily;
use crate::plan::{Conflict, Declaration, Entry, Key, Keys, Phase, Scope, Text, Value};
use crate::protocol::{Traits, TrialKind};
use crate::record::Measured;
use crate::remote;
use crate::setting::{self, HOST, KERNEL};
use crate::units::{Basis, Metric, Statistic};

/// The bytes that a row takes on disk, with its index and the log of its load.
const STORED_ROW: u64 = 700;
/// The bytes that a server takes on disk with no rows.
const EMPTY_SERVER: u64 = 256 << 20;
/// A trial lasts about as long as a server takes to start. A shorter one would see little of its background work.
const TRIAL_LENGTH: Duration = Duration::from_secs(1);
const MOST_THREADS: u64 = 1024;

pub struct Oltp;

fn event_rate() -> Metric {
    Metric::events().with_work(EVENT, Basis::Rate { size: 1.0 })
}

fn writes(keys: &Keys) -> bool {
    suite::tests(keys).iter().any(|test| test.writes(keys))
}

fn loads(keys: &Keys) -> bool {
    suite::tests(keys).iter().any(suite::Test::is_load)
}

/// How many threads drive the clients. SQLite does its work on these threads, so flat out each client needs one.
fn lanes(keys: &Keys) -> Result<usize> {
    let clients = keys.number(CLIENTS) as usize;
    let cpus = facts::allowed_cpus(0)?.len();
    Ok(match (keys::dialect(keys)?, keys.given_text(RATE)) {
        _ if keys.has(DRIVERS) => clients.min(remote::hosts(keys.text(DRIVERS)).count()),
        (Dialect::Sqlite, None) => clients,
        // A timer's wake-up is dearer than a query, so few threads leave more of the machine to the server.
        (Dialect::Mysql | Dialect::Postgres, Some(_)) => clients.min(cpus.div_ceil(4)),
        _ => clients.min(cpus),
    })
}

/// Whether a key of this scope is meant for the server, and reaches only one that abperf starts.
fn needs_own_server(scope: Scope) -> bool {
    match scope {
        Scope::Server | Scope::Environment | Scope::Cgroup | Scope::Filesystem | Scope::Disk => true,
        // A filesystem's option needs the key of its filesystem, which is refused already.
        Scope::FilesystemOption => false,
        // These keys act on the clients or on their machine, which may be the server's too.
        Scope::Workload
        | Scope::Placement
        | Scope::System
        | Scope::Hook
        | Scope::Host
        | Scope::Boot
        | Scope::Reboot
        | Scope::Guest
        | Scope::GuestFiles => false,
    }
}

impl Entry for Oltp {
    fn name(&self) -> &'static str {
        "oltp"
    }

    fn about(&self) -> &'static str {
        "sysbench's database suite, or your own SQL, flat out or at a fixed rate"
    }

    fn keys(&self) -> &'static [Declaration] {
        KEYS
    }

    fn complete(&self, keys: &mut Keys) {
        if !keys.has(SERVER) && !keys.has(URL) {
            keys.set(SERVER, Value::Text("sqlite".into()));
        }
        if !keys.has(TESTS) {
            let usual = if keys.has(SQL) {
                &["sql"]
            } else if runs_own_sql(keys) {
                &[suite::MIX]
            } else {
                &TEST_NAMES[1..TEST_NAMES.len() - 2]
            };
            keys.set(TESTS, Value::List(usual.iter().map(|name| (*name).into()).collect()));
        }
    }

    fn read_sources(&self, keys: &mut Keys) -> Result<(), Conflict> {
        config::read(keys).map_err(|error| Conflict { key: keys::CONFIG.name().into(), problem: format!("{error:#}") })
    }

    fn check(&self, keys: &Keys) -> Result<(), Conflict> {
        fn at<T>(key: Key<Text>, result: Result<T>) -> Result<T, Conflict> {
            result.map_err(|error| Conflict { key: key.name().into(), problem: format!("{}: {error:#}", key.name()) })
        }
        let dialect = at(URL, keys::dialect(keys))?;
        let rate = at(RATE, Rate::of(keys))?;
        let tests = suite::tests(keys);
        let is_share = matches!(rate, Some(Rate::Share(_)));
        mix::check(keys, dialect)?;
        let is_named_alike = !keys.has(SERVER) || keys::dialect(&keys.without(URL)).is_ok_and(|own| own == dialect);
        let is_engine = keys.text(ENGINE).chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let drivers = || remote::hosts(keys.text(DRIVERS));
        let rules = [
            (
                !keys.has(DRIVERS) || drivers().count() > 0 && drivers().all(remote::is_host),
                DRIVERS.name(),
                "that is not the name of a machine",
            ),
            (
                !keys.has(DRIVERS) || dialect != Dialect::Sqlite,
                DRIVERS.name(),
                "SQLite has no clients; give server or url",
            ),
            (!keys.has(DRIVERS) || keys.has(HOST) || !keys.has(KERNEL), DRIVERS.name(), "a guest has no network"),
            (
                !keys.has(LISTEN) || keys.has(DRIVERS) && keys.text(LISTEN).parse::<std::net::IpAddr>().is_ok(),
                LISTEN.name(),
                "listen is an IP address, for drivers",
            ),
            (
                !keys.is_on(REPLICATE) || keys.has(URL) && dialect == Dialect::Mysql,
                REPLICATE.name(),
                "replicate is for the url of a MariaDB or MySQL server",
            ),
            (is_named_alike, SERVER.name(), "the url is of another kind of server"),
            (
                !keys.has(ENGINE) || dialect == Dialect::Mysql && is_engine,
                ENGINE.name(),
                "engine names a storage engine of MariaDB or MySQL",
            ),
            (!keys.has(BASEDIR) || dialect != Dialect::Sqlite, BASEDIR.name(), "SQLite is built in; give server too"),
            (
                keys.has(SQL) == keys.list(TESTS).contains(&"sql".into()),
                SQL.name(),
                "the key sql and the test sql go together",
            ),
            (
                !keys.has(RANGE) || tests.iter().any(|test| test.range.is_some()),
                RANGE.name(),
                "only read-only and read-write have a range",
            ),
            (!keys.has(RATE) || tests.iter().any(|test| !test.is_load()), RATE.name(), "the load always runs flat out"),
            (!is_share || tests.len() == 1, RATE.name(), "a share of the CPUs is found for one test; name it in tests"),
            (!is_share || !keys.has(URL), RATE.name(), "abperf cannot see the CPU of a server that it did not start"),
            (
                dialect != Dialect::Sqlite || keys.has(RATE) || keys.number(CLIENTS) <= MOST_THREADS,
                CLIENTS.name(),
                "flat out, SQLite has a limit of 1024 clients",
            ),
        ];
        rules.into_iter().try_for_each(|(holds, key, problem)| Conflict::named_unless(holds, key, problem))?;
        let own = KEYS.iter().filter(|key| keys.named(key.name).is_some()).map(|key| (key.name, &key.meaning));
        for (key, meaning) in own.chain(setting::among(keys)) {
            let problem = format!("{key} would not reach a server that abperf did not start");
            Conflict::named_unless(!keys.has(URL) || !needs_own_server(meaning.scope), key, problem)?;
        }
        variables::check(keys)
    }

    fn phases(&self, variants: &[Keys]) -> Result<Vec<Phase>> {
        mix::check_alike(variants)?;
        let phase = |test: suite::Test| {
            let paced = variants.iter().map(|keys| keys.has(RATE));
            // Splitting a statement in two would double the queries, and do no more work.
            let queries = |keys: &Keys| test.script(keys).map(|script| script.steps.len()).ok();
            let is_uneven = test.is_own() && variants.iter().any(|keys| queries(keys) != queries(&variants[0]));
            let throughput = if is_uneven { event_rate() } else { self.throughput(&test.phase()) };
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
    fn counter_family(&self) -> Option<&'static CounterFamily> {
        Some(&status::STATUS)
    }

    fn permit(&self, keys: &Keys, _destroy: &[String]) -> Result<()> {
        if keys.has(URL) {
            existing::check(keys).context("url")?;
        }
        instance::install(keys).map(drop)
    }

    fn needs(&self, keys: &Keys, storage: &Storage) -> Result<Needs> {
        let install = instance::install(keys)?;
        let is_shared = keys.has(URL);
        let rows = keys.number(ROWS);
        if let Some(why) = storage.why_not_cold().filter(|_| keys.is_on(COLD)) {
            bail!("cold=true cannot work on {why}");
        }
        let rate = Rate::of(keys)?;
        let writes = writes(keys);
        let lanes = lanes(keys)?;
        let hazards = [
            (keys.is_on(COLD) || keys.has(CACHE), "its data may not be cached"),
            (is_shared, "its server cannot be kept on the same CPUs"),
            (install.is_some() && lanes * 2 > facts::allowed_cpus(0)?.len(), "its clients and its server share CPUs"),
            (keys.number(CLIENTS) as usize > lanes, "it keeps several requests in flight"),
            (writes, "it writes to a database"),
        ];
        let obstacles = [
            (keys.has(DRIVERS), "its clients are on other machines"),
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
            has_gauges: writes,
            kind: if install.is_some() { TrialKind::Served } else { TrialKind::Timed },
            server_share: if let Some(Rate::Share(share)) = rate { Some(share) } else { None },
            trial: Some(TRIAL_LENGTH),
            patience: Duration::from_secs(120)
                + Duration::from_micros(200) * u32::try_from(rows + fill::rows(keys)).unwrap_or(u32::MAX),
            notes: is_shared.then(|| shared.into()).into_iter().chain(config::note(keys)).collect(),
            ..Traits::default()
        };
        let fills = Vec::from_iter(keys.family(FILL));
        let content = if loads(keys) || is_shared && writes {
            "empty".into()
        } else if is_shared {
            // The guard hides tables from `sql` during the load, so variants with other `sql` cannot share a load.
            format!("{rows} rows {} {fills:?} for {}", keys.text(SCHEMA), own_sql(keys))
        } else {
            format!("{rows} rows {} {fills:?}", keys.text(SCHEMA))
        };
        let engine = table::SysbenchTable { keys, dialect: keys::dialect(keys)? }.engine();
        let build = install.as_ref().map(|install| &install.server);
        let replicates = keys.is_on(REPLICATE);
        let spares = data_files::spare_databases(keys);
        let describe =
            |shaping| format!("{build:?} {} {replicates} {engine:?} {shaping:?} {spares:?} {content}", keys.text(URL));
        let [name, footprint] = [variables::of_load(keys), variables::of_footprint(keys)].map(describe);
        // A filled row is on disk twice: in its table, and in the log of its load.
        let stored = rows * STORED_ROW + 2 * fill::bytes(keys);
        let bytes = if is_shared { 0 } else { stored + if install.is_some() { EMPTY_SERVER } else { 0 } };
        let template = Some(Template { name, footprint, bytes });
        let memory = if is_shared { 0 } else { variables::cache(keys) };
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
        instance.private.map_or(Ok(()), |private| private.server.stop())
    }

    fn prepare(&self, context: &TrialContext, progress: &mut dyn FnMut()) -> Result<Box<dyn Prepared>> {
        // The server inherits the limit, and has descriptors of its own to add.
        facts::allow_open_files(context.keys.number(CLIENTS) * 3 + 512)?;
        let remotes = DriverHost::start_all(context.keys)?;
        let listen = remotes.first().filter(|_| !context.keys.has(URL));
        let listen = listen.map(|remote| context.keys.text(LISTEN).parse().or_else(|_| remote.peer())).transpose()?;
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
        Ok(Box::new(OltpTrial::prepare(context, instance, remotes, lanes(context.keys)?, progress)?))
    }

    fn throughput(&self, phase: &str) -> Metric {
        match phase {
            suite::LOAD => Metric::rate_of("rows/s", "row"),
            suite::MIX => event_rate(),
            _ => Metric::queries(),
        }
    }

    /// Adds the rate of events, or in a mix that of each transaction. Reports show them straight after the first rate.
    fn conclude(&self, measured: &mut Vec<Measured>) {
        for own in measured.iter_mut().filter(|own| own.latencies.iter().any(|(kind, _)| kind == EVENT)) {
            let rates = own.latencies.iter().map(|(kind, latency)| {
                let metric = if kind == EVENT { event_rate() } else { event_rate().for_part(kind) };
                (metric, latency.count() as f64 / own.seconds)
            });
            let missing: Vec<_> = rates.filter(|(metric, _)| own.value(metric).is_none()).collect();
            own.values.splice(1..1, missing);
        }
    }
}

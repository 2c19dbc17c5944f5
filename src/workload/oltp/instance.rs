//! The database of one trial: an SQLite file, a private server, or a schema in somebody's server.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::IpAddr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};

use super::guard::Guard;
use super::keys::{BASEDIR, REPLICATE, SCHEMA, SERVER, URL, dialect, has_own_sql, own_sql, runs_own_sql};
use super::session::{self, Greeting};
use super::table::SysbenchTable;
use super::{checkpoint, data_files, existing, fill, sql, suite, variables};
use crate::database::{Address, Connection, DataDirectory, Dialect, Install, Network, PrivateServer};
use crate::facts;
use crate::plan::Keys;
use crate::server::Server;

const FILE: &str = "sbtest.sqlite";
/// Files that describe a table, and hold none of its rows.
const DEFINITIONS: &[&str] = &["frm", "sdi", "cfg", "isl"];

pub struct Instance {
    pub keys: Keys,
    pub dir: PathBuf,
    pub private: Option<PrivateServer>,
    pub address: Address,
    /// The schema that holds the table. SQLite has none.
    schema: Option<String>,
    /// What every connection is told: SQLite's pragmas, or to stay out of the binary log.
    common: Greeting,
    /// The guard on the user's own statements, if they run on an existing PostgreSQL.
    guard: Option<Guard>,
    /// The address that clients on other machines connect to.
    pub url: String,
}

pub fn install(keys: &Keys) -> Result<Option<Install>> {
    let is_private = !keys.has(URL) && dialect(keys)? != Dialect::Sqlite;
    is_private.then(|| Install::find(keys.text(SERVER), keys.text(BASEDIR))).transpose()
}

/// Names abperf's schema on an existing server after the template's scratch directory, which no other run has.
pub fn schema_for(template: &Path) -> String {
    let parts = template.iter().rev().take(2).flat_map(|part| part.to_str()?.rsplit('-').next());
    format!("abperf_{}", parts.collect::<Vec<_>>().join("_"))
}

pub fn drop_schema(connection: &mut dyn Connection, dialect: Dialect, schema: &str) -> Result<()> {
    let rest =
        if dialect == Dialect::Postgres { format!(", {} CASCADE", session::hiding(schema)) } else { String::new() };
    connection.query(&format!("DROP SCHEMA IF EXISTS {schema}{rest}")).map(drop)
}

/// The regular files under `dir`.
fn files(dir: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for (_, path) in facts::entries(dir) {
        match path.symlink_metadata() {
            Ok(entry) if entry.is_dir() => found.extend(files(&path)),
            Ok(entry) if entry.is_file() => found.push(path),
            _ => {}
        }
    }
    found
}

impl Instance {
    /// Starts a trial's database in `dir` on a copy of `template`, or makes the template if `dir` is that directory.
    pub fn start(
        keys: &Keys,
        dir: &Path,
        template: &Path,
        environment: &[(String, String)],
        listen: Option<IpAddr>,
        progress: &mut dyn FnMut(),
    ) -> Result<Self> {
        let table = SysbenchTable { keys, dialect: dialect(keys)? };
        let is_new = dir == template;
        let mut options = variables::options(&table, is_new);
        let mut url = keys.text(URL).to_owned();
        let mut private = None;
        let mut schema = None;
        let mut common = Greeting::new();
        let mut guard = None;
        let address = if let Some(install) = install(keys)? {
            let needed = [template].into_iter().chain(install.prefix()).map(Into::into).collect();
            let data = DataDirectory::create(dir, needed, environment)?;
            if is_new {
                install.initialise(&data, &variables::initial(keys))?;
            } else {
                data_files::copy(&table, template, &data)?;
            }
            schema = Some("sbtest".into());
            let (network, more) =
                listen.map(|address| Network::prepare(address, table.dialect, &data)).transpose()?.unzip();
            let late = variables::take_late(&mut options, table.dialect);
            options.extend(more.into_iter().flatten());
            let started = PrivateServer::start(&install, &data, &options, progress)?;
            let address = started.address.clone();
            if is_new {
                data_files::trim(keys, &address).map_err(|error| started.explain(error))?;
            } else {
                data_files::write_new_log(&table, template, dir, &data, progress)?;
            }
            private = Some(started);
            if !late.is_empty() {
                session::connect(&address, &late)?;
            }
            if let Some(network) = network {
                url = network.admit(address.connect()?.as_mut())?;
            }
            address
        } else if keys.has(URL) {
            schema = Some(schema_for(template));
            let address = Address::parse(keys.text(URL))?;
            let mut admin = existing::connect(&address)?;
            if !keys.is_on(REPLICATE) {
                common = existing::unlogged(admin.as_mut(), table.dialect)?;
            }
            if table.dialect == Dialect::Postgres && has_own_sql(keys) {
                guard = Some(Guard::new(admin.as_mut(), &schema_for(template))?);
            }
            address
        } else {
            if !is_new {
                // A copy by the kernel could share blocks with the template.
                let mut from = File::open(template.join(FILE))?;
                let mut to = File::create_new(dir.join(FILE))?;
                let mut buffer = vec![0; 1 << 20];
                while let read @ 1.. = from.read(&mut buffer)? {
                    to.write_all(&buffer[..read]).context("cannot copy the data")?;
                    progress();
                }
            }
            common = options.iter().map(|(name, value)| format!("PRAGMA {name} = '{value}'")).collect();
            Address::local(Dialect::Sqlite, dir.join(FILE))
        };
        Ok(Self { keys: keys.clone(), dir: dir.into(), private, address, schema, common, guard, url })
    }

    pub fn table(&self) -> SysbenchTable<'_> {
        SysbenchTable { keys: &self.keys, dialect: self.address.dialect }
    }

    /// The server, if abperf started one.
    pub fn server(&self) -> Option<&Server> {
        self.private.as_ref().map(|private| &private.server)
    }

    pub fn is_shared(&self) -> bool {
        self.keys.has(URL)
    }

    pub fn is_unlogged(&self) -> bool {
        self.common.iter().any(|sql| sql == session::UNLOGGED)
    }

    fn connect(&self, greeting: Greeting) -> Result<Box<dyn Connection>> {
        session::connect(&self.address, &[greeting, self.common.clone()].concat())
    }

    fn enter(&self, is_wide: bool) -> Greeting {
        self.schema.iter().map(|schema| session::enter(self.address.dialect, schema, is_wide)).collect()
    }

    /// A connection for everything but the measured statements.
    pub fn admin(&self) -> Result<Box<dyn Connection>> {
        self.connect([session::admin(self.address.dialect), self.enter(false)].concat())
    }

    /// The settings that the tests and the user's own statements run under. A private server's limits are left
    /// alone, since the user chose them.
    fn for_user(&self) -> Greeting {
        let dialect = self.address.dialect;
        let mut greeting = Vec::new();
        // An existing server's limit on a statement's time guards it against the user's own SQL, so there it stays.
        if self.is_shared() && !runs_own_sql(&self.keys) {
            greeting.extend(session::patient(dialect));
        }
        greeting.extend(session::basic(dialect));
        if self.is_shared() {
            greeting.extend(session::unlimited(dialect));
        }
        let has_default = variables::is_asked(&self.keys, "default_storage_engine");
        if let Some(engine) = self.table().engine().filter(|_| has_own_sql(&self.keys) && !has_default) {
            greeting.push(format!("SET default_storage_engine = '{engine}'"));
        }
        let is_wide = runs_own_sql(&self.keys)
            && (!self.is_shared() || sql::clients_may_look_outside(&own_sql(&self.keys), self.keys.text(SCHEMA)));
        [greeting, self.enter(is_wide)].concat()
    }

    /// The statements that each client runs as it connects.
    pub fn greeting(&self) -> Greeting {
        [self.for_user(), self.common.clone()].concat()
    }

    /// Makes the schema anew, with nothing in it.
    pub fn clear(&self) -> Result<()> {
        let Some(schema) = &self.schema else { return Ok(()) };
        let mut connection = self.connect(session::admin(self.address.dialect))?;
        drop_schema(connection.as_mut(), self.address.dialect, schema)?;
        connection.query(&format!("CREATE SCHEMA {schema}")).map(drop).context("cannot make a schema of its own")
    }

    pub fn load(&self, progress: &mut dyn FnMut()) -> Result<()> {
        let mut connection = self.admin()?;
        self.table().load(connection.as_mut(), &mut |_| progress()).context("cannot load the table")?;
        self.finish(connection.as_mut())?;
        if self.is_shared() { Ok(()) } else { checkpoint::run(&self.table(), connection.as_mut()) }
    }

    /// Does the work that follows a load and is no part of its time.
    pub fn finish(&self, admin: &mut dyn Connection) -> Result<()> {
        self.table().finish(admin)?;
        if self.keys.has(SCHEMA) {
            let place = if fill::rows(&self.keys) > 0 { "in schema or fill" } else { "in schema" };
            self.run_schema(admin).context(place)?;
        }
        let test = suite::tests(&self.keys).into_iter().find(suite::Test::is_own);
        if let Some((guard, test)) = self.guard.as_ref().zip(test) {
            let mut user = self.connect(self.for_user())?;
            guard.watch(admin, user.as_mut())?.rehearse(&test.script(&self.keys)?).context("in sql")?;
        }
        Ok(())
    }

    /// The user's statements have a connection of their own, so that what they set ends with them.
    fn run_schema(&self, admin: &mut dyn Connection) -> Result<()> {
        let dialect = self.address.dialect;
        let mut user = self.connect([session::patient(dialect), self.for_user(), self.enter(true)].concat())?;
        let statements =
            sql::schema_statements(self.keys.text(SCHEMA), dialect).into_iter().chain(fill::statements(&self.keys)?);
        let mut in_transaction = false;
        if let Some(guard) = &self.guard {
            let mut watch = guard.watch(admin, user.as_mut())?;
            for statement in statements {
                in_transaction = watch.run(&statement, in_transaction)?;
            }
        } else {
            for statement in statements {
                user.send_text(&statement)?;
                in_transaction = user.wait()?.in_transaction;
                if let Some(schema) = self.schema.as_ref().filter(|_| self.is_shared()) {
                    // A statement that is put together as it runs could have chosen another database.
                    user.query(&session::enter(dialect, schema, false))?;
                    existing::check_defaults(admin, dialect, schema)?;
                }
            }
        }
        ensure!(!in_transaction, "a transaction is still open at its end, and would be undone; end it with COMMIT");
        Ok(())
    }

    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        match (&self.private, &self.guard) {
            (Some(private), _) => private.explain(error),
            (_, Some(guard)) => guard.explain(error),
            _ => error,
        }
    }

    /// Returns the proof that the files have left the cache.
    pub fn drop_page_cache(&self) -> Result<String> {
        let (mut cached, mut all) = (0, 0);
        nix::unistd::syncfs(File::open(&self.dir)?)?;
        // Closing any descriptor of SQLite's file drops this process's locks, of which idle connections need none.
        let is_locked = |path: &PathBuf| path.to_string_lossy().ends_with("-shm");
        for file in files(&self.dir).iter().filter(|path| !is_locked(path)).filter_map(|path| File::open(path).ok()) {
            posix_fadvise(&file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED)?;
            cached += crate::facts::cached_bytes(&file)?;
            all += file.metadata()?.len();
        }
        // A server that is running may already have used a little of its files again.
        anyhow::ensure!(
            cached <= (all / 10).max(1 << 20),
            "cold is not in force: {}% of the files stayed in the page cache, as mapped ones do",
            cached * 100 / all
        );
        Ok(format!(
            "cold: the files had left the page cache{}",
            crate::facts::Storage::of(&self.dir)?.unseen_cache(false)
        ))
    }

    /// The bytes that the table and its indexes take, without logs. A table with no file of its own has no size.
    pub fn space(&self, connection: &mut dyn Connection) -> Result<Option<f64>> {
        if self.address.dialect == Dialect::Postgres {
            return Ok(connection
                .value("SELECT pg_total_relation_size('sbtest1')")?
                .and_then(|bytes| bytes.parse().ok()));
        }
        let is_table = |path: &&PathBuf| {
            let has_end = |ends: &[&str]| path.extension().is_some_and(|own| ends.iter().any(|end| own == *end));
            self.table().is_rocksdb() && has_end(&["sst", "blob"])
                || path.ends_with(FILE)
                || path.file_stem().is_some_and(|stem| stem == "sbtest1") && !has_end(DEFINITIONS)
        };
        let sizes = files(&self.dir)
            .iter()
            .filter(is_table)
            .filter_map(|path| fs::metadata(path).ok())
            .map(|file| file.blocks() * 512)
            .reduce(|sum, own| sum + own);
        Ok(sizes.map(|bytes| bytes as f64))
    }
}

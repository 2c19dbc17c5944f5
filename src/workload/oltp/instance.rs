//! The database of one trial: an SQLite file, a private server, or a schema in somebody's server.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::IpAddr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};

use super::table::Table;
use super::variables;
use crate::database::{Address, Connection, Dialect, Install, Launch, Network, Server};
use crate::facts;
use crate::plan::Keys;

const FILE: &str = "sbtest.sqlite";

pub struct Instance {
    pub keys: Keys,
    pub dir: PathBuf,
    pub server: Option<Server>,
    address: Address,
    /// Absent for SQLite.
    schema: Option<String>,
    /// What each new connection is told.
    pub greeting: Vec<String>,
    /// For clients on other machines.
    pub url: String,
}

pub fn dialect(keys: &Keys) -> Result<Dialect> {
    Ok(match keys.text("server") {
        _ if keys.get("url").is_some() => Address::parse(keys.text("url"))?.dialect,
        "postgres" => Dialect::Postgres,
        "mariadb" | "mysql" => Dialect::Mysql,
        _ => Dialect::Sqlite,
    })
}

pub fn install(keys: &Keys) -> Result<Option<Install>> {
    let is_private = keys.get("url").is_none() && dialect(keys)? != Dialect::Sqlite;
    is_private.then(|| Install::find(keys.text("server"), keys.text("basedir"))).transpose()
}

pub fn connect(address: &Address, greeting: &[String]) -> Result<Box<dyn Connection>> {
    let mut connection = address.connect()?;
    greeting.iter().try_for_each(|sql| connection.query(sql).map(drop))?;
    Ok(connection)
}

/// A name that no other run has, from the scratch directory that stands for the schema.
pub fn schema_for(template: &Path) -> String {
    let parts = template.iter().rev().take(2).flat_map(|part| part.to_str()?.rsplit('-').next());
    format!("abperf_{}", parts.collect::<Vec<_>>().join("_"))
}

pub fn drop_schema(connection: &mut dyn Connection, dialect: Dialect, schema: &str) -> Result<()> {
    let cascade = if dialect == Dialect::Postgres { " CASCADE" } else { "" };
    connection.query(&format!("DROP SCHEMA IF EXISTS {schema}{cascade}")).map(drop)
}

/// The regular files under `dir`.
fn files(dir: &Path) -> Vec<PathBuf> {
    let each = facts::entries(dir).into_iter().filter_map(|(_, path)| Some((path.symlink_metadata().ok()?, path)));
    each.flat_map(
        |(entry, path)| {
            if entry.is_dir() { files(&path) } else { entry.is_file().then_some(path).into_iter().collect() }
        },
    )
    .collect()
}

impl Instance {
    /// Starts a trial's database in `dir` on a copy of `template`, or makes the template itself if they are one.
    pub fn start(
        keys: &Keys,
        dir: &Path,
        template: &Path,
        environment: &[(String, String)],
        listen: Option<IpAddr>,
        progress: &mut dyn FnMut(),
    ) -> Result<Self> {
        let (table, is_new) = (Table { keys, dialect: dialect(keys)? }, dir == template);
        let (mut options, mut url) = (variables::options(&table, is_new), keys.text("url").to_owned());
        let (mut server, mut schema, mut greeting) = (None, None, Vec::new());
        let address = if let Some(install) = install(keys)? {
            let preloaded =
                environment.iter().filter(|(name, _)| name == "LD_PRELOAD").flat_map(|(_, list)| list.split(':'));
            let folders =
                preloaded.filter_map(|library| Path::new(library).parent().filter(|parent| parent.is_absolute()));
            let prefix = install.base.as_deref().or(install.server.ancestors().nth(2));
            let needed = [template].into_iter().chain(prefix).chain(folders).map(Into::into).collect();
            let launch = Launch::new(dir, needed, environment)?;
            if is_new { install.initialise(&launch, &variables::of_format(keys)) } else { launch.copy_from(template) }?;
            schema = Some("sbtest".into());
            let (network, more) =
                listen.map(|address| Network::prepare(address, table.dialect, &launch)).transpose()?.unzip();
            options.extend(more.into_iter().flatten());
            let address = server.insert(Server::start(&install, &launch, &options, progress)?).address.clone();
            if let Some(network) = network {
                url = network.admit(address.connect()?.as_mut())?;
            }
            address
        } else if keys.get("url").is_some() {
            schema = Some(schema_for(template));
            Address::parse(keys.text("url"))?
        } else {
            if !is_new {
                // A copy by the kernel could share blocks with the template.
                let (mut from, mut to) = (File::open(template.join(FILE))?, File::create_new(dir.join(FILE))?);
                let mut buffer = vec![0; 1 << 20];
                while let read @ 1.. = from.read(&mut buffer)? {
                    to.write_all(&buffer[..read]).context("cannot copy the data")?;
                    progress();
                }
            }
            greeting.extend(options.iter().map(|(name, value)| format!("PRAGMA {name} = '{value}'")));
            Address::local(Dialect::Sqlite, dir.join(FILE))
        };
        greeting.extend(schema.iter().map(|schema| match table.dialect {
            Dialect::Postgres => format!("SET search_path = {schema}"),
            _ => format!("USE {schema}"),
        }));
        Ok(Self { keys: keys.clone(), dir: dir.into(), server, address, schema, greeting, url })
    }

    pub fn table(&self) -> Table<'_> {
        Table { keys: &self.keys, dialect: self.address.dialect }
    }

    pub fn is_shared(&self) -> bool {
        self.keys.get("url").is_some()
    }

    pub fn connect(&self) -> Result<Box<dyn Connection>> {
        connect(&self.address, &self.greeting)
    }

    /// Leaves the schema there and empty.
    pub fn clear(&self) -> Result<()> {
        let Some(schema) = &self.schema else { return Ok(()) };
        let mut connection = self.address.connect()?;
        drop_schema(connection.as_mut(), self.address.dialect, schema)?;
        connection.query(&format!("CREATE SCHEMA {schema}")).map(drop).context("cannot make a schema of its own")
    }

    pub fn load(&self, progress: &mut dyn FnMut()) -> Result<()> {
        let mut connection = self.connect()?;
        self.table().load(connection.as_mut(), &mut |_| progress()).context("cannot load the table")?;
        self.table().finish(connection.as_mut())?;
        if self.is_shared() { Ok(()) } else { self.table().checkpoint(connection.as_mut()) }
    }

    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        match &self.server {
            Some(server) => server.explain(error),
            None => error,
        }
    }

    pub fn drop_page_cache(&self) -> Result<()> {
        nix::unistd::syncfs(File::open(&self.dir)?)?;
        // Closing any descriptor of SQLite's file drops this process's locks, of which idle connections need none.
        let is_locked = |path: &PathBuf| path.to_string_lossy().ends_with("-shm");
        for file in files(&self.dir).iter().filter(|path| !is_locked(path)).filter_map(|path| File::open(path).ok()) {
            posix_fadvise(&file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED)?;
        }
        Ok(())
    }

    /// The bytes that the table and its indexes take, without logs.
    pub fn space(&self, connection: &mut dyn Connection) -> Result<Option<f64>> {
        if self.address.dialect == Dialect::Postgres {
            return Ok(connection
                .value("SELECT pg_total_relation_size('sbtest1')")?
                .and_then(|bytes| bytes.parse().ok()));
        }
        let is_table = |path: &&PathBuf| {
            path.extension().is_some_and(|end| end == "sst")
                || path.ends_with(FILE)
                || path.file_stem().is_some_and(|stem| stem == "sbtest1")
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

//! A server's installed programs, and the command lines that they take.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;

use super::DataDirectory;
use crate::database::Dialect;
use crate::facts;
use crate::journal::shell;
use crate::server::ServerProgram;
use crate::units::parse_size;

const INITIALISE_TIMEOUT: Duration = Duration::from_secs(600);
/// Where an installation, or a build tree, keeps its programs.
const FOLDERS: &[&str] = &["bin", "sbin", "libexec", "scripts", "sql"];
/// The variables of PostgreSQL that only initdb sets. The server shows them, and refuses to start if it is given one.
const OF_INITDB: &[&str] = &["data_checksums", "wal_segment_size", "server_encoding"];
const GRAVE_MARKS: &[&str] = &["[ERROR]", "FATAL", "PANIC"];

#[derive(Clone, Copy, PartialEq)]
enum Product {
    Mariadb,
    Mysql,
    Postgres,
}

pub struct Install {
    product: Product,
    pub server: PathBuf,
    initialiser: PathBuf,
    base: Option<PathBuf>,
}

/// Finds the newest PostgreSQL where distributions keep each version, which is off the PATH.
fn newest_postgres() -> Option<PathBuf> {
    let versions = facts::entries("/usr/lib/postgresql").into_iter().chain(facts::entries("/usr"));
    let numbered =
        versions.filter_map(|(name, path)| Some((name.trim_start_matches("pgsql-").parse::<u32>().ok()?, path)));
    numbered
        .map(|(version, path)| (version, path.join("bin/postgres")))
        .filter(|(_, path)| path.is_file())
        .max()
        .map(|(_, path)| path)
}

impl Install {
    /// Finds the server called `name` under `basedir`, or on the system if `basedir` is empty.
    pub fn find(name: &str, basedir: &str) -> Result<Self> {
        let base = (!basedir.is_empty()).then(|| Path::new(basedir).canonicalize()).transpose();
        let base = base.with_context(|| format!("cannot use basedir={basedir}"))?;
        let find = |names: &[&str]| {
            let within = |base: &PathBuf, name: &str| {
                FOLDERS.iter().map(|folder| base.join(folder).join(name)).find(|path| path.is_file())
            };
            let found = names
                .iter()
                .find_map(|name| base.as_ref().map_or_else(|| facts::find_program(name), |base| within(base, name)));
            let found = found.or_else(|| newest_postgres().filter(|_| base.is_none() && names == ["postgres"]));
            found.and_then(|path| path.canonicalize().ok()).with_context(|| match &base {
                Some(base) => format!("server={name}: there is no {} under {}", names[0], base.display()),
                None => {
                    format!("server={name}: {} is not installed; install it, or name a build with basedir", names[0])
                }
            })
        };
        let (product, server) = match name {
            "mariadb" => (Product::Mariadb, find(&["mariadbd", "mysqld"])?),
            "mysql" => (Product::Mysql, find(&["mysqld"])?),
            _ => (Product::Postgres, find(&["postgres"])?),
        };
        let is_disguised = product == Product::Mysql && server.with_file_name("mariadbd").exists();
        ensure!(
            !is_disguised,
            "server=mysql: {} is MariaDB; say server=mariadb, or name MySQL with basedir",
            server.display()
        );
        let initialiser = match product {
            Product::Mariadb => find(&["mariadb-install-db", "mysql_install_db"])?,
            Product::Mysql => server.clone(),
            Product::Postgres => server.with_file_name("initdb"),
        };
        Ok(Self { product, server, initialiser, base })
    }

    /// The directory that the server is installed under.
    pub fn prefix(&self) -> Option<&Path> {
        self.base.as_deref().or(self.server.ancestors().nth(2))
    }

    /// The files needed to make and run a server on a machine that has nothing.
    pub fn files(&self) -> Vec<PathBuf> {
        let prefix = self.prefix().unwrap_or("/".as_ref());
        let within = |parts: &[&str]| Vec::from_iter(parts.iter().map(|part| prefix.join(part)));
        let mut files = vec![self.server.clone(), self.initialiser.clone()];
        files.extend(["cp", "locale"].into_iter().filter_map(facts::find_program));
        if self.product == Product::Postgres {
            // The compiler for queries would bring all of LLVM, and the server does without it.
            let modules = within(&["lib", "lib/postgresql", "lib64/pgsql"])
                .into_iter()
                .filter(|dir| dir.join("plpgsql.so").exists())
                .flat_map(facts::entries);
            files.extend(
                modules
                    .filter(|(name, _)| ["plpgsql.so", "dict_snowball.so"].contains(&name.as_str()))
                    .map(|(_, path)| path),
            );
            let shared = within(&["share", "share/postgresql", "share/pgsql"])
                .into_iter()
                .chain([Path::new("/usr/share/postgresql").join(prefix.file_name().unwrap_or_default())]);
            files.extend(
                shared.filter(|dir| dir.join("postgres.bki").exists()).chain(["/usr/share/zoneinfo/UTC".into()]),
            );
        } else {
            files.extend(within(&[
                "share/mysql",
                "share/mariadb",
                "bin/my_print_defaults",
                "bin/resolveip",
                "lib/plugin",
            ]));
            files.extend(within(&["lib/mysql/plugin", "lib64/mysql/plugin", "lib64/mariadb/plugin"]));
            files.extend(self.base.iter().flat_map(|base| [base.join("share/english"), base.join("share/charsets")]));
            let scripts = self.base.iter().flat_map(|base| facts::entries(base.join("share")));
            files.extend(scripts.filter(|(name, _)| name.ends_with(".sql")).map(|(_, path)| path));
        }
        files
    }

    pub fn dialect(&self) -> Dialect {
        if self.product == Product::Postgres { Dialect::Postgres } else { Dialect::Mysql }
    }

    pub(super) fn socket(&self, options: &[(String, String)]) -> String {
        let port = options.iter().find(|(name, _)| name == "port").map_or("5432", |(_, port)| port);
        if self.product == Product::Postgres { format!(".s.PGSQL.{port}") } else { "socket".into() }
    }

    fn common(&self, data: &Path) -> Vec<String> {
        let base = self.base.iter().map(|base| format!("--basedir={}", base.display()));
        // As it starts, a server deletes what look like its own temporary files, which in /tmp are another server's.
        let dirs = ["datadir", "tmpdir"].map(|name| format!("--{name}={}", data.display()));
        ["--no-defaults".into()].into_iter().chain(dirs).chain(base).collect()
    }

    /// The flags that stand for those of PostgreSQL's variables that are fixed when its data directory is made.
    fn initdb_flags(&self, data: &DataDirectory, options: &[(String, String)]) -> Result<Vec<String>> {
        let mut flags = Vec::new();
        for (name, value) in options {
            match name.as_str() {
                "data_checksums" if ["on", "1", "true", "yes"].contains(&value.to_lowercase().as_str()) => {
                    flags.push("--data-checksums".into());
                }
                // Checksums are on by default from version 18, which is the first to have a flag against them.
                "data_checksums" => {
                    let mut initdb = data.launcher.command(&self.initialiser);
                    let help = shell::run("initdb", initdb.arg("--help"), INITIALISE_TIMEOUT)?;
                    if help.contains("--no-data-checksums") {
                        flags.push("--no-data-checksums".into());
                    }
                }
                "wal_segment_size" => flags.push(format!("--wal-segsize={}", parse_size(value)? >> 20)),
                "server_encoding" => flags.push(format!("--encoding={value}")),
                _ => {}
            }
        }
        Ok(flags)
    }

    /// Makes an empty data directory. `options` are those that decide its format.
    pub fn initialise(&self, data: &DataDirectory, options: &[(String, String)]) -> Result<()> {
        let mut command = data.launcher.command(&self.initialiser);
        let is_early = |(name, _): &&(String, String)| !name.contains("rocksdb") && !name.contains("plugin");
        let flags = options.iter().filter(is_early).map(flag);
        match self.product {
            Product::Mariadb => command.args(self.common(&data.path)).args(flags).args([
                "--auth-root-authentication-method=normal",
                "--skip-test-db",
                "--skip-name-resolve",
                // Otherwise the installer would look the machine's name up, which fails without a network.
                "--force",
                "--innodb-flush-log-at-trx-commit=0",
                "--debug-no-sync",
            ]),
            Product::Mysql => command.args(self.common(&data.path)).args(flags).arg("--initialize-insecure"),
            Product::Postgres => command
                .arg("--pgdata")
                .arg(&data.path)
                .args(["--username=abperf", "--auth=trust", "--no-sync", "--locale=C", "--encoding=UTF8"])
                .args(self.initdb_flags(data, options)?),
        };
        shell::run(&self.initialiser.display().to_string(), &mut command, INITIALISE_TIMEOUT).map(drop)
    }

    pub(super) fn program(&self, data: &Path, options: &[(String, String)]) -> ServerProgram {
        ServerProgram {
            path: self.server.clone(),
            arguments: self.arguments(data, options),
            // After SIGTERM, PostgreSQL would wait for its clients to leave.
            stop_signal: if self.product == Product::Postgres { Signal::SIGINT } else { Signal::SIGTERM },
            grave_marks: GRAVE_MARKS,
        }
    }

    /// A server works in its data directory, so relative paths are inside that.
    fn arguments(&self, data: &Path, options: &[(String, String)]) -> Vec<String> {
        if self.product == Product::Postgres {
            // Shared memory in /dev/shm would outlive a kill.
            let own =
                ["listen_addresses=", "port=5432", "unix_socket_directories=.", "dynamic_shared_memory_type=mmap"]
                    .map(String::from);
            let settable = options.iter().filter(|(name, _)| !OF_INITDB.contains(&name.as_str()));
            let all = own.into_iter().chain(settable.map(|(name, value)| format!("{name}={value}")));
            return ["-D".into(), data.display().to_string()]
                .into_iter()
                .chain(all.flat_map(|option| ["-c".into(), option]))
                .collect();
        }
        let mut arguments = self.common(data);
        arguments.extend(["--skip-networking", "--socket=socket", "--pid-file=server.pid"].map(String::from));
        if self.product == Product::Mysql {
            arguments.push("--loose-mysqlx=OFF".into());
        }
        arguments.extend(options.iter().map(flag));
        arguments
    }
}

fn flag((name, value): &(String, String)) -> String {
    match value.as_str() {
        "" => format!("--{name}"),
        "''" => format!("--{name}="),
        _ => format!("--{name}={value}"),
    }
}

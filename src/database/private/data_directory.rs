//! The directory that holds a private server's data, and in which its programs run.

use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use super::redo_log;
use crate::journal::shell;
use crate::server::ServerLauncher;

const NAME: &str = "data";
const COPY_TIMEOUT: Duration = Duration::from_secs(24 * 3600);
/// The user's variables that start with these are meant for other servers.
const CLEARED_VARIABLES: &[&str] = &["PG", "MYSQL_", "MARIADB_", "TMPDIR"];

pub struct DataDirectory {
    pub(super) path: PathBuf,
    pub(super) launcher: ServerLauncher,
}

fn is_scratch(dir: &Path) -> bool {
    dir.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"abperf-scratch-"))
}

impl DataDirectory {
    /// Makes an empty data directory in `parent`, which is one of abperf's scratch directories or inside one.
    /// The server will get `environment`, and be able to reach the directories in `also_needed`.
    pub fn create(parent: &Path, also_needed: Vec<PathBuf>, environment: &[(String, String)]) -> Result<Self> {
        let path = parent.join(NAME);
        DirBuilder::new().mode(0o700).create(&path)?;
        let mut launcher = ServerLauncher::new(&path, environment, CLEARED_VARIABLES);
        // The database servers refuse to run as root.
        if nix::unistd::geteuid().is_root() {
            launcher.drop_root([vec![parent.to_owned()], also_needed].concat())?;
            for own in [parent].into_iter().chain(parent.parent().filter(|dir| is_scratch(dir))) {
                fs::set_permissions(own, Permissions::from_mode(0o711))?;
            }
        }
        Ok(Self { path, launcher })
    }

    /// The size of MariaDB's redo log in the data directory that is in `parent`.
    pub fn redo_log_size(parent: &Path) -> Option<u64> {
        parent.join(NAME).join(redo_log::NAME).metadata().ok().map(|log| log.len())
    }

    /// Copies the data directory that is in `parent`. Blocks that were shared or sparse would slow the first writes, so
    /// the blank part of MariaDB's redo log is left out only if the server will not write there.
    pub fn copy_from(&self, parent: &Path, writes_redo_log: bool) -> Result<()> {
        let entries = fs::read_dir(parent.join(NAME))?.map(|entry| Ok(entry?.path()));
        let mut whole = entries.collect::<Result<Vec<_>>>()?;
        let idle: Vec<_> = whole.extract_if(.., |path| !writes_redo_log && path.ends_with(redo_log::NAME)).collect();
        self.copy(&whole, "--sparse=never")?;
        if idle.is_empty() { Ok(()) } else { self.copy(&idle, "--sparse=always") }
    }

    fn copy(&self, sources: &[PathBuf], sparseness: &str) -> Result<()> {
        let mut command = self.launcher.command("cp".as_ref());
        command.args(["-R", "--reflink=never", sparseness]).args(sources).arg(&self.path);
        shell::run("the copy of the data", &mut command, COPY_TIMEOUT).map(drop)
    }

    /// Writes the first `reach` bytes of a redo log that the running server has just made.
    pub fn write_new_redo_log(&self, reach: u64, progress: &mut dyn FnMut()) -> Result<()> {
        redo_log::write_ahead(&self.path.join(redo_log::NAME), reach, progress).context("cannot write the new redo log")
    }
}

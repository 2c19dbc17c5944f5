//! The directory that holds a private server's data, and in which its programs run.

use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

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

    /// Copies the data directory that is in `parent`. Blocks that were shared or sparse would slow the first writes.
    pub fn copy_from(&self, parent: &Path) -> Result<()> {
        let mut command = self.launcher.command("cp".as_ref());
        command.args(["-R", "--reflink=never", "--sparse=never"]).arg(parent.join(NAME).join(".")).arg(&self.path);
        shell::run("the copy of the data", &mut command, COPY_TIMEOUT).map(drop)
    }
}

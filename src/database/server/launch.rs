//! Starts a server's programs, as `nobody` when abperf is root.
#![allow(unsafe_code)]

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::Signal;
use nix::unistd::{self, User};

use crate::journal::shell;

const COPY_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

pub struct Launch {
    /// Holds the data directory and the log.
    pub dir: PathBuf,
    /// For the server alone.
    pub environment: Vec<(String, String)>,
    /// The directories that it must be able to reach.
    needed: Vec<PathBuf>,
    user: Option<User>,
}

/// The highest directory above `path` that other users cannot pass through.
fn barrier(path: &Path) -> Option<&Path> {
    path.ancestors().skip(1).filter(|dir| dir.metadata().is_ok_and(|dir| dir.mode() & 0o001 == 0)).last()
}

/// A build or a scratch directory is often under a home that `nobody` cannot enter. In a mount namespace
/// of the server's own, such a home is replaced by one that holds only the needed paths.
fn reveal(needed: &[PathBuf]) -> io::Result<()> {
    let hidden: Vec<(&Path, &Path)> = needed.iter().filter_map(|path| Some((barrier(path)?, path.as_path()))).collect();
    if hidden.is_empty() {
        return Ok(());
    }
    unshare(CloneFlags::CLONE_NEWNS)?;
    mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_SLAVE, None::<&str>)?;
    let handles = hidden.iter().map(|(_, path)| File::open(path)).collect::<io::Result<Vec<_>>>()?;
    let mask = nix::sys::stat::umask(nix::sys::stat::Mode::empty());
    for ((top, path), handle) in hidden.iter().zip(handles) {
        if barrier(path) == Some(top) {
            mount(Some("abperf"), *top, Some("tmpfs"), MsFlags::empty(), Some("mode=755"))?;
        }
        DirBuilder::new().recursive(true).mode(0o755).create(path)?;
        let source = format!("/proc/self/fd/{}", handle.as_raw_fd());
        mount(Some(source.as_str()), *path, None::<&str>, MsFlags::MS_BIND | MsFlags::MS_REC, None::<&str>)?;
    }
    nix::sys::stat::umask(mask);
    Ok(())
}

impl Launch {
    /// Makes an empty data directory in `dir`, which is one of abperf's scratch directories or inside one.
    pub fn new(dir: &Path, also_needed: Vec<PathBuf>, environment: &[(String, String)]) -> Result<Self> {
        let nobody =
            || User::from_name("nobody")?.context("the server cannot run as root, and there is no user `nobody`");
        let user = unistd::geteuid().is_root().then(nobody).transpose()?;
        let needed = [dir.to_owned()].into_iter().chain(also_needed).collect();
        let launch = Self { dir: dir.into(), environment: environment.into(), needed, user };
        DirBuilder::new().mode(0o700).create(launch.data())?;
        if let Some(user) = &launch.user {
            unistd::chown(&launch.data(), Some(user.uid), Some(user.gid))?;
            let is_scratch = |dir: &&Path| {
                dir.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"abperf-scratch-"))
            };
            for own in [dir].into_iter().chain(dir.parent().filter(is_scratch)) {
                fs::set_permissions(own, Permissions::from_mode(0o711))?;
            }
        }
        Ok(launch)
    }

    pub fn data(&self) -> PathBuf {
        self.dir.join("data")
    }

    pub(super) fn command(&self, program: &Path) -> Result<Command> {
        let (mut command, user, data) = (Command::new(program), self.user.clone(), self.data());
        let needed = self.needed.clone();
        // The user's own client settings are for other servers.
        let is_for_clients = |name: &std::ffi::OsString| {
            ["PG", "MYSQL_", "MARIADB_", "TMPDIR"]
                .iter()
                .any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()))
        };
        for name in std::env::vars_os().map(|(name, _)| name).filter(is_for_clients) {
            command.env_remove(name);
        }
        let enter = move || {
            if let Some(user) = &user {
                reveal(&needed)?;
                unistd::setgroups(&[])?;
                unistd::setgid(user.gid)?;
                unistd::setuid(user.uid)?;
            }
            std::env::set_current_dir(&data)?;
            // A change of user clears this, so it comes last.
            Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?)
        };
        // SAFETY: the hook allocates, which the C library makes safe after a fork. Until its phases begin, a
        // trial process's other threads only write to pipes.
        unsafe { command.stdin(Stdio::null()).pre_exec(enter) };
        Ok(command)
    }

    /// Fills the data directory from another. Blocks that were shared or sparse would slow the first writes.
    pub fn copy_from(&self, other: &Path) -> Result<()> {
        let mut command = self.command("cp".as_ref())?;
        command.args(["-R", "--reflink=never", "--sparse=never"]).arg(other.join("data/.")).arg(self.data());
        shell::run("the copy of the data", &mut command, COPY_TIMEOUT).map(drop)
    }
}

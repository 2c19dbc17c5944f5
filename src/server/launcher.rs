//! Makes the commands for a server and its tools, to run as the present user or as `nobody`.
#![allow(unsafe_code)]

use std::fs::{DirBuilder, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::Signal;
use nix::unistd::{self, User};

pub struct ServerLauncher {
    /// The working directory of every program.
    dir: PathBuf,
    /// Variables that the server gets, and its tools do not.
    environment: Vec<(String, String)>,
    /// No program inherits a variable whose name starts with one of these.
    cleared_prefixes: &'static [&'static str],
    /// The user to run as, if not the present one.
    user: Option<User>,
    /// The directories that `user` must be able to reach.
    needed: Vec<PathBuf>,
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

/// The directories of the libraries that `environment` preloads.
fn preload_dirs(environment: &[(String, String)]) -> impl Iterator<Item = PathBuf> {
    let libraries = environment.iter().filter(|(name, _)| name == "LD_PRELOAD").flat_map(|(_, list)| list.split(':'));
    libraries.filter_map(|library| Path::new(library).parent()).filter(|dir| dir.is_absolute()).map(Into::into)
}

impl ServerLauncher {
    pub fn new(dir: &Path, environment: &[(String, String)], cleared_prefixes: &'static [&'static str]) -> Self {
        Self { dir: dir.into(), environment: environment.into(), cleared_prefixes, user: None, needed: Vec::new() }
    }

    /// Makes the programs run as `nobody`, for a server that refuses to run as root. Only root can do this.
    ///
    /// That user is given the working directory, and can reach the directories in `needed` and those of preloaded
    /// libraries wherever they are. One of `needed` must be the working directory or hold it.
    pub fn drop_root(&mut self, needed: Vec<PathBuf>) -> Result<()> {
        let user =
            User::from_name("nobody")?.context("the server cannot run as root, and there is no user `nobody`")?;
        unistd::chown(&self.dir, Some(user.uid), Some(user.gid))?;
        self.user = Some(user);
        self.needed = needed;
        self.needed.extend(preload_dirs(&self.environment));
        Ok(())
    }

    /// A command for one of the server's tools. The kernel kills the tool when the thread that started it ends.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os() {
            if self.cleared_prefixes.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes())) {
                command.env_remove(name);
            }
        }
        let dir = self.dir.clone();
        let user = self.user.clone();
        let needed = self.needed.clone();
        let enter = move || {
            if let Some(user) = &user {
                reveal(&needed)?;
                unistd::setgroups(&[])?;
                unistd::setgid(user.gid)?;
                unistd::setuid(user.uid)?;
            }
            std::env::set_current_dir(&dir)?;
            // A change of user clears the signal for a parent's death, so that is set last.
            Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?)
        };
        // SAFETY: the hook allocates, which the C library makes safe after a fork. Until its phases begin, a
        // trial process's other threads only write to pipes.
        unsafe { command.stdin(Stdio::null()).pre_exec(enter) };
        command
    }

    pub(super) fn server_command(&self, program: &Path) -> Command {
        let mut command = self.command(program);
        command.envs(self.environment.iter().cloned());
        command
    }
}

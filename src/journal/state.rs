//! The private directory that holds a user's journals, and the plans that the user started.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::libc::{O_DIRECTORY, O_NOFOLLOW};
use nix::unistd::geteuid;

const VARIABLE: &str = "ABPERF_STATE_DIR";

/// The directory, locked against other runs while this lives.
pub struct State {
    path: PathBuf,
    _lock: File,
}

impl State {
    pub fn lock() -> Result<Self> {
        // Not under the home directory, which a cluster's machines share.
        let path = match std::env::var_os(VARIABLE).filter(|path| !path.is_empty()) {
            Some(path) => std::path::absolute(path)?,
            None if geteuid().is_root() => "/var/lib/abperf".into(),
            None => format!("/var/tmp/abperf-{}", geteuid()).into(),
        };
        let lock = open(&path).with_context(|| {
            format!("cannot keep the journal in {} (set {VARIABLE} to a private directory)", path.display())
        })?;
        Ok(Self { path, _lock: lock })
    }

    /// Leaves nothing behind on a machine that abperf only visited.
    pub fn remove_if_empty() {
        let _ = Self::lock().map(|state| std::fs::remove_dir(state.path()));
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

fn open(path: &Path) -> Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    let directory = File::options().read(true).custom_flags(O_DIRECTORY | O_NOFOLLOW).open(path)?;
    // Whoever can write a journal can have its owner delete anything.
    let metadata = directory.metadata()?;
    ensure!(metadata.uid() == geteuid().as_raw(), "it belongs to another user");
    ensure!(metadata.mode() & 0o022 == 0, "other users can write to it");
    for parent in path.canonicalize()?.ancestors().skip(1) {
        let metadata = parent.metadata()?;
        let trusted = metadata.uid() == 0 || metadata.uid() == geteuid().as_raw();
        let replaceable = metadata.mode() & 0o002 != 0 && metadata.mode() & 0o1000 == 0;
        ensure!(trusted && !replaceable, "other users can replace it, through {}", parent.display());
    }
    directory.lock()?;
    // Whoever held the lock may have removed it.
    if directory.metadata()?.nlink() == 0 { open(path) } else { Ok(directory) }
}

//! The private directory that holds a user's journals, and the plans that the user started.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::libc::{O_DIRECTORY, O_NOFOLLOW};
use nix::unistd::geteuid;

const VARIABLE: &str = "ABPERF_STATE_DIR";
/// This file marks a state directory that was made only for a run over ssh, called a visit. Several visits may overlap,
/// and the last one removes the directory.
const VISIT: &str = "made-for-a-visit";

/// The user's state directory, locked against other runs while this value lives.
pub struct StateDirectory {
    path: PathBuf,
    _lock: File,
}

impl StateDirectory {
    pub fn lock() -> Result<Self> {
        let path = location()?;
        let lock = open(&path).with_context(|| {
            format!("cannot keep the journal in {} (set {VARIABLE} to a private directory)", path.display())
        })?;
        Ok(Self { path, _lock: lock })
    }

    /// Marks the directory as temporary, unless it already exists. On a remote host this must be called before anything
    /// else uses the directory.
    pub fn begin_visit() -> Result<()> {
        if !location()?.exists() {
            File::create(Self::lock()?.path.join(VISIT))?;
        }
        Ok(())
    }

    /// Removes the directory if it was made for a visit and nothing else is in it.
    pub fn end_visit() -> Result<()> {
        let state = Self::lock()?;
        if fs::read_dir(&state.path)?.count() == 1 && fs::remove_file(state.path.join(VISIT)).is_ok() {
            fs::remove_dir(&state.path)?;
        }
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

/// The state directory is not under the home directory, because a cluster's machines share that.
fn location() -> Result<PathBuf> {
    Ok(match std::env::var_os(VARIABLE).filter(|path| !path.is_empty()) {
        Some(path) => std::path::absolute(path)?,
        None if geteuid().is_root() => "/var/lib/abperf".into(),
        None => format!("/var/tmp/abperf-{}", geteuid()).into(),
    })
}

/// Whether a file has a name that abperf gives: a prefix, so many hexadecimal digits, and an extension.
/// The user may have chosen a directory that holds other files too.
pub fn is_own(path: &Path, prefix: &str, digits: usize, extension: &str) -> bool {
    let id = path.file_stem().and_then(|stem| stem.to_str()?.strip_prefix(prefix));
    id.is_some_and(|id| id.len() == digits && id.bytes().all(|byte| byte.is_ascii_hexdigit()))
        && path.extension().is_some_and(|own| own == extension)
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
    // The previous holder of the lock may have removed the directory.
    if directory.metadata()?.nlink() == 0 { open(path) } else { Ok(directory) }
}

//! One file that a job names: where it is, and whether it exists.

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail};

#[derive(Clone, Debug, PartialEq)]
pub struct TargetFile {
    /// The directory that the file is in, without links. `None` stands for `dir`.
    pub parent: Option<PathBuf>,
    /// The rest of the file's path.
    pub name: PathBuf,
    /// The file's whole path, if the file exists.
    pub existing: Option<PathBuf>,
}

impl TargetFile {
    /// A bare name is in `dir`, which is `None` for a new filesystem. Other paths start from the current directory.
    pub fn at(path: &Path, dir: Option<&Path>) -> Result<Self> {
        let path: PathBuf = path.components().filter(|part| *part != Component::CurDir).collect();
        let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
        let name = path.file_name().context("its filename is empty")?;
        let target = Self::within(parent.map(resolve).transpose()?, name.into(), dir)?;
        // If fio writes a link's file anew, that must happen on the file's own disk.
        let real = target.existing.as_ref().filter(|path| path.is_symlink() && path.is_file());
        let real = real.map(|path| resolve(path)).transpose()?;
        Ok(match real.as_ref().and_then(|real| real.parent().zip(real.file_name())) {
            Some((parent, name)) if is_plain(name.as_ref()) => {
                Self { parent: Some(parent.into()), name: name.into(), ..target }
            }
            _ => target,
        })
    }

    pub fn within(parent: Option<PathBuf>, name: PathBuf, dir: Option<&Path>) -> Result<Self> {
        let whole = parent.as_deref().or(dir).map(|parent| parent.join(&name));
        let existing = whole.filter(|whole| whole.symlink_metadata().is_ok()).map(std::path::absolute).transpose()?;
        if let Some(parent) = parent.as_ref().filter(|parent| existing.is_none() && holds_devices(parent)) {
            bail!("there is no device {}; for a scratch file, set fio.filename=NAME", parent.join(name).display());
        }
        Ok(Self { parent, name, existing })
    }

    /// The target's path, if it is a regular file that exists.
    pub fn file(&self) -> Option<&Path> {
        self.existing.as_deref().filter(|path| path.is_file())
    }
}

/// Whether the directory is in /dev itself, and not on a filesystem that is mounted below it.
fn holds_devices(directory: &Path) -> bool {
    directory.starts_with("/dev") && !["/dev/shm", "/dev/hugepages"].iter().any(|own| directory.starts_with(own))
}

/// Whether a job file can hold this path. fio cuts a line at `;` or `#`, and replaces words that start with `$`.
pub fn is_plain(path: &Path) -> bool {
    path.to_str().is_some_and(|text| !text.contains([';', '#', '$', '\\']) && !text.contains(char::is_control))
}

pub fn resolve(path: &Path) -> Result<PathBuf> {
    path.canonicalize().with_context(|| format!("cannot use {}", path.display()))
}

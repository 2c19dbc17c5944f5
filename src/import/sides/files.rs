//! The files of each side, and what the side is called.

use std::path::{Path, PathBuf};

use crate::text::distinct;

/// A side is named after the last component of its path, or after the whole path if another side ends the same way.
pub fn side_name(path: &Path, all: &[PathBuf], taken: &[String]) -> String {
    let last = |path: &Path| {
        if path.is_dir() { path.file_name() } else { path.file_stem() }.map(|name| name.display().to_string())
    };
    let is_unique = all.iter().filter(|other| last(other) == last(path)).count() == 1;
    let name = last(path).filter(|_| is_unique).unwrap_or_else(|| path.display().to_string());
    distinct(name, taken)
}

/// Lists the files under `path` by name, with `run2` before `run10`. This is taken for the order of the runs.
pub fn list(path: &Path, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    if !path.metadata()?.is_dir() {
        files.push(path.to_owned());
        return Ok(());
    }
    let mut entries = path.read_dir()?.collect::<Result<Vec<_>, _>>()?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_cached_key(|entry| {
        let name = entry.file_name();
        let parts = name.as_encoded_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        parts.map(|part| (if part[0].is_ascii_digit() { part.len() } else { 0 }, part.to_vec())).collect::<Vec<_>>()
    });
    for entry in entries {
        // A link to a folder could lead in a circle, and a pipe would never end.
        match entry.file_type()? {
            kind if kind.is_dir() => list(&entry.path(), files)?,
            kind if kind.is_file() || entry.path().is_file() => files.push(entry.path()),
            _ => {}
        }
    }
    Ok(())
}

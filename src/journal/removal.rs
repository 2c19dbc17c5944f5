//! Removes a directory of abperf's without reaching into what someone has mounted inside it.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// Removes `top` and all that is in it. A hook or a build may have mounted the user's own files there. Those are left
/// alone, and the result is an error.
pub fn remove_tree(top: &Path) -> io::Result<()> {
    let (Some(parent), Some(name)) = (top.parent(), top.file_name()) else { return fs::remove_dir_all(top) };
    let top = parent.canonicalize()?.join(name);
    let mut mounts = mount_points()?;
    mounts.retain(|point| point.starts_with(&top));
    remove_around(&top, &mounts)?;
    match mounts.first() {
        Some(point) => Err(io::Error::other(format!(
            "something is mounted at {}, and is left alone; unmount it, and run `abperf restore`",
            point.display()
        ))),
        None => Ok(()),
    }
}

fn remove_around(path: &Path, mounts: &[PathBuf]) -> io::Result<()> {
    if mounts.iter().any(|point| point == path) {
        Ok(())
    } else if mounts.iter().any(|point| point.starts_with(path)) {
        fs::read_dir(path)?.try_for_each(|entry| remove_around(&entry?.path(), mounts))
    } else if path.symlink_metadata()?.is_dir() {
        fs::remove_dir_all(path)
    } else {
        fs::remove_file(path)
    }
}

fn mount_points() -> io::Result<Vec<PathBuf>> {
    // Callers take a missing file to mean that the directory is already gone.
    let table = fs::read("/proc/self/mountinfo").map_err(io::Error::other)?;
    let fields = table.split(|byte| *byte == b'\n').filter_map(|line| line.split(|byte| *byte == b' ').nth(4));
    Ok(fields.map(unescape).collect())
}

/// The kernel writes a space, a tab, a line break or a backslash as a backslash and three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|byte| *byte == b'\\');
    let mut bytes = parts.next().unwrap_or_default().to_vec();
    for (digits, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        bytes.push(digits.iter().fold(0, |byte, digit| byte << 3 | digit & 7));
        bytes.extend(rest);
    }
    OsString::from_vec(bytes).into()
}

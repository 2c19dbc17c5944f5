//! Copies the user's working tree as it is, so that it can be built without being touched.

use std::ffi::OsStr;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

/// Runs git in a directory, and returns what it printed.
pub type Git<'a> = &'a dyn Fn(&Path, &[&str]) -> Result<Vec<u8>>;

/// Copies the tracked files and those that git does not ignore, and returns a digest of them all.
pub fn copy(from: &Path, to: &Path, git: Git) -> Result<String> {
    let mut digest = Sha256::new();
    copy_repository(from, to, git, &mut digest)?;
    Ok(digest.finalize()[..20].iter().map(|byte| format!("{byte:02x}")).collect())
}

fn copy_repository(from: &Path, to: &Path, git: Git, digest: &mut Sha256) -> Result<()> {
    let listed = git(from, &["ls-files", "-z", "--cached", "--others", "--exclude-standard"])?;
    // A file with a conflict is listed once for each side.
    let names = std::collections::BTreeSet::from_iter(listed.split(|byte| *byte == 0).filter(|name| !name.is_empty()));
    for name in names {
        let [source, copy] = [from, to].map(|root| root.join(OsStr::from_bytes(name)));
        digest.update([name, b"\0"].concat());
        copy_entry(&source, &copy, git, digest).with_context(|| format!("cannot copy {}", source.display()))?;
    }
    Ok(())
}

fn copy_entry(source: &Path, copy: &Path, git: Git, digest: &mut Sha256) -> Result<()> {
    let found = match source.symlink_metadata() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(()),
        found => found?,
    };
    // A directory that has become a link would lead out of the copy.
    if copy.ancestors().skip(1).any(Path::is_symlink) && source.ancestors().skip(1).any(Path::is_symlink) {
        return Ok(());
    }
    copy.parent().map(fs::create_dir_all).transpose()?;
    if found.is_symlink() {
        let target = fs::read_link(source)?;
        digest.update(target.as_os_str().as_bytes());
        std::os::unix::fs::symlink(target, copy)?;
    } else if found.is_file() {
        // The bytes are written as a checkout writes them, since cloned blocks would read at another speed.
        let bytes = fs::read(source)?;
        digest.update(found.permissions().mode().to_le_bytes());
        digest.update(&bytes);
        fs::write(copy, bytes)?;
        fs::set_permissions(copy, found.permissions())?;
    } else if source.join(".git").exists() {
        copy_repository(source, copy, git, digest)?;
    }
    Ok(())
}

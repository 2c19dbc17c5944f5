//! An initramfs of this machine's files, at the paths that they have here.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::libc::{S_IFCHR, S_IFDIR, S_IFLNK, S_IFREG};

use super::init;
use crate::units::rough_size;
use crate::{facts, remote};

const MOST_LINKS: usize = 40;
const MOST_ENTRIES: usize = 200_000;

enum ArchiveEntry {
    Directory,
    Link(PathBuf),
    /// A file that is read from the same path when the archive is written.
    Copy,
    Given(Vec<u8>),
}

#[derive(Default)]
pub struct Archive {
    entries: BTreeMap<PathBuf, ArchiveEntry>,
    /// The files that have been added and not yet looked into.
    pub fresh: Vec<PathBuf>,
}

impl Archive {
    pub fn give(&mut self, path: impl Into<PathBuf>, bytes: Vec<u8>) {
        let path = path.into();
        self.entries.extend(path.ancestors().skip(1).map(|dir| (dir.into(), ArchiveEntry::Directory)));
        self.entries.insert(path, ArchiveEntry::Given(bytes));
    }

    /// Adds each directory and link on the way to `path`, and returns where it leads.
    pub fn reach(&mut self, path: &Path) -> Option<PathBuf> {
        let mut reached = PathBuf::new();
        let mut rest = std::path::absolute(path).ok()?;
        let mut links = 0;
        loop {
            let mut parts = rest.components();
            let Some(part) = parts.next() else { return Some(reached) };
            let after = parts.as_path().to_owned();
            if part == Component::ParentDir {
                reached.pop();
            } else {
                reached.push(part);
            }
            rest = match fs::read_link(&reached) {
                Ok(target) if links < MOST_LINKS => {
                    self.entries.entry(reached.clone()).or_insert(ArchiveEntry::Link(target.clone()));
                    links += 1;
                    reached.pop();
                    target.join(after)
                }
                Ok(_) => return None,
                Err(_) => {
                    if reached.is_dir() {
                        self.entries.entry(reached.clone()).or_insert(ArchiveEntry::Directory);
                    }
                    after
                }
            };
        }
    }

    /// Adds a file, or a directory with all that is in it. What is not there, or is the kernel's own, is left out.
    pub fn add(&mut self, path: &Path) {
        let is_kernels = |path: &Path| {
            ["/proc", "/sys", "/dev"].iter().any(|top| path.starts_with(top)) && !path.starts_with("/dev/shm")
        };
        let is_wanted = !is_kernels(path)
            && path.canonicalize().is_ok_and(|real| !is_kernels(&real))
            && self.entries.len() <= MOST_ENTRIES;
        let Some(real) = is_wanted.then(|| self.reach(path)).flatten() else { return };
        if real.is_file() && !self.entries.contains_key(&real) && File::open(&real).is_ok() {
            self.entries.insert(real.clone(), ArchiveEntry::Copy);
            self.fresh.push(real);
        } else if real.is_dir() {
            // A link to a directory could lead anywhere, or round in a circle.
            let inside = facts::entries(&real).into_iter().map(|(_, path)| path);
            inside.for_each(
                |path| if path.is_symlink() && path.is_dir() { drop(self.reach(&path)) } else { self.add(&path) },
            );
        }
    }

    pub fn copies(&self) -> impl Iterator<Item = &Path> {
        self.entries.iter().filter(|(_, entry)| matches!(entry, ArchiveEntry::Copy)).map(|(path, _)| path.as_path())
    }

    pub fn write(self, file: &mut File, most_bytes: u64) -> Result<()> {
        ensure!(self.entries.len() <= MOST_ENTRIES, "a guest can be given at most {MOST_ENTRIES} files");
        let mut output = BufWriter::new(file);
        let mut total = 0;
        let mut put = |path: &Path, mode: u32, bytes: &[u8]| {
            let header = cpio::newc::Builder::new(path.to_string_lossy().trim_start_matches('/')).mode(mode).nlink(1);
            let mut entry = header.rdev_major(5).rdev_minor(1).write(&mut output, bytes.len().try_into()?);
            entry.write_all(bytes).and_then(|()| entry.finish())?;
            anyhow::Ok(())
        };
        put("/dev".as_ref(), S_IFDIR | 0o755, &[])?;
        put("/dev/console".as_ref(), S_IFCHR | 0o600, &[])?;
        put(init::ASIDE.as_ref(), S_IFDIR | 0o755, &[])?;
        for (path, entry) in self.entries.into_iter().filter(|(path, _)| path.parent().is_some()) {
            let (mode, bytes) = match entry {
                ArchiveEntry::Directory => (S_IFDIR | 0o755, Vec::new()),
                ArchiveEntry::Link(target) => (S_IFLNK | 0o777, target.as_os_str().as_bytes().into()),
                ArchiveEntry::Given(bytes) => (S_IFREG | 0o755, bytes),
                ArchiveEntry::Copy => {
                    let about = path.metadata()?;
                    let bytes = if about.len() > most_bytes * 8 {
                        Vec::new()
                    } else {
                        fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?
                    };
                    total += if bytes.is_empty() { about.len() } else { 0 };
                    (S_IFREG | about.mode() & 0o755 | 0o444, remote::lean(bytes))
                }
            };
            total += bytes.len() as u64;
            let most = rough_size(most_bytes as f64);
            ensure!(
                total <= most_bytes,
                "with {}, the guest's files pass a third of its memory, {most}; raise memory",
                path.display()
            );
            // The guest mounts its own /dev, so files under /dev are put aside for it to copy in.
            put(
                &path.strip_prefix("/dev").map_or(path.clone(), |rest| Path::new(init::ASIDE).join(rest)),
                mode,
                &bytes,
            )?;
        }
        Ok(cpio::newc::trailer(output)?.flush()?)
    }
}

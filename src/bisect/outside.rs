//! Keeps the two sides of `--against` from running one and the same file from outside their worktrees.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Result, bail};

use crate::plan::{Content, Keys, Point, Value};
use crate::setting::ENV;
use crate::worker;

/// The user's working tree, and the worktrees that stand for it.
pub struct Checkouts {
    pub original: PathBuf,
    pub copies: [PathBuf; 2],
    /// When the builds began.
    pub since: SystemTime,
}

impl Checkouts {
    /// Where a path of the original is within a checkout, if both copies have it.
    fn shared_part(&self, path: &Path) -> Option<PathBuf> {
        let real = path.canonicalize().ok()?;
        let part = real.strip_prefix(&self.original).ok()?;
        self.copies.iter().all(|copy| copy.join(part).exists()).then(|| part.into())
    }

    /// Points each search path that leads into the original, such as `PYTHONPATH`, into a variant's own copy.
    pub fn redirect_paths(&self, keys: &mut Keys, variant: usize) {
        let inherited =
            std::env::vars_os().filter_map(|(name, list)| Some((name.into_string().ok()?, list.into_string().ok()?)));
        let given = Vec::from_iter(keys.family(ENV).map(|(name, list)| (name.to_owned(), list.to_owned())));
        let inherited = Vec::from_iter(inherited.filter(|(name, _)| keys.member(ENV, name).is_none()));
        for (name, list) in inherited.into_iter().chain(given).filter(|(name, _)| name.ends_with("PATH")) {
            let redirect = |dir: &str| match self.shared_part(dir.as_ref()).filter(|_| dir.starts_with('/')) {
                Some(part) => self.copies[variant].join(part).display().to_string(),
                None => dir.to_owned(),
            };
            let redirected = Vec::from_iter(list.split(':').map(redirect)).join(":");
            if redirected != list {
                keys.insert(&ENV.member(&name), Value::Text(redirected));
            }
        }
    }

    /// Refuses a command that names a file of the original, or one that both builds wrote. It runs in `dir`.
    pub fn check(&self, point: &Point, variant: usize, dir: &Path) -> Result<()> {
        let catalogue = worker::catalogue();
        let is_command = |name| catalogue.meaning(&point.workload, name).content == Content::Command;
        let texts = point.keys[variant].texts().filter(|(name, _)| is_command(*name));
        let words = texts.flat_map(|(_, text)| shlex::split(text).unwrap_or_default());
        let names = words
            .flat_map(|word| Vec::from_iter(word.split(['<', '>', '|', ';', '&', '(', ')', '=']).map(str::to_owned)));
        for name in names {
            let Some(file) = dir.join(&name).canonicalize().ok().filter(|file| file.is_file()) else { continue };
            if self.copies.iter().any(|copy| copy.canonicalize().is_ok_and(|copy| file.starts_with(copy))) {
                continue;
            }
            if let Some(part) = self.shared_part(&file) {
                bail!(
                    "{name} is the original {}, so both sides would use the same file; name it by a relative path, or \
                     copy it out of the repository if that is meant",
                    part.display()
                );
            }
            let is_built = nix::unistd::access(&file, nix::unistd::AccessFlags::X_OK).is_ok()
                && file.metadata().and_then(|own| own.modified()).is_ok_and(|written| written >= self.since);
            if is_built {
                bail!(
                    "the builds wrote {name} outside their worktrees, so both sides would run the same program; build into a relative path"
                );
            }
        }
        Ok(())
    }
}

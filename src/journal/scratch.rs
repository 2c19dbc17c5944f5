//! The only directories that abperf writes in.

use std::collections::HashMap;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{Change, Journal, Undo};

pub struct Scratch {
    journal: Journal,
    /// The experiment's one lasting scratch directory inside each `dir`.
    roots: HashMap<PathBuf, ScratchDirectory>,
    made: u64,
}

/// A directory that is removed, with all that is in it, when dropped.
pub struct ScratchDirectory {
    path: PathBuf,
    /// The journal's entry. A directory inside another scratch directory has none, since the outer one's covers it.
    journalled: Option<Undo>,
}

impl Scratch {
    pub fn new(journal: Journal) -> Self {
        Self { journal, roots: HashMap::new(), made: 0 }
    }

    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    /// Makes a new scratch directory in `dir`. This is slow, because its journal entry is synced to disk.
    pub fn standalone(&self, dir: &Path) -> Result<ScratchDirectory> {
        let path = dir.join(format!("abperf-scratch-{:016x}", rand::random::<u64>()));
        let journalled = Some(self.journal.record(Change::Scratch(path.clone().into()))?);
        DirBuilder::new().mode(0o700).create(&path).with_context(|| cannot_make(dir))?;
        Ok(ScratchDirectory { path, journalled })
    }

    /// A new directory inside the lasting scratch directory in `dir`.
    pub fn directory(&mut self, dir: &Path) -> Result<ScratchDirectory> {
        if !self.roots.contains_key(dir) {
            self.roots.insert(dir.to_owned(), self.standalone(dir)?);
        }
        self.made += 1;
        // Names of one length keep path lookups equally long for every trial.
        let path = self.roots[dir].path.join(format!("{:08}", self.made));
        fs::create_dir(&path).with_context(|| cannot_make(dir))?;
        Ok(ScratchDirectory { path, journalled: None })
    }
}

fn cannot_make(dir: &Path) -> String {
    format!("cannot make a scratch directory in {}", dir.display())
}

impl ScratchDirectory {
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for ScratchDirectory {
    fn drop(&mut self) {
        if self.journalled.is_none() {
            // Anything left is removed with the outer scratch directory, and a failure there is reported.
            let _ = super::remove_tree(&self.path);
        }
    }
}

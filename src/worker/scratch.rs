//! The only directories that workloads write in.

use std::collections::HashMap;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result};

use crate::journal::{Change, Journal, Undo};

pub struct Scratch {
    journal: Journal,
    /// Data that has been loaded, for the trials that share it.
    shared: HashMap<String, Rc<Directory>>,
    /// The experiment's one scratch directory inside each `dir`.
    roots: HashMap<PathBuf, (PathBuf, Undo)>,
    made: u64,
}

/// A directory inside a scratch directory, removed when dropped.
pub struct Directory(PathBuf);

impl Scratch {
    pub fn new(journal: Journal) -> Self {
        Self { journal, shared: HashMap::new(), roots: HashMap::new(), made: 0 }
    }

    /// A new, empty directory somewhere under `dir`.
    pub fn directory(&mut self, dir: &Path) -> Result<Rc<Directory>> {
        let context = || format!("cannot make a scratch directory in {}", dir.display());
        if !self.roots.contains_key(dir) {
            let root = dir.join(format!("abperf-scratch-{:016x}", rand::random::<u64>()));
            let undo = self.journal.record(Change::Scratch(root.clone().into()))?;
            DirBuilder::new().mode(0o700).create(&root).with_context(context)?;
            self.roots.insert(dir.to_owned(), (root, undo));
        }
        self.made += 1;
        // Names of one length keep path lookups equally long for every trial.
        let path = self.roots[dir].0.join(format!("{:08}", self.made));
        fs::create_dir(&path).with_context(context)?;
        Ok(Rc::new(Directory(path)))
    }

    pub fn shared(&self, data: &str) -> Option<Rc<Directory>> {
        self.shared.get(data).cloned()
    }

    /// Removes shared data, and says whether there was any.
    pub fn discard(&mut self, data: &str) -> bool {
        self.shared.remove(data).is_some()
    }

    pub fn share(&mut self, data: &str, directory: &Rc<Directory>) {
        self.shared.insert(data.to_owned(), Rc::clone(directory));
    }
}

impl Directory {
    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        // Whatever stays goes with the scratch directory, whose removal is journalled and reported.
        let _ = fs::remove_dir_all(&self.0);
    }
}

//! The layouts of a build, of which each round puts one in place.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::plan::{AcrossFiles, Content, Evidence, Key, Keys, Program, Text};

pub const LAYOUTS: Key<Option<u64>> =
    Key::count("layouts", 5..=100, "How many ways each build is linked").across_files(AcrossFiles::Ignored);
pub const LAYOUT_STORE: Key<Text> =
    Key::path("layout store", Content::Path, "The directory that holds a build's layouts")
        .across_files(AcrossFiles::Ignored)
        .evidence(Evidence::Needless)
        .program(Program::Rebuilt);
/// The name of that directory in a worktree.
pub const STORE_NAME: &str = ".abperf-layouts";
const LIST: &str = "paths";

/// The layout that a point's next round takes, after so many `rounds`.
pub fn of_round(keys: &Keys, rounds: usize) -> usize {
    keys.given_number(LAYOUTS).map_or(0, |count| rounds % count as usize)
}

/// Each layout of each file that a build linked. The files go back to their own paths, since programs find their
/// libraries and their data from those.
pub struct LayoutStore {
    dir: PathBuf,
    paths: Vec<PathBuf>,
}

impl LayoutStore {
    pub fn create(dir: &Path, paths: &[PathBuf]) -> Result<Self> {
        fs::write(dir.join(LIST), Vec::from_iter(paths.iter().map(|path| path.as_os_str().as_bytes())).join(&0))?;
        Ok(Self { dir: dir.into(), paths: paths.into() })
    }

    fn open(dir: &Path) -> Result<Self> {
        let list = fs::read(dir.join(LIST))?;
        Ok(Self {
            dir: dir.into(),
            paths: list.split(|byte| *byte == 0).map(|path| OsStr::from_bytes(path).into()).collect(),
        })
    }

    fn kept(&self, layout: usize, file: usize) -> PathBuf {
        self.dir.join(format!("{layout}-{file}"))
    }

    /// Keeps the files as they are now. One that the build did not make again is the same as in the first layout.
    pub fn keep(&self, layout: usize) -> Result<()> {
        for (file, path) in self.paths.iter().enumerate() {
            if !path.exists() {
                path.parent().map(fs::create_dir_all).transpose()?;
                fs::hard_link(self.kept(0, file), path)?;
            }
            fs::hard_link(path, self.kept(layout, file))?;
        }
        Ok(())
    }

    pub fn differs_from_first(&self, layout: usize) -> bool {
        (0..self.paths.len()).any(|file| fs::read(self.kept(0, file)).ok() != fs::read(self.kept(layout, file)).ok())
    }

    pub fn put_in_place(&self, layout: usize) -> Result<()> {
        for (file, path) in self.paths.iter().enumerate() {
            fs::remove_file(path).and_then(|()| fs::hard_link(self.kept(layout, file), path))?;
        }
        Ok(())
    }
}

/// Puts one of a variant's layouts in place, if it has any.
pub fn apply(keys: &Keys, layout: usize) -> Result<()> {
    let Some(dir) = keys.given_text(LAYOUT_STORE) else { return Ok(()) };
    LayoutStore::open(dir.as_ref()).and_then(|store| store.put_in_place(layout)).context("cannot put a layout in place")
}

//! Links one build in several ways, so that where its code happens to lie is a sample and not a bias.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::io::Read;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use super::linker::{self, LINKER_ROLE};
use crate::facts;
use crate::setting::layout::LayoutStore;
use crate::text::quoted;

const COMPILERS: [&str; 6] = ["cc", "gcc", "clang", "c++", "g++", "clang++"];
const LINKERS: [&str; 4] = ["ld", "ld.bfd", "ld.lld", "ld.mold"];
const UNCHANGED: &str = "--layouts: the build's programs came out the same in two layouts. It must link them in its \
    worktree, through gcc or clang with GNU ld, lld or mold and no script of its own, or with Go and no -ldflags";

pub struct Layouts {
    count: usize,
    seed: u64,
    /// Holds the scripts that stand in for the compilers and the linkers.
    dir: PathBuf,
    go_flags: String,
}

/// The linked programs and libraries under `dir`, each with what changes when it is written again.
fn linked_files(dir: &Path) -> BTreeMap<PathBuf, (u64, i64, i64)> {
    let mut found = BTreeMap::new();
    for (_, path) in facts::entries(dir) {
        let Ok(file) = path.symlink_metadata() else { continue };
        let mut header = [0; 18];
        if file.is_dir() {
            found.extend(linked_files(&path));
        } else if file.is_file() && fs::File::open(&path).and_then(|mut own| own.read_exact(&mut header)).is_ok() {
            // The type is that of a program or of a library, in either order of bytes.
            let is_linked = header.starts_with(b"\x7FELF") && matches!(header[16..], [2 | 3, 0] | [0, 2 | 3]);
            if is_linked && !is_for_cargo(&path) {
                found.insert(path, (file.ino(), file.mtime(), file.mtime_nsec()));
            }
        }
    }
    found
}

/// Whether a file is one that cargo runs while it builds. Linking that again would compile all that depends on it.
fn is_for_cargo(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let is_macro =
        || fs::read(file).is_ok_and(|bytes| memchr::memmem::find(&bytes, b"__rustc_proc_macro_decls").is_some());
    name.replace('_', "-").starts_with("build-script-") || name.ends_with(".so") && is_macro()
}

impl Layouts {
    pub fn new(count: usize, seed: u64, dir: PathBuf) -> Result<Self> {
        let write = |path: PathBuf, line: String| {
            path.parent().map(fs::create_dir_all).transpose()?;
            fs::write(&path, format!("#!/bin/sh\n{line} \"$@\"\n"))?;
            fs::set_permissions(path, fs::Permissions::from_mode(0o755))
        };
        let word = |path: &Path| quoted(&path.display().to_string());
        let linkers = dir.join("linkers");
        let path = quoted(&std::env::var("PATH").unwrap_or_default());
        // rustc names the directory of its own linker with -B, so ours must be named before it.
        for (name, real) in COMPILERS.iter().filter_map(|name| Some((name, facts::find_program(name)?))) {
            write(dir.join(name), format!("PATH={path} exec {} -B{}/", word(&real), word(&linkers)))?;
        }
        for name in LINKERS {
            let abperf = format!("/proc/{}/exe", std::process::id());
            write(linkers.join(name), format!("exec {abperf} {LINKER_ROLE} {}", word(&linkers.join(name))))?;
        }
        let go_flags = Command::new("go").args(["env", "GOFLAGS"]).output().map(|said| said.stdout).unwrap_or_default();
        Ok(Self { count, seed, dir, go_flags: String::from_utf8_lossy(&go_flags).trim().into() })
    }

    fn environment(&self, layout: usize) -> Vec<(&'static str, OsString)> {
        // To Go and to lld, zero means something else than a seed.
        let seed = (self.seed % 1_000_000) * 1000 + layout as u64 + 1;
        let before = |name: &'static str, dir: PathBuf| {
            let others = std::env::var_os(name).unwrap_or_default();
            let others = std::env::split_paths(&others).filter(|other| !other.as_os_str().is_empty());
            (name, std::env::join_paths([dir].into_iter().chain(others)).unwrap_or_default())
        };
        vec![
            before("PATH", self.dir.clone()),
            before("COMPILER_PATH", self.dir.join("linkers")),
            (linker::SEED, seed.to_string().into()),
            ("GOFLAGS", format!("-ldflags=-randlayout={seed} {}", self.go_flags).into()),
        ]
    }

    /// Runs `build` once for each layout, with the variables that it is given. The programs that it made in `tree` are
    /// removed between those runs, so that a build which tracks its files only links them again.
    pub fn build(
        &self,
        tree: &Path,
        store: &Path,
        build: &dyn Fn(Vec<(&'static str, OsString)>) -> Result<()>,
    ) -> Result<()> {
        let checked_out = linked_files(tree);
        build(self.environment(0))?;
        let made = linked_files(tree).into_iter().filter(|(path, own)| checked_out.get(path) != Some(own));
        let paths: Vec<PathBuf> = made.map(|(path, _)| path).collect();
        // The store is filled outside the tree, where the build cannot clean it away.
        let filling = tempfile::tempdir_in(&self.dir)?;
        let kept = LayoutStore::create(filling.path(), &paths)?;
        kept.keep(0)?;
        for layout in 1..self.count {
            paths.iter().try_for_each(fs::remove_file)?;
            build(self.environment(layout))?;
            kept.keep(layout)?;
        }
        ensure!((1..self.count).any(|layout| kept.differs_from_first(layout)), UNCHANGED);
        kept.put_in_place(0)?;
        Ok(fs::rename(filling.keep(), store)?)
    }
}

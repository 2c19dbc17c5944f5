//! Stands in for the linker while a build makes one of its layouts.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use crate::memory_file;

/// The hidden command that the stand-ins run.
pub const LINKER_ROLE: &str = "__linker";
/// The variable that chooses the layout.
pub const SEED: &str = "ABPERF_LAYOUT";
/// A link with one of these makes no program, or has a layout of its own.
const LEFT_ALONE: [&str; 7] = ["-r", "--relocatable", "-T", "--script", "--version", "-V", "--help"];
/// Code moves in steps of a function's usual alignment: by up to a page at the start, and a cache line between files.
const STEP: u32 = 16;
const STEPS_IN_PAGE: u32 = 256;
const STEPS_IN_LINE: u32 = 4;

/// Becomes the linker that `stand_in` is named after, with the flags for this layout added.
pub fn link(stand_in: &Path, arguments: &[OsString]) -> Result<()> {
    let real = real_linker(stand_in)
        .with_context(|| format!("cannot find {}", stand_in.file_name().unwrap_or_default().display()))?;
    let seed = std::env::var(SEED).ok().and_then(|seed| seed.parse::<u64>().ok());
    let has_flag = |flag: &&str| {
        arguments.iter().any(|own| {
            own.to_string_lossy().split('=').next() == Some(flag)
                || *flag == "-T" && own.as_encoded_bytes().starts_with(b"-T")
        })
    };
    let mut linker = Command::new(&real);
    linker.args(arguments);
    let mut _script = None;
    if let Some(seed) = seed.filter(|_| !LEFT_ALONE.iter().any(has_flag)) {
        let version = String::from_utf8_lossy(&Command::new(&real).arg("--version").output()?.stdout).into_owned();
        if version.starts_with("mold") {
            linker.arg(format!("--shuffle-sections={seed}"));
        } else if version.contains("LLD") {
            linker.arg(format!("--shuffle-sections=.text*={seed}"));
        } else if version.starts_with("GNU ld") {
            // GNU ld cannot shuffle, but it can list the files that a link takes, and follow a script that orders them.
            let traced = Command::new(&real).args(arguments).args(["-t", "-t"]).output()?;
            let mut file = memory_file::create("abperf-layout", &[])?;
            file.write_all(script(&String::from_utf8_lossy(&traced.stdout), seed).as_bytes())?;
            nix::fcntl::fcntl(&file, nix::fcntl::FcntlArg::F_SETFD(nix::fcntl::FdFlag::empty()))?;
            linker.arg("-T").arg(memory_file::path_of(&file));
            _script = Some(file);
        }
    }
    Err(linker.exec()).with_context(|| format!("cannot run {}", real.display()))
}

/// Searches where gcc would have, had the stand-in not been in its way.
fn real_linker(stand_in: &Path) -> Option<PathBuf> {
    let lists = ["COMPILER_PATH", "PATH"].map(|name| std::env::var_os(name).unwrap_or_default());
    let dirs = lists.iter().flat_map(std::env::split_paths).filter(|dir| Some(dir.as_path()) != stand_in.parent());
    dirs.filter_map(|dir| Some(dir.join(stand_in.file_name()?))).find(|file| file.is_file())
}

/// A script that puts the code of the files in `trace` in a random order, with small gaps. Only code moves, so symbols
/// resolve and constructors run as they did.
fn script(trace: &str, seed: u64) -> String {
    let name = |path: &str| {
        let name = path.rsplit('/').next()?;
        name.chars().all(|c| c.is_ascii_alphanumeric() || "._+-".contains(c)).then(|| name.to_owned())
    };
    let pattern = |line: &str| match line.strip_prefix('(').and_then(|member| member.rsplit_once(')')) {
        Some((archive, member)) => Some(format!("{}:{}", name(archive)?, name(member)?)),
        None => name(line).filter(|name| name.ends_with(".o")),
    };
    let mut files: Vec<String> = trace.lines().filter_map(pattern).collect();
    // Two revisions then get much the same layout from one seed.
    files.sort();
    files.dedup();
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    files.shuffle(&mut rng);
    let mut text = format!(
        "SECTIONS {{ .text.layout : {{\n*(.text.unlikely .text.unlikely.* .text.startup .text.startup.*)\n. += {};\n",
        rng.random_range(0..STEPS_IN_PAGE) * STEP
    );
    for file in files {
        text += &format!("*{file}(.text .text.*)\n. += {};\n", rng.random_range(0..STEPS_IN_LINE) * STEP);
    }
    text + "} } INSERT BEFORE .text;\n"
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_script_names_each_object_and_member_once() {
        let trace =
            "/usr/lib/crt1.o\nmain.o\nliblua.a\n(./liblua.a)lvm.o\n(./liblua.a)lvm.o\n/lib/libc.so.6\nodd name).o\n";
        let script = super::script(trace, 1);
        let mut named = Vec::from_iter(script.lines().filter_map(|line| line.strip_suffix("(.text .text.*)")));
        named.sort();
        assert_eq!(named, ["*crt1.o", "*liblua.a:lvm.o", "*main.o"]);
        assert_ne!(script, super::script(trace, 2));
    }
}

//! Works out which of this machine's files a guest's trials need.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::archive::Archive;
use super::init::{self, Setup};
use super::modules;
use crate::facts::{self, Hashes, Storage};
use crate::plan::{Content, Keys, Point};
use crate::setting::{CARRY, ENV, FS, PRELOAD};
use crate::workload::DIR;
use crate::{remote, worker};

/// The keys whose values a shell runs in `dir`, and those that it runs where abperf was started.
const USERS: &str = "root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n";
const GROUPS: &str = "root:x:0:\nnogroup:x:65534:\n";

/// Adds whatever a shell's text may run or read: each word that is a program, or a file from `dir`.
fn add_named(archive: &mut Archive, text: &str, dir: &Path) {
    let lines = text.lines().filter(|line| line.starts_with("#!") || !line.trim_start().starts_with('#'));
    let words = lines.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && !"_./+-".contains(c)));
    let quoted = shlex::split(text).unwrap_or_default();
    for word in words
        .chain(quoted.iter().map(String::as_str))
        .filter(|word| word.contains(char::is_alphanumeric))
        .collect::<BTreeSet<_>>()
    {
        facts::find_program(word).iter().for_each(|program| archive.add(program));
        let path = dir.join(word);
        if path.is_file() || word.starts_with(|c| c != '/') && !word.contains("..") {
            archive.add(&path);
        } else if path.is_dir() && !["/proc", "/sys"].iter().any(|top| path.starts_with(top)) {
            archive.reach(&path);
        }
    }
}

/// The libraries that the loader gives `programs` under these keys.
fn libraries(programs: &[PathBuf], keys: &Keys) -> Result<Vec<PathBuf>> {
    let mut ldd = Command::new("ldd");
    ldd.envs(keys.family(ENV).filter(|(name, _)| name.starts_with("LD_")))
        .envs(keys.given_text(PRELOAD).map(|list| ("LD_PRELOAD", list)));
    let listing = ldd.args(programs).output().context("cannot run ldd")?.stdout;
    let path = |line: &str| Some(line.strip_prefix('\t')?.rsplit_once(" (")?.0.rsplit("=> ").next()?.into());
    Ok(String::from_utf8_lossy(&listing).lines().filter_map(path).collect())
}

/// Adds what the files that were just added need in turn: a program's libraries, and a script's programs.
fn add_needed(archive: &mut Archive, keys: &Keys, dir: &Path) -> Result<()> {
    let mut programs = vec![PathBuf::from("/bin/sh")];
    while let Some(file) = archive.fresh.pop() {
        let mut start = Vec::new();
        std::fs::File::open(&file)?.take(80).read_to_end(&mut start)?;
        let first = String::from_utf8_lossy(&start).lines().next().unwrap_or_default().to_owned();
        if start.starts_with(b"\x7FELF") {
            programs.push(file);
        } else if first.starts_with("#!") && first.split(['/', ' ']).any(|word| word.ends_with("sh"))
            || file.extension().is_some_and(|end| end == "sh")
        {
            add_named(archive, &String::from_utf8_lossy(&std::fs::read(&file)?), dir);
        } else if first.starts_with("#!") {
            add_named(archive, &first, dir);
        }
    }
    libraries(&programs, keys)?.iter().for_each(|library| archive.add(library));
    archive.fresh.clear();
    Ok(())
}

pub fn gather(guest: &Keys, points: &[Point], offers_nvme: bool) -> Result<Archive> {
    let mut archive = Archive::default();
    let home = std::env::current_dir()?;
    let own = format!("/proc/{}/exe", std::process::id());
    archive.give(init::NAME, remote::lean(std::fs::read(&own)?));
    archive.give("/etc/passwd", USERS.into());
    archive.give("/etc/group", GROUPS.into());
    libraries(&[PathBuf::from(&own)], &Keys::default())?.iter().for_each(|library| archive.add(library));
    ["/bin/sh", "/etc/ld.so.cache"].iter().for_each(|path| archive.add(path.as_ref()));

    let catalogue = worker::catalogue();
    let mut dirs = BTreeSet::from([home.clone()]);
    let mut filesystems = BTreeSet::new();
    let mut seen = BTreeSet::new();
    for (point, keys) in points.iter().flat_map(|point| point.keys.iter().map(move |keys| (point, keys))) {
        let dir = home.join(keys.text(DIR));
        let before = archive.fresh.len();
        ensure!(dir.is_dir(), "cannot use dir={}: there is no such directory", keys.text(DIR));
        dirs.extend(archive.reach(&dir));
        filesystems.extend(keys.given_text(FS));
        for (name, text) in keys.texts() {
            match catalogue.meaning(&point.workload, name).content {
                Content::Command => add_named(&mut archive, text, &dir),
                Content::Hook => add_named(&mut archive, text, &home),
                _ => {}
            }
        }
        for path in keys.text(CARRY).split(',').map(str::trim).filter(|path| !path.is_empty()) {
            ensure!(Path::new(path).exists(), "carry: there is no {path}");
            archive.add(path.as_ref());
        }
        worker::carried(&point.workload, keys)?.iter().for_each(|path| archive.add(path));
        // ldd is slow, and most variants bring nothing new.
        let loader =
            (keys.given_text(PRELOAD), Vec::from_iter(keys.family(ENV).filter(|(name, _)| name.starts_with("LD_"))));
        if seen.insert(format!("{loader:?}")) || archive.fresh.len() > before {
            add_needed(&mut archive, keys, &dir)?;
        }
    }

    let mut loaded = Vec::new();
    for (name, bytes) in modules::needed(guest, filesystems)? {
        loaded.push(PathBuf::from(format!("/.modules/{name}")));
        archive.give(format!("/.modules/{name}"), bytes);
    }
    let is_in_memory = |dir: &Path| Storage::of(dir).is_ok_and(|storage| storage.in_memory());
    let dirs = dirs.into_iter().filter(|dir| dir.parent().is_some()).map(|dir| (is_in_memory(&dir), dir)).collect();
    let mut known = Hashes::default();
    let files = archive.copies().map(|path| (path, path)).chain([(Path::new("/proc/self/exe"), Path::new(&own))]);
    let hashes = files.filter_map(|(there, here)| Some((there.to_str()?.into(), known.of(here)?))).collect();
    let path = std::env::var("PATH").unwrap_or_default();
    let entropy = rand::random::<[u32; 128]>().into();
    let setup = Setup { home, path, dirs, modules: loaded, hashes, entropy, offers_nvme };
    archive.give(init::SETUP, serde_json::to_vec(&setup)?);
    Ok(archive)
}

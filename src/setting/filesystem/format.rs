//! Runs mkfs, and reads back the format that it made.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::facts;
use crate::journal::shell;
use crate::setting::in_force;
use crate::setting::values::same_word;

/// Writing the inode tables of a large disk takes minutes.
const TIMEOUT: Duration = Duration::from_secs(3600);
/// Without these options, ext4 would go on initialising itself during the trial, and would discard the loop device's
/// blocks.
const EXT4_EXTENDED: &str = "nodiscard,lazy_itable_init=0,lazy_journal_init=0";
/// Arguments of mkfs.xfs that `xfs_info` shows under the same, unambiguous name.
const XFS_SHOWN: &[&str] =
    &["agcount", "bigtime", "crc", "finobt", "ftype", "inobtcount", "nrext64", "reflink", "rmapbt", "sparse"];

pub fn tool(fs: &str) -> Result<PathBuf> {
    let package = match fs {
        "ext4" => "e2fsprogs",
        "xfs" => "xfsprogs",
        _ => "btrfs-progs",
    };
    facts::find_program(&format!("mkfs.{fs}"))
        .with_context(|| format!("fs={fs}: mkfs.{fs} is not installed; it comes with {package}"))
}

/// Each value of a flag, whether written `-O x` or `-Ox`, and the other words.
fn split_flag(words: Vec<String>, flag: &str) -> (Vec<String>, Vec<String>) {
    let (mut values, mut others, mut words) = (Vec::new(), Vec::new(), words.into_iter());
    while let Some(word) = words.next() {
        match word.strip_prefix(flag) {
            Some("") => values.extend(words.next()),
            Some(value) => values.push(value.into()),
            None => others.push(word),
        }
    }
    (values, others)
}

pub fn make(fs: &str, arguments: &str, device: &Path) -> Result<()> {
    let (mut command, words) = (Command::new(tool(fs)?), shlex::split(arguments).unwrap_or_default());
    if fs == "ext4" {
        // The user's -E options are merged with ours, since a second -E would replace the first. The block size is
        // given because mkfs chooses 1 KiB for a small device.
        let (extended, others) = split_flag(words, "-E");
        let extended = [vec![EXT4_EXTENDED.into()], extended].concat().join(",");
        let has_type = others.iter().any(|word| word.starts_with("-T"));
        command.args(["-q", "-F", "-E", &extended]).args(["-T", "default"].iter().filter(|_| !has_type)).args(others);
    } else {
        command.args(["-q", "-f", "-K"]).args(words);
    }
    shell::run(&format!("mkfs.{fs}"), command.arg(device), TIMEOUT).map(drop)
}

/// The features and geometry, as a list, if the filesystem's tools are there to tell.
pub fn describe(fs: &str, device: &Path, point: &Path) -> Result<Option<String>> {
    let (program, arguments, target, wanted): (_, &[&str], _, &[&str]) = match fs {
        "ext4" => (
            "dumpe2fs",
            &["-h"],
            device,
            &["Block size", "Inode size", "Inode count", "Block count", "Total journal size"],
        ),
        "xfs" => ("xfs_spaceman", &["-c", "info"], point, &[]),
        "btrfs" => (
            "btrfs",
            &["inspect-internal", "dump-super"],
            device,
            &["csum_type", "sectorsize", "nodesize", "total_bytes", "compat_ro_flags", "incompat_flags"],
        ),
        _ => return Ok(None),
    };
    let Some(path) = facts::find_program(program) else { return Ok(None) };
    let text = shell::run(program, Command::new(path).env("LC_ALL", "C").args(arguments).arg(target), TIMEOUT)?;
    let field = |name: &str| {
        text.lines().find_map(|line| line.strip_prefix(name)).map(|rest| rest.trim_start_matches(':').trim())
    };
    let named =
        wanted.iter().filter_map(|name| Some(format!("{}={}", name.to_lowercase().replace(' ', "_"), field(name)?)));
    let features = field("Filesystem features")
        .unwrap_or_default()
        .split(' ')
        .filter(|word| !["", "needs_recovery", "orphan_present"].contains(word));
    let is_setting = |word: &&str| fs == "xfs" && word.find('=').is_some_and(|at| at > 0) && !word.contains('/');
    let settings = text.split([' ', ',', '\n']).filter(is_setting);
    Ok(Some(features.chain(settings).map(str::to_owned).chain(named).collect::<Vec<_>>().join(",")))
}

/// Proves the arguments that the format shows. mkfs has accepted the others.
pub fn prove(fs: &str, arguments: &str, format: &str) -> Result<Vec<String>> {
    let words = shlex::split(arguments).unwrap_or_default();
    let values = |flag: &str| split_flag(words.clone(), flag).0;
    let sized = |flag, name: &'static str| values(flag).pop().map(|value| format!("{name}={value}"));
    let asked: Vec<String> = match fs {
        _ if format.is_empty() => Vec::new(),
        "ext4" => {
            let features = values("-O").join(",");
            let features = features.split(',').filter(|feature| !["", "none", "uninit_bg"].contains(feature));
            let features = features.map(|feature| feature.replace("extents", "extent"));
            features.chain(sized("-b", "block_size")).chain(sized("-I", "inode_size")).collect()
        }
        "xfs" => {
            let is_shown = |setting: &&str| setting.split_once('=').is_some_and(|(name, _)| XFS_SHOWN.contains(&name));
            words.iter().flat_map(|word| word.split(',')).filter(is_shown).map(str::to_owned).collect()
        }
        _ => sized("-n", "nodesize").into_iter().chain(sized("--nodesize", "nodesize")).collect(),
    };
    let prove = |asked: &String| {
        let wanted = asked.trim_start_matches('^');
        let is_there = format.split(',').any(|found| same_word(wanted, found));
        let name = wanted.split('=').next();
        let found = format
            .split(',')
            .find(|found| found.split('=').next() == name)
            .map_or("it absent".into(), |found| format!("`{found}`"));
        in_force(is_there != asked.starts_with('^'), "mkfs", asked, found)
    };
    asked.iter().map(prove).collect()
}

//! The files that jobs would touch. One that exists may be overwritten only if it was given up with
//! `--destroy`. One that does not is made in a scratch directory beside where the job wanted it.

use std::os::unix::fs::FileTypeExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::jobs::Job;
use crate::units::{parse_size, rough_size};

/// To these engines a file's name means something else, or nothing.
const NO_FILES: &[&str] = &["null", "cpuio", "net", "netsplice", "rdma", "exec"];
/// These reach storage that abperf cannot look at.
const REMOTE: &[&str] =
    &["rbd", "rados", "nbd", "libiscsi", "gfapi", "gfapi_async", "libhdfs", "http", "nfs", "dfs", "xnvme", "libblkio"];
/// Engines and options that change a file whatever `rw` says.
const DESTRUCTIVE: &[&str] = &[
    "filedelete",
    "dirdelete",
    "ftruncate",
    "falloc",
    "e4defrag",
    "unlink",
    "unlink_each_loop",
    "fill_device",
    "trim_percentage",
];

#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Existing(PathBuf),
    /// In `parent`, or in `dir` if there is none. Without a name, fio makes names up.
    New {
        parent: Option<PathBuf>,
        name: Option<String>,
    },
}

pub fn writes(job: &Job) -> bool {
    let is_read = matches!(job.get("rw").and_then(|mode| mode.split(':').next()), None | Some("read" | "randread"));
    !is_read
        || job.get("read_iolog").is_some()
        || DESTRUCTIVE.iter().any(|name| job.is_on(name) || job.engine() == *name)
}

fn split(list: &str) -> Vec<String> {
    list.replace("\\:", "\0").split(':').map(|item| item.replace('\0', ":")).collect()
}

fn join(paths: impl Iterator<Item = PathBuf>) -> Result<String> {
    let list = paths.map(|path| path.display().to_string().replace(':', "\\:")).collect::<Vec<_>>().join(":");
    ensure!(!list.contains([';', '#', '$', '\n']), "fio cannot be given the path {list}");
    Ok(list)
}

/// A bare name is in `dir`, which is `None` for a new filesystem. Other paths start from the current directory.
pub fn of(job: &Job, dir: Option<&Path>) -> Result<Vec<Target>> {
    if NO_FILES.contains(&job.engine()) || REMOTE.contains(&job.engine()) {
        return Ok(Vec::new());
    }
    if let Some(replayed) = job.get("replay_redirect").or(job.get("read_iolog")).or(job.get("opendir")) {
        return Ok(vec![Target::Existing(std::path::absolute(replayed)?)]);
    }
    for option in ["filename", "directory", "filename_format"] {
        let value = job.get(option).unwrap_or_default();
        let is_format = option == "filename_format";
        ensure!(is_format || !value.contains('$'), "{option}={value}: abperf cannot tell which file that is");
        ensure!(!is_format || !value.contains(".."), "{option}={value} leads out of the directory");
    }
    let directories = job.get("directory").filter(|list| !["", ".", "./"].contains(list)).map(split);
    // fio takes a job that is named after a device for that device.
    let is_device = Path::new(&job.name).metadata().is_ok_and(|file| !file.is_file() && !file.is_dir());
    let Some(names) = job.get("filename").map(split).or(is_device.then(|| vec![job.name.clone()])) else {
        ensure!(!job.name.contains(".."), "its name leads out of the directory; give it a filename");
        let parents = directories.map_or(vec![None], |list| list.into_iter().map(Some).collect());
        return parents.into_iter().map(|parent| new(parent.as_deref().map(Path::new), None)).collect();
    };
    ensure!(
        directories.as_ref().is_none_or(|list| list.len() == 1),
        "with a filename, give one directory or whole paths"
    );
    let target = |name: &String| {
        let path = PathBuf::from(directories.as_ref().map_or(name.clone(), |list| format!("{}/{name}", list[0])));
        let path: PathBuf = path.components().filter(|part| *part != Component::CurDir).collect();
        let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
        let whole = if parent.is_some() { Some(path.clone()) } else { dir.map(|dir| dir.join(&path)) };
        match whole.filter(|whole| whole.symlink_metadata().is_ok()) {
            Some(whole) => Ok(Target::Existing(std::path::absolute(whole)?)),
            None => new(parent, Some(path.file_name().context("its filename is empty")?.display().to_string())),
        }
    };
    names.iter().map(target).collect()
}

fn new(parent: Option<&Path>, name: Option<String>) -> Result<Target> {
    let resolve = |parent: &Path| parent.canonicalize().with_context(|| format!("cannot use {}", parent.display()));
    let parent = parent.map(resolve).transpose()?;
    if let Some(parent) = parent.as_ref().filter(|parent| parent.starts_with("/dev") && !parent.starts_with("/dev/shm"))
    {
        let path = parent.join(name.unwrap_or_default());
        bail!("there is no device {}; for a scratch file, set fio.filename=NAME", path.display());
    }
    Ok(Target::New { parent, name })
}

/// How far into each of its files a job may go, if its options say in bytes.
pub fn reach(job: &Job, files: usize) -> Option<u64> {
    let bytes = |name: &str| match job.get(name) {
        Some(value) if !value.ends_with('%') => parse_size(value.rsplit(['-', ':']).next()?).ok(),
        _ => Some(0),
    };
    let each = (bytes("size")? / job.count("nrfiles").max(files as u64).max(1)).max(bytes("filesize")?);
    let start = bytes("offset_increment")?.saturating_mul(job.count("numjobs").saturating_sub(1));
    Some(start.saturating_add(bytes("offset")?).saturating_add(each))
}

/// Refuses a job that could change something that was not given up.
pub fn check(job: &Job, targets: &[Target], destroy: &[String]) -> Result<()> {
    let engine = job.engine();
    if REMOTE.contains(&engine) && writes(job) && !destroy.iter().any(|given| given == engine) {
        bail!("it would write to whatever {engine} reaches; if that is right, add --destroy {engine}");
    }
    for target in targets {
        let Target::Existing(path) = target else { continue };
        let (name, file) = (path.display(), path.metadata().with_context(|| format!("cannot use {}", path.display()))?);
        let is_given_up = destroy.iter().any(|given| Path::new(given).canonicalize().ok() == path.canonicalize().ok());
        let is_sink = file.file_type().is_char_device() && ["/dev/null", "/dev/zero"].iter().any(|sink| path == *sink);
        if writes(job) && !is_sink {
            let what = if file.is_file() { "over the existing file" } else { "to" };
            ensure!(is_given_up, "it would write {what} {name}; if that is right, add --destroy {name}");
            if file.file_type().is_block_device() {
                crate::facts::Device::at(&name.to_string())?.check_unused()?;
            }
        } else if file.is_file() && !is_given_up && reach(job, targets.len()).is_none_or(|reach| reach > file.len()) {
            let size = rough_size(file.len() as f64);
            bail!(
                "it may read past the {size} of {name}, and fio would then write it anew; lower size, or add --destroy {name}"
            );
        }
    }
    Ok(())
}

/// Points a job at its targets, with each new file in the scratch directory that stands for its parent.
pub fn redirect(job: &mut Job, targets: &[Target], scratch: impl Fn(Option<&Path>) -> PathBuf) -> Result<()> {
    // fio runs in the scratch directory, so that its logs land there.
    let replayed =
        ["read_iolog", "replay_redirect", "opendir"].map(|option| Some((option, job.get(option)?.to_owned())));
    for (option, path) in replayed.iter().flatten() {
        job.set(option, &join([std::path::absolute(path)?].into_iter())?);
    }
    if targets.is_empty() || replayed.iter().any(Option::is_some) {
        return Ok(());
    }
    let path = |target: &Target| match target {
        Target::Existing(path) => path.clone(),
        Target::New { parent, name } => scratch(parent.as_deref()).join(name.as_deref().unwrap_or_default()),
    };
    let list = join(targets.iter().map(path))?;
    job.remove("directory");
    job.set(if let Target::New { name: None, .. } = targets[0] { "directory" } else { "filename" }, &list);
    Ok(())
}

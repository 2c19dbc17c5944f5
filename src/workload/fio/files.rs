//! Works out from a job's options which files it uses, and whether it writes them.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::extras::{self, ExtraFile};
use super::jobs::{self, FioJob};
use super::replay::Trace;
use super::target::{TargetFile, is_plain, resolve};
use crate::plan::Keys;
use crate::setting::FS;
use crate::units::parse_size;
use crate::workload::DIR;

/// To these engines a file's name means something else, or nothing.
pub const NO_FILES: &[&str] = &["null", "cpuio", "net", "netsplice", "rdma", "exec", "page_fault"];
/// These reach storage that abperf cannot look at.
pub const REMOTE: &[&str] =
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
/// At most this many of the names that fio generates are looked for before each trial.
const MOST_FILES: usize = 1 << 20;

/// How a job tells fio its files.
pub enum Naming {
    /// The job's engine has no files.
    None,
    /// The files are listed in `filename`, or the job is named after a device.
    Listed,
    /// Each copy of the job takes the next of `parents`, and names its files there by `format`.
    Generated { parents: Vec<Option<PathBuf>>, format: String },
    /// The job uses every file in the directory `opendir`.
    Opened,
    /// The files are named in the logs that the job replays, unless `replay_redirect` names one file for all.
    Replayed(Vec<Trace>),
}

pub struct JobFiles {
    /// The files that the job does its I/O on.
    pub data: Vec<TargetFile>,
    pub naming: Naming,
    /// Whether the job changes `data`, apart from laying it out.
    pub writes: bool,
    pub extras: Vec<ExtraFile>,
}

/// Reads a variant's jobs, each with its files.
pub fn read_jobs(keys: &Keys) -> Result<Vec<(FioJob, JobFiles)>> {
    // A new filesystem has no files yet.
    let dir = Some(Path::new(keys.text(DIR))).filter(|_| !keys.has(FS));
    let with_files = |job: FioJob| {
        let files = JobFiles::of(&job, dir).with_context(|| format!("fio's job {}", job.name))?;
        Ok((job, files))
    };
    jobs::read(keys)?.into_iter().map(with_files).collect()
}

pub fn split(list: &str) -> Vec<String> {
    list.replace("\\:", "\0").split(':').filter(|item| !item.is_empty()).map(|item| item.replace('\0', ":")).collect()
}

impl JobFiles {
    pub fn of(job: &FioJob, dir: Option<&Path>) -> Result<Self> {
        let (data, naming) = data(job, dir)?;
        let is_read = matches!(job.get("rw").and_then(|mode| mode.split(':').next()), None | Some("read" | "randread"));
        let writes = !is_read
            || matches!(&naming, Naming::Replayed(traces) if traces.iter().any(|trace| trace.writes))
            || DESTRUCTIVE.iter().any(|name| job.is_on(name) || job.engine() == *name);
        Ok(Self { data, naming, writes, extras: extras::of(job)? })
    }

    pub fn all(&self) -> impl Iterator<Item = &TargetFile> {
        self.data.iter().chain(self.extras.iter().flat_map(ExtraFile::targets))
    }

    /// How far into each of its files the job may go, if its options say in bytes.
    pub fn reach(&self, job: &FioJob) -> Option<u64> {
        let count = match self.naming {
            // fio lays nothing out for a replay.
            Naming::Replayed(_) => return Some(0),
            Naming::Generated { .. } => job.count("nrfiles"),
            // Given the names, fio ignores `nrfiles`.
            _ => self.data.len() as u64,
        };
        let bytes = |name: &str| match job.get(name) {
            Some(value) if !value.ends_with('%') => parse_size(value.rsplit(['-', ':']).next()?).ok(),
            _ => Some(0),
        };
        let each = (bytes("size")? / count.max(1)).max(bytes("filesize")?);
        let start = bytes("offset_increment")?.saturating_mul(job.count("numjobs").saturating_sub(1));
        Some(start.saturating_add(bytes("offset")?).saturating_add(each))
    }
}

fn data(job: &FioJob, dir: Option<&Path>) -> Result<(Vec<TargetFile>, Naming)> {
    let has_files = !NO_FILES.contains(&job.engine()) && !REMOTE.contains(&job.engine());
    if let Some(logs) = job.get("read_iolog") {
        let traces = split(logs).iter().map(|log| Trace::read(log.as_ref(), job)).collect::<Result<Vec<_>>>()?;
        let names = match job.get("replay_redirect") {
            _ if !has_files => Vec::new(),
            Some(name) => vec![name],
            None => traces.iter().flat_map(|trace| &trace.names).map(String::as_str).collect(),
        };
        let targets = names.into_iter().map(|name| TargetFile::at(name.as_ref(), dir)).collect::<Result<_>>()?;
        return Ok((targets, Naming::Replayed(traces)));
    }
    if !has_files {
        return Ok((Vec::new(), Naming::None));
    }
    if let Some(opened) = job.get("opendir") {
        ensure!(job.get("filename").is_none(), "give it opendir or filename, and not both");
        let path = resolve(opened.as_ref())?;
        return Ok((vec![TargetFile { parent: None, name: path.clone(), existing: Some(path) }], Naming::Opened));
    }
    for option in ["filename", "directory", "filename_format"] {
        let value = job.get(option).unwrap_or_default();
        let is_format = option == "filename_format";
        ensure!(is_format || !value.contains('$'), "{option}={value}: abperf cannot tell which file that is");
        ensure!(!is_format || !value.contains(".."), "{option}={value} leads out of the directory");
    }
    let directories = job.get("directory").filter(|list| !["", ".", "./"].contains(list)).map(split);
    let directories = directories.unwrap_or_default();
    // fio takes a job that is named after a device for that device.
    let is_device = Path::new(&job.name).metadata().is_ok_and(|file| !file.is_file() && !file.is_dir());
    let Some(names) = job.get("filename").map(split).or(is_device.then(|| vec![job.name.clone()])) else {
        ensure!(!job.name.contains(".."), "its name leads out of the directory; give it a filename");
        return generated(job, &directories, dir);
    };
    ensure!(directories.len() <= 1, "with a filename, give one directory or whole paths");
    ensure!(!names.is_empty(), "its filename is empty");
    let target = |name: &String| {
        let path = directories.first().map_or(name.clone(), |directory| format!("{directory}/{name}"));
        let target = TargetFile::at(path.as_ref(), dir)?;
        ensure!(is_plain(&target.name), "fio cannot be given a file named {}", target.name.display());
        Ok(target)
    };
    Ok((names.iter().map(target).collect::<Result<_>>()?, Naming::Listed))
}

/// The job's `filename_format`, with only `$jobnum` and `$filenum` left in it. fio takes those in any letter case.
fn name_format(job: &FioJob) -> String {
    let mut format =
        job.get("filename_format").filter(|own| !own.is_empty()).unwrap_or("$jobname.$jobnum.$filenum").to_owned();
    let words = [("$jobnum", "$jobnum"), ("$filenum", "$filenum"), ("$clientuid", ""), ("$jobname", &job.name)];
    for (word, value) in words {
        for (at, _) in format.to_ascii_lowercase().rmatch_indices(word) {
            format.replace_range(at..at + word.len(), value);
        }
    }
    format
}

fn generated(job: &FioJob, directories: &[String], dir: Option<&Path>) -> Result<(Vec<TargetFile>, Naming)> {
    let format = name_format(job);
    let parts: Vec<&str> = format.split('/').filter(|part| !["", "."].contains(part)).collect();
    let (_, folders) = parts.split_last().context("its filename_format names no file")?;
    let copies = (job.count("numjobs") as usize).clamp(1, MOST_FILES);
    let has_own_folders = folders.iter().any(|folder| folder.contains("$jobnum"));
    let slots = if has_own_folders { copies } else { directories.len().max(1) };
    let leading = |slot: usize, depth: usize| {
        let start = match directories {
            [] if format.starts_with('/') => "/",
            [] => "",
            _ => &directories[slot % directories.len()],
        };
        Path::new(start).join(folders[..depth].join("/").replace("$jobnum", &slot.to_string()))
    };
    // The format's own directories decide which disk is measured, as far as they exist.
    let is_there = |depth: &usize| (0..slots).all(|slot| leading(slot, *depth).is_dir());
    let depth = (1..=folders.len()).take_while(is_there).count();
    let parent =
        |slot| Some(leading(slot, depth)).filter(|path| !path.as_os_str().is_empty()).map(|path| resolve(&path));
    let mut parents = (0..slots).map(|slot| parent(slot).transpose()).collect::<Result<Vec<_>>>()?;
    if parents.iter().all(|parent| *parent == parents[0]) {
        parents.truncate(1);
    }

    let format = parts[depth..].join("/");
    let numbers = (0..copies).flat_map(|copy| (0..job.count("nrfiles").max(1)).map(move |file| (copy, file)));
    let target = |(copy, file): (usize, u64)| {
        let name = format.replace("$jobnum", &copy.to_string()).replace("$filenum", &file.to_string());
        let mut target = TargetFile::within(parents[copy % parents.len()].clone(), name.into(), dir)?;
        // These engines measure making a file, so a file from an earlier run is of no use to them.
        if ["filecreate", "dircreate"].contains(&job.engine()) {
            target.existing = None;
        }
        check_one_disk(&target).map(|()| target)
    };
    let targets = numbers.take(MOST_FILES).map(target).collect::<Result<_>>()?;
    Ok((targets, Naming::Generated { parents, format }))
}

/// A new file is made on its parent's disk, which would be the wrong one if the rest of its path leads to another.
fn check_one_disk(target: &TargetFile) -> Result<()> {
    let Some(parent) = target.parent.as_ref().filter(|_| target.existing.is_none()) else { return Ok(()) };
    let disk = |path: &Path| path.metadata().ok().map(|file| file.dev());
    let folders = target.name.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
    match folders.map(|folder| parent.join(folder)).find(|folder| disk(folder).is_some()) {
        Some(folder) if disk(&folder) != disk(parent) => {
            bail!("{} is on another disk than {}; list the files in filename", folder.display(), parent.display())
        }
        _ => Ok(()),
    }
}

//! Tracks what was given up with `--destroy`, and refuses early a job whose options show that it needs more.

use std::fs::File;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::files::{JobFiles, Naming, REMOTE, split};
use super::jobs::FioJob;
use super::target::TargetFile;
use crate::facts::{self, Device};
use crate::units::rough_size;

/// Writing to these changes nothing.
const SINKS: [&str; 2] = ["/dev/null", "/dev/zero"];

pub struct GivenUp<'a> {
    /// The values of `--destroy`, as they were given. Some name engines and not paths.
    words: &'a [String],
    /// The paths among them that exist, with their links resolved.
    paths: Vec<PathBuf>,
}

impl<'a> GivenUp<'a> {
    pub fn new(words: &'a [String]) -> Self {
        Self { words, paths: words.iter().filter_map(|word| Path::new(word).canonicalize().ok()).collect() }
    }

    fn names(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|path| self.paths.contains(&path))
    }

    /// Whether the path was given up, by itself or with a directory that it is in.
    pub fn covers(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|path| self.paths.iter().any(|given| path.starts_with(given)))
    }

    fn has_engine(&self, job: &FioJob) -> bool {
        self.words.iter().any(|word| word == job.engine())
    }

    /// The files and directories of a job that exist and must stay as they are.
    pub fn kept<'f>(&self, files: &'f JobFiles) -> impl Iterator<Item = &'f Path> {
        let existing = files.data.iter().filter_map(|target| target.existing.as_deref());
        existing.filter(|path| (path.is_file() || path.is_dir()) && !self.covers(path))
    }

    /// Refuses a job whose options show that it would change something that was not given up.
    pub fn check(&self, job: &FioJob, files: &JobFiles) -> Result<()> {
        let engine = job.engine();
        if REMOTE.contains(&engine) && files.writes && !self.has_engine(job) {
            bail!("it would write to whatever {engine} reaches; if that is right, add --destroy {engine}");
        }
        for path in files.data.iter().filter_map(|target| target.existing.as_deref()) {
            // Giving up a directory covers the files that fio names by itself there, and no others.
            let is_generated = matches!(files.naming, Naming::Generated { .. }) && path.is_file();
            let is_given_up = if is_generated { self.covers(path) } else { self.names(path) };
            if files.writes {
                check_written(path, is_given_up)?;
            } else if !is_given_up {
                check_long_enough(path, job, files)?;
            }
        }
        for extra in &files.extras {
            for path in extra.targets().filter_map(|target| target.existing.as_deref()) {
                check_written(path, self.names(path) || path.is_file() && self.covers(path)).context(extra.option)?;
            }
        }
        ensure!(
            job.get("cgroup").is_none(),
            "cgroup would have fio change the machine's cgroups; use abperf's cgroup.NAME keys in its place"
        );
        ensure!(
            job.get("ioscheduler").is_none() || files.data.iter().all(|target| self.scheduler(target).is_some()),
            "ioscheduler would change a disk for good; set queue.scheduler in its place, which abperf puts back, \
             or work on a whole disk that is given up with --destroy"
        );
        Ok(())
    }

    /// Refuses a job that is safe only if the kernel confines fio. `is_read_only` says whether fio runs under
    /// `--readonly`.
    pub fn check_unconfined(&self, job: &FioJob, files: &JobFiles, is_read_only: bool) -> Result<()> {
        let why = "this kernel offers neither Landlock nor a mount namespace to confine fio";
        let engine = job.engine();
        let runs_other_code = engine == "exec" || engine.contains([':', '/']);
        ensure!(
            !runs_other_code || self.has_engine(job),
            "{why}, and {engine} may change anything; if that is right, add --destroy {engine}"
        );
        let needs_layout = files.data.iter().any(|target| target.existing.is_none());
        if let Some(path) = self.kept(files).next().filter(|_| !is_read_only || needs_layout) {
            let name = path.display();
            bail!("{why}, and a run that writes may also write {name} anew; if that is right, add --destroy {name}");
        }
        Ok(())
    }

    /// The file that sets the scheduler of a whole disk that was given up.
    fn scheduler(&self, target: &TargetFile) -> Option<PathBuf> {
        let device = Device::at(target.existing.as_deref().filter(|path| self.names(path))?.to_str()?).ok()?;
        Some(device.sysfs.join("queue/scheduler")).filter(|file| file.exists())
    }

    /// All that fio may change for these jobs, apart from scratch directories.
    pub fn writable(&self, jobs: &[(FioJob, JobFiles)]) -> Vec<PathBuf> {
        let mut paths: Vec<PathBuf> = self.paths.iter().cloned().chain(SINKS.map(Into::into)).collect();
        for (job, files) in jobs {
            if job.get("ioscheduler").is_some() {
                paths.extend(files.data.iter().filter_map(|target| self.scheduler(target)));
            }
            if REMOTE.contains(&job.engine()) && self.has_engine(job) {
                let named = ["filename", "libblkio_path"].into_iter().filter_map(|option| job.get(option));
                paths.extend(named.flat_map(split).map(PathBuf::from).filter(|path| path.is_absolute()));
            }
            // These engines control their drivers by writing to devices that store nothing.
            let drivers: &[&str] = match job.engine() {
                "rdma" => &["infiniband"],
                "libcufile" => &["nvidia"],
                "libhipfile" => &["kfd", "dri"],
                _ => continue,
            };
            let is_driver = |(name, _): &(String, PathBuf)| drivers.iter().any(|start| name.starts_with(start));
            paths.extend(facts::entries("/dev").into_iter().filter(is_driver).map(|(_, path)| path));
        }
        paths.iter().filter_map(|path| path.canonicalize().ok()).filter(|path| !is_claimed(path)).collect()
    }
}

/// Whether a block device is in use. A disk that was given up for `fs` or for its write cache may be mounted, and fio
/// must not write to it then.
fn is_claimed(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.file_type().is_block_device())
        && File::options().read(true).custom_flags(nix::libc::O_EXCL).open(path).is_err()
}

fn check_written(path: &Path, is_given_up: bool) -> Result<()> {
    let name = path.display();
    let file = path.metadata().with_context(|| format!("cannot use {}", path.display()))?;
    if file.file_type().is_char_device() && SINKS.iter().any(|sink| path == *sink) {
        return Ok(());
    }
    let what = if file.is_file() { "over the existing file" } else { "to" };
    ensure!(is_given_up, "it would write {what} {name}; if that is right, add --destroy {name}");
    if file.file_type().is_block_device() {
        Device::at(&name.to_string())?.check_unused()?;
    }
    Ok(())
}

fn check_long_enough(path: &Path, job: &FioJob, files: &JobFiles) -> Result<()> {
    let name = path.display();
    let file = path.metadata().with_context(|| format!("cannot use {}", path.display()))?;
    let (start, remedy) = if job.is_on("file_append") { (file.len(), "remove file_append") } else { (0, "lower size") };
    let size = rough_size(file.len() as f64);
    ensure!(
        !file.is_file() || files.reach(job).is_some_and(|reach| reach.saturating_add(start) <= file.len()),
        "it may read past the {size} of {name}, and fio would then write it anew; {remedy}, or add --destroy {name}"
    );
    Ok(())
}

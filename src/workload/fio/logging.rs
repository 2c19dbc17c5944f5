//! Has fio log each job's rate for its timeline, and leaves the job's own logs as they are.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::Result;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};

use super::jobs::{self, FioJob};
use super::pace;
use crate::memory_file;

const WINDOW_MILLISECONDS: &str = "100";
/// The shell's redirections use the descriptors below this.
const FIRST_FREE_DESCRIPTOR: i32 = 10;

/// The files in memory that fio's logs go to, so that a job which only reads still writes nothing to a device.
#[derive(Default)]
pub struct MemoryLogs {
    /// Each file, with the name of its link in fio's directory.
    files: Vec<(String, File)>,
}

fn is_about_logs(option: &str) -> bool {
    option.starts_with("log_") || option.ends_with("_log") || option == "per_job_logs"
}

impl MemoryLogs {
    /// Adds options to the jobs, which fio is to run in `dir`.
    pub fn add(all: &mut [FioJob], dir: &Path) -> Result<Self> {
        let mut logs = Self::default();
        let sizes = Vec::from_iter(jobs::groups(all).iter().map(|group| group.jobs.len()));
        let mut rest = all;
        for (number, size) in sizes.into_iter().enumerate() {
            let (group, later) = rest.split_at_mut(size);
            rest = later;
            let prefix = format!(".abperf-timeline-{number}");
            let mut measured = Vec::from_iter(group.iter_mut().filter(|job| job.is_measured()));
            if measured.iter().any(|job| job.options().any(|(name, _)| is_about_logs(name))) {
                // fio's entry for a group shows one job's options, so all the group's logs must have one window.
                let mut averaging = measured.iter().filter(|job| job.is_on("log_avg_msec"));
                let window = averaging.find_map(|job| job.get("log_avg_msec"));
                let window = window.unwrap_or(WINDOW_MILLISECONDS).to_owned();
                measured.iter_mut().for_each(|job| add_beside_own(job, &prefix, &window));
            } else if !measured.is_empty() {
                logs.add_to_group(&mut measured, &prefix, dir)?;
            }
        }
        Ok(logs)
    }

    fn add_to_group(&mut self, group: &mut [&mut FioJob], prefix: &str, dir: &Path) -> Result<()> {
        // A log of latencies costs time in every request, which only a job with a fixed rate has to spare.
        let is_paced = group.iter().all(|job| pace::is_paced(job));
        for job in group {
            job.set("write_iops_log", prefix);
            job.set("log_avg_msec", WINDOW_MILLISECONDS);
            job.set("per_job_logs", "0");
            if is_paced {
                job.set("write_lat_log", prefix);
            }
        }
        let kinds: &[&str] = if is_paced { &["iops", "lat", "slat", "clat"] } else { &["iops"] };
        for kind in kinds {
            let name = format!("{prefix}_{kind}.log");
            let file = inherited_file()?;
            // On a filesystem that has no links, fio writes a plain file of this name.
            let _ = symlink(format!("/proc/self/fd/{}", file.as_raw_fd()), dir.join(&name));
            self.files.push((name, file));
        }
        Ok(())
    }

    /// The shell commands that empty the logs before each run, since fio appends to them.
    pub fn emptying(&self) -> String {
        self.files.iter().map(|(name, _)| format!(": >{name}; ")).collect()
    }
}

/// Adds an averaged log of operations to a job that has none. All of a job's logs share `log_avg_msec`, so a job that
/// logs every request is left alone, and that log serves.
fn add_beside_own(job: &mut FioJob, prefix: &str, window: &str) {
    if ["write_iops_log", "write_bw_log", "write_lat_log", "log_avg_msec"].iter().all(|own| job.get(own).is_none()) {
        job.set("log_avg_msec", window);
    }
    if job.is_on("log_avg_msec") && job.get("write_iops_log").is_none() {
        job.set("write_iops_log", prefix);
    }
}

/// Makes a file that fio inherits. The confinement keeps fio from opening another process's descriptors.
fn inherited_file() -> Result<File> {
    let mut too_low = Vec::new();
    loop {
        let file = memory_file::create("abperf-fio", &[])?;
        if file.as_raw_fd() >= FIRST_FREE_DESCRIPTOR {
            fcntl(&file, FcntlArg::F_SETFD(FdFlag::empty()))?;
            return Ok(file);
        }
        too_low.push(file);
    }
}

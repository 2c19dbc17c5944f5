//! Finds the log files that fio's entries wrote, which are named `PREFIX_KIND.NUMBER.log` or `PREFIX_KIND.log`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::FioEntry;

/// Where to look for logs.
#[derive(Clone, Copy)]
pub enum LogPlace<'a> {
    /// The directory that fio has just run in, from which the prefixes start.
    RanIn(&'a Path),
    /// The folder of a saved result. A path in a result is never followed.
    Beside(&'a Path),
}

/// Splits a log's name into `PREFIX_KIND` and its job's number.
pub fn split_name(name: &str) -> Option<(&str, Option<u64>)> {
    let stem = name.strip_suffix(".log")?;
    let numbered = stem.rsplit_once('.').and_then(|(start, number)| Some((start, Some(number.parse().ok()?))));
    Some(numbered.unwrap_or((stem, None)))
}

/// How many numbered logs an entry has. A group shows only its last section's `numjobs`, so this may be too few.
fn copies(job: &FioEntry) -> usize {
    job.options.get("numjobs").filter(|_| job.is_on("group_reporting")).and_then(|own| own.parse().ok()).unwrap_or(1)
}

/// The logs of one report's entries.
pub struct LogFiles<'a> {
    place: LogPlace<'a>,
    /// For each prefix with its kind, the entries that write there, in order.
    writers: HashMap<PathBuf, Vec<&'a FioEntry>>,
}

impl<'a> LogFiles<'a> {
    pub fn new(place: LogPlace<'a>, all: &'a [FioEntry]) -> Self {
        let mut files = Self { place, writers: HashMap::new() };
        for (job, kind) in all.iter().flat_map(|job| ["iops", "bw", "lat"].map(|kind| (job, kind))) {
            if let Some(start) = files.start(job, kind) {
                files.writers.entry(start).or_default().push(job);
            }
        }
        files
    }

    /// The path of an entry's logs, up to the end of their kind.
    fn start(&self, job: &FioEntry, kind: &str) -> Option<PathBuf> {
        let prefix = job.options.get(&format!("write_{kind}_log"))?;
        let start = format!("{}_{kind}", if prefix.is_empty() { &job.name } else { prefix });
        Some(match self.place {
            LogPlace::RanIn(directory) => directory.join(start),
            LogPlace::Beside(folder) => folder.join(start.rsplit(['/', '\\']).next()?),
        })
    }

    /// The logs of one kind that `jobs` wrote, each with an entry that has its options. There are none unless every one
    /// of the jobs asked for that kind.
    pub(super) fn of<'b>(&self, jobs: &[&'b FioEntry], kind: &str) -> Result<Vec<(PathBuf, &'b FioEntry)>> {
        let starts: Option<Vec<PathBuf>> = jobs.iter().map(|job| self.start(job, kind)).collect();
        let mut own: HashMap<PathBuf, Vec<&FioEntry>> = HashMap::new();
        starts.into_iter().flatten().zip(jobs).for_each(|(start, job)| own.entry(start).or_default().push(job));
        let mut found = Vec::new();
        for (start, jobs) in own {
            let writers = self.writers.get(&start).map_or(&[][..], Vec::as_slice);
            let mut files = existing(&start, jobs[0].options.get("per_job_logs").is_none_or(|on| on != "0"));
            if jobs.len() < writers.len() && !files.is_empty() {
                let count = writers.iter().fold(0, |count: usize, job| count.saturating_add(copies(job)));
                ensure!(
                    count == files.len(),
                    "several jobs share the logs {}; give each its own name",
                    start.display()
                );
                let mut owners = writers.iter().flat_map(|job| std::iter::repeat_n(job, copies(job)));
                files.retain(|_| owners.next().is_some_and(|owner| jobs.iter().any(|job| std::ptr::eq(*job, *owner))));
            }
            found.extend(files.into_iter().map(|file| (file, jobs[0])));
        }
        found.sort_by(|(one, _), (other, _)| one.cmp(other));
        Ok(found)
    }
}

/// The logs that begin with `start`, in the order of their jobs. Old versions of fio number no log.
fn existing(start: &Path, may_be_numbered: bool) -> Vec<PathBuf> {
    let folder = start.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut logs = Vec::new();
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name();
        let own = name.to_str().and_then(split_name).filter(|(own, _)| start.file_name() == Some(own.as_ref()));
        logs.extend(own.filter(|_| entry.path().is_file()).map(|(_, number)| (number, entry.path())));
    }
    let is_numbered = may_be_numbered && logs.iter().any(|(number, _)| number.is_some());
    logs.retain(|(number, _)| number.is_some() == is_numbered);
    logs.sort();
    logs.into_iter().map(|(_, path)| path).collect()
}

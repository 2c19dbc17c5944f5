//! The files that a job writes beside its data: logs, a buffer's file, a socket and their like.

use std::path::Path;

use anyhow::{Context, Result};

use super::jobs::FioJob;
use super::target::TargetFile;
use crate::facts;

/// Options whose value is a file that fio writes.
const FILES: &[&str] = &["write_iolog", "merge_blktrace_file", "donorname"];
/// Options whose value starts the names of logs, and the words that follow it there.
const LOGS: &[(&str, &[&str])] = &[
    ("write_bw_log", &["bw"]),
    ("write_iops_log", &["iops"]),
    ("write_lat_log", &["lat", "slat", "clat"]),
    ("write_hist_log", &["clat_hist"]),
];

/// A file outside fio's scratch directory that one of a job's options names.
pub struct ExtraFile {
    pub option: &'static str,
    /// The text before the path in the option's value, such as `mmap:`.
    pub lead: String,
    pub target: TargetFile,
    /// The logs that already exist, if the path is only the start of their names.
    pub logs: Vec<TargetFile>,
}

impl ExtraFile {
    pub fn targets(&self) -> impl Iterator<Item = &TargetFile> {
        [&self.target].into_iter().chain(&self.logs)
    }
}

pub fn of(job: &FioJob) -> Result<Vec<ExtraFile>> {
    let mut named: Vec<(&'static str, String, &str)> = Vec::new();
    named.extend(FILES.iter().filter_map(|option| Some((*option, String::new(), job.get(option)?))));
    if let Some((kind, path)) = job.get("mem").and_then(|value| value.split_once(':')) {
        named.push(("mem", format!("{kind}:"), path));
    }
    // A job that listens on a unix socket deletes whatever has the socket's name.
    if job.get("protocol").or(job.get("proto")) == Some("unix") {
        named.extend(job.get("filename").map(|path| ("filename", String::new(), path)));
    }
    for (option, _) in LOGS {
        let start = job.get(option).map(|start| if start.is_empty() { job.title() } else { start });
        named.extend(start.map(|start| (*option, String::new(), start)));
    }
    let extra = |(option, lead, path): (&'static str, String, &str)| {
        let (target, logs) = match LOGS.iter().find(|(own, _)| *own == option) {
            Some((_, kinds)) => logs(path, kinds),
            None => TargetFile::at(&std::path::absolute(path)?, None).map(|target| (target, Vec::new())),
        }
        .with_context(|| format!("{option}={lead}{path}"))?;
        Ok(ExtraFile { option, lead, target, logs })
    };
    // A bare name is in the scratch directory already.
    named.into_iter().filter(|(_, _, path)| path.contains('/')).map(extra).collect()
}

fn logs(path: &str, kinds: &[&str]) -> Result<(TargetFile, Vec<TargetFile>)> {
    let (folder, start) = path.rsplit_once('/').unwrap_or((".", path));
    let parent = Path::new(&format!("{folder}/")).canonicalize().with_context(|| format!("cannot use {folder}"))?;
    let names = facts::entries(&parent).into_iter().map(|(name, _)| name).filter(|name| is_log(name, start, kinds));
    let logs = names.map(|name| TargetFile::within(Some(parent.clone()), name.into(), None)).collect::<Result<_>>()?;
    Ok((TargetFile { parent: Some(parent), name: start.into(), existing: None }, logs))
}

/// A log is `START_KIND.log`, with its job's number before the `.log` or not, and with `.fz` if it is compressed.
fn is_log(name: &str, start: &str, kinds: &[&str]) -> bool {
    let middle = || name.strip_prefix(start)?.strip_prefix('_')?.trim_end_matches(".fz").strip_suffix(".log");
    middle().is_some_and(|middle| {
        let (kind, number) = middle.split_once('.').unwrap_or((middle, "1"));
        kinds.contains(&kind) && number.parse::<u32>().is_ok()
    })
}

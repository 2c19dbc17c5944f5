//! A filesystem puts off writing its metadata until it commits its journal.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::deferred::{Gauge, GaugeReading, cycles};
use super::unreported::Unreported;
use crate::facts::{Storage, entries, value};

/// The seconds between commits by default, in ext4 and in the others.
const EXT4_INTERVAL: f64 = 5.0;
const USUAL_INTERVAL: f64 = 30.0;
/// XFS's log head moves throughout a commit. Movement for longer than this is taken for another commit.
const LONGEST_COMMIT: Duration = Duration::from_secs(1);

/// A file that changes with each commit.
enum CommitFile {
    /// The first number in the file counts the commits.
    Count(PathBuf),
    /// The file has the position of the log's head.
    Head(PathBuf),
}

impl CommitFile {
    fn read(&self) -> Result<u64> {
        let (Self::Count(path) | Self::Head(path)) = self;
        let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        let mut numbers = text.split([' ', ':', '\n']).filter_map(|word| word.parse::<u64>().ok());
        let first = numbers.next().with_context(|| format!("{} has no number", path.display()))?;
        Ok(match self {
            Self::Count(_) => first,
            Self::Head(_) => first << 32 | numbers.next().unwrap_or(0),
        })
    }
}

/// A cycle ends with each commit.
pub struct JournalCommits {
    filesystem: String,
    file: CommitFile,
    /// The seconds after which a timer forces a commit. A journal that fills is committed sooner.
    interval: f64,
    last: u64,
    was_committing: bool,
    cycle_began: Instant,
    ended: u64,
}

impl JournalCommits {
    /// Nothing is returned for a filesystem that is not known to have a journal.
    pub fn gauge(storage: &Storage) -> Option<Box<dyn Gauge>> {
        let device = storage.stack.tops().first()?.file_name()?.to_str()?;
        let option = |name: &str| storage.options.iter().find_map(|option| option.strip_prefix(name));
        let commit = option("commit=").and_then(|seconds| seconds.parse().ok()).filter(|seconds| *seconds > 0.0);
        let (file, interval) = match storage.filesystem.as_str() {
            // Only a filesystem with a journal has a mode for its data.
            "ext3" | "ext4" if option("data=").is_some() => {
                let is_own = |name: &str| name.rsplit_once('-').is_some_and(|(own, _inode)| own == device);
                let dir = entries("/proc/fs/jbd2").into_iter().find(|(name, _)| is_own(name));
                (dir.map(|(_, dir)| CommitFile::Count(dir.join("info"))), commit.unwrap_or(EXT4_INTERVAL))
            }
            "xfs" => {
                let head = Path::new("/sys/fs/xfs").join(device).join("log/log_head_lsn");
                let timer = value("/proc/sys/fs/xfs/xfssyncd_centisecs").and_then(|time| time.parse::<f64>().ok());
                (Some(CommitFile::Head(head)), timer.map_or(USUAL_INTERVAL, |time| time / 100.0))
            }
            "btrfs" => {
                let dir =
                    entries("/sys/fs/btrfs").into_iter().find(|(_, dir)| dir.join("devices").join(device).exists());
                (dir.map(|(_, dir)| CommitFile::Count(dir.join("commit_stats"))), commit.unwrap_or(USUAL_INTERVAL))
            }
            _ => return None,
        };
        let Some((last, file)) = file.and_then(|file| Some((file.read().ok()?, file))) else {
            return Some(Box::new(Unreported { event: "a commit of the filesystem's journal", system: "kernel" }));
        };
        let filesystem = storage.filesystem.clone();
        let cycle_began = Instant::now();
        Some(Box::new(Self { filesystem, file, interval, last, was_committing: false, cycle_began, ended: 0 }))
    }
}

impl Gauge for JournalCommits {
    fn event(&self) -> String {
        format!("a journal commit of {}", self.filesystem)
    }

    fn read(&mut self) -> Result<GaugeReading> {
        let now = self.file.read()?;
        let is_committing = now != self.last;
        let commits = match self.file {
            CommitFile::Count(_) => now.saturating_sub(self.last),
            CommitFile::Head(_) => {
                u64::from(is_committing && (!self.was_committing || self.cycle_began.elapsed() > LONGEST_COMMIT))
            }
        };
        if commits > 0 {
            self.ended += commits;
            self.cycle_began = Instant::now();
        }
        self.last = now;
        self.was_committing = is_committing;
        Ok(GaugeReading {
            cycles: Some(cycles(self.ended, self.cycle_began.elapsed().as_secs_f64() / self.interval)),
            doing: if is_committing { vec!["journal commit"] } else { Vec::new() },
        })
    }
}

//! The mount table.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::PathBuf;

/// A line of `mountinfo`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Mount {
    id: String,
    /// The major and minor numbers of the mounted device.
    pub device: (u32, u32),
    /// The directory of the filesystem that is mounted, and where.
    pub root: PathBuf,
    pub point: PathBuf,
    pub filesystem: String,
    pub source: String,
    /// The options of the mount together with those of its filesystem.
    pub options: BTreeSet<String>,
}

fn unescape(field: &str) -> String {
    field.replace("\\040", " ").replace("\\011", "\t").replace("\\012", "\n").replace("\\134", "\\")
}

impl Mount {
    fn parse(line: &str) -> Option<Self> {
        let (own, shared) = line.split_once(" - ")?;
        let (own, shared): (Vec<_>, Vec<_>) = (own.split(' ').collect(), shared.split(' ').collect());
        let ([id, _, device, root, point, flags, ..], [filesystem, source, options]) = (&own[..], &shared[..]) else {
            return None;
        };
        let (major, minor) = device.split_once(':')?;
        Some(Self {
            id: (*id).into(),
            device: (major.parse().ok()?, minor.parse().ok()?),
            root: unescape(root).into(),
            point: unescape(point).into(),
            filesystem: (*filesystem).into(),
            source: unescape(source),
            options: flags.split(',').chain(options.split(',')).map(str::to_owned).collect(),
        })
    }

    pub fn all() -> Vec<Self> {
        let table = fs::read("/proc/self/mountinfo").unwrap_or_default();
        String::from_utf8_lossy(&table).lines().filter_map(Self::parse).collect()
    }

    /// Finds the mount that holds `file`. It uses the mount's id, since a path is ambiguous where mounts are stacked.
    pub(super) fn holding(file: &File) -> Option<Self> {
        let about = fs::read_to_string(format!("/proc/self/fdinfo/{}", file.as_raw_fd())).ok()?;
        let id = about.lines().find_map(|line| line.strip_prefix("mnt_id:"))?.trim();
        Self::all().into_iter().find(|mount| mount.id == id)
    }
}

//! The files that must be sent along with trials that run on another machine or in a guest.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use anyhow::{Context, Result};
use nix::sys::memfd::{MFdFlags, memfd_create};

use crate::plan::{Keys, Kind, Point, Value};
use crate::{setting, workload};

/// The installed programs and data that a guest needs for these keys.
pub fn carried(workload: &str, keys: &Keys) -> Result<Vec<PathBuf>> {
    Ok([workload::named(workload)?.carried(keys)?, setting::programs(keys)].concat())
}

fn file_keys(point: &Point) -> Vec<&'static str> {
    let keys = workload::named(&point.workload).map(|workload| workload.keys()).unwrap_or_default();
    keys.iter().filter(|key| matches!(key.kind, Kind::File)).map(|key| key.name).collect()
}

fn path_in<'a>(keys: &'a Keys, key: &str) -> &'a str {
    keys.named(key).and_then(Value::text).unwrap_or_default()
}

/// The files that the workloads read, such as a job file, by the names that their keys give.
pub fn files(points: &[Point]) -> Result<Vec<(String, Vec<u8>)>> {
    let of_point = |point: &Point| {
        Vec::from_iter(
            file_keys(point)
                .into_iter()
                .flat_map(|key| point.keys.iter().map(move |keys| path_in(keys, key).to_owned())),
        )
    };
    let paths: BTreeSet<String> = points.iter().flat_map(of_point).filter(|path| !path.is_empty()).collect();
    paths
        .into_iter()
        .map(|path| Ok((path.clone(), std::fs::read(&path).with_context(|| format!("cannot read {path}"))?)))
        .collect()
}

/// Copies the sent files into memory, and points the keys that name them at the copies. The copies last as long as the
/// returned values.
pub fn unpack(points: &mut [Point], files: Vec<(String, Vec<u8>)>) -> Result<Vec<File>> {
    let unpack = |(path, bytes): (String, Vec<u8>)| {
        let mut copy = File::from(memfd_create("abperf-file", MFdFlags::MFD_CLOEXEC)?);
        copy.write_all(&bytes)?;
        let place = Value::Path(format!("/proc/{}/fd/{}", std::process::id(), copy.as_raw_fd()));
        for point in points.iter_mut() {
            for key in file_keys(point) {
                point
                    .keys
                    .iter_mut()
                    .filter(|keys| path_in(keys, key) == path)
                    .for_each(|keys| keys.insert(key, place.clone()));
            }
        }
        Ok(copy)
    };
    files.into_iter().map(unpack).collect()
}

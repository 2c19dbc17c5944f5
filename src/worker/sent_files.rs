//! The files that must be sent along with trials that run on another machine or in a guest.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::plan::{Keys, Kind, Point, Value};
use crate::{memory_file, setting, workload};

/// The installed programs and data that a guest needs for these keys.
pub fn carried(workload: &str, keys: &Keys) -> Result<Vec<PathBuf>> {
    Ok([workload::named(workload)?.carried(keys)?, setting::programs(keys)].concat())
}

fn file_keys(point: &Point) -> Vec<&'static str> {
    let keys = workload::named(&point.workload).map(|workload| workload.keys()).unwrap_or_default();
    keys.iter().filter(|key| matches!(key.kind, Kind::File) && !key.meaning.is_source).map(|key| key.name).collect()
}

fn path_in<'a>(keys: &'a Keys, key: &str) -> &'a str {
    keys.named(key).and_then(Value::text).unwrap_or_default()
}

/// The files that the workloads read, such as a job file, by the names that their keys give.
pub fn files(points: &[Point]) -> Result<Vec<(String, Vec<u8>)>> {
    let mut paths = BTreeSet::new();
    for point in points {
        for key in file_keys(point) {
            paths.extend(point.keys.iter().map(|keys| path_in(keys, key)).filter(|path| !path.is_empty()));
        }
    }
    paths
        .into_iter()
        .map(|path| Ok((path.to_owned(), std::fs::read(path).with_context(|| format!("cannot read {path}"))?)))
        .collect()
}

/// Copies the sent files into memory, and points the keys that name them at the copies. The copies last as long as the
/// returned values.
pub fn unpack(points: &mut [Point], files: Vec<(String, Vec<u8>)>) -> Result<Vec<File>> {
    let mut copies = Vec::new();
    for (path, bytes) in files {
        let copy = memory_file::create("abperf-file", &bytes)?;
        for point in points.iter_mut() {
            for key in file_keys(point) {
                for keys in point.keys.iter_mut().filter(|keys| path_in(keys, key) == path) {
                    keys.insert(key, Value::Path(memory_file::path_of(&copy)));
                }
            }
        }
        copies.push(copy);
    }
    Ok(copies)
}

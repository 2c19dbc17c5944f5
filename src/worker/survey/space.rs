//! Checks that an experiment fits in the disks and the memory.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};

use super::{Site, Surveyed};
use crate::facts::{self, Storage};
use crate::plan::scheduling::SLICE;
use crate::units::rough_size;

/// The largest amount that one round's trials hold at a time. `of` gives the amount for one trial.
fn round_peak(point: &Surveyed, of: impl Fn(&Site) -> u64) -> u64 {
    let by_default = point.traits.unsafe_to_slice.is_none();
    let side_by_side = point.traits.cannot_slice.is_none() && point.point.keys[0].switch(SLICE).unwrap_or(by_default);
    let each = point.sites.iter().map(of);
    if side_by_side { each.fold(0, u64::saturating_add) } else { each.max().unwrap_or(0) }
}

/// The largest amount that the experiment's files take at a time: all the data that is kept between rounds, and the
/// largest round's own.
fn peak(points: &[Surveyed], of: impl Fn(&Site) -> u64) -> u64 {
    let (kept, renewed): (Vec<_>, Vec<_>) = points.iter().partition(|point| point.keeps_data());
    let kept: BTreeMap<_, _> = kept.iter().map(|point| (&point.shared_data, of(&point.sites[0]))).collect();
    let round =
        |point: &&Surveyed| if point.shared_data.is_some() { of(&point.sites[0]) } else { round_peak(point, &of) };
    kept.into_values().chain(renewed.iter().map(round).max()).fold(0, u64::saturating_add)
}

/// The total size of the loop devices' files. There is one in each `dir`, and only storage that `is_counted` is
/// included.
fn images(points: &[Surveyed], is_counted: impl Fn(&Storage) -> bool) -> u64 {
    let mut largest = BTreeMap::new();
    for site in points.iter().flat_map(|point| &point.sites).filter(|site| is_counted(&site.storage)) {
        let size = largest.entry(&site.storage.dir).or_default();
        *size = site.capacity.max(*size);
    }
    largest.into_values().fold(0, u64::saturating_add)
}

/// The total size of the templates, which are in `dir` even if the trials run on a new filesystem.
fn templates(points: &[Surveyed], is_counted: impl Fn(&Storage) -> bool) -> u64 {
    let sites = points.iter().flat_map(|point| &point.sites).filter(|site| is_counted(&site.storage));
    let sizes: BTreeMap<_, _> =
        sites.filter_map(|site| site.needs.template.as_ref()).map(|own| (&own.name, own.bytes)).collect();
    sizes.into_values().fold(0, u64::saturating_add)
}

fn beside_trials(points: &[Surveyed], is_counted: impl Fn(&Storage) -> bool) -> u64 {
    images(points, &is_counted).saturating_add(templates(points, &is_counted))
}

pub fn check(points: &[Surveyed]) -> Result<()> {
    let sites = || points.iter().flat_map(|point| &point.sites);
    let filesystems: BTreeMap<u64, &Storage> = sites().map(|site| (site.storage.id, &site.storage)).collect();
    for (id, storage) in filesystems {
        // A filesystem that abperf makes has no free space yet, and its files are not in `dir`.
        let here =
            |site: &Site, amount| if site.storage.id == id && site.foreseen.free_bytes.is_some() { amount } else { 0 };
        let bytes = peak(points, |site| here(site, site.needs.bytes))
            .saturating_add(beside_trials(points, |other| other.id == id));
        let files = peak(points, |site| here(site, site.needs.files));
        let dir = storage.dir.display();
        if let Some(free) = storage.free_bytes.filter(|free| bytes > *free) {
            let bytes = rough_size(bytes as f64);
            let free = rough_size(free as f64);
            bail!("the files need {bytes} in {dir}, which has {free} of free space; lower size or rows");
        }
        if let Some(free) = storage.free_inodes.filter(|free| files > *free) {
            bail!("the plan makes {files} files in {dir}, which has {free} free inodes");
        }
    }
    if let Some(site) = sites().find(|site| site.capacity > 0 && site.needs.bytes > site.capacity) {
        bail!("the files need {}, which is more than capacity", rough_size(site.needs.bytes as f64));
    }

    let in_files = peak(points, |site| if site.foreseen.in_memory() { site.needs.bytes } else { 0 });
    let buffers = points.iter().map(|point| round_peak(point, |site| site.needs.memory)).max().unwrap_or(0);
    let needed = in_files.saturating_add(buffers).saturating_add(beside_trials(points, Storage::in_memory));
    let available = facts::available_memory()?;
    ensure!(
        needed <= available / 10 * 9,
        "files in memory and buffers need {}, past the limit of 90% of the {} of memory available; \
         lower size, block, depth or cache",
        rough_size(needed as f64),
        rough_size(available as f64)
    );
    let processes = points.iter().map(|point| round_peak(point, |site| site.needs.processes as u64 + 1)).max();
    facts::allow_open_files(processes.unwrap_or(0))
}

//! Checks, before anything runs, that this machine can run a plan's points.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use nix::unistd::{AccessFlags, access};

use crate::facts::{self, Storage};
use crate::plan::{Keys, Point};
use crate::protocol::{Data, Shape};
use crate::units::rough_size;
use crate::workload::{self, Needs, Workload};

/// Where a file's pages happen to lie can suit one variant by a few percent, for as long as the file
/// lasts. So even shared files are new in every round, unless writing them would take most of the time.
const LARGEST_RENEWED: u64 = 256 << 20;

pub struct Surveyed {
    pub point: Point,
    pub shape: Shape,
    /// For each variant.
    pub sites: Vec<Site>,
    /// Names the data, if all the variants can work on the same files. Otherwise every trial loads
    /// its own, so that no variant keeps lucky or unlucky files.
    pub shared_data: Option<String>,
}

/// Where one variant's trials run, and what they take.
pub struct Site {
    pub storage: Storage,
    pub needs: Needs,
}

pub fn survey(points: Vec<Point>) -> Result<Vec<Surveyed>> {
    let mut storages = HashMap::new();
    let cpus = facts::allowed_cpus()?.len();
    let mut surveyed = Vec::new();
    for point in points {
        let workload = workload::named(&point.workload)?;
        let sites = point.keys.iter().map(|keys| site(workload, keys, &mut storages)).collect::<Result<Vec<_>>>()?;
        let data =
            |site: &Site| Some(format!("{} {:?} {}", point.workload, site.storage.dir, site.needs.data.as_ref()?));
        let shared_data = data(&sites[0]).filter(|first| sites.iter().all(|site| data(site).as_ref() == Some(first)));
        surveyed.push(Surveyed { shape: shape(&sites, cpus, shared_data.is_some()), point, sites, shared_data });
    }
    check_room(&surveyed)?;
    Ok(surveyed)
}

fn site(workload: &dyn Workload, keys: &Keys, storages: &mut HashMap<String, Storage>) -> Result<Site> {
    let dir = Some(keys.text("dir")).filter(|dir| !dir.is_empty()).unwrap_or("/");
    let unusable = || format!("cannot use dir={dir}");
    if !storages.contains_key(dir) {
        storages.insert(dir.to_owned(), Storage::of(Path::new(dir)).with_context(unusable)?);
    }
    let storage = storages[dir].clone();
    let needs = workload.needs(keys, &storage).with_context(unusable)?;
    if needs.scratch {
        let writable = access(&storage.dir, AccessFlags::W_OK | AccessFlags::X_OK);
        writable.map_err(|errno| anyhow!("cannot write in dir={dir}: {}", errno.desc()))?;
    }
    Ok(Site { storage, needs })
}

/// A point is scheduled for the most demanding of its variants.
fn shape(sites: &[Site], cpus: usize, shared: bool) -> Shape {
    let shapes = || sites.iter().map(|site| &site.needs.shape);
    let crowded = sites.iter().any(|site| site.needs.lanes > cpus).then(|| "it has more threads than CPUs".into());
    Shape {
        unsafe_to_slice: shapes().find_map(|shape| shape.unsafe_to_slice.clone()),
        cannot_slice: shapes().find_map(|shape| shape.cannot_slice.clone()).or(crowded),
        writes: shapes().any(|shape| shape.writes),
        syncs_at_end: shapes().any(|shape| shape.syncs_at_end),
        data: match sites[0].needs.scratch {
            false => Data::None,
            true if shared => Data::Shared,
            true => Data::Own,
        },
        parallel: sites.iter().any(|site| site.needs.lanes > 1),
        counted: shapes().any(|shape| shape.counted),
        notes: shapes().flat_map(|shape| shape.notes.clone()).collect(),
    }
}

impl Surveyed {
    /// Whether the shared data is loaded once, and not for every round.
    pub fn keeps_data(&self) -> bool {
        self.shared_data.is_some() && self.sites[0].needs.bytes > LARGEST_RENEWED
    }

    /// The most that one round's own trials hold at a time, of something that `of` measures.
    fn peak(&self, of: impl Fn(&Site) -> u64) -> u64 {
        let by_default = self.shape.unsafe_to_slice.is_none();
        let side_by_side =
            self.shape.cannot_slice.is_none() && self.point.keys[0].switch("slice").unwrap_or(by_default);
        let each = self.sites.iter().map(of);
        if side_by_side { each.fold(0, u64::saturating_add) } else { each.max().unwrap_or(0) }
    }
}

/// The most that the experiment holds at a time: all the data that is kept, and the largest round's.
fn peak(points: &[Surveyed], of: impl Fn(&Site) -> u64) -> u64 {
    let (kept, renewed): (Vec<_>, Vec<_>) = points.iter().partition(|point| point.keeps_data());
    let kept: BTreeMap<_, _> = kept.iter().map(|point| (&point.shared_data, of(&point.sites[0]))).collect();
    let round = |point: &&Surveyed| if point.shared_data.is_some() { of(&point.sites[0]) } else { point.peak(&of) };
    kept.into_values().chain(renewed.iter().map(round).max()).fold(0, u64::saturating_add)
}

fn check_room(points: &[Surveyed]) -> Result<()> {
    let sites = points.iter().flat_map(|point| &point.sites).filter(|site| site.needs.scratch);
    let filesystems: BTreeMap<u64, &Storage> = sites.map(|site| (site.storage.id, &site.storage)).collect();
    for (id, storage) in filesystems {
        let here = |site: &Site, amount| if site.storage.id == id { amount } else { 0 };
        let (bytes, files) = (peak(points, |s| here(s, s.needs.bytes)), peak(points, |s| here(s, s.needs.files)));
        let dir = storage.dir.display();
        if let Some(free) = storage.free_bytes.filter(|free| bytes > *free) {
            let (bytes, free) = (rough_size(bytes as f64), rough_size(free as f64));
            return Err(anyhow!("the files need {bytes} in {dir}, which has {free} of free space; lower size"));
        }
        if let Some(free) = storage.free_inodes.filter(|free| files > *free) {
            return Err(anyhow!("the plan makes {files} files in {dir}, which has {free} free inodes"));
        }
    }

    let in_files = peak(points, |site| if site.storage.in_memory() { site.needs.bytes } else { 0 });
    let buffers = points.iter().map(|point| point.peak(|site| site.needs.memory)).max().unwrap_or(0);
    let (needed, available) = (in_files.saturating_add(buffers), facts::available_memory()?);
    ensure!(
        needed <= available / 10 * 9,
        "files in memory and buffers need {}, past the limit of 90% of the {} of memory available; lower size, block or depth",
        rough_size(needed as f64),
        rough_size(available as f64)
    );
    let processes = points.iter().map(|point| point.peak(|site| site.needs.processes as u64 + 1)).max();
    facts::allow_open_files(processes.unwrap_or(0))
}

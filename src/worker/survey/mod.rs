//! Checks, before anything runs, that this machine and this user can run a plan's points.

mod space;

use std::cell::Cell;
use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use nix::unistd::{AccessFlags, access};

use super::catalogue;
use crate::facts::{self, Storage};
use crate::journal::guardian::Holds;
use crate::observe;
use crate::observe::stacks::Sampler;
use crate::plan::Content;
use crate::plan::{Keys, Point};
use crate::protocol::{CachedData, ProfileKind, Traits};
use crate::setting::{self, CAPACITY, Demands, FS, VariantSurvey};
use crate::workload::{self, DIR, Needs, Workload};

/// Where a file's pages happen to lie can suit one variant by a few percent, for as long as the file
/// lasts. So even shared files are new in every round, unless writing them would take most of the time.
const LARGEST_RENEWED: u64 = 256 << 20;

pub struct Surveyed {
    pub point: Point,
    pub workload: &'static dyn Workload,
    /// The phases to run.
    pub steps: Vec<String>,
    pub traits: Traits,
    /// There is one site for each variant.
    pub sites: Vec<Site>,
    /// A name for the data, if all the variants can work on the same files. Otherwise every trial loads its own, so
    /// that no variant keeps lucky or unlucky files.
    pub shared_data: Option<String>,
}

/// Where one variant's trials run, and the resources that they need.
pub struct Site {
    /// The storage that holds `dir`.
    pub storage: Storage,
    /// The storage that the workload will run on. It differs from `storage` if abperf makes a filesystem.
    pub foreseen: Storage,
    /// The size of the variant's loop device, or 0 if it has none.
    pub capacity: u64,
    pub cpus: Vec<usize>,
    pub needs: Needs,
    /// Whether a trial's command has been seen to leave a server running.
    pub leaves_server: Cell<bool>,
}

impl Site {
    pub fn delegates(&self) -> bool {
        self.needs.traits.kind.delegates()
    }
}

impl Surveyed {
    /// Whether the shared data is loaded once, and not for every round.
    pub fn keeps_data(&self) -> bool {
        self.shared_data.is_some() && self.sites[0].needs.bytes > LARGEST_RENEWED
    }
}

pub fn survey(points: Vec<Point>, destroy: &[String], holds: Holds) -> Result<Vec<Surveyed>> {
    let catalogue = catalogue();
    let mut storages = HashMap::new();
    let mut problems = Vec::new();
    for (point, keys) in points.iter().flat_map(|point| point.keys.iter().map(move |keys| (point, keys))) {
        workload::named(&point.workload)?.permit(keys, destroy)?;
        let is_shell_text =
            |key: &str| matches!(catalogue.meaning(&point.workload, key).content, Content::Command | Content::Hook);
        workload::check_syntax(keys, is_shell_text)?;
        let dir = dir_of(keys);
        if !storages.contains_key(dir) {
            storages
                .insert(dir.to_owned(), Storage::of(Path::new(dir)).with_context(|| format!("cannot use dir={dir}"))?);
        }
        for problem in setting::survey(&VariantSurvey { keys, storage: &storages[dir], destroy, holds }) {
            if !problems.contains(&problem) {
                problems.push(problem);
            }
        }
    }
    if !problems.is_empty() {
        bail!(problems.join(". "));
    }
    let surveyed = points.into_iter().map(|point| survey_point(point, &storages)).collect::<Result<Vec<_>>>()?;
    space::check(&surveyed)?;
    Ok(surveyed)
}

fn dir_of(keys: &Keys) -> &str {
    keys.text(DIR)
}

fn survey_point(mut point: Point, storages: &HashMap<String, Storage>) -> Result<Surveyed> {
    let workload = workload::named(&point.workload)?;
    workload.agree(&mut point.keys);
    let demands = setting::demands(&point.keys);
    let mut sites =
        point.keys.iter().map(|keys| site(workload, keys, &storages[dir_of(keys)])).collect::<Result<Vec<_>>>()?;
    // A filesystem's size shapes its journal and its allocation, so it differs only if the user says so.
    let largest = sites.iter().map(|site| site.capacity).max().unwrap_or(0);
    for (site, keys) in sites.iter_mut().zip(&point.keys) {
        if site.capacity > 0 && !keys.has(CAPACITY) {
            site.capacity = largest;
        }
    }
    let data = |site: &Site| Some(format!("{} {:?} {}", point.workload, site.storage.dir, site.needs.data.as_ref()?));
    let is_shared = |first: &String| !demands.own_data && sites.iter().all(|site| data(site).as_ref() == Some(first));
    let shared_data = data(&sites[0]).filter(is_shared);
    let traits = traits(&sites, demands, shared_data.is_some());
    let steps = workload.steps(&point.phases);
    Ok(Surveyed { point, workload, steps, traits, sites, shared_data })
}

fn site(workload: &dyn Workload, keys: &Keys, storage: &Storage) -> Result<Site> {
    let dir = dir_of(keys);
    let foreseen = setting::foresee(keys, storage);
    let needs = workload.needs(keys, &foreseen).with_context(|| format!("cannot use dir={dir}"))?;
    if needs.scratch || keys.has(FS) {
        let writable = access(&storage.dir, AccessFlags::W_OK | AccessFlags::X_OK);
        writable.map_err(|errno| anyhow!("cannot write in dir={dir}: {}", errno.desc()))?;
    }
    Ok(Site {
        capacity: setting::capacity(keys, needs.bytes, needs.files).unwrap_or(0),
        cpus: setting::cpus_for(keys, storage)?.map_or_else(|| facts::allowed_cpus(0), Ok)?,
        storage: storage.clone(),
        foreseen,
        needs,
        leaves_server: Cell::new(false),
    })
}

/// A point is scheduled for the most demanding of its variants.
fn traits(sites: &[Site], demands: Demands, shared: bool) -> Traits {
    let all = sites.iter().map(|site| site.needs.traits.clone()).reduce(Traits::with).unwrap_or_default();
    let footprint = |site: &Site| site.needs.template.as_ref().map(|template| template.footprint.clone());
    let crowded =
        sites.iter().any(|site| site.needs.lanes > site.cpus.len()).then_some("it has more threads than CPUs");
    Traits {
        unsafe_to_slice: all.unsafe_to_slice.or(demands.hazard.map(Into::into)),
        cannot_slice: all.cannot_slice.or(demands.exclusive.or(crowded).map(Into::into)),
        data: match sites[0].needs.scratch {
            false => CachedData::None,
            true if shared
                || sites.iter().all(|site| footprint(site).is_some() && footprint(site) == footprint(&sites[0])) =>
            {
                CachedData::Shared
            }
            true => CachedData::Own,
        },
        parallel: sites.iter().any(|site| site.needs.lanes > 1),
        needs_inspection: demands.inspection || all.needs_inspection,
        profile_kinds: profile_kinds(),
        ..all
    }
}

/// The kinds of profile that this user may take on this machine.
fn profile_kinds() -> Vec<ProfileKind> {
    let all = [(ProfileKind::Stacks, Sampler::is_allowed()), (ProfileKind::Observers, observe::has_probes())];
    all.into_iter().filter_map(|(profile_kind, is_allowed)| is_allowed.then_some(profile_kind)).collect()
}

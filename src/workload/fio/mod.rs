//! `fio`: an existing job file, run by the installed fio. Each reporting group is a phase.

mod confine;
mod denial;
mod extras;
mod files;
mod hooks;
mod jobs;
mod keys;
mod logging;
mod pace;
mod permission;
mod proof;
mod redirect;
mod replay;
mod role;
mod target;
mod trial;

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use nix::unistd::{AccessFlags, access};

pub use self::role::ROLE;

use self::confine::{Confinement, Means};
use self::files::{JobFiles, read_jobs};
use self::hooks::JobHooks;
use self::jobs::{FioJob, ReportingGroup};
use self::keys::{JOB, KEYS, OPTION};
use self::permission::GivenUp;
use self::role::{CALL_HOOK, CONFINE, PROBE, SERVE_HOOKS};
use self::target::TargetFile;
use super::{Needs, Prepared, TrialContext, Workload};
use crate::facts::{self, Storage};
use crate::plan::{Conflict, Declaration, Entry, Keys, Phase, Value};
use crate::protocol::{Traits, TrialKind};
use crate::setting::FS;
use crate::units::Metric;
use crate::workload::DIR;

pub struct Fio;

/// Acts as the helper that `arguments` name.
pub fn serve(arguments: &[OsString]) -> Result<()> {
    match arguments {
        [task, means] if task == PROBE => confine::probe(means),
        [task, file, program @ ..] if task == CONFINE => {
            postcard::from_bytes::<Confinement>(&std::fs::read(file)?)?.start(program)
        }
        [task, file] if task == SERVE_HOOKS => postcard::from_bytes::<JobHooks>(&std::fs::read(file)?)?.serve(),
        [task, hook] if task == CALL_HOOK => hooks::call(hook),
        _ => bail!("{ROLE} is for abperf's own use"),
    }
}

/// The directory that a target is in. It is absent if that is `dir`, or if the target is a device.
fn place(target: &TargetFile) -> Option<&Path> {
    target.parent.as_deref().filter(|_| target.existing.is_none() || target.file().is_some())
}

fn existing(jobs: &[(FioJob, JobFiles)]) -> Vec<&Option<PathBuf>> {
    jobs.iter().flat_map(|(_, files)| &files.data).map(|target| &target.existing).collect()
}

/// Describes one phase. `groups` has the phase's group of jobs in each variant.
fn phase(groups: &[&ReportingGroup]) -> Result<Phase> {
    let measured = || groups.iter().flat_map(|group| group.jobs).filter(|job| job.is_measured());
    let primary = Metric::primary(Metric::operations(), Metric::mean_latency(), measured().map(pace::is_paced));
    for job in measured().filter(|_| primary == Metric::mean_latency()) {
        if let Some(option) = ["gtod_reduce", "disable_lat"].into_iter().find(|option| job.is_on(option)) {
            let name = &job.name;
            bail!("at a fixed rate only latency can move, and fio's job {name} does not time it; set fio.{option}=0");
        }
    }
    let name = groups[0].phase.as_deref().unwrap_or_default();
    Ok(Phase { params: jobs::shared(measured()), ..Phase::new(name, primary) })
}

impl Entry for Fio {
    fn name(&self) -> &'static str {
        "fio"
    }

    fn about(&self) -> &'static str {
        "A job file, run by the installed fio"
    }

    fn keys(&self) -> &'static [Declaration] {
        KEYS
    }

    /// Sets `dir` to where the job's files are, if it can, because the storage's facts and settings are about `dir`.
    fn complete(&self, keys: &mut Keys) {
        if keys.has(DIR) {
            return;
        }
        let jobs = read_jobs(keys).unwrap_or_default();
        let places: Option<Vec<&Path>> = jobs.iter().flat_map(|(_, files)| &files.data).map(place).collect();
        let is_named = |place: &&&Path| std::env::current_dir().is_ok_and(|here| here != **place);
        let first = places.iter().flatten().next().filter(is_named);
        if let Some(place) = first.filter(|place| !place.is_dir() || access(**place, AccessFlags::W_OK).is_ok()) {
            keys.set(DIR, Value::Path(place.display().to_string()));
            // A bare name may be a link into that place. The new `dir` is kept only if the job still finds the same
            // files.
            if read_jobs(keys).is_ok_and(|moved| existing(&moved) == existing(&jobs)) {
                return;
            }
        }
        keys.set(DIR, Value::Path(".".into()));
    }

    fn check(&self, keys: &Keys) -> Result<(), Conflict> {
        Conflict::unless(keys.has(JOB), JOB, "fio needs a job file: give job=FILE")?;
        keys.family(OPTION).try_for_each(|(name, value)| {
            let is_plain =
                name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') && !value.contains(['\n', '\r', ';', '#']);
            Conflict::named_unless(
                is_plain && !value.contains("${"),
                &OPTION.member(name),
                "a job file cannot hold that",
            )
        })
    }

    fn phases(&self, variants: &[Keys]) -> Result<Vec<Phase>> {
        let all = variants.iter().map(jobs::read).collect::<Result<Vec<_>>>()?;
        let measured = |jobs| Vec::from_iter(jobs::groups(jobs).into_iter().filter(|group| group.phase.is_some()));
        let groups: Vec<Vec<ReportingGroup>> = all.iter().map(|jobs| measured(jobs)).collect();
        ensure!(
            groups.iter().all(|own| !own.is_empty()),
            "none of the jobs does I/O that fio reports, so there is nothing to measure"
        );
        ensure!(
            groups.iter().all(|own| own.len() == groups[0].len()),
            "the variants' jobs must have as many groups as each other"
        );
        (0..groups[0].len()).map(|index| phase(&Vec::from_iter(groups.iter().map(|own| &own[index])))).collect()
    }
}

impl Workload for Fio {
    fn permit(&self, keys: &Keys, destroy: &[String]) -> Result<()> {
        let jobs = read_jobs(keys)?;
        let given_up = GivenUp::new(destroy);
        let only_reads = jobs.iter().all(|(_, files)| !files.writes);
        for (job, files) in &jobs {
            let name = || format!("fio's job {}", job.name);
            given_up.check(job, files).with_context(name)?;
            if Means::available()?.are_none() {
                given_up.check_unconfined(job, files, only_reads).with_context(name)?;
            }
        }
        facts::find_program("fio").map(drop).context("fio is not installed")
    }

    fn needs(&self, keys: &Keys, storage: &Storage) -> Result<Needs> {
        let jobs = read_jobs(keys)?;
        let setting = keys.iter().map(|(key, _)| key).find(|key| *key == "fs" || key.starts_with("queue."));
        let mut parents = BTreeSet::new();
        let mut sizes = HashMap::new();
        for (job, files) in &jobs {
            let reach = files.reach(job).unwrap_or(0);
            for target in &files.data {
                let is_here = match &target.existing {
                    None => target.parent.as_ref().is_none_or(|parent| *parent == storage.dir),
                    Some(_) if keys.has(FS) => false,
                    Some(path) => path.canonicalize()?.starts_with(&storage.dir),
                };
                if let Some(key) = setting.filter(|_| !is_here) {
                    bail!("{key} applies under it, and fio's job {} works elsewhere; set fio.filename=NAME", job.name);
                }
                if is_here && target.existing.is_none() {
                    let size = sizes.entry(&target.name).or_insert(0);
                    *size = reach.max(*size);
                }
            }
            // An existing file needs a scratch directory only if fio writes it anew, so an unwritable directory is
            // skipped.
            let places = files.all().filter_map(|target| Some((place(target)?, target.existing.is_none())));
            parents.extend(places);
        }
        let is_needed = |(parent, is_new): &(&Path, bool)| *is_new || access(*parent, AccessFlags::W_OK).is_ok();
        let mut elsewhere: Vec<PathBuf> =
            parents.into_iter().filter(is_needed).map(|(parent, _)| parent.into()).collect();
        elsewhere.dedup();
        elsewhere.retain(|parent| *parent != storage.dir);
        let traits = Traits {
            cannot_slice: Some("fio times itself".into()),
            writes: !storage.in_memory() && jobs.iter().any(|(_, files)| files.writes),
            kind: TrialKind::Tool,
            needs_inspection: keys.family(OPTION).next().is_some(),
            ..Traits::default()
        };
        let bytes = sizes.into_values().fold(0, u64::saturating_add);
        Ok(Needs { traits, processes: 1, lanes: 1, scratch: true, elsewhere, bytes, ..Needs::default() })
    }

    fn carried(&self, _keys: &Keys) -> Result<Vec<PathBuf>> {
        Ok(vec![facts::find_program("fio").context("fio is not installed")?])
    }

    fn steps(&self, _phases: &[Phase]) -> Vec<String> {
        vec![String::new()]
    }

    fn prepare(&self, context: &TrialContext, _progress: &mut dyn FnMut()) -> Result<Box<dyn Prepared>> {
        trial::prepare(context)
    }
}

//! `fio`: an existing job file, run by the installed fio. Each reporting group is a phase.

mod jobs;
mod proof;
mod targets;

use std::collections::BTreeMap;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use self::jobs::Job;
use self::proof::Expected;
use self::targets::Target;
use super::command::Shell;
use super::{Needs, Prepared, Seat, Workload};
use crate::facts::{self, Storage};
use crate::plan::{Conflict, Entry, Key, Keys, Kind, Phase, Value};
use crate::protocol::Shape;
use crate::units::Metric;

const KEYS: &[Key] = &[
    Key::new("job", Kind::File, "The job file"),
    Key::new("fio.NAME", Kind::Any, "An option for every job, whatever the file says, as in fio.ioengine=io_uring"),
    Key::new("dir", Kind::Path, "Where the files go that the job gives no directory; by default, here"),
];

pub struct Fio;

fn targets(job: &Job, keys: &Keys) -> Result<Vec<Target>> {
    let dir = Some(keys.text("dir")).filter(|dir| !dir.is_empty()).unwrap_or(".");
    let dir = keys.get("fs").is_none().then_some(Path::new(dir));
    targets::of(job, dir).with_context(|| format!("fio's job {}", job.name))
}

fn all_targets(jobs: &[Job], keys: &Keys) -> Result<Vec<Target>> {
    Ok(jobs.iter().map(|job| targets(job, keys)).collect::<Result<Vec<_>>>()?.concat())
}

/// The directory that a target is in, unless that is `dir`.
fn place(target: &Target) -> Option<&Path> {
    match target {
        Target::Existing(path) => path.parent().filter(|_| path.is_file()),
        Target::New { parent, .. } => parent.as_deref(),
    }
}

impl Entry for Fio {
    fn name(&self) -> &'static str {
        "fio"
    }

    fn about(&self) -> &'static str {
        "A job file, run by the installed fio"
    }

    fn keys(&self) -> &'static [Key] {
        KEYS
    }

    /// The facts and settings of the storage are about `dir`, so it follows the job's files.
    fn complete(&self, keys: &mut Keys) {
        let targets = jobs::read(keys).and_then(|jobs| all_targets(&jobs, keys)).unwrap_or_default();
        let places: Option<Vec<&Path>> = targets.iter().map(place).collect();
        let is_named = |place: &&&Path| std::env::current_dir().is_ok_and(|here| here != **place);
        let first = places.iter().flatten().next().filter(is_named).map(|place| place.display().to_string());
        if keys.get("dir").is_none() {
            keys.insert("dir", Value::Path(first.unwrap_or(".".into())));
        }
    }

    fn check(&self, keys: &Keys) -> Result<(), Conflict> {
        Conflict::unless(keys.get("job").is_some(), "job", "fio needs a job file: give job=FILE")?;
        keys.family("fio.").try_for_each(|(name, value)| {
            let is_plain =
                name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') && !value.contains(['\n', '\r', ';', '#']);
            Conflict::unless(is_plain && !value.contains("${"), &format!("fio.{name}"), "a job file cannot hold that")
        })
    }

    fn phases(&self, variants: &[Keys]) -> Result<Vec<Phase>> {
        let all = variants.iter().map(jobs::read).collect::<Result<Vec<_>>>()?;
        let groups: Vec<_> = all.iter().map(|jobs| jobs::groups(jobs)).collect();
        ensure!(
            groups.iter().all(|own| own.len() == groups[0].len()),
            "the variants' jobs must have as many groups as each other"
        );
        let phase = |(index, group): (usize, &jobs::Group)| Phase {
            params: jobs::shared(groups.iter().flat_map(|own| own[index].jobs)),
            ..Phase::new(&group.name, Metric::operations())
        };
        Ok(groups[0].iter().enumerate().map(phase).collect())
    }
}

impl Workload for Fio {
    fn permit(&self, keys: &Keys, destroy: &[String]) -> Result<()> {
        for job in jobs::read(keys)? {
            targets::check(&job, &targets(&job, keys)?, destroy).with_context(|| format!("fio's job {}", job.name))?;
        }
        facts::find_program("fio").map(drop).context("fio is not installed")
    }

    fn needs(&self, keys: &Keys, storage: &Storage) -> Result<Needs> {
        let (jobs, mut elsewhere, mut sizes) = (jobs::read(keys)?, Vec::new(), BTreeMap::new());
        let setting = keys.iter().map(|(key, _)| key).find(|key| *key == "fs" || key.starts_with("queue."));
        for (index, job) in jobs.iter().enumerate() {
            let targets = targets(job, keys)?;
            for target in &targets {
                let is_here = match target {
                    Target::New { parent, .. } => parent.as_ref().is_none_or(|parent| *parent == storage.dir),
                    Target::Existing(path) => keys.get("fs").is_none() && path.starts_with(&storage.dir),
                };
                if let Some(key) = setting.filter(|_| !is_here) {
                    anyhow::bail!(
                        "{key} applies under it, and fio's job {} works elsewhere; set fio.filename=NAME",
                        job.name
                    );
                }
                match target {
                    Target::New { name, .. } if is_here => {
                        let copies =
                            if name.is_some() { 1 } else { job.count("numjobs").saturating_mul(job.count("nrfiles")) };
                        let size = sizes.entry(name.clone().ok_or(index)).or_insert(0);
                        *size = targets::reach(job, targets.len()).unwrap_or(0).saturating_mul(copies).max(*size);
                    }
                    Target::New { parent: Some(parent), .. } if !elsewhere.contains(parent) => {
                        elsewhere.push(parent.clone())
                    }
                    _ => {}
                }
            }
        }
        let shape = Shape {
            cannot_slice: Some("fio times itself".into()),
            writes: !storage.in_memory() && jobs.iter().any(targets::writes),
            counted: true,
            fixed: true,
            needs_inspection: keys.family("fio.").next().is_some(),
            ..Shape::default()
        };
        let bytes = sizes.into_values().fold(0, u64::saturating_add);
        Ok(Needs { shape, processes: 1, lanes: 1, scratch: true, elsewhere, bytes, ..Needs::default() })
    }

    fn carried(&self, _keys: &Keys) -> Result<Vec<std::path::PathBuf>> {
        Ok(vec![facts::find_program("fio").context("fio is not installed")?])
    }

    fn steps(&self, _phases: &[Phase]) -> Vec<String> {
        vec![String::new()]
    }

    fn prepare(&self, seat: &Seat, _progress: &mut dyn FnMut()) -> Result<Box<dyn Prepared>> {
        let jobs = jobs::read(seat.keys)?;
        let mut expected = Expected { keys: seat.keys.clone(), jobs: jobs.clone(), undirect: None, is_counted: true };
        let mut redirected = jobs;
        for job in &mut redirected {
            let targets = targets(job, seat.keys)?;
            let scratch = |parent: Option<&Path>| {
                let other = seat.elsewhere.iter().find(|(own, _)| Some(own.as_path()) == parent);
                other.map_or(seat.dir, |(_, scratch)| scratch).to_owned()
            };
            for target in targets.iter().filter(|_| job.is_direct()) {
                let is_device = matches!(target, Target::Existing(path) if path.metadata().is_ok_and(|file| file.file_type().is_block_device()));
                match Storage::of(
                    place(target).filter(|_| matches!(target, Target::Existing(_))).unwrap_or(&scratch(place(target))),
                ) {
                    Ok(storage) if !is_device => {
                        expected.undirect = expected.undirect.take().or(storage.why_not_direct());
                        expected.is_counted &= storage.device.is_some();
                    }
                    _ => expected.is_counted &= is_device,
                }
            }
            expected.is_counted &= !targets.is_empty();
            targets::redirect(job, &targets, scratch)?;
            // The first run reports each job by itself, to prove its options. Only fio can merge percentiles.
            job.set("group_reporting", if seat.inspect { "0" } else { "1" });
        }
        std::fs::write(seat.board, jobs::write(&redirected))?;
        let text = format!("exec fio --output-format=json --eta=never {}", seat.board.display());
        Shell::prepare(seat, text, Some(Box::new(move |printed, usage, found| expected.read(printed, usage, found))))
    }
}

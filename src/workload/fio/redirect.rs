//! Points jobs at their files. A file that does not exist is made in a scratch directory beside where it was wanted.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::files::{JobFiles, NO_FILES, Naming};
use super::jobs::FioJob;
use super::permission::GivenUp;
use super::replay::Trace;
use super::target::{TargetFile, is_plain};
use crate::workload::{DIR, TrialContext};

/// A line of an iolog holds a name of at most 256 bytes.
const LONGEST_IN_LOG: usize = 250;

/// A link in a scratch directory that fio is given in place of an existing file.
///
/// fio lays a file out by deleting it and making a new one. The kernel can allow that only for a whole
/// directory, so fio replaces the link, and abperf passes the change on.
#[derive(Clone, Serialize, Deserialize)]
pub struct StandIn {
    link: PathBuf,
    file: PathBuf,
    is_given_up: bool,
}

impl StandIn {
    /// Does to the file what fio has done to the link.
    pub fn pass_on(&self) -> Result<()> {
        let now = self.link.symlink_metadata().ok();
        let name = self.file.display();
        let is_file = |now: &fs::Metadata| self.file.metadata().is_ok_and(|file| file.ino() == now.ino());
        if now.as_ref().is_some_and(|now| now.is_symlink() || is_file(now)) {
            return Ok(());
        }
        ensure!(self.is_given_up, "fio was kept from writing {name} anew; if it may, add --destroy {name}");
        match fs::remove_file(&self.file) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            _ if now.is_some() => fs::hard_link(&self.link, &self.file),
            _ => Ok(()),
        }
        .with_context(|| format!("cannot replace {name}"))
    }
}

pub struct Redirector<'a> {
    context: &'a TrialContext<'a>,
    /// The key `dir`, with its links resolved.
    dir: Option<PathBuf>,
    given_up: &'a GivenUp<'a>,
    /// The links by which fio reaches paths that a job file cannot hold.
    aliases: HashMap<PathBuf, PathBuf>,
    copied_logs: usize,
    pub stand_ins: Vec<StandIn>,
    pub notes: Vec<String>,
}

impl<'a> Redirector<'a> {
    pub fn new(context: &'a TrialContext<'a>, given_up: &'a GivenUp<'a>) -> Self {
        let dir = Path::new(context.keys.text(DIR)).canonicalize().ok();
        Self {
            context,
            dir,
            given_up,
            aliases: HashMap::new(),
            copied_logs: 0,
            stand_ins: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// The scratch directory that stands for `parent`.
    pub fn scratch(&self, parent: &Option<PathBuf>) -> Result<&'a Path> {
        let Some(parent) = parent.as_ref().filter(|_| *parent != self.dir) else { return Ok(self.context.dir) };
        let found = self.context.elsewhere.iter().find(|(own, _)| own == parent).map(|(_, scratch)| scratch.as_path());
        found.with_context(|| format!("there is no scratch directory in {}; its files have changed", parent.display()))
    }

    pub fn redirect(&mut self, job: &mut FioJob, files: &JobFiles) -> Result<()> {
        // Even with an engine that opens no file, fio would delete the one that the job names.
        if NO_FILES.contains(&job.engine()) {
            ["unlink", "unlink_each_loop"].iter().for_each(|option| job.remove(option));
        }
        match &files.naming {
            Naming::None => {}
            Naming::Listed => {
                let paths = files.data.iter().map(|target| self.spell_target(target)).collect::<Result<_>>()?;
                job.remove("directory");
                job.set("filename", &join(paths));
            }
            Naming::Generated { parents, format } => {
                job.set("directory", &self.directories(parents, &files.data)?);
                job.set("filename_format", format);
            }
            Naming::Opened => {
                job.remove("directory");
                job.set("opendir", &self.spell_directory(&files.data[0].name)?);
            }
            Naming::Replayed(traces) => self.redirect_replay(job, traces, &files.data)?,
        }
        // A pattern in single quotes is a file to read, and fio runs in another directory.
        for option in ["buffer_pattern", "verify_pattern"] {
            let file = job.get(option).and_then(|pattern| pattern.strip_prefix('\'')?.strip_suffix('\''));
            if let Some(file) = file.map(Path::new).filter(|file| file.is_file()) {
                let alias = self.alias(&std::path::absolute(file)?)?;
                job.set(option, &format!("'{}'", alias.display()));
            }
        }
        for extra in &files.extras {
            let TargetFile { parent, name, existing } = &extra.target;
            let path = match parent.as_ref().filter(|parent| self.given_up.covers(parent)) {
                Some(parent) => self.spell_file(parent, name)?,
                None => {
                    extra.logs.iter().try_for_each(|log| self.stand_in(log))?;
                    if let (Some(parent), None) = (parent, existing) {
                        let option = extra.option;
                        let parent = parent.display();
                        self.notes
                            .push(format!("the new files of {option} were not kept; --destroy {parent} keeps them"));
                    }
                    self.spell_target(&extra.target)?
                }
            };
            job.set(extra.option, &format!("{}{path}", extra.lead));
        }
        Ok(())
    }

    /// The value of `directory` for files that fio names by itself. If they all exist and must be kept, fio uses them
    /// in their own directories. Otherwise it uses scratch directories.
    fn directories(&mut self, parents: &[Option<PathBuf>], targets: &[TargetFile]) -> Result<String> {
        let is_in_place = targets.iter().all(|target| target.existing.is_some() && !self.may_replace(target));
        if !is_in_place {
            targets.iter().try_for_each(|target| self.stand_in(target))?;
        }
        let directory = |parent: &Option<PathBuf>| {
            let own = parent.clone().or(self.dir.clone()).filter(|_| is_in_place);
            self.spell_directory(&own.map_or_else(|| self.scratch(parent).map(Into::into), Ok)?)
        };
        Ok(join(parents.iter().map(directory).collect::<Result<_>>()?))
    }

    fn redirect_replay(&mut self, job: &mut FioJob, traces: &[Trace], targets: &[TargetFile]) -> Result<()> {
        let mut renamed = BTreeMap::new();
        match targets {
            [] => {}
            [target] if job.get("replay_redirect").is_some() => job.set("replay_redirect", &self.spell_target(target)?),
            _ => {
                for (name, target) in traces.iter().flat_map(|trace| &trace.names).zip(targets) {
                    let (parent, own) = self.place(target)?;
                    let path = parent.join(&own).to_str().map(str::to_owned);
                    let path = path.filter(|path| path.len() <= LONGEST_IN_LOG && !path.contains(char::is_whitespace));
                    let path =
                        path.map_or_else(|| anyhow::Ok(self.alias(&parent)?.join(own).display().to_string()), Ok)?;
                    renamed.insert(name.as_str(), path);
                }
            }
        }
        let mut logs = Vec::new();
        for trace in traces {
            let is_renamed = |name: &String| renamed.get(name.as_str()).is_some_and(|path| path != name);
            if trace.is_text() && trace.names.iter().any(is_renamed) {
                self.copied_logs += 1;
                let copy = format!(".abperf-log-{}", self.copied_logs);
                trace.copy(&self.context.dir.join(&copy), &renamed).context("cannot copy the log")?;
                logs.push(copy);
            } else {
                logs.push(
                    if is_plain(&trace.path) { trace.path.clone() } else { self.alias(&trace.path)? }
                        .display()
                        .to_string(),
                );
            }
        }
        job.set("read_iolog", &join(logs));
        // fio would put `directory` before the log's names, and takes its files from the log alone.
        if !targets.is_empty() {
            ["directory", "filename", "opendir"].iter().for_each(|option| job.remove(option));
        }
        Ok(())
    }

    fn may_replace(&self, target: &TargetFile) -> bool {
        target.file().is_some_and(|file| self.given_up.covers(file))
    }

    /// Makes a target's directories in its scratch directory, and a link there if it exists.
    fn stand_in(&mut self, target: &TargetFile) -> Result<()> {
        let link = self.scratch(&target.parent)?.join(&target.name);
        if let Some(folder) = link.parent().filter(|_| target.name.components().count() > 1) {
            fs::create_dir_all(folder)?;
        }
        // Jobs may share a file.
        if let Some(path) = target.existing.as_ref().filter(|_| !link.is_symlink()) {
            let file = path.canonicalize()?;
            symlink(&file, &link).with_context(|| format!("cannot link to {}", file.display()))?;
            self.stand_ins.push(StandIn { link, file, is_given_up: self.may_replace(target) });
        }
        Ok(())
    }

    /// The directory in which fio is to find a target, and its name there.
    fn place(&mut self, target: &TargetFile) -> Result<(PathBuf, PathBuf)> {
        // If the filesystem has no links, fio gets the file itself, and can still write into it.
        let is_linked = self.may_replace(target) && self.stand_in(target).is_ok();
        Ok(match target.existing.as_ref().filter(|_| !is_linked).and_then(|path| path.parent().zip(path.file_name())) {
            Some((parent, name)) => (parent.into(), name.into()),
            None => (self.scratch(&target.parent)?.into(), target.name.clone()),
        })
    }

    fn spell_target(&mut self, target: &TargetFile) -> Result<String> {
        let (parent, name) = self.place(target)?;
        self.spell_file(&parent, &name)
    }

    fn spell_file(&mut self, parent: &Path, name: &Path) -> Result<String> {
        Ok(format!("{}/{}", self.spell_directory(parent)?, name.display()))
    }

    fn spell_directory(&mut self, path: &Path) -> Result<String> {
        // fio does not accept a link as a directory, but it does accept a path through one.
        Ok(if is_plain(path) { path.display().to_string() } else { format!("{}/.", self.alias(path)?.display()) })
    }

    /// A plain name for a path, from the scratch directory that fio runs in.
    fn alias(&mut self, path: &Path) -> Result<PathBuf> {
        if path == self.context.dir {
            return Ok(".".into());
        }
        if !self.aliases.contains_key(path) {
            let alias = PathBuf::from(format!(".abperf-link-{}", self.aliases.len()));
            symlink(path, self.context.dir.join(&alias))
                .with_context(|| format!("cannot link to {}", path.display()))?;
            self.aliases.insert(path.into(), alias);
        }
        Ok(self.aliases[path].clone())
    }
}

fn join(paths: Vec<String>) -> String {
    paths.iter().map(|path| path.replace(':', "\\:")).collect::<Vec<_>>().join(":")
}

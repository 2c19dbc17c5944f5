//! Keeps revisions from running one and the same file from outside their worktrees.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use anyhow::{Result, bail};

use super::reads::ReadWatch;
use crate::facts::find_program;
use crate::plan::{Content, Keys, Plan, Point, Value};
use crate::setting::ENV;
use crate::worker;

/// The user's working tree, and the worktrees that stand for it.
pub struct Checkouts {
    pub original: PathBuf,
    pub copies: Vec<PathBuf>,
    /// Whether a command may name a script or data of the original, to keep it the same for all revisions.
    pub may_share_text: bool,
    /// When each build ran.
    pub builds: Vec<Range<SystemTime>>,
}

/// Prints where Python finds modules, with the packages that were installed to be edited in place.
const PYTHON_PLACES: &str = "import os, sys
finders = [own for name, own in sys.modules.items() if name.startswith('__editable__')]
mapped = [os.path.dirname(path) for own in finders for path in getattr(own, 'MAPPING', {}).values()]
print(*sys.path, *mapped, sep=':')";
const PYTHONPATH: &str = "PYTHONPATH";

/// The words of a variant's commands that could name files.
fn names(point: &Point, variant: usize) -> Vec<String> {
    let catalogue = worker::catalogue();
    let is_command = |name| catalogue.meaning(&point.workload, name).content == Content::Command;
    let texts = point.keys[variant].texts().filter(|(name, _)| is_command(*name));
    let words = Vec::from_iter(texts.flat_map(|(_, text)| shlex::split(text).unwrap_or_default()));
    words.iter().flat_map(|word| word.split(['<', '>', '|', ';', '&', '(', ')', '='])).map(str::to_owned).collect()
}

/// The Python that `name` is, or that runs it as a script.
fn python_of(name: &str) -> Option<PathBuf> {
    let is_python = |file: &Path| file.file_name().is_some_and(|own| own.to_string_lossy().starts_with("python"));
    let file = if name.starts_with('/') { name.into() } else { find_program(name)? };
    if is_python(&file) {
        return Some(file);
    }
    let start = start_of(&file)?;
    Some(PathBuf::from(start.strip_prefix("#!")?.split_whitespace().next()?)).filter(|own| is_python(own))
}

fn start_of(file: &Path) -> Option<String> {
    let mut start = Vec::new();
    File::open(file).ok().filter(|_| file.is_file())?.take(256).read_to_end(&mut start).ok()?;
    Some(String::from_utf8_lossy(&start).into_owned())
}

impl Checkouts {
    /// Checks and redirects every variant of `plan`. Each one's commands run in its own of `dirs`.
    pub fn separate(&self, plan: &mut Plan, dirs: &[&Path]) -> Result<()> {
        for point in &mut plan.points {
            let installed = self.installed_packages(&names(point, 0));
            for (variant, dir) in dirs.iter().enumerate() {
                self.check(&names(point, variant), dir)?;
                self.redirect_paths(&mut point.keys[variant], variant, &installed);
            }
        }
        Ok(())
    }

    /// Starts to watch for the ways into the original that no word of a command shows.
    pub fn watch(self, plan: &Plan) -> ReadWatch {
        let named = plan
            .points
            .iter()
            .flat_map(|point| names(point, 0))
            .filter(|name| self.may_share_text && name.starts_with('/'));
        let shared = named.filter_map(|name| self.shared_part(name.as_ref())).collect();
        ReadWatch::start(self.original, self.copies, shared)
    }

    /// The original's directories that a command's Python imports from, as after `pip install -e`.
    fn installed_packages(&self, names: &[String]) -> Vec<String> {
        if names.iter().any(|name| name == PYTHONPATH) {
            // The command has its own list.
            return Vec::new();
        }
        let python = names.iter().find_map(|name| python_of(name)).unwrap_or("python3".into());
        let mut ask = Command::new(python);
        let asked = ask.args(["-c", PYTHON_PLACES]).env_remove(PYTHONPATH).current_dir("/").output();
        let places = asked.map(|asked| String::from_utf8_lossy(&asked.stdout).into_owned()).unwrap_or_default();
        let is_in_original = |dir: &&str| dir.starts_with('/') && self.shared_part(dir.as_ref()).is_some();
        places.trim_end().split(':').filter(is_in_original).map(Into::into).collect()
    }

    /// Where a path of the original is within a checkout, if all copies have it.
    fn shared_part(&self, path: &Path) -> Option<PathBuf> {
        let real = path.canonicalize().ok()?;
        let part = real.strip_prefix(&self.original).ok()?;
        self.copies.iter().all(|copy| copy.join(part).exists()).then(|| part.into())
    }

    /// Points each search path that leads into the original, such as `PYTHONPATH`, into a variant's own copy.
    fn redirect_paths(&self, keys: &mut Keys, variant: usize, installed: &[String]) {
        let inherited =
            std::env::vars_os().filter_map(|(name, list)| Some((name.into_string().ok()?, list.into_string().ok()?)));
        let given = keys.family(ENV).map(|(name, list)| (name.to_owned(), list.to_owned()));
        let mut variables = BTreeMap::from_iter(inherited.chain(given));
        if !installed.is_empty() {
            let all = Vec::from_iter(variables.remove(PYTHONPATH).into_iter().chain(installed.iter().cloned()));
            variables.insert(PYTHONPATH.into(), all.join(":"));
        }
        for (name, list) in variables.into_iter().filter(|(name, _)| name.ends_with("PATH")) {
            let redirect = |dir: &str| match self.shared_part(dir.as_ref()).filter(|_| dir.starts_with('/')) {
                Some(part) => self.copies[variant].join(part).display().to_string(),
                None => dir.to_owned(),
            };
            let redirected = Vec::from_iter(list.split(':').map(redirect)).join(":");
            if redirected != list {
                keys.insert(&ENV.member(&name), Value::Text(redirected));
            }
        }
    }

    /// Refuses a command that names a file of the original, or one that both builds wrote. It runs in `dir`.
    fn check(&self, names: &[String], dir: &Path) -> Result<()> {
        for name in names {
            let Some(file) = dir.join(name).canonicalize().ok().filter(|file| file.is_file()) else { continue };
            if self.copies.iter().any(|copy| copy.canonicalize().is_ok_and(|copy| file.starts_with(copy))) {
                continue;
            }
            let is_program = || start_of(&file).is_some_and(|start| start.starts_with("\x7FELF"));
            if let Some(part) = self.shared_part(&file).filter(|_| !self.may_share_text || is_program()) {
                bail!(
                    "{name} is the original {}, so both sides would use the same file; name it by a relative path, or \
                     copy it out of the repository if that is meant",
                    part.display()
                );
            }
            let is_built = nix::unistd::access(&file, nix::unistd::AccessFlags::X_OK).is_ok()
                && file
                    .metadata()
                    .and_then(|own| own.modified())
                    .is_ok_and(|written| self.builds.iter().any(|build| build.contains(&written)));
            if is_built {
                bail!(
                    "the builds wrote {name} outside their worktrees, so both sides would run the same program; build into a relative path"
                );
            }
        }
        Ok(())
    }
}

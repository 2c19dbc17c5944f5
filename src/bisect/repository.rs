//! A private clone of the user's repository, and its worktrees. The user's repository is only read.

use std::collections::HashMap;
use std::ffi::OsString;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};

use super::layouts::Layouts;
use super::outside::Checkouts;
use super::reads::ReadWatch;
use super::working_tree;
use crate::host::is_interrupted;
use crate::journal::{BuildDirectory, remove_tree, shell};
use crate::plan::Plan;
use crate::setting::layout::{LAYOUTS, STORE_NAME};

const BUILD_TIMEOUT: Duration = Duration::from_secs(24 * 3600);
/// Inside a hook or a rebase, these variables would point every command back at the user's checkout.
const GIT_VARIABLES: [&str; 7] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_QUARANTINE_PATH",
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Commit {
    pub id: String,
    pub subject: String,
}

impl Commit {
    pub fn short(&self) -> &str {
        &self.id[..self.id.len().min(10)]
    }
}

impl std::fmt::Display for Commit {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} {}", self.short(), self.subject)
    }
}

/// What a search needs of a repository.
pub trait History {
    /// The commits that `bad` has and no good one does, newest first.
    fn suspects(&self, bad: &Commit, goods: &[&Commit]) -> Result<Vec<Commit>>;

    /// The ids of the same commits, starting with the one that halves them best.
    fn by_halving(&self, bad: &Commit, goods: &[&Commit]) -> Result<Vec<String>>;

    fn parents(&self, commit: &Commit) -> Result<Vec<Commit>>;

    /// Where `commit` is built, or why it does not build.
    fn tree(&mut self, commit: &Commit, say: &dyn Fn(String)) -> Result<Result<PathBuf, String>>;

    /// Keeps the variants of `plan`, which run in `trees`, from using one and the same file.
    fn separate(&self, _plan: &mut Plan, _trees: &[(Commit, PathBuf)]) -> Result<()> {
        Ok(())
    }

    /// Watches the original, if there is one, while `plan` is measured in all the worktrees that were built.
    fn watch_reads(&self, _plan: &Plan) -> Result<Option<ReadWatch>> {
        Ok(None)
    }

    /// Removes every other worktree, since a kernel's takes gigabytes.
    fn keep_only(&mut self, kept: &[&Commit]);
}

/// A program that runs out of room often removes what it wrote, so its last words may be the only sign.
pub fn says_disk_is_full(message: &str) -> bool {
    ["No space left on device", "Disk quota exceeded"].iter().any(|words| message.contains(words))
}

pub struct Repository {
    origin: PathBuf,
    build: Option<String>,
    layouts: Option<Layouts>,
    /// Once the working tree has been copied, the directory within each worktree in which builds and commands run.
    within: Option<PathBuf>,
    build_directory: BuildDirectory,
    /// When each build ran.
    builds: Vec<Range<SystemTime>>,
    /// Each commit's worktree, or why it does not build.
    built: HashMap<String, Result<PathBuf, String>>,
}

fn without_git_variables(mut command: Command) -> Command {
    for name in GIT_VARIABLES {
        command.env_remove(name);
    }
    command
}

impl Repository {
    /// `plan` says in how many layouts each revision is built.
    pub fn open(origin: &Path, build: Option<&str>, plan: &Plan) -> Result<Self> {
        let build_directory = BuildDirectory::open()?;
        let layouts = |count| Layouts::new(count as usize, plan.seed, build_directory.path().join("stand-ins"));
        let own = Self {
            origin: origin.into(),
            build: build.map(Into::into),
            layouts: plan.points[0].keys[0].given_number(LAYOUTS).map(layouts).transpose()?,
            within: None,
            build_directory,
            builds: Vec::new(),
            built: HashMap::new(),
        };
        let store = own
            .git(origin, &["rev-parse", "--absolute-git-dir"])
            .with_context(|| format!("cannot use --repo {}", origin.display()))?;
        own.git(
            own.build_directory.path(),
            &["clone", "--quiet", "--shared", "--bare", "--", store.trim_end_matches('\n'), "clone"],
        )?;
        Ok(own)
    }

    fn git(&self, dir: &Path, arguments: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.git_bytes(dir, arguments)?).into_owned())
    }

    fn git_bytes(&self, dir: &Path, arguments: &[&str]) -> Result<Vec<u8>> {
        let mut git = without_git_variables(self.build_directory.command("git"));
        let output = git.arg("-C").arg(dir).args(arguments).stdin(Stdio::null()).output().context("cannot run git")?;
        ensure!(
            output.status.success(),
            shell::last_lines(&output.stderr, false).unwrap_or(format!("git {} failed", arguments[0]))
        );
        Ok(output.stdout)
    }

    fn list(&self, arguments: &[&str]) -> Result<Vec<Commit>> {
        let text = self.git(&self.origin, &[&["rev-list", "--format=%H %s"], arguments, &["--"]].concat())?;
        let each = text.lines().filter(|line| !line.starts_with("commit ")).filter_map(|line| line.split_once(' '));
        Ok(each.map(|(id, subject)| Commit { id: id.into(), subject: subject.into() }).collect())
    }

    pub fn commit(&self, revision: &str) -> Result<Commit> {
        let id = self
            .git(
                &self.origin,
                &["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{revision}^{{commit}}")],
            )
            .ok();
        let found = id.and_then(|id| self.list(&["-1", id.trim()]).ok()?.pop());
        found.with_context(|| format!("there is no commit `{revision}` in {}", self.origin.display()))
    }

    /// Whether `revision` is the name of a branch or a tag.
    pub fn is_name(&self, revision: &str) -> bool {
        let full =
            self.git(&self.origin, &["rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", revision]);
        full.is_ok_and(|full| full.starts_with("refs/") && full.trim_end().ends_with(revision))
    }

    /// The top of the working tree that holds the repository's directory.
    fn top(&self) -> Result<PathBuf> {
        Ok(self.git(&self.origin, &["rev-parse", "--show-toplevel"])?.trim_end_matches('\n').into())
    }

    /// The top of the worktree that has `dir` as the directory of its builds and commands.
    fn top_of(&self, dir: &Path) -> PathBuf {
        dir.ancestors().nth(self.within.iter().flat_map(|within| within.components()).count()).unwrap_or(dir).into()
    }

    /// Copies and builds the working tree. Its commit's id is a digest of its files. From now on, builds and commands
    /// run in the same directory of their worktrees as the repository was given by.
    pub fn working_tree(&mut self, say: &dyn Fn(String)) -> Result<(Commit, Result<PathBuf, String>)> {
        self.within = Some(self.git(&self.origin, &["rev-parse", "--show-prefix"])?.trim_end_matches('\n').into());
        let head = self.commit("HEAD")?;
        // The name is as long as a commit's, since a longer path can change a program's speed.
        let tree = self.build_directory.path().join("as-it-is--");
        let add = ["worktree", "add", "--quiet", "--no-checkout", "--detach", &tree.to_string_lossy(), &head.id];
        self.git(&self.build_directory.path().join("clone"), &add)?;
        self.git(&tree, &["read-tree", "HEAD"])?;
        let id = working_tree::copy(&self.top()?, &tree, &|dir, arguments| self.git_bytes(dir, arguments))?;
        if self.build.is_some() {
            say("building the working tree".into());
        }
        let built = self.build_in(&tree, &format!("{}-dirty", head.id))?;
        self.built.insert(id.clone(), built.clone());
        Ok((Commit { id, subject: "working tree".into() }, built))
    }

    /// Fills the submodules of `commit` from the user's own copies of them. One that is not there stays empty.
    fn add_submodules(&self, source: &Path, commit: &str, tree: &Path) -> Result<()> {
        if !tree.join(".gitmodules").exists() {
            return Ok(());
        }
        let listed = self.git(source, &["ls-tree", "-r", "-z", "--full-tree", commit])?;
        for (id, path) in listed.split('\0').filter_map(|entry| entry.strip_prefix("160000 commit ")?.split_once('\t'))
        {
            let [own, copy] = [source, tree].map(|root| root.join(path));
            let [from, to] = [&own, &copy].map(|path| path.to_string_lossy());
            let filled = own.join(".git").exists()
                && self.git(tree, &["clone", "--quiet", "--shared", "--no-checkout", "--", &from, &to]).is_ok()
                && self.git(&copy, &["checkout", "--quiet", "--detach", id]).is_ok();
            if filled {
                self.add_submodules(&own, id, &copy)?;
            }
        }
        Ok(())
    }

    /// Returns the directory in which the revision's commands run, or why it does not build.
    fn build_in(&mut self, tree: &Path, revision: &str) -> Result<Result<PathBuf, String>> {
        let within = self.within.clone().unwrap_or_default();
        let dir: PathBuf = tree.join(&within).components().collect();
        let run = |environment: Vec<(&'static str, OsString)>| {
            self.build.iter().try_for_each(|build| {
                let mut command = without_git_variables(self.build_directory.command("/bin/sh"));
                command
                    .args(["-c", build])
                    .current_dir(&dir)
                    .env("ABPERF_REVISION", revision)
                    .envs(environment.clone());
                shell::run_unless("the build", &mut command, BUILD_TIMEOUT, is_interrupted).map(drop)
            })
        };
        // A file's time comes from a coarser clock, which may be a tick behind.
        let began = SystemTime::now() - Duration::from_millis(10);
        let built = match &self.layouts {
            _ if !dir.is_dir() => Err(anyhow!("it has no directory {}", within.display())),
            Some(layouts) => layouts.build(tree, &dir.join(STORE_NAME), &run),
            None => run(Vec::new()),
        };
        self.builds.extend(self.build.as_ref().map(|_| began..SystemTime::now()));
        self.build_directory.end_leftovers();
        let is_full = nix::sys::statvfs::statvfs(tree)
            .is_ok_and(|space| space.blocks_available() * space.fragment_size() < 1 << 20);
        match built {
            _ if is_interrupted() => bail!("interrupted"),
            Err(error) if is_full || says_disk_is_full(&format!("{error:#}")) => {
                bail!("the disk is full while building in {}: {error:#}; make room, or set TMPDIR", tree.display())
            }
            Err(error) => Ok(Err(format!("{error:#}"))),
            // The build's writeback would otherwise land in the trials.
            Ok(()) => Ok(nix::unistd::syncfs(std::fs::File::open(tree)?).map(|()| Ok(dir))?),
        }
    }

    fn checkouts(&self, dirs: &[&Path]) -> Result<Checkouts> {
        // A bare repository has no files that a command could name.
        let original = self.top().unwrap_or_else(|_| self.origin.clone()).canonicalize()?;
        let copies = dirs.iter().map(|dir| self.top_of(dir)).collect();
        Ok(Checkouts { original, copies, may_share_text: self.within.is_none(), builds: self.builds.clone() })
    }

    pub fn check_leads(&self, from: &Commit, to: &Commit) -> Result<()> {
        ensure!(from != to, "both ends are the commit {}", from.short());
        let leads = self.git(&self.origin, &["merge-base", "--is-ancestor", &from.id, &to.id]).is_ok();
        ensure!(leads, "{} is not an ancestor of {}; name the older commit first", from.short(), to.short());
        Ok(())
    }

    /// The commits after `from`, oldest first, with each merge as one step.
    pub fn series(&self, from: &Commit, to: &Commit) -> Result<Vec<Commit>> {
        self.check_leads(from, to)?;
        self.list(&["--first-parent", "--reverse", &to.id, "--not", &from.id])
    }
}

fn range<'a>(bad: &'a Commit, goods: &[&'a Commit]) -> Vec<&'a str> {
    [&bad.id, "--not"].into_iter().chain(goods.iter().map(|good| good.id.as_str())).collect()
}

impl History for Repository {
    fn suspects(&self, bad: &Commit, goods: &[&Commit]) -> Result<Vec<Commit>> {
        self.list(&[vec!["--topo-order"], range(bad, goods)].concat())
    }

    fn by_halving(&self, bad: &Commit, goods: &[&Commit]) -> Result<Vec<String>> {
        let text =
            self.git(&self.origin, &[vec!["rev-list", "--bisect-all"], range(bad, goods), vec!["--"]].concat())?;
        Ok(text.lines().filter_map(|line| line.split(' ').next()).map(Into::into).collect())
    }

    fn parents(&self, commit: &Commit) -> Result<Vec<Commit>> {
        self.git(&self.origin, &["rev-parse", &format!("{}^@", commit.id)])?.lines().map(|id| self.commit(id)).collect()
    }

    /// Each commit gets a new worktree, so that nothing of another's build can be measured by mistake.
    fn tree(&mut self, commit: &Commit, say: &dyn Fn(String)) -> Result<Result<PathBuf, String>> {
        if !self.built.contains_key(&commit.id) {
            let tree = self.build_directory.path().join(commit.short());
            let add = ["worktree", "add", "--quiet", "--force", "--detach", &tree.to_string_lossy(), &commit.id];
            self.git(&self.build_directory.path().join("clone"), &add)?;
            // The working tree has its submodules, so a revision that is set against it must have them too.
            if self.within.is_some() {
                self.add_submodules(&self.top()?, &commit.id, &tree)?;
            }
            if self.build.is_some() {
                say(format!("building {commit}"));
            }
            let built = self.build_in(&tree, &commit.id)?;
            self.built.insert(commit.id.clone(), built);
        }
        Ok(self.built[&commit.id].clone())
    }

    fn separate(&self, plan: &mut Plan, trees: &[(Commit, PathBuf)]) -> Result<()> {
        let dirs = Vec::from_iter(trees.iter().map(|(_, dir)| dir.as_path()));
        self.checkouts(&dirs)?.separate(plan, &dirs)
    }

    fn watch_reads(&self, plan: &Plan) -> Result<Option<ReadWatch>> {
        let dirs = Vec::from_iter(self.built.values().flatten().map(PathBuf::as_path));
        Ok(Some(self.checkouts(&dirs)?.watch(plan)))
    }

    fn keep_only(&mut self, kept: &[&Commit]) {
        for (id, _) in self.built.extract_if(|id, _| kept.iter().all(|commit| commit.id != *id)) {
            let _ = remove_tree(&self.build_directory.path().join(Commit { id, subject: String::new() }.short()));
        }
    }
}

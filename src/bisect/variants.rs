//! Makes a variant of each revision.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::{Commit, History, Repository};
use crate::plan::{Content, Keys, MOST_VARIANTS, Plan, Point, Value, Variant};
use crate::setting::layout::{LAYOUT_STORE, LAYOUTS, STORE_NAME};
use crate::setting::{HOST, REBOOT, REVISION};
use crate::worker;

const LONGEST_NAME: usize = 28;

/// A variant's keys for one revision: what a build makes is taken from `tree`, and hooks run there.
fn in_tree(keys: &Keys, workload: &str, commit: &Commit, tree: &Path) -> Keys {
    let catalogue = worker::catalogue();
    let inside = |path: &str| tree.join(path).components().collect::<PathBuf>().display().to_string();
    let library = |name: &str| if name.contains('/') { inside(name) } else { name.into() };
    let mut moved = keys.clone();
    // Another machine has no worktree.
    for (name, text) in keys.texts().filter(|_| !keys.has(HOST)) {
        let value = match catalogue.meaning(workload, name).content {
            Content::BuiltPath => Value::Path(inside(text)),
            Content::BuiltPaths => Value::Text(Vec::from_iter(text.split(',').map(str::trim).map(inside)).join(",")),
            Content::Libraries => Value::Text(Vec::from_iter(text.split([':', ' ']).map(library)).join(":")),
            Content::Hook => {
                Value::Text(format!("cd {} || exit\n{text}", shlex::try_quote(&inside(".")).unwrap_or_default()))
            }
            Content::Value | Content::Path | Content::Command => continue,
        };
        moved.insert(name, value);
    }
    moved.set(REVISION, Value::Text(commit.short().into()));
    if keys.has(LAYOUTS) {
        moved.set(LAYOUT_STORE, Value::Path(inside(STORE_NAME)));
    }
    moved
}

/// A commit's id, and as many whole words of its subject as fit.
fn name_of(commit: &Commit) -> String {
    let mut name = commit.id[..7].to_owned();
    for word in commit.subject.split_whitespace() {
        if name.chars().count() + word.chars().count() >= LONGEST_NAME {
            break;
        }
        name = format!("{name} {word}");
    }
    name
}

/// Gives `base`, which has no variants, a variant for each worktree. Each variant is compared with the one before.
pub fn plan_for(base: &Plan, trees: &[(Commit, PathBuf)]) -> Result<Plan> {
    ensure!(base.variants.len() == 1, "the revisions are the variants, so there can be no others; use --set");
    let is_elsewhere = |point: &Point| point.keys[0].has(HOST) && !point.keys[0].has(REBOOT);
    ensure!(
        !base.points.iter().any(is_elsewhere),
        "a revision is built on this machine, so it reaches a host only through reboot"
    );
    let variant = |(commit, _): &(Commit, PathBuf)| Variant {
        name: name_of(commit),
        keys: [(REVISION.name(), Value::Text(commit.short().into()))].into_iter().collect(),
    };
    let point = |point: &Point| Point {
        keys: trees.iter().map(|(commit, tree)| in_tree(&point.keys[0], &point.workload, commit, tree)).collect(),
        ..point.clone()
    };
    Ok(Plan {
        variants: trees.iter().map(variant).collect(),
        points: base.points.iter().map(point).collect(),
        chain: true,
        ..base.clone()
    })
}

/// Builds `A` and each commit of `A..B`. Returns the plan, and a note for each commit that was left out. Unless
/// `builds` is set, the commits are only listed.
pub fn series(
    base: &Plan,
    repository: &mut Repository,
    range: &mut String,
    builds: bool,
    say: &dyn Fn(String),
) -> Result<(Plan, Vec<String>)> {
    let Some((from, to)) = range.split_once("..").filter(|(from, to)| !from.is_empty() && !to.starts_with('.')) else {
        bail!("--revisions {range}: write it as A..B");
    };
    let names = [from, to].map(|end| repository.is_name(end).then(|| end.to_owned()));
    let from = repository.commit(from)?;
    let to = repository.commit(if to.is_empty() { "HEAD" } else { to })?;
    *range = format!("{}..{}", from.id, to.id);
    let commits = [vec![from.clone()], repository.series(&from, &to)?].concat();
    ensure!(
        commits.len() <= MOST_VARIANTS,
        "{} revisions are more than the limit of {MOST_VARIANTS}; `abperf bisect` takes any number",
        commits.len()
    );
    plan_for(base, &[])?;
    let mut trees = Vec::new();
    let mut notes = Vec::new();
    for commit in commits {
        match if builds { repository.tree(&commit, say)? } else { Ok(PathBuf::new()) } {
            Ok(tree) => trees.push((commit, tree)),
            Err(why) if [&from, &to].contains(&&commit) => {
                ensure!(
                    base.gates.is_empty(),
                    "no gate can pass without {commit}, which is an end of the series: {why}"
                );
                notes.push(format!("{commit} is left out: {why}"));
            }
            Err(why) => notes.push(format!(
                "{} {} is left out, so the next ratio holds its change too: {why}",
                commit.short(),
                commit.subject
            )),
        }
    }
    ensure!(trees.len() > 1, "fewer than two revisions build. {}", notes.join(". "));
    let mut plan = plan_for(base, &trees)?;
    if builds {
        repository.separate(&mut plan, &trees)?;
    }
    for (end, name) in [from, to].iter().zip(names) {
        if let Some((place, name)) = trees.iter().position(|(commit, _)| commit == end).zip(name) {
            plan.variants[place].name = name;
        }
    }
    Ok((plan, notes))
}

/// Like [`series`], for a revision and the working tree. `range` is the revision, and is pinned to that and the digest
/// of the working tree.
pub fn against(
    base: &Plan,
    repository: &mut Repository,
    range: &mut String,
    builds: bool,
    say: &dyn Fn(String),
) -> Result<(Plan, Vec<String>)> {
    let asked = range.clone();
    let (revision, pinned) =
        asked.split_once('\0').map_or((asked.as_str(), None), |(revision, id)| (revision, Some(id)));
    let commit = repository.commit(revision).context("--against")?;
    plan_for(base, &[])?;
    let mut trees = vec![(commit.clone(), PathBuf::new()); 2];
    if builds {
        let (working, tree) = repository.working_tree(say)?;
        ensure!(pinned.is_none_or(|id| id == working.id), "the working tree has changed since the experiment began");
        *range = format!("{}\0{}", commit.id, working.id);
        trees[1] = (working, tree.map_err(|why| anyhow!("the working tree: {why}"))?);
        trees[0].1 = repository.tree(&commit, say)?.map_err(|why| anyhow!("{revision}: {why}"))?;
    }
    let mut plan = plan_for(base, &trees)?;
    if builds {
        repository.separate(&mut plan, &trees)?;
    }
    if !commit.id.starts_with(revision) {
        plan.variants[0].name = revision.into();
    }
    plan.variants[1].name = "working tree".into();
    Ok((Plan { chain: false, ..plan }, Vec::new()))
}

//! `cgroup.NAME`: a cgroup made for each trial, in either version of the hierarchy.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use nix::unistd::{AccessFlags, access};

use super::{AppliedSettings, Demands, Setting, SettingResources, VariantSurvey, in_force, is_used, values};
use crate::facts::{self, Hierarchy, ProcessView};
use crate::journal::{Change, knob};
use crate::plan::{Conflict, Declaration, Family, Key, Keys, Scope, declarations};
use crate::record::Facts;

pub(super) const CGROUP: Key<Family> =
    Key::family("cgroup.NAME", "A file of the trial's own cgroup, as in cgroup.memory.max=1g")
        .acts_on(Scope::Cgroup)
        .moves(&["cgroup.", "cpus"]);
const KEYS: &[Declaration] = declarations![CGROUP];

pub struct Cgroup;

/// Where the cgroup for one file is made.
struct Home {
    parent: PathBuf,
    is_first_version: bool,
}

fn home(file: &str) -> Result<Home> {
    let controller = file.split('.').next().unwrap_or_default();
    let hierarchies = facts::hierarchies(&fs::read_to_string("/proc/self/cgroup")?);
    if let Some(Hierarchy { own, .. }) =
        hierarchies.iter().find(|tree| tree.controllers.iter().any(|own| own == controller))
    {
        return Ok(Home { parent: own.clone(), is_first_version: true });
    }
    let lists = |dir: &Path, file| {
        facts::value(dir.join(file)).is_some_and(|list| list.split(' ').any(|own| own == controller))
    };
    let is_core = controller == "cgroup";
    let tree = hierarchies
        .iter()
        .find(|tree| tree.controllers.is_empty() && (is_core || lists(&tree.root, "cgroup.controllers")));
    let tree = tree.with_context(|| format!("this machine has no cgroup controller `{controller}`"))?;
    // A cgroup that holds processes cannot give controllers to children, so the nearest that does is used.
    let mut above = tree.own.ancestors().take_while(|dir| dir.starts_with(&tree.root));
    let parent = above.find(|dir| is_core || lists(dir, "cgroup.subtree_control")).with_context(|| {
        format!(
            "the controller is off; turn it on with: echo +{controller} > {}/cgroup.subtree_control",
            tree.root.display()
        )
    })?;
    Ok(Home { parent: parent.to_owned(), is_first_version: false })
}

/// The files to write for one key. The two commonest limits are understood in version 1 too.
fn files(home: &Home, file: &str, asked: &str) -> Vec<(String, String)> {
    let asked = values::for_kernel(asked);
    let (limit, period) = asked.split_once(' ').unwrap_or((&asked, "100000"));
    match file {
        "cpu.max" if home.is_first_version => {
            vec![("cpu.cfs_period_us".into(), period.into()), ("cpu.cfs_quota_us".into(), limit.replace("max", "-1"))]
        }
        "memory.max" if home.is_first_version && limit == "max" => Vec::new(),
        "memory.max" if home.is_first_version => vec![("memory.limit_in_bytes".into(), limit.into())],
        _ => vec![(file.into(), asked.clone())],
    }
}

/// Whether a limit reads back as it was asked for. The kernel adds what was left out: `cpu.max=50000` reads back as
/// `50000 100000`.
fn holds(asked: &str, found: &str) -> bool {
    let mut found = found.split(' ');
    let mut asked = asked.split(' ');
    let first = asked
        .next()
        .zip(found.find(|word| *word != "default"))
        .is_some_and(|(asked, found)| values::same_word(asked, found));
    first && asked.all(|asked| found.clone().any(|found| values::same_word(asked, found)))
}

fn named(variants: &[Keys]) -> BTreeSet<&str> {
    variants.iter().flat_map(|keys| keys.family(CGROUP)).map(|(file, _)| file).collect()
}

fn made<'a>(settings: &'a AppliedSettings, home: &Home) -> Option<&'a PathBuf> {
    settings.launch.cgroups.iter().find(|cgroup| cgroup.parent() == Some(&home.parent))
}

impl Setting for Cgroup {
    fn keys(&self) -> &'static [Declaration] {
        KEYS
    }

    fn check(&self, keys: &Keys) -> Result<(), Conflict> {
        keys.family(CGROUP).try_for_each(|(file, _)| {
            // These files move, stop or kill processes, which may be anyone's.
            let acts =
                ["cgroup.procs", "cgroup.threads", "cgroup.kill", "cgroup.freeze", "freezer.state"].contains(&file);
            let is_limit = file.contains('.') && !file.contains('/') && !acts;
            Conflict::named_unless(is_limit, &CGROUP.member(file), "name a controller's limit, as in cgroup.memory.max")
        })
    }

    fn demands(&self, variants: &[Keys]) -> Demands {
        let used = is_used(self, variants);
        // Cached pages are charged to the cgroup that wrote them.
        Demands {
            hazard: used.then_some("a cgroup's limit refills while a variant waits"),
            own_data: used,
            ..Demands::default()
        }
    }

    fn survey(&self, asked: &VariantSurvey) -> Vec<anyhow::Error> {
        let check = |file: &str| {
            let parent = home(file)?.parent;
            access(&parent, AccessFlags::W_OK)
                .map_err(|errno| anyhow!("it needs root to write in {}: {}", parent.display(), errno.desc()))
        };
        asked
            .keys
            .family(CGROUP)
            .filter_map(|(file, _)| check(file).with_context(|| CGROUP.member(file)).err())
            .collect()
    }

    fn apply(&self, settings: &mut AppliedSettings, resources: &mut SettingResources) -> Result<()> {
        // Being in a cgroup has a cost of its own, so a variant without limits gets one too.
        for file in named(settings.variants) {
            let home = home(file)?;
            if made(settings, &home).is_none() {
                let cgroup = home.parent.join(format!("abperf-{:016x}", rand::random::<u64>()));
                settings.record(resources, Change::Cgroup(cgroup.clone().into()))?;
                fs::create_dir(&cgroup)
                    .with_context(|| format!("cannot make a cgroup in {}", home.parent.display()))?;
                // A new cpuset of version 1 is empty, and takes no process.
                for inherited in ["cpuset.cpus", "cpuset.mems"].into_iter().filter(|_| home.is_first_version) {
                    facts::value(home.parent.join(inherited))
                        .map_or(Ok(()), |all| knob::write(&cgroup.join(inherited), &all))?;
                }
                settings.launch.cgroups.push(cgroup);
            }
        }
        for (key, asked) in settings.keys.family(CGROUP) {
            let home = home(key)?;
            for (file, value) in files(&home, key, asked) {
                let written = knob::write(&made(settings, &home).context("there is no cgroup")?.join(file), &value);
                written.with_context(|| format!("the kernel refuses cgroup.{key}={asked}"))?;
            }
        }
        Ok(())
    }

    fn prove(&self, settings: &AppliedSettings) -> Result<Vec<String>> {
        let mut proved = Vec::new();
        for (key, asked) in settings.keys.family(CGROUP) {
            let home = home(key)?;
            for (file, value) in files(&home, key, asked) {
                let found =
                    made(settings, &home).and_then(|cgroup| facts::value(cgroup.join(file))).unwrap_or_default();
                proved.push(in_force(holds(&value, &found), &CGROUP.member(key), asked, format!("`{found}`"))?);
            }
        }
        Ok(proved)
    }

    fn prove_process(&self, settings: &AppliedSettings, process: &ProcessView) -> Result<Vec<String>> {
        for name in settings.launch.cgroups.iter().filter_map(|cgroup| cgroup.file_name()?.to_str()) {
            in_force(
                process.cgroups.contains(name),
                "cgroup",
                "the trial's own",
                format!("{} in another", process.name()),
            )?;
        }
        Ok(Vec::new())
    }

    fn facts(&self, settings: &AppliedSettings, _process: &ProcessView) -> Facts {
        let fact =
            |file: &str| Some((CGROUP.member(file), facts::value(made(settings, &home(file).ok()?)?.join(file))?));
        named(settings.variants).into_iter().filter_map(fact).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_kernel_adds_is_allowed_and_what_it_changes_is_not() {
        assert!(holds("50000", "50000 100000") && holds("200", "default 200") && holds("max", "max 100000"));
        assert!(holds("7:0 wbps=100", "7:0 rbps=max wbps=100 riops=max wiops=max"));
        assert!(!holds("1000000", "999424") && !holds("100000", "50000 100000") && !holds("7:0 wbps=100", ""));
    }
}

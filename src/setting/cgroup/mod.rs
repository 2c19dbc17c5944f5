//! `cgroup.NAME`: a cgroup made for each trial, in either version of the hierarchy.

mod home;

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use self::home::Home;
use super::{AppliedSettings, Demands, Setting, SettingResources, VariantSurvey, in_force, is_used, values};
use crate::facts::{self, ProcessView, Storage};
use crate::journal::{Change, knob};
use crate::plan::{Conflict, Declaration, Family, Key, Keys, Scope, declarations};
use crate::record::Facts;

pub(super) const CGROUP: Key<Family> =
    Key::family("cgroup.NAME", "A file of the trial's own cgroup, as in cgroup.memory.max=1g")
        .acts_on(Scope::Cgroup)
        .moves(&["cgroup.", "cpus"]);
const KEYS: &[Declaration] = declarations![CGROUP];

pub struct Cgroup;

/// The files to write for one key. The two commonest limits are understood in version 1 too, and a limit on I/O that names
/// no device is for those of `storage`.
fn files(home: &Home, file: &str, asked: &str, storage: &Storage) -> Result<Vec<(String, String)>> {
    let asked = values::for_kernel(asked);
    let (limit, period) = asked.split_once(' ').unwrap_or((&asked, "100000"));
    Ok(match file {
        "cpu.max" if home.is_first_version => {
            vec![("cpu.cfs_period_us".into(), period.into()), ("cpu.cfs_quota_us".into(), limit.replace("max", "-1"))]
        }
        "memory.max" if home.is_first_version && limit == "max" => Vec::new(),
        "memory.max" if home.is_first_version => vec![("memory.limit_in_bytes".into(), limit.into())],
        "io.max" if !limit.contains(':') => {
            ensure!(storage.is_on_device(), "cgroup.io.max names no device, and dir is on none");
            let numbers = storage.stack.top_disks().into_iter().filter_map(|disk| facts::value(disk.join("dev")));
            numbers.map(|number| (file.into(), format!("{number} {asked}"))).collect()
        }
        _ => vec![(file.into(), asked.clone())],
    })
}

/// Whether a limit reads back as it was asked for. The kernel adds what was left out: `cpu.max=50000` reads back as
/// `50000 100000`.
fn holds(asked: &str, found: &str) -> bool {
    // A file that has a line for each device is read at the line of the one that was named.
    let device = asked.split(' ').next().filter(|word| word.contains(':'));
    let line = device.and_then(|device| found.lines().find(|line| line.split(' ').next() == Some(device)));
    let mut found = line.unwrap_or(found).split_whitespace();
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
        let all = named(std::slice::from_ref(asked.keys));
        asked
            .keys
            .family(CGROUP)
            .filter_map(|(file, _)| Home::of(file, &all).with_context(|| CGROUP.member(file)).err())
            .collect()
    }

    fn apply(&self, settings: &mut AppliedSettings, resources: &mut SettingResources) -> Result<()> {
        // Being in a cgroup has a cost of its own, so a variant without limits gets one too.
        let all = named(settings.variants);
        for file in &all {
            let home = Home::of(file, &all)?;
            if let Some(lacking) = &home.lacking {
                resources
                    .controllers
                    .insert(0, resources.scratch.journal().record(Change::Controllers(lacking.clone()))?);
                lacking.turn_on()?;
            }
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
            let home = Home::of(key, &all)?;
            for (file, value) in files(&home, key, asked, &settings.storage)? {
                let written = knob::write(&made(settings, &home).context("there is no cgroup")?.join(file), &value);
                written.with_context(|| format!("the kernel refuses cgroup.{key}={asked}"))?;
            }
        }
        Ok(())
    }

    fn prove(&self, settings: &AppliedSettings) -> Result<Vec<String>> {
        let mut proved = Vec::new();
        for (key, asked) in settings.keys.family(CGROUP) {
            let home = Home::of(key, &named(settings.variants))?;
            for (file, value) in files(&home, key, asked, &settings.storage)? {
                let found = made(settings, &home)
                    .and_then(|cgroup| fs::read_to_string(cgroup.join(file)).ok())
                    .unwrap_or_default();
                proved.push(in_force(
                    holds(&value, &found),
                    &CGROUP.member(key),
                    asked,
                    format!("`{}`", found.trim()),
                )?);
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
        let all = named(settings.variants);
        let fact = |file: &&str| {
            Some((CGROUP.member(file), facts::value(made(settings, &Home::of(file, &all).ok()?)?.join(file))?))
        };
        all.iter().filter_map(fact).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_kernel_adds_is_allowed_and_what_it_changes_is_not() {
        assert!(holds("50000", "50000 100000") && holds("200", "default 200") && holds("max", "max 100000"));
        assert!(holds("7:0 wbps=100", "7:0 rbps=max wbps=100 riops=max wiops=max"));
        let two = "7:0 rbps=max wbps=5\n7:1 rbps=max wbps=100\n";
        assert!(holds("7:1 wbps=100", two) && !holds("7:0 wbps=100", two));
        assert!(!holds("1000000", "999424") && !holds("100000", "50000 100000") && !holds("7:0 wbps=100", ""));
    }
}

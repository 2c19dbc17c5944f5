//! Chooses where a trial's cgroups are made. Version 1 has a tree for each controller. In version 2 a process is in one
//! cgroup only, so that one must have all the controllers that are asked for.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use nix::unistd::{AccessFlags, access};

use crate::facts::{self, Hierarchy};
use crate::journal::Controllers;

/// The files that every cgroup of version 2 has start with this word.
const CORE: &str = "cgroup";

pub struct Home {
    pub parent: PathBuf,
    pub is_first_version: bool,
    /// What must be turned on there first.
    pub lacking: Option<Controllers>,
}

fn controller(file: &str) -> &str {
    file.split('.').next().unwrap_or_default()
}

fn listed(dir: &Path, file: &str) -> BTreeSet<String> {
    facts::value(dir.join(file)).unwrap_or_default().split_whitespace().map(Into::into).collect()
}

fn may_write(dir: &Path) -> nix::Result<()> {
    [dir.into(), dir.join("cgroup.procs")].iter().try_for_each(|path: &PathBuf| access(path, AccessFlags::W_OK))
}

impl Home {
    /// The home of the cgroup that has `file`, when trials need `all` those files.
    pub fn of(file: &str, all: &BTreeSet<&str>) -> Result<Self> {
        let hierarchies = facts::hierarchies(&fs::read_to_string("/proc/self/cgroup")?);
        let of_first_version =
            |name: &str| hierarchies.iter().find(|tree| tree.controllers.iter().any(|own| own == name));
        let name = controller(file);
        if let Some(Hierarchy { own, .. }) = of_first_version(name) {
            may_write(own).map_err(|errno| anyhow!("it needs root to write in {}: {}", own.display(), errno.desc()))?;
            return Ok(Self { parent: own.clone(), is_first_version: true, lacking: None });
        }
        let has = |tree: &Hierarchy, name: &str| {
            tree.controllers.is_empty() && (name == CORE || listed(&tree.root, "cgroup.controllers").contains(name))
        };
        let tree = hierarchies.iter().find(|tree| has(tree, name));
        let has_older_name = name == "io" && of_first_version("blkio").is_some();
        let hint =
            if has_older_name { "; its version 1 has cgroup.blkio.throttle.write_bps_device and the like" } else { "" };
        let tree = tree.with_context(|| format!("this machine has no cgroup controller `{name}`{hint}"))?;
        let needed = all.iter().map(|file| controller(file)).filter(|name| *name != CORE && has(tree, name));
        Self::in_second_version(tree, &needed.map(Into::into).collect())
    }

    /// Takes the nearest ancestor that needs the least done to it.
    fn in_second_version(tree: &Hierarchy, needed: &BTreeSet<String>) -> Result<Self> {
        let above = tree.own.ancestors().take_while(|dir| dir.starts_with(&tree.root));
        let usable =
            above.filter(|dir| may_write(dir).is_ok() && listed(dir, "cgroup.controllers").is_superset(needed));
        let home = |dir: &Path| {
            let names = Vec::from_iter(needed - &listed(dir, "cgroup.subtree_control"));
            // Only the machine's true root lacks this file.
            let is_root = !dir.join("cgroup.type").exists();
            let is_occupied =
                !is_root && fs::read_to_string(dir.join("cgroup.procs")).is_ok_and(|pids| !pids.is_empty());
            let shelter = is_occupied.then(|| dir.join(format!("abperf-others-{:08x}", rand::random::<u32>())));
            let lacking = (!names.is_empty()).then(|| Controllers { cgroup: dir.into(), names, shelter });
            Self { parent: dir.into(), is_first_version: false, lacking }
        };
        let effort = |home: &Self| home.lacking.as_ref().map(|own| own.shelter.is_some());
        if let Some(home) = usable.map(home).min_by_key(effort) {
            return Ok(home);
        }
        let names = Vec::from_iter(needed.iter().map(String::as_str)).join(" ");
        match may_write(&tree.own) {
            Ok(()) => bail!(
                "it needs root, or the controllers delegated: put Delegate={names} in a drop-in for user@.service"
            ),
            Err(nix::Error::EROFS) => bail!("{} is read-only; give the container a writable one", tree.root.display()),
            Err(_) => bail!(
                "it needs root, or a cgroup of your own: start abperf with systemd-run --user --scope -p Delegate=yes"
            ),
        }
    }
}

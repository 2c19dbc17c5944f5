//! `cpus` and `numa`.

use anyhow::{Context, Result, ensure};

use super::{AppliedSettings, Asked, Demands, Setting, SettingResources, differs, in_force};
use crate::facts::{self, ProcessView, Storage};
use crate::plan::{Conflict, Key, Keys, Kind};
use crate::units::{parse_cpus, spell_cpus};

const NODES: &str = "/sys/devices/system/node";

const KEYS: &[Key] = &[
    Key::new("cpus", Kind::Cpus, "The CPUs to run on, such as 0-3,8"),
    Key::new("numa", Kind::Text, "The NUMA node for CPUs and memory, or `device` for the one that the device is on"),
];

pub struct Placement;

fn node(keys: &Keys, storage: &Storage) -> Result<Option<usize>> {
    if keys.text("numa") != "device" {
        return Ok(keys.text("numa").parse().ok());
    }
    let device = match keys.text("device") {
        "" => storage.device.clone().context("numa=device: dir is not on a block device")?,
        path => facts::Device::at(path)?.sysfs,
    };
    // The kernel names no node for a device when there is only one.
    let only = facts::value(format!("{NODES}/online")).and_then(|online| online.parse().ok());
    Storage::node_of(&device)
        .or(only)
        .map(Some)
        .context("numa=device: the kernel does not say which node the device is on")
}

/// The CPUs that a trial's keys confine it to, if they do.
pub fn cpus_for(keys: &Keys, storage: &Storage) -> Result<Option<Vec<usize>>> {
    let of_node = |node| {
        facts::value(format!("{NODES}/node{node}/cpulist")).with_context(|| format!("numa: there is no node {node}"))
    };
    let of_node = node(keys, storage)?.map(of_node).transpose()?;
    let list = keys.get("cpus").map(ToString::to_string).or(of_node);
    ensure!(list.as_deref() != Some(""), "numa: the node has no CPUs; give cpus too");
    list.as_deref().map(parse_cpus).transpose()
}

impl Setting for Placement {
    fn keys(&self) -> &'static [Key] {
        KEYS
    }

    fn check(&self, keys: &Keys) -> Result<(), Conflict> {
        let is_node = matches!(keys.text("numa"), "" | "device") || keys.text("numa").parse::<u16>().is_ok();
        Conflict::unless(is_node, "numa", "numa takes a node's number, or `device`")
    }

    fn demands(&self, variants: &[Keys]) -> Demands {
        let differs = differs(self, variants);
        Demands {
            exclusive: differs.then_some("the variants run on different CPUs"),
            own_data: differs,
            ..Demands::default()
        }
    }

    fn survey(&self, asked: &Asked) -> Vec<anyhow::Error> {
        let check = || {
            let online = parse_cpus(&facts::value("/sys/devices/system/cpu/online").unwrap_or("0-1023".into()))?;
            if let Some(cpus) = cpus_for(asked.keys, asked.storage)? {
                let (asked, there) = (spell_cpus(&cpus), spell_cpus(&online));
                ensure!(cpus.iter().any(|cpu| online.contains(cpu)), "cpus={asked}: the CPUs online are {there}");
            }
            Ok(())
        };
        check().err().into_iter().collect()
    }

    fn apply(&self, settings: &mut AppliedSettings, _resources: &mut SettingResources) -> Result<()> {
        // A loop device is on the node of the disk under it.
        let storage = &settings.outer;
        (settings.launch.cpus, settings.launch.node) =
            (cpus_for(settings.keys, storage)?, node(settings.keys, storage)?);
        Ok(())
    }

    fn prove_process(&self, settings: &AppliedSettings, process: &ProcessView) -> Result<Vec<String>> {
        let (program, mut proved) = (process.name(), Vec::new());
        if let Some(asked) = settings.launch.cpus.as_deref().map(spell_cpus) {
            proved.push(in_force(process.cpus == asked, "cpus", &asked, format!("{program} on `{}`", process.cpus))?);
        }
        if let Some(node) = settings.launch.node {
            let found = process.policy.as_deref().unwrap_or("unknown");
            let holds = found == format!("bind:{node}");
            proved.push(in_force(
                holds,
                "numa",
                &node.to_string(),
                format!("the memory policy `{found}` in {program}"),
            )?);
        }
        Ok(proved)
    }
}

//! `cpus` and `numa`.

use anyhow::{Context, Result, ensure};

use super::{AppliedSettings, DEVICE, Demands, Setting, SettingResources, VariantSurvey, differs, in_force};
use crate::facts::{self, ProcessView, Storage};
use crate::plan::{Conflict, Declaration, Evidence, Key, Keys, Scope, Text, declarations};
use crate::units::{parse_cpus, spell_cpus};

const NODES: &str = "/sys/devices/system/node";

const CPUS: Key<Text> = Key::cpus("cpus", "The CPUs to run on, such as 0-3,8").acts_on(Scope::Placement);
const NUMA: Key<Text> =
    Key::text("numa", "The NUMA node for CPUs and memory, or `device` for the one that the device is on")
        .acts_on(Scope::Placement)
        .moves(&["cpus", "memory policy"])
        .evidence(Evidence::Fact("memory policy"));
const KEYS: &[Declaration] = declarations![CPUS, NUMA];

pub struct Placement;

fn node(keys: &Keys, storage: &Storage) -> Result<Option<usize>> {
    if keys.text(NUMA) != "device" {
        return Ok(keys.text(NUMA).parse().ok());
    }
    let stack = match keys.text(DEVICE) {
        "" => storage.stack.clone(),
        path => facts::Device::at(path)?.stack(),
    };
    ensure!(!stack.tops().is_empty(), "numa=device: dir is not on a block device");
    let nodes = Vec::from_iter(stack.nodes());
    ensure!(nodes.len() < 2, "numa=device: its disks are on the nodes {}; name one", spell_cpus(&nodes));
    // The kernel names no node for a device when there is only one.
    let only = facts::value(format!("{NODES}/online")).and_then(|online| online.parse().ok());
    nodes
        .first()
        .copied()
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
    let list = keys.given_text(CPUS).map(str::to_owned).or(of_node);
    ensure!(list.as_deref() != Some(""), "numa: the node has no CPUs; give cpus too");
    list.as_deref().map(parse_cpus).transpose()
}

impl Setting for Placement {
    fn keys(&self) -> &'static [Declaration] {
        KEYS
    }

    fn check(&self, keys: &Keys) -> Result<(), Conflict> {
        let is_node = matches!(keys.text(NUMA), "" | "device") || keys.text(NUMA).parse::<u16>().is_ok();
        Conflict::unless(is_node, NUMA, "numa takes a node's number, or `device`")
    }

    fn demands(&self, variants: &[Keys]) -> Demands {
        let differs = differs(self, variants);
        Demands {
            exclusive: differs.then_some("the variants run on different CPUs"),
            own_data: differs,
            ..Demands::default()
        }
    }

    fn survey(&self, asked: &VariantSurvey) -> Vec<anyhow::Error> {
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

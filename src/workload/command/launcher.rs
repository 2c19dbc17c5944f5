//! `launcher`: starts a command on every rank through MPI or Slurm, and checks where the ranks ran.
//!
//! Each rank's shell first prints a line about itself. That takes only built-in commands, so nothing need be installed
//! on the nodes, and the line describes the very run that is measured.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use super::invocation::is_for_bash;
use super::keys::{CMD, LAUNCHER};
use super::printed::{Printed, RANK_MARK};
use crate::facts::ProcessView;
use crate::plan::{Keys, Scope};
use crate::setting::{self, ENV, PRELOAD};
use crate::text::quoted;
use crate::units::parse_cpus;
use crate::workload::{Findings, TrialContext};

const PROBE: &str = r#"(
read -r node </proc/sys/kernel/hostname; read -r boot </proc/sys/kernel/random/boot_id
read -r kernel </proc/sys/kernel/osrelease; read -r line </proc/cmdline
cpus=; while read -r name value; do [ "$name" = Cpus_allowed_list: ] && cpus=$value; done </proc/self/status
groups=; while read -r group; do groups="$groups$group "; done </proc/self/cgroup
code=; while read -r _ mode _ _ _ file; do case $mode in *x*) code="$code$file ";; esac; done </proc/self/maps
mounted=; [ -n "$ABPERF_DIR" ] && while read -r _ point _; do [ "$point" = "$ABPERF_DIR" ] && mounted=yes; done </proc/self/mounts
printf '\nabperf-rank'; printf '\t%s' "$node" "$boot" "$kernel" "$line" "$cpus" "$groups" "$code" "$mounted" VARIABLES; echo
)"#;

/// The line that one rank printed about itself.
struct Rank<'a> {
    node: &'a str,
    boot: &'a str,
    kernel: &'a str,
    command_line: &'a str,
    cpus: &'a str,
    cgroups: &'a str,
    code: &'a str,
    is_mounted: bool,
    variables: Vec<&'a str>,
}

impl<'a> Rank<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let fields: Vec<&str> = line.split_once(RANK_MARK)?.1.split('\t').collect();
        let [node, boot, kernel, command_line, cpus, cgroups, code, mounted, ref variables @ ..] = fields[..] else {
            return None;
        };
        let is_mounted = !mounted.is_empty();
        let variables = variables.into();
        Some(Self { node, boot, kernel, command_line, cpus, cgroups, code, is_mounted, variables })
    }

    fn is_here(&self) -> bool {
        nix::unistd::gethostname().is_ok_and(|name| name == self.node) && self.boot == crate::journal::boot_id()
    }
}

pub struct RankLauncher {
    keys: Keys,
    /// The process that starts the launcher, which has the variant's placement.
    starter: ProcessView,
}

impl RankLauncher {
    pub fn of(context: &TrialContext) -> Result<Option<Self>> {
        let starter = context.keys.has(LAUNCHER).then(|| ProcessView::of(std::process::id() as i32)).transpose()?;
        Ok(starter.map(|starter| Self { keys: context.keys.clone(), starter }))
    }

    /// The variables that a shell can print on one line.
    fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        let is_plain = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        self.keys.family(ENV).filter(move |(name, value)| is_plain(name) && !value.contains(['\t', '\n']))
    }

    pub fn command(&self) -> String {
        let variables: Vec<String> = self.variables().map(|(name, _)| format!("\"${{{name}}}\"")).collect();
        // One write keeps the ranks' lines apart.
        let probe = format!("printf '%s\\n' \"${}\" >&2", PROBE.replace("VARIABLES", &variables.join(" ")));
        let script = format!("{}\n{}", probe.replacen("$(", "$( ", 1), self.keys.text(CMD));
        let shell = if is_for_bash(&self.keys, CMD.name()) { "bash" } else { "/bin/sh" };
        format!("{} {shell} -c {}", self.keys.text(LAUNCHER).trim_end(), quoted(&script))
    }

    /// Checks every rank's line, and takes those lines out of the output.
    pub fn check(&self, printed: &mut Printed, found: &mut Findings) -> Result<()> {
        let said = format!("{}\n{}", printed.stderr, printed.stdout);
        for text in [&mut printed.stdout, &mut printed.stderr] {
            *text = text.split_inclusive('\n').filter(|line| !line.contains(RANK_MARK)).collect();
        }
        let ranks: Vec<Rank> = said.lines().filter_map(Rank::parse).collect();
        ensure!(!ranks.is_empty(), "the launcher started no rank, or does not pass on what the ranks print");
        let mut nodes: BTreeMap<&str, Vec<&Rank>> = BTreeMap::new();
        for rank in &ranks {
            self.prove(rank).with_context(|| format!("on {}", rank.node))?;
            nodes.entry(rank.node).or_default().push(rank);
        }

        let spread: Vec<String> = nodes.iter().map(|(node, ranks)| format!("{} on {node}", ranks.len())).collect();
        found.facts.insert("ranks".into(), spread.join(", "));
        found.proofs.push(format!("ranks={}", spread.join(" and ")));
        let others: Vec<&Rank> = nodes.values().map(|ranks| ranks[0]).filter(|rank| !rank.is_here()).collect();
        for rank in &others {
            found.facts.insert(format!("kernel on {}", rank.node), rank.kernel.into());
            found.facts.insert(format!("command line on {}", rank.node), rank.command_line.into());
        }
        let here = nix::unistd::gethostname()?.display().to_string();
        found.notes.push(match others.iter().map(|rank| rank.node).collect::<Vec<_>>().join(", ") {
            names if names.is_empty() => format!("settings and facts were checked on {here}, where all ranks ran"),
            names => format!(
                "settings and facts were checked on {here}; on {names}, only the kernel, its command line, env and preload"
            ),
        });
        Ok(())
    }

    fn prove(&self, rank: &Rank) -> Result<()> {
        let is_within =
            |cpus: Vec<usize>| parse_cpus(&self.starter.cpus).is_ok_and(|all| cpus.iter().all(|cpu| all.contains(cpu)));
        for (key, meaning) in setting::among(&self.keys) {
            let holds = match meaning.scope {
                Scope::Filesystem => rank.is_mounted,
                Scope::Placement => parse_cpus(rank.cpus).is_ok_and(is_within),
                Scope::Cgroup => rank.cgroups.split_whitespace().eq(self.starter.cgroups.split_whitespace()),
                Scope::System | Scope::Disk => true,
                // The environment is proved below, and a filesystem's options go with the filesystem.
                Scope::Environment | Scope::FilesystemOption => continue,
                // These keys make no claim about any rank.
                Scope::Workload
                | Scope::Server
                | Scope::Hook
                | Scope::Host
                | Scope::Boot
                | Scope::Reboot
                | Scope::Guest
                | Scope::GuestFiles => continue,
            };
            ensure!(rank.is_here(), "{key} is not in force: abperf sets it only on its own node; use setup and check");
            ensure!(holds, "{key} is not in force: the launcher did not pass it on to its ranks");
        }
        let hint = "have the launcher export it, as mpirun does with -x";
        for (index, (name, asked)) in self.variables().enumerate() {
            ensure!(rank.variables.get(index) == Some(&asked), "env.{name} is not in force; {hint} {name}");
        }
        for library in self.keys.text(PRELOAD).split([':', ' ']).filter(|library| !library.is_empty()) {
            // The kernel shows the file that the links lead to, whose name may go on with a version.
            let stem = library.rsplit('/').next().and_then(|name| name.split(".so").next()).unwrap_or(library);
            ensure!(rank.code.contains(stem), "preload is not in force: {library} is not loaded; {hint} LD_PRELOAD");
        }
        Ok(())
    }
}

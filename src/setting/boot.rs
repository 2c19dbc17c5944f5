//! The keys that choose a machine and its boot. The runner acts on them, and the worker proves that it is in the boot
//! that was asked for.

use anyhow::Result;

use super::values::same_word;
use super::{AppliedSettings, Demands, Setting, SettingResources, in_force};
use crate::plan::{Conflict, Content, Declaration, Evidence, Key, Keys, Program, Scope, Text, declarations};
use crate::{facts, remote, units};

/// The facts that come with a kernel.
const BOOTED: &[&str] = &["kernel", "kernel image", "sysctl.kernel.osrelease", "sysctl.kernel.version"];

pub const KERNEL: Key<Text> = Key::file(
    "kernel",
    Content::BuiltPath,
    "A kernel image to boot under QEMU; with host, the release that must be running",
)
.acts_on(Scope::Boot)
.moves(BOOTED)
.evidence(Evidence::Fact("kernel image"));
pub const CMDLINE: Key<Text> =
    Key::text_or_empty("cmdline", "Boot flags, each proved from what the kernel has in force")
        .acts_on(Scope::Boot)
        .moves(&["command line", "cpu flags", "mitigation."])
        .items_between(' ');
pub const MODULES: Key<Text> = Key::path(
    "modules",
    Content::BuiltPath,
    "The guest kernel's modules, if they are not where a distribution puts them",
)
.acts_on(Scope::Guest)
.moves(BOOTED);
pub const MEMORY: Key<Option<u64>> = Key::size("memory", 128 << 20..=1 << 42, "A guest's memory; 2g by default")
    .acts_on(Scope::Guest)
    .moves(&["memory"]);
pub const VCPUS: Key<Option<u64>> = Key::count("vcpus", 1..=255, "A guest's CPUs; by default this machine's, up to 4")
    .acts_on(Scope::Guest)
    .moves(&["cpus", "cpus online", "numa."]);
pub const DISK: Key<Option<u64>> =
    Key::size("disk", 64 << 20..=1 << 44, "The size of a guest's sparse disk; up to 16g by default")
        .acts_on(Scope::Guest);
pub const CARRY: Key<Text> = Key::text("carry", "More files and directories for a guest, between commas")
    .acts_on(Scope::GuestFiles)
    .holds(Content::BuiltPaths);
pub const ACCEL: Key<Text> = Key::choice("accel", &["kvm", "tcg"], "How guests run; by default KVM where it works")
    .acts_on(Scope::Guest)
    .same_for_all();
pub const HOST: Key<Text> =
    Key::text("host", "Another machine, as ssh names it; several, between commas, take the rounds in turn")
        .acts_on(Scope::Host)
        .confounds();
pub const REBOOT: Key<Text> = Key::text("reboot", "A command that, run on the host, boots it into this variant")
    .acts_on(Scope::Reboot)
    .moves(BOOTED);
const KEYS: &[Declaration] = declarations![KERNEL, CMDLINE, MODULES, MEMORY, VCPUS, DISK, CARRY, ACCEL, HOST, REBOOT];

pub const REVISION: Key<Text> = Key::text("revision", "The commit that the variant was built from")
    .acts_on(Scope::Reboot)
    .moves(BOOTED)
    .program(Program::Rebuilt);

const CPU: &str = "/sys/devices/system/cpu";
/// Flags that switch off the CPU feature of the same name.
const FEATURES: &[&str] = &["nopti", "nopcid", "noinvpcid", "nosmap", "nosmep", "nofsgsbase", "noxsave"];
/// The flags that choose a mitigation, and the file that says whether there is one.
const MITIGATIONS: &[(&str, &str)] = &[
    ("spectre_v2", "spectre_v2"),
    ("spec_store_bypass_disable", "spec_store_bypass"),
    ("mds", "mds"),
    ("retbleed", "retbleed"),
    ("tsx_async_abort", "tsx_async_abort"),
    ("mmio_stale_data", "mmio_stale_data"),
    ("gather_data_sampling", "gather_data_sampling"),
    ("spec_rstack_overflow", "spec_rstack_overflow"),
];
/// The flags whose value a file repeats.
const REPEATED: &[(&str, &str)] = &[
    ("transparent_hugepage", "/sys/kernel/mm/transparent_hugepage/enabled"),
    ("clocksource", "/sys/devices/system/clocksource/clocksource0/current_clocksource"),
    ("pcie_aspm.policy", "/sys/module/pcie_aspm/parameters/policy"),
];

pub struct BootSetting;

/// How a boot flag is proved. The method depends only on the flag, so a dry run can tell which flags have none.
enum Proof {
    Feature(String, bool),
    Unmitigated(&'static str),
    /// A file, and what it must hold.
    Holds(String, String),
    CpusIn(&'static str, String),
    MostCpus(String),
    /// The flag has a value that the kernel would silently ignore. The text lists the values that it knows.
    Misspelt(&'static str),
}

/// The words of `cmdline`. As for the kernel, double quotes keep a value together.
pub fn flags(keys: &Keys) -> Vec<String> {
    crate::text::items(keys.text(CMDLINE), ' ').map(Into::into).collect()
}

fn proofs(flag: &str) -> Vec<Proof> {
    let (name, value) = flag.split_once('=').map_or((flag, ""), |(name, value)| (name, value.trim_matches('"')));
    let (name, holds) = (name.replace('-', "_"), |path: &str, value: &str| Proof::Holds(path.into(), value.into()));
    let mitigation = MITIGATIONS.iter().find(|(own, _)| *own == name || name.strip_prefix("no") == Some(own));
    vec![match (name.as_str(), value) {
        ("pti", "on" | "off") => Proof::Feature("pti".into(), value == "on"),
        ("pti" | "mitigations", "auto") => return Vec::new(),
        ("pti", _) if !cfg!(target_arch = "x86_64") => Proof::Feature("pti".into(), true),
        ("pti", _) => Proof::Misspelt("on, off or auto"),
        ("mitigations", "off") => {
            return vec![
                Proof::Unmitigated("spectre_v2"),
                Proof::Unmitigated("mds"),
                Proof::Unmitigated("spec_store_bypass"),
            ];
        }
        ("mitigations", _) if value.starts_with("auto,") => return Vec::new(),
        ("mitigations", _) => Proof::Misspelt("off, auto or auto,nosmt"),
        // The CPU keeps the flag `pku`, and the kernel only stops using it.
        ("nopku", "") => Proof::Feature("ospke".into(), false),
        (name, "") if FEATURES.contains(&name) => Proof::Feature(name[2..].into(), false),
        (_, "" | "off") if mitigation.is_some() => Proof::Unmitigated(mitigation.map_or("", |(_, file)| file)),
        ("nosmt", _) => holds(&format!("{CPU}/smt/active"), "0"),
        ("maxcpus" | "nr_cpus", _) => Proof::MostCpus(value.into()),
        ("nohz_full", _) => Proof::CpusIn("nohz_full", value.into()),
        ("isolcpus", _) if !value.contains(char::is_alphabetic) => Proof::CpusIn("isolated", value.into()),
        ("numa_balancing", "enable" | "disable") => {
            holds("/proc/sys/kernel/numa_balancing", if value == "enable" { "1" } else { "0" })
        }
        ("norandmaps", _) => holds("/proc/sys/kernel/randomize_va_space", "0"),
        (name, _) => match (REPEATED.iter().find(|(own, _)| *own == name), name.strip_prefix("sysctl.")) {
            (Some((_, path)), _) => holds(path, value),
            (_, Some(rest)) => holds(&format!("/proc/sys/{}", rest.replace('.', "/")), value),
            _ => return Vec::new(),
        },
    }]
}

pub fn unproved_flags(keys: &Keys) -> Vec<String> {
    flags(keys).into_iter().filter(|flag| proofs(flag).is_empty()).collect()
}

impl Proof {
    /// Returns whether the flag is in force, and what was found.
    fn check(&self) -> (bool, String) {
        let has_feature = |name: &str| {
            let text = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
            // Early kernels with page-table isolation call the feature kaiser.
            text.lines()
                .filter(|line| line.starts_with("flags"))
                .flat_map(str::split_whitespace)
                .any(|own| own == name || (name, own) == ("pti", "kaiser"))
        };
        let cpus = |file: &str| {
            units::parse_cpus(&facts::value(format!("{CPU}/{file}")).unwrap_or_default()).unwrap_or_default()
        };
        match self {
            Self::Feature(..) if !cfg!(target_arch = "x86_64") => {
                (false, "that only x86 has that flag; arm64 has kpti=0 and kpti=1".into())
            }
            Self::Feature(name, wanted) => {
                (has_feature(name) == *wanted, format!("{name} {}", if *wanted { "off" } else { "on" }))
            }
            Self::Unmitigated(file) => {
                let found = facts::value(format!("{CPU}/vulnerabilities/{file}")).unwrap_or_default();
                // An arm64 core with CSV2 mitigates by itself, whatever the flags say.
                (!found.starts_with("Mitigation") || found.starts_with("Mitigation: CSV2"), format!("{file}: {found}"))
            }
            Self::Holds(path, wanted) => facts::value(path)
                .map_or((false, format!("no {path}")), |found| (same_word(wanted, &found), format!("`{found}`"))),
            Self::CpusIn(file, wanted) => (
                units::parse_cpus(wanted).is_ok_and(|wanted| wanted == cpus(file)),
                format!("CPUs `{}`", units::spell_cpus(&cpus(file))),
            ),
            Self::MostCpus(most) => (
                most.parse().is_ok_and(|most: usize| cpus("online").len() <= most.max(1)),
                format!("{} CPUs online", cpus("online").len()),
            ),
            Self::Misspelt(choices) => (
                false,
                format!("that it takes only {choices}, and PTI {}", if has_feature("pti") { "on" } else { "off" }),
            ),
        }
    }
}

impl Setting for BootSetting {
    fn keys(&self) -> &'static [Declaration] {
        KEYS
    }

    fn check(&self, keys: &Keys) -> Result<(), Conflict> {
        let hosts = || remote::hosts(keys.text(HOST));
        Conflict::unless(
            !keys.has(HOST) || hosts().count() > 0 && hosts().all(remote::is_host),
            HOST,
            "that is not the name of a machine",
        )?;
        Conflict::unless(
            !keys.has(REBOOT) || keys.has(HOST),
            REBOOT,
            "abperf cannot reboot the machine that it runs on; give host too",
        )?;
        Conflict::unless(
            !keys.has(CMDLINE) || keys.has(KERNEL) || keys.has(HOST),
            CMDLINE,
            "boot flags need a kernel to boot, or a host",
        )?;
        let is_ours = |flag: &String| flag == "--" || flag.starts_with("rdinit=") || flag.starts_with("console=ttyS1");
        Conflict::unless(
            keys.has(HOST) || !flags(keys).iter().any(is_ours),
            CMDLINE,
            "abperf is the guest's first process, and speaks on ttyS1",
        )?;
        for key in KEYS.iter().filter(|key| matches!(key.meaning.scope, Scope::Guest | Scope::GuestFiles)) {
            let holds = keys.named(key.name).is_none() || keys.has(KERNEL) && !keys.has(HOST);
            Conflict::named_unless(holds, key.name, format!("{} is for a guest: give kernel, and no host", key.name))?;
        }
        Ok(())
    }

    fn demands(&self, _variants: &[Keys]) -> Demands {
        Demands::default()
    }

    fn apply(&self, _settings: &mut AppliedSettings, _resources: &mut SettingResources) -> Result<()> {
        Ok(())
    }

    fn prove(&self, settings: &AppliedSettings) -> Result<Vec<String>> {
        let (keys, mut proved) = (settings.keys, Vec::new());
        if keys.has(HOST) && keys.has(KERNEL) {
            let release = nix::sys::utsname::uname()?.release().display().to_string();
            proved.push(in_force(release == keys.text(KERNEL), "kernel", keys.text(KERNEL), format!("`{release}`"))?);
        }
        for flag in flags(keys) {
            let line = format!(" {} ", std::fs::read_to_string("/proc/cmdline")?.trim());
            in_force(line.contains(&format!(" {flag} ")), "cmdline", &flag, "a command line without it")?;
            for (holds, found) in proofs(&flag).iter().map(Proof::check) {
                proved.push(in_force(holds, "cmdline", &flag, found)?);
            }
        }
        Ok(proved)
    }
}

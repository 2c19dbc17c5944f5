//! The facts of the machine as a whole, and those of them that make it noisy.

use std::collections::BTreeSet;
use std::fs;

use procfs::{Current, Meminfo};

use super::{entries, sysctl, value};
use crate::record::{Facts, Noise};
use crate::units::rough_size;

const CPU: &str = "/sys/devices/system/cpu";
const HUGE: &str = "/sys/kernel/mm/transparent_hugepage";

const FILES: &[(&str, &str, &str)] = &[
    ("command line", "/proc", "cmdline"),
    ("cpus online", CPU, "online"),
    ("cpus isolated", CPU, "isolated"),
    ("smt", CPU, "smt/control"),
    ("smt active", CPU, "smt/active"),
    ("boost", CPU, "cpufreq/boost"),
    ("turbo disabled", CPU, "intel_pstate/no_turbo"),
    ("idle driver", CPU, "cpuidle/current_driver"),
    ("idle governor", CPU, "cpuidle/current_governor_ro"),
    ("clock source", "/sys/devices/system/clocksource", "clocksource0/current_clocksource"),
    ("huge pages.transparent", HUGE, "enabled"),
    ("huge pages.defrag", HUGE, "defrag"),
    ("huge pages.shmem", HUGE, "shmem_enabled"),
];

pub fn machine() -> Facts {
    let mut facts = sysctl::all();
    let mut add = |name: &str, value: Option<String>| {
        facts.extend(value.filter(|value| !value.is_empty()).map(|value| (name.to_owned(), value)));
    };
    let kernel = nix::sys::utsname::uname().ok();
    add(
        "kernel",
        kernel.map(|k| format!("{} {} {}", k.release().display(), k.version().display(), k.machine().display())),
    );
    add("abperf", Some(env!("CARGO_PKG_VERSION").into()));
    for (name, dir, file) in FILES {
        // The command line may hold brackets, which are not a choice.
        let raw = || fs::read_to_string(format!("{dir}/{file}")).ok().map(|text| text.trim().to_owned());
        add(name, if *file == "cmdline" { raw() } else { value(format!("{dir}/{file}")) });
    }

    let cpuinfo = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let field = |wanted: &[&str]| {
        let fields = cpuinfo.lines().filter_map(|line| line.split_once(':'));
        distinct(fields.filter(|(name, _)| wanted.contains(&name.trim())).map(|(_, value)| value.trim().to_owned()))
    };
    add("cpu model", field(&["model name", "CPU part", "cpu"]));
    add("microcode", field(&["microcode"]));
    add("cpu flags", field(&["flags", "Features"]));
    for (name, file) in [
        ("governor", "scaling_governor"),
        ("energy preference", "energy_performance_preference"),
        ("frequency limit", "scaling_max_freq"),
    ] {
        add(
            name,
            distinct(entries(format!("{CPU}/cpufreq")).iter().filter_map(|(_, policy)| value(policy.join(file)))),
        );
    }
    for (name, path) in entries(format!("{CPU}/vulnerabilities")) {
        add(&format!("mitigation.{name}"), value(path));
    }
    for (name, path) in entries("/sys/devices/system/node") {
        add(&format!("numa.{name}"), value(path.join("cpulist")).map(|cpus| format!("cpus {cpus}")));
    }
    for (name, path) in entries("/sys/kernel/mm/hugepages") {
        add(&format!("huge pages.{}", name.trim_start_matches("hugepages-")), value(path.join("nr_hugepages")));
    }
    let memory = Meminfo::current().ok();
    add("memory", memory.as_ref().map(|memory| rough_size(memory.mem_total as f64)));
    add("swap", memory.map(|memory| rough_size(memory.swap_total as f64)));
    facts
}

/// The file that sets a fact of the machine, if one does and it is no sysctl.
pub fn knob_of(fact: &str) -> Option<String> {
    const WRITABLE: [&str; 5] = ["huge pages.", "smt", "boost", "turbo disabled", "clock source"];
    let (_, dir, file) = FILES.iter().find(|(name, ..)| *name == fact)?;
    WRITABLE.iter().any(|pattern| crate::plan::is_named(fact, pattern)).then(|| format!("{dir}/{file}"))
}

pub fn online_cpus() -> anyhow::Result<Vec<usize>> {
    crate::units::parse_cpus(&value(format!("{CPU}/online")).unwrap_or_default()).or_else(|_| super::allowed_cpus(0))
}

pub fn is_virtual() -> bool {
    static IS: std::sync::LazyLock<bool> =
        std::sync::LazyLock::new(|| fs::read_to_string("/proc/cpuinfo").is_ok_and(|text| text.contains(" hypervisor")));
    *IS
}

/// Lists the distinct values that the CPUs report. Nearly always there is only one.
fn distinct(values: impl Iterator<Item = String>) -> Option<String> {
    Some(Vec::from_iter(values.collect::<BTreeSet<_>>()).join("; ")).filter(|joined| !joined.is_empty())
}

/// The causes of noise on a machine, given its facts and its recent activity.
pub fn noise_sources(facts: &Facts, now: &Noise) -> Vec<String> {
    let fact = |name: &str| facts.get(name).map_or("", String::as_str);
    let (neighbours, steal) = (now.neighbours.unwrap_or(0.0), now.steal.unwrap_or(0.0) * 100.0);
    let (governor, clock) = (fact("governor"), fact("clock source"));
    let [_, io, memory] = now.pressure.map(|share| share.unwrap_or(0.0) * 100.0);
    let sources = [
        (neighbours > 0.1, format!("other processes are keeping {neighbours:.1} CPUs busy")),
        (steal > 1.0, format!("the hypervisor is giving {steal:.0}% of the CPU time to other guests")),
        (io > 5.0, format!("tasks are waiting for I/O {io:.0}% of the time")),
        (memory > 1.0, format!("tasks are waiting for memory {memory:.0}% of the time")),
        (
            fact("cpu flags").split(' ').any(|flag| flag == "hypervisor"),
            "this is a virtual machine, which shares caches, memory and devices with other guests".into(),
        ),
        (
            !["", "performance"].contains(&governor),
            format!("the {governor} governor changes the CPUs' speed with their load"),
        ),
        (
            fact("boost") == "1" || fact("turbo disabled") == "0",
            "turbo makes the CPUs' speed depend on their temperature".into(),
        ),
        (fact("smt active") == "1", "with SMT, a thread slows when its core's other thread is busy".into()),
        (
            ["hpet", "acpi_pm", "jiffies"].contains(&clock),
            format!("the {clock} clock is slow to read, and every operation reads it"),
        ),
        (
            fact("huge pages.transparent") == "always",
            "transparent huge pages depend on how fragmented the memory is".into(),
        ),
        (facts.contains_key("numa.node1"), "there are several NUMA nodes; numa=N keeps a trial on one".into()),
        (
            !["", "0"].contains(&fact("sysctl.kernel.numa_balancing")),
            "NUMA balancing moves pages during a trial".into(),
        ),
        (!["", "0 B"].contains(&fact("swap")), "swap is on, so a large trial can push pages out".into()),
    ];
    sources.into_iter().filter_map(|(holds, text)| holds.then_some(text)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tuned_machine_has_no_sources_of_noise_and_a_laptop_has_some() {
        let facts =
            |pairs: &[(&str, &str)]| pairs.iter().map(|(name, value)| ((*name).into(), (*value).into())).collect();
        let tuned =
            facts(&[("governor", "performance"), ("smt active", "0"), ("swap", "0 B"), ("clock source", "tsc")]);
        assert_eq!(noise_sources(&tuned, &Noise::default()), [""; 0]);
        let laptop = facts(&[("governor", "powersave"), ("turbo disabled", "0")]);
        let found = noise_sources(&laptop, &Noise { neighbours: Some(1.5), ..Noise::default() });
        assert!(found.len() == 3 && found[0].contains("1.5 CPUs") && found[1].contains("powersave"), "{found:?}");
    }
}

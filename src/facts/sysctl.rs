//! Every sysctl that is a setting, and that any user may read.

use std::fs::File;
use std::io::Read;
use std::os::fd::AsFd;

use nix::dir::{Dir, Type};
use nix::fcntl::{AT_FDCWD, OFlag, openat};
use nix::sys::stat::{Mode, fstat};

use crate::record::Facts;

/// These sysctls are writable, and yet are not settings: they change by themselves, name the machine, or are not the
/// kernel's.
const SKIPPED: &[&str] = &[
    "kernel.ns_last_pid",
    "kernel.perf_event_max_sample_rate",
    "kernel.hung_task_warnings",
    "kernel.hostname",
    "kernel.domainname",
    "kernel.sched_domain",
    "kernel.msg_next_id",
    "kernel.sem_next_id",
    "kernel.shm_next_id",
    "fs.binfmt_misc",
    "dev.cdrom",
    // Reading either of these sysctls makes the kernel log that it is deprecated.
    "net.ipv6.neigh.default.base_reachable_time",
    "net.ipv6.neigh.default.retrans_time",
];

/// The kernel sizes these sysctls from the free memory at boot, so their last digits differ from one boot to the next.
const SIZED_AT_BOOT: &[&str] = &[
    "user.",
    "kernel.threads-max",
    "fs.file-max",
    "fs.epoll.max_user_watches",
    "fs.inotify.max_user_watches",
    "fs.fanotify.max_user_marks",
    "vm.user_reserve_kbytes",
    "vm.admin_reserve_kbytes",
    "net.ipv4.tcp_mem",
    "net.ipv4.udp_mem",
];

/// Whether the sysctl with this name follows from the machine's memory.
pub fn is_sized_at_boot(name: &str) -> bool {
    SIZED_AT_BOOT.iter().any(|sized| name.starts_with(sized))
}

pub fn all() -> Facts {
    let read = |dir: &str, prefix: &str| {
        let mut facts = Facts::new();
        walk(AT_FDCWD, dir, prefix, &mut facts);
        facts
    };
    // Reading the sysctls is most of abperf's start-up, so the network's half of them is read on another thread.
    std::thread::scope(|scope| {
        let network = scope.spawn(|| read("/proc/sys/net", "net."));
        read("/proc/sys", "").into_iter().chain(network.join().unwrap_or_default()).collect()
    })
}

fn walk(parent: impl AsFd, dir: &str, prefix: &str, facts: &mut Facts) {
    let Ok(mut dir) = Dir::openat(parent, dir, OFlag::O_DIRECTORY | OFlag::O_CLOEXEC, Mode::empty()) else { return };
    let entries =
        dir.iter().flatten().map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.file_type()));
    for (file, kind) in entries.collect::<Vec<_>>() {
        let name = format!("{prefix}{file}");
        // Interfaces come and go, and a machine with containers has thousands.
        let is_interface =
            (prefix.ends_with(".conf.") || prefix.ends_with(".neigh.")) && file != "all" && file != "default";
        if file.starts_with('.') || name == "net" || is_interface || SKIPPED.contains(&name.as_str()) {
            continue;
        }
        if kind == Some(Type::Directory) {
            walk(&dir, &file, &format!("{name}."), facts);
        } else if let Some(value) = setting(&dir, &file) {
            let is_sized = is_sized_at_boot(&name);
            let words: Vec<String> =
                value.split_whitespace().map(|word| if is_sized { rounded(word) } else { word.into() }).collect();
            facts.insert(format!("sysctl.{name}"), words.join(" "));
        }
    }
}

/// A file that nobody can write is a counter, and one that only root can read may be a secret.
fn setting(dir: &Dir, file: &str) -> Option<String> {
    let mut file = File::from(openat(dir, file, OFlag::O_CLOEXEC, Mode::empty()).ok()?);
    if fstat(&file).ok()?.st_mode & 0o204 != 0o204 {
        return None;
    }
    let mut buffer = [0; 1024];
    let length = file.read(&mut buffer).ok()?;
    Some(String::from_utf8_lossy(&buffer[..length]).into_owned())
}

fn rounded(number: &str) -> String {
    number.chars().enumerate().map(|(index, digit)| if index < 2 { digit } else { '0' }).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn settings_are_there_and_counters_and_secrets_are_not() {
        let facts = super::all();
        assert_eq!(facts.get("sysctl.vm.swappiness").cloned(), crate::facts::value("/proc/sys/vm/swappiness"));
        for absent in [
            "fs.file-nr",
            "kernel.random.uuid",
            "kernel.cad_pid",
            "net.ipv4.tcp_fastopen_key",
            "net.core.netdev_rss_key",
        ] {
            assert!(!facts.contains_key(&format!("sysctl.{absent}")), "{absent}");
        }
    }
}

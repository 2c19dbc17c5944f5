//! Reboots another machine with the user's command, and waits until it is back.

use std::io::Write;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::is_interrupted;
use crate::journal::shell;
use crate::plan::scheduling::TIMEOUT;
use crate::plan::{Keys, Value};
use crate::setting::{CMDLINE, KERNEL, REBOOT, REVISION};
use crate::{remote, setting};

const PATIENCE: Duration = Duration::from_secs(15 * 60);
/// A machine that is going down may leave a connection hanging.
const ONE_TRY: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_millis(500);
const MARK: &str = "abperf-boot=";
const FILES: &str =
    "/proc/sys/kernel/random/boot_id /proc/sys/kernel/osrelease /proc/sys/kernel/version /proc/cmdline /proc/uptime";

/// What a machine is running.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BootState {
    id: String,
    pub release: String,
    /// The version string tells two builds of one release apart.
    version: String,
    pub flags: Vec<String>,
    pub uptime: Duration,
}

impl BootState {
    pub fn of(host: &str, patience: Duration) -> Result<Self> {
        let mut ask = remote::ssh(host, &format!("sed s/^/{MARK}/ {FILES}"));
        let said = shell::run_unless("ssh", &mut ask, patience, is_given_up)?;
        let lines: Vec<&str> = said.lines().filter_map(|line| line.strip_prefix(MARK)).collect();
        let [id, release, version, line, uptime] = lines[..] else { bail!("it has no boot id") };
        let mut flags = setting::flags(&Keys::from_iter([("cmdline", Value::Text(line.into()))]));
        // A boot loader adds these flags and kexec does not, so they must not tell two boots apart.
        flags.retain(|flag| !flag.starts_with("BOOT_IMAGE=") && !flag.starts_with("initrd="));
        let uptime = Duration::from_secs(uptime.split('.').next().unwrap_or_default().parse()?);
        Ok(Self { id: id.into(), release: release.into(), version: version.into(), flags, uptime })
    }

    /// Whether two boots have the same kernel and flags.
    pub fn is_like(&self, other: &Self) -> bool {
        (&self.release, &self.version) == (&other.release, &other.version) && self.in_force() == other.in_force()
    }

    /// The flags in an order that does not depend on how they were put together. Among those of one
    /// name the order stays, since the last may win.
    fn in_force(&self) -> Vec<&str> {
        let mut flags: Vec<&str> = self.flags.iter().map(String::as_str).collect();
        flags.sort_by_key(|flag| flag.split('=').next());
        flags.dedup();
        flags
    }
}

impl std::fmt::Display for BootState {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} ({}) with `{}`", self.release, self.version, self.flags.join(" "))
    }
}

pub fn say(message: &str) {
    let _ = writeln!(std::io::stderr(), "{}", message.replace(char::is_control, " "));
}

/// A machine must not be left in an experiment's boot, so only a second Ctrl-C ends a wait for it.
pub fn is_given_up() -> bool {
    static AGAIN: OnceLock<Arc<AtomicBool>> = OnceLock::new();
    let listen = || {
        let again = Arc::default();
        for signal in [SIGINT, SIGTERM] {
            let _ = signal_hook::flag::register(signal, Arc::clone(&again));
        }
        say("a rebooted host is first booted back as it was found; Ctrl-C again leaves it as it is");
        again
    };
    is_interrupted() && AGAIN.get_or_init(listen).load(Ordering::Relaxed)
}

pub fn patience(keys: &Keys) -> Duration {
    keys.time(TIMEOUT).unwrap_or_default().max(PATIENCE)
}

/// Takes `host` from the boot `before` into the one that `keys` ask for, and returns that.
pub fn reboot(host: &str, keys: &Keys, before: &BootState) -> Result<BootState> {
    let patience = patience(keys);
    let began = Instant::now();
    let named =
        [KERNEL, CMDLINE, REVISION].map(|key| format!("ABPERF_{}={}", key.name().to_uppercase(), keys.text(key)));
    // Only a failure that the far side reports counts, since ssh is cut off when the command works.
    let script = "sh -c \"$0\" || { status=$?; test $status -gt 128 || echo abperf-failed with status $status; }";
    let words =
        ["env"].into_iter().chain(named.iter().map(String::as_str)).chain(["sh", "-c", script, keys.text(REBOOT)]);
    let ssh = remote::ssh(host, &shlex::try_join(words)?);
    // If Ctrl-C ended this ssh, there would be no telling whether the machine is about to go down.
    let mut command = Command::new("/bin/sh");
    command.args(["-c", "trap '' INT HUP; exec \"$0\" \"$@\""]).arg(ssh.get_program()).args(ssh.get_args());
    let is_back = || {
        began.elapsed() > ONE_TRY / 4
            && BootState::of(host, ONE_TRY).inspect(|_| std::thread::sleep(PAUSE)).is_ok_and(|now| now.id != before.id)
    };
    let said = shell::run_unless("ssh", &mut command, patience, || is_given_up() || is_back());
    let failure = said
        .ok()
        .filter(|said| said.contains("abperf-failed"))
        .and_then(|said| shell::last_lines(said.replace("abperf-failed", "it exited").as_bytes(), false));
    ensure!(failure.is_none(), "reboot failed on {host}: {}", failure.unwrap_or_default());
    let is_new = |now: &BootState| now.id != before.id;
    wait_for(host, patience.saturating_sub(began.elapsed()), is_new)
        .with_context(|| format!("{host} did not come back in {}", humantime::format_duration(patience)))
}

/// Asks until `host` answers from a boot that `is_wanted`.
pub fn wait_for(host: &str, patience: Duration, is_wanted: impl Fn(&BootState) -> bool) -> Result<BootState> {
    let began = Instant::now();
    loop {
        let why = match BootState::of(host, ONE_TRY) {
            Ok(now) if is_wanted(&now) => return Ok(now),
            Ok(_) => "it is still in the same boot".into(),
            Err(error) => format!("{error:#}"),
        };
        ensure!(!is_given_up(), "the wait was interrupted");
        ensure!(began.elapsed() < patience, why);
        std::thread::sleep(PAUSE);
    }
}

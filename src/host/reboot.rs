//! Reboots another machine with the user's command, and waits until it is back.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::is_interrupted;
use crate::journal::shell;
use crate::plan::Keys;
use crate::remote;

const PATIENCE: Duration = Duration::from_secs(15 * 60);
/// A machine that is going down may leave a connection hanging.
const ONE_TRY: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_millis(500);
const MARK: &str = "abperf-boot=";

fn boot_id(host: &str, patience: Duration) -> Result<String> {
    let mut ask = remote::ssh(host, &format!("sed s/^/{MARK}/ /proc/sys/kernel/random/boot_id"));
    let said = shell::run_unless("ssh", &mut ask, patience, is_interrupted)?;
    said.lines().find_map(|line| line.strip_prefix(MARK)).map(Into::into).context("it has no boot id")
}

pub fn reboot(host: &str, keys: &Keys) -> Result<()> {
    let (patience, began) = (keys.time("timeout").unwrap_or_default().max(PATIENCE), Instant::now());
    let before = boot_id(host, patience).with_context(|| format!("cannot reach {host}"))?;
    let named =
        ["kernel", "cmdline", "revision"].map(|key| format!("ABPERF_{}={}", key.to_uppercase(), keys.text(key)));
    // Only a failure that the far side reports is one: ssh is cut off when the command works.
    let script = "sh -c \"$0\" || { status=$?; test $status -gt 128 || echo abperf-failed with status $status; }";
    let words =
        ["env"].into_iter().chain(named.iter().map(String::as_str)).chain(["sh", "-c", script, keys.text("reboot")]);
    let mut command = remote::ssh(host, &shlex::try_join(words)?);
    let is_back = || {
        began.elapsed() > ONE_TRY / 4
            && boot_id(host, ONE_TRY).inspect(|_| std::thread::sleep(PAUSE)).is_ok_and(|now| now != before)
    };
    let said = shell::run_unless("ssh", &mut command, patience, || is_interrupted() || is_back());
    let failure = said
        .ok()
        .filter(|said| said.contains("abperf-failed"))
        .and_then(|said| shell::last_lines(said.replace("abperf-failed", "it exited").as_bytes(), false));
    ensure!(failure.is_none(), "reboot failed on {host}: {}", failure.unwrap_or_default());
    loop {
        let now = boot_id(host, ONE_TRY);
        if now.as_ref().is_ok_and(|now| *now != before) {
            return Ok(());
        }
        let why = now.map_or_else(|error| format!("{error:#}"), |_| "it is still in the same boot".into());
        ensure!(
            began.elapsed() < patience && !is_interrupted(),
            "{host} did not come back in {}: {why}",
            humantime::format_duration(patience)
        );
        std::thread::sleep(PAUSE);
    }
}

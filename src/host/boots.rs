//! Remembers the boot in which each rebooted host was found, and boots it back into that.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

use super::reboot::{self, BootState};
use crate::journal::started::SavedProgress;
use crate::plan::{Keys, Plan, Secrets, Value};
use crate::record::Facts;
use crate::setting::{self, CMDLINE, KERNEL, REBOOT, REVISION};

/// Starts the name of the fact about a host that could not be booted back. The host's name follows.
pub const LEFT_IN_BOOT: &str = "boot left on ";
/// How long to wait for a host before booting it back. One that has crashed may be starting again by itself.
const REACH: Duration = Duration::from_secs(60);

/// The hosts that have been rebooted. Clones share the list, and the last clone to be dropped boots the hosts back.
#[derive(Clone)]
pub struct Boots(Rc<Hosts>);

struct Hosts {
    visited: RefCell<BTreeMap<String, RebootedHost>>,
    /// Failures are scrubbed with these, since they quote the user's command and the host's flags.
    secrets: Secrets,
}

struct RebootedHost {
    found: BootState,
    /// Each set of keys that the host was rebooted with, and the boot that came of it. The latest is last.
    tried: Vec<(Keys, Option<BootState>)>,
    progress: SavedProgress,
}

/// A note on disk of the boot that a host was found in. Without it, a run after a killed one would take the killed
/// run's boot for the host's own.
#[derive(Serialize, Deserialize)]
struct Unfinished {
    found: BootState,
    /// The last boot that was asked for had begun by this time, if it ever did.
    booted_by: SystemTime,
}

impl Boots {
    pub fn of(plan: &Plan) -> Self {
        let reboots = plan.points.iter().flat_map(|point| &point.keys).any(|keys| keys.has(REBOOT));
        let secrets = if reboots { Secrets::of(plan) } else { Secrets::default() };
        Self(Rc::new(Hosts { visited: RefCell::default(), secrets }))
    }

    pub(super) fn reboot(&self, host: &str, keys: &Keys) -> Result<()> {
        let now = BootState::of(host, reboot::patience(keys)).with_context(|| format!("cannot reach {host}"))?;
        let mut hosts = self.0.visited.borrow_mut();
        let visited = match hosts.remove(host) {
            Some(visited) => visited,
            None => RebootedHost::new(host, &now)?,
        };
        let visited = hosts.entry(host.into()).or_insert(visited);
        ensure!(!super::is_interrupted(), "interrupted");
        visited.reboot(host, keys, &now).map(drop)
    }

    pub(super) fn is_shared(&self) -> bool {
        Rc::strong_count(&self.0) > 1
    }

    /// Boots every host back. Returns a fact for each where that failed.
    pub fn restore(&self) -> Facts {
        self.0.restore().into_iter().map(|(host, why)| (format!("{LEFT_IN_BOOT}{host}"), why)).collect()
    }
}

impl Hosts {
    fn restore(&self) -> Vec<(String, String)> {
        let mut left = Vec::new();
        for (host, mut visited) in self.visited.take() {
            match visited.restore(&host) {
                Ok(()) => visited.progress.discard(),
                Err(error) => {
                    let why = format!("It was found in {}, and {error:#}", visited.found);
                    left.push((host, self.secrets.scrub_error(&why)));
                }
            }
        }
        left
    }
}

impl Drop for Hosts {
    /// Boots the hosts back after a run that ended in an error. There is no report then, so failures go to standard
    /// error.
    fn drop(&mut self) {
        for (host, why) in self.restore() {
            reboot::say(&format!("abperf: {host} was not booted back. {why}"));
        }
    }
}

impl RebootedHost {
    fn new(host: &str, now: &BootState) -> Result<Self> {
        let progress = SavedProgress::open(&("boot", host))?;
        let unfinished = progress.read::<Unfinished>().filter(|own| SystemTime::now() - now.uptime <= own.booted_by);
        Ok(Self { found: unfinished.map_or(now.clone(), |own| own.found), tried: Vec::new(), progress })
    }

    fn reboot(&mut self, host: &str, keys: &Keys, before: &BootState) -> Result<BootState> {
        let note = |booted_by| self.progress.write(&Unfinished { found: self.found.clone(), booted_by });
        note(SystemTime::now() + reboot::patience(keys))?;
        let booted = reboot::reboot(host, keys, before);
        if booted.is_ok() {
            // The uptime is read in whole seconds, some time before it is compared with this.
            note(SystemTime::now() + Duration::from_secs(5))?;
        }
        self.tried.retain(|(own, _)| own != keys);
        self.tried.push((keys.clone(), booted.as_ref().ok().cloned()));
        booted
    }

    fn restore(&mut self, host: &str) -> Result<()> {
        let now = reboot::wait_for(host, REACH, |_| true).map_err(|error| anyhow!("cannot be reached: {error:#}"))?;
        if now.is_like(&self.found) {
            return Ok(());
        }
        let keys = self.way_back().with_context(|| format!("is in {now}"))?;
        reboot::say(&format!("booting {host} back as it was found"));
        let after = self.reboot(host, &keys, &now).map_err(|error| anyhow!("was last seen in {now}, and {error:#}"))?;
        ensure!(after.is_like(&self.found), "asking reboot for that gave {after}");
        Ok(())
    }

    /// The keys of a variant whose boot was like the one found, or else keys that ask for that one.
    fn way_back(&self) -> Option<Keys> {
        let worked = || self.tried.iter().rev().filter_map(|(keys, boot)| Some((keys, boot.as_ref()?)));
        if let Some((keys, _)) = worked().find(|(_, boot)| boot.is_like(&self.found)) {
            return Some(keys.clone());
        }
        let (keys, flags) = match worked().next() {
            // The command adds flags of its own, such as `root=`, which must not be given twice.
            Some((keys, boot)) => (keys, without(&self.found.flags, &without(&boot.flags, &setting::flags(keys)))),
            None => (&self.tried.last()?.0, self.found.flags.clone()),
        };
        let mut keys = keys.without(REVISION);
        keys.set(KERNEL, Value::Text(self.found.release.clone()));
        keys.set(CMDLINE, Value::Text(flags.join(" ")));
        Some(keys)
    }
}

/// Returns `flags` with one occurrence of each of `others` removed.
fn without(flags: &[String], others: &[String]) -> Vec<String> {
    let mut flags = flags.to_vec();
    for other in others {
        if let Some(place) = flags.iter().position(|flag| flag == other) {
            flags.remove(place);
        }
    }
    flags
}

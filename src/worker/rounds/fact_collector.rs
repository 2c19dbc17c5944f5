//! Takes the facts of a trial, and keeps track of what the runner has already been told.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::facts::{self, Hashes, Inspection, KernelLog, ProcessView};
use crate::record::{Facts, OwnFacts};
use crate::setting::AppliedSettings;
use crate::worker::survey::Site;

/// Taking facts costs milliseconds, so a variant's are taken at most this often.
const EVERY: Duration = Duration::from_secs(2);

/// The indexes of a point and of a variant.
pub type PointAndVariant = (usize, usize);

pub struct FactCollector {
    pub log: KernelLog,
    machine: Facts,
    /// For each whole and variant, the machine as one of its parts last saw it.
    seen_by_parts: HashMap<(String, usize), (Instant, Facts)>,
    hashes: Hashes,
    last_sent: HashMap<PointAndVariant, (Instant, OwnFacts)>,
    /// The programs that each command was seen to run, in its one traced run.
    pub inspections: HashMap<PointAndVariant, Inspection>,
}

impl FactCollector {
    pub fn new() -> Self {
        Self {
            log: KernelLog::open(),
            machine: Facts::new(),
            seen_by_parts: HashMap::new(),
            hashes: Hashes::default(),
            last_sent: HashMap::new(),
            inspections: HashMap::new(),
        }
    }

    fn machine_now(&self) -> Facts {
        let mut facts = facts::machine();
        facts.insert("kernel log".into(), if self.log.is_readable() { "readable" } else { "not readable" }.into());
        facts
    }

    /// The parts of a whole have the same settings, so they share a recent look at the machine.
    fn machine_for(&mut self, whole: Option<&str>, variant: usize) -> Facts {
        let Some(key) = whole.map(|whole| (whole.to_owned(), variant)) else { return self.machine_now() };
        if self.seen_by_parts.get(&key).is_none_or(|(when, _)| when.elapsed() >= EVERY) {
            self.seen_by_parts.insert(key.clone(), (Instant::now(), self.machine_now()));
        }
        self.seen_by_parts[&key].1.clone()
    }

    pub fn take_machine(&mut self) -> Facts {
        self.machine = self.machine_now();
        self.machine.clone()
    }

    /// Returns a trial's facts, if it is time to take them and they have changed since they were last sent.
    /// `trial_process` is abperf's own process in the trial, which does the work unless its `site` delegates to a
    /// command or a server. `found` are the workload's own facts.
    pub fn take(
        &mut self,
        point_and_variant: PointAndVariant,
        settings: &AppliedSettings,
        trial_process: i32,
        site: &Site,
        found: &Facts,
    ) -> Result<Option<OwnFacts>> {
        if self.last_sent.get(&point_and_variant).is_some_and(|(when, _)| when.elapsed() < EVERY) {
            return Ok(None);
        }
        let trial_process = ProcessView::of(trial_process)?;
        let mut facts = self.machine_for(site.needs.traits.parts.whole(), point_and_variant.1);
        facts.extend(trial_process.placement());
        let inspection = match site.delegates() {
            true => self.inspections.get(&point_and_variant).cloned().unwrap_or_default(),
            false => Inspection::of_one(&trial_process),
        };
        facts.extend(settings.facts(inspection.principals.first().unwrap_or(&ProcessView::default()))?);
        facts.extend(inspection.contents(&settings.storage.dir, &mut self.hashes));
        facts.extend(found.clone());

        let gone = self.machine.keys().filter(|name| !facts.contains_key(*name)).map(|name| (name.clone(), None));
        let changed = facts.iter().filter(|(name, value)| self.machine.get(*name) != Some(value));
        let own: OwnFacts = changed.map(|(name, value)| (name.clone(), Some(value.clone()))).chain(gone).collect();
        let before = self.last_sent.insert(point_and_variant, (Instant::now(), own.clone()));
        Ok(before.is_none_or(|(_, before)| before != own).then_some(own))
    }
}

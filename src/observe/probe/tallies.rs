//! What a probe has counted, and histograms of it.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::observe::sample::{Bucket, Distribution, SamplePart};

/// The totals keep no more processes and files apart than this, so that their memory is bounded.
const MOST_KEYS: usize = 50_000;

/// What `a`, `b` and `c` mean is up to each probe.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct TallyKey {
    pub(super) epoch: u16,
    pub kind: u16,
    pub pid: u32,
    pub a: u32,
    pub b: u32,
    pub c: u64,
    command: [u8; 16],
    name: [u8; 32],
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct EventTally {
    pub count: u64,
    pub sum: u64,
}

impl std::ops::AddAssign for EventTally {
    fn add_assign(&mut self, other: Self) {
        (self.count, self.sum) = (self.count + other.count, self.sum.saturating_add(other.sum));
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|byte| *byte == 0).next().unwrap_or_default()).into()
}

impl TallyKey {
    /// This process id stands for all the processes past [`MOST_KEYS`].
    pub const OTHERS: u32 = u32::MAX;

    pub fn without_kind(self) -> Self {
        Self { kind: 0, ..self }
    }

    pub fn name(&self) -> String {
        text(&self.name)
    }

    /// The process's id, unless it has none in this namespace, and its name.
    pub fn process(&self) -> (Option<u32>, String) {
        match (self.pid, text(&self.command)) {
            (Self::OTHERS, _) => (None, "others".into()),
            (0, name) if name.starts_with("swapper") => (None, "idle".into()),
            (pid, name) => (Some(pid).filter(|pid| *pid > 0), name),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Tallies {
    all: BTreeMap<TallyKey, EventTally>,
    lost: u64,
    /// Whether the keys' names are those of files, which like processes are not kept apart past [`MOST_KEYS`].
    pub has_files: bool,
}

impl Tallies {
    pub(super) fn losing(lost: u64) -> Self {
        Self { lost, ..Self::default() }
    }

    pub(super) fn add(&mut self, key: TallyKey, tally: EventTally) {
        let mut key = TallyKey { epoch: 0, ..key };
        if self.all.len() >= MOST_KEYS && !self.all.contains_key(&key) {
            key = TallyKey { pid: if key.pid == 0 { 0 } else { TallyKey::OTHERS }, command: [0; 16], ..key };
            if self.has_files {
                (key.c, key.name) = Default::default();
            }
        }
        *self.all.entry(key).or_default() += tally;
    }

    pub(super) fn merge(&mut self, other: &Self) {
        other.all.iter().for_each(|(key, tally)| self.add(*key, *tally));
        self.lost += other.lost;
    }

    /// Adds the tallies up under whatever `group` makes of their keys, leaving out those that it makes nothing of.
    pub fn by<G: Ord, T: Default>(
        &self,
        group: impl Fn(&TallyKey) -> Option<G>,
        add: impl Fn(&mut T, &TallyKey, EventTally),
    ) -> BTreeMap<G, T> {
        let mut groups = BTreeMap::new();
        for (key, tally) in &self.all {
            group(key).into_iter().for_each(|group| add(groups.entry(group).or_default(), key, *tally));
        }
        groups
    }

    pub fn lost(&self) -> Option<LostRow> {
        (self.lost > 0).then_some(LostRow { events: self.lost })
    }
}

/// The events that a probe could not count.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "kind", rename = "lost")]
pub struct LostRow {
    pub events: u64,
}

impl LostRow {
    pub fn remark<'a>(self) -> SamplePart<'a> {
        SamplePart::Remark(format!("{} events were lost.", self.events))
    }
}

/// A histogram whose buckets are known by their least values.
#[derive(Clone, Debug, Default)]
pub struct ProbeHistogram {
    buckets: BTreeMap<u64, EventTally>,
    pub all: EventTally,
}

impl ProbeHistogram {
    pub fn add(&mut self, key: &TallyKey, tally: EventTally) {
        *self.buckets.entry(key.c).or_default() += tally;
        self.all += tally;
    }

    /// The mean of the bucket that holds a quantile. Buckets are at most an eighth wide.
    fn quantile(&self, share: f64) -> Option<f64> {
        let mut seen = 0;
        let found = self.buckets.values().find(|tally| {
            seen += tally.count;
            seen as f64 >= self.all.count as f64 * share && tally.count > 0
        });
        found.map(|tally| tally.sum as f64 / tally.count as f64)
    }

    /// Divides the values by `per_unit`, and joins the buckets into powers of two.
    pub fn distribution(&self, per_unit: f64) -> Distribution {
        let mut powers: BTreeMap<u64, u64> = BTreeMap::new();
        for (least, tally) in &self.buckets {
            *powers.entry(least.checked_ilog2().map_or(0, |power| 1 << power)).or_default() += tally.count;
        }
        let bucket = |(from, count): (u64, u64)| Bucket {
            from: from as f64 / per_unit,
            to: (from as f64 * 2.0).max(1.0) / per_unit,
            count,
        };
        let [p50, p99, max] = [0.5, 0.99, 1.0].map(|share| self.quantile(share).map(|value| value / per_unit));
        let mean = (self.all.count > 0).then(|| self.all.sum as f64 / self.all.count as f64 / per_unit);
        Distribution { mean, p50, p99, max, buckets: powers.into_iter().map(bucket).collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn totals_stay_bounded_and_lose_no_count() {
        let mut totals = Tallies::default();
        (1..=MOST_KEYS as u32 * 2)
            .for_each(|pid| totals.add(TallyKey { pid, ..TallyKey::default() }, EventTally { count: 1, sum: 3 }));
        assert_eq!(totals.all.len(), MOST_KEYS + 1);
        let sum = totals.by(|_| Some(()), |sum: &mut EventTally, _, tally| *sum += tally)[&()];
        assert_eq!(sum, EventTally { count: MOST_KEYS as u64 * 2, sum: MOST_KEYS as u64 * 6 });
    }
}

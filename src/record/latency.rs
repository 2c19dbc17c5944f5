//! A mergeable histogram of latencies in nanoseconds.

use anyhow::{Result, anyhow};
use hdrhistogram::Histogram;
use hdrhistogram::serialization::{Deserializer, Serializer as _, V2Serializer};
use serde::{Deserialize, Serialize};

/// Buckets are under 1% wide. Finer ones would push the measured work out of the CPU's first cache.
const DIGITS: u8 = 2;
/// The histogram grows for longer latencies, which can afford the allocation.
const PREALLOCATED_NANOSECONDS: u64 = 1_000_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Latency {
    histogram: Histogram<u64>,
    /// The exact sum, so that the mean owes nothing to the buckets.
    nanoseconds: u64,
}

impl Default for Latency {
    fn default() -> Self {
        let mut histogram = Histogram::new_with_max(PREALLOCATED_NANOSECONDS, DIGITS).expect("the bounds are fixed");
        histogram.auto(true);
        Self { histogram, nanoseconds: 0 }
    }
}

impl Latency {
    #[inline]
    pub fn record(&mut self, nanoseconds: u64) {
        self.nanoseconds = self.nanoseconds.saturating_add(nanoseconds);
        // A histogram that grows refuses no value.
        let _ = self.histogram.record(nanoseconds);
    }

    pub fn merge(&mut self, more: &Self) {
        self.nanoseconds = self.nanoseconds.saturating_add(more.nanoseconds);
        let _ = self.histogram.add(&more.histogram);
    }

    /// Adds each of `more` to the histogram of its kind in `all`.
    pub fn merge_by_kind(all: &mut Vec<(String, Self)>, more: &[(String, Self)]) {
        for (kind, latency) in more {
            match all.iter_mut().find(|(own, _)| own == kind) {
                Some((_, own)) => own.merge(latency),
                None => all.push((kind.clone(), latency.clone())),
            }
        }
    }

    pub fn count(&self) -> u64 {
        self.histogram.len()
    }

    /// The mean latency, in seconds.
    pub fn mean(&self) -> f64 {
        self.nanoseconds as f64 / self.count() as f64 / 1e9
    }

    /// The middle of the bucket that holds the quantile, in seconds.
    pub fn quantile(&self, quantile: f64) -> f64 {
        self.histogram.median_equivalent(self.histogram.value_at_quantile(quantile)) as f64 / 1e9
    }

    /// The middle of each bucket that has anything, in seconds, with its count.
    pub fn buckets(&self) -> impl Iterator<Item = (f64, u64)> {
        let middle = |value| self.histogram.median_equivalent(value) as f64 / 1e9;
        self.histogram.iter_recorded().map(move |bucket| (middle(bucket.value_iterated_to()), bucket.count_at_value()))
    }

    /// The sum in nanoseconds, and the histogram in HdrHistogram's V2 encoding.
    pub fn encode(&self) -> Result<(u64, Vec<u8>)> {
        let mut bytes = Vec::new();
        V2Serializer::new().serialize(&self.histogram, &mut bytes)?;
        Ok((self.nanoseconds, bytes))
    }

    pub fn decode(nanoseconds: u64, mut bytes: &[u8]) -> Result<Self> {
        // The library allocates the length that the header states before it reads that much.
        let stated = bytes.get(4..8).and_then(|field| field.try_into().ok()).map(u32::from_be_bytes);
        anyhow::ensure!(stated.is_some_and(|stated| stated as usize <= bytes.len()), "a histogram is cut short");
        let mut histogram: Histogram<u64> =
            Deserializer::new().deserialize(&mut bytes).map_err(|error| anyhow!("a histogram is damaged: {error}"))?;
        histogram.auto(true);
        Ok(Self { histogram, nanoseconds })
    }
}

impl Serialize for Latency {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.encode().map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Latency {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (nanoseconds, bytes) = <(u64, Vec<u8>)>::deserialize(deserializer)?;
        Self::decode(nanoseconds, &bytes).map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn of(values: &[u64]) -> Vec<(String, Latency)> {
        let mut latency = Latency::default();
        values.iter().for_each(|value| latency.record(*value));
        let (sum, bytes) = latency.encode().unwrap();
        vec![("read".into(), Latency::decode(sum, &bytes).unwrap())]
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn merged_histograms_describe_all_the_values(
            short in prop::collection::vec(1u64..100_000, 1..200),
            long in prop::collection::vec(1u64..4_000_000_000_000, 1..200),
        ) {
            let mut merged = of(&short);
            Latency::merge_by_kind(&mut merged, &of(&long));
            let mut all = [short, long].concat();
            all.sort_unstable();
            let latency = &merged[0].1;
            prop_assert_eq!(latency.count(), all.len() as u64);
            prop_assert_eq!(latency.mean(), all.iter().sum::<u64>() as f64 / all.len() as f64 / 1e9);
            for (quantile, exact) in [(0.5, all[all.len().div_ceil(2) - 1]), (1.0, all[all.len() - 1])] {
                prop_assert!((latency.quantile(quantile) * 1e9 / exact as f64 - 1.0).abs() < 0.005);
            }
        }
    }
}

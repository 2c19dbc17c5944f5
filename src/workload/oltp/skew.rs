//! Distributions that favour the first keys of a range.

use anyhow::{Result, ensure};
use rand::RngExt;
use rand::rngs::SmallRng;

/// Zipf's law is sampled in floating point, which tells no more keys than this apart.
const MOST_ZIPF_KEYS: u64 = 1_000_000_000_000;
const LARGEST_EXPONENT: f64 = 10.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Skew {
    Zipf(Zipf),
    /// The first `hot` of the `keys` get the share `requests`. Each part is uniform.
    HotSpot {
        keys: u64,
        hot: u64,
        requests: f64,
    },
}

impl Skew {
    pub fn zipf(keys: u64, exponent: f64) -> Result<Self> {
        ensure!(
            exponent > 0.0 && exponent <= LARGEST_EXPONENT,
            "the exponent must be above 0 and at most {LARGEST_EXPONENT}"
        );
        ensure!(keys <= MOST_ZIPF_KEYS, "zipf has a limit of {MOST_ZIPF_KEYS} keys");
        Ok(Self::Zipf(Zipf::new(keys as f64, exponent)))
    }

    /// Puts the share `requests` on the share `hot` of the keys. Each part has at least one key.
    pub fn hot_spot(keys: u64, requests: f64, hot: f64) -> Result<Self> {
        ensure!(requests > 0.0 && requests <= 1.0, "the share of the requests must be above 0% and at most 100%");
        ensure!(hot > 0.0 && hot < 1.0, "the share of the keys must be above 0% and below 100%");
        ensure!(keys > 1, "a hot spot needs at least two keys");
        Ok(Self::HotSpot { keys, hot: ((keys as f64 * hot).round() as u64).clamp(1, keys - 1), requests })
    }

    /// Draws a key's distance from the first key.
    pub fn sample(&self, rng: &mut SmallRng) -> u64 {
        match *self {
            Self::Zipf(zipf) => zipf.rank(rng) - 1,
            Self::HotSpot { hot, requests, .. } if rng.random_bool(requests) => rng.random_range(0..hot),
            Self::HotSpot { keys, hot, .. } => rng.random_range(hot..keys),
        }
    }
}

/// Draws rank `k` in proportion to `k` to the power of `-exponent`, by Hörmann and Derflinger's rejection-inversion.
/// That needs no table, so a range of any length costs the same.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Zipf {
    keys: f64,
    exponent: f64,
    /// The ends of the area under the curve that is drawn from.
    start: f64,
    end: f64,
    /// A point that is no further than this below its rank is always accepted.
    squeeze: f64,
}

/// The integral of the curve from 1 to `x`.
fn area(x: f64, exponent: f64) -> f64 {
    let power = 1.0 - exponent;
    if power == 0.0 { x.ln() } else { (power * x.ln()).exp_m1() / power }
}

/// The inverse of [`area`].
fn point(area: f64, exponent: f64) -> f64 {
    let power = 1.0 - exponent;
    if power == 0.0 { area.exp() } else { ((power * area).max(-1.0).ln_1p() / power).exp() }
}

impl Zipf {
    fn new(keys: f64, exponent: f64) -> Self {
        let start = area(1.5, exponent) - 1.0;
        let end = area(keys + 0.5, exponent);
        let squeeze = 2.0 - point(area(2.5, exponent) - 2f64.powf(-exponent), exponent);
        Self { keys, exponent, start, end, squeeze }
    }

    fn rank(&self, rng: &mut SmallRng) -> u64 {
        loop {
            let drawn = self.start + rng.random::<f64>() * (self.end - self.start);
            let x = point(drawn, self.exponent);
            let rank = x.round().clamp(1.0, self.keys);
            if rank - x <= self.squeeze || drawn >= area(rank + 0.5, self.exponent) - rank.powf(-self.exponent) {
                return rank as u64;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use rand::SeedableRng;

    use super::*;

    const DRAWS: usize = 4000;

    /// The largest gap between the drawn and the true cumulative shares. By the Dvoretzky-Kiefer-Wolfowitz inequality,
    /// a true sampler exceeds 0.045 less than once in a million tries.
    fn gap(skew: Skew, weights: &[f64], seed: u64) -> f64 {
        let mut rng = SmallRng::seed_from_u64(seed);
        let mut counts = vec![0.0; weights.len()];
        (0..DRAWS).for_each(|_| counts[skew.sample(&mut rng) as usize] += 1.0);
        let total: f64 = weights.iter().sum();
        let mut ahead = 0.0;
        let gaps = counts.iter().zip(weights).map(|(count, weight)| {
            ahead += count / DRAWS as f64 - weight / total;
            f64::abs(ahead)
        });
        gaps.fold(0.0, f64::max)
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn zipf_follows_its_law(keys in 1..2000u64, exponent in prop_oneof![Just(1.0), 0.01..4.0], seed: u64) {
            let weights: Vec<f64> = (1..=keys).map(|rank| (rank as f64).powf(-exponent)).collect();
            prop_assert!(gap(Skew::zipf(keys, exponent).unwrap(), &weights, seed) < 0.045);
        }

        #[test]
        fn a_hot_spot_has_its_share(hundreds in 1..20u64, requests in 0.01..1.0, percent in 1..100u64, seed: u64) {
            let keys = hundreds * 100;
            let hot = hundreds * percent;
            let weight = |key| if key < hot { requests / hot as f64 } else { (1.0 - requests) / (keys - hot) as f64 };
            let skew = Skew::hot_spot(keys, requests, percent as f64 / 100.0).unwrap();
            prop_assert!(gap(skew, &Vec::from_iter((0..keys).map(weight)), seed) < 0.045);
        }
    }

    #[test]
    fn zipf_keeps_its_tail_over_the_longest_range() {
        let mut rng = SmallRng::seed_from_u64(1);
        let skew = Skew::zipf(MOST_ZIPF_KEYS, 0.5).unwrap();
        // With this exponent, the first quarter of the keys has half of the draws.
        let early = (0..DRAWS).filter(|_| skew.sample(&mut rng) < MOST_ZIPF_KEYS / 4).count();
        assert!((1850..2150).contains(&early), "{early}");
    }
}

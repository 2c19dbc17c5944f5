//! Narrows the changes between a good mixture and a bad one down to one that turns good into bad.

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use super::mixture::Mixture;

/// So few suspects are split in every way before they are called inseparable.
pub const MOST_INSEPARABLE: usize = 3;
/// More suspects are split in this many ways.
const MOST_SPLITS: usize = 16;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hunt {
    /// A mixture that was judged good, and that is bad once it has the suspects too. Each step is measured against both.
    pub cleared: Mixture,
    pub suspects: Mixture,
    /// How many splits of these suspects were invalid.
    pub failures: usize,
    /// The cleared mixture and the suspects before each step so far.
    earlier: Vec<[Mixture; 2]>,
}

impl Hunt {
    pub fn between(good: Mixture, bad: Mixture) -> Self {
        Self { suspects: &bad - &good, cleared: good, failures: 0, earlier: Vec::new() }
    }

    /// The suspects to try next, unless no split is left. Those that the clues have `pointed` to count for half of all.
    pub fn next(&self, pointed: &Mixture) -> Option<Mixture> {
        let mut all = Vec::from_iter(self.suspects.iter().copied());
        let count = all.len();
        if count <= MOST_INSEPARABLE {
            // The bits of each number between none and all choose some suspects.
            let bits = Some(self.failures + 1).filter(|bits| bits + 1 < 1 << count)?;
            return Some((0..count).filter(|place| bits >> place & 1 == 1).map(|place| all[place]).collect());
        }
        let likely = &self.suspects & pointed;
        let half = match self.failures {
            0 if (1..=count / 2).contains(&likely.len()) => return Some(likely),
            0 => &all[..count / 2],
            1 => &all[count / 2..],
            // Keys that need each other have like names, so a run of neighbours is likelier to be valid than a handful.
            failures @ 2..8 => {
                all.rotate_left(count * (2 * failures - 3) / 12);
                &all[..count / 2]
            }
            failures @ 8..MOST_SPLITS => {
                all.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(failures as u64));
                &all[..(count >> (failures / 4)).max(1)]
            }
            _ => return None,
        };
        Some(half.iter().copied().collect())
    }

    /// Takes back the last `steps`, and says whether there were any.
    pub fn go_back(&mut self, steps: usize) -> bool {
        let Some([cleared, suspects]) = self.earlier.drain(self.earlier.len().saturating_sub(steps)..).next() else {
            return false;
        };
        (self.cleared, self.suspects, self.failures) = (cleared, suspects, 0);
        true
    }

    pub fn narrow(&mut self, tried: Mixture, is_bad: bool) {
        self.earlier.push([self.cleared.clone(), self.suspects.clone()]);
        self.failures = 0;
        if is_bad {
            self.suspects = tried;
        } else {
            self.suspects = &self.suspects - &tried;
            self.cleared.extend(tried);
        }
    }
}

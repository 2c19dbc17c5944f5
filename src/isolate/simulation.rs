//! Seeded simulations of whole isolations: how often they are wrong, how often they answer, and at what cost.

use std::collections::BTreeSet;

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::{IndexedRandom, index};
use rand::{RngExt, SeedableRng};

use super::{Answer, Isolation, Isolator, Sides};
use crate::bisect::simulation::world::{Pretence, SimulatedMachine, TrialNoise, World};
use crate::plan::{Keys, Plan};

const NOISES: [TrialNoise; 3] = [TrialNoise::Normal, TrialNoise::HeavyTails, TrialNoise::Bursts];
const LIMITS: [&str; 6] = ["--rounds 3", "--rounds 5", "--rounds 12", "--time 3s", "--time 10s", "--time 30s"];

/// Each cause is the places of its keys among those that were drawn, and its share of the loss.
type Causes = &'static [(&'static [usize], f64)];
const NONE: Causes = &[];
const SINGLE: Causes = &[(&[0], 1.0)];
const TWO: Causes = &[(&[0], 0.5), (&[1], 0.5)];
const PAIR: Causes = &[(&[0, 1], 1.0)];
const THREE: Causes = &[(&[0], 0.4), (&[1, 2], 0.6)];
const DIFFUSE: Causes = &[(&[0], 0.2), (&[1], 0.2), (&[2], 0.2), (&[3], 0.1), (&[4], 0.1), (&[5], 0.1), (&[6], 0.1)];

struct Settings {
    noise: TrialNoise,
    scatter: f64,
    /// A cause adds its loss to a mixture that has all of its keys.
    causes: Vec<(Vec<String>, f64)>,
    /// A mixture is invalid if it has the first key of such a pair without the second.
    needs: Vec<[String; 2]>,
}

fn key(number: usize) -> String {
    format!("env.K{number:03}")
}

impl Pretence for Settings {
    fn trial(&self, keys: &Keys, rng: &mut Xoshiro256PlusPlus) -> Result<f64, String> {
        let has = |key: &String| keys.named(key).is_some();
        if let Some([key, needed]) = self.needs.iter().find(|[key, needed]| has(key) && !has(needed)) {
            return Err(format!("{key} needs {needed}"));
        }
        let losses = self.causes.iter().filter(|(keys, _)| keys.iter().all(has)).map(|(_, loss)| (0, *loss)).collect();
        Ok(World { noise: self.noise, scatter: self.scatter, commits: 1, losses, broken: Vec::new() }.seconds(0, rng))
    }
}

impl Settings {
    fn draw(causes: Causes, count: usize, loss: f64, rng: &mut Xoshiro256PlusPlus) -> Self {
        let drawn = index::sample(rng, count, 8).into_vec();
        let cause =
            |(places, share): &(&[usize], f64)| (places.iter().map(|place| key(drawn[*place])).collect(), share * loss);
        Self {
            noise: *NOISES.choose(rng).unwrap(),
            scatter: 0.02,
            causes: causes.iter().map(cause).collect(),
            needs: Vec::new(),
        }
    }

    fn guilty(&self) -> BTreeSet<&String> {
        self.causes.iter().flat_map(|(keys, _)| keys).collect()
    }

    /// Returns the finding, and the log as it was last saved.
    fn isolate(&self, plan: &Plan, saved: &str, seed: u64) -> (Isolation, String) {
        let mut machine = SimulatedMachine::new(self, seed);
        let plan = Plan { seed, ..plan.clone() };
        let found =
            Isolator::new(&Sides::of(&plan).unwrap(), &mut machine, serde_json::from_str(saved).unwrap_or_default())
                .run();
        (found.unwrap(), machine.saved)
    }
}

fn plan(count: usize, limits: &str) -> Plan {
    let flags: String = (0..count).map(|number| format!("-b {}=1 ", key(number))).collect();
    crate::plan::tests::plan("command", &format!("--set cmd=true {flags} {limits}"))
}

fn named(found: &Isolation) -> BTreeSet<&String> {
    found.culprits.iter().flat_map(|culprit| &culprit.keys).map(|(name, _)| name).collect()
}

#[derive(Debug, Default)]
struct Score {
    /// Searches that ended with status 0 and named a key without a loss.
    wrong: u32,
    /// Searches that ended with status 0 and named exactly the guilty keys.
    right: u32,
    most_comparisons: u32,
}

fn score(causes: Causes, count: usize, losses: &[f64], limits: &[&str], searches: u32, seed: u64) -> Score {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let plans = Vec::from_iter(limits.iter().map(|limits| plan(count, limits)));
    let mut score = Score::default();
    for _ in 0..searches {
        let settings = Settings::draw(causes, count, *losses.choose(&mut rng).unwrap(), &mut rng);
        let (found, _) = settings.isolate(plans.choose(&mut rng).unwrap(), "", rng.random());
        if found.answer == Answer::Confirmed {
            score.wrong += u32::from(!named(&found).is_subset(&settings.guilty()));
            score.right += u32::from(named(&found) == settings.guilty());
            score.most_comparisons = score.most_comparisons.max(found.comparisons);
        }
    }
    score
}

#[test]
fn under_short_limits_at_most_one_search_in_a_hundred_is_wrong() {
    for causes in [NONE, SINGLE, TWO, PAIR] {
        let score = score(causes, 16, &[0.05, 0.1, 0.3, 2.5], &LIMITS, 100, 1);
        assert!(score.wrong <= 1, "{causes:?}: {score:?}");
    }
}

#[test]
fn one_culprit_two_and_a_pair_are_found_among_two_hundred_keys() {
    for (causes, most) in [(SINGLE, 15), (TWO, 30), (PAIR, 30), (THREE, 45)] {
        let score = score(causes, 200, &[1.0], &[""], 5, 2);
        assert!(score.right == 5 && score.most_comparisons <= most, "{causes:?}: {score:?}");
    }
}

fn quiet(culprit: usize, needs: &[[usize; 2]]) -> Settings {
    Settings {
        noise: TrialNoise::Normal,
        scatter: 0.02,
        causes: vec![(vec![key(culprit)], 1.0)],
        needs: needs.iter().map(|pair| pair.map(key)).collect(),
    }
}

#[test]
fn invalid_mixtures_are_passed_over_and_the_keys_that_a_culprit_needs_are_not_blamed() {
    let isolate = |culprit, needs| quiet(culprit, needs).isolate(&plan(16, ""), "", 1).0;
    for (needs, companions) in [(&[[2, 12], [12, 2], [7, 8]][..], &[][..]), (&[[5, 13]], &[13]), (&[[1, 5]], &[1])] {
        let found = isolate(5, needs);
        assert_eq!((&found.answer, named(&found)), (&Answer::Confirmed, [&key(5)].into()), "{needs:?}");
        assert_eq!(found.companions, Vec::from_iter(companions.iter().copied().map(key)));
    }
    let found = isolate(5, &[[5, 11], [11, 5]]);
    assert!(
        found.answer == Answer::Confirmed && found.culprits.len() == 1 && named(&found) == [&key(5), &key(11)].into()
    );
}

#[test]
fn an_unsure_search_goes_on_from_its_log_and_takes_a_wrong_turn_back() {
    let (found, saved) = quiet(3, &[]).isolate(&plan(16, ""), "", 1);
    assert_eq!((found.answer, found.comparisons), (Answer::Confirmed, 6));
    let (found, saved) = quiet(12, &[]).isolate(&plan(16, "--rounds 1"), &saved, 1);
    assert_eq!(found.answer, Answer::UnsureOfSuspects(vec![key(3)]));
    let (found, _) = quiet(12, &[]).isolate(&plan(16, ""), &saved, 1);
    assert_eq!((&found.answer, named(&found)), (&Answer::Confirmed, [&key(12)].into()));
}

#[test]
fn a_loss_as_small_as_the_noise_is_found() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(3);
    let is_found = |seed: &u64| {
        let settings = Settings { scatter: 0.08, ..Settings::draw(SINGLE, 64, 0.1, &mut rng) };
        let (found, _) = settings.isolate(&plan(64, ""), "", *seed);
        found.answer == Answer::Confirmed && named(&found) == settings.guilty() && found.comparisons <= 13
    };
    assert!((0..20).filter(is_found).count() >= 19);
}

#[test]
fn a_search_that_has_lost_its_loss_goes_back() {
    let (_, saved) = quiet(3, &[]).isolate(&plan(16, ""), "", 1);
    let mut log: super::IsolationLog = serde_json::from_str(&saved).unwrap();
    let mut hunt = super::hunt::Hunt::between([].into(), (0..16).collect());
    hunt.narrow((0..8).collect(), false);
    (log.hunt, log.found) = (Some(hunt), Vec::new());
    let (found, _) = quiet(3, &[]).isolate(&plan(16, ""), &serde_json::to_string(&log).unwrap(), 1);
    assert_eq!((&found.answer, named(&found)), (&Answer::Confirmed, [&key(3)].into()));
}

/// Prints the figures in docs/benchmarks.md.
#[test]
#[ignore = "it takes minutes"]
fn table() {
    let seed = rand::random();
    for (name, causes) in
        [("none", NONE), ("one", SINGLE), ("two", TWO), ("pair", PAIR), ("three", THREE), ("seven", DIFFUSE)]
    {
        let limited = score(causes, 30, &[0.03, 0.05, 0.1, 0.3, 2.5], &LIMITS, 500, seed);
        let by_default = score(causes, 30, &[0.1, 0.3, 2.5], &[""], 40, seed);
        println!("seed {seed}, {name}: of 500 with short limits, {limited:?}; of 40 by default, {by_default:?}");
        assert!(limited.wrong <= 5 && by_default.wrong <= 1);
    }
}

//! Seeded simulations of whole searches: how often they are wrong, and how often they answer.

pub mod world;

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use self::world::{SimulatedMachine, TrialNoise, World, number};
use super::{Conclusion, Finding, Judgement, SearchLog};
use crate::plan::Plan;
use crate::units::Metric;

const NOISES: [TrialNoise; 4] = [TrialNoise::Normal, TrialNoise::HeavyTails, TrialNoise::Bursts, TrialNoise::Stalls];
const SCATTER: f64 = 0.02;
const LOSSES: [f64; 5] = [0.03, 0.05, 0.1, 0.3, 2.5];
const CLEAR_LOSSES: [f64; 3] = [0.1, 0.3, 2.5];
const ROUNDS: [&str; 7] =
    ["--rounds 1", "--rounds 2", "--rounds 3", "--rounds 5", "--rounds 8", "--rounds 12", "--rounds 30"];
const TIMES: [&str; 4] = ["--time 1s", "--time 3s", "--time 10s", "--time 30s"];
const DEFAULTS: [&str; 1] = [""];
/// How a loss is shared among commits.
const NONE: &[&[f64]] = &[&[]];
const SINGLE: &[&[f64]] = &[&[1.0]];
const SPREAD: &[&[f64]] = &[&[0.5, 0.5], &[0.6, 0.4], &[0.72, 0.28], &[0.34, 0.33, 0.33], &[0.125; 8]];
/// These shares are the hardest to tell from a single commit's loss.
const BARELY_SPREAD: &[&[f64]] = &[&[0.74, 0.26], &[0.74, 0.13, 0.13]];

/// Each search draws one value from each list, a history of 2 to 64 commits, and the places of the losses.
#[derive(Clone, Copy)]
struct Scenario<'a> {
    noises: &'a [TrialNoise],
    losses: &'a [f64],
    shares: &'a [&'a [f64]],
    limits: &'a [&'a str],
}

#[derive(Debug, Default)]
struct Score {
    searches: u32,
    /// Searches that named a commit without a loss, or called one alone though others had over a quarter.
    wrong: u32,
    /// Searches that named a commit rightly, or rightly said that skipped commits hide it or that there is no loss.
    found: u32,
    /// Searches that narrowed the suspects down to a commit with a loss, whether or not they could confirm it.
    reached: u32,
    seconds: f64,
}

fn plan(limits: &str) -> Plan {
    crate::plan::tests::plan("command", &format!("--set cmd=true {limits}"))
}

impl Scenario<'_> {
    /// In one history of four, a fifth of the commits do not build.
    fn world(&self, rng: &mut Xoshiro256PlusPlus) -> World {
        let shares = self.shares.choose(rng).unwrap();
        let commits = rng.random_range(1.0..6.02f64).exp2().max(shares.len() as f64) as usize;
        let mut places: Vec<usize> = (1..=commits).collect();
        places.shuffle(rng);
        let loss = self.losses.choose(rng).unwrap();
        let breakage = if rng.random_bool(0.25) { 0.2 } else { 0.0 };
        World {
            noise: *self.noises.choose(rng).unwrap(),
            scatter: SCATTER,
            commits,
            losses: places.into_iter().zip(shares.iter().map(|share| share * loss)).collect(),
            broken: (1..commits).filter(|_| rng.random_bool(breakage)).collect(),
        }
    }

    fn run(&self, searches: u32, rng: &mut Xoshiro256PlusPlus) -> Score {
        let plans: Vec<Plan> = self.limits.iter().map(|limits| plan(limits)).collect();
        let mut score = Score::default();
        for _ in 0..searches {
            let world = self.world(rng);
            let mut plan = Plan { seed: rng.random(), ..plans.choose(rng).unwrap().clone() };
            if rng.random() {
                plan.points[0].phases[0].primary = Metric::bandwidth();
            }
            let mut machine = SimulatedMachine::new(&world, rng.random());
            score.add(&world, &world.search(&plan, SearchLog::default(), &mut machine));
            score.seconds += machine.took.iter().sum::<f64>();
        }
        score
    }
}

impl Score {
    fn add(&mut self, world: &World, finding: &Finding) {
        let is_suspect = |place: usize| finding.suspects.iter().any(|commit| number(commit) == place);
        let whole: f64 = world.losses.iter().map(|(_, loss)| loss).sum();
        let own: f64 = world.losses.iter().filter(|(place, _)| is_suspect(*place)).map(|(_, loss)| loss).sum();
        let is_right = match finding.answer {
            Conclusion::Alone => own > 0.0 && own >= whole * 0.75,
            Conclusion::Partly => own > 0.0 && own < whole,
            Conclusion::Gradual => world.losses.len() > 1,
            Conclusion::EndsAreSame => world.losses.is_empty(),
            _ => false,
        };
        self.searches += 1;
        self.reached += u32::from(own > 0.0 && (is_right || finding.answer == Conclusion::UnsureOfSuspects));
        self.found += u32::from(is_right);
        self.wrong += u32::from(!is_right && finding.culprit().is_some());
    }
}

fn seeded(seed: u64) -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(seed)
}

#[test]
fn under_short_limits_at_most_one_search_in_a_hundred_is_wrong() {
    let limits = [&ROUNDS[..], &TIMES[..3]].concat();
    for shares in [NONE, SINGLE, SPREAD] {
        let score = Scenario { noises: &NOISES, losses: &LOSSES, shares, limits: &limits }.run(400, &mut seeded(1));
        assert!(score.wrong * 100 <= score.searches, "{shares:?}: {score:?}");
    }
}

#[test]
fn under_short_limits_a_large_loss_is_still_found() {
    for shares in [SINGLE, &SPREAD[..1]] {
        let scenario = Scenario { noises: &NOISES[..2], losses: &[2.5], shares, limits: &["--rounds 8", "--time 10s"] };
        let score = scenario.run(100, &mut seeded(3));
        assert!(score.found >= 90, "{shares:?}: {score:?}");
    }
}

#[test]
fn by_default_a_clear_loss_is_nearly_always_found() {
    let score = Scenario { noises: &NOISES[..3], losses: &CLEAR_LOSSES, shares: SINGLE, limits: &DEFAULTS }
        .run(100, &mut seeded(2));
    assert!(score.wrong <= 1 && score.found >= 95, "{score:?}");
}

/// Showing that no other commit has a quarter of the stalls can take more rounds than the default limits hold.
#[test]
fn by_default_a_loss_in_rare_stalls_is_followed_to_its_commit() {
    let scenario = Scenario { noises: &[TrialNoise::Stalls], losses: &[0.1], shares: SINGLE, limits: &DEFAULTS };
    let score = scenario.run(20, &mut seeded(4));
    assert!(score.wrong == 0 && score.reached >= 19, "{score:?}");
    let score = Scenario { limits: &["--time 2h"], ..scenario }.run(20, &mut seeded(4));
    assert!(score.wrong == 0 && score.found >= 19, "{score:?}");
}

fn quiet(losses: &[(usize, f64)]) -> World {
    World { noise: TrialNoise::Normal, scatter: 0.002, commits: 16, losses: losses.into(), broken: Vec::new() }
}

fn search(world: &World, limits: &str, saved: &str) -> (Finding, String) {
    let mut machine = SimulatedMachine::new(world, 1);
    let finding = world.search(&plan(limits), serde_json::from_str(saved).unwrap_or_default(), &mut machine);
    (finding, machine.saved)
}

/// A search that has judged commit 8 as `judgement`.
fn saved_after_one_step(judgement: Judgement) -> String {
    let mut log: SearchLog = serde_json::from_str(&search(&quiet(&[(3, 2.5)]), "", "").1).unwrap();
    log.steps.truncate(1);
    log.steps[0].judgement = judgement;
    serde_json::to_string(&log).unwrap()
}

#[test]
fn an_unsure_step_is_not_saved_and_more_rounds_go_on_from_it() {
    let world = quiet(&[(3, 2.5)]);
    let before = saved_after_one_step(Judgement::Bad);
    let (finding, after) = search(&world, "--rounds 1", &before);
    assert_eq!((finding.answer, &after), (Conclusion::UnsureOfCommit(world::commit(4)), &before));
    assert_eq!(search(&world, "", &after).0.culprit().map(number), Some(3));
}

#[test]
fn a_wrong_judgement_is_taken_back() {
    for (culprit, judgement) in [(3, Judgement::Good), (12, Judgement::Bad)] {
        let (finding, _) = search(&quiet(&[(culprit, 0.5)]), "", &saved_after_one_step(judgement));
        assert_eq!(finding.culprit().map(number), Some(culprit));
    }
}

#[test]
fn a_search_whose_loss_has_gone_returns_to_its_ends() {
    let (finding, saved) = search(&quiet(&[]), "--rounds 20", &saved_after_one_step(Judgement::Bad));
    assert!(matches!(finding.answer, Conclusion::UnsureOfCommit(_)));
    assert_eq!(search(&quiet(&[]), "", &saved).0.answer, Conclusion::EndsAreSame);
}

#[test]
fn the_ends_are_the_same_only_once_they_were_measured_for_long_enough() {
    assert_eq!(search(&quiet(&[]), "--rounds 30", "").0.answer, Conclusion::UnsureOfEnds);
    assert_eq!(search(&quiet(&[]), "", "").0.answer, Conclusion::EndsAreSame);
}

#[test]
fn a_gain_is_found() {
    let world = quiet(&[(3, -0.5)]);
    let (finding, _) = search(&world, "", "");
    assert!(finding.is_gain && finding.culprit().map(number) == Some(3));
}

#[test]
fn no_step_outlasts_its_time_and_a_last_one_that_was_cut_short_confirms_nothing() {
    let world = quiet(&[(3, 0.5)]);
    let mut machine = SimulatedMachine::new(&world, 1);
    let finding = world.search(&plan("--rounds 100 --time 10s"), SearchLog::default(), &mut machine);
    assert!(machine.took.len() == 6 && machine.took.iter().all(|seconds| *seconds <= 10.0), "{:?}", machine.took);
    assert_eq!((finding.answer, finding.suspects), (Conclusion::UnsureOfSuspects, vec![world::commit(3)]));
    assert_eq!(search(&world, "--time 10s", "").0.culprit().map(number), Some(3));
}

/// Prints the table in docs/benchmarks.md. `SEARCHES` sets how many make a row, and `SEED` repeats an earlier table.
#[test]
#[ignore = "it takes minutes"]
fn table() {
    let setting = |name: &str| std::env::var(name).ok().map(|text| text.parse::<u32>().unwrap());
    let seed = setting("SEED").unwrap_or_else(rand::random);
    let searches = setting("SEARCHES").unwrap_or(2000);
    println!("SEED={seed}\n| loss | noise | limits | searches | wrong | found | reached | simulated time |");
    let mut rows = 0;
    let mut too_wrong = 0;
    let mut row = |loss: &str, noises: &[TrialNoise], losses: &[f64], shares: &[&[f64]]| {
        for (name, limits) in [("--rounds", &ROUNDS[..]), ("--time", &TIMES), ("default", &DEFAULTS)] {
            // Searches without limits take far more rounds.
            let searches = if limits == DEFAULTS { searches / 4 } else { searches };
            rows += 1;
            let scenario = Scenario { noises, losses, shares, limits };
            let score = scenario.run(searches, &mut seeded(u64::from(seed) << 8 | rows));
            let [wrong, found, reached] =
                [score.wrong, score.found, score.reached].map(|count| f64::from(count) * 100.0 / f64::from(searches));
            let seconds = score.seconds / f64::from(searches);
            println!(
                "| {loss} | {noises:?} | {name} | {searches} | {wrong:.2}% | {found:.1}% | {reached:.1}% | {seconds:.0} s |"
            );
            // No search can count the stalls that its few rounds never met.
            too_wrong += u32::from(wrong > 1.0 && (noises != [TrialNoise::Mixed] || limits == DEFAULTS));
        }
    };
    row("none", &NOISES[..3], &LOSSES, NONE);
    for noise in NOISES {
        row("single, 3% to 5%", &[noise], &LOSSES[..2], SINGLE);
        row("single, 10% to 250%", &[noise], &CLEAR_LOSSES, SINGLE);
        row("spread", &[noise], &LOSSES, SPREAD);
    }
    row("barely spread", &NOISES, &LOSSES, BARELY_SPREAD);
    row("half steady, half in stalls", &[TrialNoise::Mixed], &LOSSES, &SPREAD[..1]);
    assert_eq!(too_wrong, 0);
}

//! A history and a machine that only pretend, under the real search, stopping rule and runner.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::{StandardNormal, StudentT};

use crate::bisect::{Commit, Finding, History, Search, SearchContext, SearchLog};
use crate::host::{Halt, Host};
use crate::plan::{Keys, Plan, Secrets};
use crate::protocol::{Outcome, RoundPlan, Traits, TrialKind};
use crate::record::{Facts, Measured, Trial};
use crate::runner::{self, Experiment, Question, RunContext};
use crate::setting::REVISION;
use crate::units::{Direction, Metric};

/// The seconds that a trial of the good end takes.
const TRIAL: f64 = 0.1;
/// A commit whose loss is in stalls has one in this share of its trials.
const STALL_CHANCE: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TrialNoise {
    Normal,
    /// Student's t with three degrees of freedom.
    HeavyTails,
    /// The noise is normal, but one trial in ten, of any commit, takes half as long again.
    Bursts,
    /// The noise is normal, and each loss comes in rare stalls.
    Stalls,
    /// The noise is normal. The first loss is steady, and any other comes in rare stalls.
    Mixed,
}

pub struct World {
    pub noise: TrialNoise,
    /// The scale of the noise in every trial, as a share of its time.
    pub scatter: f64,
    /// The number of the bad end. The good end is 0.
    pub commits: usize,
    /// The commits that lose time, and what each adds to the mean, as a share of the good end's.
    pub losses: Vec<(usize, f64)>,
    pub broken: Vec<usize>,
}

pub fn commit(number: usize) -> Commit {
    Commit { id: format!("{number:010}"), subject: String::new() }
}

pub fn number(commit: &Commit) -> usize {
    commit.id.parse().unwrap()
}

/// What a simulated machine runs.
pub trait Pretence {
    /// The seconds that a trial with `keys` takes, or why it is invalid.
    fn trial(&self, keys: &Keys, rng: &mut Xoshiro256PlusPlus) -> Result<f64, String>;
}

impl Pretence for World {
    fn trial(&self, keys: &Keys, rng: &mut Xoshiro256PlusPlus) -> Result<f64, String> {
        Ok(self.seconds(keys.text(REVISION).parse().unwrap(), rng))
    }
}

impl World {
    pub fn seconds(&self, commit: usize, rng: &mut Xoshiro256PlusPlus) -> f64 {
        let mut cost = 1.0;
        for (place, (_, loss)) in self.losses.iter().enumerate().filter(|(_, (since, _))| commit >= *since) {
            if self.noise != TrialNoise::Stalls && (self.noise != TrialNoise::Mixed || place == 0) {
                cost += loss;
            } else if rng.random_bool(STALL_CHANCE) {
                cost += loss / STALL_CHANCE;
            }
        }
        if self.noise == TrialNoise::Bursts && rng.random_bool(0.1) {
            cost *= 1.5;
        }
        let error: f64 = match self.noise {
            TrialNoise::HeavyTails => rng.sample(StudentT::new(3.0f64).unwrap()).clamp(-15.0, 15.0),
            _ => rng.sample(StandardNormal),
        };
        TRIAL * cost * (self.scatter * error).exp()
    }

    pub fn search(&self, plan: &Plan, log: SearchLog, machine: &mut SimulatedMachine) -> Finding {
        Search::new(plan, &mut &*self, machine, [commit(0), commit(self.commits)], log).run().unwrap()
    }
}

impl History for &World {
    fn suspects(&self, bad: &Commit, goods: &[&Commit]) -> Result<Vec<Commit>> {
        let newest_good = goods.iter().map(|good| number(good)).max().unwrap();
        Ok((newest_good + 1..=number(bad)).rev().map(commit).collect())
    }

    fn by_halving(&self, bad: &Commit, goods: &[&Commit]) -> Result<Vec<String>> {
        let mut suspects: Vec<_> = self.suspects(bad, goods)?.into_iter().enumerate().collect();
        let middle = suspects.len() / 2;
        suspects.sort_by_key(|(place, _)| place.abs_diff(middle));
        Ok(suspects.into_iter().map(|(_, commit)| commit.id).collect())
    }

    fn parents(&self, child: &Commit) -> Result<Vec<Commit>> {
        Ok(vec![commit(number(child) - 1)])
    }

    fn tree(&mut self, commit: &Commit, _: &dyn Fn(String)) -> Result<Result<PathBuf, String>> {
        Ok(if self.broken.contains(&number(commit)) { Err("it is broken".into()) } else { Ok("/".into()) })
    }

    fn keep_only(&mut self, _: &[&Commit]) {}
}

pub struct SimulatedMachine<'a> {
    world: &'a dyn Pretence,
    rng: Xoshiro256PlusPlus,
    /// The variants' keys in the experiment that is running. `primary` is its primary metric, and `now` its clock.
    keys: Vec<Keys>,
    primary: Metric,
    now: f64,
    /// The seconds that each experiment took.
    pub took: Vec<f64>,
    /// The log as it was last saved.
    pub saved: String,
}

impl<'a> SimulatedMachine<'a> {
    pub fn new(world: &'a dyn Pretence, seed: u64) -> Self {
        Self {
            world,
            rng: Xoshiro256PlusPlus::seed_from_u64(seed),
            keys: Vec::new(),
            primary: Metric::wall_time(),
            now: 0.0,
            took: Vec::new(),
            saved: String::new(),
        }
    }
}

impl Host for SimulatedMachine<'_> {
    fn elapsed(&self) -> Duration {
        Duration::from_secs_f64(self.now)
    }

    fn round(&mut self, _machine: usize, plan: RoundPlan, deadline: Option<Duration>) -> Result<Outcome, Halt> {
        let mut outcome = Outcome::default();
        for variant in plan.order {
            let seconds = match self.world.trial(&self.keys[variant], &mut self.rng) {
                Ok(seconds) => seconds,
                Err(why) => {
                    outcome.trials.push(Trial { variant, invalid: Some(why), ..Trial::default() });
                    continue;
                }
            };
            self.now += seconds;
            let value = if self.primary.better == Direction::Higher { 1e9 / seconds } else { seconds };
            let phases = vec![Measured { seconds, values: vec![(self.primary.clone(), value)], ..Measured::default() }];
            outcome.trials.push(Trial { variant, phases, ..Trial::default() });
        }
        if let Some(deadline) = deadline.filter(|deadline| self.elapsed() > *deadline) {
            self.now = deadline.as_secs_f64();
            return Err(Halt::OutOfTime);
        }
        Ok(outcome)
    }
}

impl<Log: serde::Serialize> SearchContext<Log> for SimulatedMachine<'_> {
    fn measure(&mut self, plan: &Plan, question: &Question) -> Result<Experiment> {
        self.keys = plan.points[0].keys.clone();
        self.primary = plan.points[0].phases[0].primary.clone();
        self.now = 0.0;
        let point_traits = vec![Traits { kind: TrialKind::FixedWork, ..Traits::default() }];
        let context = RunContext { host: self, point_traits, secrets: &Secrets::default(), profiles: false };
        let experiment = runner::settle(plan.clone(), Facts::new(), context, question);
        self.took.push(self.now);
        Ok(experiment)
    }

    fn save(&mut self, log: &Log) -> Result<()> {
        self.saved = serde_json::to_string(log)?;
        Ok(())
    }

    fn say(&self, _: String) {}
}

//! A host that only pretends, with a clock of its own, so that thousands of experiments take seconds.

use std::time::Duration;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::{Distribution, StandardNormal, StudentT};

use crate::host::{Halt, Host};
use crate::plan::{Plan, Secrets};
use crate::protocol::{Limit, Method, Outcome, RoundPlan, Sustain, Tally, Traits};
use crate::record::{Latency, Measured, Pending, Record, Slot, Steadiness, Timeline, Trial, WorstCase};
use crate::units::Metric;

const RATE: f64 = 1e6;
/// How long one run of a command takes at a speed of 1.
const RUN_SECONDS: f64 = 0.05;

#[derive(Clone, Copy, Debug)]
pub enum NoiseModel {
    Normal(f64),
    /// Student's t with three degrees of freedom, at this scale.
    HeavyTailed(f64),
    /// A machine whose speed wanders by this much, with a memory of some seconds.
    Drifting(f64),
}

/// What one variant really does.
#[derive(Clone, Debug, Default)]
pub struct Truth {
    pub speed: f64,
    /// The chance of a stall in a second, and how long it lasts.
    pub stall: (f64, f64),
    /// The share of its speed that the variant loses after another's turn, and for how many seconds.
    pub refill: (f64, f64),
    /// The share of a command's time in which it does not use the CPU.
    pub waits: f64,
    /// How much longer a command takes when it is paused between turns, as a share of its time.
    pub pause_cost: f64,
    /// The seconds that a cycle of deferred work takes. Until one has ended, the variant runs at full speed.
    pub cycle: f64,
    /// For how many seconds after its first cycle the variant slows down, from twice its speed.
    pub settles: f64,
    /// The round from which the variant's trials fail.
    pub fails_from: Option<u32>,
}

pub fn speeds(speeds: &[f64]) -> Vec<Truth> {
    speeds.iter().map(|&speed| Truth { speed, ..Truth::default() }).collect()
}

pub struct SimulatedHost {
    pub noise: NoiseModel,
    pub variants: Vec<Truth>,
    pub traits: Traits,
    /// The factor by which the noise is multiplied at each point.
    pub noisiness: Vec<f64>,
    /// The only points at which the variants' speeds differ, if not at all of them.
    pub changed: Option<Vec<usize>>,
    /// Whether pilots see the refill.
    pub refills_in_pilots: bool,
    /// The seconds that a round takes to start, and that neighbours take before each turn.
    pub preparation: f64,
    pub handover: f64,
    pub halt_at: Option<(u32, Halt)>,
    pub history: Vec<RoundPlan>,
    plan: Plan,
    rng: Xoshiro256PlusPlus,
    now: f64,
    drift: f64,
}

impl SimulatedHost {
    /// A machine on which `plan` runs as whole trials.
    pub fn new(plan: &Plan, seed: u64, noise: NoiseModel, variants: Vec<Truth>) -> Self {
        Self {
            noise,
            variants,
            traits: Traits { unsafe_to_slice: Some("it is simulated".into()), ..Traits::default() },
            noisiness: vec![1.0; plan.points.len()],
            changed: None,
            refills_in_pilots: true,
            preparation: 0.0,
            handover: 0.0,
            halt_at: None,
            history: Vec::new(),
            plan: Plan { seed, ..plan.clone() },
            rng: Xoshiro256PlusPlus::seed_from_u64(!seed),
            now: 0.0,
            drift: 0.0,
        }
    }

    pub fn run(&mut self) -> Record {
        self.run_into(&mut |_, _| Ok(()))
    }

    pub fn run_into(&mut self, sink: &mut super::Sink) -> Record {
        self.resume(Record::new(self.plan.clone()), sink)
    }

    pub fn resume(&mut self, record: Record, sink: &mut super::Sink) -> Record {
        let point_traits = vec![self.traits.clone(); self.plan.points.len()];
        super::run(
            record,
            super::RunContext { host: self, point_traits, secrets: &Secrets::default(), profiles: false },
            sink,
        )
    }

    /// Works for `seconds` at `share` of the variant's speed.
    fn work(&mut self, point: usize, variant: usize, seconds: f64, share: f64) -> Tally {
        let normal: f64 = self.rng.sample(StandardNormal);
        let error = match self.noise {
            NoiseModel::Normal(scale) => scale * normal,
            NoiseModel::HeavyTailed(scale) => {
                scale * StudentT::new(3.0f64).unwrap().sample(&mut self.rng).clamp(-15.0, 15.0)
            }
            NoiseModel::Drifting(scale) => {
                let memory = (-seconds / 5.0).exp();
                self.drift = self.drift * memory + scale * (1.0 - memory * memory).sqrt() * normal;
                self.drift + 0.01 * self.rng.sample::<f64, _>(StandardNormal)
            }
        };
        let Truth { speed, stall: (chance, length), .. } = self.variants[variant];
        let speed = if self.changed.as_ref().is_none_or(|changed| changed.contains(&point)) { speed } else { 1.0 };
        let stalled = if self.rng.random_bool(chance * seconds) { length.min(seconds * 0.99) } else { 0.0 };
        self.now += seconds;
        let operations = RATE * speed * share * (error * self.noisiness[point]).exp() * (seconds - stalled);
        Tally { operations: operations.round() as u64, seconds }
    }

    /// Runs a command as often as the plan says. Its turns are not simulated one by one.
    fn command(&mut self, plan: &RoundPlan, variant: usize) -> Measured {
        let Truth { waits, pause_cost, .. } = self.variants[variant];
        let limit = match &plan.method {
            Method::Whole { limit, .. } => *limit,
            Method::Sliced { turns } => turns[0].limit,
        };
        let (runs, slowdown) = match limit {
            Limit::Runs(runs) => (runs, 1.0),
            Limit::Paused { runs, .. } => (runs, 1.0 + pause_cost),
            Limit::Time(_) => unreachable!("a command's trial is a number of runs"),
        };
        let usual = RUN_SECONDS * f64::from(runs);
        let speed = self.work(plan.point, variant, usual, 1.0 / slowdown).rate().unwrap_or(1.0) / RATE;
        self.now += usual / speed - usual;
        let wall = RUN_SECONDS / speed;
        let values = vec![(Metric::wall_time(), wall), (Metric::cpu_time(), wall * (1.0 - waits))];
        Measured { seconds: usual / speed, values, ..Measured::default() }
    }

    /// Runs a trial of writes, which is steady if its cycle fits, and otherwise sees only the burst.
    fn sustained(&mut self, point: usize, variant: usize, sustain: Sustain) -> Measured {
        let Truth { cycle, speed, settles, .. } = self.variants[variant];
        let [burst, settle, least, most] =
            [sustain.burst, sustain.settle, sustain.least, sustain.most].map(|time| time.as_secs_f64());
        if cycle > most {
            self.now += burst;
            let worst_case = Some(WorstCase { stall: 1.0 / speed - 0.98, every: 1.0 });
            let steadiness = Some(Steadiness::Pending(Pending {
                event: "a wrap".into(),
                cycle: Some(cycle),
                worst_case,
                ..Pending::default()
            }));
            let timeline = Some(Timeline { seconds: burst + least, ..Timeline::new(1.0) });
            return Measured {
                timeline,
                steadiness,
                ..measured(self.work(point, variant, least, speed.recip()), true)
            };
        }
        let settled = if cycle < 2.0 * settle { settle } else { 0.0 };
        let ageing = (cycle + settled).max(burst);
        self.now += ageing;
        let length = (least / cycle).ceil() * cycle;
        let parts = if length > cycle { 2 } else { 1 };
        let interval = length / f64::from(parts);
        let mut tally = Tally::default();
        let mut timeline = Timeline { seconds: length, ..Timeline::new(interval) };
        for part in 0..parts {
            let since_first = settled + (f64::from(part) + 0.5) * interval;
            let own = self.work(point, variant, interval, (2.0 - since_first / settles).max(1.0));
            timeline.slots.push(Slot { work: own.operations as f64, ..Slot::default() });
            tally += own;
        }
        let halfway = (parts > 1).then_some(interval);
        let steadiness = Some(Steadiness::Proved { proof: "whole cycles".into(), halfway });
        Measured { timeline: Some(timeline), steadiness, ..measured(tally, true) }
    }

    fn phase(&mut self, plan: &RoundPlan, totals: &mut [Tally]) -> Vec<Tally> {
        let turns = match &plan.method {
            Method::Whole { warmup, limit: Limit::Time(length), .. } => {
                for &variant in &plan.order {
                    self.now += warmup.as_secs_f64();
                    totals[variant] = self.work(plan.point, variant, length.as_secs_f64(), 1.0);
                }
                return Vec::new();
            }
            Method::Sliced { turns } => turns,
            Method::Whole { .. } => unreachable!("a timed trial is a length of time"),
        };
        let mut running = None;
        let mut since = 0.0;
        let mut tallies = Vec::new();
        for turn in turns {
            let Limit::Time(length) = turn.limit else { unreachable!("a timed trial is a length of time") };
            let head = turn.head.as_secs_f64();
            let length = length.as_secs_f64();
            since = head + if running.replace(turn.variant) == Some(turn.variant) { since } else { 0.0 };
            let (loss, lasts) = self.variants[turn.variant].refill;
            let is_felt = length > 0.0 && (self.refills_in_pilots || self.history.len() > 1);
            let slowed = if is_felt { ((lasts - since) / length).clamp(0.0, 1.0) } else { 0.0 };
            self.now += self.handover + head;
            since += length;
            tallies.push(self.work(plan.point, turn.variant, length, 1.0 - loss * slowed));
            totals[turn.variant] += tallies[tallies.len() - 1];
        }
        tallies
    }
}

impl Host for SimulatedHost {
    fn elapsed(&self) -> Duration {
        Duration::from_secs_f64(self.now)
    }

    fn round(&mut self, _machine: usize, plan: RoundPlan, deadline: Option<Duration>) -> Result<Outcome, Halt> {
        self.history.push(plan.clone());
        let number = self.history.len() as u32;
        if let Some((_, halt)) = self.halt_at.as_ref().filter(|(at, _)| *at == number) {
            return Err(halt.clone());
        }
        self.now += self.preparation;
        let began = self.now;
        let mut outcome = Outcome::default();
        outcome.trials.extend(plan.order.iter().map(|&variant| Trial { variant, ..Trial::default() }));
        for _ in 0..self.plan.points[plan.point].phases.len() {
            let mut totals = vec![Tally::default(); self.variants.len()];
            let runs_command = self.traits.kind.runs_command();
            let sustain = plan.method.sustain().filter(|_| self.traits.has_gauges);
            if !runs_command && sustain.is_none() {
                outcome.turns.push(self.phase(&plan, &mut totals));
            }
            for trial in &mut outcome.trials {
                if self.variants[trial.variant].fails_from.is_some_and(|from| number >= from) {
                    trial.invalid = Some("a write failed: No space left on device".into());
                } else if let Some(sustain) = sustain {
                    trial.phases.push(self.sustained(plan.point, trial.variant, sustain));
                } else if runs_command {
                    trial.phases.push(self.command(&plan, trial.variant));
                } else {
                    trial.phases.push(measured(totals[trial.variant], self.traits.writes));
                }
            }
        }
        if matches!(plan.method, Method::Sliced { .. }) {
            outcome.turns_seconds = self.now - began;
        }
        match deadline.filter(|deadline| self.elapsed() > *deadline) {
            Some(deadline) => {
                self.now = deadline.as_secs_f64();
                Err(Halt::OutOfTime)
            }
            None => Ok(outcome),
        }
    }
}

fn measured(tally: Tally, wrote: bool) -> Measured {
    let rate = tally.rate().unwrap_or(1.0);
    let mut latency = Latency::default();
    latency.record((1e9 / rate) as u64);
    let values = vec![(Metric::operations(), rate), (Metric::bandwidth(), rate * 4096.0)];
    Measured { seconds: tally.seconds, wrote, values, latencies: vec![("read".into(), latency)], ..Measured::default() }
}

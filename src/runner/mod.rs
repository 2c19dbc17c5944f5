//! Decides what runs when: pilots, warm-ups, rounds, slices and stopping.

mod ageing;
mod blocks;
mod budget;
mod carry_over;
mod forecast;
mod freshness;
mod leads;
pub mod parts;
mod pilots;
mod profile;
mod question;
mod rate;
mod recovery;
mod reported;
mod resume;
mod round;
mod schedule;
#[cfg(test)]
pub mod simulation;
mod sustain;
#[cfg(test)]
mod tests;
mod visits;

use std::time::Duration;

use anyhow::Result;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;

pub use forecast::{Forecast, forecast};
pub use question::{Certainty, Experiment, Question, settle};
pub use resume::{More, changed_facts, extend};

use self::carry_over::CarryOver;
use self::freshness::Freshness;
use self::leads::Evidence;
use self::schedule::Schedule;
use crate::analysis::{self, LEAST_ROUNDS, Standing};
use crate::host::{Halt, Host};
use crate::plan::Secrets;
use crate::protocol::{Load, Method, Outcome, Traits};
use crate::record::{Ending, Event, Purpose, Record};

/// Saves an event and shows progress. The event joins the record only once it is saved, so the
/// record always equals what the results file holds.
pub type Sink<'a> = dyn FnMut(&Event, &Record) -> Result<()> + 'a;

/// The host that an experiment runs on, and the secrets that its events must not hold.
pub struct RunContext<'a> {
    pub host: &'a mut dyn Host,
    pub point_traits: Vec<Traits>,
    pub secrets: &'a Secrets,
    /// Whether the cells that differ are profiled at the end.
    pub profiles: bool,
}

/// Takes `record`, new or resumed, to its end. Everything that happens goes to `sink`, without secrets.
pub fn run(record: Record, context: RunContext, sink: &mut Sink) -> Record {
    let RunContext { host, point_traits, secrets, profiles } = context;
    let allowance = budget::allowance(&record.plan, &point_traits);
    let points: Vec<PointProgress> = point_traits
        .into_iter()
        .enumerate()
        .map(|(point, traits)| PointProgress::new(&record, point, traits))
        .collect();
    // Only a request for more time resumes an experiment that is done, and then all of that time is used.
    let is_extended = points.iter().all(|progress| progress.standing == Standing::Done);
    let mut runner = Runner {
        // A named generator, so that a seed gives the same order in every release and on every machine.
        rng: Xoshiro256PlusPlus::seed_from_u64(record.plan.seed.wrapping_add(record.last_round.into())),
        earlier: Duration::from_secs_f64(record.seconds),
        began: if record.last_round == 0 { Duration::ZERO } else { host.elapsed() },
        allowance,
        points,
        is_extended,
        shared_time: Duration::ZERO,
        mirrored: None,
        record,
        secrets,
        host,
        sink,
    };
    let measured = runner.measure();
    // A profile that runs out of time leaves the verdicts as they were.
    let profiled =
        if profiles && matches!(measured, Ok(()) | Err(Halt::OutOfTime)) { runner.profile() } else { Ok(()) };
    let ending = match if profiled == Err(Halt::OutOfTime) { measured } else { profiled.and(measured) } {
        Ok(()) => Ending::Finished,
        Err(Halt::OutOfTime) => Ending::OutOfTime,
        Err(Halt::Interrupted) => Ending::Interrupted,
        Err(Halt::Failed(reason)) => Ending::Failed(secrets.scrub_error(&reason)),
    };
    let restored = runner.restore();
    runner.record.ending = Some(match restored.and(runner.emit(Event::End(ending.clone()))) {
        Err(Halt::Failed(reason)) if !matches!(ending, Ending::Failed(_)) => Ending::Failed(reason),
        _ => ending,
    });
    runner.record
}

/// How far one point has got.
struct PointProgress {
    traits: Traits,
    /// The schedule is absent until the pilots have run.
    schedule: Option<Schedule>,
    /// The rate at which the point's pilots run, before a schedule has one.
    load: Load,
    carry_over: CarryOver,
    /// This check is dropped once the results that the command prints are known not to be of its own run.
    freshness: Option<Freshness>,
    standing: Standing,
    /// For a part of a whole, how changed it looks.
    evidence: Vec<Evidence>,
    /// The part of `--time` that is kept for the point's profile.
    reserve: Duration,
    spent: Duration,
    last_round: Duration,
}

impl PointProgress {
    fn new(record: &Record, point: usize, traits: Traits) -> Self {
        let recorded = &record.points[point];
        let spent = Duration::from_secs_f64(recorded.seconds);
        Self {
            evidence: if traits.parts.whole().is_some() { Evidence::of_point(record, point) } else { Vec::new() },
            traits,
            schedule: recorded.schedule.as_ref().and_then(|schedule| serde_json::from_str(schedule).ok()),
            load: Load::Planned,
            carry_over: CarryOver::default(),
            freshness: Some(Freshness::default()),
            standing: analysis::standing(record, point),
            reserve: Duration::ZERO,
            spent,
            last_round: spent / recorded.rounds.max(1),
        }
    }
}

struct Runner<'a, 's> {
    record: Record,
    points: Vec<PointProgress>,
    allowance: Option<Duration>,
    rng: Xoshiro256PlusPlus,
    /// The time that the experiment had taken before it was resumed.
    earlier: Duration,
    /// The host's clock when the experiment was resumed.
    began: Duration,
    is_extended: bool,
    /// The time that the parts of wholes have had since their first rounds.
    shared_time: Duration,
    /// The order of the next block, if that is to mirror the last.
    mirrored: Option<Vec<usize>>,
    secrets: &'a Secrets,
    host: &'a mut dyn Host,
    sink: &'a mut Sink<'s>,
}

impl Runner<'_, '_> {
    fn measure(&mut self) -> Result<(), Halt> {
        (0..self.points.len()).try_for_each(|point| self.lengthen_resumed(point))?;
        while let Some(point) = self.next_point()? {
            let began = self.now();
            match self.points[point].schedule {
                None => {
                    let schedule = self.choose_schedule(point)?;
                    self.adopt(point, schedule)?;
                }
                Some(_) if self.host.boots() => self.block()?,
                Some(schedule) => self.verdict_round(point, schedule)?,
            }
            if self.is_part(point) {
                self.charge_part(point, self.now() - began);
            }
            self.reassess(point);
        }
        Ok(())
    }

    fn is_part(&self, point: usize) -> bool {
        self.points[point].traits.parts.whole().is_some()
    }

    /// The default limit starts only once every part has had a round.
    fn charge_part(&mut self, point: usize, time: Duration) {
        if self.record.points[point].rounds > 1 {
            self.shared_time += time;
        } else if self.record.plan.time.is_none() {
            self.allowance = self.allowance.map(|allowance| allowance + time);
        }
    }

    /// Boots rebooted machines back. The report must name any that fails, even if that fact cannot be saved.
    fn restore(&mut self) -> Result<(), Halt> {
        let mut facts = self.host.restore();
        if facts.is_empty() {
            return Ok(());
        }
        facts.extend(self.record.facts.clone());
        let event = Event::Facts(facts);
        self.emit(event.clone()).inspect_err(|_| self.record.apply(&event))
    }

    fn reassess(&mut self, point: usize) {
        if self.is_part(point) {
            self.points[point].evidence = Evidence::of_point(&self.record, point);
        }
        if self.record.plan.rounds.is_none() {
            self.points[point].standing = analysis::standing(&self.record, point);
            self.points[point].reserve = self.reserve(point);
        }
    }

    /// The time that the experiment has taken.
    fn now(&self) -> Duration {
        self.host.elapsed() - self.began + self.earlier
    }

    fn adopt(&mut self, point: usize, schedule: Schedule) -> Result<(), Halt> {
        self.points[point].schedule = Some(schedule);
        self.emit(Event::Schedule { point, schedule: serde_json::json!(schedule).to_string() })
    }

    /// Every point gets its first rounds in turn, so that stopping early leaves something for each.
    /// After that the time is shared equally among the points that are not done.
    fn next_point(&self) -> Result<Option<usize>, Halt> {
        let first_rounds = self.record.plan.rounds.unwrap_or(LEAST_ROUNDS);
        let turn = |point: &usize| match self.record.points[*point].rounds {
            1.. if self.is_part(*point) => (first_rounds, self.shared_time),
            rounds => (rounds.min(first_rounds), self.points[*point].spent),
        };
        let (parts, wholes): (Vec<_>, Vec<_>) = self.open_points()?.into_iter().partition(|point| self.is_part(*point));
        Ok(wholes.into_iter().chain(self.next_part(&parts)).min_by_key(turn))
    }

    /// The points that are not done, and have time for another round.
    fn open_points(&self) -> Result<Vec<usize>, Halt> {
        let plan = &self.record.plan;
        let now = self.now() + self.points.iter().map(|progress| progress.reserve).sum::<Duration>();
        let rounds = |point: usize| self.record.points[point].rounds;
        let is_open = |point: &usize| match plan.rounds {
            _ if self.record.live_variants(*point).is_empty() => false,
            Some(wanted) => rounds(*point) < wanted,
            None => self.is_extended || self.points[*point].standing != Standing::Done,
        };
        let has_time = |point: &usize| {
            let progress = &self.points[*point];
            let owed_rounds = if self.cycle_lengths(*point).is_some() { sustain::FIRST_ROUNDS } else { LEAST_ROUNDS };
            // The default allowance gives way to the first rounds, and to the time that `same` needs.
            let is_owed = match self.is_part(*point) {
                true => rounds(*point) == 0,
                false => rounds(*point) < owed_rounds || progress.standing == Standing::Short,
            };
            is_owed && plan.time.is_none()
                || self.allowance.is_none_or(|allowance| now + progress.last_round < allowance)
        };
        let open: Vec<usize> = (0..self.points.len()).filter(is_open).collect();
        let timely: Vec<usize> = open.iter().copied().filter(has_time).collect();
        if timely.is_empty() && !open.is_empty() { Err(Halt::OutOfTime) } else { Ok(timely) }
    }

    fn verdict_round(&mut self, point: usize, schedule: Schedule) -> Result<(), Halt> {
        let order = self.shuffled(point);
        let method = schedule.method(&order, &mut self.rng);
        let outcome = self.round(point, Purpose::Verdict, order, method.clone())?;
        self.follow_up(point, schedule, method, &outcome)
    }

    /// Adapts the schedule to how a verdict round went.
    fn follow_up(&mut self, point: usize, schedule: Schedule, method: Method, outcome: &Outcome) -> Result<(), Halt> {
        let mut adapted = schedule.after_round(self.points[point].last_round, outcome);
        if let Some(now) = self.cycle_lengths(point) {
            adapted.sustain = Some(self.adapt_lengths(point, now, outcome)?);
        }
        if adapted != schedule {
            self.adopt(point, adapted)?;
        }

        let Method::Sliced { turns } = method else { return Ok(()) };
        let progress = &mut self.points[point];
        if progress.traits.kind.runs_command() {
            progress.carry_over.add_sliced_commands(outcome);
            if self.record.points[point].rounds % carry_over::COMMAND_CHECK_EVERY == 1 {
                let whole = self.pilot(point, schedule.as_whole())?;
                self.points[point].carry_over.add_whole_commands(outcome, &whole);
            }
        } else {
            progress.carry_over.add_slices(&turns, &outcome.turns);
        }
        if let Some(objection) = self.points[point].carry_over.objection(self.record.plan.margin) {
            self.emit(Event::Restart { point })?;
            self.note(point, &format!("started again with whole trials: {objection}"))?;
            let schedule = self.whole_schedule(point, schedule.runs)?;
            self.adopt(point, schedule)?;
        }
        Ok(())
    }

    fn shuffled(&mut self, point: usize) -> Vec<usize> {
        let mut order = self.record.live_variants(point);
        order.shuffle(&mut self.rng);
        order
    }

    fn note(&mut self, point: usize, text: &str) -> Result<(), Halt> {
        let text = self.secrets.scrub(text);
        if self.record.points[point].notes.contains(&text) { Ok(()) } else { self.emit(Event::Note { point, text }) }
    }

    fn emit(&mut self, event: Event) -> Result<(), Halt> {
        (self.sink)(&event, &self.record).map_err(|error| Halt::Failed(format!("{error:#}")))?;
        self.record.apply(&event);
        Ok(())
    }
}

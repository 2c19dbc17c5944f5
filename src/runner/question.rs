//! Runs an experiment in growing batches of rounds, until the caller's question is settled. A bisection asks one
//! such question at each step.

use std::time::Duration;

use super::RunContext;
use crate::plan::Plan;
use crate::record::{Ending, Event, Facts, Record};

/// No experiment ends of its own accord with fewer rounds.
const USUAL_ROUNDS: u32 = 8;
/// The default limits: an experiment stops when it has had both the time and the rounds. They are generous, since
/// a step that is left unsure ends the search.
const LIMITS: (Duration, u32) = (Duration::from_secs(480), 100);
const LIMITS_WITHOUT_SIGN: (Duration, u32) = (Duration::from_secs(120), 27);
/// This many rounds nearly always show a stall that comes in one trial of ten.
const THOROUGH_ROUNDS: u32 = 80;
/// Looking for such a stall is not worth more than this time.
const THOROUGH_TIME: Duration = Duration::from_secs(60);
/// The last experiment plans its rounds for this share of `--time`. The rest is for a slow round, and the profile.
const PLANNED_SHARE: f64 = 0.8;

/// How far the rounds so far have settled a question.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Certainty {
    /// There is no sign yet that more rounds would settle the question.
    NoSign,
    Open,
    /// The question is settled, but a rare stall that has not come yet would change the answer.
    Provisional,
    Settled,
}

/// What an experiment is to find out.
pub struct Question<'a> {
    /// Whether the search's answer rests on this experiment.
    pub is_last: bool,
    /// Whether the first batch may be the last, because a later experiment checks the answer.
    pub is_brief: bool,
    /// The size of the first batch. The question is not asked of fewer rounds.
    pub least_rounds: u32,
    pub certainty: &'a dyn Fn(&Record) -> Certainty,
}

/// A record, and the events that would save it.
pub struct Experiment {
    pub record: Record,
    pub events: Vec<Event>,
}

impl Experiment {
    fn add(&mut self, event: Event) {
        self.record.apply(&event);
        self.events.push(event);
    }

    pub fn add_facts(&mut self, mut facts: Facts) {
        if !facts.is_empty() {
            facts.extend(self.record.facts.clone());
            self.add(Event::Facts(facts));
        }
    }

    /// Measures until there are `rounds` in all. The runner cuts a round short when `--time` is up.
    fn extend(mut self, rounds: u32, context: &mut RunContext, profiles: bool) -> Self {
        self.add(Event::Resume(Box::new(Plan { rounds: Some(rounds), ..self.record.plan.clone() })));
        let Self { record, mut events } = self;
        let context =
            RunContext { host: &mut *context.host, point_traits: context.point_traits.clone(), profiles, ..*context };
        let record = super::run(record, context, &mut |event, _| {
            events.push(event.clone());
            Ok(())
        });
        Self { record, events }
    }

    /// Whether the experiment ran every round that it set out to.
    pub fn is_whole(&self) -> bool {
        self.record.ending == Some(Ending::Finished)
    }
}

/// How many rounds to add to `rounds`, which took `spent`.
fn next_batch(time: Option<Duration>, is_last: bool, certainty: Certainty, rounds: u32, spent: Duration) -> u32 {
    let fitting = |limit: Duration| limit.saturating_sub(spent).div_duration_f64(spent / rounds) as u32;
    let (default_time, owed_rounds) = if certainty == Certainty::NoSign { LIMITS_WITHOUT_SIGN } else { LIMITS };
    let allowed = match time {
        Some(time) if is_last => fitting(time.mul_f64(PLANNED_SHARE)),
        Some(time) => fitting(time),
        None => fitting(default_time).max(owed_rounds.saturating_sub(rounds)),
    };
    let wanted = match certainty {
        Certainty::NoSign | Certainty::Open => u32::MAX,
        Certainty::Provisional => THOROUGH_ROUNDS.saturating_sub(rounds).min(fitting(THOROUGH_TIME)),
        Certainty::Settled => 0,
    };
    wanted.max(USUAL_ROUNDS.saturating_sub(rounds)).min(allowed).min(rounds.div_ceil(2))
}

/// Measures `plan` until `question` is settled or the limits are reached. The last experiment is also profiled.
pub fn settle(plan: Plan, facts: Facts, mut context: RunContext, question: &Question) -> Experiment {
    let time = plan.time;
    let exactly = plan.rounds;
    let mut experiment = Experiment { record: Record::new(plan), events: Vec::new() };
    experiment.add(Event::Facts(facts));
    let mut rounds = exactly.unwrap_or(question.least_rounds);
    loop {
        experiment = experiment.extend(rounds, &mut context, false);
        if !experiment.is_whole() {
            return experiment;
        }
        if exactly.is_some() {
            break;
        }
        let certainty = (question.certainty)(&experiment.record);
        if question.is_brief && certainty == Certainty::Settled {
            break;
        }
        match next_batch(time, question.is_last, certainty, rounds, context.host.elapsed()) {
            0 => break,
            more => rounds += more,
        }
    }
    if question.is_last && context.profiles { experiment.extend(rounds, &mut context, true) } else { experiment }
}

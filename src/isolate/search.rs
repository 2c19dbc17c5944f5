//! The search: confirm the ends, hunt down one key, try those found both ways, and hunt again if they are not all.

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::confirmation::{Confirmation, Shown};
use super::finding::{Answer, Culprit, Isolation, IsolationLog, Step, Suspect};
use super::hunt::{Hunt, MOST_INSEPARABLE};
use super::mixture::{Mixture, Sides};
use crate::analysis::Cell;
use crate::bisect::context::{self, MOST_RETRACTIONS, fault, first_fault};
use crate::bisect::{FollowedCell, Judgement, LEAST_ROUNDS, Position, Rounds, SearchContext, ends, says_disk_is_full};
use crate::plan::Plan;
use crate::record::Record;
use crate::runner::{Certainty, Experiment, Question};
use crate::text::{first_few, listed};

const MOST_CULPRITS: usize = 5;
/// Fewer rounds that show no loss say more about the limits than about the loss.
const TELLING_ROUNDS: u32 = 25;
/// A shorter word of a counter's name would be found in many keys by chance.
const SHORTEST_WORD: usize = 4;

/// The rounds of an experiment, or the first of its variants that was invalid and why.
type Measured = Result<Rounds, (usize, String)>;

pub struct Isolator<'a> {
    sides: &'a Sides<'a>,
    context: &'a mut dyn SearchContext<IsolationLog>,
    log: IsolationLog,
    retractions: usize,
    /// The mixtures that have been found invalid.
    invalid: Vec<Mixture>,
    culprits: Vec<Culprit>,
    shares: [Option<Position>; 2],
    companions: Mixture,
    last: Option<Experiment>,
}

impl<'a> Isolator<'a> {
    pub fn new(sides: &'a Sides<'a>, context: &'a mut dyn SearchContext<IsolationLog>, log: IsolationLog) -> Self {
        let (retractions, invalid, culprits, shares, companions, last) = Default::default();
        Self { sides, context, log, retractions, invalid, culprits, shares, companions, last }
    }

    /// Once anything has been measured, an error is a part of the finding.
    pub fn run(mut self) -> Result<Isolation> {
        let answer = self.search();
        let companions = self.names(&self.companions);
        let Some(last) = self.last else { return Err(answer.err().unwrap_or_else(|| anyhow!("nothing was measured"))) };
        Ok(Isolation {
            names: [0, 1].map(|side| self.sides.base.variants[side].name.clone()),
            changes: self.sides.all().len(),
            is_gain: self.log.target.as_ref().is_some_and(|target| target.is_gain),
            answer: answer.unwrap_or_else(|error| Answer::Failed(format!("{error:#}"))),
            culprits: self.culprits,
            shares: self.shares,
            companions,
            metric: self.log.target.and_then(|target| target.metrics.into_iter().next()),
            steps: self.log.steps,
            comparisons: self.log.comparisons,
            last,
        })
    }

    fn search(&mut self) -> Result<Answer> {
        if (self.log.target.is_none() || self.log.doubts_ends)
            && let Some(answer) = self.compare_ends()?
        {
            return Ok(answer);
        }
        loop {
            let answer = match self.log.hunt.clone() {
                Some(hunt) => self.step(hunt)?,
                None => self.confirm()?,
            };
            self.context.save(&self.log)?;
            if let Some(answer) = answer {
                return Ok(answer);
            }
        }
    }

    fn names(&self, changes: &Mixture) -> Vec<String> {
        changes.iter().map(|change| self.sides.name(*change)).collect()
    }

    /// The inner error is the reason for which the plan was refused before it ran.
    fn run_plan(&mut self, plan: &Plan, question: &Question) -> Result<Result<&Record>> {
        match self.context.measure(plan, question) {
            Ok(experiment) => {
                self.log.comparisons += 1;
                context::keep(&mut self.last, experiment).map(Ok)
            }
            Err(refusal) => Ok(Err(refusal)),
        }
    }

    /// Like each later step, this returns an answer only if the search is over.
    fn compare_ends(&mut self) -> Result<Option<Answer>> {
        let sides = self.sides;
        let question =
            Question { is_last: false, is_brief: false, least_rounds: LEAST_ROUNDS, certainty: &ends::certainty };
        self.run_plan(sides.base, &question)??;
        let record = context::refuse_wrong_name(&mut self.last)?;
        let Some(mut target) = ends::target(record) else { return Ok(Some(Answer::Ends(ends::answer(record)))) };
        target.metrics.truncate(1);
        let pointed = pointed_to(sides, record, &target);
        let [good, bad] = [0, 1].map(|side| &sides.base.variants[side].name);
        self.context.say(format!("{bad} is {} than {good}", if target.is_gain { "better" } else { "worse" }));
        // If the loss is still there, the search had lost it by a wrong step.
        if self.log.target.as_ref() != Some(&target) || self.log.hunt.is_some() {
            let hunt = Some(Hunt::between(Mixture::new(), sides.all()));
            self.log = IsolationLog {
                target: Some(target),
                pointed,
                hunt,
                comparisons: self.log.comparisons,
                ..IsolationLog::default()
            };
        }
        self.log.doubts_ends = false;
        self.context.save(&self.log).map(|()| None)
    }

    /// A mixture is named after the side that it is nearer to.
    fn plan(&self, mixtures: &[Mixture]) -> Result<Plan> {
        let all = self.sides.all();
        let found = Mixture::from_iter(self.log.found.iter().flat_map(|own| own.changes.iter().copied()));
        let name = |mixture: &Mixture| {
            let is_near_bad = (&all - mixture).is_subset(&found) || mixture.len() * 2 > all.len();
            let is_near_good = *mixture != all && (mixture.is_subset(&found) || !is_near_bad);
            let changes = if is_near_good { mixture.clone() } else { &all - mixture };
            let [side, other] =
                [!is_near_good, is_near_good].map(|is_bad| &self.sides.base.variants[usize::from(is_bad)].name);
            match changes.len() {
                0 => side.clone(),
                1..=3 => format!("{side} with {} as in {other}", listed(&self.names(&changes))),
                many => format!("{side} with {many} keys as in {other}"),
            }
        };
        let mut plan = self.sides.plan(&Vec::from_iter(mixtures.iter().map(|own| (name(own), own.clone()))));
        self.log.target.iter().try_for_each(|target| target.narrow(&mut plan))?;
        Ok(plan)
    }

    /// Measures `mixtures` until their rounds are `settled`. The first and the last are known to be valid.
    fn measure(&mut self, mixtures: &[Mixture], is_last: bool, settled: impl Fn(&Rounds) -> bool) -> Result<Measured> {
        let target = self.log.target.clone().context("no cell is followed")?;
        let plan = self.plan(mixtures)?;
        let last = mixtures.len() - 1;
        let outcome = |record: &Record| {
            match (first_fault(record), target.rounds(record, |_| 0)) {
                (Some(fault), _) => Err(fault),
                (None, Ok((_, rounds))) => Ok(rounds),
                // A tool's cells are not known until it has run once.
                (None, Err(_)) if record.points[0].rounds == 0 => Ok(Rounds::default()),
                (None, Err(missing)) => Err((1, format!("it does not report {missing}"))),
            }
        };
        let certainty = |record: &Record| match outcome(record) {
            Ok(rounds) if !settled(&rounds) && !is_last && !rounds.shows_loss() => Certainty::NoSign,
            Ok(rounds) if !settled(&rounds) => Certainty::Open,
            _ => Certainty::Settled,
        };
        let question = Question { is_last, is_brief: !is_last, least_rounds: LEAST_ROUNDS, certainty: &certainty };
        let measured = match self.sides.conflict(&plan) {
            Some(conflict) => Err(conflict),
            None => match self.run_plan(&plan, &question)? {
                Ok(record) => outcome(record),
                Err(refusal) => Err(self.first_invalid(mixtures)?.ok_or(refusal)?),
            },
        };
        if let Err((variant, why)) = &measured {
            // A full disk is not the mixture's own doing.
            ensure!(
                (1..last).contains(variant) && !says_disk_is_full(why),
                "{} has become invalid: {why}",
                plan.variants[*variant].name
            );
            self.invalid.push(mixtures[*variant].clone());
        }
        Ok(measured)
    }

    fn step(&mut self, mut hunt: Hunt) -> Result<Option<Answer>> {
        let Some(tried) = hunt.next(&self.log.pointed) else {
            if hunt.suspects.len() > MOST_INSEPARABLE {
                return Ok(Some(Answer::Inseparable(self.names(&hunt.suspects))));
            }
            self.log.found.push(Suspect { changes: hunt.suspects, among: hunt.cleared });
            self.log.hunt = None;
            return Ok(None);
        };
        let mixtures = [hunt.cleared.clone(), &hunt.cleared | &tried, &hunt.cleared | &hunt.suspects];
        let measured = self.measure(&mixtures, false, |rounds| rounds.nearer_end(1) != Judgement::Unsure)?;
        let (judgement, position, remark) = match &measured {
            Ok(rounds) => (rounds.nearer_end(1), rounds.between(0, 1), None),
            Err((_, why)) => (Judgement::Skipped, None, Some(why.clone())),
        };
        let rounds = self.last.as_ref().filter(|_| measured.is_ok()).map_or(0, |last| last.record.points[0].rounds);
        let step = Step { tried: self.names(&tried), judgement, position, rounds, remark };
        let word = judgement.word(self.log.target.as_ref().is_some_and(|target| target.is_gain));
        self.context.say(format!(
            "of {} keys left, the mixture with {} is {word}",
            hunt.suspects.len(),
            first_few(&step.tried, 2, ", ")
        ));
        self.log.steps.retain(|own| own.judgement != Judgement::Unsure);
        self.log.steps.push(step);
        match measured {
            Err(_) => hunt.failures += 1,
            Ok(own) if judgement == Judgement::Unsure => {
                // If no loss is left between the step's ends, an earlier step was wrong.
                let is_lost = !own.shows_loss() && rounds >= TELLING_ROUNDS && self.retractions < MOST_RETRACTIONS;
                if !is_lost || !hunt.go_back(1 << self.retractions) {
                    self.log.doubts_ends = own.has_interval() && !own.shows_loss();
                    return Ok(Some(Answer::UnsureOfStep));
                }
                self.retractions += 1;
            }
            Ok(_) => hunt.narrow(tried, judgement == Judgement::Bad),
        }
        self.log.hunt = Some(hunt);
        Ok(None)
    }

    /// Why `mixture` is invalid, if it is, from one round beside the good side.
    fn try_once(&mut self, mixture: &Mixture) -> Result<Option<String>> {
        let plan = Plan { rounds: Some(1), ..self.plan(&[Mixture::new(), mixture.clone()])? };
        let question = Question { is_last: false, is_brief: true, least_rounds: 1, certainty: &|_| Certainty::Settled };
        if let Some((_, why)) = self.sides.conflict(&plan) {
            return Ok(Some(why));
        }
        let all = self.sides.all();
        match self.run_plan(&plan, &question)? {
            Ok(record) => Ok(fault(record, 1).cloned()),
            Err(refusal) if *mixture == all => Err(refusal),
            // A refusal is the mixture's own only if the two sides are still accepted.
            Err(refusal) => match self.try_once(&all)? {
                Some(why) => bail!("{} has become invalid: {why}", self.sides.base.variants[1].name),
                None => Ok(Some(format!("{refusal:#}"))),
            },
        }
    }

    /// A refusal does not say which variant it is for, so those between the ends are tried one by one.
    fn first_invalid(&mut self, mixtures: &[Mixture]) -> Result<Option<(usize, String)>> {
        for (variant, mixture) in mixtures.iter().enumerate().take(mixtures.len() - 1).skip(1) {
            if let Some(why) = self.try_once(mixture)? {
                return Ok(Some((variant, why)));
            }
        }
        Ok(None)
    }

    fn is_valid(&mut self, mixture: &Mixture) -> Result<bool> {
        let is_side = mixture.is_empty() || *mixture == self.sides.all();
        Ok(!self.invalid.contains(mixture) && (is_side || self.try_once(mixture)?.is_none()))
    }

    /// The valid mixture that is the fewest changes from `wanted`, on the way to one that is known to be `valid`.
    fn nearest_valid(&mut self, wanted: Mixture, valid: &Mixture) -> Result<Mixture> {
        if !self.invalid.contains(&wanted) {
            return Ok(wanted);
        }
        let mut nearest = valid.clone();
        // Halves of the way are taken back for as long as the mixture stays valid.
        let mut parts = vec![Vec::from_iter(&wanted ^ valid)];
        while let Some(part) = parts.pop() {
            let nearer = &nearest ^ &Mixture::from_iter(part.iter().copied());
            if self.is_valid(&nearer)? {
                nearest = nearer;
            } else if part.len() > 1 {
                parts.extend(part.chunks(part.len().div_ceil(2)).map(Vec::from));
            }
        }
        Ok(nearest)
    }

    fn confirm(&mut self) -> Result<Option<Answer>> {
        let all = self.sides.all();
        let found = self.log.found.clone();
        let suspects = Vec::from_iter(found.iter().map(|own| &own.changes));
        let together = Mixture::from_iter(suspects.iter().copied().flatten().copied());
        let among = found.last().map(|own| &own.among | &own.changes).filter(|among| among.is_superset(&together));
        let with_all = self.nearest_valid(together.clone(), &among.unwrap_or(all.clone()))?;
        let undone = self.nearest_valid(&all - &together, &Mixture::new())?;
        self.context.say(format!("trying {} both ways", listed(&self.names(&together))));
        let confirmation = Confirmation::new(all.clone(), with_all.clone(), undone.clone(), &suspects, |own| {
            !self.invalid.contains(own)
        });
        let was_known = self.invalid.clone();
        let rounds = match self.measure(&confirmation.mixtures, true, |rounds| confirmation.shown(rounds).is_some())? {
            Ok(rounds) => rounds,
            Err((variant, why)) => {
                let mixture = &confirmation.mixtures[variant];
                let is_mended =
                    [&with_all, &undone].contains(&mixture) && ![&together, &(&all - &together)].contains(&mixture);
                ensure!(
                    !is_mended && !was_known.contains(mixture),
                    "a mixture that was valid has become invalid: {why}"
                );
                return Ok(None);
            }
        };
        self.companions = &(&with_all | &(&all - &undone)) - &together;
        self.shares = confirmation.shares(&rounds);
        let guilty = (0..found.len()).filter(|suspect| confirmation.is_guilty(*suspect, &rounds));
        self.culprits =
            guilty.map(|suspect| culprit(self.sides, suspects[suspect], suspect, &confirmation, &rounds)).collect();
        // The round that `--time` cut short may have held the very stall that would have changed the answer.
        let hunt = match confirmation.shown(&rounds).filter(|_| self.last.as_ref().is_some_and(Experiment::is_whole)) {
            None => {
                self.log.doubts_ends = rounds.has_interval() && !rounds.shows_loss();
                return Ok(Some(Answer::UnsureOfSuspects(self.names(&together))));
            }
            Some(Shown::Whole) => return Ok(Some(Answer::Confirmed)),
            Some(Shown::Innocent(_)) if self.retractions == MOST_RETRACTIONS => return Ok(Some(Answer::Contradictory)),
            Some(Shown::Innocent(suspect)) => {
                self.retractions += 1;
                self.log.found.remove(suspect);
                self.log.found.is_empty().then(|| Hunt::between(Mixture::new(), all))
            }
            Some(_) if found.len() == MOST_CULPRITS => return Ok(Some(Answer::Spread)),
            Some(Shown::LossRemains) => Some(Hunt::between(Mixture::new(), undone)),
            Some(Shown::NeedsPartner) => Some(Hunt::between(with_all, all)),
        };
        self.log.hunt = hunt;
        Ok(None)
    }
}

fn culprit(sides: &Sides, changes: &Mixture, suspect: usize, confirmation: &Confirmation, rounds: &Rounds) -> Culprit {
    let [alone, added] = confirmation.shares_of(suspect, rounds);
    let by_itself = confirmation.of_suspects[suspect][0].filter(|_| alone.is_some_and(|own| own.low > 0.0));
    let keys = changes.iter().map(|change| (sides.name(*change), sides.values(*change))).collect();
    Culprit { keys, alone, added, variant: by_itself.unwrap_or(confirmation.with_all) }
}

/// The changes whose names have a word of a clue to the ends' difference, or of its kind of cause.
fn pointed_to(sides: &Sides, record: &Record, target: &FollowedCell) -> Mixture {
    let cells = Cell::of_point(record, target.point).filter(|cell| cell.phase() == target.phase.as_deref());
    let mut words = Vec::new();
    for clue in cells.flat_map(|cell| cell.clues(&cell.compare(1, cell.primary()))) {
        words.extend(clue.words().iter().map(|word| (*word).to_owned()));
        // A server's counter is often named after the feature that a variable sets. Its first word is the engine's.
        words.extend(clue.label.split('_').skip(1).filter(|word| word.len() >= SHORTEST_WORD).map(str::to_lowercase));
    }
    let is_pointed_to = |change: &usize| words.iter().any(|word| sides.name(*change).to_lowercase().contains(word));
    sides.all().into_iter().filter(is_pointed_to).collect()
}

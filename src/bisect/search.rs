//! The search: confirm the ends, judge each commit against both, and confirm the culprit against its parent.

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::judge::{self, Confirmation, Position, Rounds, Target};
use super::{Commit, Repository, plan_for};
use crate::analysis::{Cell, Verdict};
use crate::plan::Plan;
use crate::record::{Event, Record};

/// A wrong turn is undone at most this many times.
const MOST_RETRACTIONS: usize = 3;

/// What a search needs of its surroundings.
pub trait Lab {
    /// Measures `plan` in growing batches until `is_settled` or its time is up, and with `explains` profiles it.
    fn measure(
        &mut self,
        plan: &Plan,
        explains: bool,
        is_settled: &dyn Fn(&Record) -> bool,
    ) -> Result<(Record, Vec<Event>)>;

    fn save(&mut self, log: &Log) -> Result<()>;

    fn say(&self, message: String);
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub commit: Commit,
    /// Absent if it was skipped.
    pub is_bad: Option<bool>,
    pub position: Option<Position>,
    pub rounds: u32,
    pub remark: Option<String>,
}

/// All that it takes to go on with a search.
#[derive(Default, Serialize, Deserialize)]
pub struct Log {
    target: Option<Target>,
    pub steps: Vec<Step>,
}

pub struct Finding {
    pub ends: [Commit; 2],
    pub steps: Vec<Step>,
    /// The commits that were left when the search ended, newest first: several if some were skipped.
    pub suspects: Vec<Commit>,
    /// Whether they were shown to be worse than their parent, and how much of the loss they have.
    pub is_confirmed: bool,
    pub share: Option<Position>,
    pub is_spread: bool,
    /// The last experiment.
    pub record: Record,
    pub events: Vec<Event>,
}

impl Finding {
    pub fn first_bad(&self) -> Option<&Commit> {
        self.suspects.first().filter(|_| self.is_confirmed && self.suspects.len() == 1)
    }
}

pub struct Search<'a> {
    pub base: &'a Plan,
    pub repository: Repository,
    pub ends: [Commit; 2],
    pub log: Log,
    pub lab: &'a mut dyn Lab,
}

fn fault(record: &Record, variant: usize) -> Option<&String> {
    record.points.iter().find_map(|point| point.variants[variant].faults.first())
}

impl Search<'_> {
    fn tree(&mut self, commit: &Commit) -> Result<Result<std::path::PathBuf, String>> {
        self.repository.tree(commit, &|message| self.lab.say(message))
    }

    /// `commits` start and end with the ends, at which no fault can be passed over.
    fn measure(
        &mut self,
        commits: &[Commit],
        explains: bool,
        is_settled: &dyn Fn(&Record) -> bool,
    ) -> Result<(Record, Vec<Event>)> {
        let mut trees = Vec::new();
        for commit in commits {
            trees.push((
                commit.clone(),
                self.tree(commit)?
                    .map_err(anyhow::Error::msg)
                    .with_context(|| format!("{} {}", commit.short(), commit.subject))?,
            ));
        }
        let mut plan = plan_for(self.base, &trees)?;
        if let Some(target) = &self.log.target {
            plan.points = vec![plan.points.get(target.point).context("the saved search is of another plan")?.clone()];
        }
        let has_fault = |record: &Record| (0..commits.len()).any(|variant| fault(record, variant).is_some());
        let (record, events) = self.lab.measure(&plan, explains, &|record| has_fault(record) || is_settled(record))?;
        if let Some((end, why)) = [0, commits.len() - 1]
            .into_iter()
            .find_map(|end| Some((end, fault(&record, end)?)))
            .filter(|_| self.log.target.is_some())
        {
            bail!("{} has become invalid: {why}", commits[end].short());
        }
        Ok((record, events))
    }

    fn note(&mut self, step: Step) -> Result<()> {
        let word = step.is_bad.map_or("skipped", |is_bad| if is_bad { "bad" } else { "good" });
        self.lab.say(format!(
            "{} {} is {word}{}",
            step.commit.short(),
            step.commit.subject,
            step.remark.as_ref().map(|own| format!(": {own}")).unwrap_or_default()
        ));
        self.log.steps.retain(|own| own.commit != step.commit);
        self.log.steps.push(step);
        self.lab.save(&self.log)
    }

    fn judge(&mut self, commit: Commit, target: &Target) -> Result<()> {
        let skipped = |why: &String| Step {
            commit: commit.clone(),
            is_bad: None,
            position: None,
            rounds: 0,
            remark: Some(why.clone()),
        };
        if let Err(why) = self.tree(&commit)? {
            return self.note(skipped(&why));
        }
        let commits = [self.ends[0].clone(), commit.clone(), self.ends[1].clone()];
        let (record, _) = self.measure(&commits, false, &|record| Rounds::of(record, target).side(1).1)?;
        let rounds = Rounds::of(&record, target);
        let (is_bad, is_sure) = rounds.side(1);
        let remark = (!is_sure).then(|| "unsure when its time was up".into());
        let judged = Step {
            commit: commit.clone(),
            is_bad: Some(is_bad),
            position: rounds.between(0, 1),
            rounds: record.points[0].rounds,
            remark,
        };
        self.note(fault(&record, 1).map_or(judged, skipped))
    }

    /// The newest commit that is known to be bad, and all that are known to be good.
    fn bounds(&self) -> (&Commit, Vec<&Commit>) {
        let judged =
            |is_bad| self.log.steps.iter().filter(move |step| step.is_bad == Some(is_bad)).map(|step| &step.commit);
        (judged(true).next_back().unwrap_or(&self.ends[1]), [&self.ends[0]].into_iter().chain(judged(false)).collect())
    }

    /// Returns the suspects that cannot be told apart, and a good commit just before them.
    fn narrow(&mut self, target: &Target) -> Result<(Vec<Commit>, Commit)> {
        loop {
            let (bad, goods) = self.bounds();
            let is_open = |id: &&String| **id != bad.id && self.log.steps.iter().all(|step| step.commit.id != **id);
            let next = self
                .repository
                .suspects(bad, &goods, true)?
                .iter()
                .find(is_open)
                .map(|id| self.repository.commit(id))
                .transpose()?;
            let suspects = self.repository.suspects(bad, &goods, false)?;
            let kept = [&self.ends[0], &self.ends[1], bad, goods[goods.len() - 1]].map(Commit::clone);
            self.repository.keep_only(&kept.each_ref());
            let Some(next) = next else {
                let suspects = suspects.iter().map(|id| self.repository.commit(id)).collect::<Result<Vec<_>>>()?;
                let parent =
                    self.repository.commit(&format!("{}^", suspects.last().context("no commit is left")?.id)).ok();
                let builds =
                    parent.as_ref().map(|parent| self.tree(parent)).transpose()?.is_some_and(|tree| tree.is_ok());
                return Ok((suspects, parent.filter(|_| builds).unwrap_or(kept[3].clone())));
            };
            self.lab.say(format!("{} commits are left", suspects.len()));
            self.judge(next, target)?;
        }
    }

    fn finding(self, (record, events): (Record, Vec<Event>)) -> Finding {
        Finding {
            ends: self.ends,
            steps: self.log.steps,
            suspects: Vec::new(),
            is_confirmed: false,
            share: None,
            is_spread: false,
            record,
            events,
        }
    }

    pub fn run(mut self) -> Result<Finding> {
        let [good, bad] = self.ends.clone();
        self.repository.check_leads(&good, &bad)?;
        let target = match self.log.target.clone() {
            Some(target) => target,
            None => {
                let is_fine = |record: &Record| {
                    Cell::all(record).flat_map(Cell::verdicts).all(|own| {
                        matches!(own.verdict, Verdict::Same)
                            || own.verdict == Verdict::Better && own.interval.is_some_and(|own| own.p < 1e-4)
                    })
                };
                let measured = self
                    .measure(&self.ends.clone(), false, &|record| judge::target(record).is_some() || is_fine(record))?;
                let Some(target) = judge::target(&measured.0) else { return Ok(self.finding(measured)) };
                self.lab.say(format!("{} is worse than {}", bad.short(), good.short()));
                self.log.target = Some(target.clone());
                self.lab.save(&self.log).map(|()| target)?
            }
        };
        let mut retractions = 0;
        loop {
            let (suspects, parent) = self.narrow(&target)?;
            let mut commits = vec![good.clone(), parent.clone(), suspects[0].clone(), bad.clone()];
            commits.dedup();
            let before = usize::from(parent != good);
            let measured =
                self.measure(&commits, true, &|record| Rounds::of(record, &target).confirm(before, before + 1).1)?;
            let rounds = Rounds::of(&measured.0, &target);
            let (commit, is_bad, variant) = match rounds.confirm(before, before + 1).0 {
                Confirmation::ParentIsBad if retractions < MOST_RETRACTIONS && parent != good => (parent, true, before),
                Confirmation::IsGood if retractions < MOST_RETRACTIONS && suspects[0] != bad => {
                    (suspects[0].clone(), false, before + 1)
                }
                outcome => {
                    let is_confirmed = matches!(outcome, Confirmation::Alone | Confirmation::Partly);
                    let is_spread = matches!(outcome, Confirmation::Partly | Confirmation::Gradual);
                    return Ok(Finding {
                        suspects,
                        is_confirmed,
                        share: rounds.between(before, before + 1),
                        is_spread,
                        ..self.finding(measured)
                    });
                }
            };
            retractions += 1;
            let (position, remark) =
                (rounds.between(0, variant), Some("measured again, since the first judgement did not hold".into()));
            self.note(Step { commit, is_bad: Some(is_bad), position, rounds: measured.0.points[0].rounds, remark })?;
        }
    }
}

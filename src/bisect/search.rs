//! The search: confirm the ends, judge each commit against both, and confirm the culprit against its parent.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};

use super::context::{self, MOST_RETRACTIONS, SearchContext, first_fault};
use super::followed::FollowedCell;
use super::judge::{Confirmation, LEAST_ROUNDS, Position, Rounds};
use super::reads::ReadWatch;
use super::repository::says_disk_is_full;
use super::{Commit, Conclusion, Finding, History, JudgedCommit, Judgement, Remainder, SearchLog, ends, plan_for};
use crate::plan::Plan;
use crate::record::Record;
use crate::runner::{Certainty, Experiment, Question};

pub struct Search<'a> {
    base: &'a Plan,
    history: &'a mut dyn History,
    context: &'a mut dyn SearchContext,
    ends: [Commit; 2],
    log: SearchLog,
    retractions: usize,
    suspects: Vec<Commit>,
    share: Option<Position>,
    remainder: Option<Remainder>,
    metric: Option<String>,
    last: Option<Experiment>,
}

impl<'a> Search<'a> {
    pub fn new(
        base: &'a Plan,
        history: &'a mut dyn History,
        context: &'a mut dyn SearchContext,
        ends: [Commit; 2],
        log: SearchLog,
    ) -> Self {
        Self {
            base,
            history,
            context,
            ends,
            log,
            retractions: 0,
            suspects: Vec::new(),
            share: None,
            remainder: None,
            metric: None,
            last: None,
        }
    }

    /// Once anything has been measured, an error is a part of the finding.
    pub fn run(mut self) -> Result<Finding> {
        let answer = self.search();
        let Some(last) = self.last else { return Err(answer.err().unwrap_or_else(|| anyhow!("nothing was measured"))) };
        let answer = answer.unwrap_or_else(|error| Conclusion::Failed(format!("{error:#}")));
        Ok(Finding {
            is_gain: self.log.is_gain(),
            ends: self.ends,
            answer,
            steps: self.log.steps,
            suspects: self.suspects,
            share: self.share,
            remainder: self.remainder,
            metric: self.metric,
            last,
        })
    }

    fn search(&mut self) -> Result<Conclusion> {
        if self.log.target.is_none() || self.log.doubts_ends {
            let earlier = self.log.target.take();
            let used_own_files = self.compare_ends()?;
            let record = context::refuse_wrong_name(&mut self.last)?;
            let Some(target) = ends::target(record) else { return used_own_files.map(|()| ends::answer(record)) };
            let word = if target.is_gain { "better" } else { "worse" };
            self.context.say(format!("{} is {word} than {}", self.ends[1].short(), self.ends[0].short()));
            // Which of the metrics is clearest may change from one experiment to the next.
            let is_same = |earlier: &FollowedCell| {
                (earlier.point, &earlier.phase, earlier.is_gain) == (target.point, &target.phase, target.is_gain)
                    && BTreeSet::from_iter(&earlier.metrics) == BTreeSet::from_iter(&target.metrics)
            };
            if !earlier.as_ref().is_some_and(is_same) {
                self.log.steps.clear();
            }
            (self.log.target, self.log.doubts_ends) = (Some(target), false);
            self.context.save(&self.log)?;
        }
        let target = self.log.target.clone().context("no cell is followed")?;
        loop {
            let answer = match self.next_commit()? {
                Some(commit) => self.judge(commit, &target)?,
                None => self.confirm(&target)?,
            };
            if let Some(answer) = answer {
                return Ok(answer);
            }
        }
    }

    fn tree(&mut self, commit: &Commit) -> Result<Result<PathBuf, String>> {
        self.history.tree(commit, &|message| self.context.say(message))
    }

    fn plan(&mut self, commits: &[Commit]) -> Result<Plan> {
        let mut trees = Vec::new();
        for commit in commits {
            trees.push((commit.clone(), self.tree(commit)?.map_err(|why| anyhow!("{commit}: {why}"))?));
        }
        let mut plan = plan_for(self.base, &trees)?;
        self.history.separate(&mut plan, &trees)?;
        self.log.target.iter().try_for_each(|target| target.narrow(&mut plan))?;
        Ok(plan)
    }

    fn measure(&mut self, plan: &Plan, is_last: bool, certainty: &dyn Fn(&Record) -> Certainty) -> Result<&Record> {
        let question = Question { is_last, is_brief: false, least_rounds: LEAST_ROUNDS, certainty };
        context::keep(&mut self.last, self.context.measure(plan, &question)?)
    }

    /// The inner error says that both ends used a file of the original, which would explain why they do not differ.
    fn compare_ends(&mut self) -> Result<Result<()>> {
        let plan = self.plan(&self.ends.clone())?;
        let watch = RefCell::new(self.history.watch_reads(&plan)?);
        let misuse = OnceCell::new();
        self.measure(&plan, false, &|record| {
            // A batch of rounds is one round to the watch.
            if let Some(Err(error)) = watch.borrow_mut().as_mut().map(ReadWatch::after_round) {
                misuse.get_or_init(|| error);
            }
            ends::certainty(record)
        })?;
        Ok(misuse.into_inner().map_or(Ok(()), Err))
    }

    /// Measures the target in `commits`, whose first and last are the search's ends. Returns nothing if a commit
    /// between them had to be skipped. Of several metrics, the one that `rank` puts highest decides.
    fn follow(
        &mut self,
        commits: &[Commit],
        target: &FollowedCell,
        is_last: bool,
        rank: impl Fn(&Rounds) -> u8,
        certainty: impl Fn(&Rounds) -> Certainty,
    ) -> Result<Option<Rounds>> {
        let certainty = |record: &Record| match target.rounds(record, &rank) {
            Ok((_, rounds)) if first_fault(record).is_none() => certainty(&rounds),
            _ => Certainty::Settled,
        };
        let plan = self.plan(commits)?;
        let record = self.measure(&plan, is_last, &certainty)?;
        let (commit, why) = match (first_fault(record), target.rounds(record, &rank)) {
            (Some((variant, why)), _) => (&commits[variant], why),
            (None, Ok((metric, rounds))) => {
                self.metric = Some(metric.into());
                return Ok(Some(rounds));
            }
            // A tool's cells are not known until it has run once.
            (None, Err(_)) if record.points[0].rounds == 0 => return Ok(Some(Rounds::default())),
            (None, Err(missing)) => (&commits[1], format!("it does not report {missing}")),
        };
        // An invalid end or a full disk is not the commit's own doing, so the commit is not skipped for it.
        ensure!(!self.ends.contains(commit) && !says_disk_is_full(&why), "{commit} has become invalid: {why}");
        self.skip(commit.clone(), why).map(|()| None)
    }

    fn note(&mut self, step: JudgedCommit) -> Result<()> {
        let remark = step.remark.as_ref().map(|own| format!(": {own}")).unwrap_or_default();
        self.context.say(format!("{} is {}{remark}", step.commit, step.judgement.word(self.log.is_gain())));
        self.log.steps.retain(|own| own.commit != step.commit);
        self.log.steps.push(step);
        self.context.save(&self.log)
    }

    fn skip(&mut self, commit: Commit, why: String) -> Result<()> {
        self.note(JudgedCommit { commit, judgement: Judgement::Skipped, position: None, rounds: 0, remark: Some(why) })
    }

    /// Describes a judgement by the experiment that has just run.
    fn step(&self, commit: Commit, judgement: Judgement, position: Option<Position>) -> JudgedCommit {
        let rounds = self.last.as_ref().map_or(0, |last| last.record.points[0].rounds);
        JudgedCommit { commit, judgement, position, rounds, remark: None }
    }

    /// Saves whether the loss has gone. If it has, a resumed search must check its ends again, or it would be unsure
    /// for ever.
    fn prepare_to_stop(&mut self, rounds: &Rounds) -> Result<()> {
        self.log.doubts_ends = rounds.has_interval() && !rounds.shows_loss();
        self.context.save(&self.log)
    }

    fn judged(&self, judgement: Judgement) -> impl DoubleEndedIterator<Item = &Commit> {
        self.log.steps.iter().filter(move |step| step.judgement == judgement).map(|step| &step.commit)
    }

    fn last_good(&self) -> &Commit {
        self.judged(Judgement::Good).next_back().unwrap_or(&self.ends[0])
    }

    /// Works out which suspects are left, and returns the best one to judge, unless none can be.
    fn next_commit(&mut self) -> Result<Option<Commit>> {
        let bad = self.judged(Judgement::Bad).next_back().unwrap_or(&self.ends[1]).clone();
        let goods: Vec<&Commit> = [&self.ends[0]].into_iter().chain(self.judged(Judgement::Good)).collect();
        let is_open = |id: &String| *id != bad.id && self.log.steps.iter().all(|step| step.commit.id != *id);
        let next = self.history.by_halving(&bad, &goods)?.into_iter().find(is_open);
        self.suspects = self.history.suspects(&bad, &goods)?;
        let good = self.last_good().clone();
        self.history.keep_only(&[&self.ends[0], &self.ends[1], &bad, &good]);
        Ok(self.suspects.iter().find(|commit| Some(&commit.id) == next.as_ref()).cloned())
    }

    /// Like [`Self::confirm`], this returns an answer only if the search is over.
    fn judge(&mut self, commit: Commit, target: &FollowedCell) -> Result<Option<Conclusion>> {
        self.context.say(format!("{} commits are left", self.suspects.len()));
        if let Err(why) = self.tree(&commit)? {
            return self.skip(commit, why).map(|()| None);
        }
        let commits = [self.ends[0].clone(), commit.clone(), self.ends[1].clone()];
        let certainty =
            |rounds: &Rounds| if rounds.judge(1) == Judgement::Unsure { Certainty::Open } else { Certainty::Settled };
        let rank = |rounds: &Rounds| rounds.judge(1).rank();
        let Some(rounds) = self.follow(&commits, target, false, rank, certainty)? else { return Ok(None) };
        let step = self.step(commit.clone(), rounds.judge(1), rounds.between(0, 1));
        if step.judgement != Judgement::Unsure {
            return self.note(step).map(|()| None);
        }
        self.prepare_to_stop(&rounds)?;
        self.log.steps.push(step);
        Ok(Some(Conclusion::UnsureOfCommit(commit)))
    }

    /// The parents of `commit` that can be measured, the first one last. A good commit stands in if there are none.
    fn parents(&mut self, commit: &Commit) -> Result<Vec<Commit>> {
        let mut parents = Vec::new();
        for parent in self.history.parents(commit)?.into_iter().rev() {
            if self.judged(Judgement::Skipped).all(|skipped| *skipped != parent) && self.tree(&parent)?.is_ok() {
                parents.push(parent);
            }
        }
        if parents.is_empty() {
            parents.push(self.last_good().clone());
        }
        Ok(parents)
    }

    /// A merge must hold against each parent, since a loss that a branch brought is not the merge's own.
    fn confirm(&mut self, target: &FollowedCell) -> Result<Option<Conclusion>> {
        let Some(oldest) = self.suspects.last().cloned() else { return Ok(Some(Conclusion::Contradictory)) };
        let mut answer = None;
        for parent in self.parents(&oldest)? {
            answer = self.confirm_against(parent, target)?;
            if answer != Some(Conclusion::Alone) {
                break;
            }
        }
        Ok(answer)
    }

    fn confirm_against(&mut self, parent: Commit, target: &FollowedCell) -> Result<Option<Conclusion>> {
        let [good, bad] = self.ends.clone();
        let before = usize::from(parent != good);
        let mut commits = vec![good, parent, self.suspects[0].clone(), bad];
        commits.dedup();
        let certainty = |rounds: &Rounds| match rounds.confirm(before, before + 1).0 {
            None => Certainty::Open,
            Some(Confirmation::Alone) if commits.len() > 2 => Certainty::Provisional,
            Some(_) => Certainty::Settled,
        };
        self.share = None;
        let rank = |rounds: &Rounds| Confirmation::rank(rounds.confirm(before, before + 1).0);
        let Some(rounds) = self.follow(&commits, target, true, rank, certainty)? else { return Ok(None) };
        let (confirmation, share) = rounds.confirm(before, before + 1);
        self.share = share;
        // The round that `--time` cut short may have held the very stall that would have changed the answer.
        let (variant, judgement) = match confirmation.filter(|_| self.last.as_ref().is_some_and(Experiment::is_whole)) {
            None => return self.prepare_to_stop(&rounds).map(|()| Some(Conclusion::UnsureOfSuspects)),
            Some(Confirmation::Alone) => return Ok(Some(Conclusion::Alone)),
            Some(Confirmation::Partly) => {
                let parent = commits[before].clone();
                let [before, after] = rounds.around(before, before + 1);
                self.remainder = Some(Remainder { parent, before, after });
                return Ok(Some(Conclusion::Partly));
            }
            Some(Confirmation::Gradual) => return Ok(Some(Conclusion::Gradual)),
            Some(_) if self.retractions == MOST_RETRACTIONS => return Ok(Some(Conclusion::Contradictory)),
            Some(Confirmation::ParentIsBad) => (before, Judgement::Bad),
            Some(Confirmation::IsGood) => (before + 1, Judgement::Good),
        };
        self.retractions += 1;
        self.share = None;
        let step = self.step(commits[variant].clone(), judgement, rounds.between(0, variant));
        self.note(JudgedCommit {
            remark: Some("measured again, since the first judgement did not hold".into()),
            ..step
        })?;
        Ok(None)
    }
}

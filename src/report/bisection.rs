//! What a bisection found, above the report of its last experiment.

use anyhow::Result;
use serde::Serialize;

use super::document::Align::{Left, Right};
use super::document::{Document, Table};
use super::json::ReportJson;
use super::{Format, csv, html, json, markdown, text};
use crate::bisect::{Commit, Conclusion, Finding, Judgement, LEAST_ROUNDS, Position};
use crate::record::{Ending, Record};

#[derive(Serialize)]
struct FindingJson<'a> {
    first_bad: Option<&'a str>,
    first_better: Option<&'a str>,
    answer: String,
    good: &'a str,
    bad: &'a str,
    suspects: Vec<&'a str>,
    spread: bool,
    metric: Option<&'a str>,
    loss: Option<LossJson>,
    steps: Vec<StepJson<'a>>,
    #[serde(flatten)]
    last_experiment: ReportJson<'a>,
}

#[derive(Serialize)]
struct StepJson<'a> {
    commit: &'a str,
    subject: &'a str,
    judged: &'static str,
    loss: Option<LossJson>,
    rounds: u32,
    remark: Option<&'a str>,
}

#[derive(Serialize)]
pub(super) struct LossJson {
    share: f64,
    low: f64,
    high: f64,
}

impl From<Position> for LossJson {
    fn from(position: Position) -> Self {
        Self { share: position.share, low: position.low, high: position.high }
    }
}

/// Spells a share of the loss. Noise can take an estimate below 0% or above 100%, so it is clamped.
pub(super) fn percent(position: &Position) -> String {
    let [share, low, high] =
        [position.share, position.low, position.high].map(|share| (share.clamp(0.0, 1.0) * 100.0).round() + 0.0);
    format!("{share}% [{low}%, {high}%]")
}

/// How to get past a step that was unsure.
pub(super) fn advice(last: &Record) -> String {
    let rounds = last.points.iter().map(|point| point.rounds).max().unwrap_or(0);
    let lack = if rounds < LEAST_ROUNDS {
        format!("A judgement needs at least {LEAST_ROUNDS} rounds, and this step had {rounds}. ")
    } else {
        format!("The step reached its limit after {rounds} rounds. ")
    };
    format!(
        "{lack}The search needs 99% confidence or more, so it can be unsure where the table below, at 95%, has a \
        verdict. The same command with more --time or --rounds goes on from here."
    )
}

fn noun(finding: &Finding) -> &'static str {
    if finding.is_gain { "gain" } else { "loss" }
}

/// Sentences on where the rest of a spread loss is, and how to find it.
fn remainder(finding: &Finding) -> String {
    let mut text = String::new();
    let lost = if finding.is_gain { "gained" } else { "lost" };
    let (Some(remainder), Some(newest)) = (&finding.remainder, finding.suspects.first()) else { return text };
    if let Some(before) = &remainder.before {
        let share = percent(before);
        let parent = remainder.parent.short();
        text += &format!(" {share} was already {lost} before that; to find where, bisect again with --bad {parent}.");
    }
    if let Some(after) = &remainder.after {
        let share = percent(after);
        let newest = newest.short();
        text += &format!(" {share} is {lost} after that; to find where, bisect again with --good {newest}.");
    }
    text
}

fn answer(finding: &Finding) -> Vec<String> {
    let record = &finding.last.record;
    let mut sentences = super::answer::hosts_left(record);
    sentences.push(outcome(finding));
    if let Some(metric) = finding.metric.as_ref().filter(|_| record.plan.metric_names().next().is_some()) {
        sentences.push(format!("The {} is in {metric}.", noun(finding)));
    }
    sentences
}

fn outcome(finding: &Finding) -> String {
    let [good, bad] = finding.ends.each_ref().map(Commit::short);
    let share = finding.share.as_ref().map_or("an unknown part".into(), percent);
    let names = || Vec::from_iter(finding.suspects.iter().rev().map(Commit::to_string)).join("; ");
    let least = if finding.last.record.plan.gates.is_empty() { "the margin" } else { "the gate" };
    let loss = noun(finding);
    let [worse, either] = if finding.is_gain { ["better", "old or new"] } else { ["bad", "good or bad"] };
    let advice = advice(&finding.last.record);
    let remainder = remainder(finding);
    match (&finding.answer, &finding.suspects[..]) {
        (Conclusion::Alone, [only]) => {
            format!("The first {worse} commit is {only}. Against its parent it has {share} of the {loss}.")
        }
        (Conclusion::Partly, [only]) => {
            format!("The {loss} is spread over several commits. {only} has {share} of it.{remainder}")
        }
        (Conclusion::Alone | Conclusion::Partly, _) => {
            let also = if finding.is_spread() { ", and the rest is spread over others" } else { "" };
            format!(
                "Skipped commits hide the first {worse} one. These together have {share} of the {loss}{also}: {}.{remainder}",
                names()
            )
        }
        (Conclusion::Gradual, [only]) => {
            format!("The {loss} is spread over several commits: some of it comes before {only}, and some after.")
        }
        (Conclusion::Gradual, _) => {
            format!(
                "The {loss} is spread over several commits. Some of it comes before these, and some after: {}.",
                names()
            )
        }
        (Conclusion::EndsAreSame, _) => format!("There is nothing to bisect: {bad} is the same as {good}."),
        (Conclusion::EndsAreBetter, _) => {
            format!("There is nothing to bisect: where they differ, {bad} is better than {good}.")
        }
        (Conclusion::EndsPassGates, _) => {
            format!("There is nothing to bisect: against {good}, {bad} has lost less than --fail-if-worse asks about.")
        }
        (Conclusion::WrongMetric(why), _) => format!("The ends have no verdict: {}.", why.trim_end_matches('.')),
        (Conclusion::EndsAreInvalid(why), _) => {
            format!("The ends cannot be compared, since a trial was invalid. {why}")
        }
        (Conclusion::UnsureOfEnds, _) => format!(
            "The search is unsure whether {bad} is worse than {good} by more than {least}, or the same. {advice}"
        ),
        (Conclusion::UnsureOfCommit(commit), left) => {
            format!("The search is unsure whether {commit} is {either}, with {} commits left. {advice}", left.len())
        }
        (Conclusion::UnsureOfSuspects, [only]) => format!(
            "The search ended at {only}, which has {share} of the {loss}, but is unsure whether it is alone. {advice}"
        ),
        (Conclusion::UnsureOfSuspects, _) => format!(
            "The search ended at commits that it cannot tell apart, since some were skipped: {}. Together they have \
            {share} of the {loss}, but it is unsure whether they are alone. {advice}",
            names()
        ),
        (Conclusion::Contradictory, _) => {
            format!("The judgements contradict each other, so the {loss} may come and go. No commit is named.")
        }
        (Conclusion::Failed(why), _) => {
            format!("The search failed: {why}. Once that is mended, the same command goes on from here.")
        }
    }
}

fn document(finding: &Finding, last: Document) -> Document {
    let so_far = format!("{} so far", noun(finding));
    let mut steps = Table::new([("commit", Left), ("judged", Left), (&so_far, Right), ("rounds", Right), ("", Left)]);
    for step in &finding.steps {
        steps.rows.push(vec![
            step.commit.to_string(),
            step.judgement.word(finding.is_gain).into(),
            step.position.as_ref().map(percent).unwrap_or_default(),
            if step.judgement == Judgement::Skipped { String::new() } else { step.rounds.to_string() },
            step.remark.clone().unwrap_or_default(),
        ]);
    }
    let steps = (!steps.rows.is_empty()).then(|| steps.compact());
    let basis = format!("Its last experiment: {}", last.basis);
    Document {
        answer: answer(finding),
        basis,
        tables: steps.into_iter().chain(last.tables).collect(),
        details: Vec::new(),
        ..last
    }
}

/// An experiment's own report would advise `resume`, which does not apply to a search. The answer has the advice.
pub(super) fn as_finished(last: &Record) -> Record {
    let ending = last.ending.clone().map(|ending| if ending == Ending::OutOfTime { Ending::Finished } else { ending });
    let mut shown = last.clone();
    shown.ending = ending;
    shown
}

pub fn render_finding(finding: &Finding, format: Format, saved_in: Option<&str>) -> Result<String> {
    let shown = as_finished(&finding.last.record);
    let document = || document(finding, super::document_of(&shown, format, saved_in, false));
    let steps = finding.steps.iter().map(|step| StepJson {
        commit: &step.commit.id,
        subject: &step.commit.subject,
        judged: step.judgement.word(finding.is_gain),
        loss: step.position.map(Into::into),
        rounds: step.rounds,
        remark: step.remark.as_deref(),
    });
    let culprit = finding.culprit().map(|commit| commit.id.as_str());
    Ok(match format {
        Format::Text => text::render(&document()),
        Format::Mail => super::mail::render(&super::mail::with_setting(&shown, document())),
        Format::Benchfmt => super::benchfmt::render(&shown),
        Format::Markdown => markdown::render(&document()),
        Format::Html => html::render_report(&finding.last.record, &document()),
        Format::Csv => csv::table(
            &["commit", "subject", "judged", "loss/share", "loss/low", "loss/high", "rounds", "remark"],
            steps,
        )?,
        Format::Json => json::render(&FindingJson {
            first_bad: culprit.filter(|_| !finding.is_gain),
            first_better: culprit.filter(|_| finding.is_gain),
            answer: answer(finding).join(" "),
            good: &finding.ends[0].id,
            bad: &finding.ends[1].id,
            suspects: finding.suspects.iter().map(|commit| commit.id.as_str()).collect(),
            spread: finding.is_spread(),
            metric: finding.metric.as_deref(),
            loss: finding.share.map(Into::into),
            steps: steps.collect(),
            last_experiment: ReportJson::new(&finding.last.record, saved_in),
        })?,
    })
}

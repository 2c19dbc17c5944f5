//! What `isolate` found, above the report of its last experiment.

use anyhow::Result;
use serde::Serialize;

use super::bisection::{LossJson, advice, as_finished, percent};
use super::document::Align::{Left, Right};
use super::document::{Document, Table};
use super::json::ReportJson;
use super::number::counted;
use super::{Format, csv, html, json, markdown, text, why};
use crate::bisect::{Conclusion, Judgement, Position};
use crate::isolate::{Answer, Culprit, Isolation, Step};
use crate::record::Record;
use crate::text::{abridge, first_few, listed};

const MOST_NAMES: usize = 8;
const LONGEST_VALUE: usize = 40;

#[derive(Serialize)]
struct IsolationJson<'a> {
    /// This is empty unless the answer is confirmed.
    culprits: Vec<&'a str>,
    answer: String,
    keys: usize,
    metric: Option<&'a str>,
    shares: Vec<ShareJson<'a>>,
    brought: Option<LossJson>,
    mended: Option<LossJson>,
    companions: &'a [String],
    experiments: u32,
    steps: Vec<StepJson<'a>>,
    #[serde(flatten)]
    last_experiment: ReportJson<'a>,
}

#[derive(Serialize)]
struct ShareJson<'a> {
    key: &'a str,
    good: Option<&'a str>,
    bad: Option<&'a str>,
    alone: Option<LossJson>,
    added: Option<LossJson>,
    /// The variant whose comparison explains the key.
    variant: Option<&'a str>,
}

#[derive(Serialize)]
struct StepJson<'a> {
    tried: &'a [String],
    judged: &'static str,
    loss: Option<LossJson>,
    rounds: u32,
    remark: Option<&'a str>,
}

fn noun(found: &Isolation) -> &'static str {
    if found.is_gain { "gain" } else { "loss" }
}

fn keys(found: &Isolation) -> impl Iterator<Item = &str> {
    found.culprits.iter().flat_map(|culprit| &culprit.keys).map(|(name, _)| name.as_str())
}

fn share(position: &Option<Position>) -> String {
    position.as_ref().map_or("an unknown part".into(), percent)
}

fn confirmed(found: &Isolation) -> Vec<String> {
    let [good, bad] = &found.names;
    let names = Vec::from_iter(keys(found));
    let (subject, verb, object) = if names.len() == 1 { ("It", "brings", "it") } else { ("They", "bring", "them") };
    let mut sentences = vec![
        format!("Of {} that differ, the {} is in {}.", counted(found.changes, "key"), noun(found), listed(&names)),
        format!(
            "{subject} alone {verb} {} of it to {good}, and undoing only {object} takes {} of it from {bad}.",
            share(&found.shares[0]),
            share(&found.shares[1])
        ),
    ];
    let needs_others =
        |culprit: &&Culprit| culprit.alone.zip(culprit.added).is_some_and(|(alone, added)| alone.high < added.low);
    let partners = Vec::from_iter(found.culprits.iter().filter(needs_others).map(|culprit| &culprit.keys[0].0));
    if partners.len() > 1 {
        sentences.push(format!("{} matter more together than apart.", listed(&partners)));
    }
    for group in found.culprits.iter().filter(|culprit| culprit.keys.len() > 1) {
        let names = listed(&Vec::from_iter(group.keys.iter().map(|(name, _)| name)));
        sentences.push(format!("{names} are valid only together, so one of them may be harmless."));
    }
    if !found.companions.is_empty() {
        sentences.push(format!("To be valid, the mixtures also had to change {}.", listed(&found.companions)));
    }
    sentences
}

fn of_ends(found: &Isolation, conclusion: &Conclusion) -> String {
    let [good, bad] = &found.names;
    match conclusion {
        Conclusion::EndsAreSame => format!("There is nothing to isolate: {bad} is the same as {good}."),
        Conclusion::EndsAreBetter => {
            format!("There is nothing to isolate: where they differ, {bad} is better than {good}.")
        }
        Conclusion::EndsPassGates => {
            format!("There is nothing to isolate: {bad} has lost less than --fail-if-worse asks about.")
        }
        Conclusion::WrongMetric(why) => format!("The two have no verdict: {}.", why.trim_end_matches('.')),
        Conclusion::EndsAreInvalid(why) => format!("The two cannot be compared, since a trial was invalid. {why}"),
        _ => format!(
            "The search is unsure whether {bad} differs from {good} by more than the margin. {}",
            advice(&found.last.record)
        ),
    }
}

fn answer(found: &Isolation) -> Vec<String> {
    let record = &found.last.record;
    let (loss, advice) = (noun(found), advice(record));
    let outcome = match &found.answer {
        Answer::Confirmed => confirmed(found),
        Answer::Ends(conclusion) => vec![of_ends(found, conclusion)],
        Answer::UnsureOfStep => vec![format!("The search is unsure whether its last mixture has the {loss}. {advice}")],
        Answer::UnsureOfSuspects(names) => {
            vec![format!("The search ended at {}, but has not confirmed that. {advice}", listed(names))]
        }
        Answer::Inseparable(names) => {
            vec![format!(
                "The {loss} seems to be among keys whose mixtures were all invalid: {}.",
                first_few(names, MOST_NAMES, ", ")
            )]
        }
        Answer::Spread => vec![format!("The {loss} is spread over many keys.")],
        Answer::Contradictory => vec![format!("The judgements contradict each other, so the {loss} may come and go.")],
        Answer::Failed(why) => {
            vec![format!("The search failed: {why}. Once that is mended, the same command goes on from here.")]
        }
    };
    let mut sentences = [super::answer::hosts_left(record), outcome].concat();
    if found.answer != Answer::Confirmed && !found.culprits.is_empty() {
        sentences
            .push(format!("So far, a part of the {loss} is shown to be in {}.", listed(&Vec::from_iter(keys(found)))));
    }
    if let Some(metric) = found.metric.as_ref().filter(|_| record.plan.metric_names().next().is_some()) {
        sentences.push(format!("The {loss} is in {metric}."));
    }
    sentences
}

fn culprits(found: &Isolation) -> Table {
    let [good, bad] = &found.names;
    let mut table =
        Table::new([("key", Left), (good, Left), (bad, Left), ("share alone", Right), ("beside the others", Right)]);
    for culprit in &found.culprits {
        let added = culprit.added.filter(|_| found.culprits.len() > 1 || culprit.alone.is_none());
        for (name, values) in &culprit.keys {
            let values = values
                .each_ref()
                .map(|value| value.as_ref().map_or("(not given)".into(), |own| abridge(own, LONGEST_VALUE)));
            let shares = [culprit.alone, added].map(|own| own.as_ref().map(percent).unwrap_or_default());
            table.rows.push([&[name.clone()][..], &values, &shares].concat());
        }
    }
    table
}

fn steps(found: &Isolation) -> Table {
    let mut table =
        Table::new([("mixture with", Left), ("judged", Left), (noun(found), Right), ("rounds", Right), ("", Left)]);
    for step in &found.steps {
        table.rows.push(vec![
            first_few(&step.tried, 1, ", "),
            step.judgement.word(found.is_gain).into(),
            step.position.as_ref().map(percent).unwrap_or_default(),
            if step.judgement == Judgement::Skipped { String::new() } else { step.rounds.to_string() },
            step.remark.clone().unwrap_or_default(),
        ]);
    }
    table
}

fn document(found: &Isolation, shown: &Record, last: Document) -> Document {
    let is_confirmed = found.answer == Answer::Confirmed;
    // The way to a confirmed answer is of little interest.
    let own = [Some(culprits(found)), (!is_confirmed).then(|| steps(found))].into_iter().flatten();
    let is_culprit = |variant| !is_confirmed || found.culprits.iter().any(|culprit| culprit.variant == variant);
    // A mixture's verdict against the margin is not what the search asked.
    let measured = last.tables.into_iter().map(|table| if is_confirmed { table.without(&["verdict"]) } else { table });
    let mut notes = last.notes;
    // Every key has been proved, and all but the culprits are beside the point.
    notes.retain(|(label, _)| !is_confirmed || !["Proved", "Differs", "Also differs", "Unknown"].contains(label));
    Document {
        answer: answer(found),
        basis: format!("It took {}. The last: {}", counted(found.comparisons as usize, "experiment"), last.basis),
        tables: own.filter(|table| !table.rows.is_empty()).map(Table::compact).chain(measured).collect(),
        why: why::explanations_of(shown, is_confirmed && found.culprits.len() > why::MOST_EXPLAINED, is_culprit),
        notes,
        details: Vec::new(),
        command: last.command,
    }
}

fn shares(found: &Isolation) -> Vec<ShareJson<'_>> {
    let variants = Some(&found.last.record.plan.variants).filter(|_| found.answer == Answer::Confirmed);
    let each = found.culprits.iter().flat_map(|culprit| culprit.keys.iter().map(move |key| (culprit, key)));
    let shares = each.map(|(culprit, (key, [good, bad]))| ShareJson {
        key,
        good: good.as_deref(),
        bad: bad.as_deref(),
        alone: culprit.alone.map(Into::into),
        added: culprit.added.map(Into::into),
        variant: variants.map(|all| all[culprit.variant].name.as_str()),
    });
    shares.collect()
}

fn step<'a>(step: &'a Step, is_gain: bool) -> StepJson<'a> {
    let Step { tried, judgement, position, rounds, remark } = step;
    StepJson {
        tried,
        judged: judgement.word(is_gain),
        loss: position.map(Into::into),
        rounds: *rounds,
        remark: remark.as_deref(),
    }
}

pub fn render_isolation(found: &Isolation, format: Format, saved_in: Option<&str>) -> Result<String> {
    let shown = as_finished(&found.last.record);
    let document = || document(found, &shown, super::document_of(&shown, format, saved_in, false));
    let [brought, mended] = found.shares.map(|share| share.map(Into::into));
    Ok(match format {
        Format::Text => text::render(&document()),
        Format::Mail => super::mail::render(&super::mail::with_setting(&shown, document())),
        Format::Benchfmt => super::benchfmt::render(&shown),
        Format::Markdown => markdown::render(&document()),
        Format::Html => html::render_report(&found.last.record, &document()),
        Format::Csv => csv::table(
            &["key", "good", "bad", "alone/share", "alone/low", "alone/high", "added/share", "added/low", "added/high"],
            shares(found),
        )?,
        Format::Json => json::render(&IsolationJson {
            culprits: keys(found).filter(|_| found.answer == Answer::Confirmed).collect(),
            answer: answer(found).join(" "),
            keys: found.changes,
            metric: found.metric.as_deref(),
            shares: shares(found),
            brought,
            mended,
            companions: &found.companions,
            experiments: found.comparisons,
            steps: found.steps.iter().map(|own| step(own, found.is_gain)).collect(),
            last_experiment: ReportJson::new(&found.last.record, saved_in),
        })?,
    })
}

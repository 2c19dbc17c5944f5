//! What a bisection found, above the report of its last experiment.

use anyhow::Result;
use serde_json::{Value as Json, json};

use super::document::Align::{Left, Right};
use super::document::{Document, Table};
use super::{Format, csv, html, json, markdown, text};
use crate::bisect::{Commit, Finding, Position, Step};

fn name(commit: &Commit) -> String {
    format!("{} {}", commit.short(), commit.subject)
}

/// Noise can take an estimate past nothing or everything.
fn percent(position: &Position) -> String {
    let [share, low, high] =
        [position.share, position.low, position.high].map(|share| (share.clamp(0.0, 1.0) * 100.0).round() + 0.0);
    format!("{share}% [{low}%, {high}%]")
}

fn word(step: &Step) -> &'static str {
    step.is_bad.map_or("skipped", |is_bad| if is_bad { "bad" } else { "good" })
}

fn answer(finding: &Finding) -> Vec<String> {
    let ([good, bad], share) = (&finding.ends, finding.share.as_ref().map_or("an unknown part".into(), percent));
    let sentence = match (&finding.suspects[..], finding.is_confirmed, finding.is_spread) {
        ([], ..) => {
            format!("There is nothing to bisect: {} was not shown to be worse than {}.", bad.short(), good.short())
        }
        ([only], true, false) => {
            format!("The first bad commit is {}. Against its parent it has {share} of the loss.", name(only))
        }
        ([only], true, true) => format!("The loss is spread over several commits. {} has {share} of it.", name(only)),
        ([newest, ..], false, true) => {
            format!("The loss is spread over several commits, and about half of it has come by {}.", name(newest))
        }
        ([newest, ..], false, false) => format!(
            "The search ended at {}, which was not shown to be worse than its parent; give it more --time.",
            name(newest)
        ),
        (several, true, is_spread) => {
            let (names, also) = (
                Vec::from_iter(several.iter().rev().map(name)),
                if is_spread { ", and the rest is spread over others" } else { "" },
            );
            format!(
                "Skipped commits hide the first bad one. These together have {share} of the loss{also}: {}.",
                names.join("; ")
            )
        }
    };
    vec![sentence]
}

fn document(finding: &Finding, last: Document) -> Document {
    let mut steps =
        Table::new([("commit", Left), ("judged", Left), ("loss so far", Right), ("rounds", Right), ("", Left)]);
    for step in &finding.steps {
        let (position, rounds) = (step.position.as_ref().map(percent), step.is_bad.map(|_| step.rounds.to_string()));
        steps.rows.push(vec![
            name(&step.commit),
            word(step).into(),
            position.unwrap_or_default(),
            rounds.unwrap_or_default(),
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

pub fn render_finding(finding: &Finding, format: Format, saved_in: Option<&str>) -> Result<String> {
    let document = || document(finding, super::document_of(&finding.record, format, saved_in, false));
    let steps = finding.steps.iter().map(|step| {
        json!({ "commit": step.commit.id, "subject": step.commit.subject, "judged": word(step), "loss": step.position, "rounds": step.rounds, "remark": step.remark })
    });
    Ok(match format {
        Format::Text => text::render(&document()),
        Format::Markdown => markdown::render(&document()),
        Format::Html => html::render_report(&finding.record, &document()),
        Format::Csv => csv::table(
            &["commit", "subject", "judged", "loss/share", "loss/low", "loss/high", "rounds", "remark"],
            steps,
        )?,
        Format::Json => {
            let found = json!({
                "first_bad": finding.first_bad().map(|commit| &commit.id),
                "answer": answer(finding).concat(),
                "good": finding.ends[0].id, "bad": finding.ends[1].id,
                "suspects": Vec::from_iter(finding.suspects.iter().map(|commit| &commit.id)),
                "spread": finding.is_spread, "loss": finding.share, "steps": steps.collect::<Json>(),
            });
            serde_json::to_string_pretty(&json::merge(found, json::describe(&finding.record, saved_in)))? + "\n"
        }
    })
}

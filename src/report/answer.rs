//! The sentences that open a report.

use std::collections::BTreeSet;

use super::metrics;
use super::number::{counted, quantity, rough_time};
use crate::analysis::{CONFIDENCE, Cell, Comparison, VariantPair, Verdict};
use crate::host::LEFT_IN_BOOT;
use crate::record::Record;
use crate::setting::{HOST, REBOOT};
use crate::text::first_few;
use crate::units::spell_percent;

/// More candidates than this share one sentence.
const MOST_HEADLINES: usize = 2;
const NOT_STEADY: &str = "unknown: not steady";

pub fn word(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Invalid => "invalid",
        Verdict::Worse => "worse",
        Verdict::Better => "better",
        Verdict::Same => "same",
        Verdict::Unknown => "unknown",
    }
}

/// A sentence for each host that may have been left in an experiment's boot, and so with its mitigations off.
pub fn hosts_left(record: &Record) -> Vec<String> {
    if record.ending.is_none() {
        let rebooted = record.plan.points.iter().flat_map(|point| &point.keys).filter(|keys| keys.has(REBOOT));
        let hosts: BTreeSet<&str> = rebooted.flat_map(|keys| crate::remote::hosts(keys.text(HOST))).collect();
        let warn =
            |host| format!("{host} has not been booted back as it was found: the run was killed, or is still going.");
        return hosts.into_iter().map(warn).collect();
    }
    let left = record.facts.iter().filter_map(|(name, why)| Some((name.strip_prefix(LEFT_IN_BOOT)?, why)));
    left.map(|(host, why)| format!("{host} could not be booted back, and is left in an experiment's boot. {why}."))
        .collect()
}

pub fn headlines(record: &Record) -> Vec<String> {
    [hosts_left(record), verdicts(record)].concat()
}

/// A sentence for each candidate.
fn verdicts(record: &Record) -> Vec<String> {
    let variants = &record.plan.variants;
    if variants.len() == 1 {
        let invalid = Cell::all(record).filter(|cell| !cell.recorded().variants[0].faults.is_empty()).count();
        let cells = counted(record.plan.cells(), "cell");
        return vec![match invalid {
            0 if record.plan.cells() == 1 && !record.has_nothing() => {
                Cell::all(record).map(|cell| lone(&cell)).collect()
            }
            0 => format!("Measured {cells} with one variant, so there is nothing to compare."),
            _ => format!("The measurement is invalid in {invalid} of {cells}."),
        }];
    }
    if record.points.is_empty() {
        return vec!["The sides have no cell in common, so there is nothing to compare.".into()];
    }
    let headline = |pair: &VariantPair| {
        let name = &variants[pair.candidate].name;
        let baseline = &variants[pair.baseline].name;
        match &pair.comparisons[..] {
            [] => format!("{name} and {baseline} have no cell in common."),
            [only] => one_cell(record, only, name, baseline),
            many => many_cells(many, name, baseline) + &overall(record, pair).unwrap_or_default(),
        }
    };
    let pairs = VariantPair::all(record);
    if pairs.len() > MOST_HEADLINES {
        vec![many_variants(record, &pairs)]
    } else {
        pairs.iter().map(headline).collect()
    }
}

fn lone(cell: &Cell) -> String {
    let mean = quantity(cell.summary(0, cell.primary()).mean, cell.primary().unit);
    format!("The mean {} is {mean}, with nothing to compare it to.", cell.label(cell.primary()))
}

/// One sentence for all the candidates, which names the few that differ.
fn many_variants(record: &Record, pairs: &[VariantPair]) -> String {
    let against = if record.plan.chain { "the one before" } else { &record.plan.variants[0].name };
    let part = |verdict: Verdict| {
        let has = |pair: &&VariantPair| pair.comparisons.iter().any(|own| own.verdict == verdict);
        let names = Vec::from_iter(pairs.iter().filter(has).map(|pair| &record.plan.variants[pair.candidate].name));
        let is_named = names.len() <= MOST_HEADLINES && !matches!(verdict, Verdict::Same | Verdict::Unknown);
        let whom = if is_named { first_few(&names, MOST_HEADLINES, " and ") } else { counted(names.len(), "variant") };
        let article = if verdict == Verdict::Same { "the " } else { "" };
        (!names.is_empty())
            .then(|| format!("{whom} {} {article}{}", if names.len() > 1 { "are" } else { "is" }, word(verdict)))
    };
    let parts = [Verdict::Invalid, Verdict::Worse, Verdict::Better, Verdict::Same, Verdict::Unknown]
        .into_iter()
        .filter_map(part);
    let place = if record.plan.cells() > 1 { ", in at least one cell" } else { "" };
    format!("Against {against}{place}: {}.", Vec::from_iter(parts).join("; "))
}

fn one_cell(record: &Record, comparison: &Comparison, name: &str, baseline: &str) -> String {
    let is_compared =
        |cell: &Cell| cell.has(comparison.candidate) && cell.baseline_of(comparison.candidate) == comparison.baseline;
    let Some(cell) = Cell::all(record).find(is_compared) else { return String::new() };
    let size = metrics::size(&cell, comparison);
    let margin = cell.margin(&comparison.metric);
    match comparison.verdict {
        Verdict::Invalid => format!("{name} against {baseline} is invalid. In {}", comparison.reasons[0]),
        Verdict::Same => format!("{name} is the same as {baseline}, within {}: {size}.", spell_percent(margin)),
        Verdict::Unknown if comparison.ratio.is_none() => {
            format!("{name} against {baseline} is unknown: there is no ratio.")
        }
        Verdict::Unknown if comparison.awaits_steady_state => {
            format!("{name} against {baseline} is unknown: {size} so far, but the writes are not yet steady.")
        }
        Verdict::Unknown => format!("{name} against {baseline} is unknown: {size}."),
        verdict => format!("{name} is {} than {baseline}: {size}.", word(verdict)),
    }
}

fn many_cells(comparisons: &[Comparison], name: &str, baseline: &str) -> String {
    let mut parts = Vec::new();
    for verdict in [Verdict::Invalid, Verdict::Worse, Verdict::Better, Verdict::Same, Verdict::Unknown] {
        let count = comparisons.iter().filter(|comparison| comparison.verdict == verdict).count();
        if count > 0 {
            let of = if parts.is_empty() { format!(" of {} cells", comparisons.len()) } else { String::new() };
            let article = if verdict == Verdict::Same { "the " } else { "" };
            parts.push(format!("{article}{} in {count}{of}", word(verdict)));
        }
    }
    let waiting = match comparisons.iter().filter(|comparison| comparison.awaits_steady_state).count() {
        0 => String::new(),
        count => format!(" In {}, the writes are not yet steady.", counted(count, "cell")),
    };
    format!("Against {baseline}, {name} is {}.{waiting}", parts.join(", "))
}

fn overall(record: &Record, pair: &VariantPair) -> Option<String> {
    let (gain, _) = pair.overall().filter(|_| record.plan.is_imported())?;
    Some(format!(" Geometric mean gain: {gain:.3}."))
}

/// The least and the most of `counts`, as in `5 to 10 rounds`.
fn range(counts: impl Iterator<Item = u32>, noun: &str) -> String {
    let counts: Vec<usize> = counts.map(|count| count as usize).collect();
    let least = *counts.iter().min().unwrap_or(&0);
    let most = *counts.iter().max().unwrap_or(&0);
    if least == most { counted(most, noun) } else { format!("{least} to {}", counted(most, noun)) }
}

pub fn basis(record: &Record) -> String {
    let together =
        if record.plan.family() + record.plan.gated_family() > 1 { " for all verdicts together" } else { "" };
    let terms =
        format!("{} intervals{together}, margin {}", spell_percent(CONFIDENCE), spell_percent(record.plan.margin));
    if record.plan.is_imported() {
        let runs = record.points.iter().flat_map(|point| &point.variants).map(|variant| variant.counted[0].trials);
        let basis = format!("{} a side, not interleaved; {terms}", range(runs.filter(|runs| *runs > 0), "run"));
        return if record.points.is_empty() { String::new() } else { basis };
    }
    let method = match record.points.iter().filter(|point| point.sliced).count() {
        0 => "whole trials",
        sliced if sliced == record.points.len() => "slices",
        _ => "slices or whole trials",
    };
    let rounds = range(record.points.iter().map(|point| point.rounds), "round");
    let layouts = Cell::all(record).find_map(|cell| cell.layouts()).map(|count| format!(" in {count} layouts"));
    let method = method.to_owned() + &layouts.unwrap_or_default();
    format!("{rounds} of {method}, {terms}, seed {}", record.plan.seed)
}

/// The verdict, and for `unknown` what it would take to know.
pub fn verdict(comparison: &Comparison) -> String {
    match comparison.seconds_more {
        _ if comparison.awaits_steady_state => NOT_STEADY.into(),
        Some(seconds) => format!("unknown: about {} more", rough_time(seconds.max(1.0))),
        None if comparison.verdict == Verdict::Unknown && comparison.summaries.iter().all(|own| own.n < 2) => {
            "unknown: too few rounds".into()
        }
        None => word(comparison.verdict).into(),
    }
}

pub fn brief_verdict(comparison: &Comparison) -> String {
    if comparison.awaits_steady_state {
        return NOT_STEADY.into();
    }
    comparison
        .seconds_more
        .map_or(word(comparison.verdict).into(), |seconds| format!("unknown: ~{} more", rough_time(seconds.max(1.0))))
}

/// One line on how a running point stands. It gives the width and not the ratio, which would tempt
/// people to stop on a lucky result.
pub fn progress(record: &Record, point: usize) -> String {
    let cells = || Cell::of_point(record, point);
    let intervals: Vec<_> = match record.plan.variants.len() {
        1 => cells().filter_map(|cell| cell.mean_interval(0, cell.primary())).collect(),
        _ => cells().flat_map(Cell::judged).filter_map(|comparison| comparison.interval).collect(),
    };
    let widest = intervals.iter().map(|interval| interval.half_width).reduce(f64::max).filter(|width| *width < 1.0);
    let width = widest.map(|width| format!(", interval ±{:.1}%", width * 100.0)).unwrap_or_default();
    format!("{}: {}{width}", record.plan.points[point].title(), counted(record.points[point].rounds as usize, "round"))
}

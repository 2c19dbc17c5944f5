//! The notes on what surrounded the trials: proofs, differences, noise and the kernel's log.

use std::collections::BTreeSet;

use super::number::counted;
use crate::analysis::{self, Cell, Difference, Twin};
use crate::record::{self, Message, Noise, Record};
use crate::stats;
use crate::units::Role;

/// Past this many lines of one kind, the rest are only counted, unless the report is to have all.
const MOST_LINES: usize = 8;
/// A brief report mentions noise if this share of the rounds were disturbed, and kernel messages up to this level.
const ALARMING_SHARE: f64 = 0.2;
const WARNING: u8 = 4;
/// Facts that are lists, of which only the items that differ are shown.
const LISTS: &[(&str, char)] = &[("mount options", ','), ("format", ','), ("cpu flags", ' '), ("command line", ' ')];

pub fn capped(mut lines: Vec<String>, all: bool) -> Vec<String> {
    if !all && lines.len() > MOST_LINES + 1 {
        let more = lines.split_off(MOST_LINES).len();
        lines.push(format!("and {more} more, which --all lists"));
    }
    lines
}

/// What held in every valid variant that has it. The values of one key are given together.
pub fn proofs(record: &Record) -> Vec<String> {
    let variants = record.points.iter().flat_map(|point| &point.variants).filter(|variant| variant.faults.is_empty());
    let mut groups: Vec<(&str, Vec<&str>)> = Vec::new();
    for proof in variants.flat_map(|variant| &variant.proofs) {
        let (key, value) = proof.split_once('=').map_or((proof.as_str(), None), |(key, value)| (key, Some(value)));
        let index = groups.iter().position(|(known, _)| *known == key).unwrap_or(groups.len());
        if index == groups.len() {
            groups.push((key, Vec::new()));
        }
        let values = &mut groups[index].1;
        values.extend(value.filter(|value| !values.contains(value)));
    }
    groups.sort_by_key(|(_, values)| values.is_empty());
    let spell = |(key, values): &(&str, Vec<&str>)| {
        if values.is_empty() { (*key).into() } else { format!("{key}: {}", values.join(", ")) }
    };
    (!groups.is_empty()).then(|| groups.iter().map(spell).collect::<Vec<String>>().join("; ")).into_iter().collect()
}

/// A difference's values. Where the fact is a list, each value keeps only the items that differ.
pub fn distinctive(difference: &Difference) -> Vec<Option<String>> {
    let mut values = difference.values.clone();
    if let Some((_, separator)) = LISTS.iter().find(|(fact, _)| *fact == difference.fact) {
        let lists: Vec<Vec<&str>> =
            difference.values.iter().flatten().map(|list| list.split(*separator).collect()).collect();
        let is_own = |item: &&str| !lists.iter().all(|list| list.contains(item));
        for list in values.iter_mut().flatten() {
            *list = list.split(*separator).filter(is_own).collect::<Vec<_>>().join(&separator.to_string());
        }
    }
    values
}

/// Spells each value of a difference once, with the variants that have it, unless a variant is named after it.
pub fn describe(difference: &Difference, names: &[&str]) -> String {
    let values = distinctive(difference);
    let mut seen = BTreeSet::new();
    let spell = |value: &Option<String>| {
        let owners: Vec<&str> =
            names.iter().zip(&values).filter(|(_, own)| *own == value).map(|(name, _)| *name).collect();
        match value.as_deref().filter(|value| !value.is_empty()) {
            Some(value) if matches!(owners[..], [name] if name.len() > 1 && name.ends_with(value)) => value.to_owned(),
            value => format!("{} ({})", value.unwrap_or("none"), owners.join(", ")),
        }
    };
    let spelled: Vec<String> = values.iter().filter(|value| seen.insert(*value)).map(spell).collect();
    format!("{}: {}", difference.fact, spelled.join(" → "))
}

/// The lines on the intended differences, and the lines on the others. If it `says_nothing`, a line says that
/// there are no others.
pub fn differences(record: &Record, says_nothing: bool) -> [Vec<String>; 2] {
    let names: Vec<&str> = record.plan.variants.iter().map(|variant| variant.name.as_str()).collect();
    let all = analysis::differences(record);
    // An intended change to a list is not shown, since the variant's keys say it more briefly than the list in force.
    let is_said = |difference: &Difference| {
        difference.is_obvious || difference.intended && LISTS.iter().any(|(fact, _)| *fact == difference.fact)
    };
    let lines = |intended| {
        all.iter().filter(move |own| own.intended == intended && !is_said(own)).map(|own| describe(own, &names))
    };
    let mut others: Vec<String> = lines(false).collect();
    let is_known =
        record.points.iter().any(|point| point.variants.iter().filter(|variant| variant.facts.is_some()).count() > 1);
    // Other tools record too little to say that nothing else differed.
    if says_nothing && others.is_empty() && is_known && !record.plan.is_imported() {
        others.push("nothing".into());
    }
    [lines(true).collect(), others]
}

pub fn twin(record: &Record, twin: &Twin) -> String {
    let one = &record.plan.variants[twin.variant].name;
    let other = &record.plan.variants[twin.earlier].name;
    match twin.keys.contains(&"setup") {
        true => {
            format!("{one} and {other} are identical in every fact that abperf takes; only a check can prove a setup")
        }
        false => format!("{one} and {other} are identical in force: {} made no difference", twin.keys.join(" and ")),
    }
}

/// The facts that did not stay as they were during the experiment.
pub fn changes(record: &Record) -> Vec<String> {
    let mut lines: Vec<(&String, String)> = Vec::new();
    for variant in record.points.iter().flat_map(|point| &point.variants) {
        for (name, now) in
            variant.changed.iter().filter(|(name, _)| lines.iter().all(|(known, _)| known != name)).collect::<Vec<_>>()
        {
            let then = variant.facts.as_ref().and_then(|first| record::fact(&record.facts, first, name));
            let difference = Difference {
                fact: name.clone(),
                values: vec![then.map(Into::into), now.clone()],
                intended: false,
                is_obvious: false,
            };
            lines.push((name, describe(&difference, &["at first", "later"])));
        }
    }
    lines.into_iter().map(|(_, line)| line).collect()
}

/// The mean over `rounds` of each measure of noise.
pub fn mean_noise<'a>(rounds: impl Iterator<Item = &'a (u32, Noise)> + Clone) -> Noise {
    let mean = |of: &dyn Fn(&Noise) -> Option<f64>| {
        stats::summarize(&rounds.clone().filter_map(|(_, noise)| of(noise)).collect::<Vec<_>>()).mean
    };
    Noise {
        neighbours: mean(&|noise| noise.neighbours),
        steal: mean(&|noise| noise.steal),
        pressure: std::array::from_fn(|kind| mean(&|noise| noise.pressure[kind])),
        disturbed: rounds.clone().any(|(_, noise)| noise.disturbed),
    }
}

/// Without `all`, there is a line only if many rounds were disturbed.
pub fn noise(record: &Record, all: bool) -> Vec<String> {
    let rounds = record.points.iter().flat_map(|point| &point.noise);
    let mean = mean_noise(rounds.clone());
    let mut parts = Vec::new();
    parts.extend(mean.neighbours.map(|cpus| format!("neighbours used {cpus:.2} CPUs")));
    parts.extend(mean.steal.map(|share| format!("steal {:.1}%", share * 100.0)));
    if let [Some(cpu), Some(io), Some(memory)] = mean.pressure.map(|share| share.map(|share| share * 100.0)) {
        parts.push(format!("pressure {cpu:.0}% CPU, {io:.0}% I/O, {memory:.0}% memory"));
    }
    let disturbed = rounds.clone().filter(|(_, noise)| noise.disturbed).count();
    let marked = format!("{disturbed} of {} disturbed", counted(rounds.clone().count(), "round"));
    let has_own_time = Cell::all(record).any(|cell| cell.primary().has_role(&Role::OwnTime));
    let mut lines = Vec::new();
    if has_own_time {
        lines.push(format!("{marked}; own time leaves out the waits for a CPU that other programs caused"));
    } else if disturbed > 0 && (all || disturbed as f64 >= rounds.count() as f64 * ALARMING_SHARE) {
        lines.push(format!("{marked}, and kept in the result"));
        let reason = Cell::all(record).find_map(|cell| cell.without_own_time()).filter(|_| all);
        lines.extend(reason.map(|reason| format!("own time is not used, because {reason}")));
    }
    if all && !parts.is_empty() {
        lines.push(parts.join(", "));
    }
    lines
}

/// Gives each kind of kernel message once, the gravest first. A line names its variants unless all had the message.
pub fn kernel_log(record: &Record, all: bool) -> Vec<String> {
    if all && record.facts.get("kernel log").is_some_and(|log| log != "readable") {
        return vec!["its log is not readable without root".into()];
    }
    let mut kinds: Vec<(&Message, u32, BTreeSet<usize>)> = Vec::new();
    for (index, variant) in record.points.iter().flat_map(|point| point.variants.iter().enumerate()) {
        for (message, count) in &variant.messages {
            match kinds.iter_mut().find(|(known, ..)| known.kind() == message.kind()) {
                Some((_, total, variants)) => {
                    *total += count;
                    variants.insert(index);
                }
                None => kinds.push((message, *count, [index].into())),
            }
        }
    }
    kinds.retain(|(message, ..)| all || message.level <= WARNING);
    kinds.sort_by_key(|(message, ..)| message.level);
    let line = |(message, count, variants): &(&Message, u32, BTreeSet<usize>)| {
        let names: Vec<&str> = variants.iter().map(|variant| record.plan.variants[*variant].name.as_str()).collect();
        let whose =
            if names.len() < record.plan.variants.len() { format!(" of {}", names.join(", ")) } else { String::new() };
        format!("{} ({count}× in {}{whose})", message.text, if message.in_setup { "set-up" } else { "trials" })
    };
    kinds.iter().map(line).collect()
}

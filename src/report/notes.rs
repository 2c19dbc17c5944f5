//! The notes that close a report: what went wrong, what differed, and what the verdicts do not say.

use std::collections::{BTreeSet, HashMap};

use super::number::rough_time;
use super::surroundings::capped;
use super::{steady, surroundings};
use crate::analysis::{self, Cell, Verdict};
use crate::record::{Ending, Record, Remark};
use crate::setting::REVISION;

/// A text that applies to more points than this is given with the number of points, and not with their names.
const MOST_PLACES: usize = 3;

/// Without `all`, only what could change how the answer is read is noted.
pub fn notes(record: &Record, saved_in: Option<&str>, all: bool) -> Vec<(&'static str, String)> {
    let mut notes = Vec::new();
    let mut add = |label, texts: Vec<String>| notes.extend(capped(texts, all).into_iter().map(|text| (label, text)));
    add("Invalid", placed(record, all, |point| faults(record, point)));
    let remarks = |kind| record.remarks.iter().filter(|(own, _)| *own == kind).map(|(_, text)| text.clone()).collect();
    add("Excluded", remarks(Remark::Excluded));
    add("Unreadable", remarks(Remark::Unreadable));
    add("One side", remarks(Remark::OneSide));
    add("Stopped", ending(record).into_iter().collect());
    add("Unknown", unknowns(record));
    add("Layout", layout(record).into_iter().collect());
    add("Steady", steady::notes(record));
    add("Same", unseen_stall(record).filter(|_| all).into_iter().collect());
    let [intended, others] = surroundings::differences(record, all);
    add("Proved", surroundings::proofs(record));
    // Variants are named after what sets them apart, unless that would take more than a letter or they are files.
    let needs_legend = record.plan.is_imported() || record.plan.variants.iter().any(|variant| variant.name.len() == 1);
    add("Differs", if all || needs_legend { intended } else { Vec::new() });
    add("Also differs", others);
    add("Changed", surroundings::changes(record));
    add("Noise", surroundings::noise(record, all));
    add("Kernel", surroundings::kernel_log(record, all));
    add("Note", placed(record, all, |point| left_out(record, point)));
    add("Note", placed(record, all, |point| record.points[point].notes.clone()));
    add("Note", remarks(Remark::Note));
    if !all && !record.has_nothing() {
        let how = if saved_in.is_some() { "`abperf report --all`" } else { "--all" };
        add("More", vec![format!("{how} shows the other metrics and all the details")]);
    }
    add("Saved in", saved_in.map(str::to_owned).into_iter().collect());
    notes
}

fn layout(record: &Record) -> Option<String> {
    let is_unchecked = Cell::all(record).any(|cell| cell.verdicts().any(|own| cell.may_be_layout(&own)));
    let has_revisions = record.plan.variants.iter().any(|variant| variant.keys.has(REVISION));
    let how = if has_revisions { "--layouts 10 with --build" } else { "--against REV --build COMMAND --layouts 10" };
    is_unchecked
        .then(|| format!("not checked, and linking alone can change native code by a few percent; {how} checks it"))
}

/// The reasons why a primary metric is not the answer.
pub fn objections(record: &Record, all: bool) -> Vec<String> {
    let mut of_points = vec![BTreeSet::new(); record.points.len()];
    for cell in Cell::all(record) {
        of_points[cell.index].extend(cell.verdicts().filter_map(|comparison| comparison.objection));
    }
    let of_point = |point: usize| of_points[point].iter().cloned().collect();
    let sentence = |text: String| format!("No verdict: {}.", text.trim_end_matches('.'));
    capped(placed(record, all, of_point), all).into_iter().map(sentence).collect()
}

/// Variants that turned out identical belong with the answer, since they change what it means.
pub fn twins(record: &Record, all: bool) -> Vec<String> {
    let twins =
        |point| analysis::twins(record, point).iter().flatten().map(|twin| surroundings::twin(record, twin)).collect();
    placed(record, all, twins).into_iter().map(|sentence| sentence + ".").collect()
}

fn ending(record: &Record) -> Option<String> {
    Some(match &record.ending {
        Some(Ending::Finished) => return None,
        Some(Ending::OutOfTime) => "at the time limit; `abperf resume` gives it more".into(),
        Some(Ending::Interrupted) => "when interrupted; these are the rounds that had finished".into(),
        Some(Ending::Failed(reason)) => format!("because {reason}; these are the rounds that had finished"),
        None => "or still running; these are the rounds saved so far".into(),
    })
}

fn faults(record: &Record, point: usize) -> Vec<String> {
    let variants = record.plan.variants.iter().zip(&record.points[point].variants);
    variants.flat_map(|(variant, own)| own.faults.iter().map(|fault| format!("{}: {fault}", variant.name))).collect()
}

/// The variants that a chain passes over.
fn left_out(record: &Record, point: usize) -> Vec<String> {
    let mut passed = BTreeSet::new();
    for candidate in (1..record.plan.variants.len()).filter(|_| record.plan.chain) {
        passed.extend(record.baseline_of(point, candidate) + 1..candidate);
    }
    let name = |variant: usize| &record.plan.variants[variant].name;
    passed
        .into_iter()
        .map(|variant| format!("{} is left out, so the next ratio holds its change too", name(variant)))
        .collect()
}

/// Gives each text once, after the names of the points that it is about. A text about every point names none.
fn placed(record: &Record, all: bool, texts: impl Fn(usize) -> Vec<String>) -> Vec<String> {
    let mut places: Vec<(String, Vec<String>)> = Vec::new();
    let mut known: HashMap<String, usize> = HashMap::new();
    for (index, point) in record.plan.points.iter().enumerate() {
        for text in texts(index) {
            let place = *known.entry(text.clone()).or_insert(places.len());
            if place == places.len() {
                places.push((text, Vec::new()));
            }
            places[place].1.push(point.title());
        }
    }
    let place = |(text, titles): (String, Vec<String>)| match titles.len() {
        every if every == record.points.len() => text,
        few if all || few <= MOST_PLACES => format!("{}: {text}", titles.join(", ")),
        many => format!("{} and {} others: {text}", titles[0], many - 1),
    };
    places.into_iter().map(place).collect()
}

/// Says why verdicts are `unknown`, but only where the table does not already make the reason plain.
fn unknowns(record: &Record) -> Vec<String> {
    let verdicts: Vec<_> = Cell::all(record).flat_map(Cell::verdicts).collect();
    let others = match &verdicts[..] {
        [only] if only.objection.is_some() => Vec::new(),
        [only] if only.verdict == Verdict::Unknown => return only.reasons.clone(),
        _ if record.plan.is_imported() => {
            let unknown = verdicts.iter().filter(|own| own.verdict == Verdict::Unknown && !own.lacks_time);
            let unknown = unknown.filter(|own| !own.awaits_steady_state || own.is_unlike);
            let short = verdicts.iter().find(|own| own.lacks_time);
            let reasons: BTreeSet<_> = unknown.chain(short).flat_map(|own| own.reasons.clone()).collect();
            reasons.into_iter().collect()
        }
        _ if verdicts.iter().any(|comparison| comparison.lacks_time) => {
            vec!["an interval inside the margin is not yet same if a rare stall could hide in the time measured".into()]
        }
        _ => Vec::new(),
    };
    [steady::awaited(record), others].concat()
}

fn unseen_stall(record: &Record) -> Option<String> {
    let seconds = Cell::all(record).flat_map(Cell::verdicts).filter_map(|same| same.unseen_stall).reduce(f64::min)?;
    Some(format!("a stall rarer than one in {} could have gone unseen", rough_time(seconds)))
}

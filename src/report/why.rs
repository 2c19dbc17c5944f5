//! What lies behind a `better` or a `worse`: the clues, the split of the time, and the functions.

use std::collections::BTreeSet;

use super::answer;
use super::number::quantity;
use crate::analysis::{
    Breakdown, Cell, Comparison, Function, Movement, Part, Spent, StallEffect, Stalls, Verdict, change,
};
use crate::plan::is_same_name;
use crate::record::{Record, Stack, State};
use crate::text::first_few;
use crate::units::Unit;

/// A report explains this many of its largest differences, unless it is asked for all.
pub const MOST_EXPLAINED: usize = 3;
const MOST_FUNCTIONS: usize = 3;
const MOST_OBSERVED: usize = 3;
const MOST_RESULTS: usize = 4;
const LONGEST_CALLER: usize = 60;
/// What the clear parts leave of a change is mentioned if it is this share of the change.
const LEAST_UNEXPLAINED: f64 = 0.1;
/// Stalls that account for this share of a difference are named before the counters.
const LEADING_SHARE: f64 = 0.5;
const MIXED: &str = "the run's results moved both ways, so its counters explain none; run each by itself";

/// Lines of a report, each with the label that stands before it.
pub type Notes = Vec<(&'static str, String)>;

pub fn state(state: State) -> &'static str {
    match state {
        State::Running => "running",
        State::Queued => "waiting for a CPU",
        State::Io => "waiting for I/O",
        State::Lock => "waiting for locks",
        State::Timer => "asleep on a timer",
        State::Pipe => "waiting for a pipe",
        State::Network => "waiting for the network",
        State::Poll => "polling the network or a pipe",
        State::Other => "waiting for something else",
    }
}

pub fn spent(spent: Spent) -> &'static str {
    match spent {
        Spent::In(own) => state(own),
        Spent::Overlap => "overlap of threads",
    }
}

/// A part's change, and how uncertain that is.
pub fn uncertain(part: &Part) -> String {
    format!("{} ±{}", signed(change(part.times)), amount(part.uncertainty, Unit::Seconds))
}

pub fn amount(value: f64, unit: Unit) -> String {
    if value == 0.0 { "0".into() } else { quantity(Some(value), unit) }
}

pub fn signed(seconds: f64) -> String {
    format!(
        "{}{}",
        ["-", "", "+"][usize::from(seconds >= 0.0) + usize::from(seconds > 0.0)],
        amount(seconds.abs(), Unit::Seconds)
    )
}

fn arrow(values: [f64; 2], unit: Unit) -> String {
    values.map(|value| amount(value, unit)).join(" → ")
}

pub fn counter(cell: &Cell, movement: &Movement) -> String {
    let per = cell.unit_of_work().filter(|_| !movement.is_level).map(|work| format!(" per {work}")).unwrap_or_default();
    format!("{}{per}", movement.label)
}

/// The parameters of a function in C++ can fill several lines.
fn without_parameters(name: &str) -> &str {
    let follows_name = |at: &usize| name[..*at].ends_with(|c: char| c.is_alphanumeric() || c == '>' || c == '_');
    &name[..name.match_indices('(').map(|(at, _)| at).find(follows_name).unwrap_or(name.len())]
}

/// A name that is too long loses what it has in angle brackets, and then its first parts.
fn brief(name: &str) -> String {
    if name.len() <= LONGEST_CALLER {
        return name.into();
    }
    let mut depth = 0;
    let is_outside = |c: &char| {
        depth += i32::from(*c == '<') - i32::from(*c == '>');
        depth <= 0 && *c != '>'
    };
    let plain = String::from_iter(name.chars().filter(is_outside));
    let mut parts = Vec::from_iter(plain.split("::").filter(|part| !part.is_empty()));
    while parts.len() > 1 && parts.join("::").len() > LONGEST_CALLER {
        parts.remove(0);
    }
    parts.join("::")
}

pub fn function(function: &Function) -> String {
    let name = match Stack::split(&function.frame) {
        (Stack::GENERATED, Stack::GENERATED) => "unnamed generated code".into(),
        (file, name) if file == name => format!("unnamed code in {file}"),
        (file, name) => format!("{} in {file}", without_parameters(name)),
    };
    let line = function.line.as_ref().map(|line| format!("at {line}"));
    let caller =
        function.caller.as_ref().map(|caller| format!("under {}", brief(without_parameters(Stack::split(caller).1))));
    let details = Vec::from_iter(line.into_iter().chain(caller)).join(", ");
    let name = if details.is_empty() { name } else { format!("{name} ({details})") };
    if function.state == State::Running { name } else { format!("{name}, {},", state(function.state)) }
}

/// How to get the name of a function that has none.
pub fn way_to_name(function: &Function) -> Option<String> {
    let program = function.program.as_deref().unwrap_or_default();
    Some(match Stack::split(&function.frame) {
        (file, name) if file != name || file.starts_with('[') => return None,
        (Stack::KERNEL, _) => "the kernel's need root, or kernel.kptr_restrict=0".into(),
        (Stack::GENERATED, _) if program.starts_with("java") => {
            "pass -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit -XX:+PreserveFramePointer to java".into()
        }
        (Stack::GENERATED, _) if program.starts_with("node") => "pass --perf-basic-prof to node".into(),
        (Stack::GENERATED, _) => "have the runtime write /tmp/perf-PID.map".into(),
        (file, _) => format!(
            "{file} is stripped; install its -dbgsym or -debuginfo package, set DEBUGINFOD_URLS, or build it without -s"
        ),
    })
}

pub fn title(cell: &Cell) -> String {
    let words = [cell.point().workload.as_str()].into_iter().chain(cell.words());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

/// There is no line if no part is clear.
fn split(cell: &Cell, breakdown: &Breakdown) -> Option<String> {
    let whole = change(breakdown.times);
    let mut parts =
        Vec::from_iter(breakdown.parts.iter().map(|part| format!("{} {}", spent(part.spent), uncertain(part))));
    if parts.is_empty() {
        return None;
    }
    let uncertainty = breakdown.parts.iter().fold(0.0, |sum, part| part.uncertainty.hypot(sum));
    if breakdown.unexplained().abs() > uncertainty.max(whole.abs() * LEAST_UNEXPLAINED) {
        parts.push(format!("unexplained {}", signed(breakdown.unexplained())));
    }
    if breakdown.change_in(Spent::In(State::Queued)) != 0.0 && cell.is_disturbed() {
        parts.push("other programs may have caused the waits for a CPU".into());
    }
    let lanes = breakdown.lanes.filter(|lanes| *lanes > 1.0).map(|lanes| format!(", with {lanes} at a time"));
    let lost = if breakdown.lost > 0 { format!(" ({} events were lost)", breakdown.lost) } else { String::new() };
    let per = cell.unit_of_work().unwrap_or_default();
    Some(format!("{} per {per}{}: {}{lost}", signed(whole), lanes.unwrap_or_default(), parts.join(", ")))
}

fn stalls(Stalls { mark, effect, seen_in, trials, .. }: &Stalls) -> String {
    let marks = format!("{mark}{}", if mark.ends_with("sh") || mark.ends_with('s') { "es" } else { "s" });
    let finding = match *effect {
        StallEffect::Longest(seconds) => format!("stalls of up to {} fall in", amount(seconds, Unit::Seconds)),
        StallEffect::Slowdown(f64::INFINITY) => "no work is done in".into(),
        StallEffect::Slowdown(times) => format!("work takes {} times as long in", amount(times, Unit::Plain)),
    };
    format!("{finding} {marks} ({seen_in} of {trials} trials)")
}

fn explain(cell: &Cell, comparison: &Comparison, all: bool) -> Notes {
    let most = |usual| if all { usize::MAX } else { usual };
    let clue = |movement: &Movement| format!("{} {}", counter(cell, movement), arrow(movement.means, movement.unit));
    let mut lines = vec![("Why", cell.clues(comparison).iter().map(clue).collect::<Vec<_>>())];
    if let Some(found) = cell.stalls(comparison) {
        let place = if found.share >= LEADING_SHARE { 0 } else { lines[0].1.len() };
        lines[0].1.insert(place, stalls(&found));
    }
    if lines[0].1.is_empty() && !cell.movements(comparison).is_empty() {
        let is_mixed = cell.shares_run()
            && cell.changed_results(comparison).iter().any(|(_, own)| own.verdict != comparison.verdict);
        lines[0].1.push(if is_mixed { MIXED } else { "no counter clearly accounts for it" }.into());
    }
    if let Some(breakdown) = cell.breakdown(comparison) {
        let named = |own: &Function| format!("{} {}", function(own), arrow(own.times, Unit::Seconds));
        if cell.shows_in_wall_time(comparison) {
            lines.push(("Time", split(cell, &breakdown).into_iter().collect()));
        }
        let functions = Vec::from_iter(breakdown.functions().into_iter().take(most(MOST_FUNCTIONS)));
        lines.push(("Functions", functions.iter().map(named).collect()));
        lines.push(("Names", functions.iter().find_map(way_to_name).into_iter().collect()));
    }
    let notable = cell
        .notably_observed(comparison)
        .into_iter()
        .map(|(metric, values)| format!("{} {}", metric.name, arrow(values, metric.unit)));
    lines.push(("Observed", notable.take(most(MOST_OBSERVED)).collect()));
    lines.into_iter().filter(|(_, parts)| !parts.is_empty()).map(|(label, parts)| (label, parts.join("; "))).collect()
}

/// Says which of a run's results the lines that follow are about. `name` is the candidate's.
fn whole_run(cell: &Cell, comparison: &Comparison, name: &str) -> String {
    let changed = cell.changed_results(comparison);
    let part = |verdict| {
        let names: Vec<_> =
            changed.iter().filter(|(_, own)| own.verdict == verdict).filter_map(|(own, _)| own.phase()).collect();
        (!names.is_empty()).then(|| format!("{} in {}", answer::word(verdict), first_few(&names, MOST_RESULTS, ", ")))
    };
    let parts: Vec<String> = [Verdict::Worse, Verdict::Better].into_iter().filter_map(part).collect();
    format!(
        "{}: {name} is {}. These lines cover the whole run, with all its results.",
        cell.point().title(),
        parts.join(" and ")
    )
}

/// A group of lines for each difference.
pub fn explanations(record: &Record, all: bool) -> Vec<Notes> {
    explanations_of(record, all, |_| true)
}

/// The same, for only some of the variants.
pub fn explanations_of(record: &Record, all: bool, is_wanted: impl Fn(usize) -> bool) -> Vec<Notes> {
    let each = Cell::all(record).flat_map(|cell| cell.verdicts().filter_map(move |own| cell.explained(&own)));
    // Imported results have no counters or profiles, so only their timelines can explain them.
    let is_explained = |(cell, own): &(Cell, Comparison)| !record.plan.is_imported() || cell.stalls(own).is_some();
    // The results of one run have one explanation, unless a result has stalls of its own.
    let mut runs = BTreeSet::new();
    let is_new = |(cell, own): &(Cell, Comparison)| {
        !cell.shares_run() || runs.insert((cell.index, own.candidate)) || cell.stalls(own).is_some()
    };
    let mut differing: Vec<_> =
        each.filter(|(_, own)| is_wanted(own.candidate)).filter(is_explained).filter(is_new).enumerate().collect();
    if !all && differing.len() > MOST_EXPLAINED {
        let size = |own: &Comparison| own.interval.map_or(0.0, |interval| interval.centre.abs());
        differing.sort_by(|a, b| size(&b.1.1).total_cmp(&size(&a.1.1)));
        differing.truncate(MOST_EXPLAINED);
        differing.sort_by_key(|(place, _)| *place);
    }
    let group = |(_, (cell, comparison)): &(usize, (Cell, Comparison))| {
        let mut lines = explain(cell, comparison, all);
        let name = &record.plan.variants[comparison.candidate].name;
        let is_chosen = |chosen: &String| is_same_name(chosen, &comparison.metric.name);
        let is_other_metric =
            record.plan.metric.as_ref().is_some_and(|chosen| !is_chosen(chosen) && cell.named(chosen).is_some());
        let too = if is_other_metric { format!(" in {} too", comparison.metric.name) } else { String::new() };
        if !lines.is_empty() && cell.shares_run() && cell.stalls(comparison).is_none() {
            lines.insert(0, ("Run", whole_run(cell, comparison, name)));
        } else if !lines.is_empty() && (record.plan.family() > 1 || is_other_metric) {
            lines.insert(0, ("Cell", format!("{}: {name} is {}{too}", title(cell), answer::word(comparison.verdict))));
        }
        lines
    };
    differing.iter().map(group).filter(|lines| !lines.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_long_callers_name_keeps_its_end() {
        let name = "alloc::collections::btree::search::<impl alloc::btree::node::NodeRef<Type, K, V>>::search_tree";
        assert_eq!(super::brief(name), "alloc::collections::btree::search::search_tree");
        assert_eq!(super::brief(&format!("{}::find", "long".repeat(20))), "find");
    }
}

//! Decides which of hyperfine's benchmarks are one variant. hyperfine exports each command with its parameters filled
//! in, so the command as it was typed has to be worked out.

use std::collections::{BTreeSet, HashMap};

use super::Benchmark;
use crate::import::Run;
use crate::import::table::names_an_amount;
use crate::text::numbered;

/// The search for a command gives up after this much work.
const STEPS_FOR_A_BYTE: usize = 8;

/// Returns a template for each benchmark: a run with its variant and parameters, and no values. Commands are the
/// variants, and parameters make the cells. If there is only one command, its parameters are the variants.
pub fn describe(benchmarks: &[Benchmark]) -> Vec<Run> {
    let commands = commands(benchmarks);
    let mut sides = BTreeSet::new();
    if commands.iter().all(|command| *command == commands[0]) {
        sides = varying(&Vec::from_iter(benchmarks));
        // A parameter that only --setup or --prepare uses chooses what is compared, such as a branch.
        let is_outside = |name: &&str| !commands[0].contains(&format!("{{{name}}}"));
        if sides.iter().any(is_outside) {
            sides.retain(is_outside);
        }
    }

    let mut copies = HashMap::new();
    let mut templates = Vec::new();
    for (benchmark, command) in benchmarks.iter().zip(commands) {
        let mut template = Run::new("hyperfine", None, 0);
        for (name, value) in &benchmark.parameters {
            let is_amount = names_an_amount(name) && !sides.contains(name.as_str());
            if is_amount { template.amount(name, Some(value)) } else { template.param(name, Some(value)) }
        }
        template.fact("command", Some(&command).filter(|_| !sides.is_empty()));
        let name = if sides.is_empty() { command } else { side_name(benchmark, &sides) };
        // One command may be measured against itself.
        let copy = copies.entry((name.clone(), &benchmark.parameters)).and_modify(|copy| *copy += 1).or_insert(1);
        template.variant = Some(numbered(&name, *copy));
        templates.push(template);
    }
    templates
}

fn side_name(benchmark: &Benchmark, sides: &BTreeSet<&str>) -> String {
    let own: Vec<_> = benchmark.parameters.iter().filter(|(name, _)| sides.contains(name.as_str())).collect();
    match own[..] {
        [] => benchmark.name.clone(),
        [(_, value)] if !value.is_empty() => value.clone(),
        _ => own.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" "),
    }
}

/// The names of the first benchmark's parameters whose values differ among the benchmarks.
fn varying<'a>(benchmarks: &[&'a Benchmark]) -> BTreeSet<&'a str> {
    let Some(first) = benchmarks.first() else { return BTreeSet::new() };
    let varies = |name: &&String| benchmarks.iter().any(|own| own.parameters.get(*name) != first.parameters.get(*name));
    first.parameters.keys().filter(varies).map(String::as_str).collect()
}

/// Each benchmark's command, with `{name}` where a parameter stood. hyperfine runs the commands in the same order
/// for each set of parameters, so those in the same place are tried as one command.
fn commands(benchmarks: &[Benchmark]) -> Vec<String> {
    let mut passed = HashMap::new();
    let mut places: Vec<Vec<usize>> = Vec::new();
    let mut commands: Vec<String> = benchmarks.iter().map(|benchmark| benchmark.name.clone()).collect();
    for (index, benchmark) in benchmarks.iter().enumerate().filter(|(_, own)| !own.parameters.is_empty()) {
        let place = *passed.entry(&benchmark.parameters).and_modify(|place| *place += 1).or_insert(0);
        places.resize(places.len().max(place + 1), Vec::new());
        places[place].push(index);
    }
    for indices in places {
        let members: Vec<&Benchmark> = indices.iter().map(|index| &benchmarks[*index]).collect();
        let shared = shared_command(&members);
        for index in indices {
            commands[index] = shared.clone().unwrap_or_else(|| guessed_command(&benchmarks[index]));
        }
    }
    commands
}

/// The one command that gives every member's name, if there is one. A value such as `1` may also be a part of the
/// command itself, so each place is tried as a parameter first and then as text.
fn shared_command(members: &[&Benchmark]) -> Option<String> {
    let names = varying(members);
    if names.is_empty() {
        return None;
    }
    let shortest = members.iter().map(|member| member.name.len()).min()?;
    let mut command = String::new();
    // Each choice has the length of the command before it, what it adds, and what is then left of each name.
    let mut choices = vec![(0, String::new(), Vec::from_iter(members.iter().map(|member| member.name.as_str())))];
    for _ in 0..STEPS_FOR_A_BYTE * (shortest + 100) {
        let (length, piece, rests) = choices.pop()?;
        command.truncate(length);
        command += &piece;
        if rests.iter().all(|rest| rest.is_empty()) {
            return Some(command);
        }
        if let Some(next) = rests[0].chars().next()
            && let Some(past) = rests.iter().map(|rest| rest.strip_prefix(next)).collect()
        {
            choices.push((command.len(), next.into(), past));
        }
        for name in &names {
            let values = members.iter().map(|member| member.parameters.get(*name));
            if let Some(past) = rests.iter().zip(values).map(|(rest, value)| rest.strip_prefix(value?)).collect() {
                choices.push((command.len(), format!("{{{name}}}"), past));
            }
        }
    }
    None
}

/// Guesses the typed command of a benchmark that was sorted, named by hand, or run with one value. Each parameter is
/// taken to stand at the last place where its value is a word of its own.
fn guessed_command(benchmark: &Benchmark) -> String {
    let mut command = benchmark.name.clone();
    for (name, value) in benchmark.parameters.iter().filter(|(_, value)| !value.is_empty()) {
        let stands_alone = |at: &usize| {
            let is_part = |c: char| c.is_alphanumeric() || "{}".contains(c);
            !command[..*at].ends_with(is_part) && !command[at + value.len()..].starts_with(is_part)
        };
        if let Some(at) = command.match_indices(value.as_str()).map(|(at, _)| at).filter(stands_alone).last() {
            command.replace_range(at..at + value.len(), &format!("{{{name}}}"));
        }
    }
    command
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn fill(command: &str, a: &str, b: &str) -> String {
        command.replace("{a}", a).replace("{b}", b)
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_matrix_of_two_commands_has_two_variants(
            commands in ("x", "y", "( |1|2|-j|\\{a\\} |\\{b\\} ){0,6}", "( |1|2|-j|\\{a\\} |\\{b\\} ){0,6}"),
            values in prop::collection::btree_set("[12]{1,2}", 2..4),
        ) {
            let commands = [commands.0 + &commands.2, commands.1 + &commands.3];
            let mut benchmarks = Vec::new();
            for (a, b) in values.iter().flat_map(|a| values.iter().map(move |b| (a, b))) {
                benchmarks.extend(commands.iter().map(|command| Benchmark {
                    name: fill(command, a, b),
                    parameters: [("a".into(), a.clone()), ("b".into(), b.clone())].into(),
                    runs: Vec::new(),
                }));
            }
            let templates = describe(&benchmarks);
            for (index, (template, benchmark)) in templates.iter().zip(&benchmarks).enumerate() {
                prop_assert_eq!(&template.variant, &templates[index % 2].variant);
                let filled = fill(template.variant.as_ref().unwrap(), &template.params["a"], &template.params["b"]);
                prop_assert_eq!(&filled, &benchmark.name);
            }
        }
    }
}

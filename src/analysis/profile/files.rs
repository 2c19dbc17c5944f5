//! Matches the files of two profiles, so that a function is one function in `./old` and in `./new`.

use std::collections::{BTreeMap, BTreeSet};

use crate::record::{Profile, Stack};

const LONGEST_PROCESS: usize = 15;

/// A file, or the crate or outermost namespace of some functions.
#[derive(Default)]
struct File<'a> {
    functions: BTreeSet<&'a str>,
    is_program: bool,
}

fn files<'a>(profiles: &[&'a Profile]) -> BTreeMap<&'a str, File<'a>> {
    let mut files = BTreeMap::<&str, File>::new();
    for (stack, _) in profiles.iter().flat_map(|profile| &profile.stacks) {
        for frame in stack.frames.iter().skip(1) {
            let (name, function) = Stack::split(frame);
            let file = files.entry(name).or_default();
            file.functions.extend(Some(function).filter(|_| frame != name));
            // The kernel cuts a process's name short.
            file.is_program |= name.starts_with(&stack.frames[0]);
        }
    }
    files
}

/// The crates and outermost namespaces, which two builds of one program may name differently too.
fn roots<'a>(profiles: &[&'a Profile]) -> BTreeMap<&'a str, File<'a>> {
    let mut roots = BTreeMap::<&str, File>::new();
    let functions = files(profiles).into_values().flat_map(|file| file.functions);
    for (root, rest) in functions.filter_map(|function| function.trim_start_matches('<').split_once("::")) {
        roots.entry(root).or_default().functions.insert(rest);
    }
    roots
}

/// `function` with one name for each root that matches, wherever in its name that stands.
fn with_roots(function: &str, roots: &BTreeMap<&str, String>) -> String {
    let paths = function.split_inclusive(|c: char| !c.is_alphanumeric() && !"_:".contains(c));
    let rename = |path: &str| {
        let both = path.split_once("::").and_then(|(root, rest)| Some((roots.get(root)?, rest)));
        both.map_or(path.to_owned(), |(both, rest)| format!("{both}::{rest}"))
    };
    paths.map(rename).collect()
}

fn without_version(file: &str) -> &str {
    file.split(|c: char| c.is_ascii_digit()).next().unwrap_or(file)
}

/// Pairs each file that only one side has with the most alike of those that only the other has. A pair has both names.
fn pairs<'a>([before, after]: [BTreeMap<&'a str, File>; 2]) -> BTreeMap<&'a str, String> {
    let mut likenesses = Vec::new();
    for (one, old) in before.iter().filter(|(name, _)| !after.contains_key(*name)) {
        for (other, new) in after.iter().filter(|(name, _)| !before.contains_key(*name)) {
            let shared = old.functions.intersection(&new.functions).count();
            if shared > 0 || old.is_program && new.is_program || without_version(one) == without_version(other) {
                likenesses.push((shared, *one, *other));
            }
        }
    }
    likenesses.sort_by_key(|(shared, ..)| std::cmp::Reverse(*shared));
    let mut names = BTreeMap::new();
    for (_, one, other) in likenesses {
        if !names.contains_key(one) && !names.contains_key(other) {
            names.extend([one, other].map(|name| (name, format!("{one}/{other}"))));
        }
    }
    names
}

/// The stacks of each side's rounds, with one name for the files and the programs that match.
pub fn matched(profiles: &[Vec<&Profile>; 2]) -> [Vec<Vec<(Stack, f64)>>; 2] {
    let names = pairs(profiles.each_ref().map(|side| files(side)));
    let roots = pairs(profiles.each_ref().map(|side| roots(side)));
    let rename = |frame: &String| {
        let (file, _) = Stack::split(frame);
        names.get(file).map_or(file, String::as_str).to_owned() + &with_roots(&frame[file.len()..], &roots)
    };
    // The first frame is the process's name, which the kernel may have cut short.
    let rename_process = |process: &String| {
        let is_its_file = |file: &str| file == process || process.len() == LONGEST_PROCESS && file.starts_with(process);
        names.iter().find(|(file, _)| is_its_file(file)).map_or(process, |(_, both)| both).clone()
    };
    let renamed = |(stack, seconds): &(Stack, f64)| {
        let frames = stack.frames.iter().take(1).map(rename_process).chain(stack.frames.iter().skip(1).map(rename));
        (Stack { frames: frames.collect(), ..stack.clone() }, *seconds)
    };
    profiles.each_ref().map(|side| side.iter().map(|profile| profile.stacks.iter().map(renamed).collect()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::State;

    #[test]
    fn a_function_is_one_in_crates_of_two_names() {
        let [before, after] = ["one", "other"].map(|own| {
            let frames = ["app".into(), format!("app`{own}::hash"), format!("app`<{own}::Row as core::Hash>::hash")];
            Profile { stacks: vec![(Stack::new(State::Running, frames.into()), 1.0)], ..Profile::default() }
        });
        for side in matched(&[vec![&before], vec![&after]]) {
            assert_eq!(side[0][0].0.frames, ["app", "app`one/other::hash", "app`<one/other::Row as core::Hash>::hash"]);
        }
    }

    #[test]
    fn programs_have_one_root_however_long_their_names() {
        for names in [["old", "new"], ["old-build-of-the-server", "new-build-of-the-server"]] {
            let [before, after] = names.map(|name| {
                let frames = vec![name.chars().take(LONGEST_PROCESS).collect(), format!("{name}`main")];
                Profile { stacks: vec![(Stack::new(State::Running, frames), 1.0)], ..Profile::default() }
            });
            let both = names.join("/");
            for side in matched(&[vec![&before], vec![&after]]) {
                assert_eq!(side[0][0].0.frames, [both.clone(), format!("{both}`main")]);
            }
        }
    }
}

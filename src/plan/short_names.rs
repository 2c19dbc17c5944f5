//! Names for commands and paths that drop what they all share.

use std::collections::BTreeSet;

/// A distinct name of at most `longest` characters for each of `texts`, if whole words can give that.
pub fn of(texts: &[&str], longest: usize) -> Option<Vec<String>> {
    let words: Vec<Vec<&str>> = texts.iter().map(|text| text.split_whitespace().collect()).collect();
    let programs: Vec<&str> = words.iter().map(|own| own.first().map_or("", |first| file_name(first))).collect();
    let own_words = unshared(&words);
    let is_one_path = own_words.iter().all(|own| matches!(own, [only] if only.contains('/')));
    let parts: Vec<Vec<&str>> =
        own_words.iter().map(|own| own.iter().flat_map(|word| word.split('/')).collect()).collect();
    let apart: Vec<String> = match is_one_path {
        true => unshared(&parts).iter().map(|own| own.join("/")).collect(),
        false => own_words.iter().map(|own| own.join(" ")).collect(),
    };
    // A flag or a number says little without its program.
    let needs_program = apart.iter().any(|own| !own.starts_with(char::is_alphabetic));
    let with_program = |((own, program), all): ((&String, &&str), &Vec<&str>)| {
        let has_program = all.first().is_some_and(|first| own.starts_with(first));
        if needs_program && !has_program { format!("{program} {own}").trim().to_owned() } else { own.clone() }
    };
    let named: Vec<String> = apart.iter().zip(&programs).zip(&words).map(with_program).collect();
    let is_usable = |names: &Vec<String>| {
        BTreeSet::from_iter(names).len() == names.len()
            && names
                .iter()
                .all(|name| (1..=longest).contains(&name.chars().count()) && !name.contains(char::is_control))
    };
    let only_programs = programs.iter().map(|&program| program.to_owned()).collect();
    [named, only_programs].into_iter().find(is_usable)
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Each list without the items that all start with, and those that all end with.
fn unshared<'a>(lists: &'a [Vec<&'a str>]) -> Vec<&'a [&'a str]> {
    let shortest = lists.iter().map(Vec::len).min().unwrap_or(0);
    let all_have =
        |place: &dyn Fn(&[&str]) -> usize| lists.iter().all(|own| own[place(own)] == lists[0][place(&lists[0])]);
    let start = (0..shortest).take_while(|at| all_have(&|_| *at)).count();
    let end = (0..shortest - start).take_while(|back| all_have(&|own| own.len() - 1 - back)).count();
    lists.iter().map(|own| &own[start..own.len() - end]).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_keep_what_tells_commands_apart() {
        for (texts, names) in [
            (["gzip -1 < data", "gzip -6 < data"], ["gzip -1", "gzip -6"]),
            (["sort big.txt", "sort -S 1G big.txt"], ["sort", "sort -S 1G"]),
            (["grep -c x big.txt", "rg -c x big.txt"], ["grep", "rg"]),
            (["./old", "./new"], ["old", "new"]),
            (["build/O2/bench --all", "build/O3/bench --all"], ["O2", "O3"]),
            (["python3 slow.py 100", "python3 fast.py 100"], ["slow.py", "fast.py"]),
            (["make", "taskset 1 make"], ["make", "taskset 1"]),
            (["find /usr/share -name '*.gz' -type f", "/usr/bin/fd -e gz . /usr/share"], ["find", "fd"]),
        ] {
            assert_eq!(super::of(&texts, 24).unwrap(), names);
        }
        assert_eq!(super::of(&["a  b", "a b"], 24), None);
    }
}

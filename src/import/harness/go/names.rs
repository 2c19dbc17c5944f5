//! Tells the suffix that gives GOMAXPROCS from a number that is part of a name. Go prints no suffix when GOMAXPROCS is
//! 1, so `BenchmarkMake/size-8` can be read in two ways, and the other names of the same process have to decide.

use std::collections::{BTreeSet, HashSet};

/// A larger number is taken for a size.
const MOST_PROCS: u32 = 1023;

pub struct Printed<'a> {
    pub name: &'a str,
    /// The name that `-v` printed last, which never has a suffix.
    pub announced: Option<&'a str>,
}

/// Each name without its suffix, and the suffix's number if it has one.
pub fn split<'a>(all: &[Printed<'a>]) -> Vec<(&'a str, Option<u32>)> {
    let names: HashSet<&str> = all.iter().map(|printed| printed.name).collect();
    // The name of a function has no hyphen, so its suffixes are certain.
    let certain: BTreeSet<u32> = names.iter().filter(|name| !name.contains('/')).map(|name| cut(name).1).collect();
    let is_certain = !certain.is_empty();
    let list = if is_certain { certain } else { shared_suffix(&names) };
    let split_one = |printed: &Printed<'a>| {
        let (stem, procs) = cut(printed.name);
        let is_suffix = match printed.announced {
            Some(announced) if announced == printed.name => false,
            Some(announced) if announced == stem => true,
            _ if names.contains(stem) => list.contains(&procs) || !is_certain,
            _ => list.contains(&procs) && !list.contains(&1),
        };
        if is_suffix && procs > 1 { (stem, Some(procs)) } else { (printed.name, None) }
    };
    all.iter().map(split_one).collect()
}

/// Cuts off what could be a suffix. A name that has none ran with a GOMAXPROCS of 1.
fn cut(name: &str) -> (&str, u32) {
    let parts = name.rsplit_once('-').filter(|(_, digits)| !digits.starts_with(['0', '+']));
    let parts = parts.and_then(|(stem, digits)| Some((stem, digits.parse().ok()?)));
    parts.filter(|(_, procs)| (2..=MOST_PROCS).contains(procs)).unwrap_or((name, 1))
}

/// The suffix of all the names, if they have the same one. `B/n-8` and `B/n-64` are more often two sizes than a list of
/// `-cpu`, and their runs stay apart either way.
fn shared_suffix(names: &HashSet<&str>) -> BTreeSet<u32> {
    let suffixes: BTreeSet<u32> = names.iter().map(|name| cut(name).1).collect();
    if suffixes.len() == 1 { suffixes } else { BTreeSet::new() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(names: &str) -> String {
        let all: Vec<Printed> = names.split(' ').map(|name| Printed { name, announced: None }).collect();
        Vec::from_iter(split(&all).iter().map(|(name, procs)| format!("{name}@{}", procs.unwrap_or(1)))).join(" ")
    }

    #[test]
    fn the_other_names_decide_what_is_a_suffix() {
        assert_eq!(read("A-8 B/n-8-8"), "A@8 B/n-8@8");
        assert_eq!(read("A B/n-8"), "A@1 B/n-8@1");
        assert_eq!(read("A A-2 B/n-2 B/n-2-2"), "A@1 A@2 B/n-2@1 B/n-2@2");
        assert_eq!(read("B/n-8 B/n-8-2"), "B/n-8@1 B/n-8@2");
        assert_eq!(read("B/n-8 B/m-16"), "B/n-8@1 B/m-16@1");
        assert_eq!(read("B/n-1 B/n-4096"), "B/n-1@1 B/n-4096@1");
        assert_eq!(read("B/n-8 B/n-64"), "B/n-8@1 B/n-64@1");
        assert_eq!(read("B/n-8-2 B/n-64-2"), "B/n-8@2 B/n-64@2");
    }

    #[test]
    fn an_announced_name_is_whole() {
        assert_eq!(split(&[Printed { name: "B/n-8", announced: Some("B/n-8") }]), [("B/n-8", None)]);
        assert_eq!(split(&[Printed { name: "B/n-8", announced: Some("B/n") }]), [("B/n", Some(8))]);
    }
}

//! Names for the variants and points that the user left unnamed.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;

use super::draft::DraftVariant;
use super::{Keys, Point, Value, Variant};

/// A longer name would crowd the report's columns.
const LONGEST_NAME: usize = 24;

/// Names each variant after what sets it apart, or with a letter where that is long or nothing.
pub(super) fn variants(drafts: &[DraftVariant], first: &Point) -> Result<Vec<Variant>> {
    if drafts.is_empty() {
        return Ok(vec![Variant { name: "as is".into(), keys: Keys::default() }]);
    }
    let given: BTreeSet<&str> = drafts.iter().flat_map(|draft| &draft.keys).map(|key| key.name.as_str()).collect();
    let common = first.common_keys();
    let differing: Vec<&str> = given.into_iter().filter(|name| common.get(name).is_none()).collect();
    let described: Vec<String> = first.keys.iter().map(|keys| describe(keys, &differing)).collect();
    let distinct = described.iter().collect::<BTreeSet<_>>().len() == described.len();
    let usable = distinct && described.iter().all(|name| reads_as_a_name(name));

    let mut variants: Vec<Variant> = Vec::new();
    for (index, (draft, keys)) in drafts.iter().zip(&first.keys).enumerate() {
        let name = match &draft.name {
            Some(name) if name.value.trim().is_empty() => return Err(name.refuse("the name is empty")),
            Some(name) => name.value.clone(),
            None if usable => described[index].clone(),
            None => letter(index),
        };
        if let Some(twin) = variants.iter().position(|variant| variant.name == name)
            && let Some(given) = draft.name.as_ref().or(drafts[twin].name.as_ref())
        {
            return Err(given.refuse(format!("two variants are named `{name}`")));
        }
        let own = draft.keys.iter().filter_map(|key| Some((key.name.as_str(), keys.get(&key.name)?.clone())));
        variants.push(Variant { name, keys: own.collect() });
    }
    Ok(variants)
}

fn reads_as_a_name(text: &str) -> bool {
    (1..=LONGEST_NAME).contains(&text.chars().count())
        && text.chars().all(|c| c.is_alphanumeric() || " ._-=/,%+".contains(c))
}

fn describe(keys: &Keys, names: &[&str]) -> String {
    let present = pick(keys, names.iter().copied());
    match (names, present.iter().next()) {
        ([], _) => String::new(),
        (_, None) => "default".into(),
        // A word such as `io_uring` speaks for itself; `4` or `.` does not.
        ([name], Some((_, Value::Text(text)))) if !name.contains('.') && text.starts_with(char::is_alphabetic) => {
            text.clone()
        }
        _ => {
            // The last part of `sysctl.vm.dirty_ratio` says enough.
            let short =
                |(name, value): (&str, _)| format!("{}={value}", name.rsplit(['.', '/']).next().unwrap_or(name));
            present.iter().map(short).collect::<Vec<_>>().join(" ")
        }
    }
}

fn pick<'a>(keys: &Keys, names: impl Iterator<Item = &'a str>) -> Keys {
    names.filter_map(|name| Some((name, keys.get(name)?.clone()))).collect()
}

fn letter(index: usize) -> String {
    let letter = char::from(b'a' + (index % 26) as u8);
    if index < 26 { letter.into() } else { format!("{letter}{}", index / 26 + 1) }
}

/// Labels each point with its own name, the keys that it sweeps, and any other key that sets it
/// apart from the like-named points of its workload.
pub(super) fn label(points: Vec<(Point, Vec<String>)>) -> Vec<Point> {
    let common: Vec<Keys> = points.iter().map(|(point, _)| point.common_keys()).collect();
    let mut groups: HashMap<(String, String), Vec<&Keys>> = HashMap::new();
    for ((point, _), keys) in points.iter().zip(&common) {
        groups.entry((point.workload.clone(), point.label.clone())).or_default().push(keys);
    }
    let mut seen: HashMap<String, usize> = HashMap::new();
    let label = |((mut point, swept), keys): ((Point, Vec<String>), &Keys)| {
        let group = &groups[&(point.workload.clone(), point.label.clone())];
        let apart = keys.iter().filter(|(name, value)| {
            !swept.iter().any(|swept| swept == name) && group.iter().any(|other| other.get(name) != Some(value))
        });
        let names = apart.map(|(name, _)| name).chain(swept.iter().map(String::as_str));
        for name in names {
            point.label = format!("{} {}", point.label, pick(keys, [name].into_iter())).trim().to_owned();
        }
        let copies = seen.entry(point.title()).or_default();
        *copies += 1;
        if *copies > 1 {
            point.label = format!("{} #{copies}", point.label).trim().to_owned();
        }
        point
    };
    points.into_iter().zip(&common).map(label).collect()
}

//! Names for the variants and points that the user left unnamed.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;

use super::draft::{DraftVariant, DraftWorkload};
use super::{Keys, Point, Secrets, Value, Variant, short_names};
use crate::text::{distinct, numbered};

/// A longer name would crowd the report's columns.
const LONGEST_NAME: usize = 24;

/// For each variant, its value of every key that any variant was given, if it has one value at all the points that the
/// key is for. `sources` has each point's workload.
pub(super) fn given_values(drafts: &[DraftVariant], points: &[Point], sources: &[&DraftWorkload]) -> Vec<Keys> {
    let mut values = vec![Keys::default(); drafts.len()];
    let mut seen = BTreeSet::new();
    for given in drafts.iter().flat_map(|draft| &draft.keys).filter(|given| seen.insert(given.full_name())) {
        for (variant, own) in values.iter_mut().enumerate() {
            let reached = points.iter().zip(sources).filter(|(_, workload)| given.is_for(workload));
            let mut found = reached.map(|(point, _)| point.keys[variant].named(&given.name));
            let is_given = drafts[variant].keys.iter().any(|key| key.name == given.name);
            if let Some(value) =
                found.next().flatten().filter(|first| is_given || found.all(|other| other == Some(first)))
            {
                own.insert(&given.name, value.clone());
            }
        }
    }
    values
}

/// Names each variant after what sets it apart, or with a letter where that is long or nothing.
pub(super) fn variants(
    drafts: &[DraftVariant],
    values: &[Keys],
    secrets: &Secrets,
    is_command: impl Fn(&str) -> bool,
) -> Result<Vec<Variant>> {
    if drafts.is_empty() {
        return Ok(vec![Variant { name: "as is".into(), keys: Keys::default() }]);
    }
    let given: BTreeSet<&str> = drafts.iter().flat_map(|draft| &draft.keys).map(|key| key.name.as_str()).collect();
    let differs = |name: &&str| values.iter().any(|keys| keys.named(name) != values[0].named(name));
    let differing: Vec<&str> = given.into_iter().filter(differs).collect();
    let plain: BTreeSet<String> = values.iter().map(|keys| describe(keys, &differing)).collect();
    let mut described: Vec<String> = Vec::new();
    for keys in values {
        let name = describe(&secrets.scrub_keys(keys), &differing);
        described.push(distinct(name, &described));
    }
    let mut usable = plain.len() == described.len() && described.iter().all(|name| reads_as_a_name(name));
    if let [only] = differing[..]
        && (!usable || is_command(only))
        && let Some(texts) = values.iter().map(|keys| keys.named(only)?.text()).collect::<Option<Vec<&str>>>()
        && values.iter().all(|keys| secrets.scrub_keys(keys).named(only) == keys.named(only))
        && let Some(short) = short_names::of(&texts, LONGEST_NAME)
    {
        (described, usable) = (short, true);
    }

    let mut variants: Vec<Variant> = Vec::new();
    for (index, (draft, keys)) in drafts.iter().zip(values).enumerate() {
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
        let own = draft.keys.iter().filter_map(|key| Some((key.name.as_str(), keys.named(&key.name)?.clone())));
        variants.push(Variant { name, keys: own.collect() });
    }
    Ok(variants)
}

fn reads_as_a_name(text: &str) -> bool {
    // A name's length is counted without the stars of a hidden credential and the number that tells such names apart.
    let text = text.rsplit_once(" #").filter(|_| Secrets::has_hidden(text)).map_or(text, |(name, _)| name);
    let is_hidden = |c: char| c == '*' && Secrets::has_hidden(text);
    let longest = if Secrets::has_hidden(text) { LONGEST_NAME * 2 } else { LONGEST_NAME };
    (1..=longest).contains(&text.chars().count())
        && text.chars().all(|c| c.is_alphanumeric() || " ._-=/,%+".contains(c) || is_hidden(c))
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
    names.filter_map(|name| Some((name, keys.named(name)?.clone()))).collect()
}

fn letter(index: usize) -> String {
    let letter = char::from(b'a' + (index % 26) as u8);
    if index < 26 { letter.into() } else { format!("{letter}{}", index / 26 + 1) }
}

/// Labels each point with its own name, the keys that it sweeps, and any other key that sets it
/// apart from the like-named points of its workload.
pub(super) fn label(points: &mut [Point], swept: &[Vec<String>], secrets: &Secrets) {
    let common: Vec<Keys> = points.iter().map(Point::common_keys).collect();
    let group = |point: &Point| (point.workload.clone(), point.label.clone());
    let mut groups: HashMap<_, (&Keys, BTreeSet<&str>)> = HashMap::new();
    for (point, keys) in points.iter().zip(&common) {
        let (first, apart) = groups.entry(group(point)).or_insert((keys, BTreeSet::new()));
        let names = keys.iter().chain(first.iter()).map(|(name, _)| name);
        apart.extend(names.filter(|name| keys.named(name) != first.named(name)));
    }
    let mut seen: HashMap<String, usize> = HashMap::new();
    for ((point, swept), keys) in points.iter_mut().zip(swept).zip(&common) {
        let apart = groups[&group(point)].1.iter().copied().filter(|name| swept.iter().all(|swept| swept != name));
        for name in apart.chain(swept.iter().map(String::as_str)) {
            let shown = secrets.scrub_keys(&pick(keys, [name].into_iter()));
            point.label = format!("{} {shown}", point.label).trim().to_owned();
        }
        let copies = seen.entry(point.title()).or_default();
        *copies += 1;
        if *copies > 1 {
            point.label = numbered(&point.label, *copies).trim().to_owned();
        }
    }
}

//! The changes that lead from one variant to the other, and the variants that have only some of them.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use crate::plan::{Catalogue, Keys, Plan, Point, Secrets, Value, Variant, short_names};
use crate::text::{distinct, items};
use crate::worker;

/// Some of the changes, by their places among all. A mixture has those, and is otherwise the first variant.
pub type Mixture = BTreeSet<usize>;

/// A key that differs, or one item of a key that is a list.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Change {
    key: String,
    /// The item's name, without its value.
    item: Option<String>,
}

pub struct Sides<'a> {
    pub base: &'a Plan,
    changes: Vec<Change>,
    catalogue: Catalogue,
    secrets: Secrets,
}

fn item_name(item: &str) -> &str {
    item.split('=').next().unwrap_or(item)
}

fn items_of<'a>(keys: &'a Keys, key: &str, separator: char) -> Vec<&'a str> {
    items(keys.named(key).and_then(Value::text).unwrap_or_default(), separator).collect()
}

/// A boot flag such as `hugepagesz` may be given several times.
fn items_named<'a>(keys: &'a Keys, key: &str, separator: char, name: &str) -> Vec<&'a str> {
    items_of(keys, key, separator).into_iter().filter(|item| item_name(item) == name).collect()
}

fn key_names(point: &Point) -> BTreeSet<&str> {
    point.keys.iter().flat_map(Keys::iter).map(|(name, _)| name).collect()
}

impl<'a> Sides<'a> {
    /// Shortens the variants' names, since mixtures are named after them. Two files give what sets their paths apart, and a
    /// name that only lists keys gives way to the letter of its flag.
    pub fn shorten_names(base: &mut Plan) {
        let catalogue = worker::catalogue();
        let file = |variant: &Variant| {
            let (key, path) = variant.name.split_once('=')?;
            let is_own = variant.keys.named(key).and_then(Value::text) == Some(path);
            (is_own && catalogue.meaning(&base.points[0].workload, key).is_source).then(|| path.to_owned())
        };
        let files: Option<Vec<String>> = base.variants.iter().map(file).collect();
        let short = files.and_then(|own| short_names::of(&Vec::from_iter(own.iter().map(String::as_str)), usize::MAX));
        base.variants.iter_mut().zip(short.into_iter().flatten()).for_each(|(variant, name)| variant.name = name);
        let names = Vec::from_iter(base.variants.iter().map(|variant| variant.name.clone()));
        for ((variant, letter), keys) in base.variants.iter_mut().zip(["a", "b"]).zip(&base.points[0].keys) {
            let is_key = |word: &str| {
                word.split_once('=').is_some_and(|(short, _)| keys.iter().any(|(name, _)| name.ends_with(short)))
            };
            if variant.name.contains(' ')
                && variant.name.split(' ').all(is_key)
                && names.iter().all(|own| own != letter)
            {
                variant.name = letter.into();
            }
        }
    }

    pub fn of(base: &'a Plan) -> Result<Self> {
        ensure!(base.variants.len() == 2, "isolate takes two variants, the good one first; give them with -a and -b");
        let catalogue = worker::catalogue();
        let mut changes = BTreeSet::new();
        for point in &base.points {
            let [good, bad] = [&point.keys[0], &point.keys[1]];
            for key in key_names(point).into_iter().filter(|key| good.named(key) != bad.named(key)) {
                let meaning = catalogue.meaning(&point.workload, key);
                if let Some(separator) = meaning.separator {
                    let names = [good, bad].into_iter().flat_map(|keys| items_of(keys, key, separator)).map(item_name);
                    let differs =
                        |name: &&str| items_named(good, key, separator, name) != items_named(bad, key, separator, name);
                    changes
                        .extend(names.filter(differs).map(|name| Change { key: key.into(), item: Some(name.into()) }));
                } else if !meaning.is_source {
                    changes.insert(Change { key: key.into(), item: None });
                }
            }
        }
        ensure!(!changes.is_empty(), "the two variants differ in no key, so there is nothing to isolate");
        Ok(Self { base, changes: changes.into_iter().collect(), catalogue, secrets: Secrets::of(base) })
    }

    pub fn all(&self) -> Mixture {
        (0..self.changes.len()).collect()
    }

    /// The change's value on each side, without credentials. A side that leaves it alone has none.
    pub fn values(&self, change: usize) -> [Option<String>; 2] {
        let Change { key, item } = &self.changes[change];
        let point = self.base.points.iter().find(|point| point.keys[0].named(key) != point.keys[1].named(key));
        [0, 1].map(|side| {
            let point = point?;
            let value = match item.as_ref().zip(self.catalogue.meaning(&point.workload, key).separator) {
                Some((name, separator)) => {
                    Some(items_named(&point.keys[side], key, separator, name).join(&separator.to_string()))
                        .filter(|own| !own.is_empty())?
                }
                None => point.keys[side].named(key)?.to_string(),
            };
            Some(self.secrets.scrub_value(key, &value))
        })
    }

    /// The key's name, or for an item also the item, as in `mount=sync`.
    pub fn name(&self, change: usize) -> String {
        let Change { key, item } = &self.changes[change];
        let [good, bad] = self.values(change);
        item.as_ref().and(bad.or(good)).map_or(key.clone(), |item| format!("{key}={item}"))
    }

    fn keys(&self, point: &Point, mixture: &Mixture) -> Keys {
        let [good, bad] = [&point.keys[0], &point.keys[1]];
        if mixture.is_empty() || mixture.len() == self.changes.len() {
            return if mixture.is_empty() { good.clone() } else { bad.clone() };
        }
        let is_changed = |key: &str, item: Option<&str>| {
            let change = Change { key: key.into(), item: item.map(Into::into) };
            self.changes.binary_search(&change).is_ok_and(|place| mixture.contains(&place))
        };
        let value = |key: &str| {
            let meaning = self.catalogue.meaning(&point.workload, key);
            if meaning.is_source {
                return good.named(key).or(bad.named(key)).cloned();
            }
            let Some(separator) = meaning.separator else {
                return if is_changed(key, None) { bad } else { good }.named(key).cloned();
            };
            let part = |keys, is_bad| {
                items_of(keys, key, separator)
                    .into_iter()
                    .filter(move |item| is_changed(key, Some(item_name(item))) == is_bad)
            };
            let mixed = Vec::from_iter(part(good, false).chain(part(bad, true)));
            (!mixed.is_empty()).then(|| Value::Text(mixed.join(&separator.to_string())))
        };
        key_names(point).into_iter().filter_map(|key| Some((key, value(key)?))).collect()
    }

    /// The plan with a variant for each mixture and its name.
    pub fn plan(&self, mixtures: &[(String, Mixture)]) -> Plan {
        let point = |point: &Point| Point {
            keys: mixtures.iter().map(|(_, own)| self.keys(point, own)).collect(),
            ..point.clone()
        };
        let points = Vec::from_iter(self.base.points.iter().map(point));
        let is_given = |key: &str| {
            self.changes.iter().any(|change| change.key == key)
                || self.base.variants.iter().any(|own| own.keys.named(key).is_some())
        };
        let mut names = Vec::new();
        mixtures.iter().for_each(|(name, _)| names.push(distinct(name.clone(), &names)));
        let variant = |(place, name): (usize, String)| {
            let keys = points.iter().flat_map(|point| point.keys[place].iter()).filter(|(key, _)| is_given(key));
            Variant { name, keys: keys.map(|(key, value)| (key, value.clone())).collect() }
        };
        Plan { variants: names.into_iter().enumerate().map(variant).collect(), points, ..self.base.clone() }
    }

    /// The first of a plan's variants whose keys do not go together, and why.
    pub fn conflict(&self, plan: &Plan) -> Option<(usize, String)> {
        plan.points.iter().find_map(|point| {
            let entry = self.catalogue.workload(&point.workload)?;
            let conflict = |(variant, keys)| self.catalogue.check(entry, keys).err().map(|own| (variant, own.problem));
            point.keys.iter().enumerate().find_map(conflict)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_that_lists_keys_is_shortened() {
        for (flags, names) in [
            ("-a env.A=1 -a env.B=1 -b env.A=2 -b env.B=2", ["a", "b"]),
            ("-a name=old -b env.A=2 -b env.B=2", ["old", "b"]),
            ("-a name=b -b env.A=2 -b env.B=2", ["b", "A=2 B=2"]),
            ("-a name=x=1,y=2 -b name=x=2,y=2 -b env.A=2", ["x=1,y=2", "x=2,y=2"]),
        ] {
            let mut base = crate::plan::tests::plan("fileio", flags);
            Sides::shorten_names(&mut base);
            assert_eq!([&base.variants[0].name, &base.variants[1].name], names);
        }
    }

    #[test]
    fn a_mixture_has_single_items_of_a_list_and_lacks_what_its_side_lacks() {
        let flags =
            "--set fs=ext4 -a mount=noatime,commit=5,discard -a env.OLD=1 -b mount=sync,commit=1,discard -b threads=2";
        let base = crate::plan::tests::plan("fileio", flags);
        let sides = Sides::of(&base).unwrap();
        let names = Vec::from_iter(sides.all().into_iter().map(|change| sides.name(change)));
        assert_eq!(names, ["env.OLD", "mount=commit=1", "mount=noatime", "mount=sync", "threads"]);
        let plan = sides.plan(&[("one".into(), [0, 1].into()), ("other".into(), [2, 3, 4].into())]);
        assert_eq!(plan.variants[0].keys.to_string(), "mount=noatime,discard,commit=1 threads=1");
        assert_eq!(plan.variants[1].keys.to_string(), "env.OLD=1 mount=commit=5,discard,sync threads=2");
    }
}

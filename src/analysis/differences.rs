//! What set the variants apart, whether it was meant to or not.

use std::collections::{BTreeSet, HashSet};

use crate::plan::{Catalogue, Evidence, KeyMeaning, Keys, Program, Secrets, is_named};
use crate::record::{self, Record};
use crate::{facts, worker};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Difference {
    pub fact: String,
    /// The fact's value for each variant, which is absent where the variant has no such fact.
    pub values: Vec<Option<String>>,
    pub intended: bool,
    /// Whether the difference says only that another command runs other things.
    pub is_obvious: bool,
}

/// One point's keys and facts.
struct PointFacts<'a> {
    record: &'a Record,
    point: usize,
    catalogue: Catalogue,
}

impl<'a> PointFacts<'a> {
    fn new(record: &'a Record, point: usize) -> Self {
        Self { record, point, catalogue: worker::catalogue() }
    }

    fn workload(&self) -> &'a str {
        &self.record.plan.points[self.point].workload
    }

    fn meaning(&self, key: &str) -> &'static KeyMeaning {
        self.catalogue.meaning(self.workload(), key)
    }

    /// Whether a fact is one that one program may have and another lack.
    fn is_of_program(&self, fact: &str) -> bool {
        let mut keys = self.catalogue.declarations(self.workload());
        facts::OF_PROGRAM.iter().any(|pattern| is_named(fact, pattern))
            || keys.any(|key| key.meaning.program == Program::Described && key.matches(fact))
    }

    fn keys(&self, variant: usize) -> &'a Keys {
        &self.record.plan.points[self.point].keys[variant]
    }

    fn fact(&self, variant: usize, name: &str) -> Option<&'a str> {
        record::fact(&self.record.facts, self.record.points[self.point].variants[variant].facts.as_ref()?, name)
    }

    /// The variants whose facts were taken.
    fn with_facts(&self) -> Vec<usize> {
        let variants = &self.record.points[self.point].variants;
        (0..variants.len()).filter(|variant| variants[*variant].facts.is_some()).collect()
    }

    /// The facts that could differ, without those that changed from round to round.
    fn steady_facts(&self) -> BTreeSet<&'a str> {
        let variants = &self.record.points[self.point].variants;
        let names = variants.iter().flat_map(|variant| variant.facts.iter().flatten()).map(|(name, _)| name.as_str());
        names.filter(|name| variants.iter().all(|variant| !variant.changed.contains_key(*name))).collect()
    }

    /// The keys in which `variants` differ. A key whose value is a hidden credential is taken to differ.
    fn differing_keys(&self, variants: &[usize]) -> BTreeSet<&'a str> {
        let given = variants.iter().flat_map(|variant| self.record.plan.variants[*variant].keys.iter());
        let differs = |name: &str| {
            variants.iter().any(|variant| self.keys(*variant).named(name) != self.keys(variants[0]).named(name))
        };
        given
            .filter(|(name, value)| differs(name) || Secrets::has_hidden(&value.to_string()))
            .map(|(name, _)| name)
            .collect()
    }

    /// Whether two variants differ in a fact, other than because one lacks what the fact is about.
    fn differ(&self, one: usize, other: usize, name: &str) -> bool {
        let both = |name: &str| [one, other].map(|variant| self.fact(variant, name));
        facts::are_comparable(name, both) && self.fact(one, name) != self.fact(other, name)
    }

    fn difference(&self, fact: &str, values: Vec<Option<String>>, intended: bool) -> Difference {
        let is_obvious = intended && values.contains(&None) && self.is_of_program(fact);
        Difference { fact: fact.into(), values, intended, is_obvious }
    }

    /// Whether a difference in `key` is meant to give `fact` these values.
    fn explains(&self, key: &str, fact: &str, values: &[Option<String>]) -> bool {
        let meaning = self.meaning(key);
        let changes_program = match meaning.program {
            Program::Chosen => values.contains(&None),
            Program::Rebuilt => true,
            Program::Kept | Program::Described => false,
        };
        changes_program && self.is_of_program(fact) || meaning.is_meant_to_move(key, fact)
    }

    fn differences(&self) -> Vec<Difference> {
        let all: Vec<usize> = (0..self.record.plan.variants.len()).collect();
        let (keys, with_facts) = (self.differing_keys(&all), self.with_facts());
        let asked = |name: &&str| {
            // A variant that leaves a setting alone has whatever is in force.
            let value = |variant: &usize| {
                let given = self.keys(*variant).named(name).map(ToString::to_string);
                given.or(self.fact(*variant, name).map(str::to_owned))
            };
            self.difference(name, all.iter().map(value).collect(), !self.meaning(name).confounds)
        };
        let asked: Vec<Difference> = keys.iter().map(asked).collect();

        let mut found = Vec::new();
        for name in self.steady_facts().into_iter().filter(|name| !keys.contains(name)) {
            let varies = with_facts.iter().any(|variant| self.fact(*variant, name) != self.fact(with_facts[0], name));
            if varies && with_facts.iter().any(|one| with_facts.iter().any(|other| self.differ(*one, *other, name))) {
                let values: Vec<_> = all.iter().map(|variant| self.fact(*variant, name).map(str::to_owned)).collect();
                let is_alias = asked.iter().any(|key| key.values == values && self.meaning(&key.fact).has_aliases);
                let intended = is_alias || keys.iter().any(|key| self.explains(key, name, &values));
                found.push(self.difference(name, values, intended));
            }
        }
        [asked, found].concat()
    }

    fn text(&self, variant: usize, key: &str) -> &'a str {
        self.keys(variant).named(key).and_then(|value| value.text()).unwrap_or_default()
    }

    /// The command in `key`, with each program and input file in it replaced by its content.
    fn command(&self, variant: usize, key: &str) -> Vec<&'a str> {
        let content = |word| facts::named_by(word).iter().find_map(|name| self.fact(variant, name)).unwrap_or(word);
        self.text(variant, key).split_whitespace().map(content).collect()
    }

    /// Whether the facts would show it if `key` had set two variants apart.
    fn is_visible(&self, one: usize, other: usize, key: &str) -> bool {
        let is_shown = |name: &str| {
            [one, other].iter().all(|own| self.fact(*own, name).is_some_and(|value| !Secrets::has_hidden(value)))
        };
        match self.meaning(key).evidence {
            Evidence::OwnFact => is_shown(key),
            Evidence::Fact(name) => is_shown(name),
            Evidence::Contents => {
                self.command(one, key) == self.command(other, key) && !Secrets::has_hidden(self.text(one, key))
            }
            Evidence::AnyFact => {
                let mut given = [one, other].into_iter().flat_map(|variant| self.keys(variant).iter());
                !given.any(|(name, _)| self.meaning(name).evidence == Evidence::Check)
            }
            Evidence::Check | Evidence::Needless => true,
            Evidence::Nothing => false,
        }
    }

    /// The keys in which two variants were asked to differ, if nothing differs in force.
    fn identical(&self, one: usize, other: usize, steady: &BTreeSet<&'a str>) -> Option<Vec<&'a str>> {
        let keys = self.differing_keys(&[one, other]);
        let evidence = || keys.iter().map(|key| self.meaning(key).evidence);
        let changes_something = evidence().any(|evidence| !matches!(evidence, Evidence::Check | Evidence::Needless));
        if !changes_something || !keys.iter().all(|key| self.is_visible(one, other, key)) {
            return None;
        }
        let has_other_command = evidence().any(|evidence| evidence == Evidence::Contents);
        let is_renamed = |name: &str| has_other_command && facts::is_named_by_command(name);
        let contents = |variant| -> BTreeSet<&str> {
            steady.iter().filter(|name| is_renamed(name)).filter_map(|name| self.fact(variant, name)).collect()
        };
        let is_alike = steady.iter().all(|name| is_renamed(name) || self.fact(one, name) == self.fact(other, name));
        (is_alike && contents(one) == contents(other)).then(|| keys.into_iter().collect())
    }
}

/// The intended differences, and then the others.
pub fn differences(record: &Record) -> Vec<Difference> {
    let mut seen = HashSet::new();
    let each = (0..record.points.len()).flat_map(|point| PointFacts::new(record, point).differences());
    let mut differences: Vec<Difference> = each.filter(|difference| seen.insert(difference.clone())).collect();
    differences.sort_by_key(|difference| !difference.intended);
    differences
}

/// A variant that was asked to differ from an earlier one, and did not.
pub struct Twin<'a> {
    pub variant: usize,
    pub earlier: usize,
    /// The keys that were to set them apart.
    pub keys: Vec<&'a str>,
}

/// For each variant of a point, the first earlier one that it is identical to.
pub fn twins(record: &Record, point: usize) -> Vec<Option<Twin<'_>>> {
    let mut twins: Vec<_> = record.plan.variants.iter().map(|_| None).collect();
    if record.plan.is_imported() {
        return twins;
    }
    let seen = PointFacts::new(record, point);
    let (with_facts, steady) = (seen.with_facts(), seen.steady_facts());
    for (place, &variant) in with_facts.iter().enumerate() {
        let twin = |&earlier: &usize| Some(Twin { variant, earlier, keys: seen.identical(earlier, variant, &steady)? });
        twins[variant] = with_facts[..place].iter().find_map(twin);
    }
    twins
}

//! Checks a draft against the catalogue and expands its sweeps into a plan.

use std::path::Path;

use anyhow::{Result, anyhow, ensure};

use super::draft::{DraftWorkload, Given};
use super::suggest::suggest;
use super::{
    Catalogue, Content, DEFAULT_MARGIN, Declaration, Design, Draft, Entry, Keys, Kind, Plan, Point, Secrets, Value,
    names,
};

pub const MOST_VARIANTS: usize = 100;
const MOST_CELLS: usize = 2_000;
/// The most cells times variants in a plan. The first rounds of so many already take hours.
const MOST_TRIALS: usize = 20_000;

impl Draft {
    pub fn resolve(&self, catalogue: &Catalogue) -> Result<Plan> {
        let count = self.variants.len();
        ensure!(count <= MOST_VARIANTS, "{count} variants are more than the limit of {MOST_VARIANTS}");
        let entries = self.workloads.iter().map(|workload| entry(workload, catalogue)).collect::<Result<Vec<_>>>()?;
        let resolver = Resolver { draft: self, catalogue, entries: &entries };
        self.set.iter().try_for_each(|given| resolver.check_shared(given))?;
        self.sweep.iter().try_for_each(|given| resolver.check_shared(given))?;

        let mut points = Vec::new();
        let mut sources = Vec::new();
        let mut swept_names = Vec::new();
        let mut cells = 0;
        for (workload, entry) in self.workloads.iter().zip(&entries) {
            let sweep = combinations(&resolver.sweep(workload, *entry)?, MOST_CELLS, "cells")?;
            check_size(cells + sweep.len(), count)?;
            for swept in sweep {
                let point = resolver.point(workload, *entry, &swept)?;
                cells += point.phases.len();
                check_size(cells, count)?;
                points.push(point);
                sources.push(workload);
                swept_names.push(swept.into_iter().map(|given| given.name).collect());
            }
        }
        let given = names::given_values(&self.variants, &points, &sources);
        let secrets = Secrets::of_points(&points);
        names::label(&mut points, &swept_names, &secrets);
        let is_command = |name: &str| catalogue.meaning(entries[0].name(), name).content == Content::Command;
        let mut plan = Plan {
            variants: names::variants(&self.variants, &given, &secrets, is_command)?,
            points,
            margin: self.margin.unwrap_or(DEFAULT_MARGIN),
            metric: self.metric.clone(),
            gates: self.gates.clone(),
            destroy: self.destroy.clone(),
            time: self.time,
            rounds: self.rounds,
            seed: self.seed.unwrap_or_else(|| rand::random::<u32>().into()),
            chain: false,
            origin: None,
            design: Design::Interleaved,
        };
        // With `--revisions` the variants are not known yet, so the gates are checked once they are.
        if !self.has_revisions {
            plan.check_gates()?;
        }
        Ok(plan)
    }
}

fn check_size(cells: usize, variants: usize) -> Result<()> {
    ensure!(cells <= MOST_CELLS, "the plan has more than the limit of {MOST_CELLS} cells");
    ensure!(
        cells * variants <= MOST_TRIALS,
        "{cells} cells times {variants} variants are more than the limit of {MOST_TRIALS}; split the experiment"
    );
    Ok(())
}

fn entry(workload: &DraftWorkload, catalogue: &Catalogue) -> Result<&'static dyn Entry> {
    let name = &workload.kind.value;
    let unknown = || format!("unknown workload `{name}`{}", suggest(name, &catalogue.names()));
    catalogue.workload(name).ok_or_else(|| workload.kind.refuse(unknown()))
}

/// Every way to take one value from each list, the last list changing fastest.
pub(super) fn combinations(lists: &[Given<Vec<String>>], most: usize, of: &str) -> Result<Vec<Vec<Given>>> {
    let mut combinations = vec![Vec::new()];
    for list in lists {
        if list.value.is_empty() {
            return Err(list.refuse("the list is empty"));
        }
        if combinations.len() * list.value.len() > most {
            return Err(anyhow!("`{}` takes the plan past the limit of {most} {of}", list.name));
        }
        let extend =
            |before: &Vec<Given>, value: &String| before.iter().cloned().chain([list.with(value.clone())]).collect();
        combinations =
            combinations.iter().flat_map(|before| list.value.iter().map(|value| extend(before, value))).collect();
    }
    Ok(combinations)
}

struct Resolver<'a> {
    draft: &'a Draft,
    catalogue: &'a Catalogue,
    entries: &'a [&'static dyn Entry],
}

impl Resolver<'_> {
    /// Checks a key that is given for all workloads. The key goes to those that take it, and is refused if it would do
    /// nothing.
    fn check_shared<T>(&self, given: &Given<T>) -> Result<()> {
        if !self.entries.iter().any(|entry| self.takes(*entry, given)) {
            return Err(self.unknown(self.entries, given));
        }
        self.check_not_overridden(given)
    }

    fn check_not_overridden<T>(&self, given: &Given<T>) -> Result<()> {
        let variants = &self.draft.variants;
        let overrides = |own: &Given| own.name == given.name && (own.scope.is_none() || own.scope == given.scope);
        if !variants.is_empty() && variants.iter().all(|variant| variant.keys.iter().any(overrides)) {
            return Err(given.refuse(format!("every variant has its own `{}`, so this would do nothing", given.name)));
        }
        Ok(())
    }

    fn takes<T>(&self, entry: &dyn Entry, given: &Given<T>) -> bool {
        self.catalogue.key(entry, &given.name).is_some()
    }

    fn key<T>(&self, entry: &'static dyn Entry, given: &Given<T>) -> Result<&'static Declaration> {
        self.catalogue.key(entry, &given.name).ok_or_else(|| self.unknown(&[entry], given))
    }

    fn unknown<T>(&self, entries: &[&'static dyn Entry], given: &Given<T>) -> anyhow::Error {
        let name = &given.name;
        if Draft::OPTIONS.contains(&name.as_str()) {
            return given
                .refuse(format!("`{name}` is for the whole experiment: use --{name}, or put it first in the file"));
        }
        let mut valid: Vec<&str> =
            entries.iter().flat_map(|entry| self.catalogue.keys(*entry)).map(|key| key.name).collect();
        valid.sort_unstable();
        valid.dedup();
        let problem = match self.catalogue.workloads.iter().find(|other| self.takes(**other, given)) {
            Some(other) => format!("`{name}` is a key of {}, which {} does not take", other.name(), entries[0].name()),
            None => format!("unknown key `{name}`"),
        };
        given.refuse(problem + &suggest(name, &valid))
    }

    fn sweep(&self, workload: &DraftWorkload, entry: &'static dyn Entry) -> Result<Vec<Given<Vec<String>>>> {
        let own = |name: &String| {
            workload.sweep.iter().any(|given| given.name == *name)
                || workload.keys.iter().any(|given| given.name == *name)
        };
        let shared = self.draft.sweep.iter().filter(|given| self.takes(entry, given) && !own(&given.name));
        let sweep: Vec<_> = workload.sweep.iter().chain(shared).cloned().collect();
        for swept in &sweep {
            let variants =
                self.draft.variants.iter().flat_map(|variant| &variant.keys).filter(|given| given.is_for(workload));
            if let Some(fixed) = workload.keys.iter().chain(variants).find(|given| given.name == swept.name) {
                return Err(
                    swept.refuse(format!("`{}` is swept here and fixed at {}; keep one", swept.name, fixed.place))
                );
            }
        }
        Ok(sweep)
    }

    fn point(&self, workload: &DraftWorkload, entry: &'static dyn Entry, swept: &[Given]) -> Result<Point> {
        let shared = self.draft.set.iter().filter(|given| self.takes(entry, given));
        let common: Vec<&Given> = shared.chain(&workload.keys).chain(swept).collect();
        workload.keys.iter().try_for_each(|given| self.check_not_overridden(given))?;
        let mut keys = Vec::new();
        for variant in &self.draft.variants {
            let own = variant.keys.iter().filter(|given| given.is_for(workload));
            for given in own.clone() {
                if !self.key(entry, given).map_err(|error| self.advise(error, given))?.varies {
                    return Err(
                        given.refuse(format!("`{}` must be the same for all variants; set it once", given.name))
                    );
                }
            }
            keys.push(self.keys(workload, entry, common.iter().copied().chain(own).collect())?);
        }
        if keys.is_empty() {
            keys.push(self.keys(workload, entry, common)?);
        }
        Ok(Point {
            workload: entry.name().to_owned(),
            label: workload.name.clone().unwrap_or_default(),
            phases: entry.phases(&keys)?,
            keys,
        })
    }

    /// Adds a hint to an error if another workload of the experiment would accept the refused flag.
    fn advise(&self, error: anyhow::Error, given: &Given) -> anyhow::Error {
        let accepts =
            |entry: &&&dyn Entry| self.catalogue.key(**entry, &given.name).is_some_and(|key| value(key, given).is_ok());
        match self.entries.iter().find(accepts).filter(|_| given.scope.is_none() && given.place.starts_with('-')) {
            Some(other) => anyhow!("{error}; to give it to one workload, write {}.{}", other.name(), given.name),
            None => error,
        }
    }

    /// The defaults, overlaid with each of `layers` in turn.
    fn keys(&self, workload: &DraftWorkload, entry: &'static dyn Entry, layers: Vec<&Given>) -> Result<Keys> {
        let mut keys = Keys::default();
        for key in self.catalogue.keys(entry) {
            if let Some(default) = key.default {
                keys.insert(key.name, key.kind.parse(default)?);
            }
        }
        for given in &layers {
            let key = self.key(entry, given)?;
            let beside = self.draft.home.join(&given.value);
            let is_beside = matches!(key.kind, Kind::File) && !Path::new(&given.value).exists() && beside.exists();
            keys.insert(
                &given.name,
                if is_beside {
                    Value::Path(beside.display().to_string())
                } else {
                    value(key, given).map_err(|error| self.advise(error, given))?
                },
            );
        }
        entry.complete(&mut keys);
        entry.read_sources(&mut keys).and_then(|()| self.catalogue.check(entry, &keys)).map_err(|conflict| {
            layers.iter().rfind(|given| given.name == conflict.key).unwrap_or(&&workload.kind).refuse(conflict.problem)
        })?;
        Ok(keys)
    }
}

fn value(key: &Declaration, given: &Given) -> Result<Value> {
    let name = &given.name;
    if given.listed && !matches!(key.kind, Kind::Subset(_) | Kind::Cpus | Kind::Statuses) {
        return Err(given.refuse(format!("`{name}` takes one value; to try several, write sweep.{name} = [...]")));
    }
    let value = key.kind.parse(&given.value).map_err(|error| given.refuse(format!("{name}: {error}")))?;
    if matches!(key.kind, Kind::Time) && value == Value::Time(std::time::Duration::ZERO) {
        return Err(given.refuse(format!("`{name}` must be more than zero")));
    }
    Ok(value)
}

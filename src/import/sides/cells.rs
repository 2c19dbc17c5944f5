//! Matches the pools of the sides with each other, to make cells.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Result, ensure};

use super::pools::{self, Pool, Pools, RunKind};
use crate::plan::Secrets;
use crate::record::Remark;
use crate::units::Metric;

/// One kind of run, and the pool of each side that has it.
pub struct ImportedCell {
    pub kind: RunKind,
    pub pools: BTreeMap<usize, Pool>,
}

impl ImportedCell {
    pub fn primary(&self) -> Metric {
        let latency = self.pools.values().find_map(|pool| pool.paced.clone()).unwrap_or_else(Metric::mean_latency);
        Metric::primary(self.kind.flat_out.clone(), latency, self.pools.values().map(|pool| pool.paced.is_some()))
    }

    pub fn title(&self, label: &str) -> String {
        let words = [&self.kind.workload, self.kind.phase.as_deref().unwrap_or_default(), label];
        words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
    }
}

/// Matches the pools by their parameters, apart from the `ignored` ones and those that are the change itself.
pub fn line_up(pools: &mut Pools, ignored: &[String]) -> Result<Vec<ImportedCell>> {
    let mut all = std::mem::take(&mut pools.all);
    promote_inferred_params(&mut all);
    for name in ignored {
        ensure!(
            all.iter().any(|(_, kind, _)| kind.params.contains_key(name)),
            "--ignore {name}: no run has that parameter"
        );
    }
    let mut aside = differing_throughout(&all);
    aside.iter_mut().for_each(|names| names.extend(ignored.iter().cloned()));

    let mut cells = Vec::new();
    let mut places = HashMap::new();
    for ((side, mut kind, mut pool), names) in all.into_iter().zip(aside) {
        pool.own.extend(names.iter().filter_map(|name| kind.params.remove_entry(name)));
        let place = *places.entry(kind.clone()).or_insert(cells.len());
        if place == cells.len() {
            cells.push(ImportedCell { kind, pools: BTreeMap::new() });
            pools::check_cells(cells.len())?;
        }
        let is_alone = cells[place].pools.insert(side, pool).is_none();
        ensure!(is_alone, "--ignore would pool runs of {} that differ in it", pools.sides[side]);
    }
    cells.iter_mut().for_each(|cell| judge_exit_statuses(cell, pools));
    Ok(cells)
}

/// Turns an inferred parameter into a real one, if its value differs among the runs of one workload and phase.
fn promote_inferred_params(pools: &mut [(usize, RunKind, Pool)]) {
    let varying = differing_names(pools.iter().map(|(_, kind, _)| (kind.family(), &kind.inferred)));
    let own = |kind: &RunKind| Vec::from_iter(varying[&kind.family()].iter().map(|name| (*name).to_owned()));
    let names: Vec<Vec<String>> = pools.iter().map(|(_, kind, _)| own(kind)).collect();
    for ((_, kind, pool), names) in pools.iter_mut().zip(names) {
        let mut inferred = std::mem::take(&mut kind.inferred);
        kind.params.extend(names.iter().filter_map(|name| inferred.remove_entry(name)));
        pool.amounts.extend(names);
    }
}

/// A command that always ends with one status on every side, as `grep` and `diff` may, has done its work.
fn judge_exit_statuses(cell: &mut ImportedCell, pools: &mut Pools) {
    let statuses =
        BTreeSet::from_iter(cell.pools.values().flat_map(|pool| &pool.unsuccessful).map(|(status, ..)| *status));
    let none_succeeded = cell.pools.values().all(|pool| pool.samples.trials == 0 && !pool.unsuccessful.is_empty());
    let shared = statuses.first().filter(|_| statuses.len() == 1 && none_succeeded && cell.pools.len() > 1);
    for pool in cell.pools.values_mut() {
        for (_, measured, exclusion) in std::mem::take(&mut pool.unsuccessful) {
            match shared {
                Some(_) => pool.samples.add(pool.samples.trials, &measured),
                None => pools.remark(Remark::Excluded, exclusion),
            }
        }
    }
    if let Some(status) = shared {
        pools.remark(Remark::Note, format!("every run on each side exited with status {status}"));
    }
}

/// For each pool, the parameters that are the change itself: they differ between the sides in its workload and phase,
/// and are not swept within any side.
fn differing_throughout(pools: &[(usize, RunKind, Pool)]) -> Vec<Vec<String>> {
    let within_sides = differing_names(pools.iter().map(|(side, kind, _)| ((*side, kind.family()), &kind.params)));
    let swept: BTreeSet<&str> = within_sides.into_values().flatten().collect();
    let in_families = differing_names(pools.iter().map(|(_, kind, _)| (kind.family(), &kind.params)));
    let throughout =
        |kind: &RunKind| in_families[&kind.family()].difference(&swept).map(|name| (*name).to_owned()).collect();
    pools.iter().map(|(_, kind, _)| throughout(kind)).collect()
}

/// For each group, the names whose values are not the same in all its members.
fn differing_names<'a, Group: Clone + Eq + std::hash::Hash>(
    members: impl Iterator<Item = (Group, &'a BTreeMap<String, String>)>,
) -> HashMap<Group, BTreeSet<&'a str>> {
    let mut first = HashMap::new();
    let mut differing_params = HashMap::<_, BTreeSet<&str>>::new();
    for (group, values) in members {
        let other = *first.entry(group.clone()).or_insert(values);
        let differing = values.keys().chain(other.keys()).filter(|name| values.get(*name) != other.get(*name));
        differing_params.entry(group).or_default().extend(differing.map(String::as_str));
    }
    differing_params
}

/// For each workload and phase, the parameters in which its cells differ.
pub struct DifferingParams<'a>(HashMap<(&'a str, Option<&'a str>), BTreeSet<&'a str>>);

impl<'a> DifferingParams<'a> {
    pub fn of(cells: &'a [ImportedCell]) -> Self {
        Self(differing_names(cells.iter().map(|cell| (cell.kind.family(), &cell.kind.params))))
    }

    pub fn label(&self, cell: &'a ImportedCell, secrets: &Secrets) -> String {
        let spell = |name: &&str| Some(format!("{name}={}", secrets.scrub_value(name, cell.kind.params.get(*name)?)));
        self.0[&cell.kind.family()].iter().filter_map(spell).collect::<Vec<_>>().join(" ")
    }

    pub fn names(&self) -> Vec<&str> {
        Vec::from_iter(BTreeSet::from_iter(self.0.values().flatten().copied()))
    }
}

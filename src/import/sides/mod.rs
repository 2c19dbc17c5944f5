//! Gathers existing results into a record, so that they are judged and reported like abperf's own.

mod cells;
mod files;
mod pools;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use self::cells::{DifferingParams, ImportedCell};
use self::pools::{Pool, Pools};
use super::{Columns, TABLE, abperf, typed};
use crate::plan::{Catalogue, Keys, Phase, Plan, Point, Secrets, Value, Variant, parse_metric};
use crate::record::{Ending, Record, Remark, Store, VariantRecord};
use crate::text::distinct;

/// A single path is a file that names its own variants. Several paths are the sides, each a file or a folder. The sides
/// may differ in the `ignored` parameters, even those that change the work.
pub fn gather(paths: &[PathBuf], columns: &Columns, catalogue: &Catalogue, ignored: &[String]) -> Result<Record> {
    let (mut record, has_table) = match paths {
        [only] if abperf::is_results_file(only) => (own_results(only, ignored)?, false),
        _ => {
            let mut pools = Pools::default();
            for path in paths {
                let side = (paths.len() > 1).then(|| files::side_name(path, paths, &pools.sides));
                read_side(path, side, columns, catalogue, &mut pools)?;
            }
            let has_table = pools.tools.contains(TABLE);
            (into_record(pools, ignored)?, has_table)
        }
    };
    ensure!(
        record.plan.variants.len() > 1,
        "there is only one side; give another file or folder, or a table with two variants"
    );
    if !has_table {
        super::refuse_for_tables(&Columns { metrics: Vec::new(), ..columns.clone() })?;
        match &columns.metrics[..] {
            [] => {}
            [name] => record.plan.metric = Some(parse_metric(name).context("--metric")?),
            _ => bail!("--metric takes several names only for a table; give the one that is to decide"),
        }
    }
    Ok(record)
}

/// Loads one of abperf's results files. Its variants ran in the same rounds, so they stay paired.
fn own_results(path: &Path, ignored: &[String]) -> Result<Record> {
    ensure!(ignored.is_empty(), "--ignore: the variants of one results file are compared whatever their keys");
    Store::load(path)
}

fn read_side(
    path: &Path,
    side: Option<String>,
    columns: &Columns,
    catalogue: &Catalogue,
    pools: &mut Pools,
) -> Result<()> {
    let side = side.map(|name| pools.side(&name)).transpose()?;
    let mut files = Vec::new();
    files::list(path, &mut files).with_context(|| format!("cannot read {}", path.display()))?;
    let mut read = 0;
    let mut refusal = None;
    let mut logs = HashSet::new();
    let mut shared_log = None;
    for file in files.iter().filter(|file| files.len() == 1 || !super::is_log(file)) {
        match super::read_any(file, columns, catalogue) {
            Ok(mut reading) => {
                let own = HashSet::<PathBuf>::from_iter(std::mem::take(&mut reading.logs));
                shared_log = shared_log.or(own.iter().filter(|log| logs.contains(*log)).min().cloned());
                logs.extend(own);
                pools.add(reading, side, file)?;
                read += 1;
            }
            Err(error) => {
                pools.remark(Remark::Unreadable, format!("{error:#}"));
                refusal.get_or_insert(error);
            }
        }
    }
    if let Some(log) = shared_log {
        pools.forget_timelines(side);
        let why = format!("several results name the log {}, and only one can have written it", log.display());
        pools.remark(Remark::Note, format!("{} has no timelines: {why}", path.display()));
    }
    match refusal.filter(|_| read == 0) {
        Some(error) if path.is_dir() => Err(error.context(format!("no file in {} can be read", path.display()))),
        Some(error) => Err(error),
        None if files.is_empty() => bail!("{} has no files", path.display()),
        None if read == 0 => bail!("{} has only logs, and not the results that they belong to", path.display()),
        None => Ok(()),
    }
}

fn into_record(mut pools: Pools, ignored: &[String]) -> Result<Record> {
    let (shared, lone): (Vec<ImportedCell>, Vec<ImportedCell>) =
        cells::line_up(&mut pools, ignored)?.into_iter().partition(|cell| cell.pools.len() > 1);
    remark_on_lone(&mut pools, &lone, shared.is_empty());

    let secrets = Secrets::default();
    let differing_params = DifferingParams::of(&shared);
    let mut names = Vec::new();
    for side in &pools.sides {
        // Two commands may differ only in a credential.
        names.push(distinct(secrets.scrub(side), &names));
    }
    let mut variants: Vec<Variant> = names.into_iter().map(|name| Variant { name, keys: Keys::default() }).collect();
    let mut points = Vec::new();
    for cell in &shared {
        let label = differing_params.label(cell, &secrets);
        let shown = secrets.scrub_facts(cell.kind.params.clone());
        let mut keys = vec![typed(&shown); variants.len()];
        for (side, variant) in variants.iter_mut().enumerate() {
            let Some(pool) = cell.pools.get(&side) else {
                pools.remark(Remark::OneSide, format!("{} is not in {}", cell.title(&label), variant.name));
                continue;
            };
            for (name, value) in &pool.own {
                let value = Value::Text(secrets.scrub_value(name, value));
                keys[side].insert(name, value.clone());
                variant.keys.insert(name, value);
            }
        }
        let phase = Phase::new(&secrets.scrub(cell.kind.phase.as_deref().unwrap_or_default()), cell.primary());
        points.push(Point { workload: cell.kind.workload.clone(), label, phases: vec![phase], keys });
    }

    let mut record = Record::new(Plan::of_imports(variants, points));
    for (recorded, cell) in record.points.iter_mut().zip(shared) {
        for (side, pool) in cell.pools {
            for (name, values) in
                pool.facts.iter().filter(|(name, values)| name.ends_with("version") && values.len() > 1)
            {
                let side = &record.plan.variants[side].name;
                let values = Vec::from_iter(values.clone()).join(", ");
                pools.remark(Remark::Note, format!("{side} pools runs of more than one {name}: {values}"));
            }
            recorded.variants[side] = into_variant(pool, ignored, &secrets);
        }
    }
    record.remarks = pools.remarks.into_iter().map(|(kind, text)| (kind, secrets.scrub(&text))).collect();
    record.ending = Some(Ending::Finished);
    Ok(record)
}

fn into_variant(pool: Pool, ignored: &[String], secrets: &Secrets) -> VariantRecord {
    let has_samples = pool.samples.trials > 0;
    let fact = |(name, values): (String, BTreeSet<String>)| {
        let value = secrets.scrub_value(&name, &Vec::from_iter(values).join(", "));
        (name, Some(value))
    };
    let mut amounts: BTreeMap<String, String> = pool.own;
    amounts.retain(|name, _| pool.amounts.contains(name) && !ignored.contains(name));
    VariantRecord {
        facts: has_samples.then(|| pool.facts.into_iter().map(fact).collect()),
        faults: pool.fault.iter().filter(|_| !has_samples).map(|fault| secrets.scrub(fault)).collect(),
        counted: vec![pool.samples],
        uncounted: vec![Default::default()],
        amounts,
        ..VariantRecord::default()
    }
}

/// Adds a remark for each cell that only one side has, with the parameters that set it apart from similar cells.
fn remark_on_lone(pools: &mut Pools, lone: &[ImportedCell], is_all: bool) {
    let differing_params = DifferingParams::of(lone);
    let secrets = Secrets::default();
    for cell in lone {
        let side = cell.pools.keys().next().map_or("", |side| &pools.sides[*side]);
        pools.remark(
            Remark::OneSide,
            format!("{} is only in {side}", cell.title(&differing_params.label(cell, &secrets))),
        );
    }
    let names = differing_params.names().join(",");
    if is_all && !names.is_empty() {
        pools.remark(Remark::Note, format!("if that difference is the change to be judged, add --ignore '{names}'"));
    }
}

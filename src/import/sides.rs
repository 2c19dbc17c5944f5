//! Gathers existing results into a record, so that they are judged and reported like abperf's own.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::{Columns, Reading, Run, typed};
use crate::plan::{Keys, Phase, Plan, Point, Secrets, Value, Variant};
use crate::record::{Measured, Record, Remark, Samples};
use crate::units::Metric;

const MOST_CELLS: usize = 100_000;
const MOST_SIDES: usize = 100;

/// How the sides are set against each other.
#[derive(Clone, Debug, Default)]
pub struct Pairing {
    pub baseline: Option<String>,
    pub chain: bool,
    /// Parameters that are allowed to differ between the sides.
    pub ignored: Vec<String>,
}

/// What must be equal for runs to be samples of one thing.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Kind {
    workload: String,
    phase: Option<String>,
    params: BTreeMap<String, String>,
    primary: Metric,
}

#[derive(Default)]
struct Pool {
    samples: Samples,
    facts: BTreeMap<String, BTreeSet<String>>,
    faults: Vec<String>,
    /// Its values of the parameters that may differ.
    own: BTreeMap<String, String>,
}

/// Runs are folded in as they are read, so the memory goes with the values and not with the files.
#[derive(Default)]
struct Gatherer {
    names: Vec<String>,
    pools: Vec<(usize, Kind, Pool)>,
    index: HashMap<(usize, Kind), usize>,
    identities: HashSet<(usize, String)>,
    remarks: Vec<(Remark, String)>,
    said: HashSet<String>,
}

/// One path is a file that names its own variants. Several are the sides, each a file or a folder.
pub fn gather(paths: &[PathBuf], columns: &Columns, pairing: &Pairing, margin: f64) -> Result<Record> {
    let mut gatherer = Gatherer::default();
    for path in paths {
        let side = (paths.len() > 1)
            .then(|| side_name(path, paths, &gatherer.names))
            .map(|name| gatherer.side(&name))
            .transpose()?;
        let mut files = Vec::new();
        list(path, &mut files).with_context(|| format!("cannot read {}", path.display()))?;
        let (mut read, mut refusal) = (0, None);
        for file in &files {
            match super::read(file, columns) {
                Ok(reading) => read += gatherer.add(reading, side, file).map(|()| 1)?,
                Err(error) => {
                    gatherer.remarks.push((Remark::Unreadable, format!("{error:#}")));
                    refusal.get_or_insert(error);
                }
            }
        }
        match refusal.filter(|_| read == 0) {
            Some(error) if path.is_dir() => {
                return Err(error.context(format!("no file in {} can be read", path.display())));
            }
            Some(error) => return Err(error),
            None => ensure!(read > 0, "{} has no files", path.display()),
        }
    }
    ensure!(
        gatherer.names.len() > 1,
        "there is only one side; give another file or folder, or a table with two variants"
    );
    gatherer.into_record(pairing, margin, paths.len() > 1)
}

/// A side is named by its last component, unless another has that too.
fn side_name(path: &Path, all: &[PathBuf], taken: &[String]) -> String {
    let last = |path: &Path| {
        if path.is_dir() { path.file_name() } else { path.file_stem() }.map(|name| name.display().to_string())
    };
    let is_unique = all.iter().filter(|other| last(other) == last(path)).count() == 1;
    let name = last(path).filter(|_| is_unique).unwrap_or_else(|| path.display().to_string());
    if taken.contains(&name) { format!("{name} #{}", taken.len() + 1) } else { name }
}

/// The files under `path` in the order that a person would count them, which is taken for the order of the runs.
fn list(path: &Path, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    if !path.metadata()?.is_dir() {
        files.push(path.to_owned());
        return Ok(());
    }
    let mut entries = path.read_dir()?.collect::<Result<Vec<_>, _>>()?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_cached_key(|entry| {
        let name = entry.file_name();
        let parts = name.as_encoded_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        parts.map(|part| (if part[0].is_ascii_digit() { part.len() } else { 0 }, part.to_vec())).collect::<Vec<_>>()
    });
    for entry in entries {
        // A link to a folder could lead in a circle, and a pipe would never end.
        match entry.file_type()? {
            kind if kind.is_dir() => list(&entry.path(), files)?,
            kind if kind.is_file() || entry.path().is_file() => files.push(entry.path()),
            _ => {}
        }
    }
    Ok(())
}

impl Gatherer {
    fn side(&mut self, name: &str) -> Result<usize> {
        if let Some(known) = self.names.iter().position(|known| known == name) {
            return Ok(known);
        }
        ensure!(self.names.len() < MOST_SIDES, "there are more than the limit of {MOST_SIDES} variants");
        self.names.push(name.into());
        Ok(self.names.len() - 1)
    }

    fn remark(&mut self, kind: Remark, text: String) {
        if self.said.insert(text.clone()) {
            self.remarks.push((kind, text));
        }
    }

    fn add(&mut self, reading: Reading, side: Option<usize>, file: &Path) -> Result<()> {
        reading.notes.into_iter().for_each(|note| self.remark(Remark::Note, note));
        reading.failures.iter().for_each(|why| self.remark(Remark::Excluded, format!("{}: {why}", file.display())));
        for mut run in reading.runs.into_iter().filter(|run| !run.values.is_empty()) {
            let side = match (side, run.variant.take()) {
                (Some(side), variant) => {
                    run.param("variant", variant);
                    side
                }
                (None, Some(variant)) => self.side(&variant)?,
                (None, None) => bail!("{} is one side; give the other too", file.display()),
            };
            let identity = run.identity.take().map(|identity| (side, format!("{:?} {identity}", file.parent())));
            if identity.is_none_or(|identity| self.identities.insert(identity)) {
                self.add_run(run, side, file)?;
            }
        }
        Ok(())
    }

    fn add_run(&mut self, run: Run, side: usize, file: &Path) -> Result<()> {
        if let Some(why) = &run.invalid {
            self.remark(Remark::Excluded, format!("{}: {why}", file.display()));
        }
        let kind =
            Kind { workload: run.workload, phase: run.phase, params: run.params, primary: run.values[0].0.clone() };
        let index = *self.index.entry((side, kind.clone())).or_insert(self.pools.len());
        if index == self.pools.len() {
            ensure!(index < MOST_CELLS, "there are more than the limit of {MOST_CELLS} cells");
            self.pools.push((side, kind, Pool::default()));
        }
        let pool = &mut self.pools[index].2;
        if let Some(why) = run.invalid {
            pool.faults.extend(pool.faults.is_empty().then_some(why));
            return Ok(());
        }
        // Where a tool does not say how long it ran, the time cannot be held against it.
        let measured =
            Measured { seconds: run.seconds.unwrap_or(f64::INFINITY), values: run.values, ..Measured::default() };
        pool.samples.add(pool.samples.trials, &measured);
        for (name, value) in run.facts {
            let values = pool.facts.entry(name).or_default();
            values.extend((values.len() < 3).then_some(value));
        }
        Ok(())
    }

    /// Sets the ignored parameters aside, and lines the sides' pools up as cells.
    fn cells(&mut self, pairing: &Pairing, has_sides: bool) -> Result<Vec<(Kind, BTreeMap<usize, Pool>)>> {
        for name in &pairing.ignored {
            ensure!(
                self.pools.iter().any(|(_, kind, _)| kind.params.contains_key(name)),
                "--ignore {name}: no run has that parameter"
            );
        }
        // Files that each hold one command are that command's sides.
        let variants = |side: usize| {
            self.pools
                .iter()
                .filter(|pool| pool.0 == side)
                .map(|pool| pool.1.params.get("variant"))
                .collect::<HashSet<_>>()
                .len()
        };
        let is_one_each = has_sides && (0..self.names.len()).all(|side| variants(side) <= 1);
        let ignored: Vec<&str> =
            pairing.ignored.iter().map(String::as_str).chain(is_one_each.then_some("variant")).collect();

        let (mut cells, mut index): (Vec<(Kind, BTreeMap<usize, Pool>)>, _) = (Vec::new(), HashMap::new());
        for (side, mut kind, mut pool) in std::mem::take(&mut self.pools) {
            for name in &ignored {
                pool.own.extend(kind.params.remove_entry(*name));
            }
            let place = *index.entry(kind.clone()).or_insert(cells.len());
            if place == cells.len() {
                cells.push((kind, BTreeMap::new()));
            }
            let is_alone = cells[place].1.insert(side, pool).is_none();
            ensure!(is_alone, "--ignore would pool runs of {} that differ in it", self.names[side]);
        }
        Ok(cells)
    }

    fn into_record(mut self, pairing: &Pairing, margin: f64, has_sides: bool) -> Result<Record> {
        let mut order: Vec<usize> = (0..self.names.len()).collect();
        if let Some(name) = &pairing.baseline {
            let exact = self.names.iter().position(|own| own == name);
            let found =
                exact.or(self.names.iter().position(|own| own.eq_ignore_ascii_case(name.trim_end_matches('/'))));
            order
                [..=found.with_context(|| format!("--baseline {name}: the variants are {}", self.names.join(", ")))?]
                .rotate_right(1);
        }
        let (shared, lone): (Vec<_>, Vec<_>) =
            self.cells(pairing, has_sides)?.into_iter().partition(|(_, pools)| pools.len() > 1);
        self.remark_on_lone(&lone, shared.is_empty());

        let secrets = Secrets::default();
        let apart = apart(shared.iter().map(|(kind, _)| kind));
        let mut variants: Vec<Variant> =
            order.iter().map(|side| Variant { name: self.names[*side].clone(), keys: Keys::default() }).collect();
        let mut points = Vec::new();
        for (kind, pools) in &shared {
            let label = kind.describe(&apart);
            let mut keys = vec![typed(&kind.params); order.len()];
            for (place, side) in order.iter().enumerate() {
                let Some(pool) = pools.get(side) else {
                    self.remark(Remark::OneSide, format!("{} is not in {}", kind.title(&label), self.names[*side]));
                    continue;
                };
                for (name, value) in &pool.own {
                    [&mut keys[place], &mut variants[place].keys]
                        .into_iter()
                        .for_each(|keys| keys.insert(name, Value::Text(value.clone())));
                }
            }
            let phases = vec![Phase::new(kind.phase.as_deref().unwrap_or_default(), kind.primary.clone())];
            points.push(Point { workload: kind.workload.clone(), label, phases, keys });
        }
        let plan = Plan::of_imports(variants, points, pairing.chain, margin);
        let mut record = Record::new(secrets.scrub_plan(&plan));
        for (recorded, (_, mut pools)) in record.points.iter_mut().zip(shared) {
            for (variant, side) in recorded.variants.iter_mut().zip(&order) {
                let Some(Pool { samples, facts, faults, .. }) = pools.remove(side) else { continue };
                for (name, values) in
                    facts.iter().filter(|(name, values)| name.ends_with("version") && values.len() > 1)
                {
                    self.remark(
                        Remark::Note,
                        format!(
                            "{} pools runs of more than one {name}: {}",
                            self.names[*side],
                            Vec::from_iter(values.clone()).join(", ")
                        ),
                    );
                }
                let joined = |(name, values): (String, BTreeSet<String>)| {
                    (secrets.scrub_value(&name, &Vec::from_iter(values).join(", ")), name)
                };
                variant.facts = (samples.trials > 0)
                    .then(|| facts.into_iter().map(joined).map(|(value, name)| (name, Some(value))).collect());
                variant.faults =
                    faults.iter().filter(|_| samples.trials == 0).map(|fault| secrets.scrub(fault)).collect();
                variant.counted = vec![samples];
            }
        }
        record.remarks = self.remarks.into_iter().map(|(kind, text)| (kind, secrets.scrub(&text))).collect();
        record.ending = Some(crate::record::Ending::Finished);
        Ok(record)
    }

    /// Names each cell that one side alone has, by what sets it apart from its like on another side.
    fn remark_on_lone(&mut self, lone: &[(Kind, BTreeMap<usize, Pool>)], is_all: bool) {
        let apart = apart(lone.iter().map(|(kind, _)| kind));
        for (kind, pools) in lone {
            let side = pools.keys().next().map_or("", |side| &self.names[*side]);
            self.remark(Remark::OneSide, format!("{} is only in {side}", kind.title(&kind.describe(&apart))));
        }
        let names = Vec::from_iter(BTreeSet::from_iter(apart.into_values().flatten())).join(",");
        if is_all && !names.is_empty() {
            self.remark(Remark::Note, format!("if that difference is the change to be judged, add --ignore '{names}'"));
        }
    }
}

/// For each workload and phase, the parameters in which its cells differ.
type Apart<'a> = HashMap<(&'a str, Option<&'a str>), BTreeSet<&'a str>>;

fn apart<'a>(kinds: impl Iterator<Item = &'a Kind>) -> Apart<'a> {
    let (mut first, mut apart) = (HashMap::new(), Apart::new());
    for kind in kinds {
        let other = *first.entry(kind.family()).or_insert(kind);
        let names = kind.params.keys().chain(other.params.keys());
        let differing = names.filter(|name| kind.params.get(*name) != other.params.get(*name));
        apart.entry(kind.family()).or_default().extend(differing.map(String::as_str));
    }
    apart
}

impl Kind {
    fn family(&self) -> (&str, Option<&str>) {
        (&self.workload, self.phase.as_deref())
    }

    fn describe(&self, apart: &Apart) -> String {
        let own = apart[&self.family()].iter().filter_map(|name| Some(format!("{name}={}", self.params.get(*name)?)));
        own.collect::<Vec<_>>().join(" ")
    }

    fn title(&self, label: &str) -> String {
        let words = [&self.workload, self.phase.as_deref().unwrap_or_default(), label];
        words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
    }
}

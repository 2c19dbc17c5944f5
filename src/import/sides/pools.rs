//! Pools the runs of each side that are repeats of one another. Runs are folded in as they are read, so memory grows
//! with the number of values and not with the size of the files.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;

use anyhow::{Result, bail, ensure};

use crate::import::{InferredParam, Reading, Run};
use crate::record::{Measured, Remark, Samples};
use crate::units::{Direction, Metric};

const MOST_CELLS: usize = 100_000;
const MOST_SIDES: usize = 100;
/// A fact that changes from run to run is shown with this many of its values.
const MOST_VALUES: usize = 3;
/// One phase remembers at most this many values of an inferred parameter.
const MOST_INFERRED: usize = 1_000;

/// What must be equal for runs to be samples of one thing.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct RunKind {
    pub workload: String,
    pub phase: Option<String>,
    pub params: BTreeMap<String, String>,
    pub inferred: BTreeMap<String, String>,
    /// The primary metric if no side has a fixed rate.
    pub flat_out: Metric,
}

impl RunKind {
    /// A family is a workload and a phase. Its kinds of run differ only in their parameters.
    pub fn family(&self) -> (&str, Option<&str>) {
        (&self.workload, self.phase.as_deref())
    }
}

#[derive(Default)]
pub struct Pool {
    pub samples: Samples,
    pub facts: BTreeMap<String, BTreeSet<String>>,
    /// The reason why the pool's first invalid run was invalid.
    pub fault: Option<String>,
    /// The runs that are invalid only by their exit status, each with the remark that would exclude it.
    pub unsuccessful: Vec<(i64, Measured, String)>,
    /// The latency that is the primary metric, if the pool's runs had a fixed rate.
    pub paced: Option<Metric>,
    /// The names of the parameters that change the work itself.
    pub amounts: BTreeSet<String>,
    /// This side's values of the parameters that differ between the sides.
    pub own: BTreeMap<String, String>,
}

#[derive(Default)]
pub struct Pools {
    pub sides: Vec<String>,
    pub tools: BTreeSet<String>,
    /// Every pool with its side and its kind of run, in the order in which they were met.
    pub all: Vec<(usize, RunKind, Pool)>,
    pub remarks: Vec<(Remark, String)>,
    /// For each kind of run and each side, the pool's index in `all`.
    places: HashMap<RunKind, BTreeMap<usize, usize>>,
    /// How many kinds of run each side has.
    kinds: HashMap<usize, usize>,
    /// For each workload, phase and inferred parameter, the distinct values seen so far.
    inferred: HashMap<(String, Option<String>, &'static str), Vec<InferredParam>>,
    identities: HashSet<(usize, String)>,
    said: HashSet<String>,
}

pub fn check_cells(count: usize) -> Result<()> {
    ensure!(count <= MOST_CELLS, "there are more than the limit of {MOST_CELLS} cells");
    Ok(())
}

impl Pools {
    pub fn side(&mut self, name: &str) -> Result<usize> {
        if let Some(known) = self.sides.iter().position(|known| known == name) {
            return Ok(known);
        }
        ensure!(self.sides.len() < MOST_SIDES, "there are more than the limit of {MOST_SIDES} variants");
        self.sides.push(name.into());
        Ok(self.sides.len() - 1)
    }

    pub fn remark(&mut self, kind: Remark, text: String) {
        if self.said.insert(text.clone()) {
            self.remarks.push((kind, text));
        }
    }

    /// Adds a file's runs to `side`. Without a `side`, each run names its own.
    pub fn add(&mut self, reading: Reading, side: Option<usize>, file: &Path) -> Result<()> {
        self.tools.insert(reading.tool);
        reading.notes.into_iter().for_each(|note| self.remark(Remark::Note, note));
        reading.failures.iter().for_each(|why| self.remark(Remark::Excluded, format!("{}: {why}", file.display())));
        for mut run in reading.runs.into_iter().filter(|run| !run.values.is_empty()) {
            let side = match (side, run.variant.take()) {
                (Some(side), variant) => {
                    let variant = variant.filter(|name| run.params.values().all(|value| value != name));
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

    /// Takes the timelines and their metrics out of a side's samples. Without a `side`, that is every side's.
    pub fn forget_timelines(&mut self, side: Option<usize>) {
        for (_, _, pool) in self.all.iter_mut().filter(|(own, ..)| side.is_none_or(|side| side == *own)) {
            for (_, timeline) in std::mem::take(&mut pool.samples.timelines) {
                let metrics = [Metric::worst_second(timeline.unit), Metric::longest_stall()];
                pool.samples.series.retain(|series| !metrics.contains(&series.metric));
            }
        }
    }

    fn add_run(&mut self, run: Run, side: usize, file: &Path) -> Result<()> {
        let exclusion = run.invalid.as_ref().map(|why| format!("{}: {why}", file.display()));
        if let Some(exclusion) = exclusion.clone().filter(|_| run.exit_status.is_none()) {
            self.remark(Remark::Excluded, exclusion);
        }
        let first = run.values[0].0.clone();
        let rate = run.values.iter().map(|(metric, _)| metric).find(|metric| metric.better == Direction::Higher);
        let flat_out = rate.filter(|_| run.is_paced).unwrap_or(&first).clone();
        let inferred =
            run.inferred.iter().map(|param| (param.name.to_owned(), self.matching_text(&run, param))).collect();
        let pool = self
            .pool(side, RunKind { workload: run.workload, phase: run.phase, params: run.params, inferred, flat_out })?;
        pool.amounts.extend(run.amounts);
        if run.is_paced && first.better == Direction::Lower {
            pool.paced = Some(first);
        }
        // A run of unknown length counts as endless, so that `same` is not withheld for lack of time.
        let seconds = run.seconds.unwrap_or(f64::INFINITY);
        let Run { wrote, values, timeline, steadiness, .. } = run;
        let measured = Measured { seconds, wrote, values, timeline, steadiness, ..Measured::default() };
        if let Some(why) = run.invalid {
            pool.fault.get_or_insert(why);
            pool.unsuccessful.extend(run.exit_status.zip(exclusion).map(|(status, text)| (status, measured, text)));
            return Ok(());
        }
        pool.samples.add(pool.samples.trials, &measured);
        for (name, value) in run.facts {
            let values = pool.facts.entry(name).or_default();
            if values.len() < MOST_VALUES {
                values.insert(value);
            }
        }
        Ok(())
    }

    /// The text of the first value, on any side, whose range overlaps this one's. Runs that may have done the same work
    /// so get the same text.
    fn matching_text(&mut self, run: &Run, param: &InferredParam) -> String {
        let known = self.inferred.entry((run.workload.clone(), run.phase.clone(), param.name)).or_default();
        let overlaps = |other: &&InferredParam| {
            other.range.start() <= param.range.end() && param.range.start() <= other.range.end()
        };
        if let Some(like) = known.iter().find(overlaps) {
            return like.text.clone();
        }
        if known.len() < MOST_INFERRED {
            known.push(param.clone());
        }
        param.text.clone()
    }

    fn pool(&mut self, side: usize, kind: RunKind) -> Result<&mut Pool> {
        if let Some(place) = self.places.get(&kind).and_then(|places| places.get(&side)) {
            return Ok(&mut self.all[*place].2);
        }
        let kinds = self.kinds.entry(side).or_default();
        *kinds += 1;
        check_cells(*kinds)?;
        let place = self.all.len();
        self.places.entry(kind.clone()).or_default().insert(side, place);
        self.all.push((side, kind, Pool::default()));
        Ok(&mut self.all[place].2)
    }
}

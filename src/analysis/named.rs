//! Finds the metrics and counters that `--metric` and `--fail-if-worse` name, cell by cell.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, PoisonError};

use super::{Cell, meanings};
use crate::plan::is_same_name;
use crate::plan::scheduling::COUNTERS;
use crate::record::{Measured, Record, Samples};
use crate::units::{Basis, Direction, Metric, PrintedNumber, Role, UnitOfWork};
use crate::worker::{COUNTER_CATALOGUE, LANES, OPERATIONS, SECONDS};

/// The metric that stands for a counter. One copy is kept until the process ends, since a record holds none to lend.
fn metric_of_counter(name: &str) -> &'static Metric {
    static METRICS: Mutex<BTreeMap<String, &Metric>> = Mutex::new(BTreeMap::new());
    let mut metrics = METRICS.lock().unwrap_or_else(PoisonError::into_inner);
    let declare = || &*Box::leak(Box::new(Metric::new(name, meanings::of(name).counter.unit, Direction::Lower)));
    metrics.entry(name.into()).or_insert_with(declare)
}

pub(super) fn in_round(samples: &Samples, counter: &str, round: u32) -> Option<f64> {
    let values = samples.counters.get(counter)?;
    values.binary_search_by_key(&round, |(own, _)| *own).ok().map(|index| values[index].1)
}

impl<'a> Cell<'a> {
    fn all_shown(&self) -> impl Iterator<Item = &'a Samples> + Clone + use<'a> {
        let cell = *self;
        (0..self.recorded().variants.len()).map(move |variant| cell.shown(variant))
    }

    /// The metric of this name in any letter case, or else the counter.
    pub fn named(&self, name: &str) -> Option<&'a Metric> {
        let measured = self.all_shown().flat_map(|samples| &samples.series).map(|series| &series.metric);
        let mut metrics = [&self.planned().primary].into_iter().chain(measured);
        let exact = metrics.clone().find(|metric| metric.name == name);
        exact.or_else(|| metrics.find(|metric| is_same_name(&metric.name, name))).or_else(|| {
            let mut counters = self.all_shown().flat_map(|samples| samples.counters.keys());
            counters.find(|counter| is_same_name(counter, name)).map(|counter| metric_of_counter(counter))
        })
    }

    /// Whether the user chose this metric by its name.
    pub fn is_named(&self, metric: &Metric) -> bool {
        self.record.plan.metric_names().any(|name| is_same_name(name, &metric.name))
    }

    /// The primary metric, and then every other that has a gate.
    pub fn judged_metrics(&self) -> Vec<&'a Metric> {
        let mut metrics = vec![self.primary()];
        metrics.extend(self.gated_metrics());
        metrics
    }

    /// The metrics that have a gate, apart from the primary one.
    pub fn gated_metrics(&self) -> Vec<&'a Metric> {
        let named = self.record.plan.gates.named.iter().filter_map(|gate| self.named(&gate.metric));
        named.filter(|metric| *metric != self.primary()).collect()
    }

    /// The metrics to show beside the primary one: the gated ones, and wall time where own time has taken its place.
    pub fn beside_primary(&self) -> Vec<&'a Metric> {
        let mut metrics = self.gated_metrics();
        let wall_time = &self.planned().primary;
        if self.primary().has_role(&Role::OwnTime) && !metrics.contains(&wall_time) {
            metrics.insert(0, wall_time);
        }
        metrics
    }

    /// The loss that fails this metric. Of two gates on a primary metric, the stricter decides.
    pub fn gated_loss(&self, metric: &Metric) -> Option<f64> {
        let gates = &self.record.plan.gates;
        let unnamed = gates.primary.filter(|_| metric == self.primary());
        gates.loss_of(&metric.name).into_iter().chain(unnamed).reduce(f64::min)
    }

    /// The margin for one metric. One wider than its gate would call a failing loss `same`.
    pub fn margin(&self, metric: &Metric) -> f64 {
        let plan = &self.record.plan;
        plan.gates.loss_of(&metric.name).map_or(plan.margin, |loss| loss.min(plan.margin))
    }

    fn is_counter(&self, metric: &Metric) -> bool {
        self.all_shown().all(|samples| samples.series(metric).is_none())
            && self.all_shown().any(|samples| samples.counters.contains_key(&metric.name))
    }

    /// Whether the metric is a counter that is to be divided by the work done.
    pub(super) fn is_per_work(&self, metric: &Metric) -> bool {
        self.is_counter(metric) && !meanings::of(&metric.name).counter.is_level
    }

    /// The unit of work that a counter is given for.
    pub fn per(&self, metric: &Metric) -> Option<&'a str> {
        self.is_per_work(metric).then(|| self.counted_work()).flatten().map(|work| work.noun.as_str())
    }

    /// The work that the counters cover. A run with several results does some of each, in amounts that are not known.
    fn counted_work(&self) -> Option<&'a UnitOfWork> {
        self.planned().primary.work.as_ref().filter(|_| !self.shares_run())
    }

    /// A metric's name as people are shown it.
    pub fn label(&self, metric: &Metric) -> String {
        self.per(metric).map_or(metric.name.clone(), |work| format!("{} per {work}", metric.name))
    }

    /// The units of work that one trial's counters cover.
    fn work_in_round(&self, samples: &Samples, round: u32) -> Option<f64> {
        let planned = &self.planned().primary;
        let work = self.counted_work()?;
        let seconds = in_round(samples, &SECONDS.name(), round)?;
        match work.basis {
            Basis::Duration => in_round(samples, &OPERATIONS.name(), round),
            Basis::Paced => Some(samples.series_as(&Role::EventRate)?.values.get(&round)? * seconds),
            Basis::Rate { .. } | Basis::SelfTimed => {
                Some(seconds / work.seconds(*samples.series(planned)?.values.get(&round)?))
            }
        }
    }

    /// A metric's value in each round. A counter is given for each unit of work, unless it is a level.
    pub fn by_round(&self, samples: &'a Samples, metric: &Metric) -> Cow<'a, BTreeMap<u32, f64>> {
        if let Some(series) = samples.series(metric) {
            return Cow::Borrowed(&series.values);
        }
        if !self.is_counter(metric) {
            return Cow::default();
        }
        // A family's member is not saved when it stands still. It is then zero in a program that has such members,
        // as one that shares a member with the variants that saved it does.
        let is_still = COUNTER_CATALOGUE.family(&metric.name).is_some_and(|family| {
            let members = || samples.counters.keys().filter(|name| family.member(name).is_some());
            let mut savers = self.all_shown().filter(|other| other.counters.contains_key(&metric.name));
            savers.any(|other| members().any(|name| other.counters.contains_key(name)))
        });
        let is_per_work = self.is_per_work(metric);
        let value = |(round, _): &(u32, f64)| {
            let amount = in_round(samples, &metric.name, *round).or(is_still.then_some(0.0))?;
            let value = if is_per_work { amount / self.work_in_round(samples, *round)? } else { amount };
            value.is_finite().then_some((*round, value))
        };
        Cow::Owned(samples.counters.get(SECONDS.name().as_ref()).into_iter().flatten().filter_map(value).collect())
    }
}

/// The error for a name that no cell has, with the names that would do.
pub fn unknown_metric(record: &Record, name: &str) -> Option<String> {
    if !record.lacks_metric(name) {
        return None;
    }
    let series = record.all_counted().flat_map(|samples| &samples.series);
    let metrics = BTreeSet::from_iter(series.map(|series| series.metric.name.as_str()));
    let mut counters =
        BTreeSet::from_iter(record.all_counted().flat_map(|samples| samples.counters.keys()).map(String::as_str));
    let is_divisor = |name: &str| [SECONDS, LANES, OPERATIONS].iter().any(|counter| counter.is_named(name));
    // A server has hundreds of counters of its own, which only the JSON lists.
    counters.retain(|name| !metrics.contains(name) && !is_divisor(name) && COUNTER_CATALOGUE.family(name).is_none());
    counters.retain(|name| *name != Measured::RESULTS && PrintedNumber::from_counter(name).is_none());

    let is_primary = record.plan.metric.as_deref() == Some(name);
    let mut text =
        format!("{} {name}: no cell has that metric", if is_primary { "--metric" } else { "--fail-if-worse" });
    if COUNTER_CATALOGUE.counters.iter().any(|counter| is_same_name(&counter.name(), name)) {
        text += &match record.plan.is_imported() {
            true => ". Counters are compared only between the variants of one results file".into(),
            false => format!(
                ". That counter was not recorded; in a virtual machine, hardware counters need --set {}=true and a host \
                 that offers them",
                COUNTERS.name()
            ),
        };
    }
    text += &format!(". The metrics are: {}", Vec::from_iter(metrics).join(", "));
    if !counters.is_empty() {
        text += &format!(". The counters are: {}", Vec::from_iter(counters).join(", "));
    }
    Some(text)
}

/// The error for the first of the plan's names that no cell has.
pub fn wrong_name(record: &Record) -> Option<String> {
    record.plan.metric_names().find_map(|name| unknown_metric(record, name))
}

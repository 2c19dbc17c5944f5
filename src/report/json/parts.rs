//! The pieces that several JSON objects share.

use serde::{Serialize, Serializer};

use crate::analysis::{Cell, Difference};
use crate::import;
use crate::plan::{Phase, Point, SCHEDULING, Value};
use crate::stats::Summary;
use crate::units::{Direction, Metric, Unit};

/// An object whose fields keep the order in which they were given. A name given again keeps its place and gets the
/// later value.
#[derive(Clone)]
struct OrderedObject<V>(Vec<(String, V)>);

impl<'a, V> FromIterator<(&'a str, V)> for OrderedObject<V> {
    fn from_iter<I: IntoIterator<Item = (&'a str, V)>>(pairs: I) -> Self {
        let mut fields: Vec<(String, V)> = Vec::new();
        for (name, value) in pairs {
            match fields.iter_mut().find(|(known, _)| known == name) {
                Some(field) => field.1 = value,
                None => fields.push((name.to_owned(), value)),
            }
        }
        Self(fields)
    }
}

impl<V: Serialize> Serialize for OrderedObject<V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

/// Keys and their values: sizes in bytes, times in seconds, and percentages as fractions.
#[derive(Clone, Serialize)]
pub struct Params(OrderedObject<ValueJson>);

#[derive(Clone, Serialize)]
#[serde(untagged)]
enum ValueJson {
    Whole(u64),
    Real(f64),
    Switch(bool),
    List(Vec<String>),
    Text(String),
}

impl Params {
    pub fn new<'a>(keys: impl Iterator<Item = (&'a str, &'a Value)>) -> Self {
        let convert = |value: &Value| match value.clone() {
            Value::Count(number) | Value::Size(number) => ValueJson::Whole(number),
            Value::Percent(fraction) => ValueJson::Real(fraction),
            Value::Time(time) => ValueJson::Real(time.as_secs_f64()),
            Value::Switch(on) => ValueJson::Switch(on),
            Value::List(items) => ValueJson::List(items),
            Value::Path(text) | Value::Text(text) => ValueJson::Text(text),
        };
        Self(keys.map(|(name, value)| (name, convert(value))).collect())
    }

    /// The keys that all variants of a cell share, without those that only say how to measure.
    pub fn of_cell(point: &Point, phase: &Phase) -> Self {
        let is_shown =
            |name: &str| SCHEDULING.iter().all(|key| key.name != name) || point.label.contains(&format!("{name}="));
        let common = point.common_keys();
        Self::new(common.iter().filter(|(name, _)| is_shown(name)).chain(import::typed(&phase.params).iter()))
    }
}

/// The fields that say which cell an object is about.
#[derive(Clone, Serialize)]
pub struct CellNameJson<'a> {
    workload: &'a str,
    phase: Option<&'a str>,
    params: Params,
    label: Option<&'a str>,
}

impl<'a> CellNameJson<'a> {
    pub fn new(cell: &Cell<'a>) -> Self {
        let point = cell.point();
        Self {
            workload: &point.workload,
            phase: cell.phase(),
            params: Params::of_cell(point, cell.planned()),
            label: Some(point.label.as_str()).filter(|label| !label.is_empty()),
        }
    }
}

/// A plain number has no unit.
pub fn unit(unit: Unit) -> Option<&'static str> {
    (unit != Unit::Plain).then_some(unit.symbol())
}

#[derive(Serialize)]
pub struct MetricJson<'a> {
    metric: &'a str,
    unit: Option<&'static str>,
    higher_is_better: bool,
}

impl<'a> MetricJson<'a> {
    pub fn new(metric: &'a Metric) -> Self {
        Self { metric: &metric.name, unit: unit(metric.unit), higher_is_better: metric.better == Direction::Higher }
    }
}

#[derive(Serialize)]
pub struct SummaryJson {
    n: usize,
    mean: Option<f64>,
    stddev: Option<f64>,
}

impl From<Summary> for SummaryJson {
    fn from(summary: Summary) -> Self {
        Self { n: summary.n, mean: summary.mean, stddev: summary.stddev }
    }
}

#[derive(Serialize)]
pub struct DifferenceJson {
    fact: String,
    values: OrderedObject<Option<String>>,
    intended: bool,
}

impl DifferenceJson {
    /// `names` are those of the sides, in the order of each difference's values.
    pub fn all(differences: &[Difference], names: &[&str]) -> Vec<Self> {
        let describe = |difference: &Difference| Self {
            fact: difference.fact.clone(),
            values: names.iter().copied().zip(difference.values.iter().cloned()).collect(),
            intended: difference.intended,
        };
        differences.iter().map(describe).collect()
    }
}

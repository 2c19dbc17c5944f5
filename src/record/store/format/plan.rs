//! A plan as it is saved.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::metric::SavedMetric;
use crate::plan::{Design, Gates, Keys, NamedGate, Origin, Phase, Plan, Point, Value, Variant};

#[derive(Serialize, Deserialize)]
pub struct SavedPlan {
    variants: Vec<SavedVariant>,
    points: Vec<SavedPoint>,
    margin: f64,
    #[serde(default)]
    metric: Option<String>,
    gate: Option<f64>,
    #[serde(default)]
    named_gates: Vec<SavedGate>,
    destroy: Vec<String>,
    time: Option<Duration>,
    rounds: Option<u32>,
    seed: u64,
    chain: bool,
    origin: Option<SavedOrigin>,
}

#[derive(Serialize, Deserialize)]
struct SavedGate {
    metric: String,
    loss: f64,
}

#[derive(Serialize, Deserialize)]
struct SavedVariant {
    name: String,
    keys: SavedKeys,
}

#[derive(Serialize, Deserialize)]
struct SavedPoint {
    workload: String,
    label: String,
    phases: Vec<SavedPhase>,
    keys: Vec<SavedKeys>,
}

#[derive(Serialize, Deserialize)]
pub struct SavedPhase {
    name: String,
    primary: SavedMetric,
    params: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct SavedOrigin {
    arguments: Vec<String>,
    file: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct SavedKeys(BTreeMap<String, SavedValue>);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum SavedValue {
    Count(u64),
    Size(u64),
    Percent(f64),
    Time(Duration),
    Switch(bool),
    List(Vec<String>),
    Path(String),
    Text(String),
}

impl From<&Plan> for SavedPlan {
    fn from(plan: &Plan) -> Self {
        // Imported results are never saved, so every saved plan has the same design.
        let Plan { variants, points, margin, metric, gates, destroy, time, rounds, seed, chain, origin, design: _ } =
            plan.clone();
        let variants =
            variants.into_iter().map(|Variant { name, keys }| SavedVariant { name, keys: (&keys).into() }).collect();
        let points = points.into_iter().map(Into::into).collect();
        let origin = origin.map(|Origin { arguments, file }| SavedOrigin { arguments, file });
        let gate = gates.primary;
        let named_gates =
            gates.named.into_iter().map(|NamedGate { metric, loss }| SavedGate { metric, loss }).collect();
        Self { variants, points, margin, metric, gate, named_gates, destroy, time, rounds, seed, chain, origin }
    }
}

impl From<SavedPlan> for Plan {
    fn from(saved: SavedPlan) -> Self {
        let SavedPlan {
            variants,
            points,
            margin,
            metric,
            gate,
            named_gates,
            destroy,
            time,
            rounds,
            seed,
            chain,
            origin,
        } = saved;
        let variants =
            variants.into_iter().map(|SavedVariant { name, keys }| Variant { name, keys: keys.into() }).collect();
        let points = points.into_iter().map(Into::into).collect();
        let origin = origin.map(|SavedOrigin { arguments, file }| Origin { arguments, file });
        let named = named_gates.into_iter().map(|SavedGate { metric, loss }| NamedGate { metric, loss }).collect();
        let gates = Gates { primary: gate, named };
        let design = Design::Interleaved;
        Self { variants, points, margin, metric, gates, destroy, time, rounds, seed, chain, origin, design }
    }
}

impl From<Point> for SavedPoint {
    fn from(Point { workload, label, phases, keys }: Point) -> Self {
        Self {
            workload,
            label,
            phases: phases.iter().map(Into::into).collect(),
            keys: keys.iter().map(Into::into).collect(),
        }
    }
}

impl From<SavedPoint> for Point {
    fn from(SavedPoint { workload, label, phases, keys }: SavedPoint) -> Self {
        Self {
            workload,
            label,
            phases: phases.into_iter().map(Into::into).collect(),
            keys: keys.into_iter().map(Into::into).collect(),
        }
    }
}

impl From<&Phase> for SavedPhase {
    fn from(Phase { name, primary, params }: &Phase) -> Self {
        Self { name: name.clone(), primary: primary.into(), params: params.clone() }
    }
}

impl From<SavedPhase> for Phase {
    fn from(SavedPhase { name, primary, params }: SavedPhase) -> Self {
        Self { name, primary: primary.into(), params }
    }
}

impl From<&Keys> for SavedKeys {
    fn from(keys: &Keys) -> Self {
        Self(keys.iter().map(|(name, value)| (name.to_owned(), value.clone().into())).collect())
    }
}

impl From<SavedKeys> for Keys {
    fn from(saved: SavedKeys) -> Self {
        saved.0.iter().map(|(name, value)| (name.as_str(), value.clone().into())).collect()
    }
}

impl From<Value> for SavedValue {
    fn from(value: Value) -> Self {
        match value {
            Value::Count(count) => Self::Count(count),
            Value::Size(bytes) => Self::Size(bytes),
            Value::Percent(fraction) => Self::Percent(fraction),
            Value::Time(time) => Self::Time(time),
            Value::Switch(on) => Self::Switch(on),
            Value::List(items) => Self::List(items),
            Value::Path(path) => Self::Path(path),
            Value::Text(text) => Self::Text(text),
        }
    }
}

impl From<SavedValue> for Value {
    fn from(saved: SavedValue) -> Self {
        match saved {
            SavedValue::Count(count) => Self::Count(count),
            SavedValue::Size(bytes) => Self::Size(bytes),
            SavedValue::Percent(fraction) => Self::Percent(fraction),
            SavedValue::Time(time) => Self::Time(time),
            SavedValue::Switch(on) => Self::Switch(on),
            SavedValue::List(items) => Self::List(items),
            SavedValue::Path(path) => Self::Path(path),
            SavedValue::Text(text) => Self::Text(text),
        }
    }
}

//! Makes a point of each part of a workload that can list its parts, such as the benchmarks of a harness.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use anyhow::{Result, ensure};

use super::{RunContext, budget, schedule, visits};
use crate::host::Halt;
use crate::plan::scheduling::TRIAL;
use crate::plan::{Catalogue, Plan, Point, Value};
use crate::protocol::{Limit, Load, Method, Parts, RoundPlan};
use crate::record::Purpose;
use crate::text::first_few;

const MOST_PARTS: usize = 10_000;
const MOST_NAMED: usize = 5;

/// The parts of one point, which all of its variants have.
pub struct Split {
    point: usize,
    key: String,
    parts: Vec<String>,
    length: Duration,
}

/// Asks each point that has parts for its list. One that fails to list them stays whole, and so shows its failure when
/// it runs. The notes say what is left out.
pub fn list(plan: &Plan, context: &mut RunContext) -> Result<(Vec<Split>, Vec<String>), Halt> {
    let mut splits = Vec::new();
    let mut notes = Vec::new();
    for (point, traits) in context.point_traits.iter().enumerate() {
        let Parts::Listed { key, length } = traits.parts.clone() else { continue };
        let round = RoundPlan {
            point,
            purpose: Purpose::Pilot,
            order: (0..plan.variants.len()).collect(),
            method: Method::Whole { warmup: Duration::ZERO, limit: Limit::Runs(1), sustain: None },
            inspect: false,
            listen: false,
            lists: true,
            layout: 0,
            profile_kind: None,
            load: Load::Planned,
            timeout: schedule::timeout(&plan.points[point], traits),
            seed: 0,
        };
        let lists = visits::run(context.host, &[round], |_| false, None)?.remove(0).parts;
        let sets: Vec<HashSet<&String>> = lists.values().map(HashSet::from_iter).collect();
        let mut seen = HashSet::new();
        let all = lists.values().flatten().filter(|part| seen.insert(*part)).cloned();
        let (parts, others): (Vec<_>, Vec<_>) = all.partition(|part| sets.iter().all(|set| set.contains(part)));
        if lists.len() < plan.variants.len() || parts.is_empty() {
            continue;
        }
        if !others.is_empty() {
            let named = first_few(&others, MOST_NAMED, ", ");
            notes.push(context.secrets.scrub(&format!("not compared, because only some variants have it: {named}")));
        }
        let length = budget::length_of_part(plan, parts.len(), length);
        splits.push(Split { point, key, parts, length });
    }
    Ok((splits, notes))
}

/// The start that all of `parts` share, up to a colon and a space.
fn shared_start(parts: &[String]) -> &str {
    let starts: BTreeSet<&str> = parts.iter().map(|part| part.find(": ").map_or("", |end| &part[..end + 2])).collect();
    if starts.len() == 1 { starts.first().unwrap_or(&"") } else { "" }
}

/// Replaces each point that is split by a point for each of its parts.
pub fn apply(plan: &mut Plan, splits: &[Split], catalogue: &Catalogue) -> Result<()> {
    let count: usize = splits.iter().map(|split| split.parts.len()).sum();
    ensure!(count <= MOST_PARTS, "{count} benchmarks are more than the limit of {MOST_PARTS}; choose some of them");
    for split in splits.iter().rev() {
        let whole = plan.points.remove(split.point);
        let start = shared_start(&split.parts).len();
        let point = |part: &String| {
            let mut keys = whole.keys.clone();
            for own in &mut keys {
                own.insert(&split.key, Value::Text(part.clone()));
                own.set(TRIAL, Value::Time(own.time(TRIAL).unwrap_or(split.length)));
            }
            let phases = catalogue.workload(&whole.workload).map(|entry| entry.phases(&keys)).transpose()?;
            let label = format!("{} {}", whole.label, &part[start..]).trim_start().to_owned();
            Ok(Point { workload: whole.workload.clone(), label, phases: phases.unwrap_or_default(), keys })
        };
        let points = split.parts.iter().map(point).collect::<Result<Vec<_>>>()?;
        plan.points.splice(split.point..split.point, points);
    }
    Ok(())
}

//! abperf's own results files, to compare before and after a change made by hand.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::Result;

use super::{Reading, Run};
use crate::plan::{AcrossFiles, Catalogue, scheduling};
use crate::record::{self, Record, Samples, Store};
use crate::units::Direction;

/// Whether the file is an SQLite database. A pipe is not looked into, since that would take its first bytes.
pub fn is_results_file(path: &Path) -> bool {
    let mut header = [0; 16];
    let is_read = path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut header)).is_ok();
    is_read && header == *b"SQLite format 3\0"
}

pub fn read(path: &Path, catalogue: &Catalogue) -> Result<Reading> {
    let (record, mut reading) = (Store::load(path)?, Reading::of("abperf"));
    for point in 0..record.points.len() {
        for variant in 0..record.plan.variants.len() {
            add_runs(&record, catalogue, point, variant, &mut reading);
        }
    }
    anyhow::ensure!(!reading.runs.is_empty() || !reading.failures.is_empty(), "it has no finished round");
    Ok(reading)
}

fn add_runs(record: &Record, catalogue: &Catalogue, point: usize, variant: usize, reading: &mut Reading) {
    let (planned, recorded, named) =
        (&record.plan.points[point], &record.points[point].variants[variant], &record.plan.variants[variant]);
    let meaning = |name: &str| catalogue.meaning(&planned.workload, name);
    let mut shape = Run::new(&planned.workload, None, 0);
    shape.variant = (record.plan.variants.len() > 1).then(|| named.name.clone());
    for (name, value) in planned.common_keys().iter() {
        let is_swept = planned.label.contains(&format!("{name}="));
        match meaning(name).across_files {
            AcrossFiles::Amount => shape.amount(name, Some(value)),
            AcrossFiles::Reported if !is_swept => shape.fact(name, Some(value)),
            AcrossFiles::Ignored if !is_swept => {}
            _ => shape.param(name, Some(value)),
        }
    }
    let meanings = || planned.keys[variant].iter().map(|(name, _)| meaning(name));
    shape.is_paced = meanings().any(|meaning| meaning.paces);
    let has_own_length = meanings().any(|meaning| meaning.sets_length);
    let own = recorded.facts.clone().unwrap_or_default();
    let names = record.facts.keys().chain(own.keys()).filter(|name| !recorded.changed.contains_key(*name));
    let mut facts: record::Facts =
        names.filter_map(|name| Some((name.clone(), record::fact(&record.facts, &own, name)?.into()))).collect();
    facts.append(&mut shape.facts);
    shape.invalid = recorded.faults.first().cloned();
    if recorded.counted.iter().all(|samples| samples.trials == 0) {
        reading.failures.extend(shape.invalid.as_ref().map(|fault| format!("{}: {fault}", named.name)));
    }

    for (phase, samples) in planned.phases.iter().zip(&recorded.counted) {
        let Some(primary) = samples.series(&phase.primary) else { continue };
        let others = || samples.series.iter().filter(|series| series.metric != phase.primary);
        for (index, round) in primary.values.keys().enumerate() {
            let mut run = Run {
                number: index as u32 + 1,
                seconds: Some(samples.seconds / f64::from(samples.trials)),
                wrote: samples.mostly_wrote(),
                timeline: of_round(&samples.timelines, *round),
                steadiness: of_round(&samples.steadiness, *round),
                is_paced: shape.is_paced && phase.primary.better == Direction::Lower,
                ..shape.clone()
            };
            run.phase = Some(phase.name.clone()).filter(|name| !name.is_empty());
            // Only the first run carries the facts, since a thousand sysctls are the same in every round.
            if index == 0 {
                run.facts.clone_from(&facts);
                run.fact(scheduling::TRIAL.name(), chosen_length(samples).filter(|_| !has_own_length));
            }
            [primary]
                .into_iter()
                .chain(others())
                .for_each(|series| run.add(series.metric.clone(), series.values.get(round).copied()));
            reading.runs.push(run);
        }
    }
}

fn of_round<T: Clone>(all: &[(u32, T)], round: u32) -> Option<T> {
    all.binary_search_by_key(&round, |(own, _)| *own).ok().map(|place| all[place].1.clone())
}

/// How long the trials were, to one digit. Work that has no latencies was not timed by abperf's clock.
fn chosen_length(samples: &Samples) -> Option<String> {
    if samples.latencies.is_empty() {
        return None;
    }
    let rounded: f64 = format!("{:.0e}", samples.seconds / f64::from(samples.trials)).parse().ok()?;
    Some(format!("about {rounded} s"))
}

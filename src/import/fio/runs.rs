//! Turns a report's entries into runs.

use std::collections::HashMap;

use super::{ALL_CLIENTS, DirectionStats, FioEntry, FioReport, LogFiles, options, pace, status, totals};
use crate::import::{InferredParam, Reading, Run};
use crate::units::{Metric, rough_size, spell_size};

/// Engines that reach no storage.
const UNSTORED: &[&str] = &["null", "net", "netsplice", "rdma", "cpuio"];
/// How far chance may move the mean size of a request, as a share of it, or one direction's share of a mix.
const CHANCE: f64 = 0.08;

/// Entries of one name in one group ran side by side, as `numjobs` and several clients do, and are one run.
pub(super) fn add(report: &FioReport, number: usize, logs: Option<&LogFiles>, reading: &mut Reading) {
    let (sums, jobs): (Vec<&FioEntry>, Vec<&FioEntry>) = report.jobs.iter().partition(|job| job.name == ALL_CLIENTS);
    let mut phases: Vec<Vec<&FioEntry>> = Vec::new();
    let mut places = HashMap::new();
    for job in jobs {
        let place = *places.entry((&job.name, job.group)).or_insert(phases.len());
        phases.resize(phases.len().max(place + 1), Vec::new());
        phases[place].push(job);
    }
    // A client adds up all that it is sent, even groups that ran one after another, so its sum is right only for a
    // single phase.
    let sum = sums.last().copied().filter(|_| phases.len() == 1);
    let fault = report.fault();
    let mut first_groups = HashMap::new();
    for jobs in &phases {
        let FioEntry { name, group, .. } = jobs[0];
        let is_first = *first_groups.entry(name).or_insert(group) == group;
        let phase = if is_first { name.clone() } else { format!("{name} (group {group})") };
        let mut run = Run::new("fio", Some(&phase), number);
        measure(&mut run, jobs, sum);
        describe(&mut run, jobs, reading);
        run.fact("fio version", report.version.as_ref());
        let own_fault = jobs.iter().chain(&sum).find_map(|job| job.fault.clone());
        run.invalid = fault.clone().or(own_fault).or_else(|| jobs.iter().find_map(|job| pace::shortfall(job)));
        reading.runs.push(run);
        add_timeline(jobs, logs, reading);
    }
}

/// Gives the last run a timeline: from its logs, which are finer, or else from its interim reports.
fn add_timeline(jobs: &[&FioEntry], logs: Option<&LogFiles>, reading: &mut Reading) {
    let index = reading.runs.len() - 1;
    match logs.and_then(|logs| logs.timeline(jobs).transpose()) {
        Some(Ok((timeline, log))) => {
            reading.logs.push(log);
            reading.add_timeline(index, Ok(timeline));
        }
        Some(Err(why)) => reading.note_unusable_intervals(&why),
        None => {}
    }
    if reading.runs[index].timeline.is_none()
        && let Some(timeline) = status::timeline(jobs).transpose()
    {
        reading.add_timeline(index, timeline);
    }
}

fn measure(run: &mut Run, jobs: &[&FioEntry], sum: Option<&FioEntry>) {
    totals::add(run, sum.as_ref().map_or(jobs, std::slice::from_ref));
    if jobs.len() > 1 {
        for (job, number) in jobs.iter().zip(1..) {
            let host = job.host.as_ref().map(|host| format!(" on {host}")).unwrap_or_default();
            for (metric, value) in totals::total(&[job]) {
                run.add_extra(metric.for_part(&format!("job {number}{host}:")), Some(value));
            }
        }
    }
    for direction in &jobs[0].directions {
        run.add_extra(Metric::time(&format!("{} runtime", direction.name)), Some(direction.seconds));
    }
    run.greatest_latency = jobs.iter().filter_map(|job| job.greatest_latency()).reduce(f64::max);
    run.seconds = jobs.iter().map(|job| job.seconds()).reduce(f64::max);
}

fn describe(run: &mut Run, jobs: &[&FioEntry], reading: &mut Reading) {
    options::describe(run, jobs, reading);
    run.is_paced = jobs.iter().any(|job| pace::is_paced(&job.options));
    run.wrote = jobs.iter().any(|job| job.wrote());
    let count = jobs.iter().fold(0, |count: u64, job| count.saturating_add(job.members.unwrap_or(1)));
    let is_news = count > 1 && run.params.get("numjobs") != Some(&count.to_string());
    if is_news || jobs[0].members.is_some() {
        run.param("jobs", Some(count));
    }
    let directions = Vec::from_iter(jobs.iter().flat_map(|job| &job.directions));
    if jobs[0].options.is_empty() {
        infer_size(run, "bs", &directions);
        add_mix_signs(run, &directions);
    } else if jobs[0].members.is_some() {
        // The normal output names a range of sizes and a mixed mode, but not their shares.
        if jobs.iter().any(|job| job.options.get("bs").is_some_and(|sizes| sizes.contains('-'))) {
            infer_size(run, "mean bs", &directions);
        }
        if jobs.iter().any(|job| options::directions(&job.options).len() > 1) {
            add_mix_signs(run, &directions);
        }
    }
}

impl FioEntry {
    pub fn wrote(&self) -> bool {
        let options = self.sure_options();
        let only_reads =
            options::directions(&options) == [0] || (!self.options.is_empty() && !self.options.contains_key("rw"));
        let is_stored = options.get("ioengine").is_none_or(|engine| !UNSTORED.contains(&engine.as_str()));
        is_stored
            && self.directions.iter().any(|own| if own.name == "mixed" { !only_reads } else { own.name != "read" })
    }
}

/// Infers the size of a job's requests from its rates. Terse and old output name no options, so only that can tell jobs
/// with different block sizes apart.
fn infer_size(run: &mut Run, name: &'static str, directions: &[&DirectionStats]) {
    let (rate, bandwidth) = totals::rates(directions);
    if rate <= 0.0 {
        return;
    }
    // Each rate was rounded down to whole operations or KiB.
    let lost = directions.len() as f64;
    let sizes = bandwidth / (rate + lost) * (1.0 - CHANCE)..=(bandwidth + 1024.0 * lost) / rate * (1.0 + CHANCE);
    let size = bandwidth / rate;
    let power_of_two = size.log2().round().exp2();
    let text = if sizes.contains(&power_of_two) { spell_size(power_of_two as u64) } else { rough_size(size) };
    run.inferred.push(InferredParam { name, text, range: sizes });
}

fn add_mix_signs(run: &mut Run, directions: &[&DirectionStats]) {
    let (rate, _) = totals::rates(directions);
    let operations: f64 = directions.iter().map(|own| own.operations()).sum();
    if rate <= 0.0 || operations <= 0.0 || directions.iter().any(|own| own.name == "mixed") {
        return;
    }
    let chance = CHANCE + directions.len() as f64 / rate;
    for (param, name) in [("reads", "read"), ("trims", "trim")] {
        let done = directions.iter().filter(|own| own.name == name).fold(0.0, |sum, own| sum + own.operations());
        let share = done / operations;
        run.inferred.push(InferredParam {
            name: param,
            text: format!("{:.0}%", share * 100.0),
            range: share - chance..=share + chance,
        });
    }
}

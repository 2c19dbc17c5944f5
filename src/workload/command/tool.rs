//! Takes a known tool's own results from a command's output.

use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::{Result, bail, ensure};

use super::printed::Printed;
use super::shell::RunUsage;
use crate::import::{self, Run, ToolOutput};
use crate::protocol::{TOOL_FACT, ToolReport};
use crate::record::{Measured, Steadiness};
use crate::text::numbered;
use crate::workload::Findings;

const MOST_PHASES: usize = 200;
/// A tool's results may claim this many times as long as its command took. It may print the time that it was given, and
/// pgbench at a fixed rate ends early once no more work is due.
const SLACK: f64 = 1.5;
const ROUNDING_SECONDS: f64 = 0.001;

/// Adds a known tool's results to `found`, if the output has any. If `wants_steady`, writes are judged by their shape.
pub fn read(printed: &Printed, usage: &RunUsage, wants_steady: bool, found: &mut Findings) -> Result<()> {
    // The tools warn on standard error, and a warning belongs before the results that it spoils.
    let text = format!("{}\n{}", printed.stderr, printed.stdout);
    let reading = import::recognise(&ToolOutput { path: None, text: &text })?;
    if reading.tool.is_empty() {
        return Ok(());
    }
    ensure!(printed.is_whole, "{} printed more than can be read; ask it for less, or set tool=false", reading.tool);
    found.output = Some(text);
    if let Some(why) = reading.failures.iter().chain(reading.runs.iter().filter_map(|run| run.invalid.as_ref())).next()
    {
        bail!("{}: {why}", reading.tool);
    }

    let mut phases: Vec<(String, Vec<&Run>)> = Vec::new();
    for run in reading.runs.iter().filter(|run| !run.values.is_empty()) {
        let name = |run: &Run| run.phase.clone().or(run.variant.clone()).unwrap_or(run.workload.clone());
        let namesakes = phases.iter().filter(|(_, runs)| name(runs[0]) == name(run)).count();
        match phases.iter_mut().find(|(_, runs)| name(runs[0]) == name(run) && runs[0].params == run.params) {
            Some((_, runs)) => runs.push(run),
            None => phases.push((numbered(&name(run), namesakes + 1), vec![run])),
        }
        ensure!(phases.len() <= MOST_PHASES, "{} printed more than the limit of {MOST_PHASES} cells", reading.tool);
    }
    for (name, runs) in &phases {
        let is_shared = |param, value| phases.iter().all(|(_, runs)| runs[0].params.get(param) == Some(value));
        for (param, value) in &runs[0].params {
            let fact = if is_shared(param, value) {
                format!("{TOOL_FACT}{param}")
            } else {
                format!("{TOOL_FACT}{param} in {name}")
            };
            found.facts.insert(fact, value.clone());
        }
        let versions = runs[0].facts.iter().filter(|(name, _)| name.ends_with("version"));
        found.facts.extend(versions.map(|(name, version)| (format!("{TOOL_FACT}{name}"), version.clone())));
        let mut measured = mean(name, runs);
        let reached_device = measured.wrote && (usage.bytes_written > 0.0 || runs[0].is_client);
        if wants_steady && reached_device && measured.timeline.is_some() {
            let is_all_its_own = phases.len() == 1 && !runs[0].is_client;
            let bytes_written = is_all_its_own.then_some(usage.bytes_written);
            measured.steadiness = Some(Steadiness::ByShape { bytes_written });
        }
        found.reported.push(measured);
    }
    found.is_calibrated = reading.runs.iter().any(|run| run.is_calibrated);
    found.notes.extend(reading.notes.iter().cloned());
    if !phases.is_empty() {
        // Runs may have been side by side, so their times are not added up.
        let longest = reading.runs.iter().filter_map(|run| run.seconds).fold(0.0, f64::max);
        found.report = Some(ToolReport {
            tool: reading.tool.clone(),
            paced: phases.iter().map(|(_, runs)| runs.iter().any(|run| run.is_paced)).collect(),
            is_too_long: longest > usage.wall.as_secs_f64() * SLACK + ROUNDING_SECONDS,
            digest: digest(&reading.runs),
        });
    }
    Ok(())
}

fn digest(runs: &[Run]) -> u64 {
    let mut hasher = DefaultHasher::new();
    for (metric, value) in runs.iter().flat_map(|run| run.values.iter().chain(&run.extras)) {
        (metric, value.to_bits()).hash(&mut hasher);
    }
    hasher.finish()
}

/// A tool's own iterations share a trial, and so are one sample. Its timeline is the last iteration's.
fn mean(name: &str, runs: &[&Run]) -> Measured {
    let mean = |metric| Some(runs.iter().map(|run| run.value(metric)).sum::<Option<f64>>()? / runs.len() as f64);
    Measured {
        name: name.into(),
        seconds: runs.iter().filter_map(|run| run.seconds).sum(),
        wrote: runs.iter().any(|run| run.wrote),
        values: runs[0].values.iter().filter_map(|(metric, _)| Some((metric.clone(), mean(metric)?))).collect(),
        timeline: runs.last().and_then(|run| run.timeline.clone()),
        ..Measured::default()
    }
}

//! mdtest. It prints only a summary of its iterations, so their mean is one run.

use anyhow::Result;

use super::scan::{self, Block};
use super::{Reading, Run, Source};
use crate::units::Metric;

/// Flags for the place, the repeats, the seed and the output.
const IGNORED: &[&str] = &["-d", "-i", "-G", "-v", "-V", "-x", "-P", "-Z", "--save"];

pub fn read(source: &Source) -> Result<Reading> {
    let mut reading = Reading::of("mdtest");
    if source.text.contains("total task(s)")
        || (source.text.contains("SUMMARY") && source.text.contains("Tree creation"))
    {
        scan::blocks(source.text, &["-- started at", "mdtest-"])
            .iter()
            .for_each(|block| read_block(block, &mut reading));
    }
    Ok(reading)
}

fn read_block(block: &Block, reading: &mut Reading) {
    let mut shape = Run::new("mdtest", None, 0);
    shape.fact("mdtest version", block.field("mdtest-").and_then(|rest| rest.split(' ').next()));
    shape.param("flags", block.field("Command line used").map(|command| scan::flags(command, IGNORED)));
    shape.param("nodes", block.line_with("total task(s)").and_then(|line| scan::number_before(line, "node(s)")));
    let (first, mut group, mut tables, mut is_time) = (reading.runs.len(), reading.runs.len(), 0, false);
    for line in &block.lines {
        if line.contains(" tasks, ") && line.starts_with(|c: char| c.is_ascii_digit()) {
            shape.param("work", Some(line));
            tables = 0;
        } else if line.starts_with("SUMMARY") {
            // A second table is of seconds, whatever its heading says.
            (tables, is_time) = (tables + 1, tables > 0 || line.starts_with("SUMMARY time"));
            if tables == 1 {
                (group, shape.number) = (reading.runs.len(), reading.runs.last().map_or(0, |run| run.number) + 1);
            }
        } else if let Some((phase, mean)) = row(line).filter(|_| tables > 0) {
            let known = reading.runs[group..].iter_mut().rev().take(16).find(|run| run.phase.as_ref() == Some(&phase));
            match known {
                Some(run) if is_time => {
                    run.seconds = Some(mean);
                    run.add_extra(Metric::time("time"), Some(mean));
                }
                None if !is_time || tables == 1 => {
                    let values = vec![(if is_time { Metric::time("time") } else { Metric::operations() }, mean)];
                    reading.runs.push(Run { phase: Some(phase), values, ..shape.clone() });
                }
                _ => {}
            }
        }
    }
    let is_fault = |line: &&&str| {
        line.contains("FAILED in") || line.starts_with("ERROR") || line.contains("verifying the data on read")
    };
    let fault = block.lines.iter().find(is_fault).map(|line| line.chars().take(200).collect::<String>());
    reading.runs[first..].iter_mut().for_each(|run| run.invalid.clone_from(&fault));
    if reading.runs.len() == first && block.line_with("total task(s)").is_some() {
        reading.failures.push(fault.unwrap_or("mdtest's output ends before its summary".into()));
    }
}

/// An operation and its mean, which in every layout comes just before the deviation. 0.000 marks a
/// phase that did not run.
fn row(line: &str) -> Option<(String, f64)> {
    let words: Vec<&str> = line.split([' ', '\t', ':']).filter(|word| !word.is_empty()).collect();
    let [kind @ ("Directory" | "File" | "Tree"), operation, ref numbers @ ..] = words[..] else { return None };
    let numbers: Vec<f64> = numbers.iter().map(|word| word.parse().ok()).collect::<Option<_>>()?;
    let [_, _, .., mean, _] = numbers[..] else { return None };
    (mean > 0.0 && mean.is_finite()).then(|| (format!("{} {operation}", kind.to_lowercase()), mean))
}

//! Reads mdtest. mdtest prints only a summary of its iterations, so their mean is one run.

use anyhow::Result;

use super::ior::options::OptionKind::{Amount, IgnoredSwitch, IgnoredValue, Setting, Switch};
use super::ior::options::{self, KnownOption};
use super::scan::{self, Section, Span};
use super::{Reading, Run, ToolOutput};
use crate::units::Metric;

/// mdtest's options. Where mdtest has only a letter, the name is abperf's own.
pub const OPTIONS: &[KnownOption] = &[
    ('a', "api", Setting),
    ('b', "branches", Amount),
    ('B', "no-barriers", Setting),
    ('c', "collective-creates", Switch),
    ('C', "create", Switch),
    ('d', "directory", IgnoredValue),
    ('D', "directories-only", Switch),
    ('e', "bytes-read", Amount),
    ('E', "read", Switch),
    ('f', "first-tasks", IgnoredValue),
    ('F', "files-only", Switch),
    ('g', "global-layout", Switch),
    ('G', "data-seed", IgnoredValue),
    ('i', "iterations", IgnoredValue),
    ('I', "items-per-directory", Amount),
    ('k', "mknod", Switch),
    ('l', "last-tasks", IgnoredValue),
    ('L', "leaves-only", Switch),
    ('n', "items", Amount),
    ('N', "neighbour-stride", Setting),
    ('p', "delay", Setting),
    ('P', "print-rate-and-time", IgnoredSwitch),
    ('r', "remove", Switch),
    ('R', "random", Switch),
    ('s', "task-stride", IgnoredValue),
    ('S', "shared-file", Switch),
    ('t', "time-directories", Switch),
    ('T', "stat", Switch),
    ('u', "unique-directories", Switch),
    ('U', "rename", Switch),
    ('v', "verbose", IgnoredSwitch),
    ('V', "verbosity", IgnoredValue),
    ('w', "bytes-written", Amount),
    ('W', "stonewall", Amount),
    ('x', "status-file", IgnoredValue),
    ('X', "verify-read", Switch),
    ('y', "fsync", Switch),
    ('Y', "sync-after-phase", Switch),
    ('z', "depth", Amount),
    ('Z', "print-time", IgnoredSwitch),
    (' ', "print-all-procs", IgnoredSwitch),
    (' ', "random-seed", IgnoredValue),
    (' ', "savePerOpDataCSV", IgnoredValue),
    (' ', "saveRankPerformanceDetails", IgnoredValue),
    (' ', "showRankStatistics", IgnoredSwitch),
    (' ', "warningAsErrors", IgnoredSwitch),
];
const KINDS: &[&str] = &["Directory", "File", "Tree"];
/// Each operation's name, and whether it writes.
const OPERATIONS: &[(&str, bool)] =
    &[("creation", true), ("stat", false), ("read", false), ("rename", true), ("removal", true)];

pub fn read(source: &ToolOutput) -> Result<Reading> {
    let mut reading = Reading::of("mdtest");
    let has = |text: &str| source.text.contains(text);
    if has("total task(s)") || (has("SUMMARY") && has("Tree creation")) {
        for section in scan::sections(source.text, &["-- started at", "mdtest-"]) {
            read_section(&section, &mut reading)?;
        }
    }
    Ok(reading)
}

fn read_section(section: &Section, reading: &mut Reading) -> Result<()> {
    let mut template = Run::new("mdtest", None, 0);
    let launch = section.line_with("total task(s)");
    let command = section.field("Command line used");
    template.fact("mdtest version", section.field("mdtest-").map(|rest| rest.until(" ").excerpt()));
    template.param("nodes", launch.map(|line| line.number_before("node(s)")).transpose()?.flatten());
    if let Some(command) = command {
        options::declare(&mut template, command, OPTIONS)?;
    }

    let first = reading.runs.len();
    let mut group = first;
    let mut tables = 0;
    let mut is_time = false;
    for line in section.lines.iter().copied() {
        if let Some((tasks, items)) = line.around(" tasks, ").filter(|(tasks, _)| tasks.count().is_ok()) {
            template.param("tasks", Some(tasks.count()?));
            template.amount("work", command.is_none().then(|| items.excerpt()));
            tables = 0;
        } else if line.starts_with("SUMMARY") {
            // A second table is of seconds, whatever its heading says.
            is_time = tables > 0 || line.starts_with("SUMMARY time");
            tables += 1;
            if tables == 1 {
                group = reading.runs.len();
                template.number = reading.runs.last().map_or(0, |run| run.number) + 1;
            }
        } else if tables > 0
            && let Some((phase, wrote, mean)) = row(line)?
        {
            // A linear search is enough, since mdtest has only fifteen phases.
            match reading.runs[group..].iter_mut().find(|run| run.phase.as_ref() == Some(&phase)) {
                Some(run) if is_time && tables > 1 => {
                    run.seconds = Some(mean);
                    run.add_extra(Metric::time("time"), Some(mean));
                }
                None if tables == 1 => {
                    let values = vec![(if is_time { Metric::time("time") } else { Metric::operations() }, mean)];
                    let seconds = is_time.then_some(mean);
                    reading.runs.push(Run { phase: Some(phase), values, seconds, wrote, ..template.clone() });
                }
                _ => {}
            }
        }
    }

    let is_fault = |line: &&Span| {
        line.contains("FAILED in") || line.starts_with("ERROR") || line.contains("verifying the data on read")
    };
    let fault = section.lines.iter().find(is_fault).map(|line| line.excerpt());
    reading.runs[first..].iter_mut().for_each(|run| run.invalid.clone_from(&fault));
    if reading.runs.len() == first && launch.is_some() {
        let why = match tables {
            1.. if is_time => "all of mdtest's times round to 0.000; leave out -Z, and it prints rates",
            _ => "mdtest's output ends before its summary",
        };
        reading.failures.push(fault.unwrap_or(why.into()));
    }
    Ok(())
}

/// Reads a row of the summary: the phase, whether it writes, and its mean. In every layout the mean comes just before
/// the deviation. 0.000 marks a phase that did not run.
fn row(line: Span) -> Result<Option<(String, bool, f64)>> {
    let words: Vec<&str> = line.text.split([' ', '\t', ':']).filter(|word| !word.is_empty()).collect();
    let [kind, operation, ref cells @ ..] = words[..] else { return Ok(None) };
    let known = OPERATIONS.iter().find(|(name, _)| *name == operation).filter(|_| KINDS.contains(&kind));
    // With -v, each iteration prints a line that starts like a row.
    let Some((_, wrote)) = known.filter(|_| !line.contains("ops/sec")) else { return Ok(None) };
    // --showRankStatistics adds three cells.
    let ([_, _, mean, _] | [_, _, _, _, _, mean, _]) = cells else {
        return Err(line.error(format_args!("expected Max, Min, Mean and Std Dev, and found {} cells", cells.len())));
    };
    // A phase that is faster than the clock has no rate.
    if *mean == "inf" {
        return Ok(None);
    }
    let mean = line.part(mean).number()?;
    Ok((mean > 0.0).then(|| (format!("{} {operation}", kind.to_lowercase()), *wrote, mean)))
}

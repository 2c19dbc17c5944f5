//! Reads IO-500: the output of the script and of the program, `result_summary.txt` and `result.txt`.

use anyhow::Result;

use super::ior::options;
use super::scan::{self, Section, Span};
use super::{Reading, Run, ToolOutput, ior, md_workbench, mdtest};
use crate::units::Metric;

const GIB: f64 = 1_073_741_824.0;
/// The script's `GB/s` is binary too.
const BANDWIDTH: &[(&str, f64)] = &[("GiB/s", GIB), ("GB/s", GIB)];
const METADATA: &[(&str, f64)] = &[("kIOPS", 1e3), ("kiops", 1e3)];
const STONEWALL_SECONDS: f64 = 300.0;
/// This bounds damaged input: no version of IO-500 has half as many phases.
const MOST_PHASES: usize = 64;

pub fn read(source: &ToolOutput) -> Result<Reading> {
    let mut reading = Reading::of("IO-500");
    if source.text.contains("[RESULT") {
        read_lines(source.text, &mut reading)?;
    } else if source.text.contains("[ior-easy-write]") {
        read_sections(source.text, &mut reading)?;
    }
    let is_short = |run: &Run| {
        run.phase.as_ref().is_some_and(|phase| phase.ends_with("write"))
            && run.seconds.is_some_and(|time| time < STONEWALL_SECONDS)
    };
    if reading.runs.iter().any(is_short) {
        reading.note("a write phase lasted under 300 s, so the score is unofficial");
    }
    Ok(reading)
}

/// Adds a phase to the current run, or starts the next run with it. The script prints each phase twice.
fn add(reading: &mut Reading, mut run: Run) {
    let last = reading.runs.last().map_or(1, |run| run.number);
    let current = reading.runs.iter().rev().take_while(|known| known.number == last);
    let known = current.take(MOST_PHASES).find(|known| known.phase == run.phase);
    if !run.values.is_empty() && known.is_none_or(|known| known.values != run.values) {
        run.number = last + u32::from(known.is_some());
        run.identity = Some(format!("{:?} {:?}", run.phase, run.values[0].1));
        reading.runs.push(run);
    }
}

fn named(template: &Run, name: &str, is_invalid: bool) -> Run {
    let name = name.replace('_', "-");
    let wrote = ["write", "delete", "create", "bench", "score"].iter().any(|end| name.ends_with(end));
    Run { phase: Some(name), wrote, invalid: is_invalid.then(|| "IO-500 marks it INVALID".into()), ..template.clone() }
}

/// A phase's metric, and the units in which IO-500 gives it.
fn measure(name: &str) -> (Metric, &'static [(&'static str, f64)]) {
    if name.starts_with("ior") { (Metric::bandwidth(), BANDWIDTH) } else { (Metric::operations(), METADATA) }
}

fn phase(mut run: Run, metric: Metric, value: f64, seconds: Option<f64>) -> Run {
    run.seconds = seconds;
    run.add(metric, Some(value));
    run.add_extra(Metric::time("time"), seconds);
    run
}

fn score(mut run: Run, total: f64, bandwidth: Option<f64>, metadata: Option<f64>) -> Run {
    run.add(Metric::score(), Some(total));
    run.add(Metric::bandwidth(), bandwidth);
    run.add(Metric::operations(), metadata);
    run
}

/// A figure without the remark in brackets that may follow it.
fn unmarked(text: Span) -> Span {
    text.until("[")
}

fn read_lines(text: &str, reading: &mut Reading) -> Result<()> {
    let mut template = Run::new("io500", None, 0);
    for line in Span::lines(text) {
        let is_invalid = line.to_lowercase().contains("invalid");
        // A phase that is not part of the score has empty brackets.
        let result = line.after("[RESULT").and_then(|rest| rest.after("]")).or(line.after("[      ]"));
        if let Some(version) = line.without_prefix("IO500 version") {
            template.fact("IO-500 version", version.words().next().map(Span::excerpt));
        } else if let Some(result) = result.filter(|rest| is_result(*rest)) {
            let (figures, time) = result.around(": time").ok_or_else(|| line.error("it ends before its time"))?;
            // The script starts with the kind of phase and its number.
            let figures = figures.after("phase ").and_then(|rest| rest.after(" ")).unwrap_or(figures);
            let name = figures.words().next().map_or("", |word| word.text);
            let (metric, units) = measure(name);
            let value = figures.part(&figures.text[name.len()..]).quantity(units)?;
            let seconds = unmarked(time).quantity(&[("seconds", 1.0)])?;
            if value > 0.0 || line.contains("[RESULT") {
                add(reading, phase(named(&template, name, is_invalid), metric, value, Some(seconds)));
            }
        } else if let Some(rest) = line.after("[SCORE").filter(|rest| rest.contains("Bandwidth")) {
            let name = if rest.starts_with('X') { "extended score" } else { "score" };
            let part = |marker: &str| {
                let part = rest.after(marker).ok_or_else(|| line.error(format_args!("it ends before its {marker}")));
                part.map(|part| unmarked(part.until(":")))
            };
            let bandwidth = part("Bandwidth")?.quantity(BANDWIDTH)?;
            let metadata = part("IOPS")?.quantity(METADATA)?;
            let run = named(&template, name, is_invalid);
            add(reading, score(run, part("TOTAL")?.number()?, Some(bandwidth), Some(metadata)));
        }
    }
    Ok(())
}

/// Whether the rest of a `[RESULT]` line is IO-500's. Other programs also start lines that way.
fn is_result(rest: Span) -> bool {
    let is_phase = |word: Span| {
        word.text == "find"
            || ["ior-", "ior_", "mdtest", "mdworkbench", "find-"].iter().any(|own| word.starts_with(own))
    };
    let mut words = rest.words();
    if rest.contains(" phase ") { words.nth(3) } else { words.next() }.is_some_and(is_phase)
}

fn read_sections(text: &str, reading: &mut Reading) -> Result<()> {
    let mut template = Run::new("io500", None, 0);
    for section in scan::sections(text, &["["]) {
        let name = section.field("[").map_or("", |rest| rest.until("]").text);
        let number = |key: &str| setting(&section, key).map(|value| unmarked(value).number()).transpose();
        template.fact("IO-500 version", setting(&section, "version").map(Span::excerpt));
        template.param("processes", number("procs")?);
        let is_invalid = ["[INVALID]", "ERROR INVALID"].iter().any(|mark| section.line_with(mark).is_some());
        if let Some(total) = number("SCORE")? {
            let run = named(&template, if name == "SCOREX" { "extended score" } else { "score" }, is_invalid);
            add(reading, score(run, total, number("BW")?.map(|gib| gib * GIB), number("MD")?.map(|kilo| kilo * 1e3)));
        } else if let Some(value) = number("score")?.filter(|_| name != "timestamp") {
            let mut run = named(&template, name, is_invalid);
            let programs = [("ior", ior::OPTIONS), ("mdtest", mdtest::OPTIONS), ("mdworkbench", md_workbench::OPTIONS)];
            let known = programs.into_iter().find(|(program, _)| name.starts_with(program));
            if let (Some(command), Some((_, known))) = (setting(&section, "exe"), known) {
                options::declare(&mut run, command, known)?;
            }
            let (metric, units) = measure(name);
            add(reading, phase(run, metric, value * units[0].1, number("t_delta")?));
        }
    }
    Ok(())
}

/// The value of `key = value`. `score` must not find `score-stonewall`.
fn setting<'a>(section: &Section<'a>, key: &str) -> Option<Span<'a>> {
    section.lines.iter().find_map(|line| line.without_prefix(key)?.without_prefix("="))
}

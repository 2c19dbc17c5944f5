//! IO-500: the output of the script and of the program, `result_summary.txt` and `result.txt`.

use anyhow::Result;

use super::scan::{self, after, number_after};
use super::{Reading, Run, Source};
use crate::units::Metric;

/// The script's `GB/s` is this too.
const GIB: f64 = 1_073_741_824.0;
const STONEWALL_SECONDS: f64 = 300.0;

pub fn read(source: &Source) -> Result<Reading> {
    let mut reading = Reading::of("IO-500");
    if source.text.contains("[RESULT") {
        read_lines(source.text, &mut reading);
    } else if source.text.contains("[ior-easy-write]") && source.text.contains("t_start") {
        read_sections(source.text, &mut reading);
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

/// Adds a phase to the run in hand, or starts the next run with it. The script prints each phase twice.
fn add(reading: &mut Reading, mut run: Run) {
    let last = reading.runs.last().map_or(1, |run| run.number);
    let known = reading
        .runs
        .iter()
        .rev()
        .take_while(|known| known.number == last)
        .take(64)
        .find(|known| known.phase == run.phase);
    if !run.values.is_empty() && known.is_none_or(|known| known.values != run.values) {
        run.number = last + u32::from(known.is_some());
        run.identity = Some(format!("{:?} {:?}", run.phase, run.values[0].1));
        reading.runs.push(run);
    }
}

fn phase(shape: &Run, name: &str, score: Option<f64>, seconds: Option<f64>, is_invalid: bool) -> Run {
    let name = name.replace('_', "-");
    let mut run = Run { seconds, invalid: is_invalid.then(|| "IO-500 marks it INVALID".into()), ..shape.clone() };
    match name.starts_with("ior") {
        true => run.add(Metric::bandwidth(), score.map(|score| score * GIB)),
        false => run.add(Metric::operations(), score.map(|score| score * 1e3)),
    }
    run.add_extra(Metric::time("time"), seconds);
    Run { phase: Some(name), ..run }
}

fn score(shape: &Run, name: &str, [total, bandwidth, metadata]: [Option<f64>; 3], is_invalid: bool) -> Run {
    let mut run = phase(shape, name, None, None, is_invalid);
    if total.is_some() {
        run.add(Metric::score(), total);
        run.add(Metric::bandwidth(), bandwidth.map(|score| score * GIB));
        run.add(Metric::operations(), metadata.map(|score| score * 1e3));
    }
    run
}

fn read_lines(text: &str, reading: &mut Reading) {
    let mut shape = Run::new("io500", None, 0);
    for line in scan::lines(text) {
        let is_invalid = line.to_lowercase().contains("invalid");
        if let Some(version) = line.strip_prefix("IO500 version") {
            shape.fact("IO-500 version", version.split_whitespace().next());
        } else if let Some(rest) = after(line, "[RESULT").and_then(|rest| after(rest, "]")) {
            let words: Vec<&str> = rest.split(':').next().unwrap_or_default().split_whitespace().collect();
            if let ([.., name, value, _], Some(seconds)) = (&words[..], number_after(rest, ": time")) {
                add(reading, phase(&shape, name, scan::number(value), Some(seconds), is_invalid));
            }
        } else if let Some(rest) = after(line, "[SCORE") {
            let name = if rest.starts_with('X') { "extended score" } else { "score" };
            add(
                reading,
                score(
                    &shape,
                    name,
                    ["TOTAL", "Bandwidth", ": IOPS"].map(|marker| number_after(rest, marker)),
                    is_invalid,
                ),
            );
        }
    }
}

fn read_sections(text: &str, reading: &mut Reading) {
    let mut shape = Run::new("io500", None, 0);
    for section in scan::blocks(text, &["["]) {
        let name = section.field("[").and_then(|rest| rest.strip_suffix(']')).unwrap_or_default();
        // `score` must not find `score-stonewall`.
        let number = |key: &str| section.number(&format!("{key} ")).or(section.number(&format!("{key}=")));
        let is_invalid = section.line_with("[INVALID]").is_some();
        shape.fact("IO-500 version", section.field("version"));
        shape.param("processes", section.field("procs"));
        match name {
            "SCORE" => add(reading, score(&shape, "score", ["SCORE", "BW", "MD"].map(number), is_invalid)),
            "SCOREX" => add(reading, score(&shape, "extended score", ["SCORE", "BW", "MD"].map(number), is_invalid)),
            "timestamp" => {}
            name => add(reading, phase(&shape, name, number("score"), number("t_delta"), is_invalid)),
        }
    }
}

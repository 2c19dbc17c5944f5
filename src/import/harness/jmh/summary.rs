//! The table with which JMH ends, and which is often all that was kept. It has no forks, so each row is one run.

use anyhow::Result;

use super::{ALLOCATION, MODE};
use crate::import::scan::Span;
use crate::import::{Reading, Run};

const MODES: &[&str] = &["thrpt", "avgt", "sample", "ss"];
const COLUMNS: [&str; 5] = ["Mode", "Cnt", "Score", "Error", "Units"];

pub fn read(text: &str, reading: &mut Reading) -> Result<()> {
    if !text.contains(" Cnt ") {
        return Ok(());
    }
    let mut parameters: Option<Vec<&str>> = None;
    for line in Span::lines(text) {
        let words: Vec<&str> = line.text.split_whitespace().collect();
        if let Some(["Benchmark", names @ ..]) = words.strip_suffix(&COLUMNS) {
            parameters = Some(names.iter().map(|name| name.trim_matches(['(', ')'])).collect());
        } else if let Some(parameters) = &parameters
            && let Some(mode) = words.iter().rposition(|word| MODES.contains(word))
            && words.len() > mode + 2
            && mode > 0
            && words[words.len() - 1].contains('/')
        {
            read_row(line, &words, mode, parameters, reading)?;
        }
    }
    Ok(())
}

/// Reads a name, the values of the parameters, the mode, perhaps a count, the score, perhaps its error, and the unit.
fn read_row<'a>(line: Span<'a>, words: &[&'a str], mode: usize, names: &[&str], reading: &mut Reading) -> Result<()> {
    let (unit, figures) = (words[words.len() - 1], &words[mode + 1..words.len() - 1]);
    let score = match figures {
        [.., score, "±" | "?", _] if score.contains(['.', ',']) => *score,
        [.., mark @ ("≈" | "?"), _] => *mark,
        [score] | [_, score] => *score,
        _ => return Err(line.error("expected a count, a score and its error")),
    };
    if let Some((name, secondary)) = words[0].split_once(':') {
        let run = reading.runs.last_mut().filter(|run| run.phase.as_deref() == Some(name));
        if let Some(run) = run.filter(|run| secondary.ends_with(ALLOCATION) && run.values.len() == 1) {
            run.add(super::bytes_allocated(), Some(super::printed_number(line.part(score))?.unwrap_or(0.0)));
        }
        return Ok(());
    }
    let metric = super::score_metric(unit).ok_or_else(|| line.error("expected a unit such as us/op or ops/s"))?;
    let mut run = Run::new("jmh", Some(words[0]), 0);
    run.amount(MODE, Some(words[mode]));
    let values = &words[1..mode];
    if values.len() == names.len() {
        for (name, value) in names.iter().zip(values).filter(|(_, value)| **value != "N/A") {
            run.param(name, Some(value));
        }
    } else {
        // A value has a space in it, or is empty.
        run.param("parameters", Some(values.join(" ")));
    }
    super::add_printed(&mut run, metric, &[super::printed_number(line.part(score))?], reading);
    if !run.values.is_empty() {
        reading.runs.push(run);
    }
    Ok(())
}

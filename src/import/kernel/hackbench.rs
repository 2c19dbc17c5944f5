//! Reads hackbench, from rt-tests and in its original form.

use anyhow::Result;

use super::add_time;
use crate::import::scan::{self, Section, Span};
use crate::import::{Reading, Run, ToolOutput};

const TIME: &str = "Time:";
const SENDER: &str = "Each sender will pass";
const FAULTS: &[&str] = &["caught, longjmp'ing out", "(error: ", "children started.", "No measurements available"];

pub fn read(source: &ToolOutput) -> Result<Reading> {
    let mut reading = Reading::of("hackbench");
    if !source.text.contains(" (== ") {
        return Ok(reading);
    }
    let place =
        |line: Span| [is_header(&line), line.starts_with(SENDER), line.starts_with(TIME)].iter().position(|is| *is);
    for section in scan::sections_by(source.text, place) {
        let Some(header) = section.lines.iter().copied().find(|line| is_header(line)) else { continue };
        let mut run = Run::new("hackbench", None, reading.runs.len() + 1);
        let fault = section.lines.iter().find(|line| FAULTS.iter().any(|fault| line.contains(fault)));
        run.invalid = fault.map(|line| line.excerpt());
        let Some(time) = section.field(TIME) else {
            reading.failures.push(run.invalid.unwrap_or("hackbench's output ends before its time".into()));
            continue;
        };
        add_options(&mut run, header, &section)?;
        add_time(&mut run, time.number()?);
        if time.after(".").is_none_or(|decimals| decimals.len() < 3) {
            run.invalid.get_or_insert_with(|| "its time is cut short".into());
        }
        reading.runs.push(run);
    }
    Ok(reading)
}

fn is_header(line: &str) -> bool {
    let is_current = line.starts_with("Running in ") && line.contains(" file descriptors each (== ");
    is_current || (line.starts_with("Running with ") && line.contains("*40 (== "))
}

fn add_options(run: &mut Run, header: Span, section: &Section) -> Result<()> {
    let [groups, descriptors, _] = match header.around(" mode with ") {
        Some((mode, rest)) => {
            run.param("mode", mode.without_prefix("Running in").map(Span::excerpt));
            rest.numbers("{} groups using {} file descriptors each (== {} tasks)")?
        }
        None => header.numbers("Running with {}*{} (== {}) tasks.")?,
    };
    run.amount("groups", Some(groups));
    run.amount("descriptors", Some(descriptors));
    if let Some(sender) = section.field(SENDER) {
        let [loops, size] = sender.numbers("{} messages of {} bytes")?;
        run.amount("loops", Some(loops));
        run.amount("size", Some(size));
    }
    section.label(run);
    Ok(())
}

//! Reads dbench, and tbench, which prints the same.

use anyhow::{Result, ensure};

use crate::import::intervals::{self, Stretch};
use crate::import::scan::{self, Section, Span};
use crate::import::{Reading, Run, ToolOutput};
use crate::record::{Slot, Timeline};
use crate::text::starts_with_digit;
use crate::units::{Metric, Statistic};

const VERSION: &str = "dbench version ";
/// dbench's megabytes are decimal.
const MB: f64 = 1e6;

/// The line that dbench prints after each measured second.
struct Report {
    at: f64,
    /// The lines of the load file, each one operation, that all the clients have done since they started.
    operations: f64,
    longest: f64,
}

pub fn read(source: &ToolOutput) -> Result<Reading> {
    let mut reading = Reading::of("dbench");
    let has = |text: &str| source.text.contains(text);
    if has(VERSION) || (has("Throughput ") && has(" procs")) {
        let place = |line: Span| [is_banner(&line), is_load(&line), is_result(&line)].iter().position(|is| *is);
        for section in scan::sections_by(source.text, place) {
            read_section(&section, &mut reading)?;
        }
    }
    Ok(reading)
}

fn is_banner(line: &str) -> bool {
    line.starts_with(VERSION) && line.contains("Tridgell")
}

fn is_load(line: &str) -> bool {
    line.starts_with("Running for ") && line.contains(" seconds with load '")
}

fn is_result(line: &str) -> bool {
    line.starts_with("Throughput ") && line.contains("/sec") && line.contains(" procs")
}

/// An operation's error starts with its line in the load file, as in `[3] open ... failed`.
fn is_fault(line: Span) -> bool {
    let is_numbered = line.strip_prefix(['[', '(']).is_some_and(|rest| {
        starts_with_digit(rest) && rest.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with([']', ')'])
    });
    let is_error = || ["failed", "ERROR", "expected"].iter().any(|word| line.contains(word));
    (is_numbered && is_error()) || line.starts_with("Child failed") || line.starts_with("FAILED TO START")
}

fn read_section(section: &Section, reading: &mut Reading) -> Result<()> {
    let find = |is_it: fn(&str) -> bool| section.lines.iter().copied().find(|line| is_it(line));
    let mut run = Run { wrote: true, ..Run::new("dbench", None, reading.runs.len() + 1) };
    run.invalid = section.lines.iter().find(|line| is_fault(**line)).map(|line| line.excerpt());
    let Some(result) = find(is_result) else {
        if find(is_load).is_some() {
            reading.failures.push(run.invalid.unwrap_or("dbench's output ends before its throughput".into()));
        }
        return Ok(());
    };
    let [rate] = result.numbers("Throughput {} MB/sec*")?;
    run.add(Metric::bandwidth(), Some(rate * MB));
    run.add(Metric::mean_latency(), mean_latency(section)?);
    run.greatest_latency = result.number_after("max_latency=", "ms")?.map(|ms| ms / 1e3);
    run.add(Metric::overall_latency(Statistic::Max), run.greatest_latency.filter(|seconds| *seconds > 0.0));

    let processes = result.number_before(" procs")?;
    run.param("clients", result.number_before(" clients")?.or(processes));
    run.param("processes", processes);
    run.param("sync open", result.contains("(sync open)").then_some("yes"));
    run.param("sync directories", result.contains("(sync dirs)").then_some("yes"));
    run.fact("dbench version", section.field(VERSION).map(|rest| rest.until(" ").excerpt()));
    if let Some(load) = find(is_load) {
        run.seconds = load.number_after("Running for", "seconds")?;
        run.amount("duration", run.seconds.map(|seconds| format!("{seconds} s")));
        // The same load file lies in different folders on different systems.
        let path = load.after("'").map(|rest| rest.until("'"));
        run.amount("load", path.and_then(|path| path.parts("/").last()).map(Span::excerpt));
    }
    section.label(&mut run);

    let is_report = |line: &&Span| starts_with_digit(line) && line.contains(" execute ") && line.contains(" latency ");
    let reports: Vec<Report> = section.lines.iter().filter(is_report).map(Report::of).collect::<Result<_>>()?;
    // If its clients are killed, dbench prints a throughput as if all were well.
    if let Some((last, asked)) = reports.last().zip(run.seconds)
        && last.at + 1.0 < asked
        && section.line_with(" cleanup ").is_none()
    {
        run.invalid.get_or_insert(format!("it ended after {} of {asked} s", last.at));
    }
    if rate == 0.0 && run.seconds.is_some_and(|seconds| seconds < 2.0) {
        run.invalid.get_or_insert_with(|| "it measures nothing in less than 2 s; give it a greater -t".into());
    }
    reading.runs.push(run);
    if reports.len() > 2 {
        reading.add_timeline(reading.runs.len() - 1, timeline(&reports));
    }
    Ok(())
}

/// The mean over all the kinds of operation in dbench's table.
fn mean_latency(section: &Section) -> Result<Option<f64>> {
    let table = section.lines.iter().skip_while(|line| !(line.starts_with("Operation") && line.contains("AvgLat")));
    let mut operations = 0.0;
    let mut waited = 0.0;
    for line in table.take_while(|line| !is_result(line)) {
        if let [_, count, mean, _] = line.words().collect::<Vec<_>>()[..]
            && starts_with_digit(&count)
        {
            operations += count.number()?;
            waited += count.number()? * mean.number()? / 1e3;
        }
    }
    Ok((waited > 0.0).then(|| waited / operations))
}

impl Report {
    fn of(line: &Span) -> Result<Self> {
        let [clients, lines, _, at, ms] = line.numbers("{} {} {} MB/sec execute {} sec latency {} ms")?;
        Ok(Self { at, operations: clients * lines, longest: ms / 1e3 })
    }
}

/// The work is operations, because the reports' rates are rounded means of the whole run so far. The timeline starts at
/// the first report, whose count includes the warm-up.
fn timeline(reports: &[Report]) -> Result<Timeline> {
    let mut stretches = Vec::new();
    let mut seconds = 0.0;
    for (earlier, report) in reports.iter().zip(&reports[1..]) {
        let gap = report.at - earlier.at;
        let work = report.operations - earlier.operations;
        ensure!(gap > 0.0 && work >= 0.0, "the one at {} s is out of order", report.at);
        // dbench's seconds are slightly long, so now and then its rounded time skips one.
        let length = if gap <= 2.0 { 1.0 } else { gap };
        let done = Slot { work, longest: report.longest, ..Slot::default() };
        stretches.push(Stretch { span: seconds..seconds + length, done });
        seconds += length;
    }
    intervals::resample(&stretches, 1.0, seconds)
}

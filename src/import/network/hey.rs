//! Reads hey's summary.

use anyhow::Result;

use crate::import::scan::{self, Section, Span};
use crate::import::{Reading, Run, ToolOutput};
use crate::units::{Metric, Statistic};

const SUMMARY: &str = "Summary:";
const STATUSES: &str = "Status code distribution:";
const SECONDS: &[(&str, f64)] = &[("secs", 1.0)];
/// hey rounds its times to this many seconds.
const ROUNDING: f64 = 1e-4;
/// hey keeps the status and the latency of only this many responses.
const MOST_KEPT: f64 = 1e6;

pub fn read(source: &ToolOutput) -> Result<Reading> {
    let mut reading = Reading::of("hey");
    if !source.text.contains("Slowest:") {
        return Ok(reading);
    }
    for mut section in scan::sections(source.text, &[SUMMARY]) {
        let start = section.lines.iter().position(|line| line.text == SUMMARY).unwrap_or(section.lines.len());
        section.lines.drain(..start);
        // oha imitates this summary, but starts it with a success rate.
        let [_, total, slowest, ..] = section.lines[..] else { continue };
        if !total.starts_with("Total:") || !slowest.starts_with("Slowest:") || !slowest.ends_with("secs") {
            continue;
        }
        match run(&section, &mut reading)? {
            Some(run) => reading.runs.push(run),
            None => reading.failures.push("hey's output ends before it has accounted for every request".into()),
        }
    }
    Ok(reading)
}

/// The rows such as `[200] 400 responses` under a heading, each split after its bracket.
fn distribution<'a>(section: &Section<'a>, heading: &str) -> Vec<(Span<'a>, Span<'a>)> {
    let rows = section.lines.iter().skip_while(|line| line.text != heading).skip(1);
    let rows = rows.map_while(|line| line.without_prefix("[")?.around("]"));
    rows.take_while(|(number, _)| number.count().is_ok()).collect()
}

fn run(section: &Section, reading: &mut Reading) -> Result<Option<Run>> {
    if section.field(STATUSES).is_none() {
        return Ok(None);
    }
    let (Some(seconds), Some(rate)) = (section.quantity("Total:", SECONDS)?, section.number("Requests/sec:")?) else {
        return Ok(None);
    };
    let mut run = Run { seconds: Some(seconds), ..Run::of_client("hey", None, reading.runs.len() + 1) };
    run.add(Metric::requests(), Some(rate));
    section.label(&mut run);

    // The rate counts the requests that failed too.
    let mut accounted = 0.0;
    for (count, error) in distribution(section, "Error distribution:") {
        // The message starts with the URL, which may hold credentials.
        let cause = error.after("\": ").unwrap_or(error);
        run.spoil(format!("{count} requests failed: {}", cause.excerpt()));
    }
    for (status, responses) in distribution(section, STATUSES) {
        let [count] = responses.numbers("{} responses")?;
        accounted += count;
        if !(200..400).contains(&status.count()?) {
            run.spoil(format!("{count} responses had status {status}"));
        }
    }
    if run.invalid.is_some() {
        return Ok(Some(run));
    }
    if accounted >= MOST_KEPT {
        reading.note("hey gives the statuses and percentiles of only its first million responses");
    } else if accounted + 0.5 < (rate - ROUNDING) * (seconds - ROUNDING) {
        return Ok(None);
    }
    let bytes = section.quantity("Total data:", &[("bytes", 1.0)])?;
    run.add(Metric::bandwidth(), bytes.map(|bytes| bytes / seconds));
    add_latencies(&mut run, section, accounted < MOST_KEPT)?;
    if run.value(&Metric::mean_latency()).is_none_or(|mean| mean < 10.0 * ROUNDING) {
        reading.note("hey rounds latencies to 0.1 ms, which is too coarse to compare these");
    }
    Ok(Some(run))
}

fn add_latencies(run: &mut Run, section: &Section, has_kept_all: bool) -> Result<()> {
    // hey divides the time of all the responses by the number that it kept.
    if let Some(mean) = section.quantity("Average:", SECONDS)?.filter(|_| has_kept_all) {
        run.add_request_latency(Statistic::Mean, mean);
    }
    for percent in [50.0, 90.0, 95.0, 99.0] {
        // Later versions print the percent sign twice.
        let row = section.field(&format!("{percent}% in")).or(section.field(&format!("{percent}%% in")));
        if let Some(row) = row {
            run.add_request_latency(Statistic::Percentile(percent), row.quantity(SECONDS)?);
        }
    }
    if let Some(max) = section.quantity("Slowest:", SECONDS)? {
        run.add_request_latency(Statistic::Max, max);
    }
    Ok(())
}

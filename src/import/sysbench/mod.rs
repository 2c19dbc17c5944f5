//! Reads sysbench 0.4 to 1.1: oltp, fileio, cpu, memory, and the event rate of any other test.

mod checkpoints;
mod header;
mod reports;
mod summary;

use anyhow::Result;

use header::SysbenchHeader;
use summary::{RateKind, Statements, SysbenchSummary, SysbenchTest};

use super::scan::{self, Section, Span};
use super::{InferredParam, Reading, Run, ToolOutput};
use crate::units::{Metric, Statistic};

const OPENERS: &[&str] = &["sysbench 0.", "sysbench 1.", "Running the test with following options", "Threads started"];
const SIGNS: &[&str] = &["Running the test with following options", "total number of events", "fsync: IOPS="];
/// The top of sysbench's histogram, where its percentiles stick.
const CAP_SECONDS: f64 = 100.0;
/// Latencies are printed in steps of 0.01 ms.
const LATENCY_STEP: f64 = 1e-5;
/// How far chance may move the number of statements in a script's mean transaction, as a share of it.
const CHANCE: f64 = 0.1;

pub fn read(source: &ToolOutput) -> Result<Reading> {
    let mut reading = Reading::of("sysbench");
    if SIGNS.iter().any(|sign| source.text.contains(sign)) {
        for section in scan::sections(source.text, OPENERS) {
            read_section(&section, &mut reading)?;
        }
    }
    Ok(reading)
}

fn read_section(section: &Section, reading: &mut Reading) -> Result<()> {
    let fatal = section.line_with("FATAL").map(Span::excerpt);
    let mut summaries: Vec<SysbenchSummary> =
        summary::find(&section.lines).iter().map(SysbenchSummary::read).collect::<Result<_>>()?;
    let checkpoints = section.lines.iter().filter(|line| line.ends_with("Checkpoint report:")).count();
    if summaries.len() <= checkpoints {
        if !summaries.is_empty() || section.line_with("Running the test with").is_some() {
            reading.failures.push(fatal.unwrap_or("sysbench's output ends before its summary does".into()));
        }
        return Ok(());
    }
    let header = SysbenchHeader::read(section)?;
    if checkpoints > 0 {
        let Some(whole) = checkpoints::add_up(&summaries[..=checkpoints], header.is_before_1_0) else {
            let why = "sysbench does not say how long its checkpoints lasted; run it without --report-checkpoints";
            reading.failures.push(why.into());
            return Ok(());
        };
        summaries.splice(..=checkpoints, [whole]);
    }
    // Where the lines that open a run were trimmed away, summaries follow one another.
    for (index, summary) in summaries.into_iter().enumerate() {
        let timeline = if index == 0 { reports::timeline(section, &summary).transpose() } else { None };
        let mut run = Run { number: reading.runs.len() as u32 + 1, ..measure(summary, &header) };
        if index == 0 {
            reports::add_extras(section, &mut run)?;
        }
        run.invalid = fatal.clone().or(run.invalid);
        reading.runs.push(run);
        if let Some(timeline) = timeline {
            reading.add_timeline(reading.runs.len() - 1, timeline);
        }
    }
    Ok(())
}

fn measure(mut summary: SysbenchSummary, header: &SysbenchHeader) -> Run {
    summary.set(RateKind::Events, summary.events.zip(summary.seconds).map(|(events, seconds)| events / seconds));
    let mut run =
        Run { wrote: summary.wrote, is_client: summary.test == SysbenchTest::Oltp, ..header.template.clone() };
    let (phase, metrics) = metrics(summary.test, header);
    run.phase = Some(phase.into());
    metrics.into_iter().for_each(|(metric, rate)| run.add(metric, summary.rate(rate)));
    if run.values.is_empty() {
        run.invalid = Some("its summary has no rate and no time".into());
    }
    add_latencies(&summary, &mut run);
    run.add_extra(Metric::rate("fsyncs/s"), summary.rate(RateKind::Fsyncs));
    run.add_extra(Metric::time("total time"), summary.seconds);
    run.seconds = summary.seconds.or_else(|| least_seconds(&summary, header));
    if let Some(statements) = summary.statements.filter(|statements| statements.transactions > 0.0) {
        describe_script(statements, &mut run);
    }
    if let Some((asked, reached)) = header.rate.zip(summary.rate(RateKind::Events))
        && reached < asked * 0.9
    {
        run.invalid = Some(format!("it was asked for {asked} events a second, and delivered {reached:.0}"));
    }
    run
}

/// A test's name and its rates, of which the first is primary.
fn metrics(test: SysbenchTest, header: &SysbenchHeader) -> (&'static str, Vec<(Metric, RateKind)>) {
    let mut moved = vec![(Metric::operations(), RateKind::Operations), (Metric::bandwidth(), RateKind::Bytes)];
    match test {
        SysbenchTest::Oltp => {
            ("oltp", vec![(Metric::rate("transactions/s"), RateKind::Events), (Metric::queries(), RateKind::Queries)])
        }
        SysbenchTest::FileIo => {
            moved.extend([
                (Metric::operations().for_part("read"), RateKind::Reads),
                (Metric::operations().for_part("write"), RateKind::Writes),
                (Metric::bandwidth().for_part("read"), RateKind::BytesRead),
                (Metric::bandwidth().for_part("write"), RateKind::BytesWritten),
            ]);
            ("fileio", moved)
        }
        SysbenchTest::Memory => ("memory", moved),
        SysbenchTest::Other if !header.is_cpu => ("events", vec![(Metric::events(), RateKind::Events)]),
        SysbenchTest::Cpu | SysbenchTest::Other => ("cpu", vec![(Metric::events(), RateKind::Events)]),
    }
}

/// A latency of 0.00 was rounded away, and one at the cap is only a lower bound.
fn add_latencies(summary: &SysbenchSummary, run: &mut Run) {
    let is_known = |seconds: &f64| *seconds > 0.0;
    // A short mean loses much to rounding, and it decides a run at a fixed rate. The sum of the latencies gives a more
    // exact one.
    let exact = summary.sum.zip(summary.events).map(|(sum, events)| sum / events);
    let mean = summary.mean.filter(|printed| *printed > 0.0 || run.is_paced).map(|printed| {
        let matters = |exact: &f64| (exact * 0.005..=LATENCY_STEP).contains(&(exact - printed).abs());
        exact.filter(matters).unwrap_or(printed)
    });
    run.add(Metric::mean_latency(), mean.filter(is_known));
    if let Some((percent, seconds)) = summary.percentile.filter(|(_, seconds)| *seconds < CAP_SECONDS) {
        run.add(Metric::overall_latency(Statistic::Percentile(percent)), Some(seconds).filter(is_known));
    }
    run.greatest_latency = summary.max.filter(is_known);
    run.add(Metric::overall_latency(Statistic::Max), run.greatest_latency);
}

/// A run that prints no time lasted at least as long as its threads were busy, or as its events took at their rate.
fn least_seconds(summary: &SysbenchSummary, header: &SysbenchHeader) -> Option<f64> {
    let sum = summary.sum?;
    let events = sum / (summary.mean? + LATENCY_STEP / 2.0);
    let busy = header.threads.filter(|_| header.rate.is_none()).map_or(0.0, |threads| sum / threads);
    Some(busy.max(events / summary.rate(RateKind::Events)?)).filter(|seconds| seconds.is_finite())
}

/// Infers parameters from the numbers of statements. sysbench does not print the script's name, so only those can tell
/// two scripts apart.
fn describe_script(Statements { reads, writes, others, transactions, retries }: Statements, run: &mut Run) {
    for (name, count) in [("reads", reads), ("writes", writes)] {
        // A transaction that was tried again ran some of its statements twice.
        let least = count / (transactions + retries) * (1.0 - CHANCE);
        let most = count / transactions * (1.0 + CHANCE) + CHANCE;
        run.inferred.push(InferredParam {
            name,
            text: format!("{:.1} a transaction", count / transactions),
            range: least..=most,
        });
    }
    // A statement that changes no row is counted as `other`.
    let idle = others / transactions;
    if (reads + writes + others) / transactions < 1.05 && idle > 0.05 {
        run.invalid = Some(format!("{:.0}% of its statements changed no row; check --table-size", idle * 100.0));
    }
}

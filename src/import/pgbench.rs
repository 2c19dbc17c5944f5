//! pgbench, from 9.x on.

use anyhow::Result;

use super::scan::{self, Block, number_after, number_before};
use super::{Reading, Run, Source};
use crate::units::Metric;

const OPENERS: &[&str] =
    &["pgbench (", "starting vacuum", "transaction type", "duration:", "number of transactions actually"];
const PARAMS: &[(&str, &str)] = &[
    ("script", "transaction type"),
    ("scale", "scaling factor"),
    ("mode", "query mode"),
    ("clients", "number of clients"),
    ("threads", "number of threads"),
    ("duration", "duration"),
    ("transactions", "number of transactions per client"),
    ("partitions", "partitions"),
];

pub fn read(source: &Source) -> Result<Reading> {
    let mut reading = Reading::of("pgbench");
    if !source.text.contains("number of transactions actually processed") && !source.text.contains(" tps, lat ") {
        return Ok(reading);
    }
    let mut early = None;
    for block in scan::blocks(source.text, OPENERS) {
        let mut run = summary(&block, reading.runs.len() + 1);
        // A client's failure is printed before its run's summary, and so may follow the previous run's.
        let end = block.lines.iter().rposition(|line| line.starts_with("tps = ")).unwrap_or(block.lines.len());
        let aborted = |lines: &[&str]| {
            lines
                .iter()
                .find(|line| line.contains("client ") && line.contains(" aborted"))
                .map(|line| line.chars().take(160).collect())
        };
        let late = block.line_with("Run was aborted").map(Into::into);
        let before = std::mem::replace(&mut early, aborted(&block.lines[end..]).filter(|_| late.is_none()));
        run.invalid = before.or(aborted(&block.lines[..end])).or(late).or(run.invalid);
        if run.values.is_empty() && block.field("transaction type").is_some() {
            reading.failures.push(run.invalid.unwrap_or("pgbench's output ends before its tps".into()));
        } else if !run.values.is_empty() || !run.extras.is_empty() {
            reading.runs.push(run);
        }
    }
    if reading.runs.iter().any(|run| run.values.is_empty()) {
        reading.note("progress lines without a summary are shown, and are not a sample");
    }
    Ok(reading)
}

fn summary(block: &Block, number: usize) -> Run {
    let mut run = Run::new("pgbench", None, number);
    PARAMS.iter().for_each(|(name, start)| run.param(name, block.field(start)));
    run.fact("pgbench version", block.field("pgbench (").and_then(|rest| rest.split([' ', ')', ',']).next()));
    block.label(&mut run);
    run.seconds = block.number("duration");

    let tps = |kind: &str| {
        block
            .lines
            .iter()
            .find(|line| line.starts_with("tps = ") && line.contains(kind))
            .and_then(|line| number_after(line, "="))
    };
    // Since 14, the older `excluding connections establishing` is `without initial connection time`.
    let own = tps("(without").or(tps("(excluding")).or(tps("(including reconnection"));
    if own.is_some() {
        run.add(Metric::rate("transactions/s"), own);
        run.add(
            Metric::time("latency mean"),
            block.number("latency average").map(|ms| ms / 1e3).filter(|mean| *mean > 0.0),
        );
        if block.field("rate limit schedule lag").is_some() {
            run.is_paced = true;
            run.amount("rate", Some("limited"));
        }
        run.add(Metric::rate("transactions/s with connecting"), tps("(including connections"));
    }
    let processed = block.field("number of transactions actually processed").and_then(|counts| counts.split_once('/'));
    if let Some((done, asked)) = processed.filter(|(done, asked)| scan::number(done) < scan::number(asked)) {
        let excused = block.number("number of failed transactions").unwrap_or(0.0)
            + block.number("number of transactions skipped").unwrap_or(0.0);
        run.invalid = (excused == 0.0).then(|| format!("it did {done} of {asked} transactions"));
    }
    for line in block.lines.iter().filter_map(|line| line.strip_prefix("progress:")) {
        let Some(at) = scan::number(line) else { continue };
        run.add_extra(Metric::rate(&format!("at {at} s: transactions/s")), number_before(line, "tps"));
        run.add_extra(
            Metric::time(&format!("at {at} s: latency mean")),
            number_after(line, " lat ").map(|ms| ms / 1e3),
        );
    }
    run
}

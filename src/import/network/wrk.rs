//! Reads wrk, and wrk2, which is the same program at a fixed rate.

use anyhow::Result;

use super::SHORTFALL;
use crate::import::scan::{self, MIB, Section, Span};
use crate::import::{InferredParam, Reading, Run, ToolOutput};
use crate::units::{Metric, Statistic};

const TARGET: &str = " test @ ";
const TABLE: &str = "Thread Stats";
const TRANSFER: &str = "Transfer/sec";
const TIMES: &[(&str, f64)] = &[("us", 1e-6), ("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("h", 3600.0)];
const SIZES: &[(&str, f64)] = &[("B", 1.0), ("KB", 1024.0), ("MB", MIB), ("GB", 1024.0 * MIB), ("TB", MIB * MIB)];

pub fn read(source: &ToolOutput) -> Result<Reading> {
    let mut reading = Reading::of("wrk");
    if !source.text.contains(" threads and ") && !source.text.contains(TABLE) {
        return Ok(reading);
    }
    // With its colon, a run's last line would be taken for the next run's heading.
    let text = source.text.replace("Transfer/sec:", TRANSFER);
    for section in scan::sections(&text, &["Running ", TABLE]) {
        let has_table = section.field(TABLE).is_some_and(|columns| columns.ends_with("+/- Stdev"));
        if !has_table && banner(&section).and(load(&section)).is_none() {
            continue;
        }
        match run(&section, reading.runs.len() + 1)? {
            Some(run) => reading.runs.push(run),
            None => reading.failures.push("wrk's output ends before its `Transfer/sec`".into()),
        }
    }
    Ok(reading)
}

/// The length and the URL in `Running 10s test @ URL`.
fn banner<'a>(section: &Section<'a>) -> Option<(Span<'a>, Span<'a>)> {
    section.lines.iter().find_map(|line| line.without_prefix("Running ")?.around(TARGET))
}

fn load<'a>(section: &Section<'a>) -> Option<Span<'a>> {
    section.line_with(" threads and ").filter(|line| line.ends_with(" connections"))
}

fn run(section: &Section, number: usize) -> Result<Option<Run>> {
    let totals = section.lines.iter().find_map(|line| line.around(" requests in ").filter(|_| line.ends_with(" read")));
    let (Some((done, rest)), Some(transfer)) = (totals, section.field(TRANSFER)) else { return Ok(None) };
    let Some(rate) = section.number("Requests/sec:")? else { return Ok(None) };
    let done = done.count()? as f64;
    let printed_seconds = time(rest.until(","))?;
    // A time in minutes has few digits, and so has a low rate.
    let seconds = if rate >= 100.0 { done / rate } else { printed_seconds };

    let mut run = Run { seconds: Some(seconds), ..Run::of_client("wrk", None, number) };
    run.add(Metric::requests(), Some(rate));
    run.add(Metric::bandwidth(), Some(transfer.quantity(SIZES)?));
    add_errors(&mut run, section, done)?;
    add_latencies(&mut run, section)?;
    add_options(&mut run, section, seconds)?;
    if is_wrk2(section) {
        pace(&mut run, rate, seconds);
    }
    Ok(Some(run))
}

fn time(text: Span) -> Result<f64> {
    // A time just short of a second is too wide for its column, and loses the `s` of its `ms`.
    if text.text == "1000.00m" { Ok(1.0) } else { text.quantity(TIMES) }
}

fn add_errors(run: &mut Run, section: &Section, done: f64) -> Result<()> {
    if let Some(refused) = section.number("Non-2xx or 3xx responses")?.filter(|refused| *refused > 0.0) {
        run.spoil(format!("{refused} of {done} responses were not 2xx or 3xx"));
    }
    if let Some(errors) = section.field("Socket errors") {
        let counts: [f64; 4] = errors.numbers("connect {}, read {}, write {}, timeout {}")?;
        if counts.iter().any(|count| *count > 0.0) {
            run.spoil(format!("it had socket errors: {}", errors.excerpt()));
        }
    }
    Ok(())
}

fn add_latencies(run: &mut Run, section: &Section) -> Result<()> {
    let from = |start: &'static str| section.lines.iter().skip_while(move |line| !line.starts_with(start)).skip(1);
    let Some(row) = from(TABLE).find_map(|line| line.without_prefix("Latency ")) else { return Ok(()) };
    let [mean, _, max, _] = Vec::from_iter(row.words())[..] else {
        return Err(row.error("expected a mean, a deviation, a maximum and a share"));
    };
    // wrk2 has no mean for a run without responses.
    if !mean.contains("nan") {
        run.add_request_latency(Statistic::Mean, time(mean)?);
    }
    // wrk2 may print a second distribution, which leaves out the time for which requests were overdue.
    for (percent, latency) in from("Latency Distribution").map_while(|line| line.around("%")) {
        let percent = percent.number()?;
        if [50.0, 90.0, 99.0, 99.9, 99.99].contains(&percent) {
            run.add_request_latency(Statistic::Percentile(percent), time(latency)?);
        }
    }
    run.add_request_latency(Statistic::Max, time(max)?);
    Ok(())
}

fn add_options(run: &mut Run, section: &Section, seconds: f64) -> Result<()> {
    if let Some(load) = load(section) {
        let [threads, connections] = load.numbers("{} threads and {} connections")?;
        run.param("threads", Some(threads));
        run.param("connections", Some(connections));
    }
    if let Some((length, url)) = banner(section) {
        // The length is rounded to whole minutes from 51 s on.
        let rounding = if length.ends_with('s') { 0.0 } else { 30.0 };
        if seconds < (length.quantity(TIMES)? - rounding) * (1.0 - SHORTFALL) {
            run.spoil(format!("it was stopped after {seconds:.2} s of its {length}"));
        }
        run.amount("duration", Some(length));
        // The two are apart so that a series of paths lines up between two servers.
        let (scheme, rest) = url.split_once("://").unwrap_or(("http", url.text));
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        run.param("server", authority.rsplit('@').next().map(|host| format!("{scheme}://{host}")));
        run.param("path", Some(format!("/{path}")));
    }
    section.label(run);
    Ok(())
}

/// wrk2 does not name itself. It calibrates after 10 s, and has no rate for each thread until then.
fn is_wrk2(section: &Section) -> bool {
    section.field("Thread calibration").or(section.field("Latency Distribution (HdrHistogram")).is_some()
        || section.field("Req/Sec").is_some_and(|row| row.until(" ").contains("nan"))
}

/// wrk2 does not print its `--rate`. It counts latency from when a request was due, so a run that falls steadily behind
/// ends late by twice its mean latency.
fn pace(run: &mut Run, rate: f64, seconds: f64) {
    run.is_paced = true;
    run.amount("rate", Some("limited"));
    let latency = |statistic| run.value(&Metric::overall_latency(statistic)).unwrap_or(0.0);
    let behind = (2.0 * latency(Statistic::Mean)).min(latency(Statistic::Max));
    if behind >= SHORTFALL * seconds {
        run.spoil(format!("it fell {behind:.2} s behind its fixed rate"));
    }
    let range = rate * (1.0 - SHORTFALL / 2.0)..=rate * (1.0 + SHORTFALL);
    run.inferred.push(InferredParam { name: "rate", text: format!("about {rate:.0}/s"), range });
}

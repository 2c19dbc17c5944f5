//! Reads netperf's tables, and the lists of its `-k` and `-o`.

use anyhow::Result;

use super::loss;
use crate::import::scan::{MIB, Section, Span};
use crate::import::{Reading, Run, ToolOutput};
use crate::units::{Metric, Statistic};

const BANNER: &str = " TEST from ";
/// `10^0bits` is left out, because netperf prints bytes under that name.
const UNITS: &[(&str, f64)] = &[
    ("10^3bits", 1e3 / 8.0),
    ("10^6bits", 1e6 / 8.0),
    ("10^9bits", 1e9 / 8.0),
    ("Bytes", 1.0),
    ("KBytes", 1024.0),
    ("MBytes", MIB),
    ("GBytes", 1024.0 * MIB),
];
/// An output selector's name with `-k`, and its heading with `-o`.
type Selector = [&'static str; 2];
const THROUGHPUT: Selector = ["THROUGHPUT", "Throughput"];
const LATENCIES: &[(Selector, Statistic)] = &[
    (["MEAN_LATENCY", "Mean Latency Microseconds"], Statistic::Mean),
    (["P50_LATENCY", "50th Percentile Latency Microseconds"], Statistic::Percentile(50.0)),
    (["P90_LATENCY", "90th Percentile Latency Microseconds"], Statistic::Percentile(90.0)),
    (["P99_LATENCY", "99th Percentile Latency Microseconds"], Statistic::Percentile(99.0)),
    (["MAX_LATENCY", "Maximum Latency Microseconds"], Statistic::Max),
];

fn transactions() -> Metric {
    Metric::rate_of("transactions/s", "transaction")
}

pub fn read(source: &ToolOutput) -> Result<Reading> {
    let mut reading = Reading::of("netperf");
    if !source.text.contains(BANNER) {
        return Ok(reading);
    }
    let lines = Vec::from_iter(Span::lines(source.text));
    let is_banner = |line: &Span| line.contains(BANNER) && line.contains(" AF_") && line.contains(" port ");
    for lines in lines.chunk_by(|_, next| !is_banner(next)).filter(|lines| is_banner(&lines[0])) {
        let mut run = test(lines[0], reading.runs.len() + 1);
        let section = Section::of(&lines[1..]);
        add_table(&mut run, &section.lines)?;
        if run.values.is_empty() {
            add_selected(&mut run, &section.lines)?;
        }
        let error = section.lines.iter().find(|line| line.starts_with("netperf: ")).map(|line| line.excerpt());
        if run.values.is_empty() {
            let advice = "netperf's output is cut short, or gives no throughput with its unit";
            reading.failures.push(error.unwrap_or(advice.into()));
        } else {
            // An error is the next test's if that failed before its banner.
            reading.failures.extend(error);
            reading.runs.push(run);
        }
    }
    Ok(reading)
}

/// Reads `MIGRATED TCP STREAM TEST from HOST () port 0 AF_INET to HOST () port 0 AF_INET : nodelay`.
fn test(banner: Span, number: usize) -> Run {
    let title = banner.until(BANNER);
    let name = title.after("MIGRATED ").unwrap_or(title).excerpt().to_uppercase();
    let name = name.replace("CONNECT/REQUEST/RESPONSE", "CRR").replace("REQUEST/RESPONSE", "RR");
    let name = name.replace("UNIDIRECTIONAL SEND", "STREAM").replace("SEND|RECV", "RR").replace(' ', "_");
    let mut run = Run::of_client("netperf", Some(&name), number);
    run.param("server", banner.after(" to ").map(|server| server.until(" ").excerpt()));
    run.param("options", banner.after(" : ").map(Span::excerpt));
    run
}

/// The bytes in one of the unit that `text` starts with, as in `10^6bits/sec` or `MBytes  /s`.
fn unit(text: Span) -> Result<f64> {
    let name = text.until("/").until(" ");
    let found = UNITS.iter().find(|(own, _)| *own == name.text).map(|(_, bytes)| *bytes);
    found.ok_or_else(|| {
        text.error(format_args!("`{}` is not a unit of netperf's -f k, m, g, K, M or G", name.excerpt()))
    })
}

/// Reads a table, unless there is none or it is cut short. A rate always has decimals, so one without them was cut.
fn add_table(run: &mut Run, lines: &[Span]) -> Result<()> {
    let is_units = |line: &Span| line.starts_with("bytes ") && line.contains(" secs");
    let Some(place) = lines.iter().position(is_units).filter(|place| *place >= 2) else { return Ok(()) };
    let [names, more_names, units] = [lines[place - 2], lines[place - 1], lines[place]];
    let Some(units) = units.after(" secs") else { return Ok(()) };
    let units = units.part(units.text.trim_start_matches(['.', '#', ' ', '\t']));
    let row = |index: usize| lines.get(place + index).map_or(Vec::new(), |line| Vec::from_iter(line.words()));

    if names.contains("Request") {
        let [_, _, request, response, seconds, rate, ..] = row(1)[..] else { return Ok(()) };
        // With `-f`, the rate is that of the requests' and the responses' bytes together.
        let size = request.number()? + response.number()?;
        let each = match more_names.after("Time") {
            Some(name) if name.starts_with("Rate") => 1.0,
            Some(name) if units.starts_with("per sec") => unit(name)? / size,
            _ => unit(units)? / size,
        };
        run.amount("request size", Some(request.count()?));
        run.amount("response size", Some(response.count()?));
        add_rate(run, transactions(), rate, each, seconds)
    } else if names.contains("Messages") {
        let [_, size, _, sent, refused, ..] = row(1)[..] else { return Ok(()) };
        let [_, seconds, received, rate, ..] = row(2)[..] else { return Ok(()) };
        run.param("message size", Some(size.count()?));
        add_rate(run, Metric::bandwidth(), rate, unit(units)?, seconds)?;
        // A send fails when the sender's own queue is full, which is a loss like any other.
        let offered = sent.number()? + refused.number()?;
        if !run.values.is_empty() {
            run.add(loss(), Some(100.0 * (1.0 - received.number()? / offered).max(0.0)));
        }
        Ok(())
    } else {
        let [_, _, size, seconds, rate, ..] = row(1)[..] else { return Ok(()) };
        run.param("message size", Some(size.count()?));
        add_rate(run, Metric::bandwidth(), rate, unit(units)?, seconds)
    }
}

fn add_rate(run: &mut Run, metric: Metric, rate: Span, factor: f64, seconds: Span) -> Result<()> {
    run.seconds = Some(seconds.number()?);
    run.add(metric, Some(rate.number()? * factor).filter(|_| rate.contains('.')));
    Ok(())
}

/// Reads the `NAME=VALUE` lines of `-k`, or the two rows of `-o`.
fn add_selected(run: &mut Run, lines: &[Span]) -> Result<()> {
    let rows = lines.windows(2).find(|pair| pair[0].parts(",").any(|name| name.text == THROUGHPUT[1]));
    let values: Vec<(Span, Span)> = match rows {
        Some(rows) => {
            if rows[0].parts(",").count() < rows[1].parts(",").count() {
                return Err(rows[1].error("there are more values than headings"));
            }
            rows[0].parts(",").zip(rows[1].parts(",")).collect()
        }
        None => lines.iter().filter_map(|line| line.around("=")).collect(),
    };
    let text = |selector: Selector| values.iter().find(|(name, _)| selector.contains(&name.text)).map(|own| own.1);
    // netperf prints -1 for what it did not measure.
    let number = |selector| text(selector).filter(|text| !text.starts_with("-1")).map(Span::number).transpose();
    let units = text(["THROUGHPUT_UNITS", "Throughput Units"]).filter(|units| units.ends_with("/s"));
    let (Some(rate), Some(units)) = (number(THROUGHPUT)?, units) else { return Ok(()) };
    run.seconds = number(["ELAPSED_TIME", "Elapsed Time (sec)"])?;
    if units.text == "Trans/s" {
        run.add(transactions(), Some(rate));
        run.amount("request size", number(["REQUEST_SIZE", "Request Size Bytes"])?);
        run.amount("response size", number(["RESPONSE_SIZE", "Response Size Bytes"])?);
        for (selector, statistic) in LATENCIES {
            run.add_request_latency(*statistic, number(*selector)?.unwrap_or(0.0) / 1e6);
        }
        return Ok(());
    }
    // The throughput of UDP is already the receiver's.
    run.add(Metric::bandwidth(), Some(rate * unit(units)?));
    run.param("message size", number(["LOCAL_SEND_SIZE", "Local Send Size"])?);
    Ok(())
}

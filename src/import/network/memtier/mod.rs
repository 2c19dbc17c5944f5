//! Reads memtier_benchmark's tables, and its `--json-out-file`.

mod json;

use anyhow::Result;

use crate::import::scan::{self, Span};
use crate::import::{Reading, Run, ToolOutput};
use crate::units::{Metric, Statistic};

const TOOL: &str = "memtier_benchmark";
const CONNECTIONS: &str = "Connections per thread";
const LAUNCH: &str = "[RUN #1] Launching threads";
/// The title of the one run's results, and the start of the title of the mean of several.
const TITLES: [&str; 2] = ["ALL STATS", "AGGREGATED AVERAGE RESULTS"];
const ERRORS: &[&str] = &[
    "error response: ",
    "Connection error: ",
    "connection dropped.",
    "Interrupted by user",
    "response parsing failed",
];

/// The results of one kind of command, or of all if its name is `Totals`. Latencies are in seconds.
struct Row {
    name: String,
    rate: f64,
    bytes: f64,
    latencies: Vec<(Statistic, f64)>,
}

impl Row {
    fn mean_latency(&self) -> Option<f64> {
        self.latencies.iter().find(|(statistic, _)| *statistic == Statistic::Mean).map(|(_, seconds)| *seconds)
    }
}

/// The load that was asked for.
#[derive(Default)]
struct Load {
    threads: Option<f64>,
    connections: Option<f64>,
    requests: Option<f64>,
    seconds: Option<f64>,
}

pub fn read(source: &ToolOutput) -> Result<Reading> {
    let mut reading = Reading::of(TOOL);
    if ![CONNECTIONS, LAUNCH, "\"key_pattern\""].iter().any(|marker| source.text.contains(marker)) {
        return Ok(reading);
    }
    read_tables(source.text, &mut reading)?;
    let mut documents = Vec::new();
    for (_, document) in scan::documents(source.text, "\"configuration\"") {
        match document {
            Ok(document) if document["configuration"].get("key_pattern").is_none() => {}
            Ok(document) => match json::read(&document, documents.len() + 1) {
                Some(run) => documents.push(run),
                None => reading.failures.push(format!("{TOOL}'s JSON has no totals")),
            },
            Err(damage) if source.text.contains("\"key_pattern\"") => {
                reading.failures.push(scan::damage(TOOL, &damage))
            }
            Err(_) => {}
        }
    }
    // If each run is there in both forms, the JSON has its options and the text has its errors.
    if documents.len() == reading.runs.len() {
        for (document, table) in documents.iter_mut().zip(reading.runs.drain(..)) {
            document.invalid = table.invalid.or(document.invalid.take());
        }
    }
    reading.runs.append(&mut documents);
    if reading.failures.is_empty() && source.text.matches(LAUNCH).count() > reading.runs.len() {
        reading.failures.push(format!("{TOOL} started a run, and did not print its totals"));
    }
    Ok(reading)
}

fn read_tables(text: &str, reading: &mut Reading) -> Result<()> {
    let lines = Vec::from_iter(Span::lines(text));
    let mut load = Load::default();
    let mut error = None;
    let cut_short = format!("{TOOL}'s output ends before its totals");
    for (index, line) in lines.iter().enumerate() {
        let before = |label: &str| line.strip_suffix(label).and_then(|number| line.part(number).number().ok());
        if let Some(connections) = before(CONNECTIONS) {
            if load.connections.is_some() {
                reading.failures.push(cut_short.clone());
            }
            load.connections = Some(connections);
        }
        load.threads = before("Threads").or(load.threads);
        if load.connections.is_some() && load.requests.or(load.seconds).is_none() {
            load.requests = before("Requests per client").or(before("Requests per thread"));
            load.seconds = before("Seconds");
        }
        if error.is_none() && ERRORS.iter().any(|error| line.contains(error)) {
            error = Some(line.excerpt());
        }
        if load.connections.is_some() && TITLES.iter().any(|title| line.starts_with(title)) {
            let load = std::mem::take(&mut load);
            match run(&table(&lines[index + 1..])?, &load, line, reading.runs.len() + 1) {
                Some(run) => reading.runs.push(Run { invalid: error.take(), ..run }),
                None => reading.failures.push(error.take().unwrap_or(cut_short.clone())),
            }
        }
    }
    reading.failures.extend(error.or(load.connections.map(|_| cut_short)));
    Ok(())
}

/// The rows of the table that `lines` start with, as far as its totals.
fn table(lines: &[Span]) -> Result<Vec<Row>> {
    let mut lines = lines.iter().filter(|line| !line.starts_with(['=', '-']));
    let Some(header) = lines.next().filter(|line| line.starts_with("Type")) else { return Ok(Vec::new()) };
    // Older versions have only a mean, which they call `Latency`.
    let is_old = !header.contains("Avg.");
    let columns = Vec::from_iter(header.words().filter(|name| is_old || name.text != "Latency"));
    let mut rows = Vec::new();
    for line in lines {
        let cells = Vec::from_iter(line.words());
        if cells.len() != columns.len() {
            break;
        }
        let mut row = Row { name: cells[0].excerpt(), rate: 0.0, bytes: 0.0, latencies: Vec::new() };
        for (column, cell) in
            columns.iter().zip(&cells).filter(|(_, cell)| cell.text != "---" && !cell.ends_with("nan"))
        {
            match (column.text, percentile(column)) {
                ("Ops/sec", _) => row.rate = cell.number()?,
                ("KB/sec", _) => row.bytes = cell.number()? * 1024.0,
                ("Avg." | "Latency", _) => row.latencies.push((Statistic::Mean, cell.number()? / 1e3)),
                (_, Some(statistic)) => row.latencies.push((statistic, cell.number()? / 1e3)),
                _ => {}
            }
        }
        rows.push(row);
        if cells[0].text == "Totals" {
            break;
        }
    }
    Ok(rows)
}

fn percentile(name: &str) -> Option<Statistic> {
    name.strip_prefix('p')?.parse().ok().filter(|percent| (0.0..=100.0).contains(percent)).map(Statistic::Percentile)
}

fn run(rows: &[Row], load: &Load, title: &str, number: usize) -> Option<Run> {
    let totals = rows.iter().find(|row| row.name == "Totals")?;
    let parts = Vec::from_iter(rows.iter().filter(|row| row.name != "Totals" && row.rate > 0.0));
    let mut run = Run::of_client(TOOL, None, number);
    run.add(Metric::operations(), Some(totals.rate));
    // With `--command`, the total counts each byte twice.
    run.add(Metric::bandwidth(), Some(parts.iter().map(|part| part.bytes).sum()).filter(|bytes| *bytes > 0.0));
    totals.latencies.iter().for_each(|(statistic, seconds)| run.add_request_latency(*statistic, *seconds));
    if run.value(&Metric::mean_latency()).is_none() {
        let waited = parts.iter().map(|part| Some(part.rate * part.mean_latency()?)).sum::<Option<f64>>();
        run.add_request_latency(Statistic::Mean, waited.unwrap_or(0.0) / totals.rate);
    }
    let mut commands = Vec::from_iter(parts.iter().map(|part| command(&part.name)));
    for (part, command) in parts.iter().zip(&commands).filter(|_| parts.len() > 1) {
        let rate = Metric::operations().for_part(command);
        if run.value(&rate).is_none() {
            run.add(rate, Some(part.rate));
            for (statistic, seconds) in part.latencies.iter().filter(|(_, seconds)| *seconds > 0.0) {
                run.add(Metric::latency(command, *statistic), Some(*seconds));
            }
        }
    }
    commands.sort();
    run.amount("commands", Some(commands.join(", ")));
    run.param("threads", load.threads);
    run.param("connections per thread", load.connections);
    run.amount("requests per client", load.requests);
    run.amount("duration", load.seconds.map(|seconds| format!("{seconds} s")));

    let repeats = title.split_once('(').and_then(|(_, rest)| rest.strip_suffix(" runs)")?.parse::<u32>().ok());
    let requests = || Some(load.requests? * load.threads? * load.connections?);
    let seconds = load.seconds.or(requests().map(|requests| requests / totals.rate));
    run.seconds = seconds.map(|seconds| seconds * f64::from(repeats.unwrap_or(1))).filter(|all| all.is_finite());
    Some(run)
}

/// memtier names a row by its command's plural, as in `Gets`.
fn command(row: &str) -> String {
    row.strip_suffix('s').unwrap_or(row).to_lowercase()
}

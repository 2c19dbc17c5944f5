//! Reads iperf3's tables.

use anyhow::Result;

use super::{Datagrams, Flow, TOOL, add_runs};
use crate::import::intervals::Stretch;
use crate::import::scan::{MIB, Section, Span};
use crate::import::{Reading, Run};

pub const CONNECTING: &str = "Connecting to host ";
pub const ERROR: &str = "iperf3: error - ";
const DONE: &str = "iperf Done.";
/// iperf3 counts bits in thousands, and bytes in 1024s.
const RATES: &[(&str, f64)] = &[
    ("bits", 1.0 / 8.0),
    ("Kbits", 1e3 / 8.0),
    ("Mbits", 1e6 / 8.0),
    ("Gbits", 1e9 / 8.0),
    ("Tbits", 1e12 / 8.0),
    ("Bytes", 1.0),
    ("KBytes", 1024.0),
    ("MBytes", MIB),
    ("GBytes", 1024.0 * MIB),
    ("TBytes", MIB * MIB),
];

/// A line such as `[SUM][TX-C] 0.00-1.02 sec 130 MBytes 1.07 Gbits/sec 30 sender`.
struct Row<'a> {
    is_sum: bool,
    /// Whether the row is of the streams that the client receives with `--bidir`.
    is_returning: bool,
    start: f64,
    end: f64,
    bytes: f64,
    rate: f64,
    /// The columns after the rate.
    rest: Span<'a>,
}

pub fn read(text: &str, reading: &mut Reading) -> Result<()> {
    // `--title` and `--timestamps` put text before every line.
    let lines = Vec::from_iter(Span::lines(text));
    let is_start = |line: &Span| line.after(CONNECTING).is_some_and(|server| server.contains(", port "));
    for lines in lines.chunk_by(|_, next| !is_start(next)).filter(|lines| is_start(&lines[0])) {
        let done = lines.iter().position(|line| line.ends_with(DONE));
        let lines = &lines[..done.unwrap_or(lines.len())];
        // Other programs connect to hosts too.
        if !lines.iter().any(|line| line.contains("] local ") || line.contains("[ ID]")) {
            continue;
        }
        // `--get-server-output` adds the server's own tables.
        let own = lines.iter().take_while(|line| !line.ends_with("Server output:") && !line.contains("JSON output:"));
        match done {
            Some(_) => add_test(&Section::of(&lines[..own.count()]), reading)?,
            None => reading.failures.push(format!("iperf3 was interrupted, or its output ends before `{DONE}`")),
        }
    }
    let errors = lines.iter().filter_map(|line| line.after(ERROR));
    reading.failures.splice(..0, errors.map(|error| format!("iperf3 failed: {}", error.excerpt())));
    Ok(())
}

fn add_test(section: &Section, reading: &mut Reading) -> Result<()> {
    let mut rows = Vec::new();
    for line in &section.lines {
        rows.extend(row(*line)?);
    }
    let (returning, outgoing): (Vec<Row>, Vec<Row>) = rows.into_iter().partition(|row| row.is_returning);
    let streams = outgoing.iter().filter(|row| !row.is_sum && row.rest.ends_with("receiver")).count();
    let mut flows = vec![flow(&outgoing, section.line_with("Reverse mode, remote host").is_some())?];
    if !returning.is_empty() {
        flows.push(flow(&returning, true)?);
    }
    let mut test = Run::of_client(TOOL, None, 0);
    test.param("server", section.lines[0].after(CONNECTING).map(|server| server.excerpt().replace(", port ", ":")));
    test.param("streams", Some(streams));
    let target = section.lines.iter().find_map(|line| line.after("Target Bitrate:"));
    test.amount("rate", target.map(Span::count).transpose()?);
    match flows.into_iter().collect() {
        Some(flows) => add_runs(reading, &test, flows),
        None => reading.failures.push("iperf3's output does not have one total of the receiver's".into()),
    }
    Ok(())
}

fn row(line: Span) -> Result<Option<Row>> {
    let Some((head, tail)) = line.around(" sec ") else { return Ok(None) };
    let (Some((ids, times)), Some((amounts, rest))) = (head.text.rsplit_once(']'), tail.around("/sec")) else {
        return Ok(None);
    };
    let [start, end] = line.part(times).numbers("{}-{}")?;
    let Some(split) = amounts.find("Bytes").map(|at| at + "Bytes".len()) else {
        return Err(line.error("expected an amount in bytes before the rate"));
    };
    Ok(Some(Row {
        is_sum: ids.contains("[SUM"),
        is_returning: ids.ends_with("[RX-C"),
        start,
        end,
        bytes: line.part(&amounts.text[..split]).quantity(RATES)?,
        rate: line.part(&amounts.text[split..]).quantity(RATES)?,
        rest,
    }))
}

/// Sums up the rows of one direction. It returns nothing unless they have exactly one total of the receiver's.
fn flow(rows: &[Row], is_reverse: bool) -> Result<Option<Flow>> {
    let has_sums = rows.iter().any(|row| row.is_sum);
    let whole = || rows.iter().filter(move |row| row.is_sum == has_sums);
    let [received] = Vec::from_iter(whole().filter(|row| row.rest.ends_with("receiver")))[..] else { return Ok(None) };
    let mut flow = Flow { is_reverse, rate: received.rate, seconds: received.end - received.start, ..Flow::default() };
    if received.rest.contains(" ms ") {
        let [jitter_ms, lost, total] = received.rest.numbers("{} ms {}/{} (*")?;
        flow.datagrams = Some(Datagrams { lost, total, jitter_ms });
    } else if let Some(sent) = whole().find(|row| row.rest.ends_with(" sender")) {
        flow.retransmits = Some(sent.rest.until(" sender").number()?);
    }
    let is_interval = |row: &&Row| !["sender", "receiver", "(omitted)"].iter().any(|end| row.rest.ends_with(end));
    flow.intervals = whole().filter(is_interval).map(|row| Stretch::new(row.start..row.end, row.bytes)).collect();
    Ok(Some(flow))
}

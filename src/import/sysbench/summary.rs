//! One of sysbench's summaries, which covers a run or the part of it since the last checkpoint.

use anyhow::Result;

use crate::import::scan::{MIB, Section, Span};

/// The lines that a summary may start with. The later ones are for output whose start was trimmed away.
const STARTS: &[&str] = &[
    "SQL statistics:",
    "OLTP test statistics:",
    "File operations:",
    "Operations performed:",
    "Total operations:",
    "CPU speed:",
    "Throughput:",
    "General statistics:",
    "Test execution summary:",
    "queries performed:",
    "transactions:",
    "total time:",
];
/// sysbench's units are binary multiples of bytes, however it spells them.
const BYTE_RATES: &[(&str, f64)] = &[
    ("b/sec", 1.0),
    ("Kb/sec", 1024.0),
    ("Mb/sec", MIB),
    ("Gb/sec", MIB * 1024.0),
    ("Tb/sec", MIB * MIB),
    ("MB/sec", MIB),
    ("MiB/sec", MIB),
];
const SECONDS: &[(&str, f64)] = &[("s", 1.0)];

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum SysbenchTest {
    Oltp,
    FileIo,
    Cpu,
    Memory,
    #[default]
    Other,
}

/// The kinds of thing that sysbench counts for each second.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum RateKind {
    Events,
    Queries,
    Operations,
    Bytes,
    Reads,
    Writes,
    Fsyncs,
    BytesRead,
    BytesWritten,
}

/// How many statements of each kind ran, and in how many transactions that were finished or given up.
#[derive(Clone, Copy, Default)]
pub(super) struct Statements {
    pub reads: f64,
    pub writes: f64,
    pub others: f64,
    pub transactions: f64,
    pub retries: f64,
}

#[derive(Clone, Default)]
pub(super) struct SysbenchSummary {
    pub test: SysbenchTest,
    /// Since 1.0 this is the time since the run began, even after a checkpoint. 1.1's fileio prints no time.
    pub seconds: Option<f64>,
    pub events: Option<f64>,
    pub rates: Vec<(RateKind, f64)>,
    pub statements: Option<Statements>,
    pub wrote: bool,
    /// The latencies, in seconds.
    pub mean: Option<f64>,
    pub sum: Option<f64>,
    pub max: Option<f64>,
    pub percentile: Option<(f64, f64)>,
}

/// The lines of each whole summary. The latencies come last, so without them a summary is not whole.
pub(super) fn find<'a>(lines: &[Span<'a>]) -> Vec<Section<'a>> {
    let mut found = Vec::new();
    let mut rest = lines;
    while let Some(end) = rest.iter().position(|line| line.starts_with("max:")) {
        let is_latency = |line: &&Span| line.contains("percentile") || line.starts_with("sum:");
        let (own, after) = rest.split_at(end + 1 + rest[end + 1..].iter().take(2).take_while(is_latency).count());
        if let Some(start) = own.iter().position(|line| STARTS.iter().any(|start| line.starts_with(start))) {
            let section = Section::of(&own[start..]);
            if section.field("total number of events").is_some() || section.field("fsync:").is_some() {
                found.push(section);
            }
        }
        rest = after;
    }
    found
}

impl SysbenchSummary {
    pub fn read(lines: &Section) -> Result<Self> {
        let mut summary = Self {
            seconds: lines.quantity("total time:", SECONDS)?.or(lines.quantity("time elapsed", SECONDS)?),
            events: lines.number("total number of events")?,
            ..Self::default()
        };
        let has = |text| lines.line_with(text).is_some();
        if has("queries performed") || lines.field("transactions:").is_some() {
            summary.read_oltp(lines)?;
        } else if has("File operations") || has("Requests/sec executed") || has("IOPS=") {
            summary.read_fileio(lines)?;
        } else if has("Total operations") || has("Operations performed") {
            summary.read_memory(lines)?;
        } else if has("CPU speed") {
            summary.test = SysbenchTest::Cpu;
            summary.set(RateKind::Events, lines.number("events per second")?);
        }
        summary.set(RateKind::Events, lines.number("events/s (eps)")?);
        summary.read_latencies(lines)?;
        Ok(summary)
    }

    pub fn rate(&self, rate: RateKind) -> Option<f64> {
        self.rates.iter().find(|(own, _)| *own == rate).map(|(_, value)| *value)
    }

    /// Keeps a rate, unless it is missing or already known.
    pub fn set(&mut self, rate: RateKind, value: Option<f64>) {
        if let Some(value) = value.filter(|_| self.rate(rate).is_none()) {
            self.rates.push((rate, value));
        }
    }

    fn read_oltp(&mut self, lines: &Section) -> Result<()> {
        self.test = SysbenchTest::Oltp;
        let counted = |start| lines.field(start).map(|field| field.numbers::<2>("{} ({} per sec.)")).transpose();
        let [transactions, rate] = required(lines, "transactions:")?.numbers("{} ({} per sec.)")?;
        self.set(RateKind::Events, Some(rate));
        self.set(RateKind::Queries, counted("queries:")?.map(|[_, rate]| rate));
        // Before 1.0, only the count of all queries is printed.
        self.set(RateKind::Queries, lines.number("total:")?.zip(self.seconds).map(|(count, seconds)| count / seconds));
        let retries = counted("ignored errors:")?.or(counted("deadlocks:")?).map_or(0.0, |[count, _]| count);
        if let (Some(reads), Some(writes), Some(others)) =
            (lines.number("read:")?, lines.number("write:")?, lines.number("other:")?)
        {
            self.statements = Some(Statements { reads, writes, others, transactions, retries });
            self.wrote = writes > 0.0;
        }
        Ok(())
    }

    fn read_fileio(&mut self, lines: &Section) -> Result<()> {
        self.test = SysbenchTest::FileIo;
        if let Some(requests) = lines.line_with("Requests/sec executed") {
            let [requests] = requests.numbers("{} Requests/sec executed")?;
            self.set(RateKind::Operations, Some(requests));
            self.set(RateKind::Bytes, lines.line_with("Total transferred").map(byte_rate).transpose()?);
            self.wrote = lines.line_with("Written 0b").is_none();
            return Ok(());
        }
        let direction = |old_rate, old_bytes, new| -> Result<[f64; 2]> {
            if lines.line_with("IOPS=").is_none() {
                return Ok([required(lines, old_rate)?.number()?, required(lines, old_bytes)?.number()?]);
            }
            let [rate, mib, _] = required(lines, new)?.numbers("IOPS={} {} MiB/s ({} MB/s)")?;
            Ok([rate, mib])
        };
        let [reads, read] = direction("reads/s:", "read, MiB/s:", "read:")?;
        let [writes, written] = direction("writes/s:", "written, MiB/s:", "write:")?;
        self.rates = vec![
            (RateKind::Operations, reads + writes),
            (RateKind::Bytes, (read + written) * MIB),
            (RateKind::Reads, reads),
            (RateKind::Writes, writes),
            (RateKind::BytesRead, read * MIB),
            (RateKind::BytesWritten, written * MIB),
        ];
        self.wrote = writes > 0.0;
        self.set(RateKind::Fsyncs, lines.number("fsyncs/s")?);
        if let Some(fsyncs) = lines.field("fsync:") {
            let [fsyncs] = fsyncs.numbers("IOPS={}")?;
            self.set(RateKind::Fsyncs, Some(fsyncs));
            // This form has no count of events, and each call is one.
            self.set(RateKind::Events, Some(reads + writes + fsyncs));
        }
        Ok(())
    }

    fn read_memory(&mut self, lines: &Section) -> Result<()> {
        self.test = SysbenchTest::Memory;
        let [_, rate] = match lines.field("Total operations") {
            Some(field) => field.numbers("{} ({} per second)")?,
            None => {
                let field = required(lines, "Operations performed")?;
                field.numbers("{} ({} ops/sec)").or_else(|_| field.numbers("{} ({} per second)"))?
            }
        };
        self.set(RateKind::Operations, Some(rate));
        self.set(RateKind::Bytes, lines.line_with(" transferred").map(byte_rate).transpose()?);
        Ok(())
    }

    /// Before 1.0 each latency has its own unit. Since then the unit is in their heading.
    fn read_latencies(&mut self, lines: &Section) -> Result<()> {
        if let Some(heading) = lines.line_with("Latency (").filter(|heading| heading.text != "Latency (ms):") {
            return Err(heading.error("expected latencies in ms"));
        }
        let units = [("", 1e-3), ("ms", 1e-3), ("s", 1.0)];
        self.mean = lines.quantity("avg:", &units)?;
        self.max = lines.quantity("max:", &units)?;
        self.sum = match lines.field("total time taken by event execution") {
            Some(sum) => Some(sum.quantity(&[("", 1.0), ("s", 1.0)])?),
            None => lines.quantity("sum:", &units)?,
        };
        if let Some((percent, time)) = lines.line_with("percentile:").and_then(|line| line.around("percentile:")) {
            let percent = percent.without_prefix("approx.").unwrap_or(percent).quantity(&[("", 1.0), ("th", 1.0)])?;
            self.percentile = Some((percent, time.quantity(&units)?));
        }
        Ok(())
    }
}

fn required<'a>(lines: &Section<'a>, start: &str) -> Result<Span<'a>> {
    lines.field(start).ok_or_else(|| lines.lines[0].error(format_args!("this summary has no line `{start}`")))
}

/// Reads `... (2.7161Mb/sec)`.
fn byte_rate(line: Span) -> Result<f64> {
    let rate = line.after("(").unwrap_or(line);
    rate.part(rate.text.strip_suffix(')').unwrap_or(rate.text)).quantity(BYTE_RATES)
}

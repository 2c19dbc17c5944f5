//! Reads what sysbench says that it was asked to do. sysbench names neither its test nor its limits of time and events.

use anyhow::Result;

use crate::import::Run;
use crate::import::scan::{Section, Span};

/// The lines that state a parameter, by how they start.
const PARAMS: &[(&str, &str)] = &[
    ("threads", "Number of threads"),
    ("warmup", "Warmup time"),
    ("validation", "Validation checks"),
    ("flags", "Extra file open flags"),
    ("scope", "scope:"),
    ("scope", "Memory scope type"),
    ("fsync", "Periodic FSYNC enabled, calling fsync()"),
    ("merging", "Merging requests"),
    ("using", "Using "),
];
/// Like [`PARAMS`], for the parameters that change the work itself.
const AMOUNTS: &[(&str, &str)] = &[
    ("rate", "Target transaction rate"),
    ("primes", "Prime numbers limit"),
    ("primes", "Maximum prime number checked in CPU test"),
    ("block", "Block size"),
    ("block", "block size"),
    ("block", "Memory block size"),
    ("size", "total size"),
    ("size", "Memory transfer size"),
    ("operation", "operation:"),
    ("operation", "Memory operations type"),
    ("mix", "Read/Write ratio for combined random IO test"),
    ("events", "Number of IO requests"),
    ("events", "Number of random requests for random IO"),
    ("events", "Maximum number of requests for OLTP test is limited to"),
    ("test", "Doing "),
];
/// The lines that say only that something is on.
const SWITCHES: &[(&str, &str)] =
    &[("final fsync", "Calling fsync() at the end"), ("fsync each write", "Calling fsync() after each write")];
/// One parameter may be stated in at most this many lines.
const MOST_LINES: usize = 4;

pub(super) struct SysbenchHeader {
    /// A run with the parameters and facts, and no values.
    pub template: Run,
    pub threads: Option<f64>,
    /// The events a second that `--rate` asked for.
    pub rate: Option<f64>,
    pub is_before_1_0: bool,
    pub is_cpu: bool,
}

impl SysbenchHeader {
    pub fn read(run: &Section) -> Result<Self> {
        let opens = |line: &Span| line.starts_with("Running the test with");
        let from = &run.lines[run.lines.iter().position(opens).unwrap_or(0)..];
        let lines = Section::of(
            &from[..from.iter().position(|line| line.starts_with("Threads started")).unwrap_or(from.len())],
        );
        let stated = |start: &str| {
            let all = lines.lines.iter().filter_map(|line| line.without_prefix(start)).take(MOST_LINES);
            let all: Vec<String> = all.map(|rest| rest.without_prefix(":").unwrap_or(rest).excerpt()).collect();
            (!all.is_empty()).then(|| all.join(", "))
        };
        let mut template = Run::new("sysbench", None, 0);
        PARAMS.iter().for_each(|(name, start)| template.param(name, stated(start)));
        SWITCHES.iter().for_each(|(name, start)| template.param(name, lines.field(start).map(|_| "on")));
        AMOUNTS.iter().for_each(|(name, start)| template.amount(name, stated(start)));
        template.amount("files", lines.line_with(" files, ").filter(|line| line.ends_with(" each")).map(Span::excerpt));
        let mode = lines.lines.iter().find(|line| line.starts_with("Running ") && line.ends_with(" test"));
        template.amount("mode", mode.and_then(|line| line.without_prefix("Running ")).map(Span::excerpt));
        run.label(&mut template);

        let mut names = run.lines.iter().filter_map(|line| line.without_prefix("sysbench "));
        let version = names.find(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
        let version = version.map(|rest| rest.until(" ").until(":"));
        template.fact("sysbench version", version.map(Span::excerpt));
        let rate = lines.quantity("Target transaction rate", &[("/sec", 1.0)])?;
        template.is_paced = rate.is_some();
        Ok(Self {
            is_cpu: template.params.contains_key("primes"),
            template,
            threads: lines.number("Number of threads")?,
            rate,
            is_before_1_0: run.field("total time taken by event execution").is_some(),
        })
    }
}

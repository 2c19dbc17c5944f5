//! Reads fio's normal output, and works out which entry of which run each line belongs to.

mod entry;
mod header;

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use entry::EntryParser;
use header::Headers;

use super::{ALL_CLIENTS, FioReport, version};
use crate::import::Reading;
use crate::import::scan::Span;

#[derive(Default)]
struct ReportParser<'a> {
    report: FioReport,
    headers: Headers<'a>,
    /// For each job's host, name and process id, its index in the report. A later entry with the same three replaces
    /// it.
    processes: HashMap<(&'a str, &'a str, &'a str), usize>,
    names: HashSet<&'a str>,
    /// The server whose lines a client is passing on.
    host: &'a str,
    /// The entry being read, and its place in the report.
    current: Option<(EntryParser, usize)>,
    /// Whether the group summaries have come, which close a report.
    is_closed: bool,
}

pub(super) fn reports(text: &str, reading: &mut Reading) -> Result<Vec<FioReport>> {
    let mut reports = Vec::new();
    if !text.contains(": (groupid=") && !text.contains(": (g=") {
        return Ok(reports);
    }
    let mut parser = ReportParser::default();
    for line in Span::lines(text) {
        let (host, line) = without_host(line);
        parser.host = host.unwrap_or(parser.host);
        if parser.is_ended_by(line) {
            reports.extend(std::mem::take(&mut parser).finish(reading));
            parser.host = host.unwrap_or_default();
        }
        parser.read(line)?;
    }
    reports.extend(parser.finish(reading));
    Ok(reports)
}

/// A client puts `<host>` before what a server says.
fn without_host<'a>(line: Span<'a>) -> (Option<&'a str>, Span<'a>) {
    const LONGEST: usize = 255;
    match line.without_prefix("<").and_then(|rest| rest.around(">")) {
        Some((host, rest)) if !host.contains(' ') && host.len() <= LONGEST => (Some(host.text), rest),
        _ => (None, line),
    }
}

fn process<'a>(title: Span<'a>) -> &'a str {
    title.after("pid=").map_or("", |rest| rest.until(":").text)
}

impl<'a> ReportParser<'a> {
    /// Whether `line` starts another run.
    fn is_ended_by(&self, line: Span<'a>) -> bool {
        let has_results = !self.report.jobs.is_empty();
        if line.starts_with("hostname=") && line.contains(", fio=fio-") {
            return has_results;
        }
        if line.contains(": (g=") {
            return has_results || (self.report.version.is_some() && self.host.is_empty() && !self.headers.is_empty());
        }
        // Pasted output may lack the lines that open a run.
        line.around(": (groupid=").is_some_and(|(name, title)| {
            let is_known = self.processes.contains_key(&(self.host, name.text, process(title)));
            self.is_closed
                && self.headers.is_empty()
                && self.host.is_empty()
                && self.names.contains(name.text)
                && !is_known
        })
    }

    fn read(&mut self, line: Span<'a>) -> Result<()> {
        if let Some((name, rest)) = line.around(": (g=") {
            self.headers.add(name.text, rest)?;
        } else if let Some((name, title)) = line.around(": (groupid=") {
            self.start_entry(name.text, title)?;
        } else if line.strip_prefix("fio-").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit())) {
            self.report.version = version(&line);
        } else if let Some(name) = line.after(", fio=").filter(|_| line.starts_with("hostname=")) {
            self.report.version = version(&name);
        } else if line.starts_with("Run status group") {
            self.end_entry();
            self.is_closed = true;
        } else if !self.report.faults.notice(line)
            && let Some((entry, _)) = &mut self.current
        {
            entry.read(line)?;
        }
        Ok(())
    }

    fn start_entry(&mut self, name: &'a str, title: Span<'a>) -> Result<()> {
        self.end_entry();
        let entry = EntryParser::new(name, title, self.host)?;
        // `--status-interval` prints the same process again, with its totals so far.
        let place = *self.processes.entry((self.host, name, process(title))).or_insert(self.report.jobs.len());
        self.report.jobs.resize_with(self.report.jobs.len().max(place + 1), Default::default);
        self.names.insert(name);
        self.current = Some((entry, place));
        // A client's total comes after the last summary.
        self.is_closed &= name == ALL_CLIENTS;
        Ok(())
    }

    fn end_entry(&mut self) {
        if let Some((entry, place)) = self.current.take() {
            let mut entry = entry.finish();
            entry.follow(&mut self.report.jobs[place]);
            self.report.jobs[place] = entry;
        }
    }

    fn finish(mut self, reading: &mut Reading) -> Option<FioReport> {
        self.end_entry();
        if self.headers.is_empty() {
            return (!self.report.jobs.is_empty()).then_some(self.report);
        }
        if !self.report.jobs.is_empty() && !self.is_closed {
            reading.failures.push("fio's output is cut short, before its `Run status`".into());
            return None;
        }
        self.headers.give_options(&mut self.report.jobs);
        Some(self.report)
    }
}

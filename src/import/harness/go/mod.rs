//! Reads Go's benchmark format, which `go test -bench` prints and any other program may. Each result line is a run.

mod configuration;
mod line;
mod names;
mod units;

use std::collections::HashMap;

use anyhow::Result;

use self::configuration::Configuration;
use self::line::Figures;
use self::units::Units;
use crate::import::scan::Span;
use crate::import::{Reading, Run, ToolOutput};
use crate::units::Metric;

pub fn read(source: &ToolOutput) -> Result<Reading> {
    if !source.text.contains("Benchmark") {
        return Ok(Reading::default());
    }
    let unwrapped = output_of_events(source.text);
    let text = unwrapped.as_deref().unwrap_or(source.text);
    let mut parser = Parser {
        reading: Reading::of("Go benchmark"),
        units: Units::declared_in(text),
        configuration: Configuration::default(),
        process: Process::default(),
        broken_packages: Vec::new(),
    };
    for line in Span::lines(text) {
        parser.read_line(line)?;
    }
    parser.end_process();

    let Parser { mut reading, configuration, broken_packages, .. } = parser;
    if !reading.runs.is_empty() {
        reading.failures.extend(broken_packages);
    }
    configuration.separate(&mut reading);
    Ok(super::finished(reading))
}

/// The text that `go test -json` has wrapped in events, if there are any.
fn output_of_events(text: &str) -> Option<String> {
    let events = text.lines().filter(|line| line.starts_with('{') && line.contains(r#""Action":"output""#));
    let output = |line| Some(serde_json::from_str::<serde_json::Value>(line).ok()?["Output"].as_str()?.to_owned());
    Some(events.filter_map(output).collect::<String>()).filter(|output| !output.is_empty())
}

struct Parser<'a> {
    reading: Reading,
    units: Units<'a>,
    configuration: Configuration<'a>,
    process: Process<'a>,
    /// The packages that failed without a benchmark to blame. They count only in text that has benchmarks.
    broken_packages: Vec<String>,
}

/// What one test binary has printed so far.
#[derive(Default)]
struct Process<'a> {
    has_header: bool,
    runs: Vec<Run>,
    names: Vec<names::Printed<'a>>,
    /// The last name that stood alone on a line, as each does with `-v`.
    announced: Option<&'a str>,
    /// A name whose result is still to come, because the benchmark is printing.
    waiting: Option<&'a str>,
    /// Whether that name was followed by a tab, as Go prints it, and so is not just a line of a log.
    is_running: bool,
    /// The benchmarks that failed, with or without their suffix, and why.
    failed: HashMap<&'a str, String>,
    has_failure: bool,
}

impl<'a> Parser<'a> {
    fn read_line(&mut self, line: Span<'a>) -> Result<()> {
        let named = line::named(line).or_else(|| self.named_after_output(line));
        if let Some(name) = line.after("--- FAIL: ").and_then(line::named).map(|(name, _)| name) {
            let why = format!("{} failed", name.excerpt());
            self.process.failed.insert(name.text, why.clone());
            self.fail(why);
        } else if let Some(panic) = self.panic_in(line, named.map(|(_, rest)| rest)) {
            let name = named.map(|(name, _)| name.text).or(self.process.waiting);
            self.fail(format!("{} ended with `{}`", name.unwrap_or("a benchmark"), panic.excerpt()));
        } else if let Some((name, rest)) = named {
            self.read_named(line, name.text, rest)?;
        } else if let Some(name) = self.process.waiting
            && let Some(figures) = line::late_figures(line)?
        {
            self.add(name, None, figures);
        } else if line.starts_with("goos:") || line.starts_with("pkg:") {
            if !self.process.runs.is_empty() {
                self.end_process();
            }
            self.process.has_header = true;
            self.configuration.read(line);
        } else if line.text == "PASS" {
            self.end_process();
        } else if line.starts_with("FAIL\t") {
            if !self.process.has_failure && !self.process.is_running {
                self.broken_packages.push(format!("the package {} failed", line.part(&line.text[4..]).until("\t")));
            }
            self.end_process();
        } else if !self.process.is_running {
            self.configuration.read(line);
        }
        Ok(())
    }

    /// With `-v`, output that does not end its line stands in front of the benchmark's name.
    fn named_after_output(&self, line: Span<'a>) -> Option<(Span<'a>, Span<'a>)> {
        let start = line.find(self.process.announced?).filter(|_| line.contains('\t') && line.contains(" ns/op"))?;
        line::named(line.part(&line.text[start..]))
    }

    /// The message of a panic, if the line has one and a benchmark is known to be running.
    fn panic_in(&self, line: Span<'a>, after_name: Option<Span<'a>>) -> Option<Span<'a>> {
        let message = after_name.unwrap_or(line);
        let is_ours = after_name.is_some() || self.process.has_header || !self.process.runs.is_empty();
        (is_ours && (message.starts_with("panic: ") || message.starts_with("fatal error: "))).then_some(message)
    }

    fn read_named(&mut self, line: Span<'a>, name: &'a str, rest: Span<'a>) -> Result<()> {
        let has_tab = line.text[name.len()..].trim_start_matches(' ').starts_with('\t');
        if let Some(figures) = line::figures(rest, has_tab)? {
            // Prose may start with the bare word.
            if name != "Benchmark" || rest.contains("ns/op") {
                self.add(name, self.process.announced, figures);
            }
        } else if has_tab || !self.process.is_running {
            self.process.waiting = Some(name).filter(|name| *name != "Benchmark");
            self.process.is_running = has_tab && self.process.has_header;
            if rest.is_empty() {
                self.process.announced = Some(name);
            }
        }
        Ok(())
    }

    fn add(&mut self, name: &'a str, announced: Option<&'a str>, figures: Figures<'a>) {
        let mut run = Run::new("go", None, 0);
        for (value, unit) in figures.values {
            let (metric, scale) = self.units.metric(unit);
            if value < 0.0 {
                self.reading.note(format!("a negative value has no ratio, so those in {unit:.40} are not compared"));
                run.add_extra(metric, Some(value * scale));
            } else if run.value(&metric).is_none() {
                run.add(metric, Some(value * scale));
            }
        }
        let time = Metric::time_per_operation();
        if let Some(place) = run.values.iter().position(|(metric, _)| *metric == time) {
            run.values[..=place].rotate_right(1);
            // A program that reports its own numbers writes a count of 1, however often it did the work.
            let count = figures.iterations.filter(|count| *count > 1 || self.process.has_header);
            run.is_calibrated = count.is_some();
            run.seconds = count.map(|count| count as f64 * run.values[0].1);
        }
        run.add_extra(super::iterations(), figures.iterations.map(|count| count as f64));
        if figures.iterations == Some(0) {
            run.invalid = Some("it ran no iterations".into());
        }
        self.configuration.describe(&mut run);
        self.process.runs.push(run);
        self.process.names.push(names::Printed { name, announced });
        self.process.waiting = None;
        self.process.is_running = false;
    }

    fn fail(&mut self, why: String) {
        self.reading.failures.push(why);
        self.process.has_failure = true;
        self.process.waiting = None;
        self.process.is_running = false;
    }

    fn end_process(&mut self) {
        let process = std::mem::take(&mut self.process);
        if let Some(name) = process.waiting.filter(|_| process.is_running) {
            self.reading.failures.push(format!("{name:.160} started, and printed no result"));
        }
        let split = names::split(&process.names);
        for ((mut run, printed), (name, procs)) in process.runs.into_iter().zip(&process.names).zip(split) {
            run.phase = Some(name.into());
            run.param("GOMAXPROCS", procs.or(process.has_header.then_some(1)));
            if let Some(why) = process.failed.get(printed.name).or(process.failed.get(name)) {
                run.invalid = Some(why.clone());
            }
            self.reading.runs.push(run);
        }
    }
}

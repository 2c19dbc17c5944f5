//! Reads schbench: the single table of latencies that it had until 2023, and the three tables that it has had since.

use anyhow::Result;

use crate::import::scan::{self, Section, Span};
use crate::import::{Reading, Run, ToolOutput};
use crate::text::starts_with_digit;
use crate::units::{Metric, Statistic};

const OLD: &str = "Latency percentiles (usec)";
const WAKEUP: &str = "Wakeup Latencies percentiles (usec)";
const REQUEST: &str = "Request Latencies percentiles (usec)";
const P99: Statistic = Statistic::Percentile(99.0);
const CUT_SHORT: &str = "schbench's output ends before its final report";

/// One table of percentiles.
struct Table {
    runtime: Option<f64>,
    samples: Option<f64>,
    /// The latencies are in seconds.
    latencies: Vec<(Statistic, f64)>,
    is_whole: bool,
}

pub fn read(source: &ToolOutput) -> Result<Reading> {
    let mut reading = Reading::of("schbench");
    if !source.text.contains(OLD) && !source.text.contains(WAKEUP) {
        return Ok(reading);
    }
    let is_opener = |line: &Span| line.starts_with(OLD) || line.starts_with(WAKEUP);
    // An old interval at a fixed rate ends with `rps: 20.00`, which must not be taken for the next one's caption.
    let is_rate = |line: &Span| line.starts_with("rps: ") && line.words().count() == 2;
    let place = |line: Span| [is_opener(&line), is_rate(&line)].iter().position(|is| *is);
    let mut reports = Vec::new();
    for section in scan::sections_by(source.text, place) {
        if let Some(first) = Table::of(&section, OLD)?.or(Table::of(&section, WAKEUP)?) {
            reports.push((section, first));
        }
    }
    for (index, (section, first)) in reports.iter().enumerate() {
        let is_old = section.field(OLD).is_some();
        let is_final =
            ["average rps", "final rps goal", "avg worker transfer"].iter().any(|end| section.field(end).is_some());
        // Every report covers the run so far, so only the last one counts. The old version does not mark it.
        let next = reports.get(index + 1).and_then(|(_, next)| next.runtime);
        let goes_on = first.runtime.zip(next).is_some_and(|(own, next)| next > own || (next == own && !is_old));
        if !is_final && goes_on {
            continue;
        }
        let mut run = Run { seconds: first.runtime, ..Run::new("schbench", None, reading.runs.len() + 1) };
        run.amount("duration", first.runtime.map(|seconds| format!("{seconds} s")));
        section.label(&mut run);
        if let Some(transfer) = section.field("avg worker transfer") {
            let [rate] = transfer.numbers("{} ops/sec*")?;
            run.param("mode", Some("pipe"));
            run.add(Metric { work: None, ..Metric::rate("operations/s per worker") }, Some(rate));
        }
        if is_old {
            first.add_to(&mut run, Metric::overall_latency);
            let rate = section.lines.iter().find(|line| line.starts_with("rps: ") && line.contains(" p95 "));
            run.add(Metric::requests(), rate.map(|line| line.number_after("rps:", "p95")).transpose()?.flatten());
        } else if is_final {
            add_current(&mut run, section, first, &mut reading)?;
        }
        if run.values.is_empty() {
            reading.failures.push(run.invalid.unwrap_or(CUT_SHORT.into()));
        } else {
            reading.runs.push(run);
        }
    }
    Ok(reading)
}

/// Adds the values of the layout with three tables.
fn add_current(run: &mut Run, section: &Section, wakeups: &Table, reading: &mut Reading) -> Result<()> {
    let rate = section.number("average rps")?;
    if section.field("average rps").is_some_and(|rate| rate.after(".").is_none_or(|decimals| decimals.len() < 2)) {
        run.invalid = Some(CUT_SHORT.into());
    }
    match Table::of(section, REQUEST)? {
        Some(table) => {
            // schbench does not print its -R. Without it every request has a wakeup, and with it they come in bursts.
            let has_bursts = wakeups.samples.zip(table.samples).is_some_and(|(woken, served)| woken < served / 2.0);
            let is_paced = has_bursts || rate.is_none();
            if is_paced {
                reading.note("schbench ran at a rate that it was given, so its requests' latency decides");
                table.add_to(run, |statistic| Metric::latency("request", statistic));
                run.add(Metric::requests(), rate);
            } else {
                reading.note("if schbench was given -R, its rate cannot move; use --metric 'request latency p99'");
                run.add(Metric::requests(), rate);
                table.add_to(run, |statistic| Metric::latency("request", statistic));
            }
        }
        None => run.add(Metric::requests(), rate),
    }
    wakeups.add_to(run, |statistic| Metric::latency("wakeup", statistic));
    Ok(())
}

impl Table {
    fn of(section: &Section, title: &str) -> Result<Option<Self>> {
        let Some(start) = section.lines.iter().position(|line| line.starts_with(title)) else { return Ok(None) };
        let header = section.lines[start];
        let mut table = Self {
            runtime: header.number_after("runtime", "(s)")?,
            samples: header.number_before("total samples")?,
            latencies: Vec::new(),
            is_whole: false,
        };
        for line in section.lines[start + 1..].iter().take_while(|line| !line.contains(" percentiles (")) {
            let line = line.without_prefix("*").unwrap_or(*line);
            if let Some((percent, rest)) = line.around("th:").filter(|_| starts_with_digit(&line)) {
                table.latencies.push((Statistic::Percentile(percent.number()?), rest.until("(").number()? / 1e6));
            } else if let Some(max) = line.after("max=").filter(|_| line.contains("min=")) {
                table.latencies.push((Statistic::Max, max.number()? / 1e6));
                table.is_whole = true;
                break;
            }
        }
        // Another program may use the same title.
        Ok((table.runtime.is_some() || !table.latencies.is_empty()).then_some(table))
    }

    /// The 99th percentile comes first, since it is the one that schbench marks.
    fn add_to(&self, run: &mut Run, metric: impl Fn(Statistic) -> Metric) {
        let (marked, others): (Vec<_>, Vec<_>) = self.latencies.iter().partition(|(statistic, _)| *statistic == P99);
        if marked.is_empty() || !self.is_whole {
            run.invalid = Some(CUT_SHORT.into());
        }
        for (statistic, seconds) in marked {
            run.add(metric(statistic), Some(seconds));
        }
        for (statistic, seconds) in others {
            run.add(Metric { is_minor: true, ..metric(statistic) }, (seconds > 0.0).then_some(seconds));
        }
    }
}

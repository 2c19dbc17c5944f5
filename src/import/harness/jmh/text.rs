//! What JMH prints as it runs: a header for each benchmark, and then the iterations of each fork.

use anyhow::Result;

use super::{ALLOCATION, MODE, THREADS};
use crate::import::harness::iterations;
use crate::import::scan::Span;
use crate::import::{Reading, Run};
use crate::units::Metric;

/// How each mode's description starts, and its name in the JSON and the summary.
const MODES: &[(&str, &str)] =
    &[("Throughput", "thrpt"), ("Average time", "avgt"), ("Sampling time", "sample"), ("Single shot", "ss")];

#[derive(Default)]
struct Header {
    /// A run with the benchmark's name, parameters and facts.
    template: Run,
    iterations: Option<usize>,
    iteration_seconds: Option<f64>,
}

#[derive(Default)]
struct Fork {
    metric: Option<(Metric, f64)>,
    scores: Vec<Option<f64>>,
    allocations: Vec<f64>,
    /// Whether an iteration has started, and its score is still to come after the benchmark's own output.
    is_waiting: bool,
}

pub fn read(text: &str, reading: &mut Reading) -> Result<Vec<Run>> {
    let mut runs = Vec::new();
    if !text.contains("# Benchmark: ") || !text.contains("# Fork: ") {
        return Ok(runs);
    }
    let mut header = Header::default();
    let mut fork: Option<Fork> = None;
    for line in Span::lines(text) {
        let ends_fork = ["# Run ", "# Fork: ", "# Warmup Fork: ", "# JMH ", "# Warmup: ", "# Benchmark", "Result \""];
        if ends_fork.iter().any(|start| line.starts_with(start)) {
            runs.extend(fork.take().and_then(|fork| finish(fork, &header, reading)));
        }
        if line.starts_with("# Fork: ") {
            fork = Some(Fork::default());
        } else if ["<failure", "<forked VM failed", "<failed to invoke"].iter().any(|sign| line.contains(sign)) {
            reading.failures.push(format!("{} failed", name(&header)));
            fork = None;
        } else if line.contains("(*interrupt*)") {
            reading.failures.push(format!("{} ran past its timeout, and was interrupted", name(&header)));
            fork = None;
        } else if let Some(field) = line.without_prefix("# ") {
            read_header(field, &mut header);
        } else if let Some(fork) = &mut fork {
            read_iteration(line, fork)?;
        }
    }
    runs.extend(fork.and_then(|fork| finish(fork, &header, reading)));
    Ok(runs)
}

fn name(header: &Header) -> String {
    format!("{:.160}", header.template.phase.as_deref().unwrap_or("a benchmark"))
}

fn read_header(field: Span, header: &mut Header) {
    let Some((key, value)) = field.around(": ") else { return };
    let template = &mut header.template;
    match key.text {
        "JMH version" => template.fact("JMH version", Some(value.excerpt())),
        "VM version" => template.fact("JDK version", value.without_prefix("JDK ").map(|own| own.until(",").excerpt())),
        "Measurement" => {
            header.iterations = value.until(" ").parse().ok();
            header.iteration_seconds = value.after(", ").and_then(|own| super::iteration_seconds(&own.until(" each")));
        }
        "Threads" => template.param(THREADS, value.until(" ").count().ok()),
        "Benchmark mode" => {
            let mode = MODES.iter().find(|(start, _)| value.starts_with(start));
            template.amount(MODE, mode.map(|(_, mode)| mode));
        }
        "Benchmark" => {
            template.workload = "jmh".into();
            template.phase = Some(value.to_string());
            template.params.retain(|name, _| name == MODE || name == THREADS);
        }
        "Parameters" => {
            let list = value.text.strip_prefix('(').and_then(|list| list.strip_suffix(')')).unwrap_or(value.text);
            let mut last = "";
            for part in list.split(", ") {
                match part.split_once(" = ") {
                    Some((name, value)) => {
                        template.param(name, Some(value));
                        last = name;
                    }
                    // The value of the last parameter has a comma in it.
                    None => template.params.get_mut(last).into_iter().for_each(|value| *value += &format!(", {part}")),
                }
            }
        }
        _ => {}
    }
}

/// Reads `Iteration 1: 0.745 us/op`, which has an error such as `±(99.9%) 0.026` before its unit in the sampling mode.
fn read_iteration(line: Span, fork: &mut Fork) -> Result<()> {
    let numbered = line.without_prefix("Iteration ").and_then(|rest| rest.around(":"));
    let started = numbered.filter(|(number, _)| number.count().is_ok()).map(|(_, rest)| rest);
    fork.is_waiting |= started.is_some();
    let Some((figures, unit)) = started.unwrap_or(line).text.rsplit_once(' ') else { return Ok(()) };
    let figures = line.part(figures);
    if let Some(metric) = super::score_metric(unit).filter(|_| fork.is_waiting) {
        if fork.metric.as_ref().is_some_and(|earlier| *earlier != metric) {
            return Err(line.error("expected the same unit as in the iteration before"));
        }
        let score = figures.until("(99.9%)");
        fork.scores.push(super::printed_number(line.part(score.text.trim_end_matches(['±', '?'])))?);
        fork.metric = Some(metric);
        fork.is_waiting = false;
    } else if let Some(bytes) = figures.after(ALLOCATION).and_then(|rest| rest.without_prefix(":")) {
        fork.allocations.push(super::printed_number(bytes)?.unwrap_or(0.0));
    }
    Ok(())
}

fn finish(fork: Fork, header: &Header, reading: &mut Reading) -> Option<Run> {
    let count = fork.scores.len();
    let is_whole = !fork.is_waiting && header.iterations.is_none_or(|planned| count == planned);
    let Some(metric) = fork.metric.filter(|_| is_whole) else {
        reading.failures.push(format!("a fork of {} ends before its last iteration", name(header)));
        return None;
    };
    let mut run = header.template.clone();
    super::add_printed(&mut run, metric, &fork.scores, reading);
    if run.values.is_empty() || run.phase.is_none() {
        return None;
    }
    run.add(super::bytes_allocated(), super::mean(&fork.allocations));
    run.add_extra(iterations(), Some(count as f64));
    let is_timed = run.params.get(MODE).is_none_or(|mode| mode != "ss");
    run.seconds = header.iteration_seconds.filter(|_| is_timed).map(|length| length * count as f64);
    Some(run)
}

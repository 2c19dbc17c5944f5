//! Reads one of db_bench's result lines, and the histograms under it.

use anyhow::Result;

use crate::import::intervals::RunTotals;
use crate::import::scan::{MIB, Span};
use crate::import::{Reading, Run};
use crate::units::{Metric, Statistic};

/// A benchmark writes if its name contains one of these.
const WRITERS: &[&str] = &[
    "fill",
    "writ",
    "delete",
    "update",
    "append",
    "merg",
    "mixgraph",
    "transaction",
    "compact",
    "replace",
    "timeseries",
    "withverify",
    "ingest",
];
/// Each rate limit applies to the benchmarks whose names start with one of these. `readwhilewriting` is not listed for
/// writes, because that limit is on a thread whose operations are not counted.
const PACED_WRITERS: &[&str] = &["fill", "overwrite", "updaterandom"];
const PACED_READERS: &[&str] =
    &["readseq", "readreverse", "readrandom", "readmissing", "readwhile", "multiread", "multiscan", "seekrandom"];
const UNPACED: &[&str] = &["fillseekseq", "readrandomwriterandom", "readrandommergerandom", "readrandomoperands"];
/// A run that misses this share of its fixed rate is invalid.
const SHORTFALL: f64 = 0.1;
/// This bounds damaged input: db_bench has fewer kinds of operation than this, and prints a histogram for each.
const MOST_HISTOGRAMS: usize = 16;

/// The values of `--benchmark_write_rate_limit` and `--benchmark_read_rate_limit`.
#[derive(Clone, Copy)]
pub struct Limits {
    pub bytes_written: Option<f64>,
    pub reads: Option<f64>,
    /// The size of one key and its value together.
    pub entry_bytes: f64,
}

/// What a result line says that the benchmark's intervals must agree with.
pub struct ResultLine {
    pub line: usize,
    /// Older versions print neither a time nor a count.
    pub totals: Option<RunTotals>,
    /// Whether thread 0 wrote in the background, and is left out of the result.
    pub has_uncounted_thread: bool,
}

#[derive(Default)]
struct OperationHistogram {
    operation: String,
    mean: Option<f64>,
    max: Option<f64>,
    percentiles: Vec<(f64, f64)>,
}

/// Splits a result line into the benchmark's name and what follows its colon. Text glued before the name is dropped.
fn split(line: Span<'_>) -> Option<(&str, Span<'_>)> {
    let unit = line.find(" micros/op").or_else(|| line.find("/op ").filter(|_| line.contains(" ops/sec")))?;
    let colon = line[..unit].rfind(':')?;
    let name = line.text[..colon].trim_end().rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '_').next()?;
    let name = name.trim_start_matches(|c: char| !c.is_ascii_lowercase());
    (!name.is_empty()).then(|| (name, line.part(&line.text[colon + 1..])))
}

pub fn is_result(line: Span) -> bool {
    split(line).is_some()
}

/// Reads `fillrandom : 5.047 micros/op 198149 ops/sec 5.047 seconds 1000000 operations; 21.9 MB/s`.
pub fn read(
    line: Span,
    below: &[Span],
    header: &Run,
    limits: Limits,
    reading: &mut Reading,
) -> Result<(Run, ResultLine)> {
    let (name, rest) = split(line).ok_or_else(|| line.error("it is not a result"))?;
    let (figures, remarks) = rest.around(";").ok_or_else(|| line.error("it ends before its semicolon"))?;
    let wrote = WRITERS.iter().any(|part| name.contains(part));
    let mut run = Run { phase: Some(name.into()), wrote, ..header.clone() };
    let has_uncounted_thread = name.ends_with("whilewriting") || name.ends_with("whilemerging");
    let mut result = ResultLine { line: line.line_number(), totals: None, has_uncounted_thread };
    // RocksDB added the rate to LevelDB's line, and later the time and the count.
    let (micros, rate) = if figures.contains("seconds") {
        let [micros, rate, seconds, count] = figures.numbers("{} micros/op {} ops/sec {} seconds {} operations")?;
        run.seconds = Some(seconds);
        result.totals = Some(RunTotals { seconds, work: count });
        (micros, Some(refined(rate, count / seconds)))
    } else if figures.ends_with("/op") {
        (figures.quantity(&[("micros/op", 1.0)])?, None)
    } else {
        let [micros, rate] = figures.numbers("{} micros/op {} ops/sec")?;
        (micros, Some(refined(rate, 1e6 / micros)))
    };
    let has_bandwidth = remarks.starts_with(|c: char| c.is_ascii_digit()) || remarks.until("(").contains("/s");
    let bandwidth = has_bandwidth.then(|| remarks.numbers("{} MB/s*")).transpose()?.map(|[mib]| mib * MIB);
    let histograms = histograms(below)?;

    let is_among = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start)) && !UNPACED.contains(&name);
    let write_limit = limits.bytes_written.filter(|_| is_among(PACED_WRITERS));
    let read_limit = limits.reads.filter(|_| is_among(PACED_READERS));
    run.is_paced = write_limit.or(read_limit).is_some();
    run.add(Metric::operations(), rate);
    // The time of an operation includes its wait for the limit, except in the histogram of plain writes.
    let unhindered =
        histograms.first().and_then(|own| own.mean).filter(|_| write_limit.is_some() && name != "updaterandom");
    run.add(Metric::mean_latency(), if run.is_paced { unhindered } else { Some(micros / 1e6) });
    run.add(Metric::bandwidth(), bandwidth.filter(|bytes| *bytes > 0.0));
    run.add_extra(Metric::time("elapsed time"), run.seconds);
    run.greatest_latency = histograms.iter().filter_map(|own| own.max).reduce(f64::max);
    for OperationHistogram { operation, percentiles, .. } in &histograms {
        for (percent, seconds) in percentiles {
            let statistic = Statistic::Percentile(*percent);
            let metric = match histograms.len() {
                1 => Metric::overall_latency(statistic),
                _ => Metric::latency(operation, statistic),
            };
            run.add(metric, Some(*seconds));
        }
    }

    let rate = rate.unwrap_or_default();
    let bytes = (rate * limits.entry_bytes).max(bandwidth.unwrap_or_default());
    let share = write_limit.map(|limit| bytes / limit).or(read_limit.map(|limit| rate / limit));
    if remarks.contains("(0 of ") && !name.contains("missing") {
        run.invalid = Some("it found none of the keys that it looked for".into());
    } else if let Some(share) = share.filter(|share| *share < 1.0 - SHORTFALL) {
        run.invalid = Some(format!("it delivered {:.0}% of its fixed rate", share * 100.0));
    } else if run.is_paced && unhindered.is_none() {
        let advice =
            if write_limit.is_some() && name != "updaterandom" { "add --histogram" } else { "remove the limit" };
        run.invalid = Some(format!("its rate is fixed, and its times include the wait for that; {advice}"));
    }
    // The time for an operation is one thread's and the rate is all threads', so their product counts the threads.
    if rate * micros > 1.5e6 {
        reading.note("db_bench ran several threads, and never says how many: keep each --threads in its own folder");
    }
    Ok((run, result))
}

/// db_bench cuts its rate to a whole number, which is 0 for a compaction that takes over a second. This returns
/// `exact`, a rate worked out from the same line, if the cut loses over a hundredth and the two agree.
fn refined(rate: f64, exact: f64) -> f64 {
    if rate < 100.0 && exact.floor() == rate { exact } else { rate }
}

/// A benchmark that reads and writes has a histogram for each, in no fixed order.
fn histograms(lines: &[Span]) -> Result<Vec<OperationHistogram>> {
    let mut histograms: Vec<OperationHistogram> = Vec::new();
    let mut is_open = false;
    for line in lines {
        if let Some(operation) = line.without_prefix("Microseconds per") {
            is_open = histograms.len() < MOST_HISTOGRAMS;
            if is_open {
                histograms.push(OperationHistogram {
                    operation: operation.until(":").excerpt(),
                    ..OperationHistogram::default()
                });
            }
        } else if let Some(histogram) = histograms.last_mut().filter(|_| is_open) {
            if line.starts_with("Count:") {
                histogram.mean = line.number_after("Average:", "")?.map(|micros| micros / 1e6);
            } else if line.starts_with("Min:") {
                histogram.max = line.number_after("Max:", "")?.map(|micros| micros / 1e6);
            } else if line.starts_with("Percentiles:") {
                for percent in [50.0, 99.0, 99.9, 99.99] {
                    let micros = line.number_after(&format!("P{percent}:"), "")?;
                    histogram.percentiles.extend(micros.map(|micros| (percent, micros / 1e6)));
                }
                // The statistics that may follow have histograms of files in the same form.
                is_open = false;
            }
        }
    }
    Ok(histograms)
}

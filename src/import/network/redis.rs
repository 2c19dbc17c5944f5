//! Reads redis-benchmark and valkey-benchmark: in full, with `-q` and with `--csv`.

use anyhow::Result;

use super::SHORTFALL;
use crate::import::scan::{Section, Span};
use crate::import::{Reading, Run, ToolOutput};
use crate::plan::Secrets;
use crate::units::Metric;
use crate::units::Statistic;

const TOOL: &str = "redis-benchmark";
const RATE: &str = " requests per second";
const COMPLETED: &str = " requests completed in ";
const PROGRESS: &str = ": rps=";
const CSV_HEADER: &str = "\"test\",\"rps\",\"avg_latency_ms\"";
const ERRORS: &[&str] = &["Error from server", "Error writing to the server", "Error: Server closed the connection"];
/// The first words of the built-in tests. An LRANGE test has its length after its name.
const READS: &[&str] = &["PING_INLINE", "PING_BULK", "PING_MBULK", "GET", "MGET", "LRANGE"];
const WRITES: &[&str] =
    &["SET", "INCR", "LPUSH", "RPUSH", "LPOP", "RPOP", "SADD", "HSET", "SPOP", "ZADD", "ZPOPMIN", "MSET", "XADD"];
/// The histogram counts any longer latency as this many milliseconds.
const CAPPED_MS: f64 = 3000.0;
/// With `--threads`, the end of a test is noticed only by a timer with this period, in seconds.
const TICK: f64 = 0.25;

/// What has been printed since the last result.
#[derive(Default)]
struct Pending<'a> {
    progress: Option<Span<'a>>,
    error: Option<String>,
}

pub fn read(source: &ToolOutput) -> Result<Reading> {
    let mut reading = Reading::of(TOOL);
    let has_csv = source.text.contains("\",\"");
    if !has_csv && ![RATE, COMPLETED, PROGRESS].iter().any(|marker| source.text.contains(marker)) {
        return Ok(reading);
    }
    let lines = Vec::from_iter(Span::lines(source.text));
    let mut pending = Pending::default();
    let mut has_header = false;
    for (index, line) in lines.iter().copied().enumerate() {
        has_header |= line.starts_with(CSV_HEADER);
        let number = reading.runs.len() + 1;
        let run = if let Some(title) = report_title(&lines[index..]) {
            let is_own = |line: &&Span| !line.starts_with("======") && !is_progress(line);
            let length = lines[index + 1..].iter().take_while(is_own).count();
            let report = Section::of(&lines[index + 1..][..length]);
            let run = full(title, &report, pending.progress, &mut reading)?;
            if run.is_none() {
                pending.progress = None;
                reading.failures.push(format!("{TOOL}'s report of {} is cut short", phase(title)));
            }
            run
        } else if is_progress(&line) {
            if pending.progress.is_some_and(|last| test_in_progress(last).text != test_in_progress(line).text) {
                pending.abandon(&mut reading);
            }
            pending.progress = Some(line);
            None
        } else if ERRORS.iter().any(|error| line.starts_with(error)) {
            pending.error = Some(line.excerpt());
            None
        } else if line.starts_with('"') {
            csv(line, has_header, number)?
        } else {
            quiet(line, number)?
        };
        let Some(mut run) = run else { continue };
        // Before 6.2, which added latencies, a test goes on after an error. Since then an error ends the program.
        let error = std::mem::take(&mut pending).error;
        if run.values.len() > 1 {
            reading.failures.extend(error);
        } else {
            run.invalid = error.or(run.invalid);
            reading
                .note("before version 6.2, redis-benchmark counts error replies as work, and shows them only with -e");
        }
        reading.runs.push(run);
    }
    // Other programs print the same errors.
    if has_header || pending.progress.is_some() || !reading.runs.is_empty() {
        pending.abandon(&mut reading);
    }
    Ok(reading)
}

impl Pending<'_> {
    /// Records that a test ended without a result, if one had begun or failed.
    fn abandon(&mut self, reading: &mut Reading) {
        let Self { progress, error } = std::mem::take(self);
        let cut = progress.map(|line| format!("{TOOL}'s output ends during {}", phase(test_in_progress(line))));
        reading.failures.extend(error.or(cut));
    }
}

fn is_progress(line: &Span) -> bool {
    line.contains(PROGRESS) && line.contains(" avg_msec=")
}

fn test_in_progress(line: Span) -> Span {
    line.without_prefix("Warming up ").unwrap_or(line).until(PROGRESS)
}

/// The name in `====== SET ======`, if `lines` start with a test's report.
fn report_title<'a>(lines: &[Span<'a>]) -> Option<Span<'a>> {
    let [first, second, ..] = lines else { return None };
    let title = first.text.strip_prefix("====== ")?.strip_suffix(" ======")?;
    (second.contains(COMPLETED) && second.ends_with(" seconds")).then(|| first.part(title))
}

fn is_among(names: &[&str], title: Span) -> bool {
    let name = title.until(" (").text;
    names.contains(&if name.starts_with("LRANGE_") { "LRANGE" } else { name })
}

fn is_built_in(title: Span) -> bool {
    is_among(READS, title) || is_among(WRITES, title)
}

/// A test is named by its first word, so that one command with different arguments can be compared.
fn phase(title: Span) -> String {
    let is_preparation = title.text == "LPUSH (needed to benchmark LRANGE)";
    if is_preparation { "LPUSH for LRANGE".into() } else { Secrets::default().scrub(&title.until(" ").excerpt()) }
}

fn test(title: Span, rate: Span, number: usize) -> Result<Run> {
    let mut run = Run::of_client(TOOL, Some(&phase(title)), number);
    // The arguments of these commands are credentials.
    let is_secret = title.words().any(|word| word.eq_ignore_ascii_case("auth"));
    run.amount("command", (!is_built_in(title) && !is_secret).then(|| title.excerpt()));
    if rate.text == "inf" {
        run.add(Metric::requests(), Some(0.0));
        run.spoil("it took less than the millisecond that redis-benchmark can measure; raise -n");
    } else {
        run.add(Metric::requests(), Some(rate.number()?));
    }
    Ok(run)
}

fn add_latency(run: &mut Run, statistic: Statistic, ms: f64) {
    if ms < CAPPED_MS {
        run.add_request_latency(statistic, ms / 1e3);
    }
}

fn add_latencies(run: &mut Run, [mean, _, p50, p95, p99, max]: [f64; 6]) {
    add_latency(run, Statistic::Mean, mean);
    for (percent, ms) in [(50.0, p50), (95.0, p95), (99.0, p99)] {
        add_latency(run, Statistic::Percentile(percent), ms);
    }
    add_latency(run, Statistic::Max, max);
}

/// Reads `SET: 20533.88 requests per second, p50=0.527 msec`. Before 6.2 the line ends at its rate, as any program's
/// might, so only a built-in test is recognised.
fn quiet(line: Span, number: usize) -> Result<Option<Run>> {
    let Some((before, rest)) = line.around(RATE) else { return Ok(None) };
    let Some((title, rate)) = before.text.rsplit_once(": ") else { return Ok(None) };
    let title = line.part(title);
    let has_median = rest.starts_with(", p50=") && (rest.ends_with(" msec") || is_built_in(title));
    let is_old = rest.is_empty() && is_built_in(title) && is_rate(rate);
    if !has_median && !is_old {
        return Ok(None);
    }
    let mut run = test(title, line.part(rate), number)?;
    if has_median {
        let [median] = rest.numbers(", p50={} msec")?;
        add_latency(&mut run, Statistic::Percentile(50.0), median);
    }
    Ok(Some(run))
}

/// Whether `text` looks like a rate of redis-benchmark's, which has two decimals unless the test took no time.
fn is_rate(text: &str) -> bool {
    text == "inf" || matches!(text.as_bytes(), [.., b'.' | b',', b'0'..=b'9', b'0'..=b'9'])
}

/// Reads a row of `--csv`. It is split from its end, because the quotes in a command are not escaped. Before 6.2 there
/// is no header and only a rate.
fn csv(line: Span, has_header: bool, number: usize) -> Result<Option<Run>> {
    if line.starts_with(CSV_HEADER) {
        return Ok(None);
    }
    let inner = line.text[1..].strip_suffix('"');
    let fields = Vec::from_iter(inner.unwrap_or_default().rsplitn(8, "\",\"").map(|text| line.part(text)));
    match fields[..] {
        [max, p99, p95, p50, min, mean, rate, title] if (has_header || is_built_in(title)) && is_rate(&rate) => {
            let mut run = test(title, rate, number)?;
            let [mean, min, p50, p95, p99, max] = [mean, min, p50, p95, p99, max].map(Span::number);
            add_latencies(&mut run, [mean?, min?, p50?, p95?, p99?, max?]);
            Ok(Some(run))
        }
        [rate, title] if !has_header && is_built_in(title) && is_rate(&rate) => test(title, rate, number).map(Some),
        _ if has_header && is_built_in(line.part(&line.text[1..]).until("\"")) => {
            Err(line.error("expected a test's name, its rate and six latencies"))
        }
        _ => Ok(None),
    }
}

/// Reads the lines under a test's title. It returns nothing if they are cut short.
fn full(title: Span, report: &Section, progress: Option<Span>, reading: &mut Reading) -> Result<Option<Run>> {
    let Some(place) = report.lines.iter().position(|line| line.ends_with(RATE)) else { return Ok(None) };
    let summary = report.lines[place].without_prefix("throughput summary:");
    let mut run = test(title, summary.unwrap_or(report.lines[place]).until(RATE), reading.runs.len() + 1)?;
    if summary.is_some() {
        let table = report.lines[place..].iter().skip_while(|line| !line.starts_with("avg ")).nth(1);
        let Some(row) = table else { return Ok(None) };
        add_latencies(&mut run, row.numbers("{} {} {} {} {} {}")?);
    }
    let report = Section::of(&report.lines[..place]);
    let [done, rounded_seconds] = report.lines[0].numbers("{} requests completed in {} seconds")?;
    let rate = run.values[0].1;
    let seconds = if rate > 0.0 { done / rate } else { rounded_seconds };
    run.seconds = Some(seconds);

    // With valkey-benchmark's `--duration`, progress is in seconds, and the number of requests is a result.
    if progress.is_some_and(|line| line.ends_with(" seconds")) {
        run.amount("duration", Some(format!("{seconds:.0} s")));
    } else {
        // A pipeline may complete a few more requests than were asked for, but those are not in the histogram.
        let counted = report.lines.iter().rev().find_map(|line| line.after("(cumulative count "));
        let counted = counted.map(|count| count.until(")").number()).transpose()?;
        run.amount("requests", counted.or(Some(done)));
    }
    add_options(&mut run, &report)?;
    run.wrote = run.facts.get("appendonly").is_some_and(|value| value == "yes") && is_among(WRITES, title);

    if let Some(target) = report.number("target RPS")? {
        run.is_paced = true;
        run.amount("rate", Some(target));
        if rate < target * (1.0 - SHORTFALL) {
            run.spoil(format!("it reached {rate:.0} requests a second of its fixed rate of {target}"));
        }
    }
    if run.params.contains_key("threads") && !run.params.contains_key("duration") {
        if TICK > seconds * SHORTFALL {
            run.spoil(format!("with --threads it is timed in steps of {TICK} s, and took {seconds:.2} s; raise -n"));
        } else if TICK > seconds * 0.01 {
            reading.note("with --threads, redis-benchmark's times are in steps of 0.25 s, which can hide a change");
        }
    }
    Ok(Some(run))
}

fn add_options(run: &mut Run, report: &Section) -> Result<()> {
    let before = |unit: &str| report.line_with(unit).map(|line| line.until(unit).count()).transpose();
    run.param("clients", before(" parallel clients")?);
    run.amount("payload", before(" bytes payload")?);
    run.param("keep alive", report.number("keep alive")?);
    run.param("threads", report.number("threads:")?);
    run.param("cluster", report.field("cluster mode").map(Span::excerpt));
    for setting in ["save", "appendonly"] {
        run.fact(setting, report.field(&format!("host configuration \"{setting}\"")).map(Span::excerpt));
    }
    Ok(())
}

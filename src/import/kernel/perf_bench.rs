//! Reads `perf bench` in its default format: the collections sched, syscall, mem, futex and epoll.

use anyhow::Result;

use super::add_time;
use crate::import::scan::{self, MIB, Section, Span};
use crate::import::{Reading, Run, ToolOutput};
use crate::units::Metric;

const RUNNING: &str = "# Running ";
const FUNCTION: &str = "# function '";
const FAULTS: &[&str] = &[
    "(error: ",
    "Failed to open cycles counter",
    "Memory allocation failed",
    "Non-expected futex return call",
    "couldn't wakeup all tasks",
    "Could not lock pi-lock",
    "Could not unlock pi-lock",
];
/// perf's units are binary, and it prints a stray `d` before `KB/sec`.
const BYTE_RATES: &[(&str, f64)] =
    &[("bytes/sec", 1.0), ("KB/sec", 1024.0), ("d KB/sec", 1024.0), ("MB/sec", MIB), ("GB/sec", 1024.0 * MIB)];

pub fn read(source: &ToolOutput) -> Result<Reading> {
    let mut reading = Reading::of("perf bench");
    if !source.text.contains(RUNNING) {
        return Ok(reading);
    }
    for section in scan::sections_by(source.text, |line| benchmark(line).map(|_| 0)) {
        let Some(name) = section.lines.iter().find_map(|line| benchmark(*line)) else { continue };
        let mut run = Run::new("perf bench", Some(name), reading.runs.last().map_or(0, |run| run.number as usize) + 1);
        let fault = section.lines.iter().find(|line| FAULTS.iter().any(|fault| line.contains(fault)));
        run.invalid = fault.map(|line| line.excerpt());
        section.label(&mut run);
        let runs = match name {
            "mem/memcpy" | "mem/memset" => functions(run, name, &section)?,
            "sched/messaging" => vec![messaging(run, &section)?],
            "sched/pipe" | "sched/seccomp-notify" => vec![repeated_call(run, &section)?],
            "futex/hash" | "futex/lock-pi" | "epoll/wait" | "epoll/ctl" => vec![throughput(run, &section)?],
            "futex/wake" | "futex/wake-parallel" | "futex/requeue" => vec![waking(run, &section)?],
            _ if name.starts_with("syscall/") => vec![repeated_call(run, &section)?],
            _ => {
                reading.note(format!("perf bench's {name} is not read"));
                continue;
            }
        };
        for run in runs {
            if run.values.is_empty() {
                reading.failures.push(run.invalid.unwrap_or(format!("the output of {name} ends before its result")));
            } else {
                reading.runs.push(run);
            }
        }
    }
    Ok(reading)
}

/// The name in `# Running 'sched/pipe' benchmark:`, or in `# Running sched/pipe benchmark...`, which `all` prints.
fn benchmark(line: Span<'_>) -> Option<&str> {
    let (name, end) = line.without_prefix(RUNNING)?.around(" benchmark")?;
    let name = name.text.trim_matches('\'');
    let is_name = name.len() <= 40 && name.contains('/') && !name.contains(' ');
    (is_name && matches!(end.text, ":" | "...")).then_some(name)
}

fn total_time(section: &Section) -> Result<Option<f64>> {
    let line = section.lines.iter().find(|line| line.starts_with("Total time:") && line.contains('['));
    line.map(|line| line.numbers("Total time: {} [sec]").map(|[seconds]| seconds)).transpose()
}

fn messaging(mut run: Run, section: &Section) -> Result<Run> {
    if let Some((groups, tasks)) = section.lines.iter().find_map(|line| line.without_prefix("#")?.around(" groups == "))
    {
        run.amount("groups", Some(groups.count()?));
        run.param("mode", tasks.words().nth(1).map(Span::excerpt));
    }
    if let Some(seconds) = total_time(section)? {
        add_time(&mut run, seconds);
    }
    Ok(run)
}

/// The time of one call is read, and not the calls per second, whose digits are grouped in most locales.
fn repeated_call(mut run: Run, section: &Section) -> Result<Run> {
    if let Some(executed) = section.field("# Executed") {
        run.amount("loops", Some(executed.until(" ").excerpt().replace(',', "")));
        run.param("mode", executed.after("between two").map(Span::excerpt));
    }
    run.seconds = total_time(section)?;
    let time = section.line_with("usecs/op").map(|line| line.quantity(&[("usecs/op", 1e-6)])).transpose()?;
    run.add(Metric::time_per_operation(), time.filter(|time| *time > 0.0));
    run.add(Metric::operations(), time.map(f64::recip));
    Ok(run)
}

/// A run for each implementation of memcpy or memset.
fn functions(template: Run, name: &str, section: &Section) -> Result<Vec<Run>> {
    let mut runs = Vec::new();
    for lines in section.lines.chunk_by(|_, next| !next.starts_with(FUNCTION)) {
        let Some(function) = lines[0].without_prefix(FUNCTION) else { continue };
        let mut run = Run { phase: Some(format!("{name} {}", function.until("'").excerpt())), ..template.clone() };
        let own = Section::of(lines);
        run.amount("size", own.field("# Copying").map(|size| size.until(" ").excerpt().to_uppercase()));
        let is_result =
            |line: &&Span| !line.starts_with('#') && (line.contains("/sec") || line.contains("cycles/byte"));
        match lines.iter().find(is_result) {
            Some(line) if line.starts_with("inf ") => {
                run.invalid = Some(format!("{name} was too brief to time; give it more loops with -l"));
            }
            Some(line) if line.contains("cycles/byte") => {
                run.add(Metric::cost("cycles per byte"), Some(line.quantity(&[("cycles/byte", 1.0)])?));
            }
            Some(line) => run.add(Metric::bandwidth(), Some(line.quantity(BYTE_RATES)?)),
            None => {}
        }
        runs.push(run);
    }
    Ok(if runs.is_empty() { vec![template] } else { runs })
}

/// Adds the options in the `Run summary` of futex and epoll, and returns its threads and seconds. The rest of that line
/// is addresses, which differ in every run.
fn add_options(run: &mut Run, section: &Section) -> Result<(Option<f64>, Option<f64>)> {
    let Some(summary) = section.field("Run summary").and_then(|rest| rest.after("]:")) else { return Ok((None, None)) };
    let threads = summary.number_before(" threads")?;
    let seconds = summary.number_before(" secs")?;
    // Waking more threads is more work. In a run of a fixed time, more threads are only more workers.
    match seconds {
        Some(_) => run.param("threads", threads),
        None => run.amount("threads", threads),
    }
    run.amount("duration", seconds.map(|seconds| format!("{seconds} s")));
    run.amount("futexes", summary.number_after("operating on", "")?);
    run.amount("descriptors", summary.number_before(" file-descriptors")?);
    run.amount("at a time", summary.number_before(" at a time")?);
    run.param("futex", ["private", "shared"].into_iter().find(|kind| summary.contains(kind)));
    run.param("mode", ["EPOLLONESHOT", " PI "].into_iter().find(|mode| summary.contains(mode)).map(str::trim));
    run.fact("futex hashing", section.field("Futex hashing").map(Span::excerpt));
    Ok((threads, seconds))
}

/// perf gives the mean of its threads, and the primary metric is their total.
fn throughput(mut run: Run, section: &Section) -> Result<Run> {
    let (Some(threads), Some(asked)) = add_options(&mut run, section)? else { return Ok(run) };
    let averages = Vec::from_iter(section.lines.iter().filter(|line| line.starts_with("Averaged ")));
    let each = match averages[..] {
        [line, ..] if line.contains("operations/sec") => {
            let [rate] = line.numbers("Averaged {} operations/sec (*")?;
            let Some(seconds) = line.number_after("total secs =", "")? else { return Ok(run) };
            if seconds < asked {
                run.invalid.get_or_insert(format!("it was interrupted after {seconds} of {asked} s"));
            }
            rate
        }
        [add, modify, delete, ..] => {
            let [added] = add.numbers("Averaged {} ADD operations (*")?;
            let [modified] = modify.numbers("Averaged {} MOD operations (*")?;
            let [deleted] = delete.numbers("Averaged {} DEL operations (*")?;
            (added + modified + deleted) / asked
        }
        _ => return Ok(run),
    };
    run.seconds = Some(asked);
    run.add(Metric::operations(), Some(each * threads));
    run.add(Metric { work: None, ..Metric::rate("operations/s per thread") }, Some(each));
    Ok(run)
}

/// The lines of single repeats start with `[Run N]`, and the last line has their mean.
fn waking(mut run: Run, section: &Section) -> Result<Run> {
    add_options(&mut run, section)?;
    let starts = ["Wokeup ", "Requeued ", "Avg per-thread latency "];
    let mean = section.lines.iter().find(|line| starts.iter().any(|start| line.starts_with(start)));
    let seconds = mean.map(|line| line.number_after(" in ", "ms")).transpose()?.flatten().map(|ms| ms / 1e3);
    run.add(Metric::time("time"), seconds);
    if seconds == Some(0.0) {
        run.invalid.get_or_insert_with(|| "its time rounds to zero; give it more threads with -t".into());
    }
    Ok(run)
}

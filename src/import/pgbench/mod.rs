//! Reads pgbench, from 9.x on.

mod progress;

use anyhow::Result;

use self::progress::Summarised;
use super::intervals::RunTotals;
use super::scan::{self, Section, Span};
use super::{InferredParam, Reading, Run, ToolOutput};
use crate::units::Metric;

const PROCESSED: &str = "number of transactions actually processed";
const OPENERS: &[&str] = &["pgbench (", "starting vacuum", "transaction type", "duration:", PROCESSED];
/// A run that misses this share of its fixed rate is invalid.
const SHORTFALL: f64 = 0.1;
/// pgbench itself allows no more scripts than this.
const MOST_SCRIPTS: usize = 128;

/// What became of a run's transactions.
struct TransactionCounts {
    done: f64,
    /// The number that `--transactions` asked for, if it was given.
    asked: Option<f64>,
    failed: f64,
    skipped: f64,
}

pub fn read(source: &ToolOutput) -> Result<Reading> {
    let mut reading = Reading::of("pgbench");
    if !source.text.contains(PROCESSED) && !source.text.contains(" tps, lat ") {
        return Ok(reading);
    }
    let mut early = None;
    let mut reports = Vec::new();
    let mut summarised = Vec::new();
    for section in scan::sections(source.text, OPENERS) {
        let mut run = Run { is_client: true, ..Run::new("pgbench", None, reading.runs.len() + 1) };
        add_summary(&mut run, &section, &mut reading)?;
        let mut own = progress::reports(&section.lines)?;
        progress::add_extras(&mut run, &own);
        reports.append(&mut own);
        // A client's failure is printed before its own run's summary, so it may come after the previous run's summary.
        let end = section.lines.iter().rposition(|line| line.starts_with("tps = ")).unwrap_or(section.lines.len());
        let aborted = |lines: &[Span]| {
            lines.iter().find(|line| line.contains("client ") && line.contains(" aborted")).map(|line| line.excerpt())
        };
        let late = section.line_with("Run was aborted").map(Span::excerpt);
        let before = std::mem::replace(&mut early, aborted(&section.lines[end..]).filter(|_| late.is_none()));
        run.invalid = before.or(aborted(&section.lines[..end])).or(late).or(run.invalid);
        if run.values.is_empty() && section.field("transaction type").or(section.field(PROCESSED)).is_some() {
            reading.failures.push(run.invalid.unwrap_or("pgbench's output ends before its tps".into()));
        } else if !run.values.is_empty() || !run.extras.is_empty() {
            if let Some((_, rate)) = run.values.first() {
                // A run that stalls at its end takes longer than its `duration`.
                let totals = TransactionCounts::of(&section)?.filter(|_| *rate > 0.0).map(|counts| RunTotals {
                    seconds: (counts.done / rate).max(run.seconds.unwrap_or(0.0)),
                    work: counts.done,
                });
                summarised.push(Summarised {
                    index: reading.runs.len(),
                    line: section.lines[end].line_number(),
                    totals,
                });
            }
            reading.runs.push(run);
        }
    }
    let are_owned = progress::add_timelines(&reports, &summarised, &mut reading);
    if !are_owned && reading.runs.iter().any(|run| run.values.is_empty()) {
        reading.note("progress lines without a summary are shown, and are not a sample");
    }
    Ok(reading)
}

fn add_summary(run: &mut Run, section: &Section, reading: &mut Reading) -> Result<()> {
    let tps = |kind: &str| {
        let line = section.lines.iter().find(|line| line.starts_with("tps = ") && line.contains(kind));
        line.map(|line| line.numbers("tps = {} (*").map(|[tps]| tps)).transpose()
    };
    // Since 14, the older `excluding connections establishing` is `without initial connection time`.
    let reconnecting = tps("(including reconnection")?;
    let Some(rate) = tps("(without")?.or(tps("(excluding")?).or(reconnecting) else { return Ok(()) };
    add_options(run, section)?;
    run.param("connect", reconnecting.map(|_| "each transaction"));
    run.add(Metric::rate("transactions/s"), Some(rate));
    let latency = section.field("latency average").map(|text| text.until("(").quantity(&[("ms", 1e-3)]));
    run.add(Metric::mean_latency(), latency.transpose()?.filter(|mean| *mean > 0.0));
    run.add(Metric::rate("transactions/s with connecting"), tps("(including connections")?);

    let Some(counts) = TransactionCounts::of(section)? else { return Ok(()) };
    run.seconds = run.seconds.or((rate > 0.0).then(|| counts.done / rate));
    if counts.failed > 0.0 {
        run.add_extra(Metric::cost("failed transactions"), Some(counts.failed));
        reading.note("some transactions failed, and the rate counts only the others");
    }
    if counts.skipped > 0.0 {
        run.add_extra(Metric::cost("skipped transactions"), Some(counts.skipped));
        reading.note("some transactions were skipped for being late, and the latency leaves them out");
    }
    if let Some(asked) = counts.asked.filter(|asked| counts.offered() < *asked) {
        run.invalid = Some(format!("it did {} of {asked} transactions", counts.done));
    }
    if let Some(lag) = section.field("rate limit schedule lag") {
        let [mean, max] = lag.numbers("avg {} (max {}) ms*")?;
        pace(run, rate, &counts, mean / 1e3, max / 1e3);
    }
    Ok(())
}

fn add_options(run: &mut Run, section: &Section) -> Result<()> {
    let text = |start: &str| section.field(start).map(Span::excerpt);
    let count = |start: &str| section.field(start).map(Span::count).transpose();
    let scripts = scripts(section)?;
    // A script of the user's own may write.
    run.wrote = scripts.is_empty() || scripts.iter().any(|script| !script.to_lowercase().contains("select only"));
    run.amount("script", (!scripts.is_empty()).then(|| scripts.join(", ")));
    run.amount("scale", count("scaling factor")?);
    run.amount("transactions", count("number of transactions per client")?);
    run.seconds = section.quantity("duration:", &[("s", 1.0)])?;
    run.amount("duration", run.seconds.map(|seconds| format!("{seconds} s")));
    run.param("mode", text("query mode"));
    run.param("clients", count("number of clients")?);
    run.param("threads", count("number of threads")?);
    run.param("partitions", count("partitions:")?);
    run.param("partition method", text("partition method"));
    // Versions before 15 try once, and do not say so.
    run.param("tries", count("maximum number of tries")?.filter(|tries| *tries != 1));
    let limit = section.field("number of transactions above the").map(|rest| rest.numbers("{} ms latency limit*"));
    run.param("latency limit", limit.transpose()?.map(|[ms]| format!("{ms} ms")));
    if let Some(versions) = section.field("pgbench (") {
        let first = |text: Span| text.until(" ").until(")").until(",").excerpt();
        run.fact("pgbench version", Some(first(versions)));
        // pgbench names the server's version only where it is not its own.
        run.fact("server version", Some(first(versions.after(", server ").unwrap_or(versions))));
    }
    section.label(run);
    Ok(())
}

/// A mix of scripts is listed under the summary, each with its weight.
fn scripts(section: &Section) -> Result<Vec<String>> {
    let mut scripts: Vec<String> = Vec::new();
    for line in &section.lines {
        if let Some(name) = line.without_prefix("SQL script ").and_then(|rest| rest.after(":")) {
            scripts.push(name.excerpt());
        } else if let (Some(weight), Some(script)) = (line.without_prefix("- weight"), scripts.last_mut()) {
            let [weight] = weight.part(weight.text.trim_start_matches([':', '='])).numbers("{} (*")?;
            *script = format!("{script:.160}@{weight}");
        }
        if scripts.len() > MOST_SCRIPTS {
            return Err(line.error(format_args!("there are more than pgbench's limit of {MOST_SCRIPTS} scripts")));
        }
    }
    Ok(if scripts.len() > 1 { scripts } else { Vec::from_iter(section.field("transaction type").map(Span::excerpt)) })
}

impl TransactionCounts {
    fn of(section: &Section) -> Result<Option<Self>> {
        let Some(processed) = section.field(PROCESSED) else { return Ok(None) };
        let share = |start: &str| section.field(start).map_or(Ok(0), |text| text.until("(").count());
        Ok(Some(Self {
            done: processed.until("/").count()? as f64,
            asked: processed.after("/").map(Span::count).transpose()?.map(|asked| asked as f64),
            failed: share("number of failed transactions")? as f64,
            skipped: share("number of transactions skipped")? as f64,
        }))
    }

    fn offered(&self) -> f64 {
        self.done + self.failed + self.skipped
    }
}

/// Checks a run at a fixed rate. pgbench does not print its `--rate`, and falls short of it by skipping transactions or
/// by starting them later and later. A run that ends a tenth of its length behind its schedule has missed a tenth of
/// its rate.
fn pace(run: &mut Run, rate: f64, counts: &TransactionCounts, mean_lag: f64, max_lag: f64) {
    run.is_paced = true;
    run.amount("rate", Some("limited"));
    let missed = 1.0 - counts.done / counts.offered();
    // A lag that grows steadily ends at twice its mean, and one stall raises only the maximum.
    let behind = (2.0 * mean_lag).min(max_lag);
    if missed >= SHORTFALL {
        let why = format!("it skipped or failed {:.0}% of the transactions of its fixed rate", missed * 100.0);
        run.invalid.get_or_insert(why);
    } else if run.seconds.is_some_and(|seconds| behind >= SHORTFALL * seconds) {
        run.invalid.get_or_insert(format!("it fell {behind:.2} s behind its fixed rate"));
    }
    if counts.done > 0.0 {
        // Transactions arrive at random, so their number is within four deviations of what was asked.
        let offered = rate * counts.offered() / counts.done;
        let doubt = 4.0 / counts.offered().sqrt() + 0.01;
        let lag = run.seconds.map_or(0.0, |seconds| behind / seconds);
        let range = offered * (1.0 - doubt).max(0.0)..=offered * (1.0 + doubt) / (1.0 - lag).max(0.0);
        run.inferred.push(InferredParam { name: "rate", text: format!("about {offered:.0}/s"), range });
    }
}

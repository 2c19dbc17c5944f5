//! Reads the lines of `--report-interval`. Their only latency is a percentile, which a timeline has no place for.

use anyhow::Result;

use super::summary::{RateKind, SysbenchSummary, SysbenchTest};
use crate::import::Run;
use crate::import::intervals::{RateReport, RateSeries, RunTotals};
use crate::import::scan::{MIB, Section, Span};
use crate::record::Timeline;
use crate::units::{Metric, Unit};

/// Rates are printed in steps of this many of their unit.
const STEP: f64 = 0.01;

/// The time and the rest of each line such as `[ 2s ] thds: 16 tps: 1012.86 ...`.
fn stamped<'a>(section: &Section<'a>) -> impl Iterator<Item = (Span<'a>, Span<'a>)> {
    section.lines.iter().filter_map(|line| line.without_prefix("[")?.around("]"))
}

fn counts_events(rest: Span) -> bool {
    rest.starts_with("thds:") || rest.starts_with("threads:")
}

pub(super) fn add_extras(section: &Section, run: &mut Run) -> Result<()> {
    for (at, rest) in stamped(section).filter(|(_, rest)| counts_events(*rest)) {
        let at = at.quantity(&[("s", 1.0)])?;
        for (marker, name) in [(" tps:", "transactions/s"), (" eps:", "events/s")] {
            run.add_extra(Metric::rate(&format!("at {at} s: {name}")), rest.number_after(marker, "")?);
        }
    }
    Ok(())
}

/// The rate in one line of a report of `test`. Other lines, such as those on the queue, have none.
fn rate(test: SysbenchTest, rest: Span) -> Result<Option<f64>> {
    // Before 1.0, a MiB is spelled MB.
    let unit = if rest.contains("MiB/s") { "MiB/s" } else { "MB/s" };
    Ok(match test {
        SysbenchTest::FileIo if rest.starts_with("reads:") => {
            let [read, written] = rest.numbers(&format!("reads: {{}} {unit} writes: {{}} {unit}*"))?;
            Some((read + written) * MIB)
        }
        SysbenchTest::Memory if rest.ends_with("B/sec") => Some(rest.quantity(&[("MiB/sec", MIB), ("MB/sec", MIB)])?),
        _ if counts_events(rest) => rest.number_after(" tps:", "")?.or(rest.number_after(" eps:", "")?),
        _ => None,
    })
}

/// The timeline of a run that has reports. sysbench starts them, and their clock, after its own warm-up.
pub(super) fn timeline(section: &Section, summary: &SysbenchSummary) -> Result<Option<Timeline>> {
    let mut reports = Vec::new();
    for (at, rest) in stamped(section) {
        if let Some(rate) = rate(summary.test, rest)? {
            reports.push(RateReport { at: at.quantity(&[("s", 1.0)])?, rate, mean_latency: None });
        }
    }
    if reports.is_empty() {
        return Ok(None);
    }
    let (unit, rounding, work) = match summary.test {
        SysbenchTest::FileIo | SysbenchTest::Memory => {
            let bytes = summary.rate(RateKind::Bytes).zip(summary.seconds).map(|(rate, seconds)| rate * seconds);
            (Unit::BytesPerSecond, 2.0 * STEP * MIB, bytes)
        }
        _ => (Unit::PerSecond, STEP, summary.statements.map(|own| own.transactions).or(summary.events)),
    };
    let interval = section.quantity("Report intermediate results every", &[("second(s)", 1.0)])?;
    let totals = summary.seconds.zip(work).map(|(seconds, work)| RunTotals { seconds, work });
    Ok(Some(Timeline { unit, ..RateSeries { reports, interval, rounding }.timeline(totals)? }))
}

//! `--report-checkpoints` prints a summary and starts every count again, so a run is the sum of its summaries.

use super::summary::{RateKind, Statements, SysbenchSummary};

/// Adds the parts up into the whole run, unless they do not say how long they lasted. Before 1.0, the clock restarted
/// at each checkpoint too.
pub(super) fn add_up(parts: &[SysbenchSummary], does_clock_restart: bool) -> Option<SysbenchSummary> {
    let mut lengths = Vec::new();
    let mut elapsed = 0.0;
    for part in parts {
        let length = if does_clock_restart { part.seconds? } else { (part.seconds? - elapsed).max(0.0) };
        lengths.push(length);
        elapsed += length;
    }
    let sum = |each: fn(&SysbenchSummary) -> Option<f64>| parts.iter().map(each).sum::<Option<f64>>();
    let events = sum(|part| part.events)?;
    let mut whole = SysbenchSummary {
        test: parts.first()?.test,
        seconds: Some(elapsed),
        events: Some(events),
        rates: Vec::new(),
        statements: parts.iter().map(|part| part.statements).reduce(|one, other| Some(add(one?, other?)))?,
        wrote: parts.iter().any(|part| part.wrote),
        mean: sum(|part| part.sum.or(Some(part.mean? * part.events?))).map(|sum| sum / events),
        sum: sum(|part| part.sum),
        max: parts.iter().filter_map(|part| part.max).reduce(f64::max),
        // Percentiles cannot be merged.
        percentile: None,
    };
    whole.set(RateKind::Events, Some(events / elapsed));
    for (rate, _) in &parts[0].rates {
        let done = parts.iter().zip(&lengths).map(|(part, length)| Some(part.rate(*rate)? * length));
        whole.set(*rate, done.sum::<Option<f64>>().map(|done| done / elapsed));
    }
    Some(whole)
}

fn add(one: Statements, other: Statements) -> Statements {
    Statements {
        reads: one.reads + other.reads,
        writes: one.writes + other.writes,
        others: one.others + other.others,
        transactions: one.transactions + other.transactions,
        retries: one.retries + other.retries,
    }
}

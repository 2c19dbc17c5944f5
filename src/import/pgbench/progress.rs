//! Reads the lines that pgbench's `--progress` prints on standard error.

use anyhow::Result;

use crate::import::intervals::{self, RateReport, RateSeries, RunTotals};
use crate::import::scan::Span;
use crate::import::{Reading, Run};
use crate::units::Metric;

/// A later time than this is from `--progress-timestamp`, and counts from 1970.
const EPOCH_TIMES: f64 = 1e9;

/// A run that has a summary.
pub struct Summarised {
    /// The run's index in the reading, and the number of its `tps` line.
    pub index: usize,
    pub line: usize,
    pub totals: Option<RunTotals>,
}

/// Each report among `lines`, with the number of its line.
pub fn reports(lines: &[Span]) -> Result<Vec<(usize, RateReport)>> {
    let report = |line: Span| {
        let [at, rate] = line.numbers("{} s, {} tps,*")?;
        // An interval without transactions has no latency, which older versions print as -nan.
        let latency = if rate > 0.0 { line.number_after(" lat ", "ms")? } else { None };
        Ok((line.line_number(), RateReport { at, rate, mean_latency: latency.map(|ms| ms / 1e3) }))
    };
    let lines = lines.iter().filter_map(|line| line.without_prefix("progress:"));
    lines.filter(|line| line.contains(" tps,")).map(report).collect()
}

pub fn add_extras(run: &mut Run, reports: &[(usize, RateReport)]) {
    for (_, RateReport { at, rate, mean_latency }) in reports {
        run.add_extra(Metric::rate(&format!("at {at} s: transactions/s")), Some(*rate));
        run.add_extra(Metric::time(&format!("at {at} s: latency mean")), *mean_latency);
    }
}

/// Gives each run the timeline of its reports, and says whether all the reports have a run.
pub fn add_timelines(reports: &[(usize, RateReport)], runs: &[Summarised], reading: &mut Reading) -> bool {
    let ends = Vec::from_iter(runs.iter().map(|run| run.line));
    let next_run = |line: &usize| ends.partition_point(|end| end < line);
    let all = Vec::from_iter(
        reports.chunk_by(|(line, one), (later, next)| next.at >= one.at && next_run(line) == next_run(later)),
    );
    let owners = intervals::pair(&Vec::from_iter(all.iter().map(|own| own[0].0)), &ends);
    let are_owned = owners.iter().all(Result::is_ok);
    for (own, owner) in all.into_iter().zip(owners) {
        match owner.map(|owner| &runs[owner]) {
            Ok(run) => reading.add_timeline(run.index, series(own).timeline(run.totals)),
            Err(why) if !runs.is_empty() => reading.note_unusable_intervals(&why),
            Err(_) => {}
        }
    }
    are_owned
}

fn series(reports: &[(usize, RateReport)]) -> RateSeries {
    let mut reports = Vec::from_iter(reports.iter().map(|(_, report)| *report));
    if reports[0].at > EPOCH_TIMES {
        let usual = intervals::usual_length(reports.windows(2).map(|pair| pair[1].at - pair[0].at));
        let start = reports[0].at - usual.map_or(1.0, intervals::round_interval);
        reports.iter_mut().for_each(|report| report.at -= start);
    }
    RateSeries { reports, interval: None, rounding: 0.1 }
}

//! Reads db_bench's `--report_file`. Each benchmark writes it anew, so it is of the last one.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::benchmark::ResultLine;
use crate::import::intervals::{RateReport, RateSeries};
use crate::import::scan::Span;
use crate::record::Timeline;

const HEADER: &str = "secs_elapsed,interval_qps";

pub fn is_report_file(head: &str) -> bool {
    head.starts_with(HEADER)
}

/// The report beside the output at `path`. Nothing in either file names the other, so only their names can tie them.
/// The first name is the one that RocksDB's `benchmark.sh` gives.
pub fn beside(path: &Path) -> Option<(PathBuf, String)> {
    let mut longer = path.as_os_str().to_owned();
    longer.push(".r.csv");
    let mut files = [longer.into(), path.with_extension("csv")].into_iter().filter(|file: &PathBuf| file.is_file());
    files.find_map(|file| Some((file.clone(), crate::import::read_text(&file).ok().filter(|own| is_report_file(own))?)))
}

pub fn timeline(text: &str, result: &ResultLine) -> Result<Option<Timeline>> {
    ensure!(!result.has_uncounted_thread, "its report file includes the writes that its result leaves out");
    let mut reports: Vec<RateReport> = Vec::new();
    for line in Span::lines(text).skip(1) {
        // Whatever the header says, a row has the operations of a whole interval.
        let [at, operations] = line.numbers("{},{}")?;
        let rate = operations / (at - reports.last().map_or(0.0, |last| last.at));
        ensure!(rate.is_finite() && rate >= 0.0, line.error("its time is out of order"));
        reports.push(RateReport { at, rate, mean_latency: None });
    }
    let series = RateSeries { reports, ..RateSeries::default() };
    (!series.reports.is_empty()).then(|| series.timeline(result.totals)).transpose()
}

//! Reads the rows of one of fio's logs. A log of every request may be far larger than memory.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::import::fio::{FioEntry, options};

/// No row that fio writes has this many bytes.
const LONGEST_ROW: u64 = 256;

#[derive(Clone, Copy)]
pub struct LogRow {
    /// The seconds since the job's ramp ended.
    pub at: f64,
    /// The value of one request, or the mean of a window.
    pub mean: Option<f64>,
    pub greatest: Option<f64>,
    pub direction: usize,
}

/// How a job's options shape its logs.
#[derive(Clone, Copy)]
pub struct LogFormat {
    /// The seconds that a row averages over. It is absent if there is a row for each request.
    pub window: Option<f64>,
    has_mean: bool,
    has_greatest: bool,
    counts_from_epoch: bool,
}

impl LogFormat {
    pub fn of(job: &FioEntry) -> Self {
        let milliseconds = job.options.get("log_avg_msec").and_then(|text| options::size(text, &job.options));
        let window = milliseconds.filter(|ms| *ms > 0).map(|ms| ms as f64 / 1e3);
        let value =
            job.options.get("log_window_value").or(job.options.get("log_max_value")).filter(|_| window.is_some());
        let (has_mean, has_greatest) = match value.map(String::as_str) {
            Some("both") => (true, true),
            Some("max" | "1" | "") => (false, true),
            _ => (true, false),
        };
        let counts_from_epoch = job.is_on("log_unix_epoch") || job.is_on("log_alternate_epoch");
        Self { window, has_mean, has_greatest, counts_from_epoch }
    }

    fn parse(&self, text: &str) -> Option<LogRow> {
        let mut fields = text.split(',').map(|field| field.trim().parse::<u64>().ok());
        let mut next = || fields.next().flatten();
        let at = next()? as f64 / 1e3;
        let mean = if self.has_mean { Some(next()? as f64) } else { None };
        let greatest = if self.has_greatest { Some(next()? as f64) } else { None };
        let direction = next().filter(|direction| *direction < 3)? as usize;
        // The size of the request is not needed, but a row without it was cut short.
        next().map(|_| LogRow { at, mean, greatest, direction })
    }

    /// Calls `take` with each row. No row may be later than `latest`.
    pub fn read(&self, path: &Path, latest: f64, mut take: impl FnMut(LogRow)) -> Result<()> {
        let name = path.file_name().unwrap_or_default().display();
        let mut reader = BufReader::new(File::open(path).with_context(|| format!("cannot read {name}"))?);
        let mut zero = (!self.counts_from_epoch).then_some(0.0);
        let mut bytes = Vec::new();
        for number in 1_u64.. {
            bytes.clear();
            if reader.by_ref().take(LONGEST_ROW).read_until(b'\n', &mut bytes)? == 0 {
                break;
            }
            let text = String::from_utf8_lossy(&bytes);
            let text = text.trim_start_matches('\u{FEFF}').trim();
            if text.is_empty() {
                continue;
            }
            let mut row = self.parse(text).with_context(|| format!("line {number} of {name} is not a row of a log"))?;
            row.at = (row.at - *zero.get_or_insert(row.at - self.window.unwrap_or(0.0))).max(0.0);
            ensure!(row.at <= latest, "line {number} of {name} is later than the end of the run");
            take(row);
        }
        Ok(())
    }
}

/// Whether `text` starts as a log does.
pub fn starts_with_row(text: &str) -> bool {
    let plain = LogFormat { window: None, has_mean: true, has_greatest: false, counts_from_epoch: false };
    let both = LogFormat { has_greatest: true, ..plain };
    text.lines().next().is_none_or(|line| plain.parse(line).or(both.parse(line)).is_some())
}

//! One line of fio's terse output.

use anyhow::Result;

use crate::import::fio::{DirectionStats, FioEntry, FioLatency, faults, version};
use crate::import::scan::Span;

/// After the directions come 5 fields for the CPU, 7 for depths and 22 for latencies. Disks are optional.
const TAIL: usize = 34;
/// The fields of a direction that hold its 20 percentiles.
const PERCENTILES: std::ops::Range<usize> = 12..32;
/// A percentile is the middle of a bucket of fio's histogram, which is within this factor of the times in it.
const BUCKET: f64 = 1.02;

pub(super) struct TerseLine<'a> {
    pub text: &'a str,
    pub job: FioEntry,
    pub version: Option<String>,
    /// There is one share for each of the job's directions.
    pub shares: Vec<GroupShare>,
    /// Whether fio sampled its bandwidth, which it does not in a short run or with `gtod_reduce`.
    pub is_sampled: bool,
    /// The first disk's counters for the whole run. They are absent if so small that two runs could agree by chance.
    pub disk: Option<Vec<&'a str>>,
}

/// What one direction of a job contributed to its group.
pub(super) struct GroupShare {
    pub kib: f64,
    /// The whole group's KiB a second, which can be worked out only if fio sampled the bandwidth.
    pub group_rate: Option<f64>,
}

/// If `line` is terse output, returns its fields from the job's name on, and the number of fields in a direction.
pub(super) fn fields(line: Span<'_>) -> Option<(Vec<Span<'_>>, usize)> {
    let (form, rest) = line.around(";")?;
    let width = match form.text {
        // Version 2 of the format does not start with fio's own version.
        "2" if rest.parts(";").nth(3 + PERCENTILES.start).is_some_and(|field| field.contains("%=")) => 41,
        "3" | "4" if rest.starts_with("fio-") => 41,
        "5" if rest.starts_with("fio-") => 47,
        _ => return None,
    };
    Some((rest.parts(";").skip(usize::from(form.text != "2")).collect(), width))
}

impl<'a> TerseLine<'a> {
    /// Reads a line from its [`fields`], unless it is cut short.
    pub fn read(line: Span<'a>, fields: &[Span<'a>], width: usize) -> Result<Option<Self>> {
        let [name, group, error, rest @ ..] = fields else { return Ok(None) };
        let is_direction = |fields: &&[Span]| fields[PERCENTILES.start].contains("%=");
        let parts: Vec<&[Span]> = rest.chunks_exact(width).take(4).take_while(is_direction).collect();
        let tail = &rest[parts.len() * width..];
        if tail.len() < TAIL || (tail.len() < width && !tail[0].ends_with('%')) {
            return Ok(None);
        }
        let has_trims = !line.starts_with('3');
        let names: &[&str] = match parts.len() {
            1 => &["mixed"],
            2 if !has_trims => &["read", "write"],
            3 if !has_trims => &["read", "write", "mixed"],
            3 | 4 => &["read", "write", "trim", "mixed"],
            _ => return Err(line.error("its fields are not those of its version of fio's terse output")),
        };
        let percent = |field: Span| field.quantity(&[("%", 1.0)]);
        let cpu = [Some(percent(tail[0])?), Some(percent(tail[1])?), Some(tail[2].number()?)];
        let fault = faults::of_error(error.count()?);
        let job = FioEntry {
            name: name.text.into(),
            group: group.count()?,
            fault,
            cpu,
            is_counted_in_bytes: true,
            ..FioEntry::default()
        };
        let mut read = Self {
            job,
            version: line.parts(";").nth(1).filter(|_| !line.starts_with('2')).and_then(|name| version(&name)),
            shares: Vec::new(),
            is_sampled: false,
            disk: busy_disk(&tail[TAIL..]),
            text: line.text,
        };
        read.add_directions(names, &parts)?;
        let did_something = tail[5..12].iter().any(|share| share.text != "0.0%");
        if read.job.directions.is_empty() && !has_trims && did_something {
            read.job.fault.get_or_insert("terse version 3 leaves trims out; use --terse-version=5, or JSON".into());
        }
        Ok(Some(read))
    }

    fn add_directions(&mut self, names: &[&str], parts: &[&[Span]]) -> Result<()> {
        let mut are_total = false;
        for (name, fields) in names.iter().zip(parts) {
            let number = |index: usize| fields[index].number();
            let kib = number(0)?;
            let bandwidth = number(1)? * 1024.0;
            let rate = number(2)?;
            // `unified_rw_reporting=both` repeats the others as their sum.
            if (kib == 0.0 && rate == 0.0) || (*name == "mixed" && !self.shares.is_empty()) {
                continue;
            }
            let percentile = |field: &Span| field.numbers("{}%={}").map(|[percent, time]| (percent, time / 1e6));
            let mut percentiles: Vec<_> = fields[PERCENTILES].iter().map(percentile).collect::<Result<_>>()?;
            percentiles.retain(|(percent, _)| *percent > 0.0);
            let completion = number(10)? / 1e6;
            let total = number(34)? / 1e6;
            are_total |= !could_be_of(&percentiles, completion, number(9)? / 1e6)
                && could_be_of(&percentiles, total, number(33)? / 1e6);
            self.job.directions.push(DirectionStats {
                name: (*name).into(),
                rate,
                bandwidth,
                seconds: number(3)? / 1e3,
                count: None,
                exact_work: Some(kib * 1024.0),
                total: FioLatency { mean: Some(total), max: Some(number(33)? / 1e6), percentiles: Vec::new() },
                completion: FioLatency { mean: Some(completion), max: None, percentiles },
            });
            // This is the sampled mean as a percentage of the group's rate, which fio does not let pass 100.
            let percent = fields[38].quantity(&[("%", 1.0)])?;
            let mean = number(39)?;
            self.is_sampled |= mean > 0.0;
            self.shares.push(GroupShare {
                kib,
                group_rate: (percent > 0.0 && percent < 100.0).then(|| mean / percent * 100.0),
            });
        }
        if are_total {
            for direction in &mut self.job.directions {
                direction.total.percentiles = std::mem::take(&mut direction.completion.percentiles);
            }
        }
        Ok(())
    }
}

/// The first disk's nine fields, if it was busy: its name, four counts of requests and merges, three times, and its
/// utilisation.
fn busy_disk<'a>(fields: &[Span<'a>]) -> Option<Vec<&'a str>> {
    const FEWEST: u64 = 100;
    let fields = fields.get(..9)?;
    let reaches = |counts: &[Span]| counts.iter().any(|count| count.parse().is_ok_and(|count: u64| count >= FEWEST));
    (reaches(&fields[1..3]) && fields[8].text != "0.00%").then(|| fields.iter().map(|field| field.text).collect())
}

/// Whether times with this mean and maximum could have these percentiles. `lat_percentiles` puts those of the total
/// latency in the place of the completion latency's, and nothing else in the line says so.
fn could_be_of(percentiles: &[(f64, f64)], mean: f64, maximum: f64) -> bool {
    const MICROSECOND: f64 = 1e-6;
    let next_percents = percentiles.iter().skip(1).map(|(percent, _)| *percent).chain([100.0]);
    let least_mean: f64 =
        percentiles.iter().zip(next_percents).map(|((percent, time), next)| time * (next - percent) / 100.0).sum();
    least_mean <= mean * BUCKET && percentiles.iter().all(|(_, time)| *time <= (maximum + MICROSECOND) * BUCKET)
}

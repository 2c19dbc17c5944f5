//! Makes a timeline from the reports of `--status-interval`, each of which has the totals so far.

use anyhow::{Context, Result, ensure};

use super::FioEntry;
use crate::import::intervals::{self, Stretch};
use crate::record::{Slot, Timeline};
use crate::units::{Unit, parse_duration};

/// The clock and a job's runtime agree to within this many seconds, across the end of a ramp.
const RAMP_SLACK: f64 = 0.3;

/// What an entry had done by one report.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct JobTotals {
    seconds: f64,
    done: Slot,
    is_exact: bool,
}

impl FioEntry {
    fn totals(&self) -> JobTotals {
        let mut done = Slot::default();
        for direction in &self.directions {
            let mean = direction.total.mean.unwrap_or(0.0);
            let timed = if mean > 0.0 { direction.operations() } else { 0.0 };
            let work = direction.exact_work.unwrap_or(direction.operations());
            done.add(&Slot { work, timed, waited: timed * mean, longest: 0.0 });
        }
        JobTotals {
            seconds: self.seconds(),
            done,
            is_exact: self.directions.iter().all(|own| own.exact_work.is_some()),
        }
    }

    /// Keeps the totals of the same entry in the report before.
    pub(super) fn follow(&mut self, earlier: &mut Self) {
        self.earlier = std::mem::take(&mut earlier.earlier);
        self.earlier.push(earlier.totals());
    }

    fn ramp(&self) -> Option<f64> {
        let text = self.options.get("ramp_time")?;
        let seconds = text.parse().ok().or_else(|| Some(parse_duration(text).ok()?.as_secs_f64()));
        seconds.filter(|seconds: &f64| seconds.is_finite() && *seconds > 0.0)
    }

    /// Whether `later` is this entry, `elapsed` seconds on and past its ramp. fio times nothing in a ramp, and starts
    /// every count again at its end.
    pub(super) fn ramps_into(&self, later: &Self, elapsed: f64) -> bool {
        let left = self.ramp().map(|ramp| ramp - self.seconds()).filter(|left| *left > -RAMP_SLACK);
        let is_on_time = left.is_some_and(|left| (left + later.seconds() - elapsed).abs() < RAMP_SLACK);
        self.name == later.name && self.totals().done.timed == 0.0 && is_on_time
    }
}

/// The stretches between reports, from the time `zero` on.
fn between(reports: &[JobTotals], zero: f64) -> Result<Vec<Stretch>> {
    let mut stretches = Vec::new();
    let mut last = JobTotals::default();
    for report in reports {
        ensure!(
            report.done.work >= last.done.work,
            "the one at {} s has less work than the one before",
            report.seconds
        );
        // A job that has ended is in every later report.
        if report.seconds > last.seconds {
            let work = report.done.work - last.done.work;
            let waited = report.done.waited - last.done.waited;
            let timed = report.done.timed - last.done.timed;
            let [timed, waited] = if work > 0.0 && timed > 0.0 && waited > 0.0 { [timed, waited] } else { [0.0; 2] };
            let done = Slot { work, timed, waited, longest: 0.0 };
            stretches.push(Stretch { span: zero + last.seconds..zero + report.seconds, done });
            last = *report;
        }
    }
    Ok(stretches)
}

/// A job's reports in its ramp, and those after it.
fn split_at_ramp(job: &FioEntry) -> (Vec<JobTotals>, Vec<JobTotals>) {
    let last = job.totals();
    let mut reports = Vec::from_iter(job.earlier.iter().copied().chain([last]).filter(|own| own.seconds > 0.0));
    let ends_ramp = |pair: &[JobTotals]| {
        let is_untimed = pair[0].done.timed == 0.0 && pair[0].done.work > 0.0 && last.done.timed > 0.0;
        is_untimed || (job.ramp().is_some() && pair[1].seconds < pair[0].seconds)
    };
    let measured = reports.split_off(reports.windows(2).rposition(ends_ramp).map_or(0, |place| place + 1));
    (reports, measured)
}

/// The timeline of entries that ran side by side, if they were reported more than once.
pub(super) fn timeline(jobs: &[&FioEntry]) -> Result<Option<Timeline>> {
    let (ramps, measured): (Vec<_>, Vec<_>) = jobs.iter().map(|job| split_at_ramp(job)).unzip();
    let is_reported_again = |own: &Vec<JobTotals>| own.windows(2).any(|pair| pair[1].seconds > pair[0].seconds);
    if !measured.iter().any(is_reported_again) {
        return Ok(None);
    }
    ensure!(measured.iter().flatten().all(|own| own.is_exact), "their counts are too rough; use JSON");
    let steps = |own: &Vec<JobTotals>| Vec::from_iter(own.windows(2).map(|pair| pair[1].seconds - pair[0].seconds));
    // A job's first and last reports cover only part of an interval.
    let inner = measured.iter().flat_map(|own| steps(own).into_iter().filter(|step| *step > 0.0).rev().skip(1));
    let outer = measured.iter().flat_map(|own| steps(own).into_iter().chain(own.first().map(|own| own.seconds)));
    let usual = intervals::usual_length(inner).or(outer.reduce(f64::max)).context("they have no times")?;
    let interval = intervals::round_interval(usual);

    let ramp = |(job, own): (&&FioEntry, &Vec<JobTotals>)| Some(own.last()?.seconds.max(job.ramp().unwrap_or(0.0)));
    let longest_ramp = jobs.iter().zip(&ramps).filter_map(ramp).fold(0.0, f64::max);
    let measured_from = (longest_ramp / interval).ceil() * interval;
    let mut stretches = Vec::new();
    for (ramp, measured) in ramps.iter().zip(&measured) {
        let mut own = between(ramp, 0.0)?;
        // No report has the end of a ramp, so its last rate stands for the rest.
        if let Some(last) = own.last_mut() {
            *last = Stretch { done: last.part(measured_from - last.span.start), span: last.span.start..measured_from };
        }
        stretches.append(&mut own);
        let mut own = between(measured, measured_from)?;
        intervals::place_stalls(&mut own, interval);
        stretches.append(&mut own);
    }
    let seconds = measured_from + jobs.iter().map(|job| job.seconds()).fold(0.0, f64::max);
    let unit = if jobs[0].is_counted_in_bytes { Unit::BytesPerSecond } else { Unit::PerSecond };
    Ok(Some(Timeline { measured_from, unit, ..intervals::resample(&stretches, interval / intervals::FINER, seconds)? }))
}

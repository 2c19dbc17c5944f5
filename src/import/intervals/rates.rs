//! Reports that each give the rate since the one before, as those of sysbench and pgbench do.

use anyhow::{Context, Result, bail, ensure};

use super::{LATE, Stretch, place_stalls, resample, round_interval, usual_length};
use crate::record::{Slot, Timeline};

/// Reports may miss their run's total by this share of it, and by this share of the busiest interval's work.
const SLACK: f64 = 0.02;
const JITTER: f64 = 0.25;
/// After its last report, a run may go this many times as fast as in any report.
const SPURT: f64 = 3.0;
/// If two reports have the same rounded time, the second covers about this many seconds.
const WITHIN_ROUNDING: f64 = 0.25;

#[derive(Clone, Copy, Debug)]
pub struct RateReport {
    pub at: f64,
    pub rate: f64,
    pub mean_latency: Option<f64>,
}

/// What a run's summary says of the whole run.
#[derive(Clone, Copy)]
pub struct RunTotals {
    pub seconds: f64,
    pub work: f64,
}

#[derive(Default)]
pub struct RateSeries {
    pub reports: Vec<RateReport>,
    /// The interval that was asked for, if the tool says.
    pub interval: Option<f64>,
    /// The step to which rates are rounded.
    pub rounding: f64,
}

impl RateSeries {
    /// The timeline ends at the last report, unless the run stalled after it.
    pub fn timeline(&self, totals: Option<RunTotals>) -> Result<Timeline> {
        let mut stretches = self.stretches()?;
        let usual = usual_length(stretches.iter().map(Stretch::seconds)).context("there are none")?;
        let interval = self.interval.unwrap_or(round_interval(usual).max(1.0));
        let mut end = stretches.last().map_or(0.0, |last| last.span.end);
        if let Some(RunTotals { seconds, work }) = totals {
            ensure!(end <= seconds * 1.1 + interval + 1.0, "they go on to {end} s, and the run took {seconds} s");
            let peak = self.reports.iter().map(|report| report.rate).fold(0.0, f64::max);
            // The time of a late report is rounded by up to half a second, which moves work between two reports.
            let late = stretches.iter().filter(|own| own.seconds() > LATE * interval).count() as f64;
            let slack = SLACK * work + peak * (JITTER * interval + late / 2.0) + self.rounding * seconds;
            let reported: f64 = stretches.iter().map(|own| own.done.work).sum();
            let tail = (seconds - end).max(0.0);
            ensure!(
                (-slack..=slack + SPURT * peak * tail).contains(&(work - reported)),
                "they add up to {:.0}% of the run's work",
                reported / work * 100.0
            );
            if tail > LATE * interval {
                stretches.push(Stretch::new(end..seconds, (work - reported).max(0.0)));
                end = seconds;
            }
        }
        if let Some(gap) = place_stalls(&mut stretches, interval) {
            bail!("some are missing between {:.0} s and {:.0} s, while work went on", gap.start, gap.end);
        }
        resample(&stretches, interval, end)
    }

    fn stretches(&self) -> Result<Vec<Stretch>> {
        let mut stretches = Vec::new();
        let mut start = 0.0;
        for (index, report) in self.reports.iter().enumerate() {
            let is_shared = self.reports.get(index + 1).is_some_and(|next| next.at == report.at);
            let end = report.at - if is_shared { WITHIN_ROUNDING } else { 0.0 };
            ensure!(end > start, "the one at {} s is out of order", report.at);
            let work = report.rate * (end - start);
            let timed = if report.mean_latency.is_some() { work } else { 0.0 };
            let waited = timed * report.mean_latency.unwrap_or(0.0);
            stretches.push(Stretch { span: start..end, done: Slot { work, timed, waited, longest: 0.0 } });
            start = end;
        }
        Ok(stretches)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn timeline(reports: &[(f64, f64)], seconds: f64, work: f64) -> Result<Timeline> {
        let reports = reports.iter().map(|&(at, rate)| RateReport { at, rate, mean_latency: None }).collect();
        RateSeries { reports, interval: Some(1.0), rounding: 0.0 }.timeline(Some(RunTotals { seconds, work }))
    }

    #[test]
    fn reports_that_contradict_their_summary_are_refused() {
        let why = |reports: &[(f64, f64)]| timeline(reports, 4.0, 400.0).unwrap_err().to_string();
        assert!(why(&[(1.0, 100.0), (3.0, 100.0), (4.0, 100.0)]).contains("missing between 1 s and 3 s"));
        assert!(why(&[(1.0, 100.0), (2.0, 100.0)]).contains("missing between 2 s and 4 s"));
        assert!(why(&[(1.0, 100.0), (2.0, 10.0), (3.0, 100.0), (4.0, 100.0)]).contains("78% of"));
        assert!(why(&[(1.0, 100.0), (3.0, 100.0), (2.0, 100.0)]).contains("out of order"));
        assert!(why(&[(1.0, 100.0), (2e9, 0.0)]).contains("the run took 4 s"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_stall_is_the_same_whether_or_not_its_reports_were_skipped(
            before in 2u8..20, stall in 1u8..40, after in 0u8..20, rate in 1.0..1e6f64,
        ) {
            let seconds = before + stall + after;
            let printed = |at: u8| (f64::from(at), if (before + 1..=before + stall).contains(&at) { 0.0 } else { rate });
            let all = Vec::from_iter((1..=seconds).map(printed));
            let mut skipping = all.clone();
            let late = (after > 0).then(|| (f64::from(before + stall), rate / f64::from(stall + 1)));
            skipping.splice(usize::from(before - 1)..usize::from(before + stall), late);
            for reports in [all, skipping] {
                let timeline = timeline(&reports, seconds.into(), rate * f64::from(before + after)).unwrap();
                prop_assert_eq!(timeline.longest_stall(), Some(before.into()..(before + stall).into()));
            }
        }
    }
}

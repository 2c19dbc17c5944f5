//! Reads the lines in which each of db_bench's threads reports its progress, on standard error.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use super::benchmark::ResultLine;
use crate::import::intervals::{self, RunTotals, Stretch};
use crate::import::scan::Span;
use crate::record::Timeline;

const SIGN: &str = ") ops/second in (";
/// One benchmark's lines are in the order of their times, to within this many seconds.
const DISORDER: f64 = 0.25;
/// After its last line, a thread may do this many times the work of its busiest one.
const SPURT: f64 = 3.0;

/// One benchmark's reports.
#[derive(Default)]
pub struct ThreadReports {
    pub first_line: usize,
    threads: BTreeMap<u64, ThreadProgress>,
    latest: f64,
    /// Why the reports cannot be used.
    damage: Option<String>,
}

#[derive(Default)]
struct ThreadProgress {
    stretches: Vec<Stretch>,
    operations: f64,
    seconds: f64,
}

/// Reads `... thread 0: (2000,4000) ops and (1396.9,1571.8) ops/second in (1.431725,2.544861) seconds`. Each pair is
/// since the thread's last line, and since its start. The result is the thread, its two counts and its whole time.
fn parse(line: Span) -> Result<(u64, [f64; 3])> {
    let (thread, rest) = line.after("thread").unwrap_or(line).around(":").unwrap_or((line, line));
    let [new, all, _, _, _, seconds] = rest.numbers("({},{}) ops and ({},{}) ops/second in ({},{}) seconds")?;
    Ok((thread.count()?, [new, all, seconds]))
}

/// Splits the reports in `text` by benchmark. `results` has the numbers of the result lines, in order.
pub fn find(text: &str, results: &[usize]) -> Vec<ThreadReports> {
    let mut found: Vec<ThreadReports> = Vec::new();
    let next_result = |line: usize| results.partition_point(|result| *result < line);
    for line in Span::lines(text).filter(|line| line.contains(SIGN)) {
        let parsed = parse(line);
        let goes_on = |last: &ThreadReports| {
            let starts_over = parsed.as_ref().is_ok_and(|(thread, [new, all, seconds])| {
                new == all && (last.threads.contains_key(thread) || *seconds < last.latest - DISORDER)
            });
            !starts_over && next_result(last.first_line) == next_result(line.line_number())
        };
        let mut own = found
            .pop_if(|last| goes_on(last))
            .unwrap_or(ThreadReports { first_line: line.line_number(), ..ThreadReports::default() });
        if let Err(why) = parsed.and_then(|(thread, numbers)| own.add(line, thread, numbers)) {
            own.damage.get_or_insert_with(|| why.to_string());
        }
        found.push(own);
    }
    found
}

impl ThreadReports {
    fn add(&mut self, line: Span, thread: u64, [new, all, seconds]: [f64; 3]) -> Result<()> {
        let own = self.threads.entry(thread).or_default();
        if own.operations + new != all || seconds <= own.seconds {
            return Err(line.error("it does not follow from its thread's line before"));
        }
        own.stretches.push(Stretch::new(own.seconds..seconds, new));
        own.operations = all;
        own.seconds = seconds;
        self.latest = self.latest.max(seconds);
        Ok(())
    }

    /// The time of the first report. A shorter benchmark has none.
    pub fn earliest(&self) -> f64 {
        let firsts = self.threads.values().filter_map(|own| own.stretches.first());
        firsts.map(|first| first.span.end).fold(f64::INFINITY, f64::min)
    }

    pub fn timeline(mut self, result: &ResultLine) -> Result<Timeline> {
        self.damage.take().map_or(Ok(()), |why| Err(anyhow::Error::msg(why)))?;
        if result.has_uncounted_thread {
            self.threads.remove(&0);
        }
        let all = || self.threads.values().flat_map(|own| &own.stretches);
        let usual = intervals::usual_length(all().map(Stretch::seconds)).context("no counted thread has any")?;
        // With `--stats_interval` alone, a report comes after a number of operations, and so is never late.
        let is_timed = all().zip(all().skip(1)).any(|(one, next)| one.done.work != next.done.work);
        let end = match result.totals {
            Some(totals) => self.add_tails(totals)?,
            None => self.threads.values().map(|own| own.seconds).fold(f64::INFINITY, f64::min),
        };
        let mut stretches = Vec::new();
        for mut own in self.threads.into_values() {
            if is_timed {
                intervals::place_stalls(&mut own.stretches, usual);
            }
            stretches.append(&mut own.stretches);
        }
        intervals::resample(&stretches, intervals::round_interval(usual) / intervals::FINER, end)
    }

    /// Shares the work that no line reports among the threads' times after their last lines, and returns the run's end.
    fn add_tails(&mut self, RunTotals { seconds, work }: RunTotals) -> Result<f64> {
        let sum = |each: &dyn Fn(&ThreadProgress) -> f64| self.threads.values().map(each).sum::<f64>();
        let latest = self.threads.values().map(|own| own.seconds).fold(0.0, f64::max);
        ensure!(latest <= seconds + DISORDER, "they go on to {latest:.1} s, and the run took {seconds} s");
        let reported = sum(&|own| own.operations);
        let busiest = sum(&|own| own.stretches.iter().map(|own| own.done.work).fold(0.0, f64::max));
        ensure!(
            (0.0..=SPURT * busiest).contains(&(work - reported)),
            "they add up to {:.0}% of the run's work",
            reported / work * 100.0
        );
        let tails = sum(&|own| (seconds - own.seconds).max(0.0));
        for own in self.threads.values_mut().filter(|own| own.seconds < seconds) {
            own.stretches.push(Stretch::new(own.seconds..seconds, (work - reported) * (seconds - own.seconds) / tails));
        }
        Ok(seconds)
    }
}

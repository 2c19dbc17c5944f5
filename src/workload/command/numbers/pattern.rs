//! A pattern that takes one metric from a command's output.

use std::ops::Range;

use anyhow::{Context, Result, anyhow, ensure};
use regex_lite::{Regex, RegexBuilder};

use super::number;
use super::unit::{self, Spelled};
use crate::text::abridge;
use crate::units::{Basis, Direction, Metric, Role, Unit};

const LONGEST_QUOTE: usize = 200;
/// A time that is at least this share of its run is taken to have passed once, and not for each of many operations.
const ONCE_A_RUN: f64 = 0.02;

pub struct Pattern {
    name: String,
    better: Direction,
    regex: Regex,
}

/// What a pattern found in one run's output.
pub struct Match {
    /// The number in its base unit.
    pub value: f64,
    /// Where in the output the number starts.
    pub start: usize,
    unit: Unit,
    is_of_work: bool,
}

impl Pattern {
    pub fn new(name: &str, better: Direction, source: &str) -> Result<Self> {
        let regex = RegexBuilder::new(source).multi_line(true).build();
        let regex = regex.map_err(|error| anyhow!("the pattern is not a regular expression: {error}"))?;
        ensure!(
            regex.captures_len() > 1,
            r"the pattern has no group: put its number in brackets, as in ([\d.]+) ops/s"
        );
        Ok(Self { name: name.into(), better, regex })
    }

    pub fn key(&self) -> String {
        super::family(self.better).member(&self.name)
    }

    pub fn source(&self) -> &str {
        self.regex.as_str()
    }

    /// The number of the last match, if there is a match.
    pub fn find(&self, text: &str) -> Option<Result<Match>> {
        let group = self.regex.captures_iter(text).filter_map(|groups| groups.get(1)).last()?;
        let start = group.end() - group.as_str().trim_start().len();
        let line_start = text[..start].rfind('\n').map_or(0, |newline| newline + 1);
        let line = text[line_start..].lines().next().unwrap_or_default();
        let group = start - line_start..line.len().min(group.end() - line_start);
        let found = self.read(line, group).map(|found| Match { start: line_start + found.start, ..found });
        Some(found.map_err(|error| anyhow!("{error}, in `{}`", abridge(line, LONGEST_QUOTE))))
    }

    fn read(&self, line: &str, group: Range<usize>) -> Result<Match> {
        let span = self.whole_number(line, group)?;
        let (printed, spelled) = number::read(line, span.clone())?;
        let spelled = match (spelled, unit::in_label(&self.name)) {
            (Some(own), Some(named)) if own.unit == Unit::Plain && named.unit != Unit::Plain => {
                Spelled { scale: own.scale * named.scale, ..named }
            }
            (own, named) => own.or(named).unwrap_or(Spelled::NONE),
        };
        let value = printed * spelled.scale;
        ensure!(value.is_finite(), "the number is too large");
        Ok(Match { value, start: span.start, unit: spelled.unit, is_of_work: spelled.is_of_work })
    }

    /// The number that a group has all or part of. `(\d+)` has only part of `1,234.5`, and that part means nothing.
    fn whole_number(&self, line: &str, group: Range<usize>) -> Result<Range<usize>> {
        let source = self.source();
        // A pattern that speaks of the commas around its group takes them to divide fields.
        let has_fields = [",(", "),", ",)", "[^,]"].iter().any(|sign| source.contains(sign));
        let start = line[..group.start].rfind(',').filter(|_| has_fields).map_or(0, |comma| comma + 1);
        let end = line[group.end..].find(',').filter(|_| has_fields).map_or(line.len(), |comma| group.end + comma);
        let spans = number::spans(&line[start..end]).map(|span| start + span.start..start + span.end);
        let mut touched = spans.filter(|span| span.start < group.end && span.end > group.start);
        let first = touched.next().context("its group holds no number")?;
        let whole = number::clock(line, first.start).filter(|_| !source.contains("):")).unwrap_or(first);
        ensure!(touched.all(|span| span.end <= whole.end), "its group holds more than one number");
        // A pattern that speaks of several numbers takes spaces to divide them.
        let has_columns = [r"\d", "0-9", r"\S"].iter().map(|sign| source.matches(sign).count()).sum::<usize>() > 1;
        ensure!(
            has_columns || !number::may_be_grouped(line, &whole),
            "the number is ambiguous, since a space may divide its thousands; try env.LC_ALL=C, or have the pattern \
             match the number beside it too"
        );
        Ok(whole)
    }

    /// The metric of a number that was printed by a run of `wall` seconds.
    pub fn metric(&self, found: &Match, wall: f64) -> Metric {
        let metric = Metric::new(&self.name, found.unit, self.better).with_role(Role::Matched);
        match (found.unit, self.better) {
            (Unit::Seconds, Direction::Lower) if !found.is_of_work && found.value >= wall * ONCE_A_RUN => {
                metric.with_work("run", Basis::Duration)
            }
            (Unit::Seconds, Direction::Lower) => metric.with_work("operation", Basis::SelfTimed),
            (Unit::PerSecond | Unit::BytesPerSecond, Direction::Higher) => metric,
            // A count of work in a run of a fixed length is a rate for that length, which need not be known exactly.
            (Unit::Plain, Direction::Higher) if found.is_of_work => {
                let size = format!("{wall:.1e}").parse().unwrap_or(wall);
                metric.with_work("operation", Basis::Rate { size })
            }
            _ => Metric { work: None, ..metric },
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(source: &str, text: &str) -> Result<(f64, &'static str)> {
        let found = Pattern::new("x", Direction::Higher, source)?.find(text).context("no match")??;
        Ok((found.value, found.unit.symbol()))
    }

    #[test]
    fn a_number_is_read_whole_and_in_its_base_unit() {
        for (source, text, value, unit) in [
            (r"(\d+) ops", "1 ops\n2 ops\nend", 2.0, ""),
            (r"(\d+) ops", "1,234.5 ops/s", 1234.5, "1/s"),
            (r"(\d+) ops", "1.2e+06 ops per second", 1.2e6, "1/s"),
            (r"got (\d+)", "got 12.5.", 12.5, ""),
            (r"got.*(\d)", "got...125", 125.0, ""),
            (r"took ([\d.]+)", "took 980 us", 980e-6, "s"),
            (r"took (\S+)", "took 1.2ms", 1.2e-3, "s"),
            (r"([\d.]+)s$", "real 1m30.5s\nuser", 90.5, "s"),
            (r"took (\d+)", "took 1 min 55 sec", 115.0, "s"),
            (r"(\d+) seconds", "1 hour, 2 minutes, 5 seconds", 3725.0, "s"),
            (r"^\d+ (\d+)", "12 345", 345.0, ""),
            (r"elapsed (\S+)", "elapsed 1:02.5", 62.5, "s"),
            (r"t: ([\d.]+)", "t: 1h50m", 6600.0, "s"),
            (r"([\d.]+) \w+ per loop", "5 loops, best of 5: 225 nsec per loop", 225e-9, "s"),
            (r"IOPS=([\d.]+)", "IOPS=950k, BW=3", 950e3, "1/s"),
            (r"([\d.]+)", "1.1 M ops/s", 1.1e6, "1/s"),
            (r"([\d.]+)", "1.1 Mops/s", 1.1e6, "1/s"),
            (r"([\d.]+)", "2 MiB/s", 2097152.0, "B/s"),
            (r"([\d.]+)", "8 Gbits/sec", 1e9, "B/s"),
            (r"([\d.]+)", "120 requests/min", 2.0, "1/s"),
            (r"([\d.]+)", "Requests/sec:   8076.5", 8076.5, "1/s"),
            (r"([\d.]+)", "latency (ms): 5", 5e-3, "s"),
            (r"([\d.]+)", r#"{"time_us": 5}"#, 5e-6, "s"),
            (r"([\d.]+)", "min: 5", 5.0, ""),
            (r"([\d.]+)", "5 kwidgets/s", 5.0, "kwidgets/s"),
            (r"([\d.]+)", "5 mJ", 5.0, "mJ"),
            (r"^a,(\d+),", "a,100,200", 100.0, ""),
            (r"run-(\d+)", "run-7", 7.0, ""),
        ] {
            let (found, symbol) = read(source, text).unwrap();
            assert!((found / value - 1.0).abs() < 1e-12 && symbol == unit, "{text}: {found} {symbol}");
        }
    }

    #[test]
    fn a_number_that_could_be_misread_is_refused() {
        for (source, text, problem) in [
            (r"(\d+) ms", "1,5 ms", "ambiguous"),
            (r"(\S+) ms", "0,125 ms", "ambiguous"),
            (r"(\S+) ms", "1.234,5 ms", "ambiguous"),
            (r"rate (\d+)", "rate 1 900 000 ops/s", "ambiguous"),
            (r"(\d+) ops", "rate 1\u{202F}900 ops/s", "ambiguous"),
            (r"(\d+) ms", "gain -5 ms", "negative"),
            (r"is (.*)", "is 1 234", "more than one"),
            (r"is (\S+)", "is NaN", "no number"),
            (r"is (\S+)", "is 1e999", "too large"),
        ] {
            assert!(read(source, text).unwrap_err().to_string().contains(problem), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_output_gives_a_usable_number_or_none(text in "([0-9.,:eµkM/ \n-]|per|s|\\PC){0,30}") {
            for source in [r"(\d+)", r"(?s)(.*)", r"(\s*)", r",([^,]*)", r"(\S)$"] {
                prop_assert!(read(source, &text).map_or(true, |(value, _)| value >= 0.0 && value.is_finite()));
            }
        }
    }
}

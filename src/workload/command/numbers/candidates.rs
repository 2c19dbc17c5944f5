//! Picks out the rates and times in an unknown program's output, each with a pattern that would read it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::pattern::Pattern;
use super::unit::{self, Spelled};
use super::{number, plain, table};
use crate::record::Counters;
use crate::text::is_among;
use crate::units::{NumberKind, PrintedNumber, Unit};
use crate::workload::command::printed::Printed;

pub const NUMBER: &str = r"(\d[\d.,]*)";
const MOST_CANDIDATES: usize = 12;
/// Finding a pattern for a number takes several searches, so only this many numbers are tried.
const MOST_TRIED: usize = 40;
/// Results come last, so only this much of the end of each stream is looked at.
const MOST_BYTES: usize = 16 << 10;
const LONGEST_LINE: usize = 2000;
const MOST_IN_LINE: usize = 40;
const MOST_ALIKE: usize = 4;
/// A number that nothing explains is kept only from so many last lines.
const LAST_LINES: usize = 3;
const WORK_LABELS: &str = "processed completed handled served";
const TIME_LABELS: &str = "latency lat time rtt";
/// Numbers with these labels are settings, CPU times, or too erratic to say anything.
const IGNORED_LABELS: &str = "timeout interval limit target period sleep sleeping warmup deadline eta remaining uptime \
    timestamp ts user sys system cpu max maximum stddev stdev mdev deviation jitter";

/// The numbers that the first run of a trial printed, which are then read from each of its runs.
pub struct Candidates(Vec<Candidate>);

struct Candidate {
    kind: NumberKind,
    pattern: Pattern,
    line: String,
    sum: f64,
    runs: u32,
}

impl Candidates {
    pub fn of(printed: &Printed) -> Self {
        Self(find(&ending(printed)))
    }

    pub fn add(&mut self, printed: &Printed) {
        if self.0.is_empty() {
            return;
        }
        let text = ending(printed);
        for candidate in &mut self.0 {
            if let Some(Ok(found)) = candidate.pattern.find(&text) {
                candidate.sum += found.value;
                candidate.runs += 1;
            }
        }
    }

    /// Each number's mean over the runs so far.
    pub fn counters(&self) -> Counters {
        let counter = |Candidate { kind, pattern, line, sum, runs }: &Candidate| {
            let key = format!("{}={}", pattern.key(), pattern.source());
            (PrintedNumber { kind: *kind, key: &key, line }.counter(), sum / f64::from(*runs))
        };
        self.0.iter().map(counter).filter(|(_, mean)| mean.is_finite()).collect()
    }
}

/// The last whole lines of both streams. The end of output that was cut short is not known.
fn ending(printed: &Printed) -> String {
    let [stderr, stdout] = [&printed.stderr, &printed.stdout].map(|text| {
        let Some(least) = text.len().checked_sub(MOST_BYTES) else { return text.as_str() };
        let newline = text.as_bytes()[least..].iter().position(|byte| b"\r\n".contains(byte));
        newline.filter(|_| printed.is_whole).map_or("", |newline| &text[least + newline..])
    });
    plain(stderr, stdout)
}

fn find(text: &str) -> Vec<Candidate> {
    let lines: Vec<&str> = text.trim_end().lines().collect();
    let shape = |line: &str| {
        let words = line.split_whitespace().map(|word| if word.starts_with(char::is_numeric) { "" } else { word });
        words.collect::<Vec<_>>().join(" ")
    };
    let mut alike: BTreeMap<String, usize> = BTreeMap::new();
    lines.iter().for_each(|line| *alike.entry(shape(line)).or_default() += 1);
    let mut shapes = BTreeSet::new();
    let mut seen = Vec::new();
    for (index, line) in lines.iter().enumerate().rev().filter(|(_, line)| line.len() <= LONGEST_LINE) {
        // A few lines that differ only in their numbers are each a result. Many are a progress report, whose last is.
        if shapes.insert(shape(line)) || alike[&shape(line)] <= MOST_ALIKE {
            let is_last = index + LAST_LINES >= lines.len() && alike[&shape(line)] <= MOST_ALIKE;
            let describe = |span| {
                let other = || is_last.then(|| unexplained(line, &span))?;
                Some((describe(&lines[..index], line, &span).or_else(other)?, *line, span))
            };
            seen.extend(number::spans(line).take(MOST_IN_LINE).filter_map(describe));
        }
    }
    // Each kind gets its turn, so that a table of rates does not crowd out the time that would explain them.
    let mut counts = [0; 5];
    let turns = seen.into_iter().map(|own| {
        let ((kind, _), ..) = own;
        counts[kind as usize] += 1;
        (counts[kind as usize], own)
    });
    let mut seen: Vec<_> = turns.collect();
    seen.sort_by_key(|(turn, _)| *turn);
    let candidate = |((kind, sources), line, span): ((NumberKind, Vec<String>), &str, Range<usize>)| {
        let start = line.as_ptr() as usize - text.as_ptr() as usize + span.start;
        // A number that nothing else tells from later ones is known by how many of those follow it.
        let followed = |later| Some(format!(r"(?s:\A.*){0}(?:(?s:.*){0}){{{later}}}", sources.first()?));
        let all = sources.iter().cloned().chain((1..MOST_ALIKE).filter_map(followed));
        let mut patterns = all.filter_map(|source| Pattern::new(kind.word(), kind.better(), &source).ok());
        let reads_it =
            |pattern: &Pattern| pattern.find(text).is_some_and(|own| own.is_ok_and(|own| own.start == start));
        // The rest of such a line is the user's data, and is not saved.
        let line = if kind == NumberKind::Other { &line[span.clone()] } else { line };
        let line = line.split_whitespace().collect::<Vec<_>>().join(" ");
        Some(Candidate { kind, pattern: patterns.find(reads_it)?, line, sum: 0.0, runs: 0 })
    };
    seen.into_iter().take(MOST_TRIED).filter_map(|(_, own)| candidate(own)).take(MOST_CANDIDATES).collect()
}

fn words(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    text.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty())
}

fn kind_of_unit(spelled: &Spelled) -> Option<NumberKind> {
    match spelled.unit {
        Unit::PerSecond | Unit::BytesPerSecond => Some(NumberKind::Rate),
        Unit::Other(symbol) if unit::is_rate(symbol) => Some(NumberKind::Rate),
        Unit::Seconds => Some(NumberKind::Time),
        Unit::Plain if spelled.is_of_work => Some(NumberKind::Count),
        _ => None,
    }
}

/// What a number without a unit of its own is, going by its label. A time is of an unknown unit, since a pattern does
/// not read the unit from a heading.
pub fn kind_of_label(label: &str) -> Option<NumberKind> {
    let is_time = || words(label).rev().take(2).any(|word| is_among(word, TIME_LABELS));
    match unit::in_label(label).as_ref().and_then(kind_of_unit) {
        _ if words(label).any(|word| is_among(word, IGNORED_LABELS)) => None,
        Some(NumberKind::Time) => Some(NumberKind::Delay),
        None if words(label).next_back().is_some_and(|word| is_among(word, "score")) => Some(NumberKind::Rate),
        None if words(label).next_back().is_some_and(|word| is_among(word, WORK_LABELS)) => Some(NumberKind::Count),
        kind => kind.or_else(|| is_time().then_some(NumberKind::Delay)),
    }
}

/// The kind of the number at `span`, and patterns that may read it. The least specific comes first, because the
/// variants may well print different names around the same number.
fn describe(above: &[&str], line: &str, span: &Range<usize>) -> Option<(NumberKind, Vec<String>)> {
    let before = &line[..span.start];
    let is_in_name = before.ends_with(|c: char| c.is_alphabetic() || "_./".contains(c));
    let is_spread = before.trim_end().ends_with('±') || before.trim_end().ends_with("+-");
    let is_clock = number::clock(line, before.trim_end_matches(|c: char| c.is_ascii_digit() || c == ':').len())
        .is_some_and(|clock| clock.contains(&span.start));
    if is_in_name || is_spread || is_clock {
        return None;
    }
    let (_, spelled) = number::read(line, span.clone()).ok()?;
    let label = number::label(before);
    let last_words = || words(label).rev().take(2);
    let own = spelled.as_ref().and_then(kind_of_unit);
    let labelled = own.or_else(|| kind_of_label(label).filter(|_| spelled.is_none()));
    let Some(kind) = labelled else {
        return table::column(above, line, span).map(|(kind, source)| (kind, vec![source]));
    };
    let Spelled { scale, stem, is_of_work, .. } = spelled.unwrap_or(Spelled::NONE);
    // A time such as `0.01 s` doubles by rounding alone.
    let digits = line[span.clone()].trim_start_matches(['0', '.']).len();
    let is_rounded = kind == NumberKind::Time && scale >= 1.0 && digits < 2 && !is_of_work;
    // A rate may be of a CPU or of a system, and is ignored only as a setting.
    let ignored = if kind == NumberKind::Rate { "limit target max" } else { IGNORED_LABELS };
    let next = words(&line[span.end..]).nth(1).filter(|_| kind == NumberKind::Time && !line.contains([':', '=']));
    if is_rounded || last_words().chain(next).any(|word| is_among(word, ignored)) {
        return None;
    }

    let unit = match (stem, kind) {
        ("", _) => String::new(),
        (_, NumberKind::Time) if stem.starts_with("second") => format!(r"\s*[a-z]*{}\b", literal(stem)?),
        (_, NumberKind::Time) => format!(r"\s*[nuµμm]?{}\b", literal(stem)?),
        _ => format!(r"\s*[kKMGT]?i?\s*{}\b", literal(stem)?),
    };
    let mut sources = Vec::new();
    if !unit.is_empty() {
        sources.push(format!("{NUMBER}{unit}"));
    }
    let named = label.rsplit([',', '{']).next().unwrap_or(label).split_whitespace().collect::<Vec<_>>();
    for count in 1..=named.len().min(3) {
        let start =
            literal(&named[named.len() - count..].join(" ")).filter(|start| start.contains(char::is_alphabetic));
        sources.extend(start.map(|start| format!(r"{start}\s*{NUMBER}{unit}")));
    }
    let later = number::spans(&line[span.end..]).count();
    let rest = if later > 0 { format!(r"(?:[^\d\n]+\d[\d.,]*){{{later}}}") } else { String::new() };
    if !unit.is_empty() && later > 0 {
        sources.push(format!(r"{NUMBER}{unit}{rest}[^\d\n]*$"));
    }
    let first = line.split_whitespace().next().filter(|word| word.starts_with(char::is_alphabetic)).and_then(literal);
    sources.extend(first.map(|first| format!(r"^\s*{first}.*?{NUMBER}{unit}{rest}[^\d\n]*$")));
    Some((kind, sources))
}

/// Like [`describe`], for a number that stands by itself. Its pattern has none of the line's words.
fn unexplained(line: &str, span: &Range<usize>) -> Option<(NumberKind, Vec<String>)> {
    let is_joined = |c: char| c.is_alphanumeric() || "_/-".contains(c);
    let is_text = !line.contains(char::REPLACEMENT_CHARACTER);
    let has_unit = number::read(line, span.clone()).ok()?.1.is_some_and(|own| own.unit == Unit::Bytes);
    let before = &line[..span.start];
    let stands_alone =
        !before.ends_with(is_joined) && !before.ends_with('.') && !line[span.end..].starts_with(is_joined);
    let later = number::spans(&line[span.end..]).count();
    let source = match later {
        0 => format!(r"\b{NUMBER}[^\d\n]*$"),
        _ => format!(r"\b{NUMBER}(?:[^\d\n]+\d[\d.,]*){{{later}}}[^\d\n]*$"),
    };
    (is_text && stands_alone && !has_unit).then(|| (NumberKind::Other, vec![source]))
}

/// A pattern for some words. It has no spaces, so that a report does not break it across lines. There is none for words
/// with unusual signs, which could be part of a secret that would not be recognised once it was escaped.
pub fn literal(text: &str) -> Option<String> {
    let is_usual = text.chars().all(|c| c.is_alphanumeric() || " _/:=()[]\"-%#".contains(c));
    is_usual.then(|| regex_lite::escape(text).replace(' ', r"\s+"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Each candidate's kind, pattern and value.
    fn candidates(stdout: &str) -> Vec<(NumberKind, String, f64)> {
        let printed = Printed { stdout: stdout.into(), stderr: String::new(), is_whole: true };
        let mut all = Candidates::of(&printed);
        all.add(&printed);
        all.0.into_iter().map(|own| (own.kind, own.pattern.source().into(), own.sum)).collect()
    }

    #[test]
    fn rates_and_times_are_known_by_their_units_labels_and_headings() {
        use NumberKind::{Count, Delay, Rate, Time};
        let openssl = "The 'numbers' are in 1000s of bytes per second processed.\ntype   1024 bytes\nmd5   1237.5k\n";
        let ecdsa =
            "                  sign    verify    sign/s verify/s\n 256 bits ecdsa 0.0000s   0.0001s  45547.4  17222.4";
        let zstd = "\r |-Synthetic 50% : 100 -> 31 (x3.170),  190.0 MB/s \
            \r |-Synthetic 50% : 100 -> 31 (x3.170),  194.5 MB/s,  870.5 MB/s\r 1#\n";
        for (text, kind, value) in [
            ("Requests/sec:   8076.5", Rate, 8076.5),
            ("did 12 widgets per second", Rate, 12.0),
            ("n=4 throughput=950k errors=0", Rate, 950e3),
            (r#"{"name":"a.b","ops_per_sec":123,"n":4}"#, Rate, 123.0),
            ("read 10 MB/s\nwrite 20 MB/s", Rate, 10e6),
            ("\x1b[1m5\x1b[0m qps", Rate, 5.0),
            ("100000 loops, best of 5: 250 msec per loop", Time, 0.25),
            ("p50: 500 ms, p99: 750 ms", Time, 0.5),
            ("phase 1: 1200 ops/s\nphase 2: 30 ops/s", Rate, 1200.0),
            ("get:\n  throughput: 15\nput:\n  throughput: 26\ndel:\n  throughput: 37", Rate, 15.0),
            ("Score: 812", Rate, 812.0),
            (r#"{"requestsPerSecond":55}"#, Rate, 55.0),
            ("latency: 17", Delay, 17.0),
            ("12345 iterations", Count, 12345.0),
            ("processed 12 widgets", Count, 12.0),
            ("starting\n812 widgets by 4 workers\nbye", NumberKind::Other, 812.0),
            ("Total boards: 812.", NumberKind::Other, 812.0),
            (r#"{"boards":812,"ok":true}"#, NumberKind::Other, 812.0),
            ("812\n", NumberKind::Other, 812.0),
            ("name\tthreads\tIOPS\nread\t4\t1200", Rate, 1200.0),
            (openssl, Rate, 1237.5e3),
            (ecdsa, Rate, 45547.4),
            (zstd, Rate, 194.5e6),
            (zstd, Rate, 870.5e6),
        ] {
            let found = candidates(text);
            assert!(found.iter().any(|own| own.0 == kind && own.2 == value), "{text}: {found:?}");
        }
    }

    #[test]
    fn other_numbers_are_no_rates_times_or_counts() {
        for text in [
            "2027-01-02 06:40:27.123 [4711] started as pid 4711 on port 8080",
            "Sat Jan  2 06:40:27 UTC 2027",
            "time: 06:40:27",
            "timeout: 30 s, poll interval 10ms",
            "user 0m0.512s\nsys 0.25s",
            "done in 0.01 s",
            "sha256 x86_64 v1.2.3 1024 bytes 12 files 50%",
        ] {
            assert!(candidates(text).iter().all(|own| own.0 == NumberKind::Other), "{text}");
        }
    }

    #[test]
    fn a_number_keeps_its_pattern_when_its_prefix_or_name_changes() {
        for [one, other] in [["fast: 980 us/op", "slow: 1.2 ms/op"], ["gcc 950 kB/s", "clang 1.1 MB/s"]] {
            assert_eq!(candidates(one)[0].1, candidates(other)[0].1);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_output_gives_a_bounded_number_of_patterns(
            text in "([0-9]{1,3}|[.,:µk \t\n]| ms| ops/s|IOPS |\\PC){0,60}"
        ) {
            let found = candidates(&text);
            prop_assert!(found.len() <= MOST_CANDIDATES);
            prop_assert!(found.iter().all(|(_, source, _)| !source.contains([' ', '\t', '\n', '\''])));
        }
    }
}

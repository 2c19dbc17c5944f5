//! Finds the numbers in a line of output, and reads each with its unit.

use std::ops::Range;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use regex_lite::Regex;

use super::unit::{self, Spelled};
use crate::units::Unit;

/// A time in several units, such as `1m30.5s`, or else digits with whatever may stand between them.
static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    let time = r"(?:\d+ ?h(?:ours?|rs?)?,? ?)?\d+ ?m(?:in(?:ute)?s?)?,? ?\d+(?:\.\d+)? ?s(?:ec(?:ond)?s?)?\b";
    let hours = r"\d+ ?h(?:ours?|rs?)?,? ?\d+(?:\.\d+)? ?m(?:in(?:ute)?s?)?\b";
    Regex::new(&format!(r"{time}|{hours}|\d+(?:[.,_']\d+)*(?:[eE][+-]?\d+)?")).expect("the pattern is valid")
});
/// A time as a clock shows it, such as `1:02.5`.
static CLOCK: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^\d+(?::[0-5]\d){1,2}(?:\.\d+)?\b").expect("the pattern is valid"));
static UNAMBIGUOUS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:\d*|[1-9]\d{0,2}(?:[,_']\d{3})+)(?:\.\d+)?(?:[eE][+-]?\d+)?$").expect("the pattern is valid")
});

/// Where the numbers of a line are. Their signs are left out.
pub fn spans(line: &str) -> impl Iterator<Item = Range<usize>> {
    NUMBER.find_iter(line).map(|found| {
        // A point begins `.5`, but not the number in `done...5`.
        let before = line[..found.start()].strip_suffix('.');
        let has_point = before.is_some_and(|before| !before.ends_with(|c: char| c == '.' || c.is_alphanumeric()));
        found.start() - usize::from(has_point)..found.end()
    })
}

/// Whether the number at `span` may be one group of a number such as `1 900 000`.
pub fn may_be_grouped(line: &str, span: &Range<usize>) -> bool {
    static GROUPED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?:^|[^\w.,])([1-9]\d{0,2}(?:[ \x{A0}\x{202F}]\d{3})+)\b").expect("the pattern is valid")
    });
    let mut numbers = GROUPED.captures_iter(line).filter_map(|groups| groups.get(1));
    numbers.any(|number| number.range().contains(&span.start))
}

/// Where the time that starts at `start` is, if it is written as on a clock.
pub fn clock(line: &str, start: usize) -> Option<Range<usize>> {
    CLOCK.find(&line[start..]).map(|found| start..start + found.end())
}

/// The number at `span` as it is printed, and the unit that its line gives it.
pub fn read(line: &str, span: Range<usize>) -> Result<(f64, Option<Spelled<'_>>)> {
    let text = &line[span.clone()];
    let before = &line[..span.start];
    let has_sign = before.strip_suffix(['-', '−']).is_some_and(|rest| !rest.ends_with(|c: char| c.is_alphanumeric()));
    ensure!(!has_sign, "`-{text}` is negative, and so has no ratio to another number");
    if text.contains(['m', ':']) {
        let parts = text.split(|c: char| !c.is_ascii_digit() && c != '.').filter_map(|part| part.parse::<f64>().ok());
        let ends_in_minutes = text.contains('h') && parts.clone().count() == 2;
        let seconds = parts.fold(0.0, |sum, part| sum * 60.0 + part) * if ends_in_minutes { 60.0 } else { 1.0 };
        return Ok((seconds, Some(Spelled { unit: Unit::Seconds, ..Spelled::NONE })));
    }
    ensure!(
        UNAMBIGUOUS.is_match(text),
        "`{text}` is ambiguous, since only a point is read as a decimal mark, and commas only between thousands; try \
         env.LC_ALL=C"
    );
    let value: f64 = text.replace([',', '_', '\''], "").parse()?;
    let label = || unit::in_label(label(before));
    let spelled = match unit::after(&line[span.end..]) {
        // In `IOPS=12k` the label has the unit, and the number only a multiple.
        Some(own) if own.unit == Unit::Plain && own.stem.is_empty() => {
            Some(label().map_or(own, |label| Spelled { scale: label.scale * own.scale, ..label }))
        }
        own => own.or_else(label),
    };
    Ok((value, spelled))
}

/// The words just before a number. Those that follow an earlier number are that number's unit, unless a sign such as
/// `:` ties them to this one.
pub fn label(before: &str) -> &str {
    let Some(last) = spans(before).filter(|span| !before[..span.start].ends_with(char::is_alphabetic)).last() else {
        return before;
    };
    let words = &before[last.end..];
    if words.trim_end().ends_with([':', '=']) || words.contains([',', ';', '|']) {
        words.rsplit([',', ';', '|']).next().unwrap_or(words)
    } else {
        ""
    }
}

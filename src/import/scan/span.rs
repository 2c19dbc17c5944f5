//! Pieces of a line, and the numbers in them. A number is read whole with its unit, or its line is refused.

use std::fmt::{self, Display};
use std::ops::Deref;

use anyhow::{Error, Result, anyhow};

/// A message quotes at most this many characters of a line.
const QUOTED: usize = 160;

/// A line or a part of one, without space at its ends. It remembers its line, so that an error can name it.
#[derive(Clone, Copy, Debug)]
pub struct Span<'a> {
    pub text: &'a str,
    line: &'a str,
    line_number: usize,
}

impl Deref for Span<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        self.text
    }
}

impl Display for Span<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.text)
    }
}

impl<'a> Span<'a> {
    /// The lines that are not blank. A progress line ends in a carriage return alone, which editors do not count.
    pub fn lines(text: &'a str) -> impl Iterator<Item = Self> {
        text.split('\n').zip(1..).flat_map(|(whole, line_number)| {
            let lines = whole.split('\r').map(str::trim).filter(|line| !line.is_empty());
            lines.map(move |line| Self { text: line, line, line_number })
        })
    }

    pub fn line_number(self) -> usize {
        self.line_number
    }

    /// Another part of the same line.
    pub fn part(self, text: &'a str) -> Self {
        Self { text: text.trim(), ..self }
    }

    pub fn without_prefix(self, prefix: &str) -> Option<Self> {
        Some(self.part(self.text.strip_prefix(prefix)?))
    }

    /// What stands before and after the first `marker`.
    pub fn around(self, marker: &str) -> Option<(Self, Self)> {
        self.text.split_once(marker).map(|(before, after)| (self.part(before), self.part(after)))
    }

    pub fn after(self, marker: &str) -> Option<Self> {
        self.around(marker).map(|(_, after)| after)
    }

    /// What stands before the first `marker`, or all of it if there is none.
    pub fn until(self, marker: &str) -> Self {
        self.around(marker).map_or(self, |(before, _)| before)
    }

    pub fn parts(self, separator: &'a str) -> impl Iterator<Item = Self> {
        self.text.split(separator).map(move |text| self.part(text))
    }

    pub fn words(self) -> impl Iterator<Item = Self> {
        self.text.split_whitespace().map(move |text| self.part(text))
    }

    /// The start of the span, short enough for a message.
    pub fn excerpt(self) -> String {
        excerpt(self.text)
    }

    /// An error that names the line.
    pub fn error(self, why: impl Display) -> Error {
        let advice = "use the output as the tool printed it";
        anyhow!("line {}: {why}, in `{}`; {advice}", self.line_number, excerpt(self.line))
    }

    fn expected(self, what: impl Display) -> Error {
        match self.text {
            "" => self.error(format_args!("expected {what}, and found nothing")),
            text => self.error(format_args!("expected {what}, and found `{}`", excerpt(text))),
        }
    }

    /// Parses the whole span as one number, such as `12`, `12.5` or `1.25e+01`.
    pub fn number(self) -> Result<f64> {
        self.quantity(&[("", 1.0)])
    }

    /// Parses the whole span as a whole number.
    pub fn count(self) -> Result<u64> {
        let is_digits = self.bytes().all(|byte| byte.is_ascii_digit());
        self.text.parse().ok().filter(|_| is_digits).ok_or_else(|| self.expected("a whole number"))
    }

    /// Parses the whole span as a number and one of `units`, and multiplies by that unit's factor. A unit may be empty.
    pub fn quantity(self, units: &[(&str, f64)]) -> Result<f64> {
        let value = leading_number(self.text).and_then(|(number, rest)| {
            let (_, factor) = units.iter().find(|(unit, _)| *unit == rest.trim_start())?;
            Some(number * factor).filter(|value| value.is_finite())
        });
        value.ok_or_else(|| {
            let names: Vec<&str> = units.iter().map(|(unit, _)| *unit).filter(|unit| !unit.is_empty()).collect();
            match names[..] {
                [] => self.expected("a number such as 1234.5"),
                _ => self.expected(format_args!("a number such as 1234.5 and its unit ({})", names.join(", "))),
            }
        })
    }

    /// The numbers that stand where `pattern` has `{}`, as in `{} ({} per sec.)`. All the rest must match too,
    /// except that a space matches any amount of space or none. A final `*` stands for whatever follows, provided
    /// that it does not go on with the number or the word before it.
    pub fn numbers<const N: usize>(self, pattern: &str) -> Result<[f64; N]> {
        let numbers = matched(self.text, pattern).and_then(|numbers| numbers.try_into().ok());
        numbers.ok_or_else(|| {
            let form = pattern.trim_end_matches('*').trim_end().replace("{}", "N");
            self.expected(format_args!("`{form}` with N a number such as 1234.5"))
        })
    }

    /// The number and `unit` that follow `marker`, or nothing if there is no such marker. The unit may be empty.
    pub fn number_after(self, marker: &str, unit: &str) -> Result<Option<f64>> {
        let number = |rest: Self| rest.numbers(&format!("{{}} {unit}*")).map(|[number]| number);
        self.after(marker).map(number).transpose()
    }

    /// The number just before `unit`, or nothing if there is no such unit.
    pub fn number_before(self, unit: &str) -> Result<Option<f64>> {
        let Some((before, _)) = self.around(unit) else { return Ok(None) };
        let earlier = before.text.trim_end_matches(|c: char| !c.is_whitespace() && !"([=:;".contains(c));
        let word = &before.text[earlier.len()..];
        let previous = earlier.split_whitespace().next_back().unwrap_or_default();
        let is_grouped = (1..=3).contains(&previous.len()) && digits(previous) == previous.len() && digits(word) == 3;
        let start = if is_grouped { earlier.trim_end().len() - previous.len() } else { earlier.len() };
        self.part(&before.text[start..]).number().map(Some)
    }
}

/// Shortens `text` for a message. The cut is between words, because half of a secret would not be recognised and
/// hidden.
fn excerpt(text: &str) -> String {
    let Some((limit, _)) = text.char_indices().nth(QUOTED) else { return text.into() };
    format!("{}...", &text[..text[..limit].rfind(char::is_whitespace).unwrap_or(0)])
}

/// How many digits `text` starts with.
fn digits(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_digit).count()
}

/// The unsigned decimal number that `text` starts with, and the rest.
fn leading_number(text: &str) -> Option<(f64, &str)> {
    let mut end = digits(text);
    if let [b'.', b'0'..=b'9', ..] = text.as_bytes()[end..] {
        end += 1 + digits(&text[end + 1..]);
    }
    if let [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] = text.as_bytes()[end..] {
        end += 2 + digits(&text[end + 2..]);
    }
    let number: f64 = text[..end].parse().ok()?;
    number.is_finite().then_some((number, &text[end..]))
}

fn matched(text: &str, pattern: &str) -> Option<Vec<f64>> {
    let closed = pattern.strip_suffix('*').unwrap_or(pattern);
    let mut numbers = Vec::new();
    let mut rest = text;
    for (index, literal) in closed.split("{}").enumerate() {
        if index > 0 {
            let (number, after) = leading_number(rest.trim_start())?;
            numbers.push(number);
            rest = after;
        }
        for word in literal.split_whitespace() {
            rest = rest.trim_start().strip_prefix(word)?;
        }
    }
    let is_whole = rest.is_empty() || (closed != pattern && is_boundary(&text[..text.len() - rest.len()], rest));
    is_whole.then_some(numbers)
}

/// Whether a number or a word ends between `read` and `rest`.
fn is_boundary(read: &str, rest: &str) -> bool {
    let Some(beyond) = rest.strip_prefix(|c: char| c.is_whitespace() || ",;:)]".contains(c)) else {
        return read.ends_with(|c: char| c.is_ascii_punctuation());
    };
    // `12,5` has a decimal comma, and `12 500` has grouped digits.
    let goes_on = if rest.starts_with(char::is_whitespace) { digits(beyond) == 3 } else { digits(beyond) > 0 };
    !(goes_on && read.ends_with(|c: char| c.is_ascii_digit()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn line(text: &str) -> Span<'_> {
        Span::lines(text).last().unwrap()
    }

    #[test]
    fn a_number_is_read_whole_or_not_at_all() {
        for (text, value) in [("12", 12.0), ("12.5", 12.5), ("1.25e+01", 12.5), ("5E-01", 0.5)] {
            assert_eq!(line(text).number().unwrap(), value);
            assert_eq!(line(&format!("a = {text} ms, b")).number_after("=", "ms").unwrap(), Some(value));
            assert_eq!(line(&format!("a = {text}, 7")).number_after("=", "").unwrap(), Some(value));
            assert_eq!(line(&format!("7 s, ({text} tps)")).number_before("tps").unwrap(), Some(value));
        }
        let odd = ["12,5", "1,234.5", "1 234", "1'234", "1_234", "1.2.3", "-1", "+1", "−1", "nan", "inf", "1e+999"];
        for text in odd.into_iter().chain(["12k", "0x10", "12%", "1e3", "<5"]) {
            assert!(line(text).number().is_err(), "{text}");
            assert!(line(text).count().is_err(), "{text}");
            assert!(line(&format!("a = {text} ms")).number_after("=", "ms").is_err(), "{text}");
            assert!(line(&format!("a = {text} (b)")).number_after("=", "").is_err(), "{text}");
            assert!(line(&format!("a {text} tps")).number_before("tps").is_err(), "{text}");
        }
    }

    #[test]
    fn a_unit_is_read_whole_or_not_at_all() {
        let units = [("ms", 1e-3), ("s", 1.0)];
        assert_eq!(line("250 ms").quantity(&units).unwrap(), 0.25);
        for text in ["250", "250us", "250 msx", "250 s/op"] {
            assert!(line(text).quantity(&units).is_err(), "{text}");
            assert!(line(&format!("a {text}")).number_after("a", "s").is_err(), "{text}");
        }
        assert_eq!(line("7   (3.5 per sec.)").numbers("{} ({} per sec.)").unwrap(), [7.0, 3.5]);
        assert!(line("7 (3.5 per min.)").numbers::<2>("{} ({} per sec.)").is_err());
    }

    #[test]
    fn an_error_names_the_line() {
        let error = line("one\r\n\r\n10%\r20%\r  rate: 12,5\r\n").number_after("rate:", "").unwrap_err().to_string();
        assert!(error.starts_with("line 3: ") && error.contains("`rate: 12,5`"), "{error}");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn what_is_read_is_all_that_was_written(text in "[0-9][0-9.,eE+' é-]{0,8}[0-9]") {
            let whole = text.parse::<f64>().ok();
            for read in [line(&text).number().ok(), line(&format!("a={text}s")).number_after("=", "s").ok().flatten()] {
                prop_assert!(read.is_none() || read == whole);
            }
        }
    }
}

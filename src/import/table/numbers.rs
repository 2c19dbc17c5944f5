//! Numbers with a decimal point or a decimal comma, and with or without grouped digits.

use anyhow::{Result, bail, ensure};

use super::Measure;

/// Which character is a table's decimal mark, if its own numbers or the user say.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DecimalNotation(Option<char>);

/// How people, C and spreadsheets write that there is no value.
const MISSING: &[&str] = &[
    "", "-", "--", "–", "—", "?", "na", "n/a", "n.a.", "<na>", "null", "none", "nil", "\\n", "nan", "-nan", "+nan",
    "#n/a", "#div/0!", "#value!", "#num!", "#ref!",
];

pub fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|missing| cell.eq_ignore_ascii_case(missing))
}

/// A cell such as `12.5 ms` as its number and its unit. A cell without a known unit is left whole.
pub fn split_unit(cell: &str) -> (&str, Option<&str>) {
    let digits = cell.trim_end_matches(|c: char| !c.is_ascii_digit());
    let unit = cell[digits.len()..].trim();
    if !digits.is_empty() && Measure::parse(unit).is_some() { (digits, Some(unit)) } else { (cell, None) }
}

/// Without the spaces and apostrophes that group digits, provided that they make groups of three.
fn compact(cell: &str) -> String {
    let groups: Vec<&str> = cell.split(|c: char| c.is_whitespace() || ['\'', '’', '_'].contains(&c)).collect();
    let digits = |group: &str| group.bytes().take_while(u8::is_ascii_digit).count();
    let first = groups[0].trim_start_matches(['-', '+']);
    let is_grouped = first.len() <= 3 && digits(first) == first.len() && groups[1..].iter().all(|own| digits(own) == 3);
    if is_grouped { groups.concat() } else { cell.into() }
}

pub fn looks_numeric(cell: &str) -> bool {
    let digits = compact(cell).replace([',', '.'], "");
    digits.contains(|c: char| c.is_ascii_digit()) && digits.parse::<f64>().is_ok()
}

/// Whether `text` is a whole number in groups of three.
fn is_grouped(text: &str, mark: char) -> bool {
    let mut groups = text.trim_start_matches(['-', '+']).split(mark);
    let first = groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'));
    first && groups.all(|group| group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit()))
}

/// The decimal mark that a number shows beyond doubt.
fn mark_in(cell: &str) -> Option<char> {
    let text = compact(cell);
    let last = text.chars().rfind(|c| [',', '.'].contains(c))?;
    let other = if last == ',' { '.' } else { ',' };
    match text.matches(last).count() {
        1 if text.contains(other) || !is_grouped(&text, last) => Some(last),
        2.. if is_grouped(&text, last) => Some(other),
        _ => None,
    }
}

impl DecimalNotation {
    pub fn of<'a>(cells: impl Iterator<Item = &'a String>, delimiter: u8, given: Option<char>) -> Self {
        let numbers = cells.map(|cell| split_unit(cell).0).filter(|cell| looks_numeric(cell));
        let marks: Vec<char> = numbers.filter_map(mark_in).collect();
        // A version such as 4.13 has a point in any country, so a comma is the stronger sign.
        let shown = [',', '.'].into_iter().find(|mark| marks.contains(mark));
        // Semicolons are the sign of a country that writes commas, and there `1.234` is in doubt.
        Self(given.or(shown).or((delimiter == b',').then_some('?')))
    }

    /// Like [`Self::read`], but refuses a negative number, which has no ratio.
    pub fn amount(self, cell: &str) -> Result<Option<f64>> {
        let number = self.read(cell)?;
        ensure!(number.is_none_or(|number| number >= 0.0), "`{cell}` is negative, and has no ratio");
        Ok(number)
    }

    /// Reads the number in a cell, or returns nothing for an empty cell.
    pub fn read(self, cell: &str) -> Result<Option<f64>> {
        if is_missing(cell) {
            return Ok(None);
        }
        let text = compact(cell);
        let decimal = match self.0 {
            Some(mark @ (',' | '.')) => mark,
            Some(_) if !text.contains(',') => '.',
            _ if !text.contains([',', '.']) || !looks_numeric(cell) => '.',
            _ => bail!(
                "`{cell}` could have a decimal mark or a thousands separator; say --decimal point or --decimal comma"
            ),
        };
        let grouping = if decimal == '.' { ',' } else { '.' };
        let (whole, fraction) = text.split_once(decimal).unwrap_or((&text, ""));
        let plain = format!("{}{}{fraction}", whole.replace(grouping, ""), if fraction.is_empty() { "" } else { "." });
        match plain.parse::<f64>() {
            Ok(number) if number.is_finite() && (!whole.contains(grouping) || is_grouped(whole, grouping)) => {
                Ok(Some(number))
            }
            _ if text.ends_with('%') => bail!("`{cell}` is a percentage; put the % in its column's name"),
            _ => bail!("`{cell}` is not a number with `{decimal}` as its decimal mark"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(cells: &[&str], delimiter: u8) -> Result<Vec<f64>> {
        let cells: Vec<String> = cells.iter().map(|cell| (*cell).into()).collect();
        let notation = DecimalNotation::of(cells.iter(), delimiter, None);
        cells.iter().filter_map(|cell| notation.read(cell).transpose()).collect()
    }

    #[test]
    fn the_other_numbers_settle_a_doubt() {
        assert_eq!(read(&["1,234", "0,5", ""], b';').unwrap(), [1.234, 0.5]);
        assert_eq!(read(&["1.234", "2.345,5"], b';').unwrap(), [1234.0, 2345.5]);
        assert_eq!(read(&["1,234", "1,234,567"], b',').unwrap(), [1234.0, 1_234_567.0]);
        assert_eq!(read(&["1.234", "1 500", "1.5E+3"], b',').unwrap(), [1.234, 1500.0, 1500.0]);
    }

    #[test]
    fn a_doubt_or_a_slip_is_never_guessed() {
        for (cells, delimiter) in [(["1,234", "950"], b','), (["1.234", "950"], b';'), (["1,5", "2.5"], b';')] {
            assert!(read(&cells, delimiter).is_err(), "{cells:?}");
        }
        for slip in ["12x", "10 20", "1_2", "1234 567", "5'", "1.5 200", "inf"] {
            assert!(read(&[slip], b',').is_err(), "{slip}");
        }
    }
}

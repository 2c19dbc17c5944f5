//! The parts of a result line: a name, a count of iterations, and values with their units.

use anyhow::Result;

use crate::import::scan::Span;
use crate::text::starts_with_digit;

const MOST_VALUES: usize = 256;

pub struct Figures<'a> {
    /// The count is unknown if the benchmark's own output ran into it.
    pub iterations: Option<u64>,
    pub values: Vec<(f64, &'a str)>,
}

/// The benchmark's name that a line starts with, and the rest of the line.
pub fn named(line: Span) -> Option<(Span, Span)> {
    let after = line.text.strip_prefix("Benchmark")?;
    let name = line.words().next()?;
    let is_name = !after.starts_with(|c: char| c.is_lowercase() || (c.is_ascii_punctuation() && !"_-/".contains(c)));
    let is_label = name.ends_with(':') && !name.contains('/');
    (is_name && !is_label).then(|| (name, line.part(&line.text[name.len()..])))
}

/// Reads what follows a name. Text that does not have the shape of a result gives nothing, and text that has it and
/// cannot be read gives an error. After a tab, the benchmark's own output may come first.
pub fn figures(text: Span, is_after_tab: bool) -> Result<Option<Figures>> {
    let words: Vec<Span> = text.words().collect();
    let Some((count, pairs)) = words.split_first() else { return Ok(None) };
    let has_time = pairs.iter().any(|word| word.ends_with("ns/op"));
    if is_after_tab
        && has_time
        && let Some((before, values)) = text.text.split_once('\t')
        && before.contains(char::is_alphabetic)
    {
        let iterations = text.part(before).words().last().and_then(|word| word.count().ok());
        return Ok(Some(Figures { iterations, values: read_pairs(&Vec::from_iter(text.part(values).words()))? }));
    }
    let is_pair = |pair: &[Span]| matches!(pair, [value, unit] if looks_like_value(value) && is_unit(unit));
    let has_shape = count.count().is_ok() && !pairs.is_empty() && pairs.chunks(2).all(is_pair);
    if has_shape || (has_time && starts_with_digit(count)) {
        return Ok(Some(Figures { iterations: Some(count.count()?), values: read_pairs(pairs)? }));
    }
    Ok(None)
}

/// Reads a result that the benchmark's own output has pushed onto a later line than its name.
pub fn late_figures(line: Span) -> Result<Option<Figures>> {
    if line.contains("ns/op") {
        // A log may mention the unit too.
        return Ok(figures(line, true).unwrap_or(None));
    }
    if line.contains('\t') { figures(line, false) } else { Ok(None) }
}

fn looks_like_value(word: &str) -> bool {
    let unsigned = word.trim_start_matches(['+', '-', '.']);
    starts_with_digit(unsigned) || ["NaN", "Inf", "nan", "inf"].contains(&unsigned)
}

/// A unit may start with a digit, as `99th-ns` does. The `-5%` and `1.2x` of a table of comparisons are no units.
fn is_unit(word: &str) -> bool {
    !looks_like_value(word) || word.trim_end_matches('x').contains(char::is_alphabetic)
}

fn read_pairs<'a>(words: &[Span<'a>]) -> Result<Vec<(f64, &'a str)>> {
    let mut values = Vec::new();
    for pair in words.chunks(2) {
        match pair {
            [value, _] if values.len() == MOST_VALUES => {
                return Err(value.error(format_args!("it has more than the limit of {MOST_VALUES} values")));
            }
            [value, unit] if is_unit(unit) => values.push((number(*value)?, unit.text)),
            _ => return Err(pair[0].error(format_args!("expected a unit after `{}`", pair[0].excerpt()))),
        }
    }
    Ok(values)
}

/// The format allows any number that Go parses, such as `-2`, `1e9` and `NaN`.
fn number(word: Span) -> Result<f64> {
    word.parse().or_else(|_| word.number())
}

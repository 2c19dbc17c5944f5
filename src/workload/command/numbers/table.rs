//! Tells what a bare number is from the heading of its column, or from the caption of its table.

use std::ops::Range;

use super::candidates::{NUMBER, kind_of_label, literal};
use crate::units::NumberKind;

/// A heading is looked for in this many lines above a number, and a caption in this many.
const MOST_ROWS: usize = 20;
const CAPTION_ROWS: usize = 3;
const CAPTION: &str = "per second";

/// The words of a line, each with where it starts.
fn fields(line: &str) -> impl Iterator<Item = (usize, &str)> {
    line.split_whitespace().map(|field| (field.as_ptr() as usize - line.as_ptr() as usize, field))
}

fn is_number(field: &str) -> bool {
    field.starts_with(|c: char| c.is_ascii_digit())
}

/// The kind of the number at `span` of `row`, and a pattern for its place in the table. `above` are the earlier lines.
pub fn column(above: &[&str], row: &str, span: &Range<usize>) -> Option<(NumberKind, String)> {
    let (_, own) = fields(row).find(|(start, _)| *start == span.start)?;
    if !matches!(&own[span.len().min(own.len())..], "" | "k" | "K" | "M" | "G") {
        return None;
    }
    let later = fields(row).filter(|(start, _)| *start >= span.end).count();
    let heading = |line: &str| {
        let all: Vec<_> = fields(line).collect();
        let is_over = |(start, word): &&(usize, &str)| *start < span.end && start + word.len() > span.start;
        // Columns that are divided by tabs or single spaces do not line up, and are counted instead.
        let counted = all.iter().rev().nth(later).filter(|_| all.len() == fields(row).count());
        let (_, word) = counted.or_else(|| all.iter().find(is_over))?;
        let is_headings = all.len() > 1 && !all.iter().any(|(_, word)| is_number(word));
        Some((kind_of_label(word).filter(|_| is_headings)?, literal(word)?))
    };
    let caption = |distance: usize, line: &str| {
        let is_caption = distance < CAPTION_ROWS && line.contains(CAPTION) && !line.contains(':') && own.contains('.');
        Some((NumberKind::Rate, literal(CAPTION).filter(|_| is_caption)?))
    };
    let mut lines = above.iter().rev().take(MOST_ROWS).enumerate();
    let (distance, (kind, anchor)) =
        lines.find_map(|(distance, line)| Some((distance, heading(line).or_else(|| caption(distance, line))?)))?;
    let rest = if later > 0 { format!(r"(?:[\t\x20]+\S+){{{later}}}") } else { String::new() };
    let rows = if distance > 0 { format!(r"(?:.*\n){{{}}}", distance + 1) } else { r".*\n".into() };
    Some((kind, format!(r"{anchor}{rows}.*?{NUMBER}\w?{rest}\s*$")))
}

//! Lays a document out for a terminal or a mail.

use textwrap::core::display_width;

use super::document::{Align, Document, Table};

const WIDTH: usize = 100;
const GAP: &str = "  ";

/// Spells out the characters that could move a terminal's cursor or reorder what it shows.
pub fn printable(text: &str) -> String {
    let acts = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if acts(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// Makes `text` printable and wraps it. The first line starts with `label`, and the others are indented to match.
pub fn wrap(label: &str, text: &str) -> String {
    let indent = " ".repeat(display_width(label));
    let options = options(WIDTH).initial_indent(label).subsequent_indent(&indent);
    textwrap::fill(&printable(text), options) + "\n"
}

/// Lines are not broken at hyphens, since that would split file names and flags.
fn options<'a>(width: usize) -> textwrap::Options<'a> {
    textwrap::Options::new(width).word_splitter(textwrap::WordSplitter::NoHyphenation)
}

pub fn render(document: &Document) -> String {
    let head = document.answer.iter().chain([&document.basis]).filter(|line| !line.is_empty());
    let mut parts = vec![head.map(|line| wrap("", line)).collect::<String>()];
    parts.extend(document.tables.iter().map(table).chain(document.why.iter().map(|group| notes(group))));
    parts.extend(document.details.iter().map(table).chain([notes(&document.notes)]));
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

fn notes(notes: &[(&'static str, String)]) -> String {
    let widest = notes.iter().map(|(label, _)| label.len()).max().unwrap_or(0);
    let mut previous = "";
    let note = |(label, text): &(&'static str, String)| {
        let shown = if std::mem::replace(&mut previous, label) == *label { "" } else { label };
        wrap(&format!("{shown:widest$}{GAP}"), text)
    };
    notes.iter().map(note).collect()
}

fn table(table: &Table) -> String {
    let header = table.header();
    let rows: Vec<Vec<String>> =
        [&header].into_iter().chain(&table.rows).map(|row| row.iter().map(|cell| printable(cell)).collect()).collect();
    let widest = |column: usize| rows.iter().map(|row| display_width(&row[column])).max().unwrap_or(0);
    let widths = fit((0..header.len()).map(widest).collect());

    let mut text = String::new();
    for row in &rows {
        let cells: Vec<_> =
            row.iter().zip(&widths).map(|(cell, width)| textwrap::wrap(cell, options(*width))).collect();
        for line in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
            let pad = |column: usize| {
                let cell = cells[column].get(line).map_or("", |cell| cell);
                let space = " ".repeat(widths[column].saturating_sub(display_width(cell)));
                if table.columns[column].1 == Align::Left { format!("{cell}{space}") } else { format!("{space}{cell}") }
            };
            text += (0..cells.len()).map(pad).collect::<Vec<_>>().join(GAP).trim_end();
            text += "\n";
        }
    }
    text
}

/// Narrows the widest columns until the table fits. Their cells then wrap.
fn fit(widths: Vec<usize>) -> Vec<usize> {
    let room = WIDTH - GAP.len() * (widths.len() - 1);
    let capped = |cap: usize| widths.iter().map(move |width| cap.min(*width));
    capped((2..=room).rev().find(|cap| capped(*cap).sum::<usize>() <= room).unwrap_or(2)).collect()
}

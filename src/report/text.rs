//! Lays a document out as plain text.

use textwrap::core::display_width;

use super::document::{Align, Document, Table};

/// A column is not wrapped to less than this to make room for a long word in another.
const LEAST_WRAPPED: usize = 8;
const GAP: &str = "  ";

/// Spells out the characters that could move a terminal's cursor or reorder what it shows.
pub fn printable(text: &str) -> String {
    let acts = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if acts(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// Makes `text` printable and wraps it. The first line starts with `label`, and the others are indented to match.
pub fn wrap(label: &str, text: &str) -> String {
    TERMINAL.wrap(label, text)
}

pub fn render(document: &Document) -> String {
    TERMINAL.render(document)
}

/// The width of a text, and the characters that it may hold.
pub struct Page {
    pub width: usize,
    pub spell: fn(&str) -> String,
}

const TERMINAL: Page = Page { width: 100, spell: printable };

/// Lines are broken only at spaces, since any other break would split a name, a path or a flag. The exception is a
/// word that is longer than its line.
fn options<'a>(width: usize) -> textwrap::Options<'a> {
    textwrap::Options::new(width).word_splitter(textwrap::WordSplitter::NoHyphenation)
}

impl Page {
    fn wrap(&self, label: &str, text: &str) -> String {
        let indent = " ".repeat(display_width(label));
        let options = options(self.width).initial_indent(label).subsequent_indent(&indent);
        textwrap::fill(&(self.spell)(text), options) + "\n"
    }

    pub fn render(&self, document: &Document) -> String {
        let head = document.answer.iter().chain([&document.basis]).filter(|line| !line.is_empty());
        let mut parts = vec![head.map(|line| self.wrap("", line)).collect::<String>()];
        parts.extend(document.tables.iter().map(|own| self.table(own)));
        parts.extend(document.why.iter().map(|group| self.notes(group)));
        parts.extend(document.details.iter().map(|own| self.table(own)).chain([self.notes(&document.notes)]));
        parts.retain(|part| !part.is_empty());
        parts.join("\n")
    }

    fn notes(&self, notes: &[(&'static str, String)]) -> String {
        let widest = notes.iter().map(|(label, _)| label.len()).max().unwrap_or(0);
        let mut previous = "";
        let note = |(label, text): &(&'static str, String)| {
            let shown = if std::mem::replace(&mut previous, label) == *label { "" } else { label };
            self.wrap(&format!("{shown:widest$}{GAP}"), text)
        };
        notes.iter().map(note).collect()
    }

    fn table(&self, table: &Table) -> String {
        let header = table.header();
        let rows: Vec<Vec<String>> = [&header]
            .into_iter()
            .chain(&table.rows)
            .map(|row| row.iter().map(|cell| (self.spell)(cell)).collect())
            .collect();
        let extent = |column: usize| {
            let cells = || rows.iter().map(|row| row[column].as_str());
            // A number stays with its unit, and an interval in one piece.
            let is_number = table.columns[column].1 == Align::Right;
            let whole = cells().skip(1).filter(|cell| is_number || cell.starts_with('['));
            let longest_word =
                cells().flat_map(|cell| cell.split(' ')).chain(whole).map(display_width).max().unwrap_or(0);
            [longest_word, cells().map(display_width).max().unwrap_or(0)]
        };
        let widths = self.fit((0..header.len()).map(extent).collect());

        let mut text = String::new();
        for row in &rows {
            let cells: Vec<_> =
                row.iter().zip(&widths).map(|(cell, width)| textwrap::wrap(cell, options(*width))).collect();
            for line in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
                let pad = |column: usize| {
                    let cell = cells[column].get(line).map_or("", |cell| cell);
                    let space = " ".repeat(widths[column].saturating_sub(display_width(cell)));
                    if table.columns[column].1 == Align::Left {
                        format!("{cell}{space}")
                    } else {
                        format!("{space}{cell}")
                    }
                };
                text += (0..cells.len()).map(pad).collect::<Vec<_>>().join(GAP).trim_end();
                text += "\n";
            }
        }
        text
    }

    /// Narrows the widest columns until the table fits. Their cells then wrap. Each column's `extents` are those of its
    /// longest word and its longest cell, and it is narrower than the first only if nothing else fits.
    fn fit(&self, extents: Vec<[usize; 2]>) -> Vec<usize> {
        let room = self.width.saturating_sub(GAP.len() * (extents.len() - 1));
        let widths = |whole_words: usize, cap: usize| {
            Vec::from_iter(extents.iter().map(|[word, cell]| cap.clamp(whole_words.min(*word), *cell)))
        };
        let fits = |widths: &Vec<usize>| widths.iter().sum::<usize>() <= room;
        let whole_words =
            (2..=room).rev().find(|length| fits(&widths(*length, LEAST_WRAPPED.min(*length)))).unwrap_or(2);
        (2..=room).rev().map(|cap| widths(whole_words, cap)).find(fits).unwrap_or_else(|| widths(2, 2))
    }
}

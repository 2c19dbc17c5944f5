//! Lays a document out as Markdown, for a pull request or an issue.

use super::document::{Align, Document, Table};
use super::printable;

/// Keeps text from becoming markup, HTML, a link or a mention.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in printable(text.trim()).chars() {
        match c {
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '&' => escaped += "&amp;",
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' | '@' => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}

pub fn render(document: &Document) -> String {
    let mut parts: Vec<String> = document.answer.iter().map(|line| format!("**{}**\n", escape(line))).collect();
    parts.push(escape(&document.basis) + "\n");
    let notes = |notes: &Vec<(&str, String)>| {
        notes.iter().map(|(label, text)| format!("- **{label}:** {}\n", escape(text))).collect()
    };
    parts.extend(document.tables.iter().map(table).chain(document.why.iter().map(notes)));
    parts.extend(document.details.iter().map(table).chain([notes(&document.notes)]));
    parts.retain(|part| !part.trim().is_empty());
    parts.join("\n")
}

fn table(table: &Table) -> String {
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let row = |cells: &Vec<String>| line(cells.iter().map(|cell| escape(cell)).collect());
    let rule = table.columns.iter().map(|(_, align)| if *align == Align::Left { "---" } else { "---:" }.to_owned());
    [row(&table.header()), line(rule.collect())].into_iter().chain(table.rows.iter().map(row)).collect()
}
